//! An op with its operands and its checked type.

use super::Op;
use crate::condition::Condition;
use crate::types::Type;

/// The position of a node in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// A checked application of an op.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    /// It is `bool[]`, and means nothing, unless the op [has a value](Op::has_value).
    pub ty: Type,
    /// What must still be checked before the node runs.
    pub conditions: Vec<Condition>,
}

impl Node {
    /// How many nodes it counts as. A loop or a branch counts as its bodies, which are planned anew
    /// for each node that has them. Calls share theirs.
    pub fn weight(&self) -> usize {
        match self.op {
            Op::Call(_) => 1,
            _ => (self.op.bodies().map(|body| body.weight).sum::<usize>()).max(1),
        }
    }
}

//! An op with its operands and its checked type.

use std::sync::Arc;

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
    pub ty: Type,
    /// What must still be checked before the node runs.
    pub conditions: Vec<Condition>,
}

impl Node {
    /// How many nodes it counts as. A loop counts with its body, which is planned anew for each
    /// loop that has it, unless the `previous` node is a result of the same loop.
    pub fn weight(&self, previous: Option<&Self>) -> usize {
        let Op::Loop { body, count, .. } = &self.op else {
            return 1;
        };
        let is_same_loop = previous.is_some_and(|previous| {
            matches!(&previous.op, Op::Loop { body: its_body, count: its_count, .. }
                if Arc::ptr_eq(its_body, body) && its_count == count)
                && previous.inputs == self.inputs
        });
        if is_same_loop { 1 } else { 1 + body.weight }
    }
}

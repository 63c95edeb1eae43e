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
    pub ty: Type,
    /// What must still be checked before the node runs.
    pub conditions: Vec<Condition>,
}

//! What importing one node of a file gives: its outputs, or a mistake.

use eingraph_ir::{NodeId, Op, RuleError};

use crate::error::Error;
use crate::formats::graphdef::proto::NodeDef;
use crate::graph::Draft;

pub(super) type Built<T = NodeId> = Result<T, RuleError>;

/// The most outputs of one node, and the most elements of a tensor that is worked out on import.
pub(super) const MAX_ITEMS: usize = 1 << 16;

/// An output of a node of the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Output {
    pub(super) node: NodeId,
    /// Whether it may come after an assign, which its consumers must then come after too.
    pub(super) is_ordered: bool,
    pub(super) alias: Option<Alias>,
}

/// The variable, or the seeds, that an output stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Alias {
    /// It has no value of its own.
    Handle(NodeId),
    /// It shares the memory of a `VariableV2`, so a consumer sees the assigns that it comes after.
    Memory(NodeId),
    /// It is the result of an assign to a `VariableV2`.
    Assigned(NodeId),
    /// It has no value, and is the key that TensorFlow makes of these two seeds.
    Key(NodeId),
}

impl Output {
    pub(super) fn value(node: NodeId, is_ordered: bool) -> Self {
        Self {
            node,
            is_ordered,
            alias: None,
        }
    }

    /// A node that was in the graph before the import.
    pub(super) fn outside(node: NodeId, draft: &Draft<'_>) -> Self {
        let is_variable = matches!(draft.get(node).op, Op::Variable(_));
        Self {
            alias: is_variable.then_some(Alias::Memory(node)),
            ..Self::value(node, !is_variable)
        }
    }
}

/// Says which node a mistake is in.
pub(super) fn in_node(def: &NodeDef, error: RuleError) -> Error {
    Error::invalid(format!(
        "cannot import `{}` ({}): {error}",
        def.name, def.op
    ))
}

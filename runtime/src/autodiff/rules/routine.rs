//! The forward rule of each routine.

use eingraph_ir::{Node, NodeId, Routine, Running};

use super::product;
use crate::autodiff::linear::{Linear, Step};
use crate::autodiff::tape::{Built, Tape};

/// The tangent of `node`, whose id is `out`, as a linear map of that of one operand. `None` is zero.
pub(super) fn linearize(
    tape: &Tape<'_>,
    routine: Routine,
    out: NodeId,
    node: &Node,
    operand: usize,
) -> Built<Option<Linear>> {
    let x = node.inputs[operand];
    Ok(Some(match routine {
        Routine::Scan { running, axis } => match running {
            Running::Sum => Linear::of(Step::Cumsum(axis)),
            Running::Prod => product::running(tape, axis, x, out)?,
        },
    }))
}

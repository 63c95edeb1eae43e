//! The derivatives of the ops that have bodies, which come from differentiating those.

mod branch;
mod call;
mod checkpoint;
mod compensate;
mod derived;
mod linearity;
mod loops;
mod stacks;

use eingraph_ir::{Body, Derivative, Node, NodeId, Op};

use self::linearity::{Degree, degree_in_last};
use super::form::{Mode, Obstacle};
use super::rules;
use super::tangent::Flow;
use super::tape::{Built, Tape};

/// Writes nodes that compute the results of the node `id` again, if it is best differentiated
/// through those, and gives these results. The planner merges what they repeat.
pub(super) fn expansion(tape: &Tape<'_>, id: NodeId, node: &Node) -> Built<Option<Vec<NodeId>>> {
    match &node.op {
        Op::Call(callee) => Ok(call::inlined(tape, id, callee, &node.inputs)),
        _ => Ok(rules::pairwise(tape, id, node)?.map(|result| vec![result])),
    }
}

/// The tangents of a node's results from those of its operands, or the cotangents of its operands
/// from those of its results.
pub(super) fn derivatives(
    tape: &Tape<'_>,
    mode: Mode,
    id: NodeId,
    node: &Node,
    seeds: Vec<Flow>,
) -> Built<Vec<Flow>> {
    let operands = &node.inputs[..];
    let obstacle = match &node.op {
        Op::Call(callee) => match &callee.derivative {
            Derivative::OfBody | Derivative::Recompute => {
                return call::shared(tape, mode, callee, operands, &seeds);
            }
            Derivative::Custom(rule) if mode == Mode::Forward && !transposes(tape, node, rule) => {
                Obstacle::Nonlinear(callee.name.clone())
            }
            Derivative::Custom(rule) => return call::custom(tape, mode, id, rule, node, seeds),
            Derivative::Unknown => Obstacle::Order(callee.name.clone()),
        },
        Op::Branch { then, otherwise } => {
            return branch::derivatives(tape, mode, [then, otherwise], operands, &seeds);
        }
        Op::Loop { body, trips } => {
            let primal = loops::Loop {
                body,
                trips,
                operands,
            };
            return match mode {
                Mode::Forward => primal.tangents(tape, &seeds),
                Mode::Reverse => primal.cotangents(tape, seeds),
            };
        }
        Op::Extern(external) => Obstacle::Extern(external.name.clone()),
        _ => unreachable!("only these have results"),
    };
    let count = match mode {
        Mode::Forward => node.op.results().map_or(0, |all| all.len()),
        Mode::Reverse => operands.len(),
    };
    Ok(vec![Flow::Blocked(obstacle); count])
}

/// Whether the transpose of the `rule` of a `call` may stand for its forward mode.
fn transposes(tape: &Tape<'_>, call: &Node, rule: &Body) -> bool {
    let results = call.op.results().into_iter().flatten();
    match degree_in_last(rule, results.filter(|ty| ty.is_continuous()).count()) {
        Degree::Constant | Degree::Linear => true,
        Degree::Clipped => !tape.memo.must_match_reverse.get(),
        Degree::Nonlinear => false,
    }
}

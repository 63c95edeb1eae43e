//! What each primitive passes back to each of its operands.

use eingraph_ir::{DType, Function, Node, NodeId, Op, Running, Type};

use super::pass::Share;
use super::tape::Tape;
use super::{Built, contract, elementwise, layout, product, reduce, scatter};

/// Whether a node passes anything back to an operand, which has the type `ty`.
pub(super) fn flows(node: &Node, operand: usize, ty: &Type) -> bool {
    let blocks = match node.op {
        Op::StopGradient | Op::Variable(_) => true,
        Op::Map(Function::Floor | Function::Round | Function::FloorDivide) => true,
        Op::Map(Function::Sign) => !ty.elem.known().is_some_and(DType::is_complex),
        Op::Map(Function::CopySign | Function::NextAfter) => operand == 1,
        Op::Map(Function::Polygamma) => operand == 0,
        Op::Assign => operand == 0,
        Op::Result { .. } => return node.ty.is_continuous(),
        _ => false,
    };
    !blocks && (node.ty.is_continuous() || node.op.results().is_some()) && ty.is_continuous()
}

/// The share of an operand that a gradient [`flows`] to. `grad` is the adjoint of the node `out`.
pub(super) fn share(
    tape: &Tape<'_>,
    out: NodeId,
    node: &Node,
    operand: usize,
    grad: NodeId,
) -> Built<Option<Share>> {
    let x = node.inputs[operand];
    let whole = match &node.op {
        Op::Input(_)
        | Op::Constant { .. }
        | Op::Literal { .. }
        | Op::Size { .. }
        | Op::Iota { .. }
        | Op::Uniform { .. }
        | Op::StopGradient
        | Op::Variable(_)
        | Op::Result { .. }
        | Op::IsSet
        | Op::Group => return Ok(None),
        Op::Concat { .. } | Op::Loop { .. } => unreachable!("these give all their shares at once"),
        Op::Call(_) | Op::Branch { .. } | Op::Extern(_) => todo!("their gradients"),

        Op::Ensure(_) | Op::Read | Op::Assign => grad,
        Op::Map(function) => {
            let share = elementwise::function(tape, *function, out, node, operand, grad)?;
            return Ok(share.map(Share::Whole));
        }
        Op::Cast(_) => elementwise::cast(tape.value(grad), tape.dtype(x)).id,
        Op::Reduce { reducer, axes } => {
            return Ok(reduce::reducer(tape, *reducer, axes, x, out, grad)?.map(Share::Whole));
        }
        Op::Scan { running, axis } => match running {
            Running::Sum => reduce::cumsum(tape, *axis, &node.ty.shape, grad)?,
            Running::Prod => product::running(tape, *axis, x, out, grad)?,
        },
        Op::Contract {
            operands, output, ..
        } => return contract::share(tape, node, operands, output, operand, grad).map(Some),
        Op::View { shape, subscripts } => {
            return layout::view(tape, shape, subscripts, &node.conditions, x, grad).map(Some);
        }
        Op::Gather(positions) => {
            return Ok(Some(Share::At {
                positions: positions.clone(),
                indices: node.inputs[1..].to_vec(),
                values: grad,
            }));
        }
        Op::Scatter { .. } => scatter::share(tape, node, operand, grad)?,
        Op::Reshape(shape) => layout::reshape(tape, shape, x, grad)?,
    };
    Ok(Some(Share::Whole(whole)))
}

//! The derivatives of reductions, running sums and softmax.

use eingraph_ir::{Extent, Function, Node, NodeId, Op, Reducer, Running, Subscript};

use super::tape::{Tape, Value};
use super::{Built, product};

pub(super) fn reducer<'a>(
    tape: &'a Tape<'a>,
    reducer: Reducer,
    axes: &[usize],
    x: NodeId,
    out: NodeId,
    grad: NodeId,
) -> Built<Option<NodeId>> {
    let rank = tape.shape(out).len();
    let spread = |id: NodeId| -> Built<Value<'a>> {
        if tape.shape(id).is_empty() {
            return Ok(tape.value(id));
        }
        let id = tape.broadcast(id, &tape.padded_shape(id, rank))?;
        Ok(tape.value(tape.build(|builder| builder.insert_axes(id, axes))?))
    };
    let (x, grad) = (tape.value(x), spread(grad)?);
    let share = match reducer {
        Reducer::Any | Reducer::All | Reducer::ArgMax | Reducer::ArgMin => return Ok(None),
        Reducer::Sum => grad,
        Reducer::Prod => tape.value(product::share(tape, x.conj().id, axes, grad.id)?),
        Reducer::Max | Reducer::Min => {
            let out = spread(out)?;
            let ties = x.with(Function::Eq, out).cast(x.dtype());
            let each = grad / tape.value(tape.reduce_keeping(Reducer::Sum, ties.id, axes)?);
            let loses = match reducer {
                Reducer::Max => Function::Lt,
                _ => Function::Gt,
            };
            // The product makes all shares of a NaN result NaN, and the select keeps an infinite
            // `grad` from the elements that lost.
            (each * ties).unless(x.with(loses, out), 0.0)
        }
    };
    Ok(Some(share.id))
}

/// The running sum of `grad` from the far end.
pub(super) fn cumsum(tape: &Tape<'_>, axis: usize, shape: &[Extent], grad: NodeId) -> Built {
    let (mut own, extent) = (tape.padded_shape(grad, shape.len()), &shape[axis]);
    own[axis] = extent.clone();
    let reversed = |x: NodeId| {
        let (last, back) = (extent - &Extent::ONE, Extent::from_i64(-1));
        tape.build(|builder| builder.slice(x, axis, last, extent.clone(), back))
    };
    let grad = reversed(tape.broadcast(grad, &own)?)?;
    let running = Running::Sum;
    reversed(tape.apply(Op::Scan { running, axis }, &[grad])?)
}

/// Whether `node` only puts back, with extent 1, the `axes` that were reduced from `shape`.
pub(super) fn restores(node: &Node, shape: &[Extent], axes: &[usize]) -> bool {
    let mut kept = shape.to_vec();
    axes.iter().for_each(|&axis| kept[axis] = Extent::ONE);
    let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
    let view = Op::View {
        shape: kept,
        subscripts: others.map(Subscript::axis).collect(),
    };
    node.op == view
}

/// The share of `x` in `out = softmax(x)`. Unlike the rules of its parts, it needs only `out`.
pub(super) fn softmax(tape: &Tape<'_>, out: NodeId, axes: &[usize], grad: NodeId) -> Built {
    let (out, grad) = (tape.value(out).conj(), tape.value(grad));
    let mean = tape.reduce_keeping(Reducer::Sum, (grad * out).id, axes)?;
    Ok(((grad - tape.value(mean)) * out).id)
}

//! The derivatives of reductions, running sums and softmax.

use eingraph_ir::{Extent, Function, Node, NodeId, Op, Reducer, Subscript};

use super::Built;
use super::tape::{Tape, Value};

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
        Reducer::Prod => grad * product_of_others(tape, x, axes)?.conj(),
        Reducer::Max | Reducer::Min => {
            let ties = x.with(Function::Eq, spread(out)?).cast(x.dtype());
            grad / tape.value(tape.reduce_keeping(Reducer::Sum, ties.id, axes)?) * ties
        }
    };
    Ok(Some(share.id))
}

/// For each element, the product of the others along `axes`.
///
/// Only what is not zero can be divided out. The product of up to two zeros is spelt in sums of
/// them, so that it keeps its derivatives. That of more has none below the third.
fn product_of_others<'a>(tape: &'a Tape<'a>, x: Value<'a>, axes: &[usize]) -> Built<Value<'a>> {
    let all = |reducer, x: Value<'_>| Ok(tape.value(tape.reduce_keeping(reducer, x.id, axes)?));
    let sum_of_others = |x| -> Built<Value<'a>> { Ok(all(Reducer::Sum, x)? - x) };
    let is_zero = x.equals(0.0);
    let (nonzero, zero) = (x.unless(is_zero, 1.0), x.only(is_zero));
    let (zeros, sum) = (
        sum_of_others(is_zero.cast(x.dtype()))?,
        sum_of_others(zero)?,
    );
    let pair = (sum * sum - sum_of_others(zero * zero)?) * x.number(0.5);
    let of_zeros = zeros.equals(1.0).select(sum, pair.only(zeros.equals(2.0)));
    Ok(all(Reducer::Prod, nonzero)? / nonzero * of_zeros.unless(zeros.equals(0.0), 1.0))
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
    reversed(tape.apply(Op::CumSum { axis }, &[grad])?)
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

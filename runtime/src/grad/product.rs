//! The derivative of `prod`, which for each element is the product of the others.
//!
//! To divide the whole product by the element would fail at zeros and on underflow. So the two
//! halves of each axis are multiplied until one element is left, and the adjoint goes back the same
//! way. That is nothing but multiplications, and so it is right to every order.

use eingraph_ir::{DType, Extent, Function, NodeId, Op, Reducer};

use super::Built;
use super::tape::Tape;

/// How often an axis whose extent is not known is halved. What is left takes quadratic work, which
/// is less than the rest for up to 2^24 elements.
const HALVINGS: usize = 12;

/// One step toward the product, along `axis` of `x`.
struct Level {
    x: NodeId,
    axis: usize,
    /// Of equal extents, for which the second may end in a 1. Without them, the whole axis goes.
    halves: Option<[NodeId; 2]>,
}

/// `grad`, which has extent 1 along `axes`, times the product of the other elements along them.
pub(super) fn share(tape: &Tape<'_>, mut x: NodeId, axes: &[usize], grad: NodeId) -> Built {
    let mut levels = Vec::new();
    for &axis in axes {
        let whole = tape.shape(x).swap_remove(axis);
        let halvings = whole
            .known()
            .map_or(HALVINGS, |n| n.max(1).ilog2() as usize + 1);
        for parts in (1..=halvings.min(62)).map(|level| Extent::from_i64(1 << level)) {
            if !tape.shape(x)[axis].is_one() {
                let half = (&whole + &parts - Extent::ONE) / parts;
                let [first, second] = halves(tape, x, axis, half)?;
                let halves = Some([first, second]);
                levels.push(Level { x, axis, halves });
                x = (tape.value(first) * tape.value(second)).id;
            }
        }
        if !tape.shape(x)[axis].is_one() {
            let halves = None;
            levels.push(Level { x, axis, halves });
            x = tape.reduce_keeping(Reducer::Prod, x, &[axis])?;
        }
    }

    levels
        .iter()
        .rev()
        .try_fold(grad, |grad, &Level { x, axis, halves }| {
            let times = |factor| (tape.value(grad) * tape.value(factor)).id;
            let Some([first, second]) = halves else {
                return others(tape, x, axis).map(times);
            };
            let both = tape.apply(Op::Concat { axis }, &[times(second), times(first)])?;
            let extent = tape.shape(x).swap_remove(axis);
            tape.build(|builder| builder.slice(both, axis, Extent::ZERO, extent, Extent::ONE))
        })
}

fn halves(tape: &Tape<'_>, x: NodeId, axis: usize, half: Extent) -> Built<[NodeId; 2]> {
    let (mut shape, one) = (tape.shape(x), tape.value(x).number(1.0).id);
    let rest = &shape[axis] - &half;
    shape[axis] = &half - &rest;
    tape.build(|builder| {
        let first = builder.slice(x, axis, Extent::ZERO, half.clone(), Extent::ONE)?;
        let mut second = builder.slice(x, axis, half, rest, Extent::ONE)?;
        if shape[axis] != Extent::ZERO {
            let ones = builder.broadcast_to(one, &shape)?;
            second = builder.apply(Op::Concat { axis }, &[second, ones])?;
        }
        Ok([first, second])
    })
}

/// For each element a product of its own along `axis`, with 1 in its place.
fn others(tape: &Tape<'_>, x: NodeId, axis: usize) -> Built {
    let (shape, one) = (tape.shape(x), tape.value(x).number(1.0).id);
    tape.build(|builder| {
        let is_own = builder.eye(shape[axis].clone(), DType::Bool.into())?;
        let later: Vec<usize> = (2..=shape.len() - axis).collect();
        let (is_own, rows) = (
            builder.insert_axes(is_own, &later)?,
            builder.insert_axes(x, &[axis])?,
        );
        let factors = builder.map(Function::Select, &[is_own, one, rows])?;
        let (reducer, axes) = (Reducer::Prod, vec![axis + 1]);
        builder.apply(Op::Reduce { reducer, axes }, &[factors])
    })
}

//! The derivatives of `prod`, which for each element is the product of the others, and of `cumprod`.
//!
//! To divide the whole product by the element would fail at zeros and on underflow. So the two
//! halves of each axis are multiplied until one element is left, and the products of the others are
//! gathered on the way back. That is nothing but multiplications, and so it is right to every order.
//! The factors are scaled toward 1 by constant powers of 4, which is exact and keeps them in range.

use eingraph_ir::{DType, Extent, Function, NodeId, Number, Op, Reducer, Running};

use crate::autodiff::linear::{Linear, Scale, Step, power_of_two};
use crate::autodiff::tape::{Built, Tape};
use crate::autodiff::value::Value;

/// How often an axis whose extent is not known is halved. What is left takes quadratic work, which
/// is less than the rest for up to 2^24 elements.
const HALVINGS: usize = 12;

/// The halvings between two scalings. Each such run adds at most 7 to a slope's exponent.
const UNSCALED_HALVINGS: usize = 3;

/// How many zeros or infinities of one product a rule that divides by the factors takes out first.
/// With more zeros, it is right up to derivatives of this order.
pub(super) const ZEROS: usize = 4;

/// One step toward the product.
enum Level<'a> {
    /// The elements are multiplied twice by these.
    Scaled(Value<'a>),
    /// The halves of an axis of `extent` are multiplied. The second may end in a 1.
    Halved {
        axis: usize,
        extent: Extent,
        halves: [NodeId; 2],
    },
    /// The whole axis goes.
    Reduced { axis: usize, x: NodeId },
}

/// For each element the product of the others along `axes`, as a mantissa and a power of 4.
pub(super) fn others<'a>(x: Value<'a>, axes: &[usize]) -> Built<[NodeId; 2]> {
    let tape = x.sink;
    let total = |powers: Value<'a>| -> Built<Value<'a>> {
        Ok(tape.value(tape.reduce_keeping(Reducer::Sum, powers.cast(DType::I64).id, axes)?))
    };
    let own = x.log4().nearest_whole();
    let (mut x, mut powers, mut levels) = (x.twice(power_of_two(-own)), total(own)?, Vec::new());
    let mut scale =
        |x: Value<'a>, by: Value<'a>, levels: &mut Vec<Level<'a>>| -> Built<Value<'a>> {
            let factor = power_of_two(-by);
            levels.push(Level::Scaled(factor));
            powers = powers + total(by)?;
            Ok(x.twice(factor))
        };
    let mut unscaled = 0;
    for &axis in axes {
        let whole = tape.shape(x.id).swap_remove(axis);
        let halvings = whole
            .known()
            .map_or(HALVINGS, |n| n.max(1).ilog2() as usize + 1);
        for parts in (1..=halvings.min(62)).map(|level| Extent::from_i64(1 << level)) {
            let extent = tape.shape(x.id).swap_remove(axis);
            if extent.is_one() {
                break;
            }
            if unscaled == UNSCALED_HALVINGS {
                (x, unscaled) = (scale(x, x.log4().nearest_whole(), &mut levels)?, 0);
            }
            let halves = halves(tape, x.id, axis, (&whole + &parts - Extent::ONE) / parts)?;
            levels.push(Level::Halved {
                axis,
                extent,
                halves,
            });
            (x, unscaled) = (tape.value(halves[0]) * tape.value(halves[1]), unscaled + 1);
        }
        if !tape.shape(x.id)[axis].is_one() {
            // Any number may be left, so each scale makes up for the rounding of those before it.
            let (logs, running) = (x.log4(), Running::Sum);
            let sums = tape.value(tape.apply(Op::scan(running, axis), &[logs.id])?);
            x = scale(
                x,
                sums.nearest_whole() - (sums - logs).nearest_whole(),
                &mut levels,
            )?;
            levels.push(Level::Reduced { axis, x: x.id });
            (x, unscaled) = (
                tape.value(tape.reduce_keeping(Reducer::Prod, x.id, &[axis])?),
                0,
            );
        }
    }

    let mut product = x.number(1.0);
    for level in levels.into_iter().rev() {
        product = match level {
            Level::Scaled(factor) => product.twice(factor),
            Level::Reduced { axis, x } => product * tape.value(each_other(tape, x, axis)?),
            Level::Halved {
                axis,
                extent,
                halves,
            } => {
                let [first, second] = halves.map(|half| (product * tape.value(half)).id);
                let both = tape.apply(Op::Concat { axis }, &[second, first])?;
                tape.value(tape.build(|builder| {
                    builder.slice(both, axis, Extent::ZERO, extent, Extent::ONE)
                })?)
            }
        };
    }
    Ok([product.id, (powers.cast(own.dtype()) - own).id])
}

/// The tangent of `out`, the running product of `x` along `axis`.
///
/// An element's slopes are the later results over that element. Those of a zero or an infinity are
/// the running product with 1 in its place. All of it is in double precision, whose range holds the
/// product of any two numbers of single precision.
pub(super) fn running(tape: &Tape<'_>, axis: usize, x: NodeId, out: NodeId) -> Built<Linear> {
    let scan = |running, x: Value<'_>| tape.apply(Op::scan(running, axis), &[x.id]);
    let later = |dx: Linear, products| {
        (dx.then(Step::Cumsum(axis))).then(Step::Scale(Scale::TimesOverflowed(products)))
    };
    let (dtype, x) = (tape.dtype(x), tape.value(x).widened());
    let out = match x.dtype() == dtype {
        true => out,
        false => scan(Running::Prod, x)?,
    };
    let is_apart = x.cannot_divide();
    let counts = tape.value(scan(Running::Sum, is_apart.cast(DType::I64))?);
    let is_apart_at = |relation, count: usize| -> Built<Value<'_>> {
        let count = Number::Int(count as i64);
        let count = tape.build(|builder| builder.scalar(count, DType::I64.into()))?;
        Ok(is_apart.with(Function::And, counts.with(relation, tape.value(count))))
    };
    let others = Linear::of(Step::Flatten(is_apart_at(Function::Le, ZEROS)?.id));
    let mut terms = vec![later(others / x.unless(is_apart, 1.0), out)];
    for count in 1..=ZEROS {
        let is_this = is_apart_at(Function::Eq, count)?;
        let only = Linear::of(Step::Flatten(is_this.map(Function::Not).id));
        terms.push(later(only, scan(Running::Prod, x.unless(is_this, 1.0))?));
    }
    let widened = Linear::of(Step::Cast(dtype, x.dtype()));
    Ok((widened.then(Step::Add(terms))).then(Step::Cast(x.dtype(), dtype)))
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
fn each_other(tape: &Tape<'_>, x: NodeId, axis: usize) -> Built {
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

//! The derivatives of `prod`, which for each element is the product of the others, and of `cumprod`.
//!
//! To divide the whole product by the element would fail at zeros and on underflow. So the two
//! halves of each axis are multiplied until one element is left, and the adjoint goes back the same
//! way. That is nothing but multiplications, and so it is right to every order. On the way the
//! factors are scaled toward 1 by constant powers of 4, which is exact and keeps them in range.

use std::f64::consts::LOG2_E;

use eingraph_ir::{DType, Extent, Function, NodeId, Number, Op, Reducer, Running};

use super::tape::{Tape, Value};
use super::{Built, reduce};

/// How often an axis whose extent is not known is halved. What is left takes quadratic work, which
/// is less than the rest for up to 2^24 elements.
const HALVINGS: usize = 12;

/// The halvings between two scalings. Each such run adds at most 7 to an adjoint's exponent.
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

/// `grad`, which has extent 1 along `axes`, times the product of the other elements along them.
pub(super) fn share<'a>(tape: &'a Tape<'a>, x: NodeId, axes: &[usize], grad: NodeId) -> Built {
    let (x, grad) = (tape.value(x), tape.value(grad));
    let total = |powers: Value<'a>| -> Built<Value<'a>> {
        Ok(tape.value(tape.reduce_keeping(Reducer::Sum, powers.cast(DType::I64).id, axes)?))
    };
    let own = x.log4(tape)?.nearest_whole();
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
                (x, unscaled) = (scale(x, x.log4(tape)?.nearest_whole(), &mut levels)?, 0);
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
            let (logs, running) = (x.log4(tape)?, Running::Sum);
            let sums = tape.value(tape.apply(Op::Scan { running, axis }, &[logs.id])?);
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

    let of_grad = grad.log4(tape)?.nearest_whole();
    let mut share = grad.twice(power_of_two(-of_grad));
    for level in levels.into_iter().rev() {
        share = match level {
            Level::Scaled(factor) => share.twice(factor),
            Level::Reduced { axis, x } => share * tape.value(others(tape, x, axis)?),
            Level::Halved {
                axis,
                extent,
                halves,
            } => {
                let [first, second] = halves.map(|half| (share * tape.value(half)).id);
                let both = tape.apply(Op::Concat { axis }, &[second, first])?;
                tape.value(tape.build(|builder| {
                    builder.slice(both, axis, Extent::ZERO, extent, Extent::ONE)
                })?)
            }
        };
    }
    Ok(share
        .times_power_of_four(powers.cast(own.dtype()) + of_grad - own)
        .id)
}

/// The share of `x` in `out`, its running product along `axis`.
///
/// An element's is the sum of the later results over that element. That of a zero or an infinity
/// comes from the running product with 1 in its place. All of it is in double precision, whose
/// range holds the product of any two numbers of single precision.
pub(super) fn running(tape: &Tape<'_>, axis: usize, x: NodeId, out: NodeId, grad: NodeId) -> Built {
    let (shape, grad) = (tape.shape(x), tape.value(grad).widened());
    let scan = |running, x: Value<'_>| tape.apply(Op::Scan { running, axis }, &[x.id]);
    let later = |products: NodeId| -> Built<Value<'_>> {
        let terms = grad.times_overflowed(tape.value(products).conj());
        Ok(tape.value(reduce::cumsum(tape, axis, &shape, terms.id)?))
    };
    let (dtype, x) = (tape.dtype(x), tape.value(x).widened());
    let out = match x.dtype() == dtype {
        true => out,
        false => scan(Running::Prod, x)?,
    };
    let is_apart = x.cannot_divide();
    let mut share = later(out)? / x.unless(is_apart, 1.0).conj();
    let counts = tape.value(scan(Running::Sum, is_apart.cast(DType::I64))?);
    for count in 1..=ZEROS {
        let count =
            tape.build(|builder| builder.scalar(Number::Int(count as i64), DType::I64.into()))?;
        let is_this = is_apart.with(Function::And, counts.with(Function::Eq, tape.value(count)));
        share = is_this.select(later(scan(Running::Prod, x.unless(is_this, 1.0))?)?, share);
    }
    Ok(share.cast(dtype).id)
}

pub(super) fn power_of_two(exponent: Value<'_>) -> Value<'_> {
    exponent.number(2.0).with(Function::Pow, exponent)
}

impl<'a> Value<'a> {
    /// The product with `other`, but 0 where this is 0 and `other` is not finite.
    fn times_overflowed(self, other: Self) -> Self {
        let has_overflowed = other.finite().map(Function::Not);
        self * other.unless(self.equals(0.0).with(Function::And, has_overflowed), 0.0)
    }

    /// Whether a product loses its other factors to this one, which is 0 or not finite.
    pub(super) fn cannot_divide(self) -> Self {
        (self.equals(0.0)).with(Function::Or, self.finite().map(Function::Not))
    }

    /// In double precision.
    pub(super) fn widened(self) -> Self {
        self.cast(match self.dtype().is_complex() {
            true => DType::C64,
            false => DType::F64,
        })
    }

    pub(super) fn times_power_of_four(self, exponent: Self) -> Self {
        // Past this the result is 0 or infinite anyway, and a factor that was would make NaN of a 0.
        let most = exponent.number(match exponent.dtype() {
            DType::F32 => 126.0,
            _ => 1022.0,
        });
        let exponent = (exponent.with(Function::Minimum, most)).with(Function::Maximum, -most);
        self.twice(power_of_two(exponent))
    }

    /// The logarithm of the size to base 4, as a constant, or 0 where that is not finite.
    pub(super) fn log4(self, tape: &'a Tape<'a>) -> Built<Self> {
        let size = tape
            .value(tape.apply(Op::StopGradient, &[self.id])?)
            .map(Function::Abs);
        let log = size.map(Function::Log) * size.number(LOG2_E / 2.0);
        Ok(log.only(
            log.map(Function::Abs)
                .with(Function::Lt, log.number(f64::INFINITY)),
        ))
    }

    pub(super) fn nearest_whole(self) -> Self {
        (self + self.number(0.5)).map(Function::Floor)
    }

    /// Multiplies twice by a real `factor`, whose square may be out of range.
    pub(super) fn twice(self, factor: Self) -> Self {
        if !self.dtype().is_complex() {
            return self * factor * factor;
        }
        let [re, im] = [Function::Re, Function::Im].map(|part| self.map(part).twice(factor));
        re.with(Function::Complex, im)
    }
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

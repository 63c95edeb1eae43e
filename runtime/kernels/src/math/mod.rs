//! Elementary functions of vectors of floats.
//!
//! Error bounds are in units in the last place (ULP) of the true result. They hold for `f32` and
//! `f64`, with and without fused multiply-add, and for subnormal arguments and results.

pub(crate) mod complex;
pub(crate) mod gamma;
pub(crate) mod real;
pub(crate) mod scaled;

use std::f64::consts::LOG2_E;

use crate::float::Float;
use crate::simd::{FloatVector, Group};

/// Within 1.5 ULP.
#[inline(always)]
pub(crate) fn exp<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> Group<V, N> {
    let (one, least) = (Group::of(1.0), Group::splat(T::EXP_RANGE[0]));
    // Stepping round the underflow spares each masked element of a softmax a slow microcode path.
    let inside = x.zero_if_less(least, x.at_most(T::EXP_RANGE[1]));
    let (n, rounded, r) = reduce_by_ln_2(inside, T::ROUNDER + T::BIAS + T::BIAS);
    let mantissa = r.polynomial(T::EXP).mul_add(r, one).mul_add(r, one);
    x.zero_if_less(least, mantissa.scale(n, rounded))
}

/// Within 2.5 ULP.
#[inline(always)]
pub(crate) fn expm1<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> Group<V, N> {
    // Below -40 the result rounds to -1.
    let inside = x.at_most(T::EXP_RANGE[1]).at_least(T::of(-40.0));
    // Half of 2ⁿ is finite wherever the result is.
    let (_, rounded, r) = reduce_by_ln_2(inside, T::ROUNDER + T::BIAS - T::of(1.0));
    let (power, small) = (
        rounded.to_exponent(),
        (r * r).mul_add(r.polynomial(T::EXP), r),
    );
    let half = power.mul_add(small, power - Group::of(0.5));
    x.abs().if_less(Group::of(1e-20), x, half + half)
}

/// Within 1 ULP.
#[inline(always)]
pub(crate) fn log<V: FloatVector, const N: usize>(x: Group<V, N>) -> Group<V, N> {
    log_plus(x, None)
}

/// Within 1.5 ULP.
#[inline(always)]
pub(crate) fn log1p<V: FloatVector, const N: usize>(x: Group<V, N>) -> Group<V, N> {
    let (one, sum) = (Group::of(1.0), x + Group::of(1.0));
    // What the sum lost to rounding goes back in through the logarithm's slope.
    let result = log_plus(sum, Some((x - (sum - one)) / sum));
    x.if_equal(Group::of(0.0), x, result)
}

/// `ln x`, and a small correction that is added before the last roundings.
#[inline(always)]
fn log_plus<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
    correction: Option<Group<V, N>>,
) -> Group<V, N> {
    let (zero, least) = (Group::of(0.0), Group::splat(T::MIN_POSITIVE));
    // A normal number is m 2ⁿ, with m from √½ to √2.
    let normal = x.if_less(least, x * Group::of(u64::MAX as f64), x);
    let bits = normal.add_bits(Group::splat(T::ROOT_HALF_TO_ONE));
    let mantissa = (bits.and(Group::splat(T::FRACTION))).add_bits(Group::splat(T::ROOT_HALF));
    let n = bits.exponent_bits().xor(Group::splat(T::ROUNDER));
    let n = n - Group::splat(T::ROUNDER + T::BIAS) - x.if_less(least, Group::of(64.0), zero);
    // ln(1 + f) = 2 atanh(s), arranged so that the exact `f` is the leading term.
    let f = mantissa - Group::of(1.0);
    let s = f / (f + Group::of(2.0));
    let (square, half_square) = (s * s, Group::of(0.5) * f * f);
    let series = square.mul_add(square.polynomial(T::LOG), half_square);
    let low = match correction {
        Some(correction) => n.mul_add(Group::splat(T::LN_2[1]), correction),
        None => n * Group::splat(T::LN_2[1]),
    };
    let small = s.mul_add(series, low) - half_square;
    let result = n.mul_add(Group::splat(T::LN_2[0]), f + small);
    let result = x.if_less(Group::of(f64::INFINITY), result, x);
    let result = x.if_less(zero, Group::of(f64::NAN), result);
    x.if_equal(zero, Group::of(f64::NEG_INFINITY), result)
}

/// Within 3 ULP.
#[inline(always)]
pub(crate) fn tanh<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> Group<V, N> {
    // Past 20 the result rounds to 1.
    let size = x.abs().at_most(T::of(20.0));
    let (power, small) = exp_in_parts(size + size);
    let exp_m1 = power.mul_add(small, power - Group::of(1.0));
    (exp_m1 / (exp_m1 + Group::of(2.0))).xor(x.sign())
}

/// `1 / cosh(x)²`, within 6 ULP.
#[inline(always)]
pub(crate) fn sech_squared<V: FloatVector, const N: usize>(x: Group<V, N>) -> Group<V, N> {
    let small = exp(x.abs() * Group::of(-2.0));
    Group::of(4.0) * small / small.mul_add(small + Group::of(2.0), Group::of(1.0))
}

/// Within 3 ULP.
#[inline(always)]
pub(crate) fn sigmoid<V: FloatVector, const N: usize>(x: Group<V, N>) -> Group<V, N> {
    let (one, small) = (Group::of(1.0), exp(x.abs().xor(Group::of(-0.0))));
    x.if_less(Group::of(0.0), small, one) / (one + small)
}

/// Within 2 ULP.
#[inline(always)]
pub(crate) fn erf<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> Group<V, N> {
    let (one, size) = (Group::of(1.0), x.abs().at_most(T::ERF_LIMIT));
    let (power, small) = exp_in_parts((size - one).polynomial(T::ERF_FAR));
    let far = one - power.mul_add(small, power);
    let near = size.mul_add((size * size).polynomial(T::ERF_NEAR), size);
    size.if_less(one, near, far).xor(x.sign())
}

/// Within 5 ULP.
#[inline(always)]
pub(crate) fn erfc<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> Group<V, N> {
    let (one, size) = (Group::of(1.0), x.abs().at_most(T::ERFC_LIMIT));
    let u = size / (size + Group::splat(T::ERFC_MIDDLE));
    let scaled = u.mul_add((u - Group::of(0.5)).polynomial(T::ERFC), one) / (size + size + one);
    // The exponential would magnify the rounding of the square. `leading` has 12 bits at most, so
    // its square is exact, and gives what was lost.
    let rounder = Group::splat(T::ROUNDER / T::of(128.0));
    let (leading, square) = ((size + rounder) - rounder, size * size);
    let gained = (leading - size).mul_add(leading + size, square - leading * leading);
    let tail = exp(square.xor(Group::of(-0.0))) * scaled.mul_add(gained, scaled);
    x.if_less(Group::of(0.0), Group::of(2.0) - tail, tail)
}

/// To the nearest whole number, and the even one of two.
#[inline(always)]
pub(crate) fn round<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> Group<V, N> {
    // From here on, floats are whole.
    let (size, whole) = (x.abs(), Group::splat(T::ROUNDER / T::of(1.5)));
    size.if_less(whole, (size + whole) - whole, size)
        .xor(x.sign())
}

/// -1, 0, 1 or NaN.
#[inline(always)]
pub(crate) fn sign<V: FloatVector, const N: usize>(x: Group<V, N>) -> Group<V, N> {
    Group::of(0.0).if_less(x.abs(), Group::of(1.0).xor(x.sign()), x.abs())
}

/// Writes `x` as `n ln 2 + r` with `|r| ≤ ln 2 / 2`, and gives `n`, `rounder + n` and `r`.
#[inline(always)]
fn reduce_by_ln_2<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
    rounder: T,
) -> (Group<V, N>, Group<V, N>, Group<V, N>) {
    let rounded = x.mul_add(Group::of(LOG2_E), Group::splat(rounder));
    let n = rounded - Group::splat(rounder);
    let r = n.mul_add(Group::splat(-T::LN_2[0]), x);
    (n, rounded, n.mul_add(Group::splat(-T::LN_2[1]), r))
}

/// Writes a normal `exp(x)` as `2ⁿ (1 + small)`, and gives `2ⁿ` and `small`.
#[inline(always)]
fn exp_in_parts<T: Float, V: FloatVector<Scalar = T>, const N: usize>(
    x: Group<V, N>,
) -> (Group<V, N>, Group<V, N>) {
    let (_, rounded, r) = reduce_by_ln_2(x, T::ROUNDER + T::BIAS);
    (
        rounded.to_exponent(),
        (r * r).mul_add(r.polynomial(T::EXP), r),
    )
}

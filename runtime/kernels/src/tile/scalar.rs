//! Functions of one number, written without branches where the compiler can vectorise them.

use crate::float::Float;
use crate::simd::Isa;

/// Within 2.5 ULP, or NaN if `|x|` is over 2²⁰.
#[inline(always)]
pub(crate) fn sin<T: Float, I: Isa>(x: T) -> T {
    turned_sin::<T, I>(x.abs(), 0.0) * T::of(1.0).copysign(x)
}

/// Within 2.5 ULP, or NaN if `|x|` is over 2²⁰.
#[inline(always)]
pub(crate) fn cos<T: Float, I: Isa>(x: T) -> T {
    turned_sin::<T, I>(x.abs(), 1.0)
}

/// The sine of `x` plus a number of quarter turns.
#[inline(always)]
fn turned_sin<T: Float, I: Isa>(x: T, quarters: f64) -> T {
    /// π/2 as a sum. The first three have 33 bits, so their products with 20 bits are exact.
    const QUARTER_TURN: [f64; 4] = [
        1.5707963267341256,
        6.077100506303966e-11,
        2.0222662487111665e-21,
        8.4784276603689e-32,
    ];
    let mut r = x.widen();
    let n = mul_add::<f64, I>(r, std::f64::consts::FRAC_2_PI, f64::ROUNDER) - f64::ROUNDER;
    for part in QUARTER_TURN {
        r = mul_add::<f64, I>(n, -part, r);
    }
    let (r, quadrant) = (T::of(r), T::of(n) + (T::ROUNDER + T::of(quarters)));
    let square = r * r;
    let sin = mul_add::<T, I>(r * square, polynomial::<T, I>(square, T::SIN), r);
    let cos = mul_add::<T, I>(square, polynomial::<T, I>(square, T::COS), T::of(-0.5));
    let cos = mul_add::<T, I>(square, cos, T::of(1.0));
    let result = if quadrant.has_bit(0) { cos } else { sin };
    let result = if quadrant.has_bit(1) { -result } else { result };
    if x > T::of(1_048_576.0) {
        T::of(f64::NAN)
    } else {
        result
    }
}

/// `base` to the power `exponent`, modulo 2⁶⁴.
pub(crate) fn wrapping_pow(mut base: i64, mut exponent: u64) -> i64 {
    let mut result = 1_i64;
    while exponent != 0 {
        if exponent & 1 == 1 {
            result = result.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    result
}

/// The quotient rounded down, modulo 2⁶⁴, and what it leaves. A divisor of 0 gives zeros.
#[inline(always)]
pub(crate) fn floored(a: i64, b: i64) -> (i64, i64) {
    if b == 0 {
        return (0, 0);
    }
    match (a.wrapping_div(b), a.wrapping_rem(b)) {
        (quotient, rest) if rest != 0 && (rest < 0) != (b < 0) => (quotient - 1, rest + b),
        exact => exact,
    }
}

/// The bits to shift by. As in NumPy, a negative count is a huge one.
#[inline(always)]
pub(crate) fn shift(count: i64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// `a * b + c`, rounded once where that is the quicker way.
#[inline(always)]
fn mul_add<T: Float, I: Isa>(a: T, b: T, c: T) -> T {
    if I::HAS_FMA { a.fused(b, c) } else { a * b + c }
}

#[inline(always)]
fn polynomial<T: Float, I: Isa>(x: T, coefficients: &[T]) -> T {
    let mut sum = coefficients[coefficients.len() - 1];
    for &coefficient in coefficients.iter().rev().skip(1) {
        sum = mul_add::<T, I>(sum, x, coefficient);
    }
    sum
}

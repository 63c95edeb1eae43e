//! Elementary functions of one complex number, computed in double precision.
//!
//! Branch cuts, signed zeros and infinities follow Annex G of the C standard, as NumPy does. No
//! step overflows unless the result does.

use std::f64::consts::LN_2;

use num_complex::{Complex, Complex64};

use super::Float;

/// Past this `exp`, `sinh` and `cosh` are about to overflow, though a product with them may not.
const LARGE_EXPONENT: f64 = 709.0;

#[inline(always)]
pub(crate) fn widened<T: Float>(function: fn(Complex64) -> Complex64, z: Complex<T>) -> Complex<T> {
    narrow(function(widen(z)))
}

#[inline(always)]
pub(crate) fn widened_pair<T: Float>(
    function: fn(Complex64, Complex64) -> Complex64,
    a: Complex<T>,
    b: Complex<T>,
) -> Complex<T> {
    narrow(function(widen(a), widen(b)))
}

fn widen<T: Float>(z: Complex<T>) -> Complex64 {
    Complex::new(z.re.widen(), z.im.widen())
}

fn narrow<T: Float>(z: Complex64) -> Complex<T> {
    Complex::new(T::of(z.re), T::of(z.im))
}

pub(crate) fn abs<T: Float>(z: Complex<T>) -> T {
    let z = widen(z);
    let square = z.norm_sqr();
    let safe = (1e-290..f64::INFINITY).contains(&square);
    T::of(if safe { square.sqrt() } else { z.norm() })
}

/// Smith's method.
pub(crate) fn div(a: Complex64, b: Complex64) -> Complex64 {
    let halve = largest_part(a).max(largest_part(b)) > f64::MAX / 2.0 && largest_part(b) > 1e-290;
    let (a, b) = if halve { (a * 0.5, b * 0.5) } else { (a, b) };
    if b == Complex::ZERO {
        a / 0.0
    } else if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.im + b.re * ratio)
    }
}

pub(crate) fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() {
        return Complex::new(f64::INFINITY, z.im);
    }
    if z == Complex::ZERO {
        return Complex::new(0.0, z.im);
    }
    let (scaled, exponent) = moderate(z);
    let large = ((scaled.re.abs() + scaled.norm()) * 0.5).sqrt() * 2_f64.powi(exponent / 2);
    let small = z.im.abs() / (2.0 * large);
    if z.re >= 0.0 {
        Complex::new(large, small.copysign(z.im))
    } else {
        Complex::new(small, large.copysign(z.im))
    }
}

pub(crate) fn exp(z: Complex64) -> Complex64 {
    if z.im == 0.0 {
        return Complex::new(z.re.exp(), z.im);
    }
    if z.re.is_infinite() && !z.im.is_finite() {
        let im = if z.re < 0.0 { 0.0 } else { f64::NAN };
        return Complex::new(z.re.exp(), im);
    }
    times_exp(Complex::cis(z.im), z.re)
}

pub(crate) fn log(z: Complex64) -> Complex64 {
    let (large, small) = (largest_part(z), z.re.abs().min(z.im.abs()));
    let re = if (0.5..2.0).contains(&large) && !z.is_nan() {
        // Near the unit circle |z|² - 1 cancels, so the rounding of each square is put back.
        let (first, second) = (large * large, small * small);
        let lost = large.mul_add(large, -first) + small.mul_add(small, -second);
        let sum = first + second;
        0.5 * ((sum - 1.0) + ((first - sum) + second + lost)).ln_1p()
    } else {
        let (scaled, exponent) = moderate(z);
        scaled.norm().ln() + f64::from(exponent) * LN_2
    };
    Complex::new(re, z.arg())
}

pub(crate) fn sin(z: Complex64) -> Complex64 {
    if z.im.is_infinite() && !z.re.is_finite() {
        return Complex::new(f64::NAN, f64::INFINITY);
    }
    let (sin, cos) = z.re.sin_cos();
    hyperbolic(z, sin, cos, z.re == 0.0)
}

pub(crate) fn cos(z: Complex64) -> Complex64 {
    if z.im.is_infinite() && !z.re.is_finite() {
        return Complex::new(f64::INFINITY, f64::NAN);
    }
    let (sin, cos) = z.re.sin_cos();
    hyperbolic(z, cos, -sin, false)
}

/// `a cosh(y) + i b sinh(y)`, where `a` and `b` are the sine and cosine of `x` in some order.
fn hyperbolic(z: Complex64, a: f64, b: f64, a_is_zero: bool) -> Complex64 {
    let y = z.im;
    let mut result = if y.abs() > LARGE_EXPONENT {
        times_exp(Complex::new(a, b * y.signum()), y.abs() - LARGE_EXPONENT)
            * (0.5 * LARGE_EXPONENT.exp())
    } else {
        Complex::new(a * y.cosh(), b * y.sinh())
    };
    // An exact zero stays zero beside an infinite or undefined factor.
    if a_is_zero {
        result.re = a;
    }
    if result.im.is_nan() && (b == 0.0 || y == 0.0) {
        result.im = b * y.signum();
        result.im = if result.im.is_nan() { 0.0 } else { result.im };
    }
    result
}

/// Kahan's formula, from "Branch cuts for complex elementary functions".
pub(crate) fn tanh(z: Complex64) -> Complex64 {
    if z.im == 0.0 {
        return Complex::new(z.re.tanh(), z.im);
    }
    // Past 22 the real part rounds to ±1.
    if z.re.abs() > 22.0 && (z.im.is_finite() || z.re.is_infinite()) {
        let (sin, cos) = if z.im.is_finite() {
            z.im.sin_cos()
        } else {
            (0.0, 1.0)
        };
        return Complex::new(z.re.signum(), 4.0 * sin * cos * (-2.0 * z.re.abs()).exp());
    }
    let (tan, sinh) = (z.im.tan(), z.re.sinh());
    let secant_squared = 1.0 + tan * tan;
    let divisor = 1.0 + secant_squared * sinh * sinh;
    let re = secant_squared * (1.0 + sinh * sinh).sqrt() * sinh / divisor;
    Complex::new(if z.re == 0.0 { z.re } else { re }, tan / divisor)
}

/// Whole exponents under 100 are multiplied out, so that `i²` is exactly -1.
pub(crate) fn pow(base: Complex64, exponent: Complex64) -> Complex64 {
    if exponent == Complex::ZERO {
        return Complex::ONE;
    }
    if base == Complex::ZERO {
        let part = if exponent.re > 0.0 { 0.0 } else { f64::NAN };
        return Complex::new(part, part);
    }
    if exponent.im == 0.0 && exponent.re.fract() == 0.0 && exponent.re.abs() < 100.0 {
        let power = base.powu(exponent.re.abs() as u32);
        // Beyond a cube NumPy's product starts from 1, whose zero part meets any infinity.
        return match exponent.re {
            1.0..=3.0 => power,
            0.0.. => Complex64::ONE * power,
            _ => div(Complex::ONE, Complex64::ONE * power),
        };
    }
    exp(times_keeping_infinity(exponent, log(base)))
}

/// C's product, in which an infinity times anything but zero is infinite, even beside a NaN.
fn times_keeping_infinity(a: Complex64, b: Complex64) -> Complex64 {
    let is_infinite = |z: Complex64| z.re.is_infinite() || z.im.is_infinite();
    let product = a * b;
    if !(product.re.is_nan() && product.im.is_nan() && (is_infinite(a) || is_infinite(b))) {
        return product;
    }
    let direction = |z: Complex64| {
        let part = |x: f64| match is_infinite(z) || x.is_nan() {
            true => f64::from(x.is_infinite()).copysign(x),
            false => x,
        };
        Complex::new(part(z.re), part(z.im))
    };
    direction(a) * direction(b) * f64::INFINITY
}

fn largest_part(z: Complex64) -> f64 {
    z.re.abs().max(z.im.abs())
}

/// Writes `z` as `w 2ⁿ`, with `n` even and `|w|` far from overflow and from the subnormals.
fn moderate(z: Complex64) -> (Complex64, i32) {
    let exponent = match largest_part(z) {
        size if size > 1e300 => 2,
        size if size < 1e-290 => -108,
        _ => return (z, 0),
    };
    (z * 2_f64.powi(-exponent), exponent)
}

/// `z exp(x)`, for an `exp(x)` that may overflow alone.
fn times_exp(z: Complex64, x: f64) -> Complex64 {
    if x > LARGE_EXPONENT {
        z * LARGE_EXPONENT.exp() * (x - LARGE_EXPONENT).exp()
    } else {
        z * x.exp()
    }
}

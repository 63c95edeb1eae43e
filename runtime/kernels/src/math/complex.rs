//! Elementary functions of one complex number, computed in double precision.
//!
//! Branch cuts, signed zeros and infinities follow Annex G of the C standard, as NumPy does. No
//! step overflows unless the result does.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use num_complex::{Complex, Complex64};

use crate::float::Float;

/// Past this `exp`, `sinh` and `cosh` are about to overflow, though a product with them may not.
const LARGE_EXPONENT: f64 = 709.0;

/// Past this a square may overflow, and 1 is nothing beside it.
const HUGE: f64 = 1e150;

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

pub(crate) fn expm1(z: Complex64) -> Complex64 {
    if z.re.abs() < 1.0 && z.im.is_finite() {
        let ((sin, cos), half_sin) = (z.im.sin_cos(), (0.5 * z.im).sin());
        let re = libm::expm1(z.re) * cos - 2.0 * half_sin * half_sin;
        return Complex::new(re, z.re.exp() * sin);
    }
    exp(z) - 1.0
}

pub(crate) fn log1p(z: Complex64) -> Complex64 {
    if z.re.abs() < 0.5 && z.im.abs() < 0.5 {
        let re = 0.5 * libm::log1p(z.re * (2.0 + z.re) + z.im * z.im);
        return Complex::new(re, z.im.atan2(1.0 + z.re));
    }
    log(z + 1.0)
}

pub(crate) fn log2(z: Complex64) -> Complex64 {
    log(z) * LOG2_E
}

pub(crate) fn log10(z: Complex64) -> Complex64 {
    log(z) * LOG10_E
}

pub(crate) fn round(z: Complex64) -> Complex64 {
    Complex::new(libm::rint(z.re), libm::rint(z.im))
}

pub(crate) fn sign(z: Complex64) -> Complex64 {
    match (z.re.is_infinite(), z.im.is_infinite()) {
        (true, false) => Complex::new(z.re.signum(), 0.0),
        (false, true) => Complex::new(0.0, z.im.signum()),
        _ if z == Complex::ZERO => Complex::ZERO,
        _ => moderate(z).0 / moderate(z).0.norm(),
    }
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

pub(crate) fn sech_squared(z: Complex64) -> Complex64 {
    // Past 22 the smaller of the two exponentials in `cosh` is lost.
    if z.re.abs() > 22.0 {
        return exp(z * (-2.0 * z.re.signum())) * 4.0;
    }
    let sech = div(Complex::ONE, cosh(z));
    sech * sech
}

pub(crate) fn tan(z: Complex64) -> Complex64 {
    mirrored(tanh, z)
}

pub(crate) fn sinh(z: Complex64) -> Complex64 {
    mirrored(sin, z)
}

pub(crate) fn cosh(z: Complex64) -> Complex64 {
    cos(Complex::new(-z.im, z.re))
}

pub(crate) fn asinh(z: Complex64) -> Complex64 {
    mirrored(asin, z)
}

pub(crate) fn atan(z: Complex64) -> Complex64 {
    mirrored(atanh, z)
}

/// `-i f(iz)` for an odd `f` that is real on the real axis, which comes to exchanging the parts.
fn mirrored(function: fn(Complex64) -> Complex64, z: Complex64) -> Complex64 {
    let result = function(Complex::new(z.im, z.re));
    Complex::new(result.im, result.re)
}

pub(crate) fn asin(z: Complex64) -> Complex64 {
    let (re, _, im) = arcs(z);
    Complex::new(re, im)
}

pub(crate) fn acos(z: Complex64) -> Complex64 {
    let (_, re, im) = arcs(z);
    Complex::new(re, -im)
}

pub(crate) fn acosh(z: Complex64) -> Complex64 {
    let (_, im, re) = arcs(z);
    Complex::new(re.abs(), im.copysign(z.im))
}

/// The real parts of `asin` and `acos`, and the imaginary part of `asin`, by Kahan's formulas.
fn arcs(z: Complex64) -> (f64, f64, f64) {
    let (x, y) = (z.re, z.im.abs());
    if largest_part(z) > HUGE {
        return (x.atan2(y), y.atan2(x), (log(z).re + LN_2).copysign(z.im));
    }
    if x == 0.0 {
        return (x, FRAC_PI_2, libm::asinh(z.im));
    }
    let (below, above) = (sqrt(Complex::new(1.0 - x, -z.im)), sqrt(z + 1.0));
    (
        x.atan2(below.re * above.re - below.im * above.im),
        2.0 * below.re.atan2(above.re),
        libm::asinh(below.re * above.im - below.im * above.re),
    )
}

pub(crate) fn atanh(z: Complex64) -> Complex64 {
    let (x, y) = (z.re.abs(), z.im);
    let (re, im) = if largest_part(z) > HUGE {
        // The real part of 1 / z.
        let half_size = (0.5 * x).hypot(0.5 * y);
        let re = if half_size.is_infinite() {
            0.0
        } else {
            0.25 * x / half_size / half_size
        };
        (re, FRAC_PI_2 * y.signum())
    } else {
        let re = match x {
            0.0 => 0.0,
            1.0 if y.abs() < 1.0 / HUGE => 0.5 * (LN_2 - y.abs().ln()),
            _ => 0.25 * libm::log1p(4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)),
        };
        (re, 0.5 * (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y))
    };
    Complex::new(re.copysign(z.re), im)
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

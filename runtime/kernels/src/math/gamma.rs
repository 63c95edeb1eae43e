//! The derivatives of the logarithm of the gamma function, in double precision.
//!
//! Each is a sum over the poles. The nearest are added one by one, and the Euler-Maclaurin formula
//! gives the rest. Special values are those of SciPy.

use std::f64::consts::PI;

/// The Bernoulli numbers B₂, B₄ and so on.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// The derivative of `lgamma` of order `n + 1`.
pub(crate) fn polygamma(n: f64, x: f64) -> f64 {
    if n == 0.0 {
        return digamma(x);
    }
    if n < 0.0 || n.fract() != 0.0 || x.is_nan() || x == f64::NEG_INFINITY {
        return f64::NAN;
    }
    let sign = if n % 2.0 == 1.0 { 1.0 } else { -1.0 };
    if x > 0.0 {
        return sign * scaled_zeta(n, x);
    }
    if x.fract() == 0.0 {
        return sign * f64::INFINITY;
    }
    // The poles to the left of `x` never end, and those to its right end at 0.
    let (left, right) = (x - x.floor(), x.ceil() - x);
    let both = match sign < 0.0 && left == right {
        true => 0.0,
        false => sign * scaled_zeta(n, left) + scaled_zeta(n, right),
    };
    match both.is_infinite() {
        true => both,
        false => both - scaled_zeta(n, 1.0 - x),
    }
}

fn digamma(x: f64) -> f64 {
    if x == 0.0 {
        -1.0 / x
    } else if x < 0.0 {
        let offset = x - x.round();
        let cotangent = match offset.abs() {
            0.0 => f64::NAN,
            0.25.. => libm::tan(PI * (0.5_f64.copysign(offset) - offset)),
            _ => 1.0 / libm::tan(PI * offset),
        };
        digamma_of_positive(1.0 - x) - PI * cotangent
    } else if x.is_finite() {
        digamma_of_positive(x)
    } else {
        x
    }
}

/// Takes each term as a difference from the same term at the function's root. They then have one
/// sign, and nothing cancels.
fn digamma_of_positive(x: f64) -> f64 {
    const ROOT: [f64; 2] = [1.4616321449683622, 9.549995429965697e-17];
    const POLES: u8 = 10;
    let gap = (x - ROOT[0]) - ROOT[1];
    let (u, v) = (
        1.0 / (x + f64::from(POLES)),
        1.0 / (ROOT[0] + f64::from(POLES)),
    );
    // Horner's rule for the divided difference of Σ B₂ₖ t^k / 2k, between u² and v².
    let (mut at_root, mut slope) = (0.0, 0.0);
    for (k, bernoulli) in BERNOULLI.iter().enumerate().rev() {
        at_root = at_root * v * v + bernoulli / (2 * k + 2) as f64;
        slope = slope * u * u + at_root;
    }
    let rest = libm::log1p(gap * v) + gap * u * v * (0.5 + (u + v) * slope);
    let poles = (0..POLES).rev().map(f64::from);
    poles.fold(rest, |sum, k| sum + gap / (ROOT[0] + k) / (x + k))
}

/// `n! Σ (x + k)^-(n + 1)` over `k` from 0, for a positive `x` and `n`.
fn scaled_zeta(n: f64, x: f64) -> f64 {
    /// Where this many do not reach the start of the series, the rest are under 10⁻¹⁷ of the first.
    const MAX_POLES: f64 = 128.0;
    // From here on, each term of the series is under a hundredth of the one before.
    let poles = (2.0 * n + 15.0 - x).ceil().max(0.0);
    // `(x / (x + k))^power`, without magnifying the rounding of the ratio.
    let falloff = |k: f64, power: f64| libm::exp(-power * libm::log1p(k / x));
    let mut sum = 0.0;
    if poles <= MAX_POLES {
        let start = x + poles;
        let (mut factor, mut series) = (1.0, 0.5 * n / start);
        for (k, bernoulli) in (0..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
            factor *= (n + k) / start * ((n + k + 1.0) / start) / ((k + 1.0) * (k + 2.0));
            series += bernoulli * factor;
        }
        sum = falloff(poles, n) * (1.0 + series);
    }
    let near = (0..poles.min(MAX_POLES) as u8).rev();
    sum += near.map(|k| falloff(k.into(), n + 1.0)).sum::<f64>() * n / x;
    sum * factorial_over_power(n, x)
}

/// `(n - 1)! / xⁿ`.
fn factorial_over_power(n: f64, x: f64) -> f64 {
    match n {
        ..=170.0 => (1..n as u8).fold(1.0 / x, |product, k| product * (f64::from(k) / x)),
        _ => libm::exp(libm::lgamma(n) - n * libm::log(x)),
    }
}

//! Functions of one or two real numbers that `libm` lacks, or does not give as NumPy does.

/// `libm`'s takes some large negative numbers for positive ones.
pub(crate) fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

/// The exact remainder, moved to the side of zero that the divisor is on.
pub(crate) fn remainder(a: f64, b: f64) -> f64 {
    match a % b {
        0.0 => 0.0_f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    }
}

/// The floor of the exact quotient, so 9 for 1 and the float nearest to 0.1.
pub(crate) fn floor_divide(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let rest = a % b;
    let is_rounded_up = rest != 0.0 && (rest < 0.0) != (b < 0.0);
    let nearly_whole = (a - rest) / b - f64::from(is_rounded_up);
    if nearly_whole == 0.0 {
        return 0.0_f64.copysign(a / b);
    }
    let floor = nearly_whole.floor();
    floor + f64::from(nearly_whole - floor > 0.5)
}

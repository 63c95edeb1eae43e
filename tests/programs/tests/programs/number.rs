//! The naive evaluator's arithmetic: a value, and how far from it a right result may be.
//!
//! Floats are computed in double precision. The distance is 0 while small binary fractions keep
//! every order of operations exact. Where rounding could tip a comparison or a cast, the result is
//! unknown, and so is all that follows from it.

use std::cmp::Ordering;

use eingraph::c64;

use crate::generator::program::{COMPLEX, FIELD, Kind, divides};

#[derive(Clone, Copy, Debug)]
pub struct Number {
    /// The value of a float or a complex number.
    pub z: c64,
    /// The value of an integer or a `bool`.
    pub whole: i64,
    pub error: f64,
    /// What the size of `z` would be if none of its terms cancelled. Regrouping rounds by this.
    mass: f64,
}

pub const UNKNOWN: Number = Number {
    z: c64::ZERO,
    whole: 0,
    error: f64::INFINITY,
    mass: 0.0,
};

/// The roundings that an elementary function may come to, with those of the evaluator's own.
const ELEMENTARY: f64 = 32.0;

impl Number {
    pub fn float(z: impl Into<c64>) -> Self {
        let z = z.into();
        Self {
            z,
            whole: 0,
            error: 0.0,
            mass: z.re.abs() + z.im.abs(),
        }
    }

    pub fn whole(kind: Kind, value: i64) -> Self {
        let whole = match kind {
            Kind::Bool => (value != 0).into(),
            Kind::I32 => (value as i32).into(),
            Kind::I64 => value,
            _ => return Self::float(value as f64).rounded(kind, true, 1.0),
        };
        Self {
            whole,
            ..Self::float(0.0)
        }
    }

    pub fn literal(kind: Kind, value: f64) -> Self {
        match kind.is(FIELD) {
            true if value.is_infinite() => Self::float(value),
            true => Self::float(value).rounded(kind, true, 1.0),
            false => Self::whole(kind, value as i64),
        }
    }

    pub fn is_known(self) -> bool {
        self.error.is_finite()
    }

    fn is_exact(self) -> bool {
        self.error == 0.0
    }

    fn within(self, error: f64) -> Self {
        Self { error, ..self }
    }

    /// After this many roundings. A multiple of 2⁻⁸ under 2¹⁴ needs none, if it `may_be_exact`.
    fn rounded(self, kind: Kind, may_be_exact: bool, roundings: f64) -> Self {
        let fits = |part: f64| (part * 256.0).fract() == 0.0;
        if !(self.z.is_finite() && self.mass < 1e30 && self.error < 1e30) {
            UNKNOWN
        } else if may_be_exact && fits(self.z.re) && fits(self.z.im) && self.mass < 16_384.0 {
            self
        } else {
            let epsilon = match kind {
                Kind::F32 | Kind::C32 => f32::EPSILON.into(),
                _ => f64::EPSILON,
            };
            self.within(self.error + roundings * epsilon * self.mass + 1e-36)
        }
    }

    pub fn cast(self, from: Kind, to: Kind) -> Self {
        match (from.is(FIELD), to) {
            _ if !self.is_known() || from == to => self,
            (false, _) => Self::whole(to, self.whole),
            (true, Kind::Bool) => compare("!=", from, self, Self::float(0.0)),
            (true, Kind::I32) => self.stepped(to, |x| (x as i32).into()),
            (true, Kind::I64) => self.stepped(to, |x| x as i64),
            _ => self.rounded(to, self.is_exact(), 1.0),
        }
    }

    /// A function with steps, if no step is near.
    fn stepped(self, to: Kind, function: fn(f64) -> i64) -> Self {
        let [low, high] = [-2.0, 2.0].map(|side| function(self.z.re + side * self.error));
        match low == high && self.mass < 1e18 {
            true => Self::whole(to, low),
            false => UNKNOWN,
        }
    }

    /// A continuous function, whose slope is found by trying it nearby.
    fn through(self, kind: Kind, function: &dyn Fn(c64) -> c64) -> Self {
        if self.error > 0.01 {
            return UNKNOWN;
        }
        // The sign of a zero may depend on the order of a sum, and it picks the side of a branch cut.
        let (sideways, floor) = match kind.is(COMPLEX) {
            true => (self.error.max(1e-30), 1.0),
            false => (0.0, 0.0),
        };
        let (z, mut error) = (function(self.z), 0.0);
        let along = self.error.max(sideways);
        for step in [c64::new(along, 0.0), c64::new(0.0, sideways)] {
            error += (function(self.z + step) - z).norm() + (function(self.z - step) - z).norm();
        }
        let mass = z.l1_norm() + floor;
        Self {
            z,
            error,
            mass,
            ..self
        }
        .rounded(kind, false, ELEMENTARY)
    }
}

/// `None` if rounding could change it. Complex numbers are only told apart.
fn order(kind: Kind, a: Number, b: Number) -> Option<Ordering> {
    let is_clear = a.is_exact() && b.is_exact() || (a.z - b.z).norm() > 2.0 * (a.error + b.error);
    match kind.is(FIELD) {
        _ if !is_clear => None,
        true => (a.z.re, a.z.im).partial_cmp(&(b.z.re, b.z.im)),
        false => Some(a.whole.cmp(&b.whole)),
    }
}

fn compare(name: &str, kind: Kind, a: Number, b: Number) -> Number {
    order(kind, a, b).map_or(UNKNOWN, |order| {
        let holds = match name {
            "==" => order.is_eq(),
            "!=" => order.is_ne(),
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            _ => order.is_ge(),
        };
        Number::whole(Kind::Bool, holds.into())
    })
}

fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms = (1..200).scan(x, |term, n| {
        *term *= 2.0 * x * x / f64::from(2 * n + 1);
        Some(*term)
    });
    (x + terms.sum::<f64>()) * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
}

/// Stirling's series, 30 steps to the right of a positive `x`.
fn lgamma(x: f64) -> f64 {
    let (far, steps) = (x + 30.0, (0..30).map(|k| (x + f64::from(k)).ln()));
    let terms = [(12.0, 1), (-360.0, 3), (1260.0, 5), (-1680.0, 7)];
    let series: f64 = terms.iter().map(|&(by, n)| far.powi(-n) / by).sum();
    (far - 0.5) * far.ln() - far + 0.5 * std::f64::consts::TAU.ln() + series - steps.sum::<f64>()
}

/// The derivative of the same series.
fn digamma(x: f64) -> f64 {
    let (far, steps) = (x + 30.0, (0..30).map(|k| (x + f64::from(k)).recip()));
    let terms = [(2.0, 1), (12.0, 2), (-120.0, 4), (252.0, 6), (-240.0, 8)];
    let series: f64 = terms.iter().map(|&(by, n)| far.powi(-n) / by).sum();
    far.ln() - series - steps.sum::<f64>()
}

/// Whether its sign is in doubt. That of a zero may depend on the order of a sum.
fn is_near_zero(a: Number) -> bool {
    a.z.norm() <= 2.0 * a.error
}

/// A function of operands of type `kind`, or `None` if it divides an integer by zero.
pub fn apply(name: &str, kind: Kind, x: &[Number]) -> Option<Number> {
    let (a, b) = (x[0], x[x.len() - 1]);
    Some(match name {
        _ if divides(name) && !kind.is(FIELD) && b.is_known() && b.whole == 0 => return None,
        "if" if a.is_known() => x[if a.whole == 1 { 1 } else { 2 }],
        _ if !x.iter().all(|x| x.is_known()) => UNKNOWN,
        "==" | "!=" | "<" | "<=" | ">" | ">=" => compare(name, kind, a, b),
        "square" => apply("*", kind, &[a, a])?,
        "reciprocal" => apply("/", kind, &[Number::whole(kind, 1), a])?,
        // A known number is never NaN.
        "isnan" => Number::whole(Kind::Bool, 0),
        "isinf" | "isfinite" => {
            Number::whole(Kind::Bool, (a.z.is_finite() == (name == "isfinite")).into())
        }
        "signbit" if is_near_zero(a) => UNKNOWN,
        "signbit" => Number::whole(Kind::Bool, (a.z.re < 0.0).into()),
        "relu" => apply("maximum", kind, &[a, Number::whole(kind, 0)])?,
        "clamp" => apply("minimum", kind, &[apply("maximum", kind, &x[..2])?, b])?,
        "maximum" | "minimum" => match order(kind, a, b) {
            Some(order) if order.is_gt() == (name == "maximum") => a,
            Some(_) => b,
            None => a.within(a.error.max(b.error) + (a.z - b.z).norm()),
        },
        _ if kind.is(FIELD) => of_floats(name, kind, a, b),
        _ => Number::whole(kind, of_integers(name, kind, a.whole, b.whole)),
    })
}

fn of_integers(name: &str, kind: Kind, a: i64, b: i64) -> i64 {
    match name {
        "+" if kind == Kind::Bool => a | b,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.wrapping_div(b),
        "%" => a.wrapping_rem(b),
        "pow" => a.wrapping_pow(b as u32),
        "neg" => a.wrapping_neg(),
        "abs" => a.wrapping_abs(),
        "conj" | "re" | "floor" | "ceil" | "trunc" | "round" => a,
        "sign" => a.signum(),
        "floor_divide" if b < 0 => (-i128::from(a)).div_euclid(-i128::from(b)) as i64,
        "floor_divide" => a.div_euclid(b),
        "remainder" => a.wrapping_sub(of_integers("floor_divide", kind, a, b).wrapping_mul(b)),
        "bitwise_invert" if kind != Kind::Bool => !a,
        "bitwise_xor" | "logical_xor" => a ^ b,
        "bitwise_left_shift" if (0..64).contains(&b) => a << b,
        "bitwise_left_shift" => 0,
        "bitwise_right_shift" => a >> if (0..64).contains(&b) { b } else { 63 },
        "im" => 0,
        "!" | "bitwise_invert" => 1 - a,
        "&" | "bitwise_and" => a & b,
        "|" | "bitwise_or" => a | b,
        _ => unreachable!("no `{name}` of {kind}"),
    }
}

fn of_floats(name: &str, kind: Kind, a: Number, b: Number) -> Number {
    let (is_real, is_exact) = (!kind.is(COMPLEX), a.is_exact() && b.is_exact());
    let number = |z, error, mass| Number {
        z,
        error,
        mass,
        ..a
    };
    let either = |real: fn(f64) -> f64, complex: fn(c64) -> c64| match is_real {
        true => a.through(kind, &|z| real(z.re).into()),
        false => a.through(kind, &complex),
    };
    // For a formula here whose terms are about this large, and cancel.
    let cancelling =
        |result: Number, size: f64| result.within(result.error + ELEMENTARY * f64::EPSILON * size);
    let of = |name, a, b| of_floats(name, kind, a, b);
    match name {
        "neg" => Number { z: -a.z, ..a },
        "conj" => Number { z: a.z.conj(), ..a },
        "re" => Number {
            z: a.z.re.into(),
            ..a
        },
        "im" => Number {
            z: a.z.im.into(),
            ..a
        },
        "abs" if is_real => Number {
            z: a.z.re.abs().into(),
            ..a
        },
        "abs" => Number::float(a.z.norm())
            .within(a.error)
            .rounded(kind, false, 2.0),
        "complex" => number(c64::new(a.z.re, b.z.re), a.error + b.error, a.mass + b.mass)
            .rounded(kind, is_exact, 0.0),
        "+" => number(a.z + b.z, a.error + b.error, a.mass + b.mass).rounded(kind, is_exact, 1.0),
        "-" => number(a.z - b.z, a.error + b.error, a.mass + b.mass).rounded(kind, is_exact, 1.0),
        "*" => {
            let error = a.error * b.mass + b.error * a.mass + a.error * b.error;
            number(a.z * b.z, error, a.mass * b.mass).rounded(kind, is_exact, 2.0)
        }
        "/" if b.z.norm() <= 4.0 * b.error => UNKNOWN,
        "/" => {
            let (size, mass) = (b.z.norm(), 2.0 * a.mass / b.z.norm());
            let z = if is_real {
                (a.z.re / b.z.re).into()
            } else {
                a.z / b.z
            };
            number(z, 2.0 * (a.error + mass * b.error) / size, mass).rounded(
                kind,
                is_exact && is_real,
                4.0,
            )
        }
        "%" if is_exact => Number::float(a.z.re % b.z.re).rounded(kind, true, 1.0),
        "%" => match of_floats("/", kind, a, b).cast(kind, Kind::I64) {
            times if times.is_known() => {
                let taken = of_floats("*", kind, Number::whole(kind, times.whole), b);
                of_floats("-", kind, a, taken)
            }
            _ => UNKNOWN,
        },
        "floor" => a.stepped(kind, |x| x.floor() as i64),
        "ceil" => a.stepped(kind, |x| x.ceil() as i64),
        "trunc" => a.stepped(kind, |x| x as i64),
        "round" if is_real => a.stepped(kind, |x| x.round_ties_even() as i64),
        "round" => {
            let [re, im] = ["re", "im"]
                .map(|part| of(part, a, a).stepped(kind, |x| x.round_ties_even() as i64));
            of("complex", re, im)
        }
        "sign" if is_real => a.stepped(kind, |x| i64::from(x > 0.0) - i64::from(x < 0.0)),
        "sign" => of("/", a, of("abs", a, a)),
        "floor_divide" => of("floor", of("/", a, b), b),
        "remainder" => match of("floor_divide", a, b) {
            times if times.is_known() => of("-", a, of("*", times, b)),
            _ => UNKNOWN,
        },
        "copysign" if is_near_zero(b) => UNKNOWN,
        "copysign" => Number {
            z: a.z.re.copysign(b.z.re).into(),
            ..a
        },
        "hypot" => Number::float(a.z.re.hypot(b.z.re))
            .within(a.error + b.error)
            .rounded(kind, false, 2.0),
        "atan2" => {
            let complex = if kind == Kind::F32 {
                Kind::C32
            } else {
                Kind::C64
            };
            of("complex", b, a).through(complex, &|z| z.arg().into())
        }
        "logaddexp" => reduce("logsumexp", kind, &[a, b]).expect("it has elements"),
        "pow" if b.is_exact() && b.z.im == 0.0 && [0.0, 1.0, 2.0, 3.0, 4.0].contains(&b.z.re) => {
            (0..b.z.re as u8).fold(Number::float(1.0), |power, _| {
                of_floats("*", kind, power, a)
            })
        }
        "pow" => {
            let exponent = of_floats("*", kind, of_floats("log", kind, a, a), b);
            of_floats("exp", kind, exponent, exponent)
        }
        "sqrt" => either(f64::sqrt, c64::sqrt),
        "exp" => either(f64::exp, c64::exp),
        "log" => either(f64::ln, c64::ln),
        "sin" => either(f64::sin, c64::sin),
        "cos" => either(f64::cos, c64::cos),
        "tanh" => either(f64::tanh, |z| z.sinh() / z.cosh()),
        "tan" => either(f64::tan, |z| z.sin() / z.cos()),
        "sinh" => either(f64::sinh, c64::sinh),
        "cosh" => either(f64::cosh, c64::cosh),
        // `num_complex` takes logarithms of sums, which cancel by the square of the size.
        "asin" => cancelling(either(f64::asin, c64::asin), a.mass * a.mass),
        "acos" => cancelling(either(f64::acos, c64::acos), a.mass * a.mass),
        "asinh" => cancelling(either(f64::asinh, c64::asinh), a.mass * a.mass),
        "acosh" => either(f64::acosh, c64::acosh),
        "atan" => cancelling(either(f64::atan, c64::atan), a.mass),
        "atanh" => cancelling(either(f64::atanh, c64::atanh), a.mass),
        "expm1" => either(f64::exp_m1, |z| z.exp() - 1.0),
        "log1p" => either(f64::ln_1p, |z| (z + 1.0).ln()),
        "log2" => either(f64::log2, c64::log2),
        "log10" => either(f64::log10, c64::log10),
        "softplus" => a.through(kind, &|z| z.re.exp().ln_1p().into()),
        "erfc" => cancelling(a.through(kind, &|z| (1.0 - erf(z.re)).into()), 2.0),
        "lgamma" => cancelling(a.through(kind, &|z| lgamma(z.re).into()), 100.0),
        "digamma" => cancelling(a.through(kind, &|z| digamma(z.re).into()), 4.0),
        "erf" => a.through(kind, &|z| erf(z.re).into()),
        "sigmoid" => a.through(kind, &|z| (1.0 + (-z.re).exp()).recip().into()),
        _ => unreachable!("no `{name}` of {kind}"),
    }
}

/// A reducer that gives one number, or `None` if it needs an element and has none.
pub fn reduce(name: &str, kind: Kind, x: &[Number]) -> Option<Number> {
    let fold = |function, first| {
        x.iter()
            .try_fold(first, |a, &b| apply(function, kind, &[a, b]))
    };
    let whole = |value: usize| Number::whole(kind, value as i64);
    Some(match name {
        "max" => fold("maximum", *x.first()?)?,
        "min" => fold("minimum", *x.first()?)?,
        "argmax" | "argmin" => {
            let better = if name == "argmax" {
                Ordering::Greater
            } else {
                Ordering::Less
            };
            let is_better = |a: Number, b: Number| {
                (a.z.re, a.whole).partial_cmp(&(b.z.re, b.whole)) == Some(better)
            };
            let best = (0..x.len())
                .reduce(|best, at| if is_better(x[at], x[best]) { at } else { best })?;
            match (0..x.len()).all(|at| at == best || order(kind, x[at], x[best]).is_some()) {
                true => Number::whole(Kind::I64, best as i64),
                false => UNKNOWN,
            }
        }
        _ if !x.iter().all(|x| x.is_known()) => UNKNOWN,
        "sum" if kind.is(FIELD) => {
            let mut sum = whole(0);
            for x in x {
                (sum.z, sum.error, sum.mass) =
                    (sum.z + x.z, sum.error + x.error, sum.mass + x.mass);
            }
            sum.rounded(kind, sum.is_exact(), 2.0 + x.len().min(1000) as f64 / 4.0)
        }
        "sum" | "any" => fold("+", whole(0))?,
        // In another order, a part of the product might overflow.
        "prod" if x.iter().map(|x| x.mass.max(1.0)).product::<f64>() > 1e15 => UNKNOWN,
        "prod" | "all" => {
            let product = fold("*", whole(1))?;
            product.within(product.error + if product.is_exact() { 0.0 } else { 1e-20 })
        }
        "mean" => of_floats("/", kind, reduce("sum", kind, x)?, whole(x.len())),
        "logsumexp" => {
            let peak = x.iter().map(|x| x.z.re).fold(f64::NEG_INFINITY, f64::max);
            if peak == f64::NEG_INFINITY {
                return Some(Number::float(peak));
            }
            let total: f64 = x.iter().map(|x| (x.z.re - peak).exp()).sum();
            let mut result = Number::float(peak + total.ln());
            result.error = x.iter().map(|x| x.error).fold(0.0, f64::max);
            result.mass += 1.0 + total.ln();
            result.rounded(kind, false, ELEMENTARY + x.len().min(1000) as f64 / 4.0)
        }
        _ => unreachable!("no reducer `{name}`"),
    })
}

/// A reducer that gives a number for each element.
pub fn along(name: &str, kind: Kind, x: &[Number]) -> Vec<Number> {
    let function = |name, x: &[Number]| apply(name, kind, x).expect("nothing is divided");
    if name == "cumsum" {
        let step = |sum: &mut Number, &x| {
            *sum = function("+", &[*sum, x]);
            Some(*sum)
        };
        return x.iter().scan(Number::whole(kind, 0), step).collect();
    }
    let total = reduce("logsumexp", kind, x).expect("it takes an empty axis");
    let share = |&x: &Number| {
        let is_masked = x.z.re.is_infinite() && total.is_known() && total.z.re < f64::INFINITY;
        let logarithm = match is_masked {
            true => x,
            false => function("-", &[x, total]),
        };
        match name {
            "softmax" if logarithm.z.re.is_infinite() => Number::float(0.0),
            "softmax" => function("exp", &[logarithm]),
            _ => logarithm,
        }
    };
    x.iter().map(share).collect()
}

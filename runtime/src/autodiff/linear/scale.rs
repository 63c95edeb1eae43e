//! The linear maps that multiply each element by a number of its own, and the arithmetic that keeps
//! a long product in range.

use std::f64::consts::LOG2_E;

use eingraph_ir::{DType, Function, NodeId};

use crate::autodiff::value::Value;

#[derive(Clone, Copy)]
pub enum Scale {
    Times(NodeId),
    Over(NodeId),
    /// By a mantissa and a power of 4, which together may be out of range where the result is not.
    TimesPower([NodeId; 2]),
    /// By a factor that may have overflowed, and then leaves a zero as it is.
    TimesOverflowed(NodeId),
}

impl Scale {
    /// `x` times the factor, or its conjugate if `is_transposed`.
    pub fn apply(self, x: Value<'_>, is_transposed: bool) -> Value<'_> {
        let factor = |id| match is_transposed {
            true => x.sink.value(id).conj(),
            false => x.sink.value(id),
        };
        match self {
            Self::Times(id) => x * factor(id),
            Self::Over(id) => x / factor(id),
            Self::TimesOverflowed(id) => x.times_overflowed(factor(id)),
            Self::TimesPower([mantissa, exponent]) => {
                let (mantissa, exponent) = (factor(mantissa), x.sink.value(exponent));
                let wide = x.cast(mantissa.dtype());
                let own = wide.log4().nearest_whole();
                let product = wide.twice(power_of_two(-own)) * mantissa;
                product.times_power_of_four(exponent + own).cast(x.dtype())
            }
        }
    }

    /// Whether it is plain that a zero of `x` stays zero.
    pub fn keeps_zeros(self, x: Value<'_>) -> bool {
        match self {
            Self::Times(id) => x.sink.value(id).is_surely_finite(),
            Self::Over(id) => (x.sink.value(id).constant()).is_some_and(|n| n.abs() > 0.0),
            Self::TimesOverflowed(_) => true,
            Self::TimesPower(_) => false,
        }
    }
}

pub fn power_of_two(exponent: Value<'_>) -> Value<'_> {
    exponent.number(2.0).with(Function::Pow, exponent)
}

impl Value<'_> {
    /// The product with `other`, but 0 where this is 0 and `other` is not finite.
    fn times_overflowed(self, other: Self) -> Self {
        let has_overflowed = other.finite().map(Function::Not);
        self * other.unless(self.eq(0.0).with(Function::And, has_overflowed), 0.0)
    }

    /// Whether a product loses its other factors to this one, which is 0 or not finite.
    pub fn cannot_divide(self) -> Self {
        (self.eq(0.0)).with(Function::Or, self.finite().map(Function::Not))
    }

    /// In double precision.
    pub fn widened(self) -> Self {
        self.cast(match self.dtype().is_complex() {
            true => DType::C64,
            false => DType::F64,
        })
    }

    pub fn times_power_of_four(self, exponent: Self) -> Self {
        // Past this the result is 0 or infinite anyway, and a factor that was would make NaN of a 0.
        let most = exponent.number(match exponent.dtype() {
            DType::F32 => 126.0,
            _ => 1022.0,
        });
        let exponent = (exponent.with(Function::Minimum, most)).with(Function::Maximum, -most);
        self.twice(power_of_two(exponent))
    }

    /// The logarithm of the size to base 4, as a constant, or 0 where that is not finite.
    pub fn log4(self) -> Self {
        let size = self.stop_gradient().map(Function::Abs);
        let log = size.map(Function::Log) * size.number(LOG2_E / 2.0);
        log.only((log.map(Function::Abs)).with(Function::Lt, log.number(f64::INFINITY)))
    }

    pub fn nearest_whole(self) -> Self {
        (self + self.number(0.5)).map(Function::Floor)
    }

    /// Multiplies twice by a real `factor`, whose square may be out of range.
    pub fn twice(self, factor: Self) -> Self {
        if !self.dtype().is_complex() {
            return self * factor * factor;
        }
        let [re, im] = [Function::Re, Function::Im].map(|part| self.map(part).twice(factor));
        re.with(Function::Complex, im)
    }
}

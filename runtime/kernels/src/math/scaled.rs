//! Products whose exponent is kept apart, so that no order of the factors overflows or underflows.
//!
//! Scaling by a power of two is exact, so these round as a plain product in `f64` does. A zero, an
//! infinity or a NaN stays in the mantissa, and the exponent then means nothing.

use std::ops::Mul;

use num_complex::{Complex, Complex32, Complex64};

const FRACTION_BITS: u32 = 52;
const BIAS: i64 = 1023;

/// The number `mantissa · 2^exponent`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Scaled<M> {
    pub mantissa: M,
    pub exponent: i64,
}

/// `f64`, or a pair of them.
pub(crate) trait Mantissa: Copy + Mul<Output = Self> + Mul<f64, Output = Self> {
    const ONE: Self;

    /// The absolute value of the larger part.
    fn size(self) -> f64;
}

impl Mantissa for f64 {
    const ONE: Self = 1.0;

    #[inline(always)]
    fn size(self) -> f64 {
        self.abs()
    }
}

impl Mantissa for Complex64 {
    const ONE: Self = Self::new(1.0, 0.0);

    #[inline(always)]
    fn size(self) -> f64 {
        self.re.abs().max(self.im.abs())
    }
}

impl<M: Mantissa> Scaled<M> {
    pub const ONE: Self = Self::unscaled(M::ONE);

    /// How many [`Factor`]s a normalised product can take before it must be normalised again.
    pub const RUN: usize = 4;

    #[inline(always)]
    const fn unscaled(mantissa: M) -> Self {
        Self {
            mantissa,
            exponent: 0,
        }
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        Self {
            mantissa: self.mantissa * other.mantissa,
            exponent: self.exponent.wrapping_add(other.exponent),
        }
    }

    /// The same number, with a mantissa from 1 to 2, or from 2⁻⁵² to 4 at the ends of the range.
    #[inline(always)]
    pub fn normalised(self) -> Self {
        // Comparisons of floats vectorise at every level, and those of `i64` do not.
        let power = f64::from_bits(self.mantissa.size().to_bits() & f64::INFINITY.to_bits());
        let power = power.clamp(power_of_two(1 - BIAS), power_of_two(BIAS - 1));
        let exponent = (power.to_bits() >> FRACTION_BITS) as i64 - BIAS;
        Self {
            mantissa: self.mantissa * power_of_two(-exponent),
            exponent: self.exponent.wrapping_add(exponent),
        }
    }

    /// The value of a normalised number. Only the second step can round.
    #[inline(always)]
    fn value(self) -> M {
        let exponent = self.exponent.clamp(2 - 2 * BIAS, 2 * BIAS);
        self.mantissa * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
    }
}

#[inline(always)]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + BIAS) as u64) << FRACTION_BITS)
}

/// What a scaled product takes.
pub(crate) trait Factor: Copy {
    type Mantissa: Mantissa;

    /// This number, with a mantissa from 2⁻¹⁴⁹ to 2¹²⁸.
    fn scaled(self) -> Scaled<Self::Mantissa>;

    /// The nearest to a normalised number.
    fn nearest(product: Scaled<Self::Mantissa>) -> Self;
}

macro_rules! factors {
    ($($ty:ty: $mantissa:ty, |$x:ident| $scaled:expr, |$product:ident| $nearest:expr;)*) => {$(
        impl Factor for $ty {
            type Mantissa = $mantissa;

            #[inline(always)]
            fn scaled(self) -> Scaled<$mantissa> {
                let $x = self;
                $scaled
            }

            #[inline(always)]
            fn nearest($product: Scaled<$mantissa>) -> Self {
                $nearest
            }
        }
    )*};
}

factors! {
    f32: f64, |x| Scaled::unscaled(x.into()), |product| product.value() as f32;
    f64: f64, |x| Scaled::unscaled(x).normalised(), |product| product.value();
    Complex32: Complex64, |x| Scaled::unscaled(Complex::new(x.re.into(), x.im.into())),
        |product| Complex::new(product.value().re as f32, product.value().im as f32);
    Complex64: Complex64, |x| Scaled::unscaled(x).normalised(), |product| product.value();
    Scaled<f64>: f64, |x| x, |product| product;
    Scaled<Complex64>: Complex64, |x| x, |product| product;
}

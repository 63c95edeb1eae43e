//! Arithmetic on single elements. Integers wrap.

use num_complex::Complex;

pub(crate) trait Number: Copy {
    const ZERO: Self;
    /// Whether complex numbers are made of this type.
    const IS_FLOAT: bool = false;

    fn add(self, other: Self) -> Self;

    fn neg(self) -> Self;

    /// `self + a · b`.
    fn add_product(self, a: Self, b: Self) -> Self;
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Number for $float {
            const ZERO: Self = 0.0;
            const IS_FLOAT: bool = true;

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn neg(self) -> Self {
                -self
            }

            #[inline(always)]
            fn add_product(self, a: Self, b: Self) -> Self {
                self + a * b
            }
        }
    )*};
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Number for $integer {
            const ZERO: Self = 0;

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn neg(self) -> Self {
                self.wrapping_neg()
            }

            #[inline(always)]
            fn add_product(self, a: Self, b: Self) -> Self {
                self.wrapping_add(a.wrapping_mul(b))
            }
        }
    )*};
}

floats!(f32, f64);
integers!(u8, i32, i64);

impl<T: Number> Number for Complex<T> {
    const ZERO: Self = Self::new(T::ZERO, T::ZERO);

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(self.re.add(other.re), self.im.add(other.im))
    }

    #[inline(always)]
    fn neg(self) -> Self {
        Self::new(self.re.neg(), self.im.neg())
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        let re = self.re.add_product(a.re, b.re);
        let im = self.im.add_product(a.re, b.im);
        Self::new(re.add_product(a.im.neg(), b.im), im.add_product(a.im, b.re))
    }
}

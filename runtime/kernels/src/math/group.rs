//! A few vectors that go through a formula in step.
//!
//! One vector's formula is a long chain of latencies, of which a CPU overlaps only two or three by
//! itself. Written side by side they fill its pipes.

use std::ops::{Add, Div, Mul, Sub};

use super::{Float, Lanes};

#[derive(Clone, Copy)]
pub(crate) struct Group<L, const N: usize>(pub [L; N]);

/// Repeats methods of [`Lanes`] for each vector.
macro_rules! in_step {
    ($($visibility:vis fn $method:ident($($other:ident),*);)*) => {$(
        #[inline(always)]
        $visibility fn $method(mut self $(, $other: Self)*) -> Self {
            let mut at = 0;
            while at < N {
                self.0[at] = self.0[at].$method($($other.0[at]),*);
                at += 1;
            }
            self
        }
    )*};
}

impl<L: Lanes, const N: usize> Group<L, N> {
    #[inline(always)]
    pub fn splat(element: L::Element) -> Self {
        Self([L::splat(element); N])
    }

    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Self::splat(Float::of(value))
    }

    in_step! {
        pub fn mul_add(factor, addend);
        pub fn sqrt();
        pub fn floor();
        pub fn above(other);
        pub fn below(other);
        pub fn if_less(other, then, otherwise);
        pub fn if_equal(other, then, otherwise);
        pub fn zero_if_less(other, value);
        pub fn and(other);
        pub fn xor(other);
        pub fn add_bits(other);
        pub fn to_exponent();
        pub fn exponent_bits();
        pub fn scale(n, rounded);
    }

    /// The sign bits alone.
    #[inline(always)]
    pub fn sign(self) -> Self {
        self.and(Self::of(-0.0))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.xor(self.sign())
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_most(self, limit: L::Element) -> Self {
        Self::splat(limit).below(self)
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_least(self, limit: L::Element) -> Self {
        Self::splat(limit).above(self)
    }

    /// Horner's rule. The constant term comes first.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[L::Element]) -> Self {
        let mut degree = coefficients.len() - 1;
        let mut sum = Self::splat(coefficients[degree]);
        while degree > 0 {
            degree -= 1;
            sum = sum.mul_add(self, Self::splat(coefficients[degree]));
        }
        sum
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<L: Lanes, const N: usize> $trait for Group<L, N> {
            type Output = Self;
            in_step! { fn $method(other); }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

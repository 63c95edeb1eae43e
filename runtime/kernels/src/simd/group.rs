//! A few vectors that go through a formula in step.
//!
//! One vector's formula is a long chain of latencies, of which a CPU overlaps only two or three by
//! itself. Written side by side they fill its pipes.

use std::ops::{Add, Div, Mul, Sub};

use super::floats::FloatVector;
use super::hint::unroll;
use crate::float::Float;

#[derive(Clone, Copy)]
pub(crate) struct Group<V, const N: usize>(pub [V; N]);

/// Repeats methods of a vector for each.
macro_rules! in_step {
    ($($visibility:vis fn $method:ident($($other:ident),*);)*) => {$(
        #[inline(always)]
        $visibility fn $method(mut self $(, $other: Self)*) -> Self {
            unroll!(at < N => self.0[at] = self.0[at].$method($($other.0[at]),*));
            self
        }
    )*};
}

impl<V: FloatVector, const N: usize> Group<V, N> {
    #[inline(always)]
    pub fn splat(element: V::Scalar) -> Self {
        Self([V::splat(element); N])
    }

    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Self::splat(Float::of(value))
    }

    in_step! {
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

    /// `self · factor + addend`.
    #[inline(always)]
    pub fn mul_add(mut self, factor: Self, addend: Self) -> Self {
        unroll!(at < N => self.0[at] = addend.0[at].add_product(self.0[at], factor.0[at]));
        self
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
    pub fn at_most(self, limit: V::Scalar) -> Self {
        Self::splat(limit).below(self)
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_least(self, limit: V::Scalar) -> Self {
        Self::splat(limit).above(self)
    }

    /// Horner's rule. The constant term comes first.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[V::Scalar]) -> Self {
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
        impl<V: FloatVector, const N: usize> $trait for Group<V, N> {
            type Output = Self;
            in_step! { fn $method(other); }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

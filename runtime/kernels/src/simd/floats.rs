//! What the elementary functions and reductions ask of a vector of floats, beyond a [`Vector`].

use super::vector::Vector;
use crate::float::Float;

/// A vector register of floats.
pub(crate) trait FloatVector: Vector<Scalar: Float> {
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// `self` where it is greater, and otherwise `other`.
    fn above(self, other: Self) -> Self;
    /// `self` where it is less, and otherwise `other`.
    fn below(self, other: Self) -> Self;
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self;

    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Adds the bits as integers.
    fn add_bits(self, other: Self) -> Self;
    fn sub_bits(self, other: Self) -> Self;
    /// Shifts the lowest bits into the exponent field.
    fn to_exponent(self) -> Self;
    /// Shifts the sign and the exponent field into the lowest bits.
    fn exponent_bits(self) -> Self;
    fn halve_bits(self) -> Self;

    /// Exchanges each run of `bytes` with its neighbour. That is a power of two, below the size of
    /// the vector and no less than a scalar's.
    fn swap(self, bytes: usize) -> Self;

    /// `result`, but NaN wherever `self` is.
    #[inline(always)]
    fn propagate_nan(self, result: Self) -> Self {
        self.if_equal(self, result, self)
    }

    /// `self 2ⁿ`, given both `n` and `ROUNDER + 2 BIAS + n`. It reaches subnormals and infinity.
    #[inline(always)]
    fn scale(self, _n: Self, rounded: Self) -> Self {
        let half = rounded.halve_bits();
        let rest = rounded.sub_bits(half);
        self.mul(half.to_exponent()).mul(rest.to_exponent())
    }

    /// `value`, but zero wherever `self` is less than `other`.
    #[inline(always)]
    fn zero_if_less(self, other: Self, value: Self) -> Self {
        self.if_less(other, Self::splat(Float::of(0.0)), value)
    }

    /// NaN if either operand is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        self.propagate_nan(self.above(other))
    }

    /// NaN if either operand is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        self.propagate_nan(self.below(other))
    }

    /// The number of each lane.
    #[inline(always)]
    fn iota() -> Self {
        // SAFETY: no vector has more lanes than this array.
        unsafe { Self::load(Self::Scalar::COUNTING.as_ptr().cast()) }
    }

    /// The first `len` lanes of `self`, and then those of `rest`.
    #[inline(always)]
    fn first_lanes(self, len: usize, rest: Self) -> Self {
        let len = Self::splat(Float::of(f64::from(len as u8)));
        Self::iota().if_less(len, self, rest)
    }

    /// Stores the first `len` lanes past the cache, if the instruction set can. It needs a fence.
    ///
    /// # Safety
    ///
    /// They must be writable, and be all the lanes if `WHOLE`. A whole vector must be aligned.
    #[inline(always)]
    unsafe fn stream<const WHOLE: bool>(self, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.store_lanes::<WHOLE>(to, len) }
    }

    /// `then` in each of the first `len` lanes whose `bool` is true, and elsewhere `otherwise`.
    ///
    /// # Safety
    ///
    /// That many `bool`s must be readable, from 1 to [`LANES`](Vector::LANES).
    #[inline(always)]
    unsafe fn choose(conditions: *const u8, len: usize, then: Self, otherwise: Self) -> Self {
        let zero = Self::splat(Float::of(0.0));
        let mut truths = zero;
        let lanes = (&raw mut truths).cast::<Self::Scalar>();
        for lane in 0..Self::LANES {
            // SAFETY: the caller's promise, and the lane is one of the vector's.
            unsafe {
                let condition = *conditions.wrapping_add(lane.min(len - 1));
                *lanes.wrapping_add(lane) = Float::of(condition.into());
            }
        }
        zero.if_less(truths, then, otherwise)
    }
}

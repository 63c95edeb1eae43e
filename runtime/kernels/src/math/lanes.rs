//! What the formulas ask of a vector of floats, and a vector that any target has.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::mem::transmute;

use super::Float;

/// A vector register of floats.
///
/// Its methods need the register's instruction set, so only code for a level that has it may name
/// the type. Pointers must be aligned for an element.
pub(crate) trait Lanes: Copy {
    type Element: Float;
    const LEN: usize = size_of::<Self>() / size_of::<Self::Element>();
    /// Whether loading part of a vector is about as quick as loading all of it.
    const HAS_MASKS: bool;
    /// Whether so few processors fall back on this vector that its loops are not worth the build
    /// time of unrolling.
    const IS_RARE: bool = false;

    fn splat(element: Self::Element) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// `self * factor + addend`, rounded once where that is the quicker way.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// `self` where it is greater, and otherwise `other`.
    fn above(self, other: Self) -> Self;
    /// `self` where it is less, and otherwise `other`.
    fn below(self, other: Self) -> Self;
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `result`, but NaN wherever `self` is.
    fn spoil(self, result: Self) -> Self;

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
        self.spoil(self.above(other))
    }

    /// NaN if either operand is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        self.spoil(self.below(other))
    }

    /// Exchanges each run of `bytes` with its neighbour. That is a power of two, below the size of
    /// the vector and no less than an element's.
    fn swap(self, bytes: usize) -> Self;

    /// Loads the first `len` lanes, and zeroes the rest.
    ///
    /// # Safety
    ///
    /// That many elements must be readable, from 1 to [`LEN`](Self::LEN).
    unsafe fn load(from: *const u8, len: usize) -> Self;

    /// # Safety
    ///
    /// `len` elements must be writable, from 1 to [`LEN`](Self::LEN).
    unsafe fn store(self, to: *mut u8, len: usize);

    /// Stores the whole vector past the cache, if the level can.
    ///
    /// # Safety
    ///
    /// `to` must be writable and aligned for the vector.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.store(to, Self::LEN) }
    }

    /// `then` in each of the first `len` lanes whose `bool` is true, and elsewhere `otherwise`.
    ///
    /// # Safety
    ///
    /// That many `bool`s must be readable, from 1 to [`LEN`](Self::LEN).
    unsafe fn choose(conditions: *const u8, len: usize, then: Self, otherwise: Self) -> Self;
}

/// Types that the C calling convention passes in vector registers.
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{float32x4_t as Singles, float64x2_t as Doubles};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128 as Singles, __m128d as Doubles};
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
type Singles = [f32; 4];
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
type Doubles = [f64; 2];

/// Whether the target's baseline has fused multiply-add.
pub(crate) const BASELINE_FMA: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

/// Defines methods by what they do to one lane. The compiler joins the lanes up again.
macro_rules! lane_by_lane {
    ($($method:ident($a:ident $(, $other:ident)*) $lane:expr;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> Self {
            let mut lanes = self.to_array();
            $(let $other = $other.to_array();)*
            let mut lane = 0;
            while lane < Self::LEN {
                let $a = lanes[lane];
                $(let $other = $other[lane];)*
                lanes[lane] = $lane;
                lane += 1;
            }
            Self::from_array(lanes)
        }
    )*};
}

macro_rules! portable {
    ($name:ident($register:ty): [$float:ident; $len:literal]) => {
        /// 128 bits in plain Rust.
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name($register);

        impl $name {
            const FRACTION: u32 = $float::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn to_array(self) -> [$float; $len] {
                // SAFETY: both are these floats in order.
                unsafe { transmute::<Self, [$float; $len]>(self) }
            }

            #[inline(always)]
            fn from_array(lanes: [$float; $len]) -> Self {
                // SAFETY: both are these floats in order.
                unsafe { transmute::<[$float; $len], Self>(lanes) }
            }
        }

        impl Lanes for $name {
            type Element = $float;
            const HAS_MASKS: bool = false;
            const IS_RARE: bool = cfg!(target_arch = "x86_64");

            lane_by_lane! {
                add(a, b) a + b;
                sub(a, b) a - b;
                mul(a, b) a * b;
                div(a, b) a / b;
                mul_add(a, b, c) if BASELINE_FMA { a.mul_add(b, c) } else { a * b + c };
                sqrt(a) a.sqrt();
                floor(a) a.floor();
                above(a, b) if a > b { a } else { b };
                below(a, b) if a < b { a } else { b };
                if_less(a, b, then, otherwise) if a < b { then } else { otherwise };
                if_equal(a, b, then, otherwise) if a == b { then } else { otherwise };
                spoil(a, result) if a.is_nan() { a } else { result };
                and(a, b) $float::from_bits(a.to_bits() & b.to_bits());
                xor(a, b) $float::from_bits(a.to_bits() ^ b.to_bits());
                add_bits(a, b) $float::from_bits(a.to_bits().wrapping_add(b.to_bits()));
                sub_bits(a, b) $float::from_bits(a.to_bits().wrapping_sub(b.to_bits()));
                to_exponent(a) $float::from_bits(a.to_bits() << Self::FRACTION);
                exponent_bits(a) $float::from_bits(a.to_bits() >> Self::FRACTION);
                halve_bits(a) $float::from_bits(a.to_bits() >> 1);
            }

            #[inline(always)]
            fn splat(element: $float) -> Self {
                Self::from_array([element; $len])
            }

            #[inline(always)]
            fn swap(self, bytes: usize) -> Self {
                let (lanes, apart) = (self.to_array(), bytes / size_of::<$float>());
                Self::from_array(from_fn(|lane| lanes[lane ^ apart]))
            }

            #[inline(always)]
            unsafe fn load(from: *const u8, len: usize) -> Self {
                // SAFETY: the caller's promise.
                let read = |lane| unsafe { *from.cast::<$float>().wrapping_add(lane) };
                Self::from_array(match len {
                    // SAFETY: the caller's promise.
                    $len => unsafe { *from.cast() },
                    _ => from_fn(|lane| if lane < len { read(lane) } else { 0.0 }),
                })
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut u8, len: usize) {
                let lanes = self.to_array();
                // SAFETY: the caller's promise.
                unsafe {
                    if len == $len {
                        return *to.cast() = lanes;
                    }
                    for lane in (0..$len - 1).filter(|&lane| lane < len) {
                        *to.cast::<$float>().wrapping_add(lane) = lanes[lane];
                    }
                }
            }

            #[inline(always)]
            unsafe fn choose(conditions: *const u8, len: usize, then: Self, or: Self) -> Self {
                // SAFETY: the caller's promise.
                let read = |lane: usize| unsafe { *conditions.wrapping_add(lane.min(len - 1)) };
                let truths = Self::from_array(from_fn(|lane| read(lane).into()));
                Self::splat(0.0).if_less(truths, then, or)
            }
        }
    };
}

portable!(F32x4(Singles): [f32; 4]);
portable!(F64x2(Doubles): [f64; 2]);

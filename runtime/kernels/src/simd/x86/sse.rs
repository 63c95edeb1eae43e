//! SSE2 vectors, which every x86-64 processor has and those without AVX2 run.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::super::floats::FloatVector;
use super::super::vector::Vector;
use super::stream::stream_words;

/// The list holds the controls that swap the lanes of each pair, repeat the first and repeat the
/// second.
macro_rules! sse {
    (
        $name:ident($register:ty): [$scalar:ty; $lanes:literal],
        $splat:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident $sqrt:ident $max:ident
        $min:ident $less:ident $equal:ident $and:ident $and_not:ident $or:ident $xor:ident,
        $shuffle:ident [$swap:literal, $evens:literal, $odds:literal] $zip_low:ident $zip_high:ident,
        $bits:ident $of_bits:ident $add_bits:ident $sub_bits:ident $left:ident $right:ident,
        $fraction:literal, $real_signs:expr
    ) => {
        /// The C calling convention passes it in a register.
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name($register);

        impl Vector for $name {
            type Scalar = $scalar;
            const IS_RARE: bool = true;

            intrinsics! {
                fn splat(value: $scalar) -> Self { Self($splat(value)) }
                fn add(self, other: Self) -> Self { Self($add(self.0, other.0)) }
                fn add_product(self, a: Self, b: Self) -> Self {
                    match cfg!(target_feature = "fma") {
                        true => Self($fma(a.0, b.0, self.0)),
                        false => Self($add($mul(a.0, b.0), self.0)),
                    }
                }
                fn times_i(self) -> Self { Self($xor($shuffle::<$swap>(self.0, self.0), $real_signs)) }
                fn parts(self) -> [Self; 2] {
                    [Self($shuffle::<$evens>(self.0, self.0)), Self($shuffle::<$odds>(self.0, self.0))]
                }
                fn zip(self, other: Self) -> [Self; 2] {
                    [Self($zip_low(self.0, other.0)), Self($zip_high(self.0, other.0))]
                }
            }
        }

        impl $name {
            intrinsics! {
                fn select(mask: $register, then: Self, or: Self) -> Self {
                    Self($or($and(mask, then.0), $and_not(mask, or.0)))
                }
            }
        }

        impl FloatVector for $name {
            intrinsics! {
                fn sub(self, b: Self) -> Self { Self($sub(self.0, b.0)) }
                fn mul(self, b: Self) -> Self { Self($mul(self.0, b.0)) }
                fn div(self, b: Self) -> Self { Self($div(self.0, b.0)) }
                fn sqrt(self) -> Self { Self($sqrt(self.0)) }
                fn floor(self) -> Self {
                    transmute::<[$scalar; $lanes], Self>(transmute::<Self, [$scalar; $lanes]>(self).floor())
                }
                fn above(self, b: Self) -> Self { Self($max(self.0, b.0)) }
                fn below(self, b: Self) -> Self { Self($min(self.0, b.0)) }
                fn if_less(self, b: Self, then: Self, or: Self) -> Self { Self::select($less(self.0, b.0), then, or) }
                fn if_equal(self, b: Self, then: Self, or: Self) -> Self { Self::select($equal(self.0, b.0), then, or) }
                fn and(self, b: Self) -> Self { Self($and(self.0, b.0)) }
                fn xor(self, b: Self) -> Self { Self($xor(self.0, b.0)) }
                fn add_bits(self, b: Self) -> Self { Self($of_bits($add_bits($bits(self.0), $bits(b.0)))) }
                fn sub_bits(self, b: Self) -> Self { Self($of_bits($sub_bits($bits(self.0), $bits(b.0)))) }
                fn to_exponent(self) -> Self { Self($of_bits($left::<$fraction>($bits(self.0)))) }
                fn exponent_bits(self) -> Self { Self($of_bits($right::<$fraction>($bits(self.0)))) }
                fn halve_bits(self) -> Self { Self($of_bits($right::<1>($bits(self.0)))) }
                fn swap(self, bytes: usize) -> Self {
                    match bytes {
                        8 => Self($of_bits(_mm_shuffle_epi32::<0x4e>($bits(self.0)))),
                        _ => Self($shuffle::<$swap>(self.0, self.0)),
                    }
                }
            }

            #[inline(always)]
            unsafe fn stream<const WHOLE: bool>(self, to: *mut u8, len: usize) {
                // SAFETY: the caller's promise.
                unsafe {
                    match WHOLE || len == Self::LANES {
                        true => self.store(to),
                        false => stream_words(self, to, len),
                    }
                }
            }
        }
    };
}

sse!(
    F32x4(__m128): [f32; 4],
    _mm_set1_ps _mm_add_ps _mm_sub_ps _mm_mul_ps _mm_div_ps _mm_fmadd_ps _mm_sqrt_ps _mm_max_ps
    _mm_min_ps _mm_cmplt_ps _mm_cmpeq_ps _mm_and_ps _mm_andnot_ps _mm_or_ps _mm_xor_ps,
    _mm_shuffle_ps [0xb1, 0xa0, 0xf5] _mm_unpacklo_ps _mm_unpackhi_ps,
    _mm_castps_si128 _mm_castsi128_ps _mm_add_epi32 _mm_sub_epi32 _mm_slli_epi32 _mm_srli_epi32,
    23, _mm_setr_ps(-0.0, 0.0, -0.0, 0.0)
);
sse!(
    F64x2(__m128d): [f64; 2],
    _mm_set1_pd _mm_add_pd _mm_sub_pd _mm_mul_pd _mm_div_pd _mm_fmadd_pd _mm_sqrt_pd _mm_max_pd
    _mm_min_pd _mm_cmplt_pd _mm_cmpeq_pd _mm_and_pd _mm_andnot_pd _mm_or_pd _mm_xor_pd,
    _mm_shuffle_pd [0x1, 0, 0x3] _mm_unpacklo_pd _mm_unpackhi_pd,
    _mm_castpd_si128 _mm_castsi128_pd _mm_add_epi64 _mm_sub_epi64 _mm_slli_epi64 _mm_srli_epi64,
    52, _mm_setr_pd(-0.0, 0.0)
);

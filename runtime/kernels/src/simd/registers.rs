//! The vector types of every instruction set. For those of another architecture, plain arrays of the
//! same size stand in, so that any machine can plan for any level. No kernel is compiled for those.

#![allow(
    non_camel_case_types,
    reason = "they have the names of what they stand for"
)]

#[cfg(target_arch = "aarch64")]
pub(crate) use std::arch::aarch64::{float32x4_t, float64x2_t};
#[cfg(target_arch = "x86_64")]
pub(crate) use std::arch::x86_64::{__m128, __m128d, __m256, __m256d, __m512, __m512d};

#[cfg(target_arch = "x86_64")]
pub(crate) use super::x86::{F32x2, F32x4, F64x2, I32x8};

macro_rules! stand_ins {
    ($architecture:literal: $($name:ident = $array:ty),*) => {$(
        #[cfg(not(target_arch = $architecture))]
        pub(crate) type $name = $array;
    )*};
}

stand_ins!("aarch64": float32x4_t = [f32; 4], float64x2_t = [f64; 2]);
stand_ins!("x86_64": F32x2 = [f32; 2], __m128 = [f32; 4], __m256 = [f32; 8], __m512 = [f32; 16]);
stand_ins!("x86_64": __m128d = [f64; 2], __m256d = [f64; 4], __m512d = [f64; 8], I32x8 = [i32; 8]);
// The portable level does run these two on any architecture: they are SSE2's, or else the arrays.
stand_ins!("x86_64": F32x4 = [f32; 4], F64x2 = [f64; 2]);

//! The instruction sets as types, with the features and the vectors of each.

use eingraph_ir::DType;

use super::floats::FloatVector;
use super::registers;
use crate::{Level, Simd};

/// What generic code needs to know of the instruction set that it is compiled for.
pub(crate) trait Isa {
    type F32: FloatVector<Scalar = f32>;
    type F64: FloatVector<Scalar = f64>;
    const HAS_FMA: bool;
    /// How many vector registers there are.
    const REGISTERS: usize;
}

/// The target's own instructions: SSE2 on x86-64, and NEON on AArch64.
pub(crate) struct Baseline;
#[cfg(target_arch = "x86_64")]
pub(crate) struct Avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) struct Avx512;

macro_rules! instruction_sets {
    ($(#[$target:meta] $isa:ident: $f32:ident, $f64:ident, $fma:expr, $registers:literal;)*) => {$(
        #[$target]
        impl Isa for $isa {
            type F32 = registers::$f32;
            type F64 = registers::$f64;
            const HAS_FMA: bool = $fma;
            const REGISTERS: usize = $registers;
        }
    )*};
}

instruction_sets! {
    #[cfg(not(target_arch = "aarch64"))] Baseline: F32x4, F64x2, cfg!(target_feature = "fma"), 16;
    #[cfg(target_arch = "aarch64")] Baseline: float32x4_t, float64x2_t, true, 32;
    #[cfg(target_arch = "x86_64")] Avx2: __m256, __m256d, true, 16;
    #[cfg(target_arch = "x86_64")] Avx512: __m512, __m512d, true, 32;
}

/// Compiles a function with the features of an instruction set, all of which its [`Level`] proves.
/// Given no function, it says whether the target's architecture has that instruction set.
macro_rules! compiled_for {
    (Baseline) => { true };
    (Avx2) => { cfg!(target_arch = "x86_64") };
    (Avx512) => { cfg!(target_arch = "x86_64") };
    (Neon) => { cfg!(target_arch = "aarch64") };
    (Baseline: $($function:tt)*) => { $($function)* };
    (Avx2: $($function:tt)*) => {
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi2"))]
        $($function)*
    };
    (Avx512: $($function:tt)*) => {
        #[cfg_attr(
            target_arch = "x86_64",
            target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")
        )]
        $($function)*
    };
    (Neon: $($function:tt)*) => {
        #[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
        $($function)*
    };
}
pub(crate) use compiled_for;

/// Names `$function::<V, I>` for the instruction set `I` that `$level` runs and its vector `V` of
/// `$dtype`, which is `f32` or `f64`.
macro_rules! for_float_vector {
    ($dtype:expr, $level:expr, $function:ident) => {{
        use $crate::simd;
        match $level.runnable().simd() {
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx512 => simd::for_float_vector!(@of simd::Avx512, $dtype, $function),
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx2 => simd::for_float_vector!(@of simd::Avx2, $dtype, $function),
            _ => simd::for_float_vector!(@of simd::Baseline, $dtype, $function),
        }
    }};
    (@of $isa:ty, $dtype:expr, $function:ident) => {
        match $dtype {
            eingraph_ir::DType::F32 => $function::<<$isa as $crate::simd::Isa>::F32, $isa>,
            eingraph_ir::DType::F64 => $function::<<$isa as $crate::simd::Isa>::F64, $isa>,
            other => unreachable!("no vector of floats holds {other}"),
        }
    };
}
pub(crate) use for_float_vector;

/// The elements in one of the vectors that `level` runs.
pub(crate) fn vector_len(dtype: DType, level: Level) -> usize {
    let bytes = match level.runnable().simd() {
        Simd::Avx512 => 64,
        Simd::Avx2 => 32,
        Simd::Portable | Simd::Neon => 16,
    };
    bytes / dtype.size()
}

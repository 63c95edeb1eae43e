//! The SIMD layer: all that a kernel knows of an instruction set.
//!
//! A kernel is written once, for any [`Vector`] or [`FloatVector`], and is always inlined into an
//! entry point that is [`compiled_for`] an [`Isa`]. No other module names an intrinsic.
//!
//! Arithmetic on a vector is not marked `unsafe`, although it needs the vector's instructions: a
//! vector type may be named only for an entry point of its instruction set, and calling that is
//! the unsafe step.

#![allow(unsafe_code)]

/// Methods whose bodies call intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($($word:ident)+ ($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        $($word)+ ($($parameters)*) -> $result {
            // SAFETY: only code for an instruction set that has these intrinsics names the type,
            // and the caller vouches for any pointer.
            unsafe { $body }
        }
    )*};
}

mod array;
mod floats;
mod group;
mod hint;
mod isa;
#[cfg(target_arch = "aarch64")]
mod neon;
mod number;
pub(crate) mod registers;
#[cfg(test)]
mod tests;
mod vector;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

pub(crate) use floats::FloatVector;
pub(crate) use group::Group;
pub(crate) use hint::{Aligned, fence, keep_rolled, loop_barrier, opaque, prefetch, unroll};
#[cfg(target_arch = "x86_64")]
pub(crate) use isa::{Avx2, Avx512};
pub(crate) use isa::{Baseline, Isa, compiled_for, for_float_vector, vector_len};
pub(crate) use number::Number;
pub(crate) use vector::{PIECE, Vector, read, write};

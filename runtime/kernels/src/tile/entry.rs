//! Compiling a tile kernel for an instruction set, and choosing among those that it is worth.

use super::call::{Call, Kernel};
use crate::Level;
#[cfg(target_arch = "x86_64")]
use crate::Simd;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
use crate::simd::{Baseline, Isa, compiled_for};

/// The source of a [`Kernel`], to be inlined into a function for each instruction set.
pub(super) trait Body {
    /// # Safety
    ///
    /// As for [`Kernel`].
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool;
}

macro_rules! entry_point {
    ($name:ident, $isa:ident) => {
        compiled_for! { $isa:
            /// # Safety
            ///
            /// As for [`Kernel`].
            #[inline(never)]
            pub(super) unsafe fn $name<B: Body>(call: &Call<'_>) -> bool {
                // SAFETY: this is a `Kernel`, whose contract is the body's.
                unsafe { B::run::<$isa>(call) }
            }
        }
    };
}

entry_point!(on_baseline, Baseline);
#[cfg(target_arch = "x86_64")]
entry_point!(on_avx2, Avx2);
#[cfg(target_arch = "x86_64")]
entry_point!(on_avx512, Avx512);

/// `B`, compiled for `I`.
#[inline(always)]
pub(super) fn entry<I: Isa, B: Body>() -> Kernel {
    // Without `const`, every body would be compiled for every instruction set.
    match const { size_of::<I::F32>() } {
        #[cfg(target_arch = "x86_64")]
        64 => on_avx512::<B>,
        #[cfg(target_arch = "x86_64")]
        32 => on_avx2::<B>,
        _ => on_baseline::<B>,
    }
}

/// Compiles `B` for every level but AVX-512, which is not worth the build time for rarer types.
pub(super) fn up_to_avx2<B: Body>(level: Level) -> Kernel {
    avx2::<B>(level).unwrap_or(on_baseline::<B>)
}

/// `B` on AVX2, if the level has that.
pub(super) fn avx2<B: Body>(level: Level) -> Option<Kernel> {
    match level.runnable().simd() {
        #[cfg(target_arch = "x86_64")]
        Simd::Avx2 | Simd::Avx512 => Some(on_avx2::<B>),
        _ => None,
    }
}

/// `B` on AVX-512 or else AVX2, if the level has either.
pub(super) fn widest_avx<B: Body>(level: Level) -> Option<Kernel> {
    match level.runnable().simd() {
        #[cfg(target_arch = "x86_64")]
        Simd::Avx512 => Some(on_avx512::<B>),
        _ => avx2::<B>(level),
    }
}

//! Hints to the compiler and to the memory system, which change no result.
//!
//! Stable Rust has prefetches and non-temporal stores only on x86-64. ARM cores notice a run of
//! whole-line stores and stream it unasked.

use std::mem::MaybeUninit;

/// A loop of a constant few rounds, for the compiler to unroll. It is a `while` because iterators
/// in these much instantiated loops take most of the time to compile them.
macro_rules! unroll {
    ($index:ident < $count:expr => $body:expr) => {{
        let mut $index = 0;
        while $index < $count {
            $body;
            $index += 1;
        }
    }};
}
pub(crate) use unroll;

/// Keeps the compiler from unrolling or vectorising a loop, which would only cost time to build.
#[inline(always)]
pub(crate) fn keep_rolled() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// As [`keep_rolled`], and the compiler moves no load or store from one iteration to another.
#[inline(always)]
pub(crate) fn loop_barrier() {
    std::hint::black_box(());
}

/// Hides how `pointer` was computed. The compiler would otherwise give each of its offsets in an
/// unrolled loop a register of its own, and run out.
#[inline(always)]
pub(crate) fn opaque(pointer: *const u8) -> *const u8 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    return pointer.map_addr(|mut address| unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags));
        address
    });
    #[cfg(not(target_arch = "x86_64"))]
    pointer
}

/// Uninitialised bytes on the stack, starting on a cache line.
#[repr(align(64))]
pub(crate) struct Aligned<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Aligned<BYTES> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// Asks for the cache line at any address, valid or not, to be brought into cache level `LEVEL`,
/// 1 or 2.
#[inline(always)]
pub(crate) fn prefetch<const LEVEL: u8>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 always has SSE, and a prefetch does not fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match LEVEL {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Orders this thread's streamed stores before its later ones. It must precede any use of them.
pub(crate) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 always has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

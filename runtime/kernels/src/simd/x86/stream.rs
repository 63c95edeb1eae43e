//! Stores that bypass the cache. They need a fence.

use std::arch::x86_64::*;

use super::super::hint::loop_barrier;
use super::super::vector::{Vector, read};

pub(crate) type Bytes16 = __m128i;
pub(crate) type Bytes32 = __m256i;
pub(crate) type Bytes64 = __m512i;

/// Bytes that one instruction stores past the cache, or a single byte, for which there is none.
pub(crate) trait NonTemporal: Copy {
    /// # Safety
    ///
    /// `to` must be aligned and writable.
    unsafe fn stream(self, to: *mut Self);
}

macro_rules! non_temporal {
    ($($ty:ty: $store:expr;)*) => {$(
        impl NonTemporal for $ty {
            intrinsics! {
                unsafe fn stream(self, to: *mut Self) -> () { $store(to, self) }
            }
        }
    )*};
}

non_temporal! {
    u8: std::ptr::write;
    i32: _mm_stream_si32;
    Bytes16: _mm_stream_si128;
    Bytes32: _mm256_stream_si256;
    Bytes64: _mm512_stream_si512;
}

/// Streams part of a vector, a word at a time. An ordinary store would have to fetch the line, and
/// hold up all those behind it.
///
/// # Safety
///
/// The first `len` lanes must be writable at `to`, and be whole, aligned words.
#[inline(always)]
pub(super) unsafe fn stream_words<V: Vector>(vector: V, to: *mut u8, len: usize) {
    for word in 0..len * size_of::<V::Scalar>() / 4 {
        // SAFETY: the caller's promise.
        unsafe {
            let bits = read((&raw const vector).cast::<u8>().wrapping_add(4 * word));
            _mm_stream_si32(to.cast::<i32>().wrapping_add(word), bits);
        }
        loop_barrier();
    }
}

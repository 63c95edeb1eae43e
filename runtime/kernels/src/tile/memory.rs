//! Hints to the memory system: prefetches, and stores that bypass the cache.
//!
//! Only x86 has them here. ARM cores notice a run of whole-line stores and stream it unasked.

#![allow(unsafe_code)]

use super::Kernel;
use crate::Level;
use crate::math::Lanes;

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;

/// Starts to bring a line into the L2 cache. Any address will do: nothing is read.
#[inline(always)]
pub(super) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
    unsafe {
        x86::_mm_prefetch::<{ x86::_MM_HINT_T1 }>(_address.cast());
    }
}

/// Stores the first `len` lanes past the cache. It needs a [`fence`].
///
/// # Safety
///
/// They must be writable. A whole vector must be aligned.
#[inline(always)]
pub(super) unsafe fn stream_lanes<L: Lanes>(vector: L, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Floats are whole, aligned words.
    unsafe {
        if len == L::LEN {
            return vector.stream(to);
        }
        // An ordinary store would have to fetch the line, and hold up all those behind it.
        #[cfg(target_arch = "x86_64")]
        for word in 0..len * size_of::<L::Element>() / 4 {
            let bits = *(&raw const vector).cast::<i32>().wrapping_add(word);
            x86::_mm_stream_si32(to.cast::<i32>().wrapping_add(word), bits);
            super::keep_rolled();
        }
        #[cfg(not(target_arch = "x86_64"))]
        vector.store(to, len);
    }
}

/// Orders this thread's streamed stores before its later ones. It must precede any use of them.
pub(crate) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE.
    unsafe {
        x86::_mm_sfence();
    }
}

/// A kernel that copies contiguous rows past the cache, if the level has one. It needs a [`fence`].
pub(crate) fn stream(level: Level) -> Option<Kernel> {
    match level.0 {
        #[cfg(target_arch = "x86_64")]
        super::Token::Avx512(_) => Some(super::on_avx512::<streamed::Rows<x86::__m512i>>),
        #[cfg(target_arch = "x86_64")]
        super::Token::Avx2(_) => Some(super::on_avx2::<streamed::Rows<x86::__m256i>>),
        _ => None,
    }
}

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as x86;

#[cfg(target_arch = "x86_64")]
mod streamed {
    use std::marker::PhantomData;

    use super::super::{Body, Call, Cursor, Isa};
    use super::x86::{
        __m128i, __m256i, __m512i, _mm_stream_si32, _mm_stream_si128, _mm256_stream_si256,
        _mm512_stream_si512,
    };

    /// A piece of a row that one instruction stores.
    pub(super) trait Piece: Copy {
        /// # Safety
        ///
        /// `to` must be aligned and writable, and the CPU must have the instruction.
        unsafe fn stream(self, to: *mut Self);
    }

    macro_rules! pieces {
        ($($ty:ty: $store:expr;)*) => {$(
            impl Piece for $ty {
                #[inline(always)]
                unsafe fn stream(self, to: *mut Self) {
                    // SAFETY: the caller's promise.
                    unsafe { $store(to, self) }
                }
            }
        )*};
    }

    pieces! {
        u8: std::ptr::write;
        i32: _mm_stream_si32;
        __m128i: _mm_stream_si128;
        __m256i: _mm256_stream_si256;
        __m512i: _mm512_stream_si512;
    }

    struct Row {
        to: Cursor,
        from: Cursor,
        bytes: usize,
    }

    impl Row {
        /// Copies pieces while they fit and the destination is not a multiple of `until`.
        ///
        /// # Safety
        ///
        /// The rest of the row must be valid, and `to` aligned for `P` if a piece fits.
        #[inline(always)]
        unsafe fn copy<P: Piece>(&mut self, until: usize) {
            let size = size_of::<P>();
            while self.bytes >= size && (until == 0 || !self.to.at.addr().is_multiple_of(until)) {
                // SAFETY: the caller's promise.
                unsafe { self.from.read::<P>().stream(self.to.at.cast()) };
                (self.to, self.from) = (self.to.moved(size as _), self.from.moved(size as _));
                self.bytes -= size;
                super::super::keep_rolled();
            }
        }
    }

    pub(super) struct Rows<V>(PhantomData<V>);

    impl<V: Piece> Body for Rows<V> {
        #[inline(always)]
        unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
            for row in 0..call.rows {
                let mut row = Row {
                    to: call.cursor(0).down(row),
                    from: call.cursor(1).down(row),
                    bytes: call.cols * call.tiles[0].strides.col as usize,
                };
                // SAFETY: each copy on the way up ends aligned for the next, or leaves too few bytes
                // for it. Wider pieces keep the alignment of the narrower ones on the way down.
                unsafe {
                    row.copy::<u8>(4);
                    row.copy::<i32>(16);
                    row.copy::<__m128i>(size_of::<V>());
                    row.copy::<V>(0);
                    row.copy::<__m128i>(0);
                    row.copy::<i32>(0);
                    row.copy::<u8>(0);
                }
            }
            false
        }
    }
}

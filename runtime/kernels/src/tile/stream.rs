//! Copies that bypass the cache, which only x86-64 has.

use super::call::Kernel;
use crate::Level;

/// A kernel that copies contiguous rows past the cache, if the level has one. It needs a
/// [`fence`](crate::simd::fence).
pub(crate) fn stream(level: Level) -> Option<Kernel> {
    match level.runnable().simd() {
        #[cfg(target_arch = "x86_64")]
        crate::Simd::Avx512 => Some(x86::ON_AVX512),
        #[cfg(target_arch = "x86_64")]
        crate::Simd::Avx2 => Some(x86::ON_AVX2),
        _ => None,
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::marker::PhantomData;

    use super::super::call::{Call, Cursor, Kernel};
    use super::super::entry::{Body, on_avx2, on_avx512};
    use crate::simd::x86::{Bytes16, Bytes32, Bytes64, NonTemporal};
    use crate::simd::{Isa, loop_barrier};

    pub(super) const ON_AVX2: Kernel = on_avx2::<Rows<Bytes32>>;
    pub(super) const ON_AVX512: Kernel = on_avx512::<Rows<Bytes64>>;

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
        unsafe fn copy<P: NonTemporal>(&mut self, until: usize) {
            let size = size_of::<P>();
            while self.bytes >= size && (until == 0 || !self.to.at.addr().is_multiple_of(until)) {
                // SAFETY: the caller's promise.
                unsafe { self.from.read::<P>().stream(self.to.at.cast()) };
                (self.to, self.from) = (self.to.moved(size as _), self.from.moved(size as _));
                self.bytes -= size;
                loop_barrier();
            }
        }
    }

    struct Rows<V>(PhantomData<V>);

    impl<V: NonTemporal> Body for Rows<V> {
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
                    row.copy::<Bytes16>(size_of::<V>());
                    row.copy::<V>(0);
                    row.copy::<Bytes16>(0);
                    row.copy::<i32>(0);
                    row.copy::<u8>(0);
                }
            }
            false
        }
    }
}

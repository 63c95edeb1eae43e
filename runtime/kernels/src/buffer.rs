//! Owned, cache-line-aligned memory for intermediates and packing.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

const ALIGN: usize = 64;

/// Uninitialised bytes, aligned for every element type and vector width.
#[derive(Debug)]
pub struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a buffer owns its bytes, like a `Box<[u8]>`.
unsafe impl Send for Buffer {}
// SAFETY: `&Buffer` gives out only a raw pointer; whoever uses it answers for races.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `bytes` bytes, or gives `None` if the system refuses.
    pub fn new(bytes: usize) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGN).ok()?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        prefer_huge_pages(start.as_ptr(), bytes);
        Some(Self { start, layout })
    }

    pub fn bytes(&self) -> usize {
        self.layout.size()
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

/// Asks Linux to back a large, fresh allocation with huge pages, as NumPy does. Touching it for the
/// first time then takes one fault for 2 MiB and not 512, which is most of a large elementwise run.
#[inline]
pub fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    /// A smaller allocation may not hold a whole huge page.
    const MIN_BYTES: usize = 4 << 20;
    if bytes >= MIN_BYTES {
        advise(start, bytes);
    }
}

#[cfg(target_os = "linux")]
fn advise(start: *mut u8, bytes: usize) {
    /// A multiple of every page size in use.
    const PAGE: usize = 64 << 10;
    let skipped = start.addr().wrapping_neg() % PAGE;
    let pages = (bytes - skipped) / PAGE * PAGE;
    // SAFETY: this advice changes neither what memory holds nor who may touch it, whatever the
    // range. If it is refused, the pages merely stay small.
    unsafe {
        libc::madvise(
            start.wrapping_add(skipped).cast(),
            pages,
            libc::MADV_HUGEPAGE,
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn advise(_: *mut u8, _: usize) {}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated `start` with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

//! The arrays that a run allocates, until each is handed over under its Rust type.

#![allow(unsafe_code)]

use std::alloc;
use std::ptr::NonNull;

use eingraph_ir::DType;
use eingraph_kernels::{Stored, prefer_huge_pages};
use ndarray::{Array, Dimension};
use smallvec::SmallVec;

use super::{Memory, out_of_memory};
use crate::element::with_element;
use crate::error::Result;

/// Newly allocated arrays in C order, which are taken in turn. It is `pub` only because hidden
/// trait methods mention it.
#[derive(Debug, Default)]
pub struct Results {
    arrays: SmallVec<[Owned; 2]>,
    /// The extents of every array, one after another.
    extents: SmallVec<[usize; 8]>,
    /// How many arrays have been taken, and how many extents with them.
    taken: (usize, usize),
}

#[derive(Clone, Copy, Debug)]
struct Owned {
    origin: NonNull<u8>,
    dtype: DType,
    len: usize,
    rank: usize,
}

// SAFETY: this owns its elements, like a `Vec`.
unsafe impl Send for Results {}

impl Results {
    /// Adds an array, and gives its elements.
    ///
    /// # Safety
    ///
    /// Every element must be written before the array is taken, and the shape's size must fit an
    /// `isize`.
    #[inline]
    pub(crate) unsafe fn push_uninit(&mut self, dtype: DType, shape: &[usize]) -> Result<Memory> {
        let len = shape.iter().product();
        let origin = match allocation(dtype, len) {
            Some(_) if len == 0 => Some(NonNull::<f64>::dangling().cast()),
            // SAFETY: the size is not zero.
            Some(allocation) => NonNull::new(unsafe { alloc::alloc(allocation) }),
            None => None,
        };
        let origin = origin.ok_or_else(|| out_of_memory(len, dtype))?;
        prefer_huge_pages(origin.as_ptr(), len * dtype.size());
        shape.iter().for_each(|&extent| self.extents.push(extent));
        self.arrays.push(Owned {
            origin,
            dtype,
            len,
            rank: shape.len(),
        });
        Ok(Memory::dense(origin.as_ptr(), dtype, len))
    }

    /// The element type of the next array.
    pub(crate) fn next_dtype(&self) -> DType {
        self.arrays[self.taken.0].dtype
    }

    /// The next array. The graph has checked that `T` and `D` are its element type and rank.
    #[inline]
    pub(crate) fn take<T: Stored, D: Dimension>(&mut self) -> Array<T, D> {
        let Owned {
            origin,
            dtype,
            len,
            rank,
        } = self.arrays[self.taken.0];
        assert!(dtype == T::DTYPE);
        let mut dimension = D::zeros(rank);
        let extents = &self.extents[self.taken.1..];
        (0..rank).for_each(|axis| dimension[axis] = extents[axis]);
        self.taken = (self.taken.0 + 1, self.taken.1 + rank);
        // SAFETY: `push_uninit` allocated as a `Vec` of `len` such elements would, its caller wrote
        // them all, and a taken array is not freed here. The shape has `len` elements.
        unsafe {
            let elements = Vec::from_raw_parts(origin.as_ptr().cast(), len, len);
            Array::from_shape_vec_unchecked(dimension, elements)
        }
    }

    /// Frees the arrays that have not been taken.
    #[cold]
    fn clear(&mut self) {
        for Owned {
            origin, dtype, len, ..
        } in self.arrays.drain(self.taken.0..)
        {
            if let Some(allocation) = allocation(dtype, len).filter(|_| len > 0) {
                // SAFETY: `push_uninit` allocated `origin` with this layout.
                unsafe { alloc::dealloc(origin.as_ptr(), allocation) }
            }
        }
    }
}

impl Drop for Results {
    #[inline]
    fn drop(&mut self) {
        if self.taken.0 < self.arrays.len() {
            self.clear();
        }
    }
}

#[inline]
fn allocation(dtype: DType, len: usize) -> Option<alloc::Layout> {
    with_element!(dtype, T => alloc::Layout::array::<T>(len)).ok()
}

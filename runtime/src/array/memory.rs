//! A buffer as the executor holds it: an address, an element type and the positions around it.

#![allow(unsafe_code)]

use eingraph_ir::{DType, Values};
use eingraph_kernels::{Input, Output, Reach};

/// The elements of one buffer of a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub(crate) origin: *mut u8,
    pub(crate) dtype: DType,
    pub(crate) reach: Reach,
}

impl Memory {
    #[inline]
    pub(crate) fn dense(origin: *mut u8, dtype: DType, len: usize) -> Self {
        Self {
            origin,
            dtype,
            reach: Reach {
                start: 0,
                end: len as isize,
            },
        }
    }

    /// A constant's elements, which must only be read.
    pub(crate) fn of_values(values: &Values) -> Self {
        Self::dense(values.as_ptr().cast_mut(), values.dtype(), values.len())
    }

    /// The same elements, with positions counted from the one at `shift`.
    pub(crate) fn shifted(self, shift: isize) -> Self {
        Self {
            origin: self
                .origin
                .wrapping_offset(shift * self.dtype.size() as isize),
            dtype: self.dtype,
            reach: Reach {
                start: self.reach.start - shift,
                end: self.reach.end - shift,
            },
        }
    }

    /// # Safety
    ///
    /// The owner must outlive `'a`, and the terms of [`Input::from_raw`] must hold.
    #[inline]
    pub(crate) unsafe fn input<'a>(self) -> Input<'a> {
        // SAFETY: the caller's promise.
        unsafe { Input::from_raw(self.origin, self.dtype, self.reach) }
    }

    /// # Safety
    ///
    /// The owner must outlive `'a`, and the terms of [`Output::from_raw`] must hold.
    #[inline]
    pub(crate) unsafe fn output<'a>(self) -> Output<'a> {
        // SAFETY: the caller's promise.
        unsafe { Output::from_raw(self.origin, self.dtype, self.reach) }
    }
}

//! The buffers that a kernel reads and writes, and the check that it stays inside them.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use eingraph_ir::{DType, Values};
use num_complex::Complex;

/// A Rust type that is stored as the element type `DTYPE`.
///
/// # Safety
///
/// The type must have that element type's size, alignment and valid bit patterns.
pub unsafe trait Stored: Copy + Send + Sync + 'static {
    const DTYPE: DType;
}

macro_rules! stored {
    ($($dtype:ident($ty:ty) $name:ident $facts:tt)*) => {$(
        // SAFETY: each is the type that `DType` names; `Complex` is a `repr(C)` pair.
        unsafe impl Stored for $ty {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

eingraph_ir::element_types!(stored! { C32(Complex<f32>) c32 [] C64(Complex<f64>) c64 [] });

/// The positions `start..end`, relative to a buffer's origin, that strides can land on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    pub start: isize,
    pub end: isize,
}

impl Reach {
    /// The reach of `offset` plus any position along the `(extent, stride)` axes.
    ///
    /// It saturates, so a layout too large to address lies inside no buffer.
    pub fn new(offset: isize, axes: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let (mut start, mut last) = (offset, offset);
        for (extent, stride) in axes {
            let Some(steps) = extent.checked_sub(1) else {
                return Self::default();
            };
            let span = isize::try_from(steps)
                .unwrap_or(isize::MAX)
                .saturating_mul(stride);
            start = start.saturating_add(span.min(0));
            last = last.saturating_add(span.max(0));
        }
        Self {
            start,
            end: last.saturating_add(1),
        }
    }

    /// The positions `0..len`.
    pub fn of_len(len: usize) -> Self {
        Self::new(0, [(len, 1)])
    }

    fn covers(self, inner: Self) -> bool {
        inner.start == inner.end || (self.start <= inner.start && inner.end <= self.end)
    }
}

/// Elements that a kernel may read.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    origin: *const u8,
    dtype: DType,
    reach: Reach,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Input<'a> {
    pub fn from_slice<T: Stored>(elements: &'a [T]) -> Self {
        let reach = Reach::of_len(elements.len());
        // SAFETY: the slice is initialised and stays borrowed for `'a`.
        unsafe { Self::from_raw(elements.as_ptr().cast(), T::DTYPE, reach) }
    }

    pub fn from_values(values: &'a Values) -> Self {
        // SAFETY: the elements are initialised and stay borrowed for `'a`.
        unsafe { Self::from_raw(values.as_ptr(), values.dtype(), Reach::of_len(values.len())) }
    }

    /// # Safety
    ///
    /// `origin` must be aligned for `dtype` and `reach` must lie in one allocation. Each element
    /// that a kernel's strides land on must be initialised and unwritten for `'a`. Kernels never
    /// touch the gaps between those elements.
    #[inline]
    pub unsafe fn from_raw(origin: *const u8, dtype: DType, reach: Reach) -> Self {
        Self {
            origin,
            dtype,
            reach,
            borrow: PhantomData,
        }
    }

    /// The origin, for a kernel that reads `dtype` within `reach`. Anything else is a planner bug.
    #[track_caller]
    pub(crate) fn checked(&self, dtype: DType, reach: Reach) -> *const u8 {
        assert!(
            self.dtype == dtype && self.reach.covers(reach),
            "{self:?} lacks {dtype} {reach:?}"
        );
        self.origin
    }
}

/// The bytes of a constant's elements.
pub(crate) fn bytes_of(values: &Values) -> &[u8] {
    // SAFETY: no element type has padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr(), values.len() * values.dtype().size()) }
}

/// Elements that a kernel may write. They need not be initialised, unless it updates them in place.
#[derive(Debug)]
pub struct Output<'a> {
    elements: Input<'a>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Output<'a> {
    pub fn from_slice<T: Stored>(elements: &'a mut [T]) -> Self {
        let reach = Reach::of_len(elements.len());
        // SAFETY: the slice stays exclusively borrowed for `'a`.
        unsafe { Self::from_raw(elements.as_mut_ptr().cast(), T::DTYPE, reach) }
    }

    /// # Safety
    ///
    /// `origin` must be aligned for `dtype` and `reach` must lie in one allocation. Nothing else
    /// may read or write the elements that a kernel's strides land on for `'a`. Kernels never
    /// touch the gaps between those elements. If the kernel is a region that reads
    /// [`Value::Overwritten`](crate::Value::Overwritten), or a scatter that adds, the elements must
    /// be initialised.
    #[inline]
    pub unsafe fn from_raw(origin: *mut u8, dtype: DType, reach: Reach) -> Self {
        let elements = Input {
            origin,
            dtype,
            reach,
            borrow: PhantomData,
        };
        Self {
            elements,
            borrow: PhantomData,
        }
    }

    /// The same elements, for a shorter time.
    pub(crate) fn reborrow(&mut self) -> Output<'_> {
        Output { ..*self }
    }

    /// The origin, for a kernel that writes `dtype` within `reach`. Anything else is a planner bug.
    #[track_caller]
    pub(crate) fn checked(&mut self, dtype: DType, reach: Reach) -> *mut u8 {
        self.elements.checked(dtype, reach).cast_mut()
    }
}

/// Addresses that a kernel's tasks share.
pub(crate) struct Shared<T>(pub T);

// SAFETY: these give out only addresses. Each unsafe block that follows one answers for races.
unsafe impl Sync for Shared<*const u8> {}
// SAFETY: as above.
unsafe impl Sync for Shared<*mut u8> {}
// SAFETY: as above.
unsafe impl Sync for Shared<[*mut u8; 2]> {}
// SAFETY: as above.
unsafe impl Sync for Shared<&[*mut u8]> {}

impl<T: Copy> Shared<T> {
    pub fn get(&self) -> T {
        self.0
    }
}

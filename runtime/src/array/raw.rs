//! Borrowed arrays with their Rust types erased, so that the planner and executor are not generic.
//!
//! These types are `pub` only because hidden trait methods mention them.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use eingraph_ir::{DType, Values};
use eingraph_kernels::{Reach, Stored};
use ndarray::{ArrayRef, ArrayView, ArrayViewMut, Dimension};
use smallvec::SmallVec;

use super::{Memory, Packs, check_room};
use crate::error::Result;

pub(crate) type Strides = SmallVec<[isize; 6]>;

/// What a plan depends on: everything about an array but its address and its values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: &'a [usize],
    pub(crate) strides: &'a [isize],
}

/// The strides of C order. The shape's size is known to fit an `isize`.
pub(crate) fn contiguous_strides(shape: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
    }
    strides
}

/// Extents and strides. To copy them would be much of a tiny run, so they are borrowed if they can be.
#[derive(Clone, Debug)]
enum Axes<'a> {
    Borrowed(&'a [usize], &'a [isize]),
    Owned(SmallVec<[usize; 6]>, Strides),
}

impl Axes<'_> {
    fn copied(shape: &[usize], strides: &[isize]) -> Self {
        Self::Owned(SmallVec::from_slice(shape), SmallVec::from_slice(strides))
    }

    fn contiguous(len: usize, shape: &[usize]) -> Self {
        assert_eq!(len, shape.iter().product::<usize>());
        Self::Owned(SmallVec::from_slice(shape), contiguous_strides(shape))
    }

    #[inline]
    fn layout(&self, dtype: DType) -> Layout<'_> {
        let (shape, strides) = match self {
            Self::Borrowed(shape, strides) => (*shape, *strides),
            Self::Owned(shape, strides) => (&shape[..], &strides[..]),
        };
        Layout {
            dtype,
            shape,
            strides,
        }
    }
}

/// A borrowed array, or a scalar by value.
#[derive(Clone, Debug)]
pub struct ArrayIn<'a> {
    dtype: DType,
    axes: Axes<'a>,
    /// Null for a scalar by value.
    origin: *const u8,
    scalar: MaybeUninit<[f64; 2]>,
    /// The packed copies of an array whose values do not change.
    pub(crate) packs: Option<&'a Packs>,
}

// SAFETY: this is a shared borrow of `Stored` elements, which are `Sync`.
unsafe impl Send for ArrayIn<'_> {}
// SAFETY: as above.
unsafe impl Sync for ArrayIn<'_> {}

impl<'a> ArrayIn<'a> {
    #[inline]
    pub(super) fn view<T: Stored, D: Dimension>(view: &ArrayView<'a, T, D>) -> Self {
        Self::at(view.as_ptr(), Axes::copied(view.shape(), view.strides()))
    }

    #[inline]
    pub(super) fn array<T: Stored, D: Dimension>(array: &'a ArrayRef<T, D>) -> Self {
        Self::at(
            array.as_ptr(),
            Axes::Borrowed(array.shape(), array.strides()),
        )
    }

    #[inline]
    pub(super) fn slice<T: Stored>(elements: &'a [T], shape: &[usize]) -> Self {
        Self::at(elements.as_ptr(), Axes::contiguous(elements.len(), shape))
    }

    /// An array of `bool` with no elements, whose shape is `[extent, 0]`.
    pub(crate) fn empty(extent: usize) -> Self {
        Self::slice::<bool>(&[], &[extent, 0])
    }

    #[inline]
    pub(super) fn scalar<T: Stored>(value: T) -> Self {
        const {
            assert!(size_of::<T>() <= size_of::<[f64; 2]>() && align_of::<T>() <= align_of::<f64>())
        };
        let mut array = Self::at(std::ptr::null::<T>(), Axes::Borrowed(&[], &[]));
        // SAFETY: the assertion above shows that the field has room and alignment for a `T`.
        unsafe { array.scalar.as_mut_ptr().cast::<T>().write(value) };
        array
    }

    #[inline]
    fn at<T: Stored>(origin: *const T, axes: Axes<'a>) -> Self {
        Self {
            dtype: T::DTYPE,
            axes,
            origin: origin.cast(),
            scalar: MaybeUninit::uninit(),
            packs: None,
        }
    }

    #[inline]
    pub(crate) fn layout(&self) -> Layout<'_> {
        self.axes.layout(self.dtype)
    }

    /// The address of the first element.
    #[inline]
    pub(crate) fn origin(&self) -> *const u8 {
        if self.origin.is_null() {
            self.scalar.as_ptr().cast()
        } else {
            self.origin
        }
    }

    /// A copy in C order.
    pub(crate) fn to_values(&self) -> Result<Values> {
        let len = self.layout().shape.iter().product::<usize>();
        check_room(len.saturating_mul(self.dtype.size()))?;
        macro_rules! copy {
            ($($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
                match self.dtype { $(DType::$variant => Values::$variant(self.to_shared(len)),)* }
            };
        }
        Ok(eingraph_ir::element_types!(copy! {}))
    }

    /// `len` must be the number of elements.
    fn to_shared<T: Stored>(&self, len: usize) -> Arc<[T]> {
        let layout = self.layout();
        assert_eq!(layout.dtype, T::DTYPE);
        let mut all = Arc::new_uninit_slice(len);
        let room = Arc::get_mut(&mut all).expect("it is new");
        // SAFETY: the layout is that of the borrowed elements, and the copy fills the room.
        unsafe {
            if len > 0 {
                copy_in_c_order(layout, self.origin(), room.as_mut_ptr().cast());
            }
            all.assume_init()
        }
    }

    /// The array with its type restored, which must be `T`.
    pub(crate) fn as_view<T: Stored>(&self) -> ndarray::ArrayViewD<'_, T> {
        use ndarray::{ArrayViewD, Axis, IxDyn, ShapeBuilder};

        let Layout {
            dtype,
            shape,
            strides,
        } = self.layout();
        assert_eq!(dtype, T::DTYPE);
        if shape.contains(&0) {
            return ArrayViewD::from_shape(shape, &[]).expect("the shape is an array's");
        }
        let reversed = || (0..shape.len()).filter(|&axis| strides[axis] < 0);
        let lowest = reversed().map(|axis| strides[axis] * (shape[axis] - 1) as isize);
        let steps: Vec<usize> = strides.iter().map(|stride| stride.unsigned_abs()).collect();
        // SAFETY: this walks the borrowed elements from the one with the lowest address, upwards.
        let mut view = unsafe {
            let lowest = self.origin().cast::<T>().offset(lowest.sum());
            ArrayViewD::from_shape_ptr(IxDyn(shape).strides(IxDyn(&steps)), lowest)
        };
        reversed().for_each(|axis| view.invert_axis(Axis(axis)));
        view
    }
}

/// Copies the elements at `from` to `to`, and gives the end of the copy. One function serves every
/// element type.
///
/// # Safety
///
/// `from` must hold elements in this layout, which has some, and `to` must have room for them.
unsafe fn copy_in_c_order(layout: Layout<'_>, from: *const u8, mut to: *mut u8) -> *mut u8 {
    let Layout {
        dtype,
        shape,
        strides,
    } = layout;
    // The last axes may be one contiguous run.
    let (mut outer, mut run) = (shape.len(), 1);
    while outer > 0 && (shape[outer - 1] == 1 || strides[outer - 1] == run as isize) {
        outer -= 1;
        run *= shape[outer];
    }
    let bytes = run * dtype.size();
    // SAFETY: each position along an axis holds the elements of the later axes.
    unsafe {
        if outer == 0 {
            from.copy_to_nonoverlapping(to, bytes);
            return to.add(bytes);
        }
        let inner = Layout {
            dtype,
            shape: &shape[1..],
            strides: &strides[1..],
        };
        for position in 0..shape[0] {
            let from = from.offset(position as isize * strides[0] * dtype.size() as isize);
            if outer == 1 {
                from.copy_to_nonoverlapping(to, bytes);
                to = to.add(bytes);
            } else {
                to = copy_in_c_order(inner, from, to);
            }
        }
    }
    to
}

/// An exclusively borrowed array that a result is written to.
#[derive(Debug)]
pub struct ArrayOut<'a> {
    dtype: DType,
    axes: Axes<'a>,
    origin: *mut u8,
    borrow: PhantomData<&'a mut [u8]>,
    /// What is written in its place, if it stands for an array on the GPU.
    pub(crate) on_gpu: Option<&'a Packs>,
}

impl<'a> ArrayOut<'a> {
    #[inline]
    pub(super) fn view<T: Stored, D: Dimension>(mut view: ArrayViewMut<'a, T, D>) -> Self {
        Self::at(
            view.as_mut_ptr(),
            Axes::copied(view.shape(), view.strides()),
        )
    }

    #[inline]
    pub(super) fn array<T: Stored, D: Dimension>(array: &'a mut ArrayRef<T, D>) -> Self {
        let (origin, array) = (array.as_mut_ptr(), &*array);
        Self::at(origin, Axes::Borrowed(array.shape(), array.strides()))
    }

    #[inline]
    pub(super) fn slice<T: Stored>(elements: &'a mut [T], shape: &[usize]) -> Self {
        Self::at(
            elements.as_mut_ptr(),
            Axes::contiguous(elements.len(), shape),
        )
    }

    #[inline]
    fn at<T: Stored>(origin: *mut T, axes: Axes<'a>) -> Self {
        Self {
            dtype: T::DTYPE,
            axes,
            origin: origin.cast(),
            borrow: PhantomData,
            on_gpu: None,
        }
    }

    #[inline]
    pub(crate) fn layout(&self) -> Layout<'_> {
        self.axes.layout(self.dtype)
    }

    #[inline]
    pub(crate) fn memory(&mut self) -> Memory {
        let Layout {
            dtype,
            shape,
            strides,
        } = self.layout();
        Memory {
            origin: self.origin,
            dtype,
            reach: Reach::new(0, shape.iter().copied().zip(strides.iter().copied())),
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};

    use super::*;

    #[test]
    fn a_copy_of_any_view_is_in_c_order() {
        let all = Array3::from_shape_fn((3, 4, 5), |(i, j, k)| (100 * i + 10 * j + k) as i64);
        let row = all.slice(s![1, 1..2, ..]);
        for view in [
            all.view(),
            all.t(),
            all.slice(s![..;-1, 1..3, ..]),
            all.slice(s![.., ..;2, ..;-2]),
            all.slice(s![.., 2..3, 1..2]),
            all.slice(s![.., ..0, ..;-1]),
            row.broadcast((2, 3, 5)).unwrap(),
        ] {
            let expected = Values::I64(view.iter().copied().collect());
            assert_eq!(ArrayIn::view(&view).to_values().unwrap(), expected);
        }
        assert_eq!(
            ArrayIn::scalar(true).to_values().unwrap(),
            Values::Bool([true].into())
        );
    }
}

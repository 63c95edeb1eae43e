//! An owned array whose element type is known only at run time.

use std::any::Any;
use std::fmt;

use eingraph_ir as ir;
use eingraph_kernels::prefer_huge_pages;
use ndarray::{Array, ArrayD, Dimension};

use super::{AnyFeed, ArrayIn, ArrayOut, Results, out_of_memory};
use crate::element::{DType, Element, c32, c64, with_element};
use crate::error::{Error, Result};

macro_rules! any_array {
    ($($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
        /// An array of any element type: what fetching an [`AnyTensor`](crate::AnyTensor) gives.
        ///
        /// ```
        /// use eingraph::{AnyArray, DType};
        /// use eingraph::ndarray::array;
        ///
        /// let any = AnyArray::from(array![1_i64, 2]);
        /// assert_eq!((any.dtype(), any.shape()), (DType::I64, &[2][..]));
        /// assert_eq!(any.into_array::<i64>()?.sum(), 3);
        /// # Ok::<(), eingraph::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum AnyArray {
            $($variant(ArrayD<$name>),)*
        }

        impl<T: Element, D: Dimension> From<Array<T, D>> for AnyArray {
            fn from(array: Array<T, D>) -> Self {
                // Constant conditions leave just one of these to be compiled.
                $(if const { matches!(T::DTYPE, ir::DType::$variant) } {
                    return Self::$variant(same(array.into_dyn()).expect("a `DType` names one type"));
                })*
                unreachable!("every element type has a `DType`")
            }
        }
    };
}

ir::element_types!(any_array! {});

/// Evaluates `$body` with `$array` bound to the array inside, whatever its element type.
macro_rules! with_array {
    ($any:expr, $array:ident => $body:expr) => {
        eingraph_ir::element_types!(with_array! { @ $any, $array, $body, })
    };
    (@ $any:expr, $array:ident, $body:expr, $($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
        match $any { $(AnyArray::$variant($array) => $body,)* }
    };
}
#[cfg(feature = "safetensors")]
pub(crate) use with_array;

impl AnyArray {
    /// The next of a run's results.
    pub(crate) fn take(results: &mut Results) -> Self {
        with_element!(results.next_dtype(), T => results.take::<T, ndarray::IxDyn>().into())
    }

    /// Zeros in C order. The shape's size must fit an `isize`.
    pub(crate) fn zeros(dtype: ir::DType, shape: &[usize]) -> Result<Self> {
        let len = shape.iter().product();
        with_element!(dtype, T => {
            let mut elements = Vec::new();
            elements.try_reserve_exact(len).map_err(|_| out_of_memory(len, dtype))?;
            prefer_huge_pages(Vec::<T>::as_mut_ptr(&mut elements).cast(), len * dtype.size());
            elements.resize(len, T::default());
            Ok(ArrayD::from_shape_vec(shape, elements).expect("the size fits").into())
        })
    }

    pub(crate) fn to_values(&self) -> Result<ir::Values> {
        self.erase().to_values()
    }

    pub(crate) fn is_in_c_order(&self) -> bool {
        with_array!(self, array => array.is_standard_layout())
    }

    pub(crate) fn destination(&mut self) -> ArrayOut<'_> {
        with_array!(self, array => ArrayOut::array(array))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        fn of<T: Element>(_: &ArrayD<T>) -> DType {
            DType::of::<T>()
        }
        with_array!(self, array => of(array))
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        with_array!(self, array => array.shape())
    }

    /// The array inside.
    ///
    /// # Errors
    ///
    /// If its elements are not of type `T`.
    pub fn into_array<T: Element>(self) -> Result<ArrayD<T>> {
        let (expected, found) = (DType::of::<T>(), self.dtype());
        with_array!(self, array => same(array)).ok_or_else(|| {
            Error::invalid(format!(
                "expected an array of {expected}, but this one holds {found}"
            ))
        })
    }
}

/// The value, if `A` and `B` are one type.
fn same<A: Any, B: Any>(value: A) -> Option<B> {
    let slot: &mut dyn Any = &mut Some(value);
    slot.downcast_mut::<Option<B>>()?.take()
}

impl super::feed::sealed::Sealed for &AnyArray {}

impl AnyFeed for &AnyArray {
    fn erase<'a>(self) -> ArrayIn<'a>
    where
        Self: 'a,
    {
        with_array!(self, array => array.erase())
    }
}

impl fmt::Display for AnyArray {
    // Inline, so that only a program that prints one compiles this for every element type.
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_array!(self, array => array.fmt(f))
    }
}

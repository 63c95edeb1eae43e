//! The Rust values that feed a tensor or receive a result, none of which is copied.

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension, IxDyn};

use super::{ArrayIn, ArrayOut, Const, Dyn};
use crate::element::{Element, c32, c64};

/// A value that can feed some tensor: any [`Feed`], or a reference to an [`AnyArray`](super::AnyArray).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot feed a tensor",
    note = "pass a reference to an array, a view, or a scalar"
)]
pub trait AnyFeed: sealed::Sealed {
    #[doc(hidden)]
    fn erase<'a>(self) -> ArrayIn<'a>
    where
        Self: 'a;
}

/// A value that can feed a tensor with elements `T` and `RANK` axes.
///
/// That is a reference to an `ndarray` array with any strides, a view, a reference to nested Rust
/// arrays, a slice, or a plain `T`. An `ArrayD` has its rank checked at run time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot feed a tensor of `{T}` with rank {RANK}",
    label = "expected elements `{T}` and rank {RANK}",
    note = "pass a reference to an array, a view, or a scalar for rank 0"
)]
pub trait Feed<T, const RANK: usize>: AnyFeed {
    /// What rustc knows of the extents: all of them for nested Rust arrays, and otherwise none.
    type Shape;
}

/// A place that `run_into` can write a result with elements `T` and `RANK` axes to.
///
/// That is a mutable reference to an `ndarray` array with any strides, to nested Rust arrays, to a
/// slice or to a plain `T`, or a mutable view.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot receive a result of `{T}` with rank {RANK}",
    label = "expected elements `{T}` and rank {RANK}",
    note = "pass a mutable reference to an array or a scalar, or a mutable view"
)]
pub trait Destination<T, const RANK: usize>: sealed::SealedMut {
    /// What rustc knows of the extents.
    type Shape;

    #[doc(hidden)]
    fn erase<'a>(self) -> ArrayOut<'a>
    where
        Self: 'a;
}

pub(super) mod sealed {
    pub trait Sealed {}

    pub trait SealedMut {}

    /// An `ndarray` dimension type that may have `RANK` axes.
    pub trait Ranked<const RANK: usize>: ndarray::Dimension {
        type Shape;
    }
}

use sealed::Ranked;

macro_rules! ranked {
    (@dyn $ignored:tt) => { Dyn };
    ($rank:tt; $($a:ident $b:ident $position:tt)*) => {
        impl Ranked<$rank> for IxDyn {
            type Shape = ($(ranked!(@dyn $position),)*);
        }
    };
}

crate::tuples::for_each_tuple!(ranked);

impl<const RANK: usize> Ranked<RANK> for ndarray::Dim<[usize; RANK]>
where
    Self: Dimension,
    IxDyn: Ranked<RANK>,
{
    type Shape = <IxDyn as Ranked<RANK>>::Shape;
}

/// Each row is `[generics] [generics and bounds of the rank] type: rank, shape, |value| erased`.
macro_rules! feeds {
    ($([$($generics:tt)*] [$($ranked:tt)*] $ty:ty: $elem:ty, $rank:tt, $shape:ty, |$value:ident| $erased:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> AnyFeed for $ty {
            #[inline]
            fn erase<'a>(self) -> ArrayIn<'a>
            where
                Self: 'a,
            {
                let $value = self;
                $erased
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($ranked)*> Feed<$elem, $rank> for $ty {
            type Shape = $shape;
        }
    )*};
}

/// Each row is `[generics] [generics and bounds of the rank] type: rank, shape, |value| erased`.
macro_rules! destinations {
    ($([$($generics:tt)*] [$($ranked:tt)*] $ty:ty: $rank:tt, $shape:ty, |$value:ident| $erased:expr;)*) => {$(
        impl<$($generics)*> sealed::SealedMut for $ty {}

        #[diagnostic::do_not_recommend]
        impl<$($ranked)*> Destination<T, $rank> for $ty {
            type Shape = $shape;

            #[inline]
            fn erase<'a>(self) -> ArrayOut<'a>
            where
                Self: 'a,
            {
                let $value = self;
                $erased
            }
        }
    )*};
}

feeds! {
    [T: Element] [T: Element] T: T, 0, (), |value| ArrayIn::scalar(value);
    [T: Element] [T: Element] &[T]: T, 1, (Dyn,), |slice| ArrayIn::slice(slice, &[slice.len()]);
    [T: Element] [T: Element] &Vec<T>: T, 1, (Dyn,), |vec| ArrayIn::slice(vec, &[vec.len()]);
    [T: Element, S: Data<Elem = T>, D: Dimension] [T: Element, S: Data<Elem = T>, D: Ranked<RANK>, const RANK: usize]
        &ArrayBase<S, D>: T, RANK, D::Shape, |array| ArrayIn::array(array);
    [T: Element, D: Dimension] [T: Element, D: Ranked<RANK>, const RANK: usize]
        &ArrayRef<T, D>: T, RANK, D::Shape, |array| ArrayIn::array(array);
    [T: Element, D: Dimension] [T: Element, D: Ranked<RANK>, const RANK: usize]
        ArrayView<'_, T, D>: T, RANK, D::Shape, |view| ArrayIn::view(&view.reborrow());
}

destinations! {
    [T: Element] [T: Element] &mut T: 0, (), |value| ArrayOut::slice(std::slice::from_mut(value), &[]);
    [T: Element] [T: Element] &mut [T]: 1, (Dyn,), |slice| ArrayOut::view(ArrayViewMut::from(slice));
    [T: Element] [T: Element] &mut Vec<T>: 1, (Dyn,), |vec| ArrayOut::view(ArrayViewMut::from(vec));
    [T: Element, S: DataMut<Elem = T>, D: Dimension] [T: Element, S: DataMut<Elem = T>, D: Ranked<RANK>, const RANK: usize]
        &mut ArrayBase<S, D>: RANK, D::Shape, |array| ArrayOut::array(array);
    [T: Element, D: Dimension] [T: Element, D: Ranked<RANK>, const RANK: usize]
        &mut ArrayRef<T, D>: RANK, D::Shape, |array| ArrayOut::array(array);
    [T: Element, D: Dimension] [T: Element, D: Ranked<RANK>, const RANK: usize]
        ArrayViewMut<'_, T, D>: RANK, D::Shape, |view| ArrayOut::view(view.reborrow());
}

macro_rules! scalar_references {
    ($($ty:ty),*) => {
        feeds! { $([] [] &$ty: $ty, 0, (), |value| ArrayIn::scalar(*value);)* }
    };
}

scalar_references!(f32, f64, i32, i64, bool, c32, c64);

/// Each row is `rank: type, first extent, further extents`.
macro_rules! nested_arrays {
    (@flat $method:ident $array:expr;) => { $array };
    (@flat $method:ident $array:expr; $first:ident $($rest:ident)*) => {
        nested_arrays!(@flat $method $array.$method(); $($rest)*)
    };
    ($($rank:tt: $ty:ty, $first:ident $($n:ident)*;)*) => {
        feeds! {$(
            [T: Element, const $first: usize, $(const $n: usize),*] [T: Element, const $first: usize, $(const $n: usize),*]
            &$ty: T, $rank, (Const<$first>, $(Const<$n>),*),
            |array| ArrayIn::slice(nested_arrays!(@flat as_flattened array; $($n)*), &[$first, $($n),*]);
        )*}
        destinations! {$(
            [T: Element, const $first: usize, $(const $n: usize),*] [T: Element, const $first: usize, $(const $n: usize),*]
            &mut $ty: $rank, (Const<$first>, $(Const<$n>),*),
            |array| ArrayOut::slice(nested_arrays!(@flat as_flattened_mut array; $($n)*), &[$first, $($n),*]);
        )*}
    };
}

nested_arrays! {
    1: [T; A], A;
    2: [[T; B]; A], A B;
    3: [[[T; C]; B]; A], A B C;
    4: [[[[T; D]; C]; B]; A], A B C D;
    5: [[[[[T; E]; D]; C]; B]; A], A B C D E;
    6: [[[[[[T; F]; E]; D]; C]; B]; A], A B C D E F;
}

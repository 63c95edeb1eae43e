//! Shapes as Rust types, through which rustc checks calls between blocks and crates.
//!
//! The types only make errors early. Building a graph checks every extent again, so nothing relies
//! on them for soundness.

use std::marker::PhantomData;

use ndarray::{Array, Array0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use super::Results;
use crate::element::Element;

/// The extent `N`.
#[derive(Debug)]
pub struct Const<const N: usize>(());

/// The dimension that the marker type `M` stands for.
#[derive(Debug)]
pub struct Dim<M>(PhantomData<fn() -> M>);

/// An extent that rustc knows nothing about. It fits every other, and is checked later.
#[derive(Debug)]
pub struct Dyn(());

/// The type of one axis of a [`Tensor`](crate::Tensor): [`Const`], [`Dim`] or [`Dyn`].
pub trait ExtentType: sealed::Sealed {
    /// The extent, if the type gives it.
    #[doc(hidden)]
    const VALUE: Option<usize> = None;

    /// What a feed's extent must fit. A dimension takes its value from the feed.
    #[doc(hidden)]
    type Fed;
}

impl<const N: usize> ExtentType for Const<N> {
    const VALUE: Option<usize> = Some(N);
    type Fed = Self;
}
impl<M> ExtentType for Dim<M> {
    type Fed = Dyn;
}
impl ExtentType for Dyn {
    type Fed = Self;
}

/// An extent type, or a tuple of them, that may stand where `Expected` is wanted.
#[diagnostic::on_unimplemented(
    message = "extents differ: `{Self}` does not fit `{Expected}`",
    label = "has `{Self}` where `{Expected}` is expected",
    note = "extents must be the same number or the same dimension"
)]
pub trait Fits<Expected>: sealed::Sealed {}

#[diagnostic::do_not_recommend]
impl<const N: usize> Fits<Self> for Const<N> {}
#[diagnostic::do_not_recommend]
impl<const N: usize> Fits<Dyn> for Const<N> {}
#[diagnostic::do_not_recommend]
impl<M> Fits<Self> for Dim<M> {}
#[diagnostic::do_not_recommend]
impl<M> Fits<Dyn> for Dim<M> {}
#[diagnostic::do_not_recommend]
impl<Expected> Fits<Expected> for Dyn {}

/// A tuple of up to 12 [`ExtentType`]s, one for each axis.
pub trait Shape: sealed::Sealed {
    /// What a tensor of this shape is fetched as: `T` at rank 0, `Array1<T>` to `Array6<T>`, and
    /// `ArrayD<T>` above that.
    type Array<T: Element>;

    /// As many axes, or one fewer or one more, of which rustc knows nothing else.
    #[doc(hidden)]
    type Same: Shape;
    #[doc(hidden)]
    type Fewer: Shape;
    #[doc(hidden)]
    type More: Shape;

    /// Each extent that the type gives.
    #[doc(hidden)]
    const EXTENTS: &'static [Option<usize>];

    #[doc(hidden)]
    fn array<T: Element>(results: &mut Results) -> Self::Array<T>;
}

mod sealed {
    pub trait Sealed {}

    impl<const N: usize> Sealed for super::Const<N> {}
    impl<M> Sealed for super::Dim<M> {}
    impl Sealed for super::Dyn {}
}

macro_rules! dimension {
    (1) => {
        Ix1
    };
    (2) => {
        Ix2
    };
    (3) => {
        Ix3
    };
    (4) => {
        Ix4
    };
    (5) => {
        Ix5
    };
    (6) => {
        Ix6
    };
    ($more:tt) => {
        IxDyn
    };
}

/// A tuple with a `Dyn` for each position, or for one fewer or one more as far as a handle can have.
macro_rules! unknown {
    (@dyn $ignored:tt) => { Dyn };
    (@fewer $first:tt $($position:tt)*) => { unknown!($($position)*) };
    (@more 12; $($position:tt)*) => { unknown!($($position)*) };
    (@more $rank:tt; $($position:tt)*) => { unknown!($rank $($position)*) };
    ($($position:tt)*) => { ($(unknown!(@dyn $position),)*) };
}

macro_rules! tuple {
    (0;) => {
        impl sealed::Sealed for () {}

        #[diagnostic::do_not_recommend]
        impl Fits<()> for () {}

        impl Shape for () {
            type Array<T: Element> = T;
            type Same = ();
            type Fewer = ();
            type More = (Dyn,);
            const EXTENTS: &'static [Option<usize>] = &[];

            #[inline]
            fn array<T: Element>(results: &mut Results) -> T {
                Array0::into_scalar(results.take())
            }
        }
    };
    ($rank:tt; $($extent:ident $expected:ident $position:tt)*) => {
        impl<$($extent),*> sealed::Sealed for ($($extent,)*) {}

        #[diagnostic::do_not_recommend]
        impl<$($extent: Fits<$expected>, $expected),*> Fits<($($expected,)*)> for ($($extent,)*) {}

        impl<$($extent: ExtentType),*> Shape for ($($extent,)*) {
            type Array<T: Element> = Array<T, dimension!($rank)>;
            type Same = unknown!($($position)*);
            type Fewer = unknown!(@fewer $($position)*);
            type More = unknown!(@more $rank; $($position)*);
            const EXTENTS: &'static [Option<usize>] = &[$($extent::VALUE),*];

            #[inline]
            fn array<T: Element>(results: &mut Results) -> Self::Array<T> {
                results.take()
            }
        }
    };
}

crate::tuples::for_each_tuple!(tuple);

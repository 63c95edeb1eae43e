//! Ranks as Rust types, through which a function of any rank gives its results theirs.

#![allow(missing_docs, reason = "no user reads these items")]

use ndarray::{
    Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension, Ix0, Ix1, Ix2,
    Ix3, Ix4, Ix5, Ix6, IxDyn,
};

use super::{AnyFeed, ArrayOut, Results};
use crate::element::Element;

/// One of `ndarray`'s dimension types.
pub trait Rank {
    type Fewer: Rank;
    type More: Rank;
    /// What a tensor of this rank is fetched as.
    type Array<T: Element>;

    fn array<T: Element>(results: &mut Results) -> Self::Array<T>;
}

/// The rank with one axis fewer.
pub type Fewer<R> = <R as Rank>::Fewer;
/// The rank with one axis more.
pub type More<R> = <R as Rank>::More;
/// `T` at rank 0, and otherwise an array of `T`.
pub type ArrayOf<T, R> = <R as Rank>::Array<T>;

impl Rank for Ix0 {
    type Fewer = Self;
    type More = Ix1;
    type Array<T: Element> = T;

    #[inline]
    fn array<T: Element>(results: &mut Results) -> T {
        Array::<T, Self>::into_scalar(results.take())
    }
}

macro_rules! ranks {
    ($($fewer:ident $rank:ident $more:ident;)*) => {$(
        impl Rank for $rank {
            type Fewer = $fewer;
            type More = $more;
            type Array<T: Element> = Array<T, Self>;

            #[inline]
            fn array<T: Element>(results: &mut Results) -> Self::Array<T> {
                results.take()
            }
        }
    )*};
}

ranks! {
    Ix0 Ix1 Ix2;
    Ix1 Ix2 Ix3;
    Ix2 Ix3 Ix4;
    Ix3 Ix4 Ix5;
    Ix4 Ix5 Ix6;
    Ix5 Ix6 IxDyn;
    IxDyn IxDyn IxDyn;
}

/// A [`Feed`](super::Feed) of `T` with any rank.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot feed a tensor of `{T}`",
    label = "expected elements `{T}`",
    note = "pass a reference to an array, a view, or a scalar"
)]
pub trait FeedOfAnyRank<T>: AnyFeed {
    type Rank: Rank;
}

/// A [`Destination`](super::Destination) for `T` with any rank.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot receive a result of `{T}`",
    label = "expected elements `{T}`",
    note = "pass a mutable reference to an array or a scalar, or a mutable view"
)]
pub trait DestinationOfAnyRank<T> {
    fn erase<'a>(self) -> ArrayOut<'a>
    where
        Self: 'a;
}

macro_rules! feeds {
    ($([$($generics:tt)*] $ty:ty: $rank:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($generics)*> FeedOfAnyRank<T> for $ty
        where
            Self: AnyFeed,
        {
            type Rank = $rank;
        }
    )*};
}

feeds! {
    [] T: Ix0;
    [] &[T]: Ix1;
    [] &Vec<T>: Ix1;
    [S: Data<Elem = T>, D: Rank] &ArrayBase<S, D>: D;
    [D: Rank] &ArrayRef<T, D>: D;
    [D: Rank] ArrayView<'_, T, D>: D;
}

macro_rules! destinations {
    ($([$($generics:tt)*] $ty:ty: |$value:ident| $erased:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($generics)*> DestinationOfAnyRank<T> for $ty {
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

destinations! {
    [] &mut T: |value| ArrayOut::slice(std::slice::from_mut(value), &[]);
    [] &mut [T]: |slice| ArrayOut::view(ArrayViewMut::from(slice));
    [] &mut Vec<T>: |vec| ArrayOut::view(ArrayViewMut::from(vec));
    [S: DataMut<Elem = T>, D: Dimension] &mut ArrayBase<S, D>: |array| ArrayOut::array(array);
    [D: Dimension] &mut ArrayRef<T, D>: |array| ArrayOut::array(array);
    [D: Dimension] ArrayViewMut<'_, T, D>: |view| ArrayOut::view(view.reborrow());
}

macro_rules! nested_arrays {
    ($($count:literal $rank:ident: $ty:ty, $($n:ident)*;)*) => {$(
        feeds! { [$(const $n: usize),*] &$ty: $rank; }
        destinations! {
            [$(const $n: usize),*] &mut $ty: |array| super::Destination::<T, $count>::erase(array);
        }
    )*};
}

nested_arrays! {
    1 Ix1: [T; A], A;
    2 Ix2: [[T; B]; A], A B;
    3 Ix3: [[[T; C]; B]; A], A B C;
    4 Ix4: [[[[T; D]; C]; B]; A], A B C D;
    5 Ix5: [[[[[T; E]; D]; C]; B]; A], A B C D E;
    6 Ix6: [[[[[[T; F]; E]; D]; C]; B]; A], A B C D E F;
}

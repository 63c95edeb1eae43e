//! The arrays that may stand at the leaves of a record that is fed or written.

use ndarray::{ArrayBase, ArrayRef, RawData};

use super::FedBy;
use crate::array::{AnyFeed, ArrayIn, ArrayOut, Destination};
use crate::element::{c32, c64};
use crate::graph::{AnyTensor, Tensor};
use crate::record::{Holds, Leaves, Receives, Slot};

/// Whatever feeds a tensor by reference is a leaf.
macro_rules! leaves {
    (@holds [$($generics:tt)*] $leaf:ty: $handle:ty) => {
        impl<$($generics)*> Holds<$handle> for $leaf
        where
            for<'a> &'a Self: AnyFeed,
            for<'a> $handle: FedBy<&'a Self>,
        {
            fn arrays<'a>(&'a self, all: &mut Leaves<ArrayIn<'a>>) {
                all.push(AnyFeed::erase(self));
            }
        }
    };
    ($([$($generics:tt)*] $leaf:ty;)*) => {$(
        leaves!(@holds [T, S, $($generics)*] $leaf: Tensor<T, S>);
        leaves!(@holds [$($generics)*] $leaf: AnyTensor);

        impl<T, const RANK: usize, $($generics)*> Receives<Slot<T, RANK>> for $leaf
        where
            for<'a> &'a mut Self: Destination<T, RANK>,
        {
            fn places<'a>(&'a mut self, all: &mut Leaves<ArrayOut<'a>>) {
                all.push(Destination::erase(self));
            }
        }
    )*};
}

leaves! {
    [E: RawData, D] ArrayBase<E, D>;
    [E, D] ArrayRef<E, D>;
    [E] Vec<E>;
    [E] [E];
    [E, const N: usize] [E; N];
    [] f32;
    [] f64;
    [] i32;
    [] i64;
    [] bool;
    [] c32;
    [] c64;
}

//! Visiting the leaves of a record: handles, arrays to read, or arrays to write.
//!
//! A `Vec<f32>` may be one vector or an array of scalars, so a walk over arrays follows a type `H`
//! that has the record's form.

use std::marker::PhantomData;

use super::Leaves;
use crate::array::{AnyFeed, ArrayIn, ArrayOut};
use crate::element::{c32, c64};
use crate::graph::{AnyTensor, Operations, Tensor};

/// A handle, or a record or an array of them.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a record of handles")]
pub trait Handles: Operations {
    fn handles<'a>(&'a self, all: &mut Leaves<&'a AnyTensor>);
}

/// Arrays that can feed the handles `H`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot feed `{H}`",
    note = "a record takes the struct of its name, and an array a `Vec`, an array or a slice"
)]
pub trait Holds<H> {
    fn arrays<'a>(&'a self, all: &mut Leaves<ArrayIn<'a>>);
}

/// What feeds an `R<T[]>`, where `R` has the form `H`: a record of scalars, or one for all leaves.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot give a `{T}` for each leaf of a record",
    note = "pass one `{T}`, or a reference to a record of them"
)]
pub trait ForEachLeaf<T, H> {
    fn scalars(&self) -> Leaves<ArrayIn<'_>>;
}

impl<T, H, X: Holds<H> + ?Sized> ForEachLeaf<T, H> for &X {
    fn scalars(&self) -> Leaves<ArrayIn<'_>> {
        Leaves::default().arrays::<H, X>(self)
    }
}

macro_rules! scalars {
    ($($scalar:ty),*) => {$(
        impl<H> ForEachLeaf<$scalar, H> for $scalar {
            fn scalars(&self) -> Leaves<ArrayIn<'_>> {
                Leaves::default().with(AnyFeed::erase(*self))
            }
        }
    )*};
}

scalars!(f32, f64, i32, i64, bool, c32, c64);

/// Arrays that results can be written to. `H` has a [`Slot`] at each leaf.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot receive `{H}`")]
pub trait Receives<H> {
    fn places<'a>(&'a mut self, all: &mut Leaves<ArrayOut<'a>>);
}

#[derive(Debug)]
pub struct Slot<T, const RANK: usize>(PhantomData<T>);

impl<'a> Leaves<&'a AnyTensor> {
    #[must_use]
    pub fn handles(mut self, record: &'a dyn Handles) -> Self {
        record.handles(&mut self);
        self
    }
}

impl<'a> Leaves<ArrayIn<'a>> {
    #[must_use]
    pub fn arrays<H, R: Holds<H> + ?Sized>(mut self, record: &'a R) -> Self {
        record.arrays(&mut self);
        self
    }
}

impl<'a> Leaves<ArrayOut<'a>> {
    #[must_use]
    pub fn places<H, R: Receives<H> + ?Sized>(mut self, record: &'a mut R) -> Self {
        record.places(&mut self);
        self
    }
}

impl Handles for AnyTensor {
    fn handles<'a>(&'a self, all: &mut Leaves<&'a Self>) {
        all.push(self);
    }
}

impl<T, S> Handles for Tensor<T, S> {
    #[inline]
    fn handles<'a>(&'a self, all: &mut Leaves<&'a AnyTensor>) {
        AnyTensor::handles(self, all);
    }
}

impl<H: Handles> Handles for Vec<H> {
    fn handles<'a>(&'a self, all: &mut Leaves<&'a AnyTensor>) {
        all.array(self.iter(), H::handles);
    }
}

impl<H, X: Holds<H> + ?Sized> Holds<H> for &X {
    fn arrays<'a>(&'a self, all: &mut Leaves<ArrayIn<'a>>) {
        X::arrays(self, all);
    }
}

impl<H, X: Receives<H> + ?Sized> Receives<H> for &mut X {
    fn places<'a>(&'a mut self, all: &mut Leaves<ArrayOut<'a>>) {
        X::places(self, all);
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<H, X: Holds<H>, $($generics)*> Holds<Vec<H>> for $list {
            fn arrays<'a>(&'a self, all: &mut Leaves<ArrayIn<'a>>) {
                all.array(self.iter(), X::arrays);
            }
        }

        impl<H, X: Receives<H>, $($generics)*> Receives<Vec<H>> for $list {
            fn places<'a>(&'a mut self, all: &mut Leaves<ArrayOut<'a>>) {
                all.array(self.iter_mut(), X::places);
            }
        }
    )*};
}

lists! {
    [] Vec<X>;
    [] [X];
    [const N: usize] [X; N];
}

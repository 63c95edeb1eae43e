//! What may stand in an optional field: anything that may stand in another, `()` or an `Option`.

use ndarray::{ArrayBase, RawData};

use super::leaves::Leaves;
use super::make::{Make, Source};
use super::walk::{Handles, Holds, Receives, Slot};
use crate::array::{ArrayIn, ArrayOut};
use crate::element::{c32, c64};
use crate::graph::{AnyTensor, Operations, References, Sealed, Tensor};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand in an optional field",
    note = "give what any field takes, or `()` for nothing"
)]
pub trait Optional {
    type Present;

    /// Whether there is a value, if the type tells.
    const IS_PRESENT: Option<bool> = Some(true);

    fn get(&self) -> Option<&Self::Present>;
    fn get_mut(&mut self) -> Option<&mut Self::Present>;
    /// `value` agrees with [`IS_PRESENT`](Self::IS_PRESENT).
    fn new(value: Option<Self::Present>) -> Self;
}

/// A type that always holds a value.
pub trait Present {}

#[diagnostic::do_not_recommend]
impl<X: Present> Optional for X {
    type Present = Self;

    fn get(&self) -> Option<&Self> {
        Some(self)
    }

    fn get_mut(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    fn new(value: Option<Self>) -> Self {
        value.expect("the type always holds a value")
    }
}

macro_rules! present {
    ($([$($generics:tt)*] $ty:ty;)*) => {
        $(impl<$($generics)*> Present for $ty {})*
    };
}

present! {
    [X: ?Sized] &X;
    [X: ?Sized] &mut X;
    [E: RawData, D] ArrayBase<E, D>;
    [E] Vec<E>;
    [E, const N: usize] [E; N];
    [T, S] Tensor<T, S>;
    [T, const RANK: usize] Slot<T, RANK>;
    [] AnyTensor;
    [] f32;
    [] f64;
    [] i32;
    [] i64;
    [] bool;
    [] c32;
    [] c64;
}

impl<X> Optional for Option<X> {
    type Present = X;

    const IS_PRESENT: Option<bool> = None;

    fn get(&self) -> Option<&X> {
        self.as_ref()
    }

    fn get_mut(&mut self) -> Option<&mut X> {
        self.as_mut()
    }

    fn new(value: Self) -> Self {
        value
    }
}

impl Optional for () {
    type Present = Absent;

    const IS_PRESENT: Option<bool> = Some(false);

    fn get(&self) -> Option<&Absent> {
        None
    }

    fn get_mut(&mut self) -> Option<&mut Absent> {
        None
    }

    fn new(_: Option<Absent>) {}
}

/// [`Operations`] for an optional field. If every `Option` had those, the `None` in
/// `control_dependencies(None, …)` would need a type.
pub trait OptionalOperations {
    fn field_references<'a>(&'a self, all: &mut References<'a>);
}

impl<O: Operations> OptionalOperations for O {
    fn field_references<'a>(&'a self, all: &mut References<'a>) {
        self.references(all);
    }
}

impl<O: Operations> OptionalOperations for Option<O> {
    fn field_references<'a>(&'a self, all: &mut References<'a>) {
        self.as_slice().references(all);
    }
}

/// What an absent field holds.
#[derive(Debug)]
pub enum Absent {}

impl Sealed for Absent {}

impl Operations for Absent {
    fn references<'a>(&'a self, _: &mut References<'a>) {}
}

impl Handles for Absent {
    fn handles<'a>(&'a self, _: &mut Leaves<&'a AnyTensor>) {}
}

impl<H> Holds<H> for Absent {
    fn arrays<'a>(&'a self, _: &mut Leaves<ArrayIn<'a>>) {}
}

impl<H> Receives<H> for Absent {
    fn places<'a>(&'a mut self, _: &mut Leaves<ArrayOut<'a>>) {}
}

impl<S> Make<S> for Absent {
    fn make(_: &mut S) -> Self {
        unreachable!("an absent field is never made")
    }
}

/// As [`field`](super::field). Where the type and a file disagree, the reader finds a key that is
/// missing or left over.
pub fn optional_field<S: Source, X: Optional<Present: Make<S>>>(source: &mut S, key: &str) -> X {
    let is_given = source.length() > 0;
    let is_present = X::IS_PRESENT.unwrap_or(is_given);
    X::new(is_present.then(|| super::make::field(source, key)))
}

//! Building a record from a source that gives its leaves in order.

use std::fmt::Display;

/// Where the leaves come from: a built item, a run or a file.
pub trait Source {
    /// The length of the array that comes next.
    fn length(&mut self) -> usize;

    fn enter(&mut self, _key: &dyn Display) {}

    fn leave(&mut self) {}
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record of owned arrays",
    note = "each tensor must be an `Array` or a scalar, and each array of a record a `Vec`"
)]
pub trait Make<S> {
    fn make(source: &mut S) -> Self;
}

pub fn field<S: Source, X: Make<S>>(source: &mut S, key: impl Display) -> X {
    source.enter(&key);
    let made = X::make(source);
    source.leave();
    made
}

impl<S: Source, X: Make<S>> Make<S> for Vec<X> {
    fn make(source: &mut S) -> Self {
        (0..source.length())
            .map(|position| field(source, position))
            .collect()
    }
}

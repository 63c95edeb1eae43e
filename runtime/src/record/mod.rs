//! The Rust side of records: the structs that `struct` items define, walked leaf by leaf.
//!
//! The macro implements the traits here for each struct, one field at a time. All but [`Record`] and
//! [`Done`] are reached through `eingraph::__private`.

#![allow(missing_docs, reason = "no user reads the hidden items")]

mod leaves;
mod make;
#[cfg(feature = "safetensors")]
mod outline;
mod walk;

pub use leaves::Leaves;
#[cfg(feature = "safetensors")]
pub(crate) use leaves::Path;
pub(crate) use leaves::check_lengths;
pub use make::{Make, Source, field};
#[cfg(feature = "safetensors")]
pub(crate) use outline::Outline;
pub use walk::{Handles, Holds, Receives, Slot};

use crate::graph::{Operation, Operations, References, Sealed};

/// The struct that a `struct` item of a [`graph!`](crate::graph) block defines, or a `Vec` of them.
///
/// The struct has a type parameter for each field. A tensor field holds an array, a view, a scalar,
/// a reference to one of those, or a handle, and an array field holds a `Vec`. With no parameters
/// written, the struct holds owned arrays.
///
/// ```
/// use eingraph::graph;
/// use ndarray::array;
///
/// graph! {
///     struct Line<N> { slope: f64[N], offset: f64[] }
///
///     fn halved<N>(line: Line<N>) -> Line<N> { line / 2 }
/// }
///
/// let slope = array![2.0, 4.0];
/// let half: Line = halved::run(&Line { slope: &slope, offset: 1.0 })?;
/// assert_eq!(half, Line { slope: array![1.0, 2.0], offset: 0.5 });
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// Only `graph!` implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record",
    note = "a record is declared by a `struct` item inside `graph!`"
)]
pub trait Record {
    /// The same struct with an `AnyTensor` at each leaf, which tells the leaves from the arrays.
    #[doc(hidden)]
    type Untyped;

    #[doc(hidden)]
    fn declared() -> Declared
    where
        Self: Sized;
}

/// What a `struct` item declares, as the macro writes it.
#[derive(Clone, Copy, Debug)]
pub struct Declared {
    /// An encoded `Declaration`.
    pub bytes: &'static [u8],
    /// The values of the Rust consts that it mentions.
    pub consts: &'static [usize],
    /// How many `Vec`s are around the struct.
    pub vectors: usize,
}

impl<R: Record> Record for Vec<R> {
    type Untyped = Vec<R::Untyped>;

    fn declared() -> Declared {
        let entry = R::declared();
        Declared {
            vectors: entry.vectors + 1,
            ..entry
        }
    }
}

/// The operations that make the tensors of a record, as `record.done()` gives them.
///
/// Fetching this runs them and gives `()`.
#[derive(Clone, Debug)]
pub struct Done(Vec<Operation>);

impl Sealed for Done {}

#[diagnostic::do_not_recommend]
impl Operations for Done {
    fn references<'a>(&'a self, references: &mut References<'a>) {
        self.0.references(references);
    }
}

pub fn done(record: &dyn Handles) -> Done {
    let leaves = Leaves::default().handles(record);
    Done(leaves.items.iter().map(|tensor| tensor.done()).collect())
}

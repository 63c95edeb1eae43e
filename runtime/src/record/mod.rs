//! The Rust side of records: the structs that `struct` items define, walked leaf by leaf.
//!
//! The macro implements the traits here for each struct, one field at a time. All but [`Record`],
//! [`Leaf`] and [`Done`] are reached through `eingraph::__private`.

#![allow(missing_docs, reason = "no user reads the hidden items")]

mod declared;
mod leaf;
mod leaves;
mod make;
mod optional;
#[cfg(feature = "safetensors")]
mod outline;
mod part;
mod walk;

pub use declared::Declared;
pub use leaf::Leaf;
pub use leaves::Leaves;
#[cfg(feature = "safetensors")]
pub(crate) use leaves::Path;
pub(crate) use leaves::{OPTIONAL, check_lengths};
pub use make::{Make, Source, field};
pub use optional::{Optional, OptionalOperations, Present, optional_field};
#[cfg(feature = "safetensors")]
pub(crate) use outline::Outline;
pub use part::Part;
pub use walk::{ForEachLeaf, Handles, Holds, Receives, Slot};

use ndarray::{ArrayBase, RawData};

use crate::element::{c32, c64};
use crate::graph::{AnyTensor, Operation, Operations, References, Sealed, Tensor};

/// The struct that a `struct` item of a [`graph!`](crate::graph) block defines, or a `Vec` of them. One
/// tensor counts too, as it does for `R: Record` in a block, and is a leaf with an empty path.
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
/// Only this crate and `graph!` implement this trait.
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

    /// Each leaf with its path, in the order of declaration. A record of arrays gives [`Leaf`]s, and
    /// one of handles gives `&AnyTensor`s.
    ///
    /// ```
    /// use eingraph::Record;
    /// use eingraph::nn::Linear;
    /// use ndarray::array;
    ///
    /// let layers = vec![Linear { weight: array![[1.0_f32, 2.0]], bias: array![3.0_f32] }];
    /// let leaves = layers.leaves();
    /// assert_eq!(format!("{leaves:?}"), r#"[("0.weight", f32[1, 2]), ("0.bias", f32[1])]"#);
    /// assert_eq!(leaves[0].1.view::<f32>().unwrap().sum(), 3.0);
    /// ```
    fn leaves<'a, L>(&'a self) -> Vec<(String, L)>
    where
        Self: Sized + HasLeaves<'a, L>,
    {
        self.with_paths()
    }
}

/// A record whose leaves are seen as `L`.
pub trait HasLeaves<'a, L> {
    fn with_paths(&'a self) -> Vec<(String, L)>;
}

impl<'a, R: Record + Handles> HasLeaves<'a, &'a AnyTensor> for R {
    fn with_paths(&'a self) -> Vec<(String, &'a AnyTensor)> {
        let all = Leaves::with_paths().handles(self);
        all.keys.into_iter().zip(all.items).collect()
    }
}

impl<'a, R: Record + Holds<R::Untyped>> HasLeaves<'a, Leaf<'a>> for R {
    fn with_paths(&'a self) -> Vec<(String, Leaf<'a>)> {
        let all = Leaves::with_paths().arrays::<R::Untyped, _>(self);
        let leaves = all.items.into_iter().map(Leaf);
        all.keys.into_iter().zip(leaves).collect()
    }
}

/// Names the record with the id `ID`, which an item mentions, for a block that has imported only the item.
pub trait Mentions<const ID: u64, Fields> {
    type Record;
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

macro_rules! tensors {
    ($([$($generics:tt)*] $tensor:ty;)*) => {$(
        impl<$($generics)*> Record for $tensor {
            type Untyped = AnyTensor;

            fn declared() -> Declared {
                Declared::TENSOR
            }
        }
    )*};
}

tensors! {
    [E: RawData, D] ArrayBase<E, D>;
    [T, S] Tensor<T, S>;
    [] AnyTensor;
    [] f32;
    [] f64;
    [] i32;
    [] i64;
    [] bool;
    [] c32;
    [] c64;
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

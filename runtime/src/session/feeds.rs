//! The arrays of one run, each paired with the tensor that it feeds.

use smallvec::SmallVec;

use crate::array::{AnyFeed, ArrayIn, ExtentType, Feed, Fits};
use crate::error::Error;
use crate::graph::{AnyTensor, Operations, Reference, References, Tensor};
use crate::record::{Handles, Holds, Leaves, check_lengths};

/// Pairs tensors, or their names, with the arrays that feed them, for [`Session::run`](crate::Session::run).
///
/// ```
/// # use eingraph::{DType, Graph, Session, feeds};
/// # let graph = Graph::new();
/// # let x = graph.input("x", DType::F64, [2])?;
/// # let rate = graph.input("rate", DType::F64, ())?;
/// # let y = (&x * &rate)?;
/// # let (session, samples) = (Session::new(&graph), ndarray::array![1.0, 2.0]);
/// let result = session.run(&y, feeds![x => &samples, "rate" => 0.1])?;
/// # Ok::<(), eingraph::Error>(())
/// ```
#[macro_export]
macro_rules! feeds {
    ($($tensor:expr => $array:expr),* $(,)?) => {
        $crate::Feeds::new()$(.with(&$tensor, $array))*
    };
}

/// The feeds of one run. [`feeds!`] is the short way to write them; the methods serve in a loop.
///
/// ```
/// use eingraph::{DType, Feeds, Graph, Session};
///
/// let graph = Graph::new();
/// let inputs = [graph.input("a", DType::F64, ())?, graph.input("b", DType::F64, ())?];
/// let product = (&inputs[0] * &inputs[1])?.typed::<f64, ()>()?;
///
/// let mut feeds = Feeds::new();
/// for (input, value) in inputs.iter().zip([6.0, 7.0]) {
///     feeds.push(input, value);
/// }
/// assert_eq!(Session::new(&graph).run(&product, feeds)?, 42.0);
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Feeds<'a> {
    pub(super) tensors: References<'a>,
    pub(super) arrays: SmallVec<[ArrayIn<'a>; 4]>,
    /// A record that does not fit its handles, which the run reports.
    pub(super) mistake: Option<Box<Error>>,
}

impl<'a> Feeds<'a> {
    /// No feeds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a feed.
    pub fn push<F: 'a>(&mut self, tensor: &'a (impl FedBy<F> + ?Sized), array: F) {
        tensor.feed(array, self);
    }

    /// These feeds and one more.
    pub fn with<F: 'a>(mut self, tensor: &'a (impl FedBy<F> + ?Sized), array: F) -> Self {
        self.push(tensor, array);
        self
    }

    #[inline]
    fn add(&mut self, tensor: Reference<'a>, array: ArrayIn<'a>) {
        self.tensors.push(tensor);
        self.arrays.push(array);
    }

    fn add_leaves(&mut self, record: &'a dyn Handles, arrays: Leaves<ArrayIn<'a>>) {
        let handles = Leaves::default().handles(record);
        if handles.lengths == arrays.lengths {
            self.tensors
                .extend(handles.items.into_iter().map(Reference::Value));
            return self.arrays.extend(arrays.items);
        }
        let handles = Leaves::with_paths().handles(record);
        self.mistake = check_lengths(&handles.arrays, &handles.lengths, &arrays.lengths)
            .err()
            .map(Box::new);
    }
}

/// A handle, a name or a [record](crate::Record) of handles that a value of type `F` can feed.
///
/// For a [`Tensor`], rustc checks the element type and the rank. Otherwise the run does. A record
/// is fed by a reference to the same struct, holding arrays.
pub trait FedBy<F>: Operations {
    #[doc(hidden)]
    fn feed<'a>(&'a self, value: F, feeds: &mut Feeds<'a>)
    where
        F: 'a;
}

/// Adds a feed for each leaf.
pub fn feed_record<'a, H: Handles, X: Holds<H> + ?Sized>(
    record: &'a H,
    arrays: &'a X,
    feeds: &mut Feeds<'a>,
) {
    feeds.add_leaves(record, Leaves::default().arrays(arrays));
}

/// Each row is `[generics] type, type of the value: |tensor, value, feeds| how to add it`.
macro_rules! fed_by {
    ($([$($generics:tt)*] $ty:ty, $fed:ty: |$tensor:ident, $value:ident, $feeds:ident| $add:expr;)*) => {$(
        impl<$($generics)*> FedBy<$fed> for $ty {
            #[inline]
            fn feed<'a>(&'a self, $value: $fed, $feeds: &mut Feeds<'a>)
            where
                $fed: 'a,
            {
                let $tensor = self;
                $add;
            }
        }
    )*};
}

fed_by! {
    [F: AnyFeed] AnyTensor, F: |tensor, array, feeds| feeds.add(Reference::Value(tensor), array.erase());
    [F: AnyFeed] str, F: |name, array, feeds| feeds.add(Reference::Name(name), array.erase());
    [F: AnyFeed] String, F: |name, array, feeds| feeds.add(Reference::Name(name), array.erase());
    [F, H: FedBy<F> + ?Sized] &H, F: |inner, value, feeds| H::feed(inner, value, feeds);
    ['x, H: Handles, X: Holds<Self> + ?Sized] Vec<H>, &'x X: |handles, arrays, feeds| feed_record(handles, arrays, feeds);
}

macro_rules! tuple {
    ($rank:tt; $($extent:ident $other:ident $position:tt)*) => {
        fed_by! {
            [T, F: Feed<T, $rank, Shape: Fits<($($extent::Fed,)*)>>, $($extent: ExtentType),*] Tensor<T, ($($extent,)*)>, F:
                |tensor, array, feeds| feeds.add(Reference::Value(tensor), array.erase());
        }
    };
}

crate::tuples::for_each_tuple!(tuple);

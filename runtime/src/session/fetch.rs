//! What a run can be asked for, and the Rust value that each request gives back.

use crate::array::{AnyArray, Results, Shape};
use crate::element::Element;
use crate::graph::{AnyTensor, Operation, Operations, Tensor};
use crate::record::{Done, OptionalOperations};

/// The tensors that [`Session::run`](crate::Session::run) is to compute.
///
/// | Fetch | Result |
/// | --- | --- |
/// | `&Tensor<T, S>` | `T` at rank 0, `Array1<T>` to `Array6<T>`, and `ArrayD<T>` above that |
/// | `&AnyTensor`, or a name such as `"y"` or `"y:0"` | [`AnyArray`] |
/// | a [record](crate::Record) of handles | the same struct of their results |
/// | an [`Operation`], such as `tensor.done()`, or `record.done()` | `()` |
/// | a tuple or an array of fetches | a tuple or an array of their results |
/// | a slice or a `Vec` of fetches | a `Vec` of their results |
///
/// Arrays are in C order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be fetched",
    note = "fetch a reference to a tensor, an operation or a name, or a tuple, array or slice of those"
)]
pub trait Fetch: Operations {
    /// What the run returns.
    type Output;

    #[doc(hidden)]
    fn collect(&self, results: &mut Results) -> Self::Output;
}

macro_rules! untyped {
    ($($ty:ty),*) => {$(
        impl Fetch for $ty {
            type Output = AnyArray;

            fn collect(&self, results: &mut Results) -> AnyArray {
                AnyArray::take(results)
            }
        }
    )*};
}

untyped!(AnyTensor, str, String);

impl Fetch for Operation {
    type Output = ();

    fn collect(&self, _: &mut Results) {}
}

impl Fetch for Done {
    type Output = ();

    fn collect(&self, _: &mut Results) {}
}

impl<T: Element, S: Shape> Fetch for Tensor<T, S> {
    type Output = S::Array<T>;

    fn collect(&self, results: &mut Results) -> Self::Output {
        S::array(results)
    }
}

impl<F: Fetch + ?Sized> Fetch for &F {
    type Output = F::Output;

    fn collect(&self, results: &mut Results) -> Self::Output {
        <F as Fetch>::collect(self, results)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty => $output:ty, |$self:ident, $each:ident| $collect:expr;)*) => {$(
        impl<F: Fetch, $($generics)*> Fetch for $list {
            type Output = $output;

            fn collect(&$self, results: &mut Results) -> Self::Output {
                let $each = |fetch: &F| Fetch::collect(fetch, results);
                $collect
            }
        }
    )*};
}

lists! {
    [] [F] => Vec<F::Output>, |self, each| self.iter().map(each).collect();
    [] Vec<F> => Vec<F::Output>, |self, each| self.iter().map(each).collect();
    [const N: usize] [F; N] => [F::Output; N], |self, each| self.each_ref().map(each);
}

macro_rules! tuple {
    ($length:tt; $($fetch:ident $other:ident $position:tt)*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "for the empty tuple")]
        impl<$($fetch: Fetch),*> Fetch for ($($fetch,)*) {
            type Output = ($($fetch::Output,)*);

            fn collect(&self, results: &mut Results) -> Self::Output {
                ($(Fetch::collect(&self.$position, results),)*)
            }
        }
    };
}

crate::tuples::for_each_tuple!(tuple);

/// [`Fetch`] for an optional field.
pub trait OptionalFetch: OptionalOperations {
    /// What the field holds in the result.
    type Output;

    #[doc(hidden)]
    fn collect(&self, results: &mut Results) -> Self::Output;
}

impl<F: Fetch> OptionalFetch for F {
    type Output = F::Output;

    fn collect(&self, results: &mut Results) -> F::Output {
        Fetch::collect(self, results)
    }
}

impl<F: Fetch> OptionalFetch for Option<F> {
    type Output = Option<F::Output>;

    fn collect(&self, results: &mut Results) -> Self::Output {
        self.as_ref().map(|fetch| Fetch::collect(fetch, results))
    }
}

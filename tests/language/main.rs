//! The language of `graph!`, feature by feature, against values worked out by hand or by loops.

#![deny(warnings)]

mod advice;
mod assignment;
mod branches;
mod calls;
mod derivatives;
#[path = "../common/errors.rs"]
mod errors;
mod exact;
mod extents;
mod externs;
mod extremes;
mod functions;
mod generated;
mod gradients;
mod graphs;
mod hygiene;
mod indices;
mod jumps;
mod loops;
mod names;
mod placement;
#[path = "../common/places.rs"]
mod places;
mod records;
mod reducers;
mod rules;
mod sharing;
mod sizes;
mod state;
mod subscripts;
mod values;
mod whole;

use ndarray::{Array, ArrayRef, Dimension, ShapeBuilder};

/// Defines a `fn` in a block of its own, runs it and compares the result.
macro_rules! check {
    ([$($generics:tt)*] ($($name:ident: $elem:ident $shape:tt = $argument:expr),*)
        -> $result_elem:ident $result_shape:tt $body:tt == $expected:expr) => {{
        eingraph::graph! {
            fn case<$($generics)*>($($name: $elem $shape),*) -> $result_elem $result_shape $body
        }
        assert_eq!(case::run($($argument),*).unwrap(), $expected);
    }};
}
use check;

use errors::assert_fails;

/// Small integers in no pattern, so that sums of products are exact and mistakes show.
fn sample<S: ShapeBuilder>(shape: S, seed: u64) -> Array<f64, S::Dim> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || random.i8(-9..=9).into())
}

#[track_caller]
fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>) {
    assert_eq!(found.shape(), expected.shape());
    let is_close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= 1e-12 * b.abs().max(1.0);
    assert!(
        found.iter().zip(expected).all(is_close),
        "{found} is not {expected}"
    );
}

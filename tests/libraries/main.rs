//! Libraries in the language: `use`, functions of any rank and over any record, and what models need of
//! records.

#![deny(warnings)]

mod any_rank;
mod any_record;
#[path = "../common/errors.rs"]
mod errors;
mod imports;
mod nn;
mod optional;
mod seeds;
mod settings;

use ndarray::{Array, ShapeBuilder};

use errors::assert_fails;

/// Small integers in no pattern, so that sums of products are exact and mistakes show.
fn sample<S: ShapeBuilder>(shape: S, seed: u64) -> Array<f32, S::Dim> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || random.i8(-9..=9).into())
}

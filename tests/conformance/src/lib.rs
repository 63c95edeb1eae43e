//! The reference cases, as data and as `graph!` blocks.

pub mod cases;

use ndarray::ArrayD;

/// The blocks that must compile, and `run`, which calls one by its case's id.
pub mod accepted {
    include!(concat!(env!("OUT_DIR"), "/accepted.rs"));
}

/// The case's operands, with each element converted.
pub fn arrays<T>(case: &cases::Case, convert: fn(f64) -> T) -> Vec<ArrayD<T>> {
    let array = |(shape, values): (&Vec<usize>, Vec<f64>)| {
        ArrayD::from_shape_vec(&shape[..], values.into_iter().map(convert).collect()).unwrap()
    };
    case.shapes.iter().zip(case.operands()).map(array).collect()
}

/// The case's result with each element converted, or `None` if the call must fail.
pub fn expected<T>(case: &cases::Case, convert: fn(f64) -> T) -> Option<ArrayD<T>> {
    let (shape, values) = case.result.as_ref()?;
    Some(ArrayD::from_shape_vec(&shape[..], values.iter().copied().map(convert).collect()).unwrap())
}

//! The builder's random tensors, which are pure functions of a seed.

use eingraph_ir::Type;

use crate::element::DType;
use crate::error::Result;
use crate::extent::{IntoShape, shape_of};
use crate::graph::AnyTensor;

/// Random numbers of `f32` or `f64`, with this `i64[]` as their seed. The same seed and shape give
/// the same numbers in every run.
///
/// # Errors
///
/// Each fails, and adds nothing, if this is not an `i64[]` or `dtype` is no float.
impl AnyTensor {
    /// Numbers that are uniform from 0 up to, but not including, 1.
    pub fn uniform(&self, dtype: DType, shape: impl IntoShape) -> Result<Self> {
        let ty = Type::new(dtype.to_ir(), shape_of(shape));
        self.lower("uniform", |builder, seed| builder.uniform(seed, &ty, 0))
    }

    /// Numbers that are normal with mean 0 and variance 1.
    pub fn normal(&self, dtype: DType, shape: impl IntoShape) -> Result<Self> {
        let ty = Type::new(dtype.to_ir(), shape_of(shape));
        self.lower("normal", |builder, seed| builder.normal(seed, &ty, 0))
    }
}

impl AnyTensor {
    /// For each of the `numbers`, a seed whose random numbers are unrelated to those of this one and
    /// of the others. The two broadcast.
    ///
    /// # Errors
    ///
    /// If either does not hold `i64`, or they are of different graphs.
    pub fn fold_in(&self, numbers: &Self) -> Result<Self> {
        let numbers = self.graph().read().id_of(numbers)?;
        self.lower("fold_in", |builder, seed| builder.fold_in(seed, numbers))
    }
}

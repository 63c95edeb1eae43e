//! A call on whole tensors, of a routine or of a user's kernel.
//!
//! Passes know of it only what its methods here say, so a new routine changes none of them.

use eingraph_ir::{DType, Routine};
use eingraph_kernels::Code;

use crate::exec::shape::Shape;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Opaque {
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire::code"))]
    pub(crate) code: Code,
    /// The operands that are empty, with their positions. They are not among the term's inputs.
    pub(crate) empty: Vec<(usize, TensorType)>,
    /// None if its term has a value.
    pub(crate) results: Vec<TensorType>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct TensorType {
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire"))]
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
}

impl Opaque {
    pub(crate) fn routine(&self) -> Option<Routine> {
        match self.code {
            Code::Routine(routine) => Some(routine),
            Code::Extern(_) => None,
        }
    }

    pub(crate) fn may_fault(&self) -> bool {
        !self.routine().is_some_and(Routine::is_infallible)
    }

    /// Whether its kernel takes tensors with any strides, and not only those in C order.
    pub(crate) fn takes_strides(&self) -> bool {
        self.routine().is_some_and(Routine::takes_strides)
    }

    /// Whether a slice of its term along `axis` needs only the like slice of each input.
    pub(crate) fn is_batch_axis(&self, axis: usize) -> bool {
        self.empty.is_empty()
            && self
                .routine()
                .is_some_and(|routine| routine.is_batch_axis(axis))
    }
}

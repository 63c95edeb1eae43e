//! What a gather or a scatter does besides its inputs, and the error for an index at fault.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use eingraph_kernels::{OutOfBounds, Transfer};

use super::index_map::IndexMap;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Indexed {
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire"))]
    pub(crate) transfer: Transfer,
    /// The position in the table at each point, before the indices are added.
    pub(crate) map: IndexMap,
    pub(crate) indices: Vec<Index>,
}

/// An input whose values are added to the position along an axis. Names make no difference to
/// equality.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Index {
    pub(crate) axis: usize,
    /// That of the axis. It may be 0, although no term that is read is empty.
    pub(crate) extent: usize,
    pub(crate) name: Arc<str>,
    pub(crate) table: Arc<str>,
}

impl Indexed {
    /// Whether an input is added to the position along an axis of the table.
    pub(crate) fn is_indexed(&self, axis: usize) -> bool {
        self.indices.iter().any(|index| index.axis == axis)
    }
}

impl Index {
    #[cold]
    pub(crate) fn error(&self, fault: OutOfBounds) -> Error {
        Error::OutOfBounds {
            index: self.name.to_string(),
            value: fault.value,
            position: fault.position,
            tensor: self.table.to_string(),
            axis: self.axis,
            extent: self.extent,
            worker: None,
        }
    }
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        (self.axis, self.extent) == (other.axis, other.extent)
    }
}

impl Eq for Index {}

impl Hash for Index {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.axis.hash(state);
    }
}

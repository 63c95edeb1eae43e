//! What a gather or a scatter does besides its inputs.

use eingraph_kernels::Transfer;

use super::index_map::IndexMap;
use crate::exec::faults::Index;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Indexed {
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire"))]
    pub(crate) transfer: Transfer,
    /// The position in the table at each point, before the indices are added.
    pub(crate) map: IndexMap,
    pub(crate) indices: Vec<Index>,
}

impl Indexed {
    /// Whether an input is added to the position along an axis of the table.
    pub(crate) fn is_indexed(&self, axis: usize) -> bool {
        self.indices.iter().any(|index| index.axis == axis)
    }
}

//! How a loop over tiles or slices cuts an axis.

/// An index that a loop steps along, `chunk` positions at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct LoopAxis {
    pub(crate) extent: usize,
    pub(crate) chunk: usize,
}

impl LoopAxis {
    pub(crate) fn whole(extent: usize) -> Self {
        Self {
            extent,
            chunk: extent,
        }
    }

    pub(crate) fn pieces(self) -> usize {
        self.extent.div_ceil(self.chunk)
    }

    pub(crate) fn is_ragged(self) -> bool {
        !self.extent.is_multiple_of(self.chunk)
    }
}

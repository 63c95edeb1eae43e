//! What a gather or a scatter is asked to do.

use eingraph_ir::{Combine, DType};

use crate::Access;
use crate::region::is_one_to_one;

/// Which way elements move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Gather,
    Scatter(Combine),
}

impl Transfer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gather => "gather",
            Self::Scatter(combine) => combine.name(),
        }
    }
}

/// A position in a table for each point of `shape`.
#[derive(Clone, Debug)]
pub struct Indexing {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// What a gather writes or a scatter reads, at each point.
    pub dense: Access,
    /// Has a stride for each axis of the table.
    pub table: Access,
    pub subscripts: Vec<Subscript>,
}

/// The position along one axis of the table.
#[derive(Clone, Debug)]
pub struct Subscript {
    pub extent: usize,
    pub affine: Access,
    /// Where each point finds an `i64` to add, in the next of the run's indices.
    pub index: Option<Access>,
}

impl Indexing {
    /// The points at which the indices may differ.
    pub(super) fn offsets(&self) -> usize {
        let varying = (0..self.shape.len()).filter(|&axis| self.varies(axis));
        varying.map(|axis| self.shape[axis]).product()
    }

    pub(super) fn varies(&self, axis: usize) -> bool {
        let mut indices = self
            .subscripts
            .iter()
            .flat_map(|subscript| &subscript.index);
        self.shape[axis] > 1 && indices.any(|index| index.strides[axis] != 0)
    }

    pub(super) fn layout(&self, access: &Access) -> Vec<(usize, isize)> {
        assert_eq!(access.strides.len(), self.shape.len(), "one stride an axis");
        self.shape
            .iter()
            .copied()
            .zip(access.strides.iter().copied())
            .collect()
    }

    /// Whether points that differ along `axis` may share a position.
    pub(super) fn collides(&self, axis: usize) -> bool {
        self.shape[axis] > 1
            && !self
                .subscripts
                .iter()
                .any(|Subscript { affine, index, .. }| {
                    let mut steps = self.layout(affine);
                    steps.retain(|&(_, step)| step != 0);
                    let is_fixed = |index: &Access| index.strides.iter().all(|&stride| stride == 0);
                    affine.strides[axis] != 0 && index.iter().all(is_fixed) && is_one_to_one(&steps)
                })
    }
}

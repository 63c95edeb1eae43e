//! Where a term's elements lie: a buffer, an offset and a stride for each axis.

use eingraph_ir::DType;
use eingraph_kernels::{Access, Strided};

use crate::array::{Strides, contiguous_strides};
use crate::compile::index_map::IndexMap;
use crate::exec::schedule::Slot;

#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub(super) slot: Slot,
    pub(super) offset: isize,
    pub(super) strides: Strides,
}

impl Placement {
    pub(super) fn new(slot: Slot, strides: &[isize]) -> Self {
        Self {
            slot,
            offset: 0,
            strides: Strides::from_slice(strides),
        }
    }

    pub(super) fn contiguous(slot: Slot, shape: &[usize]) -> Self {
        Self::new(slot, &contiguous_strides(shape))
    }

    /// The placement of a view that has `rank` axes.
    pub(super) fn view(&self, map: &IndexMap, rank: usize) -> Self {
        let position = map.combine(self.offset, self.strides.iter().copied().enumerate());
        let mut strides = Strides::from_elem(0, rank);
        position
            .steps
            .iter()
            .for_each(|&(axis, stride)| strides[axis] = stride);
        Self {
            slot: self.slot,
            offset: position.offset,
            strides,
        }
    }

    /// The same elements in C order under the shape `to`, if strides can describe that.
    pub(super) fn reshape(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        // Runs of axes that step through memory as one, innermost first.
        let mut runs: Vec<(usize, isize)> = Vec::new();
        for (&extent, &stride) in from
            .iter()
            .zip(&self.strides)
            .rev()
            .filter(|&(&extent, _)| extent > 1)
        {
            match runs.last_mut() {
                Some((length, step)) if step.checked_mul(*length as isize) == Some(stride) => {
                    *length *= extent
                }
                _ => runs.push((extent, stride)),
            }
        }
        let (lengths, strides): (Vec<usize>, Strides) = runs.into_iter().rev().unzip();
        Some(Self { strides, ..*self }.view(&IndexMap::split(&lengths, to)?, to.len()))
    }

    pub(super) fn is_in_c_order(&self, shape: &[usize]) -> bool {
        let dense = contiguous_strides(shape);
        (0..shape.len()).all(|axis| shape[axis] == 1 || self.strides[axis] == dense[axis])
    }

    pub(super) fn access(&self) -> Access {
        Access {
            offset: self.offset,
            strides: self.strides.to_vec(),
        }
    }
}

/// A buffer, and where a tensor lies in it.
pub(super) fn strided(dtype: DType, shape: &[usize], placement: &Placement) -> (Slot, Strided) {
    let access = placement
        .view(&IndexMap::identity(shape), shape.len())
        .access();
    let shape = shape.to_vec();
    (
        placement.slot,
        Strided {
            dtype,
            shape,
            access,
        },
    )
}

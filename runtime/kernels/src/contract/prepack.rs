//! Packing all of an operand ahead of the runs that read it.
//!
//! The packed operand is the blocks that the blocked driver would pack, one after another: by
//! product of the batch, then by block of the sum, then by block of columns.

#![allow(unsafe_code)]

use super::axes::{Axis, B, C, Pointers, advance, volume};
use super::blocking::{Blocking, Group};
use super::blocks::{ColumnBlock, DepthBlock};
use super::microkernel::Kernels;
use super::tiling::Tiling;
use crate::Threads;

/// The most that padding to whole vectors may enlarge an operand by.
const MAX_GROWTH: f64 = 4.0;

/// The fewest bytes worth sharing with other threads.
const SHARED_BYTES: usize = 256 << 10;

/// Identifies the arrangement of a packed operand.
///
/// Plans with equal layouts pack one operand into the same elements, so they can share them.
/// Products of a matrix with different numbers of rows mostly have equal layouts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PackedLayout {
    start: isize,
    /// Bytes in an element, in a vector and in a step of a panel; and the last panel's vectors.
    widths: [usize; 4],
    padded: bool,
    /// For the batch, the sum and the columns: each axis's extent, stride, and extent in a block.
    axes: [Vec<(usize, isize, usize)>; 3],
}

#[derive(Debug)]
pub(super) struct Prepacker {
    kernels: &'static Kernels,
    /// The packed operand takes the place of the result.
    batch: Vec<Axis>,
    depth: Tiling<DepthBlock>,
    columns: Tiling<ColumnBlock>,
    /// The bytes from one block to the next along the columns, and along the sum.
    pub pitches: [usize; 2],
    pub bytes: usize,
    pub layout: PackedLayout,
}

impl Prepacker {
    /// Lays out `b`, whose first element is `start` bytes into its buffer, and turns the batch of
    /// `plan` towards the packed copy. `None` if that would be too large.
    pub fn new(plan: &mut Blocking, start: isize) -> Option<Self> {
        let (depth, columns) = (plan.depth_tiling(), plan.column_tiling());
        let block_bytes = columns.largest(|block| block.packed_bytes);
        let (_, last) = columns.block(columns.len() - 1);
        let across = block_bytes.checked_mul(columns.len() - 1)?;
        let across = across.checked_add(last.packed_bytes)?;
        let total = across as f64 * depth.len() as f64 * volume(&plan.batch);
        if total > (MAX_GROWTH * plan.footprints[B]).min(isize::MAX as f64 / 2.0) {
            return None;
        }

        let describe = |axes: &[Axis], block: &[Axis]| {
            let axes = axes.iter().zip(block);
            axes.map(|(axis, part)| (axis.extent, axis.strides[B], part.extent))
                .collect()
        };
        let Group { axes, block } = &plan.columns;
        // Blocks of whole panels along one axis follow each other, however wide they are.
        let panel = plan.panel_vectors * plan.kernels.lanes();
        let seamless = matches!(block[..], [part] if part.extent % panel == 0);
        let layout = PackedLayout {
            start,
            widths: [
                plan.kernels.size,
                plan.kernels.tiles.vector_bytes,
                plan.sweep().b_step as usize,
                last.panels.last()?.vectors,
            ],
            padded: plan.padded,
            axes: [
                describe(&plan.batch, &plan.batch),
                describe(&plan.depth.axes, &plan.depth.block),
                describe(axes, if seamless { axes } else { block }),
            ],
        };

        let (mut batch, mut bytes) = (plan.batch.clone(), across * depth.len());
        for (source, packed) in batch.iter_mut().zip(&mut plan.batch) {
            (source.strides[C], packed.strides[B]) = (bytes as isize, bytes as isize);
            bytes *= source.extent;
        }
        Some(Self {
            kernels: plan.kernels,
            batch,
            depth,
            columns,
            pitches: [block_bytes, across],
            bytes,
            layout,
        })
    }

    /// # Safety
    ///
    /// The planned offsets from `from` must land on elements of the operand, and `to` must have
    /// room for [`Self::bytes`].
    pub unsafe fn pack(&self, from: *const u8, to: *mut u8, threads: &Threads) {
        let origin = Pointers {
            a: from,
            b: from,
            c: to,
        };
        let (across, down) = (self.columns.len(), self.depth.len());
        let pack = |index: usize| {
            let (column, depth) = (index % across, index / across % down);
            let (mut product, mut at) = (index / across / down, origin);
            for axis in &self.batch {
                at = at + advance([0; 3], axis.strides, product % axis.extent);
                product /= axis.extent;
            }
            let (along, steps) = self.depth.block(depth);
            let (corner, columns) = self.columns.block(column);
            let from =
                at.b.wrapping_offset(self.layout.start + along[B] + corner[B]);
            // SAFETY: the caller vouches for both buffers, and each block has a room of its own.
            unsafe {
                let to = at.c.add(column * self.pitches[0] + depth * self.pitches[1]);
                (columns.packer).pack(self.kernels, &steps.steps[B], from, to);
            }
        };
        let blocks = self
            .batch
            .iter()
            .fold(across * down, |len, axis| len * axis.extent);
        match self.bytes < SHARED_BYTES {
            true => (0..blocks).for_each(pack),
            false => threads.for_each(blocks, &pack),
        }
    }
}

//! The tables for each shape of block: where its tiles lie, and how its operands are packed.
//!
//! Packed `a` holds each slot's vectors one after another. Packed `b` holds each panel's: at every
//! step of the sum, the panel's few vectors side by side.

use std::ops::Range;

use smallvec::SmallVec;

use super::axes::{A, Axis, B, C, Offsets, points, volume};
use super::blocking::{Blocking, Group};
use super::microkernel::{MAX_ROWS, MAX_VECTORS, Panel, Rows, Sweep};
use super::pack::{Packer, Slot, Steps, is_contiguous};
use super::tiling::Tiling;
use crate::cache::LINE;

/// About how many cycles of small products make a block of the batch, to hide finding the block.
const BATCH_CYCLES: f64 = 10_000.0;

impl Blocking {
    /// The batch in blocks, each a list of where its products start.
    pub fn batch_tiling(&self) -> Tiling<Vec<Offsets>> {
        let products = (BATCH_CYCLES * volume(&self.batch) / self.total_cycles()) as usize;
        Tiling::new(
            &self.batch,
            &self.locality.block(&self.batch, products.max(1), 1),
            points,
        )
    }

    pub fn column_tiling(&self) -> Tiling<ColumnBlock> {
        let Group { axes, block } = &self.columns;
        Tiling::new(axes, block, |shape| ColumnBlock::new(shape, self))
    }

    pub fn depth_tiling(&self) -> Tiling<DepthBlock> {
        let Group { axes, block } = &self.depth;
        Tiling::new(axes, block, |shape| DepthBlock::new(shape, self))
    }

    /// The microkernel's sweep over the first block of the sum.
    pub fn sweep(&self) -> Sweep {
        let [a_step, b_step] = self.pitches();
        Sweep {
            steps: self.depth.block_len(),
            a_step,
            b_step,
            accumulate: false,
            complex: self.kernels.complex,
            store_edge: self.kernels.tiles.store_edge,
        }
    }

    /// The bytes between the steps of the sum, in `a` and in `b`, as the microkernel reads them.
    fn pitches(&self) -> [isize; 2] {
        let vector = self.kernels.tiles.vector_bytes as isize;
        let panel = vector * self.panel_vectors as isize;
        [
            if self.pack_a {
                vector
            } else {
                self.depth.step(A)
            },
            if self.pack_b {
                panel
            } else {
                self.depth.step(B)
            },
        ]
    }

    /// The bytes of a packed slot of `a` or panel of `b`. An odd number of lines keeps their starts
    /// in different cache sets.
    fn packed_bytes(&self, operand: usize) -> usize {
        let bytes = self.depth.block_len() * self.pitches()[operand] as usize;
        (bytes.div_ceil(LINE) | 1) * LINE
    }
}

/// The offsets of the points along `shape` in `operand` and in the result.
fn offsets(shape: &[Axis], operand: usize) -> [Vec<isize>; 2] {
    let points = points(shape);
    [operand, C].map(|at| points.iter().map(|point| point[at]).collect())
}

/// Cuts `0..len` at every multiple of `run`, and then into pieces of at most `lanes`.
fn vectors(len: usize, run: usize, lanes: usize) -> Vec<Range<usize>> {
    let (mut vectors, mut start) = (Vec::new(), 0);
    while start < len {
        let end = (start + lanes).min((start + 1).next_multiple_of(run));
        vectors.push(start..end);
        start = end;
    }
    vectors
}

#[derive(Debug)]
pub(super) struct RowBlock {
    pub tiles: Vec<Rows>,
    pub packer: Packer,
    pub packed_bytes: usize,
}

impl RowBlock {
    pub fn new(shape: &[Axis], plan: &Blocking) -> Self {
        let kernels = plan.kernels;
        let (size, lanes, parts) = (kernels.size, kernels.lanes(), kernels.parts());
        let [mut a, c] = offsets(shape, A);
        let (mut packer, mut packed_bytes) = (Packer::default(), 0);
        if plan.pack_a {
            // Rows can lie anywhere, so padding a run to whole vectors costs no arithmetic.
            let run = shape
                .first()
                .map(|axis| axis.extent)
                .filter(|run| 2 * run >= lanes);
            let from = std::mem::take(&mut a);
            let mut slots = Vec::new();
            for range in vectors(c.len(), run.unwrap_or(c.len()), lanes) {
                a.extend((0..range.len()).map(|lane| (packed_bytes + lane * size) as isize));
                let (lanes, to) = (&from[range], packed_bytes as isize);
                slots.push(Slot { lanes, to });
                packed_bytes += plan.packed_bytes(A);
            }
            packer = Packer::new(&slots, plan.depth.step(A), size);
        }
        let height = kernels.tile_rows();
        let tiles = a.chunks(height).zip(c.chunks(height)).map(|(a, c)| {
            let mut rows = Rows {
                a: [a[0]; MAX_ROWS],
                c: [0; MAX_ROWS],
                len: c.len(),
            };
            rows.c[..c.len()].copy_from_slice(c);
            for row in 0..a.len() * parts {
                rows.a[row] = a[row / parts] + (row % parts * size / 2) as isize;
            }
            rows
        });
        Self {
            tiles: tiles.collect(),
            packer,
            packed_bytes,
        }
    }
}

/// A panel, and what the driver needs to know of it.
#[derive(Debug)]
pub(super) struct Columns {
    pub panel: Panel,
    /// How many vectors it has, or 0 for part of one that is read in place.
    pub vectors: usize,
    /// The offset of each column in the result, if its vectors are not contiguous there.
    pub scattered: Vec<isize>,
    /// An offset in each cache line of a row of the result.
    pub lines: SmallVec<[isize; 6]>,
}

#[derive(Debug)]
pub(super) struct ColumnBlock {
    pub panels: Vec<Columns>,
    pub packer: Packer,
    pub packed_bytes: usize,
}

impl ColumnBlock {
    pub fn new(shape: &[Axis], plan: &Blocking) -> Self {
        let (size, lanes, tiles) = (plan.kernels.size, plan.kernels.lanes(), &plan.kernels.tiles);
        let [b, c] = offsets(shape, B);
        let run = shape
            .first()
            .filter(|_| plan.padded)
            .map_or(b.len(), |axis| axis.extent);
        let vectors = vectors(b.len(), run, lanes);
        let (mut panels, mut slots, mut packed_bytes) = (Vec::new(), Vec::new(), 0);
        let mut left = &vectors[..];
        while let Some(first) = left.first() {
            // Unpacked, a panel takes only whole vectors of one run, or else a single short one.
            let usable = left
                .iter()
                .take(plan.kernels.blocks.nr + 2)
                .take_while(|vector| {
                    plan.pack_b || vector.len() == lanes && vector.start / run == first.start / run
                });
            let count = match usable.count() {
                // Two panels of two are quicker than one of three and one of one.
                4 => 2,
                count => count.min(plan.panel_vectors),
            };
            let taken;
            (taken, left) = left.split_at(count.max(1));
            let mut panel = Panel {
                b: if plan.pack_b {
                    packed_bytes as isize
                } else {
                    b[first.start]
                },
                c: [0; MAX_VECTORS],
                bytes: [0; MAX_VECTORS],
                whole: taken.iter().all(|vector| vector.len() == lanes),
            };
            for (index, vector) in taken.iter().enumerate() {
                (panel.c[index], panel.bytes[index]) = (c[vector.start], vector.len() * size);
                if plan.pack_b {
                    let to = (packed_bytes + index * tiles.vector_bytes) as isize;
                    let lanes = &b[vector.clone()];
                    slots.push(Slot { lanes, to });
                }
            }
            packed_bytes += if plan.pack_b { plan.packed_bytes(B) } else { 0 };
            let scattered = match taken
                .iter()
                .all(|vector| is_contiguous(&c[vector.clone()], size))
            {
                true => Vec::new(),
                false => c[first.start..taken[taken.len() - 1].end].to_vec(),
            };
            let columns = &c[first.start..taken[taken.len() - 1].end];
            let mut lines = SmallVec::new();
            for run in columns.chunk_by(|last, next| next - last == size as isize) {
                lines.extend(run[..run.len() - 1].iter().copied().step_by(LINE / size));
                lines.push(run[run.len() - 1]);
            }
            panels.push(Columns {
                panel,
                vectors: count,
                scattered,
                lines,
            });
        }
        Self {
            panels,
            packer: Packer::new(&slots, plan.depth.step(B), size),
            packed_bytes,
        }
    }
}

#[derive(Debug)]
pub(super) struct DepthBlock {
    pub len: usize,
    /// The steps in `a` and in `b`, for those that are packed.
    pub steps: [Steps; 2],
}

impl DepthBlock {
    pub fn new(shape: &[Axis], plan: &Blocking) -> Self {
        let steps = [(A, plan.pack_a), (B, plan.pack_b)].map(|(operand, packed)| {
            if !packed {
                return Steps::default();
            }
            let [offsets, _] = offsets(shape, operand);
            Steps::new(
                &offsets,
                plan.pitches()[operand] as usize,
                plan.kernels.size,
            )
        });
        let len = shape.iter().map(|axis| axis.extent).product();
        Self { len, steps }
    }
}

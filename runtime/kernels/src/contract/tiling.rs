//! Cutting a group of axes into blocks that suit the caches.
//!
//! A block is a box: a range along each axis. All blocks but those at the far edges have the same
//! shape, and offsets from a block's corner depend on its shape alone. So offset tables are made
//! once for each shape when planning, and their size is that of a block, however large the group.

use super::axes::{Axis, C, Offsets, advance};
use crate::cache::LINE;

/// How many axes may end in a shorter block. Each doubles the number of shapes.
const MAX_RAGGED: usize = 3;

/// The blocks of a group of axes, with a `T` for each shape of block.
#[derive(Debug)]
pub(super) struct Tiling<T> {
    cuts: Vec<Cut>,
    shapes: Vec<T>,
    len: usize,
}

/// An axis that is cut into several blocks.
#[derive(Debug)]
struct Cut {
    blocks: usize,
    strides: Offsets,
    /// What the last block adds to the number of the shape; 0 if it is like the others.
    edge: usize,
}

impl<T> Tiling<T> {
    /// Cuts `axes` into blocks like `block`, and describes each shape from its axes.
    pub fn new(axes: &[Axis], block: &[Axis], mut describe: impl FnMut(&[Axis]) -> T) -> Self {
        let (cuts, shapes) = cut(axes, block);
        Self {
            len: cuts
                .iter()
                .fold(1, |len, cut| cut.blocks.saturating_mul(len)),
            shapes: shapes.iter().map(|shape| describe(shape)).collect(),
            cuts,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The description of the block, if there is just one.
    #[inline]
    pub fn only(&self) -> Option<&T> {
        self.shapes.first().filter(|_| self.len == 1)
    }

    /// The greatest `measure` of any shape.
    pub fn largest(&self, measure: impl Fn(&T) -> usize) -> usize {
        self.shapes.iter().map(measure).fold(0, usize::max)
    }

    /// Puts the blocks of `operand` one after another, `pitch` bytes apart.
    pub fn line_up(&mut self, operand: usize, mut pitch: usize) {
        for cut in &mut self.cuts {
            cut.strides[operand] = pitch as isize;
            pitch = pitch.wrapping_mul(cut.blocks);
        }
    }

    /// The corner and the description of a block.
    #[inline]
    pub fn block(&self, mut index: usize) -> (Offsets, &T) {
        let (mut corner, mut shape) = ([0; 3], 0);
        for cut in &self.cuts {
            let along;
            (index, along) = match index < cut.blocks {
                true => (0, index),
                false => (index / cut.blocks, index % cut.blocks),
            };
            corner = advance(corner, cut.strides, along);
            shape += if along + 1 == cut.blocks { cut.edge } else { 0 };
        }
        (corner, &self.shapes[shape])
    }
}

fn cut(axes: &[Axis], block: &[Axis]) -> (Vec<Cut>, Vec<Vec<Axis>>) {
    let (mut cuts, mut shapes) = (Vec::new(), vec![block.to_vec()]);
    for (position, (axis, part)) in axes.iter().zip(block).enumerate() {
        if part.extent == axis.extent {
            continue;
        }
        let rest = axis.extent % part.extent;
        let edge = if rest == 0 { 0 } else { shapes.len() };
        for shape in 0..edge {
            shapes.push(shapes[shape].clone());
            shapes[edge + shape][position].extent = rest;
        }
        cuts.push(Cut {
            blocks: axis.extent.div_ceil(part.extent),
            strides: advance([0; 3], axis.strides, part.extent),
            edge,
        });
    }
    (cuts, shapes)
}

/// How much the order of memory accesses matters in each operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Locality {
    /// Each operand's size over the largest one's.
    weights: [f64; 3],
    size: usize,
    reuse: bool,
}

impl Locality {
    pub fn new(footprints: [f64; 3], size: usize) -> Self {
        let largest = footprints.into_iter().fold(1.0, f64::max);
        let weights = footprints.map(|bytes| bytes / largest);
        Self {
            weights,
            size,
            reuse: false,
        }
    }

    /// Also puts innermost any axis that a large input lacks, so that without packing the input
    /// still comes from memory only once.
    pub fn with_reuse(self) -> Self {
        Self {
            reuse: true,
            ..self
        }
    }

    /// How far a step along `axis` goes in the operand that most wants it to be an inner axis.
    pub fn distance(&self, axis: &Axis) -> usize {
        let reused = |operand: usize| self.reuse && operand != C && self.weights[operand] > 0.25;
        let moving = (0..3).filter(|&operand| axis.strides[operand] != 0 || reused(operand));
        let weighted = moving.map(|at| axis.strides[at].unsigned_abs() as f64 / self.weights[at]);
        weighted.fold(f64::MAX, f64::min) as usize
    }

    /// A block of at most `budget` points along `axes`, whose first extent is whole or, if the
    /// budget allows, a multiple of `granule`.
    ///
    /// The block keeps doubling along the axis that it covers the least memory of. That lengthens
    /// the shortest contiguous run in the large operands, whichever of them it lies in.
    pub fn block(&self, axes: &[Axis], budget: usize, granule: usize) -> Vec<Axis> {
        let granule_of = |position: usize| match position {
            0 => granule,
            _ if axes[position].strides.contains(&(self.size as isize)) => LINE / self.size,
            _ => 1,
        };
        let mut block: Vec<_> = axes
            .iter()
            .map(|&axis| Axis { extent: 1, ..axis })
            .collect();
        let mut growing: Vec<_> = (0..axes.len()).collect();
        let mut points = 1;
        while let Some(choice) = (0..growing.len()).min_by_key(|&choice| {
            let part = &block[growing[choice]];
            match growing[choice] == 0 && part.extent < granule {
                true => 0,
                false => self.distance(part).saturating_mul(part.extent),
            }
        }) {
            let position = growing[choice];
            let (whole, granule) = (axes[position].extent, granule_of(position));
            let extent = &mut block[position].extent;
            let others = points / *extent;
            let mut wanted = (2 * *extent).max(granule).min(budget / others).min(whole);
            if wanted < whole && wanted > granule {
                wanted -= wanted % granule;
            }
            if wanted > *extent {
                (*extent, points) = (wanted, wanted * others);
            } else {
                growing.remove(choice);
            }
        }
        let mut ragged = 0;
        for (position, (part, axis)) in block.iter_mut().zip(axes).enumerate() {
            let even = axis.extent.div_ceil(axis.extent.div_ceil(part.extent));
            part.extent = part.extent.min(even.next_multiple_of(granule_of(position)));
            ragged += usize::from(axis.extent % part.extent != 0);
            while ragged > MAX_RAGGED && axis.extent % part.extent != 0 {
                part.extent -= 1;
            }
        }
        block
    }
}

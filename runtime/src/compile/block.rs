//! Boxes of positions: the part of a tensor that a worker holds, needs or sends.

use std::ops::Range;

use smallvec::SmallVec;

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::Shape;

/// A range along each axis. None is empty, but in the [`whole`](Self::whole) of an empty tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Block(pub(crate) SmallVec<[Range<usize>; 4]>);

impl Block {
    pub(crate) fn whole(shape: &[usize]) -> Self {
        shape.iter().map(|&extent| 0..extent).collect()
    }

    /// Blocks of at most `most` elements, each a stretch of C order, that cover `shape` in turn.
    #[cfg(any(feature = "mpi", feature = "safetensors"))]
    pub(crate) fn slabs(shape: &[usize], most: usize) -> impl Iterator<Item = Self> {
        use crate::compile::term::size;

        let fits = |axis: &usize| size(&shape[axis + 1..]) <= most;
        let cut = (0..shape.len()).find(fits).filter(|_| size(shape) > most);
        let rows = cut.map_or(1, |cut| most / size(&shape[cut + 1..]));
        let per_line = cut.map_or(1, |cut| shape[cut].div_ceil(rows));
        (0..size(&shape[..cut.unwrap_or(0)]) * per_line).map(move |slab| {
            let mut block = Self::whole(shape);
            if let Some(cut) = cut {
                let (mut line, start) = (slab / per_line, slab % per_line * rows);
                block.0[cut] = start..shape[cut].min(start + rows);
                for axis in (0..cut).rev() {
                    block.0[axis] = line % shape[axis]..line % shape[axis] + 1;
                    line /= shape[axis];
                }
            }
            block
        })
    }

    pub(crate) fn shape(&self) -> Shape {
        self.0.iter().map(Range::len).collect()
    }

    /// The number of positions, which may be past the range of an integer.
    pub(crate) fn volume(&self) -> f64 {
        self.0.iter().map(|range| range.len() as f64).product()
    }

    pub(crate) fn overlap(&self, other: &Self) -> Option<Self> {
        let both = |(a, b): (&Range<usize>, &Range<usize>)| {
            Some(a.start.max(b.start)..a.end.min(b.end)).filter(|range| !range.is_empty())
        };
        self.0.iter().zip(&other.0).map(both).collect()
    }

    /// The least block that holds both.
    pub(crate) fn hull(&self, other: &Self) -> Self {
        let pairs = self.0.iter().zip(&other.0);
        (pairs.map(|(a, b)| a.start.min(b.start)..a.end.max(b.end))).collect()
    }

    pub(crate) fn holds(&self, other: &Self) -> bool {
        (self.0.iter().zip(&other.0)).all(|(a, b)| a.start <= b.start && b.end <= a.end)
    }

    /// The same positions, counted from the corner of `outer`.
    pub(crate) fn within(&self, outer: &Self) -> Self {
        let pairs = self.0.iter().zip(&outer.0);
        (pairs.map(|(a, b)| a.start - b.start..a.end - b.start)).collect()
    }

    /// The map from the block's own positions to those of the tensor.
    pub(crate) fn map(&self) -> IndexMap {
        let shifted = |(axis, range): (usize, &Range<usize>)| Affine {
            offset: range.start as isize,
            ..Affine::axis(axis, range.len())
        };
        self.0.iter().enumerate().map(shifted).collect()
    }

    /// From the least position that `affine` gives in the block to the greatest.
    pub(crate) fn image(&self, affine: &Affine) -> Range<usize> {
        let (mut low, mut high) = (affine.offset, affine.offset);
        for &(axis, step) in &affine.steps {
            let ends = [self.0[axis].start, self.0[axis].end - 1].map(|end| end as isize * step);
            low += ends[0].min(ends[1]);
            high += ends[0].max(ends[1]);
        }
        low as usize..high as usize + 1
    }

    /// `map` from this block of its source to the block `target`, each counted from its corner.
    pub(crate) fn restrict(&self, map: &IndexMap, target: &Self) -> IndexMap {
        let mut local = self.map().then(map);
        for (affine, range) in local.0.iter_mut().zip(&target.0) {
            affine.offset -= range.start as isize;
        }
        local
    }
}

impl FromIterator<Range<usize>> for Block {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        Self(ranges.into_iter().collect())
    }
}

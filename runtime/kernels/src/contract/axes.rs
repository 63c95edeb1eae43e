//! The loop nest of a contraction in its simplest form: strides in bytes, no axis of extent 1,
//! and no two axes that one could stand for.

#![allow(unsafe_code)]

use std::ops::Add;

use eingraph_ir::sort_by_key;

/// One index of a contraction `c = Σ a · b`, with its stride in each operand.
///
/// An operand that lacks the index has stride 0 along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContractAxis {
    pub extent: usize,
    /// Whether the index is summed; `c` is then 0.
    pub summed: bool,
    pub a: isize,
    pub b: isize,
    pub c: isize,
}

/// The positions of the operands in an [`Offsets`].
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// A distance in bytes in each of the three operands.
pub(super) type Offsets = [isize; 3];

/// `from + count · strides`.
#[inline(always)]
pub(super) fn advance(from: Offsets, strides: Offsets, count: usize) -> Offsets {
    // Spelt out, because `array::map` is not always inlined.
    let step = |at: usize| from[at].wrapping_add(strides[at].wrapping_mul(count as isize));
    [step(A), step(B), step(C)]
}

/// An element of each operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pointers {
    pub a: *const u8,
    pub b: *const u8,
    pub c: *mut u8,
}

// SAFETY: the pointers are only followed in unsafe functions, whose callers answer for races.
unsafe impl Sync for Pointers {}

impl Pointers {
    pub fn swapped_if(self, swap: bool) -> Self {
        let (a, b) = if swap {
            (self.b, self.a)
        } else {
            (self.a, self.b)
        };
        Self { a, b, c: self.c }
    }
}

impl Add<Offsets> for Pointers {
    type Output = Self;

    #[inline(always)]
    fn add(self, offsets: Offsets) -> Self {
        Self {
            a: self.a.wrapping_offset(offsets[A]),
            b: self.b.wrapping_offset(offsets[B]),
            c: self.c.wrapping_offset(offsets[C]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub extent: usize,
    pub strides: Offsets,
}

impl Axis {
    /// Exchanges `a` and `b`.
    pub fn swap(&mut self) {
        self.strides.swap(A, B);
    }
}

/// What an axis of the result is to a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Row,
    Column,
    Batch,
}

pub(super) fn part_of(axis: &Axis) -> Part {
    match axis.strides {
        [_, 0, _] => Part::Row,
        [0, _, _] => Part::Column,
        _ => Part::Batch,
    }
}

/// The number of points along `axes`. Zero strides allow more than a `usize` can count.
#[inline(never)]
pub(super) fn volume(axes: &[Axis]) -> f64 {
    axes.iter().map(|axis| axis.extent as f64).product()
}

/// The offsets of every point along `axes`, the first axis moving fastest.
pub(super) fn points(axes: &[Axis]) -> Vec<Offsets> {
    let mut points = Vec::with_capacity(volume(axes) as usize);
    points.push([0; 3]);
    for axis in axes {
        let inner = points.len();
        for index in 1..axis.extent {
            for point in 0..inner {
                points.push(advance(points[point], axis.strides, index));
            }
        }
    }
    points
}

/// A contraction whose result is not empty. Of an empty sum, it holds the result's axes alone.
#[derive(Clone, Debug)]
pub(super) struct Nest {
    /// The axes of the result, by rising stride in it.
    pub kept: Vec<Axis>,
    pub summed: Vec<Axis>,
    /// Bytes per element.
    pub size: usize,
}

impl Nest {
    /// The nest of `axes`, and the offsets of its first point from theirs. They differ because an
    /// axis that runs backwards through memory is walked from its other end.
    pub fn new(axes: &[ContractAxis], size: usize) -> (Self, Offsets) {
        let (mut kept, mut summed, mut start) = (Vec::new(), Vec::new(), [0; 3]);
        let reads = axes.iter().all(|axis| axis.extent > 0);
        for axis in axes
            .iter()
            .filter(|axis| axis.extent > 1 && (reads || !axis.summed))
        {
            let [a, b] = if reads { [axis.a, axis.b] } else { [0, 0] };
            let mut strides = [a, b, axis.c].map(|stride| stride * size as isize);
            let (list, backwards) = match axis.summed {
                true => (
                    &mut summed,
                    axis.a < 0 && axis.b <= 0 || axis.a == 0 && axis.b < 0,
                ),
                false => (&mut kept, axis.c < 0),
            };
            if backwards {
                start = advance(start, strides, axis.extent - 1);
                strides = strides.map(|stride| -stride);
            }
            let extent = axis.extent;
            list.push(Axis { extent, strides });
        }
        (Self::folded(kept, summed, size), start)
    }

    pub fn folded(mut kept: Vec<Axis>, mut summed: Vec<Axis>, size: usize) -> Self {
        sort_by_key(&mut kept, |axis| axis.strides[C].unsigned_abs());
        sort_by_key(&mut summed, |axis| {
            axis.strides[A].unsigned_abs() + axis.strides[B].unsigned_abs()
        });
        Self {
            kept: fold(kept),
            summed: fold(summed),
            size,
        }
    }

    /// The same contraction with `a` and `b` exchanged.
    pub fn swapped(&self) -> Self {
        let mut nest = self.clone();
        for axis in nest.kept.iter_mut().chain(&mut nest.summed) {
            axis.swap();
        }
        nest
    }

    /// The bytes that each operand holds, counting overlapping elements each time.
    #[inline(never)]
    pub fn footprints(&self) -> [f64; 3] {
        [A, B, C].map(|operand| {
            let axes = self.kept.iter().chain(&self.summed);
            let moving = axes.filter(|axis| axis.strides[operand] != 0);
            moving.fold(self.size as f64, |bytes, axis| bytes * axis.extent as f64)
        })
    }

    /// Whether consecutive elements along `axis` are neighbours in `operand`.
    pub fn is_unit(&self, axis: &Axis, operand: usize) -> bool {
        axis.strides[operand] == self.size as isize
    }
}

/// Merges each axis into an earlier one that it continues in all three operands.
fn fold(axes: Vec<Axis>) -> Vec<Axis> {
    let mut folded: Vec<Axis> = Vec::with_capacity(axes.len());
    for outer in axes {
        let continues = |inner: &&mut Axis| {
            let span = |at: usize| inner.strides[at] as i128 * inner.extent as i128;
            inner.extent.checked_mul(outer.extent).is_some()
                && (0..3).all(|at| span(at) == outer.strides[at] as i128)
        };
        match folded.iter_mut().find(continues) {
            Some(inner) => inner.extent *= outer.extent,
            None => folded.push(outer),
        }
    }
    folded
}

/// Whether two points along `kept`, which is sorted by stride, share a position in the result.
pub(super) fn overlaps(kept: &[Axis]) -> bool {
    kept.iter().any(|axis| axis.strides[C] == 0) || cancels(kept, 0, false)
}

/// Whether steps along `axes` can undo a move by `distance`. Where each stride exceeds the span of
/// the smaller ones, as in any sliced or permuted dense array, the search has a single branch.
fn cancels(axes: &[Axis], distance: i128, moved: bool) -> bool {
    let Some((outer, inner)) = axes.split_last() else {
        return moved && distance == 0;
    };
    let last = |axis: &Axis| axis.extent as i128 - 1;
    let spans = inner
        .iter()
        .map(|axis| last(axis) * axis.strides[C] as i128);
    let (slack, stride) = (spans.sum::<i128>(), outer.strides[C] as i128);
    // A difference of two points and its negative are the same case, so the first move is forward.
    let lowest = if moved { -last(outer) } else { 0 };
    let from = lowest.max(-(slack + distance).div_euclid(stride));
    let to = last(outer).min((slack - distance).div_euclid(stride));
    (from..=to).any(|steps| cancels(inner, distance + steps * stride, moved || steps != 0))
}

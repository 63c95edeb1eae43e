//! Scatters that may add many floats at one position, and must then be as accurate as a sum.
//!
//! Values are added in turn while the shape, or else a count of the indices, shows that no position
//! gets many. Otherwise a table that is no larger than the values keeps an error for each position.
//! For a larger one that would cost more than the scatter, so its values are added block by block:
//! what their positions hold is set aside, the block is summed there from zero, and the rest is
//! added back. Nothing here depends on how the points are shared between threads.

#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::mem::MaybeUninit;

use eingraph_ir::{Combine, DType, sort_by_key};

use super::movers::{self, Arrays, Mover};
use super::owners::{MIXER, Owner};
use super::spec::{Indexing, Subscript, Transfer};
use super::walk::{Axis, Part, Walk, step};
use crate::region::is_one_to_one;
use crate::{Access, Reach, Threads};

/// The most values that are added in turn, as in a reduction, and about the most blocks.
const TERMS: usize = 256;
const BLOCKS: usize = 64;
/// About how many values share a counter if no position repeats: well under [`TERMS`].
const VALUES_PER_COUNTER: usize = 32;
/// With this many points for each index, counting the indices costs little beside the scatter.
const POINTS_PER_COUNT: usize = 8;

#[derive(Debug)]
pub(super) struct LongSum {
    census: Option<Census>,
    method: Method,
    size: usize,
    /// The elements that the method needs.
    len: usize,
}

#[derive(Debug)]
enum Method {
    /// The first error is for this position of the table.
    Compensated {
        mover: Mover,
        start: isize,
    },
    Blocked(Blocks),
}

impl LongSum {
    /// Whether the shape lets a scatter add more floats at one position than it should in turn.
    pub fn is_needed(indexing: &Indexing, transfer: Transfer) -> bool {
        transfer == Transfer::Scatter(Combine::Add)
            && !indexing.dtype.is_integer()
            && indexing.shape.iter().product::<usize>() > TERMS
            && most_repeats(indexing) > TERMS
    }

    /// `axes` are those of the shape. `is_apart` says of each axis of the `walk` whether its points
    /// never share a position.
    pub fn new(
        indexing: &Indexing,
        axes: &[Axis],
        table: Reach,
        walk: &Walk,
        is_apart: &[bool],
    ) -> Self {
        let (dtype, points) = (indexing.dtype, walk.whole().points());
        let span = table.end.abs_diff(table.start);
        let (method, len) = if span <= points {
            let (mover, start) = (movers::compensated(dtype), table.start);
            (Method::Compensated { mover, start }, span)
        } else {
            let blocks = Blocks::new(dtype, is_apart);
            let len = blocks.room(&walk.whole());
            (Method::Blocked(blocks), len)
        };
        let is_worthwhile = span > points || points / POINTS_PER_COUNT >= indexing.offsets();
        Self {
            census: Census::new(indexing, axes).filter(|_| is_worthwhile),
            method,
            size: dtype.size(),
            len,
        }
    }

    /// How many `i64` a run needs.
    pub fn workspace(&self) -> usize {
        let counters = self.census.as_ref().map_or(0, |census| census.counters);
        counters.max(
            self.len
                .saturating_mul(self.size)
                .div_ceil(size_of::<i64>()),
        )
    }

    /// Readies the `workspace` for [`add`](Self::add). `false` if these indices do not need that.
    pub fn prepare(&self, offsets: &[i64], workspace: &mut [MaybeUninit<i64>]) -> bool {
        if (self.census.as_ref()).is_some_and(|census| census.finds_few(offsets, workspace)) {
            return false;
        }
        if let Method::Compensated { .. } = self.method {
            zeroed(workspace);
        }
        true
    }

    /// Whether [`add`](Self::add) can leave rows to their owners.
    pub fn takes_owner(&self) -> bool {
        matches!(self.method, Method::Compensated { .. })
    }

    /// Adds the points of `part`, which starts `first` positions into the `extent` of the axis that
    /// threads share.
    ///
    /// # Safety
    ///
    /// `arrays` must cover the part, and `workspace` must be prepared. Other threads must have other
    /// ranges of an axis whose points never share a position, or else be other owners, if this
    /// [takes](Self::takes_owner) one.
    pub unsafe fn add(
        &self,
        part: &Part<'_>,
        (first, extent): (usize, usize),
        owner: Option<Owner>,
        mut arrays: Arrays,
        workspace: *mut u8,
        threads: &Threads,
    ) {
        // SAFETY: the caller's promise. There is an error for each position in the table's reach,
        // and the room for blocks is in proportion to the extent of each axis that is not cut.
        unsafe {
            match &self.method {
                Method::Compensated { mover, start } => {
                    arrays.errors = workspace.wrapping_offset(-start * self.size as isize);
                    sweep(*mover, part, owner, arrays, self.size, threads);
                }
                Method::Blocked(blocks) => {
                    let room = workspace.add(self.len / extent * first * self.size);
                    blocks.add(part, arrays, room, threads);
                }
            }
        }
    }
}

/// Moves every point of `part`, or only the rows of an `owner`. Elements have `size` bytes.
///
/// # Safety
///
/// `arrays` must cover the part, and no other thread may use what it writes. With an owner, the
/// rows must suit [`Owner::move_rows`].
#[inline]
pub(super) unsafe fn sweep(
    mover: Mover,
    part: &Part<'_>,
    owner: Option<Owner>,
    arrays: Arrays,
    size: usize,
    threads: &Threads,
) {
    // SAFETY: the caller's promise.
    part.planes(&|| threads.stopped(), &mut |at, plane| unsafe {
        match owner {
            Some(owner) => owner.move_rows(mover, arrays.moved(at, size), plane, size),
            None => mover(&arrays.moved(at, size), plane),
        }
    });
}

/// A bound on the points that share a position, whatever the indices hold.
///
/// Of overlapping windows, the longer axis counts for nothing: given the other, a position settles it.
fn most_repeats(indexing: &Indexing) -> usize {
    let shape = &indexing.shape;
    let mut colliding = Vec::from_iter((0..shape.len()).filter(|&axis| indexing.collides(axis)));
    sort_by_key(&mut colliding, |&axis| Reverse(shape[axis]));
    let is_settled = |axes: &[usize], axis: usize| {
        indexing
            .subscripts
            .iter()
            .any(|Subscript { affine, index, .. }| {
                let steps = axes.iter().map(|&axis| (shape[axis], affine.strides[axis]));
                let steps = Vec::from_iter(steps.filter(|&(_, step)| step != 0));
                let is_fixed = |index: &Access| axes.iter().all(|&axis| index.strides[axis] == 0);
                affine.strides[axis] != 0 && index.iter().all(is_fixed) && is_one_to_one(&steps)
            })
    };
    let (mut settled, mut repeats) = (Vec::new(), 1);
    for axis in colliding {
        settled.push(axis);
        if !settled.iter().all(|&own| is_settled(&settled, own)) {
            settled.pop();
            repeats *= shape[axis];
        }
    }
    repeats
}

/// Counts where the indices lead. Positions share counters by a hash, so a count is never too low.
#[derive(Debug)]
struct Census {
    /// Over the axes along which an index varies.
    walk: Walk,
    /// A power of two, from 2 up.
    counters: usize,
    /// The highest count that gives a position at most [`TERMS`] values.
    most: i64,
}

impl Census {
    /// `None` if the axes along which no index varies may give a position too many by themselves.
    fn new(indexing: &Indexing, axes: &[Axis]) -> Option<Self> {
        let (varying, fixed): (Vec<_>, Vec<_>) =
            (0..axes.len()).partition(|&axis| indexing.varies(axis));
        let colliding = fixed.into_iter().filter(|&axis| indexing.collides(axis));
        let each: usize = colliding.map(|axis| axes[axis].extent).product();
        (each <= TERMS).then(|| Self {
            walk: Walk::new([0; 3], varying.into_iter().map(|axis| axes[axis]).collect()),
            counters: (indexing.offsets() * each / VALUES_PER_COUNTER)
                .max(2)
                .next_power_of_two(),
            most: (TERMS / each) as i64,
        })
    }

    fn finds_few(&self, offsets: &[i64], workspace: &mut [MaybeUninit<i64>]) -> bool {
        let counts = zeroed(&mut workspace[..self.counters]);
        let (shift, mut are_few) = (u64::BITS - self.counters.ilog2(), true);
        self.walk.rows(&mut |at, row| {
            are_few = are_few
                && (0..row.extent).map(|n| step(at, row.strides, n)).all(|at| {
                    let position = offsets[at[2] as usize].wrapping_add(at[1] as i64) as u64;
                    let count = &mut counts[(position.wrapping_mul(MIXER) >> shift) as usize];
                    *count += 1;
                    *count <= self.most
                });
        });
        are_few
    }
}

/// Sums in blocks, and in blocks of blocks, with the table itself for the innermost totals.
#[derive(Debug)]
struct Blocks {
    /// The axes of the walk whose points may share a position.
    colliding: Vec<usize>,
    take: Mover,
    add: Mover,
    size: usize,
}

impl Blocks {
    fn new(dtype: DType, is_apart: &[bool]) -> Self {
        Self {
            colliding: (0..is_apart.len())
                .filter(|&axis| !is_apart[axis])
                .collect(),
            take: movers::extractor(dtype),
            add: movers::mover(dtype, Transfer::Scatter(Combine::Add)),
            size: dtype.size(),
        }
    }

    /// The axis to cut a part along and the length of a block, unless it can be added in turn.
    fn cut(&self, part: &Part<'_>) -> Option<(usize, usize)> {
        let terms: usize = self
            .colliding
            .iter()
            .map(|&axis| part.extent(axis))
            .product();
        let mut most = Some(TERMS).filter(|&most| most < terms)?;
        while most < terms.div_ceil(BLOCKS) {
            most *= BLOCKS;
        }
        let &axis = self.colliding.iter().find(|&&axis| part.extent(axis) > 1)?;
        let extent = part.extent(axis);
        Some((axis, (most / (terms / extent)).clamp(1, extent / 2)))
    }

    /// The elements that are set aside at once. Each block is at most half of the one that it is in.
    fn room(&self, part: &Part<'_>) -> usize {
        (self.cut(part)).map_or(0, |(axis, len)| 2 * part.narrow(axis, 0..len).points())
    }

    /// # Safety
    ///
    /// As for [`sweep`], and `room` must have as many elements as [`room`](Self::room) says.
    unsafe fn add(&self, part: &Part<'_>, arrays: Arrays, room: *mut u8, threads: &Threads) {
        let Some((axis, len)) = self.cut(part) else {
            // SAFETY: the caller's promise.
            return unsafe { sweep(self.add, part, None, arrays, self.size, threads) };
        };
        let extent = part.extent(axis);
        for first in (0..extent).step_by(len).take_while(|_| !threads.stopped()) {
            let block = part.narrow(axis, first..extent.min(first + len));
            // SAFETY: the block lies in the part, and its own blocks fit in the rest of the room.
            // Where it repeats a position, the later points set -0 aside.
            unsafe {
                let rest = self.exchange(self.take, &block, arrays, room);
                self.add(&block, arrays, rest, threads);
                self.exchange(self.add, &block, arrays, room);
            }
        }
    }

    /// Moves a block with `room` for its dense array, and gives the end of what that takes.
    ///
    /// # Safety
    ///
    /// As for [`sweep`], and `room` must have an element for each point.
    unsafe fn exchange(
        &self,
        mover: Mover,
        block: &Part<'_>,
        arrays: Arrays,
        mut room: *mut u8,
    ) -> *mut u8 {
        block.planes(&|| false, &mut |at, &[mut rows, mut row]| {
            (rows.strides[0], row.strides[0]) = (row.extent as isize, 1);
            let arrays = Arrays {
                dense: room,
                ..arrays.moved(at, self.size)
            };
            // SAFETY: the caller's promise.
            unsafe { mover(&arrays, &[rows, row]) };
            room = room.wrapping_add(rows.extent * row.extent * self.size);
        });
        room
    }
}

pub(super) fn zeroed(room: &mut [MaybeUninit<i64>]) -> &mut [i64] {
    room.fill(MaybeUninit::new(0));
    // SAFETY: each element was just written.
    unsafe { &mut *(std::ptr::from_mut(room) as *mut [i64]) }
}

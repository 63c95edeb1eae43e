//! Gather and scatter: moving elements between a dense array and positions in a table.
//!
//! A run has two passes. The first checks every index and sums the indices' offsets, so a fault
//! touches nothing. The second moves rows, with one such offset for each.

#![allow(unsafe_code)]

mod movers;
mod owners;
#[forbid(unsafe_code)]
mod spec;
mod sums;
#[forbid(unsafe_code)]
mod walk;

use std::cmp::Reverse;

use eingraph_ir::{Combine, DType, sort_by_key};

use self::movers::{Arrays, Mover, mover};
use self::owners::Owner;
pub use self::spec::{Indexing, Subscript, Transfer};
use self::sums::{LongSum, sweep, zeroed};
use self::walk::{Axis, Offsets, Walk, step};
use crate::operand::Shared;
use crate::region::is_one_to_one;
use crate::threads::part_range;
use crate::{Input, Output, Reach, Threads};

/// The least elements in a task: some tens of microseconds, several times the cost of a wake-up.
const TASK_ELEMENTS: usize = 32 << 10;
/// The shortest piece of a row for a task, so that threads seldom share a cache line.
const MIN_PIECE: usize = 64;
/// A row shorter than this gives way to a longer one, since starting it would cost the most.
const SHORT_ROW: usize = 8;
/// An index may lead anywhere. It counts as this stride when axes are put in order.
const INDEXED_STRIDE: usize = 16;

/// An index that leads outside the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfBounds {
    /// Which of the run's indices it is.
    pub index: usize,
    pub value: i64,
    pub position: i64,
}

/// Positions in a table: `len` of them from `start`, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub start: isize,
    pub stride: isize,
    pub len: usize,
}

#[derive(Debug)]
struct Check {
    walk: Walk,
    reach: Reach,
    /// What the axes that no index varies along add to the position, at least and at most.
    spread: Reach,
    extent: usize,
    stride: isize,
}

/// A planned gather or scatter.
#[derive(Debug)]
pub struct Indexed {
    dtype: DType,
    transfer: Transfer,
    /// Of the dense array and of the table.
    reaches: [Reach; 2],
    offsets: usize,
    checks: Vec<Check>,
    walk: Walk,
    /// An axis whose points never share a position, and the most tasks to cut it into.
    split: (usize, usize),
    mover: Mover,
    long_sum: Option<Box<LongSum>>,
}

impl Indexing {
    /// How many `i64` of workspace a run needs.
    pub fn workspace(&self, transfer: Transfer) -> usize {
        match LongSum::is_needed(self, transfer) {
            true => Indexed::new(self, transfer).workspace(),
            false => self.offsets(),
        }
    }
}

impl Indexed {
    /// # Panics
    ///
    /// If the shape is empty, a subscript without an index leaves its axis, what is written lets
    /// two elements share a position, or a scatter does not take the element type.
    pub fn new(indexing: &Indexing, transfer: Transfer) -> Self {
        let Indexing {
            dtype,
            shape,
            dense,
            table,
            subscripts,
        } = indexing;
        let extents = subscripts.iter().map(|subscript| subscript.extent);
        let layouts = [
            indexing.layout(dense),
            extents.zip(table.strides.iter().copied()).collect(),
        ];
        assert!(!shape.contains(&0) && table.strides.len() == subscripts.len());
        assert!(is_one_to_one(
            &layouts[usize::from(transfer != Transfer::Gather)]
        ));

        let mut offsets = 1;
        let mut axes: Vec<Axis> = (layouts[0].iter().enumerate().rev())
            .map(|(axis, &(extent, dense))| {
                let own = if indexing.varies(axis) {
                    offsets as isize
                } else {
                    0
                };
                offsets *= if own == 0 { 1 } else { extent };
                Axis {
                    extent,
                    strides: [dense, 0, own],
                }
            })
            .collect();
        axes.reverse();
        let (mut start, mut checks) = ([dense.offset, table.offset, 0], Vec::new());
        for (subscript, &stride) in subscripts.iter().zip(&table.strides) {
            // Only the sum of these and an index's offset need fit.
            start[1] = start[1].wrapping_add(subscript.affine.offset.wrapping_mul(stride));
            for (axis, step) in axes.iter_mut().zip(&subscript.affine.strides) {
                axis.strides[1] = axis.strides[1].wrapping_add(step.wrapping_mul(stride));
            }
            checks.extend(Check::new(indexing, subscript, stride, &axes));
        }

        let mut order: Vec<usize> = (0..axes.len()).filter(|&axis| shape[axis] > 1).collect();
        let colliding: Vec<usize> = order
            .iter()
            .copied()
            .filter(|&axis| transfer != Transfer::Gather && indexing.collides(axis))
            .collect();
        sort_by_key(&mut order, |&axis| {
            let [dense, table, offsets] = axes[axis].strides.map(isize::unsigned_abs);
            Reverse(
                dense
                    .saturating_add(table)
                    .saturating_add(offsets.min(1) * INDEXED_STRIDE),
            )
        });
        if let [.., outer, inner] = &mut order[..]
            && shape[*inner] < SHORT_ROW.min(shape[*outer])
        {
            std::mem::swap(outer, inner);
        }
        if transfer != Transfer::Scatter(Combine::Add) {
            let places = order.iter_mut().filter(|axis| colliding.contains(axis));
            places
                .zip(&colliding)
                .for_each(|(place, &axis)| *place = axis);
        }
        let (walk, is_apart, split) = arrange(
            start,
            order
                .iter()
                .map(|axis| (axes[*axis], !colliding.contains(axis)))
                .collect(),
        );
        let reaches = [
            Reach::new(dense.offset, layouts[0].clone()),
            Reach::new(table.offset, layouts[1].clone()),
        ];
        let long_sum = LongSum::is_needed(indexing, transfer)
            .then(|| Box::new(LongSum::new(indexing, &axes, reaches[1], &walk, &is_apart)));
        Self {
            dtype: *dtype,
            transfer,
            reaches,
            offsets,
            checks,
            walk,
            split,
            mover: mover(*dtype, transfer),
            long_sum,
        }
    }

    fn workspace(&self) -> usize {
        let spare = self.long_sum.as_ref().map_or(0, |sum| sum.workspace());
        self.offsets.saturating_add(spare)
    }

    /// Moves every element from `from` to `to`, unless `threads` have stopped. A scatter leaves
    /// the rest of `to` as it is, and reads it unless it replaces.
    ///
    /// # Panics
    ///
    /// If an operand has another element type or does not cover its access, or `workspace` is
    /// shorter than [`Indexing::workspace`].
    pub fn run(
        &self,
        from: Input<'_>,
        indices: &[Input<'_>],
        mut to: Output<'_>,
        mut workspace: Output<'_>,
        threads: &Threads,
    ) -> Result<(), OutOfBounds> {
        assert_eq!(indices.len(), self.checks.len());
        let len = self.workspace();
        let workspace = workspace.checked(DType::I64, Reach::of_len(len));
        // SAFETY: that many were just checked, and only this run has them.
        let workspace = unsafe { std::slice::from_raw_parts_mut(workspace.cast(), len) };
        let (offsets, spare) = workspace.split_at_mut(self.offsets);
        let offsets = zeroed(offsets);
        for (index, (check, values)) in self.checks.iter().zip(indices).enumerate() {
            let fault = |(value, position)| OutOfBounds {
                index,
                value,
                position,
            };
            check.add(values, offsets).map_err(fault)?;
        }

        let written = usize::from(self.transfer != Transfer::Gather);
        let mut origins = [from
            .checked(self.dtype, self.reaches[1 - written])
            .cast_mut(); 2];
        origins[written] = to.checked(self.dtype, self.reaches[written]);
        let long_sum = (self.long_sum.as_deref()).filter(|sum| sum.prepare(offsets, spare));
        let (origins, offsets, spare) = (
            Shared(origins),
            &*offsets,
            Shared(spare.as_mut_ptr().cast::<u8>()),
        );
        let (split, most) = self.split;
        let tasks = if most > 1 {
            most.min(threads.count())
        } else {
            1
        };
        let (size, extent) = (self.dtype.size(), self.walk.whole().extent(split));
        let table = self.reaches[1].end.abs_diff(self.reaches[1].start);
        let has_owners = self.transfer != Transfer::Gather
            && Owner::suits(extent * size, table.saturating_mul(size), tasks)
            && self.walk.is_plain_row(split)
            && long_sum.is_none_or(LongSum::takes_owner);
        threads.for_each(tasks, &|task| {
            let arrays = Arrays {
                dense: origins.get()[0],
                table: origins.get()[1],
                errors: std::ptr::null_mut(),
                offsets: offsets.as_ptr(),
            };
            let (piece, owner) = match has_owners {
                true => (0..extent, Some(Owner { task, tasks })),
                false => (part_range(extent, tasks, task), None),
            };
            let whole = self.walk.whole();
            let (part, cut) = (whole.narrow(split, piece.clone()), (piece.start, extent));
            // SAFETY: every position is inside its axis: `new` checked those without an index and
            // the first pass the others. So all lie in the reaches that were checked. Points that
            // differ along the axis `split` never share what they write. So tasks may differ along
            // it, and if it runs along the rows, those that share a position start at the same one.
            unsafe {
                match long_sum {
                    Some(sum) => sum.add(&part, cut, owner, arrays, spare.get(), threads),
                    None => sweep(self.mover, &part, owner, arrays, size, threads),
                }
            }
        });
        Ok(())
    }

    /// Adds the rows of the table that a run has touched, given the workspace that it left.
    ///
    /// # Panics
    ///
    /// As for [`run`](Self::run).
    pub fn touched(&self, workspace: Input<'_>, rows: &mut Vec<Row>) {
        let offsets = workspace.checked(DType::I64, Reach::of_len(self.offsets));
        // SAFETY: that many were just checked.
        let offsets = unsafe { std::slice::from_raw_parts(offsets.cast::<i64>(), self.offsets) };
        self.walk.rows(&mut |at, Axis { extent, strides }| {
            let (count, len) = if strides[2] == 0 {
                (1, extent)
            } else {
                (extent, 1)
            };
            rows.extend((0..count).map(|n| step(at, strides, n)).map(|at| Row {
                start: at[1].wrapping_add(offsets[at[2] as usize] as isize),
                stride: strides[1],
                len,
            }));
        });
    }
}

/// Joins the axes that step as one, and finds an axis to share out. Each comes with whether its
/// points never share a position, and so does each of the walk's.
fn arrange(start: Offsets, mut axes: Vec<(Axis, bool)>) -> (Walk, Vec<bool>, (usize, usize)) {
    axes.dedup_by(|(inner, is_apart), (outer, is_too)| {
        let joins =
            is_apart == is_too && outer.strides == step([0; 3], inner.strides, inner.extent);
        if joins {
            (outer.extent, outer.strides) = (outer.extent * inner.extent, inner.strides);
        }
        joins
    });
    while axes.len() < 2 {
        axes.insert(0, (Axis::UNIT, false));
    }
    let points: usize = axes.iter().map(|(axis, _)| axis.extent).product();
    let split = axes
        .iter()
        .position(|&(_, is_apart)| is_apart)
        .map(|split| {
            let least = if split + 1 == axes.len() {
                MIN_PIECE
            } else {
                1
            };
            (
                split,
                (points / TASK_ELEMENTS).min(axes[split].0.extent / least),
            )
        });
    let (axes, is_apart) = axes.into_iter().unzip();
    (Walk::new(start, axes), is_apart, split.unwrap_or((0, 1)))
}

impl Check {
    /// `None` for a subscript without an index, which is checked at once.
    fn new(
        indexing: &Indexing,
        subscript: &Subscript,
        stride: isize,
        axes: &[Axis],
    ) -> Option<Self> {
        let Subscript {
            extent,
            affine,
            index,
        } = subscript;
        let steps = indexing.layout(affine);
        let whole = Reach::new(affine.offset, steps.clone());
        let Some(index) = index else {
            assert!(
                whole.start >= 0 && whole.end as usize <= *extent,
                "{subscript:?} leaves its axis"
            );
            return None;
        };
        let (mut varying, mut fixed) = (Vec::new(), Vec::new());
        for ((axis, &(extent, step)), &own) in axes.iter().zip(&steps).zip(&index.strides) {
            match axis.strides[2] {
                0 => fixed.push((extent, step)),
                offsets => varying.push(Axis {
                    extent,
                    strides: [own, step, offsets],
                }),
            }
        }
        // No sum of steps that has wrapped may pass for a position.
        let is_huge = whole.start == isize::MIN || whole.end == isize::MAX;
        Some(Self {
            walk: Walk::new([index.offset, affine.offset, 0], varying),
            reach: Reach::new(index.offset, indexing.layout(index)),
            spread: Reach::new(0, fixed),
            extent: if is_huge { 0 } else { *extent },
            stride,
        })
    }

    /// Adds each value's offset in the table, or gives the first value at fault and its position.
    fn add(&self, values: &Input<'_>, offsets: &mut [i64]) -> Result<(), (i64, i64)> {
        let values = values.checked(DType::I64, self.reach).cast::<i64>();
        let mut outcome = Ok(());
        self.walk.rows(&mut |at, row| {
            for at in (0..row.extent).map(|n| step(at, row.strides, n)) {
                // SAFETY: the walk stays in the reach that was just checked.
                let value = unsafe { values.offset(at[0]).read() };
                let middle = i128::from(value) + at[1] as i128;
                let (first, last) = (
                    middle + self.spread.start as i128,
                    middle + self.spread.end as i128 - 1,
                );
                if first < 0 || last >= self.extent as i128 {
                    let position = if first < 0 { first } else { last };
                    let position = position.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                    outcome = outcome.and(Err((value, position)));
                    return;
                }
                let offset = &mut offsets[at[2] as usize];
                *offset = offset.wrapping_add(value.wrapping_mul(self.stride as i64));
            }
        });
        outcome
    }
}

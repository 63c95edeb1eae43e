//! Inclusive running sums and products along one axis.
//!
//! Each total is carried in a wider type, so a long sum does not drift and a product does not
//! overflow on the way. Long lines are cut into pieces by their shape alone: one sweep totals the
//! pieces, and a second scans each from the total of those before it.

#![allow(unsafe_code)]

#[forbid(unsafe_code)]
mod totals;

use std::ops::Range;

use eingraph_ir::{DType, Running};
use num_complex::{Complex32, Complex64};

use self::totals::{Product, Rule, Sum};
use crate::operand::Shared;
use crate::region::is_one_to_one;
use crate::scratch::with_scratch;
use crate::simd::keep_rolled;
use crate::threads::part_range;
use crate::{Access, Input, Level, Output, Reach, Threads};

/// Lines that are summed side by side when they lie closer together than their own elements.
/// Their totals fill at most half of a 32 KiB L1 cache, if they are real.
const STRIP: usize = 1024;
/// The least elements in a task: some tens of microseconds, several times the cost of a wake-up.
const TASK_ELEMENTS: usize = 32 << 10;
/// Enough tasks to balance a few dozen threads.
const MOST_TASKS: usize = 64;
/// The elements between two looks at the stop: under a millisecond.
const POLLED_ELEMENTS: usize = 256 * STRIP;
/// The size of the widest total.
const TOTAL_BYTES: usize = size_of::<<Sum as Rule<Complex64>>::Total>();

/// A planned running sum or product along one axis.
#[derive(Debug)]
pub struct Scan {
    dtype: DType,
    /// The offset and reach of the input and of the output.
    operands: [(isize, Reach); 2],
    along: Axis,
    /// The axis that a strip of lines lies across.
    across: Axis,
    outer: Vec<Axis>,
    strips: usize,
    tasks: usize,
    pieces: usize,
    kernel: unsafe fn(&Scan, &Task<'_>),
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    extent: usize,
    /// The strides of the input and of the output.
    strides: [isize; 2],
}

/// One piece of some strips.
struct Task<'a> {
    threads: &'a Threads,
    input: *const u8,
    /// Absent in the sweep that only totals the pieces.
    output: Option<*mut u8>,
    strips: Range<usize>,
    piece: usize,
    /// A total for each line of each piece of each strip, if there are several pieces.
    totals: *mut u8,
}

impl Scan {
    /// Plans the totals along `axis` of the elements at `from`, to be written at `to`.
    ///
    /// # Panics
    ///
    /// If `dtype` is `bool`, or if `to` lets two elements share a position.
    pub fn new(
        running: Running,
        dtype: DType,
        extents: &[usize],
        axis: usize,
        from: &Access,
        to: &Access,
        _level: Level,
    ) -> Self {
        let layouts = [from, to].map(|access| {
            assert_eq!(access.strides.len(), extents.len(), "one stride an axis");
            let strides = access.strides.iter().copied();
            extents.iter().copied().zip(strides).collect::<Vec<_>>()
        });
        assert!(is_one_to_one(&layouts[1]), "{to:?} overlaps itself");
        let operands =
            [(from, &layouts[0]), (to, &layouts[1])].map(|(Access { offset, .. }, axes)| {
                (*offset, Reach::new(*offset, axes.iter().copied()))
            });

        let describe = |axis: usize| Axis {
            extent: extents[axis],
            strides: [from.strides[axis], to.strides[axis]],
        };
        let along = describe(axis);
        let others = (0..extents.len()).filter(|&other| other != axis && extents[other] != 1);
        let mut outer: Vec<Axis> = others.map(describe).collect();
        let across = take_across(along, &mut outer);
        let lines = outer
            .iter()
            .map(|axis| axis.extent)
            .fold(1, usize::saturating_mul);
        let strips = lines.saturating_mul(across.extent.div_ceil(STRIP));
        let elements = extents.iter().copied().fold(1, usize::saturating_mul);
        let tasks = (elements / TASK_ELEMENTS).clamp(1, MOST_TASKS);
        // Pieces cost a second read of the input, which only pays if threads would otherwise idle.
        let pieces = if strips == 1 && tasks >= 8 {
            tasks.min(along.extent)
        } else {
            1
        };
        Self {
            dtype,
            operands,
            along,
            across,
            outer,
            strips: if elements == 0 { 0 } else { strips },
            tasks: if elements == 0 { 0 } else { tasks.min(strips) },
            pieces,
            kernel: match (running, dtype) {
                (_, DType::Bool) => panic!("a scan takes numbers"),
                (Running::Sum, DType::F32) => scan::<f32, Sum>,
                (Running::Sum, DType::F64) => scan::<f64, Sum>,
                (Running::Sum, DType::I32) => scan::<i32, Sum>,
                (Running::Sum, DType::I64) => scan::<i64, Sum>,
                (Running::Sum, DType::C32) => scan::<Complex32, Sum>,
                (Running::Sum, DType::C64) => scan::<Complex64, Sum>,
                (Running::Prod, DType::F32) => scan::<f32, Product>,
                (Running::Prod, DType::F64) => scan::<f64, Product>,
                (Running::Prod, DType::I32) => scan::<i32, Product>,
                (Running::Prod, DType::I64) => scan::<i64, Product>,
                (Running::Prod, DType::C32) => scan::<Complex32, Product>,
                (Running::Prod, DType::C64) => scan::<Complex64, Product>,
            },
        }
    }

    /// Writes every total, unless `threads` have [`stopped`](Threads::stopped).
    ///
    /// # Panics
    ///
    /// If an operand has another element type, or does not cover its access.
    pub fn run(&self, input: Input<'_>, mut output: Output<'_>, threads: &Threads) {
        let input = Shared(input.checked(self.dtype, self.operands[0].1));
        let output = Shared(output.checked(self.dtype, self.operands[1].1));
        let width = self.across.extent.min(STRIP);
        with_scratch((self.pieces - 1) * width * TOTAL_BYTES, |totals| {
            let totals = Shared(totals);
            let run = |strips, piece, writes: bool| {
                let task = Task {
                    threads,
                    input: input.get(),
                    output: writes.then(|| output.get()),
                    strips,
                    piece,
                    totals: totals.get(),
                };
                // SAFETY: the operands were checked, tasks differ in their strips or their piece,
                // and the first sweep ends before the second begins.
                unsafe { (self.kernel)(self, &task) }
            };
            if self.pieces == 1 {
                let strips = |task| part_range(self.strips, self.tasks, task);
                threads.for_each(self.tasks, &|task| run(strips(task), 0, true));
            } else {
                threads.for_each(self.pieces - 1, &|piece| run(0..1, piece, false));
                // If the first sweep was stopped, no task of the second starts.
                threads.for_each(self.pieces, &|piece| run(0..1, piece, true));
            }
        });
    }

    /// The positions in the input and the output where a strip starts, and its number of lines.
    fn locate(&self, strip: usize) -> ([isize; 2], usize) {
        let per_axis = self.across.extent.div_ceil(STRIP);
        let (mut rest, first) = (strip / per_axis, strip % per_axis * STRIP);
        let mut at = self
            .across
            .moved(self.operands.map(|(offset, _)| offset), first);
        for axis in self.outer.iter().rev() {
            at = axis.moved(at, rest % axis.extent);
            rest /= axis.extent;
        }
        (at, STRIP.min(self.across.extent - first))
    }

    /// Whether to step all the lines of a strip together, rather than finish each in turn.
    fn is_side_by_side(&self) -> bool {
        // With fewer lines, each total is read back before its last store has settled.
        self.across.extent >= 4 && self.across.distance() < self.along.distance()
    }
}

impl Axis {
    fn moved(self, at: [isize; 2], steps: usize) -> [isize; 2] {
        let moved =
            |side: usize| at[side].wrapping_add(self.strides[side].wrapping_mul(steps as _));
        [moved(0), moved(1)]
    }

    fn distance(self) -> usize {
        (self.strides[0].unsigned_abs()).saturating_add(self.strides[1].unsigned_abs())
    }
}

/// Removes the axis for strips to lie across, merged with any axes that continue it.
fn take_across(along: Axis, outer: &mut Vec<Axis>) -> Axis {
    let nearest = (0..outer.len()).min_by_key(|&axis| outer[axis].distance());
    // Long lines that are denser than any other axis make strips of one, and so more tasks.
    let Some(nearest) = nearest
        .filter(|&axis| outer[axis].distance() < along.distance() || along.extent < STRIP / 4)
    else {
        return Axis {
            extent: 1,
            strides: [0; 2],
        };
    };
    let mut across = outer.remove(nearest);
    while let Some(next) =
        (outer.iter()).position(|a| a.strides == across.moved([0; 2], across.extent))
    {
        across.extent = across.extent.saturating_mul(outer.remove(next).extent);
    }
    across
}

/// # Safety
///
/// The task's operands must hold `T` and cover the scan's reaches. If it writes, the totals of all
/// earlier pieces must be there.
unsafe fn scan<T: Copy, R: Rule<T>>(scan: &Scan, task: &Task<'_>) {
    let (input, output) = (
        task.input.cast::<T>(),
        task.output.map(<*mut u8>::cast::<T>),
    );
    let steps = part_range(scan.along.extent, scan.pieces, task.piece);
    let (along, across) = (scan.along, scan.across);
    let take = |total: &mut R::Total, at: [isize; 2]| {
        // SAFETY: `at` is the position of an element of this task in each operand.
        unsafe {
            *total = R::merge(*total, R::widen(input.offset(at[0]).read()));
            if let Some(output) = output {
                output.offset(at[1]).write(R::narrow(*total));
            }
        }
    };
    let mut room = [std::mem::MaybeUninit::<R::Total>::uninit(); STRIP];
    for strip in task.strips.clone() {
        let (start, lines) = scan.locate(strip);
        let shared = |piece: usize, line: usize| {
            (task.totals.cast::<R::Total>()).wrapping_add(piece * lines + line)
        };
        let earlier = if output.is_some() { task.piece } else { 0 };
        for (line, total) in room[..lines].iter_mut().enumerate() {
            let total = total.write(R::IDENTITY);
            for piece in 0..earlier {
                // SAFETY: the caller promises the earlier pieces' totals.
                *total = R::merge(*total, unsafe { shared(piece, line).read() });
                keep_rolled();
            }
        }
        // SAFETY: the loop above wrote each of these.
        let totals: &mut [R::Total] =
            unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), lines) };

        let stretch = POLLED_ELEMENTS / lines;
        for first in steps.clone().step_by(stretch) {
            if task.threads.stopped() {
                return;
            }
            let steps = first..steps.end.min(first + stretch);
            if scan.is_side_by_side() {
                for step in steps.clone() {
                    let start = along.moved(start, step);
                    for (line, total) in totals.iter_mut().enumerate() {
                        take(total, across.moved(start, line));
                    }
                }
            } else {
                for (line, slot) in totals.iter_mut().enumerate() {
                    let (start, mut total) = (across.moved(start, line), *slot);
                    for step in steps.clone() {
                        take(&mut total, along.moved(start, step));
                    }
                    *slot = total;
                }
            }
        }
        if output.is_none() {
            // SAFETY: `run` made room for every piece that it totals.
            unsafe { shared(task.piece, 0).copy_from_nonoverlapping(totals.as_ptr(), lines) };
        }
    }
}

//! Fused broadcasts and reductions, run as a loop over cache-sized tiles.
//!
//! Planning goes `check`, `lower`, `tiling`, `schedule`, `compile`, and gives a `program` of calls
//! to precompiled tile kernels. This module shares that program's tiles between `worker`s.

mod check;
mod compile;
mod draft;
mod graph;
mod lower;
mod place;
mod program;
mod registers;
mod schedule;
mod spec;
mod tiling;
mod traffic;
mod worker;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

pub(crate) use check::is_one_to_one;
use graph::Source;
use program::{Program, Stream};
pub use spec::{Access, Fault, Region, RegionAxis, Store, Value};
use worker::{NO_FAULT, Part};

use crate::operand::Shared;
use crate::scratch::with_scratch;
use crate::threads::part_range;
use crate::{Input, Level, Output, Threads};

/// The least work in a task, in bytes read or written by kernels: about 10 µs, which is what it
/// costs to wake a thread.
const TASK_BYTES: usize = 512 << 10;
/// Enough tasks to balance a few dozen threads.
const MOST_TASKS: usize = 128;
/// About the fewest terms for each total in a piece of a row, so that merging the pieces, which one
/// thread does, is a small part of the work.
const PIECE_TERMS: usize = 256;
/// The rows over which a task should spread the cost of packing a panel.
const PANEL_ROWS: usize = 256;

/// A planned [`Region`].
#[derive(Debug)]
pub struct RegionKernel {
    program: Program,
    is_small: bool,
    /// The tiles of the kept axes.
    tiles: usize,
    /// How many tasks those are shared between.
    tasks: usize,
    /// How many pieces each row is cut into. This affects rounding, so only the shape decides it.
    pieces: usize,
}

#[allow(unsafe_code)]
impl RegionKernel {
    /// # Panics
    ///
    /// If the region is ill typed, if a store lets two points share a position, or if there are
    /// more than `usize::MAX` points.
    pub fn new(region: &Region, level: Level) -> Self {
        check::check(region);
        let graph = lower::lower(region);
        let program = compile::compile(&graph, level);

        let points: usize = graph.axes.iter().map(|axis| axis.extent).product();
        let bytes: usize = graph.nodes.iter().map(|node| node.dtype.size()).sum();
        // A term of an outer reduction takes about as long as a byte of any other step.
        let work = points.saturating_mul(bytes + graph.depth - 1);
        let mut tasks = (work / TASK_BYTES).clamp(1, MOST_TASKS);
        let (tiles, row_tiles) = (
            program.trips(program.kept()),
            program.trips(program.reduced()),
        );
        let [rows, cols, ..] = program.spans;
        if graph.depth > 1 {
            tasks = tasks.min((tiles.saturating_mul(rows) / PANEL_ROWS).max(4));
        }
        let row_bytes = row_tiles
            .saturating_mul(rows * cols)
            .saturating_mul(size_of::<f32>());
        let most_pieces = row_tiles.min(row_bytes / PIECE_TERMS / program.partial_bytes.max(1));
        let pieces = (tasks / 2 / tiles).min(most_pieces).max(1);
        Self {
            is_small: worker::is_small(&program),
            program,
            tiles,
            tasks: tasks.min(tiles),
            pieces,
        }
    }

    /// Writes every element that a store addresses, unless `threads` have
    /// [`stopped`](Threads::stopped).
    ///
    /// # Errors
    ///
    /// The first value whose integer arithmetic faults at some point. Values that no store needs
    /// are not computed.
    ///
    /// # Panics
    ///
    /// If an operand is missing, has another element type, or does not cover its accesses.
    pub fn run(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: &Threads,
    ) -> Result<(), Fault> {
        let fault = if self.is_small {
            // SAFETY: `first_tile` checks each operand.
            unsafe {
                worker::work_once(&self.program, |stream| first_tile(stream, inputs, outputs))
            }
        } else {
            self.run_tiles(inputs, outputs, threads)
        };
        match fault {
            NO_FAULT => Ok(()),
            value => Err(Fault { value }),
        }
    }

    #[inline(never)]
    fn run_tiles(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        threads: &Threads,
    ) -> usize {
        let program = &self.program;
        let mut start = |streams: &mut [*mut u8]| {
            for (first, stream) in streams.iter_mut().zip(&program.streams) {
                *first = first_tile(stream, inputs, outputs);
            }
        };
        if self.pieces == 1 && (self.tasks == 1 || threads.count() == 1) {
            // SAFETY: `first_tile` checks each operand, and this is the only worker.
            unsafe { worker::work(program, 0..self.tiles, Part::Whole, threads, &mut start) }
        } else {
            self.run_tasks(&mut start, threads)
        }
    }

    fn run_tasks(&self, start: &mut dyn FnMut(&mut [*mut u8]), threads: &Threads) -> usize {
        let (program, streams) = (&self.program, self.program.streams.len());
        let slots = if self.pieces > 1 {
            self.tiles * self.pieces
        } else {
            0
        };
        let partial_bytes = slots * program.partial_bytes;
        with_scratch(partial_bytes + streams * size_of::<*mut u8>(), |partials| {
            // SAFETY: the array follows the partial results, whose sizes are multiples of 64, and
            // it is zeroed first.
            let firsts = unsafe {
                let firsts = partials.add(partial_bytes).cast::<*mut u8>();
                firsts.write_bytes(0, streams);
                slice::from_raw_parts_mut(firsts, streams)
            };
            start(firsts);
            let (firsts, partials) = (Shared(&*firsts), Shared(partials));
            let fault = AtomicUsize::new(NO_FAULT);
            let work = |tiles, part| {
                let mut start = |streams: &mut [*mut u8]| streams.copy_from_slice(firsts.get());
                // SAFETY: `start` checked the operands. Tasks differ in their tiles or their piece,
                // so in what they store, and `for_each` ends one pass before the next begins.
                let least = unsafe { worker::work(program, tiles, part, threads, &mut start) };
                if least != NO_FAULT {
                    fault.fetch_min(least, Ordering::Relaxed);
                }
            };
            if self.pieces == 1 {
                threads.for_each(self.tasks, &|task| {
                    work(part_range(self.tiles, self.tasks, task), Part::Whole);
                });
                return fault.into_inner();
            }
            let part = |pass, piece| Part::Piece {
                pass,
                piece,
                pieces: self.pieces,
                partials: partials.get(),
            };
            for pass in 0..program.passes.len() {
                threads.for_each(slots, &|task| {
                    let tile = task % self.tiles;
                    work(tile..tile + 1, part(pass, task / self.tiles));
                });
                if threads.stopped() {
                    // Some partial results may be unwritten.
                    return fault.into_inner();
                }
            }
            work(0..self.tiles, part(program.passes.len(), 0));
            fault.into_inner()
        })
    }
}

/// Checks that a stream's operand covers it, and gives the address of its first element.
#[inline(always)]
fn first_tile(stream: &Stream, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> *mut u8 {
    let origin = match stream.source {
        Source::Input(input) => inputs[input].checked(stream.dtype, stream.reach).cast_mut(),
        Source::Output(output) => outputs[output].checked(stream.dtype, stream.reach),
        Source::Position => ptr::null_mut(),
    };
    origin.wrapping_offset(stream.offset)
}

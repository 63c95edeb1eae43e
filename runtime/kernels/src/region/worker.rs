//! Runs a program over some of its tiles, on one thread.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use super::program::{
    CONSTANTS, FIRST_STREAM, Pass, Program, SCRATCH, SPANS, Span, Step, Stream, Total, Work,
};
use crate::Threads;
use crate::scratch::with_scratch;
use crate::threads::part_range;
use crate::tile::{Call, Strides, Tile};

/// The fault of a run that has none. It is greater than any real one.
pub(super) const NO_FAULT: usize = usize::MAX;

/// Scratch that fits here comes from the stack. It is under a page, so it needs no stack probe.
#[repr(align(64))]
struct SmallScratch([MaybeUninit<u8>; 3072]);

/// The most streams of a program that runs without a worker.
const SMALL_STREAMS: usize = 10;

/// Which part of its rows' work a worker does.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Whole,
    /// One pass over one of a row's `pieces`, taking the totals of earlier passes from `partials`.
    ///
    /// The pass after the last stands for the stores that are in no pass.
    Piece {
        pass: usize,
        piece: usize,
        pieces: usize,
        /// `Program::partial_bytes` for each piece of each kept tile.
        partials: *mut u8,
    },
}

/// Does `part` of the kept tiles `tiles`, and returns the least value that faulted.
///
/// # Safety
///
/// `start` must set each stream to the first tile of an operand that covers its reach. No other
/// thread may be doing the same part of the same tiles, and all earlier passes must be over.
pub(super) unsafe fn work(
    program: &Program,
    tiles: Range<usize>,
    part: Part,
    threads: &Threads,
    start: &mut dyn FnMut(&mut [*mut u8]),
) -> usize {
    let (bases, loops) = (FIRST_STREAM + program.streams.len(), program.loops.len());
    let bytes = program.scratch_bytes + (bases + loops) * size_of::<usize>();
    let mut work_in = |scratch: *mut u8| {
        // SAFETY: `bytes` has room for both arrays, at an offset that is a multiple of 64. They
        // are zeroed first, which is valid for both.
        let (bases, counters) = unsafe {
            let first = scratch.add(program.scratch_bytes).cast::<*mut u8>();
            first.write_bytes(0, bases + loops);
            let counters = slice::from_raw_parts_mut(first.add(bases).cast(), loops);
            (slice::from_raw_parts_mut(first, bases), counters)
        };
        bases[SCRATCH] = scratch;
        bases[CONSTANTS] = program.constants.as_ptr().cast_mut().cast();
        start(&mut bases[FIRST_STREAM..]);
        let mut worker = Worker {
            program,
            bases,
            counters,
            spans: program.spans,
            fault: NO_FAULT,
            threads,
            until_poll: program.poll_interval,
        };
        let _ = worker.run(tiles.clone(), part);
        if program.streams_stores {
            crate::simd::fence();
        }
        worker.fault
    };
    if bytes <= size_of::<SmallScratch>() {
        let mut scratch = SmallScratch([MaybeUninit::uninit(); 3072]);
        work_in(scratch.0.as_mut_ptr().cast())
    } else {
        with_scratch(bytes, work_in)
    }
}

/// Whether [`work_once`] can run a program.
pub(super) fn is_small(program: &Program) -> bool {
    program.loops.is_empty()
        && program.scratch_bytes <= size_of::<SmallScratch>()
        && program.streams.len() <= SMALL_STREAMS
        && !program.streams_stores
}

/// Runs a program that [`is_small`], with the least ado.
///
/// # Safety
///
/// `first_tile` must give the first tile of an operand that covers the stream's reach.
#[inline(always)]
pub(super) unsafe fn work_once(
    program: &Program,
    mut first_tile: impl FnMut(&Stream) -> *mut u8,
) -> usize {
    let mut scratch = MaybeUninit::<SmallScratch>::uninit();
    let mut bases = [ptr::null_mut(); FIRST_STREAM + SMALL_STREAMS];
    bases[SCRATCH] = scratch.as_mut_ptr().cast();
    bases[CONSTANTS] = program.constants.as_ptr().cast_mut().cast();
    for (base, stream) in bases[FIRST_STREAM..].iter_mut().zip(&program.streams) {
        *base = first_tile(stream);
    }
    let mut fault = NO_FAULT;
    for step in &program.steps {
        // SAFETY: there is just one tile, which is whole.
        fault = fault.min(unsafe { run(step, &bases, &program.spans) });
    }
    fault
}

/// Runs a step, and returns the value that faulted.
///
/// # Safety
///
/// The bases and spans must be those of one tile of checked operands, and the steps that this one
/// depends on must have run.
#[inline(always)]
unsafe fn run(step: &Step, bases: &[*mut u8], spans: &[usize; SPANS]) -> usize {
    let (rows, cols) = (spans[step.shape[0] as usize], spans[step.shape[1] as usize]);
    // SAFETY: the step was compiled for these types and strides, at a level that the CPU has. Its
    // tiles lie in the operands or in registers that were written first. Its results are registers
    // apart from its operands', or outputs, which only a chain reads too.
    unsafe {
        match &step.work {
            Work::Chain(chain) => chain.run(bases, rows, cols),
            Work::Kernel(kernel, tiles) => {
                let depth = spans[Span::Depth as usize];
                if kernel(&Call {
                    bases,
                    tiles,
                    rows,
                    cols,
                    depth,
                }) {
                    return step.origin;
                }
            }
        }
    }
    NO_FAULT
}

/// Only [`work`] makes one, so its bases always address the operands' current tiles.
struct Worker<'a> {
    program: &'a Program,
    bases: &'a mut [*mut u8],
    /// The current iteration of each loop.
    counters: &'a mut [usize],
    /// The current length of each [`Span`].
    spans: [usize; SPANS],
    fault: usize,
    threads: &'a Threads,
    /// The tiles left until the next look at the stop.
    until_poll: usize,
}

/// The run was given up, so totals may be unwritten.
struct Stopped;

impl Worker<'_> {
    fn run(&mut self, tiles: Range<usize>, part: Part) -> Result<(), Stopped> {
        let program = self.program;
        let stores = match part {
            Part::Whole => true,
            Part::Piece { pass, .. } => pass == program.passes.len(),
        };
        let last_entry = program.entries[program.kept_loops + 1];
        if tiles.start > 0 {
            self.seek(program.kept(), tiles.start);
        }
        let mut depth = 0;
        for tile in tiles.clone() {
            if tile > tiles.start {
                depth = self.advance(program.kept())? + 1;
            }
            self.steps(program.entries[depth]..last_entry, stores);
            if !program.passes.is_empty() {
                self.passes(tile, part, stores)?;
            }
        }
        Ok(())
    }

    fn passes(&mut self, tile: usize, part: Part, stores: bool) -> Result<(), Stopped> {
        let program = self.program;
        let row_tiles = program.trips(program.reduced());
        for (position, current) in program.passes.iter().enumerate() {
            match part {
                Part::Whole => self.sweep(current, 0..row_tiles)?,
                Part::Piece {
                    pass,
                    piece,
                    pieces,
                    partials,
                } => {
                    let shared = |total: &Total, piece: usize| {
                        let offset = (tile * pieces + piece) * program.partial_bytes;
                        partials.wrapping_add(offset + total.shared)
                    };
                    if position == pass {
                        self.sweep(current, part_range(row_tiles, pieces, piece))?;
                        for total in &current.totals {
                            self.copy(total, shared(total, piece), self.slot(total, Total::RESULT));
                        }
                        return Ok(());
                    }
                    for total in &current.totals {
                        for piece in 0..pieces {
                            self.copy(
                                total,
                                self.slot(total, Total::PARTIAL),
                                shared(total, piece),
                            );
                            self.take(total, piece);
                        }
                        self.finish(total, pieces);
                    }
                }
            }
            self.steps(current.after.clone(), stores);
        }
        Ok(())
    }

    /// Runs a pass over some of a row's tiles, and leaves the totals of those in their results.
    fn sweep(&mut self, pass: &Pass, tiles: Range<usize>) -> Result<(), Stopped> {
        let loops = self.program.reduced();
        self.seek(loops.clone(), tiles.start);
        for taken in 0..tiles.len() {
            if taken > 0 {
                self.advance(loops.clone())?;
            }
            self.steps(pass.body.clone(), true);
            for total in &pass.totals {
                self.take(total, taken);
            }
        }
        self.seek(loops, 0);
        for total in &pass.totals {
            self.finish(total, tiles.len());
        }
        Ok(())
    }

    #[inline(always)]
    fn steps(&mut self, steps: Range<usize>, stores: bool) {
        for step in &self.program.steps[steps] {
            if stores || !step.stores {
                // SAFETY: the bases and spans are those of the current tile.
                self.fault = self
                    .fault
                    .min(unsafe { run(step, self.bases, &self.spans) });
            }
        }
    }

    /// Moves `loops` to their tile number `tile`.
    fn seek(&mut self, loops: Range<usize>, mut tile: usize) {
        for position in loops.rev() {
            let trips = self.program.loops[position].trips;
            self.set_counter(position, tile % trips);
            tile /= trips;
        }
    }

    /// Moves `loops` to their next tile, and returns the outermost that advanced.
    fn advance(&mut self, loops: Range<usize>) -> Result<usize, Stopped> {
        self.until_poll -= 1;
        if self.until_poll == 0 {
            self.until_poll = self.program.poll_interval;
            if self.threads.stopped() {
                return Err(Stopped);
            }
        }
        let mut position = loops.end - 1;
        while self.counters[position] + 1 == self.program.loops[position].trips {
            self.set_counter(position, 0);
            position -= 1;
        }
        self.set_counter(position, self.counters[position] + 1);
        Ok(position)
    }

    fn set_counter(&mut self, position: usize, counter: usize) {
        let each = &self.program.loops[position];
        let steps = counter.wrapping_sub(self.counters[position]) as isize;
        self.counters[position] = counter;
        for (base, bytes) in self.bases[FIRST_STREAM..].iter_mut().zip(&each.moves) {
            *base = base.wrapping_offset(bytes.wrapping_mul(steps));
        }
        if let Some((side, last)) = each.edge {
            let is_last = counter + 1 == each.trips;
            self.spans[side] = if is_last {
                last
            } else {
                self.program.spans[side]
            };
            self.spans[Span::Area as usize] = self.spans[0] * self.spans[1];
        }
    }

    /// Adds the partial result to the `taken` before it, as 1 is added to a binary counter.
    fn take(&self, total: &Total, taken: usize) {
        let carries = taken.trailing_ones() as usize;
        let into = self.slot(total, Total::LEVELS + carries);
        self.merge(
            total,
            (1 << carries) - 1,
            self.slot(total, Total::PARTIAL),
            into,
        );
    }

    /// Merges the levels that hold the `taken` partial results.
    fn finish(&self, total: &Total, taken: usize) {
        let lowest = self.slot(total, Total::LEVELS + taken.trailing_zeros() as usize);
        let into = self.slot(total, Total::RESULT);
        self.merge(total, taken & (taken - 1), lowest, into);
    }

    /// Merges `from` with each level in the set `levels`, lowest first.
    fn merge(&self, total: &Total, mut levels: usize, mut from: *mut u8, into: *mut u8) {
        if levels == 0 {
            return self.copy(total, into, from);
        }
        let mut spare = 0;
        while levels != 0 {
            let level = self.slot(total, Total::LEVELS + levels.trailing_zeros() as usize);
            levels &= levels - 1;
            spare ^= 1;
            let to = match levels {
                0 => into,
                _ => self.slot(total, Total::SPARE + spare),
            };
            let tile = |base: usize, row: isize| Tile {
                base,
                offset: 0,
                strides: Strides {
                    row,
                    col: total.element_bytes as isize,
                },
            };
            let rows = tile(1, from.addr().wrapping_sub(level.addr()) as isize);
            let call = Call {
                bases: &[to, level],
                tiles: &[tile(0, 0), rows, rows, rows],
                rows: 2,
                cols: self.spans[total.len as usize],
                depth: 1,
            };
            // SAFETY: these are three different slots of this total, and the two read are full.
            unsafe { (total.merge)(&call) };
            from = to;
        }
    }

    fn copy(&self, total: &Total, to: *mut u8, from: *mut u8) {
        let bytes = self.spans[total.len as usize] * total.element_bytes;
        // SAFETY: these are two different slots of this total, in scratch or among the partials.
        unsafe { ptr::copy_nonoverlapping(from, to, bytes) }
    }

    fn slot(&self, total: &Total, slot: usize) -> *mut u8 {
        self.bases[SCRATCH].wrapping_add(total.slots + slot * total.slot_bytes)
    }
}

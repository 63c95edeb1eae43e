//! The driver for products with a short sum and little to reuse: single small ones, batches of
//! them, and a small matrix applied to a large tensor.
//!
//! Nothing is packed. The result is cut into boxes, and each shape of box is a list of patches for
//! the microkernel that suits it. A large result is put together in L1 and streamed to memory.

#![allow(unsafe_code)]

use std::ops::Range;

use eingraph_ir::sort_by_key;

use super::axes::{A, Axis, B, C, Nest, Pointers, points, volume};
use super::lookahead::lines;
use super::microkernel::{Kernels, Lookahead, Run};
use super::patches::{Fit, Patches};
use super::tiling::{Locality, Tiling};
use crate::Level;
use crate::cache::{BYTES_PER_CYCLE, LINE};
use crate::simd::{Aligned, fence};
use crate::threads::{Threads, part_range};
use crate::tile::{self, Call, Strides, Tile};

/// The longest sum. Past it, the larger tiles of the blocked driver repay their packing.
const MAX_TERMS: f64 = 64.0;

/// The most bytes of the result in a box. Two boxes and their operands should fit in L1.
const MAX_BOX: usize = 8 << 10;

/// A result of this many bytes leaves the caches before it is read, so it is streamed past them.
const STREAMED_BYTES: f64 = (16 << 20) as f64;

/// Shorter runs of streamed stores leave too many lines half written.
const STREAMED_RUN: usize = 8 * LINE;

/// The bytes streamed at a time, and the cache lines moved between chunks of arithmetic. Halving or
/// doubling either slowed batches of 4 × 4 to 32 × 32 matrices by up to 10%.
const STREAMED_PIECE: usize = 2048;
const CHUNK_LINES: usize = 48;

/// How a nest would be cut, before any table is built.
#[derive(Debug)]
pub(super) struct Boxes {
    nest: Nest,
    swap: bool,
    block: Vec<Axis>,
    streams: bool,
    pub cycles: f64,
}

impl Boxes {
    /// `None` if the nest does not suit this driver.
    pub fn new(nest: &Nest, swap: bool, kernels: &Kernels) -> Option<Self> {
        let (terms, footprints) = (volume(&nest.summed), nest.footprints());
        if terms > MAX_TERMS || [A, B].iter().any(|&operand| crowds_a_set(nest, operand)) {
            return None;
        }
        let mut nest = nest.clone();
        let locality = Locality::new(footprints, nest.size).with_reuse();
        sort_by_key(&mut nest.kept, |axis| {
            match axis.strides[C] == kernels.size as isize {
                true => 0,
                false => locality.distance(axis),
            }
        });
        let block = locality.block(&nest.kept, MAX_BOX / nest.size, 2 * kernels.lanes());
        let shape = in_result_order(&block);
        let fit = Fit::new(&shape, terms, kernels)?;
        let boxes = nest
            .kept
            .iter()
            .zip(&block)
            .map(|(axis, part)| axis.extent as f64 / part.extent as f64);
        let streams =
            footprints[C] >= STREAMED_BYTES && run_of(&shape, nest.size).1 >= STREAMED_RUN;
        let arithmetic = boxes.product::<f64>() * fit.cycles;
        // A streamed result is not read before it is written, which pays unless arithmetic hides it.
        // The count then stands for the part of the arithmetic that the traffic does not hide.
        let moving = footprints.iter().sum::<f64>() / BYTES_PER_CYCLE;
        let cycles = if streams && arithmetic < 1.5 * moving {
            arithmetic / 3.0
        } else {
            arithmetic
        };
        Some(Self {
            nest,
            swap,
            block,
            streams,
            cycles,
        })
    }
}

/// Whether more terms fall in one set of the L1 cache than it has ways, so that they are lost
/// before another patch can use them.
fn crowds_a_set(nest: &Nest, operand: usize) -> bool {
    let strides = nest
        .summed
        .iter()
        .map(|axis| (axis.extent, axis.strides[operand]));
    let in_set = strides
        .filter(|&(_, stride)| stride != 0)
        .map(|(extent, stride)| (extent >> 12_u32.saturating_sub(stride.trailing_zeros())).max(1));
    in_set.product::<usize>() > 12
}

fn in_result_order(block: &[Axis]) -> Vec<Axis> {
    let mut shape = block.to_vec();
    shape.retain(|axis| axis.extent > 1);
    sort_by_key(&mut shape, |axis| axis.strides[C] as usize);
    shape
}

/// How many of the first axes of `shape` are contiguous in the result, and their bytes.
fn run_of(shape: &[Axis], size: usize) -> (usize, usize) {
    let (mut count, mut bytes) = (0, size);
    while let Some(axis) = shape.get(count)
        && axis.strides[C] == bytes as isize
    {
        (count, bytes) = (count + 1, bytes * axis.extent);
    }
    (count, bytes)
}

/// A shape of box.
#[derive(Debug)]
struct Shape {
    patches: Patches,
    /// How many patches make a chunk, between which memory is attended to, and how many chunks.
    chunk: usize,
    chunks: usize,
    /// If the result is streamed, the copies that take the box from its stage.
    copies: Vec<Run>,
}

#[derive(Debug)]
pub(super) struct Direct {
    swap: bool,
    boxes: Tiling<Shape>,
    stream: Option<tile::Kernel>,
    /// The cache lines of a box in each operand that is worth prefetching.
    lines: [Vec<isize>; 2],
}

impl Direct {
    pub fn new(plan: &Boxes, kernels: &Kernels, level: Level) -> Self {
        let Boxes { nest, block, .. } = plan;
        let stream = tile::stream(level).filter(|_| plan.streams);
        let footprints = nest.footprints();
        let lines = [A, B].map(|operand| match level.caches().is_far(footprints[operand]) {
            true => lines(&[block, &nest.summed], operand, nest.size),
            false => Vec::new(),
        });
        let boxes = Tiling::new(&nest.kept, block, |shape| {
            let mut shape = in_result_order(shape);
            let copies = stream.map_or(Vec::new(), |_| stage(&mut shape, nest.size));
            let fit = Fit::new(&shape, volume(&nest.summed), kernels);
            let patches =
                fit.expect("single elements fit any box")
                    .build(&shape, &nest.summed, kernels);
            let traffic = lines
                .iter()
                .map(Vec::len)
                .chain(copies.iter().map(|copy| copy.bytes / LINE));
            let chunk = patches
                .list
                .len()
                .div_ceil(traffic.sum::<usize>() / CHUNK_LINES + 1);
            Shape {
                chunks: patches.list.len().div_ceil(chunk),
                chunk,
                patches,
                copies,
            }
        });
        Self {
            swap: plan.swap,
            boxes,
            stream,
            lines,
        }
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    #[inline]
    pub unsafe fn run(&self, at: Pointers, threads: &Threads, tasks: usize) {
        let (at, len) = (at.swapped_if(self.swap), self.boxes.len());
        // SAFETY: the caller vouches for the operands, and tasks write disjoint elements.
        unsafe {
            if let Some(Shape { patches, .. }) = self.boxes.only() {
                return patches.multiply(&patches.list, at);
            }
            let tasks = tasks.min(len);
            threads.for_each(tasks, &|task| {
                self.work(at, part_range(len, tasks, task), threads)
            });
        }
    }

    /// While a box is multiplied, the next is prefetched and the last is streamed out.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and no other thread may have these boxes.
    unsafe fn work(&self, origin: Pointers, boxes: Range<usize>, threads: &Threads) {
        let mut stages = Aligned::<{ 2 * MAX_BOX }>::new();
        let stages = stages.as_mut_ptr();
        let mut staged = Staged {
            copies: &[],
            from: stages,
            to: origin.c,
        };
        let mut next = self.boxes.block(boxes.start);
        for index in boxes.take_while(|index| index % 64 != 0 || !threads.stopped()) {
            let (mut at, shape) = (origin + next.0, next.1);
            next = self.boxes.block((index + 1).min(self.boxes.len() - 1));
            let to = origin + next.0;
            let lookahead = |operand: usize, at: *const u8, to: *const u8| {
                let lines = if to == at {
                    &[][..]
                } else {
                    &self.lines[operand]
                };
                (
                    Lookahead::new(to, lines),
                    lines.len().div_ceil(shape.chunks),
                )
            };
            let mut coming = [lookahead(A, at.a, to.a), lookahead(B, at.b, to.b)];
            let (result, copies) = (at.c, staged.copies.len().div_ceil(shape.chunks));
            if self.stream.is_some() {
                at.c = stages.wrapping_add(index % 2 * MAX_BOX);
            }
            for chunk in shape.patches.list.chunks(shape.chunk) {
                for (lines, count) in &mut coming {
                    lines.take(*count).prefetch::<1>();
                }
                // SAFETY: `stage` checked that the box fits, and the caller vouches for the operands.
                unsafe {
                    self.stream_out(&mut staged, copies);
                    shape.patches.multiply(chunk, at);
                }
            }
            staged = Staged {
                copies: &shape.copies,
                from: at.c,
                to: result,
            };
        }
        if self.stream.is_some() {
            // SAFETY: as above.
            unsafe { self.stream_out(&mut staged, usize::MAX) };
            fence();
        }
    }

    /// Makes the next `count` copies, or as many as are left.
    ///
    /// # Safety
    ///
    /// The box must be whole in its stage, and its place in the result writable.
    #[inline]
    unsafe fn stream_out(&self, staged: &mut Staged<'_>, count: usize) {
        let Some(stream) = self.stream else { return };
        let copies;
        (copies, staged.copies) = staged.copies.split_at(count.min(staged.copies.len()));
        for copy in copies {
            // SAFETY: the box has been computed into the stage, and lies within the result.
            unsafe {
                let (to, from) = (staged.to.offset(copy.to), staged.from.offset(copy.from));
                stream(&Call {
                    bases: &[to, from],
                    tiles: &COPY,
                    rows: 1,
                    cols: copy.bytes,
                    depth: 1,
                });
            }
        }
    }
}

/// The tiles of a copy of bytes from the second base address to the first.
const COPY: [Tile; 4] = {
    let to = Tile {
        base: 0,
        offset: 0,
        strides: Strides { row: 0, col: 1 },
    };
    let from = Tile { base: 1, ..to };
    [to, from, from, from]
};

/// A box on its way from its stage to the result.
struct Staged<'a> {
    copies: &'a [Run],
    from: *mut u8,
    to: *mut u8,
}

/// Makes `shape` dense in the result, and lists the copies from there to where it was.
fn stage(shape: &mut [Axis], size: usize) -> Vec<Run> {
    let (dense, run) = run_of(shape, size);
    let mut copies = Vec::new();
    for (index, start) in points(&shape[dense..]).into_iter().enumerate() {
        copies.extend((0..run).step_by(STREAMED_PIECE).map(|at| Run {
            from: (index * run + at) as isize,
            to: start[C] + at as isize,
            bytes: STREAMED_PIECE.min(run - at),
        }));
    }
    let mut bytes = size;
    for axis in shape {
        axis.strides[C] = bytes as isize;
        bytes *= axis.extent;
    }
    assert!(
        bytes <= MAX_BOX,
        "a box of {bytes} bytes overruns its stage"
    );
    copies
}

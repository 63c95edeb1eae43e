//! The blocked driver, a GEMM for any strides: BLIS's five loops around the microkernel.
//!
//! Threads take separate rectangles of the result and pack for themselves, so they never wait for
//! each other, and every element's terms are summed in the same order however they share the work.

#![allow(unsafe_code)]

use std::ops::Range;

use super::axes::{A, B, Offsets, Pointers};
use super::blocking::{Blocking, Group};
use super::blocks::{ColumnBlock, Columns, DepthBlock, RowBlock};
use super::lookahead::Lines;
use super::microkernel::{Kernels, Lookahead, MAX_ROWS, MAX_VECTORS, Panel, Rows, Sweep};
use super::prepack::Prepacker;
use super::tiling::Tiling;
use crate::cache::LINE;
use crate::scratch::with_scratch;
use crate::simd::{Aligned, prefetch};
use crate::threads::{Threads, part_range};

/// The most bytes of packed `a` that a thread keeps: about a core's share of the last cache level.
const BAND_BYTES: usize = 4 << 20;

/// The most cache lines prefetched for each step of the sum. With 1, the TCCG cases that mostly
/// read were 3% slower.
const MAX_LINES_PER_STEP: usize = 4;

#[derive(Debug)]
pub(super) struct Blocked {
    kernels: &'static Kernels,
    swap: bool,
    batch: Tiling<Vec<Offsets>>,
    rows: Tiling<RowBlock>,
    columns: Tiling<ColumnBlock>,
    depth: Tiling<DepthBlock>,
    sweep: Sweep,
    /// The room for a packed block of `a` and of `b`; 0 for an operand that is read in place.
    packed_bytes: [usize; 2],
    rows_inside: bool,
    lines: Lines,
    /// As [`Blocking::cycles_in_tasks`] gives them.
    cycles: [f64; 3],
}

/// The blocks that one thread works through.
struct Task<'a> {
    batch: Range<usize>,
    rows: Range<usize>,
    columns: Range<usize>,
    threads: &'a Threads,
}

/// Where the three outer loops stand.
#[derive(Clone, Copy)]
struct Cursor {
    /// The first block of rows in the band.
    band: usize,
    depth: usize,
    column: usize,
    row: usize,
}

impl Cursor {
    /// The next block, from the innermost loop outwards.
    fn next(self, task: &Task, band_len: usize, depths: usize) -> Option<Self> {
        let (row, column) = (self.band, task.columns.start);
        if self.row + 1 < task.rows.end && self.row + 1 - self.band < band_len {
            // Blocks of rows, each of which fits in L2 beside the block of `b`.
            Some(Self {
                row: self.row + 1,
                ..self
            })
        } else if self.column + 1 < task.columns.end {
            // Blocks of columns, whose block of `b` stays in L2.
            Some(Self {
                row,
                column: self.column + 1,
                ..self
            })
        } else if self.depth + 1 < depths {
            // Blocks of the sum, each added to the result.
            Some(Self {
                row,
                column,
                depth: self.depth + 1,
                ..self
            })
        } else {
            // Bands of rows, whose packed blocks of `a` stay in L3.
            let row = self.row + 1;
            (row < task.rows.end).then_some(Self {
                band: row,
                depth: 0,
                column,
                row,
            })
        }
    }
}

impl Blocked {
    pub fn new(plan: &Blocking) -> Self {
        let Group { axes, block } = &plan.rows;
        let rows = Tiling::new(axes, block, |shape| RowBlock::new(shape, plan));
        let columns = plan.column_tiling();
        let packed_bytes = [
            rows.largest(|block| block.packed_bytes),
            columns.largest(|block| block.packed_bytes),
        ];
        Self {
            kernels: plan.kernels,
            swap: plan.swap,
            batch: plan.batch_tiling(),
            depth: plan.depth_tiling(),
            sweep: plan.sweep(),
            packed_bytes,
            rows_inside: plan.rows_inside,
            lines: Lines::new(plan, packed_bytes),
            cycles: plan.cycles_in_tasks(),
            rows,
            columns,
        }
    }

    /// Takes for `b` the blocks that `prepacker` has made of it.
    pub fn reading(mut self, prepacker: &Prepacker) -> Self {
        self.columns.line_up(B, prepacker.pitches[0]);
        self.depth.line_up(B, prepacker.pitches[1]);
        self.packed_bytes[B] = 0;
        self
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    pub unsafe fn run(&self, at: Pointers, threads: &Threads, tasks: usize) {
        let at = at.swapped_if(self.swap);
        if tasks == 1 {
            let task = Task {
                batch: 0..self.batch.len(),
                rows: 0..self.rows.len(),
                columns: 0..self.columns.len(),
                threads,
            };
            // SAFETY: the caller vouches for the operands.
            return unsafe { self.work(at, &task) };
        }
        let [batches, down, across] = self.partition(threads.count(), tasks);
        threads.for_each(batches * down * across, &|task| {
            let task = Task {
                batch: part_range(self.batch.len(), batches, task / (down * across)),
                rows: part_range(self.rows.len(), down, task / across % down),
                columns: part_range(self.columns.len(), across, task % across),
                threads,
            };
            // SAFETY: the caller vouches for the operands, and tasks write disjoint elements.
            unsafe { self.work(at, &task) };
        });
    }

    /// Into how many parts to cut the batch, the rows and the columns, for `tasks` at most.
    ///
    /// Smaller tasks even out the threads' loads, but each packs again what its neighbours pack.
    fn partition(&self, threads: usize, tasks: usize) -> [usize; 3] {
        let batches = self.batch.len().min(tasks);
        let [multiply, pack_a, pack_b] = self.cycles;
        let largest = |len: usize, parts: usize| len.div_ceil(parts) as f64 / len as f64;
        let imbalance = self.kernels.blocks.imbalance;
        let mut best = (f64::MAX, [batches, 1, 1]);
        for down in 1..=self.rows.len().min(tasks / batches) {
            let height = largest(self.rows.len(), down);
            for across in 1..=self.columns.len().min(tasks / batches / down) {
                let width = largest(self.columns.len(), across);
                let task = multiply * height * width + pack_a * height + pack_b * width;
                let cycles =
                    task * ((batches * down * across).div_ceil(threads) as f64 + imbalance);
                if cycles < best.0 {
                    best = (cycles, [batches, down, across]);
                }
            }
        }
        best.1
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), and no other thread may have the task's blocks.
    unsafe fn work(&self, at: Pointers, task: &Task) {
        let [a_bytes, b_bytes] = self.packed_bytes;
        // A packed block of `a` is kept only if another block of columns will want it.
        let (band_len, kept) = match a_bytes > 0 && task.columns.len() > 1 {
            true => ((BAND_BYTES / a_bytes).clamp(1, task.rows.len()), a_bytes),
            false => (usize::MAX, 0),
        };
        with_scratch(b_bytes + a_bytes + (band_len - 1) * kept, |scratch| {
            let blocks = task.batch.clone().take_while(|_| !task.threads.stopped());
            let products = blocks.flat_map(|index| {
                let (corner, points) = self.batch.block(index);
                points.iter().map(move |&point| at + corner + point)
            });
            let mut products = products.peekable();
            while let Some(at) = products.next() {
                let origins = (at, products.peek().copied());
                // SAFETY: the scratch is as `product` asks; the caller vouches for the operands.
                unsafe { self.product(origins, task, scratch, band_len, kept) };
            }
        });
    }

    /// The three outer loops. `scratch` has room for a block of `b`, and then for `band_len` blocks
    /// of `a` that start `kept` bytes apart. The last block prefetches the `following` product.
    ///
    /// # Safety
    ///
    /// As for [`work`](Self::work), and `scratch` must have that room and be this thread's alone.
    unsafe fn product(
        &self,
        (origin, following): (Pointers, Option<Pointers>),
        task: &Task,
        scratch: *mut u8,
        band_len: usize,
        kept: usize,
    ) {
        let [a_bytes, b_bytes] = self.packed_bytes;
        let locate = |cursor: Cursor| {
            let (down, rows) = self.rows.block(cursor.row);
            let (across, columns) = self.columns.block(cursor.column);
            let (along, depth) = self.depth.block(cursor.depth);
            (cursor, origin + down + across + along, rows, columns, depth)
        };
        let packed_a =
            |cursor: Cursor| scratch.wrapping_add(b_bytes + (cursor.row - cursor.band) * kept);
        let is_packed = |cursor: Cursor| a_bytes > 0 && cursor.column > task.columns.start;
        let (row, column) = (task.rows.start, task.columns.start);
        let following =
            following.map(|at| at + self.rows.block(row).0 + self.columns.block(column).0);
        let mut next = Some(locate(Cursor {
            band: row,
            depth: 0,
            column,
            row,
        }));
        while let Some((cursor, mut at, rows, columns, depth)) = next {
            next = cursor
                .next(task, band_len, self.depth.len())
                .filter(|_| !task.threads.stopped())
                .map(locate);
            let mut coming = [Lookahead::NONE; 2];
            if let Some(to) = next.map(|(_, to, ..)| to).or(following) {
                if let Some((next, ..)) = next.filter(|(next, ..)| is_packed(*next)) {
                    coming[A] = Lookahead::new(packed_a(next), &self.lines.packed_a);
                } else if to.a != at.a {
                    coming[A] = Lookahead::new(to.a, &self.lines.a);
                }
                if to.b != at.b {
                    coming[B] = Lookahead::new(to.b, &self.lines.b);
                }
            }
            let sweep = Sweep {
                steps: depth.len,
                accumulate: cursor.depth > 0,
                ..self.sweep
            };
            // SAFETY: each block is packed, in its own room, when the loops first come to it. The
            // first block of the sum writes the elements that later ones add to.
            unsafe {
                if b_bytes > 0 {
                    if cursor.row == cursor.band {
                        columns
                            .packer
                            .pack(self.kernels, &depth.steps[B], at.b, scratch);
                    }
                    at.b = scratch;
                }
                if a_bytes > 0 {
                    if !is_packed(cursor) {
                        rows.packer
                            .pack(self.kernels, &depth.steps[A], at.a, packed_a(cursor));
                    }
                    at.a = packed_a(cursor);
                }
                self.multiply(&rows.tiles, &columns.panels, &sweep, &at, coming);
            }
        }
    }

    /// The two inner loops, over the tiles of a block. The outer one's operand stays in L1.
    ///
    /// # Safety
    ///
    /// The offsets of the tiles and panels from `at` must land on elements at each step of `sweep`,
    /// and those of the result must be written already if it accumulates.
    unsafe fn multiply(
        &self,
        tiles: &[Rows],
        panels: &[Columns],
        sweep: &Sweep,
        at: &Pointers,
        mut coming: [Lookahead<'_>; 2],
    ) {
        let lines_per_tile = match coming[A].lines.len() + coming[B].lines.len() {
            0 => 0,
            lines => lines
                .div_ceil(tiles.len() * panels.len())
                .min(sweep.steps * MAX_LINES_PER_STEP),
        };
        let (mut outer_len, mut inner_len) = (tiles.len(), panels.len());
        if self.rows_inside {
            std::mem::swap(&mut outer_len, &mut inner_len);
        }
        let (mut outer, mut inner) = (0, 0);
        let order = std::iter::from_fn(move || {
            let (row, column) = if self.rows_inside {
                (inner, outer)
            } else {
                (outer, inner)
            };
            let pair = (outer < outer_len).then(|| (&tiles[row], &panels[column]));
            (outer, inner) = if inner + 1 < inner_len {
                (outer, inner + 1)
            } else {
                (outer + 1, 0)
            };
            pair
        });
        let (mut later, mut wanted) = (order.clone(), self.lines.tiles_of_c);
        for (rows, columns) in order {
            for (rows, columns) in later.by_ref().take(wanted) {
                for row in &rows.c[..rows.len] {
                    for line in &columns.lines {
                        prefetch::<2>(at.c.wrapping_offset(row + line));
                    }
                }
            }
            wanted = wanted.min(1);
            let mut ahead =
                coming[if coming[A].lines.is_empty() { B } else { A }].take(lines_per_tile);
            // The microkernel asks for only one line at each step.
            ahead
                .take(ahead.lines.len().saturating_sub(sweep.steps))
                .prefetch::<2>();
            // SAFETY: the caller vouches for the block.
            unsafe { self.tile(rows, columns, sweep, at, &ahead) };
        }
    }

    /// Computes a tile in place or, if its vectors are not contiguous there, in a buffer first.
    ///
    /// # Safety
    ///
    /// As for [`multiply`](Self::multiply).
    #[inline]
    unsafe fn tile(
        &self,
        rows: &Rows,
        columns: &Columns,
        sweep: &Sweep,
        at: &Pointers,
        ahead: &Lookahead<'_>,
    ) {
        let kernel = self.kernels.tile(rows, columns.vectors);
        if columns.scattered.is_empty() {
            // SAFETY: the caller vouches for the block.
            return unsafe { kernel(rows, &columns.panel, sweep, at, ahead) };
        }
        const PITCH: usize = MAX_VECTORS * LINE;
        let mut buffer = Aligned::<{ MAX_ROWS * PITCH }>::new();
        let (c, vector) = (
            buffer.as_mut_ptr(),
            self.kernels.tiles.vector_bytes as isize,
        );
        let dense_rows = Rows {
            c: std::array::from_fn(|row| (row * PITCH) as isize),
            ..*rows
        };
        let dense_panel = Panel {
            c: [0, vector, 2 * vector],
            whole: true,
            ..columns.panel
        };
        let overwrite = Sweep {
            accumulate: false,
            ..*sweep
        };
        // SAFETY: the buffer holds the largest tile, and the caller vouches for the block.
        unsafe {
            kernel(
                &dense_rows,
                &dense_panel,
                &overwrite,
                &Pointers { c, ..*at },
                ahead,
            );
            (self.kernels.scatter)(
                c,
                PITCH,
                &rows.c[..rows.len],
                &columns.scattered,
                at.c,
                sweep.accumulate,
            );
        }
    }
}

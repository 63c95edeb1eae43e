//! Long sums with small results, cut into parts that threads can share and that round less.
//!
//! The parts become a batch whose products go to a bounded scratch buffer, and those are then
//! added pairwise. The cut depends on the shape alone, so the bits do not depend on the
//! number of threads.

#![allow(unsafe_code)]

use eingraph_ir::DType;

use super::axes::{A, Axis, B, C, Nest, Offsets, Pointers, advance, volume};
use super::microkernel::Kernels;
use super::path::{Choice, Path};
use crate::cache::LINE;
use crate::scratch::with_scratch;
use crate::{Level, Threads};

/// The most parts that threads need, and about the most bytes of partial results.
const MAX_PARTS: f64 = 32.0;
const MAX_BYTES: f64 = (2 << 20) as f64;

/// The fewest cycles in a part: enough to hide starting a task.
const MIN_CYCLES: f64 = 30_000.0;

/// The most blocks of a sum of floats that a part adds one after another. If all are equal
/// they round the same way, and this many can then lose 2e-6 of their total in `f32`.
pub(super) const MAX_BLOCKS: f64 = 128.0;

#[derive(Debug)]
pub(super) struct Split {
    /// The parts of equal length and perhaps a shorter one, each with its offsets.
    parts: Vec<(Offsets, Path)>,
    partial: Partial,
    bytes: usize,
}

/// The layout of a partial result, which is dense.
#[derive(Debug)]
pub(super) struct Partial {
    kernels: &'static Kernels,
    /// The axes of the result, with the partial result in the place of `a`.
    axes: Vec<Axis>,
    pub bytes: usize,
}

impl Split {
    /// About how many parts to cut the sum into, if it is worth cutting `whole`.
    pub fn parts(nest: &Nest, whole: &Choice, dtype: DType) -> Option<usize> {
        let result_bytes = nest.footprints()[C];
        let for_threads = whole.shortest_part(nest).map_or(1.0, |shortest| {
            let long_enough = (volume(&nest.summed) / shortest).min(whole.cycles / MIN_CYCLES);
            long_enough.min(MAX_PARTS)
        });
        let for_accuracy = match dtype.is_integer() {
            // Twice as many, since the count is rounded down to a power of two.
            false => 2.0 * (whole.blocks_of_sum(nest) - 1.0) / MAX_BLOCKS,
            true => 1.0,
        };
        let parts = for_threads.max(for_accuracy).min(MAX_BYTES / result_bytes);
        let parts = 1 << (parts as usize).checked_ilog2()?;
        // A result with room for fewer than four parts has enough blocks of its own to share.
        (parts > 1 && result_bytes * 4.0 <= MAX_BYTES).then_some(parts)
    }

    pub fn new(nest: &Nest, whole: &Choice, dtype: DType, level: Level) -> Option<Self> {
        let wanted = Self::parts(nest, whole, dtype)?;
        let (mut kept, mut summed) = (nest.kept.clone(), nest.summed.clone());
        let partial = Partial::new(&mut kept, Kernels::new(dtype, level));
        let (part_bytes, mut bytes) = (partial.bytes, partial.bytes);
        let plan = |kept: &[Axis], summed: &[Axis]| {
            let long = |axes: &[Axis]| {
                axes.iter()
                    .copied()
                    .filter(|axis| axis.extent > 1)
                    .collect()
            };
            Path::new(
                &Nest::folded(long(kept), long(summed), nest.size),
                dtype,
                level,
            )
        };
        let mut parts = Vec::new();
        // The outermost summed axes become batch axes: whole while they are short, then in chunks.
        while bytes / part_bytes * 2 <= wanted {
            let axis = summed.pop()?;
            let mut chunk = (axis.extent / (wanted / (bytes / part_bytes))).max(1);
            // Parts that share cache lines would each fetch them.
            let line = LINE / nest.size;
            if chunk > line && (nest.is_unit(&axis, A) || nest.is_unit(&axis, B)) {
                chunk = chunk.next_multiple_of(line).min(axis.extent);
            }
            let (chunks, rest) = (axis.extent / chunk, axis.extent % chunk);
            let mut strides = advance([0; 3], axis.strides, chunk);
            strides[C] = bytes as isize;
            if rest > 0 {
                let summed = [
                    &summed[..],
                    &[Axis {
                        extent: rest,
                        ..axis
                    }],
                ]
                .concat();
                parts.push((advance([0; 3], strides, chunks), plan(&kept, &summed)));
            }
            kept.push(Axis {
                extent: chunks,
                strides,
            });
            bytes *= axis.extent.div_ceil(chunk);
            if chunk > 1 {
                summed.push(Axis {
                    extent: chunk,
                    ..axis
                });
                break;
            }
        }
        parts.push(([0; 3], plan(&kept, &summed)));
        Some(Self {
            parts,
            partial,
            bytes,
        })
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    pub unsafe fn run(&self, at: Pointers, threads: &Threads) {
        let Kernels {
            size, write_run, ..
        } = *self.partial.kernels;
        let part_bytes = self.partial.bytes;
        // SAFETY: the parts fill the scratch unless they are stopped, and then it is not read. The
        // caller vouches for the rest.
        with_scratch(self.bytes, |partial| unsafe {
            for (offsets, path) in &self.parts {
                path.run(Pointers { c: partial, ..at } + *offsets, threads);
            }
            if threads.stopped() {
                return;
            }
            let mut left = self.bytes / part_bytes;
            while left > 1 {
                let added = left / 2 * part_bytes;
                left = left.div_ceil(2);
                write_run(
                    partial.add(left * part_bytes),
                    added / size,
                    partial,
                    size as isize,
                    true,
                );
            }
            self.partial.write_or_add(partial, at.c, false);
        });
    }
}

impl Partial {
    /// Changes the axes of a result so that they lead into the partial result instead.
    pub fn new(kept: &mut [Axis], kernels: &'static Kernels) -> Self {
        let (mut axes, mut bytes) = (Vec::new(), kernels.size);
        for axis in kept {
            let strides = [bytes as isize, 0, axis.strides[C]];
            axes.push(Axis { strides, ..*axis });
            axis.strides[C] = bytes as isize;
            bytes *= axis.extent;
        }
        let axes = Nest::folded(axes, Vec::new(), kernels.size).kept;
        Self {
            kernels,
            axes,
            bytes,
        }
    }

    /// Copies or `adds` a partial result to the result.
    ///
    /// # Safety
    ///
    /// `from` must hold one, and the planned offsets from `to` must land on the result's elements.
    pub unsafe fn write_or_add(&self, from: *const u8, to: *mut u8, adds: bool) {
        let at = Pointers {
            a: from,
            b: from,
            c: to,
        };
        // SAFETY: the caller's promise.
        unsafe { self.write_along(&self.axes, at, adds) }
    }

    /// # Safety
    ///
    /// `axes` must lead from `at.a` to summed elements, and from `at.c` to those of the result.
    unsafe fn write_along(&self, axes: &[Axis], at: Pointers, adds: bool) {
        let write_run = self.kernels.write_run;
        // SAFETY: the offsets are those of the summed partial result and of the result.
        unsafe {
            match axes {
                [] => write_run(at.a, 1, at.c, 0, adds),
                [axis] => write_run(at.a, axis.extent, at.c, axis.strides[C], adds),
                [inner @ .., outer] => {
                    for index in 0..outer.extent {
                        self.write_along(inner, at + advance([0; 3], outer.strides, index), adds);
                    }
                }
            }
        }
    }
}

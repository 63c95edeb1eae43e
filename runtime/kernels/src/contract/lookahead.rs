//! Fetching the next block from memory while the present one is multiplied.
//!
//! A block of a tensor is many short runs, which the processor's own prefetchers cannot foresee,
//! and a burst of prefetches stalls it as the loads would. So each tile gets a short list of cache
//! lines, and the microkernel spreads them over the steps of its sum.

use eingraph_ir::sort_by_key;

use super::axes::{A, Axis, B, C, points, volume};
use super::blocking::Blocking;
use crate::cache::LINE;

/// What to prefetch: an offset in each cache line of a block, or none where it would not pay.
#[derive(Debug)]
pub(super) struct Lines {
    pub a: Vec<isize>,
    pub b: Vec<isize>,
    pub packed_a: Vec<isize>,
    /// How many tiles of the result are prefetched at any time, counting the one being summed.
    pub tiles_of_c: usize,
}

impl Lines {
    pub fn new(plan: &Blocking, [packed_a_bytes, b_bytes]: [usize; 2]) -> Self {
        let far = plan.footprints.map(|bytes| plan.caches.is_far(bytes));
        let of = |wanted: bool, axes: &[Axis], operand| match wanted {
            true => lines(&[axes, &plan.depth.block], operand, plan.kernels.size),
            false => Vec::new(),
        };
        // A block of `b` that meets many rows fills L2, and waiting for it is a small part of that.
        let b_is_brief = volume(&plan.rows.axes) <= 4.0 * volume(&plan.rows.block);
        let packed_a_bytes = if far[A] { packed_a_bytes as isize } else { 0 };
        Self {
            a: of(far[A], &plan.rows.block, A),
            b: match plan.prepacked && far[B] && b_is_brief {
                true => (0..b_bytes as isize).step_by(LINE).collect(),
                false => of(far[B] && b_is_brief, &plan.columns.block, B),
            },
            packed_a: (0..packed_a_bytes).step_by(LINE).collect(),
            tiles_of_c: match plan.depth.block_len() {
                _ if !far[C] => 0,
                // A short sum ends before its own lines could come. This gained 5% on the TCCG
                // cases that mostly write, and up to 90% on sums of a dozen terms.
                ..128 => 3,
                _ => 1,
            },
        }
    }
}

/// An offset in each cache line of the block of `operand` along `axes`, in the order of memory.
pub(super) fn lines(axes: &[&[Axis]], operand: usize, size: usize) -> Vec<isize> {
    let mut axes = axes.concat();
    axes.retain(|axis| axis.strides[operand] != 0 && axis.extent > 1);
    sort_by_key(&mut axes, |axis| axis.strides[operand].unsigned_abs());
    let (mut first, mut bytes, mut dense) = (0, size, 0);
    for axis in &axes {
        let stride = axis.strides[operand];
        if stride.unsigned_abs() > bytes.max(LINE) {
            break;
        }
        let span = stride * (axis.extent - 1) as isize;
        first += span.min(0);
        bytes += span.unsigned_abs();
        dense += 1;
    }
    let mut lines = Vec::new();
    for point in points(&axes[dense..]) {
        // The run may start anywhere in a line, so its last element may lie in one more.
        let start = point[operand] + first;
        lines.extend(
            (0..bytes - size)
                .step_by(LINE)
                .map(|at| start + at as isize),
        );
        lines.push(start + (bytes - size) as isize);
    }
    lines
}

//! Shares a scatter of short rows among threads by where in the table each row goes.
//!
//! If each thread took a piece of every row, two would write the cache lines at the cuts, and at the
//! same moment. Each position still gets its values in order, so the bits are the same.

#![allow(unsafe_code)]

use super::movers::{Arrays, Mover};
use super::walk::{Axis, Plane, step};

/// The rows that start in a page of this many bytes have one owner, so few lines have two. A piece
/// of a row that is as long shares as few.
const PAGE: usize = 4096;

/// With this many pages for each task, a hash deals them out about evenly.
const PAGES_PER_TASK: usize = 16;

/// 2⁶⁴ over the golden ratio.
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// One of several tasks that each see every row.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub task: usize,
    pub tasks: usize,
}

impl Owner {
    /// Whether rows and a table of these many bytes are better shared so than cut into pieces.
    pub fn suits(row: usize, table: usize, tasks: usize) -> bool {
        tasks > 1 && row / tasks < PAGE && table / tasks >= PAGES_PER_TASK * PAGE
    }

    /// Moves this task's rows of a plane, whose elements have `size` bytes.
    ///
    /// # Safety
    ///
    /// `arrays` must cover the plane. No index may vary along a row, and rows that share a position
    /// must start at the same one.
    pub unsafe fn move_rows(self, mover: Mover, arrays: Arrays, plane: &Plane, size: usize) {
        let [rows, row] = *plane;
        for n in 0..rows.extent {
            let arrays = arrays.moved(step([0; 3], rows.strides, n), size);
            // SAFETY: the caller's promise.
            let offset = unsafe { arrays.offsets.read() } as usize;
            let start = arrays.table.addr().wrapping_add(offset.wrapping_mul(size));
            let hash = ((start / PAGE) as u64).wrapping_mul(MIXER) >> 32;
            if (hash * self.tasks as u64) >> 32 == self.task as u64 {
                // SAFETY: the caller's promise, and other tasks skip every row that starts here.
                unsafe { mover(&arrays, &[Axis::UNIT, row]) };
            }
        }
    }
}

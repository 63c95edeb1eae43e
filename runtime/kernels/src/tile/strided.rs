//! Copies between tiles whose rows are not both contiguous: by transposing squares in AVX registers
//! where their contiguous sides merely disagree, and otherwise an element at a time.

use std::marker::PhantomData;

use super::call::{Call, Cursor, Kernel, LANES, Strides};
use super::entry::{Body, on_baseline};
use crate::Level;
use crate::simd::Isa;

#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn kernel<T: Copy>(to: Strides, from: Strides, level: Level) -> Kernel {
    #[cfg(target_arch = "x86_64")]
    if const { matches!(size_of::<T>(), 4 | 8) }
        && let Some(kernel) = squares::kernel::<T>(to, from, level)
    {
        return kernel;
    }
    on_baseline::<Strided<T>>
}

struct Strided<T>(PhantomData<T>);

impl<T: Copy> Body for Strided<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        // SAFETY: these are the call's tiles.
        unsafe { copy_elements::<T>(call.cursor(0), call.cursor(1), call.rows, call.cols) };
        false
    }
}

/// # Safety
///
/// Both cursors must be at tiles of `rows` by `cols` elements that do not overlap.
#[inline(never)]
unsafe fn copy_elements<T: Copy>(
    mut to: Cursor,
    mut from: Cursor,
    mut rows: usize,
    mut cols: usize,
) {
    if cols < LANES && rows > cols {
        (to, from, rows, cols) = (to.transposed(), from.transposed(), cols, rows);
    }
    for row in 0..rows {
        let (to, from) = (to.down(row), from.down(row));
        for col in 0..cols {
            // SAFETY: the caller's promise.
            unsafe { to.right(col).write(from.right(col).read::<T>()) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod squares {
    use super::super::entry::avx2;
    use super::{Body, Call, Cursor, Isa, Kernel, Level, Strides, copy_elements};
    use crate::simd::x86::{four_by_eight, two_by_four};
    use crate::simd::{loop_barrier, prefetch};

    /// About how many bytes of the distant operand are asked for ahead of their turn.
    const AHEAD: usize = 8192;

    /// The kernel for elements of 4 or 8 bytes, if these strides and this level have one.
    pub(super) fn kernel<T: Copy>(to: Strides, from: Strides, level: Level) -> Option<Kernel> {
        let size = size_of::<T>() as isize;
        if [to.col, from.row] == [size; 2] {
            avx2::<Squares<T, true>>(level)
        } else if [to.row, from.col] == [size; 2] {
            avx2::<Squares<T, false>>(level)
        } else {
            None
        }
    }

    /// If `GATHERS`, the source's columns are contiguous. Otherwise the result's are.
    struct Squares<T, const GATHERS: bool>(T);

    impl<T: Copy, const GATHERS: bool> Body for Squares<T, GATHERS> {
        #[inline(always)]
        unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
            let side = const { 32 / size_of::<T>() };
            let (to, from, rows, cols) = (call.cursor(0), call.cursor(1), call.rows, call.cols);
            if rows < side || cols < side {
                // SAFETY: these are the call's tiles.
                unsafe { copy_elements::<T>(to, from, rows, cols) };
                return false;
            }
            let ahead = (AHEAD / size_of::<T>() / rows).max(side);
            let lines = |at: Cursor| (at.at, at.strides.row);
            // The inner loop follows the contiguous columns, which lie in the distant operand. At the
            // edges the squares step back and overlap.
            for col in 0..cols.div_ceil(side) {
                let col = (col * side).min(cols - side);
                for row in 0..rows.div_ceil(side) {
                    let row = (row * side).min(rows - side);
                    let (to, from) = (to.down(row).right(col), from.down(row).right(col));
                    let (to, from) = match GATHERS {
                        true => (to, from.transposed()),
                        false => (to.transposed(), from),
                    };
                    // Every other square starts a line of the distant operand.
                    if row % (2 * side) < side {
                        let distant = if GATHERS { from } else { to };
                        for line in 0..side {
                            prefetch::<2>(distant.down(line + ahead).at);
                        }
                    }
                    // SAFETY: the square lies within both tiles, and both now have contiguous rows.
                    unsafe {
                        if size_of::<T>() == 4 {
                            four_by_eight(lines(to), lines(from));
                            four_by_eight(lines(to.down(4)), lines(from.moved(16)));
                        } else {
                            two_by_four(lines(to), lines(from));
                            two_by_four(lines(to.down(2)), lines(from.moved(16)));
                        }
                    }
                    loop_barrier();
                }
            }
            false
        }
    }
}

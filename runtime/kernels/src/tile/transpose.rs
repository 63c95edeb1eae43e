//! Copies between tiles whose contiguous sides disagree, by transposing squares in AVX registers.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::copy::copy_elements;
use super::memory::prefetch;
use super::{Body, Call, Cursor, Isa, Kernel, Strides, Token, keep_rolled, on_avx2};
use crate::Level;

/// About how many bytes of the distant operand are asked for ahead of their turn.
const AHEAD: usize = 8192;

/// The kernel for elements of `size` bytes, if these strides and this level have one.
pub(super) fn kernel(size: isize, to: Strides, from: Strides, level: Level) -> Option<Kernel> {
    let (gathers, scatters) = (
        [to.col, from.row] == [size; 2],
        [to.row, from.col] == [size; 2],
    );
    match (level.0, size) {
        (Token::Portable, _) => None,
        (_, 4) if gathers => Some(on_avx2::<Squares<u32, true>>),
        (_, 8) if gathers => Some(on_avx2::<Squares<u64, true>>),
        (_, 4) if scatters => Some(on_avx2::<Squares<u32, false>>),
        (_, 8) if scatters => Some(on_avx2::<Squares<u64, false>>),
        _ => None,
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
                        prefetch(distant.down(line + ahead).at);
                    }
                }
                // SAFETY: the square lies within both tiles, and both now have contiguous rows.
                unsafe {
                    if size_of::<T>() == 4 {
                        four_by_eight(to, from);
                        four_by_eight(to.down(4), from.moved(16));
                    } else {
                        two_by_four(to, from);
                        two_by_four(to.down(2), from.moved(16));
                    }
                }
                keep_rolled();
            }
        }
        false
    }
}

/// The first 16 bytes of rows `low` and `high`. Loading the halves apart saves a shuffle.
///
/// # Safety
///
/// Those bytes must be readable, and the CPU must have AVX.
#[inline(always)]
unsafe fn halves(from: Cursor, low: usize, high: usize) -> __m256 {
    // SAFETY: the caller's promise.
    unsafe { _mm256_set_m128(from.down(high).read(), from.down(low).read()) }
}

/// Writes four rows of eight 4-byte elements, from eight rows of four.
///
/// # Safety
///
/// Both must lie within their tiles, and the CPU must have AVX.
#[inline(always)]
unsafe fn four_by_eight(to: Cursor, from: Cursor) {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, b) = (halves(from, 0, 4), halves(from, 1, 5));
        let (c, d) = (halves(from, 2, 6), halves(from, 3, 7));
        let low = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
        let high = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
        to.write(_mm256_shuffle_ps::<0x44>(low.0, low.1));
        to.down(1).write(_mm256_shuffle_ps::<0xee>(low.0, low.1));
        to.down(2).write(_mm256_shuffle_ps::<0x44>(high.0, high.1));
        to.down(3).write(_mm256_shuffle_ps::<0xee>(high.0, high.1));
    }
}

/// Writes two rows of four 8-byte elements, from four rows of two.
///
/// # Safety
///
/// As for [`four_by_eight`].
#[inline(always)]
unsafe fn two_by_four(to: Cursor, from: Cursor) {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, b) = (halves(from, 0, 2), halves(from, 1, 3));
        to.write(_mm256_shuffle_ps::<0x44>(a, b));
        to.down(1).write(_mm256_shuffle_ps::<0xee>(a, b));
    }
}

//! Transposes of small blocks in AVX registers. A block is given as its first row, and the bytes
//! from each row to the next.

use std::arch::x86_64::*;

use super::super::vector::{read, write};

type Rows = (*mut u8, isize);

#[inline(always)]
fn row((first, stride): Rows, number: isize) -> *mut u8 {
    first.wrapping_offset(stride.wrapping_mul(number))
}

/// The first 16 bytes of rows `low` and `high`. Loading the halves apart saves a shuffle.
///
/// # Safety
///
/// Those bytes must be readable, and the CPU must have AVX.
#[inline(always)]
unsafe fn halves(from: Rows, low: isize, high: isize) -> __m256 {
    // SAFETY: the caller's promise.
    unsafe { _mm256_set_m128(read(row(from, high)), read(row(from, low))) }
}

/// Writes four rows of eight 4-byte elements, from eight rows of four.
///
/// # Safety
///
/// Those must be writable and readable, and the CPU must have AVX.
#[inline(always)]
pub(crate) unsafe fn four_by_eight(to: Rows, from: Rows) {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, b) = (halves(from, 0, 4), halves(from, 1, 5));
        let (c, d) = (halves(from, 2, 6), halves(from, 3, 7));
        let low = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
        let high = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
        write(row(to, 0), _mm256_shuffle_ps::<0x44>(low.0, low.1));
        write(row(to, 1), _mm256_shuffle_ps::<0xee>(low.0, low.1));
        write(row(to, 2), _mm256_shuffle_ps::<0x44>(high.0, high.1));
        write(row(to, 3), _mm256_shuffle_ps::<0xee>(high.0, high.1));
    }
}

/// Writes two rows of four 8-byte elements, from four rows of two.
///
/// # Safety
///
/// As for [`four_by_eight`].
#[inline(always)]
pub(crate) unsafe fn two_by_four(to: Rows, from: Rows) {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, b) = (halves(from, 0, 2), halves(from, 1, 3));
        write(row(to, 0), _mm256_shuffle_ps::<0x44>(a, b));
        write(row(to, 1), _mm256_shuffle_ps::<0xee>(a, b));
    }
}

//! The three ways to fill the vectors of a packed block: copying, transposing and gathering.
//!
//! Each repeats its work at every one of a list of [`Move`]s, adding up the offsets.

use crate::simd::{Number, PIECE, Vector, prefetch, unroll};

/// The most elements in a vector.
pub const MAX_LANES: usize = 16;

/// How many repeats ahead the source is prefetched. They are often a page or more apart, where the
/// processor does not look ahead itself.
const REPEATS_AHEAD: usize = 4;

/// The offset in the operand of each element of a vector.
pub type Lanes = [isize; MAX_LANES];

/// An offset in the operand and one in the packed block.
#[derive(Clone, Copy, Debug, Default)]
pub struct Move {
    pub from: isize,
    pub to: isize,
}

/// A vector, or the start of one, that is contiguous in the operand.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub from: isize,
    pub to: isize,
    pub bytes: usize,
}

/// A piece of each lane's memory, whose elements belong to different vectors.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub from: isize,
    pub to: [isize; 4],
}

/// # Safety
///
/// The processor must run `V`, and the offsets must land on the operand and in the packed block.
#[inline(always)]
pub unsafe fn copy<V: Vector>(from: *const u8, to: *mut u8, repeats: &[Move], runs: &[Run]) {
    for (index, repeat) in repeats.iter().enumerate() {
        let ahead = repeats[(index + REPEATS_AHEAD).min(repeats.len() - 1)].from - repeat.from;
        for run in runs {
            let from = from.wrapping_offset(repeat.from + run.from);
            prefetch::<1>(from.wrapping_offset(ahead));
            // SAFETY: the caller vouches for both addresses.
            unsafe {
                let vector = match run.bytes == V::BYTES {
                    true => V::load(from),
                    false => V::load_first(from, run.bytes),
                };
                vector.store(to.offset(repeat.to + run.to));
            }
        }
    }
}

/// Transposes elements of which `N` fill a piece. `V`'s scalars must be as large, unless `N` is 1.
///
/// # Safety
///
/// As for [`copy`].
#[inline(always)]
pub unsafe fn transpose<V: Vector, const N: usize>(
    from: *const u8,
    to: *mut u8,
    repeats: &[Move],
    lanes: &Lanes,
    pieces: &[Piece],
) {
    const { assert!(N == 1 || N * size_of::<V::Scalar>() == PIECE) };
    let lanes = *lanes;
    for repeat in repeats {
        for piece in pieces {
            let from = from.wrapping_offset(repeat.from + piece.from);
            // SAFETY: the caller vouches for every address.
            unsafe {
                let mut vectors = [V::splat(Number::ZERO); N];
                unroll!(row < N => {
                    vectors[row] = V::load_pieces(|number| from.wrapping_offset(lanes[number * N + row]));
                });
                // Zipping the two halves of the list, log₂ N times, transposes within each piece.
                for _ in 0..N.ilog2() {
                    let old = vectors;
                    unroll!(row < N / 2 => {
                        [vectors[2 * row], vectors[2 * row + 1]] = old[row].zip(old[row + N / 2]);
                    });
                }
                unroll!(row < N => vectors[row].store(to.offset(repeat.to + piece.to[row])));
            }
        }
    }
}

/// # Safety
///
/// The offsets must land on elements of the operand and in the packed block.
pub unsafe fn gather<T>(from: *const u8, to: *mut u8, repeats: &[Move], lanes: &[isize]) {
    for repeat in repeats {
        for (lane, &offset) in lanes.iter().enumerate() {
            // SAFETY: the caller vouches for both addresses.
            unsafe {
                let element = from
                    .wrapping_offset(repeat.from + offset)
                    .cast::<T>()
                    .read();
                to.offset(repeat.to).cast::<T>().add(lane).write(element);
            }
        }
    }
}

//! Uniform random floats from a counter, so that any part of them can be made on any thread.
//!
//! The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). It is keyed, and its bits
//! become floats, as in TensorFlow's `StatelessRandomUniform`, so an exported graph gives the same
//! numbers. Saved seeds rely on these bits.

#![allow(unsafe_code)]

use eingraph_ir::DType;

use crate::operand::Shared;
use crate::{Input, Output, Reach, Threads};

/// Blocks that go through the rounds side by side, which fills the vector units.
const LANES: usize = 8;
/// The elements in a task: some tens of microseconds. It is a whole number of groups of lanes.
const TASK_ELEMENTS: usize = 16 << 10;

/// A planned vector of floats from 0 up to 1.
#[derive(Clone, Copy, Debug)]
pub struct Uniform {
    /// `f32` or `f64`.
    pub dtype: DType,
    pub len: usize,
    pub stream: u64,
    /// The position in the stream of the first element.
    pub first: usize,
    /// Where the seed is in its buffer.
    pub seed: isize,
    /// Where the first element goes, and the step to the next.
    pub offset: isize,
    pub stride: isize,
}

impl Uniform {
    /// Writes every element, unless `threads` have stopped.
    ///
    /// # Panics
    ///
    /// If an operand has another element type or does not cover its access, elements overlap, or a
    /// position in the stream does not fit an `isize`.
    pub fn run(&self, seed: Input<'_>, mut output: Output<'_>, threads: &Threads) {
        assert!(
            matches!(self.dtype, DType::F32 | DType::F64) && (self.stride != 0 || self.len < 2)
        );
        let seed = seed
            .checked(DType::I64, Reach::new(self.seed, []))
            .cast::<u64>();
        // SAFETY: that position was just checked.
        let seed = unsafe { seed.offset(self.seed).read() };
        let output = Shared(output.checked(
            self.dtype,
            Reach::new(self.offset, [(self.len, self.stride)]),
        ));
        let mixed = philox(
            words(seed, self.stream).map(|word| [word]),
            [0x3ec8_f720, 0x0246_1e29],
        );
        let [key0, key1, high0, high1] = mixed.map(|[word]| word);

        let per_block = if self.dtype == DType::F32 { 4 } else { 2 };
        let start = self.first / per_block * per_block;
        // Positions that wrapped would leave elements unwritten.
        assert!(self.first <= isize::MAX as usize - self.len);
        let last = self.first + self.len;
        threads.for_each((last - start).div_ceil(TASK_ELEMENTS), &|task| {
            let end = last.min(start + (task + 1) * TASK_ELEMENTS);
            for first in (start + task * TASK_ELEMENTS..end).step_by(LANES * per_block) {
                let mut counters = [[0; LANES], [0; LANES], [high0; LANES], [high1; LANES]];
                for (lane, block) in (0..LANES).zip((first / per_block) as u64..) {
                    (counters[0][lane], counters[1][lane]) = (block as u32, (block >> 32) as u32);
                }
                let bits = philox(counters, [key0, key1]);
                for n in self.first.saturating_sub(first)..(LANES * per_block).min(end - first) {
                    let at = self.offset + (first + n - self.first) as isize * self.stride;
                    // The bits fill the fraction of a number from 1 up to 2.
                    if per_block == 4 {
                        let x = f32::from_bits(1_f32.to_bits() | bits[n % 4][n / 4] & 0x7f_ffff);
                        // SAFETY: the position is in the checked reach, and is this task's alone.
                        unsafe { output.get().cast::<f32>().offset(at).write(x - 1.0) };
                    } else {
                        let [high, low] =
                            [0, 1].map(|half| u64::from(bits[n % 2 * 2 + half][n / 2]));
                        let x = f64::from_bits(1_f64.to_bits() | (high & 0xf_ffff) << 32 | low);
                        // SAFETY: as above.
                        unsafe { output.get().cast::<f64>().offset(at).write(x - 1.0) };
                    }
                }
            }
        });
    }
}

fn words(low: u64, high: u64) -> [u32; 4] {
    [low, low >> 32, high, high >> 32].map(|word| word as u32)
}

/// Ten rounds on each of `N` counters, which are given word by word.
fn philox<const N: usize>(mut x: [[u32; N]; 4], mut key: [u32; 2]) -> [[u32; N]; 4] {
    for _ in 0..10 {
        #[allow(
            clippy::needless_range_loop,
            reason = "a lane is a place in four arrays"
        )]
        for lane in 0..N {
            let products = (
                0xd251_1f53 * u64::from(x[0][lane]),
                0xcd9e_8d57 * u64::from(x[2][lane]),
            );
            let [low0, high0, low1, high1] = words(products.0, products.1);
            (x[0][lane], x[1][lane]) = (high1 ^ x[1][lane] ^ key[0], low1);
            (x[2][lane], x[3][lane]) = (high0 ^ x[3][lane] ^ key[1], low0);
        }
        key = [
            key[0].wrapping_add(0x9e37_79b9),
            key[1].wrapping_add(0xbb67_ae85),
        ];
    }
    x
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answers that come with the authors' Random123.
    #[test]
    fn philox_gives_the_published_blocks() {
        let block = |word: u32| philox([[word]; 4], [word; 2]).map(|[word]| word);
        assert_eq!(
            block(0),
            [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]
        );
        assert_eq!(
            block(!0),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }
}

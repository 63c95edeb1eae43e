//! The GEMM microkernel: a tile of `MR` rows by `NR` vectors of the result, summed in registers, and
//! its epilogue, which stores the tile.
//!
//! Each step of the sum broadcasts one scalar of `a` for each row and multiplies it by a few
//! vectors of `b`. Rows lie at any offsets and steps at any stride, so the same code reads packed
//! blocks and, where their layout allows, the operands themselves.
//!
//! A complex row is two real rows, one for each part of `a`, times the interleaved vectors of `b`.
//! The two are combined once, when the sum is done.

use crate::contract::axes::Pointers;
use crate::simd::{Number, Vector, keep_rolled, opaque, prefetch, unroll};

pub const MAX_ROWS: usize = 8;
pub const MAX_VECTORS: usize = 3;

/// How many steps ahead `b` is prefetched: about a hundred cycles, well over the latency of L2.
const STEPS_AHEAD: isize = 8;

/// The steps in a round of the unrolled loop, which only AVX2's largest tile has. Its step takes
/// just six cycles, so the loop's own instructions cost 3 to 10% on a Zen 3 that shares its core.
const ROUND: usize = 4;

/// The rows of a tile.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The offset of each real row. Those beyond the tile repeat an earlier one.
    pub a: [isize; MAX_ROWS],
    pub c: [isize; MAX_ROWS],
    /// How many rows of the result the tile has.
    pub len: usize,
}

/// The columns of a tile: vectors that follow each other in `b`.
#[derive(Clone, Copy, Debug)]
pub struct Panel {
    pub b: isize,
    pub c: [isize; MAX_VECTORS],
    /// How many bytes of each vector belong to the result.
    pub bytes: [usize; MAX_VECTORS],
    /// Whether that is all of them.
    pub whole: bool,
}

/// The part of the sum that all the tiles of a block share.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub steps: usize,
    pub a_step: isize,
    pub b_step: isize,
    /// Add to the result, instead of overwriting it unread.
    pub accumulate: bool,
    pub complex: bool,
    pub store_edge: EdgeFn,
}

/// Cache lines that a later block will need.
#[derive(Clone, Copy, Debug)]
pub struct Lookahead<'a> {
    pub corner: *const u8,
    pub lines: &'a [isize],
}

impl<'a> Lookahead<'a> {
    pub const NONE: Self = Self::new(std::ptr::null(), &[]);

    pub const fn new(corner: *const u8, lines: &'a [isize]) -> Self {
        Self { corner, lines }
    }

    /// Splits off the first `count` lines, or as many as there are.
    #[inline]
    pub fn take(&mut self, count: usize) -> Self {
        let lines;
        (lines, self.lines) = self.lines.split_at(count.min(self.lines.len()));
        Self { lines, ..*self }
    }

    /// Asks for all the lines at once.
    #[inline]
    pub fn prefetch<const LEVEL: u8>(self) {
        for &line in self.lines {
            prefetch::<LEVEL>(self.corner.wrapping_offset(line));
        }
    }
}

/// Computes `MR` real rows of `NR` vectors. `SHORT` reads only `panel.bytes` of `b`.
///
/// It also prefetches the lines in `ahead`, one in a step at most.
///
/// # Safety
///
/// The processor must run `V`, and the offsets must land on elements of the operands at each step.
#[inline(always)]
pub unsafe fn multiply<V: Vector, const MR: usize, const NR: usize, const SHORT: bool>(
    rows: &Rows,
    panel: &Panel,
    sweep: &Sweep,
    at: &Pointers,
    ahead: &Lookahead<'_>,
) {
    let (mut a, mut b) = (
        opaque(at.a.wrapping_offset(rows.a[0])),
        at.b.wrapping_offset(panel.b),
    );
    let (mut a_rows, a_step, b_step, short) = (rows.a, sweep.a_step, sweep.b_step, panel.bytes[0]);
    // Counting from the first row frees a register.
    unroll!(row < MR => a_rows[row] = rows.a[row].wrapping_sub(rows.a[0]));
    // SAFETY: the caller vouches for the instruction set and for every address.
    unsafe {
        let zero = V::splat(Number::ZERO);
        let mut sums = [[zero; NR]; MR];
        macro_rules! step {
            ($b_step:expr, prefetch: $prefetch:literal) => {
                let mut vectors = [zero; NR];
                unroll!(vector < NR => {
                    let from = b.add(vector * V::BYTES);
                    vectors[vector] = if SHORT { V::load_first(from, short) } else { V::load(from) };
                    if $prefetch && NR > 1 && vector * V::BYTES % 64 == 0 {
                        prefetch::<1>(from.wrapping_offset(b_step.wrapping_mul(STEPS_AHEAD)));
                    }
                });
                unroll!(row < MR => {
                    let scalar = V::splat(a.wrapping_offset(a_rows[row]).cast::<V::Scalar>().read());
                    unroll!(vector < NR => {
                        sums[row][vector] = sums[row][vector].add_product(scalar, vectors[vector]);
                    });
                });
                (a, b) = (a.wrapping_offset(a_step), b.wrapping_offset($b_step));
            };
        }
        // The processor prefetches by itself a `b` that has one dense line for each step.
        let dense = (NR * V::BYTES) as isize;
        let has_rounds = const { V::Scalar::IS_FLOAT && MR == 6 && NR == 2 } && b_step == dense;
        // A round asks for one line, so single steps must take those that the rounds could not.
        let lines = &ahead.lines[..ahead.lines.len().min(sweep.steps)];
        let excess = (lines.len() * ROUND).saturating_sub(sweep.steps);
        let (first, mut later) = lines.split_at(match has_rounds {
            true => excess.div_ceil(ROUND - 1),
            false => lines.len(),
        });
        for &line in first {
            prefetch::<2>(ahead.corner.wrapping_offset(line));
            step!(b_step, prefetch: true);
        }
        let mut left = sweep.steps - first.len();
        while has_rounds && left >= ROUND {
            if let Some(&line) = later.split_off_first() {
                prefetch::<2>(ahead.corner.wrapping_offset(line));
            }
            unroll!(_step < ROUND => {
                step!(dense, prefetch: false);
                a = opaque(a);
            });
            left -= ROUND;
        }
        unroll!(step < left => { step!(b_step, prefetch: true); });
        if V::Scalar::IS_FLOAT && sweep.complex {
            combine_parts(&mut sums);
        }
        if V::MASKED_STORES || panel.whole {
            epilogue(sums, rows, panel, at.c, sweep.accumulate);
        } else {
            // A copy in memory, so that the sums themselves can stay in registers.
            let spilled = sums;
            (sweep.store_edge)(
                spilled.as_ptr().cast(),
                NR,
                rows,
                panel,
                at.c,
                sweep.accumulate,
            );
        }
    }
}

/// Makes the first half of `sums` the complex rows that its pairs of real rows stand for.
#[inline(always)]
pub fn combine_parts<V: Vector, const MR: usize, const NR: usize>(sums: &mut [[V; NR]; MR]) {
    unroll!(row < MR / 2 => unroll!(vector < NR => {
        sums[row][vector] = sums[2 * row][vector].add(sums[2 * row + 1][vector].times_i());
    }));
}

/// Writes a finished tile to the result, or adds it to what is there.
///
/// # Safety
///
/// As for [`multiply`]. Unless `V` is masked, the panel must be whole.
#[inline(always)]
unsafe fn epilogue<V: Vector, const MR: usize, const NR: usize>(
    sums: [[V; NR]; MR],
    rows: &Rows,
    panel: &Panel,
    c: *mut u8,
    accumulate: bool,
) {
    let (starts, len) = (panel.c, rows.len);
    let bytes = panel.bytes;
    // SAFETY: as for `multiply`.
    unsafe {
        unroll!(row < MR => if row < len {
            let (c, mut sums) = (c.wrapping_offset(rows.c[row]), sums[row]);
            if accumulate {
                unroll!(vector < NR => {
                    let from = c.wrapping_offset(starts[vector]);
                    sums[vector] = sums[vector].add(if V::MASKED_STORES { V::load_first(from, bytes[vector]) } else { V::load(from) });
                });
            }
            unroll!(vector < NR => {
                let (sum, to) = (sums[vector], c.wrapping_offset(starts[vector]));
                if V::MASKED_STORES { sum.store_first(to, bytes[vector]) } else { sum.store(to) }
            });
        });
    }
}

pub type EdgeFn = unsafe fn(*const u8, usize, &Rows, &Panel, *mut u8, bool);

/// Stores a tile of `vectors` to a row, not all of which are whole. All the microkernels of a vector
/// type share this, which halves the time to compile them.
///
/// # Safety
///
/// As for [`multiply`].
#[inline(always)]
pub unsafe fn store_edge<V: Vector>(
    tile: *const u8,
    vectors: usize,
    rows: &Rows,
    panel: &Panel,
    c: *mut u8,
    accumulate: bool,
) {
    if V::MASKED_STORES {
        unreachable!("the microkernel stores these edges itself");
    }
    for vector in 0..vectors {
        let (c, bytes) = (c.wrapping_offset(panel.c[vector]), panel.bytes[vector]);
        for (row, &offset) in rows.c[..rows.len].iter().enumerate() {
            let to = c.wrapping_offset(offset);
            // SAFETY: the tile holds these rows, and the caller vouches for the result.
            unsafe {
                let mut sum = V::load(tile.add((row * vectors + vector) * V::BYTES));
                if accumulate {
                    sum = sum.add(V::load_first(to, bytes));
                }
                sum.store_first(to, bytes);
            }
            keep_rolled();
        }
    }
}

/// Moves a finished tile, whose rows lie `pitch` bytes apart, to any offsets in the result.
///
/// # Safety
///
/// The tile must hold `rows` by `columns` of `T`, and the offsets must land on the result.
pub unsafe fn scatter<T: Number>(
    tile: *const u8,
    pitch: usize,
    rows: &[isize],
    columns: &[isize],
    c: *mut u8,
    accumulate: bool,
) {
    for (row, &row_start) in rows.iter().enumerate() {
        let c = c.wrapping_offset(row_start);
        for (column, &offset) in columns.iter().enumerate() {
            // SAFETY: the caller vouches for both addresses.
            unsafe {
                let value = tile.add(row * pitch).cast::<T>().add(column).read();
                write_or_add(c.wrapping_offset(offset), value, accumulate);
            }
        }
    }
}

/// Writes `value` to `to`, or adds it to what is there.
///
/// # Safety
///
/// `to` must be a writable `T`, and an initialised one if `accumulate` is set.
#[inline(always)]
pub unsafe fn write_or_add<T: Number>(to: *mut u8, value: T, accumulate: bool) {
    let to = to.cast::<T>();
    // SAFETY: the caller vouches for `to`.
    unsafe {
        to.write(if accumulate {
            to.read().add(value)
        } else {
            value
        })
    }
}

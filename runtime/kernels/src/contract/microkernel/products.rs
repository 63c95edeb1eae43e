//! Kernels that use each element once, straight from the operands.
//!
//! Each sums products over one table of offsets, for every point in another. They differ in the
//! further, contiguous axis that they vectorise.

use num_complex::Complex;

use super::gemm::write_or_add;
use crate::cache::LINE;
use crate::contract::axes::{A, B, C, Offsets, Pointers};
use crate::simd::{Aligned, Number, Vector, keep_rolled, prefetch, unroll};

/// The most bytes of the result that [`along_result`] sums at once. They stay in the L1 cache.
pub const MAX_RUN: usize = 16 << 10;

/// How many vectors ahead a large operand is prefetched, which carries it across page boundaries.
/// On Zen 5, 8 and 16 did equally well and none was 10% slower. On Zen 3, 24 was 20% slower.
const AHEAD: usize = 12;

pub type WriteRunFn = unsafe fn(*const u8, usize, *mut u8, isize, bool);

/// A block of a contraction.
#[derive(Clone, Copy, Debug)]
pub struct Products<'a> {
    pub at: Pointers,
    pub results: &'a [Offsets],
    pub terms: &'a [Offsets],
    /// The extent of the vectorised axis, which is in neither table.
    pub run: usize,
    /// Its stride in the result.
    pub c_step: isize,
    /// Add to the result, instead of overwriting it unread.
    pub accumulate: bool,
    pub write_run: WriteRunFn,
}

/// # Safety
///
/// `origin` must be in the allocation of that element, which must be an initialised `T`.
#[inline(always)]
unsafe fn element<T>(origin: *const u8, offset: isize, index: usize) -> T {
    // SAFETY: the kernels' callers vouch for the address.
    unsafe { origin.offset(offset).cast::<T>().add(index).read() }
}

/// The points four at a time, and those left over. Each of the four goes through a quarter of the
/// list, so that over neighbouring rows it reads memory without a jump.
#[inline(always)]
fn in_fours(points: &[Offsets]) -> (impl Iterator<Item = [Offsets; 4]>, &[Offsets]) {
    let quarter = points.len() / 4;
    let part = move |part: usize| points[part * quarter..][..quarter].iter();
    let halves = (part(0).zip(part(1)), part(2).zip(part(3)));
    let fours = halves
        .0
        .zip(halves.1)
        .map(|((w, x), (y, z))| [*w, *x, *y, *z]);
    (fours, &points[4 * quarter..])
}

/// Vectorises nothing, and so takes any strides.
///
/// # Safety
///
/// The block's offsets must land on elements of the operands, all along its run. Those of the
/// result must be written already if it accumulates.
pub unsafe fn one_by_one<T: Number>(block: &Products<'_>) {
    for &result in block.results {
        let (at, mut sum) = (block.at + result, T::ZERO);
        // SAFETY: the caller vouches for every address.
        unsafe {
            for term in block.terms {
                sum = sum.add_product(element(at.a, term[A], 0), element(at.b, term[B], 0));
            }
            write_or_add(at.c, sum, block.accumulate);
        }
    }
}

/// Vectorises an axis of the result. `b` is contiguous along it. So is `a` if `MOVING`, and
/// otherwise it is constant.
///
/// # Safety
///
/// As for [`one_by_one`]. The processor must run `V`, and there must be a term.
#[inline(always)]
pub unsafe fn along_result<V: Vector, const COMPLEX: bool, const MOVING: bool>(
    block: &Products<'_>,
) {
    let size = size_of::<V::Scalar>() * (1 + usize::from(COMPLEX));
    let bytes = block.run * size;
    assert!(bytes <= MAX_RUN);
    let mut buffer = Aligned::<MAX_RUN>::new();
    let sums = buffer.as_mut_ptr();
    let in_place = block.c_step == size as isize && !block.accumulate;
    let gap = match block.terms {
        [first, second, ..] => second[B] - first[B] - bytes as isize,
        _ => 0,
    };
    for &result in block.results {
        let at = block.at + result;
        let (fours, rest) = in_fours(block.terms);
        let (mut left, mut from) = (block.terms.len(), None);
        // The first pass reads no sums, and the last may write straight to the result.
        let mut pass = |terms: usize| {
            left -= terms;
            (
                from.replace(sums),
                if left == 0 && in_place { at.c } else { sums },
            )
        };
        // SAFETY: the buffer has room for the run, and the caller vouches for the operands.
        unsafe {
            for terms in fours {
                add_terms::<V, COMPLEX, MOVING, 4>(pass(4), bytes, gap, at, terms);
            }
            for &term in rest {
                add_terms::<V, COMPLEX, MOVING, 1>(pass(1), bytes, gap, at, [term]);
            }
            if !in_place {
                (block.write_run)(sums, block.run, at.c, block.c_step, block.accumulate);
            }
        }
    }
}

/// Writes to `to` the sums at `from`, if any, plus `N` terms. Near the end of each term's run in
/// `b`, prefetching skips the `gap` to the next term's.
///
/// # Safety
///
/// The processor must run `V`. `from`, `to` and each term's runs must hold `bytes`.
#[inline(always)]
unsafe fn add_terms<V: Vector, const COMPLEX: bool, const MOVING: bool, const N: usize>(
    (from, to): (Option<*mut u8>, *mut u8),
    bytes: usize,
    gap: isize,
    at: Pointers,
    terms: [Offsets; N],
) {
    // SAFETY: the caller vouches for the instruction set, and every load stays within the run.
    unsafe {
        let zero = V::splat(Number::ZERO);
        let (mut rows, mut factors) = ([at; N], [[zero; 2]; N]);
        unroll!(term < N => {
            rows[term] = at + terms[term];
            unroll!(part < (1 + usize::from(COMPLEX)) * usize::from(!MOVING) => {
                factors[term][part] = V::splat(element(rows[term].a, 0, part));
            });
        });
        macro_rules! sum {
            ($done:expr, $load:path $(, $bytes:expr)?) => {{
                let mut sum = zero;
                let ahead = AHEAD * V::BYTES;
                let ahead = ahead as isize + if $done + ahead < bytes { 0 } else { gap };
                if let Some(from) = from {
                    sum = $load(from.add($done) $(, $bytes)?);
                }
                unroll!(term < N => {
                    let (mut a, b) = (factors[term], rows[term].b.add($done));
                    prefetch::<1>(b.wrapping_offset(ahead));
                    let b = $load(b $(, $bytes)?);
                    if MOVING {
                        let whole = $load(rows[term].a.add($done) $(, $bytes)?);
                        a = if COMPLEX { whole.parts() } else { [whole; 2] };
                    }
                    sum = sum.add_product(a[0], b);
                    if COMPLEX {
                        sum = sum.add_product(a[1], b.times_i());
                    }
                });
                sum
            }};
        }
        let mut done = 0;
        while done + V::BYTES <= bytes {
            sum!(done, V::load).store(to.add(done));
            done += V::BYTES;
            keep_rolled();
        }
        if done < bytes {
            sum!(done, V::load_first, bytes - done).store_first(to.add(done), bytes - done);
        }
    }
}

/// Writes `len` contiguous elements at a stride of `step` bytes.
///
/// # Safety
///
/// `from` must hold that many `T`, and each place they go to must suit [`write_or_add`].
#[inline(never)]
pub unsafe fn write_run<T: Number>(
    from: *const u8,
    len: usize,
    to: *mut u8,
    step: isize,
    accumulate: bool,
) {
    let one = |index: usize, step: isize, accumulate| {
        // SAFETY: the caller vouches for both addresses.
        unsafe {
            write_or_add::<T>(
                to.offset(index as isize * step),
                element(from, 0, index),
                accumulate,
            )
        };
    };
    // Constant arguments let the compiler vectorise the common case.
    match step == size_of::<T>() as isize && accumulate {
        true => (0..len).for_each(|index| one(index, size_of::<T>() as isize, true)),
        false => (0..len).for_each(|index| one(index, step, accumulate)),
    }
}

/// Vectorises a summed axis, along which both operands are contiguous.
///
/// # Safety
///
/// As for [`one_by_one`], and the processor must run `V`.
#[inline(always)]
pub unsafe fn along_sum<V: Vector, const COMPLEX: bool>(block: &Products<'_>) {
    let (fours, rest) = in_fours(block.results);
    let bytes = block.run * size_of::<V::Scalar>() * (1 + usize::from(COMPLEX));
    // SAFETY: the caller vouches for the block.
    unsafe {
        for results in fours {
            let shared = results.iter().all(|result| result[B] == results[0][B]);
            let sums = four_dots::<V, COMPLEX>(block, &results, bytes, bytes, shared);
            unroll!(dot < 4 => finish_dot::<V, COMPLEX>(block, &results[dot], sums[dot]));
        }
        // A single sum is taken in quarters, to keep as many additions in flight.
        let quarter = bytes / (4 * V::BYTES) * V::BYTES;
        for result in rest {
            let mut starts = [*result; 4];
            unroll!(part < 4 => unroll!(operand < 2 => starts[part][operand] += (part * quarter) as isize));
            let sums = four_dots::<V, COMPLEX>(block, &starts, quarter, bytes - 3 * quarter, false);
            let mut sum = sums[0];
            unroll!(part < 3 => unroll!(half < 2 => sum[half] = sum[half].add(sums[part + 1][half])));
            finish_dot::<V, COMPLEX>(block, result, sum);
        }
    }
}

/// Lane-wise sums of `a · b` and, for complex numbers, of `a · ib`, over `bytes` from each start
/// and `last_bytes`, no fewer, from the last. If `b` is `shared`, it has just one start.
///
/// # Safety
///
/// The processor must run `V`, and those bytes must lie in the block's runs at each term.
#[inline(always)]
unsafe fn four_dots<V: Vector, const COMPLEX: bool>(
    block: &Products<'_>,
    starts: &[Offsets; 4],
    bytes: usize,
    last_bytes: usize,
    shared: bool,
) -> [[V; 2]; 4] {
    // SAFETY: the caller vouches for the block, and every load stays within its run.
    unsafe {
        let mut sums = [[V::splat(Number::ZERO); 2]; 4];
        for &term in block.terms {
            let mut at = [block.at + term; 4];
            unroll!(dot < 4 => at[dot] = at[dot] + starts[dot]);
            let mut done = 0;
            // A matrix times a vector reads the vector once for the four rows.
            while shared && done + LINE <= bytes {
                // Zen 3 follows these four streams best by itself.
                if const { V::BYTES == LINE } {
                    unroll!(dot < 4 => prefetch::<1>(at[dot].a.wrapping_add(done + AHEAD * LINE)));
                }
                unroll!(_vector < LINE / V::BYTES => {
                    let b = V::load(at[0].b.add(done));
                    unroll!(dot < 4 => add_dot::<V, COMPLEX>(&mut sums[dot], V::load(at[dot].a.add(done)), b));
                    done += V::BYTES;
                });
                keep_rolled();
            }
            while done + V::BYTES <= bytes {
                unroll!(dot < 4 => {
                    let (a, b) = (at[dot].a.add(done), at[dot].b.add(done));
                    prefetch::<1>(a.wrapping_add(AHEAD * V::BYTES));
                    add_dot::<V, COMPLEX>(&mut sums[dot], V::load(a), V::load(b));
                });
                done += V::BYTES;
                keep_rolled();
            }
            if done == last_bytes {
                continue;
            }
            unroll!(dot < 4 => {
                let (mut done, end) = (done, if dot == 3 { last_bytes } else { bytes });
                while done < end {
                    let part = V::BYTES.min(end - done);
                    let a = V::load_first(at[dot].a.add(done), part);
                    add_dot::<V, COMPLEX>(&mut sums[dot], a, V::load_first(at[dot].b.add(done), part));
                    done += part;
                    keep_rolled();
                }
            });
        }
        sums
    }
}

#[inline(always)]
fn add_dot<V: Vector, const COMPLEX: bool>(sum: &mut [V; 2], a: V, b: V) {
    sum[0] = sum[0].add_product(a, b);
    if COMPLEX {
        sum[1] = sum[1].add_product(a, b.times_i());
    }
}

/// # Safety
///
/// `result` must lead from the block to an element that suits [`write_or_add`].
#[inline(always)]
unsafe fn finish_dot<V: Vector, const COMPLEX: bool>(
    block: &Products<'_>,
    result: &Offsets,
    mut sum: [V; 2],
) {
    // SAFETY: a vector is an array of its scalars, and the caller vouches for the result.
    unsafe {
        let [[even, odd], [turned_even, turned_odd]] =
            [pair_sums(&mut sum[0]), pair_sums(&mut sum[1])];
        let to = block.at.c.offset(result[C]);
        if COMPLEX {
            let value = Complex::new(even.add(odd.neg()), turned_odd.add(turned_even.neg()));
            write_or_add(to, value, block.accumulate);
        } else {
            write_or_add(to, even.add(odd), block.accumulate);
        }
    }
}

/// The sums of the even lanes and of the odd ones, by repeated halving.
///
/// # Safety
///
/// `V` must start with [`Vector::LANES`] scalars in a row, as every vector here does.
#[inline(always)]
unsafe fn pair_sums<V: Vector>(vector: &mut V) -> [V::Scalar; 2] {
    // SAFETY: a vector is an array of its scalars.
    let lanes: &mut [V::Scalar] =
        unsafe { std::slice::from_raw_parts_mut((&raw mut *vector).cast(), V::LANES) };
    for half in [8, 4, 2] {
        if half < V::LANES {
            unroll!(lane < half => lanes[lane] = lanes[lane].add(lanes[lane + half]));
        }
    }
    [lanes[0], lanes[1]]
}

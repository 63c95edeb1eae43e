//! The loops that apply a function to each point of a tile.
//!
//! The result's rows are contiguous. An operand's rows are contiguous or, with a column stride of
//! 0, one repeated element.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::call::{Call, Cursor, Kernel, LANES};
use super::entry::{Body, avx2, entry, on_baseline, widest_avx};
use crate::Level;
use crate::float::Float;
use crate::simd::{Baseline, Isa, loop_barrier};

/// A function of up to three elements. The operands that it lacks have the type `()`.
pub(super) trait Lanewise {
    type A: Copy;
    type B: Copy;
    type C: Copy;
    type Out: Copy + Default;

    fn apply<I: Isa>(a: Self::A, b: Self::B, c: Self::C) -> Self::Out;

    /// Whether these operands have no result. Only [`scalar`] kernels ask.
    #[inline(always)]
    fn faults(_: Self::A, _: Self::B, _: Self::C) -> bool {
        false
    }

    /// The result where `apply` declines by giving NaN. Only [`patched`] kernels ask.
    fn patch(a: Self::A, b: Self::B, c: Self::C) -> Self::Out {
        Self::apply::<Baseline>(a, b, c)
    }
}

/// Vectorises a function of a few instructions at every level.
pub(super) fn wide<F: Lanewise>(level: Level) -> Kernel {
    widest_avx::<Blocks<F, false>>(level).unwrap_or(on_baseline::<Blocks<F, false>>)
}

/// As [`wide`], for a formula that leaves some operands to [`Lanewise::patch`].
pub(super) fn patched<F: Lanewise<Out: Float>>(level: Level) -> Kernel {
    widest_avx::<Patched<F>>(level).unwrap_or(on_baseline::<Patched<F>>)
}

/// Vectorises a function with AVX2 or NEON only, to save build time.
pub(super) fn narrow<F: Lanewise>(level: Level) -> Kernel {
    match avx2::<Blocks<F, false>>(level) {
        Some(kernel) => kernel,
        None if cfg!(target_arch = "x86_64") => scalar::<F>(level),
        None => on_baseline::<Blocks<F, false>>,
    }
}

/// Runs a function a lane at a time.
pub(super) fn scalar<F: Lanewise>(_: Level) -> Kernel {
    on_baseline::<Lanes<F>>
}

/// As [`scalar`], for a function that takes far longer than a call. All those with the same types
/// share one loop, which saves build time.
pub(super) fn called<F: Lanewise<C = ()>>(_: Level) -> Kernel {
    on_baseline::<Called<F>>
}

/// The result and the operands. One that the function lacks is never read.
#[inline(always)]
fn cursors<F: Lanewise>(call: &Call<'_>) -> [Cursor; 4] {
    let b = call.cursor(if size_of::<F::B>() == 0 { 1 } else { 2 });
    let c = call.cursor(if size_of::<F::C>() == 0 { 1 } else { 3 });
    [call.cursor(0), call.cursor(1), b, c]
}

struct Lanes<F>(PhantomData<F>);

impl<F: Lanewise> Body for Lanes<F> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (mut faulted, [out, a, b, c]) = (false, cursors::<F>(call));
        for row in 0..call.rows {
            let (out, a, b, c) = (out.down(row), a.down(row), b.down(row), c.down(row));
            for col in 0..call.cols {
                // SAFETY: `row` and `col` are within the call's tiles.
                unsafe {
                    let (a, b) = (a.right(col).read(), b.right(col).read());
                    let c = c.right(col).read();
                    faulted |= F::faults(a, b, c);
                    out.right(col).write(F::apply::<I>(a, b, c));
                }
                loop_barrier();
            }
        }
        faulted
    }
}

struct Called<F>(PhantomData<F>);

impl<F: Lanewise<C = ()>> Body for Called<F> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        // SAFETY: the contract is the same.
        unsafe { call_for_each(call, F::apply::<Baseline>) };
        false
    }
}

/// # Safety
///
/// As for [`Body::run`], with tiles of these types.
#[inline(never)]
unsafe fn call_for_each<A: Copy, B: Copy, Out: Copy>(call: &Call<'_>, apply: fn(A, B, ()) -> Out) {
    let (out, a) = (call.cursor(0), call.cursor(1));
    let b = call.cursor(if size_of::<B>() == 0 { 1 } else { 2 });
    for row in 0..call.rows {
        let (out, a, b) = (out.down(row), a.down(row), b.down(row));
        for col in 0..call.cols {
            // SAFETY: `row` and `col` are within the call's tiles.
            unsafe { (out.right(col)).write(apply(a.right(col).read(), b.right(col).read(), ())) };
        }
    }
}

/// Rows shorter than a block run a lane at a time, and with the same FMA if `ROUNDS`.
struct Blocks<F, const ROUNDS: bool>(PhantomData<F>);

impl<F: Lanewise, const ROUNDS: bool> Body for Blocks<F, ROUNDS> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        if call.cols < LANES {
            let lanes = if ROUNDS {
                entry::<I, Lanes<F>>()
            } else {
                on_baseline::<Lanes<F>>
            };
            // SAFETY: the contract is the same, and this code is running at the level of `I`.
            return unsafe { lanes(call) };
        }
        let tiles = cursors::<F>(call);
        let mut repeats = (Repeat::new(), Repeat::new(), Repeat::new());
        for row in 0..call.rows {
            // SAFETY: each block lies within a row of the call's tiles, or in a filled `Repeat`.
            unsafe {
                let mut out = tiles[0].down(row);
                let mut a = Repeat::<F::A>::blocks(&mut repeats.0, tiles[1].down(row));
                let mut b = Repeat::<F::B>::blocks(&mut repeats.1, tiles[2].down(row));
                let mut c = Repeat::<F::C>::blocks(&mut repeats.2, tiles[3].down(row));
                let (mut blocks, mut rest) = (call.cols / LANES, call.cols % LANES);
                loop {
                    for _ in 0..blocks {
                        out.write(block::<F, I>(a.read(), b.read(), c.read()));
                        (out, a) = (out.right(LANES), a.right(LANES));
                        (b, c) = (b.right(LANES), c.right(LANES));
                        loop_barrier();
                    }
                    if rest == 0 {
                        break;
                    }
                    // The last block steps back to end with the row, and redoes a few lanes.
                    let back = rest.wrapping_sub(LANES);
                    (out, a, b, c) = (out.right(back), a.right(back), b.right(back), c.right(back));
                    (blocks, rest) = (1, std::hint::black_box(0));
                }
            }
        }
        false
    }
}

struct Patched<F>(PhantomData<F>);

impl<F: Lanewise<Out: Float>> Body for Patched<F> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        // SAFETY: the contract is the same, and this code is running at the level of `I`.
        unsafe { entry::<I, Blocks<F, true>>()(call) };
        for row in 0..call.rows {
            let start = call.cursor(0).down(row).at.cast::<F::Out>();
            // SAFETY: the call above wrote this row, which is aligned and contiguous.
            let results = unsafe { std::slice::from_raw_parts_mut(start, call.cols) };
            if !results
                .iter()
                .fold(false, |any, result| any | result.is_nan())
            {
                continue;
            }
            for (col, result) in results.iter_mut().enumerate().filter(|(_, x)| x.is_nan()) {
                let at = |tile| call.cursor(tile).down(row).right(col);
                // SAFETY: `row` and `col` are within the call's tiles.
                *result = unsafe { F::patch(at(1).read(), at(2).read(), at(3).read()) };
            }
        }
        false
    }
}

#[inline(always)]
fn block<F: Lanewise, I: Isa>(
    a: [F::A; LANES],
    b: [F::B; LANES],
    c: [F::C; LANES],
) -> [F::Out; LANES] {
    let mut out = [F::Out::default(); LANES];
    for lane in 0..LANES {
        out[lane] = F::apply::<I>(a[lane], b[lane], c[lane]);
    }
    out
}

/// Room for one block of a repeated element, so that one loop serves both kinds of operand.
#[repr(align(64))]
struct Repeat<T>(MaybeUninit<[T; LANES]>);

impl<T: Copy> Repeat<T> {
    #[inline(always)]
    fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    /// A cursor from which whole blocks of `row` can be read.
    ///
    /// # Safety
    ///
    /// `row` must be at an element.
    #[inline(always)]
    unsafe fn blocks(&mut self, mut row: Cursor) -> Cursor {
        if size_of::<T>() != 0 && row.strides.col == 0 {
            // SAFETY: the caller's promise.
            self.0 = MaybeUninit::new([unsafe { row.read() }; LANES]);
            row.at = self.0.as_mut_ptr().cast();
        }
        row
    }
}

//! Reductions shaped like a matrix product, such as distances and min-plus products.
//!
//! `result[i, j]` is the reduction along `k` of a term of `a[i, k]` and `b[k, j]`. The rows of `b`
//! and of the result are contiguous. A patch of results stays in registers for all of `k`.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use eingraph_ir::{DType, Reducer};

use super::rules::{self, Rule, Term};
use super::{Body, Call, Cursor, Isa, Kernel, for_vector, keep_rolled};
use crate::Level;
use crate::math::Lanes;

/// The rows of a patch. With half the registers as totals, the terms have room beside them.
pub(crate) const OUTER_ROWS: usize = 4;

/// The kernel for a term that [`fuses`](super::fuses).
pub(crate) fn outer(reducer: Reducer, term: Term, dtype: DType, level: Level) -> Kernel {
    for_vector!(dtype, level, of_floats)(reducer, term)
}

fn of_floats<L: Lanes, I: Isa>(reducer: Reducer, term: Term) -> Kernel {
    match (reducer, term) {
        (Reducer::Sum, Term::Product) => I::entry::<Patches<rules::Dot, L>>(),
        (Reducer::Sum, Term::SquaredDifference) => I::entry::<Patches<rules::Distance, L>>(),
        (Reducer::Sum, Term::AbsoluteDifference) => I::entry::<Patches<rules::Manhattan, L>>(),
        (Reducer::Max, Term::Sum) => I::entry::<Patches<rules::MaxPlus, L>>(),
        (Reducer::Min, Term::Sum) => I::entry::<Patches<rules::MinPlus, L>>(),
        _ => unreachable!("no kernel for {reducer:?} of {term:?}"),
    }
}

struct Patches<R, L>(PhantomData<(R, L)>);

impl<R: Rule<L>, L: Lanes> Body for Patches<R, L> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, a, b) = (call.cursor(0), call.cursor(1), call.cursor(2));
        let (width, mut col) = (I::REGISTERS / 2 / OUTER_ROWS * L::LEN, 0);
        while col < call.cols {
            let len = if !L::IS_RARE && call.cols - col >= width {
                width
            } else {
                L::LEN.min(call.cols - col)
            };
            for row in (0..call.rows).step_by(OUTER_ROWS) {
                let patch = Patch {
                    out: out.down(row).right(col),
                    a: a.down(row),
                    b: b.right(col),
                    last_row: call.rows - 1 - row,
                    depth: call.depth,
                };
                // SAFETY: the patch's columns lie within the tiles.
                unsafe {
                    if const { L::IS_RARE } || len < width {
                        patch.reduce::<R, L, 1>(len);
                    } else if const { I::REGISTERS == 32 } {
                        patch.reduce::<R, L, 4>(L::LEN);
                    } else {
                        patch.reduce::<R, L, 2>(L::LEN);
                    }
                }
            }
            col += len;
        }
        false
    }
}

struct Patch {
    out: Cursor,
    a: Cursor,
    b: Cursor,
    /// Any rows past this one do its work again.
    last_row: usize,
    depth: usize,
}

impl Patch {
    /// # Safety
    ///
    /// `N` vectors of `len` lanes must lie within the rows of `b` and of the result.
    #[inline(always)]
    unsafe fn reduce<R: Rule<L>, L: Lanes, const N: usize>(&self, len: usize) {
        let mut totals = [[R::identity(); N]; OUTER_ROWS];
        let vector_at = |row: Cursor, vector: usize| row.at.wrapping_add(vector * size_of::<L>());
        // SAFETY: the caller's promise, and no row is past the last.
        unsafe {
            for k in 0..self.depth {
                for (row, totals) in totals.iter_mut().enumerate() {
                    let a = L::splat(self.a.down(row.min(self.last_row)).right(k).read());
                    for (vector, total) in totals.iter_mut().enumerate() {
                        *total =
                            R::step(*total, L::load(vector_at(self.b.down(k), vector), len), a);
                    }
                }
                keep_rolled();
            }
            for (row, totals) in totals.iter().enumerate() {
                for (vector, total) in totals.iter().enumerate() {
                    total.store(
                        vector_at(self.out.down(row.min(self.last_row)), vector),
                        len,
                    );
                }
            }
        }
    }
}

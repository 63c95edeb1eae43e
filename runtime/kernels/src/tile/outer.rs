//! Reductions shaped like a matrix product, such as distances and min-plus products.
//!
//! `result[i, j]` is the reduction along `k` of a term of `a[i, k]` and `b[k, j]`. The rows of `b`
//! and of the result are contiguous. A patch of results stays in registers for all of `k`.

use std::marker::PhantomData;

use eingraph_ir::{DType, Reducer};

use super::call::{Call, Cursor, Kernel};
use super::entry::{Body, entry};
use super::rules::{self, Rule, Term};
use crate::Level;
use crate::simd::{FloatVector, Isa, for_float_vector, loop_barrier, unroll};

/// The rows of a patch. With half the registers as totals, the terms have room beside them.
pub(crate) const OUTER_ROWS: usize = 4;

/// The kernel for a term that [`fuses`](super::fuses).
pub(crate) fn outer(reducer: Reducer, term: Term, dtype: DType, level: Level) -> Kernel {
    for_float_vector!(dtype, level, of_floats)(reducer, term)
}

fn of_floats<V: FloatVector, I: Isa>(reducer: Reducer, term: Term) -> Kernel {
    match (reducer, term) {
        (Reducer::Sum, Term::Product) => entry::<I, Patches<rules::Dot, V>>(),
        (Reducer::Sum, Term::SquaredDifference) => entry::<I, Patches<rules::Distance, V>>(),
        (Reducer::Sum, Term::AbsoluteDifference) => entry::<I, Patches<rules::Manhattan, V>>(),
        (Reducer::Max, Term::Sum) => entry::<I, Patches<rules::MaxPlus, V>>(),
        (Reducer::Min, Term::Sum) => entry::<I, Patches<rules::MinPlus, V>>(),
        _ => unreachable!("no kernel for {reducer:?} of {term:?}"),
    }
}

struct Patches<R, V>(PhantomData<(R, V)>);

impl<R: Rule<V>, V: FloatVector> Body for Patches<R, V> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, a, b) = (call.cursor(0), call.cursor(1), call.cursor(2));
        let (width, mut col) = (I::REGISTERS / 2 / OUTER_ROWS * V::LANES, 0);
        while col < call.cols {
            let len = if !V::IS_RARE && call.cols - col >= width {
                width
            } else {
                V::LANES.min(call.cols - col)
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
                    if const { V::IS_RARE } || len < width {
                        patch.reduce::<R, V, 1, false>(len);
                    } else if const { I::REGISTERS == 32 } {
                        patch.reduce::<R, V, 4, true>(V::LANES);
                    } else {
                        patch.reduce::<R, V, 2, true>(V::LANES);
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
    /// `N` vectors of `len` lanes must lie within the rows of `b` and of the result. Those are all
    /// the lanes if `WHOLE`.
    #[inline(always)]
    unsafe fn reduce<R: Rule<V>, V: FloatVector, const N: usize, const WHOLE: bool>(
        &self,
        len: usize,
    ) {
        let mut totals = [[R::identity(); N]; OUTER_ROWS];
        let vector_at = |row: Cursor, vector: usize| row.at.wrapping_add(vector * size_of::<V>());
        // SAFETY: the caller's promise, and no row is past the last.
        unsafe {
            for k in 0..self.depth {
                unroll!(row < OUTER_ROWS => {
                    let a = V::splat(self.a.down(row.min(self.last_row)).right(k).read());
                    unroll!(vector < N => {
                        let b = V::load_lanes::<WHOLE>(vector_at(self.b.down(k), vector), len);
                        totals[row][vector] = R::step(totals[row][vector], b, a);
                    });
                });
                loop_barrier();
            }
            unroll!(row < OUTER_ROWS => unroll!(vector < N => {
                let to = vector_at(self.out.down(row.min(self.last_row)), vector);
                totals[row][vector].store_lanes::<WHOLE>(to, len);
            }));
        }
    }
}

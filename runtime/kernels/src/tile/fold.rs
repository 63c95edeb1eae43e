//! Reductions of a tile along one of its two axes.
//!
//! The result is a contiguous vector. The first operand's rows are contiguous. So are the second's,
//! if the term has one, except under [`Direction::DownWithColumn`].

use std::marker::PhantomData;

use eingraph_ir::{DType, Reducer};
use num_complex::{Complex32, Complex64};

use super::call::{Call, Cursor, Kernel};
use super::entry::{Body, entry};
use super::functions::for_types;
use super::rules::{self, Accumulator, Rule, Term};
use crate::Level;
use crate::simd::{Baseline, FloatVector, Isa, Vector, for_float_vector, loop_barrier, prefetch};

/// Rows that are read side by side, if they are long. With 8, memory was a third slower on Zen 5.
const BAND: usize = 4;
/// The bytes in a row that is long enough for the CPU to prefetch unasked.
const LONG_ROW: usize = 1024;
/// How far ahead shorter rows are prefetched, in bytes.
const AHEAD: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// One result for each row.
    Across,
    /// One result for each column.
    Down,
    /// As `Down`, with a second operand that repeats one element in each row.
    DownWithColumn,
}

/// The kernel of a reducer that gives an element, other than a [`product`](super::product) of floats.
pub(crate) fn fold(
    reducer: Reducer,
    term: Term,
    dtype: DType,
    direction: Direction,
    level: Level,
) -> Kernel {
    /// Arrays of 256 bits with AVX2, and otherwise of so many bytes.
    macro_rules! arrays {
        ($rule:ident, $bytes:expr) => {
            match level.runnable().simd() {
                #[cfg(target_arch = "x86_64")]
                crate::Simd::Avx2 | crate::Simd::Avx512 => {
                    directed::<rules::$rule, [T; 32 / size_of::<T>()], crate::simd::Avx2>(direction)
                }
                _ => directed::<rules::$rule, [T; usize::div_ceil($bytes, size_of::<T>())], Baseline>(direction),
            }
        };
    }
    // As with their elementwise functions, integers are not worth the build time on SSE2.
    const INTEGER_BYTES: usize = if cfg!(target_arch = "x86_64") { 1 } else { 16 };
    if matches!(dtype, DType::F32 | DType::F64) {
        return for_float_vector!(dtype, level, of_floats)(reducer, term, direction);
    }
    match reducer {
        Reducer::Sum => {
            for_types!(dtype integers arrays!(Sum, INTEGER_BYTES));
            for_types!(dtype complexes arrays!(Sum, 16));
        }
        Reducer::Prod => {
            for_types!(dtype integers directed::<rules::Prod, [T; 1], Baseline>(direction));
        }
        Reducer::Max | Reducer::Any => {
            for_types!(dtype [I32 i32, I64 i64, Bool u8] arrays!(Max, INTEGER_BYTES));
        }
        Reducer::Min | Reducer::All => {
            for_types!(dtype [I32 i32, I64 i64, Bool u8] arrays!(Min, INTEGER_BYTES));
        }
        Reducer::ArgMax | Reducer::ArgMin => {}
    }
    unreachable!("no kernel for {reducer:?} of {dtype}")
}

fn of_floats<V: FloatVector, I: Isa>(reducer: Reducer, term: Term, direction: Direction) -> Kernel {
    let choose = match (reducer, term) {
        (Reducer::Sum, Term::Plain) => directed::<rules::Sum, V, I>,
        (Reducer::Sum, Term::Product) => directed::<rules::Dot, V, I>,
        (Reducer::Sum, Term::SquaredDifference) => directed::<rules::Distance, V, I>,
        (Reducer::Sum, Term::AbsoluteDifference) => directed::<rules::Manhattan, V, I>,
        (Reducer::Max, Term::Plain) => directed::<rules::Max, V, I>,
        (Reducer::Max, Term::Sum) => directed::<rules::MaxPlus, V, I>,
        (Reducer::Min, Term::Plain) => directed::<rules::Min, V, I>,
        (Reducer::Min, Term::Sum) => directed::<rules::MinPlus, V, I>,
        _ => unreachable!("no kernel for {reducer:?} of {term:?}"),
    };
    choose(direction)
}

fn directed<R: Rule<V> + Rule<V::Tail>, V: Accumulator, I: Isa>(direction: Direction) -> Kernel {
    if direction == Direction::Across {
        entry::<I, Across<R, V>>()
    } else {
        // A constant condition keeps the compiler from building a kernel that nothing calls.
        if const { <R as Rule<V>>::BINARY } && direction == Direction::DownWithColumn {
            return entry::<I, Down<R, V, true>>();
        }
        entry::<I, Down<R, V, false>>()
    }
}

/// The operands of a term, at one position.
#[derive(Clone, Copy)]
struct Terms(Cursor, Cursor);

impl Terms {
    #[inline(always)]
    fn new<R: Rule<V>, V: Vector>(call: &Call<'_>) -> Self {
        Self(call.cursor(1), call.cursor(if R::BINARY { 2 } else { 1 }))
    }

    #[inline(always)]
    fn down(self, rows: usize) -> Self {
        Self(self.0.down(rows), self.1.down(rows))
    }

    /// Takes the `len` terms from column `col` on into `total`.
    ///
    /// # Safety
    ///
    /// They must lie within the row, and fill the vector if `WHOLE`.
    #[inline(always)]
    unsafe fn take<R: Rule<V>, V: Vector, const COLUMN: bool, const WHOLE: bool>(
        self,
        col: usize,
        len: usize,
        total: V,
    ) -> V {
        let bytes = col.wrapping_mul(size_of::<V::Scalar>()) as isize;
        // SAFETY: the caller's promise. Rows are contiguous, but for a repeated element.
        unsafe {
            let a = V::load_lanes::<WHOLE>(self.0.moved(bytes).at, len);
            let b = if const { !R::BINARY } {
                a
            } else if COLUMN {
                V::splat(self.1.read())
            } else {
                V::load_lanes::<WHOLE>(self.1.moved(bytes).at, len)
            };
            R::step(total, a, b)
        }
    }
}

/// Reduces each row. Four vectors of totals hide the latency of an addition.
struct Across<R, V>(PhantomData<(R, V)>);

impl<R: Rule<V> + Rule<V::Tail>, V: Accumulator> Body for Across<R, V> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, terms, cols) = (call.cursor(0), Terms::new::<R, V>(call), call.cols);
        let (lanes, bytes) = (V::LANES, cols.wrapping_mul(size_of::<V::Scalar>()));
        let ahead = terms
            .0
            .strides
            .row
            .wrapping_mul((AHEAD >> bytes.max(1).ilog2()) as isize);
        for row in 0..call.rows {
            let (at, mut col) = (terms.down(row), 0);
            let [mut a, mut b, mut c, mut d]: [V; 4] = [R::identity(); 4];
            let later = |col: usize| at.0.right(col).moved(ahead).at;
            // SAFETY: the three loops take whole groups, then vectors, then tails, of one row,
            // and the result has an element for each row.
            unsafe {
                if cols >= 4 * lanes {
                    while cols - col >= 4 * lanes {
                        a = at.take::<R, V, false, true>(col, lanes, a);
                        b = at.take::<R, V, false, true>(col + lanes, lanes, b);
                        c = at.take::<R, V, false, true>(col + 2 * lanes, lanes, c);
                        d = at.take::<R, V, false, true>(col + 3 * lanes, lanes, d);
                        col += 4 * lanes;
                        loop_barrier();
                    }
                    a = R::merge(R::merge(a, b), R::merge(c, d));
                }
                while cols - col >= lanes {
                    prefetch::<2>(later(col));
                    a = at.take::<R, V, false, true>(col, lanes, a);
                    col += lanes;
                    loop_barrier();
                }
                let mut total = if col > 0 {
                    a.into_tail::<R>()
                } else {
                    R::identity()
                };
                while col < cols {
                    let len = V::Tail::LANES.min(cols - col);
                    prefetch::<2>(later(col));
                    total = at
                        .take::<R, V::Tail, false, false>(col, len, total)
                        .first(len, total);
                    col += len;
                    loop_barrier();
                }
                let total = total.collapse::<R>();
                out.right(row)
                    .write(*(&raw const total).cast::<V::Scalar>());
            }
        }
        false
    }
}

/// Reduces each column, four vectors at a time.
struct Down<R, V, const COLUMN: bool>(PhantomData<(R, V)>);

impl<R: Rule<V> + Rule<V::Tail>, V: Accumulator, const COLUMN: bool> Body for Down<R, V, COLUMN> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, cols, lanes) = (call.cursor(0), call.cols, V::LANES);
        let is_long = cols >= LONG_ROW / size_of::<V::Scalar>();
        let mut band = Band {
            terms: Terms::new::<R, V>(call),
            rows: 0,
            is_first: true,
            is_narrow: cols < 4 * lanes,
        };
        let mut left = call.rows;
        while left > 0 {
            band.rows = if is_long { BAND.min(left) } else { left };
            let mut col = 0;
            // SAFETY: the three loops take whole groups, then vectors, then tails, of a band, and
            // the result is as long as a row. The first band writes all of it.
            unsafe {
                while const { !V::IS_RARE } && cols - col >= 4 * lanes {
                    let [mut a, mut b, mut c, mut d]: [V; 4] = match band.is_first {
                        true => [R::identity(); 4],
                        false => out.right(col).read(),
                    };
                    for row in 0..band.rows {
                        let at = band.terms.down(row);
                        a = at.take::<R, V, COLUMN, true>(col, lanes, a);
                        b = at.take::<R, V, COLUMN, true>(col + lanes, lanes, b);
                        c = at.take::<R, V, COLUMN, true>(col + 2 * lanes, lanes, c);
                        d = at.take::<R, V, COLUMN, true>(col + 3 * lanes, lanes, d);
                        loop_barrier();
                    }
                    out.right(col).write([a, b, c, d]);
                    col += 4 * lanes;
                }
                while const { V::LANES > V::Tail::LANES } && cols - col >= lanes {
                    band.reduce::<R, V, COLUMN, true>(col, lanes, out);
                    col += lanes;
                }
                while col < cols {
                    let len = V::Tail::LANES.min(cols - col);
                    band.reduce::<R, V::Tail, COLUMN, false>(col, len, out);
                    col += len;
                }
            }
            (band.terms, band.is_first) = (band.terms.down(band.rows), false);
            left -= band.rows;
        }
        false
    }
}

/// Some rows of a tile.
struct Band {
    terms: Terms,
    rows: usize,
    is_first: bool,
    /// Whether there are too few columns to hide latency, so that rows must take turns instead.
    is_narrow: bool,
}

impl Band {
    /// Takes one vector of columns into `out`.
    ///
    /// # Safety
    ///
    /// They must lie within the rows and the result, and fill the vector if `WHOLE`.
    #[inline(always)]
    unsafe fn reduce<R: Rule<V>, V: Vector, const COLUMN: bool, const WHOLE: bool>(
        &self,
        col: usize,
        len: usize,
        out: Cursor,
    ) {
        let (mut at, mut left, out) = (self.terms, self.rows, out.right(col));
        // SAFETY: the caller's promise, and `at` stays within the band's rows.
        unsafe {
            let mut total = if self.is_first {
                R::identity()
            } else {
                V::load_lanes::<WHOLE>(out.at, len)
            };
            if const { !V::IS_RARE } && self.is_narrow && left >= 2 {
                let mut other = R::identity();
                while left >= 2 {
                    prefetch::<2>(at.0.down(AHEAD / 64).right(col).at);
                    total = at.take::<R, V, COLUMN, WHOLE>(col, len, total);
                    other = at.down(1).take::<R, V, COLUMN, WHOLE>(col, len, other);
                    (at, left) = (at.down(2), left - 2);
                    loop_barrier();
                }
                total = R::merge(total, other);
            }
            for row in 0..left {
                total = at.down(row).take::<R, V, COLUMN, WHOLE>(col, len, total);
                loop_barrier();
            }
            total.store_lanes::<WHOLE>(out.at, len);
        }
    }
}

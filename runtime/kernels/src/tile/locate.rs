//! The first position of the greatest or least float in each row or column, in one pass.
//!
//! Each result is a pair of `f64`: the extreme and its position. NaN beats any number. The second
//! operand is never read: its address is the position at which the tile starts.

use std::marker::PhantomData;

use eingraph_ir::{DType, Reducer};

use super::call::{Call, Cursor, Kernel};
use super::entry::{Body, entry, on_baseline};
use super::fold::Direction;
use super::rules::{Accumulator, Max, Min, Rule};
use crate::Level;
use crate::cache::LINE;
use crate::float::Float;
use crate::simd::{FloatVector, Isa, for_float_vector, loop_barrier, prefetch};

/// The type that holds a result. Its imaginary part is the position.
pub(crate) const LOCATED: DType = DType::C64;

/// The kernel for `ArgMax` or `ArgMin` of a float type, on tiles with sides of under 2²⁴.
pub(crate) fn locate(reducer: Reducer, dtype: DType, direction: Direction, level: Level) -> Kernel {
    fn of_floats<V: FloatVector, I: Isa>(is_max: bool, across: bool) -> Kernel {
        match (is_max, across) {
            (true, true) => entry::<I, Across<Max, V>>(),
            (true, false) => entry::<I, Down<Max, V>>(),
            (false, true) => entry::<I, Across<Min, V>>(),
            (false, false) => entry::<I, Down<Min, V>>(),
        }
    }
    let choose = for_float_vector!(dtype, level, of_floats);
    choose(reducer == Reducer::ArgMax, direction == Direction::Across)
}

/// The kernel that merges two rows of results, of which the first has the earlier positions.
pub(crate) fn merge_located(reducer: Reducer) -> Kernel {
    match reducer {
        Reducer::ArgMax => on_baseline::<Merge<true>>,
        _ => on_baseline::<Merge<false>>,
    }
}

struct Merge<const MAX: bool>;

impl<const MAX: bool> Body for Merge<MAX> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, rows) = (call.cursor(0), call.cursor(1));
        for col in 0..call.cols {
            // SAFETY: `col` is within the call's tiles.
            unsafe {
                let (first, second) = (rows.right(col), rows.down(1).right(col));
                let (a, b): (f64, f64) = (first.read(), second.read());
                let holds = a.is_nan() | if MAX { a >= b } else { a <= b };
                let winner = std::hint::select_unpredictable(holds, first, second);
                out.right(col).write(winner.read::<[f64; 2]>());
            }
        }
        false
    }
}

/// The extreme so far in each lane, and where it was first seen.
#[derive(Clone, Copy)]
struct Best<V> {
    value: V,
    position: V,
}

impl<V: FloatVector> Best<V> {
    #[inline(always)]
    fn meet<R: Rule<V>>(self, value: V, position: V) -> Self {
        let value = R::merge(self.value, value);
        let position = value.if_equal(self.value, self.position, position);
        let position = self.value.if_equal(self.value, position, self.position);
        Self { value, position }
    }

    /// The position in each lane that holds `extreme`, and infinity in the others.
    #[inline(always)]
    fn candidates(self, extreme: V) -> V {
        let none = V::splat(Float::of(f64::INFINITY));
        let if_nan = self.value.if_equal(self.value, none, self.position);
        self.value.if_equal(extreme, self.position, if_nan)
    }

    /// # Safety
    ///
    /// `lane` must be one of the vector's, and `to` writable for a result.
    #[inline(always)]
    unsafe fn write(&self, lane: usize, start: f64, to: Cursor) {
        // SAFETY: the caller's promise.
        unsafe {
            let read = |vector: *const V| (*vector.cast::<V::Scalar>().wrapping_add(lane)).widen();
            to.write([read(&self.value), start + read(&self.position)]);
        }
    }
}

struct Across<R, V>(PhantomData<(R, V)>);

impl<R: Rule<V>, V: FloatVector> Body for Across<R, V> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, values, start) = (call.cursor(0), call.cursor(1), call.cursor(2).at.addr());
        let (cols, step) = (call.cols, V::splat(Float::of(V::LANES as f64)));
        for row in 0..call.rows {
            let (values, mut position, mut col) = (values.down(row), V::iota(), 0);
            let value = R::identity();
            let [mut even, mut odd] = [Best { value, position }; 2];
            // SAFETY: the loads lie within a row, and the result has an element for each row.
            unsafe {
                while cols - col >= 2 * V::LANES {
                    let next = position.add(step);
                    even = even.meet::<R>(V::load(values.right(col).at), position);
                    odd = odd.meet::<R>(V::load(values.right(col + V::LANES).at), next);
                    (position, col) = (position.add(step.add(step)), col + 2 * V::LANES);
                    loop_barrier();
                }
                while col < cols {
                    let len = V::LANES.min(cols - col);
                    let tail = V::load_lanes::<false>(values.right(col).at, len).first(len, value);
                    even = even.meet::<R>(tail, position);
                    (position, col) = (position.add(step), col + len);
                    loop_barrier();
                }
                // A lane that met only the identity has its own number, so lane 0 wins that tie.
                let value = R::merge(even.value, odd.value).collapse::<R>();
                let candidates = even.candidates(value).below(odd.candidates(value));
                let position = candidates.collapse::<Min>();
                Best { value, position }.write(0, start as f64, out.right(row));
            }
        }
        false
    }
}

struct Down<R, V>(PhantomData<(R, V)>);

impl<R: Rule<V>, V: FloatVector> Body for Down<R, V> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, values, start) = (call.cursor(0), call.cursor(1), call.cursor(2).at.addr());
        let (zero, one) = (V::splat(Float::of(0.0)), V::splat(Float::of(1.0)));
        for col in (0..call.cols).step_by(V::LANES) {
            let (len, mut position) = (V::LANES.min(call.cols - col), zero);
            let value = R::identity();
            let mut best = Best { value, position };
            // SAFETY: the loads lie within the tile, and the result is as long as a row.
            unsafe {
                for row in 0..call.rows {
                    let at = values.down(row).right(col);
                    prefetch::<2>(at.moved(4 * LINE as isize).at);
                    best = best.meet::<R>(V::load_lanes::<false>(at.at, len), position);
                    position = position.add(one);
                    loop_barrier();
                }
                for lane in 0..len {
                    best.write(lane, start as f64, out.right(col + lane));
                    loop_barrier();
                }
            }
        }
        false
    }
}

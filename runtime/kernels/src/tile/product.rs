//! Products of floats along one axis of a tile.
//!
//! Lanes, tiles and threads each multiply factors that are not neighbours, which could overflow
//! where the written order does not. So a partial result is a [`Scaled`], and only the last step
//! makes an element of it. Operands and results are laid out as for [`fold`](super::fold).

use std::marker::PhantomData;

use eingraph_ir::DType;
use num_complex::{Complex32, Complex64};

use super::call::{Call, Cursor, Kernel};
use super::entry::{Body, on_baseline, up_to_avx2};
use super::fold::Direction;
use crate::Level;
use crate::math::scaled::{Factor, Mantissa, Scaled};
use crate::simd::{Isa, loop_barrier};

/// The products that a row is dealt out to, which hide the latency of normalising.
const TOTALS: usize = 16;

/// The size of a partial product of elements of a float or complex type.
pub(crate) fn scaled_size(dtype: DType) -> usize {
    match dtype.is_complex() {
        true => size_of::<Scaled<Complex64>>(),
        false => size_of::<Scaled<f64>>(),
    }
}

/// The kernel that gives partial products of elements.
pub(crate) fn product(dtype: DType, direction: Direction, level: Level) -> Kernel {
    match (dtype, direction) {
        (DType::F32, Direction::Across) => up_to_avx2::<Across<f32>>(level),
        (DType::F32, _) => up_to_avx2::<Down<f32>>(level),
        (DType::F64, Direction::Across) => up_to_avx2::<Across<f64>>(level),
        (DType::F64, _) => up_to_avx2::<Down<f64>>(level),
        (DType::C32, _) => plain::<Complex32>(direction),
        (DType::C64, _) => plain::<Complex64>(direction),
        _ => unreachable!("no kernel for a scaled product of {dtype}"),
    }
}

/// The kernel that multiplies partial products.
pub(crate) fn merge_products(dtype: DType, direction: Direction) -> Kernel {
    match dtype.is_complex() {
        true => plain::<Scaled<Complex64>>(direction),
        false => plain::<Scaled<f64>>(direction),
    }
}

/// The kernel that makes an element of each partial product.
pub(crate) fn unscale(dtype: DType) -> Kernel {
    match dtype {
        DType::F32 => on_baseline::<Unscale<f32>>,
        DType::F64 => on_baseline::<Unscale<f64>>,
        DType::C32 => on_baseline::<Unscale<Complex32>>,
        DType::C64 => on_baseline::<Unscale<Complex64>>,
        _ => unreachable!("no kernel for a scaled product of {dtype}"),
    }
}

fn plain<T: Factor>(direction: Direction) -> Kernel {
    match direction {
        Direction::Across => on_baseline::<InTurn<T, true>>,
        _ => on_baseline::<InTurn<T, false>>,
    }
}

/// Multiplies `total` by the first `len` factors of a row.
///
/// # Safety
///
/// They must be readable.
#[inline(always)]
unsafe fn in_turn<T: Factor>(
    mut total: Scaled<T::Mantissa>,
    row: Cursor,
    len: usize,
) -> Scaled<T::Mantissa> {
    for col in 0..len {
        // SAFETY: the caller's promise.
        total = total.times(unsafe { row.right(col).read::<T>() }.scaled());
        if (len - 1 - col).is_multiple_of(Scaled::<T::Mantissa>::RUN) {
            total = total.normalised();
        }
        loop_barrier();
    }
    total
}

/// Reduces each row, or else each column, one factor at a time.
struct InTurn<T, const ACROSS: bool>(PhantomData<T>);

impl<T: Factor, const ACROSS: bool> Body for InTurn<T, ACROSS> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, factors) = (call.cursor(0), call.cursor(1));
        let (factors, lines, len) = match ACROSS {
            true => (factors, call.rows, call.cols),
            false => (factors.transposed(), call.cols, call.rows),
        };
        for line in 0..lines {
            // SAFETY: the line is within the tile, and the result has an element for each.
            unsafe { (out.right(line)).write(in_turn::<T>(Scaled::ONE, factors.down(line), len)) };
        }
        false
    }
}

/// Products side by side, laid out for the compiler to vectorise.
struct Totals<M> {
    mantissas: [M; TOTALS],
    exponents: [i64; TOTALS],
}

impl<M: Mantissa> Totals<M> {
    const ONE: Self = Self {
        mantissas: [M::ONE; TOTALS],
        exponents: [0; TOTALS],
    };

    #[inline(always)]
    fn get(&self, lane: usize) -> Scaled<M> {
        Scaled {
            mantissa: self.mantissas[lane],
            exponent: self.exponents[lane],
        }
    }

    #[inline(always)]
    fn update(&mut self, new: impl Fn(usize, Scaled<M>) -> Scaled<M>) {
        for lane in 0..TOTALS {
            let Scaled { mantissa, exponent } = new(lane, self.get(lane));
            (self.mantissas[lane], self.exponents[lane]) = (mantissa, exponent);
        }
    }

    /// The product of `count` groups of adjacent factors, which start `stride` bytes apart.
    ///
    /// # Safety
    ///
    /// They must be readable.
    #[inline(always)]
    unsafe fn of<T: Factor<Mantissa = M>>(mut at: Cursor, stride: isize, count: usize) -> Self {
        let mut totals = Self::ONE;
        for left in (0..count).rev() {
            // SAFETY: the caller's promise.
            let factors: [T; TOTALS] = unsafe { at.read() };
            totals.update(|lane, total| total.times(factors[lane].scaled()));
            if left.is_multiple_of(Scaled::<M>::RUN) {
                totals.update(|_, total| total.normalised());
            }
            at = at.moved(stride);
            loop_barrier();
        }
        totals
    }
}

/// Reduces each row.
struct Across<T>(PhantomData<T>);

impl<T: Factor> Body for Across<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, factors) = (call.cursor(0), call.cursor(1));
        let groups = if call.cols >= 2 * TOTALS {
            call.cols / TOTALS
        } else {
            0
        };
        let grouped = groups * TOTALS;
        for row in 0..call.rows {
            let (at, mut total) = (factors.down(row), Scaled::ONE);
            // SAFETY: the groups and the rest make up one contiguous row, and the result has an
            // element for each row.
            unsafe {
                if groups > 0 {
                    let totals = Totals::of::<T>(at, size_of::<[T; TOTALS]>() as isize, groups);
                    let lanes = (0..TOTALS).map(|lane| totals.get(lane));
                    total = lanes.fold(total, Scaled::times).normalised();
                }
                (out.right(row)).write(in_turn::<T>(total, at.right(grouped), call.cols - grouped));
            }
        }
        false
    }
}

/// Reduces each column.
struct Down<T>(PhantomData<T>);

impl<T: Factor> Body for Down<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, factors) = (call.cursor(0), call.cursor(1));
        let grouped = call.cols - call.cols % TOTALS;
        // SAFETY: the groups and the rest make up the contiguous rows, and the result is as long.
        unsafe {
            for col in (0..grouped).step_by(TOTALS) {
                let totals = Totals::of::<T>(factors.right(col), factors.strides.row, call.rows);
                (0..TOTALS).for_each(|lane| out.right(col + lane).write(totals.get(lane)));
            }
            for col in grouped..call.cols {
                let column = factors.right(col).transposed();
                (out.right(col)).write(in_turn::<T>(Scaled::ONE, column, call.rows));
            }
        }
        false
    }
}

struct Unscale<T>(PhantomData<T>);

impl<T: Factor> Body for Unscale<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        for row in 0..call.rows {
            let [out, products] = [0, 1].map(|tile| call.cursor(tile).down(row));
            for col in 0..call.cols {
                // SAFETY: the position is within the call's tiles.
                unsafe { out.right(col).write(T::nearest(products.right(col).read())) };
                loop_barrier();
            }
        }
        false
    }
}

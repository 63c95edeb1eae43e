//! The innermost loop of a gather or a scatter, for each element type.

#![allow(unsafe_code)]

use eingraph_ir::DType::{Bool, C32, C64, F32, F64, I32, I64};
use eingraph_ir::{Combine, DType};
use num_complex::{Complex32, Complex64};

use super::spec::Transfer;
use super::walk::{Offsets, Plane, step};
use crate::math::complex;

/// Where a plane starts in each array.
#[derive(Clone, Copy)]
pub(super) struct Arrays {
    pub dense: *mut u8,
    pub table: *mut u8,
    /// Laid out as the table is. Only a [`compensated`] sum has them.
    pub errors: *mut u8,
    pub offsets: *const i64,
}

impl Arrays {
    /// The same arrays of elements of `size` bytes, from the offsets `at`.
    pub fn moved(self, at: Offsets, size: usize) -> Self {
        let bytes = |side: usize| at[side].wrapping_mul(size as isize);
        Self {
            dense: self.dense.wrapping_offset(bytes(0)),
            table: self.table.wrapping_offset(bytes(1)),
            errors: self.errors.wrapping_offset(bytes(1)),
            offsets: self.offsets.wrapping_offset(at[2]),
        }
    }
}

/// Moves a plane between the dense array and the table.
pub(super) type Mover = unsafe fn(&Arrays, &Plane);

/// A match on `$key` that gives a mover, from rows of a pattern, an element type and a statement.
macro_rules! movers {
    ($key:expr, $arrays:ident, |$dense:ident, $table:ident| $($case:pat => $ty:ty, $move:expr;)*) => {
        match $key {
            $($case => |$arrays, plane| {
                // SAFETY: the caller of a `Mover` vouches for every position of the plane.
                unsafe { each::<$ty>($arrays, plane, |$dense, $table| $move) }
            },)*
            other => panic!("no kernel for {other:?}"),
        }
    };
}

/// An integer divisor of zero gives 0, as in a region. It is for the caller to report.
pub(super) fn mover(dtype: DType, transfer: Transfer) -> Mover {
    use Combine::{Add, And, Div, Mul, Or, Rem, Replace};
    use Transfer::{Gather, Scatter};
    if matches!(transfer, Gather | Scatter(Replace)) {
        return copier(dtype.size(), transfer == Gather);
    }
    movers! { (transfer, dtype), arrays, |dense, table|
        (Scatter(Add), F32) => f32, *table += *dense;
        (Scatter(Add), F64) => f64, *table += *dense;
        (Scatter(Add), I32) => i32, *table = (*table).wrapping_add(*dense);
        (Scatter(Add), I64) => i64, *table = (*table).wrapping_add(*dense);
        (Scatter(Add), C32) => Complex32, *table += *dense;
        (Scatter(Add), C64) => Complex64, *table += *dense;
        (Scatter(Mul), F32) => f32, *table *= *dense;
        (Scatter(Mul), F64) => f64, *table *= *dense;
        (Scatter(Mul), I32) => i32, *table = (*table).wrapping_mul(*dense);
        (Scatter(Mul), I64) => i64, *table = (*table).wrapping_mul(*dense);
        (Scatter(Mul), C32) => Complex32, *table *= *dense;
        (Scatter(Mul), C64) => Complex64, *table *= *dense;
        (Scatter(Div), F32) => f32, *table /= *dense;
        (Scatter(Div), F64) => f64, *table /= *dense;
        (Scatter(Div), I32) => i32, *table = if *dense == 0 { 0 } else { (*table).wrapping_div(*dense) };
        (Scatter(Div), I64) => i64, *table = if *dense == 0 { 0 } else { (*table).wrapping_div(*dense) };
        (Scatter(Div), C32) => Complex32, *table = complex::widened_pair(complex::div, *table, *dense);
        (Scatter(Div), C64) => Complex64, *table = complex::widened_pair(complex::div, *table, *dense);
        (Scatter(Rem), F32) => f32, *table %= *dense;
        (Scatter(Rem), F64) => f64, *table %= *dense;
        (Scatter(Rem), I32) => i32, *table = (*table).checked_rem(*dense).unwrap_or(0);
        (Scatter(Rem), I64) => i64, *table = (*table).checked_rem(*dense).unwrap_or(0);
        (Scatter(And), Bool) => u8, *table &= *dense;
        (Scatter(Or), Bool) => u8, *table |= *dense;
    }
}

/// Copies elements of any type that has this size.
fn copier(size: usize, gathers: bool) -> Mover {
    movers! { (gathers, size), arrays, |dense, table|
        (true, 1) => u8, *dense = *table;
        (true, 4) => u32, *dense = *table;
        (true, 8) => [u32; 2], *dense = *table;
        (true, 16) => [u64; 2], *dense = *table;
        (false, 1) => u8, *table = *dense;
        (false, 4) => u32, *table = *dense;
        (false, 8) => [u32; 2], *table = *dense;
        (false, 16) => [u64; 2], *table = *dense;
    }
}

/// Adds floats to the table by Kahan's method, with a running error for each position.
pub(super) fn compensated(dtype: DType) -> Mover {
    macro_rules! add {
        ($arrays:ident, $dense:ident, $table:ident, $parts:literal x $float:ty) => {{
            let distance = $table.addr().wrapping_sub($arrays.table.addr());
            let errors = $arrays
                .errors
                .wrapping_add(distance)
                .cast::<[$float; $parts]>();
            for part in 0..$parts {
                let (old, term) = ((*$table)[part], (*$dense)[part] - (*errors)[part]);
                let new = old + term;
                let error = (new - old) - term;
                (*$table)[part] = new;
                // An infinity would otherwise make the next term NaN.
                (*errors)[part] = if error.abs() < <$float>::INFINITY {
                    error
                } else {
                    0.0
                };
            }
        }};
    }
    movers! { dtype, arrays, |dense, table|
        F32 => [f32; 1], add!(arrays, dense, table, 1 x f32);
        F64 => [f64; 1], add!(arrays, dense, table, 1 x f64);
        C32 => [f32; 2], add!(arrays, dense, table, 2 x f32);
        C64 => [f64; 2], add!(arrays, dense, table, 2 x f64);
    }
}

/// Gathers floats, and leaves -0 in their place, which adds nothing to any number.
pub(super) fn extractor(dtype: DType) -> Mover {
    movers! { dtype, arrays, |dense, table|
        F32 => f32, *dense = table.replace(-0.0);
        F64 => f64, *dense = table.replace(-0.0);
        C32 => [f32; 2], *dense = table.replace([-0.0; 2]);
        C64 => [f64; 2], *dense = table.replace([-0.0; 2]);
    }
}

/// Calls `visit` with each pair of elements in a plane.
///
/// # Safety
///
/// The plane's offsets must be readable.
#[inline(always)]
unsafe fn each<T>(arrays: &Arrays, &[rows, row]: &Plane, visit: impl Fn(*mut T, *mut T)) {
    let (dense, table, offsets) = (
        arrays.dense.cast::<T>(),
        arrays.table.cast::<T>(),
        arrays.offsets,
    );
    let pair = |at: [isize; 3]| {
        // SAFETY: the caller's promise.
        let offset = unsafe { offsets.offset(at[2]).read() } as isize;
        (
            dense.wrapping_offset(at[0]),
            table.wrapping_offset(at[1].wrapping_add(offset)),
        )
    };
    for start in (0..rows.extent).map(|n| step([0; 3], rows.strides, n)) {
        if row.strides == [1, 1, 0] {
            let (dense, table) = pair(start);
            (0..row.extent).for_each(|n| visit(dense.wrapping_add(n), table.wrapping_add(n)));
        } else {
            let pairs = (0..row.extent).map(|n| pair(step(start, row.strides, n)));
            pairs.for_each(|(dense, table)| visit(dense, table));
        }
    }
}

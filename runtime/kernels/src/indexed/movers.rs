//! The innermost loop of a gather or a scatter, for each element type.

#![allow(unsafe_code)]

use eingraph_ir::DType;
use num_complex::{Complex32, Complex64};

use super::Transfer;
use super::walk::{Plane, step};

/// Moves a plane between the dense array and the table, with the offsets that it starts at.
pub(super) type Mover = unsafe fn(*mut u8, *mut u8, *const i64, &Plane);

pub(super) fn mover(dtype: DType, transfer: Transfer) -> Mover {
    macro_rules! movers {
        ($($transfer:ident $dtype:pat => $ty:ty, |$dense:ident, $table:ident| $move:expr;)*) => {
            match (transfer, dtype) {$(
                (Transfer::$transfer, $dtype) => |dense, table, offsets, plane| {
                    // SAFETY: the caller of a `Mover` vouches for every position of the plane.
                    unsafe { each::<$ty>(dense.cast(), table.cast(), offsets, plane, |$dense, $table| $move) }
                },)*
                (Transfer::ScatterAdd, DType::Bool) => panic!("a scatter adds numbers"),
            }
        };
    }
    use DType::{Bool, C32, C64, F32, F64, I32, I64};
    movers! {
        Gather Bool => u8, |dense, table| *dense = *table;
        Gather F32 | I32 => u32, |dense, table| *dense = *table;
        Gather F64 | I64 | C32 => [u32; 2], |dense, table| *dense = *table;
        Gather C64 => [u64; 2], |dense, table| *dense = *table;
        Scatter Bool => u8, |dense, table| *table = *dense;
        Scatter F32 | I32 => u32, |dense, table| *table = *dense;
        Scatter F64 | I64 | C32 => [u32; 2], |dense, table| *table = *dense;
        Scatter C64 => [u64; 2], |dense, table| *table = *dense;
        ScatterAdd F32 => f32, |dense, table| *table += *dense;
        ScatterAdd F64 => f64, |dense, table| *table += *dense;
        ScatterAdd I32 => i32, |dense, table| *table = (*table).wrapping_add(*dense);
        ScatterAdd I64 => i64, |dense, table| *table = (*table).wrapping_add(*dense);
        ScatterAdd C32 => Complex32, |dense, table| *table += *dense;
        ScatterAdd C64 => Complex64, |dense, table| *table += *dense;
    }
}

/// Calls `visit` with each pair of elements in a plane.
///
/// # Safety
///
/// The plane's offsets must be readable.
#[inline(always)]
unsafe fn each<T>(
    dense: *mut T,
    table: *mut T,
    offsets: *const i64,
    &[rows, row]: &Plane,
    visit: impl Fn(*mut T, *mut T),
) {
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

//! Moving tiles between any two layouts, and making tiles of positions.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use eingraph_ir::DType;

use super::map::{self, Lanewise};
use super::{Body, Call, Cursor, Isa, Kernel, LANES, Strides, keep_rolled};
use crate::Level;

/// The kernel that copies elements of type `dtype` between tiles with these strides.
pub(crate) fn copy(dtype: DType, to: Strides, from: Strides, level: Level) -> Kernel {
    match dtype.size() {
        1 => copy_of::<u8>(to, from, level),
        4 => copy_of::<u32>(to, from, level),
        8 => copy_of::<u64>(to, from, level),
        _ => copy_of::<u128>(to, from, level),
    }
}

fn copy_of<T: Copy + Default>(to: Strides, from: Strides, level: Level) -> Kernel {
    let size = size_of::<T>() as isize;
    if to.col == size && (from.col == size || from.col == 0) {
        return map::narrow::<Same<T>>(level);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = super::transpose::kernel(size, to, from, level) {
        return kernel;
    }
    super::on_baseline::<Strided<T>>
}

struct Same<T>(PhantomData<T>);

impl<T: Copy + Default> Lanewise for Same<T> {
    type A = T;
    type B = ();
    type C = ();
    type Out = T;

    #[inline(always)]
    fn apply<I: Isa>(a: T, (): (), (): ()) -> T {
        a
    }
}

struct Strided<T>(PhantomData<T>);

impl<T: Copy> Body for Strided<T> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        // SAFETY: these are the call's tiles.
        unsafe { copy_elements::<T>(call.cursor(0), call.cursor(1), call.rows, call.cols) };
        false
    }
}

/// # Safety
///
/// Both cursors must be at tiles of `rows` by `cols` elements that do not overlap.
#[inline(never)]
pub(super) unsafe fn copy_elements<T: Copy>(
    mut to: Cursor,
    mut from: Cursor,
    mut rows: usize,
    mut cols: usize,
) {
    if cols < LANES && rows > cols {
        (to, from, rows, cols) = (to.transposed(), from.transposed(), cols, rows);
    }
    for row in 0..rows {
        let (to, from) = (to.down(row), from.down(row));
        for col in 0..cols {
            // SAFETY: the caller's promise.
            unsafe { to.right(col).write(from.right(col).read::<T>()) };
        }
    }
}

/// The kernel that writes, as `i32` or `i64`, the addresses of an operand that it never reads.
pub(crate) fn positions(dtype: DType, level: Level) -> Kernel {
    match dtype {
        DType::I32 => super::up_to_avx2::<Positions<false>>(level),
        _ => super::up_to_avx2::<Positions<true>>(level),
    }
}

struct Positions<const LONG: bool>;

impl<const LONG: bool> Body for Positions<LONG> {
    #[inline(always)]
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool {
        let (out, from, cols) = (call.cursor(0), call.cursor(1), call.cols);
        for row in 0..call.rows {
            let (out, from) = (out.down(row).at, from.down(row));
            for col in 0..cols {
                let position = from.right(col).at.addr() as isize;
                // SAFETY: the result's rows are contiguous, and `col` is within one.
                unsafe {
                    if LONG {
                        out.cast::<i64>().add(col).write(position as i64);
                    } else {
                        out.cast::<i32>().add(col).write(position as i32);
                    }
                }
            }
            keep_rolled();
        }
        false
    }
}

//! Moving tiles between any two layouts, and making tiles of positions.

use std::marker::PhantomData;

use eingraph_ir::DType;

use super::call::{Call, Kernel, Strides};
use super::entry::{Body, up_to_avx2};
use super::map::{self, Lanewise};
use super::strided;
use crate::Level;
use crate::simd::{Isa, loop_barrier};

/// The kernel that copies elements of type `dtype` between tiles with these strides.
pub(crate) fn copy(dtype: DType, to: Strides, from: Strides, level: Level) -> Kernel {
    match dtype.size() {
        1 => copy_of::<u8>(to, from, level),
        4 => copy_of::<u32>(to, from, level),
        8 => copy_of::<u64>(to, from, level),
        16 => copy_of::<u128>(to, from, level),
        size => unreachable!("no kernel copies elements of {size} bytes"),
    }
}

fn copy_of<T: Copy + Default>(to: Strides, from: Strides, level: Level) -> Kernel {
    let size = size_of::<T>() as isize;
    if to.col == size && (from.col == size || from.col == 0) {
        return map::narrow::<Same<T>>(level);
    }
    strided::kernel::<T>(to, from, level)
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

/// The kernel that writes, as `i32` or `i64`, the addresses of an operand that it never reads.
pub(crate) fn positions(dtype: DType, level: Level) -> Kernel {
    match dtype {
        DType::I32 => up_to_avx2::<Positions<false>>(level),
        _ => up_to_avx2::<Positions<true>>(level),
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
            loop_barrier();
        }
        false
    }
}

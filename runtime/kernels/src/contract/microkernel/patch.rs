//! Microkernels for small products: a list of patches of the result, each summed in registers
//! straight from the operands.
//!
//! A patch has no edge to handle. A vector that would overrun its row starts earlier instead, and
//! spare rows repeat the last, so some elements are written twice with the same value. That needs
//! vectors of every width down to a single number.

use eingraph_ir::DType;

use super::gemm::combine_parts;
use crate::contract::axes::{A, B, Offsets, Pointers};
use crate::simd::{Number, Vector, compiled_for, keep_rolled, unroll};

pub const PATCH_ROWS: usize = 4;
pub const PATCH_VECTORS: usize = 2;

/// The most numbers in a vector that is gathered.
pub const GATHERED_LANES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Patch {
    /// The offset in `a` of each real row, and in `b` of each vector.
    pub a: [isize; PATCH_ROWS],
    pub b: [isize; PATCH_VECTORS],
    /// A row's offset in the result plus a vector's is where that vector is stored.
    pub rows: [isize; PATCH_ROWS],
    pub columns: [isize; PATCH_VECTORS],
}

/// What all the patches of a box share.
#[derive(Debug)]
pub struct Terms {
    pub list: Vec<Offsets>,
    /// For a kernel that gathers, the offset in `b` of each number in a vector.
    pub lanes: [isize; GATHERED_LANES],
    pub complex: bool,
}

pub type PatchFn = unsafe fn(&[Patch], &Terms, *const u8, *const u8, *mut u8);

/// The microkernels for one width of vector.
#[derive(Debug)]
pub struct Family {
    pub bytes: usize,
    /// Whether `b` is read a number at a time, and so may have any strides.
    pub gathers: bool,
    /// Real rows and vectors in a patch, and the kernel.
    pub kernels: &'static [(usize, usize, PatchFn)],
}

macro_rules! family {
    ($entry:ident, $vector:ty, all) => {
        family!($entry, $vector, false: 1 x 1, 2 x 1, 3 x 1, 4 x 1, 2 x 2, 3 x 2, 4 x 2)
    };
    ($entry:ident, $vector:ty, even) => {
        family!($entry, $vector, false: 2 x 1, 4 x 1, 2 x 2, 4 x 2)
    };
    ($entry:ident, $vector:ty, gathered) => {
        family!($entry, $vector, true: 2 x 1, 4 x 1)
    };
    ($entry:ident, $vector:ty, $gathers:literal: $($rows:literal x $vectors:literal),*) => {
        Family {
            bytes: <$vector>::BYTES,
            gathers: $gathers,
            kernels: &[$(($rows, $vectors, $entry::<$vector, $rows, $vectors, $gathers>)),*],
        }
    };
}

/// The families for `dtype` that any processor runs.
pub const fn portable(dtype: DType) -> &'static [Family] {
    use crate::simd::registers::{F32x4, F64x2};

    match dtype {
        DType::F32 | DType::C32 => &[
            family!(baseline, [f32; 1], all),
            family!(baseline, [f32; 2], even),
            family!(baseline, F32x4, even),
        ],
        DType::F64 | DType::C64 => &[
            family!(baseline, [f64; 1], all),
            family!(baseline, F64x2, even),
        ],
        DType::I32 => &[family!(baseline, [i32; 1], false: 2 x 2)],
        DType::I64 => &[family!(baseline, [i64; 1], false: 2 x 2)],
        _ => &[],
    }
}

/// The families for AVX2 and AVX-512. A level runs those that are no wider than its own vectors.
pub const fn x86(dtype: DType) -> &'static [Family] {
    use crate::simd::registers::{__m128, __m128d, __m256, __m256d, __m512, __m512d, F32x2};

    match dtype {
        DType::F32 | DType::C32 => &[
            family!(baseline, [f32; 1], all),
            family!(avx2, F32x2, false: 2 x 1, 4 x 1, 3 x 2, 4 x 2),
            family!(avx2, __m128, all),
            family!(avx2, __m128, gathered),
            family!(avx2, __m256, all),
            family!(avx2, __m256, gathered),
            family!(avx512, __m512, even),
        ],
        DType::F64 | DType::C64 => &[
            family!(baseline, [f64; 1], all),
            family!(avx2, __m128d, false: 2 x 1, 4 x 1, 2 x 2, 3 x 2, 4 x 2),
            family!(avx2, __m256d, all),
            family!(avx2, __m256d, gathered),
            family!(avx512, __m512d, even),
        ],
        _ => portable(dtype),
    }
}

macro_rules! entry_point {
    ($name:ident, $isa:ident) => {
        compiled_for! { $isa:
            /// # Safety
            ///
            /// As for [`multiply`].
            unsafe fn $name<V: Vector, const ROWS: usize, const VECTORS: usize, const GATHERS: bool>(
                patches: &[Patch],
                terms: &Terms,
                a: *const u8,
                b: *const u8,
                c: *mut u8,
            ) {
                if const { compiled_for!($isa) } {
                    // SAFETY: the wrapper has the kernel's own conditions.
                    unsafe { multiply::<V, ROWS, VECTORS, GATHERS>(patches, terms, Pointers { a, b, c }) }
                }
            }
        }
    };
}

entry_point!(baseline, Baseline);
entry_point!(avx2, Avx2);
entry_point!(avx512, Avx512);

/// # Safety
///
/// The processor must run `V`, and the offsets must land on elements of the operands at each term.
#[inline(always)]
unsafe fn multiply<V: Vector, const ROWS: usize, const VECTORS: usize, const GATHERS: bool>(
    patches: &[Patch],
    terms: &Terms,
    at: Pointers,
) {
    let (terms, lanes, complex) = (&terms.list[..], terms.lanes, terms.complex);
    for patch in patches {
        // SAFETY: the caller vouches for the instruction set and for every address.
        unsafe {
            let zero = V::splat(Number::ZERO);
            let mut sums = [[zero; VECTORS]; ROWS];
            for term in terms {
                let (a, b) = (at.a.wrapping_offset(term[A]), at.b.wrapping_offset(term[B]));
                let mut vectors = [zero; VECTORS];
                unroll!(vector < VECTORS => {
                    let from = b.wrapping_offset(patch.b[vector]);
                    if GATHERS {
                        let numbers = (&raw mut vectors[vector]).cast::<V::Scalar>();
                        unroll!(lane < V::LANES => {
                            *numbers.add(lane) = *from.wrapping_offset(lanes[lane]).cast();
                        });
                    } else {
                        vectors[vector] = V::load(from);
                    }
                });
                unroll!(row < ROWS => {
                    let scalar = V::splat(*a.wrapping_offset(patch.a[row]).cast());
                    unroll!(vector < VECTORS => {
                        sums[row][vector] = sums[row][vector].add_product(scalar, vectors[vector]);
                    });
                });
                keep_rolled();
            }
            macro_rules! store {
                ($rows:expr) => {
                    unroll!(row < $rows => unroll!(vector < VECTORS => {
                        sums[row][vector].store(at.c.wrapping_offset(patch.rows[row] + patch.columns[vector]));
                    }))
                };
            }
            if const { V::Scalar::IS_FLOAT && V::LANES > 1 && ROWS.is_multiple_of(2) } && complex {
                combine_parts(&mut sums);
                store!(ROWS / 2);
            } else {
                store!(ROWS);
            }
        }
    }
}

//! The inner loops, compiled for each instruction set and element type.
//!
//! Drivers reach them through the function pointers of a [`Kernels`], chosen once when planning,
//! and so are compiled only once. Every offset and stride here counts bytes.

#![allow(unsafe_code)]

/// A loop of a constant few rounds, for the compiler to unroll. It is a `while` because iterators
/// in these much instantiated loops take most of the time to compile them.
macro_rules! unroll {
    ($index:ident < $count:expr => $body:expr) => {{
        let mut $index = 0;
        while $index < $count {
            $body;
            $index += 1;
        }
    }};
}

/// Methods of [`Vector`] whose bodies call intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! methods {
    ($(fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name $parameters -> $result {
            // SAFETY: the caller vouches for the instruction set and for any pointer.
            unsafe { $body }
        }
    )*};
}

mod moves;
#[cfg(target_arch = "aarch64")]
mod neon;
mod number;
mod patch;
mod products;
mod registers;
mod tile;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use eingraph_ir::DType;
use num_complex::Complex;

pub use moves::{Lanes, MAX_LANES, Move, Run, Turn};
pub use patch::{Family, GATHERED_LANES, Patch, PatchFn, Terms};
pub use products::{DepositFn, MAX_RUN, Products};
pub use tile::{Lookahead, MAX_ROWS, MAX_VECTORS, Panel, Rows, Sweep};
pub use vector::{Aligned, PIECE, prefetch};

use super::axes::Pointers;
use crate::{Level, Simd};
use number::Number;
use registers::{__m256, __m256d, __m512, __m512d, float32x4_t, float64x2_t};
use vector::Vector;

pub type TileFn = unsafe fn(&Rows, &Panel, &Sweep, &Pointers, &Lookahead<'_>);
pub type ProductsFn = unsafe fn(&Products<'_>);

/// The height of the tile that finishes off a few rows.
pub const LOW_ROWS: usize = 4;

/// The inner loops for one element type at one level.
#[derive(Debug)]
pub struct Kernels {
    /// Bytes per element.
    pub size: usize,
    pub complex: bool,
    pub tiles: Tiles,
    /// The microkernels for small products, some perhaps too wide for this level.
    pub families: &'static [Family],
    pub copy: unsafe fn(*const u8, *mut u8, &[Move], &[Run]),
    pub transpose: unsafe fn(*const u8, *mut u8, &[Move], &Lanes, &[Turn]),
    pub gather: unsafe fn(*const u8, *mut u8, &[Move], &[isize]),
    pub scatter: unsafe fn(*const u8, usize, &[isize], &[isize], *mut u8, bool),
    pub deposit_run: DepositFn,
    pub one_by_one: ProductsFn,
    /// For a stride in `a` of 0 and of one element.
    pub along_result: [ProductsFn; 2],
    pub along_sum: ProductsFn,
}

/// The microkernels for one vector type.
#[derive(Debug)]
pub struct Tiles {
    pub vector_bytes: usize,
    /// The real rows and the vectors of the largest tile.
    pub rows: usize,
    pub vectors: usize,
    /// Indexed by whether the tile is higher than [`LOW_ROWS`], then by its vectors. No vectors
    /// stands for part of one, in an operand that may end there.
    pub kernels: [[TileFn; MAX_VECTORS + 1]; 2],
    pub store_edge: tile::EdgeFn,
}

impl Kernels {
    /// They may be called only if the level [can run](Level::can_run).
    ///
    /// # Panics
    ///
    /// If `dtype` is `bool`.
    pub fn new(dtype: DType, level: Level) -> &'static Self {
        match level.simd() {
            Simd::Portable => portable::kernels(dtype),
            Simd::Avx2 => avx2::kernels(dtype),
            Simd::Avx512 => avx512::kernels(dtype),
            Simd::Neon => neon_level::kernels(dtype),
        }
    }

    /// The microkernel for `rows` by so many vectors, as [`Tiles::kernels`] counts them.
    #[inline]
    pub fn tile(&self, rows: &Rows, vectors: usize) -> TileFn {
        self.tiles.kernels[usize::from(rows.len * self.parts() > LOW_ROWS)][vectors]
    }

    /// Elements per vector.
    pub fn lanes(&self) -> usize {
        self.tiles.vector_bytes / self.size
    }

    /// Real numbers per element.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.complex)
    }

    /// The rows of the result in the largest tile.
    pub fn tile_rows(&self) -> usize {
        self.tiles.rows / self.parts()
    }
}

/// Compiles the inner loops with the given features, and lists them by element type.
///
/// Each `type: vector, packing vector, n` names the vector to compute in, one as wide whose scalars
/// suit [`moves::transpose`], and how many elements fill a piece. Other types go to `$fallback`.
macro_rules! level {
    (
        mod $name:ident $(for $architecture:literal with $features:literal)?: $rows:literal x $vectors:literal,
        patches: $patches:ident, else $fallback:expr;
        $($dtype:ident = $element:ty: $vector:ty, $packing:ty, $n:literal;)*
    ) => {
        mod $name {
            use super::*;

            entry_points! {
                [$($architecture, $features)?]
                tile::multiply[V: Vector, const R: usize, const N: usize, const SHORT: bool][V, R, N, SHORT]
                    (rows: &Rows, panel: &Panel, sweep: &Sweep, at: &Pointers, ahead: &Lookahead<'_>);
                tile::store_edge[V: Vector][V]
                    (tile: *const u8, vectors: usize, rows: &Rows, panel: &Panel, c: *mut u8, add: bool);
                moves::copy[V: Vector][V](from: *const u8, to: *mut u8, repeats: &[Move], runs: &[Run]);
                moves::transpose[V: Vector, const N: usize][V, N]
                    (from: *const u8, to: *mut u8, repeats: &[Move], lanes: &Lanes, turns: &[Turn]);
                products::along_result[V: Vector, const COMPLEX: bool, const MOVING: bool][V, COMPLEX, MOVING]
                    (block: &Products<'_>);
                products::along_sum[V: Vector, const COMPLEX: bool][V, COMPLEX](block: &Products<'_>);
            }

            const fn of_height<V: Vector, const R: usize>() -> [TileFn; MAX_VECTORS + 1] {
                [
                    multiply::<V, R, 1, true>,
                    multiply::<V, R, 1, false>,
                    multiply::<V, R, 2, false>,
                    multiply::<V, R, $vectors, false>,
                ]
            }

            pub fn kernels(dtype: DType) -> &'static Kernels {
                match dtype {
                    $(DType::$dtype => &const {
                        Kernels {
                            size: size_of::<$element>(),
                            complex: DType::$dtype.is_complex(),
                            tiles: Tiles {
                                vector_bytes: size_of::<$vector>(),
                                rows: $rows,
                                vectors: $vectors,
                                kernels: [of_height::<$vector, LOW_ROWS>(), of_height::<$vector, $rows>()],
                                store_edge: store_edge::<$vector>,
                            },
                            families: patch::$patches(DType::$dtype),
                            copy: copy::<$packing>,
                            transpose: transpose::<$packing, $n>,
                            gather: moves::gather::<$element>,
                            scatter: tile::scatter::<$element>,
                            deposit_run: products::deposit_run::<$element>,
                            one_by_one: products::one_by_one::<$element>,
                            along_result: [
                                along_result::<$vector, { DType::$dtype.is_complex() }, false>,
                                along_result::<$vector, { DType::$dtype.is_complex() }, true>,
                            ],
                            along_sum: along_sum::<$vector, { DType::$dtype.is_complex() }>,
                        }
                    },)*
                    _ => $fallback(dtype),
                }
            }
        }
    };
}

/// Wraps each always-inlined kernel in a function of the same name with the given features. On
/// another architecture the function is empty.
macro_rules! entry_points {
    ($features:tt $($module:ident::$name:ident $generics:tt $arguments:tt $parameters:tt;)*) => {
        $(entry_points!(@one $features $module $name $generics $arguments $parameters);)*
    };
    (@one [$($architecture:literal, $features:literal)?] $module:ident $name:ident [$($generics:tt)*] [$($arguments:tt)*]
     ($($parameter:ident: $ty:ty),*)) => {
        /// # Safety
        ///
        /// As for the kernel of this name.
        $(#[cfg_attr(target_arch = $architecture, target_feature(enable = $features))])?
        unsafe fn $name<$($generics)*>($($parameter: $ty),*) {
            if const { cfg!(all($(target_arch = $architecture)?)) } {
                // SAFETY: the wrapper has the kernel's own conditions.
                unsafe { $module::$name::<$($arguments)*>($($parameter),*) }
            }
        }
    };
}

// Each largest tile fills the registers: its sums, the vectors of `b`, and a broadcast of `a`.
level! {
    mod portable: 4 x 2, patches: portable, else |dtype| panic!("{dtype} has no contraction");
    F32 = f32: [f32; 4], [i32; 4], 4;
    F64 = f64: [f64; 2], [i64; 2], 2;
    I32 = i32: [i32; 4], [i32; 4], 4;
    I64 = i64: [i64; 2], [i64; 2], 2;
    C32 = Complex<f32>: [f32; 4], [i64; 2], 2;
    C64 = Complex<f64>: [f64; 2], [i64; 2], 1;
}

level! {
    mod avx2 for "x86_64" with "avx2,fma": 6 x 2,
    patches: x86, else portable::kernels;
    F32 = f32: __m256, __m256, 4;
    F64 = f64: __m256d, __m256d, 2;
    I32 = i32: [i32; 8], __m256, 4;
    C32 = Complex<f32>: __m256, __m256d, 2;
    C64 = Complex<f64>: __m256d, __m256d, 1;
}

level! {
    mod avx512 for "x86_64" with "avx512f,avx512dq,avx512vl,bmi2": 8 x 3,
    patches: x86, else avx2::kernels;
    F32 = f32: __m512, __m512, 4;
    F64 = f64: __m512d, __m512d, 2;
    C32 = Complex<f32>: __m512, __m512d, 2;
    C64 = Complex<f64>: __m512d, __m512d, 1;
}

level! {
    mod neon_level for "aarch64" with "neon": 8 x 3,
    patches: portable, else portable::kernels;
    F32 = f32: float32x4_t, float32x4_t, 4;
    F64 = f64: float64x2_t, float64x2_t, 2;
    C32 = Complex<f32>: float32x4_t, float64x2_t, 2;
    C64 = Complex<f64>: float64x2_t, float64x2_t, 1;
}

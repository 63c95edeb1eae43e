//! Which microkernels there are for each instruction set and element type.

use eingraph_ir::DType;
use num_complex::Complex;

use super::gemm::{self, Lookahead, MAX_VECTORS, Panel, Rows, Sweep};
use super::packing::{self, Lanes, Move, Piece, Run};
use super::patch::{self, Family};
use super::products::{self, Products, WriteRunFn};
use crate::contract::axes::Pointers;
use crate::contract::block_sizes::BlockSizes;
use crate::simd::registers::{
    __m256, __m256d, __m512, __m512d, F32x4, F64x2, I32x8, float32x4_t, float64x2_t,
};
use crate::simd::{Vector, compiled_for};
use crate::{Level, Simd};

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
    pub blocks: &'static BlockSizes,
    pub tiles: Tiles,
    /// The microkernels for small products, some perhaps too wide for this level.
    pub families: &'static [Family],
    pub copy: unsafe fn(*const u8, *mut u8, &[Move], &[Run]),
    pub transpose: unsafe fn(*const u8, *mut u8, &[Move], &Lanes, &[Piece]),
    pub gather: unsafe fn(*const u8, *mut u8, &[Move], &[isize]),
    pub scatter: unsafe fn(*const u8, usize, &[isize], &[isize], *mut u8, bool),
    pub write_run: WriteRunFn,
    pub one_by_one: ProductsFn,
    /// For a stride in `a` of 0 and of one element.
    pub along_result: [ProductsFn; 2],
    pub along_sum: ProductsFn,
}

/// The microkernels for one vector type.
#[derive(Debug)]
pub struct Tiles {
    pub vector_bytes: usize,
    /// Indexed by whether the tile is higher than [`LOW_ROWS`], then by its vectors. No vectors
    /// stands for part of one, in an operand that may end there.
    pub kernels: [[TileFn; MAX_VECTORS + 1]; 2],
    pub store_edge: gemm::EdgeFn,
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
            Simd::Neon => neon::kernels(dtype),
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
        self.blocks.mr / self.parts()
    }
}

/// Compiles the inner loops for an instruction set, and lists them by element type.
///
/// Each `type: vector, packing vector, n` names the vector to compute in, one as wide whose scalars
/// suit [`packing::transpose`], and how many elements fill a piece. Other types go to `$fallback`.
macro_rules! level {
    (
        mod $name:ident for $isa:ident as $simd:ident,
        patches: $patches:ident, else $fallback:expr;
        $($dtype:ident = $element:ty: $vector:ty, $packing:ty, $n:literal;)*
    ) => {
        mod $name {
            use super::*;

            const SIZES: &BlockSizes = BlockSizes::of(Simd::$simd);

            entry_points! {
                $isa:
                gemm::multiply[V: Vector, const R: usize, const N: usize, const SHORT: bool][V, R, N, SHORT]
                    (rows: &Rows, panel: &Panel, sweep: &Sweep, at: &Pointers, ahead: &Lookahead<'_>);
                gemm::store_edge[V: Vector][V]
                    (tile: *const u8, vectors: usize, rows: &Rows, panel: &Panel, c: *mut u8, add: bool);
                packing::copy[V: Vector][V](from: *const u8, to: *mut u8, repeats: &[Move], runs: &[Run]);
                packing::transpose[V: Vector, const N: usize][V, N]
                    (from: *const u8, to: *mut u8, repeats: &[Move], lanes: &Lanes, pieces: &[Piece]);
                products::along_result[V: Vector, const COMPLEX: bool, const MOVING: bool][V, COMPLEX, MOVING]
                    (block: &Products<'_>);
                products::along_sum[V: Vector, const COMPLEX: bool][V, COMPLEX](block: &Products<'_>);
            }

            const fn of_height<V: Vector, const R: usize>() -> [TileFn; MAX_VECTORS + 1] {
                [
                    multiply::<V, R, 1, true>,
                    multiply::<V, R, 1, false>,
                    multiply::<V, R, 2, false>,
                    multiply::<V, R, { SIZES.nr }, false>,
                ]
            }

            pub fn kernels(dtype: DType) -> &'static Kernels {
                match dtype {
                    $(DType::$dtype => &const {
                        Kernels {
                            size: size_of::<$element>(),
                            complex: DType::$dtype.is_complex(),
                            blocks: SIZES,
                            tiles: Tiles {
                                vector_bytes: size_of::<$vector>(),
                                kernels: [of_height::<$vector, LOW_ROWS>(), of_height::<$vector, { SIZES.mr }>()],
                                store_edge: store_edge::<$vector>,
                            },
                            families: patch::$patches(DType::$dtype),
                            copy: copy::<$packing>,
                            transpose: transpose::<$packing, $n>,
                            gather: packing::gather::<[u32; size_of::<$element>() / 4]>,
                            scatter: gemm::scatter::<$element>,
                            write_run: products::write_run::<$element>,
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

/// Wraps each always-inlined kernel in a function of the same name for an instruction set. On
/// another architecture the function is empty.
macro_rules! entry_points {
    ($isa:ident: $(
        $module:ident::$name:ident [$($generics:tt)*] [$($arguments:tt)*] ($($parameter:ident: $ty:ty),*);
    )*) => {$(
        compiled_for! { $isa:
            /// # Safety
            ///
            /// As for the kernel of this name.
            unsafe fn $name<$($generics)*>($($parameter: $ty),*) {
                if const { compiled_for!($isa) } {
                    // SAFETY: the wrapper has the kernel's own conditions.
                    unsafe { $module::$name::<$($arguments)*>($($parameter),*) }
                }
            }
        }
    )*};
}

level! {
    mod portable for Baseline as Portable,
    patches: portable, else |dtype| panic!("{dtype} has no contraction");
    F32 = f32: F32x4, [i32; 4], 4;
    F64 = f64: F64x2, [i64; 2], 2;
    I32 = i32: [i32; 4], [i32; 4], 4;
    I64 = i64: [i64; 2], [i64; 2], 2;
    C32 = Complex<f32>: F32x4, [i64; 2], 2;
    C64 = Complex<f64>: F64x2, [i64; 2], 1;
}

level! {
    mod avx2 for Avx2 as Avx2,
    patches: x86, else portable::kernels;
    F32 = f32: __m256, __m256, 4;
    F64 = f64: __m256d, __m256d, 2;
    I32 = i32: I32x8, __m256, 4;
    C32 = Complex<f32>: __m256, __m256d, 2;
    C64 = Complex<f64>: __m256d, __m256d, 1;
}

level! {
    mod avx512 for Avx512 as Avx512,
    patches: x86, else avx2::kernels;
    F32 = f32: __m512, __m512, 4;
    F64 = f64: __m512d, __m512d, 2;
    C32 = Complex<f32>: __m512, __m512d, 2;
    C64 = Complex<f64>: __m512d, __m512d, 1;
}

level! {
    mod neon for Neon as Neon,
    patches: portable, else portable::kernels;
    F32 = f32: float32x4_t, float32x4_t, 4;
    F64 = f64: float64x2_t, float64x2_t, 2;
    C32 = Complex<f32>: float32x4_t, float64x2_t, 2;
    C64 = Complex<f64>: float64x2_t, float64x2_t, 1;
}

//! Precompiled operations on one two-dimensional tile.
//!
//! Each operation is chosen for an instruction set when a region is planned. Float arithmetic runs
//! in [`Chain`]s. Any other operation is a [`Kernel`], a plain function pointer. The arithmetic of
//! those is mostly written for one lane and repeated over blocks of [`LANES`], which the compiler
//! turns into vector instructions.

#![allow(unsafe_code)]

mod chain;
mod copy;
mod fold;
#[forbid(unsafe_code)]
mod functions;
mod links;
mod locate;
mod map;
mod memory;
mod outer;
mod product;
#[forbid(unsafe_code)]
mod rules;
#[forbid(unsafe_code)]
mod scalar;
#[cfg(target_arch = "x86_64")]
mod transpose;
mod vector;

pub(crate) use chain::{Chain, SPILL_BYTES};
pub(crate) use copy::{copy, positions};
pub(crate) use fold::{Direction, fold};
pub(crate) use functions::{cast, function};
pub(crate) use links::Action;
pub(crate) use locate::{LOCATED, locate, merge_located};
pub(crate) use memory::{LINE, fence, stream};
pub(crate) use outer::{OUTER_ROWS, outer};
pub(crate) use product::{merge_products, product, scaled_size, unscale};
pub(crate) use rules::{Term, fuses};

use eingraph_ir::DType;

use crate::Level;
#[cfg(target_arch = "x86_64")]
use crate::level::Token;

/// Elements per block: one AVX-512 vector of `f32`. Shorter rows run a lane at a time.
pub(crate) const LANES: usize = 16;

/// Runs an operation, and tells whether integer arithmetic faulted.
///
/// # Safety
///
/// The CPU must have the level that the kernel was chosen for. Every element that the call
/// addresses must be valid for the operation's types, and the result may overlap no operand.
pub(crate) type Kernel = unsafe fn(&Call<'_>) -> bool;

/// The distances in bytes between the rows of a tile, and between its columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Strides {
    pub row: isize,
    pub col: isize,
}

impl Strides {
    /// Marks the room in which a chain spills one block, wherever in the tile that is.
    pub const SPILLED: Self = Self {
        row: isize::MIN,
        col: isize::MIN,
    };
}

/// Elements that start `offset` bytes after base address number `base`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tile {
    pub base: usize,
    pub offset: usize,
    pub strides: Strides,
}

/// The arguments of a [`Kernel`]. Tile 0 is the result, and the operands follow it.
pub(crate) struct Call<'a> {
    pub bases: &'a [*mut u8],
    pub tiles: &'a [Tile; 4],
    pub rows: usize,
    pub cols: usize,
    /// The extent of a third axis, which only [`outer`] kernels have.
    pub depth: usize,
}

impl Call<'_> {
    #[inline(always)]
    fn cursor(&self, tile: usize) -> Cursor {
        let tile = &self.tiles[tile];
        Cursor {
            at: self.bases[tile.base].wrapping_add(tile.offset),
            strides: tile.strides,
        }
    }
}

/// A position in a tile.
#[derive(Clone, Copy)]
struct Cursor {
    at: *mut u8,
    strides: Strides,
}

impl Cursor {
    #[inline(always)]
    fn down(self, rows: usize) -> Self {
        self.moved(self.strides.row.wrapping_mul(rows as isize))
    }

    #[inline(always)]
    fn right(self, cols: usize) -> Self {
        self.moved(self.strides.col.wrapping_mul(cols as isize))
    }

    /// The same position in the transposed tile.
    #[inline(always)]
    fn transposed(self) -> Self {
        let strides = Strides {
            row: self.strides.col,
            col: self.strides.row,
        };
        Self { strides, ..self }
    }

    #[inline(always)]
    fn moved(self, bytes: isize) -> Self {
        let at = self.at.wrapping_offset(bytes);
        Self { at, ..self }
    }

    /// # Safety
    ///
    /// The position must hold a `T`, unless that has no size.
    #[inline(always)]
    unsafe fn read<T: Copy>(self) -> T {
        // SAFETY: the caller's promise.
        unsafe { (*self.at.cast::<Unaligned<T>>()).0 }
    }

    /// # Safety
    ///
    /// The position must be writable for a `T`.
    #[inline(always)]
    unsafe fn write<T: Copy>(self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { *self.at.cast() = Unaligned(value) }
    }
}

/// Unlike `read_unaligned`, this adds no checks to the loops of a debug build.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Ends an iteration that the compiler should neither unroll nor vectorise across.
///
/// The work inside is already as wide as it should be, and further copies only cost build time.
#[inline(always)]
fn keep_rolled() {
    std::hint::black_box(());
}

/// What generic code needs to know of the instruction set that it is compiled for.
pub(crate) trait Isa {
    const HAS_FMA: bool;
    /// How many vector registers there are.
    const REGISTERS: usize;

    /// `B`, compiled for this instruction set.
    fn entry<B: Body>() -> Kernel;
}

/// The target's own instructions, which include NEON on AArch64.
struct Baseline;

impl Isa for Baseline {
    const HAS_FMA: bool = crate::math::BASELINE_FMA;
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") {
        32
    } else {
        16
    };

    fn entry<B: Body>() -> Kernel {
        on_baseline::<B>
    }
}

#[cfg(target_arch = "x86_64")]
struct Avx<const BYTES: usize>;

#[cfg(target_arch = "x86_64")]
impl<const BYTES: usize> Isa for Avx<BYTES> {
    const HAS_FMA: bool = true;
    const REGISTERS: usize = BYTES / 2;

    fn entry<B: Body>() -> Kernel {
        // Without `const`, every body would be compiled for both instruction sets.
        if const { BYTES == 64 } {
            on_avx512::<B>
        } else {
            on_avx2::<B>
        }
    }
}

/// The source of a [`Kernel`], to be inlined into a function for each instruction set.
pub(crate) trait Body {
    /// # Safety
    ///
    /// As for [`Kernel`].
    unsafe fn run<I: Isa>(call: &Call<'_>) -> bool;
}

macro_rules! entry {
    ($(#[$attribute:meta])* $name:ident, $isa:ty) => {
        /// # Safety
        ///
        /// As for [`Kernel`].
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<B: Body>(call: &Call<'_>) -> bool {
            // SAFETY: this is a `Kernel`, whose contract is the body's.
            unsafe { B::run::<$isa>(call) }
        }
    };
}

entry!(on_baseline, Baseline);
// A level's token proves these features, and more.
entry!(
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,bmi2")]
    on_avx2,
    Avx<32>
);
entry!(
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")]
    on_avx512,
    Avx<64>
);

/// Names `$function::<L, I>` for the level's instruction set `I` and its vector `L` of `$dtype`,
/// which is a float type.
macro_rules! for_vector {
    ($dtype:expr, $level:expr, $function:ident) => {{
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
        use $crate::{math, tile};
        match ($level.0, $dtype == eingraph_ir::DType::F32) {
            #[cfg(target_arch = "x86_64")]
            (tile::Token::Avx512(_), true) => $function::<__m512, tile::Avx<64>>,
            #[cfg(target_arch = "x86_64")]
            (tile::Token::Avx512(_), false) => $function::<__m512d, tile::Avx<64>>,
            #[cfg(target_arch = "x86_64")]
            (tile::Token::Avx2(_), true) => $function::<__m256, tile::Avx<32>>,
            #[cfg(target_arch = "x86_64")]
            (tile::Token::Avx2(_), false) => $function::<__m256d, tile::Avx<32>>,
            (_, true) => $function::<math::F32x4, tile::Baseline>,
            (_, false) => $function::<math::F64x2, tile::Baseline>,
        }
    }};
}
use for_vector;

/// The elements in one of the level's vectors of a float type.
pub(crate) fn vector_len(dtype: DType, level: Level) -> usize {
    let bytes = match level.0 {
        #[cfg(target_arch = "x86_64")]
        Token::Avx512(_) => 64,
        #[cfg(target_arch = "x86_64")]
        Token::Avx2(_) => 32,
        _ => 16,
    };
    bytes / dtype.size()
}

/// Compiles `B` for every level but AVX-512, which is not worth the build time for rarer types.
fn up_to_avx2<B: Body>(level: Level) -> Kernel {
    avx2::<B>(level).unwrap_or(on_baseline::<B>)
}

/// `B` on AVX2, if the level has that.
fn avx2<B: Body>(level: Level) -> Option<Kernel> {
    match level.0 {
        #[cfg(target_arch = "x86_64")]
        Token::Avx2(_) | Token::Avx512(_) => Some(on_avx2::<B>),
        _ => None,
    }
}

/// `B` on AVX-512 or else AVX2, if the level has either.
fn widest_avx<B: Body>(level: Level) -> Option<Kernel> {
    match level.0 {
        #[cfg(target_arch = "x86_64")]
        Token::Avx512(_) => Some(on_avx512::<B>),
        _ => avx2::<B>(level),
    }
}

//! Runs several float operations on a tile in one pass, with the running value in registers.
//!
//! A chain is a list of [`Link`]s. Each is a precompiled function that takes eight vectors as its
//! arguments, changes them, and passes them to the next, which an optimised build does with a
//! jump. So loads, arithmetic and stores overlap much as in a loop written for the whole formula.

use eingraph_ir::DType;

use super::call::{Cursor, Tile};
use super::link::{BLOCK, Block, Link, Linked, Operand, Part};
use super::links::{self, Action};
use crate::Level;
use crate::cache::LINE;
use crate::float::Float;
use crate::simd::{self, FloatVector, compiled_for, for_float_vector, loop_barrier, prefetch};

#[derive(Debug)]
pub(crate) struct Chain {
    links: Vec<Link>,
    /// Tiles of which each block asks the memory for its own part.
    prefetched: Vec<Operand>,
    sweep: unsafe fn(&Chain, *const *mut u8, usize, usize),
    /// Whether a block takes one vector from each of several rows, which suits short rows.
    down: bool,
    /// The output to which blocks must be aligned.
    streaming: Option<Operand>,
}

// SAFETY: the only pointers in a chain are to functions.
unsafe impl Send for Chain {}
// SAFETY: as above.
unsafe impl Sync for Chain {}

impl Chain {
    /// Plans `actions` on floats of type `dtype`, for tiles of up to `rows` by `cols` elements.
    ///
    /// The first action must load a tile that is not spilled, and the last must store or stream.
    /// The rows of every tile are contiguous or, in an operand, one repeated element.
    pub fn new(
        actions: &[(Action, [Tile; 2])],
        dtype: DType,
        level: Level,
        [rows, cols]: [usize; 2],
    ) -> Self {
        let plan = for_float_vector!(dtype, level, plan);
        plan(actions, rows, cols)
    }

    /// # Safety
    ///
    /// The CPU must have the chain's level, and `bases` every base of its tiles. Each tile must be
    /// valid for `rows` by `cols` elements. One that is written may overlap another only if they
    /// are the same elements in the same layout.
    #[inline(always)]
    pub unsafe fn run(&self, bases: &[*mut u8], rows: usize, cols: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.sweep)(self, bases.as_ptr(), rows, cols) }
    }
}

fn plan<V: FloatVector, I: Sweep>(
    actions: &[(Action, [Tile; 2])],
    rows: usize,
    cols: usize,
) -> Chain {
    let streams = actions.iter().any(|(action, _)| *action == Action::Stream);
    let vectors = cols.div_ceil(V::LANES);
    let is_short = vectors * rows.div_ceil(BLOCK) < rows && vectors < BLOCK / 2;
    let mut chain = Chain {
        links: Vec::with_capacity(actions.len()),
        prefetched: Vec::new(),
        sweep: I::sweep::<V>,
        down: V::MASKED_LOADS && is_short && !streams,
        streaming: None,
    };
    for (position, &(action, tiles)) in actions.iter().enumerate() {
        let operands = tiles.map(|tile| Operand::new::<V>(tile, chain.down));
        if action == Action::Prefetch {
            chain.prefetched.push(operands[0]);
            continue;
        }
        if action == Action::Stream {
            chain.streaming = Some(operands[0]);
        }
        let repeats = tiles.map(|tile| tile.strides.col == 0);
        let is_last = position + 1 == actions.len();
        let run = links::functions::<V, I>(action, repeats, is_last);
        chain.links.push(Link { run, operands });
    }
    chain
}

/// An instruction set that [`sweep`] is compiled for.
trait Sweep: Linked {
    /// # Safety
    ///
    /// As for [`sweep`].
    unsafe fn sweep<V: FloatVector>(chain: &Chain, bases: *const *mut u8, rows: usize, cols: usize);
}

macro_rules! sweeps {
    ($($isa:ident),*) => {$(
        impl Sweep for simd::$isa {
            compiled_for! { $isa:
                unsafe fn sweep<V: FloatVector>(chain: &Chain, bases: *const *mut u8, rows: usize, cols: usize) {
                    // SAFETY: the contract is the same.
                    unsafe { sweep::<V, Self>(chain, bases, rows, cols) }
                }
            }
        }
    )*};
}

sweeps!(Baseline);
#[cfg(target_arch = "x86_64")]
sweeps!(Avx2, Avx512);

/// # Safety
///
/// As for [`Chain::run`], and the chain must have been planned for `V`.
#[inline(always)]
unsafe fn sweep<V: FloatVector, I: Linked>(
    chain: &Chain,
    bases: *const *mut u8,
    rows: usize,
    cols: usize,
) {
    let (mut row, mut col) = (0, 0);
    // SAFETY: the blocks cover the tile once. Streamed ones start at an aligned address, or end
    // before the first.
    unsafe {
        while row < rows {
            let mut block = Block {
                bases,
                row,
                col,
                part: Part::WHOLE,
            };
            let mut len = cols - col;
            if let (0, Some(output)) = (col, &chain.streaming) {
                let head =
                    output.at(block).addr().wrapping_neg() / size_of::<V::Scalar>() % V::LANES;
                len = if head > 0 { len.min(head) } else { len };
            }
            if chain.down {
                len = len.min(V::LANES);
                block.part = Part::new(BLOCK.min(rows - row), len, len);
                start_part::<V, I>(chain, block);
            } else if len < BLOCK * V::LANES {
                block.part = Part::new(len.div_ceil(V::LANES), (len - 1) % V::LANES + 1, V::LANES);
                start_part::<V, I>(chain, block);
            } else {
                len -= len % (BLOCK * V::LANES);
                while block.col < col + len {
                    start_whole::<V, I>(chain, block);
                    block.col += BLOCK * V::LANES;
                }
            }
            col += len;
            if col == cols {
                (row, col) = (row + if chain.down { BLOCK } else { 1 }, 0);
            }
        }
    }
}

/// Runs a whole block. Doing the first link's load here saves a jump.
///
/// # Safety
///
/// As for [`Linked::call`].
#[inline(always)]
unsafe fn start_whole<V: FloatVector, I: Linked>(chain: &Chain, block: Block) {
    let first = chain.links.as_ptr();
    // SAFETY: the caller's promise. A chain starts with a load, and ends with a store.
    unsafe {
        for operand in &chain.prefetched {
            let start = operand.at(block);
            for line in 0..BLOCK * size_of::<V>() / LINE {
                prefetch::<2>(start.wrapping_add(line * LINE));
            }
            loop_barrier();
        }
        let source = &(*first).operands[0];
        let (at, strides) = (source.at(block), source.tile.strides);
        let vectors = match strides.col {
            0 => [V::splat(*at.cast()); BLOCK],
            _ => Cursor { at, strides }.read(),
        };
        I::call(first.wrapping_add(1), block, vectors);
    }
}

/// # Safety
///
/// As for [`Linked::call`].
#[inline(always)]
unsafe fn start_part<V: FloatVector, I: Linked>(chain: &Chain, block: Block) {
    // SAFETY: the caller's promise.
    unsafe {
        for operand in &chain.prefetched {
            let mut at = operand.at(block);
            for _ in 0..block.part.vectors {
                prefetch::<2>(at);
                at = at.wrapping_offset(operand.apart);
                loop_barrier();
            }
        }
        I::call(
            chain.links.as_ptr(),
            block,
            [V::splat(Float::of(0.0)); BLOCK],
        );
    }
}

//! Runs several float operations on a tile in one pass, with the running value in registers.
//!
//! A chain is a list of [`Link`]s. Each is a precompiled function that takes eight vectors as its
//! arguments, changes them, and passes them to the next, which an optimised build does with a
//! jump. So loads, arithmetic and stores overlap much as in a loop written for the whole formula.

#![allow(unsafe_code)]

use std::mem::transmute;

use eingraph_ir::DType;

use super::links::{self, Action};
use super::memory::{LINE, prefetch};
use super::{Baseline, Cursor, Isa, Strides, Tile, keep_rolled};
use crate::Level;
use crate::math::{Float, Lanes};

/// The vectors in a block: as many as the C conventions pass in registers.
pub(super) const BLOCK: usize = 8;
/// The most bytes that a block of any level takes when it is spilled.
pub(crate) const SPILL_BYTES: usize = BLOCK * 64;

/// A function with its type erased.
pub(super) type Erased = *const ();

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

#[derive(Debug)]
pub(super) struct Link {
    /// The function for whole blocks, and the one for other parts.
    run: [Erased; 2],
    /// An operand or a destination, and a tile of conditions.
    pub operands: [Operand; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    tile: Tile,
    /// The bytes between the vectors of a block that is not whole.
    pub apart: isize,
}

/// Where a block lies and how much of it there is.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub bases: *const *mut u8,
    pub row: usize,
    pub col: usize,
    pub part: Part,
    /// Whether the code is compiled for whole blocks alone.
    pub is_whole: bool,
}

/// The vectors of a block that are in use. Unless it is whole, the last one is passed first.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Part {
    /// Past [`BLOCK`] for a whole block along a row.
    pub vectors: u32,
    /// The lanes of the last vector.
    pub last: u16,
    /// The lanes of each other vector.
    pub others: u16,
}

impl Part {
    pub const WHOLE: Self = Self::new(BLOCK + 1, 0, 0);

    #[inline(always)]
    const fn new(vectors: usize, last: usize, others: usize) -> Self {
        Self {
            vectors: vectors as u32,
            last: last as u16,
            others: others as u16,
        }
    }
}

impl Operand {
    fn new<L: Lanes>(mut tile: Tile, down: bool) -> Self {
        let apart = match tile.strides {
            Strides::SPILLED => {
                tile.strides = Strides::default();
                size_of::<L>() as isize
            }
            Strides { row, .. } if down => row,
            Strides { col, .. } => col * L::LEN as isize,
        };
        Self { tile, apart }
    }

    /// The address of the first element of a block.
    ///
    /// # Safety
    ///
    /// The block's bases must include this operand's.
    #[inline(always)]
    pub unsafe fn at(&self, block: Block) -> *mut u8 {
        // SAFETY: the caller's promise.
        let base = unsafe { *block.bases.wrapping_add(self.tile.base) };
        let (at, strides) = (base.wrapping_add(self.tile.offset), self.tile.strides);
        Cursor { at, strides }.down(block.row).right(block.col).at
    }
}

impl Chain {
    /// Plans `actions` on floats of type `dtype`, for tiles of up to `rows` by `cols` elements.
    ///
    /// The first action must load a tile that is not spilled, and the last must store or stream.
    /// The rows of every tile are contiguous or, in an operand that is not a condition, one repeated
    /// element.
    pub fn new(
        actions: &[(Action, [Tile; 2])],
        dtype: DType,
        level: Level,
        [rows, cols]: [usize; 2],
    ) -> Self {
        let plan = super::for_vector!(dtype, level, plan);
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

fn plan<L: Lanes, I: Linked>(actions: &[(Action, [Tile; 2])], rows: usize, cols: usize) -> Chain {
    let streams = actions.iter().any(|(action, _)| *action == Action::Stream);
    let vectors = cols.div_ceil(L::LEN);
    let is_short = vectors * rows.div_ceil(BLOCK) < rows && vectors < BLOCK / 2;
    let mut chain = Chain {
        links: Vec::with_capacity(actions.len()),
        prefetched: Vec::new(),
        sweep: I::sweep::<L>,
        down: L::HAS_MASKS && is_short && !streams,
        streaming: None,
    };
    for (position, &(action, tiles)) in actions.iter().enumerate() {
        let operands = tiles.map(|tile| Operand::new::<L>(tile, chain.down));
        if action == Action::Prefetch {
            chain.prefetched.push(operands[0]);
            continue;
        }
        if action == Action::Stream {
            chain.streaming = Some(operands[0]);
        }
        let (repeats, is_last) = (tiles[0].strides.col == 0, position + 1 == actions.len());
        let run = links::functions::<L, I>(action, repeats, is_last);
        chain.links.push(Link { run, operands });
    }
    chain
}

/// # Safety
///
/// As for [`Chain::run`], and the chain must have been planned for `L`.
#[inline(always)]
unsafe fn sweep<L: Lanes, I: Linked>(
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
                is_whole: false,
            };
            let mut len = cols - col;
            if let (0, Some(output)) = (col, &chain.streaming) {
                let head =
                    output.at(block).addr().wrapping_neg() / size_of::<L::Element>() % L::LEN;
                len = if head > 0 { len.min(head) } else { len };
            }
            if chain.down {
                len = len.min(L::LEN);
                block.part = Part::new(BLOCK.min(rows - row), len, len);
                start_part::<L, I>(chain, block);
            } else if len < BLOCK * L::LEN {
                block.part = Part::new(len.div_ceil(L::LEN), (len - 1) % L::LEN + 1, L::LEN);
                start_part::<L, I>(chain, block);
            } else {
                len -= len % (BLOCK * L::LEN);
                while block.col < col + len {
                    start_whole::<L, I>(chain, block);
                    block.col += BLOCK * L::LEN;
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
unsafe fn start_whole<L: Lanes, I: Linked>(chain: &Chain, block: Block) {
    let first = chain.links.as_ptr();
    // SAFETY: the caller's promise. A chain starts with a load, and ends with a store.
    unsafe {
        for operand in &chain.prefetched {
            let start = operand.at(block);
            for line in 0..BLOCK * size_of::<L>() / LINE {
                prefetch(start.wrapping_add(line * LINE));
            }
            keep_rolled();
        }
        let source = &(*first).operands[0];
        let (at, strides) = (source.at(block), source.tile.strides);
        let vectors = match strides.col {
            0 => [L::splat(*at.cast()); BLOCK],
            _ => Cursor { at, strides }.read(),
        };
        I::call(first.wrapping_add(1), block, vectors);
    }
}

/// # Safety
///
/// As for [`Linked::call`].
#[inline(always)]
unsafe fn start_part<L: Lanes, I: Linked>(chain: &Chain, block: Block) {
    // SAFETY: the caller's promise.
    unsafe {
        for operand in &chain.prefetched {
            let mut at = operand.at(block);
            for _ in 0..block.part.vectors {
                prefetch(at);
                at = at.wrapping_offset(operand.apart);
                keep_rolled();
            }
        }
        I::call(
            chain.links.as_ptr(),
            block,
            [L::splat(Float::of(0.0)); BLOCK],
        );
    }
}

/// The source of a link's function.
pub(super) trait Body {
    /// Whether no link follows.
    const ENDS: bool = false;

    /// # Safety
    ///
    /// The block must lie within the link's tiles.
    unsafe fn run<L: Lanes>(link: &Link, block: Block, vectors: [L; BLOCK]) -> [L; BLOCK];
}

/// An instruction set that links are compiled for.
pub(super) trait Linked: Isa {
    /// Runs the links from `link` on.
    ///
    /// # Safety
    ///
    /// They must have been planned for `L`, and the block must lie within their tiles.
    unsafe fn call<L: Lanes>(link: *const Link, block: Block, vectors: [L; BLOCK]);

    /// The function of `B`. If `WHOLE`, it serves only whole blocks.
    fn link<L: Lanes, B: Body, const WHOLE: bool>() -> Erased;

    /// # Safety
    ///
    /// As for [`sweep`].
    unsafe fn sweep<L: Lanes>(chain: &Chain, bases: *const *mut u8, rows: usize, cols: usize);
}

/// Implements [`Linked`] with a calling convention that has vector arguments.
macro_rules! convention {
    ($abi:literal; $($(#[$features:meta])? $isa:ty),*) => {
        $(impl Linked for $isa {
            $(#[$features])?
            #[inline]
            unsafe fn call<L: Lanes>(link: *const Link, block: Block, vectors: [L; BLOCK]) {
                type Run<L> = unsafe extern $abi fn(
                    *const Link, *const *mut u8, usize, usize, Part, L, L, L, L, L, L, L, L,
                );
                let (Block { bases, row, col, part, .. }, [a, b, c, d, e, f, g, h]) = (block, vectors);
                // SAFETY: `Linked::link` erased this very type.
                unsafe {
                    let run = (*link).run[usize::from(part.vectors as usize <= BLOCK)];
                    transmute::<Erased, Run<L>>(run)(link, bases, row, col, part, a, b, c, d, e, f, g, h)
                }
            }

            fn link<L: Lanes, B: Body, const WHOLE: bool>() -> Erased {
                /// # Safety
                ///
                /// As for [`Linked::call`].
                $(#[$features])?
                unsafe extern $abi fn run<L: Lanes, B: Body, const WHOLE: bool>(
                    link: *const Link, bases: *const *mut u8, row: usize, col: usize, part: Part,
                    a: L, b: L, c: L, d: L, e: L, f: L, g: L, h: L,
                ) {
                    let part = if WHOLE { Part::WHOLE } else { part };
                    let block = Block { bases, row, col, part, is_whole: WHOLE };
                    // SAFETY: this came through `call`, and only the last link has no next.
                    unsafe {
                        let vectors = B::run(&*link, block, [a, b, c, d, e, f, g, h]);
                        if !B::ENDS {
                            <$isa>::call(link.wrapping_add(1), block, vectors);
                        }
                    }
                }
                run::<L, B, WHOLE> as Erased
            }

            $(#[$features])?
            unsafe fn sweep<L: Lanes>(chain: &Chain, bases: *const *mut u8, rows: usize, cols: usize) {
                // SAFETY: the contract is the same.
                unsafe { sweep::<L, Self>(chain, bases, rows, cols) }
            }
        })*
    };
}

// Windows' own convention passes vectors through memory.
#[cfg(target_arch = "x86_64")]
convention!(
    "sysv64";
    Baseline,
    #[target_feature(enable = "avx2,fma,bmi2")]
    super::Avx<32>,
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")]
    super::Avx<64>
);
#[cfg(not(target_arch = "x86_64"))]
convention!("C"; Baseline);

//! A link of a chain, the block of vectors that passes through it, and the calling convention that
//! keeps those in registers from one link to the next.

use std::mem::transmute;

use super::call::{Cursor, Strides, Tile};
use crate::simd::{self, FloatVector, Isa, compiled_for};

/// The vectors in a block: as many as the C conventions pass in registers.
pub(super) const BLOCK: usize = 8;
/// The most bytes that a block of any level takes when it is spilled.
pub(crate) const SPILL_BYTES: usize = BLOCK * 64;

/// A function with its type erased.
pub(super) type Erased = *const ();

#[derive(Debug)]
pub(super) struct Link {
    /// The function for whole blocks, and the one for other parts.
    pub run: [Erased; 2],
    /// An operand or a destination, and a tile of conditions.
    pub operands: [Operand; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub tile: Tile,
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
    pub const fn new(vectors: usize, last: usize, others: usize) -> Self {
        Self {
            vectors: vectors as u32,
            last: last as u16,
            others: others as u16,
        }
    }
}

impl Operand {
    pub fn new<V: FloatVector>(mut tile: Tile, down: bool) -> Self {
        let apart = match tile.strides {
            Strides::SPILLED => {
                tile.strides = Strides::default();
                size_of::<V>() as isize
            }
            Strides { row, .. } if down => row,
            Strides { col, .. } => col * V::LANES as isize,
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

/// The source of a link's function.
pub(super) trait Body {
    /// Whether no link follows.
    const ENDS: bool = false;

    /// # Safety
    ///
    /// The block must lie within the link's tiles, and be whole if `WHOLE`.
    unsafe fn run<V: FloatVector, const WHOLE: bool>(
        link: &Link,
        block: Block,
        vectors: [V; BLOCK],
    ) -> [V; BLOCK];
}

/// An instruction set that links are compiled for.
pub(super) trait Linked: Isa {
    /// Runs the links from `link` on.
    ///
    /// # Safety
    ///
    /// They must have been planned for `V`, and the block must lie within their tiles.
    unsafe fn call<V: FloatVector>(link: *const Link, block: Block, vectors: [V; BLOCK]);

    /// The function of `B`. If `WHOLE`, it serves only whole blocks.
    fn link<V: FloatVector, B: Body, const WHOLE: bool>() -> Erased;
}

/// Implements [`Linked`] with a calling convention that has vector arguments.
macro_rules! convention {
    ($abi:literal; $($isa:ident),*) => {
        $(impl Linked for simd::$isa {
            compiled_for! { $isa:
                #[inline]
                unsafe fn call<V: FloatVector>(link: *const Link, block: Block, vectors: [V; BLOCK]) {
                    type Run<V> = unsafe extern $abi fn(
                        *const Link, *const *mut u8, usize, usize, Part, V, V, V, V, V, V, V, V,
                    );
                    let (Block { bases, row, col, part }, [a, b, c, d, e, f, g, h]) = (block, vectors);
                    // SAFETY: `Linked::link` erased this very type.
                    unsafe {
                        let run = (*link).run[usize::from(part.vectors as usize <= BLOCK)];
                        transmute::<Erased, Run<V>>(run)(link, bases, row, col, part, a, b, c, d, e, f, g, h)
                    }
                }
            }

            fn link<V: FloatVector, B: Body, const WHOLE: bool>() -> Erased {
                compiled_for! { $isa:
                    /// # Safety
                    ///
                    /// As for [`Linked::call`].
                    unsafe extern $abi fn run<V: FloatVector, B: Body, const WHOLE: bool>(
                        link: *const Link, bases: *const *mut u8, row: usize, col: usize, part: Part,
                        a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V,
                    ) {
                        let part = if WHOLE { Part::WHOLE } else { part };
                        let block = Block { bases, row, col, part };
                        // SAFETY: this came through `call`, and only the last link has no next.
                        unsafe {
                            let vectors = B::run::<V, WHOLE>(&*link, block, [a, b, c, d, e, f, g, h]);
                            if !B::ENDS {
                                simd::$isa::call(link.wrapping_add(1), block, vectors);
                            }
                        }
                    }
                }
                run::<V, B, WHOLE> as Erased
            }
        })*
    };
}

// Windows' own convention passes vectors through memory.
#[cfg(target_arch = "x86_64")]
convention!("sysv64"; Baseline, Avx2, Avx512);
#[cfg(not(target_arch = "x86_64"))]
convention!("C"; Baseline);

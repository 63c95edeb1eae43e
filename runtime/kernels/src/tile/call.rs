//! The arguments of a tile kernel, and positions in its tiles.

use crate::simd;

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
    /// The extent of a third axis, which only [`outer`](super::outer) kernels have.
    pub depth: usize,
}

impl Call<'_> {
    #[inline(always)]
    pub(super) fn cursor(&self, tile: usize) -> Cursor {
        let tile = &self.tiles[tile];
        Cursor {
            at: self.bases[tile.base].wrapping_add(tile.offset),
            strides: tile.strides,
        }
    }
}

/// A position in a tile.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub at: *mut u8,
    pub strides: Strides,
}

impl Cursor {
    #[inline(always)]
    pub(super) fn down(self, rows: usize) -> Self {
        self.moved(self.strides.row.wrapping_mul(rows as isize))
    }

    #[inline(always)]
    pub(super) fn right(self, cols: usize) -> Self {
        self.moved(self.strides.col.wrapping_mul(cols as isize))
    }

    /// The same position in the transposed tile.
    #[inline(always)]
    pub(super) fn transposed(self) -> Self {
        let strides = Strides {
            row: self.strides.col,
            col: self.strides.row,
        };
        Self { strides, ..self }
    }

    #[inline(always)]
    pub(super) fn moved(self, bytes: isize) -> Self {
        let at = self.at.wrapping_offset(bytes);
        Self { at, ..self }
    }

    /// # Safety
    ///
    /// The position must hold a `T`, unless that has no size.
    #[inline(always)]
    pub(super) unsafe fn read<T: Copy>(self) -> T {
        // SAFETY: the caller's promise.
        unsafe { simd::read(self.at) }
    }

    /// # Safety
    ///
    /// The position must be writable for a `T`.
    #[inline(always)]
    pub(super) unsafe fn write<T: Copy>(self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { simd::write(self.at, value) }
    }
}

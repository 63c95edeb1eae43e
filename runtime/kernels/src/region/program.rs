//! The planned form of a region: loops over tiles, and the kernel calls inside them.
//!
//! Every operand is an offset from one of a worker's *bases*: its scratch, the constants, or a
//! stream, which is the current tile of one load, store or index.

use std::ops::Range;

use eingraph_ir::DType;

use super::graph::{Constant, Source};
use crate::Reach;
use crate::tile::{Chain, Kernel, Tile};

pub(super) const SCRATCH: usize = 0;
pub(super) const CONSTANTS: usize = 1;
pub(super) const FIRST_STREAM: usize = 2;

#[derive(Debug)]
pub(super) struct Program {
    pub streams: Vec<Stream>,
    pub constants: Vec<Constant>,
    /// The loops over kept axes, outermost first, and then those over reduced axes.
    pub loops: Vec<Loop>,
    pub kept_loops: usize,
    /// The length of each [`Span`] in a whole tile.
    pub spans: [usize; SPANS],
    pub steps: Vec<Step>,
    /// Steps `entries[n]..entries[n + 1]` vary with no kept loop after the first `n`, so they run
    /// again only when one of those advances. Every pass follows the last of them.
    pub entries: Vec<usize>,
    /// Empty if one tile holds a whole row: a reduction is then a step like any other.
    pub passes: Vec<Pass>,
    pub scratch_bytes: usize,
    /// Whether some store bypasses the cache.
    pub streams_stores: bool,
    /// The bytes that one partial result of every reduction takes.
    pub partial_bytes: usize,
    /// How many tiles a worker does between two looks at the stop.
    pub poll_interval: usize,
}

#[derive(Debug)]
pub(super) struct Stream {
    pub source: Source,
    pub dtype: DType,
    pub reach: Reach,
    /// Bytes from the operand's origin to the first tile.
    pub offset: isize,
}

#[derive(Debug)]
pub(super) struct Loop {
    pub trips: usize,
    /// The bytes that each stream moves in one iteration.
    pub moves: Vec<isize>,
    /// The side of the tile that this walks along, if any, and that side's length in the last iteration.
    pub edge: Option<(usize, usize)>,
}

#[derive(Debug)]
pub(super) struct Step {
    pub work: Work,
    pub shape: [Span; 2],
    /// Whether a result goes to an output.
    pub stores: bool,
    /// The value to blame for a fault.
    pub origin: usize,
}

#[derive(Debug)]
pub(super) enum Work {
    /// The tiles are the result and the operands.
    Kernel(Kernel, [Tile; 4]),
    Chain(Chain),
}

/// A length that depends on the current tile, which is cut short at the region's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Span {
    Rows,
    Cols,
    /// Rows times columns, for tiles that are walked as one vector.
    Area,
    /// The rows of a whole tile, for a value that outlasts the current one.
    AllRows,
    One,
    /// The extent that a reduction shaped like a matrix product runs over.
    Depth,
}

pub(super) const SPANS: usize = Span::Depth as usize + 1;

/// One sweep over the tiles of a row.
#[derive(Debug)]
pub(super) struct Pass {
    /// The steps for each tile.
    pub body: Range<usize>,
    pub totals: Vec<Total>,
    /// The steps that follow once the totals are known.
    pub after: Range<usize>,
}

/// A reduction whose tiles give partial results, which are merged pairwise.
#[derive(Debug)]
pub(super) struct Total {
    /// Reduces two rows to one.
    pub merge: Kernel,
    pub len: Span,
    pub element_bytes: usize,
    /// The size of each slot below.
    pub slot_bytes: usize,
    /// Where the slots start in scratch: first the named ones, then one for each power of two.
    pub slots: usize,
    /// Where this lies among the partial results that threads exchange.
    pub shared: usize,
}

impl Total {
    /// Where the body leaves a tile's partial result.
    pub const PARTIAL: usize = 0;
    pub const RESULT: usize = 1;
    /// Two slots for merges in progress.
    pub const SPARE: usize = 2;
    /// Slot `LEVELS + n` holds the merge of 2ⁿ partial results.
    pub const LEVELS: usize = 4;
}

impl Program {
    pub fn kept(&self) -> Range<usize> {
        0..self.kept_loops
    }

    pub fn reduced(&self) -> Range<usize> {
        self.kept_loops..self.loops.len()
    }

    /// The tiles that these loops visit.
    pub fn trips(&self, loops: Range<usize>) -> usize {
        self.loops[loops].iter().map(|each| each.trips).product()
    }
}

//! Gathering a block of a strided operand into contiguous vectors.
//!
//! A packed block has a vector for each *slot* (a few rows or columns) at each step of the sum.
//! Planning looks at the offsets alone for elements that are neighbours in the operand. If they
//! are the lanes of one vector, it is copied. If they are the same lane of several vectors, whether
//! of other slots or of other steps, those are transposed in registers. What is left is gathered
//! one element at a time.

#![allow(unsafe_code)]

use eingraph_ir::sort_by_key;

use super::microkernel::{Kernels, Lanes, MAX_LANES, Move, Piece, Run};
use crate::cache::LINE;
use crate::simd::PIECE;

/// The rows or columns that share a vector.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot<'a> {
    /// Their offsets in the operand.
    pub lanes: &'a [isize],
    /// The offset of the vector in the packed block.
    pub to: isize,
}

/// The steps of the sum in a block.
#[derive(Debug, Default)]
pub(super) struct Steps {
    all: Vec<Move>,
    /// The same steps again: those that are neighbours in the operand, and the rest.
    pieces: Vec<Piece>,
    rest: Vec<Move>,
}

impl Steps {
    /// Steps at `offsets` in the operand, and `pitch` bytes apart when packed.
    pub fn new(offsets: &[isize], pitch: usize, size: usize) -> Self {
        let step = |index: usize| Move {
            from: offsets[index],
            to: (index * pitch) as isize,
        };
        let all: Vec<_> = by_address(offsets).into_iter().map(step).collect();
        let (mut pieces, mut rest, mut left) = (Vec::new(), Vec::new(), &all[..]);
        while let Some(&first) = left.first() {
            if let Some(piece) = piece(left, size) {
                pieces.push(piece);
                left = &left[PIECE / size..];
            } else {
                rest.push(first);
                left = &left[1..];
            }
        }
        Self { all, pieces, rest }
    }
}

/// The first few `moves` together, if they read a piece from end to end.
fn piece(moves: &[Move], size: usize) -> Option<Piece> {
    let moves = moves.get(..PIECE / size)?;
    let (from, mut to) = (moves[0].from, [0; 4]);
    for (index, next) in moves.iter().enumerate() {
        to[index] = (next.from - from == (index * size) as isize).then_some(next.to)?;
    }
    Some(Piece { from, to })
}

/// The positions in `offsets`, by rising offset.
fn by_address(offsets: &[isize]) -> Vec<usize> {
    let mut order: Vec<_> = (0..offsets.len()).collect();
    if !offsets.is_sorted() {
        sort_by_key(&mut order, |&index| offsets[index]);
    }
    order
}

/// Slots that lie close together in the operand, and are packed in one pass over the steps.
#[derive(Debug)]
enum Strip {
    Copied(Vec<Run>),
    /// Slots whose lanes lie alike, each slot one element after the last.
    Transposed(Lanes, Vec<Piece>),
    /// A slot with no neighbours but, perhaps, its own at other steps.
    Alone(Lanes, Move),
}

/// The slots of a block, in the order of their addresses.
#[derive(Debug, Default)]
pub(super) struct Packer {
    strips: Vec<Strip>,
}

impl Packer {
    /// Plans for a block whose first two steps are `step` bytes apart in the operand.
    pub fn new(slots: &[Slot<'_>], step: isize, size: usize) -> Self {
        let starts: Vec<_> = slots.iter().map(|slot| slot.lanes[0]).collect();
        let order = by_address(&starts);
        let start_of = |&slot: &usize| Move {
            from: starts[slot],
            to: slots[slot].to,
        };
        let moves: Vec<_> = order.iter().map(start_of).collect();
        let (mut strips, mut next) = (Vec::new(), 0);
        while let Some(&Move { from, to }) = moves.get(next) {
            let (slot, lanes) = (&slots[order[next]], slots[order[next]].spread());
            let near = |last: isize| from - last <= step.abs().max(2 * LINE as isize);
            let alike = |other: &usize| slots[*other].spread() == lanes;
            if slot.lanes.len() > 1 && is_contiguous(slot.lanes, size) {
                let bytes = slot.lanes.len() * size;
                let run = Run { from, to, bytes };
                match strips.last_mut() {
                    Some(Strip::Copied(runs)) if near(runs[runs.len() - 1].from) => runs.push(run),
                    _ => strips.push(Strip::Copied(vec![run])),
                }
            } else if let Some(piece) = piece(&moves[next..], size)
                && order[next..][..PIECE / size].iter().all(alike)
            {
                match strips.last_mut() {
                    Some(Strip::Transposed(same, pieces))
                        if *same == lanes
                            && from - pieces[pieces.len() - 1].from == PIECE as isize =>
                    {
                        pieces.push(piece);
                    }
                    _ => strips.push(Strip::Transposed(lanes, vec![piece])),
                }
                next += PIECE / size - 1;
            } else {
                strips.push(Strip::Alone(lanes, Move { from, to }));
            }
            next += 1;
        }
        Self { strips }
    }

    /// Fills every vector of the block whose corner is `from`.
    ///
    /// # Safety
    ///
    /// The processor must run `kernels`, the offsets that were planned must land on elements of the
    /// operand, and `to` must have room for the packed block.
    pub unsafe fn pack(&self, kernels: &Kernels, steps: &Steps, from: *const u8, to: *mut u8) {
        for strip in &self.strips {
            // SAFETY: the strips and the steps visit exactly the planned offsets.
            unsafe {
                match strip {
                    Strip::Copied(runs) => (kernels.copy)(from, to, &steps.all, runs),
                    Strip::Transposed(lanes, pieces) => {
                        (kernels.transpose)(from, to, &steps.all, lanes, pieces);
                    }
                    &Strip::Alone(ref lanes, slot) => {
                        (kernels.transpose)(from, to, &[slot], lanes, &steps.pieces);
                        let (from, to) = (from.offset(slot.from), to.offset(slot.to));
                        (kernels.gather)(from, to, &steps.rest, &lanes[..kernels.lanes()]);
                    }
                }
            }
        }
    }
}

impl Slot<'_> {
    /// Each lane's offset from the first. Spare lanes repeat the first, so they hold real numbers.
    fn spread(&self) -> Lanes {
        let mut spread = [0; MAX_LANES];
        for (offset, lane) in spread.iter_mut().zip(self.lanes) {
            *offset = lane - self.lanes[0];
        }
        spread
    }
}

pub(super) fn is_contiguous(offsets: &[isize], size: usize) -> bool {
    offsets
        .windows(2)
        .all(|pair| pair[1] - pair[0] == size as isize)
}

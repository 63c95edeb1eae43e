//! The outermost level of a contraction: one path, a split sum, or a very long sum with a large
//! result, which is taken in stages so that few blocks are added in turn.
//!
//! A [`Split`] holds all its partial results at once, which a large result has
//! no room for. Here each stage of the sum goes to one scratch buffer, and is then added to the
//! result. A result that is too large for that is first cut into pieces. Each stage is a product
//! with tens of thousands of terms for each element, so neither costs anything to speak of.

#![allow(unsafe_code)]

use eingraph_ir::DType;

use super::axes::{Axis, C, Nest, Offsets, Pointers, advance};
use super::microkernel::Kernels;
use super::path::{Choice, Path};
use super::split::{MAX_BLOCKS, Partial, Split};
use crate::scratch::with_scratch;
use crate::{Level, Threads};

/// The most bytes in a piece of the result. At 1,024 × 1,024, packing is a hundredth of the work.
const MAX_BYTES: f64 = (4 << 20) as f64;

/// Each cut may double the tables of a plan, so work of more cycles than this, which is years, has none.
const MAX_CYCLES: f64 = 1e17;

#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a box would slow the smallest products"
)]
pub(super) enum Plan {
    /// The result is empty.
    Nothing,
    /// An operand spans more bytes than memory can. The caller may learn that only when it fails
    /// to allocate, so planning does not panic.
    Unaddressable,
    Whole(Path),
    Split(Box<Split>),
    Staged(Box<Staged>),
}

impl Plan {
    pub fn new(nest: &Nest, choice: &Choice, dtype: DType, level: Level) -> Self {
        if Staged::is_needed(nest, choice, dtype) {
            return Self::Staged(Box::new(Staged::new(nest, choice, dtype, level)));
        }
        match Split::new(nest, choice, dtype, level) {
            Some(split) => Self::Split(Box::new(split)),
            None => Self::Whole(choice.build(nest)),
        }
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    #[inline]
    pub unsafe fn run(&self, at: Pointers, threads: &Threads) {
        // SAFETY: the caller vouches for the operands.
        unsafe {
            match self {
                Self::Nothing => {}
                Self::Unaddressable => panic!("no buffer can hold the operands"),
                Self::Whole(path) => path.run(at, threads),
                Self::Split(split) => split.run(at, threads),
                Self::Staged(staged) => staged.run(at, threads),
            }
        }
    }
}

/// A loop along one axis of a contraction.
#[derive(Debug)]
pub(super) struct Staged {
    /// From each piece to the next.
    strides: Offsets,
    count: usize,
    each: Plan,
    /// For a shorter piece after the others.
    rest: Option<Plan>,
    /// Where each piece goes first, if the axis is summed.
    partial: Option<Partial>,
}

impl Staged {
    /// Whether `whole` would add too many blocks in turn, even if it were split.
    pub fn is_needed(nest: &Nest, whole: &Choice, dtype: DType) -> bool {
        let blocks = whole.blocks_of_sum(nest) - 1.0;
        !dtype.is_integer()
            && blocks > MAX_BLOCKS
            && whole.cycles < MAX_CYCLES
            && blocks > MAX_BLOCKS * Split::parts(nest, whole, dtype).unwrap_or(1) as f64
    }

    pub fn new(nest: &Nest, whole: &Choice, dtype: DType, level: Level) -> Self {
        let (mut nest, mut partial) = (nest.clone(), None);
        let excess = nest.footprints()[C] / MAX_BYTES;
        let (position, chunk) = if excess > 1.0 {
            // No side is cut shorter than that of a square piece while another may be longer.
            let (position, side) = (
                longest(&nest.kept),
                (MAX_BYTES as usize / nest.size).isqrt(),
            );
            let extent = nest.kept[position].extent;
            (
                position,
                ((extent as f64 / excess) as usize).max(side.min(extent / 2)),
            )
        } else {
            let stages = (whole.blocks_of_sum(&nest) / MAX_BLOCKS)
                .ceil()
                .min(MAX_BLOCKS);
            partial = Some(Partial::new(&mut nest.kept, Kernels::new(dtype, level)));
            let position = longest(&nest.summed);
            (
                position,
                nest.summed[position].extent.div_ceil(stages as usize),
            )
        };
        let is_summed = partial.is_some();
        let axis = if is_summed {
            nest.summed[position]
        } else {
            nest.kept[position]
        };
        let plan = |extent: usize| {
            let (mut kept, mut summed) = (nest.kept.clone(), nest.summed.clone());
            let axes = if is_summed { &mut summed } else { &mut kept };
            axes[position].extent = extent;
            axes.retain(|axis| axis.extent > 1);
            let nest = Nest::folded(kept, summed, nest.size);
            Plan::new(&nest, &Choice::new(&nest, dtype, level), dtype, level)
        };
        let rest = axis.extent % chunk;
        Self {
            strides: advance([0; 3], axis.strides, chunk),
            count: axis.extent / chunk,
            each: plan(chunk),
            rest: (rest > 0).then(|| plan(rest)),
            partial,
        }
    }

    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    pub unsafe fn run(&self, at: Pointers, threads: &Threads) {
        let plans = std::iter::repeat_n(&self.each, self.count).chain(&self.rest);
        let pieces = plans.enumerate().take_while(|_| !threads.stopped());
        for (number, plan) in pieces {
            let at = at + advance([0; 3], self.strides, number);
            // SAFETY: the piece lies in the operands. A stage fills the scratch unless it is
            // stopped, and the first writes the result that the others add to.
            unsafe {
                let Some(partial) = &self.partial else {
                    plan.run(at, threads);
                    continue;
                };
                with_scratch(partial.bytes, |scratch| {
                    plan.run(Pointers { c: scratch, ..at }, threads);
                    if !threads.stopped() {
                        partial.write_or_add(scratch, at.c, number > 0);
                    }
                });
            }
        }
    }
}

fn longest(axes: &[Axis]) -> usize {
    let position = (0..axes.len()).max_by_key(|&position| axes[position].extent);
    position.expect("what is too large has an axis")
}

//! Lays temporaries out in one block, so that each reuses the bytes of those that are dead. On a
//! GPU, which binds only so much at once, they take turns in whole buffers.

use std::ops::Range;

use eingraph_ir::sort_by;

use super::Work;
use crate::gpu::backend::element_bytes;
use crate::place::Device;
use crate::plan::schedule::{Slot, Stage, Step, Temporary};

/// Temporaries start on cache lines.
const ALIGN: usize = 64;

/// Sets each temporary's offset, and gives the size of the block. A size too large to allocate
/// saturates.
pub(super) fn assign(
    steps: &[Step<Work>],
    stages: &[Stage],
    temporaries: &mut [Temporary],
) -> usize {
    let lives = lives(steps, temporaries.len());
    let mut arena = Arena {
        steps,
        temporaries,
        lives,
        block: Block::default(),
    };
    arena
        .assign(stages)
        .map_or(usize::MAX, |()| arena.block.size)
}

/// Sets the offset of each temporary on the GPU to the number of a buffer, and gives their sizes.
pub(super) fn assign_buffers(steps: &[Step<Work>], temporaries: &mut [Temporary]) -> Vec<usize> {
    let (lives, mut sizes, mut free) = (
        lives(steps, temporaries.len()),
        Vec::new(),
        Vec::<usize>::new(),
    );
    for (position, step) in steps.iter().enumerate() {
        let mut dead = Vec::new();
        for id in used(step, temporaries, Device::Gpu) {
            let (temporary, life) = (&mut temporaries[id], lives[id].clone().unwrap_or_default());
            let bytes = temporary.len.saturating_mul(element_bytes(temporary.dtype));
            if life.start == position {
                // The smallest that is large enough, or else the one that must grow least.
                let misfit = |&place: &usize| {
                    (
                        sizes[free[place]] < bytes,
                        bytes.abs_diff(sizes[free[place]]),
                    )
                };
                let best = (0..free.len()).min_by_key(misfit);
                temporary.offset = best.map_or(sizes.len(), |place| free.swap_remove(place));
                sizes.resize(sizes.len().max(temporary.offset + 1), 0);
                sizes[temporary.offset] = bytes.max(sizes[temporary.offset]);
            }
            dead.extend((life.end == position + 1).then_some(temporary.offset));
        }
        free.append(&mut dead);
    }
    sizes
}

fn lives(steps: &[Step<Work>], temporaries: usize) -> Vec<Option<Range<usize>>> {
    let mut lives = vec![None; temporaries];
    for (position, step) in steps.iter().enumerate() {
        for id in step.slots().filter_map(Slot::temporary) {
            lives[id].get_or_insert(position..position).end = position + 1;
        }
    }
    lives
}

/// Each of a step's temporaries on one device, once.
fn used(step: &Step<Work>, temporaries: &[Temporary], device: Device) -> Vec<usize> {
    let ids = step.slots().filter_map(Slot::temporary);
    let mut ids: Vec<usize> = ids.filter(|&id| temporaries[id].device == device).collect();
    sort_by(&mut ids, &Ord::cmp);
    ids.dedup();
    ids
}

struct Arena<'a> {
    steps: &'a [Step<Work>],
    temporaries: &'a mut [Temporary],
    /// The steps from each temporary's first use to its last.
    lives: Vec<Option<Range<usize>>>,
    block: Block,
}

impl Arena<'_> {
    fn assign(&mut self, stages: &[Stage]) -> Option<()> {
        let (mut stages, mut position) = (stages.iter().peekable(), 0);
        while position < self.steps.len() {
            let alone = position..position + 1;
            let stage = stages.next_if(|lanes| lanes[0].start == position);
            let lanes = stage.map_or(std::slice::from_ref(&alone), Vec::as_slice);
            // Bytes go back only when all lanes are done, and after each step's output is placed:
            // no kernel may write over what it, or one beside it, still reads.
            let mut freed = Vec::new();
            for lane in lanes {
                self.lane(lane, &mut freed)?;
                position = lane.end;
            }
            freed.into_iter().for_each(|gap| self.block.give_back(gap));
        }
        Some(())
    }

    fn lane(&mut self, lane: &Range<usize>, freed: &mut Vec<(usize, usize)>) -> Option<()> {
        // What only this lane ever used, it may use again at once.
        let mut own = Block::default();
        for position in lane.clone() {
            let mut dead = Vec::new();
            for id in used(&self.steps[position], self.temporaries, Device::Cpu) {
                let (temporary, life) = (&mut self.temporaries[id], self.lives[id].clone()?);
                let bytes = temporary.len.checked_mul(temporary.dtype.size())?;
                let bytes = bytes.max(1).checked_next_multiple_of(ALIGN)?;
                if life.start == position {
                    temporary.offset = own.take_gap(bytes).or_else(|| self.block.take(bytes))?;
                }
                if life.end == position + 1 {
                    dead.push((
                        life.start >= lane.start,
                        (temporary.offset, temporary.offset + bytes),
                    ));
                }
            }
            for (is_own, gap) in dead {
                if is_own {
                    own.give_back(gap)
                } else {
                    freed.push(gap)
                }
            }
        }
        freed.append(&mut own.gaps);
        Some(())
    }
}

#[derive(Default)]
struct Block {
    size: usize,
    /// The `(start, end)` of each gap, in order. No two touch.
    gaps: Vec<(usize, usize)>,
}

impl Block {
    /// Takes bytes from the smallest gap that fits.
    fn take_gap(&mut self, bytes: usize) -> Option<usize> {
        let width = |&gap: &usize| self.gaps[gap].1 - self.gaps[gap].0;
        let fitting = (0..self.gaps.len()).filter(|gap| width(gap) >= bytes);
        let gap = fitting.min_by_key(width)?;
        let (start, end) = self.gaps[gap];
        self.gaps[gap].0 += bytes;
        if start + bytes == end {
            self.gaps.remove(gap);
        }
        Some(start)
    }

    /// Takes bytes from a gap, or else grows the block.
    fn take(&mut self, bytes: usize) -> Option<usize> {
        if let Some(start) = self.take_gap(bytes) {
            return Some(start);
        }
        let size = self.size;
        let start = self
            .gaps
            .pop_if(|&mut (_, end)| end == size)
            .map_or(size, |(start, _)| start);
        self.size = start.checked_add(bytes)?;
        Some(start)
    }

    fn give_back(&mut self, (mut start, mut end): (usize, usize)) {
        let mut gap = self.gaps.partition_point(|&(other, _)| other < start);
        if self.gaps.get(gap).is_some_and(|&(next, _)| next == end) {
            end = self.gaps.remove(gap).1;
        }
        if gap > 0 && self.gaps[gap - 1].1 == start {
            gap -= 1;
            start = self.gaps.remove(gap).0;
        }
        self.gaps.insert(gap, (start, end));
    }
}

//! Lays temporaries out in one block, so that each reuses the bytes of those that are dead. On a
//! GPU, which binds only so much at once, they take turns in whole buffers.

use std::collections::BTreeSet;
use std::ops::Range;

use eingraph_ir::sort_by;

use crate::exec::schedule::{Slot, Stage, Step, Temporary};
use crate::place::Device;

/// Temporaries start on cache lines.
const ALIGN: usize = 64;

type Pairs = BTreeSet<(usize, usize)>;

/// Sets each temporary's offset, and gives the size of the block. A size too large to allocate
/// saturates.
pub(super) fn assign(steps: &[Step], stages: &[Stage], temporaries: &mut [Temporary]) -> usize {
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
#[cfg(feature = "gpu")]
pub(super) fn assign_buffers(steps: &[Step], temporaries: &mut [Temporary]) -> Vec<usize> {
    let (lives, mut sizes) = (lives(steps, temporaries.len()), Vec::new());
    // The size and the number of each buffer that is not in use.
    let mut free = Pairs::new();
    for (position, step) in steps.iter().enumerate() {
        let mut dead = Vec::new();
        for id in used(step, temporaries, Device::Gpu) {
            let (temporary, life) = (&mut temporaries[id], lives[id].clone().unwrap_or_default());
            let bytes = temporary
                .len
                .saturating_mul(eingraph_gpu::element_bytes(temporary.dtype));
            if life.start == position {
                // The smallest that is large enough, or else the one that must grow least.
                let best = free.range((bytes, 0)..).next().or(free.last()).copied();
                let best = best.and_then(|best| free.take(&best));
                temporary.offset = best.map_or(sizes.len(), |(_, buffer)| buffer);
                sizes.resize(sizes.len().max(temporary.offset + 1), 0);
                sizes[temporary.offset] = bytes.max(sizes[temporary.offset]);
            }
            dead.extend((life.end == position + 1).then_some(temporary.offset));
        }
        free.extend(dead.into_iter().map(|buffer| (sizes[buffer], buffer)));
    }
    sizes
}

fn lives(steps: &[Step], temporaries: usize) -> Vec<Option<Range<usize>>> {
    let mut lives = vec![None; temporaries];
    for (position, step) in steps.iter().enumerate() {
        for id in step.slots().filter_map(Slot::temporary) {
            lives[id].get_or_insert(position..position).end = position + 1;
        }
    }
    lives
}

/// Each of a step's temporaries on one device, once.
fn used(step: &Step, temporaries: &[Temporary], device: Device) -> Vec<usize> {
    let ids = step.slots().filter_map(Slot::temporary);
    let mut ids: Vec<usize> = ids.filter(|&id| temporaries[id].device == device).collect();
    sort_by(&mut ids, &Ord::cmp);
    ids.dedup();
    ids
}

struct Arena<'a> {
    steps: &'a [Step],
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
                if is_own && position + 1 < lane.end {
                    own.give_back(gap)
                } else {
                    freed.push(gap)
                }
            }
        }
        freed.extend(own.gaps);
        Some(())
    }
}

#[derive(Default)]
struct Block {
    size: usize,
    /// The start and the end of each gap. No two touch.
    gaps: Pairs,
    /// The width and the start of each.
    widths: Pairs,
}

impl Block {
    /// Takes bytes from the smallest gap that fits.
    fn take_gap(&mut self, bytes: usize) -> Option<usize> {
        let &(width, start) = self.widths.range((bytes, 0)..).next()?;
        self.remove((start, start + width));
        if bytes < width {
            self.insert((start + bytes, start + width));
        }
        Some(start)
    }

    /// Takes bytes from a gap, or else grows the block.
    fn take(&mut self, bytes: usize) -> Option<usize> {
        if let Some(start) = self.take_gap(bytes) {
            return Some(start);
        }
        let last = self.gaps.last().copied().filter(|gap| gap.1 == self.size);
        let start = last.map_or(self.size, |gap| self.remove(gap).0);
        self.size = start.checked_add(bytes)?;
        Some(start)
    }

    fn give_back(&mut self, (start, end): (usize, usize)) {
        let before = self.gaps.range(..(start, 0)).next_back().copied();
        let after = self.gaps.range((end, 0)..).next().copied();
        let start = before
            .filter(|gap| gap.1 == start)
            .map_or(start, |gap| self.remove(gap).0);
        let end = after
            .filter(|gap| gap.0 == end)
            .map_or(end, |gap| self.remove(gap).1);
        self.insert((start, end));
    }

    fn insert(&mut self, (start, end): (usize, usize)) {
        self.gaps.insert((start, end));
        self.widths.insert((end - start, start));
    }

    fn remove(&mut self, (start, end): (usize, usize)) -> (usize, usize) {
        self.gaps.remove(&(start, end));
        self.widths.remove(&(end - start, start));
        (start, end)
    }
}

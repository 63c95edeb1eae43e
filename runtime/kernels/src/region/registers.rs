//! Lays out a program's scratch, so that tiles whose lifetimes do not meet share memory.

use super::draft::{Draft, REGISTER};
use super::program::SCRATCH;

/// Each tile starts a cache line.
pub(super) const ALIGN: usize = 64;

#[derive(Default)]
pub(super) struct Registers {
    sizes: Vec<usize>,
    bytes: usize,
}

impl Registers {
    /// The number of a new register, which one step must write before anything reads it.
    pub fn create(&mut self, bytes: usize) -> usize {
        self.sizes.push(bytes.next_multiple_of(ALIGN));
        self.sizes.len() - 1
    }

    /// The offset of scratch that is never shared.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(ALIGN);
        offset
    }

    /// Gives each register an offset, and returns the size of the scratch.
    ///
    /// Segments run different numbers of times, so a register that outlives its own is not shared.
    pub fn assign(mut self, segments: &mut [Vec<Draft>]) -> usize {
        // The segment and step that write each register, and the last that use it.
        let mut lives: Vec<Option<[(usize, usize); 2]>> = vec![None; self.sizes.len()];
        for (segment, steps) in segments.iter_mut().enumerate() {
            for (position, step) in steps.iter_mut().enumerate() {
                let now = (segment, position);
                step.for_each_tile(&mut |tile| {
                    if tile.base == REGISTER {
                        lives[tile.offset].get_or_insert([now; 2])[1] = now;
                    }
                });
            }
        }

        let mut offsets = vec![None; self.sizes.len()];
        let (mut free, mut dying): (Vec<(usize, usize)>, Vec<_>) = Default::default();
        for (segment, steps) in segments.iter_mut().enumerate() {
            for (position, step) in steps.iter_mut().enumerate() {
                step.for_each_tile(&mut |tile| {
                    if tile.base != REGISTER {
                        return;
                    }
                    let (register, bytes) = (tile.offset, self.sizes[tile.offset]);
                    let [first, last] = lives[register].expect("the register was seen above");
                    let is_shared = first.0 == last.0;
                    let offset = *offsets[register].get_or_insert_with(|| {
                        match free
                            .iter()
                            .rposition(|&(_, size)| is_shared && size == bytes)
                        {
                            Some(donor) => free.remove(donor).0,
                            None => self.reserve(bytes),
                        }
                    });
                    if is_shared && last == (segment, position) && !dying.contains(&(offset, bytes))
                    {
                        dying.push((offset, bytes));
                    }
                    (tile.base, tile.offset) = (SCRATCH, offset);
                });
                // Only now, so that no result takes the place of an operand.
                free.append(&mut dying);
            }
        }
        self.bytes
    }
}

//! A buffer of a run, on whichever device.

use crate::array::{Memory, Packs};

#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub(super) memory: Memory,
    /// If the values never change or are on the GPU, their array's copies, and how far into it this
    /// starts. The memory of what is only on the GPU has a type and a reach, but no elements.
    pub(super) packs: Option<(&'a Packs, isize)>,
}

impl Operand<'_> {
    pub(super) fn shifted(self, shift: isize) -> Self {
        Self {
            memory: self.memory.shifted(shift),
            packs: self.packs.map(|(packs, before)| (packs, before + shift)),
        }
    }
}

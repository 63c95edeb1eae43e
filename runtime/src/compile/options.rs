//! The choices and the machine that a schedule is made for.

use eingraph_kernels::{Level, machine_memory};

use super::order::Effort;
use crate::error::{Error, Result};
use crate::gpu::OpenGpu;

/// For a run that allocates no more than this, the machine's memory is not looked up.
pub(super) const NEGLIGIBLE: usize = 1 << 20;

/// The parts of a `Config` that shape a worker's schedule. The thread count is not one, so it cannot
/// change a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) level: Level,
    pub(crate) effort: Effort,
    pub(crate) memory_limit: Option<usize>,
    /// What bounds memory if there is no limit.
    pub(crate) machine: Machine,
    pub(crate) optimize: bool,
    pub(crate) is_strict: bool,
    /// Whether a run fails at the first NaN that it makes.
    pub(crate) checks_finite: bool,
    /// It is there if any node or variable of the run asks for it.
    pub(crate) gpu: Option<OpenGpu>,
}

/// The machine that a worker runs on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    /// The bytes of its memory, if it is imagined.
    pub(crate) memory: Option<usize>,
    /// The workers that share it.
    pub(crate) workers: usize,
    /// The bytes of the variables that the run must initialise first, which are not resident yet.
    pub(crate) unset: usize,
}

impl Machine {
    /// Refuses more `bytes` than it has.
    pub(crate) fn check(&self, bytes: usize) -> Result<()> {
        match bytes > NEGLIGIBLE && bytes > self.memory() {
            true => Err(Error::out_of_memory(bytes, Some(self.memory()))),
            false => Ok(()),
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.memory.unwrap_or_else(machine_memory)
    }
}

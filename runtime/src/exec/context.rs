//! What a run is lent: threads, memory, an observer, and its ways to the GPU and to other workers.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use eingraph_kernels::{Row, Threads};

use super::exchange::Link;
use super::queue::{Buffers, Queue};
use super::schedule::Schedule;
use super::summary::Summary;
use super::workspaces::Workspaces;
use crate::array::Budget;
use crate::error::Result;

/// What a run works with.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) threads: &'a Threads,
    pub(crate) workspaces: &'a Workspaces,
    pub(crate) budget: &'a Arc<Budget>,
    pub(crate) observer: Option<&'a dyn Observer>,
    /// A schedule that has [patched](Schedule::patched) results needs one.
    pub(crate) journal: Option<&'a Journal>,
    /// A worker has one while it runs its piece of a plan for a cluster.
    pub(crate) link: Option<&'a dyn Link>,
    /// A schedule sets this for its own steps.
    pub(crate) gpu: Option<&'a dyn Queue>,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(
        threads: &'a Threads,
        workspaces: &'a Workspaces,
        budget: &'a Arc<Budget>,
    ) -> Self {
        Self {
            threads,
            workspaces,
            budget,
            observer: None,
            journal: None,
            link: None,
            gpu: None,
        }
    }

    /// What a frame of `schedule` needs on the GPU.
    pub(super) fn buffers(&self, schedule: &Schedule) -> Result<Buffers<'a>> {
        self.gpu.map_or_else(
            || Ok(Buffers::default()),
            |queue| Buffers::new(queue, &schedule.buffers),
        )
    }

    /// On a cluster, a failure in a step that other workers take too must not end that step.
    pub(super) fn tolerate(&self, outcome: Result<()>) -> Result<()> {
        match (outcome, self.link) {
            (Err(error), Some(link)) => link.fail(error),
            (outcome, _) => outcome?,
        }
        Ok(())
    }
}

/// For each patched result in turn, the rows that a run has written.
pub(crate) type Journal = Mutex<Vec<Vec<Row>>>;

/// Hears of steps as they run, from any thread.
pub(crate) trait Observer: Sync {
    /// A further `fraction` of the step is done.
    fn advanced(&self, step: &Summary, fraction: f64);

    fn finished(&self, step: &Summary, started: Instant);

    /// Whether steps are recorded, and if so those of another worker, timed from `start`.
    #[cfg(feature = "mpi")]
    fn is_traced(&self) -> bool;
    #[cfg(feature = "mpi")]
    fn heard(&self, worker: usize, start: Instant, steps: Vec<crate::metadata::StepMetadata>);

    /// Every step is done, and nothing is committed yet. The session calls this.
    fn ended(&self);
}

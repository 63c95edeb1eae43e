//! The workers that a plan is for: how many, how fast, and how the master reaches the others.

#![allow(unsafe_code)]

use std::fmt::Debug;
use std::sync::Arc;

use eingraph_ir::DType;
use eingraph_kernels::Level;

use super::sharding::{Mesh, Sharding};
use crate::array::{ArrayIn, ArrayOut, Memory, Results};
use crate::compile::block::Block;
use crate::compile::options::Options;
use crate::compile::piece::Piece;
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::exec::schedule::Schedule;

/// The workers whose steps are printed.
pub(crate) const SHOWN: usize = 8;

/// One machine is a team of one worker, which is the default.
#[derive(Clone, Debug)]
pub(crate) struct Team {
    pub(crate) mesh: Mesh,
    pub(crate) machines: Machines,
    /// A team of several has none if it is only planned for.
    pub(crate) remote: Option<Arc<dyn Remote>>,
}

/// What the cost model assumes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machines {
    /// Those of each worker.
    pub(crate) cores: f64,
    /// The nanoseconds that a message takes, besides its bytes.
    pub(crate) latency: f64,
    pub(crate) bytes_per_nanosecond: f64,
}

/// The choices of a session that bear on its workers, but not on its plans.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    not(feature = "mpi"),
    allow(dead_code, reason = "only workers are told them")
)]
pub(crate) struct Resources {
    pub(crate) threads: Option<usize>,
    pub(crate) packing_limit: Option<usize>,
    /// A position in the list of GPUs.
    pub(crate) gpu: usize,
}

/// What one rank has to work with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allotment {
    /// Its part of the cores that it has in common with other ranks.
    pub(super) threads: usize,
    /// The best that all workers have, so that they round alike.
    pub(super) level: Level,
    /// The ranks that share its machine's memory, itself included.
    pub(super) ranks: usize,
}

/// Where a feed is when a run starts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stay {
    Fixed(Sharding),
    /// It is there now. A plan may want it elsewhere, if the move pays within this many runs.
    Resting(Sharding, f64),
}

/// Where the variables that a run reads are, and where those that it only assigns are to be.
/// Both are empty for a team of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Homes {
    pub(crate) read: Vec<Stay>,
    pub(crate) assigned: Vec<Sharding>,
}

/// The master's hold on the other workers.
pub(crate) trait Remote: Debug + Send + Sync {
    /// A number that nothing on the workers has yet.
    fn claim(&self) -> u64;

    /// Has the workers drop what they keep under a number.
    fn release(&self, number: u64);

    /// Has each worker but the master plan its piece, and keep it.
    fn ship(
        &self,
        plan: u64,
        piece: &dyn Fn(usize) -> Piece,
        options: &Options,
    ) -> Result<Vec<Report>>;

    /// Has them run their pieces, while `own` runs the master's.
    fn run(
        &self,
        plan: u64,
        shards: Option<&Shards>,
        context: &Context<'_>,
        own: &mut dyn FnMut(&Context<'_>) -> Result<()>,
    ) -> Result<()>;

    /// Copies a tensor from one place to another.
    ///
    /// # Safety
    ///
    /// `input` and `output` must be the master's blocks at those places, in C order, and apart.
    unsafe fn relocate(&self, relocation: &Relocation, input: Memory, output: Memory)
    -> Result<()>;
}

/// Something that the workers keep until this is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) number: u64,
    pub(crate) remote: Arc<dyn Remote>,
}

/// The numbers of the values that a run reads and assigns, where the other workers have blocks.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    not(feature = "mpi"),
    allow(dead_code, reason = "only workers read it")
)]
pub(crate) struct Shards {
    /// One for each feed of the plan.
    pub(crate) read: Vec<Option<u64>>,
    pub(crate) assigned: Vec<Option<u64>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    not(feature = "mpi"),
    allow(dead_code, reason = "only workers read it")
)]
pub(crate) struct Relocation {
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire"))]
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) from: Location,
    pub(crate) to: Location,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    not(feature = "mpi"),
    allow(dead_code, reason = "only workers read it")
)]
pub(crate) enum Location {
    /// One block, on the master.
    Master(Block),
    /// A value under its number. As a destination it is made if it is new.
    Workers(u64, Sharding),
}

/// What a worker's piece comes to.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Report {
    pub(crate) flops: f64,
    pub(crate) peak_bytes: usize,
    pub(crate) sent: usize,
    /// Its steps as they print, if they are to be shown.
    pub(crate) table: Option<String>,
}

/// What a plan for a cluster has besides the master's schedule.
#[derive(Debug)]
pub(crate) struct ClusterPlan {
    pub(crate) team: Team,
    pub(crate) nanoseconds: f64,
    /// Where each variable must be, unless the run does not look at it.
    pub(crate) read: Vec<Option<Sharding>>,
    /// `None` if the master does it all.
    pub(crate) others: Option<Others>,
}

#[derive(Debug)]
pub(crate) struct Others {
    pub(crate) lease: Option<Lease>,
    pub(crate) assigned: Vec<Sharding>,
    /// One for each worker from rank 1 on.
    pub(crate) reports: Vec<Report>,
}

impl Report {
    pub(crate) fn new(schedule: &Schedule, worker: usize) -> Self {
        Self {
            flops: schedule.flops(),
            peak_bytes: schedule.peak_bytes,
            sent: schedule.sent(),
            table: (worker < SHOWN).then(|| schedule.table()),
        }
    }
}

impl ClusterPlan {
    /// Runs the master's `schedule`, while the other workers run their pieces if they have any.
    ///
    /// # Safety
    ///
    /// As for [`Schedule::run`].
    #[inline(never)]
    pub(crate) unsafe fn run(
        &self,
        schedule: &Schedule,
        feeds: &[ArrayIn<'_>],
        destinations: &mut [ArrayOut<'_>],
        shards: Option<&Shards>,
        context: &Context<'_>,
    ) -> Result<Results> {
        let mut results = Results::default();
        let mut own = |context: &Context<'_>| {
            // SAFETY: the caller's promise. If another worker fails, the results are dropped.
            results = unsafe { schedule.run(feeds, destinations, context) }?;
            Ok(())
        };
        match &self.others {
            None => own(context).map_err(|error| self.team.blame_master(error)),
            Some(others) => {
                let lease = others.lease.as_ref().ok_or_else(imaginary)?;
                lease.remote.run(lease.number, shards, context, &mut own)
            }
        }?;
        Ok(results)
    }
}

impl Default for Team {
    fn default() -> Self {
        Self {
            mesh: Mesh::new(1),
            machines: Machines::NETWORKED,
            remote: None,
        }
    }
}

impl Team {
    pub(crate) fn is_alone(&self) -> bool {
        self.mesh.workers == 1
    }

    pub(crate) fn lease(&self) -> Result<Lease> {
        let remote = Arc::clone(self.remote.as_ref().ok_or_else(imaginary)?);
        Ok(Lease {
            number: remote.claim(),
            remote,
        })
    }

    /// The nanoseconds to wake the workers for a run, and to hear from each that it is done.
    pub(crate) fn overhead(&self) -> f64 {
        // A worker that has been idle for some milliseconds sleeps about 200 µs at a time.
        let waking = 200.0 * self.machines.latency.min(1e3);
        waking + self.machines.time(2.0 * self.mesh.workers as f64, 0.0)
    }

    /// An error of the master's own, which names its rank if there are others.
    pub(crate) fn blame_master(&self, error: Error) -> Error {
        match self.is_alone() {
            true => error,
            false => error.on_worker(0),
        }
    }
}

impl Machines {
    /// Single cores on 25 Gbit/s Ethernet.
    pub(crate) const NETWORKED: Self = Self {
        cores: 1.0,
        latency: 5e3,
        bytes_per_nanosecond: 3.0,
    };

    /// The nanoseconds of an exchange in which the busiest worker has these messages and bytes.
    pub(crate) fn time(&self, messages: f64, bytes: f64) -> f64 {
        self.latency * (1.0 + messages) + bytes / self.bytes_per_nanosecond
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.remote.release(self.number);
    }
}

fn imaginary() -> Error {
    Error::invalid(
        "this needs workers, and those of `Cluster::imagine` can only be planned for\nhelp: use `Cluster::join`",
    )
}

//! Runs on many machines: partitions a program among workers, and reaches them through MPI.
//!
//! Any build can [imagine](Cluster::imagine) a cluster, but few programs do. So `planning` and
//! `partition` are reached only through a pointer that a `Cluster` holds, and all their functions
//! are `#[inline]`: rustc then generates their code only in a crate that makes a `Cluster`.

#[cfg(feature = "mpi")]
mod mpi;
mod partition;
pub(crate) mod planning;
pub(crate) mod sharding;
pub(crate) mod team;

use std::time::Duration;

use eingraph_kernels::Level;

use self::planning::Entry;
use crate::cluster::sharding::Mesh;
use crate::cluster::team::{Allotment, Machines, Resources, Team};
use crate::error::{Error, Result};

/// The most workers that can be imagined.
const MAX_IMAGINED: usize = 1 << 16;

/// The ranks of an MPI job, as workers that share a session's runs.
///
/// Join at the start of `main`, pass the cluster to [`Config::cluster`](crate::Config::cluster), and start the program
/// under `mpirun` or `srun`. Nothing else in it changes.
///
/// ```no_run
/// use eingraph::{Cluster, Config, Graph, Session};
///
/// let cluster = Cluster::join()?;     // only rank 0 goes on from here
/// let graph = Graph::new();
/// let session = Session::with_config(&graph, &Config::default().cluster(&cluster));
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    workers: usize,
    machines: Machines,
    pub(crate) planner: Entry,
    /// What this process has been given, if the workers are real.
    joined: Option<Allotment>,
}

impl Cluster {
    /// Joins the MPI job that this process is a rank of. It needs the feature `mpi`.
    ///
    /// On rank 0 it returns. Every other rank serves rank 0 until that ends, and then exits, so
    /// only what comes before this call runs on all of them. Further calls give the same cluster.
    /// Without a launcher, the cluster has one worker.
    ///
    /// # Errors
    ///
    /// If the feature is off, the program has initialised MPI itself, or the launcher belongs to
    /// another MPI library than the program does.
    pub fn join() -> Result<Self> {
        #[cfg(feature = "mpi")]
        return mpi::launch::join().map(|(workers, machines, own)| Self {
            workers,
            machines,
            planner: |planner| planner.plan(),
            joined: Some(own),
        });
        #[cfg(not(feature = "mpi"))]
        Err(Error::invalid(
            "this program was built without MPI\nhelp: turn on eingraph's feature `mpi`",
        ))
    }

    /// Workers that do not exist, to see how runs would be split. It needs no MPI.
    ///
    /// A session on them makes plans, but runs only those that stay on one worker.
    ///
    /// ```
    /// use eingraph::{Cluster, Config, DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let a = graph.unset_variable("a", DType::F32, [50_000, 50_000])?;
    /// let square = a.assign(a.matmul(&a)?)?;
    /// let config = Config::default().cluster(&Cluster::imagine(64)?);
    /// let plan = Session::with_config(&graph, &config).plan(square.done(), feeds![])?;
    /// assert_eq!(plan.workers(), 64);
    /// println!("{:?}, {} bytes sent", plan.predicted_time(), plan.bytes_sent());
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Unless there are from 1 to 65,536.
    #[inline]
    pub fn imagine(workers: usize) -> Result<Self> {
        if !(1..=MAX_IMAGINED).contains(&workers) {
            let message = format!(
                "a cluster can be imagined with 1 to {MAX_IMAGINED} workers, not {workers}"
            );
            return Err(Error::invalid(message));
        }
        Ok(Self {
            workers,
            machines: Machines::NETWORKED,
            planner: |planner| planner.plan(),
            joined: None,
        })
    }

    /// The number of workers, rank 0 included.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Tells the planner how long a message takes to start, and how fast a worker sends.
    ///
    /// It assumes 5 µs and 3 GB/s between machines, and 1 µs and 5 GB/s if all ranks are on one.
    /// A rate below one byte a second counts as that.
    pub fn network(mut self, latency: Duration, bytes_per_second: f64) -> Self {
        self.machines.latency = latency.as_secs_f64() * 1e9;
        self.machines.bytes_per_nanosecond = bytes_per_second.max(1.0) / 1e9;
        self
    }

    /// Tells the planner how many cores each worker computes on, at least 1.
    ///
    /// It assumes the fewest that the launcher has left to a rank, whatever [`Config::threads`](crate::Config::threads) is.
    pub fn cores(mut self, cores: usize) -> Self {
        self.machines.cores = cores.max(1) as f64;
        self
    }

    pub(crate) fn threads(&self) -> Option<usize> {
        self.joined.map(|own| own.threads)
    }

    /// Workers that do not exist have all the memory that a plan wants.
    pub(crate) fn imagined_memory(&self) -> Option<usize> {
        self.joined.is_none().then_some(usize::MAX)
    }

    pub(crate) fn workers_here(&self) -> usize {
        self.joined.map_or(1, |own| own.ranks)
    }

    pub(crate) fn level(&self) -> Option<Level> {
        self.joined.map(|own| own.level)
    }

    #[cfg_attr(
        not(feature = "mpi"),
        allow(unused_variables, reason = "only workers are told it")
    )]
    pub(crate) fn team(&self, resources: Resources) -> Team {
        #[cfg(feature = "mpi")]
        let remote = self
            .joined
            .map(|_| mpi::master::Master::remote(self.workers, resources));
        #[cfg(not(feature = "mpi"))]
        let remote = None;
        Team {
            mesh: Mesh::new(self.workers),
            machines: self.machines,
            remote,
        }
    }
}

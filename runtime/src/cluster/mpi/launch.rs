//! Starts MPI, checks that the ranks make one job, and sends each to its part.

#![allow(unsafe_code)]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use eingraph_kernels::Level;
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::Color;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::world::World;
use super::{main_thread, master, worker};
use crate::cluster::team::{Allotment, Machines};
use crate::error::{Error, Result};

/// Where launchers say how many ranks they have started. One that runs inside another comes first.
const LAUNCHERS: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun"),
    ("MV2_COMM_WORLD_SIZE", "MVAPICH's mpirun"),
    (
        "PMI_SIZE",
        "a launcher that speaks PMI, such as MPICH's mpiexec,",
    ),
    // With `-pmi-port` it tells only of those on this machine.
    ("MPI_LOCALNRANKS", "MPICH's mpiexec"),
    ("SLURM_STEP_NUM_TASKS", "srun"),
];

/// The number of workers, what the planner may assume of them, and what rank 0 has.
type Joined = (usize, Machines, Allotment);

pub(in crate::cluster) fn join() -> Result<Joined> {
    static JOINED: OnceLock<Result<Joined>> = OnceLock::new();
    JOINED.get_or_init(start).clone()
}

fn start() -> Result<Joined> {
    let launched = LAUNCHERS.iter().find_map(|&(variable, launcher)| {
        Some((
            std::env::var(variable).ok()?.parse::<usize>().ok()?,
            launcher,
        ))
    });
    let (rank, workers, (allotment, machines)) =
        main_thread::initialize(move |world, threading| {
            check(world, launched, threading)?;
            Ok((world.rank(), world.size(), survey(world)))
        })?;
    if rank > 0 {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            eprintln!("eingraph: rank {rank} has panicked, which ends the job");
            report(panic);
            World::abort()
        }));
        worker::serve(rank, workers, allotment);
    }
    // SAFETY: the function takes nothing and does not unwind. It is registered after MPI's own,
    // so it runs before them.
    unsafe { libc::atexit(master::dismiss) };
    Ok((workers, machines, allotment))
}

fn check(world: &World, launched: Option<(usize, &str)>, threading: Threading) -> Result<()> {
    let release = digest(env!("CARGO_PKG_VERSION"));
    let message = if let Some((ranks, launcher)) =
        launched.filter(|&(ranks, _)| ranks > 1 && world.size() == 1)
    {
        let library = mpi::environment::library_version().unwrap_or_default();
        let library = library.split([',', '\n']).next().unwrap_or_default();
        format!(
            "{launcher} has started {ranks} ranks, but each is alone in a job of its own, because the program was built with {library}\nhelp: use the mpirun of that library, or give srun the `--mpi` option that suits it"
        )
    } else if least(world, release) != -least(world, -release) {
        "the ranks were built with different releases of eingraph".into()
    } else if least(world, i32::from(threading >= Threading::Serialized)) == 0 {
        "the MPI library cannot be called from several threads, even one at a time".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(message))
}

/// What this rank has to work with, and what the planner may assume of all.
fn survey(world: &World) -> (Allotment, Machines) {
    let host = world.all.split_shared(0);
    // Ranks that the launcher has not bound to cores of their own divide those that they share.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let cores = status
        .lines()
        .find(|line| line.starts_with("Cpus_allowed:"));
    let sharers = host.split_by_color(Color::with_value(digest(cores)));
    let sharers = sharers.map_or(1, |sharers| sharers.size() as usize);
    let threads = (std::thread::available_parallelism().map_or(1, usize::from) / sharers).max(1);

    let levels = Level::available();
    let level = levels[least(world, levels.len() as i32) as usize - 1];
    let mut machines = Machines::NETWORKED;
    machines.cores = least(world, threads as i32).into();
    if host.size() as usize == world.size() {
        machines.latency = 1e3;
        machines.bytes_per_nanosecond = 5.0;
    }
    let ranks = host.size() as usize;
    (
        Allotment {
            threads,
            level,
            ranks,
        },
        machines,
    )
}

fn least(world: &World, own: i32) -> i32 {
    let mut least = own;
    world
        .all
        .all_reduce_into(&own, &mut least, SystemOperation::min());
    least
}

/// A number that is not negative.
fn digest(value: impl Hash) -> i32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    (hasher.finish() >> 33) as i32
}

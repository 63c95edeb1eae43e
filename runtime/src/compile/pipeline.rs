//! Planning: from pruned nodes and the layouts of their feeds to an immutable list of kernel calls.
//!
//! `bind` turns nodes into terms, in which every extent is a number. `rewrite` makes those cheaper,
//! `split` shares them among the workers and `devices` among a worker's devices, `lower`
//! turns each worker's [`Piece`] into a [`Schedule`],
//! and `run` carries that out. Each pass takes plain data and gives plain data, and none looks at a
//! feed's values or at the thread count.

use std::cell::RefCell;

use eingraph_ir::Solution;
use eingraph_kernels::Level;

use super::fit::Machine;
use super::lower::Boundary;
use super::piece::Piece;
use super::term::Program;
use super::{bind, passes};
use crate::cluster::planning::Master;
use crate::cluster::team::{Homes, Team};
use crate::exec::schedule::Schedule;

use super::order::Effort;
use super::prune::Pruned;
use crate::array::Layout;
use crate::error::{Error, Result};
use crate::gpu::backend::Gpu;
use crate::graph::RESULT;
use crate::interrupt;
use crate::place::{Device, Workers};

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
    /// It is there if any node or variable of the run asks for it.
    pub(crate) gpu: Option<&'static Gpu>,
}

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) options: &'a Options,
    /// `None` without a cluster, which plans as a team of one does.
    pub(crate) team: Option<&'a Team>,
    pub(crate) homes: &'a Homes,
    /// That of the nodes that name none.
    pub(crate) device: Device,
    /// The feeds and the results that are variables kept on the GPU.
    pub(crate) on_gpu: [&'a [usize]; 2],
}

impl Schedule {
    /// Plans for feeds that have been checked against their tensors, followed by the variables.
    /// Without `destinations`, the fetches are to be allocated.
    pub(crate) fn new(
        pruned: &Pruned,
        dimensions: &Solution,
        feeds: &[Layout<'_>],
        destinations: &[Layout<'_>],
        target: Target<'_>,
    ) -> Result<Self> {
        let workers = target.team.map_or(1, |team| team.mesh.workers);
        if target.options.is_strict {
            check_places(pruned, workers)?;
        }
        let program = bind::bind(pruned, dimensions, feeds, (workers > 1, target.device))?;
        check_destinations(pruned, &program, destinations)?;
        let strides = feeds.iter().enumerate();
        let boundary = Boundary {
            feeds: (strides.map(|(n, feed)| (feed.strides.into(), pruned.is_steady(n)))).collect(),
            destinations: destinations.iter().map(|to| to.strides.into()).collect(),
            is_protected: !destinations.is_empty(),
            updates: pruned.updates(),
            is_carried: false,
            on_gpu: target.on_gpu.map(<[usize]>::to_vec),
        };
        let ruled_out = RefCell::default();
        let whole = Piece::new(
            passes::order(program, target.options, &ruled_out)?,
            boundary,
        );
        let master = Master {
            whole,
            pruned,
            feeds,
            target,
        };
        let schedule = master.plan();
        Ok(Self {
            regroupings: ruled_out.into_inner(),
            ..interrupt::check().and(schedule)?
        })
    }
}

fn check_places(pruned: &Pruned, workers: usize) -> Result<()> {
    let mut entries = pruned.nodes.iter().map(|node| &node.entry);
    entries.try_for_each(|entry| match entry.place.workers {
        Workers::One(rank) if rank >= workers => Err(Error::invalid(format!(
            "`{}` is placed on worker {rank}, but the last worker is {}\nhelp: start more ranks, or turn strict placement off",
            entry.name,
            workers - 1
        ))),
        _ => Ok(()),
    })
}

fn check_destinations(
    pruned: &Pruned,
    program: &Program,
    destinations: &[Layout<'_>],
) -> Result<()> {
    for (position, destination) in destinations.iter().enumerate() {
        let result = &program[program.results[position]];
        let tensor = || {
            let name = &pruned.nodes[pruned.fetches[position]].entry.name;
            // Users know a function's unnamed result by its place, and not by its last op.
            match name.split_once('/') {
                Some((RESULT, _)) if destinations.len() > 1 => format!("{RESULT}.{position}"),
                Some((RESULT, _)) => RESULT.to_owned(),
                _ => name.to_string(),
            }
        };
        if destination.dtype != result.dtype {
            let [expected, found] = [result.dtype, destination.dtype].map(crate::DType::from_ir);
            return Err(Error::WrongElements {
                tensor: tensor(),
                expected,
                found,
            });
        }
        if *destination.shape != *result.shape {
            let (expected, found) = (result.shape.to_vec(), destination.shape.to_vec());
            return Err(Error::WrongDestination {
                tensor: tensor(),
                expected,
                found,
            });
        }
    }
    Ok(())
}

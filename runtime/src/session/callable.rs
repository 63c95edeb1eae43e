//! Fixed feeds and fetches, with a plan for each set of layouts that they have been run on.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use eingraph_ir::DType;
use eingraph_kernels::{Level, Threads};

use super::cache::{Cache, Cached};
use super::executable::Executable;
use super::{Plan, dimensions};
use crate::array::{ArrayIn, ArrayOut, Budget, Layout, Results, contiguous_strides};
use crate::cluster::Cluster;
use crate::cluster::planning::{self, Planner};
use crate::cluster::sharding::Sharding;
use crate::cluster::team::{Homes, Resources, Team};
use crate::compile::options::{Machine, Options};
use crate::compile::piece::{Piece, Target};
use crate::compile::prune::{Pruned, Request};
use crate::config::Config;
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::workspaces::Workspaces;
use crate::gpu::{self, OpenGpu};
use crate::graph::{AnyTensor, Entry, Graph};
use crate::interrupt;
use crate::place::Device;

/// The options that plans are made with, and the threads and memory that they run on.
#[derive(Debug)]
pub(crate) struct Engine {
    options: Options,
    /// One machine is a team of one.
    pub(super) team: Team,
    /// It is there if there is a cluster.
    planner: Option<planning::Entry>,
    device: Device,
    /// The position of the GPU in the list, and itself once a plan has needed it.
    gpu: (usize, Arc<OnceLock<Result<OpenGpu>>>),
    pub(super) threads: Threads,
    workspaces: Workspaces,
    /// Shared with forks, as packed copies are.
    budget: Arc<Budget>,
}

impl Engine {
    pub(crate) fn new(config: &Config) -> Arc<Self> {
        let cluster = config.cluster.as_ref();
        let threads = config.threads.or(cluster.and_then(Cluster::threads));
        let resources = Resources {
            threads: config.threads,
            packing_limit: config.packing_limit,
            gpu: config.gpu,
        };
        Arc::new(Self {
            team: cluster.map_or_else(Team::default, |cluster| cluster.team(resources)),
            planner: cluster.map(|cluster| cluster.planner),
            device: config.device,
            gpu: (config.gpu, Arc::default()),
            options: Options {
                level: (config.level.or(cluster.and_then(Cluster::level)))
                    .unwrap_or_else(Level::best),
                effort: config.effort,
                memory_limit: config.memory_limit,
                machine: Machine {
                    memory: config
                        .machine_memory
                        .or(cluster.and_then(Cluster::imagined_memory)),
                    workers: cluster.map_or(1, Cluster::workers_here),
                    unset: 0,
                },
                optimize: !config.is_plain,
                is_strict: config.is_strict,
                checks_finite: false,
                gpu: None,
            },
            threads: threads.map_or_else(Threads::default, Threads::new),
            budget: Budget::new(config.packing_limit),
            workspaces: Workspaces::default(),
        })
    }

    /// An engine that can run the same plans, with memory of its own.
    pub(super) fn fork(&self) -> Arc<Self> {
        Arc::new(Self {
            options: self.options,
            team: self.team.clone(),
            planner: self.planner,
            device: self.device,
            gpu: self.gpu.clone(),
            threads: self.threads.clone(),
            budget: Arc::clone(&self.budget),
            workspaces: Workspaces::default(),
        })
    }

    #[inline]
    pub(super) fn context(&self) -> Context<'_> {
        Context::new(&self.threads, &self.workspaces, &self.budget)
    }

    /// Whether a variable is split from the start, and its place bears on plans.
    pub(super) fn is_large(&self, variable: &Entry) -> bool {
        /// Moving less than this takes some milliseconds at most.
        const LARGE: usize = 64 << 20;
        let limit = self
            .options
            .memory_limit
            .map_or(LARGE, |limit| LARGE.min(limit / 4));
        let size: usize = variable.fixed_shape().iter().product();
        size.saturating_mul(variable.dtype().size()) > limit
    }

    /// Refuses variables that would take `bytes` together, if the machine bounds memory and they are
    /// all to be on it. Each initialiser's plan sees only its own variable.
    pub(super) fn check_variables(&self, bytes: usize) -> Result<()> {
        match self.options.memory_limit.is_none() && self.team.is_alone() {
            true => self.options.machine.check(bytes),
            false => Ok(()),
        }
    }

    /// The GPU, if that is where a node is asked to be.
    fn gpu_for(&self, entry: &Entry) -> Result<Option<OpenGpu>> {
        let open = || self.gpu.1.get_or_init(|| gpu::open(self.gpu.0)).clone();
        (entry.place.device.unwrap_or(self.device) == Device::Gpu)
            .then(open)
            .transpose()
    }

    /// The GPU, if runs read a variable there and leave its next value there. Several workers pass
    /// their blocks through the CPU's memory, and so keep them in that.
    pub(super) fn resident_gpu(&self, variable: &Entry) -> Result<Option<OpenGpu>> {
        let gpu = self.gpu_for(variable)?;
        #[cfg(feature = "gpu")]
        let gpu = gpu.filter(|gpu| {
            let dtype = variable.dtype();
            let len: usize = variable.fixed_shape().iter().product();
            let bytes = len.saturating_mul(eingraph_gpu::element_bytes(dtype));
            gpu.holds(dtype) && (1..=gpu.adapter().binding_limit).contains(&bytes)
        });
        Ok(gpu.filter(|_| self.team.is_alone()))
    }

    /// Where a variable's value is put when it is given.
    pub(super) fn home(&self, variable: &Entry) -> Sharding {
        let (workers, shape) = (variable.place.workers, variable.fixed_shape());
        self.team
            .mesh
            .home(workers, &shape, self.is_large(variable))
    }
}

/// A [`Layout`] that a plan was made for.
#[derive(Debug)]
struct Form {
    dtype: DType,
    /// Each extent with its stride.
    axes: Box<[(usize, isize)]>,
}

impl Form {
    fn new(layout: Layout<'_>) -> Self {
        let axes = layout
            .shape
            .iter()
            .copied()
            .zip(layout.strides.iter().copied());
        Self {
            dtype: layout.dtype,
            axes: axes.collect(),
        }
    }

    #[inline]
    fn is(&self, layout: Layout<'_>) -> bool {
        let mut axes = self.axes.iter().zip(layout.shape).zip(layout.strides);
        self.dtype == layout.dtype
            && self.axes.len() == layout.shape.len()
            && axes.all(|((axis, &extent), &stride)| *axis == (extent, stride))
    }
}

/// A pruned graph and its plans.
#[derive(Debug)]
pub(super) struct Plans {
    pub(super) pruned: Pruned,
    pub(super) checks_finite: bool,
    schedules: Cache<(Vec<Form>, Homes), Executable>,
}

impl Cached for Executable {
    fn bytes(&self) -> usize {
        self.schedule.own_bytes()
    }
}

impl Cached for Plans {
    /// Its schedules come later, and their own cache bounds them.
    fn bytes(&self) -> usize {
        0
    }
}

impl Plans {
    pub(super) fn new(graph: &Graph, request: &Request<'_>) -> Result<Self> {
        Ok(Self {
            pruned: Pruned::new(graph, request)?,
            checks_finite: false,
            schedules: Cache::default(),
        })
    }

    /// The plan for the layouts of these arrays, followed by the variables in C order. `unset`
    /// gives the bytes of those that have no value yet.
    pub(super) fn schedule(
        &self,
        feeds: &[ArrayIn<'_>],
        destinations: &[ArrayOut<'_>],
        homes: Option<&Homes>,
        unset: &dyn Fn() -> usize,
        engine: &Engine,
    ) -> Result<Cow<'_, Arc<Executable>>> {
        let is_wanted = |(forms, known): &(Vec<Form>, Homes)| {
            let (of_feeds, of_destinations) = forms.split_at(self.pruned.feeds.len());
            (of_feeds.len(), of_destinations.len()) == (feeds.len(), destinations.len())
                && of_feeds
                    .iter()
                    .zip(feeds)
                    .all(|(form, feed)| form.is(feed.layout()))
                && of_destinations
                    .iter()
                    .zip(destinations)
                    .all(|(form, to)| form.is(to.layout()))
                && homes.is_none_or(|homes| known == homes)
        };
        self.schedules.get_or_make(is_wanted, || {
            self.plan(
                feeds,
                destinations,
                homes.unwrap_or(&Homes::default()),
                unset(),
                engine,
            )
        })
    }

    fn plan(
        &self,
        feeds: &[ArrayIn<'_>],
        destinations: &[ArrayOut<'_>],
        homes: &Homes,
        unset: usize,
        engine: &Engine,
    ) -> Result<((Vec<Form>, Homes), Executable)> {
        let pruned = &self.pruned;
        assert_eq!(feeds.len(), pruned.feeds.len());
        let mut feeds: Vec<_> = feeds.iter().map(ArrayIn::layout).collect();
        let destinations: Vec<_> = destinations.iter().map(ArrayOut::layout).collect();
        let forms = feeds
            .iter()
            .chain(&destinations)
            .copied()
            .map(Form::new)
            .collect();
        let dimensions = dimensions::bind(&pruned.feeds, &feeds, &pruned.default_extents)?;

        let variables = pruned
            .variables
            .iter()
            .map(|entry| (entry.dtype(), entry.fixed_shape()));
        let probes = pruned.probes.iter().map(|_| (DType::Bool, Vec::new()));
        let state = variables
            .chain(probes)
            .map(|(dtype, shape)| (dtype, contiguous_strides(&shape), shape));
        let state: Vec<_> = state.collect();
        feeds.extend(state.iter().map(|&(dtype, ref strides, ref shape)| Layout {
            dtype,
            shape,
            strides,
        }));
        let mut options = engine.options;
        options.machine.unset = unset;
        options.checks_finite = self.checks_finite;
        for node in &pruned.nodes {
            options.gpu = options.gpu.or(engine.gpu_for(&node.entry)?);
        }
        let kept = |first: usize, variables: &mut dyn Iterator<Item = &Arc<Entry>>| {
            let kept = (first..)
                .zip(variables)
                .map(|(place, variable)| Ok(engine.resident_gpu(variable)?.map(|_| place)));
            kept.filter_map(Result::transpose)
                .collect::<Result<Vec<usize>>>()
        };
        // A value that is given stays with the CPU too, so the loss of the GPU does not lose it.
        let mut assigned = pruned
            .assigns
            .iter()
            .map(|(variable, _)| variable)
            .filter(|_| !pruned.is_set);
        let on_gpu = [
            kept(pruned.feeds.len(), &mut pruned.variables.iter())?,
            kept(pruned.fetches.len(), &mut assigned)?,
        ];
        let target = Target {
            options: &options,
            workers: engine.team.mesh.workers,
            device: engine.device,
            on_gpu: [&on_gpu[0], &on_gpu[1]],
        };
        let (whole, regroupings) =
            Piece::whole(pruned, &dimensions, &feeds, &destinations, target)?;
        let planned = match engine.planner {
            None => whole.schedule(&options).map(|schedule| (schedule, None)),
            Some(plan) => {
                let planner = Planner {
                    whole,
                    pruned,
                    feeds: &feeds,
                    options: &options,
                    team: &engine.team,
                    homes,
                };
                plan(&planner).map(|(schedule, cluster)| (schedule, Some(Box::new(cluster))))
            }
        };
        let (schedule, cluster) = interrupt::check().and(planned)?;
        let invariant = feeds
            .iter()
            .enumerate()
            .filter(|&(feed, _)| pruned.is_invariant(feed));
        let bytes = invariant.map(|(_, feed)| {
            feed.shape
                .iter()
                .product::<usize>()
                .saturating_mul(feed.dtype.size())
        });
        (engine.budget).cover(bytes.fold(schedule.constant_bytes(), usize::saturating_add));
        let executable = Executable {
            schedule,
            cluster,
            regroupings,
        };
        Ok(((forms, homes.clone()), executable))
    }
}

/// Part of a graph that uses no variable, which runs without a session.
#[derive(Debug)]
pub(crate) struct Callable {
    plans: Plans,
    engine: Arc<Engine>,
}

impl Callable {
    pub(crate) fn new(
        graph: &Graph,
        feeds: &[&AnyTensor],
        fetches: &[&AnyTensor],
        engine: Arc<Engine>,
    ) -> Result<Self> {
        let request = Request {
            feeds: feeds.iter().map(|tensor| tensor.entry()).collect(),
            fetches: fetches.iter().map(|tensor| tensor.entry()).collect(),
            ..Request::default()
        };
        let plans = Plans::new(graph, &request)?;
        if !plans.pruned.is_stateless() {
            let message = "a `fn` that uses a variable can only run in a session";
            return Err(crate::Error::invalid(message));
        }
        Ok(Self { plans, engine })
    }

    /// Gives one result for each fetch, from one array for each feed.
    #[inline]
    pub(crate) fn run(&self, feeds: &[ArrayIn<'_>]) -> Result<Results> {
        let schedule = self.plans.schedule(feeds, &[], None, &|| 0, &self.engine)?;
        // SAFETY: the schedule is the one for these layouts, and has no variables.
        unsafe { schedule.run(feeds, &mut [], None, &self.engine.context()) }
    }

    /// Writes each fetch to its destination. After an error the destinations are unchanged.
    pub(crate) fn run_into(
        &self,
        feeds: &[ArrayIn<'_>],
        destinations: &mut [ArrayOut<'_>],
    ) -> Result<()> {
        assert_eq!(destinations.len(), self.plans.pruned.fetches.len());
        let schedule = self
            .plans
            .schedule(feeds, destinations, None, &|| 0, &self.engine)?;
        // SAFETY: the schedule is the one for these layouts, and has no variables.
        unsafe { schedule.run(feeds, destinations, None, &self.engine.context()) }.map(drop)
    }

    pub(crate) fn plan(&self, feeds: &[ArrayIn<'_>]) -> Result<Plan> {
        let schedule = self.plans.schedule(feeds, &[], None, &|| 0, &self.engine)?;
        Ok(Plan(schedule.into_owned()))
    }
}

//! A finished plan: kernel calls on numbered buffers. It never changes, and holds no run's state.

use std::ops::Range;
use std::sync::Arc;

use eingraph_ir::{DType, Function};
use eingraph_kernels::{Contraction, Indexed, Reach, RegionKernel, Scan, Uniform};
use smallvec::SmallVec;

use super::display::Summary;
use super::exchange::Messages;
use crate::cluster::spread::Spread;
use crate::cluster::team::{Others, Teamwork};
use crate::compile::indexed::Index;
use crate::compile::loops::LoopAxis;
use crate::compile::term::{Constant, Shape};
use crate::gpu::backend;
use crate::place::Device;

/// The steps of a run, and where each value lives. `K` is what a step does.
#[derive(Debug)]
pub(crate) struct Schedule<K = Kernel> {
    pub(crate) steps: Vec<Step<K>>,
    /// The stretches of steps that may run side by side, in order.
    pub(crate) stages: Vec<Stage>,
    /// The element type and the reach of each feed that is read.
    pub(crate) feeds: Vec<(DType, Reach)>,
    pub(crate) constants: Vec<Constant>,
    pub(crate) temporaries: Vec<Temporary>,
    /// The bytes of the one block that holds all temporaries.
    pub(crate) workspace: usize,
    pub(crate) results: Vec<(DType, Shape)>,
    /// The results that must start as a copy of a feed, in order, each with that feed. The steps change
    /// only a small part of them, and note which in the run's journal.
    pub(crate) patched: Vec<(usize, usize)>,
    /// The workspace and the results that a run allocates.
    pub(crate) peak_bytes: usize,
    /// The GPU that was asked for, the sizes of the buffers for the temporaries there, and the most
    /// that those and a loop's take together.
    pub(crate) gpu: Option<&'static backend::Gpu>,
    pub(crate) buffers: Vec<usize>,
    pub(crate) gpu_bytes: usize,
    /// The master's schedule has this in a plan for a cluster.
    pub(crate) teamwork: Option<Box<Teamwork>>,
    /// What the printed plan points out.
    pub(crate) regroupings: Vec<crate::compile::passes::Regrouping>,
}

/// Adjacent ranges of steps. None writes memory that another uses.
pub(crate) type Stage = Vec<Range<usize>>;

/// One kernel call.
#[derive(Debug)]
pub(crate) struct Step<K = Kernel> {
    pub(crate) kernel: K,
    pub(crate) inputs: SmallVec<[Slot; 4]>,
    pub(crate) output: Slot,
    /// What a region with several stores writes besides.
    pub(crate) further_outputs: Vec<Slot>,
    /// Whether later steps must wait for this one, because of a control edge.
    pub(crate) is_barrier: bool,
    pub(crate) summary: Summary,
}

/// A buffer of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    Feed(usize),
    Constant(usize),
    Temporary(usize),
    Result(usize),
}

/// An intermediate's place in the workspace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Temporary {
    pub(crate) dtype: DType,
    pub(crate) len: usize,
    pub(crate) device: Device,
    /// In bytes, or on the GPU the number of its buffer.
    pub(crate) offset: usize,
}

#[derive(Debug)]
#[allow(private_interfaces, reason = "only the planner looks inside")]
pub(crate) enum Kernel {
    Region(Arc<RegionKernel>, Faults),
    Product(Arc<Product>),
    Scan(Scan),
    /// Its inputs are what it reads from, its indices and its workspace.
    Indexed(Box<Indexed>, Vec<Index>),
    Uniform(Uniform),
    Loop(Box<Repeat>),
    Control(Box<ControlStep>),
    /// Its input, if it has one, is what it sends from.
    Exchange(Box<Messages>),
    /// Any of the first five, on the GPU.
    Gpu(Arc<OnGpu>),
    Move(Move),
}

/// A kernel with the names for its faults.
#[derive(Debug)]
pub(crate) struct OnGpu {
    pub(crate) kernel: backend::Kernel,
    pub(crate) faults: Faults,
    pub(crate) indices: Vec<Index>,
}

/// An upload or a download of dense elements, and where they start on either side.
#[derive(Debug)]
pub(crate) struct Move {
    pub(crate) len: usize,
    pub(crate) from: isize,
    pub(crate) to: isize,
    pub(crate) destination: Device,
}

#[derive(Debug)]
pub(crate) struct Product {
    pub(crate) plain: Contraction,
    /// The same for when there is a packed copy of the operand at this position.
    pub(crate) packed: Option<(Contraction, usize)>,
}

/// A loop or a branch with its bodies planned. Its step's inputs are the bodies' feeds but the
/// first, and then the spares. Its output is the bodies' workspace.
///
/// A carried value is dense and has a buffer to itself. It is a body's result, and its feed too.
#[derive(Debug)]
pub(crate) struct ControlStep<K = Kernel> {
    pub(crate) flow: Flow,
    pub(crate) is_shared: bool,
    /// Where each feed starts in its buffer.
    pub(crate) offsets: Vec<isize>,
    pub(crate) bodies: Vec<Schedule<K>>,
    /// For each body, the carried values that it cannot write over, each with the position among
    /// the step's inputs of the spare that it takes turns with.
    pub(crate) doubled: Vec<Vec<(usize, usize)>>,
    /// For each body, the error that running it is, if it is one.
    pub(crate) refusals: Vec<Option<Arc<str>>>,
}

/// Which body runs, and how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Flow {
    Count(usize),
    /// For as long as the first carried value is true.
    While,
    /// The first body if the input after the carried ones is true, and else the second.
    Branch,
}

impl Flow {
    /// The position of the input that the host reads, after this many `carried` ones.
    pub(crate) fn test(self, carried: usize) -> Option<usize> {
        match self {
            Self::Count(_) => None,
            Self::While => Some(0),
            Self::Branch => Some(carried),
        }
    }

    /// How often a body is taken to run, for estimates of time.
    pub(crate) fn expected_runs(self) -> f64 {
        /// A guess: solvers take tens to thousands of steps.
        const WHILE_STEPS: f64 = 100.0;
        match self {
            Self::Count(count) => count as f64,
            Self::While => WHILE_STEPS,
            Self::Branch => 1.0,
        }
    }
}

impl<K> ControlStep<K> {
    pub(crate) fn carried(&self) -> usize {
        self.bodies[0].results.len()
    }
}

/// Each value of a region that may fault: its position, its function and the tensor that it is for.
pub(crate) type Faults = Vec<(usize, Function, Arc<str>)>;

/// A [`Loop`](crate::compile::loops::Loop) with its bodies planned. The last input of its step is the
/// bodies' workspace.
#[derive(Debug)]
pub(crate) struct Repeat<K = Kernel> {
    pub(crate) axes: Vec<LoopAxis>,
    /// Where the pieces of each input lie, and then those of the result.
    pub(crate) windows: Vec<Window>,
    /// Whether several pieces add to the same part of the result.
    pub(crate) adds: bool,
    pub(crate) pieces: Range<usize>,
    pub(crate) bodies: Vec<Schedule<K>>,
}

/// The first element of a piece is at `offset + Σ piece[axis] · steps[axis]`.
#[derive(Debug)]
pub(crate) struct Window {
    pub(crate) offset: isize,
    pub(crate) steps: SmallVec<[isize; 4]>,
}

impl Slot {
    pub(crate) fn temporary(self) -> Option<usize> {
        match self {
            Self::Temporary(temporary) => Some(temporary),
            _ => None,
        }
    }
}

impl<K> Step<K> {
    pub(crate) fn new(
        kernel: K,
        inputs: SmallVec<[Slot; 4]>,
        output: Slot,
        summary: Summary,
    ) -> Self {
        Self {
            kernel,
            inputs,
            output,
            further_outputs: Vec::new(),
            is_barrier: false,
            summary,
        }
    }

    /// Every buffer that it reads or writes.
    pub(crate) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.inputs.iter().copied().chain(self.outputs())
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = Slot> {
        [self.output]
            .into_iter()
            .chain(self.further_outputs.iter().copied())
    }
}

impl Schedule {
    /// The size of the constants that no graph and no other plan has, such as folded ones.
    pub(crate) fn own_bytes(&self) -> usize {
        let bodies = self.steps.iter().flat_map(|step| match &step.kernel {
            Kernel::Loop(repeat) => &repeat.bodies[..],
            Kernel::Control(control) => &control.bodies,
            _ => &[],
        });
        let constants = self.constants.iter();
        let own = constants.filter(|constant| Arc::strong_count(&constant.packs) == 1);
        let bytes = own.map(|constant| constant.values.len() * constant.values.dtype().size());
        bytes.chain(bodies.map(Self::own_bytes)).sum()
    }
}

impl<K> Schedule<K> {
    /// The other workers' part in the plan, if they have any.
    pub(crate) fn others(&self) -> Option<&Others> {
        self.teamwork.as_ref()?.others.as_ref()
    }

    /// Where a plan for a cluster needs one of its variables to be, if it looks at that one.
    pub(crate) fn variable_spread(&self, variable: usize) -> Option<&Spread> {
        self.teamwork.as_ref()?.read[variable].as_ref()
    }

    /// The peak bytes and the bytes sent of each worker that takes part.
    pub(crate) fn loads(&self) -> impl Iterator<Item = (usize, usize)> {
        let reports = self.others().into_iter().flat_map(|others| &others.reports);
        let others = reports.map(|report| (report.peak_bytes, report.sent));
        [(self.peak_bytes, self.sent())].into_iter().chain(others)
    }

    pub(crate) fn sent(&self) -> usize {
        let each = self.steps.iter().map(|step| step.summary.sent);
        each.fold(0, usize::saturating_add)
    }

    /// The sum of the steps' [costs](Summary::cost).
    pub(crate) fn cost(&self) -> f64 {
        self.steps.iter().map(|step| step.summary.cost()).sum()
    }

    /// The size of the constants that its own steps read.
    pub(crate) fn constant_bytes(&self) -> usize {
        let bytes = |constant: &Constant| constant.values.len() * constant.values.dtype().size();
        self.constants.iter().map(bytes).sum()
    }

    /// The size of those of a worker's dense `feeds` that the steps read.
    ///
    /// # Panics
    ///
    /// If one of those is not what was planned for.
    #[cfg(feature = "mpi")]
    pub(crate) fn checked_bytes(&self, feeds: &[crate::array::ArrayIn<'_>]) -> usize {
        let read = self
            .feeds
            .iter()
            .enumerate()
            .filter(|(_, (_, reach))| reach.end > 0);
        let bytes = read.map(|(feed, &(dtype, reach))| {
            let layout = feeds[feed].layout();
            assert!(
                layout.dtype == dtype
                    && crate::compile::term::size(layout.shape) == reach.end as usize
            );
            crate::compile::term::size(layout.shape) * dtype.size()
        });
        bytes.sum()
    }

    pub(crate) fn flops(&self) -> f64 {
        self.steps
            .iter()
            .fold(0.0, |total, step| total + step.summary.flops)
    }

    pub(crate) fn last_name(&self) -> &str {
        self.steps.last().map_or("", |step| step.summary.name())
    }
}

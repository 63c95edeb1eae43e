//! A finished plan: kernel calls on numbered buffers. It never changes, and holds no run's state.

use std::ops::Range;
use std::sync::Arc;

use eingraph_ir::{DType, Extern};
use eingraph_kernels::{OpaqueSpec, Reach, Spec};
use smallvec::SmallVec;

use super::constant::Constant;
use super::exchange::Messages;
use super::faults::Faults;
use super::flow::Flow;
use super::kernel::Kernel;
use super::shape::Shape;
use super::summary::Summary;
use super::tiles::LoopAxis;
use crate::gpu::OpenGpu;
use crate::kernel::Code;
use crate::place::Device;

/// The steps of a run, and where each value lives.
#[derive(Debug, Default)]
pub(crate) struct Schedule {
    pub(crate) steps: Vec<Step>,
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
    pub(crate) gpu: Option<OpenGpu>,
    pub(crate) buffers: Vec<usize>,
    pub(crate) gpu_bytes: usize,
}

/// Adjacent ranges of steps. None writes memory that another uses.
pub(crate) type Stage = Vec<Range<usize>>;

/// One call of a kernel, or of a body.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) work: Work,
    pub(crate) inputs: SmallVec<[Slot; 4]>,
    pub(crate) output: Slot,
    /// What a kernel with several results writes besides.
    pub(crate) further_outputs: Vec<Slot>,
    /// Whether later steps must wait for this one, because of a control edge.
    pub(crate) is_barrier: bool,
    pub(crate) faults: Faults,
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

/// What a step does.
#[derive(Debug)]
pub(crate) enum Work {
    /// A kernel that is yet to be planned. A schedule that runs has none.
    Draft(Spec),
    Kernel(Kernel),
    Extern(Box<External>),
    Loop(Box<Repeat>),
    Control(Box<ControlStep>),
    /// Its input, if it has one, is what it sends from.
    Exchange(Box<Messages>),
    Move(Move),
}

impl Work {
    pub(crate) fn bodies(&self) -> &[Schedule] {
        match self {
            Self::Loop(repeat) => &repeat.bodies,
            Self::Control(control) => &control.bodies,
            Self::Draft(_)
            | Self::Kernel(_)
            | Self::Extern(_)
            | Self::Exchange(_)
            | Self::Move(_) => &[],
        }
    }

    pub(crate) fn bodies_mut(&mut self) -> &mut [Schedule] {
        match self {
            Self::Loop(repeat) => &mut repeat.bodies,
            Self::Control(control) => &mut control.bodies,
            Self::Draft(_)
            | Self::Kernel(_)
            | Self::Extern(_)
            | Self::Exchange(_)
            | Self::Move(_) => &mut [],
        }
    }
}

/// The call of what an [`Extern`] holds. Its arrays are in C order.
#[derive(Debug)]
pub(crate) struct External {
    pub(crate) entry: Entry,
    pub(crate) spec: OpaqueSpec,
}

#[derive(Debug)]
pub(crate) enum Entry {
    Kernel(Arc<Code>),
    Function(Arc<OutOfLine>),
}

/// A function that is planned once for all its calls.
pub(crate) struct OutOfLine(pub(crate) Schedule);

/// Calls share their schedules, so printing each in full could take exponential time.
impl std::fmt::Debug for OutOfLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OutOfLine").finish_non_exhaustive()
    }
}

impl Entry {
    pub(crate) fn of(external: &Extern) -> Self {
        match Arc::clone(&external.kernel).downcast() {
            Ok(code) => Self::Kernel(code),
            Err(other) => Self::Function(other.downcast().expect("it is one of the two")),
        }
    }
}

/// An upload or a download of dense elements, and where they start on either side.
#[derive(Debug)]
#[cfg_attr(not(feature = "gpu"), allow(dead_code, reason = "only a GPU reads it"))]
pub(crate) struct Move {
    pub(crate) len: usize,
    pub(crate) from: isize,
    pub(crate) to: isize,
    pub(crate) destination: Device,
}

/// A loop or a branch with its bodies planned. Its step's inputs are the bodies' feeds but the
/// first, and then the spares. Its output is the bodies' workspace.
///
/// A carried value is dense and has a buffer to itself. It is a body's result, and its feed too.
#[derive(Debug)]
pub(crate) struct ControlStep {
    pub(crate) flow: Flow,
    pub(crate) is_distributed: bool,
    /// Where each feed starts in its buffer.
    pub(crate) offsets: Vec<isize>,
    pub(crate) bodies: Vec<Schedule>,
    /// For each body, the carried values that it cannot write over, each with the position among
    /// the step's inputs of the spare that it takes turns with.
    pub(crate) doubled: Vec<Vec<(usize, usize)>>,
    /// For each body, the error that running it is, if it is one.
    pub(crate) refusals: Vec<Option<Arc<str>>>,
}

impl ControlStep {
    pub(crate) fn carried(&self) -> usize {
        self.bodies[0].results.len()
    }
}

/// A loop over tiles or slices, with its bodies planned. The last input of its step is the
/// bodies' workspace.
#[derive(Debug)]
pub(crate) struct Repeat {
    pub(crate) axes: Vec<LoopAxis>,
    /// Where the pieces of each input lie, and then those of each result.
    pub(crate) windows: Vec<Window>,
    /// Whether several pieces add to the same part of a result.
    pub(crate) adds: bool,
    pub(crate) pieces: Range<usize>,
    pub(crate) bodies: Vec<Schedule>,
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

impl Step {
    pub(crate) fn new(
        work: Work,
        inputs: SmallVec<[Slot; 4]>,
        output: Slot,
        summary: Summary,
    ) -> Self {
        Self {
            work,
            inputs,
            output,
            further_outputs: Vec::new(),
            is_barrier: false,
            faults: Faults::default(),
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
        let bodies = self.steps.iter().flat_map(|step| step.work.bodies());
        let constants = self.constants.iter();
        let own = constants.filter(|constant| Arc::strong_count(&constant.packs) == 1);
        let bytes = own.map(|constant| constant.values.len() * constant.values.dtype().size());
        bytes.chain(bodies.map(Self::own_bytes)).sum()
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
                layout.dtype == dtype && super::shape::size(layout.shape) == reach.end as usize
            );
            super::shape::size(layout.shape) * dtype.size()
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

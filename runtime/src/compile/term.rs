//! The planner's form of a computation: terms with numeric shapes, each after its inputs.
//!
//! Only an `Empty` term has an extent of 0, and nothing reads one, so later passes and kernels
//! need not think about empty tensors.

use std::hash::{Hash, Hasher};
use std::ops::{Index, Range};
use std::sync::Arc;

use eingraph_ir::{DType, Function, Reducer};
use smallvec::SmallVec;

use super::exchange::Exchange;
use super::index_map::IndexMap;
use super::indexed::Indexed;
use super::network::{Labels, Network};
use super::opaque::Opaque;
use crate::exec::constant::Constant;
use crate::exec::flow::Flow;
pub(crate) use crate::exec::shape::{Shape, size};
use crate::exec::tiles::LoopAxis;
use crate::place::{Device, Workers};

pub(crate) type TermId = usize;

pub(crate) type Inputs = SmallVec<[TermId; 3]>;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Term {
    pub(crate) kind: Kind,
    pub(crate) inputs: Inputs,
    #[cfg_attr(feature = "mpi", serde(with = "crate::wire"))]
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    /// The graph node that this computes all or part of.
    pub(crate) name: Arc<str>,
    pub(crate) site: Site,
    /// Whether `grad` wrote that node, and not the user. It is set until the products are ordered.
    pub(crate) is_derived: bool,
}

/// Where a term is to run. On one worker, only the device is ever set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Site {
    pub(crate) workers: Workers,
    pub(crate) device: Device,
    /// How many of the targets must be done first, on whichever worker.
    pub(crate) waits: usize,
    /// Unless it is 0, a number for the function that the term is in, which a gradient computes again.
    /// Terms with different sites are never merged, so the gradient gets terms of its own.
    pub(crate) recomputed: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Kind {
    Empty,
    Feed(usize),
    /// In the body of a loop that adds to its result, that result so far.
    Carried,
    Constant(Constant),
    Iota,
    /// Its input, in memory of its own.
    Copy,
    /// The inputs have the term's shape: broadcasts are views.
    Map(#[cfg_attr(feature = "mpi", serde(with = "crate::wire"))] Function),
    Cast,
    /// At least one of the axes is longer than 1.
    Reduce {
        #[cfg_attr(feature = "mpi", serde(with = "crate::wire"))]
        reducer: Reducer,
        axes: Vec<usize>,
    },
    /// A routine or a user's kernel. If it has several results, it has no value itself.
    Opaque(Box<Opaque>),
    /// One of the results of its input, an `Opaque` or a `Loop`.
    Result(usize),
    /// A contraction, until the pairwise pass breaks it up.
    Network(Box<Network>),
    /// A contraction of two operands, each with distinct labels.
    Product {
        operands: [Labels; 2],
        output: Labels,
    },
    View(IndexMap),
    /// One that merges axes, and so is a view only for some strides.
    Reshape,
    /// Each input is a `Copy` that nothing else reads.
    Concat {
        axis: usize,
    },
    /// Two `Copy` terms that nothing else reads: the second is written into the first, at a map
    /// that uses each of its axes once.
    Overlay(IndexMap),
    /// The inputs are the table and the indices, which are `i64` and have the term's shape.
    Gather(Box<Indexed>),
    /// It writes into its first input, a `Copy` that nothing else reads. The update and the
    /// indices follow, with one shape.
    Scatter(Box<Indexed>),
    /// A vector, from a seed, that starts at position `first` of the stream.
    Uniform {
        stream: u64,
        first: usize,
    },
    Loop(Unique<Loop>),
    /// It has no value, but changes its first inputs. Each is a `Copy` that only a `Final` reads too.
    Control(Unique<Control>),
    /// Its second input, as the `Control` that is its first has left it.
    Final,
    /// It is always a target. A worker that receives nothing has an unwritten scalar.
    Exchange(Unique<Exchange>),
    /// Its input, from the other device.
    #[cfg_attr(not(feature = "gpu"), allow(dead_code, reason = "there is one device"))]
    Move,
}

/// For each axis of a loop, the axis of a tensor that it steps along, if any.
pub(crate) type Cut = SmallVec<[Option<usize>; 4]>;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Loop {
    pub(crate) axes: Vec<LoopAxis>,
    /// How each input is cut. A body's feeds are the pieces of the inputs.
    pub(crate) inputs: Vec<Cut>,
    /// Along an axis that does not cut the result, the bodies add to it, starting from zero.
    pub(crate) result: Cut,
    /// The same for each later result of the bodies, which a [`Kind::Result`] reads.
    pub(crate) further: Vec<Cut>,
    /// If the bodies add, the pieces that fall to this worker. The default is all.
    pub(crate) shard: Option<Range<usize>>,
    /// One for each choice of pieces in [`chunks`](super::loops::chunks).
    pub(crate) bodies: Vec<Program>,
}

/// A user's loop or branch. It changes the first inputs of its term, which it *carries*.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Control {
    pub(crate) flow: Flow,
    /// Whether every worker runs it, each with its piece of the bodies.
    pub(crate) is_distributed: bool,
    /// A loop has one, and a branch two. Their feeds are the number of the step and then the term's
    /// inputs. Their results are the next values of those that are carried.
    pub(crate) bodies: Vec<Program>,
    /// For each body, why these shapes rule it out, if they do. That is an error only if it runs.
    pub(crate) refusals: Vec<Option<Arc<str>>>,
    /// The carried inputs that every body writes and none reads, so that they need no first value.
    pub(crate) unread: Vec<usize>,
}

/// Something that is equal only to itself.
#[derive(Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Unique<T>(pub(crate) Arc<T>);

impl<T> Clone for Unique<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Unique<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Unique<T> {}

impl<T> Hash for Unique<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Term {
    pub(crate) fn bytes(&self) -> usize {
        self.size().saturating_mul(self.dtype.size())
    }

    pub(crate) fn size(&self) -> usize {
        size(&self.shape)
    }

    /// Whether a step writes this, wherever it is told to.
    pub(crate) fn is_computed(&self) -> bool {
        use Kind::{Carried, Constant, Empty, Feed, Final, Reshape, View};
        !matches!(
            self.kind,
            Empty | Feed(_) | Carried | Constant(_) | View(_) | Reshape | Final
        )
    }

    /// Whether this is a product of floats. Its partial results could overflow where it does not,
    /// so no pass cuts it along a reduced axis.
    pub(crate) fn is_float_product(&self) -> bool {
        matches!(
            self.kind,
            Kind::Reduce {
                reducer: Reducer::Prod,
                ..
            }
        ) && !self.dtype.is_integer()
    }

    /// Whether computing this calls a user's kernel, which only the user's own process has.
    pub(crate) fn calls_extern(&self) -> bool {
        match &self.kind {
            Kind::Opaque(opaque) => opaque.routine().is_none(),
            Kind::Control(Unique(control)) => {
                (control.bodies.iter().flat_map(|body| &body.terms)).any(Self::calls_extern)
            }
            _ => false,
        }
    }

    /// Whether computing this may end in an error.
    pub(crate) fn may_fault(&self) -> bool {
        match &self.kind {
            Kind::Map(function) => function.may_fault(self.dtype),
            Kind::Gather(at) | Kind::Scatter(at) => !at.indices.is_empty(),
            Kind::Loop(Unique(each)) => each.bodies[0].terms.iter().any(Self::may_fault),
            Kind::Control(Unique(control)) => {
                let mut terms = control.bodies.iter().flat_map(|body| &body.terms);
                control.is_distributed
                    || control.refusals.iter().any(Option::is_some)
                    || terms.any(Self::may_fault)
            }
            Kind::Opaque(opaque) => opaque.may_fault(),
            Kind::Exchange(_) | Kind::Move => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Program {
    pub(crate) terms: Vec<Term>,
    pub(crate) results: Vec<TermId>,
    /// Terms that must be computed for their own sake. No later term may run before one of these.
    pub(crate) targets: Vec<TermId>,
    /// The name and the site that new terms take.
    pub(crate) name: Arc<str>,
    pub(crate) site: Site,
}

impl Index<TermId> for Program {
    type Output = Term;

    fn index(&self, id: TermId) -> &Term {
        &self.terms[id]
    }
}

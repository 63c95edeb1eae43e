//! The planner's form of a computation: terms with numeric shapes, each after its inputs.
//!
//! Only an `Empty` term has an extent of 0, and nothing reads one, so later passes and kernels
//! need not think about empty tensors.

use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::ops::Index;
use std::sync::Arc;

use eingraph_ir::{DType, Function, Number, Reducer, Values};
use smallvec::SmallVec;

use super::exchange::Exchange;
use super::index_map::{Affine, IndexMap};
use super::indexed::Indexed;
use super::loops::{Control, Loop};
use super::network::{Labels, Network};
use super::opaque::Opaque;
use crate::error::{Error, Result};
use crate::exec::constant::Constant;
pub(crate) use crate::exec::shape::{Shape, size};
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
    /// Unless it is 0, the number of the call that the term is in, which a gradient computes again.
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
    /// One of the results of its input, an `Opaque`.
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
                control.is_shared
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

impl Program {
    pub(crate) fn push(
        &mut self,
        kind: Kind,
        inputs: &[TermId],
        dtype: DType,
        shape: &[usize],
    ) -> TermId {
        let (inputs, shape) = (SmallVec::from_slice(inputs), Shape::from_slice(shape));
        self.terms.push(Term {
            kind,
            inputs,
            dtype,
            shape,
            name: Arc::clone(&self.name),
            site: self.site,
            is_derived: false,
        });
        self.terms.len() - 1
    }

    /// Refuses a shape whose positions would overflow, as `ndarray` does even for an empty array.
    pub(crate) fn check_size(&self, shape: &[usize]) -> Result<()> {
        let mut extents = shape.iter().filter(|&&extent| extent > 0);
        let size = extents.try_fold(1_usize, |size, &extent| size.checked_mul(extent));
        match size.and_then(|size| isize::try_from(size).ok()) {
            Some(_) => Ok(()),
            None => Err(Error::TooLarge {
                tensor: self.name.to_string(),
                shape: shape.to_vec(),
            }),
        }
    }

    /// The results and the targets.
    pub(crate) fn roots(&self) -> impl Iterator<Item = TermId> {
        self.results.iter().chain(&self.targets).copied()
    }

    /// How often each term is read on the way to a root: 0, 1, or 2 for more. A root counts as 2.
    pub(crate) fn readers(&self) -> Vec<u8> {
        let mut readers = vec![0; self.terms.len()];
        self.roots().for_each(|root| readers[root] = 2);
        for (id, term) in self.terms.iter().enumerate().rev() {
            if readers[id] > 0 {
                term.inputs
                    .iter()
                    .for_each(|&input| readers[input] = readers[input].min(1) + 1);
            }
        }
        readers
    }

    /// Whether each term depends on a feed.
    pub(crate) fn varies(&self) -> Vec<bool> {
        let mut varies = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            let is_feed = matches!(term.kind, Kind::Feed(_));
            varies.push(is_feed || term.inputs.iter().any(|&input| varies[input]));
        }
        varies
    }

    /// What the term is a view of, or else itself.
    pub(crate) fn base(&self, id: TermId) -> TermId {
        match self[id].kind {
            Kind::View(_) => self[id].inputs[0],
            _ => id,
        }
    }

    /// Whether new terms are placed, and not where this one is.
    pub(crate) fn is_elsewhere(&self, id: TermId) -> bool {
        ![Workers::Any, self[self.base(id)].site.workers].contains(&self.site.workers)
    }

    /// The number of points that computing the term visits.
    pub(crate) fn points(&self, term: &Term) -> f64 {
        match &term.kind {
            Kind::Product { operands, output } => {
                let axes = operands[0].iter().zip(&self[term.inputs[0]].shape);
                let summed = axes.filter(|(label, _)| !output.contains(label));
                summed.fold(term.size() as f64, |points, (_, &extent)| {
                    points * extent as f64
                })
            }
            Kind::Reduce { .. } => self[term.inputs[0]].size() as f64,
            Kind::Scatter(_) => self[term.inputs[1]].size() as f64,
            _ => term.size() as f64,
        }
    }

    /// A new program, in which `replace` stands in for each term that is read, given its new inputs.
    pub(crate) fn rewrite(
        &self,
        mut replace: impl FnMut(&mut Self, TermId, &[TermId]) -> TermId,
    ) -> Self {
        let Ok(new) =
            self.try_rewrite::<Infallible>(|new, id, inputs| Ok(replace(new, id, inputs)));
        new
    }

    pub(crate) fn try_rewrite<E>(
        &self,
        mut replace: impl FnMut(&mut Self, TermId, &[TermId]) -> Result<TermId, E>,
    ) -> Result<Self, E> {
        let (mut new, mut ids) = (Self::default(), vec![0; self.terms.len()]);
        let readers = self.readers();
        let read = || (0..readers.len()).filter(|&id| readers[id] > 0);
        new.terms.reserve(read().count() * 5 / 4);
        for id in read() {
            let inputs: Inputs = self[id].inputs.iter().map(|&input| ids[input]).collect();
            (new.name, new.site) = (Arc::clone(&self[id].name), self[id].site);
            ids[id] = replace(&mut new, id, &inputs)?;
        }
        new.results = self.results.iter().map(|&result| ids[result]).collect();
        new.targets = self.targets.iter().map(|&target| ids[target]).collect();
        Ok(new)
    }

    /// Replaces the bodies of each `Control`.
    pub(crate) fn map_bodies<E>(
        &mut self,
        replace: &dyn Fn(&Self) -> Result<Self, E>,
    ) -> Result<(), E> {
        for term in &mut self.terms {
            if let Kind::Control(Unique(control)) = &mut term.kind {
                let bodies = control
                    .bodies
                    .iter()
                    .map(replace)
                    .collect::<Result<_, E>>()?;
                *control = Arc::new(control.with(bodies));
            }
        }
        Ok(())
    }

    /// `term` as it is, on other inputs. A view is still never of a view.
    pub(crate) fn keep(&mut self, term: &Term, inputs: &[TermId]) -> TermId {
        match (&term.kind, inputs) {
            (Kind::View(map), &[x]) if self.base(x) != x => self.view(x, &term.shape, map.clone()),
            (kind, _) => self.push(kind.clone(), inputs, term.dtype, &term.shape),
        }
    }

    pub(crate) fn copy(&mut self, x: TermId) -> TermId {
        self.push(Kind::Copy, &[x], self[x].dtype, &self[x].shape.clone())
    }

    /// In the body of a loop, the result so far with `x` added by `add`.
    pub(crate) fn add_to_carried(&mut self, add: Function, x: TermId) -> TermId {
        let (dtype, shape) = (self[x].dtype, self[x].shape.clone());
        let so_far = self.push(Kind::Carried, &[], dtype, &shape);
        self.push(Kind::Map(add), &[so_far, x], dtype, &shape)
    }

    /// A view of `x`, or of what `x` is a view of.
    pub(crate) fn view(&mut self, x: TermId, shape: &[usize], map: IndexMap) -> TermId {
        let (x, map) = match &self[x].kind {
            Kind::View(inner) => (self[x].inputs[0], map.then(inner)),
            _ => (x, map),
        };
        if *self[x].shape == *shape && map == IndexMap::identity(shape) {
            return x;
        }
        self.push(Kind::View(map), &[x], self[x].dtype, shape)
    }

    pub(crate) fn broadcast(&mut self, x: TermId, shape: &[usize]) -> TermId {
        if *self[x].shape == *shape {
            return x;
        }
        self.view(x, shape, IndexMap::aligned(&self[x].shape, shape.len()))
    }

    pub(crate) fn reshape(&mut self, x: TermId, shape: &[usize]) -> TermId {
        debug_assert_eq!(self[x].size(), size(shape));
        match IndexMap::split(&self[x].shape, shape) {
            Some(map) => self.view(x, shape, map),
            None => self.push(Kind::Reshape, &[x], self[x].dtype, shape),
        }
    }

    pub(crate) fn fill(&mut self, number: Number, dtype: DType, shape: &[usize]) -> TermId {
        let scalar = self.push(
            Kind::Constant(Constant::new(Values::from_numbers(dtype, &[number]))),
            &[],
            dtype,
            &[],
        );
        self.broadcast(scalar, shape)
    }

    /// Reduces increasing `axes` of `x`, whose other axes are not empty.
    pub(crate) fn reduce(&mut self, reducer: Reducer, x: TermId, axes: &[usize]) -> TermId {
        let from = self[x].shape.clone();
        let kept = || (0..from.len()).filter(|axis| !axes.contains(axis));
        let shape: Shape = kept().map(|axis| from[axis]).collect();
        let dtype = if reducer.gives_position() {
            DType::I64
        } else {
            self[x].dtype
        };
        match axes.iter().map(|&axis| from[axis]).product() {
            1 if !reducer.gives_position() => {
                let mut map = vec![Affine::default(); from.len()];
                kept()
                    .enumerate()
                    .for_each(|(own, axis)| map[axis] = Affine::axis(own, from[axis]));
                self.view(x, &shape, IndexMap(map))
            }
            0 | 1 => self.fill(identity(reducer, dtype), dtype, &shape),
            _ => self.push(
                Kind::Reduce {
                    reducer,
                    axes: axes.to_vec(),
                },
                &[x],
                dtype,
                &shape,
            ),
        }
    }
}

fn identity(reducer: Reducer, dtype: DType) -> Number {
    let (lowest, highest) = match dtype {
        DType::I32 => (Number::Int(i32::MIN.into()), Number::Int(i32::MAX.into())),
        DType::I64 => (Number::Int(i64::MIN), Number::Int(i64::MAX)),
        _ => (
            Number::Float(f64::NEG_INFINITY),
            Number::Float(f64::INFINITY),
        ),
    };
    match reducer {
        Reducer::Sum | Reducer::Any | Reducer::ArgMax | Reducer::ArgMin => Number::Int(0),
        Reducer::Prod | Reducer::All => Number::Int(1),
        Reducer::Max => lowest,
        Reducer::Min => highest,
    }
}

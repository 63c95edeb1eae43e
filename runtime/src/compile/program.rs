//! Asks about a program, adds terms to it, and rewrites it.

use std::sync::Arc;

use eingraph_ir::{DType, Function, Number, Reducer, Values};
use smallvec::SmallVec;

use super::cost::{self, Nanoseconds};
use super::index_map::{Affine, IndexMap};
use super::opaque::Opaque;
use super::term::{Inputs, Kind, Program, Shape, Term, TermId, Unique, size};
use crate::error::{Error, Result};
use crate::exec::constant::Constant;
use crate::place::Workers;

/// Gives what stands for an old term in a new program, from its id and its new inputs.
type Replace<'a> = dyn FnMut(&mut Program, TermId, &[TermId]) -> Result<TermId> + 'a;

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

    /// The real multiplications and additions in a product.
    pub(crate) fn flops(&self, product: &Term) -> f64 {
        self.points(product) * if product.dtype.is_complex() { 8.0 } else { 2.0 }
    }

    pub(crate) fn product_cost(&self, product: &Term) -> Nanoseconds {
        let operands = product.inputs.iter().map(|&input| &self[input]);
        let bytes = operands.chain([product]).map(|term| term.bytes() as f64);
        cost::product(self.flops(product), product.dtype, bytes.sum())
    }

    /// The time to compute a term that may be cut, apart from any traffic to memory.
    pub(crate) fn work(&self, term: &Term) -> Nanoseconds {
        match &term.kind {
            Kind::Product { .. } => self.product_cost(term),
            Kind::Opaque(opaque) => self.opaque_cost(term, opaque),
            Kind::View(_) | Kind::Reshape => 0.0,
            Kind::Map(function) => cost::fused(function.name(), self.points(term), term.dtype),
            _ => cost::fused("copy", self.points(term), term.dtype),
        }
    }

    /// Nothing is known of its kernel, so it counts as a slow function of its largest tensor.
    pub(crate) fn opaque_cost(&self, term: &Term, opaque: &Opaque) -> Nanoseconds {
        let slow = |shape: &Shape, dtype| cost::slow_pass(size(shape) as f64, dtype);
        let terms = term.inputs.iter().map(|&input| &self[input]).chain([term]);
        let terms = terms.map(|term| slow(&term.shape, term.dtype));
        let results = opaque.results.iter().map(|ty| slow(&ty.shape, ty.dtype));
        terms.chain(results).fold(0.0, f64::max)
    }

    /// A new program, in which `replace` stands in for each term that is read, given its new inputs.
    pub(crate) fn rewrite(
        &self,
        mut replace: impl FnMut(&mut Self, TermId, &[TermId]) -> TermId,
    ) -> Self {
        let new = self.try_rewrite(&mut |new, id, inputs| Ok(replace(new, id, inputs)));
        new.expect("nothing has failed")
    }

    pub(crate) fn try_rewrite(&self, replace: &mut Replace<'_>) -> Result<Self> {
        let (mut new, mut ids) = (Self::default(), vec![0; self.terms.len()]);
        let readers = self.readers();
        let read = || (0..readers.len()).filter(|&id| readers[id] > 0);
        new.terms.reserve(read().count() * 5 / 4);
        for id in read() {
            let inputs: Inputs = self[id].inputs.iter().map(|&input| ids[input]).collect();
            new.name = Arc::clone(&self[id].name);
            new.site = self[id].site;
            ids[id] = replace(&mut new, id, &inputs)?;
        }
        new.results = self.results.iter().map(|&result| ids[result]).collect();
        new.targets = self.targets.iter().map(|&target| ids[target]).collect();
        Ok(new)
    }

    /// The program with only these terms, which hold all that they and the roots read.
    pub(crate) fn in_order(&self, order: &[TermId]) -> Self {
        let mut ids = vec![0; self.terms.len()];
        (order.iter().enumerate()).for_each(|(new, &old)| ids[old] = new);
        let moved = |&old: &TermId| Term {
            inputs: self[old].inputs.iter().map(|&input| ids[input]).collect(),
            ..self[old].clone()
        };
        Self {
            terms: order.iter().map(moved).collect(),
            results: self.results.iter().map(|&id| ids[id]).collect(),
            targets: self.targets.iter().map(|&id| ids[id]).collect(),
            name: Arc::clone(&self.name),
            site: self.site,
        }
    }

    /// Replaces the bodies of each `Control`.
    pub(crate) fn map_bodies(&mut self, replace: &dyn Fn(&Self) -> Result<Self>) -> Result<()> {
        for term in &mut self.terms {
            if let Kind::Control(Unique(control)) = &mut term.kind {
                let bodies = control.bodies.iter().map(replace).collect::<Result<_>>()?;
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

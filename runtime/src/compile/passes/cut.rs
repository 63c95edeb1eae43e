//! Following an axis back through terms, and writing the loop that computes them piece by piece.

use std::ops::Index;
use std::sync::Arc;

use eingraph_ir::{Function, Reducer};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::compile::index_map::IndexMap;
use crate::compile::loops;
use crate::compile::term::{Cut, Inputs, Kind, Loop, Program, Shape, Term, TermId, Unique, size};
use crate::exec::tiles::LoopAxis;

/// Stored terms that are to run in one loop, with the fused terms and views between them.
#[derive(Clone)]
pub(super) struct Nest<'a> {
    pub(super) program: &'a Program,
    /// Whether each term would have a step of its own.
    pub(super) is_step: &'a [bool],
    /// The steps that only the nest reads, and that are never whole in memory.
    pub(super) inner: Vec<TermId>,
    pub(super) root: TermId,
}

/// The axis of each term in a nest that an axis of the root comes from, if it varies along that.
///
/// The axes that the root [sums over](summed_extents) are numbered after its own.
#[derive(Clone)]
pub(super) struct Trace(Vec<(TermId, Option<usize>)>);

impl Trace {
    /// The terms of the nest, in order.
    pub(super) fn terms(&self) -> impl Iterator<Item = TermId> {
        self.0.iter().rev().map(|&(id, _)| id)
    }

    /// The one trace through the terms of both, if they have some in common and agree on those.
    pub(super) fn joined(&self, other: &Self) -> Option<Self> {
        let (mut all, mut meets) = (self.clone(), false);
        for &(id, axis) in &other.0 {
            match all.place(id) {
                Ok(known) if all.0[known].1 != axis => return None,
                Ok(_) => meets |= axis.is_some(),
                Err(place) => all.0.insert(place, (id, axis)),
            }
        }
        meets.then_some(all)
    }

    fn place(&self, id: TermId) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| id.cmp(other))
    }
}

impl Index<TermId> for Trace {
    type Output = Option<usize>;

    fn index(&self, id: TermId) -> &Option<usize> {
        &self.0[self.place(id).expect("the term is in the nest")].1
    }
}

impl Nest<'_> {
    /// Whether the term is an input of the loop. Any view of such a term is, too.
    pub(super) fn is_outside(&self, id: TermId) -> bool {
        let base = self.program.base(id);
        match &self.program[base].kind {
            Kind::Constant(constant) => constant.values.len() > 1,
            Kind::Feed(_) | Kind::Iota => true,
            _ => self.is_step[base] && !self.inner.contains(&base),
        }
    }

    /// Whether the trace is of an axis that the root sums over.
    pub(super) fn is_summed(&self, trace: &Trace) -> bool {
        self.own_axis(self.root, trace).is_none()
    }

    fn own_axis(&self, id: TermId, trace: &Trace) -> Option<usize> {
        trace[id].filter(|&axis| axis < self.program[id].shape.len())
    }

    /// `None` if the nest cannot be cut along this axis of its root without repeating work.
    pub(super) fn trace(&self, axis: usize) -> Option<Trace> {
        let (mut trace, mut visited) = (Trace(Vec::with_capacity(64)), 0);
        trace.0.push((self.root, Some(axis)));
        while let Some(&(id, axis)) = trace.0.get(visited) {
            let term = &self.program[id];
            let is_scalar = term.size() == 1 && !matches!(term.kind, Kind::Reduce { .. });
            if axis.is_none()
                && (self.is_step[id] || !(is_scalar || matches!(term.kind, Kind::View(_))))
            {
                return None;
            }
            for (&input, axis) in term
                .inputs
                .iter()
                .zip(input_axes(self.program, term, axis)?)
            {
                match (!self.is_outside(input)).then(|| trace.place(input)) {
                    Some(Ok(known)) if trace.0[known].1 != axis => return None,
                    Some(Err(place)) => trace.0.insert(place, (input, axis)),
                    _ => {}
                }
            }
            visited += 1;
        }
        Some(trace)
    }

    /// How each input of a term in the nest is cut.
    pub(super) fn input_cuts(&self, id: TermId, traces: &[Trace]) -> SmallVec<[Cut; 3]> {
        let term = &self.program[id];
        let mut cuts: SmallVec<[Cut; 3]> = smallvec![Cut::new(); term.inputs.len()];
        for trace in traces {
            let axes = input_axes(self.program, term, trace[id]).expect("the trace came this way");
            cuts.iter_mut()
                .zip(axes)
                .for_each(|(cut, axis)| cut.push(axis));
        }
        cuts
    }

    /// The kind and the inputs of a term that replaces the first of `results`. Each axis has a trace.
    pub(super) fn to_loop(
        &self,
        axes: Vec<LoopAxis>,
        traces: &[Trace],
        results: &[TermId],
    ) -> (Kind, Inputs) {
        let mut inputs = Vec::new();
        let bodies = loops::chunks(&axes).into_iter();
        let bodies = bodies
            .map(|chunks| self.body(traces, &chunks, results, &mut inputs))
            .collect();
        let (ids, inputs): (Inputs, _) = inputs.into_iter().unzip();
        let each = Loop {
            axes,
            inputs,
            result: self.cut(results[0], traces),
            further: results[1..]
                .iter()
                .map(|&id| self.cut(id, traces))
                .collect(),
            shard: None,
            bodies,
        };
        (Kind::Loop(Unique(Arc::new(each))), ids)
    }

    /// How a term of the nest is cut.
    pub(super) fn cut(&self, id: TermId, traces: &[Trace]) -> Cut {
        traces
            .iter()
            .map(|trace| self.own_axis(id, trace))
            .collect()
    }

    fn body(
        &self,
        traces: &[Trace],
        chunks: &[usize],
        results: &[TermId],
        feeds: &mut Vec<(TermId, Cut)>,
    ) -> Program {
        let mut body = Program::default();
        let (mut ids, mut fed) = (HashMap::default(), HashMap::default());
        for id in traces[0].terms() {
            let term = &self.program[id];
            let mut inputs = Inputs::new();
            for (&input, cut) in term.inputs.iter().zip(self.input_cuts(id, traces)) {
                if !self.is_outside(input) {
                    inputs.push(ids[&input]);
                    continue;
                }
                let outer = &self.program[input];
                let shape = loops::piece(&outer.shape, &cut, chunks);
                let feed = (input, cut);
                let position = feeds
                    .iter()
                    .position(|other| *other == feed)
                    .unwrap_or_else(|| {
                        feeds.push(feed);
                        feeds.len() - 1
                    });
                body.name = Arc::clone(&self.program[self.program.base(input)].name);
                let feed = || body.push(Kind::Feed(position), &[], outer.dtype, &shape);
                inputs.push(*fed.entry(position).or_insert_with(feed));
            }
            let shape = loops::piece(&term.shape, &self.cut(id, traces), chunks);
            body.name = Arc::clone(&term.name);
            body.site.device = term.site.device;
            let piece = match &term.kind {
                Kind::View(map) => {
                    body.view(inputs[0], &shape, IndexMap::identity(&shape).then(map))
                }
                Kind::Reshape => body.reshape(inputs[0], &shape),
                Kind::Reduce { reducer, axes } => body.reduce(*reducer, inputs[0], axes),
                kind => body.push(kind.clone(), &inputs, term.dtype, &shape),
            };
            ids.insert(id, piece);
        }
        for &id in results {
            body.name = Arc::clone(&self.program[id].name);
            let result = match self.cut(id, traces).contains(&None) {
                true => body.add_to_carried(Function::Add, ids[&id]),
                false => ids[&id],
            };
            body.results.push(result);
        }
        body
    }
}

/// Whether the term's step can be computed piece by piece.
pub(super) fn may_be_cut(term: &Term) -> bool {
    use Kind::{Cast, Copy, Gather, Map, Opaque, Product, Reduce, Reshape, View};
    match &term.kind {
        Copy | Map(_) | Cast | Reduce { .. } | Product { .. } | View(_) | Gather(_) | Reshape => {
            true
        }
        Opaque(opaque) => (0..term.shape.len()).any(|axis| opaque.is_batch_axis(axis)),
        _ => false,
    }
}

/// The extents of the axes that a term sums over.
pub(super) fn summed_extents(program: &Program, term: &Term) -> Shape {
    let axes = summed_axes(term).into_iter();
    axes.map(|axis| program[term.inputs[0]].shape[axis])
        .collect()
}

/// Those axes, as axes of the term's first input.
fn summed_axes(term: &Term) -> Vec<usize> {
    match &term.kind {
        Kind::Reduce {
            reducer: Reducer::Sum,
            axes,
        } => axes.clone(),
        Kind::Product {
            operands: [labels, _],
            output,
        } => (0..labels.len())
            .filter(|&axis| !output.contains(&labels[axis]))
            .collect(),
        _ => Vec::new(),
    }
}

/// The axis of each input that a term's `axis` comes from, position by position, or `None` if a
/// piece of the term needs more than the like piece of an input.
fn input_axes(
    program: &Program,
    term: &Term,
    axis: Option<usize>,
) -> Option<SmallVec<[Option<usize>; 3]>> {
    let Some(axis) = axis else {
        return Some(smallvec![None; term.inputs.len()]);
    };
    let from = || &program[term.inputs[0]].shape;
    let summed = axis
        .checked_sub(term.shape.len())
        .map(|nth| summed_axes(term)[nth]);
    let read_along = |map: &IndexMap| {
        let mut users = (0..map.0.len()).filter(|&own| map.0[own].uses(axis));
        let is_whole =
            |own: usize| map.0[own].as_axis() == Some(axis) && from()[own] == term.shape[axis];
        match (users.next(), users.next()) {
            (None, _) => Some(None),
            (Some(own), None) if is_whole(own) => Some(Some(own)),
            _ => None,
        }
    };
    let same = match &term.kind {
        Kind::Copy | Kind::Map(_) | Kind::Cast => Some(axis),
        Kind::Opaque(opaque) if opaque.is_batch_axis(axis) => Some(axis),
        Kind::Reduce { axes, .. } => {
            summed.or_else(|| (0..).filter(|axis| !axes.contains(axis)).nth(axis))
        }
        Kind::Product { operands, output } => {
            let label = summed.map_or_else(|| output[axis], |own| operands[0][own]);
            let position = |labels: &Vec<usize>| labels.iter().position(|&other| other == label);
            return Some(operands.iter().map(position).collect());
        }
        Kind::View(map) => read_along(map)?,
        Kind::Gather(at) => {
            let mut axes: SmallVec<_> = smallvec![Some(axis); term.inputs.len()];
            axes[0] = read_along(&at.map)?;
            let is_indexed = at.indices.iter().any(|index| Some(index.axis) == axes[0]);
            return (!is_indexed).then_some(axes);
        }
        Kind::Scatter(at) => {
            let (points, own) = (&program[term.inputs[1]].shape, at.map.0[axis].as_axis()?);
            let is_whole = points[own] == term.shape[axis]
                && at.map.0.iter().filter(|affine| affine.uses(own)).count() == 1
                && !at.is_indexed(axis);
            let mut axes: SmallVec<_> = smallvec![Some(own); term.inputs.len()];
            axes[0] = Some(axis);
            return is_whole.then_some(axes);
        }
        Kind::Reshape => {
            let outer = size(&term.shape[..axis]);
            let is_same =
                |&own: &usize| from()[own] == term.shape[axis] && size(&from()[..own]) == outer;
            Some((0..from().len()).find(is_same)?)
        }
        _ => return None,
    };
    Some(smallvec![same; term.inputs.len()])
}

//! A term as work that can be sharded: a space of points, and what each block of them reads.

use std::ops::Range;

use eingraph_ir::{Combine, DType, Reducer};
use eingraph_kernels::Transfer;

use super::views;
use crate::cluster::sharding::{Mesh, Sharding, Span};
use crate::compile::block::Block;
use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::lower::stored_terms;
use crate::compile::term::{Kind, Loop, Program, Term, TermId, Unique};
use crate::compile::{cost, loops};

#[derive(Debug, Default)]
pub(super) struct Task {
    /// The term's own axes, and then those that it reduces.
    pub(super) space: Vec<Span>,
    pub(super) rank: usize,
    /// What joins the partial results of workers that have sharded a reduced axis.
    pub(super) reducer: Option<Reducer>,
    pub(super) operands: Vec<Operand>,
    /// Positions along axes of the space. A block that lacks one reads only the first operand.
    gates: Vec<(usize, usize)>,
}

#[derive(Debug)]
pub(super) struct Operand {
    pub(super) term: TermId,
    /// The term with a place that it is made from.
    pub(super) source: Option<TermId>,
    /// For each axis of the source, the axis of the space that it goes with.
    pub(super) links: Vec<Option<usize>>,
    axes: Vec<Follows>,
    /// How it must be sharded, if that does not depend on the task.
    pub(super) home: Option<Sharding>,
    /// Whether partial results start from it, so that only the first may.
    is_start: bool,
}

/// Which positions along an operand's axis a block of the space reads.
#[derive(Clone, Debug)]
enum Follows {
    Whole,
    Image(Affine),
    /// Those that `offset + step · position` takes into the block's range along `axis`.
    Preimage {
        axis: usize,
        offset: isize,
        step: isize,
    },
}

impl Task {
    /// One that reads nothing.
    #[inline]
    pub(super) fn over(shape: &[usize]) -> Self {
        Self {
            space: Span::all(shape),
            rank: shape.len(),
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn new(program: &Program, term: &Term) -> Self {
        let mut task = Self::over(&term.shape);
        let shape = |position: usize| &program[term.inputs[position]].shape;
        match &term.kind {
            Kind::Reduce { reducer, axes } => {
                let mut kept = 0..;
                let own = |(axis, &extent): (usize, &usize)| match axes.contains(&axis) {
                    true => task.reduce(*reducer, Span::new(extent)),
                    false => kept.next().expect("it has no end"),
                };
                let own: Vec<usize> = shape(0).iter().enumerate().map(own).collect();
                if term.is_float_product() {
                    task.space[task.rank..].iter_mut().for_each(Span::fuse);
                }
                task.read(program, term.inputs[0], own.into_iter().map(along));
            }
            Kind::Product { operands, output } => {
                let mut labels = output.clone();
                for (label, &extent) in operands[0].iter().zip(shape(0)) {
                    if !output.contains(label) {
                        labels.push(*label);
                        task.reduce(Reducer::Sum, Span::new(extent));
                    }
                }
                let axis = |own: &usize| labels.iter().take_while(|&label| label != own).count();
                for (&input, own) in term.inputs.iter().zip(operands) {
                    task.read(program, input, own.iter().map(axis).map(along));
                }
            }
            Kind::Concat { axis } => {
                let mut offset = 0;
                for &input in &term.inputs {
                    let mut axes: Vec<Follows> = (0..task.rank).map(along).collect();
                    let (axis, step) = (*axis, 1);
                    axes[axis] = Follows::Preimage { axis, offset, step };
                    offset += program[input].shape[axis] as isize;
                    task.read(program, input, axes);
                }
            }
            Kind::Gather(at) => {
                let follows = |(axis, affine): (usize, &Affine)| match at.is_indexed(axis) {
                    true => Follows::Whole,
                    false => Follows::Image(affine.clone()),
                };
                let axes = at.map.0.iter().enumerate().map(follows);
                task.read(program, term.inputs[0], axes);
                (term.inputs[1..].iter()).for_each(|&index| task.read_alike(program, index));
            }
            Kind::Overlay(map) => task.write(program, term, map, &|_| false, false),
            Kind::Scatter(at) => {
                let adds = at.transfer == Transfer::Scatter(Combine::Add);
                task.write(program, term, &at.map, &|axis| at.is_indexed(axis), adds)
            }
            Kind::Loop(Unique(each)) => task.repeat(program, term, each),
            Kind::Control(_) => {
                for &input in &term.inputs {
                    let axes = program[input].shape.iter().map(|_| Follows::Whole);
                    task.read(program, input, axes);
                }
            }
            Kind::Opaque(opaque) => {
                let whole = (0..task.rank).filter(|&axis| !opaque.is_batch_axis(axis));
                whole.for_each(|axis| task.space[axis].fuse());
                for &input in &term.inputs {
                    let follows = |(axis, extent)| match term.shape.get(axis) == Some(extent) {
                        true => along(axis),
                        false => Follows::Whole,
                    };
                    task.read(
                        program,
                        input,
                        program[input].shape.iter().enumerate().map(follows),
                    );
                }
            }
            Kind::Feed(_) | Kind::Final | Kind::Result(_) => {}
            _ => (term.inputs.iter()).for_each(|&input| task.read_alike(program, input)),
        }
        task
    }

    /// Adds a reduced axis, and gives its number.
    #[inline]
    fn reduce(&mut self, reducer: Reducer, mut span: Span) -> usize {
        if reducer.gives_position() {
            span.fuse();
        }
        self.reducer = Some(reducer);
        self.space.push(span);
        self.space.len() - 1
    }

    /// Adds an operand of the task's own shape.
    #[inline]
    pub(super) fn read_alike(&mut self, program: &Program, term: TermId) {
        self.read(program, term, (0..self.rank).map(along));
    }

    #[inline]
    fn read(&mut self, program: &Program, term: TermId, axes: impl IntoIterator<Item = Follows>) {
        let axes: Vec<Follows> = axes.into_iter().collect();
        let link = |follows: &Follows| match follows {
            Follows::Whole => None,
            Follows::Image(affine) => views::leading_axis(affine, |axis| self.space[axis].extent),
            Follows::Preimage { axis, .. } => Some(*axis),
        };
        self.operands.push(Operand {
            term,
            source: views::source(program, term),
            links: views::source_axes(program, term, axes.iter().map(link).collect()),
            axes,
            home: None,
            is_start: false,
        });
    }

    /// A worker takes a block of the table, and the points that land there. If the points are
    /// added, it may also take any fraction of them.
    #[inline]
    fn write(
        &mut self,
        program: &Program,
        term: &Term,
        map: &IndexMap,
        is_indexed: &dyn Fn(usize) -> bool,
        adds: bool,
    ) {
        let points = &program[term.inputs[1]].shape;
        let mut axes = vec![Follows::Whole; points.len()];
        let is_own = |point: usize| map.0.iter().filter(|other| other.uses(point)).count() == 1;
        for (axis, Affine { offset, steps }) in map.0.iter().enumerate() {
            match (is_indexed(axis), &steps[..], *offset) {
                (false, [], _) => self.gates.push((axis, *offset as usize)),
                (false, &[(point, step)], offset) if is_own(point) => {
                    axes[point] = Follows::Preimage { axis, offset, step }
                }
                _ => self.space[axis].fuse(),
            }
        }
        for (follows, &extent) in axes.iter_mut().zip(points) {
            if adds && matches!(follows, Follows::Whole) {
                *follows = along(self.reduce(adder(term.dtype), Span::new(extent)));
            }
        }
        self.read_alike(program, term.inputs[0]);
        self.operands[0].is_start = true;
        (term.inputs[1..].iter()).for_each(|&input| self.read(program, input, axes.clone()));
    }

    /// A worker takes a range of pieces along some axes of the loop. If the pieces are added, the
    /// last axis of the space also deals out any number of them, in the order that they run.
    #[inline]
    fn repeat(&mut self, program: &Program, term: &Term, each: &Loop) {
        self.space.iter_mut().for_each(Span::fuse);
        let mut own = Vec::new();
        for (axis, result) in each.axes.iter().zip(&each.result) {
            let (extent, grain) = (axis.extent, axis.chunk);
            let span = Span { extent, grain };
            own.push(result.unwrap_or_else(|| self.reduce(adder(term.dtype), span)));
            self.space[own[own.len() - 1]] = span;
        }
        if self.reducer.is_some() {
            self.reduce(adder(term.dtype), Span::new(each.pieces().len()));
        }
        for (&input, cut) in term.inputs.iter().zip(&each.inputs) {
            let mut axes = vec![Follows::Whole; program[input].shape.len()];
            for (axis, &own) in cut.iter().zip(&own) {
                axis.iter().for_each(|&axis| axes[axis] = along(own));
            }
            self.read(program, input, axes);
        }
    }

    /// The part of the term that `worker` computes, or has a partial result for.
    #[inline]
    pub(super) fn held(&self, mesh: &Mesh, sharding: &Sharding, worker: usize) -> Option<Block> {
        mesh.block(sharding, &self.space[..self.rank], worker)
    }

    /// Which of the partial results for its block a worker has, and how many there are.
    #[inline]
    pub(super) fn partial(
        &self,
        mesh: &Mesh,
        sharding: &Sharding,
        worker: usize,
    ) -> (usize, usize) {
        mesh.position(sharding.cuts(), worker, |axis| axis >= self.rank)
    }

    /// The block of an operand's own term that `worker` reads.
    #[inline]
    pub(super) fn reads(
        &self,
        program: &Program,
        mesh: &Mesh,
        sharding: &Sharding,
        position: usize,
        worker: usize,
    ) -> Option<Block> {
        let operand = &self.operands[position];
        let shape = &program[operand.term].shape;
        if let Some(home) = &operand.home {
            return mesh.block(home, &Span::all(shape), worker);
        }
        let block = mesh.block(sharding, &self.space, worker)?;
        let is_open = |(axis, position): &(usize, usize)| block.0[*axis].contains(position);
        let is_read = match operand.is_start {
            true => self.partial(mesh, sharding, worker).0 == 0,
            false => self.gates.iter().all(is_open),
        };
        let range = |(follows, &extent): (&Follows, &usize)| match *follows {
            Follows::Whole => Some(0..extent),
            Follows::Image(ref affine) => Some(block.image(affine)),
            Follows::Preimage { axis, offset, step } => {
                preimage(&block.0[axis], offset, step, extent)
            }
        };
        is_read.then(|| operand.axes.iter().zip(shape).map(range).collect())?
    }
}

#[inline]
fn along(axis: usize) -> Follows {
    Follows::Image(Affine::axis(axis, usize::MAX))
}

#[inline]
fn adder(dtype: DType) -> Reducer {
    match dtype {
        DType::Bool => Reducer::Any,
        _ => Reducer::Sum,
    }
}

/// The positions below `extent` that `offset + step · position` takes into `range`.
#[inline]
fn preimage(
    range: &Range<usize>,
    offset: isize,
    step: isize,
    extent: usize,
) -> Option<Range<usize>> {
    let ends = [range.start, range.end - 1].map(|end| (end as isize - offset) * step.signum());
    let (low, high, step) = (ends[0].min(ends[1]), ends[0].max(ends[1]), step.abs());
    let (first, last) = (-(-low).div_euclid(step), high.div_euclid(step));
    let (start, end) = (first.max(0), (last + 1).min(extent as isize));
    (start < end).then_some(start as usize..end as usize)
}

/// The time of each term on one core, and whether it is written to memory.
#[inline]
pub(super) fn times(program: &Program) -> impl Iterator<Item = (f64, bool)> {
    let terms = program.terms.iter().zip(stored_terms(program, false));
    terms.map(|(term, is_stored)| {
        let is_stored = is_stored && term.is_computed() && !views::is_placeless(term);
        let memory = if is_stored {
            cost::stored(term.bytes())
        } else {
            0.0
        };
        (nanoseconds(program, term) + memory, is_stored)
    })
}

/// The time of a program without networks on one core.
#[inline]
pub(crate) fn time_alone(program: &Program) -> f64 {
    times(program).map(|(time, _)| time).sum()
}

#[inline]
fn nanoseconds(program: &Program, term: &Term) -> f64 {
    let fused = |name: &str| cost::STEP + cost::fused(name, program.points(term), term.dtype);
    match &term.kind {
        Kind::Feed(_) | Kind::Carried | Kind::Final | Kind::Result(_) => 0.0,
        _ if views::is_placeless(term) => 0.0,
        Kind::Product { .. } => cost::STEP + program.product_cost(term),
        Kind::Loop(Unique(each)) => (each.bodies.iter().zip(loops::repeats(&each.axes)))
            .map(|(body, times)| time_alone(body) * times)
            .sum(),
        Kind::Control(Unique(control)) => {
            control.bodies.iter().map(time_alone).fold(0.0, f64::max) * control.flow.expected_runs()
        }
        Kind::Map(function) => fused(function.name()),
        Kind::Opaque(opaque) => cost::STEP + program.opaque_cost(term, opaque),
        _ => fused("copy"),
    }
}

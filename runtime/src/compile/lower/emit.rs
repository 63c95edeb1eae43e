//! Gives each stored term a place, and drafts the step that puts it there.

use eingraph_ir::DType;
use eingraph_kernels::{
    Access, ContractionSpec, Indexing, Reach, Spec, Subscript, Transfer, Uniform,
};
use foldhash::{HashMap, HashSet};
use smallvec::{SmallVec, smallvec};

use super::fuse::Group;
use super::placement::Placement;
use super::route::{Routes, upstream};
use super::{Boundary, layout, region};
use crate::array::Strides;
use crate::compile::index_map::IndexMap;
use crate::compile::indexed::Indexed;
use crate::compile::options::Options;
use crate::compile::term::{Kind, Program, Term, TermId, Unique};
use crate::exec::exchange::Pattern;
use crate::exec::schedule::{Schedule, Slot, Step, Temporary, Work};
use crate::exec::summary::Summary;
use crate::place::Device;

/// The schedule, but for the offsets of its temporaries.
pub(super) fn emit(
    program: &Program,
    groups: &[Group],
    routes: Routes,
    boundary: &Boundary,
    options: &Options,
) -> Schedule {
    let results = program.results.iter();
    let schedule = Schedule {
        feeds: vec![(DType::Bool, Reach::default()); boundary.feeds.len()],
        results: (results.map(|&id| (program[id].dtype, program[id].shape.clone()))).collect(),
        gpu: options.gpu,
        ..Schedule::default()
    };
    let mut emitter = Emitter {
        program,
        placements: routes.placements,
        consumers: vec![None; program.terms.len()],
        results: HashMap::default(),
        transposes: layout::transposed_products(program),
        unread: HashSet::default(),
        readers: program.readers(),
        schedule,
        boundary,
        options,
    };
    for id in (0..program.terms.len())
        .rev()
        .filter(|&id| routes.stored[id])
    {
        emitter.place_inputs(id);
    }

    let mut is_target = vec![false; program.terms.len()];
    program.targets.iter().for_each(|&id| is_target[id] = true);
    let mut groups = groups.iter().rev();
    for (id, term) in program.terms.iter().enumerate() {
        let placement = match &term.kind {
            Kind::Feed(feed) => {
                let strides = &boundary.feeds[*feed].0;
                let axes = term.shape.iter().copied().zip(strides.iter().copied());
                emitter.schedule.feeds[*feed] = (term.dtype, Reach::new(0, axes));
                Some(Placement::new(Slot::Feed(*feed), strides))
            }
            Kind::Carried => Some(Placement::new(Slot::Result(0), &boundary.destinations[0])),
            Kind::Constant(constant) => {
                let slot = Slot::Constant(emitter.schedule.constants.len());
                emitter.schedule.constants.push(constant.clone());
                Some(Placement::contiguous(slot, &term.shape))
            }
            _ if !routes.stored[id] => continue,
            Kind::Empty | Kind::Concat { .. } | Kind::Overlay(_) => emitter.placements[id].take(),
            Kind::View(map) => Some(emitter.input(term, 0).view(map, term.shape.len())),
            Kind::Reshape => Some(emitter.reshape(term)),
            Kind::Opaque(opaque) => emitter.opaque(id, opaque),
            Kind::Result(position) => Some(emitter.result(id, *position)),
            Kind::Product { .. } => Some(emitter.product(id)),
            Kind::Gather(at) | Kind::Scatter(at) => Some(emitter.indexed(id, at)),
            Kind::Uniform { stream, first } => Some(emitter.uniform(id, *stream, *first)),
            Kind::Move => Some(emitter.move_across(id)),
            Kind::Exchange(Unique(exchange)) => Some(emitter.exchange(id, exchange)),
            Kind::Loop(Unique(each)) => Some(emitter.repeat(id, each)),
            Kind::Control(Unique(control)) => {
                emitter.control(id, control);
                None
            }
            Kind::Final => Some(emitter.input(term, 1).clone()),
            Kind::Iota | Kind::Copy | Kind::Map(_) | Kind::Cast | Kind::Reduce { .. } => {
                Some(emitter.region(
                    id,
                    groups.next().expect("each such stored term starts a group"),
                ))
            }
            Kind::Network(_) => unreachable!("the pairwise pass breaks these up"),
        };
        emitter.placements[id] = placement;
        if let Some(step) = emitter.schedule.steps.last_mut() {
            step.is_barrier |= is_target[id];
        }
    }
    emitter.schedule
}

pub(super) struct Emitter<'a> {
    pub(super) program: &'a Program,
    placements: Vec<Option<Placement>>,
    /// For each term, the first product that reads it directly.
    consumers: Vec<Option<TermId>>,
    /// The term that each opaque call writes at each position of its results, if one is read.
    pub(super) results: HashMap<(TermId, usize), TermId>,
    transposes: HashMap<TermId, TermId>,
    /// The copies that are there only for their memory, which a branch or their own input fills.
    unread: HashSet<TermId>,
    readers: Vec<u8>,
    pub(super) schedule: Schedule,
    boundary: &'a Boundary,
    pub(super) options: &'a Options,
}

impl Emitter<'_> {
    /// Settles what a term asks of the memory of its inputs.
    fn place_inputs(&mut self, id: TermId) {
        let term = &self.program[id];
        match term.kind {
            // Each piece is written straight into the whole.
            Kind::Concat { axis } => {
                let mut placement = self.settle(id);
                for &piece in &term.inputs {
                    self.placements[piece] = Some(placement.clone());
                    self.write_through(piece, &placement);
                    let span = placement.strides[axis]
                        .wrapping_mul(self.program[piece].shape[axis] as isize);
                    placement.offset = placement.offset.wrapping_add(span);
                }
            }
            Kind::Overlay(_) | Kind::Scatter(_) => {
                let placement = self.output(id, None);
                if let Kind::Overlay(map) = &term.kind {
                    let rank = self.program[term.inputs[1]].shape.len();
                    self.placements[term.inputs[1]] = Some(placement.view(map, rank));
                }
                self.placements[term.inputs[0]] = Some(placement.clone());
                self.placements[id] = Some(placement);
            }
            Kind::Control(Unique(ref control)) => {
                for &carried in &term.inputs[..control.carried()] {
                    self.placements[carried] = Some(self.output(carried, None));
                }
                (self.unread).extend(control.unread.iter().map(|&value| term.inputs[value]));
            }
            // The input is laid out so that nothing need be copied.
            Kind::Reshape => {
                let slot = Slot::Temporary(self.schedule.temporaries.len());
                let (source, placement) =
                    upstream(self.program, id, Placement::contiguous(slot, &term.shape));
                if self.program[source].is_computed() && self.placements[source].is_none() {
                    self.temporary_for(term);
                    self.placements[source] = Some(placement);
                }
            }
            // The worker's own block is written straight among those that it receives.
            Kind::Exchange(Unique(ref exchange)) => {
                let is_free =
                    |input: &TermId| self.program[*input].is_computed() && self.is_free(*input);
                if let (Some(&input), Some((from, to))) =
                    (term.inputs.first().filter(|x| is_free(x)), &exchange.own)
                    && exchange.pattern == Pattern::Direct
                    && from.shape() == self.program[input].shape
                {
                    let whole = self.output(id, None);
                    let mut own = whole.view(&to.map(), to.0.len());
                    own.strides.drain(..to.0.len() - from.0.len());
                    (self.placements[id], self.placements[input]) = (Some(whole), Some(own));
                }
            }
            Kind::Result(position) => {
                self.results.insert((term.inputs[0], position), id);
            }
            Kind::Product { .. } => term
                .inputs
                .iter()
                .for_each(|&input| self.consumers[input] = Some(id)),
            _ => {}
        }
    }

    /// Has a product or a concatenation that only `copy` reads be written in that copy's place.
    fn write_through(&mut self, copy: TermId, placement: &Placement) {
        let (program, mut id) = (self.program, self.program[copy].inputs[0]);
        let (source, placement) = upstream(program, id, placement.clone());
        while id != source && self.readers[id] == 1 {
            id = program[id].inputs[0];
        }
        if matches!(
            program[source].kind,
            Kind::Product { .. } | Kind::Concat { .. }
        ) && (id, self.readers[id]) == (source, 1)
            && program[source].site.device == program[copy].site.device
            && self.is_free(source)
        {
            self.placements[source] = Some(placement);
            self.unread.insert(copy);
        }
    }

    pub(super) fn input(&self, term: &Term, position: usize) -> &Placement {
        self.placements[term.inputs[position]]
            .as_ref()
            .expect("a stored term's inputs are stored")
    }

    /// Where the term must be, or else a temporary with `strides`, or in C order.
    pub(super) fn output(&mut self, id: TermId, strides: Option<Strides>) -> Placement {
        self.placements[id].clone().unwrap_or_else(|| {
            let term = &self.program[id];
            let slot = self.temporary_for(term);
            match strides {
                Some(strides) => Placement::new(slot, &strides),
                None => Placement::contiguous(slot, &term.shape),
            }
        })
    }

    /// The term's [`output`](Self::output), which is the same from now on.
    pub(super) fn settle(&mut self, id: TermId) -> Placement {
        let placement = self.output(id, None);
        self.placements[id].insert(placement).clone()
    }

    /// Whether we may choose the order of the term's axes in memory.
    fn is_free(&self, id: TermId) -> bool {
        self.options.optimize && self.placements[id].is_none()
    }

    /// One on the term's device.
    pub(super) fn temporary_for(&mut self, term: &Term) -> Slot {
        let slot = self.temporary(term.dtype, term.size());
        let last = self.schedule.temporaries.last_mut();
        last.expect("it was just added").device = term.site.device;
        slot
    }

    pub(super) fn temporary(&mut self, dtype: DType, len: usize) -> Slot {
        self.schedule.temporaries.push(Temporary {
            dtype,
            len,
            device: Device::Cpu,
            offset: 0,
        });
        Slot::Temporary(self.schedule.temporaries.len() - 1)
    }

    pub(super) fn is_invariant(&self, slot: Slot) -> bool {
        match slot {
            Slot::Constant(_) => true,
            Slot::Feed(feed) => self.boundary.feeds[feed].1,
            Slot::Temporary(_) | Slot::Result(_) => false,
        }
    }

    fn region(&mut self, id: TermId, group: &Group) -> Placement {
        if self.unread.contains(&id) {
            return self.output(id, None);
        }
        let body = region::Body::new(self.program, group, &self.placements);
        let strides = self
            .is_free(id)
            .then(|| layout::like_loads(&self.program[id].shape, &body.region));
        let output = self.output(id, strides.flatten());
        self.schedule
            .steps
            .push(body.store(&self.program[id], &output));
        output
    }

    /// The input's own memory if its strides allow, and otherwise a copy.
    fn reshape(&mut self, term: &Term) -> Placement {
        let input = &self.program[term.inputs[0]];
        if let Some(placement) = self.input(term, 0).reshape(&input.shape, &term.shape) {
            return placement;
        }
        let slot = self.temporary_for(input);
        let body = region::Body::copy(input, self.input(term, 0));
        let step = body.store(input, &Placement::contiguous(slot, &input.shape));
        self.schedule.steps.push(step);
        Placement::contiguous(slot, &term.shape)
    }

    fn indexed(&mut self, id: TermId, at: &Indexed) -> Placement {
        let (term, output) = (&self.program[id], self.output(id, None));
        let read = usize::from(at.transfer != Transfer::Gather);
        let (shape, dense) = match at.transfer {
            Transfer::Gather => (&term.shape, &output),
            _ => (&self.program[term.inputs[1]].shape, self.input(term, 1)),
        };
        let points = IndexMap::identity(shape);
        let access = |placement: &Placement| placement.view(&points, shape.len()).access();
        let axes = points
            .then(&at.map)
            .0
            .into_iter()
            .zip(&self.program[term.inputs[0]].shape);
        let subscripts = axes.map(|(affine, &extent)| {
            let mut strides = vec![0; shape.len()];
            (affine.steps.iter()).for_each(|&(axis, step)| strides[axis] = step);
            Subscript {
                extent,
                affine: Access {
                    offset: affine.offset,
                    strides,
                },
                index: None,
            }
        });
        let mut subscripts: Vec<Subscript> = subscripts.collect();
        for (position, index) in (read + 1..).zip(&at.indices) {
            let subscript = &mut subscripts[index.axis];
            (subscript.extent, subscript.index) =
                (index.extent, Some(access(self.input(term, position))));
        }
        let indexing = Indexing {
            dtype: term.dtype,
            shape: shape.to_vec(),
            dense: access(dense),
            table: self.input(term, 0).access(),
            subscripts,
        };
        let inputs = (read..term.inputs.len()).map(|position| self.input(term, position).slot);
        let mut inputs: SmallVec<[Slot; 4]> = inputs.collect();
        if term.site.device == Device::Cpu {
            inputs.push(self.temporary(DType::I64, indexing.workspace(at.transfer)));
        }
        let summary = Summary::fused(term, vec![at.transfer.name()], self.program.points(term));
        let work = Work::Draft(Spec::Indexed(Box::new(indexing), at.transfer));
        let mut step = Step::new(work, inputs, output.slot, summary);
        step.faults.indices.clone_from(&at.indices);
        self.schedule.steps.push(step);
        output
    }

    fn uniform(&mut self, id: TermId, stream: u64, first: usize) -> Placement {
        let (term, output) = (&self.program[id], self.output(id, None));
        let seed = self.input(term, 0);
        let work = Work::Draft(Spec::Uniform(Uniform {
            dtype: term.dtype,
            len: term.size(),
            stream,
            first,
            seed: seed.offset,
            offset: output.offset,
            stride: output.strides[0],
        }));
        let summary = Summary::fused(term, vec!["uniform"], term.size() as f64);
        let step = Step::new(work, smallvec![seed.slot], output.slot, summary);
        self.schedule.steps.push(step);
        output
    }

    fn product(&mut self, id: TermId) -> Placement {
        let (program, level) = (self.program, self.options.level);
        let is_timed = self.is_free(id) && program[id].site.device == Device::Cpu;
        let consumer = self.consumers[id].filter(|_| is_timed);
        let strides = consumer.and_then(|consumer| {
            layout::between_products(program, &self.placements, id, consumer, level)
        });
        let transpose = self.transposes.get(&id).filter(|_| self.is_free(id));
        let strides = strides.or_else(|| layout::under_transpose(program, &program[*transpose?]));
        let (term, output) = (&program[id], self.output(id, strides));
        let sides = [self.input(term, 0), self.input(term, 1), &output];
        let work = Work::Draft(Spec::Contraction(ContractionSpec {
            dtype: term.dtype,
            axes: layout::product_axes(program, term, sides.map(|side| &side.strides[..])),
            offsets: sides.map(|side| side.offset),
            is_invariant: [0, 1].map(|side| self.is_invariant(sides[side].slot)),
        }));
        let inputs = smallvec![sides[0].slot, sides[1].slot];
        self.schedule.steps.push(Step::new(
            work,
            inputs,
            output.slot,
            Summary::product(program, term),
        ));
        output
    }
}

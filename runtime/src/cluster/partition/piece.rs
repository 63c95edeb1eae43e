//! Writes one worker's part of a partition as a program, with the same feeds and results as the whole.

use std::sync::Arc;

use eingraph_ir::{DType, Function, Number, Values};
use foldhash::HashMap;

use super::model::{Delivery, Event, Partition};
use super::views;
use crate::cluster::sharding::Mesh;
use crate::compile::block::Block;
use crate::compile::exchange::Exchange;
use crate::compile::index_map::IndexMap;
use crate::compile::indexed::Indexed;
use crate::compile::term::{
    Control, Inputs, Kind, Loop, Program, Shape, Term, TermId, Unique, size,
};
use crate::exec::constant::Constant;
use crate::exec::exchange::Pattern;

impl Partition {
    /// A result that the worker has no block of is empty.
    #[inline]
    pub(crate) fn program(&self, mesh: &Mesh, worker: usize) -> Program {
        let whole = &self.problem.program;
        let mut cutter = Cutter {
            partition: self,
            whole,
            mesh,
            worker,
            piece: Program::default(),
            held: vec![None; whole.terms.len()],
            delivered: vec![None; self.deliveries.len()],
            made: HashMap::default(),
        };
        let mut is_target = vec![false; whole.terms.len()];
        let targets = whole.targets.iter();
        (targets.filter_map(|&id| views::source(whole, id))).for_each(|id| is_target[id] = true);
        for &event in &self.events {
            match event {
                Event::Compute(id) if self.is_live[id][worker] => {
                    let own = cutter.compute(id);
                    cutter.held[id] = Some(own);
                    (cutter.piece.targets).extend(is_target[id].then_some(own));
                }
                Event::Deliver(number) => cutter.deliver(number),
                Event::Wait { is_barrier: true } => {
                    cutter.piece.name = "after".into();
                    cutter.exchange(Exchange::new(Pattern::Barrier, 0.0), None, DType::Bool, &[]);
                }
                Event::Compute(_) | Event::Wait { .. } => {}
            }
        }
        for (&result, &node) in whole.results.iter().zip(&self.problem.results) {
            let own = node
                .and_then(|node| cutter.operand(node, 0))
                .map(|(own, _)| own);
            let Term { dtype, shape, .. } = &whole[result];
            let shape = if node.is_none() && worker == 0 {
                shape
            } else {
                &[0][..]
            };
            let own = own.unwrap_or_else(|| cutter.piece.push(Kind::Empty, &[], *dtype, shape));
            cutter.piece.results.push(own);
        }
        cutter.piece
    }
}

struct Cutter<'a> {
    partition: &'a Partition,
    whole: &'a Program,
    mesh: &'a Mesh,
    worker: usize,
    piece: Program,
    /// The worker's own block of each term, and of each copy that a loop carries.
    held: Vec<Option<TermId>>,
    delivered: Vec<Option<TermId>>,
    /// The blocks of placeless terms so far.
    made: HashMap<(TermId, Block), TermId>,
}

impl Cutter<'_> {
    #[inline]
    fn compute(&mut self, id: TermId) -> TermId {
        let (term, node) = (&self.whole[id], &self.partition.problem[id]);
        let sharding = &self.partition.shardings[id];
        let block = self.mesh.block(sharding, &node.task.space, self.worker);
        let block = block.expect("a node is live only where it has a block");
        let own: Block = block.0[..node.task.rank].iter().cloned().collect();
        let (dtype, shape) = (term.dtype, own.shape());
        self.piece.site.device = term.site.device;

        // What is written over is copied last, when the original is likeliest to be dead.
        let mut operands = vec![None; term.inputs.len().min(node.task.operands.len())];
        let is_written = matches!(term.kind, Kind::Scatter(_) | Kind::Control(_));
        for n in 0..operands.len() {
            let position = if is_written {
                operands.len() - 1 - n
            } else {
                n
            };
            operands[position] = self.operand(id, position);
        }
        self.piece.name = Arc::clone(&term.name);
        let mut inputs: Inputs = operands.iter().flatten().map(|&(input, _)| input).collect();
        let restricted = |at: &Indexed, points: &Block, table: &Block| {
            let map = points.restrict(&at.map, table);
            Box::new(Indexed { map, ..at.clone() })
        };
        let kind = match (&term.kind, &operands[..]) {
            (Kind::Reduce { reducer, axes }, _) => {
                return self.piece.reduce(*reducer, inputs[0], axes);
            }
            (Kind::Gather(at), [Some((_, table)), ..]) => Kind::Gather(restricted(at, &own, table)),
            (Kind::Overlay(_) | Kind::Scatter(_), [table, update, ..]) => {
                if table.is_none() {
                    let zeros = self.piece.fill(Number::Int(0), dtype, &shape);
                    inputs.insert(0, self.piece.copy(zeros));
                }
                match (&term.kind, update) {
                    (Kind::Overlay(map), Some((_, points))) => {
                        Kind::Overlay(points.restrict(map, &own))
                    }
                    (Kind::Scatter(at), Some((_, points))) => {
                        Kind::Scatter(restricted(at, points, &own))
                    }
                    _ => return inputs[0],
                }
            }
            (Kind::Loop(Unique(each)), _) => Kind::Loop(Unique(Arc::new(part_of(each, &block)))),
            (Kind::Control(Unique(control)), _) => return self.control(id, control, &operands),
            (Kind::Final | Kind::Result(_), _) => {
                inputs.extend(term.inputs.iter().flat_map(|&input| self.held[input]));
                term.kind.clone()
            }
            (kind, _) => kind.clone(),
        };
        self.piece.push(kind, &inputs, dtype, &shape)
    }

    /// Where the steps are partitioned, a number stands in for an operand that is held elsewhere.
    #[inline]
    fn control(
        &mut self,
        id: TermId,
        control: &Arc<Control>,
        operands: &[Option<(TermId, Block)>],
    ) -> TermId {
        let (term, mut control) = (&self.whole[id], Arc::clone(control));
        let mut inputs = Inputs::new();
        for (&input, operand) in term.inputs.iter().zip(operands) {
            inputs.push(operand.as_ref().map_or_else(
                || {
                    let number = self.piece.fill(Number::Int(0), DType::Bool, &[]);
                    self.piece.copy(number)
                },
                |&(own, _)| own,
            ));
            if self.whole[input].kind == Kind::Copy {
                self.held[input] = inputs.last().copied();
            }
        }
        let partitioned = &self.partition.problem[id].bodies;
        if !partitioned.is_empty() {
            let piece = |partitioned: &Partition| {
                let mut body = partitioned.program(self.mesh, self.worker);
                for value in (0..body.results.len()).filter(|&value| operands[value].is_none()) {
                    body.results[value] = body.push(Kind::Feed(value + 1), &[], DType::Bool, &[]);
                }
                body
            };
            control = Arc::new(Control {
                is_distributed: true,
                unread: Vec::new(),
                ..control.with(partitioned.iter().map(piece).collect())
            });
        }
        let own = (self.piece).push(Kind::Control(Unique(control)), &inputs, DType::Bool, &[]);
        (self.piece.targets).extend((!partitioned.is_empty()).then_some(own));
        own
    }

    /// The block of an operand that the worker reads, if it reads any, with its term.
    #[inline]
    fn operand(&mut self, node: usize, position: usize) -> Option<(TermId, Block)> {
        let (partition, whole) = (self.partition, self.whole);
        let (task, sharding) = (&partition.problem[node].task, &partition.shardings[node]);
        let wanted = task.reads(whole, self.mesh, sharding, position, self.worker)?;

        let (mut id, mut block) = (task.operands[position].term, wanted.clone());
        let mut above = Vec::new();
        let mut own = loop {
            let term = &whole[id];
            if !views::is_placeless(term) {
                break self.fetch(id, &block, partition.taken.get(&(node, position)));
            } else if let Some(&own) = self.made.get(&(id, block.clone())) {
                break own;
            }
            let Some(&input) = term.inputs.first() else {
                let own = self.generate(term, &block);
                break *self.made.entry((id, block)).or_insert(own);
            };
            let beneath = views::input_block(whole, term, &block);
            above.push((id, block, beneath.clone()));
            id = input;
            block = beneath;
        };
        for (id, block, beneath) in above.into_iter().rev() {
            let (term, shape) = (&whole[id], block.shape());
            self.piece.name = Arc::clone(&term.name);
            own = match &term.kind {
                Kind::View(map) => self.piece.view(own, &shape, block.restrict(map, &beneath)),
                Kind::Reshape => self.reshape(term, &block, own, &beneath),
                &Kind::Uniform { stream, first } => {
                    let first = first + block.0[0].start;
                    (self.piece).push(Kind::Uniform { stream, first }, &[own], term.dtype, &shape)
                }
                _ => self.piece.copy(own),
            };
            if term.kind != Kind::Copy {
                self.made.insert((id, block), own);
            }
        }
        Some((own, wanted))
    }

    /// A block of a term with a place, from the worker's own or else from a delivery.
    #[inline]
    fn fetch(&mut self, id: TermId, block: &Block, delivery: Option<&usize>) -> TermId {
        let (task, sharding) = (
            &self.partition.problem[id].task,
            &self.partition.shardings[id],
        );
        let is_complete = task.partial(self.mesh, sharding, self.worker).1 == 1;
        let held = task.held(self.mesh, sharding, self.worker);
        let held = held.filter(|held| is_complete && held.holds(block));
        let found = self.held[id].zip(held).or_else(|| {
            let outer = self.partition.deliveries[*delivery?].route.blocks[self.worker].clone();
            self.delivered[*delivery?].zip(outer)
        });
        let (own, outer) = found.expect("each need is held or has a route");
        (self.piece).view(own, &block.shape(), block.within(&outer).map())
    }

    /// A block of a constant or of the positions.
    #[inline]
    fn generate(&mut self, term: &Term, block: &Block) -> TermId {
        let (piece, dtype, shape) = (&mut self.piece, term.dtype, block.shape());
        piece.name = Arc::clone(&term.name);
        match &term.kind {
            // A worker is sent no more of a constant than it reads.
            Kind::Constant(all) if self.worker > 0 && size(&shape) < term.size() => {
                let part = Constant::new(part_of_values(&all.values, &term.shape, block));
                piece.push(Kind::Constant(part), &[], dtype, &shape)
            }
            // Counting in `i64` keeps a block of floats exact, and stores none of what is before it.
            Kind::Iota if size(&shape) < term.size() => {
                let start = piece.fill(Number::Int(block.0[0].start as i64), DType::I64, &shape);
                let steps = piece.push(Kind::Iota, &[], DType::I64, &shape);
                let all = piece.push(
                    Kind::Map(Function::Add),
                    &[steps, start],
                    DType::I64,
                    &shape,
                );
                match dtype {
                    DType::I64 => all,
                    _ => piece.push(Kind::Cast, &[all], dtype, &shape),
                }
            }
            _ => {
                let all = piece.keep(term, &[]);
                piece.view(all, &shape, block.map())
            }
        }
    }

    /// A block of a reshape, from the block `beneath` of its input, which may be larger.
    #[inline]
    fn reshape(&mut self, term: &Term, block: &Block, input: TermId, beneath: &Block) -> TermId {
        let shape = block.shape();
        if block.volume() == beneath.volume() {
            return self.piece.reshape(input, &shape);
        }
        let from = &self.whole[term.inputs[0]].shape;
        let (mut map, mut runs) = (Vec::new(), Vec::new());
        for (inner, outer) in views::groups(from, &term.shape) {
            runs.push(beneath.image(&views::flattened(from, inner)));
            map.push(views::flattened(&term.shape, outer));
        }
        let runs: Block = runs.into_iter().collect();
        let flat = self.piece.reshape(input, &runs.shape());
        self.piece
            .view(flat, &shape, block.restrict(&IndexMap(map), &runs))
    }

    #[inline]
    fn deliver(&mut self, number: usize) {
        let Delivery {
            source,
            held,
            route,
        } = &self.partition.deliveries[number];
        let (term, task) = (&self.whole[*source], &self.partition.problem[*source].task);
        let (mesh, sharding, worker) = (self.mesh, &self.partition.shardings[*source], self.worker);
        let wanted = route.blocks[worker].as_ref();
        let mut shape = wanted.map_or_else(Shape::new, Block::shape);
        let mut exchange = Exchange::new(route.pattern, route.nanoseconds);
        let whole = Block::whole(&shape);
        let bytes = |block: &Block| size(&block.shape()).saturating_mul(term.dtype.size());
        let mut partials = 1;
        match route.pattern {
            Pattern::Sum => {
                exchange.sent = 2 * (bytes(&whole) - bytes(&whole) / mesh.workers);
                exchange.own = Some((whole.clone(), whole.clone()));
                exchange.receives.push((worker, whole));
            }
            Pattern::Broadcast { root } if root == worker => {
                let block = route
                    .blocks
                    .iter()
                    .flatten()
                    .next()
                    .expect("some worker reads it");
                exchange.sent = bytes(block).saturating_mul(mesh.workers - 1);
                exchange.sends.push((root, block.clone()));
            }
            Pattern::Broadcast { root } => exchange.receives.push((root, whole)),
            Pattern::Direct | Pattern::Barrier => {
                partials = task.partial(mesh, sharding, worker).1;
                // What passes from one worker to another, in the block of each.
                let passed = |from: usize, to: usize| {
                    let (held, wanted) = (held[from].as_ref()?, route.blocks[to].as_ref()?);
                    let common = mesh
                        .serves(sharding, from, to)
                        .then(|| held.overlap(wanted))??;
                    let (partial, mut place) =
                        (task.partial(mesh, sharding, from).0, common.within(wanted));
                    if partials > 1 {
                        place.0.insert(0, partial..partial + 1);
                    }
                    Some((common.within(held), place))
                };
                exchange.own = passed(worker, worker);
                // Each starts with another peer, so that they do not all queue for one.
                for step in 1..mesh.workers {
                    let [to, from] =
                        [step, mesh.workers - step].map(|step| (worker + step) % mesh.workers);
                    (exchange.sends).extend(passed(worker, to).map(|(block, _)| (to, block)));
                    (exchange.receives)
                        .extend(passed(from, worker).map(|(_, block)| (from, block)));
                }
                exchange.sent = exchange.sends.iter().map(|(_, block)| bytes(block)).sum();
                if exchange.sends.is_empty() && wanted.is_none() {
                    return;
                }
            }
        }
        let stacked = wanted.and(task.reducer).filter(|_| partials > 1);
        if stacked.is_some() {
            shape.insert(0, partials);
        }
        let is_read = exchange.own.is_some() || !exchange.sends.is_empty();
        self.piece.name = Arc::clone(&term.name);
        let mut input = self.held[*source].filter(|_| is_read);
        if route.pattern == Pattern::Sum && !mesh.serves(sharding, worker, 0) {
            let zeros = self.piece.fill(Number::Int(0), term.dtype, &shape);
            input = Some(self.piece.copy(zeros));
        }
        let own = self.exchange(exchange, input, term.dtype, &shape);
        self.delivered[number] =
            Some(stacked.map_or(own, |reducer| self.piece.reduce(reducer, own, &[0])));
    }

    /// Adds it as a target, so that no pass moves or drops it.
    #[inline]
    fn exchange(
        &mut self,
        exchange: Exchange,
        input: Option<TermId>,
        dtype: DType,
        shape: &[usize],
    ) -> TermId {
        let kind = Kind::Exchange(Unique(Arc::new(exchange)));
        let own = self.piece.push(kind, input.as_slice(), dtype, shape);
        self.piece.targets.push(own);
        own
    }
}

/// The loop that runs a block of the space that [`Task`](super::task::Task) gives `each`.
#[inline]
fn part_of(each: &Loop, block: &Block) -> Loop {
    let summed = each.result.iter().filter(|axis| axis.is_none()).count();
    let mut later = block.0.len() - summed - usize::from(summed > 0)..;
    let extent = |result: &Option<usize>| {
        block.0[result.or_else(|| later.next()).expect("it has no end")].len()
    };
    let mut part = each.over(&Vec::from_iter(each.result.iter().map(extent)));
    if let Some(turns) = block.0.last().filter(|_| summed > 0) {
        let [own, all] = [&part, each].map(|each| each.pieces().len() as u128);
        let [start, end] = [turns.start, turns.end].map(|turn| (turn as u128 * own / all) as usize);
        part.shard = Some(start..end);
    }
    part
}

#[inline]
fn part_of_values(values: &Values, shape: &[usize], block: &Block) -> Values {
    #[inline]
    fn part<T: Copy>(all: &[T], shape: &[usize], block: &Block) -> Arc<[T]> {
        let all = ndarray::ArrayViewD::from_shape(shape, all).expect("a constant fills its shape");
        let part = all.slice_each_axis(|axis| block.0[axis.axis.0].clone().into());
        part.iter().copied().collect()
    }
    macro_rules! of_each_type {
        ($($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
            match values { $(Values::$variant(all) => Values::$variant(part(all, shape, block)),)* }
        };
    }
    eingraph_ir::element_types!(of_each_type! {})
}

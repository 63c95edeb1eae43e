//! Gathers float operations of one shape into chains, so that their results stay in registers.

use eingraph_ir::Function;

use super::super::draft::{DraftWork, REGISTER};
use super::super::graph::Op;
use super::super::place::{Place, WHOLE};
use super::super::traffic::STREAMED_RUN;
use super::Compiler;
use crate::tile::{Action, SPILL_BYTES, Strides, Tile};

/// The most nodes in a chain, counting a heavy function as [`HEAVY`]. An unoptimised build keeps a
/// stack frame for each link, and by then one more trip through scratch costs little.
const MOST_WEIGHT: usize = 32;
const HEAVY: usize = 12;

/// Nodes of one shape and type that are yet to be compiled.
#[derive(Default)]
struct Open {
    members: Vec<usize>,
    weight: usize,
}

/// The links of a chain so far.
type Links = Vec<(Action, [Option<Place>; 2])>;

impl Compiler<'_> {
    /// Compiles a segment's nodes, putting off each chain until something else needs a member.
    pub(super) fn compile_segment(&mut self, segment: usize) {
        let (graph, nodes) = (self.graph, &self.schedule.segments[segment]);
        self.segment = segment;
        self.count_uses();
        let mut open: Vec<Open> = Vec::new();
        for &id in nodes {
            let node = &graph.nodes[id];
            let feeds = |chain: &Open| node.operands.iter().any(|n| chain.members.contains(n));
            let suits = |chain: &Open| {
                let first = chain.members[0];
                graph.nodes[first].dtype == node.dtype && self.shape(first) == self.shape(id)
            };
            let mut home = open.iter().position(suits);
            let joins = match node.op {
                Op::Store(_) => {
                    home.is_some_and(|at| feeds(&open[at]) && self.may_end(&open[at], id))
                }
                // To start a chain for it would cost more than its own kernel does.
                _ if self.selects_rows(id) => {
                    graph.has_link(id) && home.is_some_and(|at| feeds(&open[at]))
                }
                _ => graph.has_link(id),
            };
            home = home.filter(|&at| joins && (open[at].weight < MOST_WEIGHT || node.is_store()));
            let mut chain = home.map(|at| open.remove(at)).unwrap_or_default();
            let is_due = |other: &mut Open| feeds(other) || (joins && suits(other));
            for due in open.extract_if(.., is_due).collect::<Vec<_>>() {
                self.chain(due.members);
            }
            if joins {
                let is_heavy = matches!(node.op, Op::Map(function) if Action::is_heavy(function));
                chain.weight += if is_heavy { HEAVY } else { 1 };
                chain.members.push(id);
                open.push(chain);
            } else {
                self.node(id);
            }
        }
        for chain in open {
            self.chain(chain.members);
        }
    }

    /// A node in the body of a pass is computed again for any other pass that uses it.
    fn count_uses(&mut self) {
        if self.schedule.pass_of(self.segment).is_none() {
            self.uses = self.graph.uses();
            return;
        }
        self.uses = vec![0; self.graph.nodes.len()];
        for &id in &self.schedule.segments[self.segment] {
            for &operand in &self.graph.nodes[id].operands {
                self.uses[operand] += 1;
            }
        }
    }

    /// Whether node `id` is a selection with one condition for a whole row.
    fn selects_rows(&self, id: usize) -> bool {
        let (node, shape) = (&self.graph.nodes[id], self.shape(id));
        let repeats = |condition: usize| match self.shape(condition) {
            its if shape.cols => !its.cols,
            its => its.rows != shape.rows,
        };
        matches!(node.op, Op::Map(Function::Select)) && repeats(node.operands[0])
    }

    /// Threads that share a row skip the steps that store, except in the bodies of passes. Such a
    /// step must then do nothing else.
    fn always_stores(&self) -> bool {
        self.schedule.passes() == 0 || self.schedule.pass_of(self.segment).is_some()
    }

    /// Whether `chain` may make the store `id` itself.
    fn may_end(&self, chain: &Open, id: usize) -> bool {
        let has_store = (chain.members.iter()).any(|&member| self.graph.nodes[member].is_store());
        let output = self.streams.place(id, self.tiling);
        self.always_stores() && !has_store && output.is_contiguous(self.shape(id))
    }

    /// Compiles `members` as one chain.
    fn chain(&mut self, mut members: Vec<usize>) {
        let (graph, first) = (self.graph, members[0]);
        let (shape, dtype) = (self.shape(first), graph.nodes[first].dtype);
        let flattens = shape == WHOLE
            && self.whole_rows
            && self.tiling.cols.len < crate::simd::vector_len(dtype, self.level);
        let store = members.iter().position(|&id| graph.nodes[id].is_store());
        let late_store = store.filter(|&at| self.is_better_copied(&members, members[at], flattens));
        let late_store = late_store.map(|at| members.remove(at));

        // How many of the members' operands are still to read each node.
        let mut reads = vec![0; graph.nodes.len()];
        for &operand in members.iter().flat_map(|&id| &graph.nodes[id].operands) {
            reads[operand] += 1;
        }
        let inner_uses = reads.clone();
        let (mut links, mut spare, mut running) = (Links::new(), Vec::new(), None);
        for (position, &id) in members.iter().enumerate() {
            self.add_links(id, running, &members, flattens, &mut links);
            for &operand in &graph.nodes[id].operands {
                reads[operand] -= 1;
                let place = self.values[operand]
                    .place
                    .filter(|_| members.contains(&operand));
                spare
                    .extend(place.filter(|p| reads[operand] == 0 && p.strides == Strides::SPILLED));
            }
            if graph.nodes[id].is_store() {
                running = Some(graph.nodes[id].operands[0]);
                continue;
            }
            running = Some(id);
            self.values[id].place = None;
            let next = members.get(position + 1);
            let passed = next.map_or(0, |&next| self.entry(next, running).1);
            let (action, place) = if self.uses[id] > inner_uses[id] {
                let place = match self.always_stores() {
                    true => self.destination(id),
                    false => self.register(shape, dtype),
                };
                (Action::Store, place)
            } else if reads[id] > passed {
                (Action::Spill, spare.pop().unwrap_or_else(|| self.spill(id)))
            } else {
                continue;
            };
            links.push((action, [Some(place), None]));
            self.hold(id, place);
        }

        let places: Vec<Place> = links.iter().flat_map(|link| link.1).flatten().collect();
        let (spans, places) = self.orient(shape, &places);
        let mut tiles = places.into_iter().map(Place::tile);
        let mut tile = |place: Option<Place>| place.and_then(|_| tiles.next()).unwrap_or_default();
        let links: Vec<(Action, [Tile; 2])> = (links
            .into_iter()
            .map(|(action, places)| (action, places.map(&mut tile))))
        .collect();
        self.push_draft(first, DraftWork::Chain(dtype, links), spans);
        if let Some(store) = late_store {
            self.node(store);
        }
    }

    /// Whether the store `id` should follow the chain, so that it streams one run for the tile
    /// rather than a short one for each row.
    fn is_better_copied(&self, members: &[usize], id: usize, flattens: bool) -> bool {
        let row_bytes = self.tiling.cols.len * self.graph.nodes[id].dtype.size();
        let mut operands = members
            .iter()
            .flat_map(|&id| &self.graph.nodes[id].operands);
        let is_flat =
            |&operand: &usize| members.contains(&operand) || self.is_flat(self.place(operand));
        self.streaming_kernel(id).is_some()
            && row_bytes < STREAMED_RUN
            && !flattens
            && !operands.all(is_flat)
    }

    /// Which operand of node `id` is the running value, and for how many operands that stands.
    /// With 0, the operand must first be loaded.
    fn entry(&self, id: usize, running: Option<usize>) -> (usize, usize) {
        let node = &self.graph.nodes[id];
        let has_link = |position: usize| match node.op {
            Op::Map(function) => Action::apply(function, position).is_some(),
            _ => true,
        };
        let mut choices = (0..node.operands.len()).filter(|&position| has_link(position));
        match choices
            .clone()
            .find(|&position| Some(node.operands[position]) == running)
        {
            Some(position) => (position, 1 + usize::from(self.is_square(id))),
            None => (choices.next().expect("a member has a link"), 0),
        }
    }

    fn is_square(&self, id: usize) -> bool {
        let node = &self.graph.nodes[id];
        matches!((node.op, &node.operands[..]), (Op::Map(Function::Mul), [a, b]) if a == b)
    }

    /// Adds the links that compute node `id`.
    fn add_links(
        &mut self,
        id: usize,
        running: Option<usize>,
        members: &[usize],
        flattens: bool,
        links: &mut Links,
    ) {
        let (node, (position, passed)) = (&self.graph.nodes[id], self.entry(id, running));
        let (is_square, streams) = (
            self.is_square(id),
            node.is_store() && self.streaming_kernel(id).is_some(),
        );
        let mut operand = |position: usize| {
            let (source, place) = (node.operands[position], self.place(node.operands[position]));
            let spreads = flattens && !self.is_flat(place) && !members.contains(&source);
            Some(if spreads { self.dense(source) } else { place })
        };
        if passed == 0 {
            links.push((Action::Load, [operand(position), None]));
        }
        let Op::Map(function) = node.op else {
            let output = self.streams.place(id, self.tiling);
            self.streams_stores |= streams;
            let action = if streams {
                Action::Stream
            } else {
                Action::Store
            };
            return links.push((action, [Some(output), None]));
        };
        let action = Action::apply(function, position).expect("`entry` chose a link");
        links.push(match node.operands.len() {
            _ if is_square => (Action::Square, [None; 2]),
            1 => (action, [None; 2]),
            2 => (action, [operand(1 - position), None]),
            _ => (action, [operand(3 - position), operand(0)]),
        });
    }

    fn spill(&mut self, id: usize) -> Place {
        Place {
            base: REGISTER,
            offset: self.registers.create(SPILL_BYTES),
            strides: Strides::SPILLED,
            dtype: self.graph.nodes[id].dtype,
        }
    }
}

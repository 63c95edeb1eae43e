//! Re-associates products across terms, as in `a @ b @ v`.
//!
//! A contraction, a sum or a diagonal takes in the contractions, multiplications and transposes
//! that only it reads, however they were spelt, and the whole is ordered anew. The result stands
//! only if it is clearly cheaper than what was written, since this changes rounding.

use eingraph_ir::{DType, Function, Reducer};

use crate::order::Effort;
use crate::plan::index_map::{Affine, IndexMap};
use crate::plan::network::{ELEMENTWISE, Labels, Network};
use crate::plan::term::{Kind, Program, TermId};

/// Bounds each search, so that planning a long chain takes linear time.
const MAX_OPERANDS: usize = 24;

/// The share of the written cost that a new order must beat.
const MARGIN: f64 = 0.85;

/// Every network that is read must have its steps.
pub(super) fn merge(program: &mut Program, effort: Effort) {
    let readers = program.readers();
    let mut varies = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        let is_feed = matches!(term.kind, Kind::Feed(_));
        varies.push(is_feed || term.inputs.iter().any(|&input| varies[input]));
    }
    let mut is_taken = vec![false; program.terms.len()];
    for root in (0..program.terms.len()).rev() {
        if readers[root] == 0 || is_taken[root] {
            continue;
        }
        let gatherer = Gatherer {
            program,
            readers: &readers,
            varies: &varies,
            root,
            extents: Vec::new(),
            pending: Vec::new(),
            taken: Vec::new(),
            written: 0.0,
        };
        let Some(mut merged) = gatherer.gather() else {
            continue;
        };
        // No part of a network gains more from a new order than the whole does.
        merged.taken.iter().for_each(|&id| is_taken[id] = true);
        merged.network.search(effort);
        if merged.network.cost() < MARGIN * merged.written {
            program.terms[root].kind = Kind::Network(Box::new(merged.network));
            program.terms[root].inputs = merged.operands.into();
        }
    }
}

fn takes_a_diagonal(map: &IndexMap) -> bool {
    let is_repeat = |(axis, affine): (usize, &Affine)| {
        affine.as_axis().is_some() && map.0[..axis].contains(affine)
    };
    map.0.iter().enumerate().any(is_repeat)
}

struct Merged {
    network: Network,
    operands: Vec<TermId>,
    taken: Vec<TermId>,
    /// The cost of the terms that it would replace.
    written: f64,
}

struct Gatherer<'a> {
    program: &'a Program,
    readers: &'a [u8],
    /// Whether each term depends on a feed.
    varies: &'a [bool],
    root: TermId,
    /// The extent of each label so far.
    extents: Vec<usize>,
    pending: Vec<Factor>,
    taken: Vec<TermId>,
    written: f64,
}

struct Factor {
    id: TermId,
    labels: Labels,
    /// Whether nothing but the root reads the terms between it and this one.
    is_ours: bool,
}

impl Gatherer<'_> {
    /// `None` if the root is no sum of products, or has nothing to take in.
    fn gather(mut self) -> Option<Merged> {
        let root = &self.program[self.root];
        let output = match &root.kind {
            Kind::Network(network) if !network.is_pinned => {
                let output = self.fresh(&root.shape);
                self.open(self.root, network, &output);
                output
            }
            Kind::Reduce {
                reducer: Reducer::Sum,
                axes,
            } => {
                let input = &self.program[root.inputs[0]];
                let labels = self.fresh(&input.shape);
                if input.kind != Kind::Map(Function::Mul) {
                    self.written += ELEMENTWISE * input.size() as f64;
                }
                self.push(root.inputs[0], labels.clone(), true);
                labels
                    .into_iter()
                    .filter(|axis| !axes.contains(axis))
                    .collect()
            }
            Kind::View(map) if takes_a_diagonal(map) => {
                let view = Factor {
                    id: self.root,
                    labels: self.fresh(&root.shape),
                    is_ours: true,
                };
                let labels = self.through(map, &view)?;
                self.push(root.inputs[0], labels, true);
                view.labels
            }
            _ => return None,
        };

        let mut leaves = Vec::new();
        while let Some(factor) = self.pending.pop() {
            let room = MAX_OPERANDS.saturating_sub(leaves.len() + self.pending.len());
            if !self.take(&factor, room) {
                leaves.push(factor);
            }
        }
        if self.taken.is_empty() {
            return None;
        }
        leaves.reverse();
        let shapes = leaves.iter().map(|leaf| &self.program[leaf.id].shape[..]);
        let network = Network::new(
            leaves.iter().map(|leaf| &leaf.labels[..]).zip(shapes),
            &output,
        );
        // A label that was only ever broadcast along is in no operand, and would be lost.
        let long = |extents: &[usize]| extents.iter().filter(|&&extent| extent > 1).count();
        (long(&network.extents) == long(&self.extents)).then(|| Merged {
            network,
            operands: leaves.iter().map(|leaf| leaf.id).collect(),
            taken: self.taken,
            written: self.written,
        })
    }

    /// Replaces a factor by at most `room` others, if it is a product or a view that can be opened.
    fn take(&mut self, factor: &Factor, room: usize) -> bool {
        let (id, term) = (factor.id, &self.program[factor.id]);
        let is_ours = factor.is_ours && self.readers[id] == 1;
        if let Kind::View(map) = &term.kind {
            let labels = self.through(map, factor);
            return labels
                .map(|labels| self.push(term.inputs[0], labels, is_ours))
                .is_some();
        }
        // A product of constants is left for folding.
        let site = self.program[self.root].site;
        let is_alike = self.varies[id] == self.varies[self.root]
            && (term.site.workers, term.site.device) == (site.workers, site.device);
        if !is_ours || term.inputs.len() > room || !is_alike {
            return false;
        }
        match &term.kind {
            Kind::Network(network) if !network.is_pinned => self.open(id, network, &factor.labels),
            Kind::Map(Function::Mul) if term.dtype != DType::Bool => {
                self.written += ELEMENTWISE * term.size() as f64;
                for &input in &term.inputs {
                    self.push(input, factor.labels.clone(), true);
                }
            }
            _ => return false,
        }
        self.taken.push(id);
        true
    }

    /// Adds the operands of network `id`, whose result has `labels`.
    fn open(&mut self, id: TermId, network: &Network, labels: &[usize]) {
        self.written += network.cost();
        let mut ours = Vec::with_capacity(network.extents.len());
        for (label, &extent) in network.extents.iter().enumerate() {
            ours.push(
                match network.output.iter().position(|&kept| kept == label) {
                    Some(axis) => labels[axis],
                    None => self.fresh(&[extent])[0],
                },
            );
        }
        for (&input, labels) in self.program[id].inputs.iter().zip(&network.operands) {
            self.push(
                input,
                labels.iter().map(|&label| ours[label]).collect(),
                true,
            );
        }
    }

    /// The labels of a view's input, if the view only transposes, broadcasts or takes diagonals.
    fn through(&mut self, map: &IndexMap, view: &Factor) -> Option<Labels> {
        let term = &self.program[view.id];
        let axes = map.0.iter().zip(&self.program[term.inputs[0]].shape);
        let label = |(affine, &extent): (&Affine, &usize)| match affine.as_axis() {
            Some(axis) if term.shape[axis] == extent => Some(view.labels[axis]),
            _ => (extent == 1).then(|| self.fresh(&[1])[0]),
        };
        axes.map(label).collect()
    }

    fn push(&mut self, id: TermId, labels: Labels, is_ours: bool) {
        self.pending.push(Factor {
            id,
            labels,
            is_ours,
        });
    }

    fn fresh(&mut self, extents: &[usize]) -> Labels {
        self.extents.extend(extents);
        (self.extents.len() - extents.len()..self.extents.len()).collect()
    }
}

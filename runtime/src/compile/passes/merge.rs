//! Merges products across terms, where that keeps the grouping of the user's floats.
//!
//! A contraction, a sum or a diagonal can take in the contractions, multiplications and transposes
//! that only it reads, and have the whole ordered anew. Integers and the products that `grad` writes
//! merge freely. Otherwise a sum or a diagonal takes in one product, which changes no more than the
//! order of a sum, and any better grouping is only noted for the printed plan.

use std::fmt;
use std::sync::Arc;

use eingraph_ir::{Bound, DType, Function, Reducer, list};

use crate::compile::cost::{ELEMENTWISE, MULTIPLY_ADD, Nanoseconds};
use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::network::{Labels, Network};
use crate::compile::order::Effort;
use crate::compile::term::{Kind, Program, Term, TermId};
use crate::graph::printable;

/// Bounds each search, so that planning a long chain takes linear time.
const MAX_OPERANDS: usize = 24;

/// The fraction of the written cost that a new order must beat.
const MARGIN: f64 = 0.85;

/// How many times cheaper a grouping must be for a plan to point it out.
const WORTH_NOTING: f64 = 10.0;

/// Products that would be far cheaper in a grouping that the program rules out.
#[derive(Debug)]
pub(crate) struct Regrouping {
    names: Vec<Arc<str>>,
    gain: f64,
}

impl fmt::Display for Regrouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self
            .names
            .iter()
            .map(|name| format!("`{}`", printable(name)));
        let (names, gain) = (list(names), self.gain);
        write!(
            f,
            "another grouping of {names} would be {gain:.0} times cheaper"
        )
    }
}

/// Every network that is read must have its steps.
pub(crate) fn merge(program: &mut Program, effort: Effort) -> Vec<Regrouping> {
    let (readers, varies) = (program.readers(), program.varies());
    let gather = |program: &Program, root, reach| {
        let gatherer = Gatherer {
            program,
            readers: &readers,
            varies: &varies,
            root,
            reach,
            extents: Vec::new(),
            pending: Vec::new(),
            taken: Vec::new(),
            written: Work::default(),
        };
        gatherer.gather()
    };
    // No part of a network gains more from a new order than the whole does.
    let mut is_taken = vec![false; program.terms.len()];
    let (mut is_weighed, mut regroupings) = (is_taken.clone(), Vec::new());
    for root in (0..program.terms.len()).rev() {
        if readers[root] == 0 || is_taken[root] {
            continue;
        }
        let reach = match is_free(&program[root]) {
            true => Reach::Free,
            false => Reach::OneProduct,
        };
        if let Some(mut merged) = gather(program, root, reach) {
            merged.taken.iter().for_each(|&id| is_taken[id] = true);
            merged.network.search(effort);
            if merged.network.cost() < MARGIN * merged.written.cost {
                program.terms[root].kind = Kind::Network(Box::new(merged.network));
                program.terms[root].inputs = merged.operands.into();
            }
        }
        if reach == Reach::OneProduct
            && !is_weighed[root]
            && let Some(merged) = gather(program, root, Reach::All)
        {
            merged.taken.iter().for_each(|&id| is_weighed[id] = true);
            regroupings.extend(merged.regrouping(program, root));
        }
    }
    regroupings.reverse();
    regroupings
}

/// Whether the term's grouping is the planner's to choose.
fn is_free(term: &Term) -> bool {
    term.is_derived || !Bound::Field.members().contains(&term.dtype)
}

/// Which products a root takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// The one under a sum or a diagonal, if its factors stay as they are grouped.
    OneProduct,
    /// Those that are [free](is_free).
    Free,
    All,
}

#[derive(Clone, Copy, Default)]
struct Work {
    /// By [`Network::cost`].
    cost: Nanoseconds,
    points: f64,
}

impl Work {
    fn add(&mut self, cost: Nanoseconds, points: f64) {
        self.cost += cost;
        self.points += points;
    }

    fn add_elementwise(&mut self, term: &Term) {
        self.add(ELEMENTWISE * term.size() as f64, term.size() as f64);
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
    /// That of the terms that it would replace.
    written: Work,
}

impl Merged {
    fn regrouping(mut self, program: &Program, root: TermId) -> Option<Regrouping> {
        self.network.search(Effort::Quick);
        let gain = f64::max(
            self.written.points / self.network.points().max(1.0),
            self.written.cost / self.network.cost().max(MULTIPLY_ADD),
        );
        let ids = self.taken.iter().rev().chain([&root]);
        let mut names: Vec<_> = ids.map(|&id| Arc::clone(&program[id].name)).collect();
        names.dedup();
        (gain >= WORTH_NOTING).then_some(Regrouping { names, gain })
    }
}

struct Gatherer<'a> {
    program: &'a Program,
    readers: &'a [u8],
    /// Whether each term depends on a feed.
    varies: &'a [bool],
    root: TermId,
    reach: Reach,
    /// The extent of each label so far.
    extents: Vec<usize>,
    pending: Vec<Factor>,
    taken: Vec<TermId>,
    written: Work,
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
            Kind::Network(_) if self.reach == Reach::OneProduct && root.inputs.len() > 1 => {
                return None;
            }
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
                    self.written.add_elementwise(input);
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

        let summed: Labels = (0..self.extents.len())
            .filter(|label| self.extents[*label] > 1 && !output.contains(label))
            .collect();
        let axes = |factors: &[Factor]| factors.iter().map(|x| x.labels.len()).sum::<usize>();
        let (written_axes, mut leaves) = (axes(&self.pending), Vec::new());
        while let Some(factor) = self.pending.pop() {
            let room = MAX_OPERANDS.saturating_sub(leaves.len() + self.pending.len());
            if !self.take(&factor, room) {
                leaves.push(factor);
            }
        }
        // A factor that a sum keeps inside itself is an operand that is broadcast along its index.
        let frees_a_factor = self.reach != Reach::OneProduct && axes(&leaves) < written_axes;
        if self.taken.is_empty() && !frees_a_factor {
            return None;
        }
        // The sum could otherwise be taken before a multiplication that comes first as written.
        let comes_last =
            |label| leaves.len() <= 2 && leaves.iter().all(|leaf| leaf.labels.contains(label));
        if self.reach == Reach::OneProduct && !summed.iter().all(comes_last) {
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
        let only = self
            .taken
            .first()
            .filter(|_| self.reach == Reach::OneProduct);
        if only.is_some_and(|&only| matches!(self.program[only].kind, Kind::Network(_))) {
            return false;
        }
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
        let is_in_reach = match self.reach {
            Reach::OneProduct => only.is_none(),
            Reach::Free => is_free(term),
            Reach::All => true,
        };
        if !is_ours || term.inputs.len() > room || !is_alike || !is_in_reach {
            return false;
        }
        match &term.kind {
            Kind::Network(network) if !network.is_pinned => self.open(id, network, &factor.labels),
            Kind::Map(function) if self.multiplies(*function, term) => {
                self.written.add_elementwise(term);
                for &input in &term.inputs {
                    self.push(input, factor.labels.clone(), true);
                }
            }
            _ => return false,
        }
        self.taken.push(id);
        true
    }

    /// A division by a scalar costs what a multiplication does, so it counts as one for a note.
    fn multiplies(&self, function: Function, term: &Term) -> bool {
        match function {
            Function::Mul => term.dtype != DType::Bool,
            Function::Div if self.reach == Reach::All => {
                !term.dtype.is_integer()
                    && self.program[self.program.base(term.inputs[1])].size() == 1
            }
            _ => false,
        }
    }

    /// Adds the operands of network `id`, whose result has `labels`.
    fn open(&mut self, id: TermId, network: &Network, labels: &[usize]) {
        self.written.add(network.cost(), network.points());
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

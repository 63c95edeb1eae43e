//! A region in terms of the operations that have tile kernels, and the passes that tidy it.

use eingraph_ir::{DType, Function, Reducer};

use super::spec::{Access, RegionAxis};
use crate::tile::{self, Action, Term};

/// The longest sum that an [`Op::Outer`] takes, term after term. Its panel then fills 256 KiB.
const MOST_DEPTH: usize = 1024;

/// Every extent is at least 2, so there are fewer than 64 axes and a set of them is a `u64`.
pub(super) struct Graph {
    pub axes: Vec<RegionAxis>,
    /// Each node refers to earlier ones by position. A store follows its value directly.
    pub nodes: Vec<Node>,
    /// The extent that an [`Op::Outer`] reduces, if there is one, and otherwise 1.
    pub depth: usize,
}

pub(super) struct Node {
    pub op: Op,
    pub dtype: DType,
    pub operands: Vec<usize>,
    /// The positions of a load, a store, an index or a search. Other nodes have no strides.
    pub access: Access,
    /// In a load that an [`Op::Outer`] reads, the stride along the axis that it reduces.
    pub depth_stride: Option<isize>,
    /// The position in the region of the value that this helps to compute.
    pub origin: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Op {
    Load(Source),
    Store(usize),
    Index,
    Constant(Constant),
    Map(Function),
    Cast,
    /// A reducer that gives a position is a search, with a result of type [`tile::LOCATED`].
    /// A product of floats gives what only an [`Op::Unscale`] can read.
    Reduce(Reducer, Term),
    /// A product of floats as an element.
    Unscale,
    /// A reduction of a term of two loads, along an axis that the graph no longer has.
    Outer(Reducer, Term),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Input(usize),
    Output(usize),
    /// An index, which is the address of a byte in an imaginary array at address 0.
    Position,
}

/// The bytes of one element of any type.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(16))]
pub(super) struct Constant(pub [u8; 16]);

impl Node {
    pub fn touches_memory(&self) -> bool {
        matches!(self.op, Op::Load(_) | Op::Store(_))
    }

    /// Whether this is a position that moves with the loops, rather than an address.
    pub fn counts(&self) -> bool {
        match self.op {
            Op::Reduce(reducer, _) => reducer.gives_position(),
            op => matches!(op, Op::Index),
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self.dtype, DType::F32 | DType::F64)
    }

    /// Whether this is a product that keeps its exponent apart.
    pub fn is_scaled(&self) -> bool {
        matches!(self.op, Op::Reduce(Reducer::Prod, _)) && !self.dtype.is_integer()
    }

    /// The bytes that one value takes.
    pub fn size(&self) -> usize {
        match self.is_scaled() {
            true => tile::scaled_size(self.dtype),
            false => self.dtype.size(),
        }
    }

    pub fn is_store(&self) -> bool {
        matches!(self.op, Op::Store(_))
    }

    pub fn is_reduction(&self) -> bool {
        matches!(self.op, Op::Reduce(..))
    }
}

impl Graph {
    /// Whether the one store overwrites what a load reads.
    pub fn is_in_place(&self) -> bool {
        let reads_output = |node: &Node| matches!(node.op, Op::Load(Source::Output(_)));
        self.nodes.iter().any(reads_output)
    }

    /// Whether node `id` is a function that a chain has a link for.
    pub fn has_link(&self, id: usize) -> bool {
        let node = &self.nodes[id];
        let (Op::Map(function), &[.., last]) = (node.op, &node.operands[..]) else {
            return false;
        };
        let position = usize::from(function == Function::Select);
        self.nodes[last].is_float() && Action::apply(function, position).is_some()
    }

    /// The set of axes that pass `test`.
    pub fn axes_where(&self, test: impl Fn(usize) -> bool) -> u64 {
        (0..self.axes.len()).fold(0, |set, axis| set | u64::from(test(axis)) << axis)
    }

    pub fn reduced_axes(&self) -> u64 {
        self.axes_where(|axis| self.axes[axis].reduced)
    }

    /// The set of axes along which each node varies.
    pub fn variation(&self) -> Vec<u64> {
        let reduced = self.reduced_axes();
        let mut sets: Vec<u64> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let strides = &node.access.strides;
            let own = self.axes_where(|axis| strides.get(axis).is_some_and(|&stride| stride != 0));
            let set = node
                .operands
                .iter()
                .fold(own, |set, &from| set | sets[from]);
            sets.push(if node.is_reduction() {
                set & !reduced
            } else {
                set
            });
        }
        sets
    }

    /// How many operands refer to each node.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        for node in &self.nodes {
            for &operand in &node.operands {
                uses[operand] += 1;
            }
        }
        uses
    }

    /// Marks everything that a marked node is computed from, short of nodes that fail `enter`.
    pub fn mark_sources(&self, marked: &mut [bool], enter: &dyn Fn(usize) -> bool) {
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if marked[id] {
                for &operand in &node.operands {
                    marked[operand] |= enter(operand);
                }
            }
        }
    }

    /// Drops the nodes that no store needs.
    pub fn prune(&mut self) {
        let mut live: Vec<bool> = self.nodes.iter().map(Node::is_store).collect();
        self.mark_sources(&mut live, &|_| true);
        let mut renamed = vec![0; live.len()];
        for (id, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            if live[id] {
                for operand in &mut node.operands {
                    *operand = renamed[*operand];
                }
                renamed[id] = self.nodes.len();
                self.nodes.push(node);
            }
        }
    }

    /// Moves the last operations before a reduction into it, where nothing else uses them.
    ///
    /// A product that is summed is then rounded once with the sum, on levels that have FMA.
    pub fn fuse_terms(&mut self) {
        let uses = self.uses();
        for id in 0..self.nodes.len() {
            let Op::Reduce(reducer, Term::Plain) = self.nodes[id].op else {
                continue;
            };
            let operand = self.nodes[id].operands[0];
            let inner = &self.nodes[operand];
            let is_difference = |id: usize, count: usize| {
                uses[id] == count && matches!(self.nodes[id].op, Op::Map(Function::Sub))
            };
            let (term, source) = match (inner.op, &inner.operands[..]) {
                (Op::Map(Function::Mul), &[a, b]) if a == b && is_difference(a, 2) => {
                    (Term::SquaredDifference, a)
                }
                (Op::Map(Function::Abs), &[a]) if is_difference(a, 1) => {
                    (Term::AbsoluteDifference, a)
                }
                (Op::Map(Function::Mul), _) => (Term::Product, operand),
                (Op::Map(Function::Add), _) => (Term::Sum, operand),
                _ => continue,
            };
            if uses[operand] == 1 && tile::fuses(reducer, term, inner.dtype) {
                self.nodes[id].op = Op::Reduce(reducer, term);
                self.nodes[id].operands = self.nodes[source].operands.clone();
            }
        }
        self.prune();
    }

    /// Turns a lone reduction that is shaped like a matrix product into an [`Op::Outer`].
    ///
    /// The reduced axis then belongs to that operation, and what is left is elementwise.
    pub fn fuse_outer(&mut self) {
        let (reduced, variation, uses) = (self.reduced_axes(), self.variation(), self.uses());
        let mut reductions = (0..self.nodes.len()).filter(|&id| self.nodes[id].is_reduction());
        let (Some(id), None, 1) = (reductions.next(), reductions.next(), reduced.count_ones())
        else {
            return;
        };
        let (Op::Reduce(reducer, term), &[a, b]) =
            (self.nodes[id].op, &self.nodes[id].operands[..])
        else {
            return;
        };
        let axis = reduced.trailing_zeros() as usize;
        let is_panel = |this: usize, other: usize| {
            let long = self.axes_where(|axis| self.axes[axis].extent >= tile::OUTER_ROWS);
            let own = variation[this] & !variation[other] & !reduced & long;
            matches!(self.nodes[this].op, Op::Load(_)) && uses[this] == 1 && own != 0
        };
        let is_alone =
            (0..self.nodes.len()).all(|n| n == a || n == b || variation[n] & reduced == 0);
        if !(is_panel(a, b) && is_panel(b, a) && is_alone && self.axes[axis].extent <= MOST_DEPTH) {
            return;
        }
        self.depth = self.axes[axis].extent;
        self.nodes[id].op = Op::Outer(reducer, term);
        for panel in [a, b] {
            let node = &mut self.nodes[panel];
            node.depth_stride = Some(node.access.strides[axis]);
        }
        self.drop_axis(axis);
    }

    fn drop_axis(&mut self, dropped: usize) {
        let rest: Vec<usize> = (0..self.axes.len())
            .filter(|&axis| axis != dropped)
            .collect();
        self.select_axes(&rest);
    }

    /// Keeps the axes listed, in that order.
    pub fn select_axes(&mut self, order: &[usize]) {
        self.axes = order.iter().map(|&axis| self.axes[axis]).collect();
        for Node { access, .. } in &mut self.nodes {
            if !access.strides.is_empty() {
                access.strides = order.iter().map(|&axis| access.strides[axis]).collect();
            }
        }
    }

    /// Merges each pair of axes that every access walks as one.
    pub fn merge_axes(&mut self) {
        while let Some((inner, outer)) = self.mergeable_pair() {
            self.axes[inner].extent *= self.axes[outer].extent;
            self.drop_axis(outer);
        }
    }

    fn mergeable_pair(&self) -> Option<(usize, usize)> {
        let count = self.axes.len();
        let mut pairs = (0..count * count).map(|pair| (pair / count, pair % count));
        pairs.find(|&(inner, outer)| {
            let continues = |node: &Node| {
                let strides = &node.access.strides;
                strides.is_empty()
                    || strides[inner] as i128 * self.axes[inner].extent as i128
                        == strides[outer] as i128
            };
            inner != outer
                && self.axes[inner].reduced == self.axes[outer].reduced
                && self.nodes.iter().all(continues)
        })
    }
}

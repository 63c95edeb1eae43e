//! The last assign to each variable that a node is ordered after, by way of operands and control
//! edges. Runs, gradients and exports all go by this.
//!
//! Each node has a tree from variables to assigns. Trees share the branches that they have in
//! common, and two branches are joined only once, so many variables cost little more than one.

use std::sync::Arc;

use eingraph_ir::{Liveness, Op};
use foldhash::HashMap;

use super::Entry;

/// Knows nodes by their positions, in the order in which they were pushed.
#[derive(Default)]
pub(crate) struct Assigns {
    /// For each node, the assigns that it is or follows.
    trees: Vec<Tree>,
    branches: Vec<Branch>,
    /// The way to each variable that has been assigned: its bits from the lowest, up to the last 1.
    paths: HashMap<usize, usize>,
    joined: HashMap<[usize; 2], usize>,
}

/// A position in `branches`, unless it is empty.
type Tree = Option<usize>;

#[derive(Clone, Copy, Default, PartialEq)]
struct Branch {
    assign: Option<usize>,
    below: [Tree; 2],
}

impl Assigns {
    /// Adds a node that follows the `earlier` ones, and that may assign to a variable.
    pub(crate) fn push(&mut self, earlier: impl Iterator<Item = usize>, assigned: Option<usize>) {
        let mut tree = earlier.fold(None, |tree, node| self.join(tree, self.trees[node]));
        if let Some(variable) = assigned {
            let unused = self.paths.len() + 1;
            let path = *self.paths.entry(variable).or_insert(unused);
            tree = self.with(tree, path, self.trees.len());
        }
        self.trees.push(tree);
    }

    /// Adds those of a graph's nodes that it lacks. A variable follows nothing, since its
    /// initialiser is no part of a run.
    pub(crate) fn catch_up(&mut self, entries: &[Arc<Entry>]) {
        let mut liveness = Liveness::default();
        for entry in entries.get(self.trees.len()..).unwrap_or_default() {
            // A call's result follows only the arguments that it needs.
            if let Some(call) = entry.node.inputs.first().map(|id| &entries[id.0])
                && self.trees[call.id.0].is_some()
                && let Some(arguments) = liveness.arguments(&entry.node, &call.node)
            {
                let earlier = arguments.iter().chain(&call.control).chain(&entry.control);
                self.push(earlier.map(|id| id.0), None);
                continue;
            }
            let earlier = entry.node.inputs.iter().chain(&entry.control);
            let earlier = earlier.filter(|_| !entry.is_variable()).map(|id| id.0);
            let is_assign = matches!(entry.node.op, Op::Assign);
            self.push(earlier, is_assign.then(|| entry.node.inputs[0].0));
        }
    }

    /// Forgets the nodes from `len` on.
    pub(super) fn truncate(&mut self, len: usize) {
        self.trees.truncate(len);
    }

    /// The last assign to `variable` that one of `nodes` is or follows.
    pub(crate) fn last(
        &self,
        variable: usize,
        nodes: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        let path = *self.paths.get(&variable)?;
        let find = |node: usize| {
            let mut branch = self.branches[self.trees[node]?];
            for bit in 0..path.ilog2() {
                branch = self.branches[branch.below[path >> bit & 1]?];
            }
            branch.assign
        };
        nodes.filter_map(find).max()
    }

    /// `tree` with `assign` at the end of `path`.
    fn with(&mut self, tree: Tree, path: usize, assign: usize) -> Tree {
        let mut branch = tree.map_or_else(Branch::default, |tree| self.branches[tree]);
        match path {
            1 => branch.assign = Some(assign),
            _ => branch.below[path & 1] = self.with(branch.below[path & 1], path >> 1, assign),
        }
        self.branches.push(branch);
        Some(self.branches.len() - 1)
    }

    /// The later assign of the two for each variable.
    fn join(&mut self, left: Tree, right: Tree) -> Tree {
        let pair = match (left, right) {
            (Some(left), Some(right)) if left != right => [left.max(right), left.min(right)],
            _ => return left.or(right),
        };
        if let Some(&known) = self.joined.get(&pair) {
            return Some(known);
        }
        let [a, b] = pair.map(|tree| self.branches[tree]);
        let branch = Branch {
            assign: a.assign.max(b.assign),
            below: [0, 1].map(|side| self.join(a.below[side], b.below[side])),
        };
        let same = pair.into_iter().find(|&tree| self.branches[tree] == branch);
        let tree = same.unwrap_or_else(|| {
            self.branches.push(branch);
            self.branches.len() - 1
        });
        self.joined.insert(pair, tree);
        Some(tree)
    }
}

#[cfg(test)]
mod tests {
    use super::Assigns;

    #[test]
    fn trees_agree_with_a_table_for_each_node() {
        const VARIABLES: usize = 37;
        let (mut random, mut assigns) = (fastrand::Rng::with_seed(1), Assigns::default());
        let mut tables: Vec<[Option<usize>; VARIABLES]> = Vec::new();
        for node in 0..600_usize {
            let count = random.usize(..4).min(node);
            let earlier = (0..count).map(|_| random.usize(node.saturating_sub(50)..node));
            let earlier: Vec<usize> = earlier.collect();
            let mut table = std::array::from_fn(|variable| {
                let expected = earlier.iter().filter_map(|&x| tables[x][variable]).max();
                assert_eq!(assigns.last(variable, earlier.iter().copied()), expected);
                expected
            });
            let assigned = random.bool().then(|| random.usize(..VARIABLES));
            assigned.inspect(|&variable| table[variable] = Some(node));
            assigns.push(earlier.into_iter(), assigned);
            tables.push(table);
        }
    }

    /// Two steps of training, with a group after each.
    #[test]
    fn the_work_grows_little_faster_than_the_variables() {
        let work = |variables: usize| {
            let mut assigns = Assigns::default();
            let mut group = None;
            for _ in 0..2 {
                let first = assigns.trees.len();
                (0..variables).for_each(|variable| assigns.push(group.into_iter(), Some(variable)));
                assigns.push(first..first + variables, None);
                group = Some(first + variables);
            }
            assigns.branches.len() + assigns.joined.len()
        };
        assert!(work(5000) < 20 * work(500));
    }
}

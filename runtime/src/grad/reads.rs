//! Which value of a variable a place in the graph sees: that of the last assign that it is ordered
//! after, or else the one at the start of the run. A run refuses assigns that have no order.

use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::sync::Arc;

use eingraph_ir::{NodeId, Op, RuleError};

use super::Built;
use crate::graph::Entry;

/// A search back from some nodes, last node first. The reads of one scope all continue the same.
#[derive(Default)]
pub(super) struct Assigns {
    start: Vec<NodeId>,
    frontier: BinaryHeap<NodeId>,
    /// The last assign to each variable that has been met.
    found: HashMap<NodeId, NodeId>,
}

impl Assigns {
    /// The node that has the value of `x` once `awaited` have run: an assign, or `x` itself.
    pub(super) fn value(&mut self, graph: &[Arc<Entry>], x: NodeId, awaited: &[NodeId]) -> NodeId {
        if !graph[x.0].is_variable() {
            return x;
        }
        if self.start != awaited {
            *self = Self {
                start: awaited.to_vec(),
                frontier: awaited.iter().copied().collect(),
                found: HashMap::new(),
            };
        }
        while !self.found.contains_key(&x)
            && let Some(&id) = self.frontier.peek().filter(|&&id| id > x)
        {
            while self.frontier.peek() == Some(&id) {
                self.frontier.pop();
            }
            let entry = &graph[id.0];
            if entry.node.op == Op::Assign {
                self.found.entry(entry.node.inputs[0]).or_insert(id);
            }
            if !entry.is_variable() {
                (self.frontier).extend(entry.node.inputs.iter().chain(&entry.control));
            }
        }
        self.found.get(&x).copied().unwrap_or(x)
    }

    /// The node with the value that `assign` replaces.
    pub(super) fn before(&mut self, graph: &[Arc<Entry>], assign: NodeId) -> NodeId {
        let Entry { node, control, .. } = &*graph[assign.0];
        self.value(
            graph,
            node.inputs[0],
            &[&node.inputs[1..], control].concat(),
        )
    }
}

/// In a loop that waits for an assign, the variable can only stand for the assigned value. So a
/// gradient that is taken there cannot pass through nodes `outside` the loop that name it.
pub(super) fn check_outside_loop(
    graph: &[Arc<Entry>],
    outside: BTreeSet<NodeId>,
    awaited: &[NodeId],
) -> Built<()> {
    let mut assigns = Assigns::default();
    for user in outside.into_iter().map(|id| &graph[id.0]) {
        let mut inputs = user.node.inputs.iter();
        if let Some(variable) = inputs.find(|&&x| assigns.value(graph, x, awaited) != x) {
            let message = format!(
                "a gradient in a loop that waits for an assign to `{}` cannot pass through `{}`, which uses that variable outside the loop",
                graph[variable.0].name, user.name
            );
            return Err(RuleError::new(message).help("compute it inside the loop"));
        }
    }
    Ok(())
}

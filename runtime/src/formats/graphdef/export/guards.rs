//! Keeps TensorFlow, which computes both sides of a select, from failing for what an `if` guards.
//!
//! An op that may fault and is read only through such sides gets harmless operands wherever it would
//! fail, chosen or not.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use eingraph_ir::{Body, Function, Node, NodeId, Op};

/// How many ops may stand between a select and the scatter that adds its result.
const MAX_DISTANCE: usize = 4;

#[derive(Default)]
pub(super) struct Guards {
    /// For each body, whether each node is guarded from within it.
    nodes: HashMap<*const Body, Rc<[bool]>>,
    /// The bodies that some guarded node runs.
    bodies: HashSet<*const Body>,
}

impl Guards {
    /// Whether each of a graph's `nodes` is guarded.
    pub(super) fn of_graph(&mut self, nodes: &[&Node]) -> Rc<[bool]> {
        let mut is_read = vec![false; nodes.len()];
        (nodes.iter().flat_map(|node| &node.inputs)).for_each(|input| is_read[input.0] = true);
        self.search(nodes, is_read)
    }

    /// The same for a body in the graph that [`of_graph`](Self::of_graph) has seen.
    pub(super) fn of_body(&mut self, body: &Body) -> Rc<[bool]> {
        match self.bodies.contains(&std::ptr::from_ref(body)) {
            true => vec![true; body.nodes().len()].into(),
            false => self.within(body),
        }
    }

    fn within(&mut self, body: &Body) -> Rc<[bool]> {
        if let Some(known) = self.nodes.get(&std::ptr::from_ref(body)) {
            return Rc::clone(known);
        }
        let mut is_guarded = vec![true; body.nodes().len()];
        (body.results().iter()).for_each(|result| is_guarded[result.0] = false);
        let nodes = Vec::from_iter(body.nodes().iter().map(|(_, node)| node));
        let is_guarded = self.search(&nodes, is_guarded);
        self.nodes.insert(body, Rc::clone(&is_guarded));
        is_guarded
    }

    /// Starts with all nodes taken for guarded but the results.
    fn search(&mut self, nodes: &[&Node], mut is_guarded: Vec<bool>) -> Rc<[bool]> {
        for (id, node) in nodes.iter().enumerate().rev() {
            if is_guarded[id] {
                node.op.bodies().for_each(|body| self.guard_all(body));
                continue;
            }
            let bodies = Vec::from_iter(node.op.bodies().map(|body| self.within(body)));
            let is_chosen = |position: usize| match node.op {
                Op::Map(Function::Select | Function::And | Function::Or) => position > 0,
                Op::Call(_) => bodies[0][position],
                Op::Loop { .. } => bodies[0][position + 1],
                Op::Branch { .. } => position > 0 && bodies.iter().any(|side| side[position - 1]),
                _ => false,
            };
            for (position, input) in node.inputs.iter().enumerate() {
                is_guarded[input.0] &= is_chosen(position);
            }
        }
        is_guarded.into()
    }

    fn guard_all(&mut self, body: &Body) {
        if self.bodies.insert(body) {
            let inner = body.nodes().iter().flat_map(|(_, node)| node.op.bodies());
            inner.for_each(|inner| self.guard_all(inner));
        }
    }
}

/// Whether node `id` is a select, or only moves or scales one, so that its zeros may be chosen ones.
pub(super) fn follows_select<'a>(node: &dyn Fn(NodeId) -> &'a Node, id: NodeId) -> bool {
    let mut level = vec![node(id)];
    for _ in 0..=MAX_DISTANCE {
        if level.iter().any(|own| own.op == Op::Map(Function::Select)) {
            return true;
        }
        let keeps_zeros = |own: &&Node| {
            use Function::{Mul, Neg};
            matches!(
                own.op,
                Op::View { .. } | Op::Reshape(_) | Op::Ensure(_) | Op::Cast(_) | Op::Map(Mul | Neg)
            )
        };
        let inputs = level
            .into_iter()
            .filter(keeps_zeros)
            .flat_map(|own| &own.inputs);
        level = inputs.map(|&input| node(input)).collect();
    }
    false
}

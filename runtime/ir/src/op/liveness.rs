//! Which nodes of a function's body some of its results need.
//!
//! A call takes every argument, but means what its body would if it were written out. So a result
//! depends only on the operands that lead to it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Body, Node, NodeId, Op};

/// Remembers each body that it has searched, since calls share them.
#[derive(Debug, Default)]
pub struct Liveness {
    /// The body is kept, so that no other takes its address.
    known: HashMap<Query, (Arc<Body>, Arc<[bool]>)>,
}

/// The address of a body, and the positions of the results that are wanted.
type Query = (usize, Vec<usize>);

impl Liveness {
    /// Whether the results of `body` at the `wanted` positions need each of its inputs.
    pub fn inputs(&mut self, body: &Arc<Body>, wanted: &[usize]) -> Arc<[bool]> {
        let key = (Arc::as_ptr(body).addr(), wanted.to_vec());
        if let Some((_, inputs)) = self.known.get(&key) {
            return Arc::clone(inputs);
        }
        let nodes = self.nodes(body, wanted);
        let inputs: Arc<[bool]> = nodes[..body.inputs()].iter().map(Option::is_some).collect();
        self.known
            .insert(key, (Arc::clone(body), Arc::clone(&inputs)));
        inputs
    }

    /// If `node` is a result of `source`, and that is a call, the operands of the call that it needs.
    pub fn arguments(&mut self, node: &Node, source: &Node) -> Option<Vec<NodeId>> {
        let (Op::Result { position, .. }, Op::Call(callee)) = (&node.op, &source.op) else {
            return None;
        };
        let used = self.inputs(&callee.body, &[*position]);
        let operands = source.inputs.iter().zip(used.iter());
        Some(Vec::from_iter(
            operands.filter_map(|(&id, used)| used.then_some(id)),
        ))
    }

    /// For each node that those results need, the positions of its own results that they do.
    pub fn nodes(&mut self, body: &Body, wanted: &[usize]) -> Vec<Option<Vec<usize>>> {
        let mut needed: Vec<Option<Vec<usize>>> = vec![None; body.nodes().len()];
        for &position in wanted {
            needed[body.results()[position].0] = Some(Vec::new());
        }
        for (id, (_, node)) in body.nodes().iter().enumerate().rev() {
            let Some(results) = &needed[id] else {
                continue;
            };
            let used = match &node.op {
                Op::Call(callee) => Some(self.inputs(&callee.body, results)),
                _ => None,
            };
            for (operand, input) in node.inputs.iter().enumerate() {
                if used.as_ref().is_none_or(|used| used[operand]) {
                    let results = needed[input.0].get_or_insert_default();
                    if let Op::Result { position, .. } = node.op {
                        results.push(position);
                    }
                }
            }
        }
        needed
    }
}

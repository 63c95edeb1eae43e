//! Decides which calls are inlined, and writes bodies without those.
//!
//! All are, so that a function costs nothing at run time, unless that would make a very large
//! program. The largest functions then stay calls, which [`calls`](super::calls) plans once each.

use std::borrow::Cow;
use std::sync::Arc;

use eingraph_ir::limits::check_nodes;
use eingraph_ir::{Body, Callee, Derivative, Node, NodeId, Op, RuleError};
use foldhash::{HashMap, HashSet};

/// The nodes that inlining may add to those that are stored. Planning this many takes about a second.
const MAX_GROWTH: usize = 1 << 18;

/// The sizes up to which functions are inlined, tried in turn. Beside a few dozen nodes, the cost of
/// a call and of the fusion that it prevents is small.
const CUTOFFS: [usize; 5] = [usize::MAX, 1024, 256, 64, 16];

type Named = (Arc<str>, Node);

#[derive(Default)]
pub(super) struct Inliner {
    has_calls: bool,
    /// The addresses of the bodies that are not inlined.
    out_of_line: HashSet<*const Body>,
}

/// The size of a program in which functions are inlined up to a cutoff.
struct Measure {
    cutoff: usize,
    /// That of each function, with the calls in it that are inlined.
    sizes: HashMap<*const Body, usize>,
}

impl Inliner {
    pub(super) fn new<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Self {
        let nodes = nodes.filter(|node| node.op.bodies().next().is_some());
        let measured = |cutoff: usize| {
            let sizes = HashMap::default();
            let mut measure = Measure { cutoff, sizes };
            let own = measure.nodes(&mut nodes.clone());
            let apart = measure.sizes.values().filter(|&&size| size > cutoff);
            (apart.copied().fold(own, usize::saturating_add), measure)
        };
        let (stored, least) = measured(0);
        if least.sizes.is_empty() {
            return Self::default();
        }
        let mut tried = CUTOFFS.into_iter().map(measured);
        let fitting = tried.find(|(size, _)| *size <= stored + MAX_GROWTH);
        let Measure { cutoff, sizes } = fitting.map_or(least, |(_, measure)| measure);
        let apart = sizes.into_iter().filter(|&(_, size)| size > cutoff);
        Self {
            has_calls: true,
            out_of_line: apart.map(|(body, _)| body).collect(),
        }
    }

    pub(super) fn is_out_of_line(&self, callee: &Callee) -> bool {
        self.out_of_line.contains(&Arc::as_ptr(&callee.body))
    }

    /// A loop or a branch with the calls in its bodies written out, and any other node as it is.
    pub(super) fn inside<'a>(&self, node: &'a Node) -> Result<Cow<'a, Node>, RuleError> {
        match self.has_calls && matches!(node.op, Op::Loop { .. } | Op::Branch { .. }) {
            true => (self.node(node, node.inputs.clone(), "")).map(Cow::Owned),
            false => Ok(Cow::Borrowed(node)),
        }
    }

    /// `body` with its calls written out, and `prefix` before each name.
    pub(super) fn flatten(&self, body: &Body, prefix: &str) -> Result<Body, RuleError> {
        let inputs = body.nodes()[..body.inputs()].iter();
        let inputs = inputs.map(|(name, node)| (prefixed(prefix, name), node.clone()));
        let mut nodes: Vec<Named> = inputs.collect();
        let inputs = (0..nodes.len()).map(NodeId).collect();
        let results = self.append(&mut nodes, body, prefix, inputs)?;
        Body::new(nodes, results)
    }

    /// Adds the nodes of `body`, whose inputs are `ids`, and gives its results.
    fn append(
        &self,
        nodes: &mut Vec<Named>,
        body: &Body,
        prefix: &str,
        mut ids: Vec<NodeId>,
    ) -> Result<Vec<NodeId>, RuleError> {
        let mut inlined: HashMap<NodeId, Vec<NodeId>> = HashMap::default();
        for (name, node) in &body.nodes()[body.inputs()..] {
            if let Op::Result { position, .. } = node.op
                && let Some(results) = inlined.get(&node.inputs[0])
            {
                ids.push(results[position]);
                continue;
            }
            let (own, name) = (NodeId(ids.len()), prefixed(prefix, name));
            let operands = node.inputs.iter().map(|input| ids[input.0]).collect();
            match &node.op {
                Op::Call(callee) if self.vanishes(callee, node) => {
                    let results = self.append(nodes, &callee.body, scope_of(&name), operands)?;
                    inlined.insert(own, results);
                    // Only its results refer to it.
                    ids.push(own);
                }
                _ => {
                    ids.push(NodeId(nodes.len()));
                    check_nodes(nodes.len(), &name)?;
                    nodes.push((name, self.node(node, operands, prefix)?));
                }
            }
        }
        Ok(body.results().iter().map(|id| ids[id.0]).collect())
    }

    /// Whether nothing need be left of a call but its body.
    fn vanishes(&self, callee: &Callee, call: &Node) -> bool {
        !self.is_out_of_line(callee)
            && !matches!(callee.derivative, Derivative::Recompute)
            && call.conditions.is_empty()
    }

    fn node(&self, node: &Node, inputs: Vec<NodeId>, prefix: &str) -> Result<Node, RuleError> {
        let mut op = node.op.clone();
        for body in op.own_bodies_mut() {
            *body = Arc::new(self.flatten(body, prefix)?);
        }
        Ok(Node {
            op,
            inputs,
            ty: node.ty.clone(),
            conditions: node.conditions.clone(),
        })
    }
}

impl Measure {
    fn nodes(&mut self, nodes: &mut dyn Iterator<Item = &Node>) -> usize {
        nodes.fold(0, |total, node| total.saturating_add(self.node(node)))
    }

    fn body(&mut self, body: &Body) -> usize {
        self.nodes(&mut body.nodes()[body.inputs()..].iter().map(|(_, node)| node))
    }

    fn node(&mut self, node: &Node) -> usize {
        let Op::Call(callee) = &node.op else {
            let bodies = node.op.bodies().map(|body| self.body(body));
            return bodies.fold(1, usize::saturating_add);
        };
        let key = Arc::as_ptr(&callee.body);
        let known = self.sizes.get(&key).copied();
        // The 1 is for the time that even an empty body takes.
        let size = known.unwrap_or_else(|| self.body(&callee.body).saturating_add(1));
        self.sizes.insert(key, size);
        if size > self.cutoff { 1 } else { size }
    }
}

/// What the names in a call's body start with: that of the call, up to its last `/`.
pub(super) fn scope_of(call: &str) -> &str {
    &call[..call.rfind('/').map_or(0, |slash| slash + 1)]
}

fn prefixed(prefix: &str, name: &Arc<str>) -> Arc<str> {
    match prefix {
        "" => Arc::clone(name),
        _ => [prefix, name].concat().into(),
    }
}

//! Tracing: a closure adds nodes to the graph, which are then taken out again to make a [`Body`].

use std::sync::Arc;

use eingraph_ir::limits::{check_body_depth, check_branch_depth, check_loop_depth};
use eingraph_ir::{Body, Node, NodeId, Op, Type};
use foldhash::HashMap;

use super::{AnyTensor, Entry, Graph, Store};
use crate::error::{Error, Result};
use crate::place::Place;

/// What a body is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Loop,
    Branch,
    Call,
}

/// Takes a body's own inputs, and gives its results.
pub(crate) type Build<'a> = dyn FnMut(&[AnyTensor]) -> Result<Vec<AnyTensor>> + 'a;

/// Nodes that are no longer in the graph. An id below `start` is that of a node which still is.
pub(crate) struct Trace {
    start: usize,
    /// How many of the nodes are the body's own inputs.
    inputs: usize,
    /// Each has the id `start` plus its position. Those that only ordered others are `None`.
    nodes: Vec<Option<(Arc<str>, Node)>>,
    pub(crate) results: Vec<NodeId>,
    /// For each variable that a branch's side assigns, the node with its last value.
    pub(super) assigns: Vec<(NodeId, NodeId)>,
    /// The nodes of the graph that a branch's side waits for.
    pub(super) awaited: Vec<NodeId>,
}

/// The nodes of the graph that bodies use, in the order of the inputs that stand for them.
#[derive(Default)]
pub(crate) struct Captures {
    pub(crate) ids: Vec<NodeId>,
    positions: HashMap<NodeId, usize>,
}

impl Graph {
    /// Calls `build` on new `inputs`, and leaves the graph as it was.
    pub(crate) fn trace(
        &self,
        owner: Owner,
        inputs: Vec<(&str, Type)>,
        build: &mut Build<'_>,
    ) -> Result<Trace> {
        let mut depth = self.scope().depth;
        depth.bodies += 1;
        depth.loops += usize::from(owner == Owner::Loop);
        depth.branches += usize::from(owner == Owner::Branch);
        check_loop_depth(depth.loops).map_err(Error::rule)?;
        check_branch_depth(depth.branches).map_err(Error::rule)?;
        check_body_depth(depth.bodies).map_err(Error::rule)?;
        let (awaited, place) = (self.awaited(), self.scope().place);
        self.tentatively(|| {
            let _open = self.open_body(depth);
            let start = self.version();
            let input =
                |(name, ty)| self.source(Some(name), |builder| builder.apply(Op::Input(ty), &[]));
            let inputs = inputs.into_iter().map(input).collect::<Result<Vec<_>>>()?;
            let results = self.ids(&build(&inputs)?)?;
            let store = self.read();
            let entries = &store.entries()[start..];
            owner.check(&entries[inputs.len()..], place)?;
            let mut trace = Trace {
                start,
                inputs: inputs.len(),
                nodes: Vec::with_capacity(entries.len()),
                results,
                assigns: Vec::new(),
                awaited: Vec::new(),
            };
            (entries.iter()).try_for_each(|entry| trace.push(&store, entry, &awaited))?;
            Ok(trace)
        })
    }

    /// The body of `trace`, whose inputs are its own and then one for each of the `captures`.
    pub(crate) fn body(&self, trace: Trace, captures: &Captures) -> Result<Arc<Body>> {
        let (start, store) = (trace.start, self.read());
        let mut own = trace.nodes.into_iter();
        let mut nodes: Vec<_> = own.by_ref().take(trace.inputs).flatten().collect();
        nodes.extend(captures.ids.iter().map(|&id| {
            let Entry { name, node, .. } = &**store.entry(id);
            (
                Arc::clone(name),
                unconditional(Op::Input(node.ty.clone()), Vec::new(), &node.ty),
            )
        }));
        let mut positions = Vec::from_iter(0..trace.inputs);
        let renumber = |id: &mut NodeId, positions: &[usize]| match id.0.checked_sub(start) {
            Some(own) => id.0 = positions[own],
            None => id.0 = trace.inputs + captures.positions[id],
        };
        for named in own {
            positions.push(nodes.len());
            if let Some((name, mut node)) = named {
                node.inputs
                    .iter_mut()
                    .for_each(|id| renumber(id, &positions));
                nodes.push((name, node));
            }
        }
        let mut results = trace.results;
        results.iter_mut().for_each(|id| renumber(id, &positions));
        Body::new(nodes, results).map(Arc::new).map_err(Error::rule)
    }
}

impl Owner {
    /// Refuses what such a body cannot hold.
    fn check(self, entries: &[Arc<Entry>], whole: Place) -> Result<()> {
        let (owner, help) = match self {
            Self::Loop => ("loop", "carry the value, and move this out of the loop"),
            Self::Branch => ("branch", "make it outside the branch"),
            Self::Call => ("call", "make it outside the call"),
        };
        let may_order = self == Self::Branch;
        for Entry { name, node, .. } in entries.iter().map(|entry| &**entry) {
            let is_refused = match node.op {
                Op::Input(_) | Op::Variable(_) | Op::IsSet => true,
                Op::Read | Op::Assign | Op::Group => !may_order,
                _ => false,
            };
            if is_refused {
                let op = node.op.name();
                let message = format!("a {owner} cannot hold the {op} `{name}`\nhelp: {help}");
                return Err(Error::invalid(message));
            }
        }
        if let Some(entry) = (entries.iter()).find(|entry| !may_order && !entry.control.is_empty())
        {
            return Err(Error::invalid(format!(
                "a {owner} cannot hold `{}`, which has a control dependency\nhelp: put the dependency around the {owner}",
                entry.name
            )));
        }
        let Some(entry) = entries.iter().rfind(|entry| entry.place != whole) else {
            return Ok(());
        };
        let or = match self {
            Self::Loop => {
                ", or unroll the loop: in the builder with a Rust `for`, and in a block with an `on` in its body"
            }
            Self::Branch | Self::Call => "",
        };
        Err(Error::invalid(format!(
            "a {owner} runs as a whole at one place, but it is `on({whole})` and its `{}` is `on({})`\n\
             help: put the place around the {owner}{or}",
            entry.name, entry.place
        )))
    }
}

impl Trace {
    /// Takes the next node, without its state: a read or an assign becomes the value that it has.
    /// The body as a whole waits for `around`.
    fn push(&mut self, store: &Store, entry: &Entry, around: &[NodeId]) -> Result<()> {
        let (node, is_outside) = (&entry.node, |id: &&NodeId| id.0 < self.start);
        self.awaited.extend(entry.control.iter().filter(is_outside));
        let same = |value| unconditional(Op::Ensure(node.ty.shape.clone()), vec![value], &node.ty);
        let pure = match (&node.op, &node.inputs[..]) {
            (Op::Group, _) => None,
            (Op::Read, &[variable]) => {
                let awaited = [&entry.control, around].concat();
                Some(same(store.value_after(variable, &awaited)))
            }
            (Op::Assign, &[variable, value]) => {
                self.assign(store, entry, variable)?;
                let conditions = node.conditions.clone();
                Some(Node {
                    conditions,
                    ..same(value)
                })
            }
            _ => Some(node.clone()),
        };
        self.nodes
            .push(pure.map(|node| (Arc::clone(&entry.name), node)));
        Ok(())
    }

    fn assign(&mut self, store: &Store, entry: &Entry, variable: NodeId) -> Result<()> {
        let Some((_, last)) = self
            .assigns
            .iter_mut()
            .find(|(other, _)| *other == variable)
        else {
            self.assigns.push((variable, entry.id));
            return Ok(());
        };
        let earlier = [&entry.node.inputs[..], &entry.control].concat();
        if store.value_after(variable, &earlier) != *last {
            let name = |id: NodeId| store.entry(id).name.to_string();
            return Err(Error::UnorderedAssigns {
                variable: name(variable),
                assigns: [*last, entry.id].map(name),
            });
        }
        *last = entry.id;
        Ok(())
    }

    /// Adds to `captures` the nodes of the graph that it uses.
    pub(crate) fn capture(&self, captures: &mut Captures) {
        let operands = self
            .nodes
            .iter()
            .flatten()
            .flat_map(|(_, node)| &node.inputs);
        for &id in operands.chain(&self.results).filter(|id| id.0 < self.start) {
            captures.positions.entry(id).or_insert_with(|| {
                captures.ids.push(id);
                captures.ids.len() - 1
            });
        }
    }
}

fn unconditional(op: Op, inputs: Vec<NodeId>, ty: &Type) -> Node {
    Node {
        op,
        inputs,
        ty: ty.clone(),
        conditions: Vec::new(),
    }
}

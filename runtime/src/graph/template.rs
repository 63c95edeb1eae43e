//! A function's checked nodes, kept so that each further call can add them at once.
//!
//! Long runs of them are stored as the bodies of calls, which every copy shares. A call stands for
//! one operation, so a run ends wherever the nodes differ in a way that a body cannot show.

use std::sync::Arc;

use eingraph_ir::{Body, Callee, Derivative, Node, NodeId, Nodes, Op, RuleError, Type};

use super::scope::OpenScope;
use super::{AnyTensor, Entry, Graph, RESULT};
use crate::error::{Error, Result};
use crate::place::Place;

/// A run of up to this many nodes, with those that it calls, is copied. Its nodes then have names in
/// the graph, for little more room than a call takes with its results.
const MAX_COPIED: usize = 32;

/// Nodes whose ids count the inputs first.
pub(crate) struct Template {
    inputs: Vec<Item>,
    items: Vec<Item>,
    results: Vec<NodeId>,
}

#[derive(Clone)]
struct Item {
    /// It starts from the scope of the call.
    name: Arc<str>,
    node: Node,
    place: Place,
    is_derived: bool,
}

impl Graph {
    /// Where new nodes go.
    pub(crate) fn place(&self) -> Place {
        self.scope().place
    }

    /// A graph in which to trace a function, with only its inputs. New nodes have the place that
    /// they would have in this one, until the scope is dropped.
    pub(crate) fn scratch(
        &self,
        inputs: Vec<(String, Type)>,
    ) -> Result<(Self, Vec<AnyTensor>, OpenScope)> {
        let graph = Self::new();
        let scope = graph.open_place(self.place());
        let input = |(name, ty): (String, Type)| {
            graph.source(Some(&name), |builder| builder.apply(Op::Input(ty), &[]))
        };
        let inputs = inputs.into_iter().map(input).collect::<Result<_>>()?;
        Ok((graph, inputs, scope))
    }
}

impl Template {
    /// All of a [scratch](Graph::scratch) graph that began with this many inputs. Each node loses the
    /// first scope of its name, which is the function's.
    pub(crate) fn new(graph: &Graph, inputs: usize, results: &[AnyTensor]) -> Result<Self> {
        let results = graph.ids(&results)?;
        let entries = graph.entries();
        if let Some(entry) = entries.iter().find(|entry| !entry.control.is_empty()) {
            let name = &entry.name;
            let message = format!("a call cannot hold `{name}`, which has a control dependency");
            return Err(Error::invalid(message));
        }
        let unscoped = |name: &str| name.split_once('/').map_or(name, |(_, rest)| rest).into();
        let item = |entry: &Arc<Entry>| Item {
            name: unscoped(&entry.name),
            node: renamed(entry.node.clone(), &unscoped),
            place: entry.place,
            is_derived: entry.is_derived,
        };
        Ok(Self {
            inputs: entries[..inputs].iter().map(item).collect(),
            items: entries[inputs..].iter().map(item).collect(),
            results,
        })
    }

    /// How many nodes a call adds.
    pub(crate) fn weight(&self) -> usize {
        self.items.iter().map(|item| item.node.weight()).sum()
    }

    /// All of it as one body, for a call of `name` at `place`.
    pub(crate) fn body(&self, name: &str, place: Place) -> Result<Arc<Body>> {
        let is_elsewhere = |item: &&Item| item.place != place && !item.is_derived;
        if let Some(item) = self.items.iter().find(is_elsewhere) {
            return Err(Error::invalid(format!(
                "`{name}` runs as a whole at one place, but it is `on({place})` and its `{}` is `on({})`\n\
                 help: put the place around the call",
                item.name, item.place
            )));
        }
        let all = self.inputs.iter().chain(&self.items);
        let nodes = all.map(|item| (Arc::clone(&item.name), item.node.clone()));
        let body = Body::new(nodes.collect(), self.results.clone());
        body.map(Arc::new).map_err(Error::rule)
    }

    /// One call of `callee`, whose body is this template's, in its stead.
    pub(crate) fn into_call(self, callee: Callee, place: Place) -> Result<Self> {
        let mut call = Self {
            inputs: self.inputs,
            items: Vec::new(),
            results: Vec::new(),
        };
        let operands = Vec::from_iter((0..call.inputs.len()).map(NodeId));
        call.results = (call.call(callee, operands, place, false)).map_err(Error::rule)?;
        Ok(call)
    }

    /// The same, with each long run of nodes as a call of `name`.
    pub(crate) fn outlined(self, name: &Arc<str>) -> Result<Self> {
        let runs = self.runs();
        // The end of the last run that uses each node. A result is used after them all.
        let mut used_until = vec![0; self.inputs.len() + self.items.len()];
        for run in &runs {
            let operands = run.clone().flat_map(|id| &self.item(id).node.inputs);
            operands.for_each(|operand| used_until[operand.0] = run.end);
        }
        (self.results.iter()).for_each(|result| used_until[result.0] = usize::MAX);

        let mut new = Self {
            inputs: self.inputs.clone(),
            items: Vec::new(),
            results: Vec::new(),
        };
        let mut ids = Vec::from_iter((0..used_until.len()).map(NodeId));
        for run in runs {
            let items = &self.items[run.start - self.inputs.len()..][..run.len()];
            let exports = Vec::from_iter(run.clone().filter(|&id| used_until[id] > run.end));
            let has_value = |id: usize| self.item(id).node.op.has_value();
            let imports = || {
                let operands = items.iter().flat_map(|item| &item.node.inputs);
                operands.map(|id| id.0).filter(|&id| id < run.start)
            };
            let is_whole = imports().chain(exports.iter().copied()).all(has_value);
            if !is_whole || !is_long(items, exports.len()) {
                for (id, mut item) in run.zip(items.iter().cloned()) {
                    (item.node.inputs.iter_mut()).for_each(|input| *input = ids[input.0]);
                    ids[id] = new.push(item);
                }
                continue;
            }
            // Nothing could reach a call without results.
            if exports.is_empty() {
                continue;
            }
            let mut imports = Vec::from_iter(imports());
            eingraph_ir::sort_by(&mut imports, &Ord::cmp);
            imports.dedup();
            let callee = Callee {
                name: Arc::clone(name),
                body: Arc::new((self.cut(&imports, run, &exports)).map_err(Error::rule)?),
                derivative: Derivative::OfBody,
            };
            let operands = imports.iter().map(|&id| ids[id]).collect();
            let results = new.call(callee, operands, items[0].place, items[0].is_derived);
            for (id, result) in exports.into_iter().zip(results.map_err(Error::rule)?) {
                ids[id] = result;
            }
        }
        new.results = self.results.iter().map(|result| ids[result.0]).collect();
        Ok(new)
    }

    /// The ids in runs. A call has one place, and is the user's or a gradient's as a whole. Nor does
    /// one of its results depend on another, as a gradient by that one or a feed of it would need.
    fn runs(&self) -> Vec<std::ops::Range<usize>> {
        let first = self.inputs.len();
        let mut is_result = vec![false; first + self.items.len()];
        (self.results.iter()).for_each(|result| is_result[result.0] = true);
        let mut runs: Vec<std::ops::Range<usize>> = Vec::new();
        for (id, item) in (first..).zip(&self.items) {
            let goes_on = |run: &&mut std::ops::Range<usize>| {
                let head = self.item(run.start);
                let is_own_result = |input: &NodeId| input.0 >= run.start && is_result[input.0];
                (head.place, head.is_derived) == (item.place, item.is_derived)
                    && !item.node.inputs.iter().any(is_own_result)
            };
            match runs.last_mut().filter(goes_on) {
                Some(run) => run.end = id + 1,
                None => runs.push(id..id + 1),
            }
        }
        runs
    }

    /// The body of a run, which uses the earlier nodes `imports`. Those are in order.
    fn cut(
        &self,
        imports: &[usize],
        run: std::ops::Range<usize>,
        exports: &[usize],
    ) -> Result<Body, RuleError> {
        let renumbered = |id: usize| {
            NodeId(match id.checked_sub(run.start) {
                Some(own) => imports.len() + own,
                None => imports.partition_point(|&import| import < id),
            })
        };
        let inputs = imports.iter().map(|&id| {
            let Item { name, node, .. } = self.item(id);
            let input = Node {
                op: Op::Input(node.ty.clone()),
                inputs: Vec::new(),
                ty: node.ty.clone(),
                conditions: Vec::new(),
            };
            (Arc::clone(name), input)
        });
        let own = run.clone().map(|id| {
            let Item { name, mut node, .. } = self.item(id).clone();
            (node.inputs.iter_mut()).for_each(|input| *input = renumbered(input.0));
            (name, node)
        });
        let results = exports.iter().map(|&id| renumbered(id)).collect();
        Body::new(inputs.chain(own).collect(), results)
    }

    /// Adds a call, and gives its results, which take the names that they have in the body.
    fn call(
        &mut self,
        callee: Callee,
        operands: Vec<NodeId>,
        place: Place,
        is_derived: bool,
    ) -> Result<Vec<NodeId>, RuleError> {
        let (body, first) = (Arc::clone(&callee.body), self.items.len());
        let op = Op::Call(Arc::new(callee));
        let results = eingraph_ir::Builder::new(self).apply_all(op, &operands)?;
        for (item, result) in self.items[first + 1..].iter_mut().zip(body.results()) {
            item.name = Arc::clone(&body.nodes()[result.0].0);
        }
        for item in &mut self.items[first..] {
            (item.place, item.is_derived) = (place, is_derived);
        }
        Ok(results)
    }

    fn item(&self, id: usize) -> &Item {
        match id.checked_sub(self.inputs.len()) {
            Some(position) => &self.items[position],
            None => &self.inputs[id],
        }
    }

    fn push(&mut self, item: Item) -> NodeId {
        self.items.push(item);
        NodeId(self.inputs.len() + self.items.len() - 1)
    }

    /// Adds the nodes to `graph` in its open scopes, for arguments of the types of the inputs.
    pub(crate) fn splice(&self, graph: &Graph, arguments: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
        let (prefix, is_in_body) = (graph.name_prefix(), graph.is_in_step());
        let results = graph.extend(|draft| {
            let arguments = arguments.iter().map(|argument| draft.id_of(argument));
            let (mut ids, around) = (arguments.collect::<Result<Vec<_>>>()?, draft.place());
            for item in &self.items {
                let mut node = renamed(item.node.clone(), &|name| [&prefix, name].concat().into());
                (node.inputs.iter_mut()).for_each(|input| *input = ids[input.0]);
                // In a body, the nodes of a gradient have no place of their own.
                draft.set_place(match is_in_body && item.is_derived {
                    true => around,
                    false => item.place,
                });
                let id = draft.push(node);
                draft.name_exactly(id, [&*prefix, &item.name].concat());
                if item.is_derived {
                    draft.mark_derived(id);
                }
                ids.push(id);
            }
            draft.set_place(around);
            // The scopes around a call hold for it even if it only returns an argument.
            let result = |result: &NodeId| {
                let id = draft.in_scopes(ids[result.0]);
                if id != ids[result.0] {
                    draft.name_exactly(id, format!("{prefix}{RESULT}"));
                }
                id
            };
            Ok(self.results.iter().map(result).collect::<Vec<_>>())
        })?;
        Ok(results.into_iter().map(|id| graph.handle(id)).collect())
    }
}

impl Nodes for Template {
    fn operand(&self, id: NodeId) -> eingraph_ir::Operand<'_> {
        let Item { name, node, .. } = self.item(id.0);
        eingraph_ir::Operand { name, ty: &node.ty }
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.push(Item {
            name: node.op.name().into(),
            node,
            place: Place::anywhere(),
            is_derived: false,
        })
    }
}

/// Whether a run is better stored as a call with this many results.
fn is_long(run: &[Item], results: usize) -> bool {
    let size = |item: &Item| match &item.node.op {
        // Such a call is there because its function is long.
        Op::Call(callee) if callee.derivative == Derivative::OfBody => MAX_COPIED,
        _ => item.node.weight(),
    };
    let weight: usize = run.iter().map(|item| item.node.weight()).sum();
    weight > 1 + results && run.iter().map(size).sum::<usize>() > MAX_COPIED
}

/// `node` with other names in the bodies of its loop or branch.
fn renamed(mut node: Node, rename: &dyn Fn(&str) -> Arc<str>) -> Node {
    (node.op.own_bodies_mut()).for_each(|body| *body = Arc::new(body.renamed(rename)));
    node
}

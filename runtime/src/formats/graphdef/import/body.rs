//! Rebuilding the body of one of our loops from the function whose nodes describe it.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;

use eingraph_ir::{Body, BodyNodes, Builder, NodeId, Op, RuleError};

use super::call::Built;
use super::library::Library;
use super::own::{add_checked, add_described};
use crate::formats::graphdef::description::{Description, Dimensions};
use crate::formats::graphdef::function::{next, plain_edge};
use crate::formats::graphdef::proto::{Edge, NodeDef};

/// The bodies that the nodes of one graph or body have so far, by the names of their functions.
#[derive(Clone, Default)]
pub(super) struct Bodies {
    by_name: HashMap<String, Arc<Body>>,
    /// The loops that results of the first form have added, by their operands and control inputs.
    loops: HashMap<[Vec<NodeId>; 2], Vec<(Op, NodeId)>>,
}

/// What reading a body needs besides its name.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) library: &'a Library<'a>,
    pub(super) dimensions: &'a Dimensions,
    /// How many loops are around this one.
    pub(super) nesting: usize,
}

impl Bodies {
    /// The body of a node that has one. Nodes that name one function share it.
    pub(super) fn of(
        &mut self,
        description: &Description<'_>,
        context: Context<'_>,
    ) -> Built<Option<Arc<Body>>> {
        let Some(name) = description.body else {
            return Ok(None);
        };
        if !self.by_name.contains_key(name) {
            self.by_name
                .insert(name.into(), Arc::new(read(name, context)?));
        }
        Ok(self.by_name.get(name).cloned())
    }

    /// The node for a loop that a result of the first form describes. Its results share one, which
    /// the first of them has `add` make.
    pub(super) fn shared_loop(
        &mut self,
        op: Op,
        edges: [Vec<NodeId>; 2],
        add: impl FnOnce(Op) -> Built,
    ) -> Built {
        let loops = self.loops.entry(edges).or_default();
        if let Some(&(_, id)) = loops.iter().find(|(other, _)| *other == op) {
            return Ok(id);
        }
        let id = add(op.clone())?;
        loops.push((op, id));
        Ok(id)
    }
}

/// The nodes of a body so far.
#[derive(Default)]
struct Steps<'a> {
    nodes: BodyNodes,
    /// By their names in the file.
    ids: HashMap<&'a str, NodeId>,
    bodies: Bodies,
}

fn read(name: &str, context: Context<'_>) -> Built<Body> {
    let function = context.library.open(name, context.nesting)?;
    let mut described = BTreeMap::new();
    for def in &function.node {
        if let Some(description) = Description::read(def).map_err(|error| in_body(def, error))? {
            described.insert(description.position, (def, description));
        }
    }
    let (mut steps, nesting) = (Steps::default(), context.nesting + 1);
    for (def, description) in described.values() {
        let body = steps
            .bodies
            .of(description, Context { nesting, ..context })?;
        let added = steps.add(def, description, body, context.dimensions);
        added.map_err(|error| in_body(def, error))?;
    }
    let results = (0..).map_while(|result| function.ret.get(&next(result)));
    let results = results.map(|edge| steps.id(Edge::parse(&plain_edge(edge)).node));
    let results = results.collect::<Built<_>>()?;
    Body::new(steps.nodes.0, results)
}

fn in_body(def: &NodeDef, error: RuleError) -> RuleError {
    RuleError::new(format!("in `{}` of its body: {error}", def.name))
}

impl<'a> Steps<'a> {
    fn id(&self, name: &str) -> Built {
        let missing = || RuleError::new(format!("the body uses `{name}` before it has that node"));
        self.ids.get(name).copied().ok_or_else(missing)
    }

    fn add(
        &mut self,
        def: &'a NodeDef,
        description: &Description<'a>,
        body: Option<Arc<Body>>,
        dimensions: &Dimensions,
    ) -> Built<()> {
        let stated = description.ty(dimensions)?;
        let mut op = description.op(&stated, dimensions, body)?;
        let inputs = description.inputs.iter().map(|name| self.id(name));
        let mut inputs: Vec<NodeId> = inputs.collect::<Built<_>>()?;
        let mut conditions = description.conditions(dimensions)?;
        if let Some(position) = description.result_of_loop()? {
            let (builder, conditions) = (Builder::new(&mut self.nodes), take(&mut conditions));
            let add = |op| add_checked(builder, op, &inputs, conditions);
            inputs = vec![
                self.bodies
                    .shared_loop(op, [inputs.clone(), Vec::new()], add)?,
            ];
            let ty = stated.clone();
            op = Op::Result { position, ty };
        }
        let id = add_described(
            Builder::new(&mut self.nodes),
            op,
            &inputs,
            &stated,
            conditions,
        )?;
        // The file has the node's position before its name.
        let name = description.original_name.unwrap_or(&def.name);
        self.nodes.0[id.0].0 = name.split_once('_').map_or(name, |(_, name)| name).into();
        self.ids.insert(&def.name, id);
        Ok(())
    }
}

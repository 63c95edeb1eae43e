//! Rebuilding our own bodies from the functions whose nodes describe them.

use std::collections::{BTreeMap, HashMap};
use std::mem::{Discriminant, discriminant, take};
use std::sync::Arc;

use eingraph_ir::{
    Body, BodyNodes, Builder, Callee, Condition, Derivative, Extent, NodeId, Op, RuleError, Trips,
    Type,
};

use super::library::{Depth, Library};
use super::output::Built;
use crate::formats::graphdef::description::{Called, Description, Dimensions, Linked, Rule};
use crate::formats::graphdef::function::{plain_edge, result};
use crate::formats::graphdef::proto::{Edge, NodeDef};

/// The loops of one graph or body that have no node in the file.
#[derive(Clone, Default)]
pub(super) struct Loops(HashMap<LoopKey, NodeId>);

/// The address of a loop's body, its count, its operands and its control inputs.
type LoopKey = (usize, Extent, [Vec<NodeId>; 2]);

/// The bodies of a graph, at any depth. Nodes that name one function share its body.
#[derive(Clone, Default)]
pub(super) struct Bodies {
    by_name: HashMap<String, Arc<Body>>,
    callees: HashMap<CalleeKey, Arc<Callee>>,
}

/// A callee's name, the functions of its body and its rule, and its kind of derivative.
type CalleeKey = ([String; 3], Discriminant<Derivative>);

impl Loops {
    /// The node for the loop that a [result](Description::result_of_loop) describes. Its results
    /// share one, which the first of them has `add` make.
    pub(super) fn shared(
        &mut self,
        op: Op,
        edges: [Vec<NodeId>; 2],
        add: impl FnOnce(Op) -> Built,
    ) -> Built {
        let Op::Loop {
            body,
            trips: Trips::Count(count),
        } = &op
        else {
            unreachable!("it is described as a counted loop");
        };
        let key = (Arc::as_ptr(body).addr(), count.clone(), edges);
        if let Some(&id) = self.0.get(&key) {
            return Ok(id);
        }
        let id = add(op)?;
        self.0.insert(key, id);
        Ok(id)
    }
}

/// Finds what the descriptions of one copy of a graph name.
pub(super) struct Reader<'r, 'a> {
    pub(super) library: &'r Library<'a>,
    pub(super) dimensions: &'r Dimensions,
    pub(super) bodies: &'r mut Bodies,
}

impl Reader<'_, '_> {
    /// The op of a node of type `ty`, at this `depth`.
    pub(super) fn op(
        &mut self,
        description: &Description<'_>,
        ty: &Type,
        depth: Depth,
    ) -> Built<Op> {
        Ok(match description.linked(self.dimensions)? {
            None => description.op(ty, self.dimensions)?,
            Some(Linked::Call(called)) => Op::Call(self.callee(called, depth)?),
            Some(Linked::Loop(step, trips)) => Op::Loop {
                body: self.body(step, depth.in_loop()?)?,
                trips,
            },
            Some(Linked::Branch([then, otherwise])) => Op::Branch {
                then: self.body(then, depth.in_body()?)?,
                otherwise: self.body(otherwise, depth.in_body()?)?,
            },
            Some(Linked::Extern {
                kernel,
                parameters,
                results,
            }) => self.library.kernel(kernel).op(parameters, results),
        })
    }

    fn body(&mut self, name: &str, depth: Depth) -> Built<Arc<Body>> {
        if !self.bodies.by_name.contains_key(name) {
            let body = self.read(name, depth)?;
            self.bodies.by_name.insert(name.into(), body);
        }
        Ok(Arc::clone(&self.bodies.by_name[name]))
    }

    fn callee(&mut self, called: Called<'_>, depth: Depth) -> Built<Arc<Callee>> {
        let depth = depth.in_body()?;
        let body = self.body(called.body, depth)?;
        let (derivative, rule) = match called.derivative {
            Rule::Plain(derivative) => (derivative, ""),
            Rule::Custom(rule) => (Derivative::Custom(self.body(rule, depth)?), rule),
        };
        let key = (
            [called.name, called.body, rule].map(String::from),
            discriminant(&derivative),
        );
        let name = called.name.into();
        let new = || {
            Arc::new(Callee {
                name,
                body,
                derivative,
            })
        };
        Ok(Arc::clone(
            self.bodies.callees.entry(key).or_insert_with(new),
        ))
    }

    fn read(&mut self, name: &str, depth: Depth) -> Built<Arc<Body>> {
        let function = self.library.open(name)?;
        let mut described = BTreeMap::new();
        for def in &function.node {
            if let Some(description) =
                Description::read(def).map_err(|error| in_body(def, error))?
            {
                described.insert(description.position, (def, description));
            }
        }
        let mut steps = Steps::default();
        for (def, description) in described.values() {
            let here = |error| in_body(def, error);
            let stated = description.ty(self.dimensions).map_err(here)?;
            // Only the innermost body is named, so that the message stays short.
            let op = self.op(description, &stated, depth);
            let op = op.map_err(|error| {
                if description.has_body() {
                    error
                } else {
                    here(error)
                }
            })?;
            (steps.add(def, description, op, stated, self.dimensions)).map_err(here)?;
        }
        let results = (0..).map_while(|position| function.ret.get(&result(position)));
        let results = results.map(|edge| steps.id(Edge::parse(&plain_edge(edge)).node));
        let results = results.collect::<Built<_>>()?;
        Body::new(steps.nodes.0, results).map(Arc::new)
    }
}

fn in_body(def: &NodeDef, error: RuleError) -> RuleError {
    RuleError::new(format!("in `{}` of its body: {error}", def.name))
}

/// The nodes of a body so far.
#[derive(Default)]
struct Steps<'a> {
    nodes: BodyNodes,
    /// By their names in the file.
    ids: HashMap<&'a str, NodeId>,
    loops: Loops,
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
        mut op: Op,
        stated: Type,
        dimensions: &Dimensions,
    ) -> Built<()> {
        let inputs = description.inputs.iter().map(|name| self.id(name));
        let mut inputs: Vec<NodeId> = inputs.collect::<Built<_>>()?;
        let mut conditions = description.conditions(dimensions)?;
        if let Some(position) = description.result_of_loop()? {
            let builder = Builder::new(&mut self.nodes);
            let add = |op| add_checked(builder, op, &inputs, take(&mut conditions));
            let edges = [inputs.clone(), Vec::new()];
            inputs = vec![self.loops.shared(op, edges, add)?];
            let ty = stated.clone();
            op = Op::Result { position, ty };
        }
        let builder = Builder::new(&mut self.nodes);
        let id = add_described(builder, op, &inputs, &stated, conditions)?;
        // The file has the node's position before its name.
        let name = description.original_name.unwrap_or(&def.name);
        self.nodes.0[id.0].0 = name.split_once('_').map_or(name, |(_, name)| name).into();
        self.ids.insert(&def.name, id);
        Ok(())
    }
}

/// Puts a node through its rule, which must give the type that the file states.
pub(super) fn add_described(
    mut builder: Builder<'_>,
    op: Op,
    inputs: &[NodeId],
    stated: &Type,
    conditions: Vec<Condition>,
) -> Built {
    require(&mut builder, conditions)?;
    let id = builder.apply(op, inputs)?;
    match builder.ty(id) {
        found if found == stated => Ok(id),
        found => Err(RuleError::new(format!(
            "the file states that it is {stated}, but it is {found}"
        ))),
    }
}

/// Puts a node that has no value through its rule.
pub(super) fn add_checked(
    mut builder: Builder<'_>,
    op: Op,
    inputs: &[NodeId],
    conditions: Vec<Condition>,
) -> Built {
    require(&mut builder, conditions)?;
    builder.apply(op, inputs)
}

fn require(builder: &mut Builder<'_>, conditions: Vec<Condition>) -> Built<()> {
    for condition in conditions {
        match condition.left.known().and(condition.right.known()) {
            Some(_) => builder.conditions.recheck(condition)?,
            None => builder.conditions.defer(condition),
        }
    }
    Ok(())
}

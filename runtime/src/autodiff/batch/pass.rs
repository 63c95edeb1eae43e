//! The walk over a body, which copies what does not vary with the batch and applies a rule to the rest.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{Body, Callee, Extent, Node, NodeId, Op, Type};
use foldhash::HashMap;

use super::value::{Diagonals, Layout, Value, ids, is_zero, layouts, values};
use crate::autodiff::form::Mode;
use crate::autodiff::tape::{Built, Tape};

/// What has been made of each body or callee, for some layouts of its inputs.
type Memo<K, V> = RefCell<HashMap<(*const K, Vec<Layout>), V>>;

/// The axes of the batch, and what has been batched along them. Without that memory, nested loops
/// and calls that share a body would take exponential time.
pub(super) struct Batch {
    pub(super) extents: Vec<Extent>,
    bodies: Memo<Body, Rc<Batched>>,
    pub(super) callees: Memo<Callee, Arc<Callee>>,
}

/// A batched body, and the layouts that its results have come to have.
pub(super) struct Batched {
    pub(super) body: Arc<Body>,
    pub(super) results: Vec<Layout>,
}

impl Batch {
    pub(super) fn new(extents: Vec<Extent>) -> Self {
        Self {
            extents,
            bodies: RefCell::default(),
            callees: RefCell::default(),
        }
    }

    pub(super) fn rank(&self) -> usize {
        self.extents.len()
    }

    pub(super) fn dense(&self) -> Diagonals {
        vec![None; self.rank()]
    }

    /// The extents that the axes of the batch are stored with.
    pub(super) fn leading(&self, diagonals: &[Option<usize>]) -> Vec<Extent> {
        let stored = |(extent, diagonal): (&Extent, &Option<usize>)| match diagonal {
            Some(_) => Extent::ONE,
            None => extent.clone(),
        };
        self.extents.iter().zip(diagonals).map(stored).collect()
    }

    /// The diagonals of a result of `shape`. `choose` offers an axis for each axis of the batch.
    pub(super) fn diagonals(
        &self,
        shape: &[Extent],
        choose: &dyn Fn(usize) -> Option<usize>,
    ) -> Diagonals {
        let mut chosen = Vec::new();
        for (along, extent) in self.extents.iter().enumerate() {
            let fits = |&axis: &usize| shape[axis] == *extent && !chosen.contains(&Some(axis));
            chosen.push(choose(along).filter(fits));
        }
        chosen
    }

    pub(super) fn body(&self, body: &Body, inputs: &[Layout]) -> Built<Rc<Batched>> {
        let key = (std::ptr::from_ref(body), inputs.to_vec());
        if let Some(known) = self.bodies.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let mut pass = Pass::new(self, body);
        let inputs = pass.inputs(0, inputs)?;
        let results = pass.run(inputs.clone())?;
        let layouts = layouts(&results);
        let batched = Rc::new(Batched {
            body: Arc::new(pass.finish(&ids(&inputs), &results, &layouts)?),
            results: layouts,
        });
        self.bodies.borrow_mut().insert(key, Rc::clone(&batched));
        Ok(batched)
    }

    /// The `batched` body, with its results in the layouts `wanted`.
    pub(super) fn giving(&self, batched: &Batched, wanted: &[Layout]) -> Built<Arc<Body>> {
        if batched.results == wanted {
            return Ok(Arc::clone(&batched.body));
        }
        let pass = Pass::new(self, &batched.body);
        let inputs = pass.tape.inputs_like(&batched.body);
        let results = pass.tape.inline(&batched.body, &inputs, "");
        let results = values(results, batched.results.clone());
        pass.finish(&inputs, &results, wanted).map(Arc::new)
    }

    /// The type that holds a value of type `ty`.
    pub(super) fn stored(&self, ty: &Type, layout: &Layout) -> Type {
        let leading = layout.diagonals().map(|diagonals| self.leading(diagonals));
        let shape = [leading.unwrap_or_default(), ty.shape.clone()].concat();
        Type::new(ty.elem.clone(), shape)
    }
}

/// What a node has become.
pub(super) enum Outcome {
    Value(Value),
    Results(Vec<Value>),
}

/// Batches the nodes of one body.
pub(super) struct Pass<'a> {
    pub(super) batch: &'a Batch,
    pub(super) body: &'a Body,
    pub(super) tape: Tape<'static>,
    /// What each node of `body` has become so far.
    pub(super) values: Vec<Value>,
    /// The results of each node of `body` that has those and varies with the batch.
    pub(super) results: HashMap<NodeId, Vec<Value>>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(batch: &'a Batch, body: &'a Body) -> Self {
        Self {
            batch,
            body,
            tape: Tape::new(None, Mode::Forward),
            values: Vec::new(),
            results: HashMap::default(),
        }
    }

    /// Adds an input for each of the body's, from `first` on.
    pub(super) fn inputs(&self, first: usize, layouts: &[Layout]) -> Built<Vec<Value>> {
        let input = |((name, node), layout): (&(Arc<str>, Node), &Layout)| {
            let ty = self.batch.stored(&node.ty, layout);
            let id = self.tape.input(ty)?;
            self.tape.rename_last(Arc::clone(name));
            let layout = layout.clone();
            Ok(Value { id, layout })
        };
        let inputs = self.body.nodes()[first..].iter().zip(layouts);
        inputs.map(input).collect()
    }

    /// Adds the nodes after the inputs, and gives the results.
    pub(super) fn run(&mut self, inputs: Vec<Value>) -> Built<Vec<Value>> {
        self.values = inputs;
        for (name, node) in &self.body.nodes()[self.body.inputs()..] {
            self.tape.name_within(name);
            let value = self.node(name, node)?;
            self.values.push(value);
        }
        let results = self.body.results().iter();
        Ok(results.map(|id| self.values[id.0].clone()).collect())
    }

    fn node(&mut self, name: &Arc<str>, node: &Node) -> Built<Value> {
        let operands: Vec<Value> = (node.inputs.iter())
            .map(|id| self.values[id.0].clone())
            .collect();
        if operands.iter().all(|x| x.layout.diagonals().is_none()) {
            let mut copy = node.clone();
            copy.inputs = ids(&operands);
            let layout = match is_zero(&node.op, &operands) {
                true => Layout::Zero,
                false => Layout::Shared,
            };
            let id = self.tape.copy(Arc::clone(name), copy);
            return Ok(Value { id, layout });
        }
        match self.rule(node, &operands)? {
            Outcome::Value(value) => self.checked(value, node),
            Outcome::Results(results) => {
                self.results.insert(NodeId(self.values.len()), results);
                // Nothing reads this but its `Result`s, which need only know that it is batched.
                let layout = Layout::Batched(self.batch.dense());
                Ok(Value {
                    id: operands[0].id,
                    layout,
                })
            }
        }
    }

    /// `value` under the conditions of `node`, with the extents spelt as they are there.
    fn checked(&self, value: Value, node: &Node) -> Built<Value> {
        let Some(diagonals) = value.layout.diagonals() else {
            return Ok(value);
        };
        let mut diagonals = diagonals.to_vec();
        for (diagonal, extent) in diagonals.iter_mut().zip(&self.batch.extents) {
            diagonal.take_if(|axis| node.ty.shape[*axis] != *extent);
        }
        let mut id = self.on_diagonals(&value, &diagonals)?;
        let layout = Layout::Batched(diagonals);
        let shape = self.batch.stored(&node.ty, &layout).shape;
        if self.tape.shape(id) != shape || !node.conditions.is_empty() {
            id = self.tape.build(|builder| {
                for condition in &node.conditions {
                    builder.conditions.defer(condition.clone());
                }
                builder.apply(Op::Ensure(shape), &[id])
            })?;
        }
        Ok(Value { id, layout })
    }

    /// The body that takes `inputs`, and gives the `results` in these `layouts`.
    pub(super) fn finish(
        self,
        inputs: &[NodeId],
        results: &[Value],
        layouts: &[Layout],
    ) -> Built<Body> {
        let mut ids = Vec::new();
        for (result, layout) in results.iter().zip(layouts) {
            self.tape.name_within(&self.tape.name(result.id));
            ids.push(self.converted(result, layout)?);
        }
        self.tape.into_body(inputs, &ids)
    }
}

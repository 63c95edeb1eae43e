//! A loop as TensorFlow's `StatelessWhile`, whose step is a function in the file's library.
//!
//! The values that go round are the body's inputs, then the count, then the dimensions that the
//! body mentions and none of its tensors shows. The function's nodes describe the body's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use eingraph_ir::{Body, DType, Extent, Function, NodeId, Nodes, Op, Symbol, Type, scatter_step};

use super::writer::{Value, Writer};
use super::{Source, file_name};
use crate::formats::graphdef::proto::{Attr, NameAttrList, NodeDef, Shape};
use crate::formats::graphdef::{function, tensor};
use crate::graph::{Entry, Graph};

/// The loops among some entries.
pub(super) struct Loops {
    /// For each loop, the first with its body.
    firsts: HashMap<NodeId, NodeId>,
    /// By the first node with the body.
    written: RefCell<HashMap<NodeId, Functions>>,
}

#[derive(Clone)]
struct Functions {
    step: String,
    test: String,
    /// Those that they take after the count.
    dimensions: Vec<Symbol>,
}

/// What a body takes beyond its inputs and the count.
pub(super) struct Extras {
    first: usize,
    dimensions: RefCell<Vec<Symbol>>,
}

impl Extras {
    /// The argument that has the value of a dimension.
    pub(super) fn dimension(&self, symbol: &Symbol) -> Value {
        let mut dimensions = self.dimensions.borrow_mut();
        let known = dimensions.iter().position(|other| other == symbol);
        let position = known.unwrap_or_else(|| {
            dimensions.push(symbol.clone());
            dimensions.len() - 1
        });
        argument(self.first + position, DType::I64, &[])
    }
}

pub(super) fn argument(position: usize, dtype: DType, shape: &[Extent]) -> Value {
    let (name, shape) = (function::argument(position), shape.to_vec());
    Value { name, dtype, shape }
}

impl Loops {
    pub(super) fn new(entries: &[Arc<Entry>]) -> Self {
        let (mut firsts, mut bodies) = (HashMap::new(), HashMap::new());
        for entry in entries {
            if let Op::Loop { body, .. } = &entry.node.op {
                firsts.insert(
                    entry.id,
                    *bodies.entry(Arc::as_ptr(body)).or_insert(entry.id),
                );
            }
        }
        let written = RefCell::default();
        Self { firsts, written }
    }
}

impl Source<'_> {
    /// The function that describes the body, if the entry is a loop.
    pub(super) fn step(&self, entry: &Entry) -> Option<String> {
        match &entry.node.op {
            Op::Loop { body, .. } => Some(self.functions(entry.id, body).step),
            _ => None,
        }
    }

    fn functions(&self, id: NodeId, body: &Body) -> Functions {
        let first = self.loops.firsts[&id];
        let mut written = self.loops.written.borrow_mut();
        let functions = written.entry(first);
        functions.or_insert_with(|| self.write(body, first)).clone()
    }

    /// Bodies that are equal but not shared stay so, since `first` is in the step's name.
    fn write(&self, body: &Body, first: NodeId) -> Functions {
        let (entries, count) = (entries(body), body.inputs());
        let mut source = Source::new(&entries, self.shared);
        source.nesting = self.nesting + 1;
        source.extras = Some(Extras {
            first: count + 1,
            dimensions: RefCell::default(),
        });
        let (mut nodes, mut counted) = (Vec::new(), String::new());
        for entry in &entries {
            let mut writer = source.lower(entry);
            if entry.id.0 == 0 {
                let terms = [source.value(entry.id), writer.extent(&Extent::ONE)];
                counted = writer.function(Function::Add, &terms).name;
            }
            nodes.extend(writer.finish());
        }

        let dimensions = source.extras.map(|extras| extras.dimensions.into_inner());
        let dimensions = dimensions.unwrap_or_default();
        let mut dtypes = Vec::from_iter(entries[..count].iter().map(|entry| entry.dtype()));
        dtypes.resize(count + 1 + dimensions.len(), DType::I64);
        let output = |(position, &dtype): (usize, &DType)| {
            let Some(result) = position.checked_sub(1) else {
                return ("counted".into(), dtype, counted.clone());
            };
            match body.results().get(result) {
                Some(next) => (function::next(result), dtype, file_name(&entries[next.0])),
                None => (
                    format!("same_{result}"),
                    dtype,
                    function::argument(position),
                ),
            }
        };
        let outputs = dtypes.iter().enumerate().map(output).collect();
        let step = function::write(&format!("Step_{}", first.0), &dtypes, nodes, outputs);

        let mut less = NodeDef {
            name: "less".into(),
            op: "Less".into(),
            input: [0, count].map(function::argument).into(),
            ..NodeDef::default()
        };
        less.set("T", Attr::Type(tensor::code(DType::I64)));
        let output = ("goes_on".into(), DType::Bool, less.name.clone());
        let test = function::write("Test", &dtypes, vec![less], vec![output]);

        let functions = Functions {
            step: step.0.clone(),
            test: test.0.clone(),
            dimensions,
        };
        self.shared.functions.borrow_mut().extend([step, test]);
        functions
    }
}

/// The body's nodes as a graph would hold them. Each name starts with `position_`, which makes it
/// unique, and unlike that of any argument.
fn entries(body: &Body) -> Vec<Arc<Entry>> {
    let graph = Graph::new();
    let added = graph.extend(|draft| {
        for (name, node) in body.nodes() {
            let id = draft.push(node.clone());
            draft.name_exactly(id, format!("{}_{name}", id.0));
        }
        Ok(())
    });
    added.expect("a body has no state, and no more nodes than a graph may");
    graph.entries()
}

impl Writer<'_> {
    /// The loop's first output is its counter.
    pub(super) fn repeat(&mut self, body: &Body, count: &Extent, operands: &[Value]) -> Value {
        let functions = self.source.functions(self.entry.id, body);
        Value {
            name: self.write_while(functions, count, operands).name.clone(),
            ..self.source.value(self.entry.id)
        }
    }

    /// A table after a loop has applied each of the values to its row. The operands are those of
    /// [`scatter_step`].
    pub(super) fn scatter_in_turn(&mut self, function: Function, operands: [Value; 3]) -> Value {
        let [table, _, rows] = &operands;
        let (ty, count) = (Type::new(table.dtype, table.shape.clone()), &rows.shape[0]);
        let body = scatter_step(function, &ty, count).expect("the scatter has been checked");
        let functions = self.source.write(&body, self.entry.id);
        let name = format!("{}:1", self.write_while(functions, count, &operands).name);
        Value {
            name,
            ..table.clone()
        }
    }

    fn write_while(
        &mut self,
        functions: Functions,
        count: &Extent,
        operands: &[Value],
    ) -> &mut NodeDef {
        let mut values = [&[self.extent(&Extent::ZERO)], operands].concat();
        values.push(self.extent(count));
        for symbol in functions.dimensions {
            values.push(self.extent(&symbol.into()));
        }
        let input = values.iter().map(|value| value.name.clone());
        self.effect("StatelessWhile", input.collect());
        let codes = values.iter().map(|value| tensor::code(value.dtype));
        self.set("T", Attr::types(codes.collect()));
        for (key, name) in [("body", functions.step), ("cond", functions.test)] {
            self.set(key, Attr::Function(NameAttrList { name }));
        }
        if self.source.shared.add_shapes {
            let shapes = values.iter().map(|value| Shape::of(&value.shape));
            self.set("_output_shapes", Attr::shapes(shapes.collect()));
        }
        self.last()
    }
}

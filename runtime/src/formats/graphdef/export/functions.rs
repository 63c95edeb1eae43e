//! Bodies as functions in the file's library. A function's nodes describe its body's.
//!
//! Its arguments are the body's inputs, then the count if it is the step of a counted loop, then
//! the [`Extras`].

use std::cell::RefCell;
use std::sync::Arc;

use eingraph_ir::{Body, DType, Extent, Function, NodeId, Nodes, Op, Trips};

use super::source::{Extras, Functions, Shared, Source, file_name};
use crate::formats::graphdef::proto::{Attr, NodeDef};
use crate::formats::graphdef::{function, tensor};
use crate::graph::{Entry, Graph};

/// An output of a function: its name, its element type and the edge that gives it.
type Output = (String, DType, String);

/// A body's TensorFlow nodes.
struct Lowered {
    nodes: Vec<NodeDef>,
    inputs: Vec<DType>,
    results: Vec<Output>,
    /// In a loop, the number of the next step.
    counted: Option<String>,
}

impl Source<'_> {
    /// The functions that describe the entry's bodies.
    pub(super) fn described_bodies(&self, entry: &Entry) -> Vec<String> {
        let (op, shared) = (&entry.node.op, self.shared);
        match op {
            Op::Call(_) => Vec::from_iter(op.bodies().flat_map(|body| shared.called(body).names)),
            Op::Loop { .. } | Op::Branch { .. } => {
                let names = self.functions(entry).names.into_iter();
                names.take(op.bodies().count()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The step and the test of a loop, or the sides of a branch. Bodies that are equal but not
    /// shared stay so, since the position of the first node with each is in its name.
    pub(super) fn functions(&self, entry: &Entry) -> Functions {
        let first = self.firsts[&entry.id];
        let write = || match &entry.node.op {
            Op::Loop { body, trips } => self.shared.step_and_test(body, trips, first),
            op => {
                let stems = ["Then", "Else"].map(|side| format!("{side}_{}", first.0));
                self.shared.plain(&Vec::from_iter(op.bodies().zip(stems)))
            }
        };
        let mut written = self.written.borrow_mut();
        written.entry(first).or_insert_with(write).clone()
    }
}

impl Shared {
    /// The one function of a body, wherever and however often it is called.
    pub(super) fn called(&self, body: &Arc<Body>) -> Functions {
        if let Some(functions) = self.called.borrow().get(&Arc::as_ptr(body)) {
            return functions.clone();
        }
        let stem = self.describer.survey.borrow().stem(body);
        let functions = self.plain(&[(body, stem)]);
        (self.called.borrow_mut()).insert(Arc::as_ptr(body), functions.clone());
        functions
    }

    /// A function for each body that gives its results. All have the same arguments.
    fn plain(&self, bodies: &[(&Arc<Body>, String)]) -> Functions {
        let extras = extras(bodies[0].0.inputs());
        let mut lowered = Vec::new();
        for (body, _) in bodies {
            lowered.push(self.lower(body, &extras, false));
        }
        let dimensions = extras.dimensions.into_inner();
        let write = |(mut own, (_, stem)): (Lowered, &(_, String))| {
            own.inputs
                .resize(extras.first + dimensions.len(), DType::I64);
            self.add(stem, &own.inputs, own.nodes, own.results)
        };
        let names = lowered.into_iter().zip(bodies).map(write).collect();
        Functions { names, dimensions }
    }

    /// The step gives every argument its next value.
    pub(super) fn step_and_test(&self, body: &Body, trips: &Trips, first: NodeId) -> Functions {
        let extras = extras(body.inputs() + usize::from(*trips != Trips::While));
        let step = self.lower(body, &extras, true);
        let (dimensions, mut dtypes) = (extras.dimensions.into_inner(), step.inputs);
        dtypes.resize(extras.first + dimensions.len(), DType::I64);
        let counted = step
            .counted
            .map(|edge| ("counted".into(), DType::I64, edge));
        let mut outputs = Vec::from_iter(counted.into_iter().chain(step.results));
        for (position, &dtype) in dtypes.iter().enumerate().skip(outputs.len()) {
            let name = format!("same_{}", position - 1);
            outputs.push((name, dtype, function::argument(position)));
        }
        let step = self.add(&format!("Step_{}", first.0), &dtypes, step.nodes, outputs);

        let (op, arguments) = match trips {
            Trips::Count(_) => ("Less", vec![0, body.inputs()]),
            Trips::While => ("Identity", vec![1]),
        };
        let mut test = NodeDef {
            name: op.to_lowercase(),
            op: op.into(),
            input: arguments.iter().copied().map(function::argument).collect(),
            ..NodeDef::default()
        };
        test.set("T", Attr::Type(tensor::code(dtypes[arguments[0]])));
        let output = ("goes_on".into(), DType::Bool, test.name.clone());
        let names = vec![step, self.add("Test", &dtypes, vec![test], vec![output])];
        Functions { names, dimensions }
    }

    fn lower(&self, body: &Body, extras: &Extras, is_step: bool) -> Lowered {
        let entries = entries(body);
        let is_guarded = self.guards.borrow_mut().of_body(body);
        let source = Source::new(&entries, self, is_guarded, Some(extras));
        let (mut nodes, mut counted) = (Vec::new(), None);
        for entry in &entries {
            let mut writer = source.lower(entry);
            if is_step && entry.id.0 == 0 {
                let terms = [source.value(entry.id), writer.extent(&Extent::ONE)];
                counted = Some(writer.function(Function::Add, &terms).name);
            }
            nodes.extend(writer.finish());
        }
        let result = |(position, id): (usize, &NodeId)| {
            let entry = &entries[id.0];
            (function::result(position), entry.dtype(), file_name(entry))
        };
        Lowered {
            nodes,
            inputs: Vec::from_iter(entries[..body.inputs()].iter().map(|entry| entry.dtype())),
            results: body.results().iter().enumerate().map(result).collect(),
            counted,
        }
    }

    fn add(
        &self,
        stem: &str,
        arguments: &[DType],
        nodes: Vec<NodeDef>,
        outputs: Vec<Output>,
    ) -> String {
        let (name, function) = function::write(stem, arguments, nodes, outputs);
        self.library.borrow_mut().insert(name.clone(), function);
        name
    }
}

fn extras(first: usize) -> Extras {
    let dimensions = RefCell::default();
    Extras { first, dimensions }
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

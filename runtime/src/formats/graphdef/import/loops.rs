//! TensorFlow's functional `While`, where it counts up to a limit that follows from shapes.
//!
//! Each of its two functions is imported as a graph of its own. The test gives the count, and the
//! step becomes the body.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{Body, DType, Extent, Function, NodeId, Op, RuleError, Trips, Type};

use super::Importer;
use super::call::{Built, Call, Rule};
use super::file::File;
use crate::error::{Error, Result};
use crate::formats::graphdef::function::plain_edge;
use crate::formats::graphdef::proto::{
    Attr, Edge, FunctionDef, GraphDef, NameAttrList, NodeDef, VersionDef,
};
use crate::formats::graphdef::tensor;
use crate::graph::Graph;

/// What a node that an import adds counts as, in bytes of a function.
const NODE_BYTES: usize = 16;

pub(super) fn rule(op: &str) -> Option<Rule> {
    matches!(op, "While" | "StatelessWhile").then_some(counted_loop)
}

/// An argument of the functions.
struct Argument {
    /// Among the operands of the `While`.
    position: usize,
    ty: Type,
    /// Its elements, if they are integers that are known and the same at each step.
    known: Option<Rc<[Extent]>>,
}

/// A function as a graph, whose first nodes are a counter and then the arguments.
struct Inlined {
    graph: Graph,
    outputs: Vec<NodeId>,
    /// For each output that is a function of some node and a known integer, those three.
    forms: Vec<Option<(Function, NodeId, Extent)>>,
}

impl Inlined {
    /// Groups and control edges are left out, since a body has no state for them to order.
    fn into_body(self) -> Built<Body> {
        let (mut nodes, mut places) = (Vec::new(), Vec::new());
        for entry in self.graph.entries() {
            places.push(NodeId(nodes.len()));
            if entry.node.op != Op::Group {
                let mut node = entry.node.clone();
                node.inputs.iter_mut().for_each(|id| *id = places[id.0]);
                nodes.push((Arc::clone(&entry.name), node));
            }
        }
        Body::new(nodes, self.outputs.iter().map(|id| places[id.0]).collect())
    }
}

fn counted_loop(call: &mut Call<'_, '_, '_>) -> Built {
    let (values, library) = (call.all()?, call.importer.library);
    let open = |key| {
        let name = &call.def.get::<&NameAttrList>(key)?.name;
        let function = library.open(name, call.importer.nesting)?;
        let outputs = if key == "body" { values.len() } else { 1 };
        let signature = &function.signature;
        match (signature.inputs.len(), signature.outputs.len()) == (values.len(), outputs) {
            true => Ok(function),
            false => Err(RuleError::new(format!(
                "its function `{name}` does not fit its inputs"
            ))),
        }
    };
    let (test, step) = (open("cond")?, open("body")?);
    library.charge(values.len().saturating_mul(values.len()))?;

    let changes = changes(step);
    let (carried, fixed): (Vec<usize>, Vec<usize>) = (0..values.len()).partition(|&n| changes[n]);
    let mut arguments = Vec::new();
    for &position in carried.iter().chain(&fixed) {
        let x = values[position];
        let is_fixed_integer = !changes[position] && call.dtype(x).is_integer();
        let known = is_fixed_integer.then(|| call.known(x)).flatten();
        call.built_in.extend(known.as_ref().map(|_| x));
        let ty = call.operand(x).ty.clone();
        arguments.push(Argument {
            position,
            ty,
            known,
        });
    }
    let operands = Vec::from_iter(arguments.iter().map(|argument| values[argument.position]));
    let test = inline(call, test, &arguments, &[(0, &[])])?;
    let next = arguments[..carried.len()].iter();
    let next = Vec::from_iter(next.map(|argument| (argument.position, &argument.ty.shape[..])));
    let step = inline(call, step, &arguments, &next)?;

    let count = count(call, &test, &step, &operands).ok_or_else(|| {
        RuleError::new("only a loop that counts up to a limit is supported").note(
            "its test must be `i < n`, with a start, a step and a limit that follow from constants and shapes",
        )
    })?;
    let (body, trips) = (Arc::new(step.into_body()?), Trips::Count(count));
    let results = call
        .importer
        .draft
        .builder()
        .apply_all(Op::Loop { body, trips }, &operands)?;
    let mut outputs = values;
    for (result, position) in results.into_iter().zip(carried) {
        outputs[position] = result;
    }
    call.outputs(outputs)
}

/// Whether each output of a step is anything but a copy of its argument.
fn changes(step: &FunctionDef) -> Vec<bool> {
    // Each copy with the start of its chain. Missing a copy only means carrying its value.
    let mut originals: HashMap<&str, &str> = HashMap::new();
    for node in step.node.iter().filter(|node| node.op == "Identity") {
        if let Some(input) = node.input.first() {
            originals.insert(&node.name, original(&originals, input));
        }
    }
    let pairs = step.signature.inputs.iter().zip(&step.signature.outputs);
    let changes = pairs.map(|(input, output)| {
        let edge = step.ret.get(&output.name);
        edge.is_none_or(|edge| original(&originals, edge) != input.name)
    });
    changes.collect()
}

fn original<'a>(originals: &HashMap<&str, &'a str>, edge: &'a str) -> &'a str {
    let node = edge.split(':').next().unwrap_or(edge);
    originals.get(node).copied().unwrap_or(node)
}

fn count(
    call: &mut Call<'_, '_, '_>,
    test: &Inlined,
    step: &Inlined,
    operands: &[NodeId],
) -> Option<Extent> {
    let (Function::Lt, counter, limit) = test.forms[0].as_ref()? else {
        return None;
    };
    let result = counter.0.checked_sub(1)?;
    let (Function::Add, counted, stride) = step.forms.get(result)?.as_ref()? else {
        return None;
    };
    let start = call.known(operands[result])?.first()?.clone();
    call.built_in.push(operands[result]);
    let distance = (limit - &start) + (stride - &Extent::ONE);
    (counted == counter && stride.known() > Some(0)).then(|| &distance / stride)
}

/// `wanted` has the position of each output to take, and the shape that it must have.
fn inline(
    call: &Call<'_, '_, '_>,
    function: &FunctionDef,
    arguments: &[Argument],
    wanted: &[(usize, &[Extent])],
) -> Built<Inlined> {
    let (outer, signature) = (&*call.importer, &function.signature);
    let counter = Type::new(DType::I64, Vec::new());
    let inputs = arguments
        .iter()
        .map(|x| (&*signature.inputs[x.position].name, &x.ty));
    let inputs: Vec<(&str, &Type)> = [(".step", &counter)].into_iter().chain(inputs).collect();
    let def = as_graph(function, &inputs, outer.file.producer);

    let graph = Graph::new();
    let import = || -> Result<_> {
        let file = File::new(&def, None)?;
        graph.extend(|draft| {
            let mut importer = Importer::new(&file, outer.library, draft);
            importer.nesting = outer.nesting + 1;
            importer.defaults = outer.defaults.clone();
            for (name, ty) in &inputs {
                importer.shapes.insert(Edge::parse(name), &ty.shape);
            }
            for (id, argument) in (1..).map(NodeId).zip(arguments) {
                importer.statics.set(id, argument.known.clone());
            }
            let names = file.nodes.iter().map(|node| node.def.name.clone());
            importer.add_all(&Vec::from_iter(names), "")?;
            let (mut outputs, mut forms) = (Vec::new(), Vec::new());
            for &(position, shape) in wanted {
                let edge = function.ret.get(&signature.outputs[position].name);
                let edge = plain_edge(edge.map_or("", |edge| edge));
                let output = importer.original(Edge::parse(&edge)).map_err(Error::rule)?;
                forms.push(importer.form(output.node));
                let ensure = Op::Ensure(shape.to_vec());
                let ensured = importer.draft.builder().apply(ensure, &[output.node]);
                outputs.push(ensured.map_err(Error::rule)?);
            }
            let bytes = NODE_BYTES * importer.draft.len() + importer.statics.spent;
            outer.library.charge(bytes).map_err(Error::rule)?;
            Ok((outputs, forms))
        })
    };
    let (outputs, forms) = import().map_err(|error| {
        RuleError::new(format!("in its function `{}`: {error}", signature.name))
    })?;
    Ok(Inlined {
        graph,
        outputs,
        forms,
    })
}

/// The function's nodes after a placeholder for each input, without anything that we wrote on them.
fn as_graph(function: &FunctionDef, inputs: &[(&str, &Type)], producer: i32) -> GraphDef {
    let mut nodes = Vec::new();
    for (name, ty) in inputs {
        let mut node = NodeDef {
            name: (*name).into(),
            op: "Placeholder".into(),
            ..NodeDef::default()
        };
        let dtype = ty.elem.known().expect("a graph has no element parameters");
        node.set("dtype", Attr::Type(tensor::code(dtype)));
        nodes.push(node);
    }
    for mut node in function.node.iter().cloned() {
        node.attr.retain(|key, _| !key.starts_with('_'));
        (node.input.iter_mut()).for_each(|edge| *edge = plain_edge(edge));
        nodes.push(node);
    }
    GraphDef {
        node: nodes,
        library: None,
        versions: Some(VersionDef { producer }),
    }
}

impl Importer<'_, '_> {
    fn form(&mut self, id: NodeId) -> Option<(Function, NodeId, Extent)> {
        let original = |mut id: NodeId| {
            while let Op::Ensure(_) = self.draft.get(id).op {
                id = self.draft.get(id).inputs[0];
            }
            id
        };
        let node = self.draft.get(original(id));
        let (&Op::Map(function), &[x, number]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let ty = &self.draft.get(number).ty;
        if node.ty.rank() > 0 || !ty.elem.always(DType::is_integer) {
            return None;
        }
        let x = original(x);
        Some((
            function,
            x,
            self.statics.get(self.draft, number)?[0].clone(),
        ))
    }
}

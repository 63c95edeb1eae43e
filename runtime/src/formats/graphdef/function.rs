//! The functions in a GraphDef's library, which is where calls, loops and branches have their bodies.
//!
//! Inside a function TensorFlow writes an edge as `node:output_name:index`, and an argument by its
//! bare name. Everything else here knows only the `node:index` of a graph.

use std::collections::HashMap;

use eingraph_ir::{DType, Function};
use prost::Message;

use super::proto::{Argument, Edge, FunctionDef, NodeDef};
use super::{stamp, tensor};

/// What a function that we write calls an argument.
pub(super) fn argument(position: usize) -> String {
    format!("argument_{position}")
}

/// What a function that we write calls a result of its body, which in a loop is a next value.
pub(super) fn result(position: usize) -> String {
    format!("next_{position}")
}

/// A stamped function. Each output has a name, an element type and the edge that gives it.
///
/// Its name is `stem` and a hash of the rest, since TensorFlow has one namespace for the functions
/// of all the graphs that it imports, and takes two of one name only if they are the same.
pub(super) fn write(
    stem: &str,
    arguments: &[DType],
    mut nodes: Vec<NodeDef>,
    outputs: Vec<(String, DType, String)>,
) -> (String, FunctionDef) {
    let output = |node: &NodeDef| (node.name.clone(), output_name(&node.op));
    let names: HashMap<String, &str> = nodes.iter().map(output).collect();
    let inside = |edge: &str| {
        let Edge { node, output } = Edge::parse(edge);
        match names.get(node).zip(output) {
            Some((name, index)) => format!("{node}:{name}:{index}"),
            None => edge.into(),
        }
    };
    for node in &mut nodes {
        node.input.iter_mut().for_each(|edge| *edge = inside(edge));
        stamp::write(node);
    }
    let declared = |name: String, dtype: DType| Argument {
        name,
        dtype: tensor::code(dtype),
    };
    let mut function = FunctionDef {
        node: nodes,
        ..FunctionDef::default()
    };
    for (position, &dtype) in arguments.iter().enumerate() {
        (function.signature.inputs).push(declared(argument(position), dtype));
    }
    for (name, dtype, edge) in outputs {
        function.ret.insert(name.clone(), inside(&edge));
        function.signature.outputs.push(declared(name, dtype));
    }
    let name = format!("{stem}_{:016x}", stamp::hash(&function.encode_to_vec()));
    function.signature.name.clone_from(&name);
    (name, function)
}

/// Whether we wrote the function, and a tool has changed it since.
pub(super) fn is_edited(function: &FunctionDef) -> bool {
    let stamps = || function.node.iter().map(|node| stamp::read(node).ok()?);
    stamps().any(|stamp| stamp.is_some())
        && !stamps().all(|stamp| stamp.is_some_and(|stamp| stamp.is_intact))
}

/// An edge of a function as a graph would write it, with a node for each argument.
pub(super) fn plain_edge(edge: &str) -> String {
    match edge.split(':').collect::<Vec<_>>()[..] {
        // The second outputs, among the ops that import.
        [node, "backprop" | "counter" | "idx" | "r1", "0"] => format!("{node}:1"),
        [node, _, index] => format!("{node}:{index}"),
        _ => edge.into(),
    }
}

/// What TensorFlow calls the output of an op that we write.
fn output_name(op: &str) -> &'static str {
    match op {
        "Cast" | "ComplexAbs" | "IsNan" | "Transpose" | "ZerosLike" => "y",
        "TruncateDiv" => "z",
        "Cumprod" | "Cumsum" => "out",
        _ => (Function::from_graphdef_op(op).and_then(Function::graphdef_op))
            .map_or("output", |(_, output)| output),
    }
}

//! Naming the files that are often taken for a binary GraphDef.

use prost::Message;

use crate::error::Error;

const FREEZE: &str = "in Python, load it, freeze a signature with `convert_variables_to_constants_v2`, and write `graph.as_graph_def().SerializeToString()`";

/// The bytes that a format has at an offset, what it is, and what to do with it.
const SIGNATURES: [(usize, &[u8], &str, &str); 6] = [
    (
        0,
        b"PK\x03\x04",
        "a zip archive, as a `.keras` model is",
        FREEZE,
    ),
    (
        0,
        b"\x89HDF",
        "an HDF5 file, as a Keras `.h5` model is",
        FREEZE,
    ),
    (
        4,
        b"TFL3",
        "a TensorFlow Lite model",
        "use the model that it was converted from",
    ),
    (0, b"\x1f\x8b", "a gzip archive", "unpack it first"),
    (0, b"\x93NUMPY", "a .npy file", "`read_npy` reads it"),
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer",
        "`git lfs pull` fetches the file itself",
    ),
];

/// The bytes that are looked at to tell text from protobuf.
const SAMPLE: usize = 4096;

#[derive(Message)]
struct SavedModel {
    #[prost(message, repeated, tag = "2")]
    meta_graphs: Vec<MetaGraph>,
}

#[derive(Message)]
struct MetaGraph {
    #[prost(message, optional, tag = "2")]
    graph_def: Option<Nodes>,
}

#[derive(Message)]
struct Nodes {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
}

#[derive(Message)]
struct Node {
    #[prost(string, tag = "2")]
    op: String,
}

#[derive(Message)]
struct Onnx {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(message, optional, tag = "7")]
    graph: Option<Skipped>,
}

#[derive(Message)]
struct Skipped {}

/// The error for a file that could not be imported, if it is in a format that we know.
pub(super) fn recognise(bytes: &[u8]) -> Option<Error> {
    let (format, help) = format(bytes)?;
    Some(Error::invalid(format!(
        "the file is {format}, and not a binary GraphDef\nhelp: {help}"
    )))
}

fn format(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let has = |at: usize, start: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(start));
    if let Some(&(_, _, format, help)) = SIGNATURES.iter().find(|(at, start, ..)| has(*at, start)) {
        return Some((format, help));
    }
    let has_ops = |meta: &MetaGraph| {
        let mut nodes = meta.graph_def.iter().flat_map(|graph| &graph.nodes);
        nodes.any(|node| !node.op.is_empty())
    };
    Some(if let Some(text) = text(bytes) {
        match text.split(['{', ':', '<']).next()?.trim_end() {
            "" if text.starts_with('{') => (
                "JSON",
                "if it is a GraphDef, parse it with `google.protobuf.json_format`, and write `SerializeToString()`",
            ),
            "saved_model_schema_version" | "meta_graphs" => {
                ("a SavedModel as a text proto", FREEZE)
            }
            "node" | "library" | "versions" | "meta_info_def" | "graph_def" => (
                "a text proto (`.pbtxt`)",
                "parse it with `google.protobuf.text_format`, and write the GraphDef's `SerializeToString()`",
            ),
            _ => return None,
        }
    } else if has(6, b"\0\0{") {
        (
            "a safetensors file",
            "it holds no graph, and `Session::load` reads it",
        )
    } else if SavedModel::decode(bytes).is_ok_and(|model| model.meta_graphs.iter().any(has_ops)) {
        ("a SavedModel", FREEZE)
    } else if MetaGraph::decode(bytes).is_ok_and(|meta| has_ops(&meta)) {
        (
            "a MetaGraphDef (`.meta`)",
            "in Python, parse it and write its `graph_def.SerializeToString()`",
        )
    } else if Onnx::decode(bytes).is_ok_and(|model| model.ir_version > 0 && model.graph.is_some()) {
        (
            "an ONNX model",
            "use the TensorFlow graph that it was converted from, if there is one",
        )
    } else {
        return None;
    })
}

/// The first line that is not blank or a comment, if the file is text.
fn text(bytes: &[u8]) -> Option<&str> {
    let sample = bytes[..bytes.len().min(SAMPLE)]
        .utf8_chunks()
        .next()?
        .valid();
    let is_plain = |c: char| !c.is_control() || c.is_ascii_whitespace();
    // The sample may end inside a character.
    let is_whole = sample.len() + 3 >= bytes.len().min(SAMPLE);
    let mut lines = sample.trim_start_matches('\u{feff}').lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
    first.filter(|_| is_whole && sample.chars().all(is_plain))
}

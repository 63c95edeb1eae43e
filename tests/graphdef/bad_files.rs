//! A file that cannot be imported gets a clear error, and leaves the graph as it was.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use eingraph::{Config, Error, Graph, Result, RunOptions, Session, feeds};
use fastrand::Rng;
use prost::Message;

use crate::case::{Case, read_index};
use crate::primitives::CASES;
use crate::proto::{FLOAT, GraphDef, HALF, INT32, Node, integers, node, placeholder, shape};
use crate::{assert_fails, import, path, unprefixed};

/// Imports into a graph that is in use, which a refusal must not change.
pub fn try_import(bytes: &[u8]) -> Result<Graph> {
    let graph = Graph::new();
    graph.constant(1)?.named("older")?;
    let before = graph.to_string();
    if let Err(error) = graph.import_graph_def(bytes, &unprefixed()) {
        assert_eq!(graph.to_string(), before);
        assert_eq!(graph.constant(1)?.named("x")?.name(), "x");
        return Err(error);
    }
    Ok(graph)
}

/// The nodes follow `x: f32[?, 3]`.
#[track_caller]
fn check_refused(nodes: &[Node], expected: &str) {
    let def = GraphDef::of([&[placeholder("x", FLOAT, &[-1, 3])], nodes].concat());
    assert_fails(try_import(&def.bytes()), expected);
}

fn own(name: &str) -> &'static Case {
    &CASES.iter().find(|(_, case)| case.name == name).unwrap().1
}

#[test]
fn another_format_is_named() {
    let field = |number: u8, contents: &[u8]| {
        let mut bytes = Vec::new();
        prost::encoding::bytes::encode(number.into(), &contents.to_vec(), &mut bytes);
        bytes
    };
    let graph = GraphDef::of([placeholder("x", FLOAT, &[])]).bytes();
    let meta_graph = [field(1, &field(4, b"serve")), field(2, &graph)].concat();
    let onnx = [
        &[8, 9],
        &field(2, b"pytorch")[..],
        &field(7, &field(2, b"main")),
    ]
    .concat();
    let fixture = |name| std::fs::read(path("fixtures").join(name)).unwrap();
    for (bytes, format) in [
        (
            [vec![8, 1], field(2, &meta_graph)].concat(),
            "a SavedModel, and",
        ),
        (meta_graph, "a MetaGraphDef"),
        (field(2, &graph), "a MetaGraphDef"),
        (onnx, "an ONNX model"),
        (b"node {\n  name: \"x\"\n}\n".into(), "a text proto"),
        (
            "\u{feff}# größe\r\n\r\nnode: { name: 'x' }".into(),
            "a text proto",
        ),
        (
            b"saved_model_schema_version: 1\n".into(),
            "a SavedModel as a text proto",
        ),
        (b"{\"format\": \"graph-model\"}".into(), "JSON"),
        (b"\x89HDF\r\n\x1a\n\0\0".into(), "an HDF5 file"),
        (b"\x1c\0\0\0TFL3\0\0".into(), "a TensorFlow Lite model"),
        (fixture("foreign/stored.npz"), "a zip archive"),
        (fixture("checkpoint_v1.safetensors"), "a safetensors file"),
        (graph[..graph.len() / 2].into(), "truncated"),
    ] {
        assert_fails(try_import(&bytes), &format!("the file is {format}"));
    }
}

#[test]
fn unsupported_ops_are_listed_together() {
    let def = GraphDef::of([
        placeholder("x", FLOAT, &[]),
        node("a", "TopKV2", &["x"]),
        node("b", "Svd", &["a"]),
        node("c", "Svd", &["b"]),
        placeholder("half", HALF, &[]),
    ]);
    let Err(Error::UnsupportedOps { ops, nodes, .. }) = try_import(&def.bytes()) else {
        panic!("the ops are not refused as unsupported");
    };
    assert_eq!(ops, ["Placeholder of float16", "Svd", "TopKV2"]);
    assert_eq!(nodes, ["half", "b", "a"]);
}

#[test]
fn wrong_edges_and_names() {
    let cycle = [
        node("a", "AddV2", &["x", "b"]),
        node("b", "Neg", &["a"]),
        node("c", "Neg", &["b"]),
    ];
    check_refused(&cycle, "a cycle through `a`");
    check_refused(&[node("a", "NoOp", &["^a"])], "a cycle through `a`");
    check_refused(&[node("a", "Neg", &["gone"])], "`gone` is not in the file");
    check_refused(
        &[node("a", "Neg", &["x", "^gone"])],
        "`gone` is not in the file",
    );
    check_refused(&[node("a", "Neg", &["x:1"])], "`x` has no output 1");
    check_refused(&[node("a", "AddV2", &["x"])], "too few");
    check_refused(&[node("a", "Neg", &["x", "x"])], "takes 1 input but has 2");
    check_refused(
        &[node("a", "NoOp", &[]), node("b", "Neg", &["a"])],
        "`b` (Neg)",
    );
    check_refused(&[node("x", "NoOp", &[])], "two nodes called `x`");
    check_refused(&[node("_a", "NoOp", &[])], "no valid name");
}

#[test]
fn wrong_shapes_and_attributes() {
    let applied = |op: &str, other: Node, expected: &str| {
        check_refused(
            &[node("y", op, &["x", &other.name]), other],
            &format!("`y` ({op}): {expected}"),
        );
    };
    applied("MatMul", placeholder("w", FLOAT, &[4, 2]), "");
    applied(
        "MatMul",
        placeholder("w", FLOAT, &[3]),
        "it multiplies matrices",
    );
    applied("AddV2", placeholder("w", FLOAT, &[2]), "");
    applied("AddV2", placeholder("w", INT32, &[3]), "");
    applied("Sum", integers("axes", &[1], &[2]), "");
    applied("Sum", integers("axes", &[2], &[1, -1]), "");
    applied("Transpose", integers("order", &[2], &[0, 0]), "");
    applied("Reshape", integers("to", &[2], &[-1, -1]), "");
    applied(
        "Reshape",
        placeholder("to", INT32, &[2]),
        "its shape depends on the values in `to`",
    );
    applied(
        "Einsum",
        placeholder("w", FLOAT, &[3]),
        "it lacks the attribute `equation`",
    );
    applied(
        "Assign",
        placeholder("w", FLOAT, &[3]),
        "it needs a variable",
    );
    check_refused(&[placeholder("w", FLOAT, &[-2])], "`w` (Placeholder)");
    check_refused(&[integers("w", &[2], &[1, 2, 3])], "lists 3 values");
    check_refused(&[integers("w", &[1 << 40, 1 << 40], &[1])], "`w` (Const)");
}

#[test]
fn a_value_that_tensorflow_checks_fails_the_run() -> Result<()> {
    let def = GraphDef::of([
        placeholder("x", FLOAT, &[2]),
        placeholder("at", INT32, &[]),
        node("finite", "CheckNumerics", &["x"]),
        node("picked", "Gather", &["x", "at"]),
    ]);
    let session = Session::new(&import(&def.bytes())?);
    assert_fails(
        session.run("finite", feeds!["x" => &[1.0, f32::NAN]]),
        "`finite",
    );
    for at in [-1, 2] {
        assert_fails(
            session.run("picked", feeds!["x" => &[1.0_f32, 2.0], "at" => at]),
            &format!("index `at` holds {at}, which is out of bounds for axis 0 of `x`"),
        );
    }
    Ok(())
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() -> Result<()> {
    let link = |n: usize| node(&format!("n{n}"), "Neg", &[&format!("n{}", n + 1)]);
    let mut def = GraphDef::of(Vec::from_iter((0..20_000).map(link)));
    def.nodes.push(node("n20000", "Neg", &["n0"]));
    assert_fails(try_import(&def.bytes()), "and 19993 more");
    *def.node("n20000") = placeholder("n20000", FLOAT, &[]);
    assert_eq!(import(&def.bytes())?.version(), 20_001);
    Ok(())
}

#[test]
fn a_newer_format_is_refused() {
    let mut def = GraphDef::parse(&own("state").graph_def);
    for node in &mut def.nodes {
        assert_eq!(node.attrs["_eingraph_version"].int, Some(1));
        node.attr("_eingraph_version").int = Some(2);
    }
    let expected = "version 2 of eingraph's format, and this release reads version 1";
    assert_fails(try_import(&def.bytes()), expected);
}

#[test]
fn a_truncated_file_is_refused() {
    assert_fails(try_import(b""), "empty");
    assert_fails(
        try_import(b"node { name: \"x\" op: \"NoOp\" }"),
        "not a binary GraphDef",
    );
    let ours = &own("state").graph_def;
    let between_nodes = |count| GraphDef {
        nodes: GraphDef::parse(ours).nodes[..count].into(),
        ..GraphDef::default()
    };
    for count in 1..=GraphDef::parse(ours).nodes.len() {
        assert_fails(try_import(&between_nodes(count).bytes()), "truncated");
    }
    for len in (1..ours.len()).step_by(37) {
        assert_fails(try_import(&ours[..len]), "truncated");
    }

    // TensorFlow needs no `versions`, so its file is still a GraphDef when it ends after a node.
    let theirs = std::fs::read(path("data/graphdef/mlp.pb")).unwrap();
    for len in (1..theirs.len()).filter(|&len| GraphDef::decode(&theirs[..len]).is_err()) {
        assert_fails(try_import(&theirs[..len]), "truncated");
    }
}

const EXTREMES: [i64; 9] = [-2, -1, 0, 1, 2, 3, 64, i32::MAX as i64, i64::MIN];

/// Makes one change that leaves a well-formed protobuf.
fn mutate(def: &mut GraphDef, random: &mut Rng) {
    let mut nodes = Vec::from_iter(def.all_nodes());
    let other = nodes[random.usize(..nodes.len())].clone();
    let node = nodes.swap_remove(random.usize(..nodes.len()));
    let numbers =
        Vec::from_iter((0..random.usize(..4)).map(|_| EXTREMES[random.usize(..EXTREMES.len())]));
    let key = random
        .choice(node.attrs.keys().cloned().collect::<Vec<_>>())
        .unwrap_or_default();
    match random.usize(..8) {
        0 => node.op = other.op,
        1 if !node.inputs.is_empty() => {
            let input = random.usize(..node.inputs.len());
            node.inputs[input] = other.name;
        }
        2 => node.inputs.push(format!("^{}", other.name)),
        3 => drop(node.attrs.remove(&key)),
        4 => node
            .attrs
            .extend(other.attrs.get(&key).map(|attr| (key, attr.clone()))),
        5 => {
            let values = Vec::from_iter(numbers.iter().map(|&n| n.max(i32::MIN.into()) as i32));
            let sizes = [values.len() as i64];
            *node = integers(
                &node.name,
                &sizes[..usize::from(values.len() != 1 || random.bool())],
                &values,
            );
        }
        _ => {
            let attr = node.attrs.entry(key).or_default();
            let number = numbers.first().copied().unwrap_or(7);
            attr.int = attr.int.map(|_| number);
            attr.dtype = attr.dtype.map(|_| random.i32(..24));
            attr.shape = attr.shape.take().map(|_| shape(&numbers));
            let texts = attr.list.iter_mut().flat_map(|list| &mut list.texts);
            if let Some(text) = random.choice(texts.chain(&mut attr.text).collect::<Vec<_>>()) {
                let digit = char::from(random.u8(b'0'..b'4'));
                *text = text.replacen(digit, &number.to_string(), 1);
            }
        }
    }
}

/// The environment variable `MUTATIONS` sets how many are tried on each file.
#[test]
fn a_mutated_file_never_panics() {
    let theirs = [
        read_index(&path("data/graphdef")),
        read_index(&path("data/graphdef/generated")),
    ];
    let cases = theirs.iter().flatten().chain(
        [
            "state",
            "layouts",
            "int32",
            "indexing",
            "random",
            "loops",
            "gradients",
            "branches",
            "conditional_loops",
            "calls",
        ]
        .map(own),
    );
    let config = Config::default().memory_limit(1 << 24);
    let options = RunOptions::default().timeout(Duration::from_secs(1));
    let rounds = std::env::var("MUTATIONS").map_or(24, |rounds| rounds.parse().unwrap());
    let (mut refused, mut ran, mut panics) = (0, 0, Vec::new());
    for case in cases {
        let original = GraphDef::parse(&case.graph_def);
        for seed in 0..rounds {
            let (mut random, mut def) = (Rng::with_seed(seed), original.clone());
            mutate(&mut def, &mut random);
            let mut bytes = def.bytes();
            if seed % 4 == 0 {
                bytes.clone_from(&case.graph_def);
                let position = random.usize(..bytes.len());
                bytes[position] ^= 1 << random.u8(..8);
            }
            let attempt = || {
                let session = Session::with_config(&try_import(&bytes)?, &config);
                let mut runs = case.runs.iter().take(2);
                runs.try_for_each(|run| run.in_session(&session, &options).map(drop))
            };
            match catch_unwind(AssertUnwindSafe(attempt)) {
                Ok(Ok(())) => ran += 1,
                Ok(Err(_)) => refused += 1,
                Err(_) => panics.push((&case.name, seed)),
            }
        }
    }
    assert_eq!(panics, []);
    assert!(
        refused > rounds && ran > rounds,
        "{refused} refused and {ran} ran"
    );
}

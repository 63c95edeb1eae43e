//! Every primitive goes out and comes back, both by our attributes and by TensorFlow's ops alone.

use std::collections::BTreeSet;
use std::path::Path;

use eingraph::{DType, ExportOptions, Extent, Graph, Result, Session, feeds};
use eingraph_ir::{Combine, Function, Op, Reducer, Running};
use ndarray::{Array1, array};

use crate::case::{Case, Match, Run, write_index};
use crate::primitives::CASES;
use crate::proto::{self, GraphDef};
use crate::{assert_fails, export, import};

/// Defines `kinds`, and a match that stops compiling when `Op` gains a variant.
macro_rules! kinds {
    ($($variant:ident => $kinds:expr,)*) => {
        const _: fn(&Op) = |op| match op {
            $(Op::$variant { .. })|* => {}
        };

        fn kinds() -> BTreeSet<&'static str> {
            [$(Vec::from_iter($kinds)),*].concat().into_iter().collect()
        }
    };
}

// A new op needs a line here, and then a place in a graph of primitives.rs.
kinds! {
    Input => ["input"],
    Constant => ["constant"],
    Literal => ["constant"],
    Size => ["size"],
    Iota => ["arange"],
    Map => Function::ALL.iter().map(|function| function.name()),
    Cast => ["cast"],
    Reduce => Reducer::ALL.iter().map(|reducer| reducer.name()),
    Routine => Running::ALL.map(Running::name),
    Contract => ["contract"],
    View => ["view"],
    Gather => ["gather"],
    Scatter => Combine::ALL.map(Combine::name),
    Uniform => ["uniform"],
    StopGradient => ["stop_gradient"],
    Loop => ["loop", "while"],
    Reshape => ["reshape"],
    Concat => ["concat"],
    Ensure => ["ensure"],
    Variable => ["variable"],
    Read => ["read"],
    Assign => ["assign"],
    IsSet => ["is_set"],
    Group => ["group"],
    Result => ["result"],
    Call => ["call"],
    Branch => ["branch"],
    Extern => ["extern"],
}

#[test]
fn the_runs_reach_every_primitive() -> Result<()> {
    let mut reached = BTreeSet::new();
    for (graph, case) in CASES.iter().chain([&crate::control::externs()?]) {
        let (mut seen, mut unvisited) = (BTreeSet::new(), Vec::new());
        for run in &case.runs {
            for name in run.fetches.iter().map(|(name, _)| name).chain(&run.targets) {
                unvisited.push(graph.operation(name)?);
            }
        }
        while let Some(operation) = unvisited.pop() {
            if seen.insert(operation.name().to_owned()) {
                reached.insert(operation.kind());
                unvisited.extend(operation.inputs().iter().map(|input| input.done()));
                unvisited.extend(operation.control_inputs());
            }
        }
    }
    assert_eq!(reached, kinds());
    Ok(())
}

#[test]
fn a_copy_has_the_same_nodes_and_gives_the_same_bits() -> Result<()> {
    for (graph, case) in CASES.iter() {
        let copy = import(&case.graph_def)?;
        assert_eq!(copy.to_string(), graph.to_string());
        assert!(export(&copy) == case.graph_def, "{}", case.name);
        case.check(&Session::new(&copy), Match::Bits);
    }
    Ok(())
}

#[test]
fn the_tensorflow_ops_alone_give_the_same_values() {
    for (_, case) in CASES.iter() {
        let mut def = GraphDef::parse(&case.graph_def);
        def.forget_eingraph();
        let copy = import(&def.bytes()).unwrap_or_else(|error| panic!("{}: {error}", case.name));
        let session = Session::new(&copy);
        if let Ok(initialiser) = copy.operation(".init") {
            session.run(initialiser, feeds![]).unwrap();
        }
        case.check(&session, Match::Close);
    }
}

/// `scripts/check.py exports` gives this folder to TensorFlow.
#[test]
fn the_exports_are_left_for_tensorflow() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("graphdef_exports");
    // The first two of these are beyond an import by ops.
    let more = [
        crate::control::externs(),
        crate::indexing::many_dimensions(),
        crate::placement::placed(),
    ]
    .map(Result::unwrap);
    let cases: Vec<&Case> = CASES.iter().chain(&more).map(|(_, case)| case).collect();
    write_index(&folder, &cases);
    for (written, case) in crate::case::read_index(&folder).iter().zip(cases) {
        let size = |runs: &[Run]| Vec::from_iter(runs.iter().map(|run| run.fetches.len()));
        assert!(written.graph_def == case.graph_def);
        assert_eq!(size(&written.runs), size(&case.runs));
    }
}

#[test]
fn names_that_tensorflow_refuses_come_back() -> Result<()> {
    let graph = Graph::new();
    let mut x = graph.input("größe 🦀", DType::F32, [Extent::dimension("n, \"m\"")])?;
    for name in [
        "_x",
        "-x",
        "a b",
        "a_b",
        "two\nlines",
        ".init",
        "x/.Const",
        "x>",
    ] {
        x = (x + 1.0)?.named(name)?;
    }
    let bytes = export(&graph);
    for node in GraphDef::parse(&bytes).nodes {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
        assert!(
            node.name.chars().all(is_plain) && !node.name.starts_with(['_', '-']),
            "{}",
            node.name
        );
    }
    assert_eq!(import(&bytes)?.to_string(), graph.to_string());
    Ok(())
}

#[test]
fn a_copy_still_checks_its_dimensions() -> Result<()> {
    let (graph, n) = (Graph::new(), Extent::dimension("N"));
    let sum = (graph.input("a", DType::F64, [&n])? + graph.input("b", DType::F64, [&n])?)?;
    sum.reshape((&n / 2, 2))?.named("pairs")?;
    let copy = import(&export(&graph))?;
    for lengths in [(4, 2), (3, 3)] {
        let (a, b) = (
            Array1::<f64>::ones(lengths.0),
            Array1::<f64>::ones(lengths.1),
        );
        let error = |graph| {
            Session::new(graph)
                .run("pairs", feeds!["a" => &a, "b" => &b])
                .unwrap_err()
        };
        assert_eq!(error(&copy), error(&graph));
    }
    Ok(())
}

#[test]
fn a_file_that_was_edited_is_read_by_its_ops() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [Extent::dimension("N")])?;
    let (name, feed) = (x.sin()?.name().to_owned(), array![4.0_f32]);
    let mut def = GraphDef::parse(&export(&graph));
    def.node(&name).op = "Sqrt".into();
    def.nodes.push(proto::node("added", "Neg", &[&name]));
    let result = Session::new(&import(&def.bytes())?).run("added", feeds!["x" => &feed])?;
    assert_eq!(result, array![-2.0_f32].into());

    def.node(&name).op = "BesselI0".into();
    assert_fails(import(&def.bytes()), "BesselI0");
    Ok(())
}

#[test]
fn more_axes_than_tensorflow_reads_are_not_exported() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, &[1_usize; 254][..])?;
    assert_eq!(import(&export(&graph))?.tensor("x")?.rank(), 254);
    x.reshape(&[1_usize; 255][..])?.named("y")?;
    let refusal = graph.as_graph_def(&ExportOptions::default());
    assert_fails(
        refusal,
        "a tensor of 255 axes, and TensorFlow reads at most 254",
    );
    Ok(())
}

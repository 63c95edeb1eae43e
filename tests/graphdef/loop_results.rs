//! Files of eingraph 0.1, in which each result of a loop describes the whole loop.

use std::fs;

use eingraph::{Graph, ImportOptions, Result, Session, feeds};
use ndarray::{Array1, array};

use crate::proto::GraphDef;
use crate::{export, import, path, unprefixed};

fn pieces() -> [Vec<u8>; 2] {
    let folder = path("fixtures/graphdef_v1/loop_results");
    ["first.pb", "second.pb"].map(|name| fs::read(folder.join(name)).unwrap())
}

/// What the first piece computes.
fn loss(x: &Array1<f64>, w: f64) -> f64 {
    let (mut h, mut total) = (x.clone(), x.sum());
    for _ in 1..x.len() {
        for _ in 0..2 {
            total += h.sum();
            h = (h * w).sin();
        }
        (h, total) = (h + x, total * w);
    }
    h.sum() + total
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-8, "{found} is not {expected}");
}

/// `dx` and `dw` are the gradients of `loss`. The last two results come after `w` is tripled.
fn check(graph: &Graph, prefix: &str) -> Result<()> {
    for x in [array![0.3, -1.1, 0.7], array![2.0], array![]] {
        let names =
            ["x", "loss", "dx", "dw", "power", "shifted"].map(|name| format!("{prefix}{name}"));
        let fetches = Vec::from_iter(names[1..].iter().map(String::as_str));
        let found = Session::new(graph).run(fetches, feeds![&*names[0] => &x])?;
        let found = Vec::from_iter(found.into_iter().map(|y| y.into_array::<f64>().unwrap()));
        let slope = |at: &dyn Fn(f64) -> f64| (at(1e-5) - at(-1e-5)) / 2e-5;
        assert_near(found[0].sum(), loss(&x, 0.5));
        assert_eq!(found[1].len(), x.len());
        for (n, &dx) in found[1].iter().enumerate() {
            let moved = |by| Array1::from_shape_fn(x.len(), |m| x[m] + by * f64::from(m == n));
            assert_near(dx, slope(&|by| loss(&moved(by), 0.5)));
        }
        assert_near(found[2].sum(), slope(&|by| loss(&x, 0.5 + by)));
        assert_near(found[3].sum(), 1.5_f64.powi(4));
        assert_near(found[4].sum(), (&x + (1.5 + 2.25 + 3.375)).sum());
    }
    Ok(())
}

fn loops(graph: &Graph) -> usize {
    let operations = graph.operations();
    operations
        .iter()
        .filter(|node| node.kind() == "loop")
        .count()
}

#[test]
fn their_pieces_open_joined_and_in_turn() -> Result<()> {
    let whole = pieces().concat();
    let joined = import(&whole)?;
    check(&joined, "")?;
    let nodes = GraphDef::parse(&whole).nodes;
    let whiles = nodes.iter().filter(|node| node.op == "StatelessWhile");
    assert_eq!(loops(&joined), whiles.count());
    assert_eq!(import(&export(&joined))?.to_string(), joined.to_string());

    let in_turn = Graph::new();
    for piece in pieces() {
        in_turn.import_graph_def(&piece, &unprefixed())?;
    }
    assert_eq!(in_turn.to_string(), joined.to_string());

    let prefixed = Graph::new();
    prefixed.import_graph_def(&whole, &ImportOptions::default())?;
    check(&prefixed, "import/")
}

#[test]
fn a_piece_may_start_between_the_results_of_a_loop() -> Result<()> {
    let mut first = GraphDef::parse(&pieces()[0]);
    let mut second = first.clone();
    let start = first
        .nodes
        .iter()
        .position(|node| node.name == "loop_1")
        .unwrap();
    second.nodes = first.nodes.split_off(start);
    for node in &mut second.nodes {
        node.attr("_eingraph_from_version").int = Some(5);
    }
    let graph = import(&first.bytes())?;
    graph.import_graph_def(&second.bytes(), &unprefixed())?;
    assert_eq!(graph.to_string(), import(&pieces()[0])?.to_string());
    assert_eq!(loops(&graph), 1);
    Ok(())
}

#[test]
fn their_loops_can_be_mapped_pruned_and_differentiated() -> Result<()> {
    let (graph, x) = (Graph::new(), array![0.3, -1.1, 0.7]);
    let given = graph.constant(&x)?;
    let options = unprefixed()
        .input_map("x", &given)
        .needed_by(["loss", "dx"]);
    graph.import_graph_def(&pieces().concat(), &options)?;
    assert_eq!(loops(&graph), 3);
    let anew = graph.tensor("loss")?.grad(&given)?;
    let (stored, anew) = Session::new(&graph).run(("dx", &anew), feeds![])?;
    let gap = stored.into_array::<f64>()? - anew.into_array::<f64>()?;
    assert_near(gap.abs().sum(), 0.0);
    Ok(())
}

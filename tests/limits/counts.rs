//! The limits on axes, operands, nodes and the entries of arrays.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eingraph::{AnyTensor, Config, DType, Error, Graph, Result, RunOptions, Session, feeds, graph};
use ndarray::ArrayD;

use crate::counting::{LIVE, PEAK};
use crate::proto::GraphDef;
use crate::{CAP, assert_fails, assert_usable, confined, confined_to};
use crate::{export, import, is_full, value};

const RANK: usize = 256;
const OPERANDS: usize = 1 << 17;
const NODES: usize = 1 << 22;

#[test]
fn a_tensor_of_256_axes_works_and_one_of_257_is_refused() {
    confined(|| {
        let shape: Vec<usize> = (0..RANK)
            .map(|axis| 1 + usize::from(axis % 32 == 5))
            .collect();
        let (graph, axes) = (Graph::new(), Vec::from_iter(0..RANK as isize));
        let x = graph.input("x", DType::F64, &shape[..])?;
        let reversed = x.transpose(&Vec::from_iter(axes.iter().rev().copied()))?;
        let labels = [Vec::from_iter(0..RANK), Vec::from_iter((0..RANK).rev())];
        let squares = AnyTensor::contract(&[&x, &reversed], &labels, &[5])?;
        let y = (squares.sum(&[0])? + x.cumsum(5)?.sum(&axes)?)?.named("y")?;
        y.grad(&x)?.sum(&axes)?.named("slope")?;
        let twos = ArrayD::from_elem(&shape[..], 2.0);
        let found = Session::new(&graph).run(["y", "slope"], feeds!["x" => &twos])?;
        let found = found.map(|x| x.into_array::<f64>().unwrap().sum());
        assert_eq!(found, [256.0 * 7.0, 256.0 * 5.5]);
        assert_fails(export(&graph), "TensorFlow reads at most 254");

        let (version, more) = (graph.version(), [&shape[..], &[1]].concat());
        let message = "may have 256 axes, and this one has 257";
        assert_fails(graph.input("x", DType::F64, &more[..]), message);
        assert_fails(x.reshape(&more[..]), message);
        assert_fails(x.broadcast_to([&[1], &shape[..]].concat()), message);
        assert_fails(x.windows(5, 1, 1), message);
        assert_fails(x.tensordot(&squares, 0), message);
        let array = ArrayD::from_elem(&more[..], 1.0);
        assert_fails(graph.constant(&array), message);
        assert_fails(eingraph::einsum("...->", &[array.view()]), message);
        assert_fails(x.reshape(vec![1; 1 << 20]), "this one has 1048576");
        assert_eq!(graph.version(), version);
        Ok(())
    });
}

/// Two tensors of 2¹⁶ elements meet in a product of rank 32, which must be sliced to fit.
#[test]
fn an_intermediate_of_rank_32_is_planned() {
    confined(|| {
        let graph = Graph::new();
        let x = graph.ones(DType::F32, [2; 16])?;
        let labels = [0..16, 16..32, 8..24].map(Vec::from_iter);
        let labels = [&labels[..], &[Vec::from_iter((0..8).chain(24..32))]].concat();
        let order = [(0, 1), (0, 2), (0, 1)];
        let y = AnyTensor::contract_in_order(&[&x; 4], &labels, &[], &order)?;
        let config = Config::default().memory_limit(1 << 26);
        let plan = Session::with_config(&graph, &config).plan(&y, feeds![])?;
        assert!(plan.peak_bytes() <= 1 << 26);
        let roomy = Config::default().imagine_memory(usize::MAX);
        let whole = Session::with_config(&graph, &roomy.optimize(false));
        let plan = whole.plan(&y, feeds![])?.to_string();
        assert!(plan.contains(&["2"; 32].join(", ")), "{plan}");
        Ok(())
    });
}

/// The trace of a product of identity matrices.
fn ring(graph: &Graph, operands: usize, order: &[(usize, usize)]) -> Result<AnyTensor> {
    let eye = graph.eye(DType::F64, 2)?;
    let labels = Vec::from_iter((0..operands).map(|n| [n, (n + 1) % operands]));
    match order {
        [] => AnyTensor::contract(&vec![&eye; operands], &labels, &[]),
        _ => AnyTensor::contract_in_order(&vec![&eye; operands], &labels, &[], order),
    }
}

#[test]
fn a_node_takes_131_072_operands_and_no_more() {
    confined_to(if is_full() { 4 * CAP } else { CAP }, || {
        let graph = Graph::new();
        let (session, one) = (Session::new(&graph), graph.constant(&[1.0])?);
        let size = if is_full() { OPERANDS } else { 2000 };
        // The first two, again and again, make a balanced tree.
        for order in [Vec::new(), vec![(0, 1); size - 1]] {
            assert_eq!(value(&session, &ring(&graph, size, &order)?)?, 2.0);
        }
        let joined = AnyTensor::concat(&vec![&one; OPERANDS], 0)?;
        assert_eq!(joined.shape()[0].value(), Some(OPERANDS));
        if is_full() {
            assert_eq!(value(&session, &joined.sum(&[0])?)?, OPERANDS as f64);
        }

        let message = "may take 131072 operands, and this one has 131073";
        let more = vec![&one; OPERANDS + 1];
        assert_fails(AnyTensor::concat(&more, 0), message);
        assert_fails(
            AnyTensor::einsum(&vec!["i"; more.len()].join(","), &more),
            message,
        );
        assert_fails(ring(&graph, more.len(), &vec![(0, 1); OPERANDS]), message);
        let labels = vec![[0]; more.len()];
        let order = eingraph::contraction_order(&labels, &[], &[2], &Default::default());
        assert_fails(order, message);
        assert_usable(&session);
        Ok(())
    });
}

/// Its result is so large that a smaller network would be repeated for each operand.
#[test]
fn the_gradient_of_a_large_network_is_as_large_as_the_network() {
    confined(|| {
        let (graph, links) = (Graph::new(), 1023);
        let x = graph.input("x", DType::F64, [2, 2])?;
        let end = graph.input("end", DType::F64, [1 << 14, 2])?;
        let mut labels = Vec::from_iter((0..links).map(|n| [n, n + 1]));
        labels.extend([[links + 1, 0], [links + 2, links]]);
        let operands = [vec![&x; links], vec![&end; 2]].concat();
        let y = AnyTensor::contract(&operands, &labels, &[links + 1, links + 2])?;
        y.sum(&[0, 1])?.grad(&x)?;
        let edges: usize = graph.operations().iter().map(|op| op.inputs().len()).sum();
        assert!(edges < 20 * labels.len(), "{edges}");
        Ok(())
    });
}

#[test]
fn a_loop_takes_room_in_step_with_what_it_carries() {
    confined(|| {
        let graph = Graph::new();
        let (session, one) = (Session::new(&graph), graph.constant(1.0)?);
        let values = if is_full() { 20_000 } else { 512 };
        let last = graph.repeat(3, &vec![&one; values], |_, x| Ok(x.to_vec()))?;
        assert_eq!(value(&session, &last[values - 1])?, 1.0);
        let edges: usize = graph.operations().iter().map(|op| op.inputs().len()).sum();
        assert_eq!(edges, 2 * values);
        Ok(())
    });
}

/// A file in which each of `depth` nested loops runs the next twice: 5 · 2^depth - 2 nodes.
fn doubling(depth: usize) -> Result<Vec<u8>> {
    fn inside(depth: usize, x: &AnyTensor) -> Result<Vec<AnyTensor>> {
        if depth == 0 {
            return Ok(vec![(-x)?]);
        }
        let once = x.graph().repeat(1, &[x], |_, x| inside(depth - 1, &x[0]))?;
        x.graph().repeat(1, &once, |_, x| Ok(x.to_vec()))
    }
    let graph = Graph::new();
    inside(depth, &graph.constant(1.0)?)?;
    let mut def = GraphDef::parse(&export(&graph)?);
    let mut lists = vec![&mut def.nodes];
    let functions = &mut def.library.as_mut().unwrap().functions;
    lists.extend(functions.iter_mut().map(|function| &mut function.nodes));
    for nodes in lists {
        let mut bodies = (nodes.iter_mut()).filter_map(|node| node.attrs.get_mut("_eingraph_body"));
        if let (Some(first), Some(second)) = (bodies.next(), bodies.next()) {
            *second = first.clone();
        }
    }
    Ok(def.bytes())
}

#[test]
fn a_graph_holds_4_194_304_nodes_with_those_of_its_loops() {
    confined(|| {
        assert_fails(import(&doubling(31)?), "may hold 4194304 nodes");

        let (graph, mut held) = (Graph::new(), 0);
        for depth in (1..20).rev() {
            let (bytes, nodes) = (doubling(depth)?, (7 << depth) - 5);
            let outcome = graph.import_graph_def(&bytes, &Default::default());
            assert_eq!(outcome.is_ok(), held + nodes <= NODES, "at depth {depth}");
            held += outcome.map_or(0, |_| nodes);
        }
        let mut last = graph.constant(1.0)?;
        for _ in held + 1..NODES {
            last = (-last)?;
        }
        let message = "may hold 4194304 nodes, and `neg";
        assert_fails(-&last, message);
        assert_fails(-&last, "would make it 4194305");
        assert_fails(last.grad(&last), "may hold 4194304 nodes");
        assert_eq!(value(&Session::new(&graph), &last)?.abs(), 1.0);
        Ok(())
    });
}

#[test]
fn arrays_and_unrolled_loops_that_would_exhaust_memory_are_refused() {
    graph! {
        graph Row { dim L; pub var cells: [f32[]; L] = zeros(); }
        graph Table { dim L; pub input cells: [[f32[]; L]; L]; }
        fn first<L, M, N>(cells: [[[f32[]; N]; M]; L]) -> f32[] { cells[0][0][0] }
        graph Steps {
            dim L;
            pub let mut x = 1.0;
            for _ in 0..L { on(everywhere) { x = -x; } }
        }
    }
    confined(|| {
        let graph = Graph::new();
        let (message, past) = ("from 0 to 1048576", (1 << 20) + 1);
        assert_fails(Row::new_in(&graph, past), message);
        assert_fails(Row::new_in(&graph, usize::MAX), message);
        assert_fails(Table::new_in(&graph, 1025), "1048576 entries");
        assert_fails(
            Steps::new_in(&graph, past),
            "1048576 steps, and not 1048577",
        );
        for lengths in [[1 << 20; 3], [1 << 20, 1 << 20, 0]] {
            let [l, m, n] = lengths;
            let prepared = first::prepare(&Default::default(), l, m, n);
            assert_fails(prepared, "may hold 4194304");
        }
        assert_eq!(graph.version(), 0);
        Ok(())
    });
}

/// Each level calls the next twice, in a block of its own.
macro_rules! doubling {
    ($last:ident) => {
        graph! { fn $last(x: f64[]) -> f64[] { x + 1 } }
    };
    ($first:ident $second:ident $($rest:ident)*) => {
        graph! {
            fn $first(x: f64[]) -> f64[] {
                let y: f64[] = $second(x);
                let z: f64[] = $second(y);
                z
            }
        }
        doubling!($second $($rest)*);
    };
}

#[test]
fn calls_that_double_at_each_level_are_stored_and_planned_once() {
    doubling!(a b c d e f g h i j k l m n o p q r s t u v w x y z aa bb cc dd ee ff gg hh ii jj kk ll mm nn oo);
    confined(|| {
        let graph = Graph::new();
        let zero = graph.input("zero", DType::F64, ())?.typed::<f64, ()>()?;
        let (session, feeds) = (Session::new(&graph), || feeds![zero => 0.0]);
        let (sum, peak) = peak_of(|| {
            let sum = a(&zero)?;
            assert!(export(&graph)?.len() < 1 << 20);
            session.plan(&sum, feeds()).map(|_| sum)
        });
        assert!(peak < 64 << 20 && graph.version() < 2000, "{peak}");
        let options = RunOptions::default().timeout(Duration::from_millis(50));
        let outcome = session.run_with(&sum?, feeds(), &options);
        assert!(matches!(outcome, Err(Error::TimedOut { .. })));

        session.plan(&a(&zero)?.grad(&zero)?, feeds())?;

        // The first is inlined, and the second is too large for that.
        assert_eq!(session.run(&gg(&zero)?, feeds())?, 256.0);
        assert_eq!(session.run(&w(&zero)?, feeds())?, 262_144.0);
        Ok(())
    });
}

/// The result of `work`, and the most bytes that it held at once.
fn peak_of<R>(work: impl FnOnce() -> R) -> (R, usize) {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    (work(), PEAK.load(Relaxed) - before)
}

#[test]
fn an_unrolled_loop_that_is_far_too_long_is_refused_early() {
    macro_rules! fibonacci {
        ($first:ident $second:ident) => {
            graph! { fn $first<N>(x: f64[N]) -> f64[N] { sin(x) } }
            graph! { fn $second<N>(x: f64[N]) -> f64[N] { cos(x) } }
        };
        ($first:ident $second:ident $third:ident $($rest:ident)*) => {
            graph! {
                fn $first<N>(x: f64[N]) -> f64[N] {
                    let y: f64[N] = $second(x);
                    let z: f64[N] = $third(y);
                    y + z
                }
            }
            fibonacci!($second $third $($rest)*);
        };
    }
    fibonacci!(r s t u v w aa bb cc dd ee ff gg hh ii jj kk);
    graph! {
        graph Steps {
            dim L;
            pub let mut x: f64[2] = ones();
            for _ in 0..L { on(everywhere) { let y: f64[2] = r(x); x = y; } }
        }
    }
    confined(|| {
        let ((), peak) = peak_of(|| {
            assert_fails(
                Steps::new_in(&Graph::new(), 1 << 20),
                "may hold 4194304 nodes",
            );
        });
        assert!(peak < 32 << 20, "{peak}");
        Ok(())
    });
}

//! Gradients go through a file, and can be taken of what comes out of one.

use eingraph::{AnyTensor, DType, Extent, Graph, Result, Session, feeds};
use ndarray::array;

use crate::case::{Case, Match, array, read_index};
use crate::primitives::{data, record, run};
use crate::proto::{FLOAT, GraphDef, node, placeholder};
use crate::{export, import, path, unprefixed};

/// The `loss` of a recurrent net, which goes through each of the primitives that move elements.
fn recurrent() -> Result<Graph> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, (Extent::dimension("B"), 3))?;
    let w = graph.input("w", DType::F64, (3, 3))?;
    let at = graph.input("at", DType::I32, [Extent::dimension("N")])?;
    let last = graph.repeat(3, &[&x, &x], |step, carried| {
        let h = (carried[0].matmul(&w)? + w.gather(step, 0)?)?.tanh()?;
        Ok(vec![h.clone(), carried[1].scatter(step, 1, h.sum(&[1])?)?])
    })?;
    let peaks = last[1]
        .pad(&[(0, 0), (1, 1)], 0.0)?
        .windows(1, 2, 2)?
        .max(&[2])?;
    let picked = last[0].softmax(1)?.gather(&at, 1)?.log()?;
    (peaks.sum(&[0, 1])? - picked.sum(&[0, 1])?)?.named("loss")?;
    Ok(graph)
}

fn differentiate(graph: &Graph) -> Result<Vec<AnyTensor>> {
    (graph.tensor("loss")?).grads(&[graph.tensor("x")?, graph.tensor("w")?])
}

pub fn gradients() -> Result<(Graph, Case)> {
    let graph = recurrent()?;
    let shown = differentiate(&graph)?;
    let runs = [2, 1].map(|rows| {
        let feeds = [
            ("x", data("float64", &[rows, 3])),
            ("w", data("float64", &[3, 3])),
            ("at", array("int32", &[3], &[2.0, 0.0, 2.0])),
        ];
        run(&feeds, &shown)
    });
    record("gradients", graph, runs.into())
}

#[test]
fn a_copy_has_the_same_gradients() -> Result<()> {
    let copy = import(&export(&recurrent()?))?;
    differentiate(&copy)?;
    assert!(export(&copy) == gradients()?.1.graph_def);
    Ok(())
}

#[test]
fn the_gradients_of_an_import_are_those_of_tensorflow() -> Result<()> {
    let cases = read_index(&path("data/graphdef/generated"));
    let case = cases
        .iter()
        .find(|case| case.name == "differentiable")
        .unwrap();
    let (graph, options) = (Graph::new(), unprefixed().needed_by(["loss"]));
    graph.import_graph_def(&case.graph_def, &options)?;
    for (name, ours) in ["dx", "dw"].into_iter().zip(differentiate(&graph)?) {
        ours.named(name)?;
    }
    case.check(&Session::new(&graph), Match::Close);
    Ok(())
}

#[test]
fn an_imported_stop_gradient_stops_it() -> Result<()> {
    for op in ["StopGradient", "PreventGradient"] {
        let graph = import(
            &GraphDef::of([
                placeholder("x", FLOAT, &[1, 2]),
                node("fixed", op, &["x"]),
                node("y", "Mul", &["x", "fixed"]),
            ])
            .bytes(),
        )?;
        let slope = graph.tensor("y")?.sum(&[0, 1])?.grad(&graph.tensor("x")?)?;
        let x = array![[3.0_f32, 5.0]];
        assert_eq!(
            Session::new(&graph).run(&slope, feeds!["x" => &x])?,
            x.into()
        );
    }
    Ok(())
}

/// TensorFlow's kernels for this disagree with each other. This is what oneDNN's gives.
#[test]
fn the_first_of_equal_elements_takes_the_gradient_of_a_pool_over_three_axes() -> Result<()> {
    let mut pool = node("y", "MaxPool3D", &["x"]);
    pool.attr("padding").text = Some("VALID".into());
    pool.attr("ksize").list.get_or_insert_default().ints = vec![1, 2, 1, 2, 1];
    let graph = import(&GraphDef::of([placeholder("x", FLOAT, &[1, 2, 1, 2, 1]), pool]).bytes())?;
    let y = graph.tensor("y")?.sum(&[0, 1, 2, 3, 4])?;
    let (slope, session) = (y.grad(&graph.tensor("x")?)?, Session::new(&graph));
    let volume = |numbers: [f64; 4]| array("float32", &[1, 2, 1, 2, 1], &numbers);
    let found = session.run(&slope, feeds!["x" => &volume([0.0, 2.0, 2.0, 2.0])])?;
    assert_eq!(found, volume([0.0, 1.0, 0.0, 0.0]));
    let y = session.run(&y, feeds!["x" => &volume([0.0, f64::NAN, 2.0, 1.0])])?;
    assert!(y.into_array::<f32>()?.sum().is_nan());
    Ok(())
}

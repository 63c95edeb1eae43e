//! `PlaceholderWithDefault` takes any feed of its stated shape, and otherwise gives its default.

use eingraph::{Graph, Result, Session, feeds};
use ndarray::{Array2, array};

use crate::case::{Case, array as any};
use crate::primitives::{record, run};
use crate::proto::{FLOAT, GraphDef, INT32, Node, integers, node, placeholder, shape};
use crate::{assert_fails, export, import, unprefixed};

fn with_default(name: &str, default: &str, sizes: &[i64]) -> Node {
    let mut node = node(name, "PlaceholderWithDefault", &[default]);
    node.attr("dtype").dtype = Some(INT32);
    node.attr("shape").shape = Some(shape(sizes));
    node
}

/// The nodes follow `p: i32[?, 2]`, whose default is `[[1, 2]]`, and `x: i32[?, 2]`.
fn file(nodes: &[Node]) -> Vec<u8> {
    let first = [
        integers("default", &[1, 2], &[1, 2]),
        with_default("p", "default", &[-1, 2]),
        placeholder("x", INT32, &[-1, 2]),
    ];
    GraphDef::of([&first, nodes].concat()).bytes()
}

fn uses() -> Vec<u8> {
    file(&[
        node("negated", "Neg", &["p"]),
        node("shape", "Shape", &["p"]),
        node("sum", "AddV2", &["negated", "x"]),
        with_default("q", "p", &[-1, 2]),
        node("zeros", "ZerosLike", &["q"]),
    ])
}

fn three() -> Array2<i32> {
    array![[1, 2], [3, 4], [5, 6]]
}

/// For TensorFlow to run the export of.
pub fn defaults() -> Result<(Graph, Case)> {
    let graph = import(&uses())?;
    let shown = ["shape", "sum", "zeros"].map(|name| graph.tensor(name).unwrap());
    let (x, one) = (("x", three().into()), any("int32", &[1, 2], &[7.0, 8.0]));
    let runs = vec![
        run(std::slice::from_ref(&x), &shown),
        run(&[x.clone(), ("p", (2 * three()).into())], &shown),
        run(&[x, ("p", one)], &shown),
    ];
    record("defaults", graph, runs)
}

#[test]
fn a_feed_may_have_other_extents_than_the_default() -> Result<()> {
    let graph = import(&uses())?;
    for graph in [import(&export(&graph))?, graph] {
        let (session, x) = (Session::new(&graph), three());
        assert_eq!(session.run("negated", feeds![])?, array![[-1, -2]].into());
        assert_eq!(session.run("negated", feeds!["p" => &x])?, (-&x).into());
        assert_eq!(session.run("shape", feeds![])?, array![1, 2].into());
        assert_eq!(
            session.run("shape", feeds!["p" => &x])?,
            array![3, 2].into()
        );
        assert_eq!(session.run("zeros", feeds![])?.shape(), [1, 2]);
        assert_eq!(session.run("zeros", feeds!["p" => &x])?.shape(), [3, 2]);
        assert_eq!(session.run("zeros", feeds!["q" => &x])?.shape(), [3, 2]);
        assert_fails(
            session.run("negated", feeds!["p" => &x.t()]),
            "axis 1 of `p`",
        );
    }
    Ok(())
}

#[test]
fn a_default_of_one_row_still_stretches() -> Result<()> {
    let session = Session::new(&import(&uses())?);
    for rows in [0, 1, 3] {
        let x = Array2::from_shape_fn((rows, 2), |(i, j)| (10 * i + j) as i32);
        assert_eq!(
            session.run("sum", feeds!["x" => &x])?,
            (&x - &array![1, 2]).into()
        );
        assert_eq!(
            session.run("sum", feeds!["x" => &x, "p" => &(3 * &x)])?,
            (-2 * &x).into()
        );
    }
    let misfit = feeds!["x" => &[[0, 0]; 4], "p" => &[[0, 0]; 2]];
    assert_fails(session.run("sum", misfit), "`sum` cannot stretch");
    Ok(())
}

#[test]
fn a_gradient_is_summed_over_the_rows_that_it_stretched_to() -> Result<()> {
    let mut cast = node("real", "Cast", &["p"]);
    cast.attr("DstT").dtype = Some(FLOAT);
    let w = placeholder("w", FLOAT, &[-1, 2]);
    let graph = import(&file(&[cast, w, node("y", "Mul", &["real", "w"])]))?;
    let slope = graph
        .tensor("y")?
        .sum(&[0, 1])?
        .grad(&graph.tensor("real")?)?;
    let (session, w) = (Session::new(&graph), three().mapv(|x| x as f32));
    assert_eq!(
        session.run(&slope, feeds!["w" => &w])?,
        array![[9.0_f32, 12.0]].into()
    );
    assert_eq!(
        session.run(&slope, feeds!["w" => &w, "p" => &three()])?,
        w.into()
    );
    Ok(())
}

#[test]
fn the_default_runs_even_where_ops_need_its_extents() -> Result<()> {
    let graph = import(&file(&[node("y", "Squeeze", &["p"])]))?;
    assert_eq!(
        Session::new(&graph).run("y", feeds![])?,
        array![1, 2].into()
    );
    Ok(())
}

#[test]
fn a_default_that_no_run_could_use_is_no_obstacle() -> Result<()> {
    let six = integers("six", &[1], &[6]);
    let graph = import(&file(&[six, node("y", "Reshape", &["p", "six"])]))?;
    let y = Session::new(&graph).run("y", feeds!["p" => &three()])?;
    assert_eq!(y, array![1, 2, 3, 4, 5, 6].into());
    Ok(())
}

#[test]
fn an_export_can_be_imported_for_one_shape() -> Result<()> {
    let graph = Graph::new();
    let options = unprefixed().fed_shape("p", [3, 2]);
    graph.import_graph_def(&export(&import(&uses())?), &options)?;
    let negated = Session::new(&graph).run("negated", feeds!["p" => &three()])?;
    assert_eq!(negated, (-three()).into());
    Ok(())
}

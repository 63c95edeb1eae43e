//! The builder's calls: they run as their bodies would, and refuse what a body cannot hold.

use eingraph::{AnyTensor, DType, Graph, Result, Session, feeds};

fn scalar(graph: &Graph, name: &str) -> Result<AnyTensor> {
    graph.input(name, DType::F64, ())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, message: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

#[test]
fn a_result_needs_only_the_arguments_that_lead_to_it() -> Result<()> {
    let graph = Graph::new();
    let (a, b) = (scalar(&graph, "a")?, scalar(&graph, "b")?);
    let count = graph.variable("count", &graph.constant(0.0)?)?;
    let counted = count.assign((&count + &b)?)?;
    let results = graph.recompute(&[&a, &counted], |x| {
        graph.recompute(&[&x[0], &x[1]], |x| Ok(vec![(&x[0] * 2)?, (&x[1] * 3)?]))
    })?;
    let [early, late] = [0, 1].map(|n| graph.control_dependencies(&results[n], || &count + 0));
    let session = Session::new(&graph);
    let doubled = results[0].typed::<f64, ()>()?;
    assert_eq!(session.run(&doubled, feeds![a => 4.0])?, 8.0);
    let reads = [early?.typed::<f64, ()>()?, late?.typed()?];
    assert_eq!(session.run(&reads, feeds![a => 4.0, b => 5.0])?, [0.0, 5.0]);
    Ok(())
}

#[test]
fn an_error_in_a_call_names_the_node_after_the_call() -> Result<()> {
    let graph = Graph::new();
    let (x, one) = (graph.input("x", DType::I64, ())?, graph.constant(1_i64)?);
    let y = graph.name_scope("layer", || {
        graph.recompute(&[&x], |x| {
            graph.repeat(2, &[&x[0]], |_, x| Ok(vec![(&one / &x[0])?.named("q")?]))
        })
    })?;
    let outcome = Session::new(&graph).run(&y[0], feeds![x => 2_i64]);
    assert_refused(outcome, "`layer/recompute/div`");
    Ok(())
}

#[test]
fn a_call_that_is_refused_adds_nothing() -> Result<()> {
    let graph = Graph::new();
    let (x, w) = (scalar(&graph, "x")?, scalar(&graph, "w")?);
    let same = |x: &[AnyTensor]| Ok(x.to_vec());
    assert_refused(
        graph.recompute(&[&x], |x| {
            Ok(vec![
                graph.variable("v", &graph.constant(1.0)?)?.assign(&x[0])?,
            ])
        }),
        "a call cannot hold the variable `recompute/v`",
    );
    assert_refused(
        graph.custom_gradient(&[&x], |x| Ok(vec![(&x[0] * &w)?]), |_, _, dy| same(dy)),
        "uses `w`, which it is not given",
    );
    assert_refused(
        graph.custom_gradient(&[&x], same, |_, _, dy| Ok(vec![dy[0].cast(DType::F32)?])),
        "the gradient of `custom_gradient` must give f64[], but",
    );
    assert_refused(
        graph.custom_gradient(&[&x, &w], same, |_, _, dy| same(&dy[1..])),
        "must give 2 values, and not 1",
    );
    assert_eq!(graph.version(), 2);
    Ok(())
}

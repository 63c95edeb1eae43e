//! What a gradient may be taken of, and what it does to its graph.

use eingraph::{AnyTensor, DType, Error, Graph, Result, Session, feeds};

use crate::errors::assert_fails;
use crate::support::{parts, total, value};

#[test]
fn any_node_may_be_the_variable() -> Result<()> {
    let graph = Graph::new();
    let (x, unrelated) = (graph.constant(3.0)?, graph.ones(DType::C64, [1])?);
    let square = (&x * &x)?;
    let loss = (&square * &x)?;
    let later = (&loss * 2.0)?;
    let grads = loss.grads(&[&x, &square, &loss, &later, &x, &unrelated])?;
    let found: Vec<f64> = grads.into_iter().flat_map(|grad| value(Ok(grad))).collect();
    assert_eq!(found, [27.0, 3.0, 1.0, 0.0, 27.0, 0.0, 0.0]);
    assert!(loss.grads(&[] as &[AnyTensor])?.is_empty());
    Ok(())
}

#[test]
fn stop_gradient_makes_a_constant() -> Result<()> {
    let x = Graph::new().constant(3.0)?;
    let stopped = (&x * &x)?.stop_gradient()?;
    let loss = (&stopped * &x)?;
    assert_eq!(value(Ok(loss.clone())), [27.0]);
    assert_eq!(value(loss.grad(&x)), [9.0]);
    assert_eq!(value(loss.grad(&x)?.grad(&x)), [0.0]);
    assert_eq!(value(loss.grad(&stopped)), [3.0]);
    Ok(())
}

#[test]
fn a_gradient_without_meaning_is_refused() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [3])?;
    let (z, n) = (
        graph.input("z", DType::C32, ())?,
        graph.input("n", DType::I64, ())?,
    );
    let (loss, foreign) = (total(&x.exp()?)?, Graph::new().input("y", DType::F32, ())?);
    let version = graph.version();
    assert_fails(x.grad(&x), "needs a scalar loss, but `x` is f32[3]");
    assert_fails(x.grads(&[] as &[AnyTensor]), "needs a scalar loss");
    assert_fails(z.grad(&x), "needs a real loss, but `z` is c32[]");
    assert_fails(n.grad(&x), "needs a loss that is a float, but `n` is i64[]");
    assert_fails(
        loss.grads(&[&x, &n]),
        "floats or complex numbers, but `n` is i64[]",
    );
    assert!(matches!(
        loss.grads(&[&x, &foreign]),
        Err(Error::OtherGraph { .. })
    ));
    graph.finalize();
    for _ in 0..2 {
        assert!(matches!(loss.grad(&x), Err(Error::Finalized { .. })));
    }
    assert_eq!(graph.version(), version);
    Ok(())
}

#[test]
fn an_index_out_of_range_fails_the_gradient_too() -> Result<()> {
    let graph = Graph::new();
    let (x, at) = (
        graph.ones(DType::F64, [3])?,
        graph.input("at", DType::I64, ())?,
    );
    let grad = x.gather(&at, 0)?.grad(&x)?;
    assert_fails(Session::new(&graph).run(&grad, feeds![at => 3_i64]), "`at`");
    Ok(())
}

#[test]
fn nodes_are_named_after_what_they_differentiate() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, ())?;
    let loss = x.sin()?.exp()?;
    assert_eq!(
        graph.name_scope("train", || loss.grad(&x))?.name(),
        "train/grad/x"
    );
    assert_eq!(graph.operation("train/grad/sin/cos")?.inputs(), [x]);
    Ok(())
}

#[test]
fn nodes_that_were_taken_back_are_not_reused() -> Result<()> {
    let graph = Graph::new();
    let (x, y) = (graph.constant(2.0)?, graph.constant(5.0)?);
    let loss = (&x * &y)?.pow(2)?;
    assert_eq!(value(loss.grad(&y)), [40.0]);
    let summed = graph.repeat(3, &[&y], |_, sum| Ok(vec![(&sum[0] + loss.grad(&x)?)?]))?;
    assert_eq!(value(Ok(summed[0].clone())), [305.0]);
    let failed = graph.repeat(3, &[&y], |_, _| loss.grad(&x).map(|_| Vec::new()));
    assert_fails(failed, "its step gives 0");
    (0..10).try_for_each(|_| x.exp().map(drop))?;
    assert_eq!(value(loss.grad(&x)), [100.0]);

    // These losses come and go at one place in the graph.
    assert_fails(
        graph.repeat(1, &[&x], |_, y| y[0].exp()?.grads(&[&y[0]; 2])),
        "its step gives 2",
    );
    let slope = graph.repeat(1, &[&x], |_, y| y[0].log()?.grads(y))?;
    assert_eq!(value(Ok(slope[0].clone())), [0.5]);
    Ok(())
}

#[test]
fn threads_share_a_backward_pass() -> Result<()> {
    let graph = Graph::new();
    let x: Vec<_> = (1..=8)
        .map(|n| graph.constant(f64::from(n)).unwrap())
        .collect();
    let loss = x
        .iter()
        .try_fold(graph.constant(1.0)?, |product, x| product * x)?;
    std::thread::scope(|scope| {
        for (n, x) in (1..).zip(&x) {
            let loss = &loss;
            scope.spawn(move || assert_eq!(value(loss.grad(x)), [f64::from(40_320 / n)]));
        }
    });
    Ok(())
}

#[test]
fn a_chain_of_100_000_nodes() -> Result<()> {
    let graph = Graph::new();
    let x: Vec<_> = (0..100)
        .map(|_| graph.input("x", DType::F64, ()).unwrap())
        .collect();
    let mut y = x[1..].iter().try_fold(x[0].clone(), |sum, x| sum + x)?;
    for _ in 0..100_000 {
        y = (-y)?;
    }
    let first = y.grad(&x[0])?;
    let version = graph.version();
    x[1..].iter().try_for_each(|x| y.grad(x).map(drop))?;
    assert_eq!(graph.version(), version + 99);
    assert_eq!(parts(&Session::new(&graph).run(&first, feeds![])?), [1.0]);
    Ok(())
}

#[test]
fn each_of_many_losses_looks_back_only_to_its_variable() -> Result<()> {
    let graph = Graph::new();
    let mut x = graph.constant(1.0)?;
    for _ in 0..5_000 {
        x = (&x - ((&x * &x)?.grad(&x)? * 1e-4)?)?;
    }
    assert!((value(Ok(x))[0] - 0.9998_f64.powi(5_000)).abs() < 1e-9);
    Ok(())
}

#[test]
fn products_of_several_values_at_once() -> Result<()> {
    let graph = Graph::new();
    let [x, y, one, ten] = [2.0, 3.0, 1.0, 10.0].map(|x| graph.constant(x).unwrap());
    let (product, unrelated) = ((&x * &y)?, graph.ones(DType::F64, [2])?);
    let cube = (&product * &x)?;
    let all = |found: Vec<AnyTensor>| {
        found
            .into_iter()
            .flat_map(|x| value(Ok(x)))
            .collect::<Vec<_>>()
    };
    let tangents = AnyTensor::jvps(&[&product, &cube, &x, &unrelated], &[&x, &y], &[&one, &ten])?;
    assert_eq!(all(tangents), [23.0, 52.0, 1.0, 0.0, 0.0]);
    let cotangents = AnyTensor::vjps(&[&product, &cube], &[&x, &y, &unrelated], &[&one, &ten])?;
    assert_eq!(all(cotangents), [123.0, 42.0, 0.0, 0.0]);
    // A value in between changes by its own tangent, and by what it gets from earlier ones.
    assert_eq!(
        all(AnyTensor::jvps(&[&cube], &[&x, &product], &[&one, &ten])?),
        [32.0]
    );
    assert_eq!(x.sin()?.jvp(&x, &one)?.name(), "jvp/sin");
    Ok(())
}

#[test]
fn a_product_without_meaning_is_refused() -> Result<()> {
    let graph = Graph::new();
    let (x, n) = (
        graph.input("x", DType::F32, [3])?,
        graph.input("n", DType::I64, [3])?,
    );
    let (y, wide) = (total(&x)?, x.cast(DType::F64)?);
    let (foreign, version) = (Graph::new().input("x", DType::F32, [3])?, graph.version());
    assert_fails(
        y.jvp(&n, &n),
        "floats or complex numbers, but `n` is i64[3]",
    );
    assert_fails(
        n.vjp(&x, &n),
        "floats or complex numbers, but `n` is i64[3]",
    );
    assert_fails(y.jvp(&x, &y), "type of `x`");
    assert_fails(y.jvp(&x, &wide), "type of `x`");
    assert_fails(y.vjp(&x, &x), "type of `sum`");
    assert_fails(
        AnyTensor::jvps(&[&y], &[&x], &[&x, &x]),
        "1 value, but has 2",
    );
    assert!(matches!(y.jvp(&x, &foreign), Err(Error::OtherGraph { .. })));
    assert_eq!(graph.version(), version);
    Ok(())
}

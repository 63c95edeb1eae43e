//! Variables, assigns and control scopes.

use eingraph::{AnyTensor, DType, Graph, Result, Session, feeds};

use crate::errors::assert_fails;
use crate::support::{parts, value};

/// A variable that starts at 3.
fn variable() -> Result<(Graph, AnyTensor)> {
    let graph = Graph::new();
    let w = graph.variable("w", &graph.constant(3.0)?)?;
    Ok((graph, w))
}

#[test]
fn descent_finds_a_minimum() -> Result<()> {
    let (graph, w) = variable()?;
    let loss = (&w - 1.0)?.pow(2)?;
    let step = w.assign((&w - (loss.grad(&w)? * 0.25)?)?)?;
    let session = Session::new(&graph);
    for expected in [2.0, 1.5, 1.25] {
        assert_eq!(parts(&session.run(&step, feeds![])?), [expected]);
    }
    Ok(())
}

#[test]
fn an_initialiser_is_not_followed() -> Result<()> {
    let (graph, w) = variable()?;
    let derived = graph.variable("derived", &(&w * 2.0)?)?;
    assert_eq!(value((&derived * &w)?.grad(&w)), [6.0]);
    Ok(())
}

#[test]
fn an_assign_passes_the_gradient_to_its_value() -> Result<()> {
    let (graph, w) = variable()?;
    let x = graph.constant(5.0)?;
    let loss = w.assign((&x * &x)?)?;
    assert_eq!(value(loss.grad(&x)), [10.0]);
    assert_eq!(value(loss.grad(&w)), [0.0]);
    Ok(())
}

#[test]
fn a_read_after_an_assign_is_the_assigned_value() -> Result<()> {
    let (graph, w) = variable()?;
    let other = graph.variable("other", &graph.constant(7.0)?)?;
    let first = w.assign((&w * 2.0)?)?;
    let second = graph.control_dependencies(&first, || w.assign((&w * &other)?))?;
    let group = graph.group("done", &second)?;
    let loss = graph.control_dependencies(&group, || (&w * &w)? + &other)?;
    assert_eq!(value(loss.grad(&w)), [2.0 * 42.0 * 14.0]);
    assert_eq!(value(loss.grad(&other)), [2.0 * 42.0 * 6.0 + 1.0]);
    assert_eq!(value(loss.grad(&first)), [2.0 * 42.0 * 7.0]);

    // In a scope, the variable stands for its value there.
    let after = |assign| value(graph.control_dependencies(assign, || loss.grad(&w)));
    assert_eq!(after(&first), [2.0 * 42.0 * 7.0]);
    assert_eq!(after(&second), [2.0 * 42.0]);
    Ok(())
}

#[test]
fn two_steps_of_descent_in_one_run() -> Result<()> {
    let (graph, w) = variable()?;
    let step = || w.assign((&w - ((&w * &w)?.grad(&w)? * 0.25)?)?);
    let first = step()?;
    assert_eq!(value(graph.control_dependencies(&first, step)), [0.75]);
    Ok(())
}

#[test]
fn a_gradient_in_a_scope_waits_but_uses_the_values_of_its_loss() -> Result<()> {
    let (graph, w) = variable()?;
    let x = graph.constant(5.0)?;
    let (square, product) = ((&w * &w)?, (&w * &x)?);
    let reset = w.assign(100.0)?;
    let grads = graph.control_dependencies(&reset, || {
        Ok([square.grad(&w)?, (product.grad(&x)? * 1.0)?])
    })?;
    let session = Session::new(&graph);
    assert_eq!(
        session.run(&grads, feeds![])?.map(|x| parts(&x)[0]),
        [6.0, 3.0]
    );
    assert_eq!(parts(&session.run(&w, feeds![])?), [100.0]);

    // What it built is shared with gradients that wait for nothing.
    let session = Session::new(&graph);
    assert_eq!(parts(&session.run(&square.grad(&w)?, feeds![])?), [6.0]);
    assert_eq!(parts(&session.run(&w, feeds![])?), [3.0]);
    Ok(())
}

#[test]
fn a_loop_reads_a_variable_in_its_scope() -> Result<()> {
    let (graph, w) = variable()?;
    let (one, doubled) = (graph.ones(DType::F64, ())?, w.assign((&w * 2.0)?)?);
    let cube = || graph.repeat(3, &[&one], |_, y| Ok(vec![(&y[0] * &w)?]));
    assert_eq!(value(cube()?[0].grad(&w)), [27.0]);
    assert_eq!(
        value(graph.control_dependencies(&doubled, cube)?[0].grad(&w)),
        [216.0]
    );
    Ok(())
}

#[test]
fn a_gradient_in_a_loop_that_waits_for_an_assign() -> Result<()> {
    let (graph, w) = variable()?;
    let (one, square) = (graph.constant(1.0)?, (&w * &w)?);
    let doubled = w.assign((&w * 2.0)?)?;
    let once = |loss: &dyn Fn() -> Result<AnyTensor>| {
        let step = || graph.repeat(1, &[&one], |_, _| loss()?.grads(&[&w]));
        Ok::<_, eingraph::Error>(graph.control_dependencies(&doubled, step)?.remove(0))
    };
    assert_eq!(value(once(&|| &w * &w)), [12.0]);
    assert_fails(
        once(&|| &square * 2.0),
        "assign to `w` cannot pass through `mul`",
    );
    Ok(())
}

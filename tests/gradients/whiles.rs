//! Derivatives through loops whose number of steps only the run knows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use eingraph::{AnyTensor, DType, Extent, Feeds, Graph, Kernel, Result, Session, feeds};
use ndarray::{Array1, array};

use crate::support::{between, complex, is_close, parts, real, total, value};

/// `step` applied `count` times by a `while`.
fn times(
    count: i64,
    initial: &[&AnyTensor],
    step: impl FnOnce(&AnyTensor, &[AnyTensor]) -> Result<Vec<AnyTensor>>,
) -> Result<Vec<AnyTensor>> {
    let graph = initial[0].graph();
    graph.for_loop(
        &graph.constant(0_i64)?,
        &graph.constant(count)?,
        initial,
        step,
    )
}

/// A pendulum with a kick that depends on the step, so that no step can stand in for another.
fn swing(number: &AnyTensor, y: &[AnyTensor], stiffness: &AnyTensor) -> Result<Vec<AnyTensor>> {
    let kick = (number.cast(DType::F64)? * 0.37)?.sin()?;
    let speed = (&y[1] + ((kick - (y[0].sin()? * stiffness)?)? * 0.01)?)?;
    Ok(vec![(&y[0] + (&speed * 0.01)?)?, speed])
}

#[test]
fn every_number_of_steps_gives_what_a_counted_loop_gives() -> Result<()> {
    let graph = Graph::new();
    let steps = Extent::dimension("T");
    let clock = graph.input("clock", DType::Bool, [steps.clone()])?;
    let x = [0.3, -0.2, 1.5].map(|x| graph.constant(x).unwrap());
    let step = |number: &AnyTensor, y: &[AnyTensor]| swing(number, y, &x[2]);
    let (start, end) = (
        graph.constant(0_i64)?,
        graph.size(DType::I64, steps.clone())?,
    );
    let found = graph.for_loop(&start, &end, &x[..2], step)?[0].grads(&x)?;
    let expected = graph.repeat(steps, &x[..2], step)?[0].grads(&x)?;
    let session = Session::new(&graph);
    // The stack is full at 64 steps, and 2,080 are the most that two repeats allow.
    for count in [0, 1, 2, 63, 64, 65, 66, 129, 2080, 2081] {
        let ticks = Array1::from_elem(count, true);
        let [found, expected] = [&found, &expected].map(|grads| {
            let grads = session.run(grads, feeds![clock => &ticks]).unwrap();
            grads.iter().flat_map(parts).collect::<Vec<_>>()
        });
        assert!(
            is_close(&found, &expected, 1e-13),
            "{count}: {found:?} is not {expected:?}"
        );
    }
    Ok(())
}

#[test]
fn no_schedule_would_repeat_fewer_steps() -> Result<()> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let kernel = Kernel::new("sine", move |call| {
        counter.fetch_add(1, Ordering::Relaxed);
        call.output::<f64>(0)?.assign(&call.input::<f64>(0)?.sin());
        Ok(())
    });
    let graph = Graph::new();
    let (x, steps) = (graph.constant(1.0)?, graph.input("steps", DType::I64, ())?);
    let last = graph.for_loop(&graph.constant(0_i64)?, &steps, &[&x], |_, y| {
        let sine =
            |y: &[AnyTensor]| graph.call_kernel(&kernel, &[&y[0]], &[(DType::F64, Vec::new())]);
        graph.custom_gradient(&[&y[0]], sine, |y, _, dy| Ok(vec![(y[0].cos()? * &dy[0])?]))
    })?;
    let (slope, session) = (last[0].vjp(&x, &x)?, Session::new(&graph));
    // Griewank's least number is `r n - (c + r)! / ((c + 1)! (r - 1)!)`, where `c` is 63.
    for (count, repeated) in [
        (64, 0),
        (65, 2 * 65 - 65),
        (1000, 2000 - 65),
        (3000, 9000 - 2145),
    ] {
        session.run(&slope, feeds![steps => count as i64])?;
        assert_eq!(calls.swap(0, Ordering::Relaxed), count + repeated);
    }
    Ok(())
}

#[test]
fn derivatives_are_of_any_order() {
    for (count, order) in [(0, 2), (3, 3), (70, 2)] {
        (real(&[&[2], &[2], &[]]).order(order)).check(|x| {
            let last = times(count, &[&x[0], &x[1]], |number, y| swing(number, y, &x[2]))?;
            &last[0] * &last[1]
        });
    }
    real(&[&[2], &[2, 2]])
        .symbolic()
        .check(|x| Ok(times(3, &[&x[0]], |_, y| Ok(vec![x[1].matmul(&y[0])?.tanh()?]))?.remove(0)));
    complex(&[&[2], &[2]]).check(|x| {
        Ok(times(3, &[&x[0]], |_, y| Ok(vec![(y[0].conj()? * &x[1])?.sin()?]))?.remove(0))
    });
}

#[test]
fn loops_nest() {
    real(&[&[2], &[]]).check(|x| {
        let graph = x[0].graph();
        let last = times(3, &[&x[0]], |end, y| {
            let inner = graph.for_loop(&graph.constant(0_i64)?, end, y, |_, y| {
                Ok(vec![(&y[0] * &x[1])?.cos()?])
            })?;
            graph.repeat(2, &inner, |_, y| Ok(vec![(y[0].sin()? + &x[0])?]))
        })?;
        Ok(last[0].clone())
    });
}

#[test]
fn newtons_square_root() -> Result<()> {
    let graph = Graph::new();
    let a = graph.input("a", DType::F64, ())?;
    let is_off = |x: &[AnyTensor]| ((x[0].pow(2)? / &a)? - 1.0)?.abs()?.greater(1e-15);
    let root = graph.while_loop(&[&a], is_off, |x| {
        Ok(vec![((&x[0] + (&a / &x[0])?)? / 2.0)?])
    })?;
    let slope = root[0].grad(&a)?;
    let derivatives = [slope.grad(&a)?, root[0].hessian(&a)?, slope];
    let session = Session::new(&graph);
    // From 1e50 it takes 88 steps, which is more than the stack holds.
    for at in [2.0_f64, 1e50] {
        let found = session.run(&derivatives, feeds![a => at])?;
        let curvature = -0.25 / at.powf(1.5);
        for (found, expected) in found.iter().zip([curvature, curvature, 0.5 / at.sqrt()]) {
            assert!(
                is_close(&[parts(found)[0] / expected], &[1.0], 1e-9),
                "{found:?} at {at}"
            );
        }
    }
    Ok(())
}

fn conjugate_gradients(a: &AnyTensor, b: &AnyTensor) -> Result<AnyTensor> {
    let start = [(b * 0.0)?, b.clone(), b.clone()];
    let is_off = |y: &[AnyTensor]| y[1].matmul(&y[1])?.greater(1e-24);
    let last = a.graph().while_loop(&start, is_off, |y| {
        let [x, residual, direction] = y else {
            unreachable!()
        };
        let (image, square) = (a.matmul(direction)?, residual.matmul(residual)?);
        let length = (&square / direction.matmul(&image)?)?;
        let residual = (residual - (&image * &length)?)?;
        let turn = (residual.matmul(&residual)? / square)?;
        let next = (&residual + (direction * turn)?)?;
        Ok(vec![(x + (direction * length)?)?, residual, next])
    })?;
    Ok(last[0].clone())
}

#[test]
fn the_jacobian_of_conjugate_gradients_is_the_inverse() -> Result<()> {
    let graph = Graph::new();
    let a = graph.constant(&array![
        [2.0, -1.0, 0.0],
        [-1.0, 2.0, -1.0],
        [0.0, -1.0, 2.0]
    ])?;
    let b = graph.constant(&[1.0, -2.0, 0.5])?;
    let x = conjugate_gradients(&a, &b)?;
    let inverse = [0.75, 0.5, 0.25, 0.5, 1.0, 0.5, 0.25, 0.5, 0.75];
    assert!(is_close(&value(x.jacobian(&b)), &inverse, 1e-12));
    // Two rows are fewer than three columns, so these come by reverse mode.
    assert!(is_close(
        &value(x.slice(0, 0, 2, 1)?.jacobian(&b)),
        &inverse[..6],
        1e-12
    ));
    Ok(())
}

#[test]
fn an_adaptive_runge_kutta_method() -> Result<()> {
    let graph = Graph::new();
    let (rate, first) = (graph.constant(0.7)?, graph.constant(2.0)?);
    let start = [
        first.clone(),
        graph.constant(0.0)?,
        graph.constant(1.0)?,
        graph.constant(0.0)?,
    ];
    // The pair of Bogacki and Shampine on y' = -rate y², from 0 to 3.
    let last = graph.while_loop(
        &start,
        |s| s[1].less(3.0),
        |s| {
            let [y, time, size, steps] = s else {
                unreachable!()
            };
            let size = size.minimum((3.0 - time)?)?;
            let slope = |y: &AnyTensor| ((y * y)? * &rate)? * (&size * -1.0)?;
            let k1 = slope(y)?;
            let k2 = slope(&(y + (&k1 * 0.5)?)?)?;
            let k3 = slope(&(y + (&k2 * 0.75)?)?)?;
            let sum = |terms: &[(&AnyTensor, f64)]| {
                (terms.iter()).try_fold(y.clone(), |sum, (k, weight)| sum + (*k * *weight)?)
            };
            let next = sum(&[(&k1, 2.0 / 9.0), (&k2, 1.0 / 3.0), (&k3, 4.0 / 9.0)])?;
            let k4 = slope(&next)?;
            let rough = sum(&[
                (&k1, 7.0 / 24.0),
                (&k2, 0.25),
                (&k3, 1.0 / 3.0),
                (&k4, 0.125),
            ])?;
            let error = ((&next - rough)?.abs()? / 1e-8)?.stop_gradient()?;
            let is_good = error.less(1.0)?;
            let factor = (error.pow(-1.0 / 3.0)? * 0.9)?.minimum(4.0)?.maximum(0.1)?;
            let time = is_good.select((time + &size)?, time)?;
            Ok(vec![
                is_good.select(next, y)?,
                time,
                (size * factor)?,
                (steps + 1.0)?,
            ])
        },
    )?;
    assert!(value(Ok(last[3].clone()))[0] > 200.0);
    // y = first / (1 + 3 rate first)
    let below = 1.0 + 3.0 * 0.7 * 2.0;
    let grads = last[0].grads(&[&rate, &first])?;
    let found = Session::new(&graph).run(&grads, Feeds::new())?;
    let found: Vec<f64> = found.iter().flat_map(parts).collect();
    assert!(
        is_close(&found, &[-12.0 / below / below, 1.0 / below / below], 1e-6),
        "{found:?}"
    );
    Ok(())
}

#[test]
fn a_loop_that_breaks() {
    between(0.5..1.0, &[&[2]]).check(|x| {
        let last = x[0].graph().repeat_until(10, x, |_, y| {
            let next = ((&y[0] * &x[0])? + &y[0])?;
            let is_done = total(&next)?.greater(7.0)?;
            Ok((vec![next], is_done))
        })?;
        last[0].sin()
    });
}

#[test]
fn a_sum_over_many_steps_keeps_its_digits() -> Result<()> {
    let graph = Graph::new();
    let w = graph.constant(1.0_f32)?;
    let sum = times(20_000, &[&w], |_, y| Ok(vec![(&y[0] + (&w * 0.1)?)?]))?;
    // Adding 0.1 to an `f32` as often gives 1999.66.
    assert!(is_close(&value(sum[0].grad(&w)), &[2001.0], 1e-6));
    Ok(())
}

#[test]
fn an_element_that_does_not_reach_the_loss_adds_nothing() -> Result<()> {
    for count in [2, 70] {
        let graph = Graph::new();
        let (x, w) = (graph.constant(&[1.0, 0.0])?, graph.constant(1.0)?);
        let last = times(count, &[&x], |_, y| Ok(vec![(&y[0] * &w)?.sqrt()?]))?;
        let slope = value(total(&last[0].slice(0, 0, 1, 1)?)?.grad(&w));
        assert!(
            is_close(&slope, &[1.0 - 0.5_f64.powi(count as i32)], 1e-15),
            "{slope:?}"
        );
    }
    Ok(())
}

#[test]
fn the_gradient_by_a_weight_is_not_taken_unless_it_is_wanted() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [300])?;
    let w = graph.input("w", DType::F64, [300, 300])?;
    let last = times(100, &[&x], |_, y| Ok(vec![w.matmul(&y[0])?.tanh()?]))?;
    let (loss, session) = (total(&last[0])?, Session::new(&graph));
    let (xs, ws) = (Array1::<f64>::zeros(300), ndarray::Array2::<f64>::eye(300));
    // A stack of states, or of their 300 tangents, and less than as much again.
    for (derivative, batch) in [(loss.grad(&x)?, 1), (loss.hessian(&x)?, 300)] {
        let plan = session.plan(&derivative, feeds![x => &xs, w => &ws])?;
        assert!(plan.peak_bytes() < 2 * 64 * 8 * 300 * batch, "{plan}");
    }
    Ok(())
}

/// The bytes at the peak of a plan for the derivative of this `order`, in states of `length` floats.
fn states_held(length: usize, order: usize, is_linear: bool) -> Result<usize> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [Extent::dimension("N")])?;
    let log = graph.zeros(DType::F64, (1000, x.shape().swap_remove(0)))?;
    let last = times(1000, &[&x, &log], |number, y| {
        let next = if is_linear {
            (&y[0] * 0.5)?
        } else {
            y[0].sin()?
        };
        Ok(vec![next, y[1].scatter(number, 0, &y[0])?])
    })?;
    let mut derivative = last[0].clone();
    for _ in 0..order {
        derivative = total(&derivative.sin()?)?.grad(&x)?;
    }
    let zeros = ndarray::arr0(0.0);
    let zeros = zeros.broadcast(length).unwrap();
    let plan = Session::new(&graph).plan(&derivative, feeds![x => &zeros])?;
    Ok(plan.peak_bytes() / (8 * length))
}

#[test]
fn memory_does_not_grow_with_the_steps() -> Result<()> {
    for (length, order, is_linear, most) in [
        (1 << 10, 1, true, 5),
        (1 << 10, 1, false, 75),
        (1 << 22, 1, false, 16),
        (1 << 22, 2, false, 160),
    ] {
        let held = states_held(length, order, is_linear)?;
        assert!(held <= most, "{held} states of {length} at order {order}");
    }
    Ok(())
}

//! Rolled loops.

use eingraph::{AnyTensor, DType, Extent, Graph, Result, Session, feeds};
use ndarray::Array2;

use crate::support::{complex, real, total, value};

/// The last state of a recurrent layer over the rows of `x[0]`, and a table of them all.
fn recurrence(x: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
    let (graph, steps) = (x[0].graph(), x[0].shape().swap_remove(0));
    let start = [x[2].clone(), graph.zeros(x[0].dtype(), x[0].shape())?];
    graph.repeat(steps, &start, |t, carried| {
        let state = (x[1].matmul(&carried[0])? + x[0].gather(t, 0)?)?.tanh()?;
        let table = carried[1].scatter(t, 0, &state)?;
        Ok(vec![state, table])
    })
}

#[test]
fn a_recurrent_layer() {
    for steps in [0, 1, 4] {
        let shapes: [&[usize]; 3] = [&[steps, 2], &[2, 2], &[2]];
        for case in [real(&shapes), real(&shapes).symbolic()] {
            case.check(|x| Ok(recurrence(x)?.remove(0)));
            case.check(|x| Ok(recurrence(x)?.remove(1)));
            case.check(|x| recurrence(x).and_then(|last| &last[0] * &last[1]));
        }
    }
    complex(&[&[2, 2], &[2, 2], &[2]]).check(|x| Ok(recurrence(x)?.remove(1)));
}

#[test]
fn a_count_may_be_negative() {
    for length in [0, 2, 3, 5] {
        let case = real(&[&[length], &[]]);
        let function = |x: &[AnyTensor]| {
            let count = x[0].shape().swap_remove(0) - 3;
            let step = |_: &AnyTensor, y: &[AnyTensor]| Ok(vec![(&y[0] * total(&x[0])?)?.cos()?]);
            Ok(x[0].graph().repeat(count, &x[1..], step)?.remove(0))
        };
        case.check(function);
        case.symbolic().check(function);
    }
}

#[test]
fn values_that_swap_stay_or_are_replaced() {
    type Step = fn(&[AnyTensor], &AnyTensor) -> Result<[AnyTensor; 2]>;
    let steps: [Step; 6] = [
        |y, _| Ok([y[1].clone(), y[0].clone()]),
        |y, _| Ok([y[1].clone(), (&y[0] * &y[1])?.sin()?]),
        |y, _| Ok([(&y[0] * &y[1])?.sin()?, y[1].clone()]),
        |y, w| Ok([w.clone(), (&y[0] * &y[1])?]),
        |y, w| (&y[0] * w).map(|next| [next.clone(), next]),
        |y, w| (&y[1] * w).and_then(|next| Ok([next.cos()?, next])),
    ];
    for step in steps {
        for count in [1, 3] {
            real(&[&[2], &[2], &[2]]).check(|x| {
                let last =
                    (x[0].graph()).repeat(count, &x[..2], |_, y| Ok(step(y, &x[2])?.into()))?;
                (&last[0] * 2.0)? + last[1].exp()?
            });
        }
    }
}

#[test]
fn one_tensor_is_carried_twice_and_captured() {
    (real(&[&[2]]).order(3)).check(|x| {
        let last = x[0].graph().repeat(2, &[&x[0], &x[0]], |_, y| {
            Ok(vec![(&y[0] * &x[0])?, (&y[0] + &y[1])?.sin()?])
        })?;
        &last[0] * &last[1]
    });
}

#[test]
fn counters_flags_and_seeds_are_carried_along() {
    real(&[&[3]]).check(|x| {
        let start = [x[0].clone(), x[0].graph().constant(5_i64)?, x[0].less(0.0)?];
        let last = x[0].graph().repeat(3, &start, |t, y| {
            let scale = (y[1].uniform(DType::F64, [3])? + t.cast(DType::F64)?)?;
            let next = y[2].select((&y[0] * scale)?.sin()?, y[0].cos()?)?;
            Ok(vec![next, (&y[1] * 3)?, (!&y[2])?])
        })?;
        Ok(last[0].clone())
    });
}

#[test]
fn a_softmax_whose_part_is_carried() {
    real(&[&[1, 3], &[1, 3]]).check(|x| {
        let last = x[0].graph().repeat(2, x, |_, y| {
            let e = (&y[0] * &y[1])?.exp()?;
            Ok(vec![(&e / e.sum(&[0, 1])?.broadcast_to([1, 1])?)?, e])
        })?;
        &last[0] + &last[1]
    });
}

#[test]
fn nested_loops() {
    for case in [real(&[&[2], &[3]]), real(&[&[2], &[3]]).symbolic()] {
        case.check(|x| {
            let (graph, inner) = (x[0].graph(), x[1].shape().swap_remove(0));
            let last = graph.repeat(2, &x[..1], |_, outer| {
                graph.repeat(&inner, outer, |t, y| {
                    Ok(vec![((&y[0] * x[1].gather(t, 0)?)? + &outer[0])?.sin()?])
                })
            })?;
            Ok(last[0].clone())
        });
    }
}

#[test]
fn a_gradient_inside_a_step() {
    real(&[&[2], &[2]]).check(|x| {
        let target = x[1].exp()?;
        let last = x[0].graph().repeat(3, &x[..1], |_, y| {
            let loss = total(&(&y[0] - &target)?.cos()?)?;
            let grads = loss.grads(&[&y[0], &x[1]])?;
            Ok(vec![(&y[0] - ((&grads[0] + &grads[1])? * 0.3)?)?])
        })?;
        Ok(last[0].clone())
    });
}

#[test]
fn a_value_that_the_loss_ignores_spreads_no_nan() -> Result<()> {
    let x = Graph::new().constant(0.0)?;
    let last = (x.graph()).repeat(3, &[&x, &x], |_, y| Ok(vec![(&y[0] * 2.0)?, y[0].sqrt()?]))?;
    assert_eq!(value(last[0].grad(&x)), [8.0]);
    Ok(())
}

fn loops(graph: &Graph) -> usize {
    let operations = graph.operations();
    operations.iter().filter(|op| op.kind() == "loop").count()
}

#[test]
fn the_graph_does_not_grow_with_the_count() -> Result<()> {
    let nodes = |steps: usize| -> Result<usize> {
        let graph = Graph::new();
        let x =
            [&[steps, 2][..], &[2, 2], &[2]].map(|shape| graph.ones(DType::F64, shape).unwrap());
        let last = recurrence(&x)?;
        let loss = total(&(&last[0] * &last[1])?)?;
        loss.grad(&x[0])?;
        // The loop itself, one that stacks what it carries, and one that goes back.
        assert_eq!(loops(&graph), 3);
        loss.grads(&x)?;
        assert_eq!(loops(&graph), 3);
        Ok(graph.version())
    };
    assert_eq!(nodes(10)?, nodes(1_000_000)?);
    Ok(())
}

#[test]
fn only_what_the_backward_step_uses_is_stacked() -> Result<()> {
    let (graph, steps, width) = (Graph::new(), 500, 16);
    let x = [
        graph.input("x", DType::F64, (Extent::dimension("T"), width))?,
        graph.eye(DType::F64, width)?,
        graph.ones(DType::F64, [width])?,
    ];
    let grads = total(&recurrence(&x)?[1].sin()?)?.grads(&x)?;
    let rows = Array2::<f64>::zeros((steps, width));
    let plan = Session::new(&graph).plan(&grads, feeds![x[0] => &rows])?;
    assert!(plan.peak_bytes() < 5 * steps * width * 8, "{plan}");

    let before = loops(&graph);
    let linear = graph.repeat(9, &x[2..], |_, y| Ok(vec![(&y[0] * 2.0)?]))?;
    assert_eq!(value(total(&linear[0])?.grad(&x[2])), vec![512.0; width]);
    assert_eq!(loops(&graph), before + 2);
    Ok(())
}

/// Those of a long loop carry their rounding errors.
#[test]
fn sums_over_the_steps_at_all_positions_or_at_some() {
    real(&[&[2], &[3]]).check(|x| {
        let graph = x[0].graph();
        let ids = graph.constant(&Array2::from_shape_fn((300, 2), |(t, n)| {
            (t * n % 3) as i64
        }))?;
        let last = graph.repeat(300, x, |t, carried| {
            let picked = carried[1].gather(&ids.gather(t, 0)?, 0)?;
            let change = ((&carried[0] * &x[0])? + picked)?.sin()?;
            Ok(vec![(&carried[0] + (change / 300)?)?, carried[1].clone()])
        })?;
        &last[0] * total(&last[1])?
    });
    real(&[&[3, 2], &[2], &[4]]).symbolic().order(3).check(|x| {
        let (graph, steps) = (x[0].graph(), x[0].shape().swap_remove(0));
        let ids = graph.constant(&[[1, 1], [3, 1], [0, 3]])?;
        let last = graph.repeat(steps, &[x[1].clone(), x[2].clone()], |t, carried| {
            let picked = carried[1].gather(&ids.gather(t, 0)?, 0)?.sum(&[0])?;
            let first = carried[1].slice(0, 0, 1, 1)?;
            let state = ((&carried[0] * &x[1])? * picked)? + (x[0].gather(t, 0)? * first)?;
            Ok(vec![state?.sin()?, carried[1].clone()])
        })?;
        &last[0] * total(&last[1])?
    });
}

#[test]
fn a_short_loop_does_no_work_for_its_rounding_errors() -> Result<()> {
    let graph = Graph::new();
    let (rows, w) = (
        graph.input("x", DType::F64, (Extent::dimension("T"), 2))?,
        graph.input("w", DType::F64, (2, 2))?,
    );
    let last = recurrence(&[rows.clone(), w.clone(), graph.ones(DType::F64, [2])?])?;
    let slopes = total(&last[0])?.grad(&w)?;
    let compensates = |steps: usize| -> Result<bool> {
        let (x, eye) = (Array2::<f64>::ones((steps, 2)), Array2::<f64>::eye(2));
        let plan = Session::new(&graph).plan(&slopes, feeds![rows => &x, w => &eye])?;
        println!("{plan}");
        Ok(plan.to_string().contains("equal"))
    };
    assert_eq!([compensates(256)?, compensates(257)?], [false, true]);
    Ok(())
}

//! Both modes through branches, conditional loops, calls and users' kernels.

use eingraph::{AnyTensor, DType, Graph, Kernel, Result, Session, feeds};
use ndarray::array;

use crate::errors::assert_fails;
use crate::support::{at, complex, real, total, value};

/// Twice `x`, from a kernel that has no derivative.
fn doubled(x: &AnyTensor) -> Result<AnyTensor> {
    let kernel = Kernel::new("double", |call| {
        let x = call.input::<f64>(0)?;
        call.output::<f64>(0)?.assign(&(&x * 2.0));
        Ok(())
    });
    let results = [(DType::F64, x.shape())];
    Ok(x.graph().call_kernel(&kernel, &[x], &results)?.remove(0))
}

#[test]
fn either_side_of_a_branch() {
    for limit in [-10.0, 10.0] {
        real(&[&[2], &[2], &[]]).order(3).check(|x| {
            let both = x[0].graph().cond(
                &x[2].less(limit)?,
                || Ok(vec![(&x[0] * &x[2])?.sin()?, x[1].clone()]),
                || {
                    Ok(vec![
                        x[1].slice(0, 0, 1, 1)?.exp()?.broadcast_to([2])?,
                        x[0].graph().ones(DType::F64, [2])?,
                    ])
                },
            )?;
            &both[0] * both[1].cos()?
        });
    }
}

#[test]
fn a_branch_in_a_loop_and_a_loop_in_a_branch() {
    real(&[&[2], &[2]]).check(|x| {
        let graph = x[0].graph();
        let last = graph.repeat(3, &x[..1], |t, y| {
            let squared = || graph.repeat(2, y, |_, z| Ok(vec![(&z[0] * &x[1])?.cos()?]));
            graph.cond(&t.equal(1)?, squared, || Ok(vec![y[0].sin()?]))
        })?;
        Ok(last[0].clone())
    });
}

#[test]
fn only_the_derivative_of_the_chosen_side_runs() -> Result<()> {
    let graph = Graph::new();
    let (x, at) = (
        graph.constant(&[0.0, 4.0])?,
        graph.input("at", DType::I64, ())?,
    );
    let root = x.sqrt()?;
    let y = graph.cond(
        &at.less(2)?,
        || Ok(vec![root.gather(&at, 0)?]),
        || Ok(vec![total(&x)?]),
    )?;
    let both = [y[0].grad(&x)?, y[0].jvp(&x, &graph.ones(DType::F64, [2])?)?];
    let run = |position: i64| Session::new(&graph).run(&both, feeds![at => position]);
    assert_eq!(
        run(1)?,
        [array![0.0, 0.25].into(), ndarray::arr0(0.25).into()]
    );
    assert_eq!(
        run(7)?,
        [array![1.0, 1.0].into(), ndarray::arr0(2.0).into()]
    );
    Ok(())
}

#[test]
fn forward_mode_through_a_while_to_the_second_order() -> Result<()> {
    let graph = Graph::new();
    let (a, one) = (graph.constant(9.0)?, graph.constant(1.0)?);
    let root = graph.while_loop(
        &[&one],
        |x| (x[0].pow(2)? - &a)?.abs()?.greater(1e-14),
        |x| Ok(vec![((&x[0] + (&a / &x[0])?)? / 2)?]),
    )?;
    let slope = root[0].jvp(&a, &one)?;
    assert!((value(Ok(slope.clone()))[0] - 1.0 / 6.0).abs() < 1e-12);
    assert!((value(slope.jvp(&a, &one))[0] + 1.0 / 108.0).abs() < 1e-12);
    Ok(())
}

#[test]
fn a_long_chain_of_carried_values() {
    real(&[&[2]]).order(1).check(|x| {
        let mut start = vec![x[0].graph().zeros(DType::F64, [2])?; 20];
        start[0] = x[0].clone();
        let last = x[0].graph().repeat(19, &start, |_, y| {
            [&y[..1], &y[..19]]
                .concat()
                .iter()
                .map(|y| y.greater(-0.9)?.select(y.sin()?, 0.0))
                .collect()
        })?;
        Ok(last[19].clone())
    });
}

#[test]
fn calls_with_several_results_and_repeated_arguments() {
    let function = |x: &[AnyTensor]| {
        let results = x[0].graph().recompute(&[&x[0], &x[1], &x[0]], |x| {
            let product = (&x[0] * &x[1])?.sin()?;
            Ok(vec![
                (&product * &x[2])?,
                product,
                x[1].clone(),
                x[0].exp()?,
            ])
        })?;
        (&results[0] * results[1].slice(0, 0, 1, 1)?)? + &results[2]
    };
    real(&[&[2], &[2]]).order(3).check(function);
    complex(&[&[2], &[2]]).check(function);
}

#[test]
fn a_call_that_is_too_large_to_copy_has_a_derivative_of_its_own() -> Result<()> {
    let graph = Graph::new();
    let x = graph.constant(&[4.0, 0.0])?;
    let y = graph.recompute(&[&x], |x| {
        Ok(vec![(0..9000).try_fold(x[0].sqrt()?, |y, _| -y)?])
    })?;
    let (first, version) = (y[0].slice(0, 0, 1, 1)?.sum(&[0])?, graph.version());
    let both = [
        first.grad(&x)?,
        first.jvp(&x, &graph.ones(DType::F64, [2])?)?,
    ];
    assert!(graph.version() < version + 50);
    let found = Session::new(&graph).run(&both, feeds![])?;
    assert_eq!(
        found,
        [array![0.25, 0.0].into(), ndarray::arr0(0.25).into()]
    );
    Ok(())
}

#[test]
fn a_custom_rule_in_both_modes_and_to_any_order() {
    let function = |x: &[AnyTensor]| {
        let count = x[0].graph().constant(2_i64)?;
        let results = x[0].graph().custom_gradient(
            &[&x[0], &count, &x[1]],
            |x| {
                Ok(vec![
                    x[0].stop_gradient()?.exp()?,
                    x[1].clone(),
                    (&x[0] * &x[2])?,
                ])
            },
            |x, y, dy| {
                let first = ((&dy[0] * y[0].conj()?)? + (&dy[1] * x[2].conj()?)?)?;
                Ok(vec![first, (&dy[1] * x[0].conj()?)?])
            },
        )?;
        results[0].sin()? + results[2].slice(0, 1, 1, 1)?
    };
    real(&[&[2], &[2]]).order(3).check(function);
    complex(&[&[2], &[2]]).check(function);
    at([array![0.5, -1.0]]).order(3).check(|x| {
        let twice = |_: &[AnyTensor], _: &[AnyTensor], dy: &[AnyTensor]| Ok(vec![(&dy[0] * 2.0)?]);
        let y = x[0]
            .graph()
            .custom_gradient(&[&x[0]], |x| Ok(vec![doubled(&x[0])?]), twice)?;
        y[0].sin()
    });
}

#[test]
fn a_rule_need_not_be_the_true_derivative() -> Result<()> {
    let graph = Graph::new();
    let (x, ones) = (graph.constant(&[0.4, 2.6])?, graph.ones(DType::F64, [2])?);
    let clipped = graph.custom_gradient(
        &[&x],
        |x| Ok(vec![x[0].round()?]),
        |_, _, dy| Ok(vec![dy[0].clamp(-2.0, 2.0)?]),
    )?;
    let scaled = (&clipped[0] * graph.constant(&[1.0, 5.0])?)?;
    assert_eq!(value(total(&scaled)?.grad(&x)), [1.0, 2.0]);
    assert_eq!(
        value(scaled.slice(0, 1, 1, 1)?.sum(&[0])?.grad(&x)),
        [0.0, 2.0]
    );
    assert_eq!(value(scaled.jvp(&x, &ones)), [1.0, 5.0]);
    Ok(())
}

#[test]
fn a_kernel_without_a_rule_is_an_error_only_on_the_way() -> Result<()> {
    type Around = fn(&AnyTensor, &AnyTensor) -> Result<Vec<AnyTensor>>;
    let arounds: [Around; 4] = [
        |x, data| Ok(vec![(x * doubled(data)?)?]),
        |x, data| {
            x.graph()
                .recompute(&[x, data], |x| Ok(vec![(&x[0] * doubled(&x[1])?)?]))
        },
        |x, data| {
            x.graph()
                .repeat(1, &[x], |_, y| Ok(vec![(&y[0] * doubled(data)?)?]))
        },
        |x, data| {
            x.graph().cond(
                &x.less(5.0)?,
                || Ok(vec![(x * doubled(data)?)?]),
                || Ok(vec![x.clone()]),
            )
        },
    ];
    for around in arounds {
        let graph = Graph::new();
        let (x, data) = (graph.constant(1.0)?, graph.constant(3.0)?);
        let y = around(&x, &data)?.remove(0);
        let version = graph.version();
        assert_fails(
            y.grad(&data),
            "the extern function `double` has no derivative",
        );
        assert_fails(y.jvp(&data, &x), "`#[grad = rule]`");
        assert_fails(y.vjp(&data, &x), "`stop_gradient`");
        assert_eq!(graph.version(), version);
        assert_eq!([value(y.grad(&x)), value(y.jvp(&x, &x))], [[6.0]; 2]);
        assert_fails(y.grad(&data), "`double`");
        let held = around(&x, &data.stop_gradient()?)?.remove(0);
        assert_eq!(value(held.grad(&data)), [0.0]);
    }
    Ok(())
}

#[test]
fn bodies_that_nest_deeply_with_masks_at_each_level() -> Result<()> {
    type Nest = fn(&AnyTensor, &dyn Fn(&AnyTensor) -> Result<AnyTensor>) -> Result<Vec<AnyTensor>>;
    fn nested(x: &AnyTensor, depth: usize, nest: Nest) -> Result<AnyTensor> {
        let inner = |x: &AnyTensor| x.less(9.0)?.select(nested(x, depth - 1, nest)?, 0.0);
        match depth {
            0 => x * x,
            _ => Ok(nest(x, &inner)?.remove(0)),
        }
    }
    let nests: [(Nest, usize); 3] = [
        (
            |x, inner| x.graph().recompute(&[x], |x| Ok(vec![inner(&x[0])?])),
            100,
        ),
        (
            |x, inner| {
                x.graph().cond(
                    &total(x)?.less(99.0)?,
                    || Ok(vec![inner(x)?]),
                    || Ok(vec![x.clone()]),
                )
            },
            30,
        ),
        (
            |x, inner| x.graph().repeat(1, &[x], |_, x| Ok(vec![inner(&x[0])?])),
            20,
        ),
    ];
    for (nest, depth) in nests {
        let graph = Graph::new();
        let (x, ones) = (graph.constant(&[3.0, 10.0])?, graph.ones(DType::F64, [2])?);
        let y = nested(&x, depth, nest)?;
        assert_eq!(
            [value(y.vjp(&x, &ones)), value(y.jvp(&x, &ones))],
            [[6.0, 0.0]; 2]
        );
    }
    Ok(())
}

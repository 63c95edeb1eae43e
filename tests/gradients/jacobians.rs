//! Jacobians and Hessians: their shapes, zeros, modes and costs. `Case::check` also compares those of
//! every rule with differences.

use eingraph::{
    AnyTensor, Config, DType, Extent, Feeds, Graph, Kernel, Result, Session, c64, feeds,
};
use ndarray::{Array1, Array2, Array3, array};

use crate::errors::assert_fails;
use crate::support::{parts, real, total, value};

const INF: f64 = f64::INFINITY;

fn vector(values: &[f64]) -> AnyTensor {
    (Graph::new().constant(&Array1::from(values.to_vec()))).unwrap()
}

/// The Jacobian at `x` in forward mode, which must equal that in reverse mode. Unused elements on
/// either side choose the mode.
#[track_caller]
fn in_both_modes(x: &[f64], function: impl Fn(&AnyTensor) -> Result<AnyTensor>) -> Vec<f64> {
    let mode = |more_x: usize, more_y: usize| {
        let padded = vector(x).pad(&[(0, more_x)], 1.0)?;
        let y = function(&padded.slice(0, 0, x.len(), 1)?)?;
        let rows = y.shape().swap_remove(0);
        let all = y.pad(&[(0, more_y)], 0.0)?.jacobian(&padded)?;
        all.slice(0, 0, rows, 1)?.slice(1, 0, x.len(), 1)
    };
    let (forward, reverse) = (value(mode(0, 9)), value(mode(9, 0)));
    assert_eq!(forward, reverse);
    assert_eq!(
        forward,
        value(Ok(vector(x)).and_then(|x| function(&x)?.jacobian(&x)))
    );
    forward
}

#[test]
fn the_axes_are_those_of_y_and_then_those_of_x() -> Result<()> {
    let graph = Graph::new();
    let x = graph.constant(&array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    let sums = x.pow(2)?.sum(&[1])?.jacobian(&x)?;
    assert_eq!(sums.shape(), [2, 2, 3].map(Extent::from));
    let expected = [2, 4, 6, 0, 0, 0, 0, 0, 0, 8, 10, 12];
    assert_eq!(value(Ok(sums)), expected.map(f64::from));

    let v = graph.constant(&[1.0, 10.0])?;
    let scaled = (x.transpose(&[1, 0])? * &v)?.jacobian(&v)?;
    assert_eq!(scaled.shape(), [3, 2, 2].map(Extent::from));
    let expected = [1, 0, 0, 4, 2, 0, 0, 5, 3, 0, 0, 6];
    assert_eq!(value(Ok(scaled)), expected.map(f64::from));

    assert_eq!(value(v.jacobian(&v)), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(value(v.sum(&[0])?.pow(2)?.hessian(&v)), [2.0; 4]);
    assert_eq!(value(v.jacobian(&x)), [0.0; 12]);
    Ok(())
}

#[test]
fn an_infinite_slope_leaves_the_other_entries_zero() {
    let roots = in_both_modes(&[0.0, 4.0], AnyTensor::sqrt);
    assert_eq!(roots, [INF, 0.0, 0.0, 0.25]);
    let steps = in_both_modes(&[1.0, 1.0, 5.0], |x| {
        (x.slice(0, 1, 2, 1)? - x.slice(0, 0, 2, 1)?)?.sqrt()
    });
    assert_eq!(steps, [-INF, INF, 0.0, 0.0, -0.25, 0.25]);
    let of_roots = in_both_modes(&[0.0, 1.0, 4.0], |x| {
        let roots = x.sqrt()?;
        roots.slice(0, 1, 2, 1)? + roots.slice(0, 0, 2, 1)?
    });
    assert_eq!(of_roots, [INF, 0.5, 0.0, 0.0, 0.5, 0.25]);
    let product = in_both_modes(&[1.0, 2.0], |x| {
        x.graph()
            .constant(&array![[INF, 2.0], [3.0, 4.0]])?
            .matmul(x)
    });
    assert_eq!(product, [INF, 2.0, 3.0, 4.0]);

    let x = vector(&[0.0, 4.0]);
    let curvature = value(x.sqrt().and_then(|roots| total(&roots)?.hessian(&x)));
    assert_eq!(curvature, [-INF, 0.0, 0.0, -1.0 / 32.0]);
}

#[test]
fn the_run_chooses_the_cheaper_mode() -> Result<()> {
    let graph = Graph::new();
    let [n, m] = ["N", "M"].map(Extent::dimension);
    let x = graph.input("x", DType::F64, [n.clone()])?;
    let w = graph.input("w", DType::F64, [m.clone()])?;
    // A running sum mixes all elements, so seeding the longer side would take its square.
    let y = (w.cumsum(0)? * total(&x.cumsum(0)?.sin()?)?)?.cumsum(0)?;
    let (jacobian, session) = (y.jacobian(&x)?, Session::new(&graph));
    for (n, m) in [(2, 3000), (3000, 2), (0, 3), (3, 0), (1, 1)] {
        let (xs, ws) = (Array1::<f64>::zeros(n), Array1::<f64>::ones(m));
        let plan = session.plan(&jacobian, feeds![x => &xs, w => &ws])?;
        assert!(plan.peak_bytes() < 20 * 8 * 3000, "{plan}");
        let entry = |(j, i): (usize, usize)| ((j + 1) * (j + 2) / 2 * (n - i)) as f64;
        let found = session.run(&jacobian, feeds![x => &xs, w => &ws])?;
        assert_eq!(
            found.into_array::<f64>()?,
            Array2::from_shape_fn((m, n), entry).into_dyn()
        );
    }
    Ok(())
}

#[test]
fn no_identity_matrix_is_multiplied() -> Result<()> {
    let graph = Graph::new();
    let a = graph.input("a", DType::F64, [300, 300])?;
    let x = graph.input("x", DType::F64, [300])?;
    let (matrix, point) = (Array2::<f64>::eye(300), Array1::<f64>::zeros(300));
    let layer = a.matmul(&x)?.tanh()?.jacobian(&x)?;
    let plan = Session::new(&graph).plan(&layer, feeds![a => &matrix, x => &point])?;
    assert!(plan.flops() < 5.0 * 300.0 * 300.0, "{plan}");
    Ok(())
}

#[test]
fn rows_that_do_not_mix_are_differentiated_once() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, (Extent::dimension("B"), 2))?;
    let up = graph.constant(&Array2::from_elem((2, 100), 0.5))?;
    let step = |_: &AnyTensor, y: &[AnyTensor]| {
        Ok(vec![
            y[0].matmul(&up)?.tanh()?.matmul(&up.transpose(&[1, 0])?)?,
        ])
    };
    let y = graph.repeat(3, &[&x], step)?.remove(0);
    let rows = Array2::<f64>::zeros((200, 2));
    for jacobian in [
        y.jacobian(&x)?,
        y.sum(&[1])?.jacobian(&x)?,
        total(&y)?.hessian(&x)?,
    ] {
        let config = Config::default().optimize(false);
        let plan = Session::with_config(&graph, &config).plan(&jacobian, feeds![x => &rows])?;
        // A dense tangent of the hidden layer would take 64 MB.
        assert!(plan.peak_bytes() < 8 << 20, "{plan}");
    }
    Ok(())
}

#[test]
fn one_side_may_be_complex() -> Result<()> {
    let graph = Graph::new();
    let z = graph.constant(&[c64::new(1.0, 2.0), c64::new(3.0, -1.0)])?;
    let t = graph.constant(&[0.5, 2.0, 1.0])?;
    // Each has fewer elements on one side than the other, and so takes one mode.
    let sizes = z.abs()?.pow(2)?;
    assert_eq!(
        value(total(&sizes)?.jacobian(&z)),
        value(total(&sizes)?.grad(&z))
    );
    let tiled = value((z.re()? * z.im()?)?.broadcast_to([3, 2])?.jacobian(&z));
    assert_eq!(tiled, [2.0, 1.0, 0.0, 0.0, 0.0, 0.0, -1.0, 3.0].repeat(3));

    let wave = (total(&t.pow(2)?)?.cast(DType::C64)? * &z)?;
    let first = [1.0, 2.0, 4.0, 8.0, 2.0, 4.0];
    let second = [3.0, -1.0, 12.0, -4.0, 6.0, -2.0];
    assert_eq!(value(wave.jacobian(&t)), [first, second].concat());
    assert_eq!(value(wave.slice(0, 0, 1, 1)?.jacobian(&t)), first);

    assert_fails(wave.jacobian(&z), "`jacobian` needs one side to be real");
    assert_fails(
        total(&sizes)?.hessian(&z),
        "`hessian` is with respect to real floats",
    );
    Ok(())
}

#[test]
fn the_element_type_is_that_of_x_in_either_mode() -> Result<()> {
    let x = Graph::new().constant(&[1.0_f32, 2.0])?;
    let y = x.cast(DType::F64)?.pow(2)?;
    for jacobian in [y.jacobian(&x)?, total(&y)?.jacobian(&x)?] {
        assert_eq!(jacobian.dtype(), DType::F32);
    }
    assert_eq!(value(y.jacobian(&x)), [2.0, 0.0, 0.0, 4.0]);
    Ok(())
}

#[test]
fn axes_may_be_empty() -> Result<()> {
    let graph = Graph::new();
    let x = graph.constant(&Array3::<f64>::zeros((2, 0, 3)))?;
    let v = graph.constant(&[1.0, 2.0])?;
    let y = (x.sin()?.sum(&[1, 2])? + v.pow(2)?)?;
    let shape = |jacobian: AnyTensor| -> Result<Vec<usize>> {
        Ok(Session::new(&graph)
            .run(&jacobian, Feeds::new())?
            .shape()
            .to_vec())
    };
    assert_eq!(shape(y.jacobian(&x)?)?, [2, 2, 0, 3]);
    assert_eq!(shape((&x * total(&v)?)?.jacobian(&v)?)?, [2, 0, 3, 2]);
    assert_eq!(shape(total(&y)?.hessian(&x)?)?, [2, 0, 3, 2, 0, 3]);
    assert_eq!(value(y.jacobian(&v)), [2.0, 0.0, 0.0, 4.0]);
    Ok(())
}

#[test]
fn a_jacobian_is_differentiated_again() {
    let shapes: [&[usize]; 2] = [&[2], &[3, 2]];
    for case in [real(&shapes), real(&shapes).symbolic()] {
        case.check(|x| x[1].matmul(&x[0].sin()?)?.exp()?.jacobian(&x[0]));
        case.check(|x| x[1].matmul(&x[0])?.tanh()?.jacobian(&x[1]));
        case.check(|x| total(&x[1].matmul(&x[0])?.cos()?)?.hessian(&x[0]));
    }
}

#[test]
fn a_jacobian_in_a_loop_sees_one_step() -> Result<()> {
    let x = vector(&[1.0, 2.0]);
    let last = x.graph().repeat(2, &[&x], |_, y| {
        Ok(vec![y[0].pow(2)?.jacobian(&y[0])?.matmul(&y[0])?])
    })?;
    assert_eq!(value(Ok(last[0].clone())), [8.0, 128.0]);
    Ok(())
}

#[test]
fn a_variable_has_the_value_that_was_differentiated() -> Result<()> {
    let graph = Graph::new();
    let w = graph.variable("w", &graph.constant(&[1.0, 2.0])?)?;
    let before = w.pow(2)?;
    let doubled = w.assign((&w * 2.0)?.stop_gradient()?)?;
    let (old, new) = graph.control_dependencies(&doubled, || {
        Ok((before.jacobian(&w)?, w.pow(2)?.jacobian(&w)?))
    })?;
    let found = Session::new(&graph).run([&old, &new], Feeds::new())?;
    assert_eq!(
        found.map(|x| parts(&x)),
        [[2.0, 0.0, 0.0, 4.0], [4.0, 0.0, 0.0, 8.0]]
    );
    Ok(())
}

#[test]
fn a_kernel_in_a_rule_runs_once_for_each_row() -> Result<()> {
    let kernel = Kernel::new("product", |call| {
        let product = &call.input::<f64>(0)? * &call.input::<f64>(1)?;
        call.output::<f64>(0)?.assign(&product);
        Ok(())
    });
    let graph = Graph::new();
    let x = graph.constant(&array![[1.0], [2.0]])?;
    let product = |a: &AnyTensor, b: &AnyTensor| {
        graph.call_kernel(&kernel, &[a, b], &[(DType::F64, a.shape())])
    };
    let squares = graph.custom_gradient(
        &[&x],
        |x| product(&x[0], &x[0]),
        |x, _, dy| product(&(&x[0] * 2.0)?, &dy[0]),
    )?;
    assert_eq!(
        value(squares[0].cumsum(0)?.jacobian(&x)),
        [2.0, 0.0, 2.0, 4.0]
    );
    Ok(())
}

#[test]
fn a_rule_may_test_its_cotangent() -> Result<()> {
    let graph = Graph::new();
    let x = graph.constant(&[1.0, 2.0])?;
    // The rule sums 1 + 1/2 + 1/4 + …, for more steps in the row whose cotangent is larger.
    let series = |dy: &AnyTensor| {
        let is_large = |s: &[AnyTensor]| total(&s[1].abs()?)?.greater(1e-30);
        graph.while_loop(&[&(dy * 0.0)?, dy], is_large, |s| {
            Ok(vec![(&s[0] + &s[1])?, (&s[1] / 2.0)?])
        })
    };
    let doubled = graph.custom_gradient(
        &[&x],
        |x| Ok(vec![(&x[0] * 2.0)?]),
        |_, _, dy| {
            let is_needed = total(&dy[0].abs()?)?.greater(0.0)?;
            graph.cond(
                &is_needed,
                || Ok(vec![series(&dy[0])?.remove(0)]),
                || Ok(dy.to_vec()),
            )
        },
    )?;
    let y = (&doubled[0] * graph.constant(&[1.0, 1024.0])?)?;
    assert_eq!(value(y.jacobian(&x)), [2.0, 0.0, 0.0, 2048.0]);
    assert_fails(y.jvp(&x, &x), "no derivative in forward mode");
    Ok(())
}

#[test]
fn a_rule_that_is_not_linear_is_only_called() -> Result<()> {
    type Rule = fn(&AnyTensor) -> Result<AnyTensor>;
    let clip: Rule = |dy| dy.minimum(1.0);
    let skip_zeros: Rule = |dy| dy.equal(0.0)?.select(0.0, (dy * 2.0)?);
    // One step of conjugate gradients, which solves `4 * dx = dy`.
    let descend: Rule = |dy| dy * (dy.matmul(dy)? / dy.matmul(&(dy * 4.0)?)?)?;
    let cases = [
        (clip, 1.0, true),
        (skip_zeros, 6.0, false),
        (descend, 0.75, false),
    ];
    for (rule, slope, has_jvp) in cases {
        let tripled = |x: &AnyTensor| {
            let same = |x: &[AnyTensor]| Ok(x.to_vec());
            let y = (x.graph()).custom_gradient(&[x], same, |_, _, dy| Ok(vec![rule(&dy[0])?]))?;
            &y[0] * 3.0
        };
        assert_eq!(in_both_modes(&[5.0], tripled), [slope]);
        let x = vector(&[1.0, 2.0]);
        assert_eq!(value(tripled(&x)?.jacobian(&x)), [slope, 0.0, 0.0, slope]);
        match has_jvp {
            true => assert_eq!(value(tripled(&x)?.jvp(&x, &x)), [3.0, 6.0]),
            false => assert_fails(tripled(&x)?.jvp(&x, &x), "no derivative in forward mode"),
        }
    }
    Ok(())
}

#[test]
fn forward_mode_passes_a_solver_that_has_a_rule() -> Result<()> {
    eingraph::graph! {
        #[grad = adjoint]
        fn solve<N>(a: f64[N, N], b: f64[N]) -> f64[N] {
            let mut x = zeros([N]);
            loop {
                let r = b - a @ x;
                if r @ r <= 1e-30 * (b @ b) { break; }
                x += r / 2;
            }
            x
        }

        fn adjoint<N>(a: f64[N, N], b: f64[N], x: f64[N], dx: f64[N]) -> (f64[N, N], f64[N]) {
            let db = solve(transpose(a), dx);
            let da[i, j] = -db[i] * x[j];
            (da, db)
        }

        fn tangents<N>(a: f64[N, N], b: f64[N]) -> (f64[N], f64[N]) {
            let x = solve(a, b);
            (jvp(x, a, a), jvp(x, b, b))
        }
    }
    let found = tangents::run(&[[2.0, 1.0], [0.0, 2.0]], &[4.0, 4.0])?;
    assert_eq!(found, (array![-1.0, -2.0], array![1.0, 2.0]));
    Ok(())
}

#[test]
fn a_rule_may_take_a_vjp_through_loops() -> Result<()> {
    let x = vector(&[0.5, 2.0]);
    let graph = x.graph();
    let power = |x: &AnyTensor| {
        let step = |y: &[AnyTensor]| Ok(vec![(&y[0] * x)?]);
        let cubes = graph.repeat(2, &[x], |_, y| step(y))?;
        graph.while_loop(&cubes, |y| y[0].max(&[0])?.less(10.0), step)
    };
    let y = graph.custom_gradient(
        &[&x],
        |x| power(&x[0]),
        |x, _, dy| Ok(vec![power(&x[0])?[0].vjp(&x[0], &dy[0])?]),
    )?;
    assert_eq!(value(y[0].jvp(&x, &x)), [0.25, 64.0]);
    Ok(())
}

#[test]
fn branches_and_calls_are_batched() {
    for sign in [1.0, -1.0] {
        real(&[&[3], &[3, 2]]).check(|x| {
            let graph = x[0].graph();
            let test = (total(&x[0])? * sign)?.greater(0.0)?;
            let mixed =
                || graph.recompute(&[&x[0]], |v| Ok(vec![v[0].cumsum(0)?.sin()?, x[1].clone()]));
            let both = graph.cond(&test, mixed, || Ok(vec![x[0].exp()?, x[1].cos()?]))?;
            both[1].transpose(&[1, 0])? * &both[0]
        });
    }
}

#[test]
fn a_refusal_adds_nothing() -> Result<()> {
    let graph = Graph::new();
    let (x, ids) = (graph.constant(&[1.0, 2.0])?, graph.constant(&[1_i64])?);
    let nodes = graph.version();
    assert_fails(ids.jacobian(&x), "`jacobian` differentiates floats");
    assert_fails(x.jacobian(&ids), "`jacobian` is with respect to floats");
    assert_fails(x.hessian(&x), "`hessian` needs a scalar loss");
    assert_fails(x.jacobian(&vector(&[1.0])), "another graph");
    assert_eq!(graph.version(), nodes);
    Ok(())
}

//! An element that does not reach the result adds exactly nothing to a derivative of any order.

use eingraph::{AnyArray, AnyTensor, Config, DType, Extent, Graph, Result, Session, feeds, graph};
use ndarray::{Array1, Array2, array, s};

use crate::support::{feeding, is_close, parts, total, value};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// Keeps the four rows of `a` apart, and gives three columns. `w` is 3 by 3.
type Path = fn(a: &AnyTensor, w: &AnyTensor) -> Result<AnyTensor>;

const PATHS: [(&str, Path); 17] = [
    ("slopes", |a, w| (a * w.sum(&[0])?)?.exp()?.sin()),
    ("a product", |a, w| a.matmul(w)?.tanh()),
    ("two products", |a, w| a.matmul(w)?.relu()?.matmul(w)),
    ("a vector", |a, w| {
        a.matmul(&w.sum(&[0])?)?.reshape([4, 1])? * a
    }),
    ("a tree", |a, w| {
        AnyTensor::einsum("ab,bc,cd,de,ef->af", &[a, w, w, w, w])
    }),
    ("softmax", |a, w| {
        a.matmul(w)?.softmax(1)? + a.log_softmax(1)?
    }),
    ("reductions", |a, w| {
        let scaled = (a * w.max(&[1])?)?;
        (scaled.prod(&[1])? + scaled.min(&[1])?)?.reshape([4, 1])? * scaled.cumsum(1)?
    }),
    ("reshapes", |a, w| {
        let flat = (a * w.mean(&[0])?)?.reshape([2, 6])?.cos()?;
        flat.transpose(&[1, 0])?
            .sin()?
            .transpose(&[1, 0])?
            .reshape([4, 3])
    }),
    ("windows", |a, w| {
        let windows = a.pad(&[(0, 0), (1, 1)], 0.0)?.windows(1, 3, 1)?;
        AnyTensor::einsum("nik,k->ni", &[&windows.sin()?, &w.sum(&[1])?])
    }),
    ("columns", |a, w| {
        let picked = a.graph().constant(&[2_i64, 2])?;
        let y = a.matmul(w)?.sin()?;
        AnyTensor::concat(&[y.gather(&picked, 1)?, y.slice(1, 0, 1, 1)?], 1)
    }),
    ("complex numbers", |a, w| {
        let z = a.complex(a.cos()?)?;
        z.matmul(&w.complex(1.0)?)?.abs()
    }),
    ("a loop", |a, w| {
        let step = |_: &AnyTensor, y: &[AnyTensor]| Ok(vec![(y[0].matmul(w)? + a)?.tanh()?]);
        Ok(a.graph().repeat(3, &[a], step)?.remove(0))
    }),
    ("a loop over rows", |a, w| {
        let rows = a
            .graph()
            .repeat(4, &[a.graph().zeros(DType::F64, [4, 3])?], |t, y| {
                Ok(vec![y[0].scatter(
                    t,
                    0,
                    a.gather(t, 0)?.matmul(w)?.sin()?,
                )?])
            })?;
        Ok(rows[0].clone())
    }),
    ("a branch", |a, w| {
        let (then, otherwise) = (|| Ok(vec![a.matmul(w)?.sin()?]), || Ok(vec![a.exp()?]));
        Ok(a.graph()
            .cond(&total(w)?.less(100.0)?, then, otherwise)?
            .remove(0))
    }),
    ("a call", |a, w| {
        let layer = |x: &[AnyTensor]| Ok(vec![x[0].matmul(&x[1])?.tanh()?]);
        Ok(a.graph().recompute(&[a, w], layer)?.remove(0))
    }),
    ("a linear rule", |a, w| {
        let product = a.graph().custom_gradient(
            &[&a.sin()?, w],
            |x| Ok(vec![x[0].matmul(&x[1])?]),
            |x, _, dy| {
                let of_a = AnyTensor::einsum("no,ko->nk", &[&dy[0], &x[1]])?;
                Ok(vec![
                    of_a,
                    AnyTensor::einsum("no,nk->ko", &[&dy[0], &x[0]])?,
                ])
            },
        )?;
        Ok(product[0].clone())
    }),
    ("an elementwise rule", |a, w| {
        let clipped = a.graph().custom_gradient(
            &[&a.matmul(w)?],
            |x| Ok(vec![x[0].sin()?]),
            |x, _, dy| Ok(vec![(dy[0].clamp(-0.3, 0.3)? * x[0].cos()?)?]),
        )?;
        Ok(clipped[0].clone())
    }),
];

/// Leaves out the last of four rows.
type Hider = fn(&AnyTensor) -> Result<AnyTensor>;

const HIDERS: [(&str, Hider); 6] = [
    ("a select", |y| {
        let known = y.graph().arange(DType::I64, 4)?.less(3)?;
        known.reshape([4, 1])?.select(y, 0.0)
    }),
    ("a select of sums", |y| {
        let known = y.graph().constant(&[true, true, true, false])?;
        known.select(y.pow(2)?.sum(&[1])?.log1p()?, 1.0)
    }),
    ("slices", |y| y.slice(0, 0, 2, 1)? * y.slice(0, 1, 2, 1)?),
    ("a gather", |y| {
        y.gather(&y.graph().constant(&[2_i64, 0, 2])?, 0)
    }),
    ("a scatter", |y| {
        y.scatter(&y.graph().constant(3_i64)?, 0, 0.5)
    }),
    ("a running sum", |y| y.cumsum(0)?.slice(0, 2, 1, 1)),
];

#[test]
fn a_row_that_is_left_out_may_hold_anything() -> Result<()> {
    let clean = Array2::from_shape_fn((4, 3), |(n, k)| (1.0 + (3 * n + k) as f64).sin());
    let weights = Array2::from_shape_fn((3, 3), |(k, o)| (0.5 + (k + 4 * o) as f64).cos());
    let mut spoilt = clean.clone();
    spoilt.row_mut(3).assign(&array![NAN, INF, -INF]);
    for (number, (path_name, path)) in PATHS.into_iter().enumerate() {
        for (hider_name, hider) in HIDERS {
            let graph = Graph::new();
            let x = [[4, 3], [3, 3]].map(|shape| graph.input("x", DType::F64, shape).unwrap());
            let loss = total(&hider(&path(&x[0], &x[1])?)?.sin()?)?;
            let slopes = loss.grads(&x)?;
            let size = (total(&slopes[0].sin()?)? + total(&slopes[1].sin()?)?)?;
            let ones = [[4, 3], [3, 3]].map(|shape| graph.ones(DType::F64, shape).unwrap());
            let tangents = AnyTensor::jvps(&[&loss, &size], &x, &ones)?;
            let all = [slopes, size.grads(&x)?, tangents].concat();

            let config = Config::default().optimize(number % 4 != 3);
            let session = Session::with_config(&graph, &config);
            let run = |a: &Array2<f64>| -> Result<Vec<f64>> {
                let arrays: [AnyArray; 2] = [a.clone().into(), weights.clone().into()];
                let found = session.run(&all, feeding(&x, &arrays))?;
                Ok(found.iter().flat_map(parts).collect())
            };
            let (found, expected) = (run(&spoilt)?, run(&clean)?);
            assert!(
                is_close(&found, &expected, 1e-12) && found[9..12] == [0.0; 3],
                "{path_name} under {hider_name}:\n{found:?}\nis not\n{expected:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn an_if_guards_the_side_that_it_does_not_choose() -> Result<()> {
    graph! {
        fn softplus_by_hand(x: f32[]) -> f32[3] {
            let y = if x > 20 { x } else { log(1 + exp(x)) };
            let slope = grad(y, x);
            let curvature = grad(slope, x);
            [slope, curvature, grad(curvature, x)]
        }
        fn entropy<N>(p: f32[N]) -> f32[N] {
            grad(sum[i](if p[i] > 0 { p[i] * log(p[i]) } else { 0 }), p)
        }
        fn forces<N>(r: f64[N, 2]) -> f64[N, 2] {
            let energy = sum[i, j](if i < j { 1 / sqrt(sum[k](pow(r[i, k] - r[j, k], 2))) } else { 0 });
            -grad(energy, r)
        }
        fn looked_up<M, N>(t: f32[M], ids: i64[N]) -> f32[M] {
            grad(sum[n](if ids[n] >= 0 { sqrt(t[ids[n]]) } else { 0 }), t)
        }
    }
    assert_eq!(softplus_by_hand::run(100.0)?, array![1.0, 0.0, 0.0]);
    assert_eq!(entropy::run(&[0.0, 1.0])?, array![0.0, 1.0]);
    let found = forces::run(&[[0.0, 0.0], [2.0, 0.0]])?;
    assert_eq!(found, array![[-0.25, 0.0], [0.25, 0.0]]);
    assert_eq!(looked_up::run(&[0.0, 4.0], &[1, -1, 1])?, array![0.0, 0.5]);
    Ok(())
}

#[test]
fn single_elements_and_the_losers_of_a_maximum() -> Result<()> {
    graph! {
        fn slopes(x: f32[2], w: f32[]) -> f32[6] {
            let y = log(x * w);
            let scaled = log(x) * w;
            let rows[n, o: 2] = sum[k: 2](log(x[n] + 0 * k) * (w + 0 * k + 0 * o));
            [
                grad(y[0], w),
                grad(max[i](y[i]), w),
                grad(sum[i](maximum(y[i], -1)), w),
                grad(sum[i](relu(y[i])), w),
                grad(max[i](scaled[i]), w),
                grad(sum[n, o](maximum(rows[n, o], -1)), w),
            ]
        }
    }
    assert_eq!(
        slopes::run(&[1.0, 0.0], 2.0)?,
        array![0.5, 0.5, 0.5, 0.5, 0.0, 0.0]
    );

    let graph = Graph::new();
    let (x, w) = (
        graph.constant(&[[1.0, 4.0], [0.0, 0.0]])?,
        graph.ones(DType::F64, [2, 2])?,
    );
    let loss = total(&(x.sqrt()?.matmul(&w)? - 1.0)?.relu()?)?;
    assert_eq!(value(loss.grad(&x)), [1.0, 0.5, 0.0, 0.0]);
    let (a, v) = (
        graph.constant(&[[1.0, 2.0], [-INF, 0.0]])?,
        graph.ones(DType::F64, [2])?,
    );
    assert_eq!(value(a.matmul(&v)?.max(&[0])?.grad(&v)), [1.0, 2.0]);
    Ok(())
}

#[test]
fn a_value_that_is_overwritten_adds_nothing() -> Result<()> {
    let graph = Graph::new();
    let (x, table) = (graph.constant(&[0.0, 4.0])?, graph.zeros(DType::F64, [2])?);
    let written = table.scatter(&graph.constant(&[1_i64, 1])?, 0, x.sqrt()?)?;
    assert_eq!(value(total(&written)?.grad(&x)), [0.0, 0.25]);
    Ok(())
}

#[test]
fn a_real_singularity_still_shows() -> Result<()> {
    let x = Graph::new().constant(&[0.0, 1.0])?;
    let same = x.sqrt()?.pow(2)?;
    let ones = x.graph().ones(DType::F64, [2])?;
    for y in [
        same.clone(),
        x.less(5.0)?.select(&same, 0.0)?,
        x.sqrt()?.abs()?,
    ] {
        assert_ne!(value(total(&y)?.grad(&x))[0], 0.0);
        assert_ne!(value(total(&y)?.jvp(&x, &ones))[0], 0.0);
    }
    // A weight that happens to be zero is no guard.
    let weighted = x.sqrt()?.matmul(&x.graph().constant(&[0.0, 1.0])?)?;
    assert!(value(weighted.grad(&x))[0].is_nan());
    Ok(())
}

#[test]
fn a_softmax_over_nothing_has_slopes_of_zero() -> Result<()> {
    let graph = Graph::new();
    let x = graph.constant(&[[-INF, -INF], [0.0, 1.0]])?;
    let share = 1.0 / (1.0 + 1_f64.exp());
    let found = value(x.logsumexp(&[1])?.logsumexp(&[0])?.grad(&x));
    assert!(
        is_close(&found, &[0.0, 0.0, share, 1.0 - share], 1e-15),
        "{found:?}"
    );
    for y in [x.softmax(1)?, x.log_softmax(1)?.exp()?] {
        let slopes = total(&y.slice(1, 0, 1, 1)?)?.grad(&x)?;
        assert_eq!(value(Ok(slopes.clone()))[..2], [0.0; 2]);
        assert_eq!(value(total(&slopes.pow(2)?)?.grad(&x))[..2], [0.0; 2]);
    }
    Ok(())
}

#[test]
fn attention_whose_first_position_is_padding() -> Result<()> {
    graph! {
        fn slopes<S, D>(q: f64[S, D], k: f64[S, D], v: f64[S, D], first: i64[]) -> f64[3, S, D] {
            let scores[i, j] = q[i, d] * k[j, d];
            let p[i, j] = softmax[j](if j <= i & j >= first { scores[i, j] } else { -inf });
            let o = p @ v;
            let loss = sum[i, d](if i >= first { pow(o[i, d], 2) } else { 0 });
            [grad(loss, q), grad(loss, k), grad(loss, v)]
        }
    }
    let [mut q, mut k, v] = [1.0, 2.0, 3.0]
        .map(|seed| Array2::from_shape_fn((4, 2), |(i, d)| (seed * (1 + i + 5 * d) as f64).sin()));
    q.row_mut(0).fill(NAN);
    k.row_mut(0).fill(INF);
    let found = slopes::run(&q, &k, &v, 1)?;
    let [q, k, v] = [&q, &k, &v].map(|x| x.slice(s![1.., ..]));
    let gaps = &found.slice(s![.., 1.., ..]) - &slopes::run(q, k, v, 0)?;
    assert!(gaps.iter().all(|gap| gap.abs() < 1e-14), "{found}");
    assert!(
        found.slice(s![.., 0, ..]).iter().all(|&x| x == 0.0),
        "{found}"
    );
    Ok(())
}

#[test]
fn a_tangent_that_is_zero_by_structure_stays_zero() -> Result<()> {
    let graph = Graph::new();
    let (x, w) = (
        graph.constant(&[4.0, 0.0])?,
        graph.constant(&[[1.0, 2.0], [INF, NAN]])?,
    );
    let first = graph
        .arange(DType::I64, 2)?
        .equal(0)?
        .select(graph.constant(1.0)?, 0.0)?;
    assert_eq!(value(x.sqrt()?.jvp(&x, &first)), [0.25, 0.0]);
    assert_eq!(value(x.sqrt()?.vjp(&x, &first)), [0.25, 0.0]);
    assert_eq!(value(x.sqrt()?.matmul(&w)?.jvp(&x, &first)), [0.25, 0.5]);

    let (y, one) = (graph.constant(&[4.0])?, graph.ones(DType::F64, [1])?);
    let padded = y.pad(&[(1, 0)], 0.0)?;
    assert_eq!(value(padded.sqrt()?.jvp(&y, &one)), [0.0, 0.25]);
    let joined = AnyTensor::concat(&[&x, &y], 0)?;
    assert_eq!(
        value(joined.cumsum(0)?.log()?.jvp(&y, &one)),
        [0.0, 0.0, 0.125]
    );
    assert_eq!(value((-&y)?.relu()?.sqrt()?.jvp(&y, &one)), [0.0]);
    Ok(())
}

#[test]
fn the_last_step_of_a_loop_and_one_that_takes_none() -> Result<()> {
    let graph = Graph::new();
    let (x, zero) = (graph.constant(2.0)?, graph.constant(0.0)?);
    // The second value gets to 0 in the last step, and then adds to nothing.
    let last = graph.repeat(2, &[&zero, &x], |t, y| {
        let next = (&y[1] * (1 - t)?.cast(DType::F64)?)?.sqrt()?;
        Ok(vec![(&y[0] + &y[1])?, next])
    })?;
    assert_eq!(value(last[0].grad(&x)), [1.0 + 0.5 / 2_f64.sqrt()]);

    let steps = graph.input("steps", DType::F64, [Extent::dimension("T")])?;
    let root = zero.sqrt()?;
    let sum = graph.repeat(&steps.shape()[0], &[&x], |_, y| Ok(vec![(&y[0] + &root)?]))?;
    let slope = sum[0].grad(&zero)?.typed::<f64, ()>()?;
    let run = |n| Session::new(&graph).run(&slope, feeds![steps => &Array1::<f64>::zeros(n)]);
    assert_eq!([run(0)?, run(1)?], [0.0, INF]);
    Ok(())
}

#[test]
fn slices_that_leave_a_gap_only_in_a_short_vector() -> Result<()> {
    graph! {
        fn slopes<N>(x: f64[N]) -> f64[N] {
            let y = sqrt(x);
            grad(sum[i: N - 2](y[i + 2] + y[i]), x)
        }
    }
    assert_eq!(slopes::run(&[1.0, 0.0, 1.0])?, array![0.5, 0.0, 0.5]);
    assert_eq!(
        slopes::run(&[1.0, 0.0, 1.0, 1.0])?,
        array![0.5, INF, 0.5, 0.5]
    );
    let long = slopes::prepare(&Config::default())?.plan(&Array1::ones(10_000))?;
    assert!(!long.to_string().contains("bool"), "{long}");
    Ok(())
}

/// These are large enough that the plain product runs first.
#[test]
fn unknown_rows_of_a_large_table() -> Result<()> {
    graph! {
        fn slopes<N, K, O>(a: f64[N, K], y: f64[N], known: bool[N], w: f64[K, O]) -> f64[K, O] {
            grad(sum[n, o](if known[n] { pow(sum[k](a[n, k] * w[k, o]) - y[n], 2) } else { 0 }), w)
        }
    }
    let mut a = Array2::from_shape_fn((400, 30), |(n, k)| ((n * k) % 7) as f64);
    let (mut y, known) = (
        Array1::ones(400),
        Array1::from_shape_fn(400, |n| n % 5 != 0),
    );
    for columns in [1, 2] {
        let w = Array2::from_elem((30, columns), 0.5);
        let expected =
            slopes::prepare(&Config::default().optimize(false))?.run(&a, &y, &known, &w)?;
        let plan = slopes::prepare(&Config::default())?.plan(&a, &y, &known, &w)?;
        assert!(plan.to_string().contains("then."), "{plan}");
        assert!(columns > 1 || plan.peak_bytes() < a.len(), "{plan}");
        for junk in [3.0, NAN, INF] {
            (a[[5, 7]], y[10]) = (junk, junk);
            assert_eq!(slopes::run(&a, &y, &known, &w)?, expected);
        }
        a[[6, 7]] = NAN;
        assert!(slopes::run(&a, &y, &known, &w)?.iter().all(|x| x.is_nan()));
        a[[6, 7]] = 0.0;
    }
    Ok(())
}

#[test]
fn layers_of_a_padded_batch_mask_only_their_cotangents() -> Result<()> {
    graph! {
        fn slopes<B, D>(x: f64[B, D], w: f64[D, D], real: bool[B]) -> f64[D, D] {
            let y = tanh(tanh(x @ w) @ w);
            grad(sum[b, d](if real[b] { y[b, d] * y[b, d] } else { 0 }), w)
        }
    }
    let mut x = Array2::from_shape_fn((300, 16), |(b, d)| ((b * d) % 7) as f64 / 7.0);
    let w = Array2::from_shape_fn((16, 16), |(i, j)| (i as f64 - j as f64) / 50.0);
    let real = Array1::from_shape_fn(300, |b| b % 5 != 0);
    let plan = slopes::prepare(&Config::default())?
        .plan(&x, &w, &real)?
        .to_string();
    let always = plan.lines().filter(|row| !row.contains("then."));
    assert_eq!(
        always.filter(|row| row.contains(" select")).count(),
        2,
        "{plan}"
    );

    let expected = slopes::prepare(&Config::default().optimize(false))?.run(&x, &w, &real)?;
    for junk in [3.0, NAN, INF] {
        x[[5, 7]] = junk;
        let found = slopes::run(&x, &w, &real)?;
        assert!(is_close(
            &parts(&found.into()),
            &parts(&expected.clone().into()),
            1e-12
        ));
    }
    x[[6, 7]] = NAN;
    assert!(slopes::run(&x, &w, &real)?.iter().all(|x| x.is_nan()));
    Ok(())
}

#[test]
fn a_mask_does_not_fail_at_a_position_that_an_if_guards() -> Result<()> {
    graph! {
        fn looked_up<M, N>(t: f64[M, 2], ids: i32[N]) -> (f64[M, 2], f64[N], f64[N, M, 2]) {
            let roots = sqrt(t);
            let y[n] = if ids[n] >= 0 { sum[d](roots[ids[n], d]) } else { 0 };
            let dt[m: M, d: 2] = if m == 1 { 1.0 } else { 0.0 };
            (grad(sum[n](y[n]), t), jvp(y, t, dt), jacobian(y, t))
        }
        fn shifted<N>(x: f64[N]) -> f64[N] {
            let roots = sqrt(x);
            let y[i: N] = if i > 0 { roots[i - 1] } else { 2 };
            grad(sum[i](y[i]), x)
        }
    }
    let (slopes, tangents, jacobian) = looked_up::run(&[[0.0, 0.0], [4.0, 1.0]], &[-1, 1])?;
    assert_eq!(slopes, array![[0.0, 0.0], [0.25, 0.5]]);
    assert_eq!(tangents, array![0.0, 0.75]);
    assert_eq!(jacobian, array![[[0.0; 2]; 2], [[0.0, 0.0], [0.25, 0.5]]]);
    assert!(looked_up::run(&[[1.0; 2]; 2], &[-1, 2]).is_err());
    assert_eq!(shifted::run(&[4.0, 1.0, 0.0])?, array![0.25, 0.5, 0.0]);
    assert_eq!(shifted::run(&[0.0])?, array![0.0]);
    Ok(())
}

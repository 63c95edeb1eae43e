//! Subscripts that leave their axis where an `if` does not choose them, against padded tensors.

use eingraph::{Config, Result, graph};
use ndarray::{Array, Array1, Array2, ShapeBuilder, array};

use crate::{assert_fails, run};

/// Small whole numbers, so that sums are exact in any order.
fn sample<S: ShapeBuilder>(shape: S) -> Array<f32, S::Dim> {
    let mut random = fastrand::Rng::with_seed(5);
    Array::from_shape_simple_fn(shape, || random.i8(-4..=4).into())
}

graph! {
    fn shifted<N>(x: f32[N]) -> f32[N] {
        let y[i: N] = if i > 0 { x[i - 1] } else { 0 };
        y
    }

    fn lines<N>(x: f32[N]) -> (f32[9, N], f32[9, N]) {
        let p = pad(x, [[2, 2]]);
        let a[i] = (if i > 0 { x[i - 1] } else { 0 }) - 2 * x[i] + (if i + 1 < N { x[i + 1] } else { 0 });
        let pa[i] = p[i + 1] - 2 * x[i] + p[i + 3];
        let b[i] = if i > 0 & i < N - 1 { x[i - 1] * x[i + 1] } else { x[i] };
        let pb[i] = if i > 0 & i < N - 1 { p[i + 1] * p[i + 3] } else { x[i] };
        let c[i: N] = if i == 0 { 7 } else if x[i - 1] > 0 { 1 } else if i == N - 1 { 3 } else { x[i + 1] };
        let pc[i: N] = if i == 0 { 7 } else if p[i + 1] > 0 { 1 } else if i == N - 1 { 3 } else { p[i + 3] };
        let d[i: N] = if i < 2 | !(2 * i < N) { 0 } else { x[2 * i] - x[i - 2] };
        let twice = pad(x, [[0, N]]);
        let pd[i: N] = if i < 2 | !(2 * i < N) { 0 } else { twice[2 * i] - p[i] };
        let mut e = x;
        e[i] += if i >= 2 { x[i - 2] } else { 0 };
        let pe[i: N] = x[i] + p[i];
        let longer[i: N + 1] = if i < N { x[i] } else { 5 };
        let f[i] = longer[i + 1];
        let pf[i] = pad(x, [[0, 1]], 5)[i + 1];
        let m[i: N] = max[k: 3](if i + k >= 1 & i + k <= N { x[i + k - 1] } else { -inf });
        let pm[i] = max[k: 3](pad(x, [[1, 1]], -inf)[i + k]);
        let (loss, padded) = (sum[i](a[i] * b[i] + d[i] * e[i]), sum[i](pa[i] * pb[i] + pd[i] * pe[i]));
        let slope = grad(loss, x);
        let again = grad(padded, x);
        (
            [a, b, c, d, e, f, m, slope, grad(sum[i](slope[i] * x[i]), x)],
            [pa, pb, pc, pd, pe, pf, pm, again, grad(sum[i](again[i] * x[i]), x)],
        )
    }

    fn laplacian<N, M>(u: f32[N, M]) -> f32[N, M] {
        let y[i, j] = (if i > 0 { u[i - 1, j] } else { 0 }) + (if i < N - 1 { u[i + 1, j] } else { 0 })
            + (if j > 0 { u[i, j - 1] } else { 0 }) + (if j < M - 1 { u[i, j + 1] } else { 0 })
            - 4 * u[i, j];
        y
    }

    fn padded_laplacian<N, M>(u: f32[N, M]) -> f32[N, M] {
        let p = pad(u, [[1, 1], [1, 1]]);
        let y[i: N, j: M] = p[i, j + 1] + p[i + 2, j + 1] + p[i + 1, j] + p[i + 1, j + 2] - 4 * u[i, j];
        y
    }

    fn filters<N, K>(x: f32[N], w: f32[K]) -> (f32[4, N], f32[4, N], f32[K], f32[K]) {
        let a[i: N] = sum[k](if i + k < N { w[k] * x[i + k] } else { 0 });
        let b[i: N] = sum[k](w[k] * (if i + k < N { x[i + k] } else { 0 }));
        let c[i: N] = sum[k](if k <= i { w[k] * x[i - k] } else { 0 });
        let pa[i: N] = w[k] * pad(x, [[0, K]])[i + k];
        let pc[i: N] = w[k] * pad(x, [[K, 0]])[i - k + K];
        let (loss, padded) = (sum[i]((a[i] + b[i] + c[i]) * x[i]), sum[i]((2 * pa[i] + pc[i]) * x[i]));
        ([a, b, c, grad(loss, x)], [pa, pa, pc, grad(padded, x)], grad(loss, w), grad(padded, w))
    }

    fn convolution<C, H, W, O>(x: f32[C, H, W], w: f32[O, C, 3, 3]) -> f32[O, H, W] {
        let y[o, i: H, j: W] = sum[c, p, q](
            if i + p >= 1 & i + p <= H & j + q >= 1 & j + q <= W {
                w[o, c, p, q] * x[c, i + p - 1, j + q - 1]
            } else {
                0
            }
        );
        y
    }

    fn padded_convolution<C, H, W, O>(x: f32[C, H, W], w: f32[O, C, 3, 3]) -> f32[O, H, W] {
        let y[o, i: H, j: W] = w[o, c, p, q] * pad(x, [[0, 0], [1, 1], [1, 1]])[c, i + p, j + q];
        y
    }
}

#[test]
fn a_shift_takes_any_length() {
    assert_eq!(run!(shifted(&[1.0, 2.0, 3.0])), Ok(array![0.0, 1.0, 2.0]));
    assert_eq!(run!(shifted(&[1.0])), Ok(array![0.0]));
    assert_eq!(run!(shifted(&[0.0; 0])), Ok(array![]));
}

#[test]
fn stencils_and_their_gradients_are_those_of_padded_tensors() {
    for length in [1, 2, 7, 4100] {
        let (guarded, padded) = run!(lines(&sample(length))).unwrap();
        assert_eq!(guarded, padded, "{length}");
    }
    for shape in [(1, 1), (3, 4), (70, 60), (2, 2100)] {
        let u = sample(shape);
        assert_eq!(run!(laplacian(&u)), run!(padded_laplacian(&u)));
    }
}

#[test]
fn convolutions_and_their_gradients_are_those_of_padded_tensors() {
    for (length, taps) in [(5, 3), (2, 4), (1500, 3), (200, 30), (70, 70)] {
        let (guarded, padded, by_w, expected) =
            run!(filters(&sample(length), &sample(taps))).unwrap();
        assert_eq!((guarded, by_w), (padded, expected), "{length} by {taps}");
    }
    for (channels, side) in [(1, 2), (4, 9)] {
        let (x, w) = (
            sample((channels, side, side + 1)),
            sample((3, channels, 3, 3)),
        );
        assert_eq!(run!(convolution(&x, &w)), run!(padded_convolution(&x, &w)));
    }
}

#[test]
fn a_large_stencil_runs_as_slices_with_no_test_and_no_copy() -> Result<()> {
    let config = Config::default();
    let plans = [
        (shifted::prepare(&config)?.plan(&Array1::zeros(5000))?, 5000),
        (
            laplacian::prepare(&config)?.plan(&Array2::zeros((500, 400)))?,
            200_000,
        ),
    ];
    for (plan, size) in plans {
        let text = plan.to_string();
        assert_eq!(plan.peak_bytes(), 4 * size, "{text}");
        assert!(
            !["select", "gather", "check"]
                .iter()
                .any(|work| text.contains(work)),
            "{text}"
        );
    }

    let (x, w) = (Array::zeros((32, 32, 32)), Array::zeros((32, 32, 3, 3)));
    let guarded = convolution::prepare(&config)?.plan(&x, &w)?;
    let padded = padded_convolution::prepare(&config)?.plan(&x, &w)?;
    // Only the taps that are inside are multiplied, and all of them by a GEMM.
    assert_eq!(
        guarded.flops(),
        padded.flops() * (94.0 * 94.0) / (96.0 * 96.0),
        "{guarded}"
    );
    assert_eq!(guarded.peak_bytes(), 4 * 32 * 32 * 32, "{guarded}");
    Ok(())
}

#[test]
fn tests_on_positions_leave_nothing_to_gather_or_check() -> Result<()> {
    // This is the plan of the padded form.
    let small = laplacian::prepare(&Config::default())?
        .plan(&sample((5, 5)))?
        .to_string();
    assert!(
        small.contains("\n3 steps") && !small.contains("select"),
        "{small}"
    );
    for config in [Config::default(), Config::default().optimize(false)] {
        let (x, w) = (sample(300), sample(300));
        let small = laplacian::prepare(&config)?.plan(&sample((5, 5)))?;
        for plan in [small, filters::prepare(&config)?.plan(&x, &w)?] {
            let text = plan.to_string();
            assert!(
                !text.contains("  gather\n") && !text.contains("check"),
                "{text}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_chosen_position_outside_the_axis_fails_the_run() {
    graph! {
        fn masked<N>(x: f32[N], m: bool[N]) -> f32[N] {
            let y[i] = if m[i] { x[i - 1] } else { 0 };
            y
        }

        fn late<N>(x: f32[N]) -> f32[N] {
            let y[i: N] = if i >= 100 & i != 104 { x[i - 110] } else { 0 };
            y
        }

        fn far<N>(x: f32[N], m: bool[N]) -> f32[N] {
            let y[i] = if m[i] { x[1000000000 * i] } else { 0 };
            y
        }

        fn fourth<N>(x: f32[N]) -> f32[] { if N > 3 { x[3] } else { 0 } }
    }
    let x = [1.0, 2.0, 3.0];
    assert_eq!(
        run!(masked(&x, &[false, true, false])),
        Ok(array![0.0, 1.0, 0.0])
    );
    assert_fails(
        run!(masked(&x, &[true, true, false])),
        "index `y/subscript` holds -1, which is out of bounds for axis 0 of `x`",
    );
    assert_eq!(run!(late(&sample(100))), Ok(Array1::zeros(100)));
    for length in [101, 5000] {
        assert_fails(
            run!(late(&sample(length))),
            "holds -10, which is out of bounds for axis 0 of `x`",
        );
    }
    assert_eq!(
        run!(far(&x, &[true, false, false])),
        Ok(array![1.0, 0.0, 0.0])
    );
    assert_fails(
        run!(far(&x, &[true, false, true])),
        "position 2000000000 is out of bounds",
    );
    assert_eq!(run!(fourth(&x)), Ok(0.0));
    assert_eq!(run!(fourth(&[0.0; 0])), Ok(0.0));
    assert_eq!(run!(fourth(&[1.0, 2.0, 3.0, 4.0])), Ok(4.0));
}

#[test]
fn a_guarded_window_that_stays_inside_still_gives_its_index_an_extent() {
    graph! {
        fn tail<N>(x: f32[N]) -> f32[N - 1] {
            let y[i] = if i + 1 < N { x[i + 1] } else { 0 };
            y
        }
    }
    assert_eq!(run!(tail(&[1.0, 2.0, 3.0])), Ok(array![2.0, 3.0]));
}

#[test]
fn the_edges_of_a_large_stencil_guard_what_else_is_in_it() {
    graph! {
        fn mixed<N>(x: f32[N], ids: i64[N]) -> f32[N] {
            let y[i] = if i > 0 { x[i - 1] + x[ids[i]] } else { 0 };
            y
        }
    }
    let (x, mut ids) = (Array1::ones(5000), Array1::zeros(5000));
    ids[0] = -1;
    assert_eq!(run!(mixed(&x, &ids)).unwrap().sum(), 2.0 * 4999.0);
    ids[1] = -2;
    assert_fails(run!(mixed(&x, &ids)), "`ids` holds -2");
}

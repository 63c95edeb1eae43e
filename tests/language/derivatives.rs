//! `jvp`, `vjp`, `jacobian` and `hessian`, and derivatives by records that also hold integers.

use std::f64::consts::SQRT_2;

use eingraph::{Graph, Session, c64, feeds, graph};
use ndarray::array;

use crate::{assert_close, check};

const X: &[f64; 2] = &[1.0, 2.0];

#[test]
fn products_with_a_jacobian() {
    check!([N] (x: f64[N] = X, dx: f64[N] = &[1.0, 10.0]) -> f64[N] { let y[i] = cumsum[i](x[i] * x[i]); jvp(y, x, dx) } == array![2.0, 42.0]);
    check!([N] (x: f64[N] = X) -> f64[N] { let y[i] = cumsum[i](x[i] * x[i]); vjp(y, x, ones()) } == array![4.0, 4.0]);
    check!([] (x: f32[] = 3.0) -> f32[] { jvp(x * x, x, 1) + vjp(x * x, x, 10) } == 66.0);
    // The tangent is a value like any other, even if it is `x` or is differentiated in turn.
    check!([] (x: f64[] = 3.0) -> f64[] { grad(jvp(x * x, x, x), x) } == 12.0);
    check!([] (x: f64[] = 3.0, dy: f64[] = 2.0) -> f64[] { grad(vjp(x * x, x, dy), dy) } == 6.0);
    check!([] (x: f64[] = 3.0) -> f64[] { let v = x; let h = 2 * v; jvp(h * x, h, 1) + 10 * jvp(h * x, v, 1) } == 123.0);
}

#[test]
fn either_side_may_be_a_tuple() {
    check!([] (a: f64[] = 2.0, b: f64[] = 5.0) -> f64[2] { let (p, q) = jvp((a * b, a - b), (a, b), (1, 10)); [p, q] } == array![25.0, -9.0]);
    check!([] (a: f64[] = 2.0, b: f64[] = 5.0) -> f64[2] { let (p, q) = vjp((a * b, a - b), (a, b), (1, 10)); [p, q] } == array![15.0, -8.0]);
    check!([] (x: f64[2] = X, s: f64[] = 3.0) -> f64[2] { let (by_x, by_s) = jacobian(s * x, (x, s)); by_x @ by_s } == array![3.0, 6.0]);
    check!([] (x: f64[2] = X) -> f64[2] { let (p, q) = jacobian((x * x, x @ x), x); p @ q } == array![4.0, 16.0]);
}

#[test]
fn jacobians_and_hessians() {
    check!([N, M] (a: f64[M, N] = &[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], x: f64[N] = X) -> f64[M, N] { jacobian(a @ (x * x), x) }
        == array![[2.0, 8.0], [6.0, 16.0], [10.0, 24.0]]);
    check!([N] (x: f64[N] = X) -> f64[N, N] {
        let loss[] = sum[i](100 * pow(x[i + 1] - x[i + 0] * x[i + 0], 2) + pow(1 - x[i + 0], 2));
        hessian(loss, x)
    } == array![[402.0, -400.0], [-400.0, 200.0]]);
    check!([] (x: f64[2] = X) -> f64[] { let j = jacobian(x * x, x); sum[i](j[i, i]) } == 6.0);
    check!([] (x: f64[2] = X) -> f64[2, 2, 2] { jacobian(hessian(x[0] * x[0] * x[1], x), x) }
        == array![[[0.0, 2.0], [2.0, 0.0]], [[2.0, 0.0], [0.0, 0.0]]]);
    check!([T: Float, N] (x: T[N] = &[0.0_f32, 4.0]) -> T[N, N] { jacobian(sqrt(x), x) } == array![[f32::INFINITY, 0.0], [0.0, 0.25]]);
    check!([] (t: f64[] = 3.0) -> c64[] { jacobian(complex(t, t * t), t) } == c64::new(1.0, 6.0));
    // For a holomorphic function this is the complex derivative.
    check!([] (z: c64[] = c64::new(1.0, 2.0)) -> c64[] { conj(jacobian(re(z * z), z)) } == c64::new(2.0, 4.0));
}

graph! {
    struct Layer { w: f64[2], uses: i64[] }
    struct Net { layers: [Layer; 2], frozen: bool[2], gain: f64[] }

    fn forward(x: f64[2], net: Net) -> f64[2] {
        let y = x * net.layers[0].w * net.layers[1].w * (net.layers[1].uses as f64);
        if net.frozen { x } else { net.gain * y }
    }

    fn slopes(x: f64[2], net: Net) -> Net { let y = forward(x, net); grad(y[0] + y[1], net) }
    fn pulled(x: f64[2], net: Net) -> Net { vjp(forward(x, net), net, ones()) }
    fn pushed(x: f64[2], net: Net) -> f64[2] { jvp(forward(x, net), net, net) }

    fn descend(p: Layer, rate: f64[]) -> Layer {
        let g = grad(p.w @ p.w, p);
        Layer { w: p.w - rate * g.w, ..p }
    }

    fn by_record(x: f64[2], net: Net) -> (f64[2, 2], i64[2], f64[2]) {
        let j = jacobian(forward(x, net), net);
        (j.layers[1].w, j.layers[0].uses, j.gain)
    }

    fn of_record(x: f64[2]) -> ([Layer; 2], f64[2, 2]) {
        let layers = [Layer { w: x, uses: 1 }, Layer { w: x * x, uses: 2 }];
        (jvp(layers, x, x), jacobian(layers, x)[1].w)
    }
}

fn net() -> Net {
    let layer = |w: [f64; 2], uses| Layer {
        w: w.to_vec().into(),
        uses,
    };
    Net {
        layers: vec![layer([2.0, 3.0], 7), layer([5.0, 1.0], 2)],
        frozen: array![false, true],
        gain: 10.0,
    }
}

#[test]
fn the_integers_of_a_record_get_zeros() {
    let g = slopes::run(X, &net()).unwrap();
    assert_eq!(
        (&g.layers[0].w, &g.layers[1].w, g.gain),
        (&array![100.0, 0.0], &array![40.0, 0.0], 20.0)
    );
    assert_eq!(
        (g.layers[0].uses, g.layers[1].uses, &g.frozen),
        (0, 0, &array![false, false])
    );
    assert_eq!(pulled::run(X, &net()).unwrap(), g);

    let next = descend::run(&net().layers[0], 0.25).unwrap();
    assert_eq!((next.w, next.uses), (array![1.0, 1.5], 7));
}

#[test]
fn records_are_differentiated_leaf_by_leaf() {
    assert_eq!(pushed::run(X, &net()).unwrap(), array![600.0, 0.0]);
    let (w, uses, gain) = by_record::run(X, &net()).unwrap();
    assert_eq!(
        (w, uses, gain),
        (
            array![[40.0, 0.0], [0.0, 0.0]],
            array![0, 0],
            array![20.0, 0.0]
        )
    );
    let (moved, w) = of_record::run(X).unwrap();
    assert_eq!((&moved[1].w, moved[1].uses), (&array![2.0, 8.0], 0));
    assert_eq!(w, array![[2.0, 0.0], [0.0, 4.0]]);
}

#[test]
fn a_loop_is_unrolled_to_see_its_earlier_steps() {
    // 2x + 3x² + 4x³, by each way to a first derivative, and 2 + 6x + 12x².
    check!([] (x: f64[] = 2.0) -> f64[] { let (mut p, mut t) = (x, 0.0); for _ in 0..3 { p *= x; t += jvp(p, x, 1); } t } == 48.0);
    check!([] (x: f64[] = 2.0) -> f64[] { let (mut p, mut t) = (x, 0.0); for _ in 0..3 { p *= x; t += vjp(p, x, 1); } t } == 48.0);
    check!([] (x: f64[] = 2.0) -> f64[] { let (mut p, mut t) = (x, 0.0); for _ in 0..3 { p *= x; t += jacobian(p, x); } t } == 48.0);
    check!([] (x: f64[] = 2.0) -> f64[] { let (mut p, mut t) = (x, 0.0); for _ in 0..3 { p *= x; t += hessian(p, x); } t } == 62.0);
    // A tangent that is carried is no reason to, so this range may be a dimension.
    check!([N] (x: f64[N] = X) -> f64[N] { let mut v = x; for _ in 0..N { v = jvp(x * x, x, v); } v } == array![4.0, 32.0]);
}

#[test]
fn a_tangent_that_is_a_variable_is_read_where_it_is_written() {
    graph! {
        graph Turning {
            var w: f64[] = 3;
            var dw: f64[] = 1;
            let y = w * w;
            after(assign(dw, 10)) {
                pub let pushed = jvp(y, w, dw);
                pub let pulled = vjp(y, w, dw);
            }
        }
    }
    let graph = Graph::new();
    let model = Turning::new_in(&graph).unwrap();
    let found = Session::new(&graph).run([&model.pushed, &model.pulled], feeds![]);
    assert_eq!(found.unwrap(), [60.0, 60.0]);
}

#[test]
fn an_empty_array_has_no_derivatives() {
    graph! {
        fn empty<L>(x: f64[], all: [f64[]; L]) -> (f64[], f64[], [f64[]; L], [f64[]; L]) {
            let mut y = x;
            for l in 0..L { y *= all[l]; }
            let scaled = all * x;
            (jvp(y, all, all), vjp(scaled, x, all), jacobian(y, all), jacobian(scaled, x))
        }
    }
    assert_eq!(
        empty::run(2.0, &[3.0]).unwrap(),
        (6.0, 9.0, vec![2.0], vec![3.0])
    );
    assert_eq!(
        empty::run(2.0, &[0.0; 0]).unwrap(),
        (0.0, 0.0, vec![], vec![])
    );
}

#[test]
fn a_function_of_the_block_outranks_a_built_in_one() {
    graph! {
        fn jacobian(x: f64[]) -> f64[] { 2 * x }
        fn caller(x: f64[]) -> f64[] { let hessian = jacobian(x); hessian + hessian(x * x, x) }
    }
    assert_eq!(caller::run(3.0).unwrap(), 8.0);
}

#[test]
fn newtons_method_takes_a_jacobian_at_each_step() {
    graph! {
        fn residual(p: f64[2], r: f64[]) -> f64[2] { [p @ p - r * r, p[0] - p[1]] }

        fn crossing(r: f64[]) -> (f64[2], f64[2], f64[]) {
            let mut p: f64[2] = [2, 1];
            while max[i](abs(residual(p, r)[i])) > 1e-13 {
                let f = residual(p, r);
                let j = jacobian(f, p);
                let adjugate = [[j[1, 1], -j[0, 1]], [-j[1, 0], j[0, 0]]];
                p -= adjugate @ f / (j[0, 0] * j[1, 1] - j[0, 1] * j[1, 0]);
            }
            (p, jacobian(p, r), hessian(p[0] * p[1], r))
        }
    }
    let (p, slopes, curvature) = crossing::run(2.0).unwrap();
    assert_close(&p, &array![SQRT_2, SQRT_2]);
    assert_close(&slopes, &(array![SQRT_2, SQRT_2] / 2.0));
    assert!((curvature - 1.0).abs() < 1e-9, "{curvature}");
}

//! Operations on whole tensors.

use eingraph::{Config, c64, graph};
use ndarray::{Array1, Array2, array};

use crate::{assert_close, assert_fails, check, sample};

const M: [[i32; 3]; 2] = [[1, 2, 3], [4, 5, 6]];

#[test]
fn operators_broadcast_and_bind_as_in_rust() {
    check!([N] (c: i32[N, 1] = &[[10], [20]], r: i32[3] = &[1, 2, 3]) -> i32[N, 3] { 100 - c - r * -2 % 4 }
        == array![[92, 90, 92], [82, 80, 82]]);
    check!([] (x: i32[3] = &[1, 2, 3]) -> bool[3] { x == 1 | x >= 2 & !(x != 3) } == array![true, false, true]);
    check!([] (x: i32[] = i32::MAX) -> i32[] { x + 1 } == i32::MIN);

    graph! {
        fn divide(x: i32[], y: i32[]) -> i32[] { let ratio = x / y; ratio }
    }
    assert_fails(divide::run(1, 0), "division by zero in `ratio`");
}

#[test]
fn functions_match_rusts() {
    graph! {
        fn all(x: f64[]) -> f64[12] {
            [abs(-x), sqrt(x), exp(x), log(x), sin(x), cos(x), tanh(x), sigmoid(x), floor(x), pow(x, x), maximum(x, 2), erf(x)]
        }
    }
    let x = 1.5_f64;
    let sigmoid = 1.0 / (1.0 + (-x).exp());
    let erf = 0.966_105_146_475_310_7;
    let expected = array![
        x,
        x.sqrt(),
        x.exp(),
        x.ln(),
        x.sin(),
        x.cos(),
        x.tanh(),
        sigmoid,
        1.0,
        x.powf(x),
        2.0,
        erf
    ];
    assert_close(&all::run(x).unwrap(), &expected);
    check!([] (z: c64[] = c64::new(3.0, 4.0)) -> f64[3] { [re(z), im(conj(z)), minimum(abs(z), 9)] } == array![3.0, -4.0, 5.0]);
}

#[test]
fn contractions_agree() {
    let (a, b) = (sample((2, 3), 1), sample((3, 4), 2));
    graph! {
        fn products<I, K, J>(a: f64[I, K], b: f64[K, J]) -> f64[6, I, J] {
            [
                a @ b,
                einsum("ij,jk", a, b),
                tensordot(a, b, axes = 1),
                tensordot(a, b, axes = ([-1], (0,))),
                tensordot(transpose(a), b, [0]),
                2 * a @ b / 2,
            ]
        }
    }
    for product in products::run(&a, &b).unwrap().outer_iter() {
        assert_eq!(product, a.dot(&b));
    }
    check!([] (m: i32[2, 3] = &M) -> i32[] { tensordot(m, m) } == 91);
    check!([] (m: i32[2, 3] = &M) -> i32[2] { m @ [1, 0, -1] } == array![-2, -2]);
}

#[test]
fn a_pinned_order_is_kept() {
    let (a, b, v) = (sample((40, 50), 1), sample((50, 60), 2), sample(60, 3));
    macro_rules! flops {
        (|$a:ident, $b:ident, $v:ident| $($body:tt)*) => {{
            graph! {
                fn chain<I, J, K>($a: f64[I, J], $b: f64[J, K], $v: f64[K]) -> f64[I] { $($body)* }
            }
            let chain = chain::prepare(&Config::default()).unwrap();
            assert_eq!(chain.run(&a, &b, &v).unwrap(), a.dot(&b).dot(&v));
            chain.plan(&a, &b, &v).unwrap().flops()
        }};
    }
    let from_the_left = [
        flops!(|a, b, v| einsum("ij,jk,k->i", a, b, v, order = [(0, 1), (0, 1)])),
        flops!(|a, b, v| einsum("k,ij,jk->i", v, a, b, order = [[2, 1], [1, 0]])),
        flops!(|a, b, v| einsum("ij,jk", a, b, order = [(0, 1)]) @ v),
        flops!(|a, b, v| einsum("ik,k", a @ b, v, order = ((0, 1),))),
        flops!(|a, b, v| let product = a @ b; product @ v),
    ];
    let from_the_right = [
        flops!(|a, b, v| einsum("ij,jk,k->i", a, b, v, order = [(1, 2), (0, 1)])),
        flops!(|a, b, v| einsum("ij,jk,k->i", a, b, v)),
        flops!(|a, b, v| a @ b @ v),
    ];
    assert_eq!(from_the_left, [f64::from(2 * (40 * 50 * 60 + 40 * 60)); 5]);
    assert_eq!(from_the_right, [f64::from(2 * (50 * 60 + 40 * 50)); 3]);
    check!([] (m: i32[2, 3] = &M) -> i32[2] { einsum("ij->i", m, order = []) } == array![6, 15]);
}

#[test]
fn elements_move() {
    check!([N, K] (m: i32[N, K] = &M) -> i32[K * N] { reshape(transpose(m, [1, 0]), [N * K]) } == array![1, 4, 2, 5, 3, 6]);
    check!([] (m: i32[2, 3] = &M) -> i32[2, 4] { concat([m, [[0], [9]]], axis = -1) } == array![[1, 2, 3, 0], [4, 5, 6, 9]]);
}

#[test]
fn tensors_come_from_nothing() {
    check!([] () -> f32[2, 2] { [[1, 2.5], [-3, inf]] } == array![[1.0, 2.5], [-3.0, f32::INFINITY]]);
    check!([] () -> bool[2] { [true, false] & ones() } == array![true, false]);
    check!([N] (x: f32[N] = &[1.0; 3]) -> f32[N] { let z: f32[N] = zeros(); z + 2 * ones([N]) } == Array1::from_elem(3, 2.0));
    check!([] () -> i32[2, 2] { 3 * ones() - eye(2) } == array![[2, 3], [3, 2]]);
    check!([T: Element] (x: T[] = true) -> T[1, 2] { zeros() } == Array2::from_elem((1, 2), false));
}

//! Index notation: the binding rule, its shorthand, and every form of subscript.

use eingraph::{Config, c64, graph};
use ndarray::{Array2, Array3, Array4, array};

use crate::{check, sample};

const A: [[i32; 2]; 2] = [[1, 2], [3, 4]];
const M: [[i32; 3]; 2] = [[1, 2, 3], [4, 5, 6]];

#[test]
fn the_shorthand_sums_repeated_indices_of_a_product() {
    let (a, b, c) = (sample((2, 3), 1), sample((3, 4), 2), sample((4, 5), 3));
    check!([I, K, L, J] (a: f64[I, K] = &a, b: f64[K, L] = &b, c: f64[L, J] = &c) -> f64[J, I] {
        let y[j, i] = 4 * -a[i, k] * (b[k, l] / 2 * c[l, j]);
        y
    } == (a.dot(&b).dot(&c) * -2.0).t());
    check!([] (a: i32[2, 2] = &A) -> i32[] { let t[] = a[i, i]; t } == 5);
    check!([] (a: i32[2, 2] = &A) -> i32[2] { let d[i] = a[i, i]; d } == array![1, 4]);
    check!([] (a: i32[2, 2] = &A) -> i32[] { let t[] = a[i, j] * a[i, j] * a[i, i]; t } == 105);
    check!([] (a: i32[2, 2] = &A, s: f32[] = 0.5) -> f32[2] {
        let y[i] = a[i, k] as f32 * s * (a[i, k] as f32) * s[] * sum[n](a[n, n] as f32);
        y
    } == array![6.25, 31.25]);
    check!([] (z: c64[1] = &[c64::new(3.0, 4.0)]) -> c64[] { let n[] = conj(z[i]) * z[i]; n } == c64::new(25.0, 0.0));
}

#[test]
fn an_integer_division_rounds_where_it_is_written() {
    check!([] (x: i32[2] = &[1, 3]) -> i32[] { let t[] = x[i] * x[i] / 2; t } == 5);
    check!([] (x: i32[2] = &[1, 3]) -> i32[] { sum[i](x[i] * x[i] / 2) } == 4);
    check!([] (x: i32[2] = &[1, 3]) -> i32[] { sum[i](3 * x[i] / 2 * x[i] * (x[i] / 2)) } == 12);
}

#[test]
fn a_sum_over_a_product_is_one_contraction() {
    graph! {
        fn chain<N>(a: f64[N, N], v: f64[N]) -> f64[N] {
            let y[i] = sum[j, k](v[i] * a[i, j] * 3 * exp(a[j, k] * 0) * v[k] / 2);
            y
        }
    }
    let listing = chain::prepare(&Config::default())
        .unwrap()
        .graph()
        .to_string();
    assert!(
        listing.matches("contract(").count() == 1
            && listing.contains("y: f64[N] = contract(a, y/exp, "),
        "{listing}"
    );
    assert_eq!(
        chain::run(&[[1.0, 2.0], [3.0, 4.0]], &[1.0, 3.0]).unwrap(),
        array![18.0, 126.0]
    );
    check!([] (x: f64[2] = &[2.0, 4.0]) -> f64[] { sum[i](8 / x[i] * x[i] * x[i]) } == 48.0);
    check!([] (x: f64[2] = &[2.0, 4.0]) -> f64[] { sum[i, j: 3](x[i] * x[i]) } == 60.0);
    check!([] (x: f64[2] = &[2.0, 4.0]) -> f64[2] { let y[i] = sum[j: 3](x[i] / 2); y } == array![3.0, 6.0]);
}

#[test]
fn a_bias_is_added_once() {
    check!([] (x: i32[2, 2] = &A, w: i32[2, 3] = &M, b: i32[3] = &[-10, 0, 10]) -> i32[2, 3] {
        let y[n, o] = relu(sum[i](x[n, i] * w[i, o]) + b[o]);
        y
    } == array![[0, 12, 25], [9, 26, 43]]);
}

#[test]
fn operands_line_up_by_index() {
    let (x, y) = (sample((3, 4), 1), sample((4, 2), 2));
    let distance = |(j, i)| (0..4).map(|k| (x[[i, k]] - y[[k, j]]).powi(2)).sum::<f64>();
    check!([I, J, K] (x: f64[I, K] = &x, y: f64[K, J] = &y) -> f64[J, I] {
        let d[j, i] = sum[k](pow(x[i, k] - y[k, j], 2));
        d
    } == Array2::from_shape_fn((2, 3), distance));
    check!([] (b: i32[2] = &[1, 2]) -> i32[2, 2] { let y[a, b] = b[a] * b[b] + b; y } == array![[1, 3], [2, 5]]);
}

#[test]
fn axes_split_and_merge() {
    let x = sample((2, 3, 8), 1);
    let split = Array4::from_shape_fn((2, 4, 3, 2), |(b, h, t, d)| x[[b, t, 2 * h + d]]);
    check!([B, T, E] (x: f64[B, T, E] = &x) -> f64[B, 4, T, E / 4] {
        let q[b, h: 4, t, d] = x[b, t, (h, d)];
        q
    } == split);
    check!([B, T, E] (x: f64[B, T, E] = &x) -> f64[B, T, E] {
        let q[b, h: 4, t, d] = x[b, t, (h, d)];
        let z[b, t, (h, d)] = q[b, h, t, d];
        z + x - x
    } == x);
    check!([] (m: i32[2, 3] = &M) -> i32[6, 1] { let y[(j, i), ()] = m[i, j]; y } == array![[1], [4], [2], [5], [3], [6]]);
    check!([N, K] (x: i32[N] = &[1, 2, 3, 4], w: i32[K] = &[1, 10]) -> i32[N / K] {
        let y[i] = x[(i, k)] * w[k];
        y
    } == array![21, 43]);
}

#[test]
fn a_stated_extent_takes_a_prefix_or_repeats() {
    check!([] (m: i32[2, 3] = &M) -> i32[2, 2] { let y[i, j: 2] = m[i, j]; y } == array![[1, 2], [4, 5]]);
    check!([N] (x: i32[N] = &[1, 2]) -> i32[2 * N] { let y[(i, r: 2)] = x[i]; y } == array![1, 1, 2, 2]);
    check!([] () -> f32[2, 3] { let y[i, j]: f32[2, 3] = i * 10 + j; y } == array![[0.0, 1.0, 2.0], [10.0, 11.0, 12.0]]);
}

#[test]
fn a_subscript_may_be_fixed() {
    const COLUMN: usize = 1;
    check!([N] (m: i32[N, 3] = &M) -> i32[3] {
        let y[j] = m[N - 1, j] * m[0, {COLUMN}] + m[0, {COLUMN} + 1];
        y
    } == array![11, 13, 15]);
}

#[test]
fn dots_stand_for_axes_that_broadcast() {
    let (a, b) = (sample((2, 1, 2, 3), 1), sample((4, 3, 2), 2));
    let product = |(m, n, i, j)| (0..3).map(|k| a[[m, 0, i, k]] * b[[n, k, j]]).sum::<f64>();
    check!([M, N] (a: f64[M, 1, 2, 3] = &a, b: f64[N, 3, 2] = &b) -> f64[M, N, 2, 2] {
        let o[..., i, j] = a[..., i, k] * b[..., k, j];
        o
    } == Array4::from_shape_fn((2, 4, 2, 2), product));
    check!([] (b: f64[4, 3, 2] = &b) -> f64[2, 4, 3] { let y[k, ...] = b[..., k]; y }
        == Array3::from_shape_fn((2, 4, 3), |(k, i, j)| b[[i, j, k]]));
    check!([] (m: i32[2, 3] = &M) -> i32[] { sum[...](m[...]) + max[...](m[1, 1, ...]) } == 26);
    check!([] (m: i32[2, 3] = &M) -> i32[] { let t[] = m[...] * m[...]; t } == 91);
}

#[test]
fn an_index_is_also_a_value() {
    let low = f32::NEG_INFINITY;
    check!([N] (s: f32[N, N] = &[[1.0, 2.0], [3.0, 4.0]]) -> f32[N, N] {
        let m[i, j] = if j <= i { s[i, j] } else { -inf };
        m
    } == array![[1.0, low], [3.0, 4.0]]);
    check!([] () -> i64[4] {
        let y[i: 4] = if i % 2 == 0 && i > 0 { 10 } else if i == 1 || !(i < 3) { -i } else { 7 };
        y
    } == array![7, -1, 10, -3]);
}

#[test]
fn any_whole_tensor_takes_subscripts() {
    check!([] (a: i32[2, 2] = &A) -> i32[2] { let y[i] = (a @ a)[i, i] + [10, 20][i] as i32; y } == array![17, 42]);
}

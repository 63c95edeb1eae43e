//! Windows and gathers.

use eingraph::{Config, Error, graph};
use ndarray::{Array1, Array2, Array3, array};

use crate::{assert_fails, check, sample};

const STRIDE: usize = 2;
const SKIP: usize = 3;

#[test]
fn a_window_takes_the_largest_extent_that_stays_in_bounds() {
    let x = array![1, 2, 4, 8, 16, 32, 64];
    check!([N] (x: i32[N] = &x) -> i32[N - 1] { let y[i] = x[i + 1]; y } == array![2, 4, 8, 16, 32, 64]);
    check!([N] (x: i32[N] = &x) -> i32[N] { let y[i] = x[N - 1 - i]; y } == array![64, 32, 16, 8, 4, 2, 1]);
    check!([N] (x: i32[N] = &x) -> i32[(N + 1) / 2] { let y[i] = x[2 * i]; y } == array![1, 4, 16, 64]);
    check!([] (x: i32[7] = &x) -> i32[4] { let y[i] = x[6 - i * 2]; y } == array![64, 16, 4, 1]);
    check!([] (x: i32[7] = &x) -> i32[2] { let y[i] = x[3 * (i + 1)]; y } == array![8, 64]);
    check!([] (x: i32[7] = &x) -> i32[2] { let y[i] = x[{STRIDE} * i + {SKIP}]; y } == array![8, 32]);
    check!([] (x: i32[7] = &x) -> i32[4] { let y[i] = x[6 - {STRIDE} * i]; y } == array![64, 16, 4, 1]);
    check!([N] (x: i32[N] = &[5]) -> i32[N - 1] { let y[i] = x[i + 1]; y } == Array1::<i32>::zeros(0));
}

#[test]
fn several_windows_give_the_least() {
    let x = array![1, 2, 4, 8, 16, 32, 64];
    check!([N] (x: i32[N] = &x) -> i32[N - 2] { let y[i] = x[i + 1] + x[i + 2]; y } == array![6, 12, 24, 48, 96]);
    check!([N] (x: i32[N] = &x) -> i32[N / 2] { let y[i] = x[2 * i] + x[2 * i + 1]; y } == array![3, 12, 48]);
    check!([] (x: i32[7] = &x) -> i32[4] { let y[i] = x[i + {SKIP}] - x[i + 1]; y } == array![6, 12, 24, 48]);
    check!([] (x: i32[7] = &x) -> i32[2] { let y[i] = x[i + {SKIP}] - x[i + 5]; y } == array![-24, -48]);
    check!([N] (x: i32[N] = &x) -> i32[N - 2] {
        let y[i: N - 2] = x[i] - 2 * x[i + 1] + x[i + 2];
        y
    } == array![1, 2, 4, 8, 16]);
}

#[test]
fn a_convolution_is_one_contraction_of_a_view() {
    graph! {
        fn convolve<O, C, K, N>(w: f64[O, C, K], x: f64[C, N]) -> f64[O, (N - K) / 2 + 1] {
            let v[o, i] = w[o, c, k] * x[c, 2 * i + k];
            v
        }
    }
    for length in [3, 8, 9] {
        let (w, x) = (sample((2, 4, 3), 1), sample((4, length), 2));
        let expected = Array2::from_shape_fn((2, (length - 1) / 2), |(o, i)| {
            (0..12)
                .map(|n| w[[o, n / 3, n % 3]] * x[[n / 3, 2 * i + n % 3]])
                .sum::<f64>()
        });
        assert_eq!(convolve::run(&w, &x).unwrap(), expected);
    }
    let prepared = convolve::prepare(&Config::default()).unwrap();
    let kinds: Vec<_> = prepared
        .graph()
        .operations()
        .iter()
        .map(|op| op.kind())
        .collect();
    assert_eq!(kinds, ["input", "input", "view", "contract"]);
}

#[test]
fn pooling_and_steps_that_are_dimensions() {
    let x = array![3, 1, 4, 1, 5, 9];
    check!([N] (x: i32[N] = &x) -> i32[N / 2] { let y[i] = max[k: 2](x[2 * i + k]); y } == array![3, 4, 9]);
    check!([N, S] (x: i32[N * S] = &x, w: i32[S] = &[1, 0, 10]) -> i32[N] {
        let y[i] = x[S * i + k] * w[k];
        y
    } == array![43, 91]);
    check!([N] (x: i32[N] = &x) -> i32[2, 3] { let y[i, k]: i32[2, 3] = x[i + 2 * k]; y } == array![[3, 4, 5], [1, 1, 9]]);
}

#[test]
fn a_kernel_may_be_flipped_or_scattered() {
    check!([N, K] (x: i32[N] = &[1, 2, 3], w: i32[K] = &[1, 10]) -> i32[N + K - 1] {
        let y[i] = w[k] * pad(x, [[K - 1, K - 1]])[i + K - 1 - k];
        y
    } == array![1, 12, 23, 30]);
    check!([N, K] (x: i32[N] = &[1, 2], w: i32[K] = &[1, 10, 100]) -> i32[2 * N + K - 2] {
        let mut y = zeros([2 * N + K - 2]);
        y[2 * i + k] += x[i] * w[k];
        y
    } == array![1, 10, 102, 20, 200]);
}

#[test]
fn a_window_that_leaves_its_axis_fails_before_the_run() {
    graph! {
        fn front<N>(x: f32[N]) -> f32[3] { let y[i: 3] = x[i + 1]; y }
    }
    assert_fails(
        front::run(&[1.0, 2.0, 3.0]),
        "position 3 is out of bounds for axis 0 of `x`",
    );
}

#[test]
fn tensors_are_subscripts() {
    let (table, ids) = (sample((5, 3), 1), array![[4_i64, 0], [2, 2]]);
    let expected = Array3::from_shape_fn((2, 2, 3), |(b, t, d)| table[[ids[[b, t]] as usize, d]]);
    check!([V, D, B, T] (table: f64[V, D] = &table, ids: i64[B, T] = &ids) -> f64[B, T, D] {
        let e[b, t, d] = table[ids[b, t], d];
        e
    } == expected);
    check!([V, D] (table: f64[V, D] = &table, ids: i64[2, 2] = &ids) -> f64[2, 2, D] {
        let e[..., d] = table[ids[...], d];
        e
    } == expected);

    let (x, m) = (array![10, 20, 30, 40], array![[1, 2, 3], [4, 5, 6]]);
    check!([] (x: i32[4] = &x, pos: i32[] = 1) -> i32[2] { let y[t: 2] = x[pos[] + t]; y } == array![20, 30]);
    check!([] (x: i32[4] = &x, pos: i64[] = 1) -> i32[] { x[3 - 2 * pos[]] } == 20);
    check!([] (m: i32[2, 3] = &m, labels: i64[2] = &[2, 0]) -> i32[2] { let y[n] = m[n, labels[n]]; y } == array![3, 4]);
    check!([] (m: i32[2, 3] = &m, a: i64[2] = &[1, 0], b: i32[3] = &[2, 2, 0]) -> i32[3, 2] {
        let y[j, i] = m[a[i], b[j]];
        y
    } == array![[6, 3], [6, 3], [4, 1]]);
    check!([] (x: i32[4] = &x, p: i64[4] = &[1, 2, 3, 0]) -> i32[4] { let y[i] = x[p[p[i]]]; y } == array![30, 40, 10, 20]);
    check!([] (x: i32[4] = &x, s: f32[3] = &[0.0, 7.0, 1.0]) -> i32[] { x[argmax[j](s[j])] } == 20);
}

#[test]
fn gathers_are_factors_of_the_shorthand() {
    let x = array![10, 20, 30, 40];
    check!([] (x: i32[4] = &x, ids: i64[2] = &[3, 1], w: i32[2] = &[1, 2]) -> i32[] { let y[] = x[ids[k]] * w[k]; y } == 80);
    check!([N] (x: i32[N] = &x, w: i32[2] = &[1, 2]) -> i32[N] {
        let y[i: N] = w[k] * x[(i + k) % N];
        y
    } == array![50, 80, 110, 60]);
}

#[test]
fn other_arithmetic_is_a_gather() {
    let x = array![1, 2, 3];
    check!([N] (x: i32[N] = &x) -> i32[N] { let y[i] = x[(i + 1) % N] - x[i]; y } == array![1, 1, -2]);
    check!([N] (x: i32[N] = &x) -> i32[2 * N] { let y[i] = x[i / 2]; y } == array![1, 1, 2, 2, 3, 3]);
    check!([N] (x: i32[N] = &x) -> i32[N] { let y[i: N] = x[maximum(i - 1, 0)]; y } == array![1, 1, 2]);
    check!([] (x: i32[3] = &x) -> i32[2, 2] { let y[i: 2, j: 2] = x[2 * i * j]; y } == array![[1, 1], [1, 3]]);
}

#[test]
fn a_position_out_of_range_is_named_with_its_value() {
    graph! {
        fn embed<V, T>(table: f32[V, 2], ids: i64[T]) -> f32[T, 2] { let e[t, d] = table[ids[t], d]; e }
    }
    for wrong in [3, -1] {
        let error = embed::run(&Array2::zeros((3, 2)), &[0, wrong]).unwrap_err();
        let Error::OutOfBounds {
            index,
            value,
            tensor,
            ..
        } = &error
        else {
            panic!("{error}")
        };
        assert_eq!((&**index, *value, &**tensor), ("ids", wrong, "table"));
    }
}

//! `let mut`, assignment and scatter.

use eingraph::{Graph, Session, c64, feeds, graph};
use ndarray::array;

use crate::{assert_fails, check};

#[test]
fn a_name_takes_new_values() {
    check!([] (x: i32[2] = &[7, 9]) -> i32[2] {
        let mut y = x;
        let before = y;
        y += 1;
        y *= x - 5;
        y -= 2;
        y /= 2;
        y %= 10;
        y = y * 100 + before;
        y
    } == array![707, 909]);
    check!([] (x: bool[2] = &[true, false]) -> bool[2] { let mut y = x; y |= !x; y &= x; y } == array![true, false]);
    check!([] (m: f32[2, 2] = &[[0.0, 1.0], [2.0, 0.0]]) -> f32[2] { let mut v: f32[2] = ones(); v @= m; v } == array![2.0, 1.0]);
}

#[test]
fn tuples_are_assigned_at_once() {
    graph! {
        fn next(a: i64[], b: i64[]) -> (i64[], i64[]) { (b, a + b) }

        fn steps(mut a: i64[], b: i64[]) -> (i64[], i64[], i64[]) {
            let (mut b, mut c) = (b, 0);
            (a, b) = (b, a);
            (a, b) = next(a, b);
            (_, c) = next(a, b);
            (a, b, c)
        }
    }
    assert_eq!(steps::run(1, 10).unwrap(), (1, 11, 12));
}

#[test]
fn an_assignment_states_the_result_of_an_outside_call() {
    check!([N] (x: f32[N] = &[1.0, 3.0]) -> f32[] {
        let (mut center, mut spread): (f32[], f32[]) = (0, 0);
        (center, spread) = layers::moments(x);
        10 * center + spread
    } == 21.0);
}

#[test]
fn an_untyped_let_mut_takes_the_type_that_its_uses_need() {
    check!([N] (x: f32[N] = &[1.0, 2.0]) -> f32[N] {
        let (mut total, mut steps) = (0.0, 0);
        let mut velocity = zeros([N]);
        velocity = 0.5 * velocity + x;
        total += x[1];
        steps += 1;
        velocity * total + steps as f32
    } == array![3.0, 5.0]);
}

#[test]
fn scatter_writes_at_positions() {
    let zeros = array![[0, 0], [0, 0], [0, 0]];
    check!([T, D] (cache: i32[3, D] = &zeros, k: i32[T, D] = &[[1, 2], [3, 4]], pos: i64[] = 1) -> i32[3, D] {
        let mut c = cache;
        c[pos[] + t, d] = k[t, d];
        c
    } == array![[0, 0], [1, 2], [3, 4]]);

    let x = array![1, 2, 3, 4];
    check!([N] (x: i32[N] = &x) -> i32[N] { let mut y = x; y[0] = 9; y[N - 1] += 5; y } == array![9, 2, 3, 9]);
    check!([N] (x: i32[N] = &x) -> i32[N] { let mut y = x; y[2 * i] = 0; y } == array![0, 2, 0, 4]);
    check!([N] (x: i32[N] = &x) -> i32[N] { let mut y = x; y[i: 2] = i; y } == array![0, 1, 3, 4]);
    check!([N] (x: i32[N] = &x) -> i32[N] { let mut y = x; y[i + 1] = y[i + 0]; y } == array![1, 1, 2, 3]);
    check!([N] (x: i32[N] = &x) -> i32[N] { let mut y = x; y[i + 2] *= 10; y[i + 3] -= 1; y } == array![1, 2, 30, 39]);
    check!([] (m: i32[2, 2] = &[[1, 2], [3, 4]]) -> i32[2, 2] { let mut y = m; y[i, i] = 0; y } == array![[0, 2], [3, 0]]);
    check!([] (x: i32[4] = &x) -> i32[4] { let mut y = x; y[(h, d)] = [[5, 6], [7, 8]][d, h] as i32; y } == array![5, 7, 6, 8]);
}

#[test]
fn repeated_positions_add_up_or_keep_the_last() {
    let ids = array![2_i64, 0, 2];
    check!([N] (ids: i64[N] = &ids) -> f32[3] { let mut counts = zeros([3]); counts[ids[n]] += 1; counts } == array![1.0, 0.0, 2.0]);
    check!([N] (ids: i64[N] = &ids) -> i32[3] { let mut last: i32[3] = -ones(); last[ids[n]] = n; last } == array![1, -1, 2]);
}

#[test]
fn every_operator_applies_every_value_where_a_position_repeats() {
    let ids = array![0_i64, 2, 0, 0];
    macro_rules! applies {
        ($elem:ident, $t:expr, $operator:tt, $w:expr, $expected:expr) => {
            check!([N] (t: $elem[3] = &$t, ids: i64[N] = &ids, w: $elem[N] = &$w) -> $elem[3] {
                let mut y = t;
                y[ids[n]] $operator w[n];
                y
            } == ndarray::arr1(&$expected))
        };
    }
    applies!(f32, [1.0, 7.0, 2.0], *=, [2.0, 5.0, 3.0, -1.0], [-6.0, 7.0, 10.0]);
    applies!(i32, [1, 7, 2], *=, [2, 5, 3, -1], [-6, 7, 10]);
    applies!(f64, [48.0, 7.0, 2.0], /=, [2.0, 4.0, 3.0, -1.0], [-8.0, 7.0, 0.5]);
    applies!(i64, [-101, 7, i64::MIN], /=, [2, -1, 3, 5], [-3, 7, i64::MIN]);
    applies!(i32, [100, 7, -9], %=, [30, 4, 7, 50], [3, 7, -1]);
    applies!(f32, [100.0, 7.0, -9.0], %=, [30.0, 4.0, 7.5, 50.0], [2.5, 7.0, -1.0]);
    applies!(i64, [1, 7, 2], -=, [2, 5, 3, -1], [-3, 7, -3]);
    applies!(bool, [false; 3], |=, [true, false, false, false], [true, false, false]);
    applies!(bool, [true; 3], &=, [true, true, false, true], [false, true, true]);
    let [one, i] = [c64::ONE, c64::I];
    applies!(c64, [one; 3], *=, [i; 4], [-i, one, i]);
    applies!(c64, [one; 3], /=, [i; 4], [i, one, -i]);

    check!([N] (ids: i64[N] = &ids) -> i32[3] { let mut y: i32[3] = ones(); y[ids[n]] *= 2; y } == array![8, 1, 2]);
    check!([] (w: i32[2, 2] = &[[2, 3], [5, 7]]) -> i32[3] { let mut y: i32[3] = ones(); y[i + k] *= w[i, k]; y } == array![2, 15, 7]);
    // The order is that of the left side's indices, whatever the strides are.
    let divisors = array![[90, 8], [6, 90]].reversed_axes();
    check!([] (w: i32[2, 2] = &divisors) -> i32[3] { let mut y: i32[3] = 11 * ones(); y[i + k] %= w[i, k]; y } == array![11, 5, 11]);
    // Where no position repeats, it is elementwise.
    check!([] (w: i32[2] = &[2, 3], at: i64[] = 1) -> i32[3] { let mut y: i32[3] = ones(); y[at[] + i] *= w[i]; y } == array![1, 2, 3]);
}

#[test]
fn a_scatter_fails_on_an_integer_divisor_of_zero() {
    graph! {
        fn quotients(mut t: i32[2], ids: i64[2], w: i32[2]) -> i32[2] { t[ids[n]] /= w[n]; t }
        fn remainders(mut t: i32[2], ids: i64[2], w: i32[2]) -> i32[2] { t[ids[n]] %= w[n]; t }
    }
    assert_fails(quotients::run(&[4, 5], &[0, 0], &[0, 1]), "by zero");
    assert_fails(remainders::run(&[4, 5], &[0, 0], &[0, 1]), "by zero");
    assert_fails(quotients::run(&[4, 5], &[0, 2], &[1, 1]), "ids");
}

#[test]
fn a_whole_tensor_is_assigned_in_index_notation() {
    let m = array![[1, 2], [3, 4]];
    check!([N] (m: i32[N, N] = &m) -> i32[N, N] { let mut y = m; y[i, j] = y[j, i]; y } == array![[1, 3], [2, 4]]);
    check!([N] (m: i32[N, N] = &m) -> i32[N, N] { let mut y = m; y[i, j] += m[i, k] * m[k, j]; y } == array![[8, 12], [18, 26]]);
    check!([N] (m: i32[N, N] = &m) -> i32[N, N] { let mut y = m; y[..., j] = j; y } == array![[0, 1], [0, 1]]);
}

graph! {
    graph Cache<T> {
        input k: f32[T];
        var cache: f32[4] = zeros();
        var pos: i64[] = 0;
        pub let mut c = cache;
        c[pos[] + t] = k[t];
        after(assign(cache, c)) {
            pub let length = assign(pos, pos + T);
        }
    }
}

#[test]
fn a_cache_grows_in_a_variable() {
    let graph = Graph::new();
    let (model, session) = (Cache::new_in(&graph).unwrap(), Session::new(&graph));
    let push = |k: &[f32]| session.run(&model.length, feeds![model.k => k]);
    assert_eq!((push(&[1.0, 2.0]).unwrap(), push(&[3.0]).unwrap()), (2, 3));
    assert_fails(push(&[4.0, 5.0]), "pos");
    assert_eq!(
        session.get(&model.cache).unwrap(),
        array![1.0, 2.0, 3.0, 0.0]
    );
}

#[test]
fn a_public_let_mut_is_its_last_value_and_keeps_the_name() {
    let graph = Graph::new();
    let (model, session) = (Cache::new_in(&graph).unwrap(), Session::new(&graph));
    assert_eq!(
        session.run(&model.c, feeds![model.k => &[7.0]]).unwrap(),
        array![7.0, 0.0, 0.0, 0.0]
    );
    assert_eq!(
        (model.c.name(), graph.operation("c_1").unwrap().kind()),
        ("c", "ensure")
    );
}

#[test]
fn an_index_of_a_scatter_may_share_the_name_of_a_tensor() {
    check!([] (x: i64[2] = &[1, 2], b: i64[2] = &[3, 4]) -> i64[2] { let mut y = x; y[b] += b[b]; y } == array![4, 6]);
    check!([] (x: i64[2] = &[1, 2], b: i64[] = 1) -> i64[2] { let mut y = x; y[b: 1] = 0; y } == array![0, 2]);
    check!([] (x: i64[2] = &[1, 1], b: i64[] = 5) -> i64[2] { let mut y = x; y[x[b]] += 1; y } == array![1, 3]);
    check!([] (x: i64[2] = &[1, 2], b: f32[] = 1.0) -> i64[2] { let mut y = x; y[b] = 0; y } == array![0, 0]);
}

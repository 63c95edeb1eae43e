//! The programs that the macro's `help:` lines lead to, for the mistakes in `tests/ui`.

use eingraph::{Graph, Session, feeds, graph};
use ndarray::array;

use crate::{assert_close, check};

#[test]
fn a_quotient_is_spelt_one_way_or_the_other() {
    check!([] () -> f64[4] { let t[i: 4] = (i as f64 / 4) as f64; t } == array![0.0, 0.25, 0.5, 0.75]);
    check!([] () -> f64[4] { let t[i: 4] = floor(i / 2) as f64; t } == array![0.0, 0.0, 1.0, 1.0]);
    check!([] () -> bool[4] { let t[i: 4] = i as f32 / 4 > 1 / 2; t } == array![false, false, false, true]);
    check!([N] (x: f64[N] = &[1.0]) -> f64[N] { let h = 1 as f64 / (N + 1); x * (h as f64) } == array![0.5]);
    check!([] (x: i64[] = 15, y: i64[] = 2) -> f64[2] { [x as f64 / 10, x as f64 / y as f64] } == array![1.5, 7.5]);
    check!([] () -> f32[2] {
        let (mut whole, mut part): (i64[], f32[]) = (1, 1);
        (whole, part) = (whole / 2, part / 2);
        [whole as f32, part]
    } == array![0.0, 0.5]);
}

#[test]
fn a_backward_window_starts_higher_or_wraps() {
    const X: &[f32; 3] = &[1.0, 2.0, 4.0];
    check!([N] (x: f32[N] = X) -> f32[N] { let y[i] = x[N - 1 - i]; y } == array![4.0, 2.0, 1.0]);
    check!([N] (x: f32[N] = X) -> f32[N] { let y[i: N] = x[-i % N]; y } == array![1.0, 4.0, 2.0]);
    check!([N, K] (x: f32[N] = X, w: f32[K] = &[1.0, 10.0]) -> f32[N - K + 1] {
        let y[i] = w[k] * x[i - k + K - 1];
        y
    } == array![12.0, 24.0]);
    check!([N, K] (x: f32[N] = X, w: f32[K] = &[1.0, 10.0]) -> f32[N] {
        let y[i: N] = w[k] * x[(i - k) % N];
        y
    } == array![41.0, 12.0, 24.0]);
}

#[test]
fn an_assign_is_fetched_or_waited_for() {
    graph! {
        graph Counters {
            var a: i64[] = 0;
            var b: i64[] = 0;
            pub let fetched = assign(a, a + 1);
            let awaited = assign(b, b + 2);
            after(awaited) { pub let done = true; }
        }
    }
    let graph = Graph::new();
    let (model, session) = (Counters::new_in(&graph).unwrap(), Session::new(&graph));
    session
        .run((&model.fetched, &model.done), feeds![])
        .unwrap();
    assert_eq!(
        (
            session.get(&model.a).unwrap(),
            session.get(&model.b).unwrap()
        ),
        (1, 2)
    );
}

#[test]
fn other_libraries_functions_are_written_out() {
    graph! {
        fn formulas(x: f64[]) -> f64[4] {
            [x * erfc(-x / sqrt(2)) / 2, x * sigmoid(x), 1 / sqrt(x), pow(2, x)]
        }
    }
    let expected = array![
        1.954_499_736_103_641_6,
        1.761_594_155_955_764_9,
        0.5_f64.sqrt(),
        4.0
    ];
    assert_close(&formulas::run(2.0).unwrap(), &expected);
    check!([] (a: i32[] = 6) -> i32[4] { [bitwise_and(a, 3), bitwise_or(a, 3), bitwise_xor(a, 3), bitwise_invert(a)] } == array![2, 7, 5, -7]);
}

#[test]
fn a_sum_goes_around_a_term_or_a_part_of_it() {
    check!([] (x: f32[2] = &[3.0, -4.0]) -> f32[] { 1 + sum[i](pow(x[i], 2)) } == 26.0);
    check!([] (x: f32[2] = &[3.0, -4.0]) -> f32[] { sqrt(sum[i](x[i] * x[i])) } == 5.0);
}

//! `while`, `loop`, `break` and `continue`.

use std::time::Duration;

use eingraph::{Error, Graph, RunOptions, Session, feeds, graph};
use ndarray::array;

use crate::{assert_close, check};

#[test]
fn a_while_tests_before_each_step() {
    graph! {
        fn solve<N>(a: f64[N, N], b: f64[N], tolerance: f64[]) -> (f64[N], i64[]) {
            let (mut x, mut r, mut p) = (zeros([N]), b, b);
            let mut steps = 0;
            while sum[i](r[i] * r[i]) > tolerance & steps < 1000 {
                let (ap, old) = (a @ p, r @ r);
                let alpha = old / (p @ ap);
                x += alpha * p;
                r -= alpha * ap;
                p = r + r @ r / old * p;
                steps += 1;
            }
            (x, steps)
        }

        fn search<N>(x: f32[N], wanted: f32[]) -> i64[] {
            let (mut low, mut high) = (0, N);
            while low < high {
                let middle = (low + high) / 2;
                if x[middle[]] < wanted { low = middle + 1; } else { high = middle; }
            }
            low
        }
    }
    let (a, b) = ([[4.0, 1.0], [1.0, 3.0]], [6.0, 7.0]);
    let (x, steps) = solve::run(&a, &b, 1e-20).unwrap();
    assert_close(&x, &array![1.0, 2.0]);
    assert_eq!(steps, 2);
    assert_eq!(solve::run(&a, &b, 100.0).unwrap(), (array![0.0, 0.0], 0));
    let found = [0.0, 3.0, 4.0, 9.0].map(|y| search::run(&[1.0, 3.0, 5.0], y).unwrap());
    assert_eq!(found, [0, 1, 2, 3]);
}

#[test]
fn the_test_of_a_while_sees_no_name_of_its_body() {
    check!([] (end: i64[] = 3) -> i64[] { let mut n = 0; while n < end { n += 1; let end = 100; let n = end; } n } == 3);
}

#[test]
fn a_test_stops_at_the_operand_that_decides() {
    check!([N] (x: i64[N] = &[1, 2]) -> i64[] { let mut i = 0; while i < N && x[i[]] > 0 { i += 1; } i } == 2);
    check!([] (x: i64[] = 0) -> i64[] { let mut s = x; for i in 0..4 { if i == 0 | 6 / (x + i) == 2 { s += i + 1; } } s } == 5);
}

#[test]
fn nothing_runs_after_a_break() {
    // Both the rest of the step and the test would read past the end.
    check!([N] (x: i64[N] = &[1, 2, 3]) -> i64[] {
        let (mut i, mut s) = (0, 0);
        while x[i[]] > 0 {
            i += 1;
            if i == N { break; }
            s = 10 * s + x[i[]];
        }
        s
    } == 23);
    check!([N] (x: i64[N] = &[4, 3, 0, 6]) -> i64[] {
        let mut s = 0;
        for i in 0..N {
            if x[i] < 4 { s += 1000; if x[i] == 0 { break } }
            s += 12 / x[i];
        }
        s
    } == 2007);
    check!([] (x: i64[] = 5) -> i64[] { let mut s = x; for _ in 0..9 { s += 1; break; } s } == 6);
    check!([] (x: i64[] = 5) -> i64[] { let mut s = x; for _ in 0..0 { s += 1; break; } s } == 5);
}

#[test]
fn jumps_agree_with_rust() {
    macro_rules! both {
        ($n:ident, $s:ident, $($body:tt)*) => {{
            graph! { fn block($n: i64[]) -> i64[] { let mut $s = $n; $($body)* $s } }
            for $n in 0..12_i64 {
                let mut $s = $n;
                $($body)*
                assert_eq!(block::run($n).unwrap(), $s, "from {}", $n);
            }
        }};
    }
    both!(
        n,
        s,
        for i in 0..n {
            if i % 3 == 0 {
                continue;
            }
            s += i;
            if s > 20 {
                s *= 2;
                break;
            } else if s % 2 == 0 {
                s += 100;
                continue;
            }
            s -= 1;
        }
    );
    both!(
        n,
        s,
        for i in 1..5 {
            for j in 0..=i {
                if j * i > n {
                    break;
                }
                if j == 1 {
                    continue;
                }
                s = 3 * s + j;
            }
            if s % 7 == 0 {
                break;
            }
            s += 1;
        }
    );
    both!(
        n,
        s,
        while s < 40 {
            s += 3;
            if s % 2 == 0 {
                if s % 3 == 0 {
                    continue;
                }
                if s % 5 == 0 {
                    break;
                }
                s += n;
            }
            s += 1;
        }
    );
    both!(
        n,
        s,
        loop {
            s = 2 * s + 1;
            if s < 50 {
                continue;
            } else {
                break;
            }
        }
    );
}

#[test]
fn a_break_ends_an_unrolled_loop() {
    graph! {
        fn until(gains: [f64[]; 4], x: f64[]) -> (f64[], [f64[]; 4]) {
            let mut y = x;
            for l in 0..4 {
                if y > 10 { break; }
                y *= gains[l];
            }
            (y, grad(y, gains))
        }

        fn front(gains: [f64[]; 2], x: f64[]) -> f64[] {
            let mut y = x;
            for l in 0..100 {
                if l == 2 { break; }
                y *= gains[l];
            }
            y
        }
    }
    let gains = [2.0, 3.0, 5.0, 7.0];
    assert_eq!(
        until::run(&gains, 2.0).unwrap(),
        (12.0, vec![6.0, 4.0, 0.0, 0.0])
    );
    assert_eq!(until::run(&gains, 11.0).unwrap(), (11.0, vec![0.0; 4]));
    assert_eq!(front::run(&[2.0, 3.0], 1.0).unwrap(), 6.0);
}

#[test]
fn a_while_carries_records_and_takes_gradients() {
    graph! {
        struct Point { x: f64[], steps: i64[] }

        fn root(a: f64[]) -> (Point, f64[]) {
            let mut p = Point { x: a, steps: 0 };
            while abs(p.x * p.x - a) > 1e-13 {
                let error = p.x * p.x - a;
                p.x -= error / grad(error, p.x);
                p.steps += 1;
            }
            (p, grad(p.x, a))
        }

        fn descend(goal: f64[]) -> f64[] {
            let mut x = 0.0;
            while grad(pow(x - goal, 2), x) < -1 { x += 1; }
            x
        }
    }
    let (point, slope) = root::run(4.0).unwrap();
    assert_close(&array![point.x, slope], &array![2.0, 0.25]);
    assert_eq!(point.steps, 5);
    assert_eq!(descend::run(3.25).unwrap(), 3.0);
}

#[test]
fn a_timeout_ends_an_endless_loop() {
    graph! {
        graph Spin {
            input step: i64[];
            pub let mut n = 0;
            while n < 3 { n += step; }
        }
    }
    let graph = Graph::new();
    let (spin, session) = (Spin::new_in(&graph).unwrap(), Session::new(&graph));
    let options = RunOptions::default().timeout(Duration::from_millis(20));
    let outcome = session.run_with(&spin.n, feeds![spin.step => 0], &options);
    assert!(
        matches!(outcome, Err(Error::TimedOut { .. })),
        "{outcome:?}"
    );
    assert_eq!(session.run(&spin.n, feeds![spin.step => 2]).unwrap(), 4);
}

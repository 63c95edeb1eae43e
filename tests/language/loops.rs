//! `for` loops, rolled and unrolled, and their ranges.

use eingraph::{Config, Graph, Session, feeds, graph};
use ndarray::array;

use crate::{assert_fails, check};

const STEPS: usize = 3;

#[test]
fn a_range_is_any_two_extents() {
    check!([] (x: i64[] = 0) -> i64[] { let mut s = x; for i in 0..5 { s = 10 * s + i; } s } == 1234);
    check!([] (x: i64[] = 0) -> i64[] { let mut s = x; for i in 2..=STEPS { s = 10 * s + i } s } == 23);
    check!([] (x: i64[] = 0) -> i64[] { let mut s = x; for i in -2..1 { s += i; } s } == -3);
    check!([] (x: i64[] = 7) -> i64[] { let mut s = x; for _ in 3..1 { s = 0; } s } == 7);
    check!([N] (x: f32[N] = &[1.0, 2.0, 3.0]) -> f32[] { let mut s = 0.0; for i in N / 2..N { s += x[i] * i; } s } == 8.0);
}

#[test]
fn a_range_may_use_outer_variables() {
    graph! {
        fn cholesky<N>(a: f64[N, N]) -> f64[N, N] {
            let mut l = zeros([N, N]);
            for k in 0..N {
                for i in k..N {
                    let mut rest = a[i, k];
                    for j in 0..k { rest -= l[i, j] * l[k, j]; }
                    l[i, k] = if i == k { sqrt(rest) } else { rest / l[k, k] };
                }
            }
            l
        }

        fn pairs<N>(x: f64[N]) -> (f64[], f64[N]) {
            let mut total = 0.0;
            for k in 0..N { for j in k + 1..N { total += x[k] * x[j]; } }
            (total, grad(total, x))
        }
    }
    let l = array![[2.0, 0.0, 0.0], [1.0, 4.0, 0.0], [-3.0, 2.0, 1.0]];
    assert_eq!(cholesky::run(&l.dot(&l.t())).unwrap(), l);
    assert_eq!(
        pairs::run(&[1.0, 2.0, 3.0]).unwrap(),
        (11.0, array![5.0, 4.0, 3.0])
    );
    check!([] (x: i64[] = 0) -> i64[] { let mut s = x; for k in 0..3 { for j in -k..=k { s = 10 * s + j % 3; } } s } == 20_112_012);
}

#[test]
fn a_range_may_use_any_integer_scalar() {
    graph! {
        fn digits(from: i64[], to: i64[]) -> (i64[], i64[]) {
            let (mut open, mut closed) = (0, 0);
            for i in from..to { open = 10 * open + i % 10; }
            for i in from..=to { closed = 10 * closed + i % 10; }
            (open, closed)
        }

        fn rows<R, N>(starts: i32[R + 1], x: f32[N]) -> f32[R] {
            let mut sums = zeros([R]);
            for r in 0..R { for n in starts[r] as i64..starts[r + 1] as i64 { sums[r] += x[n]; } }
            sums
        }
    }
    assert_eq!(digits::run(2, 5).unwrap(), (234, 2345));
    assert_eq!(digits::run(5, 5).unwrap(), (0, 5));
    assert_eq!(digits::run(5, 2).unwrap(), (0, 0));
    assert_eq!(digits::run(-2, 1).unwrap(), (890, 8901));
    assert_eq!(digits::run(i64::MAX - 1, i64::MAX).unwrap(), (6, 67));
    assert_eq!(digits::run(i64::MAX, i64::MIN).unwrap(), (0, 0));
    let sums = rows::run(&[0, 2, 2, 3], &[1.0, 2.0, 4.0]).unwrap();
    assert_eq!(sums, array![3.0, 0.0, 4.0]);
    // The ends are read once, before the first step.
    check!([] (x: i64[] = 3) -> i64[] { let mut n = x; for _ in 0..n { n += 1; } n } == 6);
}

#[test]
fn an_unrolled_loop_unrolls_those_that_its_range_uses() {
    graph! {
        fn triangle(a: [i64[]; 3]) -> i64[] {
            let mut s = 0;
            for k in 0..3 { for j in k + 1..3 { s = 100 * s + 10 * a[k] + a[j]; } }
            s
        }
    }
    assert_eq!(triangle::run(&[1, 2, 3]).unwrap(), 121_323);
}

#[test]
fn loops_nest_and_carry_several_values() {
    check!([N] (m: i32[N, N] = &[[1, 2], [3, 4]]) -> i32[N, N] {
        let (mut y, mut count) = (m, 0_i32);
        for i in 0..N {
            let mut row = 0;
            for j in 0..N {
                row += m[i, j];
                count += 1;
                y[j, i] = row * 10 + count;
            }
        }
        y
    } == array![[11, 33], [32, 74]]);
    check!([] (one: i64[] = 1) -> i64[] { let (mut a, mut b) = (0, one); for _ in 0..10 { (a, b) = (b, a + b); } a } == 55);
}

#[test]
fn names_in_the_body_scope_as_in_rust() {
    check!([] (x: i64[] = 1) -> i64[] {
        let (mut a, mut b, i) = (x, x, 100);
        for i in 0..3 {
            a += b + i;
            let mut a = a * 1000;
            a += 1;
            let mut b = a;
            b = 0;
            let x = b;
        }
        a + b + x + i
    } == 109);
}

#[test]
fn the_graph_does_not_grow_with_the_count() {
    graph! {
        fn halve<N>(x: f64[N]) -> f64[N] { x / 2 }

        fn settle<N>(mut x: f64[N], Steps: usize) -> f64[N] {
            for _ in 0..Steps { x = halve(x) + 1; }
            x
        }
    }
    assert_eq!(settle::run(&[0.0, 6.0], 2).unwrap(), array![1.5, 3.0]);
    assert_eq!(settle::run(&[0.0, 6.0], 10_000).unwrap(), array![2.0, 2.0]);
    let prepared = settle::prepare(&Config::default()).unwrap();
    assert!(prepared.graph().version() <= 5, "{}", prepared.graph());
}

#[test]
fn a_body_calls_other_blocks() {
    check!([B] (x: f32[B, 2] = &[[1.0, 2.0]]) -> f32[B, 2] {
        let mut h = x;
        for _ in 0..3 { h = layers::dense(h, [[0, 1], [1, 0]], [1, 0]); }
        h
    } == array![[4.0, 2.0]]);
}

#[test]
fn picking_from_an_array_unrolls() {
    graph! {
        fn digits(a: [i64[]; 3], x: i64[3]) -> (i64[], i64[], i64[]) {
            let (mut up, mut down, mut mixed) = (0, 0, 0);
            for l in 0..STEPS {
                up = 10 * up + a[l];
                down = 10 * down + a[2 - l];
                for _ in 0..2 { mixed += a[(l + 1) % 3] * x[l] + l; }
            }
            (up, down, mixed)
        }
    }
    assert_eq!(
        digits::run(&[1, 2, 3], &[1, 10, 100]).unwrap(),
        (123, 321, 270)
    );
    let prepared = digits::prepare(&Config::default()).unwrap();
    assert!(
        prepared.graph().tensor("l_2/up_1").is_ok(),
        "{}",
        prepared.graph()
    );
}

graph! {
    graph Tower {
        dim Layers, Used;
        input x: f64[];
        var gains: [f64[]; Layers] = 2;
        var powers: f64[] = { STEPS };
        pub let mut y = x;
        for l in 0..Used { y *= gains[l]; }
        after(assign(powers, powers + 1)) {
            pub let mut z = x;
            for _ in 0..2 { z += powers; }
        }
    }
}

#[test]
fn a_dim_counts_the_steps_of_a_graph() {
    let graph = Graph::new();
    let (tower, session) = (Tower::new_in(&graph, 5, 4).unwrap(), Session::new(&graph));
    assert_eq!(
        session
            .run((&tower.y, &tower.z), feeds![tower.x => 3.0])
            .unwrap(),
        (48.0, 11.0)
    );
    assert_eq!((tower.y.name(), tower.z.name()), ("y", "z"));
    assert_fails(
        Tower::new_in(&graph, 2, 3),
        "position 2 is out of bounds for an array of length 2 in `gains`",
    );
}

#[test]
fn a_position_out_of_range_names_the_variable() {
    graph! {
        fn ahead<N>(x: f64[N]) -> f64[] {
            let mut total = 0.0;
            for t in 0..N { total += x[t + 1]; }
            total
        }
    }
    assert_fails(
        ahead::run(&[0.0; 3]),
        "/t` holds 2, so position 3 is out of bounds for axis 0 of `x`",
    );
}

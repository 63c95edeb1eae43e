//! `if` on one `bool[]`: as a statement, and as an expression that runs one side only.

use eingraph::{Config, Graph, Place, Session, Tensor, feeds, graph};
use ndarray::array;

use crate::check;

/// The number of branches in the graph of a `fn`.
macro_rules! branches {
    ($function:ident) => {{
        let prepared = $function::prepare(&Config::default()).unwrap();
        prepared.graph().to_string().matches(" or ").count()
    }};
}

#[test]
fn a_statement_assigns_names_fields_and_positions() {
    graph! {
        struct Pair { a: f32[2], b: [i64[]; 2] }

        fn choose(n: i64[], mut x: f32[3], mut pair: Pair) -> (f32[3], Pair, f32[]) {
            let mut scale = 1.0;
            if n < 0 {
                let x = 7;
                scale = x;
            } else if n < 3 {
                x[n[]] = -1;
                pair.b[1] += n;
            } else if 12 / (n - 2) == 6 {
                pair.a *= 2;
                x = x + 1;
            }
            (x, pair, scale)
        }
    }
    let run = |n| {
        let pair = Pair {
            a: &[1.0, 2.0],
            b: [3, 4],
        };
        let (x, pair, scale) = choose::run(n, &[0.0; 3], &pair).unwrap();
        (x.to_vec(), pair.a.to_vec(), pair.b, scale)
    };
    assert_eq!(run(-1), (vec![0.0; 3], vec![1.0, 2.0], vec![3, 4], 7.0));
    assert_eq!(
        run(2),
        (vec![0.0, 0.0, -1.0], vec![1.0, 2.0], vec![3, 6], 1.0)
    );
    assert_eq!(run(4), (vec![1.0; 3], vec![2.0, 4.0], vec![3, 4], 1.0));
    assert_eq!(run(5), (vec![0.0; 3], vec![1.0, 2.0], vec![3, 4], 1.0));
}

#[test]
fn sides_hold_statements_and_give_tuples_and_records() {
    graph! {
        struct Both<N> { x: f32[N], n: i32[] }

        fn tuples<N>(c: bool[], x: f32[N], n: i32[]) -> (f32[N], i32[], i64[]) {
            let mut visits = 0;
            let (y, m) = if c {
                let twice = 2 * x;
                visits += 1;
                (twice, 0)
            } else {
                (0.5, n)
            };
            (y, m, visits)
        }

        fn records<N>(n: i32[], x: f32[N]) -> Both<N> {
            let both = Both { x, n };
            both + if n == 0 { 1 } else if n == 1 { let x = -x; Both { x, n } } else { both }
        }
    }
    assert_eq!(
        tuples::run(true, &[1.0, 2.0], 5).unwrap(),
        (array![2.0, 4.0], 0, 1)
    );
    assert_eq!(
        tuples::run(false, &[1.0, 2.0], 5).unwrap(),
        (array![0.5, 0.5], 5, 0)
    );
    let found = [0, 1, 2].map(|n| records::run(n, &[3.0]).unwrap());
    assert_eq!(
        found.map(|both| (both.x[0], both.n)),
        [(4.0, 1), (0.0, 2), (6.0, 4)]
    );
    check!([N] (x: f32[N] = &[1.0, 2.0]) -> f32[N] { if x[0] > 0 { let half = 1 / N; half } else { x } * 4 } == array![2.0, 2.0]);
    check!([] (x: f64[] = 2.0) -> f64[] { let y = if x < 0 { let one = 1; one } else { 0.5 }; x * y } == 1.0);
}

#[test]
fn a_side_that_is_not_taken_does_not_run() {
    graph! {
        struct One { x: f32[] }

        fn spin(mut x: f32[]) -> f32[] {
            while x > 0 { x += 1; }
            x
        }

        fn lazy<N>(c: bool[], x: f32[N]) -> (f32[N], f32[N], f32[], One) {
            let whole = if c { spin(x[0]) } else { x };
            let indexed[i] = if !c { -x[i] } else if spin(x[0]) > 0 { 1 } else { spin(x[1]) * x[i] };
            let mut changed = x[0];
            if c { changed = spin(changed); }
            let one = One { x: x[1] };
            (whole, indexed, changed, one * if c { One { x: spin(one.x) } } else { 2 })
        }
    }
    let (whole, indexed, changed, one) = lazy::run(false, &[1.0, 2.0]).unwrap();
    assert_eq!((whole, indexed), (array![1.0, 2.0], array![-1.0, -2.0]));
    assert_eq!((changed, one.x), (1.0, 4.0));
    let (whole, indexed, ..) = lazy::run(true, &[-1.0, -2.0]).unwrap();
    assert_eq!((whole, indexed), (array![-1.0, -1.0], array![2.0, 4.0]));
    check!([] (x: f32[] = 1.0) -> f32[] { let mut y = x; if x < 0 { y = spin(x); } y } == 1.0);
}

#[test]
fn only_real_work_makes_a_branch() {
    graph! {
        fn cheap<N>(c: bool[], x: f32[N], y: f32[N], mut s: f32[]) -> (f32[N], f32[], f32[N]) {
            if c { s = 2 * s + 1; }
            let masked = if x > 0 { if c { log(x) } else { x } } else { 0 };
            (if c { x } else { y } * if c { exp(s) } else { 0 }, s, masked)
        }

        fn pairs<N>(c: bool[], x: f32[N]) -> f32[] {
            sum[i, j](if c { abs(x[i] - x[j]) } else { 0 })
        }

        fn dear<N>(c: bool[], a: f32[N, N], x: f32[N]) -> (f32[N], f32[N], f32[N]) {
            let y[i] = if c { sum[k](a[i, k] * x[k]) } else { x[i] };
            (y, if c { a @ x } else { 0 }, if c { exp(x) } else { x })
        }
    }
    assert_eq!(
        [branches!(cheap), branches!(pairs), branches!(dear)],
        [0, 0, 3]
    );
    let run = |c| dear::run(c, &[[1.0, 2.0], [3.0, 4.0]], &[0.0, 1.0]).unwrap();
    assert_eq!(
        (run(true).0, run(true).1),
        (array![2.0, 4.0], array![2.0, 4.0])
    );
    assert_eq!(
        (run(false).0, run(false).1),
        (array![0.0, 1.0], array![0.0, 0.0])
    );
}

#[test]
fn a_test_that_is_known_when_built_leaves_one_side() {
    const TRAINING: bool = false;
    graph! {
        fn tower<N, L>(gains: [f32[]; L], mut x: f32[N]) -> f32[N] {
            for l in 0..L {
                if l > 0 { x += gains[l - 1]; }
                x = if l + 1 < L { x * gains[l + 1] } else { x };
                if TRAINING & x[0] > 0 { x = -x; }
            }
            x
        }

        fn three<N>(gains: [f32[]; 3], x: f32[N]) -> f32[N] { tower(gains, x) }
    }
    assert_eq!(three::run(&[2.0, 3.0, 5.0], &[1.0]).unwrap(), array![28.0]);
    assert_eq!(branches!(three), 0);
}

#[test]
fn gradients_go_into_and_through_the_side_that_is_taken() {
    graph! {
        fn slopes<N>(x: f64[N]) -> (f64[N], f64[N]) {
            let (mut y, mut inner) = (x, zeros([N]));
            if x[0] > 0 {
                y = sqrt(x);
                inner = grad(sum[i](y[i] * x[i]), x);
            } else {
                y *= x;
            }
            (grad(sum[i](y[i]), x), inner)
        }
    }
    assert_eq!(slopes::run(&[4.0]).unwrap(), (array![0.25], array![3.0]));
    assert_eq!(slopes::run(&[-3.0]).unwrap(), (array![-6.0], array![0.0]));
}

#[test]
fn an_assign_happens_when_its_side_runs() {
    graph! {
        graph Norm {
            input training: bool[];
            input x: f32[];
            var mean: f32[] = 0;
            var seen: i64[] = 0;
            var skipped: i64[] = 0;

            pub let mut y = x - mean;
            if training {
                assign(seen, seen + 1);
                after(assign(mean, (mean + x) / 2)) { y = x - mean; }
            }
            pub let idle = if training { skipped } else { assign(skipped, skipped + 1) };
            after(y) { pub let count = seen; }
        }
    }
    let graph = Graph::new();
    let (norm, session) = (Norm::new_in(&graph).unwrap(), Session::new(&graph));
    let run = |training: bool| {
        let feeds = feeds![norm.training => training, norm.x => 8.0];
        session
            .run((&norm.y, &norm.idle, &norm.count), feeds)
            .unwrap()
    };
    let runs = [false, true, true, false].map(run);
    assert_eq!(runs, [(8.0, 1, 0), (4.0, 1, 1), (2.0, 1, 2), (2.0, 2, 2)]);
    assert_eq!(session.get(&norm.mean).unwrap(), 6.0);
}

#[test]
fn a_choice_between_placed_values_is_a_select() {
    fn placed(x: &Tensor<f32, ()>) -> eingraph::Result<Tensor<f32, ()>> {
        x.graph().on(Place::worker(0), || (x * 3)?.typed())
    }
    graph! {
        fn inside(x: f32[]) -> f32[] { on(worker = 0) { let y = 2 * x; } y }

        fn outside(x: f32[]) -> f32[] { placed(x) }

        fn either(c: bool[], x: f32[]) -> f32[] {
            if c { inside(x) } else { x } + if c { x } else { outside(x) }
        }
    }
    assert_eq!(
        [true, false].map(|c| either::run(c, 1.0).unwrap()),
        [3.0, 4.0]
    );
    assert_eq!(branches!(either), 0);
}

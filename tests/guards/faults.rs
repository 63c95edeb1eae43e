//! Integer division and gathers fail a run only for the elements that an `if` chooses.

use eingraph::{Config, DType, Graph, Result, Session, feeds, graph};
use ndarray::{Array1, Array2, array};

use crate::{assert_fails, configs, run};

const BY_ZERO: &str = "integer division by zero";

graph! {
    fn quotient<N>(a: i64[N], b: i64[N]) -> i64[N] { if b != 0 { a / b } else { 0 } }

    fn lookup<V, D, N>(t: f32[V, D], ids: i32[N]) -> f32[N, D] {
        let e[n, d] = if ids[n] >= 0 { t[ids[n], d] } else { 0 };
        e
    }

    fn divide<N>(a: i64[N], b: i64[N]) -> i64[N] { a / b }
}

#[test]
fn every_integer_fault_is_guarded() {
    graph! {
        fn all<N>(a: i32[N], b: i32[N], m: bool[N]) -> i32[6, N] {
            let zero = a - a;
            let mut scaled = a;
            scaled[(2 * i + 1) % N] /= b[(2 * i + 1) % N] + zero[i];
            let each = [a / b, a % b, floor_divide(a, b), remainder(a, b), pow(a, b - 1), scaled];
            if m { each } else { -1 }
        }
    }
    assert_eq!(run!(quotient(&[7, 8], &[2, 0])), Ok(array![3, 0]));
    let (a, b) = ([-7, 8, 9], [2, 0, 1]);
    let found = run!(all(&a, &b, &[true, false, true])).unwrap();
    let expected = array![[-3, -1, -4, 1, -7, -3], [-1; 6], [9, 0, 9, 0, 1, 9]];
    assert_eq!(found.t(), expected);
    assert_fails(run!(all(&a, &b, &[false, true, false])), BY_ZERO);
    assert_fails(
        run!(all(&a, &[1, -1, 0], &[true, true, false])),
        "a negative power",
    );
}

#[test]
fn a_gather_names_the_index_that_is_chosen() {
    graph! {
        fn named<V, N>(t: f32[V], ids: i64[N]) -> f32[] {
            let rows[n] = t[ids[n] + 1];
            let twice = rows + rows * rows;
            sum[n](if ids[n] >= 0 { twice[n] } else { 0 })
        }
    }
    let t = [[1.0, 2.0], [3.0, 4.0]];
    assert_eq!(
        run!(lookup(&t, &[-1, 1])),
        Ok(array![[0.0, 0.0], [3.0, 4.0]])
    );
    assert_fails(
        run!(lookup(&t, &[-1, 9])),
        "`ids` holds 9, which is out of bounds for axis 0 of `t`",
    );
    let empty = Array2::zeros((0, 2));
    assert_eq!(run!(lookup(&empty, &[-1])), Ok(array![[0.0, 0.0]]));
    assert_fails(
        run!(lookup(&empty, &[-1, 0])),
        "`ids` holds 0, which is out of bounds",
    );
    assert_eq!(run!(named(&[1.0, 2.0], &[-7, 0, i64::MIN])), Ok(6.0));
    assert_fails(
        run!(named(&[1.0, 2.0], &[-7, 5])),
        "`ids` holds 5, so position 6 is out of bounds",
    );
}

#[test]
fn the_gradient_of_a_guarded_gather_is_guarded() {
    graph! {
        fn slopes<V, D, N>(t: f32[V, D], ids: i64[N]) -> f32[V, D] {
            grad(sum[n, d](if ids[n] >= 0 { t[ids[n], d] * t[ids[n], d] } else { 0 }), t)
        }

        fn counts<V, N>(t: f32[V], ids: i64[N]) -> f32[V] {
            grad(sum[n](if ids[n] >= 0 { 2 * t[ids[n] + 1] } else { 0 }), t)
        }

        fn tally<N>(ids: i64[N], w: f32[N]) -> f32[2] {
            let mut t: f32[2] = zeros();
            t[ids[n]] += w[n] * (if ids[n] >= 0 { 1 } else { 0 });
            t
        }
    }
    let t = [[1.0, 2.0], [3.0, 4.0]];
    assert_eq!(
        run!(slopes(&t, &[1, -1, 1])),
        Ok(array![[0.0, 0.0], [12.0, 16.0]])
    );
    assert_fails(
        run!(slopes(&t, &[-1, 2])),
        "holds 2, which is out of bounds",
    );
    assert_eq!(
        run!(slopes(&Array2::zeros((0, 2)), &[-1])),
        Ok(Array2::zeros((0, 2)))
    );
    assert_eq!(run!(counts(&[0.0; 3], &[-5, 1])), Ok(array![0.0, 0.0, 2.0]));
    assert_fails(
        run!(counts(&[0.0; 3], &[-5, 2])),
        "position 3 is out of bounds",
    );
    assert_eq!(
        run!(tally(&[1, -1, 1], &[2.0, f32::NAN, 3.0])),
        Ok(array![0.0, 5.0])
    );
}

#[test]
fn a_test_is_guarded_only_by_the_tests_before_it() {
    graph! {
        fn nested<N>(a: i64[N], b: i64[N]) -> i64[N] {
            let q: i64[N] = divide(a, b);
            if b == 0 { -1 } else if q > 1 { q } else { 1 }
        }

        fn bare<N>(a: i64[N], b: i64[N]) -> i64[N] { if a / b > 1 & b != 0 { a } else { 0 } }

        fn joined<N>(a: i64[N], b: i64[N]) -> bool[3, N] {
            let q = a / b;
            let rises[i] = i > 0 & b[i - 1] < b[i];
            [b != 0 & q > 1, b == 0 | q > 1, rises]
        }

        fn both<N>(a: i64[N], b: i64[N]) -> (i64[N], i64[N]) {
            let q = a / b;
            (if b != 0 { q } else { 0 }, q)
        }
    }
    assert_eq!(run!(nested(&[8, 8, 1], &[2, 0, 5])), Ok(array![4, -1, 1]));
    assert_eq!(
        run!(joined(&[8, 8, 1], &[2, 0, 5])),
        Ok(array![
            [true, false, false],
            [true, true, false],
            [false, false, true]
        ])
    );
    assert_fails(run!(bare(&[8, 8], &[2, 0])), BY_ZERO);
    assert_fails(run!(both(&[8, 8], &[2, 0])), BY_ZERO);
}

#[test]
fn guards_reach_into_and_out_of_loops() {
    graph! {
        fn inside<N>(a: i64[N], b: i64[N], m: bool[N]) -> i64[] {
            let mut s: i64[] = 0;
            for t in 0..N { s += if m[t] { a[t] / b[t] } else { 0 }; }
            s
        }

        fn before<N>(a: i64[N], b: i64[N], m: bool[N]) -> i64[] {
            let q = a / b;
            let mut s: i64[] = 0;
            for t in 0..N { s += if m[t] { q[t] } else { 0 }; }
            s
        }

        fn after<N>(a: i64[N], b: i64[N], m: bool[N]) -> i64[] {
            let mut q = a * 0;
            for t in 0..N { for u in 0..2 { q[t] = a[t] / b[t]; } }
            sum[i](if m[i] { q[i] } else { 0 })
        }

        fn previous<N>(x: i64[N]) -> i64[] {
            let mut s: i64[] = 0;
            for t in 0..N { s += if t > 0 { x[t - 1] } else { 0 }; }
            s
        }
    }
    let (a, b) = ([8, 9, 10], [2, 0, 5]);
    for m in [[true, false, true], [false, true, false]] {
        for found in [
            run!(inside(&a, &b, &m)),
            run!(before(&a, &b, &m)),
            run!(after(&a, &b, &m)),
        ] {
            match m[1] {
                true => assert_fails(found, BY_ZERO),
                false => assert_eq!(found, Ok(6)),
            }
        }
    }
    assert_eq!(run!(previous(&a)), Ok(17));
}

#[test]
fn a_loop_whose_test_comes_of_a_fault_ends() -> Result<()> {
    let graph = Graph::new();
    let (b, wanted) = (
        graph.input("b", DType::I64, ())?,
        graph.input("wanted", DType::Bool, ())?,
    );
    // With the 1 that stands in for a divisor of 0, this would step past 0.
    let first = (graph.constant(21_i64)? / &b)?;
    let last = graph.while_loop(&[&first], |x| x[0].not_equal(0), |x| Ok(vec![(&x[0] - 2)?]))?;
    let y = wanted.select(&last[0], 5)?.typed::<i64, ()>()?;
    for config in configs() {
        let session = Session::with_config(&graph, &config);
        assert_eq!(session.run(&y, feeds![b => 2_i64, wanted => true])?, 0);
        assert_eq!(session.run(&y, feeds![b => 0_i64, wanted => false])?, 5);
        assert_fails(session.run(&y, feeds![b => 0_i64, wanted => true]), BY_ZERO);
    }
    Ok(())
}

#[test]
fn constants_are_guarded_and_a_failure_changes_nothing() -> Result<()> {
    graph! {
        fn fixed(x: i64[2]) -> i64[2] {
            let b: i64[2] = [0, 3];
            x + (if b != 0 { 12 / b } else { 0 })
        }

        fn shared<N>(a: i64[N], b: i64[N]) -> i64[N] {
            let q = a / b;
            if a > 0 { q * q } else { 0 }
        }
    }
    assert_eq!(run!(fixed(&[1, 1])), Ok(array![1, 5]));
    let mut y = array![7, 7];
    assert_fails(shared::run_into(&[4, 4], &[2, 0], &mut y), BY_ZERO);
    assert_eq!(y, array![7, 7]);
    Ok(())
}

#[test]
fn a_guard_that_is_written_around_its_op_adds_no_pass() -> Result<()> {
    graph! {
        fn rolled<N>(x: f32[N]) -> f32[N] {
            let y[i] = if x[i] > 0 { x[(i + 1) % N] } else { 0 };
            y
        }
    }
    let (config, x) = (Config::default(), Array1::zeros(10_000));
    let plan = quotient::prepare(&config)?.plan(&x, &x)?.to_string();
    assert!(plan.contains("\n1 step"), "{plan}");
    // These positions are inside whatever is chosen.
    let plan = rolled::prepare(&config)?
        .plan(&Array1::zeros(10_000))?
        .to_string();
    assert_eq!(plan.matches("greater").count(), 1, "{plan}");
    let (t, ids) = (Array2::zeros((50, 64)), Array1::zeros(1000));
    let plan = lookup::prepare(&config)?.plan(&t, &ids)?;
    assert!(plan.peak_bytes() <= 1000 * (64 * 4 + 24) + 256, "{plan}");
    assert!(!plan.to_string().contains("check"), "{plan}");
    Ok(())
}

#[test]
fn a_masked_loss_guards_a_whole_network_in_little_memory() -> Result<()> {
    graph! {
        fn attend<V, T, D>(t: f32[V, D], ids: i64[T], known: bool[T]) -> f32[] {
            let x[i, d] = t[ids[i], d];
            let s[i, j] = x[i, d] * x[j, d];
            let p[i, j] = softmax[j](if j <= i { s[i, j] } else { -inf });
            sum[i, d](if known[i] { (p @ x)[i, d] } else { 0 })
        }

        fn train<V, N, D>(t: f32[V, D], w: f32[D, D], ids: i64[N]) -> f32[D, D] {
            let x[n, d] = t[ids[n], d];
            let y = relu(relu(x @ w) @ w);
            grad(sum[n, d](if ids[n] >= 0 { y[n, d] } else { 0 }), w)
        }
    }
    let (config, t) = (Config::default(), Array2::ones((9, 16)));
    let (ids, known) = (Array1::zeros(4096), Array1::from_elem(4096, true));
    let plan = attend::prepare(&config)?.plan(&t, &ids, &known)?;
    assert!(plan.peak_bytes() < 4096 * 4096 / 4, "{plan}");
    let plan = train::prepare(&config)?
        .plan(&t, &Array2::eye(16), &ids)?
        .to_string();
    assert!(!plan.contains("i64[4096, 16]"), "{plan}");

    let (t, w) = ([[1.0, 2.0]], [[1.0, 0.0], [0.0, 1.0]]);
    assert_eq!(
        run!(train(&t, &w, &[0, -1])),
        Ok(array![[2.0, 2.0], [4.0, 4.0]])
    );
    assert_fails(run!(train(&t, &w, &[1, -1])), "`ids` holds 1");
    Ok(())
}

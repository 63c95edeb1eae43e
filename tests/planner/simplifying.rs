//! Common subexpressions are computed once, and what depends on no feed at planning time.

use eingraph::{DType, Error, Graph, Result, Session, feeds, graph};

use crate::support::{assert_all, plain, random, steps, uses};

graph! {
    fn repeated<N>(a: f32[N, N], b: f32[N, N]) -> f32[N, N] { tanh(a @ b) + tanh(a @ b) }
    fn commuted<N>(a: f32[N, N], b: f32[N, N]) -> f32[N, N] {
        tanh((a + b) @ b) - 2 * tanh((b + a) @ b)
    }
    fn respelt<N>(a: f32[N, N], b: f32[N, N]) -> f32[N, N] {
        let c[p, q] = a[p, r] * b[r, q];
        tanh(c) + tanh(a @ b) * tanh(einsum("ij,jk", a, b)) + tanh(tensordot(a, b, axes = 1))
    }
    fn swapped<N>(a: f32[N, N], b: f32[N, N]) -> f32[N, N] {
        tanh(a @ b) + tanh(einsum("jk,ij->ik", b, a))
    }
    fn alike<N>(a: f32[N, N], b: f32[N, N]) -> f32[N, N] {
        tanh(a @ b) + tanh(b @ a) + tanh(a @ transpose(b)) + (a - b) * (b - a)
    }
}

#[test]
fn a_common_subexpression_is_computed_once() {
    let [a, b] = [random(1, &[20, 20]), random(2, &[20, 20])];
    let plans = spellings!(repeated, commuted, respelt, swapped => (&a, &b));
    assert_all(&plans, |plan| {
        uses(plan, "contract") == 1 && uses(plan, "tanh") == 1
    });
    assert_eq!(uses(&plan!(repeated(&a, &b), plain()), "contract"), 2);
}

#[test]
fn what_only_looks_alike_is_kept_apart() {
    let plan = checked!(alike(&random(1, &[20, 20]), &random(2, &[20, 20])));
    assert_eq!(["contract", "sub"].map(|name| uses(&plan, name)), [3, 2]);
}

#[test]
fn one_value_fetched_twice_fills_both_results() -> Result<()> {
    graph! {
        fn twice<N>(x: f32[N, N]) -> (f32[N, N], f32[N, N]) { (x @ x, transpose(x @ x)) }
    }
    let x = random(1, &[20, 20]);
    let (first, second) = twice::run(&x)?;
    assert_eq!(first, second.t());
    assert_eq!(uses(&plan!(twice(&x)), "contract"), 1);
    Ok(())
}

#[test]
fn what_depends_on_no_feed_is_folded() {
    graph! {
        fn rotated<N>(x: f32[N, 16]) -> f32[N, 16] {
            let basis[i, j]: f32[16, 16] = cos(0.2 * i * j) / sqrt(N);
            x @ (basis @ basis)
        }
    }
    let x = random(1, &[5, 16]);
    let plan = checked!(rotated(&x));
    assert_eq!(
        (steps(&plan), plan.flops()),
        (1, 2.0 * 5.0 * 16.0 * 16.0),
        "{plan}"
    );
    assert_eq!(uses(&plan!(rotated(&x), plain()), "cos"), 1);
}

#[test]
fn a_large_table_is_left_to_the_run() {
    graph! {
        fn shifted<N>(x: f32[N]) -> f32[N] { x + sin(arange(N) as f32) }
    }
    assert_eq!(uses(&checked!(shifted(&random(1, &[100]))), "sin"), 0);
    let plan = checked!(shifted(&random(1, &[100_000])));
    assert_eq!((uses(&plan, "sin"), plan.peak_bytes()), (1, 400_000));
}

#[test]
fn a_fed_constant_and_a_variable_are_not_folded() -> Result<()> {
    let graph = Graph::new();
    let (x, c) = (graph.input("x", DType::F64, ())?, graph.constant(4.0)?);
    let w = graph.variable("w", &c)?;
    let y = ((c.sqrt()? * w.sqrt()?)? + &x)?.typed::<f64, ()>()?;
    let session = Session::new(&graph);
    assert_eq!(session.run(&y, feeds![x => 1.0])?, 5.0);
    assert_eq!(session.run(&y, feeds![x => 1.0, c => 9.0])?, 7.0);
    session.set(&w, 25.0)?;
    assert_eq!(session.run(&y, feeds![x => 1.0])?, 11.0);
    Ok(())
}

#[test]
fn a_constant_division_by_zero_fails_the_run_and_not_the_plan() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::I64, ())?;
    let y = ((6 / graph.arange(DType::I64, 3)?)? + &x)?;
    let session = Session::new(&graph);
    assert_eq!(uses(&session.plan(&y, feeds![x => 1_i64])?, "div"), 1);
    let error = session.run(&y, feeds![x => 1_i64]).unwrap_err();
    assert!(matches!(error, Error::Arithmetic { .. }), "{error}");
    Ok(())
}

#[test]
fn operations_without_effect_are_dropped() {
    graph! {
        fn idle<N>(x: f32[N]) -> f32[N] { exp(pad(1 * re(conj(x)) / 1 - 0, [[0, 0]], -inf) + im(x)) }
    }
    let plan = checked!(idle(&random(1, &[5000])));
    let operations = [
        "exp", "mul", "div", "add", "sub", "re", "im", "conj", "copy",
    ];
    assert_eq!(
        operations.map(|name| uses(&plan, name)),
        [1, 0, 0, 0, 0, 0, 0, 0, 0],
        "{plan}"
    );
}

#[test]
fn a_zero_is_added_where_its_sign_could_show() {
    graph! {
        fn signs(x: f32[2]) -> (f32[2], f32[2], f32[2], f32[2]) {
            let shared = 2 * x + 0;
            (1 / (x + 0), 1 / (x - -0.0), exp(1 / (0 + x)), exp(shared) / shared)
        }
    }
    let (a, b, c, d) = signs::run(&[-0.0, 0.0]).unwrap();
    assert!([a, b, c, d].iter().flatten().all(|&x| x == f32::INFINITY));
}

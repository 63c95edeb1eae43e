//! Branches and conditional loops: what does not run, what they cost, and how they end.

use std::time::Duration;

use eingraph::{
    AnyTensor, Config, DType, Error, Extent, Graph, Result, RunOptions, Session, feeds,
};
use ndarray::{Array1, Array2, array};

use crate::support::{plain, uses};

fn sessions(graph: &Graph) -> [Session; 2] {
    [Config::default(), plain()].map(|config| Session::with_config(graph, &config))
}

fn whole(x: &AnyTensor) -> Result<eingraph::Tensor<i64, ()>> {
    x.typed()
}

#[test]
fn what_does_not_run_cannot_fail() -> Result<()> {
    let graph = Graph::new();
    let d = graph.input("d", DType::I64, ())?;
    let table = graph.input("table", DType::I64, [Extent::dimension("N")])?;
    let zero = graph.constant(0_i64)?;
    // None of this changes from step to step, and the slice does not fit an empty table.
    let risky = || (graph.constant(12_i64)? / &d)? + table.slice(0, 0, 1, 1)?.sum(&[0])?;
    let chosen = graph.cond(
        &d.not_equal(0)?,
        || Ok(vec![risky()?]),
        || Ok(vec![zero.clone()]),
    )?;
    let summed = graph.for_loop(&zero, &d, &[&zero], |_, x| Ok(vec![(&x[0] + risky()?)?]))?;
    let both = (whole(&chosen[0])?, whole(&summed[0])?);
    let empty = Array1::<i64>::zeros(0);
    for session in sessions(&graph) {
        assert_eq!(
            session.run(&both, feeds![d => 0_i64, table => &[1_i64]])?,
            (0, 0)
        );
        assert_eq!(
            session.run(&both, feeds![d => 0_i64, table => &empty])?,
            (0, 0)
        );
        assert_eq!(
            session.run(&both, feeds![d => 4_i64, table => &[1_i64]])?,
            (4, 16)
        );
        for fetch in [&both.0, &both.1] {
            let error = session
                .run(fetch, feeds![d => 4_i64, table => &empty])
                .unwrap_err();
            assert!(error.to_string().contains("`table`"), "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_test_of_extents_is_settled_by_the_plan() -> Result<()> {
    let (graph, n) = (Graph::new(), Extent::dimension("N"));
    let x = graph.input("x", DType::F64, [&n])?;
    let is_long = (graph.size(DType::I64, &n)? * 2)?.greater(4)?;
    let y = graph.cond(&is_long, || Ok(vec![x.exp()?]), || Ok(vec![x.sin()?]))?;
    for (len, exps, sines) in [(2, 0, 1), (3, 1, 0)] {
        let plan = Session::new(&graph).plan(&y, feeds![x => &Array1::<f64>::ones(len)])?;
        let found = ["branch:", "exp", "sin"].map(|work| uses(&plan, work));
        assert_eq!(found, [0, exps, sines], "{plan}");
    }
    Ok(())
}

#[test]
fn a_branch_in_a_loop_writes_a_row_in_place() -> Result<()> {
    let (graph, rows) = (Graph::new(), 1000);
    let x = graph.input("x", DType::F64, [64])?;
    let table = graph.zeros(DType::F64, [rows, 64])?;
    let last = graph.repeat(rows, &[&table], |step, now| {
        let write = || Ok(vec![now[0].scatter(step, 0, &x)?]);
        graph.cond(&(step % 3)?.equal(0)?, write, || Ok(now.to_vec()))
    })?;
    let (session, ones) = (Session::new(&graph), Array1::<f64>::ones(64));
    let plan = session.plan(&last, feeds![x => &ones])?;
    assert_eq!(uses(&plan, "copy"), 1, "{plan}");
    assert!(plan.peak_bytes() < rows * 64 * 8 + 4096, "{plan}");
    let expected = Array2::from_shape_fn((rows, 64), |(row, _)| f64::from(row % 3 == 0));
    assert_eq!(session.run(&last[0], feeds![x => &ones])?, expected.into());
    Ok(())
}

#[test]
fn a_new_result_of_a_branch_is_written_once() -> Result<()> {
    let graph = Graph::new();
    let (test, x) = (
        graph.input("test", DType::Bool, ())?,
        graph.input("x", DType::F64, [2])?,
    );
    let y = graph.cond(&test, || Ok(vec![(&x * 2)?]), || Ok(vec![(-&x)?]))?;
    let (session, feeds) = (
        Session::new(&graph),
        |truth| feeds![test => truth, x => &[1.0, 2.0]],
    );
    assert_eq!(uses(&session.plan(&y, feeds(true))?, "copy"), 0);
    assert_eq!(session.run(&y[0], feeds(true))?, array![2.0, 4.0].into());
    assert_eq!(session.run(&y[0], feeds(false))?, array![-1.0, -2.0].into());
    Ok(())
}

#[test]
fn ranges_may_use_the_outer_step() -> Result<()> {
    let graph = Graph::new();
    let (zero, five) = (graph.constant(0_i64)?, graph.constant(5_i64)?);
    let total = graph.repeat(7, &[&zero], |k, total| {
        graph.for_loop(k, &five, total, |j, total| {
            Ok(vec![(&total[0] + (j * k)?)?])
        })
    })?;
    let expected: i64 = (0..7).flat_map(|k| (k..5).map(move |j| j * k)).sum();
    for session in sessions(&graph) {
        assert_eq!(session.run(&whole(&total[0])?, feeds![])?, expected);
    }
    Ok(())
}

#[test]
fn a_timeout_ends_an_endless_loop_and_assigns_nothing() -> Result<()> {
    let graph = Graph::new();
    let w = graph.variable("w", &graph.constant(1_i64)?)?;
    let step = graph.input("step", DType::I64, ())?;
    let counted = graph.while_loop(&[&w], |x| x[0].less(9), |x| Ok(vec![(&x[0] + &step)?]))?;
    let idle = graph.while_loop(&[&w], |_| graph.constant(true), |x| Ok(x.to_vec()))?;
    let [counted, idle] = [w.assign(&counted[0])?, w.assign(&idle[0])?];
    let options = RunOptions::default().timeout(Duration::from_millis(50));
    for session in sessions(&graph) {
        for endless in [&counted, &idle] {
            let outcome = session.run_with(endless, feeds![step => 0_i64], &options);
            assert!(
                matches!(outcome, Err(Error::TimedOut { .. })),
                "{outcome:?}"
            );
        }
        assert_eq!(session.run(&whole(&counted)?, feeds![step => 3_i64])?, 10);
    }
    Ok(())
}

#[test]
fn an_assign_happens_on_the_side_that_is_taken() -> Result<()> {
    let graph = Graph::new();
    let [outer, inner] = ["outer", "inner"].map(|name| graph.input(name, DType::Bool, ()).unwrap());
    let one = graph.constant(1_i64)?;
    let (a, b) = (graph.variable("a", &one)?, graph.variable("b", &one)?);
    let first = a.assign((&a + 1)?)?;
    let seen = graph.control_dependencies(&first, || {
        let then = || {
            let tripled = a.assign((&a * 3)?)?;
            graph.control_dependencies(&tripled, || {
                graph.cond(&inner, || Ok(vec![b.assign(&a)?]), || Ok(vec![b.clone()]))
            })
        };
        graph.cond(&outer, then, || Ok(vec![(-&a)?]))
    })?;
    let fetch = whole(&seen[0])?;
    for (tests, expected) in [
        ([false, true], (-2, 2, 1)),
        ([true, false], (1, 6, 1)),
        ([true, true], (6, 6, 6)),
    ] {
        let session = Session::new(&graph);
        let seen = session.run(&fetch, feeds![outer => tests[0], inner => tests[1]])?;
        let (a, b) = session.get((&whole(&a)?, &whole(&b)?))?;
        assert_eq!((seen, a, b), expected, "{graph}");
    }
    Ok(())
}

#[test]
fn a_side_that_does_not_assign_keeps_an_earlier_assign() -> Result<()> {
    let graph = Graph::new();
    let w = graph.variable("w", &graph.constant(1_i64)?)?;
    let next = w.assign((&w + 1)?)?;
    let reset = || Ok(vec![w.assign((&next - 3)?)?]);
    let wrapped = graph.cond(&next.greater(2)?, reset, || Ok(vec![next.clone()]))?;
    let session = Session::new(&graph);
    for expected in [2, 0, 1, 2, 0] {
        session.run(wrapped[0].done(), feeds![])?;
        assert_eq!(session.get(&whole(&w)?)?, expected);
    }
    Ok(())
}

#[test]
fn a_refused_branch_leaves_the_graph_as_it_was() -> Result<()> {
    let graph = Graph::new();
    let (test, x) = (
        graph.input("test", DType::Bool, ())?,
        graph.input("x", DType::F32, [3])?,
    );
    let (w, tests) = (graph.unset_variable("w", DType::F32, [3])?, x.less(0)?);
    let version = graph.version();
    let check = |test: &AnyTensor, then: &dyn Fn() -> Result<Vec<AnyTensor>>, message: &str| {
        let error = graph.cond(test, then, || Ok(vec![x.clone()])).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!(graph.version(), version);
    };
    check(
        &tests,
        &|| Ok(vec![x.exp()?]),
        "must be bool[], but `less` is bool[3]",
    );
    check(&test, &|| Ok(vec![]), "gives 0 values, and the other 1");
    check(
        &test,
        &|| Ok(vec![x.sum(&[0])?]),
        "must give f32[], but `x` is f32[3]",
    );
    check(
        &test,
        &|| Ok(vec![graph.variable("v", &w)?]),
        "cannot hold the variable `v`",
    );
    check(&test, &|| w.assign(&x).and(Ok(vec![w.assign(&x)?])), "`w`");
    let error = graph
        .while_loop(&[&x], |x| x[0].sum(&[0]), |x| Ok(x.to_vec()))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("the test of `while` must be bool[]"),
        "{error}"
    );
    assert_eq!(graph.version(), version);
    Ok(())
}

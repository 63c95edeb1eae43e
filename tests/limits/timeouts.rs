//! A timeout or a cancellation ends planning. Each of these would otherwise plan for far longer than
//! its process may run.

use std::time::Duration;

use eingraph::{
    AnyTensor, Cancellation, Cluster, Config, DType, Effort, Error, Graph, Result, RunOptions,
    Session, feeds,
};

use crate::{assert_usable, confined};

/// The sum of a square lattice of tensors, whose bonds have this extent.
fn lattice(graph: &Graph, side: usize, bond: usize) -> Result<AnyTensor> {
    let site = graph.constant(&ndarray::Array::from_elem([bond; 4], 0.5))?;
    let bonds = |n: usize| {
        let (row, column) = (n / side, n % side);
        let (left, above) = (
            row * side + (column + side - 1) % side,
            (row + side - 1) % side * side + column,
        );
        [2 * n, 2 * n + 1, 2 * left, 2 * above + 1]
    };
    let labels = Vec::from_iter((0..side * side).map(bonds));
    AnyTensor::contract(&vec![&site; labels.len()], &labels, &[])
}

/// A hundred searches, of many seconds each even with optimisation.
fn searches(graph: &Graph) -> Result<AnyTensor> {
    (30..130).try_fold(graph.constant(0.0)?, |total, n| {
        total + lattice(graph, n / 10 + 24, n % 10 + 2)?
    })
}

fn soon() -> RunOptions<'static> {
    RunOptions::default().timeout(Duration::from_millis(500))
}

#[test]
fn a_timeout_ends_the_search_for_an_order() {
    confined(|| {
        let (graph, config) = (Graph::new(), Config::default().effort(Effort::Thorough));
        let total = searches(&graph)?;
        let variable = graph.variable("w", &total)?;
        for config in [config.clone(), config.cluster(&Cluster::imagine(4)?)] {
            let session = Session::with_config(&graph, &config);
            for fetch in [&total, &variable] {
                let error = session.run_with(fetch, feeds![], &soon()).unwrap_err();
                assert!(matches!(error, Error::TimedOut { .. }), "{error}");
            }
            assert_usable(&session);
        }
        Ok(())
    });
}

#[test]
fn a_cancellation_ends_it_too() {
    confined(|| {
        let (graph, cancellation) = (Graph::new(), Cancellation::new());
        let session = Session::with_config(&graph, &Config::default().effort(Effort::Thorough));
        let (total, options) = (
            searches(&graph)?,
            RunOptions::default().cancellation(&cancellation),
        );
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(500));
            cancellation.cancel();
        });
        assert_eq!(
            session.run_with(&total, feeds![], &options).unwrap_err(),
            Error::Cancelled
        );
        Ok(())
    });
}

/// Wherever planning is cut short, in the search or in slicing, nothing of it is kept.
#[test]
fn planning_that_was_interrupted_leaves_no_worse_plan_behind() -> Result<()> {
    let graph = Graph::new();
    let total = (lattice(&graph, 4, 4)? * graph.input("x", DType::F64, ())?)?;
    let config = Config::default().memory_limit(1 << 19);
    let plan =
        |session: &Session| Ok::<_, Error>(session.plan(&total, feeds!["x" => 1.0])?.to_string());
    let expected = plan(&Session::with_config(&graph, &config))?;
    for microseconds in (0..10).map(|n| 3_u64.pow(n) * 10) {
        let session = Session::with_config(&graph, &config);
        let options = RunOptions::default().timeout(Duration::from_micros(microseconds));
        let outcome = session
            .run_with(&total, feeds!["x" => 1.0], &options)
            .map(drop);
        assert!(
            matches!(outcome, Ok(()) | Err(Error::TimedOut { .. })),
            "{outcome:?}"
        );
        assert_eq!(plan(&session)?, expected);
    }
    Ok(())
}

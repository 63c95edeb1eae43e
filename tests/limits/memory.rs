//! Without a limit of its own, a run keeps to the machine's memory.

use eingraph::{Config, Error, Graph, Result, Session, feeds, graph};
use ndarray::{Array1, Array2, Array3, arr0};

use crate::confined;

graph! {
    fn tetrahedron<N>(t: f64[N, N, N]) -> f64[] { einsum("ijk,ilm,jln,kmn->", t, t, t, t) }
    fn outer<N>(x: f32[N]) -> f32[N, N] { einsum("i,j", x, x) }
    fn add<N>(x: f32[N], y: f32[N]) -> f32[N] { x + y }
    graph Layers {
        input x: f32[1024, 160];
        input y: f32[80, 80];
        var w: f32[160, 160] = ones();
        pub let packed = tanh(x @ w) + x;
        pub let lanes = concat([tanh(y @ y) @ y, erf(transpose(y) @ y) @ y], 0);
    }
}

fn machine(bytes: usize) -> Config {
    Config::default().imagine_memory(bytes)
}

/// The limit that has refused a run before it asked the system for anything.
#[track_caller]
fn refusing_limit<T>(outcome: Result<T>) -> usize {
    match outcome.map(drop) {
        Err(Error::OutOfMemory {
            bytes,
            limit: Some(limit),
            ..
        }) if bytes > limit => limit,
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_way_to_run_keeps_to_this_machine() {
    confined(|| {
        let information = std::fs::read_to_string("/proc/meminfo").unwrap();
        let kibibytes: usize = information
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        let one = arr0(1.0_f32);
        let long = one.broadcast(&[1 << 24][..]).unwrap();
        let vector = long.view().into_dimensionality::<ndarray::Ix1>().unwrap();
        let limit = refusing_limit(outer::run(vector));
        assert!((64 << 20..=kibibytes << 10).contains(&limit), "{limit}");
        assert_eq!(refusing_limit(eingraph::tensordot(&long, &long, 0)), limit);
        let graph = Graph::new();
        let large = graph.variable("w", &graph.ones(eingraph::DType::F32, [1 << 48])?)?;
        let first = large.slice(0, 0, 1, 1)?;
        assert_eq!(
            refusing_limit(Session::new(&graph).run(&first, feeds![])),
            limit
        );

        // Every order has an intermediate of 8 TB.
        let one = arr0(1.0);
        let plan =
            tetrahedron::prepare(&Config::default())?.plan(one.broadcast([1000; 3]).unwrap())?;
        assert!(plan.peak_bytes() <= limit / 2, "{plan}");
        Ok(())
    });
}

#[test]
fn a_larger_run_is_sliced_and_leaves_room() -> Result<()> {
    let t = Array3::ones((32, 32, 32));
    for optimize in [true, false] {
        let sliced = tetrahedron::prepare(&machine(2 << 20).optimize(optimize))?;
        let plan = sliced.plan(&t)?;
        assert!(plan.peak_bytes() <= 1 << 20, "{plan}");
        assert_eq!(sliced.run(&t)?, 32_f64.powi(6));
    }
    Ok(())
}

#[test]
fn a_plan_that_fits_is_unchanged() -> Result<()> {
    let graph = Graph::new();
    let model = Layers::new_in(&graph)?;
    let (x, y) = (Array2::zeros((1024, 160)), Array2::zeros((80, 80)));
    let ballast = graph
        .ones(eingraph::DType::F32, [1 << 22])?
        .cumsum(0)?
        .max(&[0])?;
    let plan = |config: Config| {
        let fetches = (&model.packed, &model.lanes, &ballast);
        Session::with_config(&graph, &config).plan(fetches, feeds![model.x => &x, model.y => &y])
    };
    let free = plan(machine(usize::MAX))?;
    let text = free.to_string();
    assert!(
        text.contains("packed once") && text.contains("lane"),
        "{text}"
    );
    for config in [Config::default(), machine(free.peak_bytes() / 4 * 5)] {
        assert_eq!(plan(config)?.to_string(), text);
    }
    Ok(())
}

#[test]
fn feeds_count_if_they_take_memory() {
    confined(|| {
        let (config, len) = (machine(88 << 20), 8 << 20);
        let x = Array1::<f32>::ones(len);
        assert_eq!(add::prepare(&config)?.run(&x, &x)?[0], 2.0);
        let y = x.clone();
        assert_eq!(refusing_limit(add::prepare(&config)?.run(&x, &y)), 88 << 20);
        // A limit of one's own takes the place of the machine's.
        let sum = add::prepare(&config.memory_limit(1 << 30))?.run(&x, &y)?;
        assert_eq!(sum[0], 2.0);
        Ok(())
    });
}

#[test]
fn variables_that_fit_only_one_by_one_are_refused() {
    confined(|| {
        let graph = Graph::new();
        let ones = graph.ones(eingraph::DType::F32, [1 << 22])?;
        let first = |_| graph.variable("w", &ones)?.slice(0, 0, 1, 1);
        let firsts = (0..8).map(first).collect::<Result<Vec<_>>>()?;
        let session = Session::with_config(&graph, &machine(100 << 20));
        assert_eq!(refusing_limit(session.run(&firsts, feeds![])), 100 << 20);
        session.run(&firsts[..4], feeds![])?;
        assert_eq!(
            refusing_limit(session.run(&firsts[4..], feeds![])),
            100 << 20
        );
        Ok(())
    });
}

#[test]
fn a_variable_counts_before_it_is_initialised() {
    confined(|| {
        let graph = Graph::new();
        let a = graph.variable("a", &graph.ones(eingraph::DType::F32, [1 << 24])?)?;
        let update = a.assign((&a + 1)?)?.slice(0, 0, 1, 1)?;
        let first_run =
            |bytes| Session::with_config(&graph, &machine(bytes)).run(&update, feeds![]);
        assert_eq!(refusing_limit(first_run(120 << 20)), 120 << 20);
        assert_eq!(first_run(200 << 20)?.into_array::<f32>()?[0], 2.0);
        Ok(())
    });
}

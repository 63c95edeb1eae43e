//! What planned runs allocate, as the global allocator counts it.

#[path = "common/counting.rs"]
mod counting;
#[allow(dead_code, reason = "the planner's tests use the rest")]
#[path = "common/processors.rs"]
mod processors;

use std::sync::atomic::Ordering::Relaxed;

use eingraph::{Config, DType, Error, Graph, Result, Session, feeds, graph};
use ndarray::{Array2, Array3};

use counting::{CALLS, LIVE, PEAK};

/// What a limit does not count: the plan, and one thread's packing buffers.
const UNCOUNTED: usize = 2 << 20;

graph! {
    fn tiny<N>(x: f32[N, N]) -> f32[N, N] { x @ x + 1 }
    fn layers<N>(x: f32[N, N]) -> f32[N, N] { relu(tanh(x @ x + 1) @ x) }
    // With fewer rows, processors with high tiles would read `basis` in place.
    fn packed(x: f32[96, 96]) -> f32[96, 96] {
        let basis[i, j]: f32[64, 64] = cos(i * j);
        reshape(reshape(x, [144, 64]) @ basis, [96, 96])
    }
    fn branches<N>(x: f32[N, N]) -> f32[N, N] {
        concat([tanh(x @ x) @ x, erf(transpose(x) @ x) @ x], 0)[0, 0] + x
    }
    fn attention<N>(x: f32[N, N]) -> f32[N, N] {
        let q[i, d: 8] = x[i, d];
        let s[i, j] = q[i, d] * q[j, d];
        let p[i, j] = softmax[j](if j <= i { s[i, j] } else { -inf });
        let sums[i, d] = cumsum[d]((p @ q)[i, d]);
        sums @ transpose(q)
    }

    fn tetrahedron<N>(a: f32[N, N, N]) -> f32[] { einsum("ijk,ilm,jln,kmn->", a, a, a, a) }
    fn kernel_sums<N, D>(x: f32[N, D]) -> f32[N, D] { exp(x @ transpose(x)) @ x }
    fn gram<N, D>(x: f32[N, D]) -> f32[N, N] { x @ transpose(x) }
}

/// The allocations that `work` makes, and the most bytes that it holds at once.
fn measure(work: impl FnOnce() -> Result<()>) -> Result<(usize, usize)> {
    let (calls, live) = (CALLS.load(Relaxed), LIVE.load(Relaxed));
    PEAK.store(live, Relaxed);
    work()?;
    Ok((CALLS.load(Relaxed) - calls, PEAK.load(Relaxed) - live))
}

macro_rules! check_warm {
    ($function:ident, $n:expr, $config:expr, $mark:literal) => {
        let (x, mut y) = (Array2::from_elem(($n, $n), 0.01), Array2::zeros(($n, $n)));
        for processor in processors::each(&$config) {
            let plan = $function::prepare(&processor.config)?.plan(&x)?.to_string();
            assert!(plan.contains($mark), "{}:\n{plan}", processor.name);
        }
        let prepared = $function::prepare(&$config)?;
        let plan = prepared.plan(&x)?;
        for _ in 0..3 {
            prepared.run(&x)?;
            prepared.run_into(&x, &mut y)?;
        }
        let runs = measure(|| (0..10).try_for_each(|_| prepared.run(&x).map(drop)))?;
        assert_eq!(runs, (10, 4 * $n * $n), "{:?}\n{plan}", $config);
        let runs = measure(|| (0..10).try_for_each(|_| prepared.run_into(&x, &mut y)))?;
        assert_eq!(runs, (0, 0), "{:?}\n{plan}", $config);
    };
}

fn a_warm_run_allocates_only_its_results() -> Result<()> {
    for threads in [1, 2, 5] {
        let config = Config::default().threads(threads);
        check_warm!(tiny, 4, config, "in place");
        check_warm!(layers, 300, config, "in place");
        check_warm!(packed, 96, config, "packed once");
        check_warm!(branches, 80, config, "lane");
        check_warm!(attention, 701, config, "tiles");
        check_warm!(layers, 300, config.clone().memory_limit(500_000), "tiles");
    }
    Ok(())
}

fn a_first_run_stays_within_its_limit() -> Result<()> {
    let limit = 1 << 20;
    let config = Config::default().threads(1).memory_limit(limit);

    let a = Array3::from_elem((40, 40, 40), 0.125);
    let unsliced = tetrahedron::prepare(&Config::default().optimize(false))?;
    assert!(unsliced.plan(&a)?.peak_bytes() > 8 * limit);
    let (_, peak) = measure(|| {
        let total = tetrahedron::prepare(&config)?.run(&a)?;
        assert!((total / 1e6 - 1.0).abs() < 1e-4, "{total}");
        Ok(())
    })?;
    assert!(peak <= limit + UNCOUNTED, "{peak}");

    let x = Array2::zeros((3000, 4));
    let (_, peak) = measure(|| kernel_sums::prepare(&config)?.run(&x).map(drop))?;
    assert!(peak <= limit + UNCOUNTED, "{peak}");

    // With this thread's buffers in place, only the plan is left uncounted.
    let (_, peak) = measure(|| tetrahedron::prepare(&config)?.run(&a).map(drop))?;
    assert!(peak <= limit + (128 << 10), "{peak}");
    Ok(())
}

fn a_refusal_comes_before_any_large_allocation() -> Result<()> {
    let (x, config) = (
        Array2::zeros((3000, 4)),
        Config::default().memory_limit(8 << 20),
    );
    let (_, peak) = measure(|| {
        let error = gram::prepare(&config)?.run(&x).unwrap_err();
        assert!(
            matches!(
                error,
                Error::OutOfMemory {
                    bytes: 36_000_000,
                    ..
                }
            ),
            "{error}"
        );
        Ok(())
    })?;
    assert!(peak < 64 << 10, "{peak}");
    Ok(())
}

fn packed_copies_keep_to_their_limit() -> Result<()> {
    const MATRIX: usize = 4 * 512 * 512;
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [64, 512])?;
    let y = (0..4_i64).try_fold(x.clone(), |h, seed| {
        let w = graph.variable("w", &graph.constant(seed)?.uniform(DType::F32, [512, 512])?)?;
        h.matmul(&w)?.sin()
    })?;
    let data = Array2::<f32>::from_elem((64, 512), 0.01);
    let mut results = Vec::new();
    for (limit, copies) in [(0, 0), (5 * MATRIX / 2, 2), (usize::MAX, 4)] {
        let config = Config::default().threads(1).packing_limit(limit);
        for processor in processors::each(&config) {
            let session = Session::with_config(&graph, &processor.config);
            let plan = session.plan(&y, feeds![x => &data])?.to_string();
            assert_eq!(plan.matches("packed once").count(), 4, "{}", processor.name);
        }
        let session = Session::with_config(&graph, &config);
        // Nothing is packed for a single run.
        session.run(&y, feeds![x => &data])?;
        let before = LIVE.load(Relaxed);
        session.run(&y, feeds![x => &data])?;
        // A new value frees the old one's copy, and so makes room for its own.
        session.set("w", &session.get("w")?)?;
        session.run(&y, feeds![x => &data])?;
        let result = session.run(&y, feeds![x => &data])?;
        assert_eq!(LIVE.load(Relaxed).saturating_sub(before) / MATRIX, copies);
        results.push(result);
    }
    assert!(results.iter().all(|result| *result == results[0]));
    Ok(())
}

/// The counts are the whole process's and must be exact, so the harness gets only one test to run.
#[test]
fn runs_allocate_what_their_plans_say() -> Result<()> {
    a_first_run_stays_within_its_limit()?;
    a_refusal_comes_before_any_large_allocation()?;
    packed_copies_keep_to_their_limit()?;
    a_warm_run_allocates_only_its_results()
}

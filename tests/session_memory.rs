//! What sessions allocate and free, as the global allocator counts it.

#[path = "common/counting.rs"]
mod counting;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use eingraph::{Config, DType, Extent, Graph, Result, RunOptions, Session, feeds, graph};
use ndarray::{Array1, s};

use counting::{LIVE, PEAK};

/// Room for what the test harness allocates meanwhile.
const SLACK: usize = 64 << 10;

/// The bytes in `Big::w`.
const BIG: usize = 8 << 20;

graph! {
    graph Big {
        var w: f32[1024, 2048] = ones();
        var count: i64[] = 0;
        let sums[i, j] = cumsum[j](w[i, j]);
        let both[i, j] = cumsum[i](sums[i, j]);
        pub let step = assign(w, w + 0 * both);
        pub let tick = assign(count, count + 1);
    }

    /// Its workspace is as large as `x`.
    fn running<N>(x: f32[N]) -> f32[] { max[i](cumsum[i](x[i])) }
    fn tiny(x: f32[]) -> f32[] { x + 1 }
}

/// The counts are the whole process's, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Helper threads keep scratch memory that is no session's.
fn on_one_thread(graph: &Graph) -> Session {
    Session::with_config(graph, &Config::default().threads(1))
}

/// The most that `work` held beyond what was live before it.
fn peak_of(work: impl FnOnce() -> Result<()>) -> Result<usize> {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    work()?;
    Ok(PEAK.load(Relaxed).saturating_sub(before))
}

/// By how much the live bytes grow while `work` goes on from `done` times to twice as many, or from
/// there to four times, whichever is less. A leak shows in both, even in a list that only doubles,
/// and what the harness allocates as a test starts does not.
fn growth_of(done: usize, work: &dyn Fn(usize) -> Result<()>) -> Result<usize> {
    let mut least = usize::MAX;
    for start in [done, 2 * done] {
        let before = LIVE.load(Relaxed);
        let peak = peak_of(|| (start..2 * start).try_for_each(work))?;
        assert!(peak < SLACK, "{peak}");
        least = least.min(LIVE.load(Relaxed).saturating_sub(before));
    }
    Ok(least)
}

#[test]
fn runs_leave_not_one_byte_behind() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let x = graph.input("x", DType::I64, ())?;
    let total = graph.variable("total", &graph.constant(0_i64)?)?;
    let add = total.assign((&total + (6 / &x)?)?)?.typed::<i64, ()>()?;
    let (session, traced) = (on_one_thread(&graph), RunOptions::default().trace(true));
    let hundred_runs = |_| {
        (0..98).try_for_each(|_| session.run(&add, feeds![x => 6_i64]).map(drop))?;
        assert!(session.run(&add, feeds![x => 0_i64]).is_err());
        session
            .run_with(&add, feeds![x => 3_i64], &traced)
            .map(drop)
    };
    (0..170).try_for_each(hundred_runs)?;
    assert_eq!(growth_of(170, &hundred_runs)?, 0);
    assert_eq!(session.get(total.typed::<i64, ()>()?)?, 68_000);
    Ok(())
}

#[test]
fn ever_new_shapes_and_fetches_leave_memory_flat() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let x = graph.input("x", DType::F32, [Extent::dimension("N")])?;
    let total = x.cumsum(0)?.sum(&[0])?;
    let others = (0..100).map(|n| &total + n).collect::<Result<Vec<_>>>()?;
    let (session, ones) = (on_one_thread(&graph), Array1::<f32>::ones(6000));
    // The longest comes first, so that the workspace has no cause to grow.
    let new_shape = |n: usize| session.run(total.done(), feeds![x => ones.slice(s![n..])]);
    let new_fetches = |n: usize| {
        let fetches = (others[n % 100].done(), others[n / 100].done());
        session.run(fetches, feeds![x => &ones]).map(drop)
    };
    for run in [&new_shape as &dyn Fn(usize) -> Result<()>, &new_fetches] {
        // These fill the cache of plans. The bound is 8 bytes for each further one.
        (0..300).try_for_each(run)?;
        let growth = growth_of(300, run)?;
        assert!(growth < 8 * 300, "{growth}");
    }
    Ok(())
}

#[test]
fn close_and_drop_free_variables_plans_and_buffers() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let model = Big::new_in(&graph)?;
    let used = || {
        let session = on_one_thread(&graph);
        (0..3).try_for_each(|_| session.run(model.step.done(), feeds![]))?;
        Result::<_>::Ok(session)
    };
    // This thread keeps some scratch memory from its first run on.
    drop(used()?);
    let before = LIVE.load(Relaxed);
    let held = || LIVE.load(Relaxed).saturating_sub(before);

    let session = used()?;
    assert!(held() >= BIG);
    session.close();
    assert!(held() < SLACK);
    drop(used()?);
    assert!(held() < SLACK);
    Ok(())
}

#[test]
fn a_fork_copies_only_what_it_assigns() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let (model, parent) = (Big::new_in(&graph)?, on_one_thread(&graph));
    parent.run((model.step.done(), model.tick.done()), feeds![])?;
    let forking = peak_of(|| {
        let fork = parent.fork()?;
        assert_eq!(fork.run(&model.tick, feeds![])?, 2);
        Ok(())
    });
    assert!(forking? < SLACK);
    assert!(peak_of(|| parent.fork()?.run(model.step.done(), feeds![]))? >= BIG);
    Ok(())
}

#[test]
fn files_stream_without_a_second_copy() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let (model, session) = (Big::new_in(&graph)?, on_one_thread(&graph));
    let (directory, w) = (tempfile::tempdir().unwrap(), session.get(&model.w)?);
    let (path, buffers) = (directory.path().join("file"), BIG / 16);
    assert!(peak_of(|| session.save(&path))? < buffers);
    assert!(peak_of(|| session.load(&path))? < BIG + buffers);
    assert!(peak_of(|| session.load_only(&path, &model.count))? < buffers);
    assert!(peak_of(|| eingraph::write_npy(&path, w.t()))? < buffers);
    assert!(peak_of(|| eingraph::AnyArray::read_npy(&path).map(drop))? < BIG + buffers);
    Ok(())
}

#[test]
fn a_large_workspace_is_given_back_when_later_runs_need_none_or_less() -> Result<()> {
    let (_alone, x) = (alone(), Array1::<f32>::ones(BIG));
    let other = tiny::prepare(&Config::default())?;
    let later: [&dyn Fn() -> Result<f32>; 4] = [
        &|| running::run(&[1.0; 4]),
        &|| running::run(&[1.0; 1000]),
        &|| tiny::run(1.0),
        &|| other.run(1.0),
    ];
    let before = LIVE.load(Relaxed);
    for later in later {
        // A function of its own, as one whose workspace is soon wanted back keeps it for longer.
        let large = running::prepare(&Config::default().threads(1))?;
        large.run(&x)?;
        assert!(LIVE.load(Relaxed) >= before + 4 * BIG);
        (0..2000).try_for_each(|_| later().map(drop))?;
        assert!(LIVE.load(Relaxed) < before + BIG);
    }
    running::run(&x)?;
    (0..2000).try_for_each(|_| tiny::run(1.0).map(drop))?;
    assert!(LIVE.load(Relaxed) < before + BIG);
    Ok(())
}

#[test]
fn runs_that_alternate_keep_their_workspace() -> Result<()> {
    let (_alone, x) = (alone(), Array1::<f32>::ones(BIG));
    for between in [1, 500, 3000] {
        let function = running::prepare(&Config::default().threads(1))?;
        let round = || {
            function.run(&x)?;
            function.run(x.slice(s![..BIG / 4]))?;
            (0..between).try_for_each(|_| function.run(&[1.0; 4]).map(drop))
        };
        (0..2).try_for_each(|_| round())?;
        for _ in 0..3 {
            assert!(peak_of(round)? < SLACK, "{between}");
        }
    }
    Ok(())
}

#[test]
fn a_variable_that_is_no_longer_assigned_takes_only_its_size() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let (model, session) = (Big::new_in(&graph)?, on_one_thread(&graph));
    let before = LIVE.load(Relaxed);
    (0..3).try_for_each(|_| session.run(model.step.done(), feeds![]))?;
    assert!(LIVE.load(Relaxed) >= before + 2 * BIG);
    (0..2100).try_for_each(|_| session.run(model.tick.done(), feeds![]))?;
    assert!(LIVE.load(Relaxed) < before + BIG + BIG / 2);
    assert_eq!(session.get(&model.w)?[[5, 5]], 1.0);
    Ok(())
}

#[test]
fn idle_plans_give_back_what_they_have_folded() -> Result<()> {
    let (_alone, graph) = (alone(), Graph::new());
    let table = graph.constant(&Array1::<f32>::ones(BIG / 16))?.sin()?;
    let x = graph.input("x", DType::F32, [Extent::dimension("N")])?;
    let y = table.gather(&x.cast(DType::I64)?, 0)?;
    let (session, ones) = (on_one_thread(&graph), Array1::<f32>::ones(40));
    let run = |n: usize| session.run(y.done(), feeds![x => ones.slice(s![..n])]);
    let before = LIVE.load(Relaxed);
    (1..=40).try_for_each(run)?;
    assert!(LIVE.load(Relaxed) >= before + 10 * BIG);
    assert!(peak_of(|| (0..1200).try_for_each(|n| run(1 + n % 40)))? < SLACK);
    (0..1200).try_for_each(|_| run(1))?;
    assert!(LIVE.load(Relaxed) < before + 4 * BIG);
    Ok(())
}

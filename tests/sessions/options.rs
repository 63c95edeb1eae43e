//! Timeouts, cancellation, progress and traces.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once};
use std::thread;
use std::time::Duration;

use eingraph::{
    Cancellation, Config, DType, Device, Error, Graph, Result, RunOptions, Session, feeds, graph,
};
use ndarray::Array2;
use serde_json::Value;

use crate::{ODD_NAMES, assert_fails, scalar, variable};

graph! {
    graph Job {
        var count: i64[] = 0;
        var grid: f64[64, 64] = ones();
        let update = assign(grid, tanh(grid @ grid) @ grid);
        after(update) {
            pub let step = assign(count, count + 1);
        }
        after(step) {
            // This would take days.
            pub let endless = sum[i: 10000000, j: 10000000](sin(i as f64 * j as f64));
        }
    }
}

fn job() -> (Job, Session) {
    let graph = Graph::new();
    (Job::new_in(&graph).unwrap(), Session::new(&graph))
}

/// Also shows that the session still works.
#[track_caller]
fn assert_unchanged(job: &Job, session: &Session) {
    let state = session.get((&job.count, &job.grid));
    assert_eq!(state, Ok((0, Array2::ones((64, 64)))));
    assert_eq!(session.fork().unwrap().run(&job.step, feeds![]), Ok(1));
    assert_eq!(session.set(&job.count, 0), Ok(()));
}

#[test]
fn a_timeout_stops_a_kernel_and_changes_no_variable() {
    let (job, session) = job();
    for limit in [0, 1, 50].map(Duration::from_millis) {
        let options = RunOptions::default().timeout(limit);
        let outcome = session.run_with(&job.endless, feeds![], &options);
        assert!(matches!(outcome, Err(Error::TimedOut { timeout, .. }) if timeout == limit));
        assert_unchanged(&job, &session);
    }
    let patient = RunOptions::default().timeout(Duration::MAX);
    assert_eq!(
        session.run_with(&job.step, feeds![], &patient).unwrap().0,
        1
    );
}

#[test]
fn another_thread_can_cancel_a_run_and_no_variable_changes() {
    let ((job, session), cancellation) = (job(), Cancellation::new());
    let (started, has_started) = std::sync::mpsc::channel();
    let options = RunOptions::default()
        .timeout(Duration::from_secs(86_400))
        .cancellation(&cancellation)
        .progress(|_| started.send(()).unwrap());
    let outcome = thread::scope(|scope| {
        let run = scope.spawn(|| session.run_with(&job.endless, feeds![], &options));
        has_started.recv().unwrap();
        cancellation.clone().cancel();
        run.join().unwrap()
    });
    assert_eq!(outcome.unwrap_err(), Error::Cancelled);
    assert_unchanged(&job, &session);
}

/// Whichever report of progress the callback acts on, the last included.
#[test]
fn a_callback_that_cancels_or_panics_changes_no_variable() -> Result<()> {
    let graph = Graph::new();
    let job = Job::new_in(&graph)?;
    // Steps that run side by side would make the number of reports vary.
    let session = Session::with_config(&graph, &Config::default().threads(1));
    let calls = AtomicUsize::new(0);
    let call = || calls.fetch_add(1, Ordering::SeqCst);
    let counting = RunOptions::default().progress(|_| _ = call());
    session.fork()?.run_with(&job.step, feeds![], &counting)?;
    let reports = calls.load(Ordering::SeqCst);
    assert!(reports >= 2);

    for chosen in 0..reports {
        let cancellation = Cancellation::new();
        let cancelling = RunOptions::default().cancellation(&cancellation);
        let cancelling = cancelling.progress(|_| {
            if call() == chosen {
                cancellation.cancel();
            }
        });
        calls.store(0, Ordering::SeqCst);
        let outcome = session.run_with(&job.step, feeds![], &cancelling);
        assert_eq!(outcome.unwrap_err(), Error::Cancelled);
        assert_unchanged(&job, &session);

        let panicking = RunOptions::default().progress(|_| assert_ne!(call(), chosen));
        calls.store(0, Ordering::SeqCst);
        let run = || session.run_with(&job.step, feeds![], &panicking);
        assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
        assert_unchanged(&job, &session);
    }
    Ok(())
}

#[test]
fn even_a_run_with_nothing_to_compute_is_stopped() -> Result<()> {
    let graph = Graph::new();
    let w = variable(&graph, "w", 1);
    let (session, cancellation) = (Session::new(&graph), Cancellation::new());
    cancellation.cancel();
    let cancelled = RunOptions::default().cancellation(&cancellation);
    let late = RunOptions::default().timeout(Duration::ZERO);
    for fetch in [w.done(), w.assign(2)?.done(), graph.group("none", ())?] {
        assert_fails(session.run_with(&fetch, feeds![], &cancelled), "cancelled");
        assert_fails(session.run_with(&fetch, feeds![], &late), "timeout of 0ns");
    }
    assert_eq!(session.get(&w)?, 1);
    Ok(())
}

#[test]
fn a_timeout_ends_an_initialiser_and_a_wait_for_the_turn() -> Result<()> {
    let (job, session) = job();
    let hasty = RunOptions::default().timeout(Duration::from_millis(10));
    let waited = Once::new();
    let holding = RunOptions::default().progress(|_| {
        waited.call_once(|| {
            let wait = || session.run_with(&job.step, feeds![], &hasty);
            assert_fails(thread::scope(|s| s.spawn(wait).join().unwrap()), "timeout");
        });
    });
    assert_eq!(session.run_with(&job.step, feeds![], &holding)?.0, 1);
    assert!(waited.is_completed());

    let graph = session.graph();
    let steps = graph.arange(DType::F64, 10_000_000)?;
    let table = (steps.reshape([10_000_000, 1])? * &steps)?.sin()?;
    let slow = graph.variable("slow", &table.sum(&[0, 1])?)?;
    assert_fails(session.run_with(&slow, feeds![], &hasty), "timeout");
    session.set(&slow, 1.0)
}

#[test]
fn a_callback_may_read_the_session_but_not_assign_under_an_assign() -> Result<()> {
    let (job, session) = job();
    let checked = Once::new();
    let options = RunOptions::default().progress(|_| {
        checked.call_once(|| {
            assert_eq!(session.get(&job.count), Ok(0));
            assert_fails(session.set(&job.count, 9), "progress callback");
            assert_fails(session.run(&job.step, feeds![]), "progress callback");
        });
    });
    assert_eq!(session.run_with(&job.step, feeds![], &options)?.0, 1);
    assert!(checked.is_completed());
    Ok(())
}

#[test]
fn progress_rises_to_one_on_the_calling_thread() -> Result<()> {
    let (job, session) = job();
    let nothing = session.graph().group("nothing", ())?;
    let constant = scalar(session.graph().constant(1_i64));
    for (fetch, least) in [(job.step.done(), 2), (constant.done(), 1), (nothing, 1)] {
        let (fractions, caller) = (Mutex::new(vec![0.0]), thread::current().id());
        let options = RunOptions::default().progress(|progress| {
            assert_eq!(thread::current().id(), caller);
            fractions.lock().unwrap().push(progress.fraction());
        });
        session.run_with(fetch, feeds![], &options)?;
        let fractions = fractions.lock().unwrap();
        assert!(
            fractions.is_sorted() && fractions.len() > least,
            "{fractions:?}"
        );
        assert_eq!(fractions.last(), Some(&1.0));
    }
    Ok(())
}

#[test]
fn a_trace_gives_each_step_with_its_time_device_and_memory() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, [20, 30])?;
    let y = x.cumsum(0)?.matmul(&x.transpose(&[1, 0])?)?;
    let (session, array) = (Session::new(&graph), Array2::<f32>::ones((20, 30)));
    let run =
        |trace| session.run_with(&y, feeds![x => &array], &RunOptions::default().trace(trace));
    let ((plain, untraced), (result, metadata)) = (run(false)?, run(true)?);
    assert!(plain == result && untraced.steps().is_empty());

    let steps = metadata.steps().iter();
    let steps: Vec<_> = steps.map(|s| (s.name(), s.device(), s.bytes())).collect();
    assert_eq!(
        steps,
        [("cumsum", Device::Cpu, 2400), ("matmul", Device::Cpu, 1600)]
    );
    let last = &metadata.steps()[1];
    assert!(last.start() + last.duration() <= metadata.duration());
    let plan = session.plan(&y, feeds![x => &array])?;
    assert_eq!(metadata.peak_bytes(), plan.peak_bytes());

    let table = metadata.to_string();
    let rows = table.lines().map(|line| line.split(' ').next().unwrap());
    assert!(rows.take(3).eq(["step", "cumsum", "matmul"]), "{table}");
    Ok(())
}

#[test]
fn a_chrome_trace_is_json_whatever_the_names() -> Result<()> {
    let graph = Graph::new();
    let mut y = graph.input("x", DType::F32, [3])?;
    for name in ODD_NAMES {
        y = graph.name_scope(name, || y.cumsum(0))?;
    }
    let session = Session::new(&graph);
    for trace in [false, true] {
        let options = RunOptions::default().trace(trace);
        let (_, metadata) = session.run_with(&y, feeds!["x" => &[1_f32; 3]], &options)?;
        let json: Value = serde_json::from_str(&metadata.chrome_trace()).unwrap();
        let events = json["traceEvents"].as_array().unwrap();
        assert_eq!(events.len(), if trace { ODD_NAMES.len() } else { 0 });
        for ((event, name), step) in events.iter().zip(ODD_NAMES).zip(metadata.steps()) {
            assert_eq!(event["name"], format!("{name}/cumsum"));
            assert_eq!(event["ph"], "X");
            assert_eq!(event["ts"], step.start().as_nanos() as f64 / 1e3);
            assert_eq!(event["dur"], step.duration().as_nanos() as f64 / 1e3);
        }
        let rows = events.len() + usize::from(trace) + 1;
        assert_eq!(metadata.to_string().lines().count(), rows);
    }
    Ok(())
}

//! Sessions, their configuration, and watching a run.

use std::sync::Mutex;
use std::time::Duration;

use eingraph::ndarray::{Array1, Array2, array};
use eingraph::{
    AnyArray, Cancellation, Config, DType, Device, Error, Feeds, Graph, Plan, Progress, Result,
    RunMetadata, RunOptions, Session, StepMetadata, feeds, graph,
};

graph! {
    graph Chain<N> {
        input a: f64[N, N];
        input v: f64[N];
        var calls: i32[] = 0;
        pub let y = a @ a @ v;
        pub let call = assign(calls, calls + 1);
    }
}

#[test]
fn fetches_and_feeds_take_many_forms() -> Result<()> {
    let graph = Graph::new();
    let model = Chain::new_in(&graph)?;
    let config = Config::default()
        .threads(2)
        .memory_limit(1 << 20)
        .packing_limit(0)
        .optimize(false);
    let session = Session::with_config(&graph, &config);
    let (a, v) = (array![[2.0]], AnyArray::from(array![3.0]));
    let mut feeds = Feeds::new().with(&model.a, &a);
    feeds.push("v", &v);

    let fetches = (vec![&model.y, &model.y], ["y"], model.call.done());
    let (typed, [untyped], ()) = session.run(fetches, feeds)?;
    assert_eq!(typed, [array![12.0], array![12.0]]);
    assert_eq!(
        (untyped.dtype(), untyped.shape()),
        (DType::of::<f64>(), &[1][..])
    );
    assert!(matches!(untyped, AnyArray::F64(y) if y[0] == 12.0));
    assert_eq!(session.graph(), &graph);
    Ok(())
}

#[test]
fn sessions_fork_and_serve_threads() -> Result<()> {
    let graph = Graph::new();
    let (model, session) = (Chain::new_in(&graph)?, Session::new(&graph));
    let fork = session.fork()?;
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| session.run(&model.call, feeds![]).unwrap());
        }
    });
    assert_eq!(
        (session.get(&model.calls)?, fork.get(&model.calls)?),
        (3, 0)
    );
    session.close();
    assert_eq!(session.get(&model.calls), Err(Error::Closed));
    Ok(())
}

#[test]
fn a_run_is_planned_traced_and_stopped() -> Result<()> {
    let graph = Graph::new();
    let (model, session) = (Chain::new_in(&graph)?, Session::new(&graph));
    let (a, v) = (Array2::eye(100), Array1::ones(100));
    let feeds = feeds![model.a => &a, model.v => &v];
    let plan: Plan = session.plan(&model.y, feeds.clone())?;
    assert_eq!(
        (plan.flops(), plan.workers(), plan.bytes_sent()),
        (40_000.0, 1, 0)
    );
    assert!(plan.predicted_time() > Duration::ZERO && plan.to_string().contains('y'));

    let (reached, cancellation) = (Mutex::new((String::new(), 0.0)), Cancellation::new());
    let options = RunOptions::default()
        .timeout(Duration::from_secs(1000))
        .cancellation(&cancellation)
        .progress(|progress: Progress<'_>| {
            *reached.lock().unwrap() = (progress.step().to_owned(), progress.fraction());
        })
        .trace(true);
    let (y, metadata): (_, RunMetadata) = session.run_with(&model.y, feeds.clone(), &options)?;
    assert_eq!(
        (y, &*reached.lock().unwrap()),
        (v.clone(), &("y".to_owned(), 1.0))
    );
    assert_eq!(
        (metadata.peak_bytes(), metadata.bytes_sent()),
        (plan.peak_bytes(), 0)
    );
    assert!(metadata.chrome_trace().contains("traceEvents"));
    let last: &StepMetadata = metadata.steps().last().unwrap();
    assert_eq!(
        (last.name(), last.device(), last.worker()),
        ("y", Device::Cpu, 0)
    );
    assert_eq!(
        (last.thread(), last.bytes(), last.bytes_sent()),
        (0, 800, 0)
    );
    assert!(last.start() + last.duration() <= metadata.duration());

    cancellation.cancel();
    assert!(cancellation.is_cancelled());
    assert_eq!(
        session.run_with(&model.y, feeds, &options).err(),
        Some(Error::Cancelled)
    );
    Ok(())
}

//! What crosses between the devices, what stays on the GPU, and what it leaves to the CPU.

use eingraph::{Config, Device, Error, Gpu, Graph, Result, RunOptions, Session, feeds, graph};
use ndarray::{Array1, Array2, array};

use crate::device::{is_all_on_gpu, on_gpu, turn, work_on};
use crate::support::{assert_close, random};

graph! {
    struct Net { first: f32[16, 32], second: f32[32, 4] }

    graph Training<B> {
        input x: f32[B, 16];
        input labels: i64[B];
        var net: Net = 0.1 * normal(7);
        var momentum: Net = zeros();
        let logits = tanh(x @ net.first + [[0.5]]) @ net.second * [1.0, 2.0, 3.0, 4.0];
        let log_chance[n, c] = log_softmax[c](logits[n, c]);
        pub let loss = -mean[n](log_chance[n, labels[n]]);
        pub let best[n] = argmax[c](logits[n, c]);
        pub let update = assign(net, net - 0.1 * assign(momentum, 0.9 * momentum + grad(loss, net)));
    }
}

#[test]
fn a_run_uploads_its_feeds_submits_once_and_downloads_its_fetches() -> Result<()> {
    let (turn, graph) = (turn(), Graph::new());
    let model = Training::new_in(&graph)?;
    let (x, labels) = (
        random(1, &[10, 16]),
        Array1::from_shape_fn(10, |n| n as i64 % 4),
    );
    let (fetches, feeds) = (
        (&model.loss, &model.best, model.update.done()),
        || feeds![model.x => &x, model.labels => &labels],
    );
    let (ours, cpu) = (
        Session::with_config(&graph, &on_gpu()),
        Session::new(&graph),
    );
    for step in 0..4 {
        let ((found, counts), expected) = (
            turn.count(|| ours.run(&fetches, feeds())),
            cpu.run(&fetches, feeds())?,
        );
        let found = found?;
        assert!((found.0 - expected.0).abs() < 1e-5 && found.1 == expected.1);
        if step > 0 {
            assert_eq!(
                (counts.submissions, counts.uploaded, counts.downloaded),
                (1, 640 + 80, 4 + 80)
            );
        }
    }

    // The values are on the GPU alone by now.
    let (plan, file) = (
        ours.plan(&fetches, feeds())?,
        tempfile::NamedTempFile::new().unwrap(),
    );
    let fork = ours.fork()?;
    ours.save(file.path())?;
    let resumed = Session::with_config(&graph, &on_gpu());
    resumed.load(file.path())?;
    let sessions = [&ours, &fork, &resumed, &cpu];
    sessions
        .iter()
        .try_for_each(|session| session.run(&fetches, feeds()).map(drop))?;
    let [ours, fork, resumed, cpu] = sessions.map(|session| session.get(&model.net.first).unwrap());
    assert!(ours == fork && ours == resumed);
    assert_close(ours, cpu, &plan);
    Ok(())
}

#[test]
fn a_trace_names_each_steps_device() -> Result<()> {
    graph! {
        graph Mixed {
            input x: f32[3];
            let y = x + 1;
            on(device = gpu) { let z = y * y; }
            pub let w[] = sum[i](z[i]);
        }
    }
    let (_turn, graph) = (turn(), Graph::new());
    let model = Mixed::new_in(&graph)?;
    let config = Config::default().gpu(&Gpu::list()[0]).device(Device::Cpu);
    let options = RunOptions::default().trace(true);
    let (w, metadata) = Session::with_config(&graph, &config).run_with(
        &model.w,
        feeds![model.x => &[0.0, 1.0, 2.0]],
        &options,
    )?;
    let steps = Vec::from_iter(
        metadata
            .steps()
            .iter()
            .map(|step| (step.name(), step.device())),
    );
    assert_eq!(w, 14.0);
    assert_eq!(
        steps,
        [
            ("y", Device::Cpu),
            ("y", Device::Gpu),
            ("z", Device::Gpu),
            ("z", Device::Gpu),
            ("w", Device::Cpu)
        ]
    );
    Ok(())
}

graph! {
    fn decay<N>(x: f64[N]) -> f64[N] {
        let y = exp(x * 2);
        y + pow(x, 2)
    }

    fn spread<N>(x: f32[N], y: f32[N]) -> f32[N] {
        let outer[i, j] = sin(x[i] * y[j]);
        let running[i, j] = cumsum[j](outer[i, j]);
        let most[i] = max[j](running[i, j]);
        most
    }

    fn doubled<N>(large: f32[N]) -> f32[N] { 2 * large }

    fn relaxed<N>(x: f32[N, N], steps: usize) -> f32[N, N] {
        let mut y = x;
        for step in 0..steps { y = transpose(y) * 0.5 + step; }
        y
    }
}

#[test]
fn what_the_gpu_lacks_runs_on_the_cpu_at_full_precision_or_is_refused() -> Result<()> {
    let (_turn, x) = (turn(), array![0.1, 1.0 + 1e-12]);
    let prepared = decay::prepare(&on_gpu())?;
    let plan = prepared.plan(&x)?;
    assert_close(prepared.run(&x)?, decay::run(&x)?, &plan);
    assert_eq!(work_on(&plan, "cpu").len(), 1, "{plan}");
    assert!(work_on(&plan, "cpu")[0].starts_with("exp"), "{plan}");
    let error = decay::prepare(&on_gpu().strict_placement(true))?
        .run(&x)
        .unwrap_err();
    let message = error.to_string();
    assert!(
        message.starts_with("`y` cannot run on the GPU") && message.contains("`exp` of f64"),
        "{message}"
    );
    Ok(())
}

#[test]
fn a_tensor_past_the_binding_limit_is_split_or_refused_by_name() -> Result<()> {
    let (_turn, limit) = (turn(), Gpu::list()[0].binding_limit());
    let side = (limit / 4).isqrt() + 40;
    let (x, y) = (random(1, &[side]), random(2, &[side]));
    let prepared = spread::prepare(&on_gpu())?;
    let plan = prepared.plan(&x, &y)?;
    assert!(
        plan.to_string().contains("tiles") && is_all_on_gpu(&plan),
        "{plan}"
    );
    assert_close(prepared.run(&x, &y)?, spread::run(&x, &y)?, &plan);

    let one = array![1.0];
    let error = doubled::prepare(&on_gpu())?
        .run(one.broadcast(limit / 4 + 1).unwrap())
        .unwrap_err();
    assert!(
        matches!(&error, Error::TooLargeForGpu { tensor, .. } if tensor == "large"),
        "{error}"
    );
    Ok(())
}

#[test]
fn a_long_loop_stays_on_the_gpu_and_fills_any_destination() -> Result<()> {
    let (turn, x) = (turn(), random(1, &[5, 5]));
    let (prepared, mut y) = (
        relaxed::prepare(&on_gpu())?,
        Array2::zeros((5, 5)).reversed_axes(),
    );
    let (outcome, counts) = turn.count(|| prepared.run_into(&x, 3001, &mut y));
    outcome?;
    assert_close(y, relaxed::run(&x, 3001)?, &prepared.plan(&x, 3001)?);
    assert!(
        counts.dispatches > 3000 && counts.submissions < 10 && counts.downloaded == 100,
        "{counts:?}"
    );
    Ok(())
}

#[test]
fn threads_share_a_session() -> Result<()> {
    let (_turn, prepared) = (turn(), relaxed::prepare(&on_gpu())?);
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (prepared, x) = (&prepared, random(seed, &[9, 9]).mapv(|x| x * 1e6));
            scope.spawn(move || {
                (0..20).for_each(|_| assert_eq!(prepared.run(&x, 1), relaxed::run(&x, 1)))
            });
        }
    });
    Ok(())
}

//! A run that fails on the GPU gives the CPU's error, or one of its own, and changes no variable.

use std::time::Duration;

use eingraph::{Device, Error, Graph, Place, Result, RunOptions, Session, feeds, graph};
use ndarray::array;

use crate::device::{on_gpu, turn};

graph! {
    graph Faulty {
        input ids: i64[2];
        input divisor: i32[];
        var table: i32[3] = [6, 12, 18];
        let rows[n] = table[ids[n]];
        pub let update = assign(table, table / divisor + sum[n](rows[n]));

        let mut x = divisor;
        for _ in 0..1000000000000 { x = x * x + 1; }
        pub let endless = x;
    }
}

#[test]
fn bad_indices_and_divisors_give_the_errors_of_the_cpu() -> Result<()> {
    let (_turn, graph) = (turn(), Graph::new());
    let model = Faulty::new_in(&graph)?;
    let (ours, cpu) = (
        Session::with_config(&graph, &on_gpu()),
        Session::new(&graph),
    );
    for (ids, divisor) in [
        ([0, 1], 2),
        ([0, 3], 2),
        ([-1, 7], 2),
        ([0, 1], 0),
        ([2, 2], 3),
    ] {
        let [found, expected] = [&ours, &cpu].map(|session| {
            session.run(
                &model.update,
                feeds![model.ids => &ids, model.divisor => divisor],
            )
        });
        assert_eq!(found, expected);
        assert_eq!(ours.get(&model.table)?, cpu.get(&model.table)?);
    }
    Ok(())
}

#[test]
fn a_timeout_stops_a_loop() -> Result<()> {
    let (_turn, graph) = (turn(), Graph::new());
    let (model, session) = (
        Faulty::new_in(&graph)?,
        Session::with_config(&graph, &on_gpu()),
    );
    let options = RunOptions::default().timeout(Duration::from_millis(300));
    let feeds = feeds![model.ids => &[0, 0], model.divisor => 1];
    let error = session
        .run_with((&model.update, &model.endless), feeds, &options)
        .unwrap_err();
    assert!(matches!(error, Error::TimedOut { .. }), "{error}");
    assert_eq!(session.get(&model.table)?, array![6, 12, 18]);
    Ok(())
}

#[test]
fn the_loss_of_the_device_is_an_error_and_a_new_session_opens_it_again() -> Result<()> {
    let (turn, graph) = (turn(), Graph::new());
    let (model, session) = (
        Faulty::new_in(&graph)?,
        Session::with_config(&graph, &on_gpu()),
    );
    let (file, feeds) = (
        tempfile::NamedTempFile::new().unwrap(),
        || feeds![model.ids => &[0, 0], model.divisor => 1],
    );
    session.set(&model.table, &[1, 2, 3])?;
    assert_eq!(
        session.fork()?.run(&model.update, feeds())?,
        array![3, 4, 5]
    );
    turn.gpu.destroy();
    let error = session.run(&model.update, feeds()).unwrap_err();
    assert!(matches!(error, Error::Gpu { .. }), "{error}");

    session.save(file.path())?;
    let resumed = Session::with_config(&graph, &on_gpu());
    resumed.load(file.path())?;
    assert_eq!(resumed.run(&model.update, feeds())?, array![3, 4, 5]);
    Ok(())
}

#[test]
fn a_value_that_is_lost_with_the_device_is_never_replaced_by_an_older_one() -> Result<()> {
    let (turn, graph) = (turn(), Graph::new());
    let (model, session) = (
        Faulty::new_in(&graph)?,
        Session::with_config(&graph, &on_gpu()),
    );
    let on_cpu = graph.on(Place::anywhere().device(Device::Cpu), || &model.table + 1)?;
    let file = tempfile::NamedTempFile::new().unwrap();
    session.set(&model.table, &[1, 2, 3])?;
    session.save(file.path())?;
    let saved = std::fs::read(file.path()).unwrap();
    for _ in 0..2 {
        session.run(
            model.update.done(),
            feeds![model.ids => &[0, 0], model.divisor => 1],
        )?;
    }
    turn.gpu.destroy();
    for session in [&session, &session.fork()?] {
        let read = session.run(&on_cpu, feeds![]).map(drop);
        for outcome in [
            session.get(&model.table).map(drop),
            read,
            session.save(file.path()),
        ] {
            let error = outcome.unwrap_err();
            assert!(matches!(error, Error::Gpu { .. }), "{error}");
            assert!(error.to_string().contains("load a checkpoint"), "{error}");
        }
    }
    assert_eq!(std::fs::read(file.path()).unwrap(), saved);
    Ok(())
}

#[test]
fn work_that_the_driver_drops_in_silence_is_an_error_and_changes_nothing() -> Result<()> {
    let (turn, graph) = (turn(), Graph::new());
    let (model, session) = (
        Faulty::new_in(&graph)?,
        Session::with_config(&graph, &on_gpu()),
    );
    let update = || {
        session.run(
            model.update.done(),
            feeds![model.ids => &[0, 0], model.divisor => 1],
        )
    };
    update()?;
    // Nothing is fetched, so only the receipts can show it.
    for position in 0..3 {
        turn.gpu.drop_command_buffer(position);
        assert!(matches!(update(), Err(Error::Gpu { .. })));
        assert_eq!(session.get(&model.table)?, array![18, 24, 30]);
    }
    update()?;
    assert_eq!(session.get(&model.table)?, array![54, 60, 66]);
    Ok(())
}

#[test]
fn a_machine_without_a_gpu_says_so() {
    const HIDDEN: &str = "EINGRAPH_TEST_NO_DRIVER";
    if std::env::var_os(HIDDEN).is_some() {
        let graph = Graph::new();
        let model = Faulty::new_in(&graph).unwrap();
        let error = Session::with_config(&graph, &on_gpu())
            .get(&model.table)
            .unwrap_err();
        assert!(eingraph::Gpu::list().is_empty());
        return assert!(
            error
                .to_string()
                .starts_with("a GPU was asked for, but none was found"),
            "{error}"
        );
    }
    // Only Vulkan's loader can be told to find no driver.
    if cfg!(target_os = "linux") {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]);
        let output = again
            .envs([HIDDEN, "VK_ICD_FILENAMES", "VK_DRIVER_FILES"].map(|name| (name, "/none")))
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("1 passed"), "{text}");
    }
}

#[test]
fn a_kernel_runs_on_the_host_and_its_failure_changes_nothing() -> Result<()> {
    let _turn = turn();
    crate::externs::check(&eingraph::Config::default().device(Device::Gpu))
}

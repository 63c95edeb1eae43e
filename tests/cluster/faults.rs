//! What goes wrong on a worker comes back as an error, or ends the job. It never hangs.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use eingraph::{
    AnyTensor, Cluster, DType, Dyn, Error, Graph, Place, Result, RunOptions, Session, feeds, graph,
};
use ndarray::{Array1, array};

use crate::job::{self, BOTH_WAYS, Over, assert_passed, config, launch, on};

graph! {
    graph Faulty {
        input ids: i64[2];
        input divisor: i64[];
        on(split = 0) {
            var table: f32[12] = arange(12);
            var state: i64[12] = 1;
        }
        on(worker = 2) {
            let rows[n] = table[ids[n]];
            pub let picked = sum[n](rows[n]);
        }
        on(split = 0) { pub let update = assign(table, table + 1); }

        // It would take years.
        on(worker = 1) {
            let mut x = divisor;
            for step in 0..1000000000000000 { x = x * x + step; }
            pub let endless = x;
        }

        // The workers share these steps, and one of them divides by zero at step `divisor`.
        let mut y = state;
        let mut wide: i64[12, 20000] = ones();
        for step in 0..1000000000 {
            wide[i, j] = wide[i, j] * wide[11 - i, j] + 1000 / (step + (11 - i) * 5000000000 - divisor);
        }
        y[i] = sum[j](wide[i, j]);
        pub let stepped = assign(state, y);
    }
}

#[test]
fn a_bad_index_names_its_rank_and_changes_nothing() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let (model, session) = (
            Faulty::new_in(&graph)?,
            Session::with_config(&graph, &config(cluster)),
        );
        let fetches = (&model.picked, model.update.done());
        for round in [0.0, 1.0] {
            let error = session
                .run(&fetches, feeds![model.ids => &[3, 12]])
                .unwrap_err();
            assert!(matches!(
                error,
                Error::OutOfBounds {
                    value: 12,
                    worker: Some(2),
                    ..
                }
            ));
            assert!(
                error
                    .to_string()
                    .starts_with("on rank 2: index `ids` holds 12,"),
                "{error}"
            );
            assert_eq!(
                session.get(&model.table)?,
                Array1::range(0.0, 12.0, 1.0) + round
            );
            assert_eq!(
                session.run(&fetches, feeds![model.ids => &[3, 11]])?.0,
                14.0 + 2.0 * round
            );
        }
        let both = (&model.picked, &model.endless);
        let error = session
            .run(both, feeds![model.ids => &[-1, 0], model.divisor => 3])
            .unwrap_err();
        assert_eq!(
            error.worker(),
            Some(2),
            "the other worker is stopped, and is not the cause"
        );
        Ok(())
    });
}

#[test]
fn a_fault_ends_a_loop_that_the_workers_share() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let (model, session) = (
            Faulty::new_in(&graph)?,
            Session::with_config(&graph, &config(cluster)),
        );
        let feeds = || feeds![model.divisor => 300];
        let plan = session.plan(&model.stepped, feeds())?;
        assert_eq!(
            plan.to_string().matches("steps of:").count(),
            cluster.workers(),
            "{plan}"
        );
        let error = session.run(&model.stepped, feeds()).unwrap_err();
        assert!(
            matches!(
                error,
                Error::Arithmetic {
                    worker: Some(_),
                    ..
                }
            ),
            "{error}"
        );
        assert_eq!(session.get(&model.state)?, Array1::from_elem(12, 1));
        Ok(())
    });
}

#[test]
fn a_timeout_stops_every_worker() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let (model, session) = (
            Faulty::new_in(&graph)?,
            Session::with_config(&graph, &config(cluster)),
        );
        let options = RunOptions::default().timeout(Duration::from_millis(300));
        let alone = session.run_with(
            (&model.endless, model.update.done()),
            feeds![model.divisor => 3],
            &options,
        );
        let together = session.run_with(&model.stepped, feeds![model.divisor => -1], &options);
        for error in [alone.unwrap_err(), together.unwrap_err()] {
            assert!(matches!(error, Error::TimedOut { .. }), "{error}");
        }
        assert_eq!(
            session.run(&model.picked, feeds![model.ids => &[1, 2]])?,
            3.0
        );
        Ok(())
    });
}

#[track_caller]
fn assert_past_limit_on_rank_1(error: &Error) {
    assert!(
        matches!(
            error,
            Error::OutOfMemory {
                limit: Some(_),
                worker: Some(1),
                ..
            }
        ),
        "{error}"
    );
}

#[test]
fn a_worker_that_lacks_memory_says_so() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let count = graph.on(Place::split(0), || {
            graph.variable("count", &graph.zeros(DType::I64, [4])?)
        })?;
        let update = count.assign((&count + 1)?)?;
        let running = |len: usize| {
            graph.on(Place::worker(1), || {
                graph.arange(DType::F64, len)?.sqrt()?.cumsum(0)?.max(&[0])
            })
        };
        let session = Session::with_config(&graph, &config(cluster).memory_limit(1 << 20));
        let error = session
            .run((&running(1 << 20)?, &update), feeds![])
            .unwrap_err();
        assert_past_limit_on_rank_1(&error);
        assert!(
            error.to_string().starts_with("on rank 1: the run needs"),
            "{error}"
        );
        let (_, counts) = session.run((&running(1 << 10)?, &update), feeds![])?;
        assert_eq!(counts, array![1_i64, 1, 1, 1].into());

        let session = Session::with_config(&graph, &config(cluster));
        let error = session
            .run((&running(1 << 55)?, &update), feeds![])
            .unwrap_err();
        assert_past_limit_on_rank_1(&error);
        assert_eq!(session.run(&update, feeds![])?, counts);
        Ok(())
    });
}

#[test]
fn without_a_limit_each_worker_keeps_to_its_machine() {
    on(&[(2, Over::Tcp)], |cluster| {
        let graph = Graph::new();
        let (sliced, whole) = graph.on(Place::worker(1), || {
            let t = (graph.ones(DType::F64, [40; 3])? + graph.input("x", DType::F64, ())?)?;
            let sliced = AnyTensor::einsum("ijk,ilm,jln,kmn->", &[&t; 4])?;
            let whole = graph
                .arange(DType::F64, 1 << 22)?
                .sqrt()?
                .cumsum(0)?
                .max(&[0])?;
            Ok((sliced.typed::<f64, ()>()?, whole))
        })?;
        let session = Session::with_config(
            &graph,
            &config(cluster).optimize(false).imagine_memory(16 << 20),
        );
        assert!(session.plan(&sliced, feeds!["x" => 0.0])?.peak_bytes() < 8 << 20);
        assert_eq!(session.run(&sliced, feeds!["x" => 0.0])?, 40_f64.powi(6));
        let error = session.run(&whole, feeds![]).unwrap_err();
        assert_past_limit_on_rank_1(&error);
        Ok(())
    });
}

/// Stops and alarms cross each other and the replies, at every point of a run.
#[test]
fn faults_on_all_workers_at_once_need_no_buffering() {
    if job::part().is_none() {
        let output = launch(3, Over::Tcp, "client", &[]);
        assert_passed(&output, &"synchronous");
        for line in ["sends are synchronous", "finalised on the main thread"] {
            assert_eq!(job::text(&output).matches(line).count(), 3, "{line}");
        }
        return;
    }
    let (cluster, graph) = (Cluster::join().unwrap(), Graph::new());
    let x = graph.input("x", DType::I64, ()).unwrap();
    let on = |rank| {
        graph
            .on(Place::worker(rank), || (rank as i64 + 6) / &x)
            .unwrap()
    };
    let (quotients, session) = (
        [0, 1, 2].map(on),
        Session::with_config(&graph, &config(&cluster)),
    );
    for microseconds in (0..100).map(|round| 20 * round) {
        let error = session.run(&quotients, feeds![x => 0_i64]).unwrap_err();
        assert!(matches!(error, Error::Arithmetic { .. }), "{error}");
        let options = RunOptions::default().timeout(Duration::from_micros(microseconds));
        let outcome = session.run_with(&quotients, feeds![x => 2_i64], &options);
        assert!(matches!(outcome, Ok(_) | Err(Error::TimedOut { .. })));
    }
    let expected = [3_i64, 3, 4].map(|quotient| ndarray::arr0(quotient).into());
    assert_eq!(
        session.run(&quotients, feeds![x => 2_i64]).unwrap(),
        expected
    );
}

#[test]
fn messages_past_two_gibibytes_arrive_whole() {
    on(&[(2, Over::Shared), (2, Over::Tcp)], |cluster| {
        const LEN: usize = (1 << 28) + 12_345;
        let graph = Graph::new();
        let (there, back) = (
            graph.input("x", DType::I64, [LEN])?,
            graph.arange(DType::I64, LEN)?,
        );
        // The constant makes a piece that is itself sent in parts.
        let ones = graph.constant(&Array1::from_elem(3 << 20, 0.5_f32))?;
        let (made, wrong) = graph.on(Place::worker(1), || {
            let made = (&back * 3)?;
            let wrong = there
                .not_equal(&made)?
                .any(&[0])?
                .select(0, ones.sum(&[0])?);
            Ok((made.typed::<i64, (Dyn,)>()?, wrong?.typed::<f32, ()>()?))
        })?;
        let session = Session::with_config(&graph, &config(cluster));
        let (array, metadata) = session.run_with(&made, feeds![], &RunOptions::default())?;
        assert!(metadata.bytes_sent() > 1 << 31);
        assert!(
            (0..LEN)
                .step_by(4099)
                .chain([LEN - 1])
                .all(|at| array[at] == 3 * at as i64)
        );
        assert_eq!(
            session.run(&wrong, feeds![there => &array])?,
            (3 << 19) as f32
        );
        Ok(())
    });
}

/// Counts in a split variable and saves each step. After step 3, `how` says what goes wrong.
fn count(folder: &Path, how: &str) -> Result<()> {
    let (trigger, checkpoint) = (folder.join("now"), folder.join("count.safetensors"));
    let is_triggered = move || {
        while !trigger.exists() {
            thread::sleep(Duration::from_millis(20));
        }
    };
    match (how, job::rank()) {
        ("panic", 1) => drop(thread::spawn(move || {
            is_triggered();
            panic!("a bug on a worker");
        })),
        ("kill", 1) => drop(thread::spawn(move || {
            is_triggered();
            let kill = format!("kill -KILL {}", std::process::id());
            std::process::Command::new("sh")
                .args(["-c", &kill])
                .status()
        })),
        _ => {}
    }
    let (cluster, graph) = (Cluster::join()?, Graph::new());
    let (model, session) = (
        Faulty::new_in(&graph)?,
        Session::with_config(&graph, &config(&cluster)),
    );
    if how == "resume" {
        session.load(&checkpoint)?;
        assert_eq!(
            session.run(&model.update, feeds![])?,
            Array1::range(4.0, 16.0, 1.0)
        );
        return Ok(());
    }
    for _ in 0..3 {
        session.run(model.update.done(), feeds![])?;
        session.save(&checkpoint)?;
    }
    let watch = RunOptions::default().progress(|_| {
        fs::write(folder.join("now"), "").unwrap();
        assert!(how != "client", "a bug in the client");
        if how == "exit" {
            std::process::exit(0);
        }
    });
    session.run_with(
        (&model.endless, model.update.done()),
        feeds![model.divisor => 3],
        &watch,
    )?;
    unreachable!("the run has no end");
}

#[test]
fn a_panic_or_a_kill_ends_the_job_and_the_checkpoint_resumes_it() {
    if let Some(part) = job::part() {
        let (how, folder) = part.split_once(' ').unwrap();
        return count(&PathBuf::from(folder), how).unwrap();
    }
    let cases = [
        ("panic", "rank 1 has panicked"),
        ("kill", "Killed"),
        ("client", "a bug in the client"),
        ("exit", "exiting in the middle of a run"),
    ];
    for ((how, message), over) in cases
        .into_iter()
        .flat_map(|case| [(case, Over::Shared), (case, Over::Tcp)])
    {
        let folder = tempfile::tempdir().unwrap();
        let part = |how: &str| format!("{how} {}", folder.path().display());
        let output = launch(3, over, &part(how), &[]);
        let began = fs::metadata(folder.path().join("now"))
            .unwrap()
            .modified()
            .unwrap();
        let (taken, text) = (
            SystemTime::now().duration_since(began).unwrap(),
            job::text(&output),
        );
        assert!(
            !output.status.success() && text.contains(message),
            "{how}\n{text}"
        );
        assert!(taken < Duration::from_secs(10), "{how} took {taken:?}");
        assert_passed(&launch(4, over, &part("resume"), &[]), &how);
    }
}

#[test]
fn a_destructor_may_save_while_its_thread_unwinds() {
    struct Saver<'a>(&'a Session, &'a Path);

    impl Drop for Saver<'_> {
        fn drop(&mut self) {
            self.0.save(self.1).unwrap();
        }
    }

    on(&[(2, Over::Shared)], |cluster| {
        let (graph, folder) = (Graph::new(), tempfile::tempdir().unwrap());
        let (model, file) = (Faulty::new_in(&graph)?, folder.path().join("last"));
        let session = Session::with_config(&graph, &config(cluster));
        session.run(model.update.done(), feeds![])?;
        let work = || {
            let _saver = Saver(&session, &file);
            panic!("a bug between runs")
        };
        assert!(thread::scope(|scope| scope.spawn(work).join()).is_err());
        let resumed = Session::new(&graph);
        resumed.load(&file)?;
        assert_eq!(
            resumed.run(&model.update, feeds![])?,
            session.run(&model.update, feeds![])?
        );
        Ok(())
    });
}

#[test]
fn the_launcher_of_another_library_is_found_out() {
    if job::part().is_some() {
        let message = Cluster::join().unwrap_err().to_string();
        return assert!(
            message.contains("has started 4 ranks") && message.contains("built with Open MPI"),
            "{message}"
        );
    }
    // This is how a rank looks to Open MPI under MPICH's launcher, or under `srun` without PMIx.
    for variable in ["PMI_SIZE=4", "MPI_LOCALNRANKS=4", "SLURM_STEP_NUM_TASKS=4"] {
        let wrapper = ["env", "-u", "OMPI_COMM_WORLD_SIZE", variable];
        assert_passed(&launch(1, Over::Shared, "client", &wrapper), &variable);
    }
}

#[test]
fn a_worker_that_waits_leaves_its_core_free() {
    if job::part().is_none() {
        let folder = tempfile::tempdir().unwrap();
        let part = folder.path().join("worker");
        return assert_passed(
            &launch(2, Over::Shared, part.to_str().unwrap(), &[]),
            &"idle",
        );
    }
    let file = job::part().unwrap();
    if job::rank() == 1 {
        fs::write(&file, format!("/proc/{}/stat", std::process::id())).unwrap();
    }
    let _cluster = Cluster::join().unwrap();
    let hundredths = || -> u64 {
        let stat = fs::read_to_string(fs::read_to_string(&file).unwrap()).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        fields
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum()
    };
    let before = hundredths();
    thread::sleep(Duration::from_secs(2));
    assert!(hundredths() - before < 40, "it has used a fifth of a core");
}

#[test]
fn a_kernel_runs_on_rank_0_and_its_failure_leaves_no_worker_waiting() {
    on(&[(3, Over::Shared)], |cluster| {
        crate::externs::check(&job::eager(cluster))
    });
}

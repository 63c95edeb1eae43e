//! Variables stay split between runs, may outgrow a worker, and go through checkpoints.

use std::path::Path;

use eingraph::{Cluster, Config, DType, Error, Graph, Result, RunOptions, Session, feeds, graph};
use ndarray::Array2;

use crate::job::{self, BOTH_WAYS, Over, assert_passed, config, launch, on};
use crate::support::assert_close;

const SIDE: usize = 1200;

/// Less than the plate. A step holds three blocks of it, which on four ranks is less again.
const LIMIT: usize = SIDE * SIDE * 8 * 9 / 10;

graph! {
    graph Heat {
        var plate: f64[SIDE, SIDE] = uniform(1);
        on(worker = 1) { var steps: i64[] = 0; }
        on(everywhere) { var rate: f64[] = 0.2; }

        let p = pad(plate, [(1, 1), (1, 1)]);
        let around[i: SIDE, j: SIDE] = p[i, j + 1] + p[i + 2, j + 1] + p[i + 1, j] + p[i + 1, j + 2];
        let update = assign(plate, plate + rate * (around - 4 * plate));
        after(update) { pub let step = assign(steps, steps + 1); }
        pub let total = sum[i, j](plate[i, j] * (i + 2 * j));
        pub let corner = plate[0, 0];
    }
}

fn heat(config: &Config) -> Result<(Heat, Session)> {
    let graph = Graph::new();
    Ok((Heat::new_in(&graph)?, Session::with_config(&graph, config)))
}

#[track_caller]
fn assert_total(found: &(Heat, Session), steps: i64) -> Result<()> {
    let (model, alone) = heat(&Config::default())?;
    (0..steps).try_for_each(|_| alone.run(model.step.done(), feeds![]))?;
    let expected = alone.run((&model.total, &model.corner), feeds![])?;
    let (model, session) = found;
    let (total, corner) = session.run((&model.total, &model.corner), feeds![])?;
    assert_eq!(session.get(&model.steps)?, steps);
    assert!((total / expected.0 - 1.0).abs() < 1e-12 && (corner - expected.1).abs() < 1e-14);
    Ok(())
}

#[test]
fn a_tensor_may_be_larger_than_a_workers_limit() {
    on(&[(4, Over::Shared), (4, Over::Tcp)], |cluster| {
        let (model, alone) = heat(&Config::default().memory_limit(LIMIT))?;
        assert!(matches!(
            alone.run(&model.step, feeds![]),
            Err(Error::OutOfMemory { .. })
        ));

        let shared = heat(&config(cluster).memory_limit(LIMIT))?;
        let (model, session) = &shared;
        for _ in 0..3 {
            let (_, metadata) = session.run_with(&model.step, feeds![], &RunOptions::default())?;
            let halos = 2 * cluster.workers() * SIDE * 8;
            assert!(
                metadata.bytes_sent() < 2 * halos && metadata.peak_bytes() <= LIMIT,
                "{metadata}"
            );
        }
        assert_total(&shared, 3)?;
        let error = session.get(&model.plate).unwrap_err();
        assert!(
            matches!(
                error,
                Error::OutOfMemory {
                    worker: Some(0),
                    ..
                }
            ),
            "{error}"
        );

        let fork = session.fork()?;
        fork.set(&model.plate, &Array2::from_elem((SIDE, SIDE), 2.0))?;
        assert_eq!(fork.run(&model.corner, feeds![])?, 2.0);
        assert_total(&shared, 3)
    });
}

#[test]
fn a_state_vector_is_split_on_ranks_that_are_no_power_of_two() {
    const QUBITS: usize = 16;
    let clusters = [(3, Over::Tcp), (5, Over::Shared), (6, Over::Shared)];
    on(&clusters, |cluster| {
        let graph = Graph::new();
        let initial = graph.constant(1_i64)?.uniform(DType::F64, [2; QUBITS])?;
        let state = graph.variable("state", &initial)?;
        let all: Vec<isize> = (0..QUBITS as isize).collect();
        let flipped = state.slice(0, 1, 2, -1)?.sin()?;
        let norm = flipped.sum(&all)?;
        let update = state.assign((flipped / &norm)?)?;

        // One worker would need two copies of the state.
        let limit = (8 << QUBITS) * 7 / 4;
        let shared = Session::with_config(&graph, &config(cluster).memory_limit(limit));
        let (alone, fetches) = (Session::new(&graph), (&norm, update.done()));
        let plan = shared.plan(&fetches, feeds![])?;
        assert_eq!(plan.workers(), cluster.workers(), "{plan}");
        for _ in 0..3 {
            let [found, expected] = [&shared, &alone].map(|each| each.run(&fetches, feeds![]));
            assert_close(found?.0, expected?.0, &plan);
        }
        assert_close(shared.get(&state)?, alone.get(&state)?, &plan);
        Ok(())
    });
}

#[test]
fn a_variable_moves_to_where_each_plan_wants_it() {
    graph! {
        graph Scans {
            var x: f64[1000, 1000] = uniform(2);
            let down[i, j] = cumsum[i](x[i, j]);
            let across[i, j] = cumsum[j](x[i, j]);
            pub let first = assign(x, sin(cos(sin(down))));
            pub let second = assign(x, sin(cos(sin(across))));
        }
    }
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let model = Scans::new_in(&graph)?;
        let (shared, alone) = (
            Session::with_config(&graph, &config(cluster)),
            Session::new(&graph),
        );
        for fetch in [&model.first, &model.second, &model.second] {
            let plan = shared.plan(fetch.done(), feeds![])?;
            assert_eq!(
                (plan.workers(), plan.bytes_sent()),
                (cluster.workers(), 0),
                "{plan}"
            );
            shared.run(fetch.done(), feeds![])?;
            alone.run(fetch.done(), feeds![])?;
            assert_close(shared.get(&model.x)?, alone.get(&model.x)?, &plan);
        }
        Ok(())
    });
}

/// Resumes from the file if it is there, takes a step, and saves.
fn advance(config: &Config, file: &Path) -> Result<()> {
    let shared = heat(config)?;
    let (model, session) = &shared;
    if file.exists() {
        session.load(file)?;
    }
    let steps = session.run(&model.step, feeds![])?;
    session.save(file)?;
    assert_total(&shared, steps)
}

#[test]
fn a_checkpoint_restores_on_another_number_of_ranks() {
    if let Some(file) = job::part() {
        let cluster = Cluster::join().unwrap();
        let limit = if cluster.workers() > 3 {
            LIMIT
        } else {
            3 * LIMIT
        };
        return advance(&config(&cluster).memory_limit(limit), file.as_ref()).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("heat.safetensors");
    for cluster in [
        (4, Over::Shared),
        (3, Over::Tcp),
        (1, Over::Shared),
        (2, Over::Shared),
    ] {
        assert_passed(
            &launch(cluster.0, cluster.1, file.to_str().unwrap(), &[]),
            &cluster,
        );
    }
    advance(&Config::default(), &file).unwrap();
    let resumed = heat(&Config::default()).unwrap();
    resumed.1.load(&file).unwrap();
    assert_total(&resumed, 5).unwrap();
}

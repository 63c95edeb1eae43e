//! Nodes run where they are placed, in the order of their control edges, and the metadata shows it.

use eingraph::{Graph, RunMetadata, RunOptions, Session, StepMetadata, feeds, graph};
use ndarray::{Array2, array};

use crate::job::{BOTH_WAYS, EVERY_WAY, config, on};

graph! {
    graph Stages {
        input x: f32[2, 3];
        on(worker = 1, device = cpu) {
            var scale: f32[3] = [1.0, 2.0, 3.0];
            let scaled = x * scale;
        }
        on(worker = 2) { pub let sums[i] = sum[j](scaled[i, j]); }
    }

    graph Edges {
        input x: f64[300, 300];
        on(worker = 1) {
            var seen: f64[] = 0;
            let mut slow = x;
            for _ in 0..40 { slow = tanh(slow @ x); }
            let update = assign(seen, seen + 1 + 0 * sum[i, j](slow[i, j]));
        }
        on(worker = 2) {
            pub let beside = x[0, 0] + 1;
            after(update) {
                pub let later = x[0, 0] + 2;
                pub let read = seen * 10;
            }
        }
    }
}

#[track_caller]
fn step<'a>(metadata: &'a RunMetadata, worker: usize, name: &str) -> &'a StepMetadata {
    let mut steps = metadata.steps().iter();
    let found = steps.find(|step| step.worker() == worker && step.name().starts_with(name));
    found.unwrap_or_else(|| panic!("no `{name}` on worker {worker}\n{metadata}"))
}

#[test]
fn a_graph_with_places_runs_on_any_number_of_ranks() {
    on(&EVERY_WAY, |cluster| {
        let (graph, workers) = (Graph::new(), cluster.workers());
        let (model, x) = (
            Stages::new_in(&graph)?,
            array![[1.0, 1.0, 1.0], [0.0, 1.0, 2.0]],
        );
        let session = Session::with_config(&graph, &config(cluster));
        let (sums, metadata) = session.run_with(
            &model.sums,
            feeds![model.x => &x],
            &RunOptions::default().trace(true),
        )?;
        assert_eq!(sums, array![6.0, 8.0]);
        assert_eq!(
            step(&metadata, 2 % workers, "sums").device(),
            eingraph::Device::Cpu
        );

        let plan = session.plan(&model.sums, feeds![model.x => &x])?;
        let sent = [0, 48, 56][workers.min(3) - 1];
        assert_eq!(
            (plan.workers(), plan.bytes_sent(), metadata.bytes_sent()),
            (workers, sent, sent)
        );
        assert_eq!(
            metadata
                .steps()
                .iter()
                .map(StepMetadata::bytes_sent)
                .sum::<usize>(),
            sent
        );
        if workers > 2 {
            let (plan, table) = (plan.to_string(), metadata.to_string());
            assert!(
                plan.contains("worker 1:\n") && plan.contains("send 24 bytes to worker 2"),
                "{plan}"
            );
            assert!(
                table.contains("worker 2: ") && table.contains("8 bytes sent"),
                "{table}"
            );
            assert!(metadata.chrome_trace().contains(r#""pid":2"#));
        }

        let strict = Session::with_config(&graph, &config(cluster).strict_placement(true));
        match strict.run(&model.sums, feeds![model.x => &x]) {
            Ok(found) => assert!(workers > 2 && found == sums),
            Err(error) => assert!(
                workers <= 2 && error.to_string().contains("is placed on worker"),
                "{error}"
            ),
        }
        Ok(())
    });
}

#[test]
fn control_edges_hold_between_workers() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let (model, x) = (Edges::new_in(&graph)?, Array2::from_elem((300, 300), 0.5));
        let session = Session::with_config(&graph, &config(cluster));
        let (fetches, options) = (
            (&model.beside, &model.later, &model.read),
            RunOptions::default().trace(true),
        );
        let (values, metadata) = session.run_with(fetches, feeds![model.x => &x], &options)?;
        assert_eq!(values, (1.5, 2.5, 10.0));
        let steps = metadata.steps().iter().filter(|step| step.worker() == 1);
        let slow = steps.max_by_key(|step| step.duration()).unwrap();
        let middle = slow.start() + slow.duration() / 2;
        assert!(step(&metadata, 2, "later").start() > middle, "{metadata}");

        // What has no such edge does not wait.
        let plan = session.plan(fetches, feeds![model.x => &x])?.to_string();
        let piece = plan.split_once("worker 2:").unwrap().1;
        let row = |text: &str| piece.find(text).unwrap();
        assert!(
            row("beside") < row("wait for all") && row("wait for all") < row("later"),
            "{plan}"
        );
        Ok(())
    });
}

//! Large work is shared out with no help from the user, and comes to what one process computes.

use eingraph::{AnyTensor, Config, DType, Graph, Result, Session, c64, feeds, graph};
use ndarray::{Array1, Array2, ArrayD};

use crate::job::{BOTH_WAYS, config, on};
use crate::support::{assert_close, random};

graph! {
    fn product<M, K, N>(a: f32[M, K], b: f32[K, N]) -> f32[M, N] { a @ b }

    struct Net { first: f32[64, 256], second: f32[256, 8] }

    graph Training<B> {
        input x: f32[B, 64];
        input labels: i64[B];
        var net: Net = 0.1 * normal(7);
        let logits = relu(x @ net.first) @ net.second;
        let log_chance[n, c] = log_softmax[c](logits[n, c]);
        pub let loss = -mean[n](log_chance[n, labels[n]]);
        pub let update = assign(net, net - 0.5 * grad(loss, net));
    }
}

#[test]
fn a_product_is_split_along_a_free_or_a_summed_index() {
    on(&BOTH_WAYS, |cluster| {
        let shared = product::prepare(&config(cluster).threads(1))?;
        for (m, k, n, workers) in [
            (8, 8, 8, 1),
            (1100, 700, 900, cluster.workers()),
            (400, 30_000, 400, cluster.workers()),
        ] {
            let (a, b) = (random(1, &[k, m]).reversed_axes(), random(2, &[k, n]));
            let (plan, expected) = (shared.plan(&a, &b)?, product::run(&a, &b)?);
            assert_eq!(plan.workers(), workers, "{plan}");
            let is_summed = !plan.to_string().contains(&format!(", {k}] with"));
            assert_eq!(is_summed, k > 10_000, "{plan}");
            assert_close(shared.run(&a, &b)?, expected.clone(), &plan);
            let mut transposed = Array2::zeros((n, m)).reversed_axes();
            shared.run_into(&a, &b, &mut transposed)?;
            assert_close(transposed, expected, &plan);
        }
        Ok(())
    });
}

/// A square lattice of complex tensors, with bonds of extent 4.
fn lattice(graph: &Graph, side: usize) -> Result<AnyTensor> {
    let (mut tensors, mut labels) = (Vec::new(), Vec::new());
    for site in 0..side * side {
        let (row, column) = (site / side, site % side);
        let bonds = [
            (column + 1 < side, 2 * site),
            (row + 1 < side, 2 * site + 1),
            (column > 0, 2 * site.saturating_sub(1)),
            (row > 0, 2 * site.saturating_sub(side) + 1),
        ];
        let bonds: Vec<usize> = bonds
            .iter()
            .filter(|bond| bond.0)
            .map(|bond| bond.1)
            .collect();
        let parts = random(site as u64, &vec![4; bonds.len()]);
        let tensor: ArrayD<c64> = parts.mapv(|x| c64::cis(3.0 * f64::from(x)) / 2.0);
        tensors.push(graph.constant(&tensor)?);
        labels.push(bonds);
    }
    AnyTensor::contract(&tensors, &labels, &[])
}

#[test]
fn the_slices_of_a_network_are_shared_out() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let total = lattice(&graph, 8)?.typed::<c64, ()>()?;
        let expected = Session::new(&graph).run(&total, feeds![])?;
        for config in [config(cluster), config(cluster).memory_limit(300_000)] {
            let session = Session::with_config(&graph, &config);
            let plan = session.plan(&total, feeds![])?;
            assert_eq!(plan.workers(), cluster.workers(), "{plan}");
            assert!(
                (session.run(&total, feeds![])? - expected).norm() < 1e-10 * expected.norm(),
                "{plan}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_batch_is_split_and_only_its_rows_and_the_gradients_travel() {
    on(&BOTH_WAYS, |cluster| {
        const BATCH: usize = 6000;
        let graph = Graph::new();
        let model = Training::new_in(&graph)?;
        let (x, labels) = (
            random(1, &[BATCH, 64]),
            Array1::from_shape_fn(BATCH, |n| n as i64 % 8),
        );
        let (fetches, feeds) = (
            (&model.loss, model.update.done()),
            || feeds![model.x => &x, model.labels => &labels],
        );
        let [shared, alone] = [config(cluster), Config::default()]
            .map(|config| Session::with_config(&graph, &config));
        let plan = shared.plan(&fetches, feeds())?;
        let (rows, weights) = (BATCH * (64 * 4 + 8), (64 + 8) * 256 * 4);
        assert!(plan.to_string().contains("all-reduce"), "{plan}");
        assert!(
            plan.bytes_sent() < rows + 2 * cluster.workers() * weights,
            "{plan}"
        );
        for _ in 0..5 {
            let ((ours, ()), (theirs, ())) = (
                shared.run(&fetches, feeds())?,
                alone.run(&fetches, feeds())?,
            );
            assert!((ours - theirs).abs() < 1e-4, "{ours} against {theirs}");
        }
        assert_close(
            shared.get(&model.net.first)?,
            alone.get(&model.net.first)?,
            &plan,
        );
        Ok(())
    });
}

#[test]
fn threads_of_the_client_take_turns_on_the_workers() {
    on(&BOTH_WAYS, |cluster| {
        let graph = Graph::new();
        let x = graph.input("x", DType::I64, ())?;
        let total = (graph.arange(DType::I64, 20_000_000)? * &x)?
            .sum(&[0])?
            .typed::<i64, ()>()?;
        let session = Session::with_config(&graph, &config(cluster));
        assert_eq!(
            session.plan(&total, feeds![x => 1_i64])?.workers(),
            cluster.workers()
        );
        std::thread::scope(|scope| {
            for factor in 1..5_i64 {
                let (session, total, x) = (&session, &total, &x);
                scope.spawn(move || {
                    assert_eq!(
                        session.run(total, feeds![x => factor]),
                        Ok(factor * 199_999_990_000_000)
                    )
                });
            }
        });
        Ok(())
    });
}

#[test]
fn products_and_scatters_of_split_values_take_every_one_in_range() {
    graph! {
        fn product<N>(x: f32[N]) -> f32[] {
            on(split = 0) { let y = -x; }
            prod[n](y[n])
        }
        fn multiplied<N>(mut t: i64[2, 4], ids: i64[N], w: i64[N, 4]) -> i64[2, 4] {
            on(split = 0) { let factors = w + 1; }
            on(split = 1) { t[ids[n], d] *= factors[n, d]; }
            t
        }
    }
    on(&BOTH_WAYS, |cluster| {
        // Each worker's share but the first overflows.
        let counting = Array1::range(0.0, 6000.0, 1.0);
        assert_eq!(product::prepare(&config(cluster))?.run(&counting)?, 0.0);
        let (t, ids) = (
            Array2::ones((2, 4)),
            Array1::from_shape_fn(12, |n| i64::from(n > 1)),
        );
        let found = multiplied::prepare(&config(cluster))?.run(&t, &ids, &Array2::ones((12, 4)))?;
        assert_eq!(found, ndarray::arr2(&[[4_i64; 4], [1024; 4]]));
        Ok(())
    });
}

//! How plans are shared among workers that are only imagined. `tests/cluster` runs them.

use eingraph::{AnyTensor, Cluster, Config, DType, Graph, Plan, Session, feeds, graph};
use ndarray::{Array1, Array2};

fn imagined(workers: usize) -> Config {
    Config::default().cluster(&Cluster::imagine(workers).unwrap())
}

/// The plan that stores the product of two variables.
fn product(m: usize, k: usize, n: usize, config: &Config) -> eingraph::Result<Plan> {
    let graph = Graph::new();
    let matrix = |name, shape: [usize; 2]| graph.unset_variable(name, DType::F32, shape);
    let update =
        matrix("c", [m, n])?.assign(matrix("a", [m, k])?.matmul(&matrix("b", [k, n])?)?)?;
    Session::with_config(&graph, config).plan(update.done(), feeds![])
}

#[test]
fn small_work_stays_with_the_client_and_is_planned_as_on_one_machine() {
    let alone = product(64, 64, 64, &Config::default()).unwrap();
    for workers in [1, 2, 1024] {
        let plan = product(64, 64, 64, &imagined(workers)).unwrap();
        assert_eq!((plan.workers(), plan.to_string()), (1, alone.to_string()));
    }
}

#[test]
fn a_slow_network_keeps_work_at_home() {
    let slow = Cluster::imagine(4)
        .unwrap()
        .network(std::time::Duration::from_millis(1), 1e6);
    let workers = |config| product(2000, 2000, 2000, &config).unwrap().workers();
    assert_eq!(
        [imagined(4), Config::default().cluster(&slow)].map(workers),
        [4, 1]
    );
}

#[test]
fn many_workers_take_squares_of_a_product_and_repeat_no_work() {
    const SIDE: usize = 32_768;
    let plan = product(SIDE, SIDE, SIDE, &imagined(64)).unwrap();
    assert_eq!(plan.flops(), 2.0 * (SIDE as f64).powi(3));
    // With strips, each worker would be sent one whole matrix.
    assert!(plan.bytes_sent() < 20 * 4 * SIDE * SIDE, "{plan}");
    assert!(plan.to_string().contains("and 56 more workers"));
}

#[test]
fn a_prime_number_of_workers_shares_axes_that_are_shorter() {
    let step = |workers| {
        let graph = Graph::new();
        let x = graph.unset_variable("x", DType::F32, [16, 16, 16, 16, 16, 16, 16])?;
        let w = graph.unset_variable("w", DType::F32, [16, 16])?;
        let loss = x.matmul(&w)?.tanh()?.sum(&[0, 1, 2, 3, 4, 5, 6])?;
        let update = w.assign((&w - loss.grad(&w)?)?)?;
        Session::with_config(&graph, &imagined(workers)).plan(update.done(), feeds![])
    };
    let [cube, prime] = [16, 23].map(|workers| step(workers).unwrap());
    assert!(
        prime.predicted_time() < cube.predicted_time() * 5 / 4,
        "{prime}"
    );
    assert!(prime.peak_bytes() <= cube.peak_bytes() * 5 / 4, "{prime}");
}

#[test]
fn each_worker_takes_some_slices_of_a_network() {
    let graph = Graph::new();
    let t = graph
        .unset_variable("t", DType::F64, [200, 200, 200])
        .unwrap();
    let total = AnyTensor::einsum("ijk,ilm,jln,kmn->", &[&t, &t, &t, &t]).unwrap();
    let plan = |config: Config| {
        let session = Session::with_config(&graph, &config.memory_limit(400 << 20));
        session.plan(&total, feeds![]).unwrap()
    };
    let (alone, shared) = (plan(Config::default()), plan(imagined(6)));
    assert_eq!(
        shared.to_string().matches("slices by").count(),
        6,
        "{shared}"
    );
    assert!(
        shared.predicted_time() < alone.predicted_time() / 4,
        "{shared}"
    );
}

#[test]
fn workers_with_their_own_work_do_it_side_by_side() {
    graph! {
        graph Towers {
            dim Other;
            input x: f32[2000, 2000];
            on(worker = 0) { pub let first = sum[i, j](tanh(x @ x)[i, j]); }
            on(worker = Other) { pub let second = sum[i, j](sin(x @ transpose(x))[i, j]); }
        }
    }
    let x = Array2::zeros((2000, 2000));
    let [together, apart] = [0, 1].map(|other| {
        let graph = Graph::new();
        let model = Towers::new_in(&graph, other).unwrap();
        let plan = Session::with_config(&graph, &imagined(2))
            .plan((&model.first, &model.second), feeds![model.x => &x]);
        plan.unwrap().predicted_time()
    });
    assert!(apart < together * 2 / 3, "{apart:?} against {together:?}");
}

#[test]
fn a_name_in_a_place_moves_the_value_there() {
    graph! {
        fn moved(x: f32[100]) -> f32[100] {
            on(worker = 1) { let y = x; }
            y
        }
    }
    let x = Array1::zeros(100);
    assert_eq!(plan!(moved(&x), imagined(2)).bytes_sent(), 800);
    let error = moved::prepare(&imagined(2)).unwrap().run(&x).unwrap_err();
    assert!(
        error.to_string().contains("can only be planned for"),
        "{error}"
    );
    assert!(Cluster::imagine(0).is_err());
}

#[test]
fn the_gradient_of_a_pipelines_stacked_weights_stays_with_its_stages() {
    graph! {
        graph Stages {
            input x: f64[8, 512];
            on(split = 0) { var w: f64[4, 512, 512]; }
            let mut h = x;
            for l in 0..4 {
                on(worker = l) { h[n, o] = tanh(sum[i](h[n, i] * w[l, i, o])); }
            }
            pub let update = assign(w, w - grad(sum[n, o](h[n, o]), w));
        }
    }
    let (graph, x) = (Graph::new(), Array2::zeros((8, 512)));
    let model = Stages::new_in(&graph).unwrap();
    let session = Session::with_config(&graph, &imagined(4));
    let plan = session
        .plan(model.update.done(), feeds![model.x => &x])
        .unwrap();
    assert!(plan.bytes_sent() < 8 * 512 * 512, "{plan}");
}

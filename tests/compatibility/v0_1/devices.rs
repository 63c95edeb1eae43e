//! Places, clusters and GPUs, as far as any machine has them.

use std::time::Duration;

use eingraph::ndarray::{Array2, array};
use eingraph::{
    Cluster, Config, DType, Device, Error, Gpu, Graph, Place, Result, Session, feeds, graph,
};

graph! {
    pub graph Pipeline<B> {
        dim Workers;
        input x: f32[B, 2];
        on(split = 2) { var layers: f32[4, 2, 2] = 1; }
        on(everywhere) { var gain: f32[] = 0.5; }

        let mut h = x;
        for l in 0..4 {
            on(worker = l * Workers / 4) { h[b, o] = h[b, i] * layers[l, i, o]; }
        }
        on(worker = 0, device = cpu) {
            pub let y = h * gain;
            on(anywhere) { pub let slope = grad(sum[b, o](y[b, o]), gain); }
        }
        on(device = gpu) { pub let elsewhere = -y; }
    }

    fn square<N>(a: f32[N, N]) -> f32[N, N] { a @ a }
}

#[test]
fn a_placed_graph_runs_on_one_machine() -> Result<()> {
    let graph = Graph::new();
    let model = Pipeline::new_in(&graph, 2)?;
    assert_eq!(model.layers.done().place(), Place::split(2));
    assert_eq!(model.gain.done().place(), Place::everywhere());
    assert_eq!(model.slope.done().place(), Place::anywhere());
    assert_eq!(
        model.elsewhere.done().place(),
        Place::anywhere().device(Device::Gpu)
    );
    let moved = graph.on(Place::worker(1).device(Device::Cpu), || {
        model.y.named("moved")
    })?;
    assert_eq!(moved.done().place().to_string(), "worker = 1, device = cpu");

    let feeds = feeds![model.x => &[[1.0, 0.0]]];
    let config = Config::default().device(Device::Cpu);
    assert_eq!(
        Session::with_config(&graph, &config).run(&model.y, feeds.clone())?,
        array![[4.0, 4.0]]
    );
    let strict = Session::with_config(&graph, &config.strict_placement(true));
    assert!(strict.run(&model.y, feeds).is_err());
    Ok(())
}

#[test]
fn a_large_product_is_shared_out() -> Result<()> {
    let cluster = Cluster::imagine(4)?
        .network(Duration::from_micros(2), 1e10)
        .cores(1);
    let a = Array2::zeros((2048, 2048));
    let plan = square::prepare(&Config::default().cluster(&cluster))?.plan(&a)?;
    assert_eq!(plan.workers(), cluster.workers());
    let _: fn() -> Result<Cluster> = Cluster::join;
    Ok(())
}

#[test]
fn a_gpu_is_used_or_missed() -> Result<()> {
    let a = [[1.0, 2.0], [3.0, 4.0]];
    if let Some(gpu) = Gpu::list().first() {
        println!("{}, in software: {}", gpu.name(), gpu.is_software());
        assert!(gpu.holds(DType::F32) && gpu.binding_limit() >= 16);
        assert_eq!(
            square::prepare(&Config::default().gpu(gpu))?.run(&a)?[[1, 1]],
            22.0
        );
    } else {
        let outcome =
            square::prepare(&Config::default().device(Device::Gpu)).and_then(|f| f.run(&a));
        assert!(matches!(outcome, Err(Error::Gpu { .. })));
    }
    Ok(())
}

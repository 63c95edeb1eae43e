//! What the ranks run. The first prints a line of JSON.

use eingraph::{Cluster, Config, Graph, Session, feeds, graph};
use eingraph_benches::clock::best_seconds;
use eingraph_benches::data::Sample;
use eingraph_benches::{Result, host};
use ndarray::Array2;
use serde_json::json;

const SIDE: usize = 4096;

graph! {
    fn product<N>(a: f32[N, N], b: f32[N, N]) -> f32[N, N] { a @ b }

    graph Large {
        var x: f32[16384, 16384] = uniform(1);
        let mean[j] = mean[i](x[i, j]);
        pub let total = sum[i, j](assign(x, tanh(x + mean))[i, j]);
    }
}

pub fn run(name: &str) -> Result<()> {
    // Each rank leaves its process's number where the first will find it.
    let job = std::env::var("OMPI_MCA_ess_base_jobid").unwrap_or(std::process::id().to_string());
    let folder = std::env::temp_dir().join(format!("eingraph-ranks-{job}"));
    std::fs::create_dir_all(folder.join(std::process::id().to_string()))?;
    let config = match name {
        "memory_alone" => Config::default(),
        _ => Config::default().cluster(&Cluster::join()?),
    };
    let processes = std::fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name()));
    let processes: Vec<_> = processes.collect::<Result<_>>()?;
    std::fs::remove_dir_all(folder)?;

    let config = config.threads(1);
    let report = if name == "product" {
        let matrix = |stream| {
            Array2::from_shape_fn((SIDE, SIDE), |(i, j)| f32::sample(stream, i * SIDE + j))
        };
        let (a, b, product) = (matrix(0), matrix(1), product::prepare(&config)?);
        let weighted =
            |((i, j), &x): ((usize, usize), &f32)| f64::from(x.abs()) * (i + 2 * j) as f64;
        let result: f64 = product.run(&a, &b)?.indexed_iter().map(weighted).sum();
        json!({ "result": result, "seconds": best_seconds(0.0, || product.run(&a, &b)) })
    } else {
        let graph = Graph::new();
        let (model, session) = (
            Large::new_in(&graph)?,
            Session::with_config(&graph, &config),
        );
        let totals = (0..4).map(|_| session.run(&model.total, feeds![]));
        let totals: Vec<f32> = totals.collect::<eingraph::Result<_>>()?;
        let peaks = processes
            .iter()
            .map(|process| host::peak_memory(&process.to_string_lossy()));
        json!({ "result": totals.last(), "peak": peaks.max() })
    };
    println!("{report}");
    Ok(())
}

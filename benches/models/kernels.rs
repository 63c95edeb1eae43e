//! Single kernels whose operands and results stay on the device, as a GPU's peak rates assume.

use eingraph::{AnyTensor, Config, Graph, Session, feeds, graph};
use eingraph_benches::Result;
use eingraph_benches::clock::best_seconds;
use serde_json::{Value, json};

use crate::ours::BUDGET;
use crate::training::matrix;

graph! {
    graph Kernels {
        dim N;
        var a: f32[N, N];
        var b: f32[N, N];
        var c: f32[N, N];
        pub let product = assign(c, a @ b);
        pub let blend = assign(c, a * b + 0.5 * a);
        pub let gelu = assign(c, 0.5 * a * (1 + erf(a / sqrt(2))));
        let chance[i, j] = softmax[j](a[i, j]);
        pub let softmax = assign(c, chance * N);
        pub let sample[j: 16] = c[1, j];
    }
}

/// `None` if the case is not one of these.
pub fn measure(case: &str, side: usize, config: &Config) -> Result<Option<Value>> {
    let graph = Graph::new();
    let (model, session) = (
        Kernels::new_in(&graph, side)?,
        Session::with_config(&graph, config),
    );
    let matrix_bytes = 4.0 * (side as f64).powi(2);
    let (update, work, unit): (&AnyTensor, _, _) = match case {
        "product" => (&model.product, 2.0 * (side as f64).powi(3), "GFLOP/s"),
        "blend" => (&model.blend, 3.0 * matrix_bytes, "GB/s"),
        "gelu" => (&model.gelu, 2.0 * matrix_bytes, "GB/s"),
        "softmax" => (&model.softmax, 2.0 * matrix_bytes, "GB/s"),
        _ => return Ok(None),
    };
    session.set(&model.a, &matrix(0, side, side))?;
    session.set(&model.b, &matrix(1, side, side))?;
    let run = || session.run(update.done(), feeds![]);
    run()?;
    let (numbers, seconds) = (
        session.run(&model.sample, feeds![])?.to_vec(),
        best_seconds(BUDGET, run),
    );
    Ok(Some(
        json!({ "seconds": seconds, "numbers": numbers, "rate": work / seconds / 1e9, "unit": unit }),
    ))
}

//! The ResNet-18 of the `classify` example, on 224×224 images.

use std::path::Path;

use eingraph::{Config, Graph, Session, feeds};
use eingraph_benches::clock::best_seconds;
use eingraph_benches::data::input;
use eingraph_benches::{Result, host};
use ndarray::{Array1, Array4};
use serde_json::{Value, json};

use crate::ours::{BUDGET, bytes, planning};
use crate::training::CHECKED;

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/classify/resnet.rs"]
mod model;

const SIDE: usize = 224;
const CLASSES: usize = 1000;

fn images(batch: usize) -> Array4<f32> {
    input(&[vec![batch, 3, SIDE, SIDE]], 0)
}

pub fn classify(batch: usize, weights: &Path, config: &Config) -> Result<Value> {
    let graph = Graph::new();
    let model = model::Classifier::new_in(&graph, CLASSES)?;
    let session = Session::with_config(&graph, config);
    session.load_record(weights, &model.net)?;

    let x = images(batch);
    let run = || session.run(&model.chances, feeds![model.images => &x]);
    // Most chances are less than the tolerance, so the sides compare their logarithms.
    let numbers = run()?.ln().into_flat().to_vec();
    let (seconds, peak) = (best_seconds(BUDGET, run), host::peak_memory("self"));
    let plan = |extra: usize| {
        let x = Array4::<f32>::zeros((batch + extra, 3, SIDE, SIDE));
        session.plan(&model.chances, feeds![model.images => &x])
    };
    Ok(json!({
        "seconds": seconds,
        "numbers": numbers,
        "planning": planning(&plan)?,
        "weights": bytes(&graph.variables(), "net"),
        "activations": plan(0)?.peak_bytes(),
        "peak": peak,
    }))
}

pub fn train(batch: usize, weights: &Path, config: &Config) -> Result<Value> {
    let graph = Graph::new();
    let model = model::Tuning::new_in(&graph, CLASSES)?;
    let session = Session::with_config(&graph, config);
    session.load_record(weights, &model.net)?;
    session.set(&model.steps, 100)?;
    session.set(&model.peak_rate, 1e-5)?;

    let labels = |batch: usize| Array1::from_iter(0..batch as i64);
    let (fetches, x, y) = (
        (&model.loss, model.step.done()),
        images(batch),
        labels(batch),
    );
    let step = || session.run(&fetches, feeds![model.images => &x, model.labels => &y]);
    let losses = (0..CHECKED).map(|_| Ok(step()?.0));
    let losses = losses.collect::<Result<Vec<f32>>>()?;
    let seconds = best_seconds(BUDGET, step);
    let plan = |extra: usize| {
        let (x, y) = (
            Array4::<f32>::zeros((batch + extra, 3, SIDE, SIDE)),
            labels(batch + extra),
        );
        session.plan(&fetches, feeds![model.images => &x, model.labels => &y])
    };
    Ok(json!({ "seconds": seconds, "numbers": losses, "planning": planning(&plan)? }))
}

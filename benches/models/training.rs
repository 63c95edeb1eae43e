//! One step of Adam on a perceptron with two hidden layers and a cross-entropy loss.

use eingraph::{Config, Graph, Session, feeds, graph};
use eingraph_benches::Result;
use eingraph_benches::clock::best_seconds;
use eingraph_benches::data::Sample;
use ndarray::{Array1, Array2};
use serde_json::{Value, json};

use crate::ours::{BUDGET, planning};

const PIXELS: usize = 784;
const CLASSES: usize = 10;

/// The steps whose losses the two sides compare.
pub const CHECKED: usize = 4;

graph! {
    struct Linear<I, O> { weight: f32[O, I], bias: f32[O] }
    struct Net<A, B> { first: Linear<PIXELS, A>, second: Linear<A, B>, last: Linear<B, CLASSES> }

    fn linear<N, I, O>(x: f32[N, I], p: Linear<I, O>) -> f32[N, O] {
        x @ transpose(p.weight) + p.bias
    }

    graph Training<N> {
        dim A, B;
        input x: f32[N, PIXELS];
        input labels: i64[N];
        var net: Net<A, B> = zeros();
        var first_moment: Net<A, B> = zeros();
        var second_moment: Net<A, B> = zeros();
        var steps: f32[] = 0;

        let logits = linear(relu(linear(relu(linear(x, net.first)), net.second)), net.last);
        let log_chance[n, c] = log_softmax[c](logits[n, c]);
        pub let loss = -mean[n](log_chance[n, labels[n]]);

        let t = assign(steps, steps + 1);
        let g = grad(loss, net);
        let m = assign(first_moment, 0.9 * first_moment + 0.1 * g) / (1 - pow(0.9, t));
        let v = assign(second_moment, 0.999 * second_moment + 0.001 * g * g) / (1 - pow(0.999, t));
        pub let update = assign(net, net - 1e-5 * m / (sqrt(v) + 1e-8));
    }
}

pub fn matrix(stream: usize, rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, columns), |(row, column)| {
        f32::sample(stream, row * columns + column)
    })
}

pub fn measure(batch: usize, [a, b]: [usize; 2], config: &Config) -> Result<Value> {
    let graph = Graph::new();
    let model = Training::new_in(&graph, a, b)?;
    let (session, net) = (Session::with_config(&graph, config), &model.net);
    session.set(&net.first.weight, &(matrix(1, a, PIXELS) * 0.1))?;
    session.set(&net.second.weight, &(matrix(2, b, a) * 0.1))?;
    session.set(&net.last.weight, &(matrix(3, CLASSES, b) * 0.1))?;

    let data = |rows: usize| {
        (
            matrix(0, rows, PIXELS),
            Array1::from_shape_fn(rows, |n| (n % CLASSES) as i64),
        )
    };
    let (fetches, (x, labels)) = ((&model.loss, model.update.done()), data(batch));
    let step = || session.run(&fetches, feeds![model.x => &x, model.labels => &labels]);
    let losses = (0..CHECKED)
        .map(|_| Ok(step()?.0))
        .collect::<Result<Vec<f32>>>()?;
    let seconds = best_seconds(BUDGET, step);
    let batches = Vec::from_iter((0..16).map(|extra| data(batch + extra)));
    let plan = |extra: usize| {
        let (x, labels) = &batches[extra];
        session.plan(&fetches, feeds![model.x => x, model.labels => labels])
    };
    Ok(json!({ "seconds": seconds, "numbers": losses, "planning": planning(&plan)? }))
}

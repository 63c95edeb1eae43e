//! A call of the library plans as the same thing does when it is written by hand.

use eingraph::{AnyArray, AnyTensor, DType, Feeds, Fetch, Graph, Plan, Session, graph};
use ndarray::ArrayD;

graph! {
    use eingraph::nn::{self, BatchNorm, Conv2d, Linear};
    use eingraph::optim::{self, Adam, Sgd};

    graph Layers {
        input x: f32[8, 16, 32, 32];
        input labels: i64[8, 16, 32];
        input dense: Linear<f32, 32, 32>;
        input conv: Conv2d<f32, 16, 16, 3>;
        input batch: BatchNorm<f32, 16>;

        let linear = nn::gelu(nn::dropout(nn::linear(x, dense), 1, training = false));
        let h[b, c, i, o] = sum[j](x[b, c, i, j] * dense.weight[o, j]) + dense.bias[o];
        let linear_by_hand = h / 2 * erfc(h * -sqrt(0.5));

        let valid = nn::conv2d(x, conv);
        let valid_by_hand[b, o, i, j] = sum[c, u, v](x[b, c, i + u, j + v] * conv.weight[o, c, u, v]) + conv.bias[o];
        let padded = pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]]);
        let strided = nn::conv2d(x, conv, stride = 2, padding = 1);
        let strided_by_hand[b, o, i, j] =
            sum[c, u, v](padded[b, c, 2 * i + u, 2 * j + v] * conv.weight[o, c, u, v]) + conv.bias[o];

        let pooled = nn::max_pool2d(x, 2);
        let pooled_by_hand[b, c, i, j] = max[u: 2, v: 2](x[b, c, 2 * i + u, 2 * j + v]);

        let (normed, _) = nn::batch_norm(x, batch, training = false);
        let scale = batch.weight / sqrt(batch.running_var + 1e-5);
        let normed_by_hand[b, c, i, j] = (x[b, c, i, j] - batch.running_mean[c]) * scale[c] + batch.bias[c];

        let entropy = nn::cross_entropy(x, labels);
        let logs[b, c, i, j] = log_softmax[j](x[b, c, i, j]);
        let entropy_by_hand = -mean[b, c, i](logs[b, c, i, labels[b, c, i]]);

        let (trained, _) = nn::batch_norm(x, batch, training = true);
        let centre[c] = mean[b, i, j](x[b, c, i, j]);
        let gain[c] = batch.weight[c] / sqrt(mean[b, i, j](square(x[b, c, i, j] - centre[c])) + 1e-5);
        let trained_by_hand[b, c, i, j] = (x[b, c, i, j] - centre[c]) * gain[c] + batch.bias[c];
    }

    graph Attention {
        input q: f32[2, 4, 512, 32];
        input k: f32[2, 4, 512, 32];
        input v: f32[2, 4, 512, 32];
        input few: f32[2, 2, 512, 32];

        let score[b, h, t, s] = q[b, h, t, d] * k[b, h, s, d] / sqrt(32);
        let full = nn::attention(q, k, v);
        let all[b, h, t, s] = softmax[s](score[b, h, t, s]);
        let full_by_hand = all @ v;
        let causal = nn::attention(q, k, v, causal = true);
        let earlier[b, h, t, s] = softmax[s](if s <= t { score[b, h, t, s] } else { -inf });
        let causal_by_hand = earlier @ v;

        let grouped = nn::attention(q, few, few, causal = true);
        let shared[b, g, r, t, s] = q[b, (g, r), t, d] * few[b, g, s, d] / sqrt(32);
        let weights[b, g, r, t, s] = softmax[s](if s <= t { shared[b, g, r, t, s] } else { -inf });
        let grouped_by_hand[b, (g, r), t, d] = weights[b, g, r, t, s] * few[b, g, s, d];
    }

    struct Net { table: nn::Embedding<f32, 512, 128>, head: Linear<f32, 128, 512, false>, #[frozen] fixed: f32[512, 128] }

    graph Steps {
        input ids: i64[64];
        var net: Net = ones();
        var moments: Adam<Net> = zeros();
        var velocity: Sgd<Net> = zeros();
        let g = grad(nn::cross_entropy(nn::linear(nn::embedding(ids, net.table), net.head), ids), net);
        let (lr, decay) = (optim::warmup(moments.step, 10), if rank(net) > 1 { 0.1 } else { 0 });
        pub let adam = assign((net, moments), optim::adam(net, g, moments, lr));
        pub let adamw = assign((net, moments), optim::adamw(net, g, moments, lr, weight_decay = decay));
        pub let sgd = assign((net, velocity), optim::sgd(net, g, velocity, 0.1));
    }
}

fn plan(graph: &Graph, fetches: impl Fetch) -> Plan {
    let operations = graph.operations();
    let inputs = operations.iter().filter(|node| node.kind() == "input");
    let inputs = Vec::from_iter(inputs.filter_map(|input| input.output()));
    let zeros = |input: &AnyTensor| {
        let shape = Vec::from_iter(input.shape().iter().map(|x| x.value().unwrap()));
        match input.dtype() {
            DType::I64 => ArrayD::<i64>::zeros(shape).into(),
            _ => ArrayD::<f32>::zeros(shape).into(),
        }
    };
    let (arrays, mut feeds): (Vec<AnyArray>, _) =
        (inputs.iter().map(zeros).collect(), Feeds::new());
    inputs
        .iter()
        .zip(&arrays)
        .for_each(|(input, array)| feeds.push(input, array));
    Session::new(graph).plan(fetches, feeds).unwrap()
}

/// What each row of the plan does whose type starts with `ty`.
fn work(plan: &Plan, ty: &str) -> Vec<String> {
    let text = plan.to_string();
    let rows = text.lines().filter_map(|row| row.split_once("]  "));
    let rows = rows.filter(|(head, _)| head.contains(&format!("  {ty}")));
    rows.map(|(_, work)| work.trim().to_owned()).collect()
}

/// The plans of `name` and of `name_by_hand`: for the value, and for its gradients by `inputs`.
fn plans(graph: &Graph, name: &str, inputs: &[&str]) -> [[Plan; 2]; 2] {
    let both = [name, &format!("{name}_by_hand")].map(|name| graph.tensor(name).unwrap());
    let gradients = |y: &AnyTensor| {
        let by = |input: &&str| y.vjp(&graph.tensor(input).unwrap(), y).unwrap();
        plan(graph, &Vec::from_iter(inputs.iter().map(by))[..])
    };
    [
        both.each_ref().map(|y| plan(graph, y)),
        both.each_ref().map(gradients),
    ]
}

/// Both have the same steps, flops and bytes, and the value has as many operations in each step.
#[track_caller]
fn assert_free(graph: &Graph, name: &str, inputs: &[&str]) {
    let [forward, backward] = plans(graph, name, inputs);
    for [ours, by_hand] in [&forward, &backward] {
        let totals = |plan: &Plan| (work(plan, "").len(), plan.flops(), plan.peak_bytes());
        assert_eq!(totals(ours), totals(by_hand), "{name}:\n{ours}\n{by_hand}");
    }
    let operations = |plan: &Plan| {
        let regions = work(plan, "")
            .into_iter()
            .filter(|work| !work.starts_with("contract"));
        Vec::from_iter(regions.map(|work| work.split(',').count()))
    };
    let [ours, by_hand] = &forward;
    assert_eq!(
        operations(ours),
        operations(by_hand),
        "{name}:\n{ours}\n{by_hand}"
    );
}

#[test]
fn defaults_and_constant_settings_cost_layers_nothing() {
    let graph = Graph::new();
    Layers::new_in(&graph).unwrap();
    assert_free(&graph, "linear", &["x", "dense.weight"]);
    assert_free(&graph, "valid", &["x", "conv.weight", "conv.bias"]);
    assert_free(&graph, "strided", &["x", "conv.weight"]);
    assert_free(&graph, "pooled", &["x"]);
    assert_free(&graph, "normed", &["x", "batch.weight"]);
    assert_free(&graph, "trained", &["x", "batch.weight"]);
}

#[test]
fn attention_has_no_trace_of_the_masks_and_bias_that_it_is_not_given() {
    let graph = Graph::new();
    Attention::new_in(&graph).unwrap();
    assert_free(&graph, "full", &["q", "k", "v"]);
    assert_free(&graph, "causal", &["q", "k", "v"]);
    assert_free(&graph, "grouped", &["q", "few"]);
}

#[test]
fn ignored_labels_and_weights_add_no_pass_over_the_logits() {
    let graph = Graph::new();
    Layers::new_in(&graph).unwrap();
    for [ours, by_hand] in plans(&graph, "entropy", &["x"]) {
        let passes = |plan| {
            ["f32", "i64", "bool"].map(|ty| work(plan, &format!("{ty}[8, 16, 32, 32")).len())
        };
        assert!(
            passes(&ours) <= passes(&by_hand) && passes(&ours)[1..] == [0, 0],
            "{ours}\n{by_hand}"
        );
    }
}

#[test]
fn an_optimiser_takes_one_pass_for_each_leaf_that_learns() {
    let graph = Graph::new();
    let steps = Steps::new_in(&graph).unwrap();
    for (step, operations) in [(&steps.adam, 13), (&steps.adamw, 14), (&steps.sgd, 2)] {
        let plan = plan(&graph, step.done());
        let mut updates = work(&plan, "f32[512, 128");
        updates.retain(|work| work.contains("sub"));
        let counts = Vec::from_iter(updates.iter().map(|work| work.split(',').count()));
        assert_eq!(counts, [operations; 2], "{plan}");
        // No mark of a fault follows the embedding's gradient.
        assert!(work(&plan, "i64[512").is_empty(), "{plan}");
    }
}

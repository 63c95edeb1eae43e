//! Our side of each case. The pretrained models are those of the examples, word for word.

use std::path::Path;

use eingraph::{AnyTensor, Config, DType, Plan, feeds};
use eingraph_benches::clock::{best_seconds, timed};
use eingraph_benches::{Result, host};
use ndarray::Array2;
use serde_json::{Value, json};

use crate::{kernels, llama, resnet, training};

mod embed {
    include!(concat!(env!("OUT_DIR"), "/embed.rs"));
}

#[allow(dead_code, reason = "the example uses the rest")]
mod generate {
    include!(concat!(env!("OUT_DIR"), "/generate.rs"));
}

/// Seconds of samples in a round.
pub const BUDGET: f64 = 1.0;

/// The tokens that a language model is given, and those that it decodes after the first.
pub const PROMPT: usize = 8;
pub const DECODED: usize = 48;

pub fn measure(case: &str, weights: &Path, side: usize, config: &Config) -> Result<Value> {
    match case {
        "minilm_1x16" => minilm(1, 16, weights, config),
        "minilm_8x128" => minilm(8, 128, weights, config),
        "gpt2" => gpt2(weights, config),
        "llama_prompt" => llama::prompt(weights, config),
        "llama_token" => llama::decoding(weights, config),
        "resnet_1" => resnet::classify(1, weights, config),
        "resnet_16" => resnet::classify(16, weights, config),
        "resnet_step" => resnet::train(8, weights, config),
        "mlp" => training::measure(128, [512, 256], config),
        "mlp_wide" => training::measure(256, [1024, 1024], config),
        _ => Ok(kernels::measure(case, side, config)?.ok_or(format!("no case is called `{case}`"))?),
    }
}

/// The token at a position, as in `torch_models.py`.
pub fn token(position: usize) -> u32 {
    (1000 + position * 7919 % 20_000) as u32
}

fn minilm(batch: usize, length: usize, weights: &Path, config: &Config) -> Result<Value> {
    let model = embed::model::Model::load(weights, config)?;
    let tokens = Vec::from_iter((0..batch * length).map(token));
    let sentences = Vec::from_iter(tokens.chunks(length));
    let numbers = model.embed(&sentences)?.into_flat().to_vec();
    let seconds = best_seconds(BUDGET, || model.embed(&sentences));
    let (net, peak) = (&model.net, host::peak_memory("self"));
    let plan = |extra: usize| {
        let shape = (batch, length + extra);
        let (tokens, mask) = (Array2::<i64>::zeros(shape), Array2::from_elem(shape, true));
        model.session.plan(
            &net.vectors,
            feeds![net.tokens => &tokens, net.mask => &mask],
        )
    };
    Ok(json!({
        "seconds": seconds,
        "numbers": numbers,
        "planning": planning(&plan)?,
        "weights": bytes(&model.session.graph().variables(), "weights"),
        "activations": plan(0)?.peak_bytes(),
        "peak": peak,
    }))
}

fn gpt2(weights: &Path, config: &Config) -> Result<Value> {
    let model = generate::model::Model::load(weights, config)?;
    let first = model.next(0, &Vec::from_iter((0..PROMPT).map(token)))?;
    let decode = || {
        (PROMPT..PROMPT + DECODED).try_fold(vec![first], |mut tokens, start| {
            tokens.push(model.next(start, &tokens[tokens.len() - 1..])?);
            Ok::<_, eingraph::Error>(tokens)
        })
    };
    let (numbers, seconds) = (decode()?, best_seconds(0.0, decode) / DECODED as f64);
    let (net, peak, variables) = (
        &model.net,
        host::peak_memory("self"),
        model.session.graph().variables(),
    );
    let plan = |extra: usize| {
        let (tokens, mask) = (
            Array2::<i64>::zeros((1, 1)),
            Array2::from_elem((1, 64 + extra), true),
        );
        let feeds = feeds![net.tokens => &tokens, net.start => 0, net.mask => &mask];
        model.session.plan(&net.next, feeds)
    };
    Ok(json!({
        "seconds": seconds,
        "numbers": numbers,
        "planning": planning(&plan)?,
        "weights": bytes(&variables, "weights"),
        // The peak of a plan counts the next value of the cache, but not the present one.
        "activations": plan(0)?.peak_bytes() + bytes(&variables, "cache"),
        "peak": peak,
    }))
}

/// The median seconds to plan for shapes that the session has not met: `plan(1)` and on.
pub fn planning(plan: &dyn Fn(usize) -> eingraph::Result<Plan>) -> Result<f64> {
    let mut samples = Vec::new();
    for (outcome, seconds) in (1..=15).map(|extra| timed(|| plan(extra))) {
        outcome?;
        samples.push(seconds);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

/// The size of the variables of a record, which hold `f32` but for counters.
pub fn bytes(variables: &[AnyTensor], record: &str) -> usize {
    let leaves = variables
        .iter()
        .filter(|leaf| leaf.name().starts_with(record));
    let size = |leaf: &AnyTensor| {
        let element = match leaf.dtype() {
            DType::F32 => size_of::<f32>(),
            DType::I64 => size_of::<i64>(),
            other => unreachable!("no model holds {other}"),
        };
        let extents = leaf.shape().into_iter().filter_map(|extent| extent.value());
        element * extents.product::<usize>()
    };
    leaves.map(size).sum()
}

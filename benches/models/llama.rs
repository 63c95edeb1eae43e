//! SmolLM2, by the files of the `llama` example.

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/llama/architecture.rs"]
mod architecture;
#[path = "../../examples/llama/model.rs"]
mod model;
#[path = "../../examples/llama/rope.rs"]
mod rope;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/llama/sampler.rs"]
mod sampler;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/llama/settings.rs"]
mod settings;

use std::path::Path;

use eingraph::{Checkpoint, Config, feeds};
use eingraph_benches::clock::best_seconds;
use eingraph_benches::{Result, host};
use ndarray::Array2;
use serde_json::{Value, json};

use crate::ours::{BUDGET, DECODED, PROMPT, bytes, planning, token};
use architecture::Architecture;
use model::Model;

/// The tokens of the prompt that is timed, and how many of the logits after it are compared.
const LONG_PROMPT: usize = 128;
const CHECKED: usize = 256;

pub fn prompt(weights: &Path, config: &Config) -> Result<Value> {
    let model = load(weights, config)?;
    let tokens = Vec::from_iter((0..LONG_PROMPT).map(token));
    let logits = model.next(0, &tokens)?.to_vec();
    let seconds = best_seconds(BUDGET, || model.next(0, &tokens));
    report(&model, seconds, json!(logits[..CHECKED]), |extra| {
        (LONG_PROMPT - extra, LONG_PROMPT)
    })
}

pub fn decoding(weights: &Path, config: &Config) -> Result<Value> {
    let model = load(weights, config)?;
    let next = |start, tokens: &[u32]| -> Result<u32> {
        let logits = model.next(start, tokens)?.to_vec();
        Ok(sampler::likeliest(&logits).ok_or("a logit is not finite")?)
    };
    let first = next(0, &Vec::from_iter((0..PROMPT).map(token)))?;
    let decode = || -> Result<Vec<u32>> {
        let mut tokens = vec![first];
        for start in PROMPT..PROMPT + DECODED {
            tokens.push(next(start, &tokens[tokens.len() - 1..])?);
        }
        Ok(tokens)
    };
    let (tokens, seconds) = (decode()?, best_seconds(0.0, decode) / DECODED as f64);
    report(&model, seconds, json!(tokens), |extra| (1, 64 + extra))
}

fn load(weights: &Path, config: &Config) -> Result<Model> {
    let architecture = Architecture::read(&weights.with_file_name("config.json"))?;
    Ok(Model::load(
        &architecture,
        Checkpoint::open(weights)?,
        LONG_PROMPT,
        config,
    )?)
}

/// `shape(0)` gives the tokens and the places of the timed run, and `shape(1)` and on others like them.
fn report(
    model: &Model,
    seconds: f64,
    numbers: Value,
    shape: impl Fn(usize) -> (usize, usize),
) -> Result<Value> {
    let Model { net, session } = model;
    let (peak, variables) = (host::peak_memory("self"), session.graph().variables());
    let plan = |extra| {
        let (length, places) = shape(extra);
        let (tokens, mask) = (
            Array2::<i64>::zeros((1, length)),
            Array2::from_elem((1, places), true),
        );
        session.plan(
            &net.logits,
            feeds![net.tokens => &tokens, net.start => 0, net.mask => &mask],
        )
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

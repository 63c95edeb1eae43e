//! Text from any model of the Llama architecture, by default SmolLM2. `--help` says how to run it.

mod architecture;
#[path = "../common/hub.rs"]
mod hub;
mod model;
#[path = "../common/program.rs"]
mod program;
mod rope;
mod sampler;
mod settings;
#[path = "../common/text.rs"]
mod text;
mod tokenizer;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use eingraph::{Checkpoint, Config};
use fastrand::Rng;

use architecture::Architecture;
use model::Model;
use program::Result;
use sampler::Sampler;
use settings::Settings;
use text::{Request, value};

const USAGE: &str = "\
Continues a text with a model of the Llama architecture.

Usage: llama [--json] [--tokens N] [--model NAME_OR_FOLDER] [--temperature T] [--top-p P] [--seed N] [--] PROMPT

  --json           Print the ids of the new tokens as a JSON array, instead of their text.
  --tokens N       The most tokens to add. The default is 50.
  --model M        A name on huggingface.co, or a folder with config.json, tokenizer.json and safetensors
                   files. The default is HuggingFaceTB/SmolLM2-135M-Instruct (270 MB). Downloads stay in
                   the usual cache.
  --temperature T  Draw each token, with the logits divided by T. The default, 0, takes the likeliest.
  --top-p P        Draw from the likeliest tokens that have chance P together, by default at temperature 1.
  --seed N         Equal seeds draw equal tokens. The default is 0.
  -h, --help       Print this text.

The prompt is read as it is, with no chat template. It stops early after a token that ends a text, or when
the model's context is full.";

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn run(request: &Request, mut sampler: Sampler) -> Result<()> {
    if request.prompt.is_empty() {
        return Err("the prompt is empty".into());
    }
    let config = hub::file(&request.model, "config.json")?;
    let architecture = Architecture::read(&config)?;
    let generation = hub::find(&request.model, "generation_config.json")?.unwrap_or(config);
    let ends = Settings::read(&generation)?
        .ids("eos_token_id")?
        .unwrap_or_default();

    let tokenizer = tokenizer::load(&request.model)?;
    let prompt = tokenizer
        .encode(request.prompt.as_str(), true)?
        .get_ids()
        .to_vec();
    if let Some(id) = prompt.iter().find(|&&id| id as usize >= architecture.words) {
        let words = architecture.words;
        return Err(format!("the prompt has token {id}, but the model knows only {words}").into());
    }
    let count = request.count(&prompt, architecture.context)?;

    let weights = Checkpoint::open(weights(&request.model)?)?;
    let capacity = prompt.len() + count;
    let model =
        Model::load(&architecture, weights, capacity, &Config::default()).map_err(without_help)?;
    request.answer(&tokenizer, prompt, count, &ends, |start, tokens| {
        let logits = model.next(start, tokens)?.to_vec();
        Ok(sampler
            .choose(&logits)
            .ok_or("the logits are not finite: are the weights damaged?")?)
    })
}

/// The one file of weights, or else the index of several, with each of them fetched.
fn weights(model: &Path) -> Result<PathBuf> {
    if hub::find(model, "model.safetensors")?.is_none()
        && let Some(index) = hub::find(model, "model.safetensors.index.json")?
    {
        let shards = Settings::read(&index)?
            .table("weight_map")?
            .unwrap_or_default();
        for name in shards.file_names()? {
            hub::file(model, name)?;
        }
        return Ok(index);
    }
    Ok(hub::file(model, "model.safetensors")?)
}

/// The help of a failed load is for a programmer.
fn without_help(error: eingraph::Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.find("\nhelp:").unwrap_or(text.len()));
    text
}

fn parse() -> Result<Option<(Request, Sampler)>> {
    let (mut temperature, mut top_p, mut seed) = (None, None, 0);
    let request = Request::parse(USAGE, MODEL, |option, parser| {
        match option {
            "temperature" => {
                let is_valid = |t: &f64| (0.0..f64::INFINITY).contains(t);
                temperature = Some(value(parser, option, "a number from 0", is_valid)?);
            }
            "top-p" => {
                let is_valid = |p: &f64| (0.0..=1.0).contains(p);
                top_p = Some(value(parser, option, "a number from 0 to 1", is_valid)?);
            }
            "seed" => seed = value(parser, option, "a whole number", |_| true)?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    let sampler = Sampler {
        temperature: temperature.unwrap_or(if top_p.is_some() { 1.0 } else { 0.0 }),
        top_p: top_p.unwrap_or(1.0),
        random: Rng::with_seed(seed),
    };
    Ok(request.map(|request| (request, sampler)))
}

fn main() -> ExitCode {
    program::exit(parse().and_then(|parsed| match parsed {
        Some((request, sampler)) => run(&request, sampler),
        None => Ok(()),
    }))
}

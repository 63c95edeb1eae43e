//! Times the models of the examples and a training step beside PyTorch, and prints Markdown.
//!
//! Each side runs each case in a process of its own, in alternating rounds. `docs/performance.md`
//! gives the method.

mod ours;
mod training;

use std::process::{Command, ExitCode};

use eingraph_benches::page::{duration, figure, table};
use eingraph_benches::{Result, host, page};
use lexopt::prelude::*;
use serde_json::Value;

const USAGE: &str = "\
Usage: cargo bench --bench models -- [OPTIONS]

  --python PATH  a Python with benches/requirements.txt installed [default: python3]
  --only LIST    comma-separated cases [default: all]
  --threads N    threads on each side [default: 2]
  --rounds N     alternating rounds [default: 5]
  --write        put the results in docs/

The first run downloads two models, of 640 MB in all, from huggingface.co.";

/// Each case's name, and what one timed call does. `torch_models.py` and `ours` know them by name.
const CASES: [(&str, &str); 5] = [
    ("minilm_1x16", "MiniLM, 1×16 tokens"),
    ("minilm_8x128", "MiniLM, 8×128 tokens"),
    ("gpt2", "GPT-2, one token"),
    ("mlp", "MLP training step"),
    ("mlp_wide", "wide MLP training step"),
];

/// How far the two sides' numbers may differ.
const TOLERANCE: f64 = 1e-4;

struct Options {
    python: String,
    threads: usize,
    rounds: usize,
}

/// What one process has reported.
#[derive(Clone)]
struct Report(Value);

impl Report {
    fn of(command: &mut Command) -> Result<Self> {
        let last = host::json_lines(command)?.pop();
        Ok(Self(last.ok_or("a side has printed nothing")?))
    }

    fn number(&self, key: &str) -> f64 {
        self.0[key].as_f64().unwrap_or(f64::NAN)
    }

    fn agrees(&self, other: &Self) -> bool {
        let numbers = |report: &Self| {
            Vec::<f64>::from_iter(
                report.0["numbers"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_f64),
            )
        };
        let (ours, theirs) = (numbers(self), numbers(other));
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE;
        !ours.is_empty() && ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close)
    }
}

fn main() -> ExitCode {
    eingraph_benches::exit_with(run)
}

fn run() -> Result<()> {
    let mut options = Options {
        python: "python3".into(),
        threads: 2,
        rounds: 5,
    };
    let (mut only, mut write, mut parser) = (None, false, lexopt::Parser::from_env());
    while let Some(argument) = parser.next()? {
        match argument {
            Long("python") => options.python = parser.value()?.string()?,
            Long("only") => only = Some(parser.value()?.string()?),
            Long("threads") => options.threads = parser.value()?.parse()?,
            Long("rounds") => {
                options.rounds = parser.value()?.parse::<std::num::NonZero<_>>()?.get()
            }
            Long("write") => write = true,
            Long("worker") => {
                let (case, weights) = (parser.value()?.string()?, parser.value()?);
                println!(
                    "{}",
                    ours::measure(&case, weights.as_ref(), options.threads)?
                );
                return Ok(());
            }
            // Cargo passes this to every benchmark.
            Long("bench") => {}
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => return Err(argument.unexpected().into()),
        }
    }
    host::pin_to_cores(options.threads)?;
    let find = |wanted: &str| {
        let case = CASES.into_iter().find(|(name, _)| *name == wanted);
        case.ok_or_else(|| format!("no case is called `{wanted}`").into())
    };
    let cases: Vec<_> = only.map_or(Ok(CASES.into()), |list| {
        list.split(',').map(find).collect::<Result<_>>()
    })?;

    let (mut times, mut memory, mut peers) = (Vec::new(), Vec::new(), String::new());
    for (case, title) in cases {
        let (rounds, cold) = compare(case, &options)?;
        peers = rounds[0][1].0["versions"]
            .as_str()
            .unwrap_or_default()
            .into();
        let best = |side: usize, key: &str| {
            (rounds.iter().map(|round| round[side].number(key))).fold(f64::NAN, f64::min)
        };
        let ratios = rounds
            .iter()
            .map(|[ours, theirs]| theirs.number("seconds") / ours.number("seconds"));
        let [low, high] =
            [f64::min, f64::max].map(|pick| figure(ratios.clone().fold(f64::NAN, pick)));
        times.push(vec![
            title.into(),
            duration(best(0, "seconds")),
            duration(best(1, "seconds")),
            figure(best(1, "seconds") / best(0, "seconds")),
            format!("{low} to {high}"),
            duration(best(0, "planning")),
        ]);
        let [weights, activations, peak] =
            ["weights", "activations", "peak"].map(|key| cold.number(key) / 1e6);
        if (weights + peak).is_finite() {
            let cells = [weights, activations, peak, (peak - activations) / weights].map(figure);
            memory.push([title.into()].into_iter().chain(cells).collect());
        }
    }
    let text = [
        host::describe("models", options.threads, &[peers]) + "\n",
        table(
            &[
                "Case",
                "eingraph",
                "PyTorch",
                "Ratio",
                "In each round",
                "Planning",
            ],
            &times,
        ),
        table(
            &[
                "Case",
                "Weights, MB",
                "Activations, MB",
                "Peak, MB",
                "Peak less activations, over weights",
            ],
            &memory,
        ),
    ]
    .concat();
    print!("{text}");
    if write {
        page::write("models", &text)?;
    }
    Ok(())
}

/// Our report and PyTorch's for each round on a warm heap, and one of ours on a cold heap.
fn compare(case: &str, options: &Options) -> Result<(Vec<[Report; 2]>, Report)> {
    let threads = options.threads.to_string();
    let ours = |theirs: &Report| -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        let weights = theirs.0["weights_file"].as_str().unwrap_or_default();
        command.args(["--threads", &threads, "--worker", case, weights]);
        Ok(command)
    };
    let mut rounds = Vec::new();
    for round in 1..=options.rounds {
        eprintln!("{case}: round {round} of {}", options.rounds);
        let mut python = host::python(&options.python, "torch_models.py");
        python
            .args([case, "--threads", &threads])
            .env("GLIBC_TUNABLES", host::WARM_HEAP);
        let theirs = Report::of(&mut python)?;
        let report = Report::of(ours(&theirs)?.env("GLIBC_TUNABLES", host::WARM_HEAP))?;
        if !report.agrees(&theirs) {
            return Err(format!("{case}: {} against PyTorch's {}", report.0, theirs.0).into());
        }
        rounds.push([report, theirs]);
    }
    let cold = Report::of(ours(&rounds[0][1])?.env_remove("GLIBC_TUNABLES"))?;
    Ok((rounds, cold))
}

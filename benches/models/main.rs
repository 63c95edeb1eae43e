//! Times the models of the examples and a training step beside PyTorch, and prints Markdown.
//!
//! Each side runs each case in a process of its own, in alternating rounds. `docs/performance.md`
//! gives the method.

mod kernels;
mod llama;
mod ours;
mod resnet;
mod training;

use std::process::{Command, ExitCode};

use eingraph::{Config, Gpu};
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
  --device D     `cpu`, or `gpu`, which needs that feature and adds single kernels [default: cpu]
  --torch D      PyTorch's device [default: cpu, or for `gpu` cuda or mps]
  --side N       the side of the single kernels' matrices [default: 4096]
  --write        put the results in docs/

The first run downloads four models, of 960 MB in all, from huggingface.co.";

/// Each case's name, and what one timed call does. `torch_models.py` and `ours` know them by name.
const CASES: [(&str, &str); 10] = [
    ("minilm_1x16", "MiniLM, 1×16 tokens"),
    ("minilm_8x128", "MiniLM, 8×128 tokens"),
    ("gpt2", "GPT-2, one token"),
    ("llama_prompt", "SmolLM2, a prompt of 128 tokens"),
    ("llama_token", "SmolLM2, one token"),
    ("resnet_1", "ResNet-18, one image"),
    ("resnet_16", "ResNet-18, 16 images"),
    ("resnet_step", "ResNet-18 training step"),
    ("mlp", "MLP training step"),
    ("mlp_wide", "wide MLP training step"),
];

const KERNELS: [(&str, &str); 4] = [
    ("product", "square product"),
    ("blend", "`a * b + 0.5 * a`"),
    ("gelu", "GELU"),
    ("softmax", "softmax"),
];

/// How far the two sides' numbers may differ, or ten times that for large ones such as sums.
const TOLERANCE: f64 = 1e-4;

struct Options {
    python: String,
    threads: usize,
    rounds: usize,
    device: String,
    torch: Option<String>,
    side: usize,
}

impl Options {
    /// Ours, with the GPU that it names.
    fn config(&self) -> Result<(Config, Option<Gpu>)> {
        let config = Config::default().threads(self.threads);
        match self.device.as_str() {
            "cpu" => Ok((config, None)),
            "gpu" => {
                let gpu = Gpu::list().into_iter().next();
                let gpu = gpu.ok_or("there is no GPU, or the feature `gpu` is off")?;
                Ok((config.gpu(&gpu), Some(gpu)))
            }
            other => Err(format!("--device takes `cpu` or `gpu`, not `{other}`").into()),
        }
    }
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
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * b.abs().clamp(1.0, 10.0);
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
        device: "cpu".into(),
        torch: None,
        side: 4096,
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
            Long("device") => options.device = parser.value()?.string()?,
            Long("torch") => options.torch = Some(parser.value()?.string()?),
            Long("side") => options.side = parser.value()?.parse::<usize>()?.max(16),
            Long("write") => write = true,
            Long("worker") => {
                let (case, weights) = (parser.value()?.string()?, parser.value()?);
                println!(
                    "{}",
                    ours::measure(&case, weights.as_ref(), options.side, &options.config()?.0)?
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
    let gpu = options.config()?.1;
    if write && gpu.as_ref().is_some_and(Gpu::is_software) {
        return Err("the times of a software driver are not for the docs".into());
    }
    let all = [
        &KERNELS[..if gpu.is_some() { KERNELS.len() } else { 0 }],
        &CASES,
    ]
    .concat();
    let find = |wanted: &str| {
        let case = all.iter().copied().find(|(name, _)| *name == wanted);
        case.ok_or_else(|| format!("no case is called `{wanted}`").into())
    };
    let cases: Vec<_> = only.map_or(Ok(all.clone()), |list| {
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
            Some(best(0, "planning"))
                .filter(|time| time.is_finite())
                .map_or(String::new(), duration),
            rounds[0][0].0["unit"]
                .as_str()
                .map_or(String::new(), |unit| {
                    let rates = rounds.iter().map(|round| round[0].number("rate"));
                    format!("{} {unit}", figure(rates.fold(0.0, f64::max)))
                }),
        ]);
        let [weights, activations, peak] =
            ["weights", "activations", "peak"].map(|key| cold.number(key) / 1e6);
        if (weights + peak).is_finite() && gpu.is_none() {
            let cells = [weights, activations, peak, (peak - activations) / weights].map(figure);
            memory.push([title.into()].into_iter().chain(cells).collect());
        }
    }
    let text = [
        host::describe("models", options.threads, &[peers])
            + &gpu
                .as_ref()
                .map_or(String::new(), |gpu| format!("- GPU: {gpu}\n"))
            + "\n",
        table(
            &[
                "Case",
                if gpu.is_some() {
                    "eingraph, GPU"
                } else {
                    "eingraph"
                },
                "PyTorch",
                "Ratio",
                "In each round",
                "Planning",
                "Our rate",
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
        page::write(if gpu.is_some() { "gpu" } else { "models" }, &text)?;
    }
    Ok(())
}

/// Our report and PyTorch's for each round on a warm heap, and one of ours on a cold heap.
fn compare(case: &str, options: &Options) -> Result<(Vec<[Report; 2]>, Report)> {
    let (threads, side) = (options.threads.to_string(), options.side.to_string());
    let ours = |theirs: &Report| -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        let weights = theirs.0["weights_file"].as_str().unwrap_or_default();
        command.args(["--device", &options.device, "--side", &side]);
        command.args(["--threads", &threads, "--worker", case, weights]);
        Ok(command)
    };
    let mut rounds = Vec::new();
    for round in 1..=options.rounds {
        eprintln!("{case}: round {round} of {}", options.rounds);
        let mut python = host::python(&options.python, "torch_models.py");
        python
            .args([case, "--threads", &threads, "--side", &side])
            .args([
                "--device",
                options.torch.as_ref().unwrap_or(&options.device),
            ])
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

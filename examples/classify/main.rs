//! Classifies images with a ResNet-18 of timm, or fine-tunes it. `--help` says how to run it.
//!
//! The model is in `resnet.rs`.

mod config;
mod decode;
#[path = "../common/device.rs"]
mod device;
#[path = "../common/hub.rs"]
mod hub;
#[path = "../common/program.rs"]
mod program;
mod resnet;
mod transform;
mod tune;

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use eingraph::{Config, Graph, Session, feeds};
use lexopt::{Arg, Parser, ValueExt};
use serde_json::json;

use config::ModelConfig;
use program::Result;
use resnet::Classifier;

const USAGE: &str = "\
Says what images show with a ResNet-18, or fine-tunes one on your own.

Usage: classify [--top N] [--labels FILE] [--json] [--plan] [--] IMAGE...
       classify --tune FOLDER --out FOLDER [--overwrite] [--epochs N] [--batch N] [--rate R] [--seed S]

  --model M      A folder with the config.json and model.safetensors of timm's resnet18, or its name on
                 huggingface.co. The default is timm/resnet18.a1_in1k (47 MB), which stays in the usual cache.
  --device D     `gpu` needs the feature of that name, and `cluster` needs `mpi`. The default is `cpu`.
  -h, --help     Print this text.

  --top N        How many classes to print for each image. The default is 5.
  --labels FILE  The names of the classes, one on each line. The default model comes with none, so its
                 classes are shown by their numbers in ImageNet-1k, from 0.
  --json         Print an array with the `file` of each image, and its `classes` or an `error`.
  --plan         Print the plan for the first image, and stop.

  --tune FOLDER  Train on these images, with a subfolder for each class. A fifth of each is held out.
  --out FOLDER   Where to write the new model, which --model and timm both read.
  --overwrite    Replace a model that is there.
  --epochs N     Passes over the images. The default is 10.
  --batch N      Images in a step. The default is 16.
  --rate R       The peak learning rate, and a tenth of the new head's. The default is 0.001.
  --seed S       Chooses the new head, the held-out images and the batches. The default is 0.

Images are JPEG, PNG, WebP, GIF or BMP. The last line of --tune is `accuracy A`, on the held-out images.";

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let mut config = ModelConfig::read(&hub::file(&options.model, CONFIG)?)?;
    if let Some(file) = &options.labels {
        config.read_labels(file)?;
    }
    let weights = hub::file(&options.model, WEIGHTS)?;
    match &options.tuning {
        Some(tuning) => tune::run(tuning, &config, &weights, &options.device, out),
        None => classify(options, &config, &weights, out),
    }
}

fn classify(
    options: &Options,
    config: &ModelConfig,
    weights: &Path,
    out: &mut impl Write,
) -> Result<()> {
    let graph = Graph::new();
    let model = Classifier::new_in(&graph, config.num_classes)?;
    let session = Session::with_config(&graph, &options.device);
    session.load_record(weights, &model.net)?;

    let (mut reports, mut failures) = (Vec::new(), 0);
    for path in &options.images {
        let file = path.to_string_lossy();
        let crop = match decode::open(path) {
            Ok(image) => config.transform.crop(&image),
            Err(error) => {
                writeln!(io::stderr(), "error: {error}").ok();
                reports.push(json!({ "file": file, "error": error.to_string() }));
                failures += 1;
                continue;
            }
        };
        let images = config.transform.batch([&crop].into_iter());
        let feeds = feeds![model.images => &images];
        if options.plan {
            return Ok(writeln!(out, "{}", session.plan(&model.chances, feeds)?)?);
        }
        let mut best = Vec::from_iter((0..).zip(session.run(&model.chances, feeds)?));
        best.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        best.truncate(options.top);

        if options.json {
            let entry = |(class, chance)| json!({ "class": class, "label": config.label(class), "chance": chance });
            reports.push(
                json!({ "file": file, "classes": Vec::from_iter(best.into_iter().map(entry)) }),
            );
        } else {
            writeln!(out, "{}", shown(path))?;
            for (class, chance) in best {
                let label = config.label(class).map_or(format!("class {class}"), shown);
                writeln!(out, "{:7.2}%  {label}", 100.0 * chance)?;
            }
        }
    }
    if options.json {
        writeln!(out, "{}", json!(reports))?;
    }
    match failures {
        0 => Ok(()),
        _ => Err(format!(
            "{failures} of {} images could not be read",
            options.images.len()
        )
        .into()),
    }
}

/// A path or a name on one line, and with nothing in it that a terminal would obey.
fn shown(name: &(impl AsRef<Path> + ?Sized)) -> String {
    name.as_ref()
        .to_string_lossy()
        .replace(char::is_control, " ")
}

struct Options {
    model: PathBuf,
    device: Config,
    images: Vec<PathBuf>,
    top: usize,
    labels: Option<PathBuf>,
    json: bool,
    plan: bool,
    tuning: Option<tune::Options>,
}

/// `None` asks for help.
fn parse(mut parser: Parser) -> Result<Option<Options>> {
    let mut options = Options {
        model: "timm/resnet18.a1_in1k".into(),
        device: Config::default(),
        images: Vec::new(),
        top: 5,
        labels: None,
        json: false,
        plan: false,
        tuning: None,
    };
    let mut tuning = tune::Options {
        images: PathBuf::new(),
        out: PathBuf::new(),
        overwrite: false,
        epochs: 10,
        batch: 16,
        rate: 1e-3,
        seed: 0,
    };
    let mut given = Vec::new();
    while let Some(argument) = parser.next()? {
        if let Arg::Long(name) = argument {
            given.push(name.to_owned());
        }
        match argument {
            Arg::Value(image) => options.images.push(image.into()),
            Arg::Long("model") => options.model = parser.value()?.into(),
            Arg::Long("device") => options.device = device::config(&parser.value()?.string()?)?,
            Arg::Long("top") => options.top = number(&mut parser, "--top", 1..=1_000_000)?,
            Arg::Long("labels") => options.labels = Some(parser.value()?.into()),
            Arg::Long("json") => options.json = true,
            Arg::Long("plan") => options.plan = true,
            Arg::Long("tune") => tuning.images = parser.value()?.into(),
            Arg::Long("out") => tuning.out = parser.value()?.into(),
            Arg::Long("overwrite") => tuning.overwrite = true,
            Arg::Long("epochs") => tuning.epochs = number(&mut parser, "--epochs", 1..=100_000)?,
            Arg::Long("batch") => tuning.batch = number(&mut parser, "--batch", 2..=4096)?,
            Arg::Long("rate") => tuning.rate = number(&mut parser, "--rate", 0.0..=1.0)?,
            Arg::Long("seed") => tuning.seed = number(&mut parser, "--seed", 0..=i64::MAX)?,
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }

    let any_of = |names: &[&str]| given.iter().find(|name| names.contains(&name.as_str()));
    if any_of(&["tune"]).is_none() {
        if let Some(name) = any_of(&["out", "overwrite", "epochs", "batch", "rate", "seed"]) {
            return Err(format!("--{name} needs --tune").into());
        } else if options.images.is_empty() {
            return Err(format!("no image is given\n\n{USAGE}").into());
        }
    } else if let Some(name) = any_of(&["top", "labels", "json", "plan"]) {
        return Err(format!("--{name} does not go with --tune").into());
    } else if let Some(image) = options.images.first() {
        return Err(format!(
            "--tune takes one folder, but `{}` is given too",
            shown(image)
        )
        .into());
    } else if tuning.out.as_os_str().is_empty() {
        return Err("--tune needs --out, a folder for the new model".into());
    } else {
        options.tuning = Some(tuning);
    }
    Ok(Some(options))
}

fn number<T: Display + FromStr + PartialOrd>(
    parser: &mut Parser,
    option: &str,
    range: RangeInclusive<T>,
) -> Result<T> {
    let (text, low, high) = (parser.value()?.string()?, range.start(), range.end());
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or(format!("{option} takes a number from {low} to {high}, not `{text}`").into())
}

fn main() -> ExitCode {
    program::exit(parse(Parser::from_env()).and_then(|options| match options {
        Some(options) => run(&options, &mut io::stdout()),
        None => Ok(writeln!(io::stdout(), "{USAGE}")?),
    }))
}

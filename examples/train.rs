//! Trains a small convolutional network with Adam, to tell apart shapes that it draws itself.
//!
//! All state is in the session's variables, and each batch is a function of the seed and the step.
//! So a run that resumes from a checkpoint gives the same bits. `--help` says how to run it.

#[path = "common/device.rs"]
mod device;
#[path = "common/program.rs"]
mod program;

use std::f32::consts::{PI, TAU};
use std::fs;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use eingraph::{Config, Graph, Session, feeds, graph};
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};
use lexopt::{Arg, Parser, ValueExt};
use ndarray::{Array1, Array3, ArrayView1, ArrayViewMut2, s};

use program::Result;

const SIDE: usize = 24;
const CLASSES: usize = 5;
const BATCH: usize = 64;
const HELD_OUT: usize = 1000;
const MAX_STEPS: usize = 100_000;
const STEPS_PER_CHECKPOINT: usize = 100;

graph! {
    use eingraph::nn;
    use eingraph::optim::{self, Adam};

    struct Conv<I, O> { weight: f32[3, 3, I, O], bias: f32[O] }
    struct Dense<I, O> { weight: f32[I, O], bias: f32[O] }
    struct Net { first: Conv<1, 16>, second: Conv<16, 32>, third: Conv<32, 64>, head: Dense<64, CLASSES> }

    /// A 3×3 convolution with a stride of 2. Its channels come last, which on images this small is over twice as
    /// fast as the layout of `nn::conv2d`.
    fn conv<B, S, I, O>(x: f32[B, S, S, I], p: Conv<I, O>) -> f32[B, (S + 1) / 2, (S + 1) / 2, O] {
        let padded = pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]);
        let y[n, i, j, o] = padded[n, 2 * i + u, 2 * j + v, c] * p.weight[u, v, c, o];
        relu(y + p.bias)
    }

    fn classify<B>(images: f32[B, SIDE, SIDE], net: Net) -> f32[B, CLASSES] {
        let x = reshape(images, [B, SIDE, SIDE, 1]);
        let h = conv(conv(conv(x, net.first), net.second), net.third);
        let features[n, c] = mean[i, j](h[n, i, j, c]);
        features @ net.head.weight + net.head.bias
    }

    graph Training<B> {
        input images: f32[B, SIDE, SIDE];
        input labels: i64[B];
        var seed: i64[];
        var net: Net = 0.1 * normal(seed);
        var first_moment: Net = zeros();
        var second_moment: Net = zeros();
        var steps: i64[] = 0;
        var losses: f32[MAX_STEPS] = zeros();

        let logits = classify(images, net);
        pub let loss = nn::cross_entropy(logits, labels);
        pub let accuracy = mean[n]((argmax[c](logits[n, c]) == labels[n]) as f32);

        let adam = Adam { exp_avg: first_moment, exp_avg_sq: second_moment, step: steps };
        let lr = 0.01 / sqrt(1 + (steps + 1) as f32 / 100);
        let (next, adam) = optim::adam(net, grad(loss, net), adam, lr);
        let mut curve = losses;
        curve[steps[]] = loss;
        pub let step = assign(
            (net, first_moment, second_moment, steps, losses),
            (next, adam.exp_avg, adam.exp_avg_sq, adam.step, curve),
        );
    }
}

const USAGE: &str = "\
Trains a small convolutional network to tell apart rings, triangles, squares, crosses and stars.

Usage: train [--steps N] [--seed S] [--out FOLDER] [--resume] [--device cpu|gpu|cluster] [--plan]

  --steps N     Train until N steps are done, those before a resume included. The default is 1000.
  --seed S      Chooses the first weights and the images. The default is 0, or the checkpoint's.
  --out FOLDER  Where to write checkpoint.safetensors and loss.svg, every 100 steps and at the end.
                The default is eingraph-train in the system's temporary folder.
  --resume      Go on from the checkpoint there, instead of replacing it.
  --device D    With `cluster`, the ranks of an MPI job share each batch. That needs the feature `mpi`,
                and `gpu` needs its own. The default is `cpu`.
  --plan        Print the plan of a step, and stop.
  -h, --help    Print this text.

The last line is `accuracy A`: the share of 1000 held-out images that it gets right.";

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let graph = Graph::new();
    let model = Training::new_in(&graph)?;
    let session = Session::with_config(&graph, &options.config);

    let folder = &options.folder;
    let (checkpoint, curve) = (
        folder.join("checkpoint.safetensors"),
        folder.join("loss.svg"),
    );
    match options.resume {
        true => session.load(&checkpoint)?,
        false => session.set(&model.seed, options.seed.unwrap_or(0))?,
    }
    let (seed, done) = session.get((&model.seed, &model.steps))?;
    if let Some(given) = options.seed.filter(|&given| given != seed) {
        return Err(format!("--seed is {given}, but the checkpoint's is {seed}").into());
    }
    let (mut done, steps) = (done as usize, options.steps);
    if done > steps {
        return Err(format!("--steps is {steps}, but the checkpoint has done {done}").into());
    }
    fs::create_dir_all(folder).map_err(|e| format!("cannot make `{}`: {e}", folder.display()))?;

    let style = ProgressStyle::with_template("training {wide_bar} {pos}/{len}, loss {msg}")?;
    let bar = ProgressBar::new(steps as u64).with_style(style);
    let held_out = batch(seed, 0, HELD_OUT);
    let (fetches, (images, labels)) = ((&model.loss, model.step.done()), batch(seed, 1, BATCH));
    let plan = session.plan(
        &fetches,
        feeds![model.images => &images, model.labels => &labels],
    )?;
    if options.plan {
        return Ok(writeln!(out, "{plan}")?);
    } else if plan.workers() > 1 {
        let (workers, bytes) = (plan.workers(), plan.bytes_sent());
        writeln!(
            out,
            "{workers} workers share each step, and send {bytes} bytes"
        )
        .ok();
    }
    let accuracy = loop {
        let stop = steps.min((done + 1).next_multiple_of(STEPS_PER_CHECKPOINT));
        for step in done + 1..=stop {
            let (images, labels) = batch(seed, step, BATCH);
            let feeds = feeds![model.images => &images, model.labels => &labels];
            let (loss, ()) = session.run(&fetches, feeds)?;
            bar.set_message(format!("{loss:.3}"));
            bar.set_position(step as u64);
        }
        done = stop;

        session.save(&checkpoint)?;
        let svg = chart(session.get(&model.losses)?.slice(s![..done]));
        fs::write(&curve, svg).map_err(|e| format!("cannot write `{}`: {e}", curve.display()))?;

        // Fetching no assign changes no variable.
        let feeds = feeds![model.images => &held_out.0, model.labels => &held_out.1];
        let (loss, accuracy) = session.run((&model.loss, &model.accuracy), feeds)?;
        let report = format!("held-out loss {loss:.3}, {:.1}% right", 100.0 * accuracy);
        // The training goes on even if no one reads this.
        bar.suspend(|| writeln!(out, "step {done:4}: {report}").ok());
        if done == steps {
            break accuracy;
        }
    };
    bar.finish_and_clear();
    writeln!(
        out,
        "wrote {}\nwrote {}",
        checkpoint.display(),
        curve.display()
    )?;
    Ok(writeln!(out, "accuracy {accuracy:.3}")?)
}

/// The images and labels of a step. Steps count from 1, so those of step 0 are never trained on.
fn batch(seed: i64, step: usize, size: usize) -> (Array3<f32>, Array1<i64>) {
    let mut rng = Rng::with_seed(Rng::with_seed(seed as u64).u64(..) ^ step as u64);
    let labels = Array1::from_shape_simple_fn(size, || rng.i64(0..CLASSES as i64));
    let mut images = Array3::zeros((size, SIDE, SIDE));
    for (image, &label) in images.outer_iter_mut().zip(&labels) {
        draw(image, label, &mut rng);
    }
    (images, labels)
}

/// The outline of a shape at a random place, size and angle, under noise.
fn draw(mut image: ArrayViewMut2<'_, f32>, label: i64, rng: &mut Rng) {
    let mut between = |low: f32, high: f32| low + (high - low) * rng.f32();
    let (size, turn) = (between(6.0, 9.0), between(0.0, TAU));
    let [x, y] = [(); 2].map(|()| between(size, SIDE as f32 - 1.0 - size));
    for ((row, column), pixel) in image.indexed_iter_mut() {
        let (dx, dy) = (column as f32 - x, row as f32 - y);
        let (radius, angle) = (dx.hypot(dy), dy.atan2(dx) + turn);
        // The angle from the nearest of some evenly spread directions.
        let off = |count: f32| angle.rem_euclid(TAU / count) - PI / count;
        let polygon = |sides: f32| radius * off(sides).cos() - size * (PI / sides).cos();
        let spokes = |count: f32| (radius * off(count).sin().abs()).max(radius - size);
        let distance = match label {
            0 => radius - size,
            1 => polygon(3.0),
            2 => polygon(4.0),
            3 => spokes(4.0),
            _ => spokes(5.0),
        };
        *pixel = (1.0 - distance.abs() / 1.5).max(0.0) + between(-0.3, 0.3);
    }
}

/// The loss at each step, as SVG.
fn chart(losses: ArrayView1<'_, f32>) -> String {
    let (steps, top) = (
        losses.len(),
        losses.fold(1.0, |top, loss| loss.max(top)).ceil(),
    );
    let x = |step: usize| 60.0 + 550.0 * step as f32 / steps as f32;
    let y = |loss: f32| 320.0 - 280.0 * loss / top;
    let mut marks = String::new();
    for quarter in 0..=4 {
        let (step, loss) = (steps * quarter / 4, top * quarter as f32 / 4.0);
        let (x, y) = (x(step), y(loss));
        marks += &format!(
            r#"<path d="M60 {y}h550" stroke="gainsboro"/><text x="36" y="{y}" dy="4">{loss:.2}</text>
<text x="{x}" y="340">{step}</text>
"#
        );
    }
    let point = |(step, &loss)| format!("{:.2},{:.1} ", x(step), y(loss));
    let points: String = (1..).zip(losses).map(point).collect();
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 360" font-family="sans-serif" font-size="12" text-anchor="middle">
<rect width="640" height="360" fill="white"/>
<text x="335" y="24" font-size="14">Training loss at each step</text>
{marks}<polyline fill="none" stroke="steelblue" points="{points}"/>
</svg>
"#
    )
}

struct Options {
    steps: usize,
    seed: Option<i64>,
    folder: PathBuf,
    resume: bool,
    config: Config,
    plan: bool,
}

/// `None` asks for help.
fn parse(mut parser: Parser) -> Result<Option<Options>> {
    let mut options = Options {
        steps: 1000,
        seed: None,
        folder: std::env::temp_dir().join("eingraph-train"),
        resume: false,
        config: Config::default(),
        plan: false,
    };
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("steps") => options.steps = number(&mut parser, "--steps", 1..=MAX_STEPS)?,
            Arg::Long("seed") => {
                options.seed = Some(number(&mut parser, "--seed", 0..=isize::MAX as usize)? as i64);
            }
            Arg::Long("out") => options.folder = parser.value()?.into(),
            Arg::Long("device") => options.config = device::config(&parser.value()?.string()?)?,
            Arg::Long("plan") => options.plan = true,
            Arg::Long("resume") => options.resume = true,
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    Ok(Some(options))
}

fn number(parser: &mut Parser, option: &str, range: RangeInclusive<usize>) -> Result<usize> {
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

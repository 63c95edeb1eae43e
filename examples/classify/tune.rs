//! Fine-tuning on a folder with a subfolder of images for each class.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use eingraph::{Checkpoint, Config, Graph, Session, feeds, write_record};
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};
use ndarray::{Array1, Array3};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::config::ModelConfig;
use crate::program::Result;
use crate::resnet::Tuning;
use crate::transform::Transform;
use crate::{CONFIG, WEIGHTS, decode, shown};

/// Each batch moves a running statistic a tenth of the way, so this many leave 0.5% of the pretrained one. A shorter
/// training makes up the number with batches that it does not learn from.
const MIN_BATCHES: usize = 50;

#[derive(Debug)]
pub struct Options {
    pub images: PathBuf,
    pub out: PathBuf,
    pub overwrite: bool,
    pub epochs: usize,
    pub batch: usize,
    pub rate: f64,
    pub seed: i64,
}

struct Sample {
    crop: Array3<u8>,
    label: i64,
}

#[derive(Default)]
struct Data {
    classes: Vec<String>,
    training: Vec<Sample>,
    held_out: Vec<Sample>,
}

pub fn run(
    options: &Options,
    config: &ModelConfig,
    weights: &Path,
    device: &Config,
    out: &mut impl Write,
) -> Result<()> {
    check_free(options)?;
    let mut rng = Rng::with_seed(options.seed as u64);
    let mut data = Data::read(&options.images, &config.transform, &mut rng)?;
    let (classes, count, held_out) = (data.classes.len(), data.training.len(), data.held_out.len());
    // The training goes on even if no one reads its reports.
    writeln!(
        out,
        "{classes} classes, {count} images to train on, and {held_out} held out"
    )
    .ok();

    let graph = Graph::new();
    let model = Tuning::new_in(&graph, classes)?;
    let session = Session::with_config(&graph, device);
    session.load_record(
        Checkpoint::open(weights)?.ignore(["fc"]),
        &model.net.backbone,
    )?;
    // Batches are all full: a small last one would give the batch norms poor statistics.
    let size = options.batch.min(count);
    let steps = options.epochs * (count / size);
    session.set(&model.seed, options.seed)?;
    session.set(&model.steps, steps as i64)?;
    session.set(&model.peak_rate, options.rate)?;

    // A folder that takes no file should fail now, and not after the training.
    let cannot_write = |error| format!("cannot write to `{}`: {error}", shown(&options.out));
    let probe = fs::create_dir_all(&options.out).and_then(|()| tempfile::tempfile_in(&options.out));
    drop(probe.map_err(cannot_write)?);

    let batch = |samples: &[Sample]| {
        let images = (config.transform).batch(samples.iter().map(|sample| &sample.crop));
        (
            images,
            Array1::from_iter(samples.iter().map(|sample| sample.label)),
        )
    };
    let style = ProgressStyle::with_template("training {wide_bar} {pos}/{len}")?;
    let bar = ProgressBar::new(steps.max(MIN_BATCHES) as u64).with_style(style);
    let mut accuracy = 0.0;
    for epoch in 1..=options.epochs {
        rng.shuffle(&mut data.training);
        let (mut loss, mut right) = (0.0_f32, 0);
        for (images, labels) in data.training.chunks_exact(size).map(batch) {
            let feeds = feeds![model.images => &images, model.labels => &labels];
            let (batch_loss, ()) = session.run((&model.loss, model.step.done()), feeds)?;
            loss += batch_loss / (count / size) as f32;
            if !loss.is_finite() {
                return Err(
                    format!("the loss is {loss} in epoch {epoch}; try a lower --rate").into(),
                );
            }
            bar.inc(1);
        }
        if epoch == options.epochs {
            let batches = data.training.chunks_exact(size).cycle();
            for (images, _) in batches.take(MIN_BATCHES.saturating_sub(steps)).map(batch) {
                session.run(model.observe.done(), feeds![model.images => &images])?;
                bar.inc(1);
            }
        }
        for (images, labels) in data.held_out.chunks(size).map(batch) {
            let feeds = feeds![model.images => &images, model.labels => &labels];
            right += session.run(&model.right, feeds)?;
        }
        accuracy = right as f64 / held_out as f64;
        let report =
            format!("training loss {loss:.4}, {right} of {held_out} held-out images right");
        bar.suspend(|| writeln!(out, "epoch {epoch:3}: {report}").ok());
    }
    bar.finish_and_clear();

    // Both files are whole before either takes its place, and a failure after that keeps them.
    let staged = tempfile::Builder::new()
        .prefix("tuned-")
        .tempdir_in(&options.out);
    let staged = staged.map_err(cannot_write)?;
    write_record(staged.path().join(WEIGHTS), &session.get(&model.net)?)?;
    let text = format!("{:#}\n", config.with_classes(&data.classes));
    fs::write(staged.path().join(CONFIG), text).map_err(cannot_write)?;
    if let Err(error) = publish(staged.path(), options) {
        return Err(format!("{error}\nthe new files are in `{}`", shown(&staged.keep())).into());
    }
    Ok(writeln!(
        out,
        "wrote {}\naccuracy {accuracy:.3}",
        shown(&options.out)
    )?)
}

fn check_free(options: &Options) -> Result<()> {
    for path in [WEIGHTS, CONFIG].map(|file| options.out.join(file)) {
        if !options.overwrite && path.symlink_metadata().is_ok() {
            return Err(format!(
                "`{}` exists; choose another --out, or add --overwrite",
                shown(&path)
            )
            .into());
        }
    }
    Ok(())
}

fn publish(staged: &Path, options: &Options) -> Result<()> {
    check_free(options)?;
    for file in [WEIGHTS, CONFIG] {
        let path = options.out.join(file);
        fs::rename(staged.join(file), &path)
            .map_err(|error| format!("cannot write `{}`: {error}", shown(&path)))?;
    }
    Ok(())
}

impl Data {
    /// Holds out about a fifth of each class, and at least one image.
    fn read(folder: &Path, transform: &Transform, rng: &mut Rng) -> Result<Self> {
        let entries = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut subfolders: Vec<PathBuf> =
            entries.map_err(|error| format!("cannot read `{}`: {error}", shown(folder)))?;
        subfolders.sort();

        let mut data = Self::default();
        for subfolder in subfolders {
            let name = subfolder.file_name().unwrap_or_default();
            if is_hidden(name) {
                continue;
            } else if !subfolder.is_dir() {
                warn(format!("`{}` is in no subfolder", shown(&subfolder)));
                continue;
            }
            let mut crops = crops(&subfolder, transform)?;
            match crops.len() {
                0 => warn(format!("`{}` holds no image", shown(&subfolder))),
                1 => {
                    return Err(format!(
                        "`{}` holds one image, and a class needs two",
                        shown(&subfolder)
                    )
                    .into());
                }
                count => {
                    rng.shuffle(&mut crops);
                    let label = data.classes.len() as i64;
                    let mut samples = crops.into_iter().map(|crop| Sample { crop, label });
                    data.held_out
                        .extend(samples.by_ref().take((count / 5).max(1)));
                    data.training.extend(samples);
                    data.classes.push(name.to_string_lossy().into_owned());
                }
            }
        }
        let (found, folder) = (data.classes.len(), shown(folder));
        if found < 2 {
            return Err(format!("`{folder}` needs a subfolder of images for each of two or more classes, and has {found}").into());
        }
        Ok(data)
    }
}

/// The images at any depth under a folder, in the order of their names.
fn crops(folder: &Path, transform: &Transform) -> Result<Vec<Array3<u8>>> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let entries = (walk.into_iter()).filter_entry(|entry| !is_hidden(entry.file_name()));
    let files = entries.filter_map(|entry| entry.map_err(warn).ok());
    let files = Vec::from_iter(files.filter(|entry| entry.file_type().is_file()));

    let style = ProgressStyle::with_template("reading {msg} {wide_bar} {pos}/{len}")?;
    let bar = ProgressBar::new(files.len() as u64).with_style(style);
    bar.set_message(shown(folder));
    let crop = |file: &walkdir::DirEntry| {
        bar.inc(1);
        Ok(transform.crop(&decode::open(file.path())?))
    };
    let crops: Vec<Result<_>> = files.par_iter().map(crop).collect();
    bar.finish_and_clear();
    Ok((crops.into_iter())
        .filter_map(|crop| crop.map_err(warn).ok())
        .collect())
}

/// What systems and archivers leave among a user's files.
fn is_hidden(name: &OsStr) -> bool {
    let known = ["__MACOSX", "Thumbs.db", "desktop.ini"];
    name.as_encoded_bytes().starts_with(b".") || known.iter().any(|known| name == *known)
}

fn warn(reason: impl std::fmt::Display) {
    writeln!(io::stderr(), "skipped: {reason}").ok();
}

//! The files of a pretrained model, from a folder or from the Hugging Face Hub.

use std::path::{Path, PathBuf};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFResult, split_id};
use indicatif::{ProgressBar, ProgressStyle};

const HELP: &str = "help: --model takes a folder with the files, or a name on huggingface.co";

/// The path of a file of `model`, which is a folder or else a name such as `openai-community/gpt2`.
pub fn file(model: &Path, name: &str) -> Result<PathBuf, String> {
    let missing = || format!("cannot find {name} in `{}`\n{HELP}", model.display());
    find(model, name)?.ok_or_else(missing)
}

/// [`file`], for one that a model may lack.
pub fn find(model: &Path, name: &str) -> Result<Option<PathBuf>, String> {
    if model.is_dir() {
        return Ok(Some(model.join(name)).filter(|path| path.exists()));
    }
    let Some(id) = model.to_str().filter(|id| is_hub_name(id)) else {
        return Err(format!("`{}` is no folder\n{HELP}", model.display()));
    };
    match fetch(id, name) {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. }) => Ok(None),
        Err(error) => Err(format!("cannot download {name} of {id}: {error}\n{HELP}")),
    }
}

fn is_hub_name(id: &str) -> bool {
    id.splitn(2, '/').all(|part| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && (part.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    })
}

/// Uses the network only for what the Hub's cache does not know.
fn fetch(id: &str, name: &str) -> HFResult<PathBuf> {
    let (owner, model) = split_id(id);
    let repository = HFClientSync::new()?.model(owner, model);
    let request = || repository.download_file().filename(name);
    match request().local_files_only(true).send() {
        Err(HFError::LocalEntryNotFound { .. }) => {}
        known => return known,
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    bar.set_message(format!("downloading {name}"));
    let path = request().progress(Download(bar.clone())).send();
    bar.finish_and_clear();
    path
}

struct Download(ProgressBar);

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.0.set_length(*total_bytes);
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                (self.0).set_position(files.iter().map(|file| file.bytes_completed).sum());
            }
            _ => {}
        }
    }
}

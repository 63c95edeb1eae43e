//! Arrays and variables on disk. Each format converts at the edge, and its types stay in its file.

mod atomic;
#[cfg(feature = "safetensors")]
mod checkpoint;
mod encoding;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npy_header;
#[cfg(feature = "npy")]
mod npz;
mod temporary;

use std::io;
use std::path::Path;

use atomic::write_atomically;
#[cfg(feature = "safetensors")]
pub use checkpoint::{Checkpoint, IntoCheckpoint, read_record, write_record};
#[cfg(feature = "npy")]
pub use npy::{read_npy, write_npy};
#[cfg(feature = "npy")]
pub use npz::{Npz, read_npz, write_npz, write_npz_compressed};

use crate::error::Error;
use crate::graph::printable;

impl Error {
    fn reading(path: &Path, error: &io::Error) -> Self {
        Self::file("read", path, error)
    }

    fn writing(path: &Path, error: &io::Error) -> Self {
        Self::file("write", path, error)
    }

    /// An error of ours that has passed through `Read` or `Write` comes out as it went in.
    fn file(action: &'static str, path: &Path, error: &io::Error) -> Self {
        let ours = error.get_ref().and_then(|inner| inner.downcast_ref());
        ours.cloned().unwrap_or_else(|| Self::File {
            action,
            path: path.into(),
            kind: error.kind(),
            reason: error.to_string(),
        })
    }
}

/// A file's contents break its format, or would.
fn malformed(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

/// Says which of a file's arrays an error is about.
fn at_key(key: &str, error: io::Error) -> io::Error {
    match error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
        true => error,
        false => io::Error::new(error.kind(), format!("at `{}`, {error}", printable(key))),
    }
}

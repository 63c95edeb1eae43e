//! Arrays and variables on disk. Each format converts at the edge, and its types stay in its file.

mod atomic;
#[cfg(feature = "safetensors")]
mod checkpoint;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod encoding;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npy_header;
#[cfg(feature = "safetensors")]
mod record;
#[cfg(feature = "safetensors")]
mod safetensors;

use std::io;
use std::path::Path;

pub(crate) use atomic::write_atomically;
#[cfg(feature = "npy")]
pub use npy::{read_npy, write_npy};
#[cfg(feature = "safetensors")]
pub use record::{read_record, write_record};

use crate::error::Error;

impl Error {
    pub(crate) fn reading(path: &Path, error: &io::Error) -> Self {
        Self::file("read", path, error)
    }

    pub(crate) fn writing(path: &Path, error: &io::Error) -> Self {
        Self::file("write", path, error)
    }

    fn file(action: &'static str, path: &Path, error: &io::Error) -> Self {
        Self::File {
            action,
            path: path.into(),
            kind: error.kind(),
            reason: error.to_string(),
        }
    }
}

/// A file's contents break its format.
pub(crate) fn malformed(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

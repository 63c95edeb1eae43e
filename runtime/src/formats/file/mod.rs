//! What the formats of arrays share: elements as bytes, replacing a file, and errors.

mod atomic;
pub(super) mod encoding;
mod temporary;

use std::io;
use std::path::Path;

pub(super) use self::atomic::write_atomically;
use crate::error::Error;
use crate::graph::printable;

impl Error {
    pub(super) fn reading(path: &Path, error: &io::Error) -> Self {
        Self::file("read", path, error)
    }

    pub(super) fn writing(path: &Path, error: &io::Error) -> Self {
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
pub(super) fn malformed(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

/// Says which of a file's arrays an error is about.
pub(super) fn at_key(key: &str, error: io::Error) -> io::Error {
    match error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
        true => error,
        false => io::Error::new(error.kind(), format!("at `{}`, {error}", printable(key))),
    }
}

//! One file of a checkpoint, in either format. Most checkpoints are one shard.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::file::{self, Safetensors};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Item, Stored, WriteElements};
use crate::formats::file::malformed;
#[cfg(feature = "npy")]
use crate::formats::npz::{self, Npz};
use crate::session::history::{Stamp, Ties};

#[cfg(not(feature = "npy"))]
const NEEDS_NPY: &str = "a .npz file needs eingraph's feature `npy`";

pub(super) const IS_INDEX: &str =
    "that names the index of a sharded checkpoint, and a save writes one `.safetensors` file";

pub(super) struct Shard {
    path: PathBuf,
    /// The path without links, as it was on opening.
    pub(super) identity: PathBuf,
    pub(super) stamp: Stamp,
    format: Format,
}

enum Format {
    Safetensors(Safetensors),
    #[cfg(feature = "npy")]
    Npz(Npz),
}

pub(super) enum Opened {
    Shard(Box<Shard>),
    /// JSON, which has not been read yet.
    Index(File),
}

impl Shard {
    /// Tells the formats apart by their first bytes.
    pub(super) fn open(path: &Path) -> io::Result<Opened> {
        if path.is_dir() {
            let reason = "it is a folder; name the `.safetensors` or `.index.json` file in it";
            return Err(io::Error::new(io::ErrorKind::IsADirectory, reason));
        }
        let (mut file, mut first) = (File::open(path)?, Vec::new());
        (&mut file).take(32).read_to_end(&mut first)?;
        let stamp = stamp(&file.metadata()?);
        let format = match file::header_length(&first) {
            Some(len) => Format::Safetensors(Safetensors::new(file, len)?),
            #[cfg(feature = "npy")]
            None if is_zip(&first) => Format::Npz(Npz::new(path, file)?),
            #[cfg(not(feature = "npy"))]
            None if is_zip(&first) => {
                return Err(malformed(format!(
                    "it is a zip archive, as `torch.save` and `numpy.savez` write; {NEEDS_NPY}"
                )));
            }
            None if first.starts_with(b"version https://git-lfs") => {
                return Err(malformed(
                    "it is a Git LFS pointer, and `git lfs pull` fetches the file itself",
                ));
            }
            None if has_extension(path, "json") || is_json(&first) => {
                file.rewind()?;
                return Ok(Opened::Index(file));
            }
            None => return Err(malformed("it is not a safetensors file")),
        };
        Ok(Opened::Shard(Box::new(Self {
            path: path.into(),
            identity: path.canonicalize().unwrap_or_else(|_| path.into()),
            stamp,
            format,
        })))
    }

    pub(super) fn keys(&self) -> Vec<String> {
        match &self.format {
            Format::Safetensors(file) => file.keys(),
            #[cfg(feature = "npy")]
            Format::Npz(file) => file.keys().map(str::to_owned).collect(),
        }
    }

    pub(super) fn metadata(&self) -> Vec<(String, String)> {
        match &self.format {
            Format::Safetensors(file) => {
                let entries = file.metadata();
                entries
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect()
            }
            #[cfg(feature = "npy")]
            Format::Npz(_) => Vec::new(),
        }
    }

    /// Whether another program is known to have written it.
    pub(super) fn is_foreign(&self) -> bool {
        matches!(&self.format, Format::Safetensors(file) if !file.is_ours())
    }

    /// How an array is stored, for a reader that wants `dtype`; or its type, if we can't read that.
    pub(super) fn stored(&self, key: &str, dtype: DType) -> Result<Result<Stored, String>> {
        match &self.format {
            Format::Safetensors(file) => Ok(file.stored(key, dtype)),
            #[cfg(feature = "npy")]
            Format::Npz(file) => (file.member(key, |stored, _| Ok(Ok(stored))))
                .map_err(|error| Error::reading(&self.path, &error)),
        }
    }

    /// Where an array starts, if that is known without reading.
    pub(super) fn offset(&self, key: &str) -> u64 {
        match &self.format {
            Format::Safetensors(file) => file.offset(key),
            #[cfg(feature = "npy")]
            Format::Npz(_) => 0,
        }
    }

    /// Has `read` take an array's elements.
    pub(super) fn elements<R>(
        &self,
        key: &str,
        read: impl FnOnce(&mut dyn Read) -> io::Result<R>,
    ) -> Result<R> {
        let result = match &self.format {
            Format::Safetensors(file) => file.elements(key, read),
            #[cfg(feature = "npy")]
            Format::Npz(file) => file.elements(key, |_, bytes| read(bytes)),
        };
        result.map_err(|error| Error::reading(&self.path, &error))
    }
}

/// Writes a checkpoint in the format that its path names, which by default is safetensors.
pub(super) fn write(
    path: &Path,
    items: &[Item],
    ties: &Ties,
    elements: &WriteElements<'_>,
) -> Result<()> {
    let refused = |reason: &str| Err(Error::writing(path, &malformed(reason)));
    if has_extension(path, "npz") {
        #[cfg(feature = "npy")]
        return npz::write(path, items, zip::CompressionMethod::Stored, elements);
        #[cfg(not(feature = "npy"))]
        return refused(NEEDS_NPY);
    }
    if has_extension(path, "json") && has_extension(&path.with_extension(""), "index") {
        return refused(IS_INDEX);
    }
    file::write(path, items, ties, elements)
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|found| found.eq_ignore_ascii_case(wanted))
}

/// An archive starts with a member, or if it has none with its end.
fn is_zip(first: &[u8]) -> bool {
    first.starts_with(b"PK\x03\x04") || first.starts_with(b"PK\x05\x06")
}

/// The length of a safetensors header may start with a brace too, but zeros follow it.
fn is_json(first: &[u8]) -> bool {
    first.trim_ascii_start().starts_with(b"{") && !first.contains(&0)
}

pub(super) fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

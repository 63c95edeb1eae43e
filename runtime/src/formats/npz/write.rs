//! Writing a `.npz` file that NumPy reads back as it was given.

use std::collections::HashSet;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::{SUFFIX, repeated};
use crate::array::{AnyFeed, ArrayIn};
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Item, WriteElements, encode};
use crate::formats::file::{at_key, malformed, write_atomically};
use crate::formats::npy;

/// Writes arrays under their keys, as `numpy.savez` does. Needs the feature `npy`.
///
/// Arrays of different types are given as `&AnyArray`. An old file is replaced all at once.
///
/// # Errors
///
/// If the file cannot be written, a key is repeated, or NumPy could not read a key or an array. An
/// old file is then untouched.
pub fn write_npz(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyFeed)>,
) -> Result<()> {
    write_arrays(path.as_ref(), &erased(arrays), CompressionMethod::Stored)
}

/// [`write_npz`] with compression, as `numpy.savez_compressed` does.
///
/// # Errors
///
/// Those of `write_npz`.
pub fn write_npz_compressed(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyFeed)>,
) -> Result<()> {
    write_arrays(path.as_ref(), &erased(arrays), CompressionMethod::Deflated)
}

fn erased<'a>(
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyFeed + 'a)>,
) -> Vec<(String, ArrayIn<'a>)> {
    let arrays = arrays.into_iter();
    arrays
        .map(|(key, array)| (key.as_ref().to_owned(), array.erase()))
        .collect()
}

fn write_arrays(
    path: &Path,
    arrays: &[(String, ArrayIn<'_>)],
    method: CompressionMethod,
) -> Result<()> {
    let items: Vec<_> = arrays.iter().map(|(key, x)| Item::of(key, x)).collect();
    write(path, &items, method, &|nth, out| {
        encode(&arrays[nth].1, out)
    })
}

pub(in crate::formats) fn write(
    path: &Path,
    items: &[Item],
    method: CompressionMethod,
    elements: &WriteElements<'_>,
) -> Result<()> {
    let headers = headers(items).map_err(|error| Error::writing(path, &error))?;
    write_atomically(path, |out| {
        let is_file = out.get_ref().metadata()?.is_file();
        let out = Fused::new(out);
        match is_file {
            true => fill(ZipWriter::new(out), &headers, method, elements),
            false => fill(ZipWriter::new_stream(out), &headers, method, elements),
        }
    })
}

/// The name and the `.npy` header of each member.
fn headers(items: &[Item]) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut keys = HashSet::new();
    if let Some(item) = items.iter().find(|item| !keys.insert(&*item.key)) {
        return Err(repeated(&item.key));
    }
    let member = |Item { key, dtype, shape }: &Item| {
        let name = format!("{key}{SUFFIX}");
        if key.contains('\0') {
            Err(malformed("NumPy would cut the key short at its zero byte"))
        } else if keys.contains(&*name) {
            Err(malformed(format!(
                "NumPy would give this array for `{name}` too"
            )))
        } else if name.len() > u16::MAX.into() {
            Err(malformed("the key is too long for a zip archive"))
        } else {
            Ok((name, npy::header::of(*dtype, shape)?))
        }
    };
    let members = items.iter();
    members
        .map(|item| member(item).map_err(|error| at_key(&item.key, error)))
        .collect()
}

fn fill(
    mut archive: ZipWriter<impl Write + Seek>,
    headers: &[(String, Vec<u8>)],
    method: CompressionMethod,
    elements: &WriteElements<'_>,
) -> io::Result<()> {
    // As in NumPy, every member is zip64. A fixed time gives equal arrays equal bytes.
    let options = SimpleFileOptions::default()
        .compression_method(method)
        .large_file(true)
        .last_modified_time(DateTime::default());
    for (nth, (name, header)) in headers.iter().enumerate() {
        archive.start_file(name, options)?;
        archive.write_all(header)?;
        elements(nth, &mut archive)?;
    }
    archive.finish()?;
    Ok(())
}

/// A writer that reports its first failure, and then discards everything.
///
/// A `ZipWriter` that is dropped tries to finish its archive, and prints to stderr if that fails.
struct Fused<W> {
    out: Option<W>,
    position: u64,
    end: u64,
}

impl<W> Fused<W> {
    fn new(out: W) -> Self {
        Self {
            out: Some(out),
            position: 0,
            end: 0,
        }
    }

    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) -> io::Result<()> {
        let outcome = self.out.as_mut().map_or(Ok(()), action);
        outcome.inspect_err(|_| self.out = None)
    }
}

impl<W: Write> Write for Fused<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes))?;
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush)
    }
}

impl<W: Seek> Seek for Fused<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        if position != self.position {
            self.attempt(|out| out.seek(SeekFrom::Start(position)).map(drop))?;
            self.position = position;
        }
        Ok(position)
    }
}

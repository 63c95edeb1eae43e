//! Replacing a file all at once: whatever happens, its path holds the old contents or the new.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::temporary;
use crate::error::{Error, Result};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// Has `write` fill a temporary file beside `path`, syncs that, and renames it to `path`.
///
/// Symbolic links are followed, and an old file's permissions are kept. A pipe or a device cannot
/// be replaced, and is written in place.
pub(in crate::formats) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    replace(path, write).map_err(|error| Error::writing(path, &error))
}

fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        buffered.flush()
    };
    // Opening the old file refuses a directory, and a read-only file that a rename would replace.
    let old = match OpenOptions::new().write(true).open(path) {
        Ok(file) => match file.metadata()? {
            metadata if metadata.is_file() => Some(metadata),
            _ => return fill(&file),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = followed(path);
    let directory = match target.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    // This comes first, since the new file may need the room.
    temporary::remove_abandoned(directory);
    let new = temporary::create(directory, old.as_ref())?;
    fill(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(&target)?;
    // This makes the rename durable. Not every system can, and the file is whole either way.
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
    Ok(())
}

/// Where a chain of symbolic links ends, whether or not a file is there.
fn followed(path: &Path) -> PathBuf {
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        let Ok(link) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(link);
    }
    path
}

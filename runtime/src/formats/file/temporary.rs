//! The temporary files of saves, and the removal of those that a killed process left.
//!
//! A save holds a lock on its temporary file, which the system releases however the process ends. So
//! a file of ours that can be locked belongs to nobody.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::{Builder, NamedTempFile};

const PREFIX: &str = ".eingraph-";
const SUFFIX: &str = ".tmp";

/// The directory entries that a save lists, on average. They take about as long as its two syncs.
const ENTRIES_PER_SAVE: usize = 1000;

/// A locked file in `directory` that is removed unless it is persisted, with the owner and the
/// permissions of `like`.
pub(super) fn create(directory: &Path, like: Option<&Metadata>) -> io::Result<NamedTempFile> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if like.is_some() {
        // Nobody else may open it before it has the old file's permissions.
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let open = |path: &Path| {
        let file = options.open(path)?;
        // Where a file system has no locks, `remove_if_abandoned` cannot take one either.
        let _ = file.lock();
        match path.try_exists()? {
            true => Ok(file),
            // Another save removed it before the lock. This error asks for a new name.
            false => Err(ErrorKind::AlreadyExists.into()),
        }
    };
    let mut names = Builder::new();
    names.prefix(PREFIX).suffix(SUFFIX).rand_bytes(12);
    let temporary = names.make_in(directory, open)?;
    if let Some(old) = like {
        let file = temporary.as_file();
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and only a member may give it to a group.
            let _ = fchown(file, Some(old.uid()), None);
            let _ = fchown(file, None, Some(old.gid()));
        }
        if file.metadata()?.permissions() != old.permissions() {
            file.set_permissions(old.permissions())?;
        }
    }
    Ok(temporary)
}

/// Removes what killed saves left in `directory`, as far as permissions allow.
///
/// Listing the directory at each save would make it quadratic to fill one with files. So a process
/// lists a large directory at its first save there, and then once in proportion to its size.
pub(super) fn remove_abandoned(directory: &Path) {
    static SAVES_TO_SKIP: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());
    let saves_to_skip = || SAVES_TO_SKIP.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(saves @ 1..) = saves_to_skip().get_mut(directory) {
        *saves -= 1;
        return;
    }
    let mut listed = 0;
    let entries = fs::read_dir(directory).into_iter().flatten();
    for entry in entries.map_while(Result::ok) {
        listed += 1;
        let _ = remove_if_abandoned(&entry);
    }
    match listed / ENTRIES_PER_SAVE {
        0 => saves_to_skip().remove(directory),
        saves => saves_to_skip().insert(directory.into(), saves),
    };
}

fn remove_if_abandoned(entry: &DirEntry) -> io::Result<()> {
    let name = entry.file_name();
    let is_ours = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    if name.to_str().is_some_and(is_ours) && entry.file_type()?.is_file() {
        let file = File::open(entry.path())?;
        // NFS gives only a shared lock to a file that is open for reading.
        file.try_lock_shared()?;
        fs::remove_file(entry.path())?;
    }
    Ok(())
}

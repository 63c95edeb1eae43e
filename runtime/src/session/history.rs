//! What a session remembers of the files that it has loaded or saved. `files` keeps it up to date.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

/// Tells a file from one that has replaced it.
pub(crate) type Stamp = (u64, Option<SystemTime>);

/// For each other name of a tied weight, the key that stores it.
pub(crate) type Ties = BTreeMap<String, String>;

/// The files that a session has loaded or saved, by their paths without links.
#[derive(Clone, Default)]
pub(crate) struct History(pub(crate) HashMap<PathBuf, Known>);

#[derive(Clone, Default)]
pub(crate) struct Known {
    pub(crate) stamp: Stamp,
    /// The stored keys that a save must keep. A file of the session's own values has none.
    pub(crate) keys: BTreeSet<String>,
    /// Those whose values the session has neither read nor written.
    pub(crate) unread: BTreeSet<String>,
    pub(crate) ties: Ties,
    /// Whether it is an index, or a shard that one lists.
    pub(crate) is_sharded: bool,
}

//! The keys that a load asks for, and those of a checkpoint that it leaves.

use std::collections::HashSet;

use super::{Checkpoint, Key, Location};

/// What a load asks of a checkpoint.
#[derive(Default)]
pub(super) struct Wanted<'a> {
    /// Matching adds each.
    pub(super) keys: Vec<String>,
    /// Whether what is loaded into has values of its own, as `partial` needs.
    pub(super) has_values: bool,
    /// Whether the file gives the length of an array, so that under a prefix other keys are wanted.
    pub(super) follows_file: bool,
    /// The name of the record of variables that is loaded into.
    pub(super) record: Option<String>,
    /// Which other keys may be left.
    pub(super) is_passed_over: Option<&'a dyn Fn(&str) -> bool>,
}

impl Wanted<'_> {
    pub(super) fn is_any_in(&self, checkpoint: &Checkpoint) -> bool {
        self.keys
            .iter()
            .any(|key| checkpoint.keys.contains_key(key))
    }

    pub(super) fn missing(&self, checkpoint: &Checkpoint) -> Vec<String> {
        let is_missing = |key: &&String| !checkpoint.keys.contains_key(*key);
        self.keys.iter().filter(is_missing).cloned().collect()
    }

    pub(super) fn taken<'c>(&self, checkpoint: &'c Checkpoint) -> HashSet<&'c Location> {
        let found = self.keys.iter().filter_map(|key| checkpoint.keys.get(key));
        found.map(|key| &key.location).collect()
    }

    /// The checkpoint's keys that are accounted for, and those that are left over. Any one name of a
    /// tied weight counts for all.
    pub(super) fn partition<'c>(&self, checkpoint: &'c Checkpoint) -> (Vec<&'c str>, Vec<String>) {
        let mut allowed = self.taken(checkpoint);
        allowed.extend(&checkpoint.ignored);
        for (name, Key { location, .. }) in &checkpoint.keys {
            if !allowed.contains(location) && self.is_passed_over.is_some_and(|is| is(name)) {
                allowed.insert(location);
            }
        }
        let (mut kept, mut unused) = (Vec::new(), Vec::new());
        for (name, key) in &checkpoint.keys {
            match allowed.contains(&key.location) {
                true => kept.push(name.as_str()),
                false => unused.push(name.clone()),
            }
        }
        (kept, unused)
    }
}

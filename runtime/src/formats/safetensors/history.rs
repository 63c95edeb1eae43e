//! Notes a session's loads and saves, so that saving a file back loses nothing.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use super::Checkpoint;
use super::shard::{IS_INDEX, Opened, Shard, stamp};
use crate::error::quoted;
use crate::formats::file::malformed;
use crate::session::history::{History, Known, Ties};

impl History {
    /// `unread` has, for each shard, the stored keys that the load did not take.
    pub(super) fn note_load(&mut self, checkpoint: &Checkpoint, unread: Vec<BTreeSet<String>>) {
        if let Some(index) = &checkpoint.index {
            self.0.entry(index.clone()).or_default().is_sharded = true;
        }
        for (shard, mut unread) in checkpoint.shards.iter().zip(unread) {
            let before = self.0.remove(&shard.identity).unwrap_or_default();
            if before.stamp == shard.stamp {
                unread.retain(|key| before.unread.contains(key));
            }
            let keys: BTreeSet<_> = shard.keys().into_iter().collect();
            let is_tie =
                |(name, key): &(String, String)| keys.contains(key) && !keys.contains(name);
            let known = Known {
                stamp: shard.stamp,
                ties: shard.metadata().into_iter().filter(is_tie).collect(),
                keys,
                unread,
                is_sharded: before.is_sharded || checkpoint.index.is_some(),
            };
            self.0.insert(shard.identity.clone(), known);
        }
    }

    pub(super) fn note_save(&mut self, path: &Path, ties: Ties) {
        let (Ok(file), Ok(metadata)) = (path.canonicalize(), path.metadata()) else {
            return;
        };
        let known = self.0.entry(file).or_default();
        (known.stamp, known.ties) = (stamp(&metadata), ties);
        known.unread.clear();
        if !known.is_sharded {
            known.keys.clear();
        }
    }

    /// Refuses to write `keys` to `path` if that would lose anything of a file that was loaded.
    /// Otherwise gives the ties that keep its weights' other names.
    pub(super) fn check_save(&self, path: &Path, keys: &[String]) -> io::Result<Ties> {
        let Ok(file) = path.canonicalize() else {
            return Ok(Ties::new());
        };
        let Some(known) = self.0.get(&file) else {
            return Ok(Ties::new());
        };
        if known.keys.is_empty() && known.ties.is_empty() && !known.is_sharded {
            return Ok(Ties::new());
        }
        // The file may have been replaced since.
        let held: BTreeSet<_> = match Shard::open(path) {
            Ok(Opened::Shard(shard)) => shard.keys().into_iter().collect(),
            Ok(Opened::Index(_)) => return Err(malformed(IS_INDEX)),
            Err(_) => return Ok(Ties::new()),
        };
        known.check_save(&held, &keys.iter().cloned().collect())
    }
}

impl Known {
    fn check_save(&self, held: &BTreeSet<String>, written: &BTreeSet<String>) -> io::Result<Ties> {
        // Of a tied weight's names, the first that is written stores it for those that are not.
        let mut stores: HashMap<_, _> = written.iter().map(|key| (key, key)).collect();
        let old_ties = self.ties.iter().filter(|(_, key)| held.contains(*key));
        for (name, key) in old_ties.clone().filter(|(name, _)| written.contains(*name)) {
            stores.entry(key).or_insert(name);
        }
        let is_lost = |key: &&String| self.unread.contains(*key) || !stores.contains_key(key);
        let lost: Vec<_> = (self.keys.intersection(held).filter(is_lost).cloned()).collect();
        if !lost.is_empty() {
            let cause = match self.unread.is_empty() {
                true => "this session loaded it",
                false => "this session loaded only a part of it",
            };
            let lost = quoted(&lost);
            return Err(refusal(&format!(
                "{cause}, and the save would destroy {lost}"
            )));
        }
        if self.is_sharded && written != held {
            let held = quoted(&Vec::from_iter(held.iter().cloned()));
            return Err(refusal(&format!(
                "it is a shard of a checkpoint that this session loaded, and must hold exactly {held}"
            )));
        }
        let names = old_ties.flat_map(|(name, key)| [(name, key), (key, key)]);
        let names = names.filter(|(name, _)| !written.contains(*name));
        Ok(names
            .filter_map(|(name, key)| Some((name.clone(), (*stores.get(key)?).clone())))
            .collect())
    }
}

fn refusal(reason: &str) -> io::Error {
    malformed(format!(
        "{reason}\nhelp: save to another path, or remove the file first"
    ))
}

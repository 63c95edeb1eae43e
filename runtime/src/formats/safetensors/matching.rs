//! Pairing the keys that a load wants with those of a checkpoint. Every misfit goes into one error,
//! with the calls that would allow it, before any element is read.

use std::collections::BTreeSet;
use std::io::{self, Read};

use eingraph_ir::list;

use super::help::help;
use super::shard::Shard;
use super::wanted::Wanted;
use super::{Checkpoint, Key, Location};
use crate::array::AnyArray;
use crate::element::DType;
use crate::error::{Error, Mismatch, Result, quoted};
use crate::formats::file::encoding::Stored;
use crate::formats::file::malformed;

pub(super) struct Matching<'a> {
    checkpoint: &'a Checkpoint,
    wanted: Wanted<'a>,
    pub(super) mismatched: Vec<Mismatch>,
}

/// An array that fits.
pub(super) struct Found<'a> {
    shard: &'a Shard,
    location: &'a Location,
    pub(super) stored: Stored,
    /// What it is read as.
    pub(super) dtype: DType,
}

impl<'a> Matching<'a> {
    pub(super) fn new(checkpoint: &'a Checkpoint, wanted: Wanted<'a>) -> Self {
        Self {
            checkpoint,
            wanted,
            mismatched: Vec::new(),
        }
    }

    /// The array under `key`, if it fits. `shape` gives each extent that is known. A misfit is kept
    /// for [`finish`](Self::finish).
    pub(super) fn find(
        &mut self,
        key: &str,
        dtype: DType,
        shape: &[Option<usize>],
    ) -> Result<Option<Found<'a>>> {
        self.wanted.keys.push(key.into());
        let Some(Key { location, .. }) = self.checkpoint.keys.get(key) else {
            return Ok(None);
        };
        let shard = &self.checkpoint.shards[location.shard];
        let fits = |stored: &Stored| {
            let mut extents = shape.iter().zip(&stored.shape);
            stored.encoding.widens_to().contains(&dtype)
                && shape.len() == stored.shape.len()
                && extents.all(|(wanted, found)| wanted.is_none_or(|wanted| wanted == *found))
        };
        let found = match shard.stored(&location.key, dtype)? {
            Ok(stored) if fits(&stored) => {
                return Ok(Some(Found {
                    shard,
                    location,
                    stored,
                    dtype,
                }));
            }
            Ok(stored) => format!("{}{:?}", stored.encoding.name(), stored.shape),
            Err(unreadable) => unreadable,
        };
        let spelt = |extent: &Option<usize>| extent.map_or("_".into(), |n| n.to_string());
        self.mismatched.push(Mismatch {
            variable: key.into(),
            expected: format!("{dtype}[{}]", list(shape.iter().map(spelt))),
            found,
        });
        Ok(None)
    }

    /// The number of axes of the array at `key`, if the file has one that can be read.
    pub(super) fn stored_rank(&self, key: &str, dtype: DType) -> Result<Option<usize>> {
        let Some(Key { location, .. }) = self.checkpoint.keys.get(key) else {
            return Ok(None);
        };
        let stored = self.checkpoint.shards[location.shard].stored(&location.key, dtype)?;
        Ok(stored.ok().map(|stored| stored.shape.len()))
    }

    /// For each shard, the keys that it stores and nothing has taken.
    pub(super) fn unread(&self) -> Vec<BTreeSet<String>> {
        let taken = self.wanted.taken(self.checkpoint);
        let unread = |(position, shard): (usize, &Shard)| {
            let locations = shard.keys().into_iter().map(|key| Location {
                shard: position,
                key,
            });
            let left = locations.filter(|location| !taken.contains(location));
            left.map(|location| location.key).collect()
        };
        self.checkpoint
            .shards
            .iter()
            .enumerate()
            .map(unread)
            .collect()
    }

    /// Fails unless everything fits, and nothing is left over but what is allowed.
    pub(super) fn finish(self) -> Result<()> {
        let Self {
            checkpoint,
            wanted,
            mismatched,
        } = self;
        if let Some((prefix, parts)) = &checkpoint.wrong_prefix {
            let mut reason = format!("it has no key under `{prefix}`");
            if !parts.is_empty() {
                reason += &format!("; its keys start with {}", quoted(parts));
            }
            return Err(Error::reading(&checkpoint.path, &malformed(reason)));
        }
        let is_empty = || {
            checkpoint
                .shards
                .iter()
                .all(|shard| shard.keys().is_empty())
        };
        let may_miss = checkpoint.is_partial && wanted.has_values;
        let missing = match may_miss && (wanted.is_any_in(checkpoint) || is_empty()) {
            true => Vec::new(),
            false => wanted.missing(checkpoint),
        };
        let (_, unused) = wanted.partition(checkpoint);
        if unused.is_empty() && mismatched.is_empty() && missing.is_empty() {
            return Ok(());
        }
        Err(Error::WrongCheckpoint {
            path: checkpoint.path.clone(),
            missing,
            mismatched,
            unused,
            help: help(checkpoint, &wanted),
        })
    }
}

impl Found<'_> {
    /// Reading in this order goes through each file from its start to its end.
    pub(super) fn position(&self) -> (usize, u64) {
        (self.location.shard, self.shard.offset(&self.location.key))
    }

    pub(super) fn read(&self) -> Result<AnyArray> {
        self.elements(|bytes| self.stored.decode(bytes, self.dtype))
    }

    /// Has `read` take the array's elements.
    pub(super) fn elements<R>(
        &self,
        read: impl FnOnce(&mut dyn Read) -> io::Result<R>,
    ) -> Result<R> {
        self.shard.elements(&self.location.key, read)
    }
}

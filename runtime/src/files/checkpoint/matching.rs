//! Pairing the keys that a load wants with those of a checkpoint. Every misfit goes into one error,
//! with the calls that would allow it, before any element is read.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::PathBuf;

use eingraph_ir::{list, sort_by};

use super::shard::Shard;
use super::{Checkpoint, Location, pattern};
use crate::array::AnyArray;
use crate::element::DType;
use crate::error::{Error, Mismatch, Result, quoted};
use crate::files::encoding::Stored;
use crate::files::malformed;

pub(super) struct Matching<'a> {
    checkpoint: &'a Checkpoint,
    /// Whether what is loaded into has values of its own, as `partial` needs.
    has_values: bool,
    taken: HashSet<&'a Location>,
    missing: Vec<String>,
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
    pub(super) fn for_variables(checkpoint: &'a Checkpoint) -> Self {
        Self {
            has_values: true,
            ..Self::for_arrays(checkpoint)
        }
    }

    pub(super) fn for_arrays(checkpoint: &'a Checkpoint) -> Self {
        Self {
            checkpoint,
            has_values: false,
            taken: HashSet::new(),
            missing: Vec::new(),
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
        let Some(location) = self.checkpoint.keys.get(key) else {
            self.missing.push(key.into());
            return Ok(None);
        };
        self.taken.insert(location);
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

    /// For each file, the keys that it stores and nothing has taken.
    pub(super) fn unread(&self) -> Vec<(PathBuf, Vec<String>)> {
        let unread = |(position, shard): (usize, &Shard)| {
            let locations = shard.keys().into_iter().map(|key| Location {
                shard: position,
                key,
            });
            let left = locations.filter(|location| !self.taken.contains(location));
            let mut keys: Vec<_> = left.map(|location| location.key).collect();
            sort_by(&mut keys, &Ord::cmp);
            (shard.identity.clone(), keys)
        };
        self.checkpoint
            .shards
            .iter()
            .enumerate()
            .map(unread)
            .collect()
    }

    /// Fails unless everything fits, and each key has been taken or `is_passed_over`. Any one name
    /// of a tied weight counts for all.
    pub(super) fn finish(mut self, is_passed_over: &dyn Fn(&str) -> bool) -> Result<()> {
        let checkpoint = self.checkpoint;
        if let Some((prefix, parts)) = &checkpoint.wrong_prefix {
            let mut reason = format!("it has no key under `{prefix}`");
            if !parts.is_empty() {
                reason += &format!("; its keys start with {}", quoted(parts));
            }
            return Err(Error::reading(&checkpoint.path, &malformed(reason)));
        }
        for (key, location) in &checkpoint.keys {
            if !self.taken.contains(location) && is_passed_over(key) {
                self.taken.insert(location);
            }
        }
        let (mut kept, mut unused) = (Vec::new(), Vec::new());
        for (key, location) in &checkpoint.keys {
            match self.taken.contains(location) {
                true => kept.push(key.as_str()),
                false => unused.push(key.clone()),
            }
        }
        let may_miss = checkpoint.is_partial && self.has_values;
        if unused.is_empty() && self.mismatched.is_empty() && (may_miss || self.missing.is_empty())
        {
            return Ok(());
        }
        let help = self.help(&kept, &unused);
        Err(Error::WrongCheckpoint {
            path: checkpoint.path.clone(),
            missing: if may_miss { Vec::new() } else { self.missing },
            mismatched: self.mismatched,
            unused,
            help,
        })
    }

    fn help(&self, kept: &[&str], unused: &[String]) -> Option<String> {
        let so_far = format!("Checkpoint::open(path)?{}", self.checkpoint.calls);
        if let Some(prefix) =
            pattern::likely_prefix(&self.missing, unused).filter(|_| kept.is_empty())
        {
            return Some(format!(
                "to read the keys under `{prefix}`, load from `{so_far}.under({prefix:?})`"
            ));
        }
        let (mut calls, mut aims) = (String::new(), Vec::new());
        if !unused.is_empty() {
            calls += &format!(".ignore({:?})", pattern::covering(unused, kept));
            aims.push("to leave those keys out");
        }
        if !self.missing.is_empty() && self.has_values && !self.checkpoint.is_partial {
            calls += ".partial()";
            aims.push("to let variables without a key stay as they are");
        }
        let aims = aims.join(", and ");
        (!calls.is_empty()).then(|| format!("{aims}, load from `{so_far}{calls}`"))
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

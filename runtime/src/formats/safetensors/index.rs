//! The index of a sharded checkpoint: JSON whose `weight_map` names the file of each key.
//!
//! The index and its shards must agree in full, since a key that only one of them has is a weight
//! that a load would lose or take from the wrong place.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::shard::{Opened, Shard};
use crate::error::{Error, quoted};
use crate::formats::file::malformed;
use crate::graph::printable;

/// As many bytes as the header of a safetensors file may have.
const MAX_INDEX: u64 = 100_000_000;

#[derive(Deserialize)]
#[serde(expecting = "an object with a `weight_map`")]
struct Index {
    weight_map: WeightMap,
    #[serde(default)]
    metadata: Value,
}

/// The file of each key. Unlike a plain map, it refuses a key that is given two.
#[derive(Default)]
struct WeightMap(BTreeMap<String, String>);

type Metadata = Vec<(String, String)>;

/// The shards that the index at `path` names, and those of its metadata that are strings.
pub(super) fn read(path: &Path, file: File) -> io::Result<(Vec<Shard>, Metadata)> {
    let Index {
        weight_map: WeightMap(files),
        metadata,
    } = parse(file)?;
    let entries = metadata.as_object().into_iter().flatten();
    let strings = entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
    let metadata: Metadata = strings.collect();

    let mut listed = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (key, file) in &files {
        listed.entry(file_name(file)?).or_default().insert(key);
    }
    let (mut shards, mut faults) = (Vec::new(), String::new());
    let mut fault = |file: &str, what: &str, keys: Vec<String>| {
        if !keys.is_empty() {
            faults += &format!("\n  `{}` {what} {}", printable(file), quoted(&keys));
        }
    };
    for (name, mut keys) in listed {
        let shard = open_shard(path, name)?;
        let stored: BTreeSet<_> = shard.keys().into_iter().collect();
        let others = stored.iter().filter(|key| !keys.remove(key.as_str()));
        let (elsewhere, unlisted) = others.cloned().partition(|key| files.contains_key(key));
        fault(
            name,
            "has these, which the index puts in another shard:",
            elsewhere,
        );
        fault(name, "has these, which the index does not list:", unlisted);
        // An index may list a tied weight under each of its names.
        for (key, tied_to) in shard.metadata().iter().chain(&metadata) {
            if stored.contains(tied_to) {
                keys.remove(key.as_str());
            }
        }
        fault(name, "lacks", keys.into_iter().map(str::to_owned).collect());
        shards.push(shard);
    }
    match faults.is_empty() {
        true => Ok((shards, metadata)),
        false => Err(malformed(format!("it disagrees with its shards:{faults}"))),
    }
}

fn parse(file: File) -> io::Result<Index> {
    let len = file.metadata()?.len();
    if len > MAX_INDEX {
        return Err(malformed(format!(
            "it has {len} bytes, and an index may have {MAX_INDEX}"
        )));
    }
    let text = io::read_to_string(file.take(MAX_INDEX)).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => malformed("it is not in UTF-8, as JSON must be"),
        _ => error,
    })?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        malformed(format!(
            "it is not the index of a sharded checkpoint: {error}"
        ))
    })
}

/// Refuses a path, which would let a downloaded index have any file on the machine read.
fn file_name(file: &str) -> io::Result<&str> {
    let name = file.strip_prefix("./").unwrap_or(file);
    match Path::new(name).file_name() == Some(OsStr::new(name)) && !name.contains('\\') {
        true => Ok(name),
        false => Err(malformed(format!(
            "it names the shard `{}`, but a shard must be a file in the index's own folder",
            printable(file)
        ))),
    }
}

/// The index's path is not resolved: in Hugging Face's cache both it and the shards are links into
/// a folder where they have other names.
fn open_shard(index: &Path, name: &str) -> io::Result<Shard> {
    let path = index.with_file_name(name);
    let name = printable(name);
    match Shard::open(&path) {
        Ok(Opened::Shard(shard)) => Ok(*shard),
        Ok(Opened::Index(_)) => Err(malformed(format!(
            "its shard `{name}` is not a safetensors file"
        ))),
        // `NotFound` tells a program that it has no checkpoint, and may start afresh.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(malformed(format!("its shard `{name}` is missing")))
        }
        Err(error) => Err(io::Error::other(Error::reading(&path, &error))),
    }
}

impl<'de> Deserialize<'de> for WeightMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for WeightMap {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object that maps keys to file names")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, file)) = entries.next_entry::<String, String>()? {
            if self.0.get(&key).is_some_and(|first| *first != file) {
                let key = printable(&key);
                return Err(de::Error::custom(format!(
                    "`{key}` is given a second shard"
                )));
            }
            self.0.insert(key, file);
        }
        Ok(self)
    }
}

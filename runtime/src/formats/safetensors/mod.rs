//! Checkpoints: arrays under keys, in a safetensors file, in shards of one, or in a `.npz` file.
//!
//! A load is strict. It compares every key and type with what is wanted before it reads an element,
//! and only the methods of [`Checkpoint`] let anything be left over.

mod file;
mod help;
mod history;
mod index;
mod matching;
mod pattern;
mod record;
mod shard;
mod variables;
mod wanted;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::record::{read_record, write_record};
use self::shard::{Opened, Shard};
use crate::error::{Error, Result};

/// An open checkpoint, and which of its keys a load takes. Needs the feature `safetensors`.
///
/// A load from a plain path refuses a key that is left over on either side. The methods here say
/// what may be. Each works on the keys as the calls before it have left them.
///
/// ```
/// use eingraph::{Checkpoint, graph, read_record, write_record};
///
/// graph! {
///     struct Published {
///         #[name = "bert.gain"] gain: f64[],
///         #[name = "bert.pooler.bias"] pooler: f64[],
///         #[name = "cls.bias"] head: f64[],
///     }
///
///     struct Encoder { gain: f64[] }
/// }
///
/// let path = std::env::temp_dir().join(format!("bert-{}.safetensors", std::process::id()));
/// write_record(&path, &Published { gain: 2.0, pooler: 0.5, head: 0.0 })?;
/// assert!(read_record::<Encoder>(&path).is_err());
///
/// let file = Checkpoint::open(&path)?.under("bert").ignore(["pooler"]);
/// assert_eq!(read_record::<Encoder>(&file)?, Encoder { gain: 2.0 });
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone)]
pub struct Checkpoint {
    path: PathBuf,
    /// The path without links, if it is an index.
    index: Option<PathBuf>,
    shards: Arc<[Shard]>,
    /// The keys that a load sees. Tied weights share a location.
    keys: BTreeMap<String, Key>,
    /// The arrays whose stored keys are ignored. Their other names are never left over.
    ignored: HashSet<Location>,
    is_partial: bool,
    /// A prefix that no key had, and the first parts of the keys that there were.
    wrong_prefix: Option<(String, Vec<String>)>,
    /// The calls that followed `open`, as Rust spells them.
    calls: String,
}

#[derive(Clone)]
struct Key {
    location: Location,
    /// Whether only the metadata has it, as another name of a stored key.
    is_alias: bool,
}

/// Where an array is stored.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Location {
    shard: usize,
    key: String,
}

impl Checkpoint {
    /// Opens a safetensors file, the `.index.json` of a sharded one, or with the feature `npy` a
    /// `.npz` file. The contents tell which it is.
    ///
    /// This reads only the headers. The files stay open, so a save that replaces one does not
    /// change what is loaded.
    ///
    /// # Errors
    ///
    /// If a file cannot be read or is malformed, or an index and its shards disagree.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read_headers(path).map_err(|error| Error::reading(path, &error))
    }

    fn read_headers(path: &Path) -> io::Result<Self> {
        let (index, (shards, mut ties)) = match Shard::open(path)? {
            Opened::Shard(shard) => (None, (vec![*shard], Vec::new())),
            Opened::Index(file) => (path.canonicalize().ok(), index::read(path, file)?),
        };
        let mut keys = BTreeMap::new();
        for (position, shard) in shards.iter().enumerate() {
            for key in shard.keys() {
                let location = Location {
                    shard: position,
                    key: key.clone(),
                };
                keys.insert(
                    key,
                    Key {
                        location,
                        is_alias: false,
                    },
                );
            }
            ties.extend(shard.metadata());
        }
        // Of tied weights, `save_model` stores one, and maps the other keys to it in the metadata.
        let tied: Vec<_> = (ties.into_iter())
            .filter_map(|(key, stored)| Some((key, keys.get(&stored)?.location.clone())))
            .collect();
        for (key, location) in tied {
            keys.entry(key).or_insert(Key {
                location,
                is_alias: true,
            });
        }
        Ok(Self {
            path: path.into(),
            index,
            shards: shards.into(),
            keys,
            ignored: HashSet::new(),
            is_partial: false,
            wrong_prefix: None,
            calls: String::new(),
        })
    }

    /// Keeps only the keys that start with `prefix` and a `.` or a `/`, and takes that off them.
    ///
    /// If no key has the prefix, a load fails.
    #[must_use]
    pub fn under(mut self, prefix: impl AsRef<str>) -> Self {
        let prefix = pattern::trimmed(prefix.as_ref());
        if prefix.is_empty() {
            return self;
        }
        let all = std::mem::take(&mut self.keys);
        let inside = all.iter().filter_map(|(name, key)| {
            Some((pattern::strip(name, prefix)?.to_owned(), key.clone()))
        });
        self.keys = inside.collect();
        if self.keys.is_empty() && self.wrong_prefix.is_none() {
            self.wrong_prefix = Some((prefix.into(), pattern::first_parts(all.keys())));
        }
        self.calls += &format!(".under({prefix:?})");
        self
    }

    /// Leaves out each key that is one of `patterns`, or lies under one.
    ///
    /// Whole parts of a key are compared, so `layers.1` does not cover `layers.10`. A `*` stands for
    /// any one part, as in `h.*.attn.bias`. A pattern need not match any key.
    #[must_use]
    pub fn ignore(mut self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let patterns: Vec<_> = patterns
            .into_iter()
            .map(|p| p.as_ref().to_owned())
            .collect();
        self.calls += &format!(".ignore({patterns:?})");
        self.without(&|key| patterns.iter().any(|p| pattern::covers(p, key)))
    }

    /// Leaves out these very keys, and none under them: `w`, but not `w.scale`.
    #[must_use]
    pub fn ignore_exact(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let keys: Vec<_> = keys.into_iter().map(|k| k.as_ref().to_owned()).collect();
        self.calls += &format!(".ignore_exact({keys:?})");
        let keys: HashSet<_> = keys.into_iter().collect();
        self.without(&|key| keys.contains(key))
    }

    fn without(mut self, is_ignored: &dyn Fn(&str) -> bool) -> Self {
        self.keys.retain(|name, key| {
            let is_ignored = is_ignored(name);
            if is_ignored && !key.is_alias {
                self.ignored.insert(key.location.clone());
            }
            !is_ignored
        });
        self
    }

    /// Lets variables have no key. They keep their values, or their initialisers.
    ///
    /// A key that no variable takes is still an error, and so is a load that takes no key.
    #[must_use]
    pub fn partial(mut self) -> Self {
        if !self.is_partial {
            self.calls += ".partial()";
        }
        self.is_partial = true;
        self
    }

    /// The keys that a load sees, in alphabetical order. Tied weights have one for each name.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.keys().map(String::as_str)
    }

    /// The length of the array of a record at `path`: one more than the last position that a key
    /// has there, so that those before it are missed.
    fn length_of(&self, path: &str) -> usize {
        if let Some(field) = path.strip_suffix(crate::record::OPTIONAL) {
            let has = |key: &String| key == field || pattern::strip(key, field).is_some();
            return self.keys.keys().any(has).into();
        }
        let prefix = match path {
            "" => String::new(),
            path => format!("{path}."),
        };
        let keys = self.keys.range(prefix.clone()..);
        let keys = keys.map_while(|(key, _)| key.strip_prefix(&prefix));
        let positions: Vec<usize> = keys
            .filter_map(|rest| rest.split('.').next()?.parse().ok())
            .collect();
        match positions.iter().max() {
            Some(&last) => last.min(positions.len()) + 1,
            // In another's file, no entry at all is far likelier a wrong `#[name]` than an empty array.
            None => usize::from(self.shards.iter().any(Shard::is_foreign)),
        }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkpoint::open({:?}){}", self.path, self.calls)
    }
}

/// What a load reads from: any path, or a [`Checkpoint`] or a reference to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a path nor a `Checkpoint`",
    note = "`Checkpoint::open` gives a `Result`, which needs a `?`"
)]
pub trait IntoCheckpoint: sealed::Open {}

mod sealed {
    pub trait Open {
        fn open(self) -> crate::error::Result<super::Checkpoint>;
    }
}

impl<P: AsRef<Path>> IntoCheckpoint for P {}
impl IntoCheckpoint for Checkpoint {}
impl IntoCheckpoint for &Checkpoint {}

impl<P: AsRef<Path>> sealed::Open for P {
    fn open(self) -> Result<Checkpoint> {
        Checkpoint::open(self)
    }
}

impl sealed::Open for Checkpoint {
    fn open(self) -> Result<Checkpoint> {
        Ok(self)
    }
}

impl sealed::Open for &Checkpoint {
    fn open(self) -> Result<Checkpoint> {
        Ok(self.clone())
    }
}

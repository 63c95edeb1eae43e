//! A session's variables as a safetensors file, under their names or their paths in a record.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use eingraph_ir::sort_by_key;

use super::encoding::encode;
use super::safetensors::{Checkpoint, Item, write_with};
use crate::array::AnyFeed;
use crate::element::DType;
use crate::error::Result;
use crate::graph::{Entry, Operations};
use crate::plan::Block;
use crate::record::{Handles, Leaves, Record};
use crate::session::Session;
use crate::value::Value;

/// The elements of a split variable that the master holds at a time.
const SLAB: usize = 1 << 20;

/// Checkpoints. These need the feature `safetensors`.
impl Session {
    /// Writes every variable of the graph to a safetensors file, under its name.
    ///
    /// The values come from one committed state, and other threads may go on running meanwhile.
    /// An old file is replaced all at once, so a crash or a full disk leaves it whole. A `c64`
    /// variable is stored as `F64` with a last axis of two, for the real and imaginary parts.
    ///
    /// ```
    /// use eingraph::{Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let steps = graph.variable("steps", &graph.constant(0_i64)?)?.typed::<i64, ()>()?;
    /// let session = Session::new(&graph);
    /// session.run(steps.assign((&steps + 1)?)?.done(), feeds![])?;
    ///
    /// let path = std::env::temp_dir().join(format!("steps-{}.safetensors", std::process::id()));
    /// session.save(&path)?;
    /// let resumed = Session::new(&graph);
    /// resumed.load(&path)?;
    /// assert_eq!(resumed.get(&steps)?, 1);
    /// # std::fs::remove_file(path).unwrap();
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the session is closed, a variable has no value, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_only(path, self.graph().variables())
    }

    /// [`save`](Self::save) for some variables, given as handles or names.
    ///
    /// # Errors
    ///
    /// Those of `save`, and if one is not a variable of the session's graph.
    pub fn save_only(&self, path: impl AsRef<Path>, variables: impl Operations) -> Result<()> {
        let (keys, variables) = named(self.variables("save", &variables)?);
        save(self, path.as_ref(), &keys, &variables)
    }

    /// [`save`](Self::save) for one record of variables, with each leaf's path in the record as its
    /// key: `layers.3.weight`, where `save` would write `net.layers.3.weight`.
    ///
    /// # Errors
    ///
    /// Those of [`save_only`](Self::save_only).
    pub fn save_record(
        &self,
        path: impl AsRef<Path>,
        record: &(impl Record + Handles),
    ) -> Result<()> {
        let keys = Leaves::with_paths().handles(record).keys;
        save(self, path.as_ref(), &keys, &self.variables("save", record)?)
    }

    /// Gives every variable of the graph the value that a safetensors file has under its name.
    ///
    /// All change at once, and their initialisers will not run. Other keys are ignored. Element
    /// types must match, but those that tensors cannot hold widen: `F16` and `BF16` to `f32` or
    /// `f64`, and small or unsigned integers to `i32` or `i64`.
    ///
    /// # Errors
    ///
    /// If the session is closed, or the file cannot be read or is malformed.
    /// [`Error::WrongCheckpoint`](crate::Error::WrongCheckpoint) lists every key that is missing or has the wrong type or shape.
    /// After an error no variable has changed.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<()> {
        self.load_only(path, self.graph().variables())
    }

    /// [`load`](Self::load) for some variables, given as handles or names.
    ///
    /// # Errors
    ///
    /// Those of `load`, and if one is not a variable of the session's graph.
    pub fn load_only(&self, path: impl AsRef<Path>, variables: impl Operations) -> Result<()> {
        let (keys, variables) = named(self.variables("load", &variables)?);
        let is_used = |key: &str| {
            self.graph()
                .read()
                .named(key)
                .is_some_and(|entry| entry.is_variable())
        };
        load(self, path.as_ref(), &keys, variables, &is_used)
    }

    /// [`load`](Self::load) for one record of variables, with each leaf's path in the record as its
    /// key. This is how the weights of a published model are loaded.
    ///
    /// # Errors
    ///
    /// Those of [`load_only`](Self::load_only).
    pub fn load_record(
        &self,
        path: impl AsRef<Path>,
        record: &(impl Record + Handles),
    ) -> Result<()> {
        load_record(self, path.as_ref(), record)
    }
}

fn load_record(session: &Session, path: &Path, record: &dyn Handles) -> Result<()> {
    let leaves = Leaves::with_paths().handles(record);
    let used: HashSet<&str> = leaves.keys.iter().map(String::as_str).collect();
    load(
        session,
        path,
        &leaves.keys,
        session.variables("load", &leaves.items)?,
        &|key| used.contains(key),
    )
}

/// Each variable once, with its name.
fn named(mut variables: Vec<Arc<Entry>>) -> (Vec<String>, Vec<Arc<Entry>>) {
    sort_by_key(&mut variables, |entry| entry.id);
    variables.dedup_by_key(|entry| entry.id);
    (
        variables
            .iter()
            .map(|entry| entry.name.to_string())
            .collect(),
        variables,
    )
}

fn save(session: &Session, path: &Path, keys: &[String], variables: &[Arc<Entry>]) -> Result<()> {
    let values = session.values(variables)?;
    let failure = RefCell::new(None);
    // What the GPU or other workers hold passes through here a slab at a time.
    let stream = |nth: usize, out: &mut dyn Write| {
        let (variable, value) = (&variables[nth], &values[nth]);
        if value.is_all_here() {
            return encode(&value.array.erase(), out);
        }
        Block::slabs(&variable.fixed_shape(), SLAB).try_for_each(|slab| {
            let slab = value.block(variable, slab).map_err(|error| {
                failure.replace(Some(error));
                io::Error::other("a value could not be fetched")
            });
            encode(&slab?.erase(), out)
        })
    };
    let item = |(key, variable): (&'_ String, &Arc<Entry>)| Item {
        key: key.clone(),
        dtype: variable.dtype(),
        shape: variable.fixed_shape(),
    };
    let items: Vec<Item> = keys.iter().zip(variables).map(item).collect();
    write_with(path, &items, &stream).map_err(|error| failure.take().unwrap_or(error))
}

fn load(
    session: &Session,
    path: &Path,
    keys: &[String],
    variables: Vec<Arc<Entry>>,
    is_used: &dyn Fn(&str) -> bool,
) -> Result<()> {
    let (mut checkpoint, mut found) = (Checkpoint::open(path)?, Vec::new());
    for (key, variable) in keys.iter().zip(variables) {
        let shape: Vec<_> = variable.fixed_shape().into_iter().map(Some).collect();
        let stored = checkpoint.find(key, DType::from_ir(variable.dtype()), Some(&shape));
        found.extend(stored.map(|stored| (key, stored, variable)));
    }
    checkpoint.verdict(is_used)?;
    sort_by_key(&mut found, |(_, stored, _)| stored.offset);
    let read = found.into_iter().map(|(key, stored, variable)| {
        let Some(mut value) = session.blank_elsewhere(&variable)? else {
            return Ok((variable, Value::new(checkpoint.read(key, &stored)?)));
        };
        let mut start = 0;
        for slab in Block::slabs(&variable.fixed_shape(), SLAB) {
            let array = checkpoint.read(key, &stored.stretch(start, &slab.shape()))?;
            start += array.shape().iter().product::<usize>();
            value.set_block(&variable, slab, array)?;
        }
        Ok((variable, value))
    });
    session.store(read.collect::<Result<_>>()?)
}

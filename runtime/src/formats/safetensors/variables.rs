//! A session's variables in a checkpoint, under their names or their paths in a record.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use eingraph_ir::sort_by_key;

use super::matching::{Found, Matching};
use super::wanted::Wanted;
use super::{Checkpoint, IntoCheckpoint, shard};
use crate::array::{AnyArray, AnyFeed, with_array};
use crate::compile::block::Block;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Item, Stored, encode};
use crate::graph::{Entry, Operations};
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
    /// A path that ends in `.npz` gives a NumPy archive instead, with the feature `npy`.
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
    /// If the session is closed, a variable has no value, or the file cannot be written. Also if this
    /// session loaded that same file, and the save would drop one of its keys, replace a value that was
    /// never read, or change the keys of a shard.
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

    /// Gives every variable of the graph the value that a checkpoint has under its name.
    ///
    /// `from` is a path or a [`Checkpoint`]. Each variable must have a key, and each key a variable.
    /// All change at once, and their initialisers will not run. Element types must match, but those
    /// that tensors cannot hold widen: `F16` and `BF16` to `f32` or `f64`, and small or unsigned
    /// integers to `i32` or `i64`.
    ///
    /// # Errors
    ///
    /// If the session is closed, or the file cannot be read or is malformed.
    /// [`Error::WrongCheckpoint`] lists every key that is missing, is left over, or has the wrong
    /// type or shape. After an error no variable has changed.
    pub fn load(&self, from: impl IntoCheckpoint) -> Result<()> {
        self.load_only(from, self.graph().variables())
    }

    /// [`load`](Self::load) for some variables, given as handles or names.
    ///
    /// The keys of the graph's other variables are passed over. Any other key is left over.
    ///
    /// # Errors
    ///
    /// Those of `load`, and if one is not a variable of the session's graph.
    pub fn load_only(&self, from: impl IntoCheckpoint, variables: impl Operations) -> Result<()> {
        let (keys, variables) = named(self.variables("load", &variables)?);
        let is_variable = |key: &str| {
            let graph = self.graph().read();
            graph.named(key).is_some_and(|entry| entry.is_variable())
        };
        let wanted = Wanted {
            is_passed_over: Some(&is_variable),
            ..Wanted::default()
        };
        load(self, &from.open()?, &keys, variables, wanted)
    }

    /// [`load`](Self::load) for one record of variables, with each leaf's path in the record as its
    /// key. This is how the weights of a published model are loaded.
    ///
    /// # Errors
    ///
    /// Those of `load`, and if a leaf is not a variable of the session's graph.
    pub fn load_record(
        &self,
        from: impl IntoCheckpoint,
        record: &(impl Record + Handles),
    ) -> Result<()> {
        let keys = Leaves::with_paths().handles(record).keys;
        let variables = self.variables("load", record)?;
        let name = |(key, variable): (&String, &Arc<Entry>)| {
            Some(variable.name.strip_suffix(key)?.strip_suffix('.')?.into())
        };
        let wanted = Wanted {
            record: keys.iter().zip(&variables).find_map(name),
            ..Wanted::default()
        };
        load(self, &from.open()?, &keys, variables, wanted)
    }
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
    let ties = session.files().check_save(path, keys);
    let ties = ties.map_err(|error| Error::writing(path, &error))?;
    let values = session.values(variables)?;
    // What the GPU or other workers hold passes through here a slab at a time.
    let stream = |nth: usize, out: &mut dyn Write| {
        let (variable, value) = (&variables[nth], &values[nth]);
        if value.is_all_here() {
            return encode(&value.array.erase(), out);
        }
        Block::slabs(&variable.fixed_shape(), SLAB).try_for_each(|slab| {
            let slab = value.block(variable, slab).map_err(io::Error::other)?;
            encode(&slab.erase(), out)
        })
    };
    let item = |(key, variable): (&'_ String, &Arc<Entry>)| Item {
        key: key.clone(),
        dtype: DType::from_ir(variable.dtype()),
        shape: variable.fixed_shape(),
    };
    let items: Vec<Item> = keys.iter().zip(variables).map(item).collect();
    shard::write(path, &items, &ties, &stream)?;
    session.files().note_save(path, ties);
    Ok(())
}

fn load(
    session: &Session,
    checkpoint: &Checkpoint,
    keys: &[String],
    variables: Vec<Arc<Entry>>,
    mut wanted: Wanted<'_>,
) -> Result<()> {
    wanted.has_values = true;
    let (mut matching, mut found) = (Matching::new(checkpoint, wanted), Vec::new());
    for (key, variable) in keys.iter().zip(variables) {
        let shape: Vec<_> = variable.fixed_shape().into_iter().map(Some).collect();
        let array = matching.find(key, DType::from_ir(variable.dtype()), &shape)?;
        found.extend(array.map(|array| (array, variable)));
    }
    let unread = matching.unread();
    matching.finish()?;
    sort_by_key(&mut found, |(array, _)| array.position());
    let read = found.into_iter().map(|(array, variable)| {
        let value = read_value(session, &array, &variable)?;
        Ok((variable, value))
    });
    session.store(read.collect::<Result<_>>()?)?;
    session.files().note_load(checkpoint, unread);
    Ok(())
}

fn read_value(session: &Session, array: &Found<'_>, variable: &Arc<Entry>) -> Result<Value> {
    let Some(mut value) = session.blank_elsewhere(variable)? else {
        return Ok(Value::new(in_c_order(array.read()?)));
    };
    // A slab is not one stretch of an array in Fortran order.
    let most = if array.stored.is_fortran {
        usize::MAX
    } else {
        SLAB
    };
    array.elements(|bytes| {
        Block::slabs(&variable.fixed_shape(), most).try_for_each(|slab| {
            let stored = Stored {
                shape: slab.shape().to_vec(),
                ..array.stored.clone()
            };
            let elements = in_c_order(stored.decode(bytes, array.dtype)?);
            (value.set_block(variable, slab, elements)).map_err(io::Error::other)
        })
    })?;
    Ok(value)
}

fn in_c_order(array: AnyArray) -> AnyArray {
    match array.is_in_c_order() {
        true => array,
        false => with_array!(array, array => array.as_standard_layout().into_owned().into()),
    }
}

//! A record of arrays as a safetensors file, with each leaf's path as its key.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::Path;

use ndarray::{Array, Array0, Dimension};

use super::safetensors::{Checkpoint, write};
use crate::array::{AnyArray, ArrayIn};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::record::{self, Holds, Leaves, Make, Record, Source};

/// Writes a record of arrays to a safetensors file, with each leaf's path as its key. It needs the
/// feature `safetensors`.
///
/// ```
/// use eingraph::{graph, read_record, write_record};
/// use ndarray::array;
///
/// graph! {
///     struct Line<N> { slope: f64[N], #[name = "b"] offset: f64[] }
/// }
///
/// let path = std::env::temp_dir().join(format!("line-{}.safetensors", std::process::id()));
/// let line = Line { slope: array![2.0, 4.0], offset: 1.0 };
/// write_record(&path, &line)?;
/// assert_eq!(read_record::<Line>(&path)?, line);
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If the file cannot be written. An old file is then left whole.
pub fn write_record<R: Record + Holds<R::Untyped>>(
    path: impl AsRef<Path>,
    record: &R,
) -> Result<()> {
    write_leaves(
        path.as_ref(),
        Leaves::with_paths().arrays::<R::Untyped, _>(record),
    )
}

fn write_leaves(path: &Path, leaves: Leaves<ArrayIn<'_>>) -> Result<()> {
    write(
        path,
        leaves
            .keys
            .iter()
            .map(String::as_str)
            .zip(leaves.items)
            .collect(),
    )
}

/// Reads a record of owned arrays from a safetensors file, in which each leaf's path is its key. It
/// needs the feature `safetensors`.
///
/// The file gives the extents and the lengths of arrays, which are checked when the record is fed.
/// Other keys are ignored, and element types widen as for [`Session::load`](crate::Session::load).
///
/// # Errors
///
/// If the file cannot be read or is malformed. [`Error::WrongCheckpoint`] lists every key that is
/// missing or has the wrong element type or rank.
pub fn read_record<R: Record + Make<Reader>>(path: impl AsRef<Path>) -> Result<R> {
    let mut reader = Reader::open(path.as_ref())?;
    let record = R::make(&mut reader);
    reader.finish().map(|()| record)
}

/// A file that is being read into a record. After a fault it gives stand-ins, and looks for more.
pub struct Reader {
    checkpoint: Checkpoint,
    /// The keys that no leaf has asked for yet.
    unused: BTreeSet<String>,
    path: record::Path,
    failure: Option<Error>,
}

impl Reader {
    fn open(path: &Path) -> Result<Self> {
        let checkpoint = Checkpoint::open(path)?;
        Ok(Self {
            unused: checkpoint.keys().into_iter().collect(),
            checkpoint,
            path: record::Path::default(),
            failure: None,
        })
    }

    fn leaf(&mut self, dtype: DType, rank: Option<usize>) -> Option<AnyArray> {
        let (key, shape) = (&self.path.text, rank.map(|rank| vec![None; rank]));
        self.unused.remove(key);
        let stored = self.checkpoint.find(key, dtype, shape.as_deref())?;
        if self.checkpoint.has_faults() || self.failure.is_some() {
            return None;
        }
        self.checkpoint
            .read(key, &stored)
            .map_err(|error| self.failure = Some(error))
            .ok()
    }

    fn finish(self) -> Result<()> {
        self.checkpoint.verdict(&|key| !self.unused.contains(key))?;
        self.failure.map_or(Ok(()), Err)
    }
}

impl Source for Reader {
    /// One more than the last position that a key has here, so that those before it are missed.
    fn length(&mut self) -> usize {
        let prefix = match self.path.text.as_str() {
            "" => String::new(),
            path => format!("{path}."),
        };
        let keys = self
            .unused
            .range(prefix.clone()..)
            .map_while(|key| key.strip_prefix(&prefix));
        let positions = keys.filter_map(|rest| rest.split('.').next()?.parse::<usize>().ok());
        // In another's file, no entry at all is far likelier a wrong `#[name]` than an empty array.
        let least = usize::from(!self.checkpoint.is_ours());
        positions
            .max()
            .map_or(least, |last| last.min(self.unused.len()) + 1)
    }

    fn enter(&mut self, key: &dyn Display) {
        self.path.enter(key);
    }

    fn leave(&mut self) {
        self.path.leave();
    }
}

impl<T: Element, D: Dimension> Make<Reader> for Array<T, D> {
    fn make(reader: &mut Reader) -> Self {
        let array = reader.leaf(DType::of::<T>(), D::NDIM);
        let array = array.and_then(|array| array.into_array().ok()?.into_dimensionality().ok());
        array.unwrap_or_else(|| Self::default(D::zeros(D::NDIM.unwrap_or(1))))
    }
}

impl<T: Element> Make<Reader> for T {
    fn make(reader: &mut Reader) -> Self {
        Array0::make(reader).into_scalar()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

//! A record of arrays in a checkpoint, with each leaf's path as its key.

use std::fmt::{self, Display};
use std::path::Path;

use ndarray::{Array, Array0, Dimension};

use super::matching::Matching;
use super::wanted::Wanted;
use super::{Checkpoint, IntoCheckpoint, shard};
use crate::array::{AnyArray, ArrayIn};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Item, encode};
use crate::formats::file::malformed;
use crate::record::{self, Declared, Holds, Leaves, Make, Outline, Record, Source};
use crate::session::history::Ties;

/// Writes a record of arrays to a safetensors file, with each leaf's path as its key. It needs the
/// feature `safetensors`.
///
/// A path that ends in `.npz` gives a NumPy archive instead, with the feature `npy`.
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
/// If an element type, an extent or the length of an array is not what the `struct` declares, or the
/// file cannot be written. An old file is then left whole.
pub fn write_record<R: Record + Holds<R::Untyped>>(
    path: impl AsRef<Path>,
    record: &R,
) -> Result<()> {
    let leaves = Leaves::with_paths().arrays::<R::Untyped, _>(record);
    write_leaves(path.as_ref(), R::declared(), &leaves)
}

fn write_leaves(path: &Path, declared: Declared, leaves: &Leaves<ArrayIn<'_>>) -> Result<()> {
    let items = leaves.keys.iter().zip(&leaves.items);
    let items: Vec<_> = items.map(|(key, array)| Item::of(key, array)).collect();
    let mut lengths = leaves.lengths.iter().copied();
    let mut outline = Outline::new(&declared, &mut |_, _| lengths.next().unwrap_or(0));
    for (leaf, item) in outline.leaves.iter_mut().zip(&items) {
        leaf.found = Some((item.dtype, item.shape.clone()));
    }
    let misfits = outline.misfits();
    if !misfits.is_empty() {
        let lines = misfits.iter().map(|misfit| {
            let (key, expected, found) = (&misfit.variable, &misfit.expected, &misfit.found);
            format!("\n  `{key}` is {expected}, but is given {found}")
        });
        let lines: String = lines.collect();
        let reason = format!("the record does not fit its declaration:{lines}");
        return Err(Error::writing(path, &malformed(reason)));
    }
    shard::write(path, &items, &Ties::new(), &|nth, out| {
        encode(&leaves.items[nth], out)
    })
}

/// Reads a record of owned arrays from a checkpoint, in which each leaf's path is its key. It needs
/// the feature `safetensors`.
///
/// `from` is a path or a [`Checkpoint`]. The file gives the values of the `struct`'s dimensions, and
/// every extent and length must agree with them. Element types widen as for
/// [`Session::load`](crate::Session::load).
///
/// # Errors
///
/// If the file cannot be read or is malformed. [`Error::WrongCheckpoint`] lists every key that is
/// missing, is left over, or has the wrong type or shape. No leaf may be missing even from a
/// [partial](Checkpoint::partial) checkpoint, since it has no value to keep.
pub fn read_record<R: Record + Make<Reader>>(from: impl IntoCheckpoint) -> Result<R> {
    let mut reader = Reader::new(from.open()?, R::declared());
    // The Rust type chooses the element types. A first walk learns them, and reads nothing.
    R::make(&mut reader);
    reader.read()?;
    Ok(R::make(&mut reader))
}

/// A checkpoint that is being read into a record.
pub struct Reader {
    checkpoint: Checkpoint,
    outline: Outline,
    /// Whether the file gave the length of an array.
    follows_file: bool,
    /// How many lengths of the outline have been given out.
    lengths_taken: usize,
    path: record::Path,
    /// The key, element type and rank of each leaf of the Rust type.
    wanted: Vec<(String, DType, Option<usize>)>,
    /// Their arrays, once they have been read.
    arrays: std::vec::IntoIter<AnyArray>,
}

impl Reader {
    fn new(checkpoint: Checkpoint, declared: Declared) -> Self {
        let mut follows_file = false;
        let mut length = |path: &str, stated: Option<usize>| {
            follows_file |= stated.is_none();
            stated.unwrap_or_else(|| checkpoint.length_of(path))
        };
        Self {
            outline: Outline::new(&declared, &mut length),
            follows_file,
            checkpoint,
            lengths_taken: 0,
            path: record::Path::default(),
            wanted: Vec::new(),
            arrays: Vec::new().into_iter(),
        }
    }

    fn read(&mut self) -> Result<()> {
        let wanted = Wanted {
            follows_file: self.follows_file,
            ..Wanted::default()
        };
        let (mut matching, mut found) = (Matching::new(&self.checkpoint, wanted), Vec::new());
        let mut leaves = self.outline.leaves.iter_mut();
        for (key, dtype, rank) in &self.wanted {
            let leaf = leaves.next();
            let rank = match rank.or(leaf.as_ref().and_then(|leaf| leaf.rank())) {
                Some(rank) => rank,
                None => matching.stored_rank(key, *dtype)?.unwrap_or(0),
            };
            let array = matching.find(key, *dtype, &vec![None; rank])?;
            if let (Some(leaf), Some(array)) = (leaf, &array) {
                leaf.read_as(*dtype, &array.stored.shape);
            }
            found.extend(array);
        }
        matching.mismatched.extend(self.outline.misfits());
        matching.finish()?;
        let arrays = found.iter().map(|array| array.read());
        self.arrays = arrays.collect::<Result<Vec<_>>>()?.into_iter();
        self.lengths_taken = 0;
        Ok(())
    }

    fn leaf(&mut self, dtype: DType, rank: Option<usize>) -> Option<AnyArray> {
        let array = self.arrays.next();
        if array.is_none() {
            self.wanted.push((self.path.text.clone(), dtype, rank));
        }
        array
    }
}

impl Source for Reader {
    fn length(&mut self) -> usize {
        let array = self.outline.arrays.get(self.lengths_taken);
        self.lengths_taken += 1;
        array.map_or(0, |array| array.length)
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
        let Some(array) = reader.leaf(DType::of::<T>(), D::NDIM) else {
            return Self::default(D::zeros(D::NDIM.unwrap_or(1)));
        };
        let array = array.into_array().expect("it was read as `T`");
        array.into_dimensionality().expect("its rank was checked")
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

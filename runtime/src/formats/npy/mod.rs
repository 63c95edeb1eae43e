//! NumPy's `.npy` files, each of which holds one array.

pub(super) mod header;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use eingraph_ir::count;
use ndarray::{Array, Dimension};

use crate::array::{AnyArray, AnyFeed, ArrayIn};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Length, Stored, encode};
use crate::formats::file::{malformed, write_atomically};

/// Reads a `.npy` file whose element type and rank are known. Needs the feature `npy`.
///
/// The elements must be `T`, or of a type that tensors cannot hold and that widens to `T`, as
/// `float16` and `uint8` do. See [`AnyArray::read_npy`] for a file that may hold anything.
///
/// ```
/// use ndarray::{Array2, array};
///
/// let path = std::env::temp_dir().join(format!("eingraph-{}.npy", std::process::id()));
/// let x = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// eingraph::write_npy(&path, x.t())?;
/// let y: Array2<f64> = eingraph::read_npy(&path)?;
/// assert_eq!(y, x.t());
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If the file cannot be read, is malformed, has another rank, or has elements that do not widen
/// to `T`.
pub fn read_npy<T: Element, D: Dimension>(path: impl AsRef<Path>) -> Result<Array<T, D>> {
    let path = path.as_ref();
    let array = read(path, Some(DType::of::<T>()), D::NDIM);
    typed(array.map_err(|error| Error::reading(path, &error))?)
}

/// Writes an array, a view or a scalar as a `.npy` file in C order. Needs the feature `npy`.
///
/// An old file is replaced all at once.
///
/// # Errors
///
/// If the file cannot be written, or NumPy could not read it, as with more than 64 axes. An old file
/// is then untouched.
pub fn write_npy(path: impl AsRef<Path>, array: impl AnyFeed) -> Result<()> {
    write(path.as_ref(), &array.erase())
}

impl AnyArray {
    /// Reads a `.npy` file of either byte order. Needs the feature `npy`.
    ///
    /// A Fortran-order file gives an array with Fortran strides. `float16` widens to `f32`, 8-bit
    /// and 16-bit integers to `i32`, and `uint32` and `uint64` to `i64`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is malformed, or holds something other than such numbers.
    pub fn read_npy(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read(path, None, None).map_err(|error| Error::reading(path, &error))
    }
}

fn read(path: &Path, dtype: Option<DType>, rank: Option<usize>) -> io::Result<AnyArray> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    // A pipe has no length, and shows that it is short only by ending.
    let length = match metadata.is_file() {
        true => Length::Known,
        false => Length::Claimed,
    };
    let stored = header::read(&mut file, length)?;
    let dtype = fitting(&stored, dtype, rank)?;
    if length == Length::Known {
        stored.check_length(metadata.len().saturating_sub(file.stream_position()?))?;
    }
    stored.decode(&mut file, dtype)
}

/// The element type to read as, if the array has what the caller asks for.
pub(super) fn fitting(
    Stored {
        encoding, shape, ..
    }: &Stored,
    dtype: Option<DType>,
    rank: Option<usize>,
) -> io::Result<DType> {
    let dtype = dtype.unwrap_or(encoding.widens_to()[0]);
    if !encoding.widens_to().contains(&dtype) {
        let found = encoding.name();
        return Err(malformed(format!("expected {dtype}, but it holds {found}")));
    }
    if let Some(rank) = rank.filter(|&rank| rank != shape.len()) {
        let axes = count(rank, "axis", "axes");
        return Err(malformed(format!(
            "expected {axes}, but its shape is {shape:?}"
        )));
    }
    Ok(dtype)
}

/// An array that was [`fitting`] for `T` and `D`.
pub(super) fn typed<T: Element, D: Dimension>(array: AnyArray) -> Result<Array<T, D>> {
    let array = array.into_array()?.into_dimensionality();
    Ok(array.expect("the rank has been checked"))
}

fn write(path: &Path, array: &ArrayIn<'_>) -> Result<()> {
    let layout = array.layout();
    let header = header::of(DType::from_ir(layout.dtype), layout.shape);
    let header = header.map_err(|error| Error::writing(path, &error))?;
    write_atomically(path, |out| {
        out.write_all(&header)?;
        encode(array, out)
    })
}

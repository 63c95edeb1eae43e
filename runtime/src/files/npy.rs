//! NumPy's `.npy` files, each of which holds one array.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use eingraph_ir::count;
use ndarray::{Array, Dimension};

use super::encoding::{Encoded, Encoding, element_count, encode};
use super::npy_header::{self, Header};
use super::{malformed, write_atomically};
use crate::array::{AnyArray, AnyFeed, ArrayIn, with_array};
use crate::element::{DType, Element};
use crate::error::{Error, Result};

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
    let array = array.map_err(|error| Error::reading(path, &error))?;
    let array = array.into_array()?.into_dimensionality();
    Ok(array.expect("the rank has been checked"))
}

/// Writes an array, a view or a scalar as a `.npy` file in C order. Needs the feature `npy`.
///
/// An old file is replaced all at once.
///
/// # Errors
///
/// If the file cannot be written. An old one is then untouched.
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
    let Header {
        encoding,
        is_big_endian,
        is_fortran,
        mut shape,
    } = npy_header::read(&mut file)?;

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
    // A pipe has no length, and shows that it is short only by ending.
    let metadata = file.metadata()?;
    if let Some(len) = element_count(&shape).filter(|_| metadata.is_file()) {
        let needed = len as u128 * encoding.size() as u128;
        let held = metadata.len().saturating_sub(file.stream_position()?);
        if needed > held.into() {
            return Err(malformed(format!(
                "it is truncated: the shape {shape:?} needs {needed} bytes, but {held} follow the header"
            )));
        }
    }

    if is_fortran {
        shape.reverse();
    }
    let encoded = Encoded {
        bytes: &mut file,
        encoding,
        is_big_endian,
        shape: &shape,
    };
    let mut array = encoded.decode(dtype)?;
    if is_fortran {
        with_array!(&mut array, array => array.reverse_axes());
    }
    Ok(array)
}

fn write(path: &Path, array: &ArrayIn<'_>) -> Result<()> {
    let encoding = Encoding::of(DType::from_ir(array.layout().dtype));
    write_atomically(path, |out| {
        npy_header::write(encoding, array.layout().shape, out)?;
        encode(array, out)
    })
}

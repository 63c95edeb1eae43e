//! NumPy's `.npz` files: zip archives with a `.npy` file for each array.

mod write;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ndarray::{Array, Dimension};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

#[cfg(feature = "safetensors")]
pub(super) use self::write::write;
pub use self::write::{write_npz, write_npz_compressed};
use crate::array::AnyArray;
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Length, Stored};
use crate::formats::file::{at_key, malformed};
use crate::formats::npy;
use crate::graph::printable;

/// What follows an array's key in the name of its member.
const SUFFIX: &str = ".npy";

/// Deflate's best ratio: a run of 258 bytes in two bits.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Reads every array of a `.npz` file, compressed or not. Needs the feature `npy`.
///
/// [`Npz`] reads them one at a time, with their types checked.
///
/// ```
/// use eingraph::{AnyArray, read_npz, write_npz};
/// use ndarray::array;
///
/// let path = std::env::temp_dir().join(format!("eingraph-{}.npz", std::process::id()));
/// let (x, labels) = (AnyArray::from(array![[0.5, 1.5]]), AnyArray::from(array![3_i64]));
/// write_npz(&path, [("x", &x), ("labels", &labels)])?;
/// assert_eq!(read_npz(&path)?["labels"], labels);
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If the file cannot be read or is malformed, or [`AnyArray::read_npy`] would refuse an array.
pub fn read_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, AnyArray>> {
    Npz::open(path)?.read_all()
}

/// An open `.npz` file, whose arrays are read on demand. Needs the feature `npy`.
///
/// ```
/// use eingraph::{Npz, write_npz_compressed};
/// use ndarray::{Array1, array};
///
/// let path = std::env::temp_dir().join(format!("eingraph-open-{}.npz", std::process::id()));
/// write_npz_compressed(&path, [("x", &array![1.0, 2.0]), ("y", &array![3.0])])?;
/// let file = Npz::open(&path)?;
/// assert!(file.keys().eq(["x", "y"]));
/// let y: Array1<f64> = file.read("y")?;
/// assert_eq!(y, array![3.0]);
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), eingraph::Error>(())
/// ```
pub struct Npz {
    path: PathBuf,
    archive: Mutex<ZipArchive<BufReader<File>>>,
    /// The position of each key's member in the archive.
    members: BTreeMap<String, usize>,
}

impl Npz {
    /// Reads the list of the file's arrays.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is not a zip archive, or claims more bytes than it can hold.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened = File::open(path).and_then(|file| Self::new(path, file));
        opened.map_err(|error| Error::reading(path, &error))
    }

    pub(super) fn new(path: &Path, mut file: File) -> io::Result<Self> {
        let mut start = Vec::new();
        file.rewind()?;
        (&mut file).take(8).read_to_end(&mut start)?;
        if start.starts_with(npy::header::MAGIC) {
            return Err(malformed("it is a .npy file, which `read_npy` reads"));
        }
        if !start.starts_with(b"PK") {
            return Err(malformed("it is not a .npz file"));
        }
        // Members that shared their bytes could expand without bound.
        let mut unclaimed = file.metadata()?.len();
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
        if archive.has_duplicate_names() {
            return Err(malformed("two of its arrays have the same key"));
        }
        let mut members = BTreeMap::new();
        for position in 0..archive.len() {
            let member = archive.by_index_data(position).map_err(unreadable)?;
            let name = member.name().map_err(unreadable)?;
            if name.ends_with("/data.pkl") {
                return Err(malformed(
                    "it is a zip archive of a pickle, as `torch.save` writes; save the weights as safetensors",
                ));
            }
            let key = name.strip_suffix(SUFFIX).unwrap_or(&name);
            let (size, packed) = (member.size(), member.compressed_size());
            let most = match member.compression() {
                CompressionMethod::Stored => packed,
                CompressionMethod::Deflated => packed.saturating_mul(MAX_DEFLATE_RATIO),
                // Reading it will name the method.
                _ => size,
            };
            if packed > unclaimed || size > most {
                let claim = size.max(packed);
                let reason = format!("it claims {claim} bytes, which the file cannot hold");
                return Err(at_key(key, malformed(reason)));
            }
            unclaimed -= packed;
            if !member.is_dir() && members.insert(key.to_owned(), position).is_some() {
                return Err(repeated(key));
            }
        }
        // No checksum covers the names, or the number of members.
        archive.validate_header_consistency().map_err(unreadable)?;
        Ok(Self {
            path: path.into(),
            archive: Mutex::new(archive),
            members,
        })
    }

    /// The keys of the arrays, in alphabetical order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// Reads an array whose element type and rank are known, as [`read_npy`](crate::read_npy) does.
    ///
    /// # Errors
    ///
    /// Those of `read_npy`, and if the file lacks the key.
    pub fn read<T: Element, D: Dimension>(&self, key: &str) -> Result<Array<T, D>> {
        npy::typed(self.array(key, Some(DType::of::<T>()), D::NDIM)?)
    }

    /// Reads an array of any type, as [`AnyArray::read_npy`] does.
    ///
    /// # Errors
    ///
    /// Those of `read_npy`, and if the file lacks the key.
    pub fn read_any(&self, key: &str) -> Result<AnyArray> {
        self.array(key, None, None)
    }

    fn read_all(&self) -> Result<BTreeMap<String, AnyArray>> {
        let read = |key: &str| Ok((key.to_owned(), self.read_any(key)?));
        self.keys()
            .map(read)
            .collect::<Result<_>>()
            .map_err(|mut error| {
                if let Error::File { reason, .. } = &mut error {
                    reason.push_str("\nhelp: `Npz::open(path)?.read(key)` reads one array alone");
                }
                error
            })
    }

    fn array(&self, key: &str, dtype: Option<DType>, rank: Option<usize>) -> Result<AnyArray> {
        let array = self.elements(key, |stored, bytes| {
            stored.decode(bytes, npy::fitting(stored, dtype, rank)?)
        });
        array.map_err(|error| Error::reading(&self.path, &error))
    }

    /// Has `read` take an array's elements, and then verifies the member's checksum.
    pub(super) fn elements<R>(
        &self,
        key: &str,
        read: impl FnOnce(&Stored, &mut dyn Read) -> io::Result<R>,
    ) -> io::Result<R> {
        self.member(key, |stored, bytes| {
            let result = read(&stored, bytes)?;
            io::copy(bytes, &mut io::sink())?;
            Ok(result)
        })
    }

    /// Gives `read` an array's checked header, and the bytes after it.
    pub(super) fn member<R>(
        &self,
        key: &str,
        read: impl FnOnce(Stored, &mut dyn Read) -> io::Result<R>,
    ) -> io::Result<R> {
        let &position = self.members.get(key).ok_or_else(|| self.lacks(key))?;
        let mut archive = self.archive.lock().unwrap_or_else(PoisonError::into_inner);
        let result = archive
            .by_index(position)
            .map_err(unreadable)
            .and_then(|member| {
                let size = member.size();
                let length = match member.compression() {
                    CompressionMethod::Stored => Length::Known,
                    _ => Length::Claimed,
                };
                // The checksum is verified by a read at the end, which the extra byte lets through.
                let mut bytes = member.take(size.saturating_add(1));
                let stored = npy::header::read(&mut bytes, length)?;
                stored.check_length(bytes.limit().saturating_sub(1))?;
                read(stored, &mut bytes)
            });
        result.map_err(|error| match error.kind() {
            // This is how a broken deflate stream and an unknown method are reported.
            ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::UnexpectedEof => {
                at_key(key, malformed(error.to_string()))
            }
            _ => at_key(key, error),
        })
    }

    fn lacks(&self, key: &str) -> io::Error {
        let keys = self.keys().map(|key| format!("`{}`", printable(key)));
        malformed(match self.members.is_empty() {
            true => format!("it has no array `{key}`, nor any other"),
            false => format!("it has no array `{key}`, only {}", eingraph_ir::list(keys)),
        })
    }
}

impl fmt::Debug for Npz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut npz = f.debug_struct("Npz");
        npz.field("path", &self.path).finish_non_exhaustive()
    }
}

fn unreadable(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) if error.raw_os_error().is_some() => error,
        ZipError::Io(_) | ZipError::InvalidArchive(_) => {
            malformed(format!("it is truncated or damaged: {error}"))
        }
        _ => malformed(error.to_string()),
    }
}

fn repeated(key: &str) -> io::Error {
    malformed(format!("two arrays have the key `{}`", printable(key)))
}

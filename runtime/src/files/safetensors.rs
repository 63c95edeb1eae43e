//! The safetensors format: arrays under keys.
//!
//! The `safetensors` crate checks a header. The elements are streamed here, so that neither writing
//! nor reading holds a second copy of them.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use ::safetensors::Dtype;
use ::safetensors::tensor::{Metadata, TensorInfo};
use eingraph_ir::{list, sort_by_key};
use serde_json::{Map, json};

use super::encoding::{Encoded, Encoding, encode, fill};
use super::{malformed, write_atomically};
use crate::array::{AnyArray, ArrayIn};
use crate::element::DType;
use crate::error::{Error, Mismatch, Result};

/// The format that we write. It rises only when an older release would misread a file.
const VERSION: u32 = 1;

/// The header's entry that is not a tensor, and our two keys in it.
const METADATA: &str = "__metadata__";
const VERSION_KEY: &str = "eingraph.version";
const C64_KEY: &str = "eingraph.c64";

/// The format's limit on the bytes in a header.
const MAX_HEADER: u64 = 100_000_000;

/// safetensors names a complex type for both parts together, and has none with `f64` parts.
const DTYPES: [(Dtype, Encoding); 14] = [
    (Dtype::BOOL, Encoding::Bool),
    (Dtype::I8, Encoding::I8),
    (Dtype::I16, Encoding::I16),
    (Dtype::I32, Encoding::I32),
    (Dtype::I64, Encoding::I64),
    (Dtype::U8, Encoding::U8),
    (Dtype::U16, Encoding::U16),
    (Dtype::U32, Encoding::U32),
    (Dtype::U64, Encoding::U64),
    (Dtype::F16, Encoding::F16),
    (Dtype::BF16, Encoding::Bf16),
    (Dtype::F32, Encoding::F32),
    (Dtype::F64, Encoding::F64),
    (Dtype::C64, Encoding::C32),
];

/// An array that is to be written.
pub(super) struct Item {
    pub(super) key: String,
    pub(super) dtype: eingraph_ir::DType,
    pub(super) shape: Vec<usize>,
}

/// Writes each array under its key.
pub(super) fn write(path: &Path, arrays: Vec<(&str, ArrayIn<'_>)>) -> Result<()> {
    let item = |(key, array): &(&str, ArrayIn<'_>)| Item {
        key: key.to_string(),
        dtype: array.layout().dtype,
        shape: array.layout().shape.to_vec(),
    };
    let items: Vec<Item> = arrays.iter().map(item).collect();
    write_with(path, &items, &|nth, out| encode(&arrays[nth].1, out))
}

/// `elements` [encodes](encode) those of the item at a position.
pub(super) fn write_with(
    path: &Path,
    items: &[Item],
    elements: &dyn Fn(usize, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    // With the widest elements first, each array is aligned for readers that map the file.
    let mut order: Vec<usize> = (0..items.len()).collect();
    sort_by_key(&mut order, |&nth| {
        (Reverse(items[nth].dtype.size()), &items[nth].key)
    });
    let header = header(order.iter().map(|&nth| &items[nth]));
    let header = header.map_err(|error| Error::writing(path, &error))?;
    write_atomically(path, |out: &mut dyn Write| {
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        order.iter().try_for_each(|&nth| elements(nth, out))
    })
}

fn header<'a>(items: impl Iterator<Item = &'a Item>) -> io::Result<Vec<u8>> {
    let (mut entries, mut complex, mut end) = (Map::new(), Vec::new(), 0);
    for Item { key, dtype, shape } in items {
        let (mut encoding, mut shape) = (Encoding::of(DType::from_ir(*dtype)), shape.clone());
        let start = end;
        end += shape.iter().product::<usize>() * encoding.size();
        if encoding == Encoding::C64 {
            encoding = Encoding::F64;
            shape.push(2);
            complex.push(key);
        }
        let found = DTYPES.iter().find(|(_, known)| *known == encoding);
        let info = TensorInfo {
            dtype: found.expect("each other element type has a name").0,
            shape,
            data_offsets: (start, end),
        };
        if entries.insert(key.to_string(), json!(info)).is_some() {
            return Err(malformed(format!("two tensors have the key `{key}`")));
        }
    }
    let mut metadata = json!({ VERSION_KEY: VERSION.to_string() });
    if !complex.is_empty() {
        metadata[C64_KEY] = json!(complex).to_string().into();
    }
    if entries.insert(METADATA.into(), metadata).is_some() {
        return Err(malformed(format!(
            "safetensors reserves the name `{METADATA}`, which a variable has"
        )));
    }
    let mut header = serde_json::to_vec(&entries)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    match header.len() as u64 {
        ..=MAX_HEADER => Ok(header),
        len => Err(malformed(format!(
            "its header would take {len} bytes, and may have {MAX_HEADER}"
        ))),
    }
}

/// Where and how an array is stored.
pub(super) struct Stored {
    pub(super) offset: u64,
    encoding: Encoding,
    dtype: DType,
    shape: Vec<usize>,
}

impl Stored {
    /// The elements from position `start` on, as an array of `shape`.
    pub(super) fn stretch(&self, start: usize, shape: &[usize]) -> Self {
        Self {
            offset: self.offset + (start * self.encoding.size()) as u64,
            shape: shape.to_vec(),
            ..*self
        }
    }
}

/// An open file whose header has been checked against its length.
pub(super) struct Checkpoint {
    path: std::path::PathBuf,
    file: File,
    /// The keys that were looked for and are not there, and those that do not fit.
    missing: Vec<String>,
    mismatched: Vec<Mismatch>,
    header: Metadata,
    /// Where the elements begin.
    start: u64,
    /// The keys whose pairs of `F64` are complex numbers. Only a file of ours says which.
    complex: Option<HashSet<String>>,
}

impl Checkpoint {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Self::checked(path).map_err(|error| Error::reading(path, &error))
    }

    fn checked(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let mut first = Vec::new();
        (&mut file).take(9).read_to_end(&mut first)?;
        let len = match first.split_first_chunk() {
            Some((&len, b"{")) if u64::from_le_bytes(len) <= MAX_HEADER => u64::from_le_bytes(len),
            // Text that has a brace there has no zero before it.
            Some((&len, b"{")) if len[7] == 0 => {
                let len = u64::from_le_bytes(len);
                return Err(malformed(format!(
                    "its header claims {len} bytes, and may have {MAX_HEADER}"
                )));
            }
            _ if first.starts_with(b"PK\x03\x04") => {
                return Err(malformed(
                    "it is a zip archive, as `torch.save` and `numpy.savez` write, and not a safetensors file",
                ));
            }
            _ => return Err(malformed("it is not a safetensors file")),
        };
        let (start, held) = (8 + len, file.seek(SeekFrom::End(0))?);
        let wrong_length = |needed: u64| {
            let fault = if held < needed {
                "truncated"
            } else {
                "too long"
            };
            malformed(format!(
                "it is {fault}: its header calls for {needed} bytes, but it has {held}"
            ))
        };
        if held < start {
            return Err(wrong_length(start));
        }
        let mut text = vec![0; len as usize];
        file.seek(SeekFrom::Start(8))?;
        fill(&mut file, &mut text)?;
        let bad_header = |error| malformed(format!("its header is malformed: {error}"));
        let header: Metadata = serde_json::from_slice(&text).map_err(bad_header)?;
        let needed = start.saturating_add(header.data_len() as u64);
        if held != needed {
            return Err(wrong_length(needed));
        }

        let field = |key| header.metadata().as_ref()?.get(key);
        let complex = match field(VERSION_KEY) {
            None => None,
            Some(version) if version.parse().is_ok_and(|n| (1..=VERSION).contains(&n)) => {
                let keys = field(C64_KEY).map_or("[]", String::as_str);
                Some(serde_json::from_str(keys).map_err(bad_header)?)
            }
            Some(version) => {
                return Err(malformed(format!(
                    "it has checkpoint version {version:?}, and this release of eingraph reads up to {VERSION}"
                )));
            }
        };
        Ok(Self {
            path: path.into(),
            file,
            missing: Vec::new(),
            mismatched: Vec::new(),
            header,
            start,
            complex,
        })
    }

    pub(super) fn keys(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    pub(super) fn is_ours(&self) -> bool {
        self.complex.is_some()
    }

    /// The array under `key`, if it fits. `expected` gives each axis, and its extent if that is
    /// known, or is `None` for any number of axes. A fault is kept for [`verdict`](Self::verdict).
    pub(super) fn find(
        &mut self,
        key: &str,
        dtype: DType,
        expected: Option<&[Option<usize>]>,
    ) -> Option<Stored> {
        let Some(info) = self.header.info(key) else {
            self.missing.push(key.into());
            return None;
        };
        let is_complex = match &self.complex {
            Some(keys) => keys.contains(key),
            None => dtype == DType::C64,
        };
        let (encoding, shape) = match (info.dtype, &info.shape[..]) {
            (Dtype::F64, [shape @ .., 2]) if is_complex => (Some(Encoding::C64), shape),
            (stored, shape) => {
                let found = DTYPES.iter().find(|(known, _)| *known == stored);
                (found.map(|&(_, encoding)| encoding), shape)
            }
        };
        let has_shape = expected.is_none_or(|expected| {
            expected.len() == shape.len()
                && expected
                    .iter()
                    .zip(shape)
                    .all(|(a, b)| a.is_none_or(|a| a == *b))
        });
        if let Some(encoding) =
            encoding.filter(|encoding| has_shape && encoding.widens_to().contains(&dtype))
        {
            let offset = self.start + info.data_offsets.0 as u64;
            return Some(Stored {
                offset,
                encoding,
                dtype,
                shape: shape.to_vec(),
            });
        }
        let spelt = |extent: &Option<usize>| extent.map_or("_".into(), |n| n.to_string());
        let expected = expected.map_or("...".into(), |expected| list(expected.iter().map(spelt)));
        let element = encoding.map_or_else(|| info.dtype.to_string(), Encoding::name);
        self.mismatched.push(Mismatch {
            variable: key.into(),
            expected: format!("{dtype}[{expected}]"),
            found: format!("{element}{shape:?}"),
        });
        None
    }

    pub(super) fn has_faults(&self) -> bool {
        !self.missing.is_empty() || !self.mismatched.is_empty()
    }

    /// All the faults that [`find`](Self::find) has met, as one error.
    pub(super) fn verdict(&self, is_used: &dyn Fn(&str) -> bool) -> Result<()> {
        if !self.has_faults() {
            return Ok(());
        }
        let mut unused = self.keys();
        unused.retain(|key| !is_used(key));
        eingraph_ir::sort_by(&mut unused, &Ord::cmp);
        Err(Error::WrongCheckpoint {
            path: self.path.clone(),
            missing: self.missing.clone(),
            mismatched: self.mismatched.clone(),
            unused,
        })
    }

    pub(super) fn read(&mut self, key: &str, stored: &Stored) -> Result<AnyArray> {
        let array = self
            .file
            .seek(SeekFrom::Start(stored.offset))
            .and_then(|_| {
                let encoded = Encoded {
                    bytes: &mut self.file,
                    encoding: stored.encoding,
                    is_big_endian: false,
                    shape: &stored.shape,
                };
                encoded.decode(stored.dtype)
            });
        array.map_err(|error| {
            Error::reading(
                &self.path,
                &io::Error::new(error.kind(), format!("at `{key}`, {error}")),
            )
        })
    }
}

//! The safetensors format: arrays under keys.
//!
//! The `safetensors` crate checks a header. The elements are streamed here, so that neither writing
//! nor reading holds a second copy of them.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use eingraph_ir::sort_by_key;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::{Map, json};

use crate::element::DType;
use crate::error::{Error, Result};
use crate::formats::file::encoding::{Encoding, Item, Length, Stored, WriteElements, fill};
use crate::formats::file::{at_key, malformed, write_atomically};
use crate::session::history::Ties;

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

pub(super) fn write(
    path: &Path,
    items: &[Item],
    ties: &Ties,
    elements: &WriteElements<'_>,
) -> Result<()> {
    // With the widest elements first, each array is aligned for readers that map the file.
    let mut order: Vec<usize> = (0..items.len()).collect();
    sort_by_key(&mut order, |&nth| {
        (
            Reverse(Encoding::of(items[nth].dtype).size()),
            &items[nth].key,
        )
    });
    let header = header(order.iter().map(|&nth| &items[nth]), ties);
    let header = header.map_err(|error| Error::writing(path, &error))?;
    write_atomically(path, |out| {
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        order.iter().try_for_each(|&nth| elements(nth, out))
    })
}

fn header<'a>(items: impl Iterator<Item = &'a Item>, ties: &Ties) -> io::Result<Vec<u8>> {
    let (mut entries, mut complex, mut end) = (Map::new(), Vec::new(), 0);
    for Item { key, dtype, shape } in items {
        let (mut encoding, mut shape) = (Encoding::of(*dtype), shape.clone());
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
    let mut metadata = json!(ties);
    metadata[VERSION_KEY] = VERSION.to_string().into();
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

/// The length that a header claims, if a file that starts with these nine bytes has one.
pub(super) fn header_length(first: &[u8]) -> Option<u64> {
    match first.split_first_chunk::<8>()? {
        // Text that has a brace there has no two zeros before it.
        (len @ [.., 0, 0], [b'{', ..]) => Some(u64::from_le_bytes(*len)),
        _ => None,
    }
}

/// An open file whose header has been checked against its length.
pub(super) struct Safetensors {
    file: Mutex<File>,
    header: Metadata,
    /// Where the elements begin.
    start: u64,
    /// The keys whose pairs of `F64` are complex numbers. Only a file of ours says which.
    complex: Option<HashSet<String>>,
}

impl Safetensors {
    /// `len` is the file's [`header_length`].
    pub(super) fn new(mut file: File, len: u64) -> io::Result<Self> {
        if len > MAX_HEADER {
            return Err(malformed(format!(
                "its header claims {len} bytes, and may have {MAX_HEADER}"
            )));
        }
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
            file: Mutex::new(file),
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

    /// The entries of `__metadata__` but our own.
    pub(super) fn metadata(&self) -> impl Iterator<Item = (&String, &String)> {
        let entries = self.header.metadata().iter().flatten();
        entries.filter(|(key, _)| ![VERSION_KEY, C64_KEY].contains(&key.as_str()))
    }

    /// How an array is stored, for a reader that wants `dtype`; or its type, if we can't read that.
    pub(super) fn stored(&self, key: &str, dtype: DType) -> Result<Stored, String> {
        let info = self.info(key);
        let is_complex = match &self.complex {
            Some(keys) => keys.contains(key),
            None => dtype == DType::C64,
        };
        let (encoding, shape) = match (info.dtype, &info.shape[..]) {
            (Dtype::F64, [shape @ .., 2]) if is_complex => (Encoding::C64, shape),
            (stored, shape) => {
                let found = DTYPES.iter().find(|(known, _)| *known == stored);
                (found.ok_or_else(|| format!("{stored}{shape:?}"))?.1, shape)
            }
        };
        Ok(Stored {
            encoding,
            is_big_endian: false,
            is_fortran: false,
            shape: shape.to_vec(),
            length: Length::Known,
        })
    }

    pub(super) fn offset(&self, key: &str) -> u64 {
        self.start + self.info(key).data_offsets.0 as u64
    }

    /// Has `read` take an array's elements.
    pub(super) fn elements<R>(
        &self,
        key: &str,
        read: impl FnOnce(&mut dyn Read) -> io::Result<R>,
    ) -> io::Result<R> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.offset(key)))?;
        read(&mut *file).map_err(|error| at_key(key, error))
    }

    fn info(&self, key: &str) -> &TensorInfo {
        self.header.info(key).expect("the key is one of the file's")
    }
}

//! The start of a `.npy` file: a magic string, a version, and a Python dictionary with three keys.
//!
//! `ndarray-npy` would do this, but its parser needs a C compiler to build.

use std::io::{self, Read};

use eingraph_ir::list;

use crate::element::DType;
use crate::formats::file::encoding::{Encoding, Length, Stored, fill};
use crate::formats::file::malformed;
use crate::graph::printable;

pub(in crate::formats) const MAGIC: &[u8] = b"\x93NUMPY";

/// The most bytes that a version-1 header holds. Only records need more.
const MAX_HEADER: usize = u16::MAX as usize;

/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

/// The most axes that an array of NumPy 2 has.
const MAX_AXES: usize = 64;

/// What NumPy calls each element type: its kind and size, its one-letter codes, and its names.
///
/// C's `long` and the integers as wide as a pointer have their sizes on 64-bit Unix.
const TYPES: [(Encoding, char, &str, &[&str]); 14] = [
    (Encoding::Bool, 'b', "?", &["bool", "bool_"]),
    (Encoding::I8, 'i', "b", &["int8", "byte"]),
    (Encoding::I16, 'i', "h", &["int16", "short"]),
    (Encoding::I32, 'i', "i", &["int32", "intc"]),
    (
        Encoding::I64,
        'i',
        "qlnp",
        &["int64", "longlong", "long", "intp", "int", "int_"],
    ),
    (Encoding::U8, 'u', "B", &["uint8", "ubyte"]),
    (Encoding::U16, 'u', "H", &["uint16", "ushort"]),
    (Encoding::U32, 'u', "I", &["uint32", "uintc"]),
    (
        Encoding::U64,
        'u',
        "QLNP",
        &["uint64", "ulonglong", "ulong", "uintp", "uint"],
    ),
    (Encoding::F16, 'f', "e", &["float16", "half"]),
    (Encoding::F32, 'f', "f", &["float32", "single"]),
    (Encoding::F64, 'f', "d", &["float64", "double", "float"]),
    (Encoding::C32, 'c', "F", &["complex64", "csingle"]),
    (
        Encoding::C64,
        'c',
        "D",
        &["complex128", "cdouble", "complex"],
    ),
];

pub(in crate::formats) fn read(file: &mut dyn Read, length: Length) -> io::Result<Stored> {
    let mut start = Vec::new();
    file.take(8).read_to_end(&mut start)?;
    let width = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => {
            let version = format!("version {major}.{minor} of the .npy format");
            return Err(malformed(format!("{version} is not supported")));
        }
        Some(_) => return Err(malformed("it is truncated")),
        None if start.starts_with(b"PK") => {
            return Err(malformed(
                "it is a zip archive, as a .npz file is, which `read_npz` reads",
            ));
        }
        None => return Err(malformed("it is not a .npy file")),
    };
    let mut len = [0; 4];
    fill(file, &mut len[..width])?;
    let len = u32::from_le_bytes(len) as usize;
    if len > MAX_HEADER {
        return Err(malformed(format!(
            "its header claims {len} bytes, and may have {MAX_HEADER}"
        )));
    }
    let mut text = vec![0; len];
    fill(file, &mut text)?;

    let text = String::from_utf8_lossy(&text);
    let (descriptor, is_fortran, shape) = Cursor(&text).dictionary().ok_or_else(|| {
        let text = printable(text.trim());
        match text.contains("[(") {
            true => unsupported("records"),
            false => malformed(format!("its header is malformed: {text:.200}")),
        }
    })?;
    let unknown = || unsupported(&format!("elements of type {descriptor:?}"));
    Ok(Stored {
        encoding: encoding(descriptor).ok_or_else(unknown)?,
        is_big_endian: descriptor.starts_with('>')
            || cfg!(target_endian = "big") && !descriptor.starts_with('<'),
        is_fortran,
        shape,
        length,
    })
}

/// The element type that `numpy.dtype` makes of `<f8`, `<d` or `float64`.
fn encoding(descriptor: &str) -> Option<Encoding> {
    let code = descriptor.strip_prefix(['<', '>', '|', '=']);
    let code = code.unwrap_or(descriptor);
    let found = TYPES.iter().find(|(encoding, kind, letters, names)| {
        let size = code
            .strip_prefix(*kind)
            .map(|size| size.trim_start().parse());
        size == Some(Ok(encoding.size()))
            || code.len() == 1 && letters.contains(code)
            || names.contains(&descriptor)
    });
    found.map(|&(encoding, ..)| encoding)
}

/// The header of a little-endian array in C order, if NumPy can hold the array.
pub(in crate::formats) fn of(dtype: DType, shape: &[usize]) -> io::Result<Vec<u8>> {
    let (encoding, axes) = (Encoding::of(dtype), shape.len());
    if axes > MAX_AXES {
        return Err(malformed(format!(
            "the array has {axes} axes, and NumPy reads at most {MAX_AXES}"
        )));
    }
    // NumPy counts the bytes of an empty array as if its extents of 0 were 1.
    let size = encoding.size();
    let bytes = (shape.iter()).try_fold(size, |bytes, &extent| bytes.checked_mul(extent.max(1)));
    if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
        return Err(malformed(format!(
            "the shape {shape:?} is too large for NumPy"
        )));
    }
    let row = TYPES.iter().find(|(known, ..)| *known == encoding);
    let (_, kind, ..) = row.expect("each element type has a row");
    let order = if size == 1 { '|' } else { '<' };
    let (extents, comma) = (list(shape), if axes == 1 { "," } else { "" });
    let text = format!(
        "{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({extents}{comma}), }}"
    );
    let start = MAGIC.len() + 4;
    let len = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let text = format!("{text:0$}\n", len - 1);
    let len = u16::try_from(len).expect("so few axes fit");
    Ok([MAGIC, &[1, 0], &len.to_le_bytes(), text.as_bytes()].concat())
}

fn unsupported(what: &str) -> io::Error {
    malformed(format!(
        "it holds {what}; only booleans, integers, and real and complex floats of up to 64 bits are supported"
    ))
}

/// The text that is yet to be parsed.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    /// The values of `descr`, `fortran_order` and `shape`, which may come in any order.
    fn dictionary(mut self) -> Option<(&'a str, bool, Vec<usize>)> {
        let (mut descriptor, mut is_fortran, mut shape) = (None, None, None);
        self.sequence("{", "}", |cursor| {
            let key = cursor.string()?;
            cursor.skip(":")?;
            match key {
                "descr" => descriptor = Some(cursor.string()?),
                "fortran_order" => is_fortran = Some(cursor.boolean()?),
                "shape" => shape = Some(cursor.sequence("(", ")", Self::integer)?),
                _ => return None,
            }
            Some(())
        })?;
        self.0.trim().is_empty().then_some(())?;
        Some((descriptor?, is_fortran?, shape?))
    }

    /// Items between brackets, with commas between them and perhaps one after the last.
    fn sequence<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.skip(open)?;
        let mut items = Vec::new();
        while self.skip(close).is_none() {
            items.push(item(self)?);
            if self.skip(",").is_none() {
                self.skip(close)?;
                break;
            }
        }
        Some(items)
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = (["'", "\""].into_iter()).find(|quote| self.skip(quote).is_some())?;
        let (string, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(string)
    }

    fn boolean(&mut self) -> Option<bool> {
        match self.skip("True") {
            Some(()) => Some(true),
            None => self.skip("False").map(|()| false),
        }
    }

    fn integer(&mut self) -> Option<usize> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        // Python 2 wrote `3L`.
        self.0 = rest.strip_prefix('L').unwrap_or(rest);
        digits.parse().ok()
    }

    fn skip(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }
}

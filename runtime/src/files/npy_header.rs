//! The start of a `.npy` file: a magic string, a version, and a Python dictionary with three keys.
//!
//! `ndarray-npy` would do this, but its parser needs a C compiler to build.

use std::io::{self, Read, Write};

use eingraph_ir::list;

use super::encoding::{Encoding, fill};
use super::malformed;
use crate::graph::printable;

const MAGIC: &[u8] = b"\x93NUMPY";

/// The most bytes that a version-1 header holds. Only records need more.
const MAX_HEADER: usize = u16::MAX as usize;

/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's type codes, which follow a byte order.
const CODES: [(&str, Encoding); 14] = [
    ("b1", Encoding::Bool),
    ("i1", Encoding::I8),
    ("i2", Encoding::I16),
    ("i4", Encoding::I32),
    ("i8", Encoding::I64),
    ("u1", Encoding::U8),
    ("u2", Encoding::U16),
    ("u4", Encoding::U32),
    ("u8", Encoding::U64),
    ("f2", Encoding::F16),
    ("f4", Encoding::F32),
    ("f8", Encoding::F64),
    ("c8", Encoding::C32),
    ("c16", Encoding::C64),
];

pub(super) struct Header {
    pub(super) encoding: Encoding,
    pub(super) is_big_endian: bool,
    pub(super) is_fortran: bool,
    pub(super) shape: Vec<usize>,
}

pub(super) fn read(file: &mut dyn Read) -> io::Result<Header> {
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
                "it is a zip archive, as a .npz file is; unzip it to get the .npy files inside",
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
    let code = descriptor.strip_prefix(['<', '>', '|', '=']);
    let found = (CODES.iter()).find(|(known, _)| *known == code.unwrap_or(descriptor));
    let unknown = || unsupported(&format!("elements of type {descriptor:?}"));
    Ok(Header {
        encoding: found.ok_or_else(unknown)?.1,
        is_big_endian: descriptor.starts_with('>')
            || cfg!(target_endian = "big") && !descriptor.starts_with('<'),
        is_fortran,
        shape,
    })
}

/// Writes the header of a little-endian array in C order.
pub(super) fn write(encoding: Encoding, shape: &[usize], out: &mut dyn Write) -> io::Result<()> {
    let code = CODES.iter().find(|(_, known)| *known == encoding);
    let (code, _) = code.expect("each element type has a code");
    let order = if encoding.size() == 1 { '|' } else { '<' };
    let (extents, comma) = (list(shape), if shape.len() == 1 { "," } else { "" });
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({extents}{comma}), }}"
    );
    let start = MAGIC.len() + 4;
    let len = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let len = u16::try_from(len).map_err(|_| malformed("the array has too many axes"))?;
    out.write_all(&[MAGIC, &[1, 0], &len.to_le_bytes()].concat())?;
    writeln!(out, "{text:0$}", usize::from(len) - 1)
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

//! Elements as bytes. They pass through a small buffer, so no array is ever held twice.

use std::io::{self, ErrorKind, Read, Write};

use half::{bf16, f16};
use ndarray::{ArrayD, IxDyn, ShapeBuilder};

use super::malformed;
use crate::array::{AnyArray, ArrayIn};
use crate::element::{DType, Element, c32, c64};

/// Elements converted at a time: enough to hide a system call, and few enough to stay in L2.
const BATCH: usize = 1 << 14;

/// An element type that files hold. Complex types are named as ours are, for one part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::formats) enum Encoding {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    #[cfg_attr(not(feature = "safetensors"), allow(dead_code))]
    Bf16,
    F32,
    F64,
    C32,
    C64,
}

impl Encoding {
    pub(in crate::formats) fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
            DType::Bool => Self::Bool,
            DType::C32 => Self::C32,
            DType::C64 => Self::C64,
        }
    }

    /// The bytes in one element.
    pub(in crate::formats) fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// Its name in the style of ours: `f16`, `u8`.
    pub(in crate::formats) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The element types that this may be read as, narrowest first. One that tensors hold is never
    /// promoted.
    pub(in crate::formats) fn widens_to(self) -> &'static [DType] {
        match self {
            Self::Bool => &[DType::Bool],
            Self::I8 | Self::I16 | Self::U8 | Self::U16 => &[DType::I32, DType::I64],
            Self::I32 => &[DType::I32],
            Self::I64 | Self::U32 | Self::U64 => &[DType::I64],
            Self::F16 | Self::Bf16 => &[DType::F32, DType::F64],
            Self::F32 => &[DType::F32],
            Self::F64 => &[DType::F64],
            Self::C32 => &[DType::C32],
            Self::C64 => &[DType::C64],
        }
    }
}

/// An array that is to be written.
pub(in crate::formats) struct Item {
    pub(in crate::formats) key: String,
    pub(in crate::formats) dtype: DType,
    pub(in crate::formats) shape: Vec<usize>,
}

impl Item {
    pub(in crate::formats) fn of(key: &str, array: &ArrayIn<'_>) -> Self {
        Self {
            key: key.into(),
            dtype: DType::from_ir(array.layout().dtype),
            shape: array.layout().shape.to_vec(),
        }
    }
}

/// [Encodes](encode) the elements of the item at a position.
pub(in crate::formats) type WriteElements<'a> =
    dyn Fn(usize, &mut dyn Write) -> io::Result<()> + 'a;

/// How a file holds an array.
#[derive(Clone)]
pub(in crate::formats) struct Stored {
    pub(in crate::formats) encoding: Encoding,
    pub(in crate::formats) is_big_endian: bool,
    pub(in crate::formats) is_fortran: bool,
    pub(in crate::formats) shape: Vec<usize>,
    pub(in crate::formats) length: Length,
}

/// Whether an array's bytes are known to be there before they are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::formats) enum Length {
    Known,
    /// In a pipe or a compressed stream. Memory is taken only as they arrive.
    #[cfg_attr(not(feature = "npy"), allow(dead_code))]
    Claimed,
}

impl Stored {
    /// Refuses a shape that needs more than the `held` bytes after its header.
    #[cfg(feature = "npy")]
    pub(in crate::formats) fn check_length(&self, held: u64) -> io::Result<()> {
        let shape = &self.shape;
        let len = element_count(shape).ok_or_else(|| too_large(shape))?;
        match len as u128 * self.encoding.size() as u128 {
            needed if needed <= held.into() => Ok(()),
            needed => Err(malformed(format!(
                "it is truncated: the shape {shape:?} needs {needed} bytes, but {held} follow the header"
            ))),
        }
    }

    /// Reads the array as `dtype`, which the encoding must widen to. It keeps the file's order.
    pub(in crate::formats) fn decode(
        &self,
        bytes: &mut dyn Read,
        dtype: DType,
    ) -> io::Result<AnyArray> {
        Decoder {
            stored: self,
            bytes,
        }
        .decode(dtype)
    }
}

struct Decoder<'a> {
    stored: &'a Stored,
    bytes: &'a mut dyn Read,
}

impl Decoder<'_> {
    fn decode(self, dtype: DType) -> io::Result<AnyArray> {
        /// Reads elements as the narrow type, or as the wide one if that is `dtype`.
        macro_rules! widening {
            ($narrow:ty, $wide:ty, $decode:expr) => {
                match dtype == DType::of::<$wide>() {
                    true => self.map(|bytes| <$wide>::from($decode(bytes))),
                    false => self.map(|bytes| <$narrow>::from($decode(bytes))),
                }
            };
        }
        assert!(self.stored.encoding.widens_to().contains(&dtype));
        match self.stored.encoding {
            Encoding::Bool => self.map(|[byte]| byte != 0),
            Encoding::I8 => widening!(i32, i64, i8::from_le_bytes),
            Encoding::I16 => widening!(i32, i64, i16::from_le_bytes),
            Encoding::I32 => self.map(i32::from_le_bytes),
            Encoding::I64 => self.map(i64::from_le_bytes),
            Encoding::U8 => widening!(i32, i64, u8::from_le_bytes),
            Encoding::U16 => widening!(i32, i64, u16::from_le_bytes),
            Encoding::U32 => self.map(|bytes| i64::from(u32::from_le_bytes(bytes))),
            Encoding::U64 => match self.map(i64::from_le_bytes)? {
                AnyArray::I64(array) if array.iter().any(|&x| x < 0) => {
                    Err(malformed("it holds a u64 that is too large for i64"))
                }
                array => Ok(array),
            },
            Encoding::F16 => widening!(f32, f64, f16::from_le_bytes),
            Encoding::Bf16 => widening!(f32, f64, bf16::from_le_bytes),
            Encoding::F32 => self.map(f32::from_le_bytes),
            Encoding::F64 => self.map(f64::from_le_bytes),
            Encoding::C32 => self.map(|bytes| {
                let bits = u64::from_le_bytes(bytes);
                let [re, im] = [bits as u32, (bits >> 32) as u32].map(f32::from_bits);
                c32::new(re, im)
            }),
            Encoding::C64 => self.map(|bytes| {
                let bits = u128::from_le_bytes(bytes);
                let [re, im] = [bits as u64, (bits >> 64) as u64].map(f64::from_bits);
                c64::new(re, im)
            }),
        }
    }

    /// `decode` takes the little-endian bytes of one element.
    fn map<T: Element, const N: usize>(
        self,
        decode: impl Fn([u8; N]) -> T,
    ) -> io::Result<AnyArray> {
        let (stored, shape) = (self.stored, &self.stored.shape[..]);
        let len = element_count(shape).ok_or_else(|| too_large(shape))?;
        let no_memory = |_| {
            let reason = format!("there is not enough memory for an array of shape {shape:?}");
            io::Error::new(ErrorKind::OutOfMemory, reason)
        };
        let mut elements = Vec::new();
        if stored.length == Length::Known {
            elements.try_reserve_exact(len).map_err(no_memory)?;
        }
        let is_complex = matches!(stored.encoding, Encoding::C32 | Encoding::C64);
        let part = if is_complex { N / 2 } else { N };
        let mut buffer = vec![[0; N]; len.min(BATCH)];
        while elements.len() < len {
            let batch = &mut buffer[..BATCH.min(len - elements.len())];
            fill(self.bytes, batch.as_flattened_mut())?;
            if stored.is_big_endian {
                let parts = batch.as_flattened_mut().chunks_exact_mut(part);
                parts.for_each(<[u8]>::reverse);
            }
            if elements.capacity() < elements.len() + batch.len() {
                let more = elements.len().max(BATCH).min(len - elements.len());
                elements.try_reserve_exact(more).map_err(no_memory)?;
            }
            elements.extend(batch.iter().map(|&bytes| decode(bytes)));
        }
        let array = ArrayD::from_shape_vec(IxDyn(shape).set_f(stored.is_fortran), elements);
        Ok(array.map_err(|_| too_large(shape))?.into())
    }
}

fn too_large(shape: &[usize]) -> io::Error {
    malformed(format!("the shape {shape:?} is too large to address"))
}

/// The number of elements in a shape, unless that overflows.
fn element_count(shape: &[usize]) -> Option<usize> {
    (shape.iter()).try_fold(1_usize, |len, &extent| len.checked_mul(extent))
}

/// `read_exact`, with a plainer message.
pub(in crate::formats) fn fill(reader: &mut dyn Read, bytes: &mut [u8]) -> io::Result<()> {
    reader
        .read_exact(bytes)
        .map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => malformed("it is truncated"),
            _ => error,
        })
}

/// Writes the elements in C order, little-endian.
pub(in crate::formats) fn encode(array: &ArrayIn<'_>, out: &mut dyn Write) -> io::Result<()> {
    match DType::from_ir(array.layout().dtype) {
        DType::F32 => encode_as(array, out, f32::to_le_bytes),
        DType::F64 => encode_as(array, out, f64::to_le_bytes),
        DType::I32 => encode_as(array, out, i32::to_le_bytes),
        DType::I64 => encode_as(array, out, i64::to_le_bytes),
        DType::Bool => encode_as(array, out, |x: bool| [u8::from(x)]),
        DType::C32 => encode_as(array, out, |z: c32| {
            (u64::from(z.re.to_bits()) | u64::from(z.im.to_bits()) << 32).to_le_bytes()
        }),
        DType::C64 => encode_as(array, out, |z: c64| {
            (u128::from(z.re.to_bits()) | u128::from(z.im.to_bits()) << 64).to_le_bytes()
        }),
    }
}

fn encode_as<T: Element, const N: usize>(
    array: &ArrayIn<'_>,
    out: &mut dyn Write,
    encode: impl Fn(T) -> [u8; N],
) -> io::Result<()> {
    let view = array.as_view::<T>();
    let (mut elements, mut buffer) = (view.iter(), Vec::new());
    for start in (0..view.len()).step_by(BATCH) {
        let len = BATCH.min(view.len() - start);
        buffer.clear();
        match view.as_slice() {
            Some(all) => buffer.extend(all[start..][..len].iter().map(|&x| encode(x))),
            None => buffer.extend(elements.by_ref().take(len).map(|&x| encode(x))),
        }
        out.write_all(buffer.as_flattened())?;
    }
    Ok(())
}

//! The data of constants: numbers as a program writes them, and arrays of one element type.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::element::DType;

/// A literal or a Rust const, before it takes an element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Number {
    /// Whether an element of type `dtype` can hold this. Floats may round, and nothing else may
    /// change: `0.5` is no integer and `1` is no `bool`.
    pub fn fits(self, dtype: DType) -> bool {
        match (self, dtype.real()) {
            (Self::Bool(_), dtype) => dtype == DType::Bool,
            (_, DType::Bool) => false,
            (Self::Int(value), DType::I32) => i32::try_from(value).is_ok(),
            (Self::Int(_), _) => true,
            (Self::Float(value), DType::F32) => (value as f32).is_finite() || !value.is_finite(),
            (Self::Float(_), dtype) => dtype == DType::F64,
        }
    }

    fn to_f32(self) -> f32 {
        match self {
            Self::Int(value) => value as f32,
            other => other.to_f64() as f32,
        }
    }

    fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            other => other.to_i64() as f64,
        }
    }

    fn to_i64(self) -> i64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

macro_rules! values {
    ($($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
        /// The elements of a constant in C order. A complex element is `[re, im]`.
        ///
        /// Equality is bit for bit, so NaN equals itself and 0 is not -0.
        #[derive(Clone, Debug)]
        pub enum Values {
            $($variant(Arc<[$stored]>),)*
        }

        impl Values {
            pub fn dtype(&self) -> DType {
                match self { $(Self::$variant(_) => DType::$variant,)* }
            }

            pub fn len(&self) -> usize {
                match self { $(Self::$variant(elements) => elements.len(),)* }
            }

            /// The address of the first element.
            pub fn as_ptr(&self) -> *const u8 {
                match self { $(Self::$variant(elements) => elements.as_ptr().cast(),)* }
            }
        }
    };
}

crate::element_types!(values! {});

impl Values {
    /// Converts numbers to `dtype`, which each of them should [fit](Number::fits).
    pub fn from_numbers(dtype: DType, numbers: &[Number]) -> Self {
        let numbers = numbers.iter().copied();
        match dtype {
            DType::F32 => Self::F32(numbers.map(Number::to_f32).collect()),
            DType::F64 => Self::F64(numbers.map(Number::to_f64).collect()),
            DType::I32 => Self::I32(numbers.map(|n| n.to_i64() as i32).collect()),
            DType::I64 => Self::I64(numbers.map(Number::to_i64).collect()),
            DType::Bool => Self::Bool(numbers.map(|n| n.to_i64() != 0).collect()),
            DType::C32 => Self::C32(numbers.map(|n| [n.to_f32(), 0.0]).collect()),
            DType::C64 => Self::C64(numbers.map(|n| [n.to_f64(), 0.0]).collect()),
        }
    }

    /// The elements that have these [`bits`](Self::bits).
    pub(crate) fn from_bits(dtype: DType, bits: &[[u64; 2]]) -> Self {
        let (bits, single) = (bits.iter(), |bits| f32::from_bits(bits as u32));
        match dtype {
            DType::F32 => Self::F32(bits.map(|x| single(x[0])).collect()),
            DType::F64 => Self::F64(bits.map(|x| f64::from_bits(x[0])).collect()),
            DType::I32 => Self::I32(bits.map(|x| x[0] as i32).collect()),
            DType::I64 => Self::I64(bits.map(|x| x[0] as i64).collect()),
            DType::Bool => Self::Bool(bits.map(|x| x[0] != 0).collect()),
            DType::C32 => Self::C32(bits.map(|x| x.map(single)).collect()),
            DType::C64 => Self::C64(bits.map(|x| x.map(f64::from_bits)).collect()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bits of the element at `position`, which must exist.
    pub fn bits(&self, position: usize) -> [u64; 2] {
        match self {
            Self::F32(values) => [values[position].to_bits().into(), 0],
            Self::F64(values) => [values[position].to_bits(), 0],
            Self::I32(values) => [values[position] as u64, 0],
            Self::I64(values) => [values[position] as u64, 0],
            Self::Bool(values) => [values[position].into(), 0],
            Self::C32(values) => values[position].map(|part| part.to_bits().into()),
            Self::C64(values) => values[position].map(f64::to_bits),
        }
    }

    /// The element at `position`, or `None` past the end or if it has an imaginary part.
    pub fn number(&self, position: usize) -> Option<Number> {
        let real = |[re, im]: [f64; 2]| (im == 0.0).then_some(Number::Float(re));
        match self {
            Self::F32(values) => Some(Number::Float((*values.get(position)?).into())),
            Self::F64(values) => Some(Number::Float(*values.get(position)?)),
            Self::I32(values) => Some(Number::Int((*values.get(position)?).into())),
            Self::I64(values) => Some(Number::Int(*values.get(position)?)),
            Self::Bool(values) => Some(Number::Bool(*values.get(position)?)),
            Self::C32(values) => real(values.get(position)?.map(f64::from)),
            Self::C64(values) => real(*values.get(position)?),
        }
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype(), self.len()) == (other.dtype(), other.len())
            && (0..self.len()).all(|position| self.bits(position) == other.bits(position))
    }
}

impl Eq for Values {}

impl Hash for Values {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (0..self.len()).for_each(|position| self.bits(position).hash(state));
    }
}

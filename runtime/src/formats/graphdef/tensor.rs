//! Element types and constants, to and from TensorFlow's codes and `TensorProto`.

use std::sync::Arc;

use eingraph_ir::{DType, Extent, RuleError, Values, check_shape, count, list};

use super::proto::{Attr, FromAttr, Shape, Tensor};

/// The code of a variable's handle.
pub(super) const RESOURCE: i32 = 20;

/// What TensorFlow adds to the code of a type for a reference to a `VariableV2` of that type.
const REFERENCE: i32 = 100;

impl FromAttr<'_> for DType {
    const KIND: &'static str = "an element type";

    fn from_attr(attr: &Attr) -> Option<Self> {
        match attr {
            Attr::Type(code) => dtype(*code),
            _ => None,
        }
    }
}

pub(super) fn code(dtype: DType) -> i32 {
    match dtype {
        DType::F32 => 1,
        DType::F64 => 2,
        DType::I32 => 3,
        DType::C32 => 8,
        DType::I64 => 9,
        DType::Bool => 10,
        DType::C64 => 18,
    }
}

pub(super) fn dtype(wanted: i32) -> Option<DType> {
    let matches = |&dtype: &DType| [code(dtype), code(dtype) + REFERENCE].contains(&wanted);
    DType::ALL.into_iter().find(matches)
}

/// TensorFlow's name for a type that we do not have.
pub(super) fn foreign_name(code: i32) -> String {
    let name = match code % REFERENCE {
        4 => "uint8",
        5 => "int16",
        6 => "int8",
        7 => "string",
        14 => "bfloat16",
        17 => "uint16",
        19 => "float16",
        21 => "variant",
        22 => "uint32",
        23 => "uint64",
        _ => return format!("type {code}"),
    };
    name.into()
}

pub(super) fn encode(shape: &[Extent], values: &Values) -> Tensor {
    macro_rules! bytes {
        ($numbers:expr) => {
            $numbers.iter().flat_map(|x| x.to_le_bytes()).collect()
        };
    }
    let content = match values {
        Values::F32(values) => bytes!(values),
        Values::F64(values) => bytes!(values),
        Values::I32(values) => bytes!(values),
        Values::I64(values) => bytes!(values),
        Values::Bool(values) => values.iter().map(|&truth| truth.into()).collect(),
        Values::C32(values) => bytes!(values.as_flattened()),
        Values::C64(values) => bytes!(values.as_flattened()),
    };
    Tensor {
        dtype: code(values.dtype()),
        shape: Some(Shape::of(shape)),
        content,
        ..Tensor::default()
    }
}

/// The shape, and the elements that the file holds, which may be fewer than the shape has.
pub(super) fn decode(tensor: &Tensor) -> Result<(Vec<usize>, Values), RuleError> {
    let Some(dtype) = dtype(tensor.dtype) else {
        let name = foreign_name(tensor.dtype);
        return Err(RuleError::new(format!("its value holds {name}")));
    };
    let sizes = tensor.shape.iter().flat_map(|shape| &shape.dim);
    let shape: Vec<Extent> = sizes.map(|dim| Extent::from_i64(dim.size)).collect();
    check_shape(&shape)?;
    let size = |extent: &Extent| usize::try_from(extent.known()?).ok();
    let fault =
        |fault: String| RuleError::new(format!("its value is {dtype}[{}], {fault}", list(&shape)));
    let sizes: Option<Vec<usize>> = shape.iter().map(size).collect();
    let Some((sizes, len)) = sizes.zip(size(&Extent::product(&shape))) else {
        return Err(fault("which is too large to address".into()));
    };

    let content = &tensor.content[..];
    if !content.is_empty() && Some(content.len()) != len.checked_mul(dtype.size()) {
        let bytes = count(content.len(), "byte", "bytes");
        return Err(fault(format!("but holds {bytes}")));
    }
    let values = match dtype {
        DType::F32 => Values::F32(numbers(content, f32::from_le_bytes, &tensor.f32s)),
        DType::F64 => Values::F64(numbers(content, f64::from_le_bytes, &tensor.f64s)),
        DType::I32 => Values::I32(numbers(content, i32::from_le_bytes, &tensor.i32s)),
        DType::I64 => Values::I64(numbers(content, i64::from_le_bytes, &tensor.i64s)),
        DType::Bool => Values::Bool(numbers(content, |[byte]| byte != 0, &tensor.bools)),
        DType::C32 => Values::C32(pairs(&numbers(
            content,
            f32::from_le_bytes,
            &tensor.c32_parts,
        ))),
        DType::C64 => Values::C64(pairs(&numbers(
            content,
            f64::from_le_bytes,
            &tensor.c64_parts,
        ))),
    };
    // TensorFlow lists a value for `tf.zeros([0])`.
    match values.len() <= len.max(1) {
        true => Ok((sizes, values)),
        false => Err(fault(format!("but lists {} values", values.len()))),
    }
}

fn numbers<T: Copy, const N: usize>(
    content: &[u8],
    read: impl Fn([u8; N]) -> T,
    listed: &[T],
) -> Arc<[T]> {
    match content {
        [] => listed.into(),
        _ => content.as_chunks().0.iter().copied().map(read).collect(),
    }
}

fn pairs<T: Copy>(parts: &[T]) -> Arc<[[T; 2]]> {
    parts.as_chunks().0.into()
}

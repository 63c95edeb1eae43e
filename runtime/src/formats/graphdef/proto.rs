//! The messages of TensorFlow's `graph.proto` and its imports, as far as we read and write them.
//!
//! Field numbers are TensorFlow's. Fields that are not declared here are skipped on reading.

use std::collections::BTreeMap;

use eingraph_ir::{Extent, RuleError};
use prost::{Message, Oneof};

/// The most bytes that a protobuf message may have.
pub(super) const MAX_BYTES: usize = i32::MAX as usize;

#[derive(Clone, PartialEq, Message)]
pub(super) struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub(super) node: Vec<NodeDef>,
    #[prost(message, optional, tag = "2")]
    pub(super) library: Option<FunctionDefLibrary>,
    #[prost(message, optional, tag = "4")]
    pub(super) versions: Option<VersionDef>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FunctionDefLibrary {
    #[prost(message, repeated, tag = "1")]
    pub(super) function: Vec<FunctionDef>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FunctionDef {
    #[prost(message, required, tag = "1")]
    pub(super) signature: Signature,
    #[prost(message, repeated, tag = "3")]
    pub(super) node: Vec<NodeDef>,
    /// The edge that gives each output, by the output's name.
    #[prost(btree_map = "string, string", tag = "4")]
    pub(super) ret: BTreeMap<String, String>,
}

/// TensorFlow's `OpDef`.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Signature {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(message, repeated, tag = "2")]
    pub(super) inputs: Vec<Argument>,
    #[prost(message, repeated, tag = "3")]
    pub(super) outputs: Vec<Argument>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Argument {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(int32, tag = "3")]
    pub(super) dtype: i32,
}

/// A function, as the value of an attribute.
#[derive(Clone, PartialEq, Message)]
pub(super) struct NameAttrList {
    #[prost(string, tag = "1")]
    pub(super) name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct VersionDef {
    #[prost(int32, tag = "1")]
    pub(super) producer: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct NodeDef {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "2")]
    pub(super) op: String,
    /// `node` or `node:output` for each operand, then `^node` for each control input.
    #[prost(string, repeated, tag = "3")]
    pub(super) input: Vec<String>,
    #[prost(string, tag = "4")]
    pub(super) device: String,
    #[prost(btree_map = "string, message", tag = "5")]
    pub(super) attr: BTreeMap<String, AttrValue>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AttrValue {
    #[prost(oneof = "Attr", tags = "1, 2, 3, 4, 5, 6, 7, 8, 10")]
    pub(super) value: Option<Attr>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Attr {
    #[prost(message, tag = "1")]
    List(Box<List>),
    #[prost(bytes, tag = "2")]
    Text(Vec<u8>),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(float, tag = "4")]
    Float(f32),
    #[prost(bool, tag = "5")]
    Bool(bool),
    #[prost(int32, tag = "6")]
    Type(i32),
    #[prost(message, tag = "7")]
    Shape(Shape),
    #[prost(message, tag = "8")]
    Tensor(Box<Tensor>),
    #[prost(message, tag = "10")]
    Function(NameAttrList),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct List {
    #[prost(bytes, repeated, tag = "2")]
    pub(super) texts: Vec<Vec<u8>>,
    #[prost(int64, repeated, tag = "3")]
    pub(super) ints: Vec<i64>,
    #[prost(int32, repeated, tag = "6")]
    pub(super) types: Vec<i32>,
    #[prost(message, repeated, tag = "7")]
    pub(super) shapes: Vec<Shape>,
    #[prost(message, repeated, tag = "9")]
    pub(super) functions: Vec<NameAttrList>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Shape {
    #[prost(message, repeated, tag = "2")]
    pub(super) dim: Vec<Dim>,
    #[prost(bool, tag = "3")]
    pub(super) unknown_rank: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Dim {
    /// -1 if it is not known.
    #[prost(int64, tag = "1")]
    pub(super) size: i64,
}

/// The elements are in `content`, little-endian, or else in the list for their type.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Tensor {
    #[prost(int32, tag = "1")]
    pub(super) dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub(super) shape: Option<Shape>,
    #[prost(bytes, tag = "4")]
    pub(super) content: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    pub(super) f32s: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    pub(super) f64s: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    pub(super) i32s: Vec<i32>,
    #[prost(float, repeated, tag = "9")]
    pub(super) c32_parts: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    pub(super) i64s: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    pub(super) bools: Vec<bool>,
    #[prost(double, repeated, tag = "12")]
    pub(super) c64_parts: Vec<f64>,
}

impl GraphDef {
    pub(super) fn functions(&self) -> &[FunctionDef] {
        (self.library.as_ref()).map_or(&[], |library| &library.function)
    }
}

impl Shape {
    pub(super) fn of(shape: &[Extent]) -> Self {
        let dim = |extent: &Extent| Dim {
            size: extent.known().unwrap_or(-1),
        };
        Self {
            dim: shape.iter().map(dim).collect(),
            unknown_rank: false,
        }
    }
}

impl Attr {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into().into_bytes())
    }

    pub(super) fn texts(texts: impl IntoIterator<Item = String>) -> Self {
        Self::List(Box::new(List {
            texts: texts.into_iter().map(String::into_bytes).collect(),
            ..List::default()
        }))
    }

    pub(super) fn ints(ints: impl IntoIterator<Item = usize>) -> Self {
        Self::List(Box::new(List {
            ints: ints.into_iter().map(|int| int as i64).collect(),
            ..List::default()
        }))
    }

    pub(super) fn types(types: Vec<i32>) -> Self {
        Self::List(Box::new(List {
            types,
            ..List::default()
        }))
    }

    pub(super) fn function(name: &str) -> Self {
        Self::Function(NameAttrList { name: name.into() })
    }

    pub(super) fn shapes(shapes: Vec<Shape>) -> Self {
        Self::List(Box::new(List {
            shapes,
            ..List::default()
        }))
    }
}

/// What an attribute can be read as.
pub(super) trait FromAttr<'a>: Sized {
    const KIND: &'static str;

    fn from_attr(attr: &'a Attr) -> Option<Self>;
}

macro_rules! from_attr {
    ($($ty:ty, $kind:literal: $variant:ident($value:ident) => $read:expr;)*) => {$(
        impl<'a> FromAttr<'a> for $ty {
            const KIND: &'static str = $kind;

            fn from_attr(attr: &'a Attr) -> Option<Self> {
                match attr {
                    Attr::$variant($value) => $read,
                    _ => None,
                }
            }
        }
    )*};
}

from_attr! {
    i64, "an integer": Int(value) => Some(*value);
    usize, "a count": Int(value) => (*value).try_into().ok();
    f32, "a float": Float(value) => Some(*value);
    bool, "a bool": Bool(value) => Some(*value);
    &'a str, "a string": Text(text) => str::from_utf8(text).ok();
    &'a Shape, "a shape": Shape(shape) => Some(shape);
    &'a Tensor, "a tensor": Tensor(tensor) => Some(tensor);
    &'a NameAttrList, "a function": Function(function) => Some(function);
    &'a [NameAttrList], "a list of functions": List(list) => Some(&list.functions);
    &'a [i64], "a list of integers": List(list) => Some(&list.ints);
    Vec<&'a str>, "a list of strings": List(list) => {
        list.texts.iter().map(|text| str::from_utf8(text).ok()).collect()
    };
}

impl NodeDef {
    pub(super) fn set(&mut self, key: &str, value: Attr) {
        let value = Some(value);
        self.attr.insert(key.into(), AttrValue { value });
    }

    pub(super) fn optional<'a, T: FromAttr<'a>>(
        &'a self,
        key: &str,
    ) -> Result<Option<T>, RuleError> {
        let read = |attr: &'a AttrValue| {
            let value = attr.value.as_ref().and_then(T::from_attr);
            value.ok_or_else(|| RuleError::new(format!("its attribute `{key}` is not {}", T::KIND)))
        };
        self.attr.get(key).map(read).transpose()
    }

    pub(super) fn get<'a, T: FromAttr<'a>>(&'a self, key: &str) -> Result<T, RuleError> {
        let missing = || RuleError::new(format!("it lacks the attribute `{key}`"));
        self.optional(key)?.ok_or_else(missing)
    }

    /// An attribute that is zero, false or empty when it is left out.
    pub(super) fn or_default<'a, T: FromAttr<'a> + Default>(
        &'a self,
        key: &str,
    ) -> Result<T, RuleError> {
        self.optional(key).map(Option::unwrap_or_default)
    }
}

/// An entry of [`NodeDef::input`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Edge<'a> {
    pub(super) node: &'a str,
    /// `None` for a control input.
    pub(super) output: Option<usize>,
}

impl<'a> Edge<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let numbered = || {
            let (node, output) = text.rsplit_once(':')?;
            Some((node, Some(output.parse().ok()?)))
        };
        let (node, output) = match text.strip_prefix('^') {
            Some(node) => (node, None),
            None => numbered().unwrap_or((text, Some(0))),
        };
        Self { node, output }
    }
}

/// Whether TensorFlow accepts this as the name of a node.
pub(super) fn is_node_name(name: &str) -> bool {
    name.split('>').all(|piece| {
        piece.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '.')
            && piece.chars().all(is_name_character)
    })
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-/".contains(c)
}

//! How the tensors of a record nest.
//!
//! The macro may not know how long an array is, so it works on *columns*. A column is one tensor
//! of a declaration, with a copy for each entry of the arrays around it: `[Linear; 6]` has twelve
//! leaves in two columns. An optional field is an array of one entry or none, and a record that a
//! parameter such as `R: Record` stands for is one column with a copy for each leaf. Columns are in the order of declaration, and copies in C order.

use std::fmt;
use std::sync::Arc;

use crate::element::Elem;
use crate::extent::{Extent, Symbol};
use crate::types::Type;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    Tensor,
    /// A `struct`, and its fields.
    Record(RecordName, Arc<[Member]>),
    Array(Extent, Arc<Self>),
    /// A field that is there if the extent is 1, and not if it is 0.
    Optional(Extent, Arc<Self>),
    /// Whatever a [record parameter](RecordParam) stands for, by its symbol.
    Leaves(Symbol),
}

#[derive(Clone, Debug)]
pub struct RecordName {
    pub text: Arc<str>,
    /// Tells apart the `struct`s of different blocks.
    pub id: u64,
    /// The dimensions and flags as the type was written, or none. Initial values may use one that no
    /// shape tells. They don't make it another type.
    pub arguments: Arc<[Extent]>,
}

impl PartialEq for RecordName {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.text == other.text
    }
}

impl fmt::Display for RecordName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `R: Record`.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordParam {
    /// As an extent it counts the leaves. The `...` with its id is the shape of a leaf.
    pub symbol: Symbol,
    /// The element type of a leaf. A parameter that follows the item's own may differ from leaf to leaf.
    pub elem: Elem,
    /// Whether the leaves must share one element type.
    pub is_uniform: bool,
}

impl RecordParam {
    pub fn leaf(&self) -> Type {
        Type::new(self.elem.clone(), vec![Symbol::rest(self.symbol.id).into()])
    }

    /// Whether a column of this type has the record's own leaves, as `R` has and `R<bool[]>` has not.
    pub fn is_leaf(&self, ty: &Type) -> bool {
        matches!(&ty.shape[..], [only] if only.as_rest().is_some_and(|rest| rest.id == self.symbol.id))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: Arc<str>,
    /// Its part of a leaf's key, which may be empty.
    pub key: Arc<str>,
    pub form: Form,
    /// Whether it has `#[frozen]`.
    pub is_frozen: bool,
}

/// The type of a `struct` item, against which its files are checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// The Rust consts that extents mention. Their values are passed in this order.
    pub consts: Vec<Symbol>,
    /// The symbols of its record parameters.
    pub records: Vec<Symbol>,
    pub form: Form,
    pub columns: Vec<Type>,
}

impl Declaration {
    /// Only the macro calls this, so it is inline to stay out of the optimised build.
    #[inline]
    pub fn encode(&self) -> Vec<u8> {
        borsh::to_vec(self).expect("a declaration holds only types")
    }

    /// What [`encode`](Self::encode) wrote, in this version of the crate.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        borsh::from_slice(bytes).ok()
    }
}

impl Form {
    /// The number of columns.
    pub fn width(&self) -> usize {
        match self {
            Self::Tensor | Self::Leaves(_) => 1,
            Self::Record(_, members) => members.iter().map(|member| member.form.width()).sum(),
            Self::Array(_, entry) | Self::Optional(_, entry) => entry.width(),
        }
    }

    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>) -> Self {
        match self {
            Self::Tensor | Self::Leaves(_) => self.clone(),
            Self::Record(name, members) => {
                let members = members.iter().map(|member| Member {
                    form: member.form.substitute(value),
                    ..member.clone()
                });
                let arguments = name.arguments.iter().map(|own| own.substitute(value));
                let name = RecordName {
                    arguments: arguments.collect(),
                    ..name.clone()
                };
                Self::Record(name, members.collect())
            }
            Self::Array(length, entry) => {
                Self::Array(length.substitute(value), entry.substitute(value).into())
            }
            Self::Optional(count, entry) => {
                Self::Optional(count.substitute(value), entry.substitute(value).into())
            }
        }
    }
}

//! How the tensors of a record nest.
//!
//! The macro may not know how long an array is, so it works on *columns*. A column is one tensor
//! of a declaration, with a copy for each entry of the arrays around it: `[Linear; 6]` has twelve
//! leaves in two columns. Columns are in the order of declaration, and copies in C order.

use std::sync::Arc;

use crate::extent::{Extent, Symbol};
use crate::types::Type;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    Tensor,
    /// The name of a `struct`, and its fields.
    Record(Arc<str>, Arc<[Member]>),
    Array(Extent, Arc<Self>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: Arc<str>,
    /// Its part of a leaf's key, which may be empty.
    pub key: Arc<str>,
    pub form: Form,
}

/// The type of a `struct` item, against which its files are checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// The Rust consts that extents mention. Their values are passed in this order.
    pub consts: Vec<Symbol>,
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
            Self::Tensor => 1,
            Self::Record(_, members) => members.iter().map(|member| member.form.width()).sum(),
            Self::Array(_, entry) => entry.width(),
        }
    }

    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>) -> Self {
        match self {
            Self::Tensor => Self::Tensor,
            Self::Record(name, members) => {
                let members = members.iter().map(|member| Member {
                    form: member.form.substitute(value),
                    ..member.clone()
                });
                Self::Record(Arc::clone(name), members.collect())
            }
            Self::Array(length, entry) => {
                Self::Array(length.substitute(value), entry.substitute(value).into())
            }
        }
    }
}

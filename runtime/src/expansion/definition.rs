//! An item as the macro writes it: its table, and what only rustc could fill in.

use super::scalar::Scalar;
use super::site::Build;
use crate::element::DType;
use crate::kernel::Kernel;

#[derive(Debug)]
pub struct Definition<'a> {
    pub table: &'static [u8],
    pub elems: &'a [DType],
    /// The Rust consts that extents mention.
    pub extents: &'a [usize],
    /// The Rust consts that are used as values.
    pub values: &'a [Scalar],
    pub calls: &'a [Build],
    /// The Rust code of an `extern fn`, for its element types.
    pub kernel: Option<fn(&[DType]) -> Kernel>,
    pub gradient: Gradient<'a>,
}

/// What a `fn`'s attributes say of its derivative.
#[derive(Debug)]
pub enum Gradient<'a> {
    OfBody,
    Recompute,
    Rule(Rule<'a>),
}

#[derive(Debug)]
pub struct Rule<'a> {
    pub build: Build,
    /// Whether it gives a gradient for each parameter that is no `usize`.
    pub parameters: &'a [bool],
    /// Whether it takes one for each result.
    pub results: &'a [bool],
    /// Whether it is outside the block, and so is offered each `usize` as a tensor too.
    pub is_outside: bool,
}

/// Definitions with equal identities add the same nodes for the same arguments.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Identity {
    /// Those of the table and of the functions, and the extents.
    words: Vec<usize>,
    elems: Vec<DType>,
    values: String,
    is_recomputed: bool,
}

impl Definition<'_> {
    pub(super) fn identity(&self) -> Identity {
        let mut words = vec![self.table.as_ptr().addr(), self.table.len()];
        words.extend(self.extents);
        words.extend(self.calls.iter().map(|&call| call as usize));
        words.extend(self.kernel.map(|kernel| kernel as usize));
        if let Gradient::Rule(rule) = &self.gradient {
            words.push(rule.build as usize);
        }
        Identity {
            words,
            elems: self.elems.to_vec(),
            values: match self.values {
                [] => String::new(),
                values => format!("{values:?}"),
            },
            is_recomputed: matches!(self.gradient, Gradient::Recompute),
        }
    }
}

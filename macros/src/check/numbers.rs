//! What is noted of an item's numbers that have no element type, until their uses give them one.

use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use eingraph_ir::{DType, NodeId, atom};

use super::value::Want;
use crate::ast::Name;

#[derive(Default)]
pub(super) struct Numbers<'a> {
    /// What the values of `let`s need, if nothing has given them an element type.
    pub defaulted: HashMap<*const Name, Needs>,
    /// The rows of those that are not `mut`, which take the type around each use.
    pub adaptable: HashMap<NodeId, Needs>,
    /// The rows whose element type is the default that a `let mut` got, with its name.
    pub undecided: HashMap<NodeId, &'a Name>,
    /// Each `/`, for the messages about those that could round.
    pub divisions: HashMap<NodeId, Division>,
}

impl<'a> Numbers<'a> {
    /// Notes that `name` stands for `row`, and tells whether that takes the type around each use.
    pub fn name(&mut self, name: &'a Name, is_mutable: bool, row: NodeId) -> bool {
        let Some(needs) = self.defaulted.remove(&std::ptr::from_ref(name)) else {
            return false;
        };
        if is_mutable {
            self.undecided.insert(row, name);
        } else {
            self.adaptable.insert(row, needs);
        }
        !is_mutable
    }
}

/// The kind of number that an untyped expression needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Needs {
    Integer,
    /// A quotient of integers. It is rounded where an integer is needed and is a fraction beside
    /// floats, and with neither it is refused.
    Quotient,
    /// The same in an exponent, where a reader expects the fraction.
    Root,
    Float,
    Complex,
}

impl Needs {
    pub(super) fn of(takes: &[DType]) -> Self {
        if takes.contains(&DType::I64) {
            Self::Integer
        } else {
            Self::Float
        }
    }

    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Integer => DType::I64,
            Self::Quotient | Self::Root | Self::Float => DType::F64,
            Self::Complex => DType::C64,
        }
    }

    pub fn may_be_whole(self) -> bool {
        self < Self::Float
    }

    /// What to ask of an expression whose uses will give it its type.
    pub fn want(needs: Option<Self>) -> Want {
        let needs = needs.filter(|needs| needs.may_be_whole());
        Want::elem(needs.map(|needs| needs.dtype().into()))
    }

    /// What is left of it once it is rounded.
    pub(super) fn rounded(self) -> Self {
        if self.may_be_whole() {
            Self::Integer
        } else {
            self
        }
    }
}

/// A `/` as the source has it.
pub(super) struct Division {
    /// The dividend and the divisor, each with whether it has a type of its own.
    pub(super) sides: [(Rc<str>, bool); 2],
}

impl Division {
    pub(super) fn written(&self) -> String {
        let [over, under] = self.sides.each_ref().map(|(text, _)| atom(text));
        format!("{over} / {under}")
    }

    /// The same division of floats.
    pub(super) fn converted(&self, to: impl Display) -> String {
        let [(over, is_typed), (under, other_is_typed)] = &self.sides;
        let side = |text, converts| match converts {
            true => format!("{} as {to}", atom(text)),
            false => atom(text),
        };
        let over = side(over, *is_typed || !other_is_typed);
        format!("{over} / {}", side(under, *other_is_typed))
    }
}

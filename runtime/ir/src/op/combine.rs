//! What a scatter does with the element that is already at a position.

use crate::function::Function;

/// Where a position repeats, each value meets the result of those before it, in C order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    /// The last value stays.
    Replace,
    /// The values may be added in any grouping, as those of a sum are.
    Add,
    Mul,
    Div,
    Rem,
    And,
    Or,
}

impl Combine {
    pub const ALL: [Self; 7] = [
        Self::Replace,
        Self::Add,
        Self::Mul,
        Self::Div,
        Self::Rem,
        Self::And,
        Self::Or,
    ];

    /// The name of the scatter.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The assignment that a block writes.
    pub const fn operator(self) -> &'static str {
        self.row().1
    }

    /// The new element, as a function of the old one and the value.
    pub const fn function(self) -> Option<Function> {
        self.row().2
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| own.name() == name)
    }

    pub fn from_function(function: Function) -> Option<Self> {
        (Self::ALL.into_iter()).find(|own| own.function() == Some(function))
    }

    const fn row(self) -> (&'static str, &'static str, Option<Function>) {
        match self {
            Self::Replace => ("scatter", "=", None),
            Self::Add => ("scatter_add", "+=", Some(Function::Add)),
            Self::Mul => ("scatter_mul", "*=", Some(Function::Mul)),
            Self::Div => ("scatter_div", "/=", Some(Function::Div)),
            Self::Rem => ("scatter_rem", "%=", Some(Function::Rem)),
            Self::And => ("scatter_and", "&=", Some(Function::And)),
            Self::Or => ("scatter_or", "|=", Some(Function::Or)),
        }
    }
}

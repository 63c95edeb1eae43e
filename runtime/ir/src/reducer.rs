//! The reducers: their names and element types.

use crate::element::{Bound, DType};

/// A primitive reduction. `mean` and `logsumexp` are composed from these.
///
/// Over no elements each gives its identity (`Max` the lowest value, `ArgMax` 0); where NumPy
/// refuses that, the builder adds the check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Prod,
    /// NaN if any element is.
    Max,
    /// NaN if any element is.
    Min,
    Any,
    All,
    /// The position along one axis of the first NaN, or else of the first greatest element.
    ArgMax,
    /// The position along one axis of the first NaN, or else of the first least element.
    ArgMin,
}

impl Reducer {
    pub const ALL: &[Self] = &[
        Self::Sum,
        Self::Prod,
        Self::Max,
        Self::Min,
        Self::Any,
        Self::All,
        Self::ArgMax,
        Self::ArgMin,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Prod => "prod",
            Self::Max => "max",
            Self::Min => "min",
            Self::Any => "any",
            Self::All => "all",
            Self::ArgMax => "argmax",
            Self::ArgMin => "argmin",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|reducer| reducer.name() == name)
    }

    pub const fn takes(self) -> &'static [DType] {
        match self {
            Self::Sum | Self::Prod => Bound::Number.members(),
            Self::Max | Self::Min | Self::ArgMax | Self::ArgMin => Bound::Real.members(),
            Self::Any | Self::All => &[DType::Bool],
        }
    }

    /// Whether the result is a position, of type `i64`, rather than an element.
    pub const fn gives_position(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }
}

/// A reducer whose result can be kept at every position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Running {
    Sum,
    Prod,
}

impl Running {
    pub const ALL: [Self; 2] = [Self::Sum, Self::Prod];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "cumsum",
            Self::Prod => "cumprod",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| own.name() == name)
    }
}

//! What is known of an untyped row's numbers before any is computed: their kind, and how large
//! they may be.

use eingraph_ir::table::{Row, Step};
use eingraph_ir::{DType, Extent, Function, Number, Op, Reducer};

use crate::expansion::scalar::Scalar;

/// What an index or a dimension is taken to stay below. A larger one is still exact by itself.
const EXTENT: f64 = (1_u64 << 30) as f64;

/// Every whole number up to this is an `f64`.
const EXACT_IN_F64: f64 = (1_u64 << 53) as f64;

/// Every whole number below this is an `i64`.
const PAST_I64: f64 = (1_u64 << 63) as f64;

/// The most that a numerator or a denominator may grow to, well inside the range of `f64`.
const MAX_PART: f64 = 1e280;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    #[default]
    Whole,
    /// It comes from whole numbers, and is rounded to one where an integer is needed.
    Fraction,
    Real,
    Complex,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Facts {
    pub(super) kind: Kind,
    /// Bounds on the size of a whole number or of a fraction's numerator, and on its denominator.
    size: f64,
    denominator: f64,
    pub(super) may_be_negative: bool,
    /// Whether an overflow on the way may leave its `i64` wrong even where the number would fit.
    pub(super) may_lose: bool,
    /// Whether it is one known number, and not 0.
    is_nonzero: bool,
    /// Whether a whole number on the way may be divided by 0, which fails in integers alone.
    pub(super) may_fail: bool,
    /// Whether it has a numerator and a denominator to be computed apart.
    pub(super) splits: bool,
    /// Whether a function on the way may have a complex value for its real argument.
    pub(super) may_be_complex: bool,
}

impl Facts {
    pub(super) fn of_number(number: Number) -> Self {
        let (kind, value) = match number {
            Number::Bool(truth) => (Kind::Whole, f64::from(truth)),
            Number::Int(value) => (Kind::Whole, value as f64),
            Number::Float(value) => (Kind::Real, value),
        };
        Self {
            kind,
            size: value.abs(),
            denominator: 1.0,
            may_be_negative: value < 0.0,
            is_nonzero: value != 0.0,
            ..Self::default()
        }
    }

    pub(super) fn of_extent(extent: &Extent) -> Self {
        Self {
            may_be_negative: Extent::ZERO.at_most(extent) != Some(true),
            is_nonzero: extent.known().is_some_and(|known| known != 0),
            ..Self::of_number(Number::Int(extent.known().unwrap_or(EXTENT as i64)))
        }
    }

    pub(super) fn of_const(value: Scalar) -> Self {
        let real = Self::of_number(value.re);
        match value {
            Scalar { im: Some(_), .. } => Self {
                kind: Kind::Complex,
                ..real
            },
            // One past `i64` has been rounded, and is refused where it must be exact.
            Scalar {
                is_whole: true,
                re: Number::Float(_),
                ..
            } => Self {
                kind: Kind::Whole,
                may_lose: true,
                ..real
            },
            _ => real,
        }
    }

    /// The facts of the numbers from 0 up to `end`.
    pub(super) fn of_range(end: &Extent) -> Self {
        Self {
            may_be_negative: false,
            is_nonzero: false,
            ..Self::of_extent(end)
        }
    }

    /// The facts of the numbers from the first of `ends` to the last. One with a type has no facts.
    pub(super) fn of_counter(ends: impl Iterator<Item = Option<Self>>) -> Self {
        let any = Self::of_number(Number::Int(i64::MIN / 2));
        let ends: Vec<_> = ends.map(|end| end.unwrap_or(any)).collect();
        let size = Self::join(ends.iter().copied()).size.min(any.size);
        Self {
            size,
            is_nonzero: false,
            may_be_negative: ends[0].may_be_negative || !ends[0].fits(),
            ..any
        }
    }

    /// The facts of numbers that may be any of `all`.
    pub(super) fn join(all: impl IntoIterator<Item = Self>) -> Self {
        let join = |a: Self, b: Self| Self {
            kind: a.kind.max(b.kind),
            size: a.size.max(b.size),
            denominator: a.denominator.max(b.denominator),
            may_be_negative: a.may_be_negative || b.may_be_negative,
            may_lose: a.may_lose || b.may_lose,
            is_nonzero: false,
            may_fail: a.may_fail || b.may_fail,
            splits: false,
            may_be_complex: a.may_be_complex || b.may_be_complex,
        };
        let none = Self::of_number(Number::Int(0));
        all.into_iter().reduce(join).unwrap_or(none)
    }

    /// The same for numbers that are computed from `operands`.
    fn among(operands: &[Self]) -> Self {
        Self {
            is_nonzero: false,
            splits: false,
            ..Self::join(operands.iter().copied())
        }
    }

    /// The facts of a row that computes with `operands`.
    pub(super) fn of_row(row: &Row, operands: &[Self]) -> Self {
        let joined = Self::among(operands);
        let sum = |terms: f64, axes: usize| Self {
            size: terms * EXTENT.powi(axes as i32),
            ..joined
        };
        let own = match &row.step {
            Step::Apply(Op::Map(function)) => Self::of_function(*function, operands),
            Step::Apply(Op::View { .. } | Op::Gather(_) | Op::Reshape(_) | Op::Ensure(_)) => {
                return operands[0];
            }
            Step::Apply(Op::Concat { .. } | Op::Scatter { .. } | Op::StopGradient) => Self {
                splits: true,
                ..joined
            },
            Step::Apply(Op::Reduce {
                reducer: Reducer::Sum,
                axes,
            }) => sum(joined.size, axes.len()),
            Step::Apply(Op::Reduce {
                reducer: Reducer::Max | Reducer::Min,
                ..
            }) => Self {
                may_lose: !joined.fits(),
                ..joined
            },
            // Products and running sums.
            _ => sum(f64::INFINITY, 0),
        };
        match own.kind {
            Kind::Fraction if !own.splits || own.size.max(own.denominator) > MAX_PART => Self {
                size: PAST_I64,
                denominator: 1.0,
                splits: false,
                ..own
            },
            Kind::Fraction => own,
            _ => Self {
                splits: false,
                ..own
            },
        }
    }

    fn of_function(function: Function, operands: &[Self]) -> Self {
        use Function::*;
        let joined = Self::among(operands);
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let fraction = |size, denominator| Self {
            size,
            denominator,
            splits: true,
            ..joined
        };
        let at_least = |kind| joined.kind.max(kind);
        // All but the ring operations need their operands whole, and not only their lowest 64 bits.
        let other = Self {
            may_lose: !joined.fits(),
            may_be_complex: joined.may_be_complex && function.takes().contains(&DType::C64),
            ..joined
        };
        match function {
            Select => fraction(joined.size, joined.denominator),
            Maximum | Minimum => Self {
                splits: true,
                ..other
            },
            Neg => Self {
                may_be_negative: true,
                ..a
            },
            Add | Sub => Self {
                may_be_negative: joined.may_be_negative || function == Sub,
                ..fraction(
                    a.size * b.denominator + b.size * a.denominator,
                    a.denominator * b.denominator,
                )
            },
            Mul => fraction(a.size * b.size, a.denominator * b.denominator),
            Div => Self {
                kind: at_least(Kind::Fraction),
                may_fail: joined.may_fail || !b.is_nonzero,
                ..fraction(a.size * b.denominator, a.denominator * b.size)
            },
            Pow if b.kind == Kind::Whole && !b.may_be_negative => Self {
                may_lose: a.may_lose || !b.fits(),
                ..fraction(a.size.max(1.0).powf(b.size), a.denominator.powf(b.size))
            },
            Pow => Self {
                kind: at_least(Kind::Fraction),
                may_be_negative: a.may_be_negative,
                may_be_complex: joined.may_be_complex
                    || (a.may_be_negative && b.kind != Kind::Whole),
                ..joined
            },
            Rem | Remainder => Self {
                size: b.size * a.denominator,
                denominator: a.denominator * b.denominator,
                splits: true,
                may_be_negative: b.may_be_negative,
                may_fail: joined.may_fail || !b.is_nonzero,
                may_lose: false,
                ..other
            },
            Floor | FloorDivide | Round if joined.kind <= Kind::Fraction => Self {
                kind: Kind::Whole,
                size: a.size * operands.get(1).map_or(1.0, |b| b.denominator) + 1.0,
                denominator: 1.0,
                may_fail: joined.may_fail || (function == FloorDivide && !b.is_nonzero),
                ..other
            },
            Abs | Re | Im => Self {
                kind: joined.kind.min(Kind::Real),
                may_be_negative: function != Abs,
                splits: function == Abs,
                may_be_complex: false,
                ..other
            },
            Complex => Self {
                kind: Kind::Complex,
                ..other
            },
            _ if !function.takes().contains(&DType::F64) => Self {
                may_be_negative: true,
                ..Self::of_number(Number::Int(i64::MAX / 2))
            },
            _ if function.takes().contains(&DType::I64) => other,
            _ => Self {
                kind: at_least(Kind::Real),
                may_be_negative: !matches!(function, Sqrt | Exp),
                may_be_complex: other.may_be_complex
                    || match function {
                        Sqrt | Log | Log2 | Log10 | Log1p => a.may_be_negative,
                        _ => matches!(function, Asin | Acos | Acosh | Atanh),
                    },
                ..other
            },
        }
    }

    /// Whether it is surely right as an `i64`, if it is whole.
    pub(super) fn fits(self) -> bool {
        !self.may_lose && self.size < PAST_I64
    }

    /// Whether it is surely exact as an `f64`, if it is whole.
    pub(super) fn is_small(self) -> bool {
        !self.may_lose && self.size < EXACT_IN_F64
    }

    pub(super) fn may_pass_i32(self) -> bool {
        self.size > f64::from(i32::MAX)
    }

    /// The type that holds it where nothing asks for another.
    pub(super) fn own_type(self) -> DType {
        match self.kind {
            Kind::Whole => DType::I64,
            Kind::Fraction | Kind::Real => DType::F64,
            Kind::Complex => DType::C64,
        }
    }
}

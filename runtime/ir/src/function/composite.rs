//! The elementwise functions that are exactly a short formula of the primitives.
//!
//! A graph holds the formula, so they need no kernel, derivative or GraphDef op of their own.

use super::{BITS, BOOL, FIELD, FLOAT, Function, NUMBER, REAL};
use crate::builder::Builder;
use crate::element::DType;
use crate::error::RuleError;
use crate::infer::{accept, broadcast, common};
use crate::op::NodeId;
use crate::values::Number;

/// Calls the macro `$reader` with a row for each [`Composite`]: its variant, its name, its operands
/// after the first, and the element types that it takes.
#[macro_export]
macro_rules! with_composites {
    ($reader:ident) => {
        $reader! {
            /// `minimum(maximum(self, low), high)`.
            Clamp: clamp(low, high), REAL;
            /// This times itself.
            Square: square(), NUMBER;
            /// 1 over this.
            Reciprocal: reciprocal(), FIELD;
            /// The least whole number that is not below this.
            Ceil: ceil(), REAL;
            /// This without its fraction.
            Trunc: trunc(), REAL;
            /// Whether this, or either of its parts, is NaN.
            IsNan: isnan(), NUMBER;
            /// Whether this, or either of its parts, is infinite.
            IsInf: isinf(), NUMBER;
            /// Whether this is neither infinite nor NaN, in either part.
            IsFinite: isfinite(), NUMBER;
            /// Whether the sign bit is set, as it is in `-0.0`.
            SignBit: signbit(), FLOAT;
            /// Whether just one of the two is true.
            LogicalXor: logical_xor(other), BOOL;
            /// This with every bit flipped.
            BitwiseInvert: bitwise_invert(), BITS;
            /// The derivative of `lgamma`.
            Digamma: digamma(), FLOAT;
        }
    };
}

macro_rules! composites {
    ($($(#[$doc:meta])* $variant:ident: $name:ident($($operand:ident),*), $takes:ident;)*) => {
        /// An elementwise function that is not a primitive.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Composite {
            $($(#[$doc])* $variant,)*
        }

        impl Composite {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($name),)* }
            }

            pub const fn arity(self) -> usize {
                match self { $(Self::$variant => ["self", $(stringify!($operand)),*].len(),)* }
            }

            /// The element types that the operands may share.
            pub const fn takes(self) -> &'static [DType] {
                match self { $(Self::$variant => $takes,)* }
            }
        }
    };
}

with_composites!(composites);

impl Composite {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|own| own.name() == name)
    }

    /// Whether the result is `bool` whatever the operands are. Otherwise it has their type.
    pub const fn is_test(self) -> bool {
        matches!(
            self,
            Self::IsNan | Self::IsInf | Self::IsFinite | Self::SignBit | Self::LogicalXor
        )
    }
}

type Built = Result<NodeId, RuleError>;

impl Builder<'_> {
    /// Adds the formula of `composite`, which is given as many operands as it takes.
    pub fn composite(&mut self, composite: Composite, inputs: &[NodeId]) -> Built {
        use Function::*;
        let (operands, conditions) = self.inspect(inputs);
        let elem = common(composite.name(), &operands)?;
        accept(composite.name(), composite.takes(), operands[0])?;
        broadcast(&operands, conditions)?;
        let x = inputs[0];
        match composite {
            Composite::Clamp => {
                let raised = self.map(Maximum, &inputs[..2])?;
                self.map(Minimum, &[raised, inputs[2]])
            }
            Composite::Square => self.map(Mul, &[x, x]),
            Composite::Reciprocal => self.number_with(1, Div, x),
            Composite::Ceil => self.ceil(x),
            Composite::Trunc => {
                let is_negative = self.number_with(0, Gt, x)?;
                let choices = [is_negative, self.ceil(x)?, self.map(Floor, &[x])?];
                self.map(Select, &choices)
            }
            Composite::IsNan => self.map(Ne, &[x, x]),
            Composite::IsInf if elem.always(|dtype| !dtype.is_complex()) => self.is_infinite(x),
            Composite::IsInf => {
                let (re, im) = (self.map(Re, &[x])?, self.map(Im, &[x])?);
                let tests = [self.is_infinite(re)?, self.is_infinite(im)?];
                self.map(Or, &tests)
            }
            Composite::IsFinite => {
                let zero_or_nan = self.map(Sub, &[x, x])?;
                self.number_with(0, Eq, zero_or_nan)
            }
            Composite::SignBit => {
                let unit = self.number_with(1, CopySign, x)?;
                self.number_with(0, Gt, unit)
            }
            Composite::LogicalXor => self.map(Ne, inputs),
            Composite::BitwiseInvert if elem == DType::Bool.into() => self.map(Not, &[x]),
            Composite::BitwiseInvert => self.number_with(-1, Sub, x),
            Composite::Digamma => self.number_with(0, Polygamma, x),
        }
    }

    /// `function(number, x)`.
    fn number_with(&mut self, number: i64, function: Function, x: NodeId) -> Built {
        let number = self.scalar(Number::Int(number), self.ty(x).elem.clone())?;
        self.map(function, &[number, x])
    }

    fn ceil(&mut self, x: NodeId) -> Built {
        let negative = self.map(Function::Neg, &[x])?;
        let floor = self.map(Function::Floor, &[negative])?;
        self.map(Function::Neg, &[floor])
    }

    /// Of a float or an integer. The latter has no infinity to compare with.
    fn is_infinite(&mut self, x: NodeId) -> Built {
        let zero_or_nan = self.map(Function::Sub, &[x, x])?;
        let tests = [
            self.number_with(0, Function::Ne, zero_or_nan)?,
            self.map(Function::Eq, &[x, x])?,
        ];
        self.map(Function::And, &tests)
    }
}

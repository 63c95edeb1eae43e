//! The elementwise functions that are exactly a short formula of the primitives.
//!
//! A graph holds the formula, so they need no kernel, derivative or GraphDef op of their own.

use super::{BITS, BOOL, FIELD, FLOAT, NUMBER, REAL};
use crate::element::DType;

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

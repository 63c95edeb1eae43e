//! The elementwise functions as an enum, with what the checker and the planner ask of each.

mod composite;
mod table;

pub use composite::Composite;

use crate::element::{Bound, DType, Elem};

const ANY: &[DType] = Bound::Element.members();
const NUMBER: &[DType] = Bound::Number.members();
const REAL: &[DType] = Bound::Real.members();
const FIELD: &[DType] = Bound::Field.members();
const FLOAT: &[DType] = Bound::Float.members();
const INTEGER: &[DType] = Bound::Integer.members();
const BITS: &[DType] = &[DType::I32, DType::I64, DType::Bool];
const BOOL: &[DType] = &[DType::Bool];

/// How a function's result type follows from its operands' type.
#[derive(Clone, Copy)]
enum Gives {
    Same,
    Real,
    Complex,
    Bool,
}

#[derive(Clone, Copy)]
enum Cost {
    Quick,
    Slow,
}

macro_rules! functions {
    ($names:tt $(
        $(#[$doc:meta])*
        $variant:ident: $kind:ident $name:ident($($operand:ident),*) $(as $spelling:literal)?,
        $takes:ident => $gives:ident, $cost:ident, [$($op:literal $output:literal)?], $derivative:tt;
    )*) => {
        /// An elementwise function. NaN and infinity behave as in NumPy; integers wrap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $variant,)*
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// A word for the function, used for node names and in plans.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($name),)* }
            }

            /// What a block writes: the name of a call, or an operator.
            pub const fn spelling(self) -> &'static str {
                match self { $(Self::$variant => [$($spelling,)? stringify!($name)][0],)* }
            }

            pub const fn arity(self) -> usize {
                match self { $(Self::$variant => ["self", $(stringify!($operand)),*].len(),)* }
            }

            /// The element types that the operands may share. `Select`'s first is always `bool`.
            pub const fn takes(self) -> &'static [DType] {
                match self { $(Self::$variant => $takes,)* }
            }

            const fn gives(self) -> Gives {
                match self { $(Self::$variant => Gives::$gives,)* }
            }

            /// Whether it takes several times as long as an addition.
            pub const fn is_slow(self) -> bool {
                matches!(match self { $(Self::$variant => Cost::$cost,)* }, Cost::Slow)
            }

            /// The op in a GraphDef and the name of its output, if TensorFlow has one.
            pub fn graphdef_op(self) -> Option<(&'static str, &'static str)> {
                match self { $(Self::$variant => [$(Some(($op, $output)),)? None][0],)* }
            }
        }
    };
}

crate::with_functions!(functions);

impl Function {
    /// The function that a block calls as `name(…)`.
    pub fn from_call(name: &str) -> Option<Self> {
        let mut called = Self::ALL
            .iter()
            .copied()
            .filter(|f| f.name() == f.spelling());
        called.find(|function| function.name() == name)
    }

    pub fn from_graphdef_op(op: &str) -> Option<Self> {
        let is_it = |function: &Self| function.graphdef_op().is_some_and(|(own, _)| own == op);
        Self::ALL.iter().copied().find(is_it)
    }

    /// Whether an integer 0 as the second operand fails a run.
    pub const fn divides(self) -> bool {
        matches!(
            self,
            Self::Div | Self::Rem | Self::FloorDivide | Self::Remainder
        )
    }

    /// Whether some operands of type `dtype` fail a run.
    pub fn may_fault(self, dtype: DType) -> bool {
        dtype.is_integer() && (self.divides() || self == Self::Pow)
    }

    /// The result type for operands of type `operand`, or `None` if the function refuses them.
    pub fn result(self, operand: &Elem) -> Option<Elem> {
        if !operand.is_in(self.takes()) {
            return None;
        }
        match self.gives() {
            Gives::Same => Some(operand.clone()),
            Gives::Real => Some(operand.real()),
            Gives::Bool => Some(DType::Bool.into()),
            Gives::Complex => match operand {
                Elem::Known(DType::F32) => Some(DType::C32.into()),
                Elem::Known(_) => Some(DType::C64.into()),
                Elem::Param(_) | Elem::RealOf(_) => None,
            },
        }
    }
}

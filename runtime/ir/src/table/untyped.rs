//! Rows that compute with literals, consts, dimensions and indices alone.
//!
//! Such numbers are exact until they meet a tensor or a stated type. The macro can't see the type
//! of a const, so it only marks these rows, and the runtime chooses the types to compute them in.

use std::ops::Range;

use super::{Row, Step};
use crate::element::DType;
use crate::function::Function;
use crate::op::Op;

impl Row {
    pub fn is_open(&self) -> bool {
        self.untyped.as_ref().is_some_and(|own| own.is_open)
    }

    /// The positions of the inputs that its elements come from. The others are tests and indices.
    pub fn numbers(&self) -> Range<usize> {
        match &self.step {
            Step::Apply(Op::Map(Function::Select)) => 1..3,
            Step::Apply(Op::Gather(_)) => 0..1,
            Step::Apply(Op::Scatter { .. }) => 0..2,
            Step::Apply(_) => 0..self.inputs.len(),
            _ => 0..0,
        }
    }

    pub fn function(&self) -> Option<Function> {
        match self.step {
            Step::Apply(Op::Map(function)) => Some(function),
            _ => None,
        }
    }

    /// Whether its element type is the same whatever that of its operands: a cast, a comparison,
    /// or the position of an extreme.
    pub fn converts(&self) -> bool {
        match &self.step {
            Step::Apply(Op::Cast(_)) => true,
            Step::Apply(Op::Map(function)) => {
                function.result(&DType::F64.into()) == Some(DType::Bool.into())
            }
            Step::Apply(Op::Reduce { reducer, .. }) => reducer.gives_position(),
            _ => false,
        }
    }

    /// Whether it makes whole numbers of fractions.
    pub fn rounds(&self) -> bool {
        use Function::{Floor, FloorDivide, Round};
        matches!(self.function(), Some(Floor | FloorDivide | Round))
    }
}

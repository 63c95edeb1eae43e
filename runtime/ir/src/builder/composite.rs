//! The formula of each [`Composite`] function.

use super::{Builder, Built};
use crate::checks::accept;
use crate::element::DType;
use crate::function::{Composite, Function};
use crate::infer::{broadcast, common};
use crate::op::NodeId;
use crate::values::Number;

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

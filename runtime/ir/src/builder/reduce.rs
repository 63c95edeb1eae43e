//! Lowering reducers, and the functions that act along axes and keep them.

use super::{Builder, Built, NodeId};
use crate::checks::{accept, check_axis};
use crate::element::{Bound, DType};
use crate::error::RuleError;
use crate::extent::Extent;
use crate::function::Function;
use crate::op::Op;
use crate::reducer::{Reducer, Running};
use crate::sort::sort_by;
use crate::values::Number;

/// A reducer that users can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Primitive(Reducer),
    Mean,
    LogSumExp,
}

impl Reduction {
    pub fn all() -> impl Iterator<Item = Self> {
        Reducer::ALL
            .iter()
            .copied()
            .map(Self::Primitive)
            .chain([Self::Mean, Self::LogSumExp])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Primitive(reducer) => reducer.name(),
            Self::Mean => "mean",
            Self::LogSumExp => "logsumexp",
        }
    }

    pub fn takes(self) -> &'static [DType] {
        match self {
            Self::Primitive(reducer) => reducer.takes(),
            Self::Mean => Bound::Field.members(),
            Self::LogSumExp => Bound::Float.members(),
        }
    }
}

/// A function that acts along axes and keeps them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Along {
    Softmax,
    LogSoftmax,
    CumSum,
}

impl Along {
    pub const ALL: [Self; 3] = [Self::Softmax, Self::LogSoftmax, Self::CumSum];

    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::CumSum => "cumsum",
        }
    }

    pub fn takes(self) -> &'static [DType] {
        match self {
            Self::Softmax | Self::LogSoftmax => Bound::Float.members(),
            Self::CumSum => Bound::Number.members(),
        }
    }
}

impl Builder<'_> {
    /// Reduces distinct `axes`, in any order, and drops them.
    pub fn reduce(&mut self, reduction: Reduction, x: NodeId, axes: &[usize]) -> Built {
        let name = reduction.name();
        let axes = self.checked_axes(name, reduction.takes(), x, axes)?;
        let elem = self.ty(x).elem.clone();
        match reduction {
            Reduction::Primitive(reducer) => {
                if matches!(reducer, Reducer::Max | Reducer::Min) || reducer.gives_position() {
                    self.require_elements(name, x, &axes)?;
                }
                self.apply(Op::Reduce { reducer, axes }, &[x])
            }
            Reduction::Mean => {
                let extent = Extent::product(axes.iter().map(|&axis| &self.ty(x).shape[axis]));
                let sum = self.apply(
                    Op::Reduce {
                        reducer: Reducer::Sum,
                        axes,
                    },
                    &[x],
                )?;
                let size = self.apply(Op::Size { elem, extent }, &[])?;
                self.map(Function::Div, &[sum, size])
            }
            Reduction::LogSumExp => {
                // An infinite peak would turn into NaN when subtracted from itself.
                let peak = self.reduce_keeping(Reducer::Max, x, &axes)?;
                let peak = self.apply(Op::StopGradient, &[peak])?;
                let is_empty = self.is_minus_infinity(peak)?;
                let size = self.map(Function::Abs, &[peak])?;
                let infinity = self.scalar(Number::Float(f64::INFINITY), elem.clone())?;
                let finite = self.map(Function::Lt, &[size, infinity])?;
                let zero = self.scalar(Number::Int(0), elem)?;
                let shift = self.map(Function::Select, &[finite, peak, zero])?;
                let shifted = self.map(Function::Sub, &[x, shift])?;
                let log_sum = self.log_sum_exp(shifted, &axes, Some(is_empty))?;
                let result = self.map(Function::Add, &[log_sum, peak])?;
                self.remove_axes(result, &axes)
            }
        }
    }

    /// Applies a function along distinct `axes`, jointly. A softmax over nothing but `-inf` is
    /// zeros, its logarithm is `-inf`, and the gradients of both are zeros.
    pub fn along(&mut self, along: Along, x: NodeId, axes: &[usize]) -> Built {
        self.along_with(along, x, axes, true)
    }

    /// As [`along`](Self::along), but nothing but `-inf` gives NaN, as it does in TensorFlow.
    pub fn along_unguarded(&mut self, along: Along, x: NodeId, axes: &[usize]) -> Built {
        self.along_with(along, x, axes, false)
    }

    fn along_with(&mut self, along: Along, x: NodeId, axes: &[usize], is_guarded: bool) -> Built {
        let axes = self.checked_axes(along.name(), along.takes(), x, axes)?;
        if along == Along::CumSum {
            let running = Running::Sum;
            let scan = |sums, axis| self.apply(Op::scan(running, axis), &[sums]);
            return axes.into_iter().try_fold(x, scan);
        }
        let peak = self.reduce_keeping(Reducer::Max, x, &axes)?;
        let is_empty = is_guarded.then(|| self.is_minus_infinity(peak));
        let is_empty = is_empty.transpose()?;
        let mut shift = self.replace_where(is_empty, 0.0, peak)?;
        // The shift cancels, but the gradient of a logarithm follows it. The greatest element then
        // gets minus the sum of the others' shares, where its own would be a difference of near-equals.
        if along == Along::Softmax {
            shift = self.apply(Op::StopGradient, &[shift])?;
        }
        let shifted = self.map(Function::Sub, &[x, shift])?;
        if along == Along::LogSoftmax {
            let log_sum = self.log_sum_exp(shifted, &axes, is_empty)?;
            let logs = self.map(Function::Sub, &[shifted, log_sum])?;
            // This changes no value, but stops the gradient.
            return self.replace_where(is_empty, f64::NEG_INFINITY, logs);
        }
        let weights = self.map(Function::Exp, &[shifted])?;
        let total = self.reduce_keeping(Reducer::Sum, weights, &axes)?;
        let total = self.plus_one_where(is_empty, total)?;
        self.map(Function::Div, &[weights, total])
    }

    fn is_minus_infinity(&mut self, x: NodeId) -> Built {
        let bottom = self.scalar(Number::Float(f64::NEG_INFINITY), self.ty(x).elem.clone())?;
        self.map(Function::Eq, &[x, bottom])
    }

    /// `x`, with `number` where there is a `test` and it holds.
    fn replace_where(&mut self, test: Option<NodeId>, number: f64, x: NodeId) -> Built {
        let Some(test) = test else { return Ok(x) };
        let number = self.scalar(Number::Float(number), self.ty(x).elem.clone())?;
        self.map(Function::Select, &[test, number, x])
    }

    /// `x + 1` where there is a `test` and it holds. A select would give every cotangent a mask.
    fn plus_one_where(&mut self, test: Option<NodeId>, x: NodeId) -> Built {
        let Some(test) = test else { return Ok(x) };
        let one = self.cast(test, self.ty(x).elem.clone())?;
        let one = self.apply(Op::StopGradient, &[one])?;
        self.map(Function::Add, &[x, one])
    }

    /// Takes `shifted` whose greatest is 0, or is not finite. Weights of 1 are counted apart, since
    /// in one sum they would round away all that is small beside them. A row that `is_empty`
    /// gives 0, so that no slope is infinite.
    fn log_sum_exp(&mut self, shifted: NodeId, axes: &[usize], is_empty: Option<NodeId>) -> Built {
        let one = self.scalar(Number::Int(1), self.ty(shifted).elem.clone())?;
        let weights = self.map(Function::Exp, &[shifted])?;
        let whole = self.map(Function::Floor, &[weights])?;
        let ones = self.map(Function::Minimum, &[whole, one])?;
        let fractions = self.map(Function::Sub, &[weights, ones])?;
        let ties = self.reduce_keeping(Reducer::Sum, ones, axes)?;
        let rest = self.reduce_keeping(Reducer::Sum, fractions, axes)?;
        let further = self.map(Function::Sub, &[ties, one])?;
        let excess = self.map(Function::Add, &[further, rest])?;
        let excess = self.plus_one_where(is_empty, excess)?;
        self.map(Function::Log1p, &[excess])
    }

    /// Reduces sorted `axes` to extent 1.
    pub fn reduce_keeping(&mut self, reducer: Reducer, x: NodeId, axes: &[usize]) -> Built {
        let reduced = self.apply(
            Op::Reduce {
                reducer,
                axes: axes.to_vec(),
            },
            &[x],
        )?;
        self.insert_axes(reduced, axes)
    }

    fn checked_axes(
        &self,
        name: &str,
        takes: &[DType],
        x: NodeId,
        axes: &[usize],
    ) -> Result<Vec<usize>, RuleError> {
        let operand = self.operand(x);
        accept(name, takes, operand)?;
        axes.iter()
            .try_for_each(|&axis| check_axis(axis, operand))?;
        let mut sorted = axes.to_vec();
        sort_by(&mut sorted, &Ord::cmp);
        Ok(sorted)
    }

    /// NumPy has no answer for the greatest or least of nothing.
    fn require_elements(&mut self, name: &str, x: NodeId, axes: &[usize]) -> Result<(), RuleError> {
        let (operands, conditions) = self.inspect(&[x]);
        let operand = operands[0];
        axes.iter().try_for_each(|&axis| {
            let extent = &operand.ty.shape[axis];
            conditions.at_most(&Extent::ONE, extent, || {
                let message = format!("`{name}` needs at least one element, but reduces {operand} along an axis of extent {extent}");
                RuleError::new(message).at_axis(0, axis)
            })
        })
    }
}

//! Lowering `einsum`, `tensordot` and `@` to one contraction each.

use super::{Builder, Built, NodeId, Reduction};
use crate::axes::Axes;
use crate::checks::accept;
use crate::equation::Equation;
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::function::Function;
use crate::infer::{LabelUse, common, label_extents};
use crate::op::Op;

/// Words the error for a label whose extent at the second place differs from that at the first.
type Conflict<'a> = &'a dyn Fn(LabelUse, LabelUse, &[Operand<'_>]) -> RuleError;

impl Builder<'_> {
    /// NumPy's `einsum`.
    pub fn einsum(&mut self, equation: &str, operands: &[NodeId]) -> Built {
        self.einsum_in_order(equation, operands, &[])
    }

    /// `einsum` that multiplies the pairs in `order`, unless that is empty.
    pub fn einsum_in_order(
        &mut self,
        equation: &str,
        operands: &[NodeId],
        order: &[(usize, usize)],
    ) -> Built {
        let equation = Equation::parse(equation, &self.inspect(operands).0)?;
        let conflict: Conflict<'_> = &|first, other, operands| {
            equation.mark(other.conflict(first, &Equation::name(other.label), operands))
        };
        self.stretched(
            "einsum",
            operands,
            equation.operands.clone(),
            equation.output.clone(),
            order,
            conflict,
        )
    }

    /// `einsum` with numbers for indices.
    pub fn contract(
        &mut self,
        operands: &[NodeId],
        labels: Vec<Vec<usize>>,
        output: Vec<usize>,
        order: &[(usize, usize)],
    ) -> Built {
        if operands.is_empty() {
            return Err(RuleError::new("`contract` needs at least one operand"));
        }
        let conflict: Conflict<'_> =
            &|first, other, operands| other.conflict(first, &other.label.to_string(), operands);
        self.stretched("contract", operands, labels, output, order, conflict)
    }

    /// PaddlePaddle's `tensordot`.
    pub fn tensordot(&mut self, x: NodeId, y: NodeId, axes: &Axes) -> Built {
        let pairs = axes.pairs(self.operand(x), self.operand(y))?;
        let (x_rank, y_rank) = (self.ty(x).rank(), self.ty(y).rank());
        let mut of_y: Vec<usize> = (x_rank..x_rank + y_rank).collect();
        let mut output: Vec<usize> = (0..x_rank + y_rank).collect();
        for (x_axis, y_axis) in pairs {
            output.retain(|&label| label != x_axis && label != x_rank + y_axis);
            of_y[y_axis] = x_axis;
        }
        let conflict: Conflict<'_> =
            &|first, other, operands| paired("tensordot", first, other, operands);
        self.stretched(
            "tensordot",
            &[x, y],
            vec![(0..x_rank).collect(), of_y],
            output,
            &[],
            conflict,
        )
    }

    /// NumPy's `matmul`: leading axes broadcast, and a vector gains and then loses an axis.
    pub fn matmul(&mut self, a: NodeId, b: NodeId) -> Built {
        const ROW: usize = 0;
        const INNER: usize = 1;
        const COLUMN: usize = 2;
        let batch = |rank: usize| (3..3 + rank.saturating_sub(2)).rev();

        let (operands, conditions) = self.inspect(&[a, b]);
        if let Some(position) = operands.iter().position(|x| x.ty.rank() == 0) {
            let message = format!(
                "`@` needs at least one axis on each side, but {}",
                operands[position].typed()
            );
            return Err(RuleError::new(message)
                .help("multiply by a scalar with `*`")
                .at(position));
        }
        let (a_rank, b_rank) = (operands[0].ty.rank(), operands[1].ty.rank());
        let (row, column) = ((a_rank > 1).then_some(ROW), (b_rank > 1).then_some(COLUMN));
        let labels = vec![
            batch(a_rank).chain(row).chain([INNER]).collect(),
            batch(b_rank).chain([INNER]).chain(column).collect(),
        ];
        let output = batch(a_rank.max(b_rank)).chain(row).chain(column).collect();

        // Unlike the leading axes, the summed one does not stretch.
        let left = LabelUse {
            label: INNER,
            operand: 0,
            axis: a_rank - 1,
        };
        let right = LabelUse {
            label: INNER,
            operand: 1,
            axis: b_rank.saturating_sub(2),
        };
        conditions.equal(left.extent(&operands), right.extent(&operands), || {
            let error = paired("@", left, right, &operands);
            match b_rank == 2 && operands[1].ty.shape[1] == *left.extent(&operands) {
                true => error.help(format!(
                    "did you mean `transpose({}, [1, 0])`?",
                    operands[1].name
                )),
                false => error,
            }
        })?;
        self.stretched(
            "@",
            &[a, b],
            labels,
            output,
            &[],
            &|first, other, operands| paired("@", first, other, operands),
        )
    }

    /// `a @ b @ …` as one contraction. Each `@` in turn must be one that [`matmul`](Self::matmul) accepts.
    pub fn matmul_chain(&mut self, operands: &[NodeId]) -> Built {
        let mut fresh = 0..;
        let mut output: Vec<usize> = fresh.by_ref().take(self.ty(operands[0]).rank()).collect();
        let mut labels = vec![output.clone()];
        for &operand in &operands[1..] {
            let rank = self.ty(operand).rank();
            let (inner, row, batch) = (output.pop(), output.pop(), rank.saturating_sub(2));
            for (at, label) in (0..batch.saturating_sub(output.len())).zip(&mut fresh) {
                output.insert(at, label);
            }
            let column = fresh.next().filter(|_| rank > 1);
            let own = output[output.len() - batch..].iter().copied();
            labels.push(own.chain(inner).chain(column).collect());
            output.extend(row.into_iter().chain(column));
        }
        let conflict: Conflict<'_> = &|first, other, operands| paired("@", first, other, operands);
        self.stretched("@", operands, labels, output, &[], conflict)
    }

    /// The mean of `count` terms, from their sum.
    pub fn mean_from_sum(&mut self, sum: NodeId, count: Extent) -> Built {
        let name = Reduction::Mean.name();
        accept(name, Reduction::Mean.takes(), self.operand(sum))?;
        let elem = self.ty(sum).elem.clone();
        let count = self.apply(
            Op::Size {
                elem,
                extent: count,
            },
            &[],
        )?;
        self.map(Function::Div, &[sum, count])
    }

    /// A contraction in which an extent of 1 stretches to match another operand. Such an axis is
    /// dropped from its operand, which is what stretching it would come to.
    fn stretched(
        &mut self,
        what: &str,
        inputs: &[NodeId],
        mut labels: Vec<Vec<usize>>,
        output: Vec<usize>,
        order: &[(usize, usize)],
        conflict: Conflict<'_>,
    ) -> Built {
        let (operands, conditions) = self.inspect(inputs);
        common(what, &operands)?;
        let uses = label_extents(&labels, &operands, true, conditions, &|first, other| {
            conflict(first, other, &operands)
        })?;
        let given = inputs;
        let mut inputs = inputs.to_vec();
        for (input, labels) in inputs.iter_mut().zip(&mut labels) {
            let shape = &self.ty(*input).shape;
            let is_one = |at: LabelUse| self.ty(given[at.operand]).shape[at.axis].is_one();
            let stretches = |&axis: &usize| shape[axis].is_one() && !is_one(uses.of(labels[axis]));
            let (dropped, kept): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(stretches);
            *labels = kept.into_iter().map(|axis| labels[axis]).collect();
            *input = self.remove_axes(*input, &dropped)?;
        }
        self.apply(
            Op::Contract {
                operands: labels,
                output,
                order: order.to_vec(),
            },
            &inputs,
        )
    }
}

fn paired(what: &str, first: LabelUse, other: LabelUse, operands: &[Operand<'_>]) -> RuleError {
    let place = |at: LabelUse| {
        format!(
            "extent {} of {} (axis {})",
            at.extent(operands),
            operands[at.operand],
            at.axis
        )
    };
    RuleError::new(format!(
        "`{what}` pairs {} with {}",
        place(first),
        place(other)
    ))
    .between(operands[first.operand], operands[other.operand])
    .at_axis(other.operand, other.axis)
}

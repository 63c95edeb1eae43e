//! Kahan's summation for a cotangent that gathers a term at each step of a loop.
//!
//! The step adds its terms to what earlier steps have rounded away. That is then moved into the
//! total, and what does not fit there is carried on. The work is in proportion to the terms. A
//! short loop adds them to the total itself, and the planner, which knows the count, drops the rest.

use eingraph_ir::{Combine, DType, Extent, Function, NodeId, Op, Positions, Type};

use crate::autodiff::tangent::TERMS;
use crate::autodiff::tape::{Built, Tape};
use crate::autodiff::value::Value;

/// The positions of a scatter, with its index tensors.
type Places = (Positions, Vec<NodeId>);

/// A cotangent in the body of a loop.
pub(super) struct Total {
    /// What the step is to add its terms to.
    pub(super) start: NodeId,
    /// The inputs with the values before the step.
    pub(super) total: NodeId,
    pub(super) error: NodeId,
    is_long: NodeId,
}

impl Total {
    /// A loop without a `count` is taken to be long.
    pub(super) fn new(step: &Tape<'_>, count: Option<&Extent>, ty: &Type) -> Built<Self> {
        let (total, error) = (step.input(ty.clone())?, step.input(ty.clone())?);
        let blocks = count.map_or(Extent::ONE, |count| count / &(TERMS + 1).into());
        let is_long = step.value(step.size(blocks)?).cast(DType::Bool);
        Ok(Self {
            start: is_long.select(step.value(error), step.value(total)).id,
            total,
            error,
            is_long: is_long.id,
        })
    }

    /// The total after the step and its error, if it needs one, given `sum`, which is the start with
    /// the terms. `counter` is the number of the step.
    pub(super) fn next(
        self,
        step: &Tape<'_>,
        counter: NodeId,
        sum: NodeId,
    ) -> Built<(NodeId, Option<NodeId>)> {
        let mut next = [self.total, sum];
        match scatters(step, self.start, sum) {
            // No element gets a term from more than a few steps.
            Some(all)
                if all
                    .iter()
                    .all(|(at, indices)| moves_on(step, counter, at, indices)) =>
            {
                step.alias(self.start, self.total);
                return Ok((sum, None));
            }
            Some(all) => {
                for (positions, indices) in all {
                    let read =
                        |x| step.build(|builder| builder.gather(x, positions.clone(), &indices));
                    let new = two_sum(step.value(read(next[0])?), step.value(read(next[1])?));
                    // Points that share a position write the same there.
                    for (x, new) in next.iter_mut().zip(new) {
                        *x = step.build(|builder| {
                            builder.scatter(*x, positions.clone(), &indices, new, Combine::Replace)
                        })?;
                    }
                }
            }
            None => next = two_sum(step.value(self.total), step.value(sum)),
        }
        // On paper the error is 0.
        let error = step.apply(Op::StopGradient, &[next[1]])?;
        let choose =
            |long, short| step.apply(Op::Map(Function::Select), &[self.is_long, long, short]);
        Ok((choose(next[0], sum)?, Some(choose(error, self.error)?)))
    }
}

/// The sum, and what it has rounded away, or 0 for that if it is not finite.
fn two_sum(total: Value<'_>, term: Value<'_>) -> [NodeId; 2] {
    let sum = total + term;
    let error = term - (sum - total);
    [sum.id, error.only(error.finite()).id]
}

/// The places that `sum` adds to `start` at, if it does nothing else and they are no windows,
/// which may have more points than the tensor has elements.
fn scatters(step: &Tape<'_>, start: NodeId, mut sum: NodeId) -> Option<Vec<Places>> {
    let mut all = Vec::new();
    while sum != start {
        let node = step.node(sum);
        let Op::Scatter {
            positions,
            combine: Combine::Add,
        } = &node.op
        else {
            return None;
        };
        if positions.indexed.is_empty() && positions.may_repeat(&[]) {
            return None;
        }
        let places = (positions.clone(), node.inputs[2..].to_vec());
        if !all.contains(&places) {
            all.push(places);
        }
        sum = node.inputs[0];
    }
    Some(all)
}

/// Whether each step has other positions, since one subscript follows the counter alone.
pub(super) fn moves_on(
    step: &Tape<'_>,
    counter: NodeId,
    positions: &Positions,
    indices: &[NodeId],
) -> bool {
    let is_fixed = |id: NodeId| matches!(step.node(id).op, Op::Constant { .. } | Op::Size { .. });
    let source = |&id: &NodeId| {
        let node = step.node(id);
        match (&node.op, &node.inputs[..]) {
            (Op::Ensure(_) | Op::View { .. }, &[x]) => Some(x),
            (Op::Map(Function::Add | Function::Sub), &[x, y] | &[y, x])
                if is_fixed(y) && step.shape(id).is_empty() =>
            {
                Some(x)
            }
            _ => None,
        }
    };
    positions
        .indexed
        .iter()
        .zip(indices)
        .any(|(&axis, &index)| {
            positions.subscripts[axis].steps.is_empty()
                && std::iter::successors(Some(index), source).any(|id| id == counter)
        })
}

//! The elements of a term that the `if`s above it choose, where it has one way to them.
//!
//! That is so for whatever is written inside an `if`. The tests can then guard the op directly, and
//! fuse with it.

use eingraph_ir::{Function, Reducer};

use super::demand::is_symmetric;
use super::walk::Scope;
use crate::compile::term::{Inputs, Kind, TermId};

/// Bounds the terms between an op and its last `if`, and those of a test that comes later than it.
const MAX_TERMS: usize = 64;

/// A new `bool` term with the shape of the old term `id`, which is the next to be added.
pub(super) fn chosen(scope: &mut Scope<'_>, id: TermId) -> Option<TermId> {
    let (old, mut path) = (scope.old, vec![id]);
    while let Some(&last) = path.last().filter(|&&last| !scope.is_total[last]) {
        path.push(scope.reader[last].filter(|_| path.len() < MAX_TERMS)?);
    }
    let mut mask: Option<TermId> = None;
    for pair in path.windows(2).rev() {
        let (input, reader) = (&old[pair[0]], &old[pair[1]]);
        let position = reader.inputs.iter().position(|&x| x == pair[0])?;
        let axes = Vec::from_iter(0..input.shape.len());
        // The axis of the input, or a label of its own, for each axis of the reader.
        let (labels, onto) = match &reader.kind {
            _ if is_symmetric(reader) => return None,
            Kind::Map(function @ (Function::Select | Function::And | Function::Or))
                if position > 0 =>
            {
                let mut test = early(scope, reader.inputs[0], id, &mut { MAX_TERMS })?;
                if position == 2 || *function == Function::Or {
                    test = scope.new.apply(Function::Not, &[test]);
                }
                mask = Some(mask.map_or(test, |x| scope.new.apply(Function::And, &[x, test])));
                continue;
            }
            Kind::Map(_) | Kind::Cast => continue,
            Kind::Reshape => {
                mask = Some(scope.new.reshape_narrow(mask?, &input.shape));
                continue;
            }
            Kind::Reduce { axes: gone, .. } => (
                axes.iter().copied().filter(|x| !gone.contains(x)).collect(),
                axes,
            ),
            Kind::Network(network) => {
                let own = &network.operands[position];
                let is_diagonal = (1..own.len()).any(|axis| own[..axis].contains(&own[axis]));
                (!is_diagonal).then(|| (network.output.clone(), own.clone()))?
            }
            Kind::View(map) => {
                let mut labels = Vec::from_iter((axes.len()..).take(reader.shape.len()));
                for (axis, affine) in map
                    .0
                    .iter()
                    .enumerate()
                    .filter(|(x, _)| input.shape[*x] > 1)
                {
                    let own = affine.as_axis().filter(|&x| labels[x] >= axes.len())?;
                    labels[own] = (reader.shape[own] == input.shape[axis]).then_some(axis)?;
                }
                (labels, axes)
            }
            _ => return None,
        };
        mask = Some((scope.new).project(Reducer::Any, (mask?, &labels), &onto, &input.shape));
    }
    mask
}

/// The old term `id` in the new program, ahead of the term `next`, unless it has a mark. A later one
/// is computed again, and common subexpression elimination then drops one of the two.
fn early(scope: &mut Scope<'_>, id: TermId, next: TermId, budget: &mut usize) -> Option<TermId> {
    if id < next {
        return scope.marks[id].is_none().then_some(scope.ids[id]);
    }
    *budget = budget.checked_sub(1)?;
    let term = &scope.old[id];
    let is_plain = matches!(
        term.kind,
        Kind::Constant(_) | Kind::Iota | Kind::View(_) | Kind::Map(_) | Kind::Cast
    );
    (is_plain && !term.may_fault()).then_some(())?;
    let inputs = term
        .inputs
        .iter()
        .map(|&input| early(scope, input, next, budget));
    let inputs: Inputs = inputs.collect::<Option<_>>()?;
    Some(scope.new.keep(term, &inputs))
}

//! The rules of gather and scatter. What index tensors hold is for each run to check.

use super::layout;
use crate::checks::{accept, check_axis};
use crate::condition::Conditions;
use crate::element::Bound;
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::op::{Combine, Positions};
use crate::text::{count, list};
use crate::types::Type;

pub(super) fn gather(
    positions: &Positions,
    x: Operand<'_>,
    indices: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    check(positions, x, indices, 1, conditions)
}

pub(super) fn scatter(
    positions: &Positions,
    combine: Combine,
    [x, update]: [Operand<'_>; 2],
    indices: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    if let Some(function) = combine.function() {
        accept(combine.operator(), function.takes(), x)?;
    }
    if update.ty.elem != x.ty.elem {
        let (to, from) = (&x.ty.elem, &update.ty.elem);
        let error = RuleError::new(format!("cannot write {from} into {x}, which holds {to}"));
        return Err(error
            .between(x, update)
            .help(format!("convert it with `as {to}`"))
            .at(1));
    }
    check(positions, x, indices, 2, conditions)?;
    spreads(update, &positions.shape, 1, conditions)?;
    Ok(x.ty.clone())
}

/// The type of `x` at the positions. `first` is the place of the first index among the operands.
fn check(
    positions: &Positions,
    x: Operand<'_>,
    indices: &[Operand<'_>],
    first: usize,
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    let Positions {
        shape,
        subscripts,
        indexed,
    } = positions;
    if indexed.len() != indices.len() || !indexed.is_sorted_by(|a, b| a < b) {
        return Err(RuleError::new(format!(
            "the axes [{}] of {x} must increase and have an index each, but there are {}",
            list(indexed),
            count(indices.len(), "index", "indices")
        )));
    }
    let ty = layout::view(shape, subscripts, indexed, x, conditions)?;
    for (position, (&axis, &index)) in (first..).zip(indexed.iter().zip(indices)) {
        check_axis(axis, x)?;
        if !index.ty.elem.is_in(Bound::Integer.members()) {
            let message = format!(
                "a subscript of {x} must be an integer, but {}",
                index.typed()
            );
            return Err(RuleError::new(message)
                .help("convert it with `as i64`")
                .at(position));
        }
        spreads(index, shape, position, conditions)?;
    }
    Ok(ty)
}

/// Requires that `x`, the operand at `position`, broadcasts to `shape`.
fn spreads(
    x: Operand<'_>,
    shape: &[Extent],
    position: usize,
    conditions: &mut Conditions,
) -> Result<(), RuleError> {
    let mistake = || {
        let message = format!(
            "{}, which does not fit the positions' shape [{}]",
            x.typed(),
            list(shape)
        );
        RuleError::new(message).at(position)
    };
    let added = shape.len().checked_sub(x.ty.rank()).ok_or_else(mistake)?;
    let mut axes =
        x.ty.shape
            .iter()
            .zip(&shape[added..])
            .filter(|(own, _)| !own.is_one());
    axes.try_for_each(|(own, wanted)| conditions.equal(own, wanted, mistake))
}

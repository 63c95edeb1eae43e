//! The rules of the ops that only move elements: view, reshape, concat and ensure.

use super::elements::common;
use crate::checks::{check_arithmetic, check_axis, check_shape};
use crate::condition::{Condition, Conditions, Relation};
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::op::Subscript;
use crate::text::{count, list};
use crate::types::Type;

/// The bounds of the `indexed` axes are left to the run.
pub(super) fn view(
    shape: &[Extent],
    subscripts: &[Subscript],
    indexed: &[usize],
    x: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    check_shape(shape)?;
    if subscripts.len() != x.ty.rank() {
        let (axes, given) = (
            count(x.ty.rank(), "axis", "axes"),
            count(subscripts.len(), "subscript", "subscripts"),
        );
        return Err(
            RuleError::new(format!("{x} has {axes} but is given {given}"))
                .note(x.typed())
                .at(0),
        );
    }
    for (axis, (subscript, extent)) in subscripts.iter().zip(&x.ty.shape).enumerate() {
        let (mut first, mut last) = (subscript.offset.clone(), subscript.offset.clone());
        for (own_axis, step) in &subscript.steps {
            let Some(length) = shape.get(*own_axis) else {
                return Err(RuleError::new(format!(
                    "a view of shape [{}] has no axis {own_axis}",
                    list(shape)
                )));
            };
            let span = step * &(length - &Extent::ONE);
            if step.known().is_some_and(|step| step < 0) {
                first = first + span;
            } else {
                conditions.at_most(&Extent::ZERO, step, || {
                    RuleError::new(format!(
                        "the step {step} along axis {axis} of {x} is negative"
                    ))
                })?;
                last = last + span;
            }
        }
        check_arithmetic(&(&first + &last))?;
        if indexed.contains(&axis) {
            continue;
        }
        let outside = |position: &Extent| {
            let message = format!(
                "position {position} is out of bounds for axis {axis} of {x}, which has extent {extent}"
            );
            RuleError::new(message).note(x.typed()).at_axis(0, axis)
        };
        conditions.at_most(&Extent::ZERO, &first, || outside(&first))?;
        conditions.at_most(&(&last + &Extent::ONE), extent, || outside(&last))?;
    }
    Ok(Type::new(x.ty.elem.clone(), shape.to_vec()))
}

pub(super) fn reshape(
    shape: &[Extent],
    x: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    check_shape(shape)?;
    let (before, after) = (Extent::product(&x.ty.shape), Extent::product(shape));
    check_arithmetic(&(&before - &after))?;
    conditions.equal(&before, &after, || {
        let message = format!(
            "cannot reshape the {before} elements of {x} to [{}], which holds {after}",
            list(shape)
        );
        RuleError::new(message).note(x.typed()).at(0)
    })?;
    Ok(Type::new(x.ty.elem.clone(), shape.to_vec()))
}

pub(super) fn concat(
    axis: usize,
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    let first = operands[0];
    check_axis(axis, first)?;
    let mut ty = Type::new(common("concat", operands)?, first.ty.shape.clone());
    for (position, &x) in operands.iter().enumerate().skip(1) {
        if x.ty.rank() != first.ty.rank() {
            let message = format!(
                "`concat` needs one rank, but {first} has rank {} and {x} has rank {}",
                first.ty.rank(),
                x.ty.rank()
            );
            return Err(RuleError::new(message).between(first, x).at(position));
        }
        for (other, (expected, extent)) in first.ty.shape.iter().zip(&x.ty.shape).enumerate() {
            if other == axis {
                ty.shape[axis] = &ty.shape[axis] + extent;
                continue;
            }
            conditions.equal(expected, extent, || {
                RuleError::new(format!(
                    "axis {other} has extent {expected} in {first} but {extent} in {x}"
                ))
                .between(first, x)
                .note(format!(
                    "operands of `concat` may differ only along axis {axis}"
                ))
                .at_axis(position, other)
            })?;
        }
    }
    Ok(ty)
}

pub(super) fn ensure(
    shape: &[Extent],
    x: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    let ty = Type::new(x.ty.elem.clone(), shape.to_vec());
    let mistake = || format!("expected {ty}, but {}", x.typed());
    if ty.rank() != x.ty.rank() {
        return Err(RuleError::new(mistake()).at(0));
    }
    for (axis, (expected, extent)) in shape.iter().zip(&x.ty.shape).enumerate() {
        match (expected - extent).known() {
            Some(0) => {}
            Some(_) => return Err(RuleError::new(mistake()).at_axis(0, axis)),
            None => conditions.defer(Condition {
                left: expected.clone(),
                relation: Relation::Equal,
                right: extent.clone(),
                message: mistake().into(),
            }),
        }
    }
    Ok(ty)
}

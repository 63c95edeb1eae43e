//! The checks of shapes, axes and element types that many rules make.

use crate::element::{Bound, DType, Elem};
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::limits::{MAX_EXTENT_TERMS, MAX_RANK};
use crate::text::{atom, count, list};

/// Refuses a shape that no array can have.
pub fn check_shape(shape: &[Extent]) -> Result<(), RuleError> {
    if shape.len() > MAX_RANK {
        let rank = shape.len();
        return Err(RuleError::new(format!(
            "a tensor may have {MAX_RANK} axes, and this one has {rank}"
        )));
    }
    for (axis, extent) in shape.iter().enumerate() {
        check_arithmetic(extent)?;
        if Extent::ZERO.at_most(extent) == Some(false) {
            return Err(RuleError::new(format!(
                "axis {axis} of [{}] has the negative extent {extent}",
                list(shape)
            )));
        }
    }
    Ok(())
}

pub(crate) fn check_arithmetic(extent: &Extent) -> Result<(), RuleError> {
    match extent.is_valid() {
        true => Ok(()),
        false => Err(
            RuleError::new("an extent overflows, divides by zero or has too many terms").note(
                format!(
                    "it may be up to {}, and have {MAX_EXTENT_TERMS} terms and factors",
                    i64::MAX
                ),
            ),
        ),
    }
}

pub(crate) fn check_axis(axis: usize, x: Operand<'_>) -> Result<(), RuleError> {
    match axis < x.ty.rank() {
        true => Ok(()),
        false => Err(no_such_axis(axis, x)),
    }
}

/// The axis that `axis` names, counting from the end if it is negative.
pub fn resolve_axis(axis: isize, x: Operand<'_>) -> Result<usize, RuleError> {
    let rank = x.ty.rank();
    let start = if axis < 0 { rank } else { 0 };
    let resolved = start
        .checked_add_signed(axis)
        .filter(|&resolved| resolved < rank);
    resolved.ok_or_else(|| no_such_axis(axis, x))
}

/// Resolves a list of axes in which none may occur twice.
pub fn resolve_axes(axes: &[isize], x: Operand<'_>) -> Result<Vec<usize>, RuleError> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, x)?;
        if resolved.contains(&axis) {
            let message = format!("axis {axis} of {x} is named twice in [{}]", list(axes));
            return Err(RuleError::new(message).note(x.typed()).at(0));
        }
        resolved.push(axis);
    }
    Ok(resolved)
}

fn no_such_axis(axis: impl std::fmt::Display, x: Operand<'_>) -> RuleError {
    let axes = count(x.ty.rank(), "axis", "axes");
    RuleError::new(format!(
        "axis {axis} is out of range for {x}, which has {axes}"
    ))
    .note(x.typed())
    .at(0)
}

/// Refuses an operand whose elements `what` does not take.
pub(crate) fn accept(what: &str, takes: &[DType], x: Operand<'_>) -> Result<(), RuleError> {
    let elem = &x.ty.elem;
    if elem.is_in(takes) {
        return Ok(());
    }
    let bound = Bound::ALL
        .into_iter()
        .find(|bound| bound.members() == takes);
    let wanted = match bound {
        Some(Bound::Element | Bound::Number) => "numbers",
        Some(Bound::Real) => "floats or integers",
        Some(Bound::Field) => "floats or complex numbers",
        Some(Bound::Float) => "floats",
        Some(Bound::Integer) => "integers",
        None if takes.len() > 1 => "integers or bool",
        None => "bool",
    };
    let error = RuleError::new(format!("`{what}` takes {wanted}, but {}", x.typed())).at(0);
    Err(match (elem, bound) {
        (Elem::Param(param) | Elem::RealOf(param), Some(bound)) => {
            let (name, has) = (&param.name, param.bound.name());
            error.help(format!(
                "`{name}: {has}` allows other types; write `{name}: {}`",
                bound.name()
            ))
        }
        (Elem::Known(dtype), _) if dtype.is_complex() => {
            error.help("take `re`, `im` or `abs` of it first")
        }
        _ if takes == [DType::Bool] => error.help(format!("compare it: `{} != 0`", x.name)),
        _ => error.help(convert(x, &takes[0].into())),
    })
}

pub(crate) fn convert(x: Operand<'_>, to: &Elem) -> String {
    format!("convert it: `{} as {to}`", atom(x.name))
}

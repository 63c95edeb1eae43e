//! The rules of elementwise operations: which element types meet, and how shapes broadcast.

use crate::checks::{accept, convert};
use crate::condition::Conditions;
use crate::element::{Bound, DType, Elem};
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::function::Function;
use crate::values::Number;

/// NumPy's broadcast of the operands' shapes, in which only a literal 1 stretches.
pub fn broadcast(
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Result<Vec<Extent>, RuleError> {
    let rank = operands.iter().map(|x| x.ty.rank()).max().unwrap_or(0);
    // The operand and axis that first gave each result axis an extent other than 1.
    let mut sources: Vec<Option<(Operand<'_>, usize)>> = vec![None; rank];
    for (position, &x) in operands.iter().enumerate() {
        for (axis, extent) in
            x.ty.shape
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, e)| !e.is_one())
        {
            let (first, first_axis) = *sources[rank - x.ty.rank() + axis].get_or_insert((x, axis));
            let expected = &first.ty.shape[first_axis];
            conditions.equal(expected, extent, || {
                RuleError::new(format!(
                    "cannot broadcast extent {expected} of {first} (axis {first_axis}) with extent {extent} of {x} (axis {axis})"
                ))
                .between(first, x)
                .note("shapes align at the right, and each pair of extents must be equal or have a literal 1")
                .at_axis(position, axis)
            })?;
        }
    }
    let extent = |source: Option<(Operand<'_>, usize)>| {
        source.map_or(Extent::ONE, |(x, axis)| x.ty.shape[axis].clone())
    };
    Ok(sources.into_iter().map(extent).collect())
}

/// The result's element type.
pub(super) fn function(function: Function, operands: &[Operand<'_>]) -> Result<Elem, RuleError> {
    let spelling = function.spelling();
    let skipped = usize::from(function == Function::Select);
    if skipped == 1 && operands[0].ty.elem != DType::Bool.into() {
        let test = operands[0];
        let message = format!("a condition must be bool, but {}", test.typed());
        return Err(RuleError::new(message)
            .help(format!("compare it: `{} != 0`", test.name))
            .at(0));
    }
    let shifted = |mut error: RuleError| {
        error.operand = error.operand.map(|position| position + skipped);
        error
    };
    let values = &operands[skipped..];
    let elem = common(spelling, values).map_err(shifted)?;
    let bitwise = match function {
        Function::And => Some("bitwise_and(a, b)"),
        Function::Or => Some("bitwise_or(a, b)"),
        Function::Not => Some("bitwise_invert(x)"),
        _ => None,
    };
    let bitwise = bitwise.filter(|_| elem.always(DType::is_integer));
    let advice = bitwise.map(|call| format!("or to work on its bits, write `{call}`"));
    accept(spelling, function.takes(), values[0])
        .map_err(|error| shifted(advice.into_iter().fold(error, RuleError::help)))?;
    function.result(&elem).ok_or_else(|| {
        RuleError::new(format!(
            "`{spelling}` needs to know whether {} is f32 or f64",
            values[0]
        ))
        .at(0)
    })
}

/// The element type that all operands of `what` share. There is at least one operand.
pub(crate) fn common(what: &str, operands: &[Operand<'_>]) -> Result<Elem, RuleError> {
    let first = operands[0];
    let Some(position) = operands.iter().position(|x| x.ty.elem != first.ty.elem) else {
        return Ok(first.ty.elem.clone());
    };
    let other = operands[position];
    // Suggest the conversion that loses least.
    let breadth = |x: Operand<'_>| match x.ty.elem.known() {
        Some(DType::Bool) => (0, 0),
        Some(dtype) if dtype.is_integer() => (1, dtype.size()),
        Some(dtype) => (2 + usize::from(dtype.is_complex()), dtype.size()),
        None => (4, usize::from(matches!(x.ty.elem, Elem::Param(_)))),
    };
    let (narrow, wide) = if breadth(first) < breadth(other) {
        (first, other)
    } else {
        (other, first)
    };
    let (first_elem, other_elem) = (&first.ty.elem, &other.ty.elem);
    let message = format!(
        "`{what}` needs one element type, but {first} holds {first_elem} and {other} holds {other_elem}"
    );
    Err(RuleError::new(message)
        .help(convert(narrow, &wide.ty.elem))
        .at(position))
}

pub(super) fn cast(x: Operand<'_>, to: &Elem) -> Result<Elem, RuleError> {
    let from = &x.ty.elem;
    let keeps_all = from == to || to.always(|dtype| dtype.is_complex() || dtype == DType::Bool);
    if keeps_all || from.always(|dtype| !dtype.is_complex()) {
        return Ok(to.clone());
    }
    let message = format!("converting {x} from {from} to {to} would drop its imaginary part");
    Err(RuleError::new(message)
        .help("take `re`, `im` or `abs` of it first")
        .at(0))
}

pub(super) fn literal(number: Number, elem: &Elem) -> Result<(), RuleError> {
    if elem.always(|dtype| number.fits(dtype)) {
        return Ok(());
    }
    let error = RuleError::new(format!("`{number}` is not a value of {elem}"));
    Err(match (number, elem) {
        (Number::Float(_), Elem::Param(param)) if !elem.is_in(Bound::Field.members()) => error
            .help(format!(
                "`{0}: {1}` allows integers; write `{0}: Float`",
                param.name,
                param.bound.name()
            )),
        (Number::Float(_), _) if elem.always(DType::is_integer) => error.help(
            "a literal takes the element type around it, so convert the integers with `as f32`, before any `/`",
        ),
        _ => error,
    })
}

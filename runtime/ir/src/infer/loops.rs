//! The rule of a loop: what it carries keeps its type.

use super::state::same_type;
use crate::condition::Conditions;
use crate::error::{Operand, RuleError};
use crate::op::Body;
use crate::types::{Type, count};

pub(super) fn result(
    body: &Body,
    result: usize,
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    let operand = |position: usize| {
        let (name, node) = &body.nodes()[position];
        Operand { name, ty: &node.ty }
    };
    let carried = body.results().len();
    if operands.len() + 1 != body.inputs() || result >= carried {
        let takes = count(body.inputs() - 1, "operand", "operands");
        return Err(RuleError::new(format!(
            "a loop that takes {takes} and carries {carried} cannot give value {result} from {}",
            operands.len()
        )));
    }
    for (position, given) in operands.iter().enumerate() {
        let wanted = operand(position + 1).ty;
        same_type(wanted, given.ty, conditions, &|| {
            RuleError::new(format!("the loop takes {wanted}, but {}", given.typed())).at(position)
        })?;
    }
    for (first, next) in operands.iter().zip(body.results()) {
        check_carried(*first, operand(next.0), conditions)?;
    }
    Ok(operands[result].ty.clone())
}

/// Refuses a `next` value for `carried` that has another type. An error is at operand 1.
pub fn check_carried(
    carried: Operand<'_>,
    next: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<(), RuleError> {
    let mistake = || {
        let message = format!("{carried} is {}, and cannot become {}", carried.ty, next.ty);
        RuleError::new(message).note(next.typed()).at(1)
    };
    same_type(carried.ty, next.ty, conditions, &mistake).map(drop)
}

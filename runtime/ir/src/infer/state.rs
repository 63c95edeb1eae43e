//! The rules for what a variable may be given. That an operand is a variable is for the store of
//! nodes to check, since a rule sees only types.

use crate::condition::Conditions;
use crate::error::{Operand, RuleError};
use crate::types::Type;

pub(super) fn initialise(
    ty: &Type,
    initial: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    same_type(ty, initial.ty, conditions, &|| {
        let message = format!(
            "the variable is {ty}, but its initial value {}",
            initial.typed()
        );
        RuleError::new(message).at(0)
    })
}

pub(super) fn assign(
    variable: Operand<'_>,
    value: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    same_type(variable.ty, value.ty, conditions, &|| {
        let message = format!(
            "cannot assign {} to {variable}, which is {}",
            value.ty, variable.ty
        );
        RuleError::new(message).note(value.typed()).at(1)
    })
}

pub(super) fn same_type(
    expected: &Type,
    found: &Type,
    conditions: &mut Conditions,
    mistake: &dyn Fn() -> RuleError,
) -> Result<Type, RuleError> {
    if expected.elem != found.elem || expected.rank() != found.rank() {
        return Err(mistake());
    }
    for (expected, found) in expected.shape.iter().zip(&found.shape) {
        conditions.equal(expected, found, mistake)?;
    }
    Ok(expected.clone())
}

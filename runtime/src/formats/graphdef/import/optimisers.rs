//! TensorFlow's ops that take one step of an optimiser, for either kind of variable.
//!
//! Each assigns its slots, and then the variable from their new values, so running it runs all.

use eingraph_ir::{Function, NodeId};

use super::call::{Built, Call, Rule};
use crate::formula::Term;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op.strip_prefix("Resource").unwrap_or(op) {
        "ApplyGradientDescent" => |call| {
            let operands = [call.x(1)?, gradient(call, 2)?];
            descend(call, operands, |[rate, grad]| rate * grad)
        },
        "ApplyMomentum" => momentum,
        "ApplyAdagrad" => adagrad,
        "ApplyRMSProp" => rms_prop,
        "ApplyAdam" => adam,
        _ => return None,
    })
}

fn gradient(call: &mut Call<'_, '_, '_>, position: usize) -> Built {
    let grad = call.x(position)?;
    call.fitted(0, grad)
}

/// Gives the slot in an input the value of a formula.
fn store<const N: usize>(
    call: &mut Call<'_, '_, '_>,
    position: usize,
    operands: [NodeId; N],
    formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
) -> Built {
    let value = call.formula_of(operands, formula)?;
    call.assign(position, value)
}

/// Subtracts the value of a formula from the variable.
fn descend<const N: usize>(
    call: &mut Call<'_, '_, '_>,
    operands: [NodeId; N],
    formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
) -> Built {
    let change = call.formula_of(operands, formula)?;
    call.update(Function::Sub, change)
}

fn momentum(call: &mut Call<'_, '_, '_>) -> Built {
    let (rate, grad, keep) = (call.x(2)?, gradient(call, 3)?, call.x(4)?);
    let operands = [call.read(1)?, keep, grad];
    let speed = store(call, 1, operands, |[old, keep, grad]| old * keep + grad)?;
    if call.def.or_default("use_nesterov")? {
        // The rate comes before the sum, which could overflow without it.
        return descend(
            call,
            [speed, keep, grad, rate],
            |[new, keep, grad, rate]| grad * rate + new * keep * rate,
        );
    }
    descend(call, [speed, rate], |[speed, rate]| speed * rate)
}

fn adagrad(call: &mut Call<'_, '_, '_>) -> Built {
    let (mut total, rate, grad) = (call.read(1)?, call.x(2)?, gradient(call, 3)?);
    if call.def.optional("update_slots")?.unwrap_or(true) {
        total = store(call, 1, [total, grad], |[old, grad]| old + grad * grad)?;
    }
    descend(call, [grad, rate, total], |[grad, rate, total]| {
        grad * rate / total.sqrt()
    })
}

/// Moves the slot in an input toward `value`, keeping the part `keep` of it.
fn average(call: &mut Call<'_, '_, '_>, position: usize, value: NodeId, keep: NodeId) -> Built {
    let operands = [call.read(position)?, value, keep];
    store(call, position, operands, |[old, value, keep]| {
        old + (value - old) * (1.0 - keep)
    })
}

fn rms_prop(call: &mut Call<'_, '_, '_>) -> Built {
    let (rate, decay, keep, epsilon) = (call.x(3)?, call.x(4)?, call.x(5)?, call.x(6)?);
    let grad = gradient(call, 7)?;
    let square = call.map(Function::Mul, &[grad, grad])?;
    let operands = [
        call.read(2)?,
        keep,
        grad,
        rate,
        average(call, 1, square, decay)?,
        epsilon,
    ];
    let speed = store(
        call,
        2,
        operands,
        |[old, keep, grad, rate, square, epsilon]| {
            old * keep + grad * rate / (square + epsilon).sqrt()
        },
    )?;
    call.update(Function::Sub, speed)
}

fn adam(call: &mut Call<'_, '_, '_>) -> Built {
    let operands = [call.x(3)?, call.x(4)?, call.x(5)?];
    let rate = call.formula_of(operands, |[first_power, second_power, rate]| {
        rate * (1.0 - second_power).sqrt() / (1.0 - first_power)
    })?;
    let (keep, decay, epsilon, grad) = (call.x(6)?, call.x(7)?, call.x(8)?, gradient(call, 9)?);
    let square = call.map(Function::Mul, &[grad, grad])?;
    let (mut mean, square) = (
        average(call, 1, grad, keep)?,
        average(call, 2, square, decay)?,
    );
    if call.def.or_default("use_nesterov")? {
        mean = call.formula_of([mean, grad, keep], |[mean, grad, keep]| {
            grad * (1.0 - keep) + keep * mean
        })?;
    }
    descend(
        call,
        [mean, rate, square, epsilon],
        |[mean, rate, square, epsilon]| mean * rate / (square.sqrt() + epsilon),
    )
}

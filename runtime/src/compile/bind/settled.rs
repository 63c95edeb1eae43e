//! The truth of a test that follows from constants and extents, so that no run need decide it.

use std::cmp::Ordering;

use eingraph_ir::{DType, Function, Number};

use crate::compile::term::{Kind, Program, TermId};

/// Tests are short formulas, and this bounds the work on one that is not.
const MAX_TERMS: usize = 64;

pub(super) fn settled(program: &Program, test: TermId) -> Option<bool> {
    match value(program, test, &mut { MAX_TERMS })? {
        Number::Bool(truth) => Some(truth),
        Number::Int(_) | Number::Float(_) => None,
    }
}

/// Only what is exact is worked out: comparisons, logic, and `i64` arithmetic that does not overflow.
fn value(program: &Program, id: TermId, budget: &mut usize) -> Option<Number> {
    *budget = budget.checked_sub(1)?;
    let term = &program[id];
    let mut operand = |position: usize| value(program, *term.inputs.get(position)?, budget);
    match &term.kind {
        _ if term.size() != 1 || term.dtype.is_complex() => None,
        Kind::Constant(one) => one.values.number(0),
        Kind::View(_) => operand(0),
        Kind::Cast => match (operand(0)?, term.dtype) {
            (Number::Int(whole), DType::Bool) => Some(Number::Bool(whole != 0)),
            (whole @ Number::Int(_), DType::I64) => Some(whole),
            (float @ Number::Float(_), DType::F64) => Some(float),
            _ => None,
        },
        Kind::Map(Function::Select) => match operand(0)? {
            Number::Bool(truth) => operand(2 - usize::from(truth)),
            _ => None,
        },
        Kind::Map(Function::Not) => match operand(0)? {
            Number::Bool(truth) => Some(Number::Bool(!truth)),
            _ => None,
        },
        // The left operand guards the right, so it alone may decide.
        Kind::Map(function @ (Function::And | Function::Or)) => match operand(0)? {
            left if left == Number::Bool(*function == Function::Or) => Some(left),
            _ => operand(1),
        },
        Kind::Map(function) => match (function, operand(0)?, operand(1)?) {
            (_, Number::Int(a), Number::Int(b)) if term.dtype == DType::I64 => {
                arithmetic(*function, a, b).map(Number::Int)
            }
            (_, Number::Int(a), Number::Int(b)) => compare(*function, a.cmp(&b)),
            (_, Number::Float(a), Number::Float(b)) => compare(*function, a.partial_cmp(&b)?),
            _ => None,
        },
        _ => None,
    }
}

fn arithmetic(function: Function, a: i64, b: i64) -> Option<i64> {
    match function {
        Function::Add => a.checked_add(b),
        Function::Sub => a.checked_sub(b),
        Function::Mul => a.checked_mul(b),
        _ => None,
    }
}

fn compare(function: Function, order: Ordering) -> Option<Number> {
    Some(Number::Bool(match function {
        Function::Eq => order.is_eq(),
        Function::Ne => order.is_ne(),
        Function::Lt => order.is_lt(),
        Function::Le => order.is_le(),
        Function::Gt => order.is_gt(),
        Function::Ge => order.is_ge(),
        _ => return None,
    }))
}

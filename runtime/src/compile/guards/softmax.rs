//! Finds the tests by which a `log_softmax` or a `logsumexp` knows a row of nothing but `-inf`.
//!
//! Such a test stops the gradient, but no `if` wrote it, so it guards no fault. If it did, a cross
//! entropy whose loss is not fetched would carry the marks of its labels through the backward pass.

use eingraph_ir::{Function, Number, Reducer};

use crate::compile::term::{Kind, Program, TermId};

/// Whether each term is one.
pub(super) fn tests_of_empty_rows(program: &Program) -> Vec<bool> {
    let mut is_test = vec![false; program.terms.len()];
    for test in (0..program.terms.len()).filter_map(|id| test_in_total(program, id)) {
        is_test[test] = true;
    }
    is_test
}

/// `empty`, if term `id` is `sum(minimum(floor(_), _)) - _ + _ + cast(empty)` and that is
/// `max(_) == -inf`, as the builder spells the total of the weights.
fn test_in_total(program: &Program, id: TermId) -> Option<TermId> {
    let operand = |id: TermId, function, position: usize| {
        let term = &program[program.base(id)];
        (term.kind == Kind::Map(function)).then(|| term.inputs[position])
    };
    let reduced = |id: TermId, by| {
        let term = &program[program.base(id)];
        matches!(term.kind, Kind::Reduce { reducer, .. } if reducer == by).then(|| term.inputs[0])
    };
    let one = &program[program.base(operand(id, Function::Add, 1)?)];
    let test = (one.kind == Kind::Cast).then(|| program.base(one.inputs[0]))?;
    let further = operand(operand(id, Function::Add, 0)?, Function::Add, 0)?;
    let ones = reduced(operand(further, Function::Sub, 0)?, Reducer::Sum)?;
    operand(operand(ones, Function::Minimum, 0)?, Function::Floor, 0)?;
    reduced(operand(test, Function::Eq, 0)?, Reducer::Max)?;
    let bottom = program.scalar(operand(test, Function::Eq, 1)?)?;
    (bottom == Number::Float(f64::NEG_INFINITY)).then_some(test)
}

//! Drops the selects whose tests have been folded to all `true` or all `false`.
//!
//! Most guards of derivatives end here: whether each column of a causal mask has an element that
//! counts, or whether some slices leave a gap, depends only on extents. This does not change rounding.

use eingraph_ir::{Function, Number, Reducer, Values};

use crate::compile::term::{Kind, Program, TermId};

pub(crate) fn settle(program: Program) -> Program {
    if (0..program.terms.len()).all(|id| uniform(&program, id).is_none()) {
        return program;
    }
    // What may fail is left to do so.
    let mut is_harmless: Vec<bool> = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        is_harmless.push(!term.may_fault() && term.inputs.iter().all(|&input| is_harmless[input]));
    }
    program.rewrite(|new, id, inputs| {
        let term = &program[id];
        let truth = |operand: usize| uniform(new, new.base(inputs[operand]));
        let may_drop = |operand: usize| is_harmless[term.inputs[operand]];
        let mut known = None;
        match term.kind {
            Kind::Map(Function::Select) => {
                if let Some(truth) = truth(0)
                    && may_drop(1 + usize::from(truth))
                {
                    return inputs[2 - usize::from(truth)];
                }
            }
            Kind::Map(function @ (Function::And | Function::Or)) => {
                let decides = function == Function::Or;
                for (own, other) in [(0, 1), (1, 0)] {
                    match truth(own) {
                        Some(truth) if truth != decides => return inputs[other],
                        Some(_) if may_drop(other) => known = Some(decides),
                        _ => {}
                    }
                }
            }
            Kind::Map(Function::Not) => known = truth(0).map(|truth| !truth),
            Kind::Reduce {
                reducer: Reducer::Any | Reducer::All,
                ..
            }
            | Kind::Reshape => known = truth(0),
            _ => {}
        }
        match known {
            Some(truth) => new.fill(Number::Bool(truth), term.dtype, &term.shape),
            None => new.keep(term, inputs),
        }
    })
}

/// The value of every element, if the term is a constant of `bool` that has only one.
fn uniform(program: &Program, id: TermId) -> Option<bool> {
    let Kind::Constant(constant) = &program[id].kind else {
        return None;
    };
    let Values::Bool(all) = &constant.values else {
        return None;
    };
    (all.first().copied()).filter(|first| all.iter().all(|own| own == first))
}

//! Makes `if` guard what it does not choose, and finds the first NaN for `check_finite`.
//!
//! An op that may fault below an `if` gets harmless operands where it would fail. If the tests above
//! it are at hand, they say where that is, and the op itself fails for what they choose. Otherwise
//! its bad elements are *marked*, the marks follow the data through every later op, and a run fails
//! if one arrives where all elements count. `check_finite` marks each new NaN in the same way.

mod causes;
mod chosen;
mod demand;
mod faults;
mod finite;
mod marks;
mod narrow;
mod padding;
mod peel;
mod prove;
mod scatter;
mod softmax;
mod walk;
mod windows;

use eingraph_ir::Function;

use super::term::{Kind, Program, Term, TermId, Unique};
use crate::error::Result;
use crate::exec::flow::Flow;

pub(crate) use finite::check as check_finite;

/// Leaves a program as it is, unless it has both a choice and an op that may fault.
pub(crate) fn guard_faults(program: Program, optimize: bool) -> Result<Program> {
    let chooses = |program: &Program, id: TermId| match &program[id].kind {
        Kind::Control(Unique(control)) => control.flow == Flow::Branch,
        kind => matches!(
            kind,
            Kind::Map(Function::Select | Function::And | Function::Or)
        ),
    };
    if !program.terms.iter().any(Term::may_fault) || !has(&program, &chooses) {
        return Ok(program);
    }
    let mut program = faults::guard(&program);
    // Peeling drops selects, so it must wait until they guard nothing.
    if has(&program, &|program, id| {
        windows::window(program, id).is_some()
    }) {
        if optimize {
            program = peel_everywhere(program)?;
        }
        program = padding::pad(&program);
    }
    Ok(program)
}

fn has(program: &Program, test: &dyn Fn(&Program, TermId) -> bool) -> bool {
    (0..program.terms.len()).any(|id| match &program[id].kind {
        _ if test(program, id) => true,
        Kind::Control(Unique(control)) => control.bodies.iter().any(|body| has(body, test)),
        _ => false,
    })
}

fn peel_everywhere(mut program: Program) -> Result<Program> {
    program.map_bodies(&|body| peel_everywhere(body.clone()))?;
    Ok(peel::peel(program))
}

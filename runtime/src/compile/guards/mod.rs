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
mod peel;
mod prove;
mod scatter;
mod walk;
mod windows;

use eingraph_ir::Function;

use super::term::{Kind, Program, Term, Unique};
use crate::error::Result;
use crate::exec::flow::Flow;

/// Leaves a program as it is, unless it has both an `if` and an op that may fault.
pub(crate) fn guard_faults(mut program: Program, optimize: bool) -> Result<Program> {
    let chooses = |term: &Term| match &term.kind {
        Kind::Control(Unique(control)) => control.flow == Flow::Branch,
        kind => *kind == Kind::Map(Function::Select),
    };
    if !program.terms.iter().any(Term::may_fault) || !has(&program, &chooses) {
        return Ok(program);
    }
    if optimize {
        program = peel_everywhere(program)?;
    }
    Ok(faults::guard(&program))
}

pub(crate) use finite::check as check_finite;

fn has(program: &Program, test: &dyn Fn(&Term) -> bool) -> bool {
    program.terms.iter().any(|term| match &term.kind {
        _ if test(term) => true,
        Kind::Control(Unique(control)) => control.bodies.iter().any(|body| has(body, test)),
        _ => false,
    })
}

fn peel_everywhere(mut program: Program) -> Result<Program> {
    program.map_bodies(&|body| peel_everywhere(body.clone()))?;
    Ok(peel::peel(program))
}

//! Takes the difference of a `logsumexp` and one of its own elements as `log_softmax` does.
//!
//! A `logsumexp` is its greatest element plus a small logarithm, which large elements round away. So
//! the greatest is subtracted first. This changes rounding, and no NaN or infinity.

use eingraph_ir::{Function, Reducer};

use crate::plan::term::{Kind, Program, Term, TermId};

pub(super) fn subtract_first(program: Program) -> Program {
    let is_difference = |term: &Term| difference(&program, term).is_some();
    if !program.terms.iter().any(is_difference) {
        return program;
    }
    program.rewrite(|new, id, inputs| {
        let term = &program[id];
        let Some(side) = difference(&program, term) else {
            return new.keep(term, inputs);
        };
        let (whole, element) = (new[inputs[side]].clone(), inputs[1 - side]);
        let [logarithm, peak] = [0, 1].map(|part| {
            let part = new[new.base(inputs[side])].inputs[part];
            match whole.kind {
                Kind::View(_) => new.keep(&whole, &[part]),
                _ => part,
            }
        });
        let mut map =
            |function, x: [TermId; 2]| new.push(Kind::Map(function), &x, term.dtype, &term.shape);
        let (operands, function) = match side {
            0 => ([peak, element], Function::Add),
            _ => ([element, peak], Function::Sub),
        };
        let gap = map(Function::Sub, operands);
        map(function, [gap, logarithm])
    })
}

/// The side that the `logsumexp` is on, if `term` is such a difference.
fn difference(program: &Program, term: &Term) -> Option<usize> {
    if term.kind != Kind::Map(Function::Sub) {
        return None;
    }
    (0..2).find(|&side| {
        let element = program.base(term.inputs[1 - side]);
        let table = match program[element].kind {
            Kind::Gather(_) => program.base(program[element].inputs[0]),
            _ => element,
        };
        reduced(program, term.inputs[side]).is_some_and(|x| x == table || x == element)
    })
}

/// What `id` is a `logsumexp` of, as the builder spells one.
fn reduced(program: &Program, id: TermId) -> Option<TermId> {
    let operands = |id: TermId, function| {
        let term = &program[program.base(id)];
        (term.kind == Kind::Map(function)).then_some(&term.inputs)
    };
    let parts = operands(id, Function::Add)?;
    operands(parts[0], Function::Log1p)?;
    let peak = &program[program.base(operands(parts[1], Function::Select)?[1])];
    let is_greatest = matches!(
        peak.kind,
        Kind::Reduce {
            reducer: Reducer::Max,
            ..
        }
    );
    is_greatest.then(|| program.base(peak.inputs[0]))
}

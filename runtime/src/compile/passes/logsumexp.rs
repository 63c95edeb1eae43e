//! Takes the difference of a `logsumexp` and one of its own elements as `log_softmax` does.
//!
//! A `logsumexp` is its greatest element plus a small logarithm, which large elements round away. So
//! the greatest is subtracted first. This changes rounding, and no NaN or infinity.
//!
//! The last select of a `log_softmax` is there for the gradient alone, and is dropped.

use eingraph_ir::{Function, Number, Reducer};

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::{Kind, Program, Term, TermId};

/// How many operations, such as a division by a temperature, may follow the choice of the element.
const DEPTH: usize = 4;

pub(crate) fn subtract_first(program: Program) -> Program {
    let is_difference = |term: &Term| difference(&program, term).is_some();
    let is_changed = |term: &Term| is_difference(term) || only_stops_gradient(&program, term);
    if !program.terms.iter().any(is_changed) {
        return program;
    }
    program.rewrite(|new, id, inputs| {
        let term = &program[id];
        if only_stops_gradient(&program, term) {
            return inputs[2];
        }
        let Some(side) = difference(&program, term) else {
            return new.keep(term, inputs);
        };
        let inputs = match negated(&program, term) {
            Some(negated) => [inputs[1 - negated], operand(new, inputs[negated], 0)],
            None => [inputs[0], inputs[1]],
        };
        let element = inputs[1 - side];
        let [logarithm, peak] = [0, 1].map(|part| operand(new, inputs[side], part));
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

/// An operand of an elementwise term. If `id` is a view of that term, it is viewed in the same way.
fn operand(program: &mut Program, id: TermId, position: usize) -> TermId {
    let (whole, operand) = (
        program[id].clone(),
        program[program.base(id)].inputs[position],
    );
    match whole.kind {
        Kind::View(_) => program.keep(&whole, &[operand]),
        _ => operand,
    }
}

/// Which of its operands is a negation, if `term` is a difference that is written as a sum.
fn negated(program: &Program, term: &Term) -> Option<usize> {
    let is_negation =
        |&n: &usize| program[program.base(term.inputs[n])].kind == Kind::Map(Function::Neg);
    (term.kind == Kind::Map(Function::Add)).then(|| (0..2).find(is_negation))?
}

/// 0 if `term` is a `logsumexp` less one of its elements, and 1 if it is the reverse.
fn difference(program: &Program, term: &Term) -> Option<usize> {
    let inputs = &term.inputs;
    let sides = match negated(program, term) {
        Some(negated) => [
            inputs[1 - negated],
            program[program.base(inputs[negated])].inputs[0],
        ],
        None if term.kind == Kind::Map(Function::Sub) => [inputs[0], inputs[1]],
        None => return None,
    };
    (0..2).find(|&side| {
        reduced(program, sides[side])
            .is_some_and(|x| is_taken_from(program, sides[1 - side], x, DEPTH))
    })
}

/// Whether `part` holds elements of `whole`, or applies the same operations to elements of its operands.
fn is_taken_from(program: &Program, part: TermId, whole: TermId, depth: usize) -> bool {
    let (part, whole) = (program.base(part), program.base(whole));
    if part == whole {
        return true;
    }
    let (ours, theirs) = (&program[part].inputs, &program[whole].inputs);
    let is_alike = match (&program[part].kind, &program[whole].kind) {
        (Kind::Gather(_), _) => return program.base(ours[0]) == whole,
        (Kind::Map(first), Kind::Map(second)) => first == second,
        (Kind::Cast, Kind::Cast) | (Kind::Network(_), Kind::Network(_)) => {
            ours.len() == theirs.len()
        }
        _ => false,
    };
    let follows = |(&part, &whole)| is_taken_from(program, part, whole, depth - 1);
    is_alike && depth > 0 && ours.iter().zip(theirs).all(follows)
}

/// What `id` is a `logsumexp` of, as the builder spells one.
fn reduced(program: &Program, id: TermId) -> Option<TermId> {
    let operands = |id: TermId, function| {
        let term = &program[program.base(id)];
        (term.kind == Kind::Map(function)).then_some(&term.inputs)
    };
    let parts = operands(id, Function::Add)?;
    operands(parts[0], Function::Log1p)?;
    let peak = &program[program.base(parts[1])];
    let is_greatest = matches!(
        peak.kind,
        Kind::Reduce {
            reducer: Reducer::Max,
            ..
        }
    );
    is_greatest.then(|| program.base(peak.inputs[0]))
}

/// Whether `term` is `select(empty, -inf, x - select(empty, 0, max(x)) - log1p(_ + empty))`,
/// where `empty` is `max(x) == -inf`. The last operand is then `-inf` wherever the second is chosen.
fn only_stops_gradient(program: &Program, term: &Term) -> bool {
    let operands = |id: TermId, function| {
        let term = &program[program.base(id)];
        (term.kind == Kind::Map(function)).then_some(&term.inputs[..])
    };
    let is = |id: TermId, number| program.scalar(id) == Some(Number::Float(number));
    if let (Kind::Map(Function::Select), &[rows, bottom, logs]) = (&term.kind, &term.inputs[..])
        && is(bottom, f64::NEG_INFINITY)
        && let Some(&[peak, limit]) = operands(rows, Function::Eq)
        && let Some(&[shifted, log_sum]) = operands(logs, Function::Sub)
        && let Some(&[x, shift]) = operands(shifted, Function::Sub)
        && let Some(&[excess]) = operands(log_sum, Function::Log1p)
        && let Some(&[_, one]) = operands(excess, Function::Add)
        && let Some(&[test, zero, _]) = operands(shift, Function::Select)
        && let greatest = &program[program.base(peak)]
        && let Kind::Reduce { reducer, axes } = &greatest.kind
        && (*reducer, greatest.inputs[0]) == (Reducer::Max, x)
    {
        let shape = &term.shape;
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let by_row: IndexMap = kept.map(|axis| Affine::axis(axis, shape[axis])).collect();
        let map = |id: TermId| match &program[id].kind {
            Kind::View(map) => map.clone(),
            _ => IndexMap::identity(&program[id].shape),
        };
        return is(limit, f64::NEG_INFINITY)
            && [logs, shifted, excess]
                .iter()
                .all(|&id| program.base(id) == id)
            && [shift, log_sum].iter().all(|&id| map(id) == map(rows))
            && map(rows).then(&map(peak)) == by_row
            && is(zero, 0.0)
            && program[one].kind == Kind::Cast
            && [test, program[one].inputs[0]] == [program.base(rows); 2];
    }
    false
}

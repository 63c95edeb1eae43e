//! Drops the selects whose tests are all `true` or all `false`, plainly or once they are folded.
//!
//! Most guards of derivatives end here: whether each column of a causal mask has an element that
//! counts, or whether some slices leave a gap, depends only on extents. This does not change rounding.

use eingraph_ir::{Function, Number, Reducer, Values};

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::{Kind, Program, TermId};

pub(crate) fn settle(program: Program) -> Program {
    let is_settled = |id| uniform(&program, id).is_some() || is_always_met(&program, id);
    if !(0..program.terms.len()).any(is_settled) {
        return program;
    }
    let mut ids = vec![None; program.terms.len()];
    let mut rewrite = |is_harmless: &[bool]| {
        let new = program.rewrite(|new, id, inputs| {
            *ids[id].insert(settled_term(&program, is_harmless, new, id, inputs))
        });
        let readers = new.readers();
        let is_lost = ids.iter().map(|id| id.is_some_and(|id| readers[id] == 0));
        (Vec::from_iter(is_lost), new)
    };
    let (is_lost, new) = rewrite(&vec![true; program.terms.len()]);
    // What may fail is left to do so, even if only a select that is settled reads it.
    let mut is_harmless: Vec<bool> = Vec::with_capacity(program.terms.len());
    for (term, is_lost) in program.terms.iter().zip(is_lost) {
        let is_fault_lost = is_lost && term.may_fault();
        is_harmless.push(!is_fault_lost && term.inputs.iter().all(|&input| is_harmless[input]));
    }
    match is_harmless.contains(&false) {
        true => rewrite(&is_harmless).1,
        false => new,
    }
}

/// What stands for the term `id` in `new`. Only operands that are harmless may be dropped.
fn settled_term(
    program: &Program,
    is_harmless: &[bool],
    new: &mut Program,
    id: TermId,
    inputs: &[TermId],
) -> TermId {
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
        _ if is_always_met(program, id) => known = Some(true),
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
}

/// Whether the term asks if an inequality of positions, such as `j <= i`, holds anywhere along some
/// axes, and it always does. To fold that would take a pass over the whole mask.
fn is_always_met(program: &Program, id: TermId) -> bool {
    let Kind::Reduce {
        reducer: Reducer::Any,
        axes,
    } = &program[id].kind
    else {
        return false;
    };
    let mask = program[id].inputs[0];
    let shape = &program[mask].shape;
    let Some(mut form) = inequality(program, mask).filter(|_| !shape.contains(&0)) else {
        return false;
    };
    // Each reduced axis takes the position that suits the inequality best.
    let mut best = 0;
    form.steps.retain(|&mut (axis, step)| {
        let is_reduced = axes.contains(&axis);
        if is_reduced && step > 0 {
            best += step as i128 * (shape[axis] as i128 - 1);
        }
        !is_reduced
    });
    form.bounds(shape).start() + best >= 0
}

/// A function of the position that is at least 0 just where the term is `true`.
fn inequality(program: &Program, id: TermId) -> Option<Affine> {
    let (mut id, mut map) = (id, IndexMap::identity(&program[id].shape));
    let mut is_negated = false;
    loop {
        match &program[id].kind {
            Kind::View(view) => map = map.then(view),
            Kind::Map(Function::Not) => is_negated = !is_negated,
            _ => break,
        }
        id = program[id].inputs[0];
    }
    // An equality has two forms, and only that may be negated.
    let [form] = &program.comparison(id)?.forms[..] else {
        return None;
    };
    Some(match is_negated {
        true => form.at(&map).scaled(-1, -1),
        false => form.at(&map),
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

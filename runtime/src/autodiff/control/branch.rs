//! The derivative of a branch is a branch on the same test, so only that of the chosen side runs.
//! Each side computes again what its derivative needs of it.

use std::sync::Arc;

use eingraph_ir::{Body, NodeId, Op};

use super::derived;
use crate::autodiff::form::{Derived, Form, Mode};
use crate::autodiff::tangent::Flow;
use crate::autodiff::tape::{Built, Tape};

pub(super) fn derivatives(
    tape: &Tape<'_>,
    mode: Mode,
    sides: [&Arc<Body>; 2],
    operands: &[NodeId],
    seeds: &[Flow],
) -> Built<Vec<Flow>> {
    // The test is an operand, but no input of the sides.
    let seeds = &seeds[usize::from(mode == Mode::Forward)..];
    let (given, [from, to]) = (derived::forms(seeds), derived::types(sides[0], mode));
    let then = derived::of(tape, mode, "then", sides[0], &given)?;
    let otherwise = derived::of(tape, mode, "else", sides[1], &given)?;
    let both = then.forms.iter().zip(&otherwise.forms).zip(&to);
    let forms: Vec<Form> = both.map(|((a, b), ty)| a.join(b, ty.rank())).collect();

    let side = |primal: &Body, own: &Derived| -> Built<Arc<Body>> {
        let side = tape.nested();
        let inputs = side.inputs_like(own.body());
        let results = side.inline(own.body(), &inputs, "");
        let flows = derived::flows(&side, mode, primal, own, &results);
        let results = derived::pack(&side, &flows, &forms, &to)?;
        side.into_body(&inputs, &results).map(Arc::new)
    };
    let mut results = Vec::new();
    if forms.iter().any(Form::is_dense) {
        let (then, otherwise) = (side(sides[0], &then)?, side(sides[1], &otherwise)?);
        let operands = [operands, &derived::pack(tape, seeds, &given, &from)?].concat();
        results = tape.apply_all(Op::Branch { then, otherwise }, &operands)?;
    }
    let mut flows = derived::unpack(tape, &forms, &results);
    if mode == Mode::Reverse {
        flows.insert(0, Flow::Zero);
    }
    Ok(flows)
}

//! The JVP and the VJP of a body, and how tangents with their masks pass in and out of one.

use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{Body, DType, Extent, NodeId, Type};

use crate::autodiff::form::{Derived, Form, Mode, Purpose};
use crate::autodiff::tangent::{Flow, Literal, Mask, Tangent};
use crate::autodiff::tape::{Built, Tape};

/// The derivative of `body`. It takes the inputs of that, and then `seeds` of the given forms.
///
/// In forward mode those are for the inputs, and it gives the results and then their tangents. In
/// reverse mode they are for the results, and it gives the cotangents of the inputs.
pub fn of(
    outer: &Tape<'_>,
    mode: Mode,
    name: &str,
    body: &Arc<Body>,
    seeds: &[Form],
) -> Built<Rc<Derived>> {
    outer.memo.derived(body, Purpose::Whole(mode), seeds, &|| {
        let tape = outer.nested();
        let (primals, [from, to]) = (tape.inputs_like(body), types(body, mode));
        let mut inputs = primals.clone();
        let seeds = declare(&tape, seeds, &from, &mut inputs)?;
        let start = tape.end();
        let mut results = tape.inline(body, &primals, "");
        let mut flows = Vec::new();
        if mode == Mode::Forward {
            flows = tape.push_forward(start, primals.into_iter().zip(seeds).collect(), &results)?;
        } else {
            let seeds = results.drain(..).zip(seeds).collect();
            for mut sum in tape.pull_back(start, seeds, &primals, Default::default())? {
                sum.close(&tape)?;
                flows.push(sum.total(&tape)?);
            }
        }
        let forms = forms(&flows);
        results.extend(pack(&tape, &flows, &forms, &to)?);
        let name = format!("{}_of_{name}", mode.name());
        Ok(Derived::new(
            name,
            tape.into_body(&inputs, &results)?,
            forms,
        ))
    })
}

/// The types of the seeds of `body`, and those of the derivatives that come of them.
pub fn types(body: &Body, mode: Mode) -> [Vec<Type>; 2] {
    let inputs = (0..body.inputs()).map(|n| body.ty(NodeId(n)).clone());
    let results = body.results().iter().map(|&id| body.ty(id).clone());
    match mode {
        Mode::Forward => [inputs.collect(), results.collect()],
        Mode::Reverse => [results.collect(), inputs.collect()],
    }
}

/// The derivatives among the `results` of `derived`, which is that of `body`.
pub fn flows(
    tape: &Tape<'_>,
    mode: Mode,
    body: &Body,
    derived: &Derived,
    results: &[NodeId],
) -> Vec<Flow> {
    let primals = match mode {
        Mode::Forward => body.results().len(),
        Mode::Reverse => 0,
    };
    unpack(tape, &derived.forms, &results[primals..])
}

pub fn forms(flows: &[Flow]) -> Vec<Form> {
    let form = |flow: &Flow| match flow {
        Flow::Zero => Form::Zero,
        Flow::Blocked(obstacle) => Form::Blocked(obstacle.clone()),
        Flow::Whole(t) => Form::Dense([false, true].map(|is_weak| {
            let mask = t.mask.filter(&|literal| literal.is_weak == is_weak);
            let axes = (0..t.shape.len()).map(|axis| mask.varies_along(axis));
            (!mask.is_full()).then(|| axes.collect())
        })),
        Flow::At(_) => unreachable!("a sum has made a whole tensor of it"),
    };
    flows.iter().map(form).collect()
}

/// The type of a mask that `varies` along some axes of `ty`.
fn mask_type(varies: &[bool], ty: &Type) -> Type {
    let extent = |(&varies, n): (&bool, &Extent)| if varies { n.clone() } else { Extent::ONE };
    Type::new(
        DType::Bool,
        varies.iter().zip(&ty.shape).map(extent).collect(),
    )
}

/// Tangents of these forms that are new `inputs` of a body.
pub fn declare(
    tape: &Tape<'_>,
    forms: &[Form],
    types: &[Type],
    inputs: &mut Vec<NodeId>,
) -> Built<Vec<Flow>> {
    let first = inputs.len();
    for (form, ty) in forms.iter().zip(types) {
        if let Form::Dense(masks) = form {
            inputs.push(tape.input(ty.clone())?);
            for varies in masks.iter().flatten() {
                inputs.push(tape.input(mask_type(varies, ty))?);
            }
        }
    }
    Ok(unpack(tape, forms, &inputs[first..]))
}

/// The nodes that stand for `flows` in these forms. A mask that is finer than its form is widened.
pub fn pack(tape: &Tape<'_>, flows: &[Flow], forms: &[Form], types: &[Type]) -> Built<Vec<NodeId>> {
    let mut nodes = Vec::new();
    for ((flow, form), ty) in flows.iter().zip(forms).zip(types) {
        let Form::Dense(masks) = form else { continue };
        nodes.push(flow.whole(tape, ty)?);
        for (varies, is_weak) in masks.iter().zip([false, true]) {
            let Some(varies) = varies else { continue };
            let own = mask_type(varies, ty);
            nodes.push(match flow {
                Flow::Whole(t) => {
                    let mask = t.mask.filter(&|literal| literal.is_weak == is_weak);
                    let mask = mask.any(tape, &ty.shape, &|axis| !varies[axis])?;
                    tape.broadcast(mask.node(tape, &ty.shape)?, &own.shape)?
                }
                _ => tape.fill(false, &own)?,
            });
        }
    }
    Ok(nodes)
}

/// Undoes [`pack`], for the first `nodes`.
pub fn unpack(tape: &Tape<'_>, forms: &[Form], nodes: &[NodeId]) -> Vec<Flow> {
    let mut nodes = nodes.iter().copied();
    let mut next = || nodes.next().expect("each part of a form has a node");
    let flow = |form: &Form| match form {
        Form::Zero => Flow::Zero,
        Form::Blocked(obstacle) => Flow::Blocked(obstacle.clone()),
        Form::Dense(masks) => {
            let value = next();
            let (shape, mut mask) = (tape.shape(value), Mask::default());
            for (_, is_weak) in masks.iter().zip([false, true]).filter(|(x, _)| x.is_some()) {
                (mask.0).push(Literal::new(tape, next(), true, shape.len()).weak(is_weak));
            }
            Flow::Whole(Tangent { value, shape, mask })
        }
    };
    forms.iter().map(flow).collect()
}

//! The derivatives of calls: through a copy of the body, by a call of the body's derivative, or by
//! the user's rule.
//!
//! The first two compute the body again. The planner merges that with the primal call, unless the
//! function is marked `#[recompute]`, which is all that the mark takes.

use std::sync::Arc;

use eingraph_ir::{
    Body, Callee, Combine, Derivative, Function, Node, NodeId, Op, Reducer, Routine, Running, Type,
};
use foldhash::HashMap;

use super::derived;
use crate::autodiff::form::{Form, Mode};
use crate::autodiff::tangent::{Flow, Tangent};
use crate::autodiff::tape::{Built, Tape};

/// A call with no more nodes than this, those of the calls in it included, is always written out.
const SMALL: usize = 32;

/// The most nodes that one request for derivatives adds by writing out larger calls. After that,
/// calls share their derivatives as they do their bodies.
const MAX_INLINED: usize = 1 << 13;

/// The results of a copy of the body, if the call is differentiated through that and is small.
/// Tangents then pass in and out as they would without the call: broadcast, scattered or masked.
pub(super) fn inlined(
    tape: &Tape<'_>,
    id: NodeId,
    callee: &Callee,
    arguments: &[NodeId],
) -> Option<Vec<NodeId>> {
    if !matches!(
        callee.derivative,
        Derivative::OfBody | Derivative::Recompute
    ) {
        return None;
    }
    let (body, inlined) = (&callee.body, &tape.memo.inlined);
    if room_after(body, SMALL).is_none() {
        room_after(body, MAX_INLINED.saturating_sub(inlined.get()))?;
        inlined.set(inlined.get() + body.nodes().len());
    }
    Some(tape.inline(&callee.body, arguments, &scope(&tape.name(id))))
}

/// What is left of `room` for nodes once `body` has been written out, if it fits.
fn room_after(body: &Body, room: usize) -> Option<usize> {
    (body.nodes().iter()).try_fold(room, |room, (_, node)| match &node.op {
        Op::Call(callee) => room_after(&callee.body, room.checked_sub(1)?),
        _ => room.checked_sub(node.weight()),
    })
}

/// The scope of the names in a call that has this `name`.
fn scope(name: &str) -> String {
    name[..name.rfind('/').map_or(0, |slash| slash + 1)].into()
}

/// Calls the derivative of the body, which all calls like this one share.
pub(super) fn shared(
    tape: &Tape<'_>,
    mode: Mode,
    callee: &Callee,
    arguments: &[NodeId],
    seeds: &[Flow],
) -> Built<Vec<Flow>> {
    let (given, [types, _]) = (derived::forms(seeds), derived::types(&callee.body, mode));
    let own = derived::of(tape, mode, &callee.name, &callee.body, &given)?;
    let operands = [arguments, &derived::pack(tape, seeds, &given, &types)?].concat();
    let results = tape.apply_all(Op::Call(Arc::clone(&own.callee)), &operands)?;
    Ok(derived::flows(tape, mode, &callee.body, &own, &results))
}

/// Reverse mode is the user's `rule`, and forward mode its transpose.
pub(super) fn custom(
    tape: &Tape<'_>,
    mode: Mode,
    id: NodeId,
    rule: &Body,
    node: &Node,
    seeds: Vec<Flow>,
) -> Built<Vec<Flow>> {
    let results: Vec<Type> = node.op.results().into_iter().flatten().cloned().collect();
    let arguments: Vec<Type> = node.inputs.iter().map(|&x| tape.ty(x)).collect();
    let (from, to) = match mode {
        Mode::Forward => (&arguments, &results),
        Mode::Reverse => (&results, &arguments),
    };
    let seeds = seeds
        .into_iter()
        .zip(from)
        .filter(|(_, ty)| ty.is_continuous());
    let seeds: Vec<Flow> = seeds.map(|(seed, _)| seed).collect();
    if let Some(blocked) = seeds.iter().find(|seed| matches!(seed, Flow::Blocked(_))) {
        return Ok(vec![blocked.clone(); to.len()]);
    }

    let (mut inputs, mut cotangents) = (node.inputs.clone(), Vec::new());
    for (position, ty) in results.iter().cloned().enumerate() {
        inputs.push(tape.result(id, position, ty)?);
    }
    for (n, ty) in results.iter().filter(|ty| ty.is_continuous()).enumerate() {
        let value = match mode {
            Mode::Forward => tape.fill(false, ty)?,
            Mode::Reverse => seeds[n].whole(tape, ty)?,
        };
        // Each is a node of its own, so that what depends on it can be told apart.
        cotangents.push(tape.apply(Op::Ensure(ty.shape.clone()), &[value])?);
    }
    inputs.extend(&cotangents);
    let (start, prefix) = (tape.end(), format!("{}/{}/", mode.name(), tape.name(id)));
    let given = tape.inline(rule, &inputs, &prefix);

    let mut flows = Vec::new();
    if mode == Mode::Forward {
        let seeds = given.into_iter().zip(seeds).collect();
        for mut sum in tape.pull_back(start, seeds, &cotangents, Default::default())? {
            sum.close(tape)?;
            flows.push(sum.total(tape)?);
        }
    } else {
        flows = guarded(tape, start, &cotangents, seeds, &given)?;
    }
    let mut flows = flows.into_iter();
    let flow = |ty: &Type| ty.is_continuous().then(|| flows.next()).flatten();
    Ok(to
        .iter()
        .map(flow)
        .map(|x| x.unwrap_or(Flow::Zero))
        .collect())
}

/// How a node of a rule depends on the cotangents that the rule is given.
#[derive(Clone, Copy)]
struct Dependence {
    is_linear: bool,
    /// The only one that it depends on, if it does so element by element.
    elementwise_on: Option<usize>,
}

/// What a rule has `given`, with the masks that follow from those of its `seeds`. Its nodes begin at
/// `start`, and it took the seeds' values as `cotangents`.
fn guarded(
    tape: &Tape<'_>,
    start: NodeId,
    cotangents: &[NodeId],
    seeds: Vec<Flow>,
    given: &[NodeId],
) -> Built<Vec<Flow>> {
    let full = |&id: &NodeId| Flow::Whole(Tangent::full(id, tape.shape(id)));
    let mut flows: Vec<Flow> = given.iter().map(full).collect();
    if derived::forms(&seeds)
        .iter()
        .all(|form| *form == Form::FULL)
    {
        return Ok(flows);
    }
    let mut known = HashMap::default();
    for (n, &id) in cotangents.iter().enumerate() {
        let own = Dependence {
            is_linear: true,
            elementwise_on: Some(n),
        };
        known.insert(id, own);
    }
    for id in (start.0..tape.end().0).map(NodeId) {
        if let Some(own) = dependence(tape, &tape.node(id), &known) {
            known.insert(id, own);
        }
    }
    // A linear function is its own derivative, and forward mode guards each of its steps.
    let is_linear = |id: &NodeId| known.get(id).is_some_and(|own| own.is_linear);
    let linear: Vec<NodeId> = given.iter().copied().filter(is_linear).collect();
    let tangents = cotangents.iter().copied().zip(seeds.iter().cloned());
    let mut tangents = tape
        .push_forward(start, tangents.collect(), &linear)?
        .into_iter();

    let mut active = seeds.iter().filter(|seed| !matches!(seed, Flow::Zero));
    let only = active.next().filter(|_| active.next().is_none());
    for (id, flow) in given.iter().zip(&mut flows) {
        let Flow::Whole(own) = flow else { continue };
        match (
            known
                .get(id)
                .and_then(|x| x.elementwise_on)
                .map(|n| &seeds[n]),
            only,
        ) {
            _ if is_linear(id) => *flow = tangents.next().expect("each has a tangent"),
            (Some(Flow::Whole(seed)), _) if seed.shape == own.shape => own.mask = seed.mask.clone(),
            (_, Some(Flow::Whole(seed))) => own.mask = seed.mask.filter(&|x| !x.varies(&|_| true)),
            _ => {}
        }
        if let (Flow::Whole(own), false) = (flow, is_linear(id)) {
            own.mask.set_pending(true);
        }
    }
    Ok(flows)
}

/// That of a node from what is `known` of its operands, or `None` if it depends on no cotangent.
fn dependence(
    tape: &Tape<'_>,
    node: &Node,
    known: &HashMap<NodeId, Dependence>,
) -> Option<Dependence> {
    use Function::*;
    let operands: Vec<_> = node.inputs.iter().map(|id| known.get(id)).collect();
    let mut dependent = operands.iter().flatten();
    let (count, first) = (dependent.clone().count(), **dependent.clone().next()?);
    // Whether the operands in this range are the only ones that depend, or else are zeros.
    let adds = |terms: std::ops::Range<usize>| {
        (node.inputs.iter().zip(&operands).enumerate()).all(|(n, (&id, own))| match own {
            Some(_) => terms.contains(&n),
            None => !terms.contains(&n) || tape.value(id).constant() == Some(0.0),
        })
    };
    let is_linear = match node.op {
        Op::Map(Mul) | Op::Contract { .. } => count == 1,
        Op::Map(Select) => adds(1..3),
        Op::Map(Add | Sub | Complex)
        | Op::Scatter {
            combine: Combine::Add | Combine::Replace,
            ..
        } => adds(0..2),
        Op::Concat { .. } => adds(0..operands.len()),
        Op::Map(Neg | Conj | Re | Im | Div)
        | Op::Cast(_)
        | Op::View { .. }
        | Op::Gather(_)
        | Op::Reshape(_)
        | Op::Ensure(_)
        | Op::Reduce {
            reducer: Reducer::Sum,
            ..
        }
        | Op::Routine {
            routine:
                Routine::Scan {
                    running: Running::Sum,
                    ..
                },
            ..
        } => adds(0..1),
        _ => false,
    };
    let is_elementwise = matches!(node.op, Op::Map(_) | Op::Cast(_) | Op::Ensure(_))
        && dependent
            .clone()
            .all(|own| own.elementwise_on == first.elementwise_on);
    Some(Dependence {
        is_linear: is_linear && node.ty.is_continuous() && dependent.all(|own| own.is_linear),
        elementwise_on: first.elementwise_on.filter(|_| is_elementwise),
    })
}

//! Runs a backward step for each step of a counted loop, from last to first.
//!
//! That takes two loops. The first runs forward, and stacks the carried values that the backward
//! step reads. The second gives it those, row by row.

use std::sync::Arc;

use eingraph_ir::{Body, Combine, Extent, NodeId, Op, Positions, Trips};

use crate::autodiff::tape::{Built, Tape};

/// The last state of `backward`, whose inputs are the number of a step of `forward`, a state that
/// starts as `first`, and the value before that step of each of the `operands`.
pub(super) fn reverse(
    tape: &Tape<'_>,
    forward: &Body,
    count: &Extent,
    operands: &[NodeId],
    backward: &Body,
    first: &[NodeId],
) -> Built<Vec<NodeId>> {
    let read = reads(backward);
    let stacked = Vec::from_iter(read.iter().copied().filter(|&n| varies(forward, n)));
    let mut stacks = stacks(tape, forward, count, operands, &stacked)?.into_iter();

    let step = tape.nested();
    let mut arguments = step.inputs_like(backward);
    let (mut inputs, mut given) = (arguments[..=first.len()].to_vec(), first.to_vec());
    let last = step.value(step.size(count - &Extent::ONE)?);
    arguments[0] = (last - step.value(inputs[0])).id;
    for n in read {
        let (number, argument) = (arguments[0], &mut arguments[1 + first.len() + n]);
        if varies(forward, n) {
            let stack = stacks.next().expect("each is stacked");
            let (input, row) = (step.input(tape.ty(stack))?, step.shape(*argument));
            *argument = step.apply(Op::Gather(Positions::row(&row)), &[input, number])?;
            inputs.push(input);
            given.push(stack);
        } else {
            inputs.push(*argument);
            given.push(operands[n]);
        }
    }
    let next = step.inline(backward, &arguments, "");
    run(tape, step.into_body(&inputs, &next)?, count, &given)
}

/// The operands of the forward loop whose values `backward` reads.
pub(super) fn reads(backward: &Body) -> Vec<usize> {
    let mut is_read = vec![false; backward.nodes().len()];
    let reads = backward.nodes().iter().flat_map(|(_, node)| &node.inputs);
    (reads.chain(backward.results())).for_each(|id| is_read[id.0] = true);
    let values = &is_read[1 + backward.results().len()..backward.inputs()];
    (0..values.len()).filter(|&n| values[n]).collect()
}

/// Whether an operand is carried, and a step does more than hand it on.
pub(super) fn varies(body: &Body, operand: usize) -> bool {
    (body.results().get(operand)).is_some_and(|next| next.0 != operand + 1)
}

/// For each of the `stacked` values, a tensor whose rows are what it was before each step.
fn stacks(
    tape: &Tape<'_>,
    forward: &Body,
    count: &Extent,
    operands: &[NodeId],
    stacked: &[usize],
) -> Built<Vec<NodeId>> {
    if stacked.is_empty() {
        return Ok(Vec::new());
    }
    let step = tape.nested();
    let primals = step.inputs_like(forward);
    let (mut inputs, mut next, mut given) = (vec![primals[0]], Vec::new(), Vec::new());
    for &n in stacked {
        let (value, mut ty) = (primals[n + 1], step.ty(primals[n + 1]));
        let row = Positions::row(&ty.shape);
        ty.shape.insert(0, count.maximum(&Extent::ZERO));
        let stack = step.input(ty.clone())?;
        inputs.push(stack);
        given.push(tape.fill(false, &ty)?);
        next.push(step.build(|builder| {
            builder.scatter(stack, row, &primals[..1], value, Combine::Replace)
        })?);
    }
    let results = step.inline(forward, &primals, "");
    let is_needed = sources(forward, stacked);
    for n in (0..operands.len()).filter(|n| is_needed[n + 1]) {
        inputs.push(primals[n + 1]);
        given.push(operands[n]);
        next.extend(results.get(n));
    }
    let mut all = run(tape, step.into_body(&inputs, &next)?, count, &given)?;
    all.truncate(stacked.len());
    Ok(all)
}

/// Marks the nodes of a step that some `carried` values come from, in this step or an earlier one.
pub(super) fn sources(body: &Body, carried: &[usize]) -> Vec<bool> {
    let mut unvisited: Vec<usize> = carried.iter().map(|n| n + 1).collect();
    let mut is_reached = vec![false; body.nodes().len()];
    while let Some(id) = unvisited.pop() {
        if !std::mem::replace(&mut is_reached[id], true) {
            let next = id.checked_sub(1).and_then(|n| body.results().get(n));
            unvisited.extend(body.nodes()[id].1.inputs.iter().chain(next).map(|id| id.0));
        }
    }
    is_reached
}

fn run(tape: &Tape<'_>, body: Body, count: &Extent, operands: &[NodeId]) -> Built<Vec<NodeId>> {
    let (body, trips) = (Arc::new(body), Trips::Count(count.clone()));
    tape.apply_all(Op::Loop { body, trips }, operands)
}

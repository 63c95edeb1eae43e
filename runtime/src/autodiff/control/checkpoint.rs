//! Taking the steps of a `while` from last to first, with binomial checkpointing.
//!
//! Only a run knows how many steps there are, so their states cannot all be stored. A stack with a
//! fixed number of slots holds some, and the rest are computed again from the nearest. With `c`
//! checkpoints, and no step repeated more than `r` times, that reverses `(c + r)! / (c! r!)` steps
//! (Griewank's *treeverse*, or *revolve*). The schedule is written as ordinary loops:
//!
//! ```text
//! end = the number of steps, from a forward loop that also stacks the first states
//! while end > 0 {
//!     push the top's state, advanced by the stride that the binomial rule gives
//!     while the top is the state before step end - 1 { take that step back; pop; end -= 1 }
//! }
//! ```
//!
//! If every state fits the stack, the outer loop has one step and nothing is computed again.

use std::sync::Arc;

use eingraph_ir::{Body, Combine, DType, Extent, NodeId, Op, Positions, Trips, Type};

use super::stacks::{reads, sources, varies};
use crate::autodiff::tape::{Built, Tape};
use crate::autodiff::value::Value;

/// The number of the step, in a loop's body.
const COUNTER: NodeId = NodeId(0);

/// The slots for the largest states. A million steps then repeat none more than 21 times.
const MIN_SLOTS: usize = 8;

/// The slots for small states: 64 steps need no repeat, 2,080 two, 45,760 three and a million five.
const MAX_SLOTS: usize = 64;

/// A state of this size gets a number of slots halfway between those two. A stack thus takes at most
/// 57 MiB more than 8 states, also where the state holds the stacks of a lower derivative.
const HALFWAY_BYTES: usize = 1 << 20;

/// The last state of `backward`, whose inputs are the number of a step of `forward`, a state that
/// starts as `first`, and the value before that step of each of the `operands`.
pub(super) fn reverse(
    tape: &Tape<'_>,
    forward: &Body,
    operands: &[NodeId],
    backward: &Body,
    first: &[NodeId],
) -> Built<Vec<NodeId>> {
    let is_needed = sources(forward, &reads(backward));
    let saved = (0..operands.len()).filter(|&n| is_needed[n + 1] && varies(forward, n));
    let saved: Vec<usize> = saved.collect();
    let schedule = Schedule {
        forward,
        backward,
        slots: slots(saved.iter().map(|&n| forward.ty(NodeId(n + 1)))),
        saved,
    };
    let (count, stacks) = schedule.count(tape, operands)?;
    let count = tape.value(count);
    match stacks.is_empty() {
        true => schedule.without_stack(tape, count, first, operands),
        false => schedule.with_stack(tape, count, &stacks, first, operands),
    }
}

/// The height of a stack of states with these parts.
fn slots<'a>(parts: impl Iterator<Item = &'a Type>) -> Extent {
    let bytes = |ty: &Type| {
        let dtype = ty.elem.known().expect("a graph has no element parameters");
        Extent::product(&ty.shape) * dtype.size().into()
    };
    let divisor = parts
        .map(bytes)
        .fold(Extent::from(HALFWAY_BYTES + 1), |sum, part| sum + part);
    let more = Extent::from((MAX_SLOTS - MIN_SLOTS + 1) * HALFWAY_BYTES) / divisor;
    let slots = more + MIN_SLOTS.into();
    // A formula that is near the limit of terms would leave the shape rules no room.
    match (&slots * &slots).is_valid() {
        true => slots,
        false => MIN_SLOTS.into(),
    }
}

/// Takes a step's tape, the carried values and the others. Gives the next test and values.
type Step<'a> = dyn Fn(&Tape<'_>, &[NodeId], &[NodeId]) -> Built<(NodeId, Vec<NodeId>)> + 'a;

struct Schedule<'a> {
    forward: &'a Body,
    backward: &'a Body,
    /// The carried values that make up a state: those that the backward step reads, and those that
    /// lead to them.
    saved: Vec<usize>,
    slots: Extent,
}

impl Schedule<'_> {
    /// The number of steps, and for each saved value a stack. Its first row is the first state, and
    /// if there is room for all, row `k` is the state before step `k`.
    fn count(&self, tape: &Tape<'_>, operands: &[NodeId]) -> Built<(NodeId, Vec<NodeId>)> {
        let mut first = vec![tape.size(Extent::ZERO)?];
        for &n in &self.saved {
            let mut ty = self.forward.ty(NodeId(n + 1)).clone();
            ty.shape.insert(0, self.slots.clone());
            first.push(tape.fill(false, &ty)?);
        }
        let own = first.len();
        let (carried, fixed) = operands.split_at(self.forward.results().len());
        first.extend(carried);
        let step: &Step<'_> = &|step, values, fixed| {
            let (counter, stacks, carried) = (step.value(COUNTER), &values[1..own], &values[own..]);
            let mut next = vec![(counter + 1.0).id];
            for (&stack, &n) in stacks.iter().zip(&self.saved) {
                next.push(write(step, stack, counter, carried[n])?);
            }
            next.extend(step.inline(self.forward, &[&[COUNTER], carried, fixed].concat(), ""));
            Ok((next[own], next))
        };
        let mut last = repeat(tape, operands[0], &first, own, fixed, step)?;
        Ok((last.remove(0), last))
    }

    /// The backward steps of a loop that is linear in what it carries.
    fn without_stack(
        &self,
        tape: &Tape<'_>,
        count: Value<'_>,
        first: &[NodeId],
        operands: &[NodeId],
    ) -> Built<Vec<NodeId>> {
        let step: &Step<'_> = &|step, values, fixed| {
            let number = step.value(fixed[0]) - step.value(COUNTER);
            let inputs = [&[number.id], values, &fixed[1..]].concat();
            Ok((number.gt(0.0).id, step.inline(self.backward, &inputs, "")))
        };
        let fixed = [&[(count - 1.0).id], operands].concat();
        repeat(tape, count.gt(0.0).id, first, first.len(), &fixed, step)
    }

    /// The outer loop. It carries the backward step's state, then the number of steps that have yet
    /// to be taken back, the top slot, the step that each slot's state comes before, and the stacks.
    fn with_stack(
        &self,
        tape: &Tape<'_>,
        count: Value<'_>,
        stacks: &[NodeId],
        first: &[NodeId],
        operands: &[NodeId],
    ) -> Built<Vec<NodeId>> {
        let step: &Step<'_> = &|step, values, operands| {
            let (values, rest) = values.split_at(first.len());
            let (end, top, stacks) = (step.value(rest[0]), step.value(rest[1]), &rest[2..]);
            let rows = read(step, stacks, top)?;
            let start = step.value(rows[0]);
            let stride = stride(step, end - start, self.last_slot(step)? - top)?;
            let state = self.advance(step, start, stride, &rows[1..], operands)?;

            let (top, number) = (top + stride.min(1.0), start + stride);
            let rows = stacks.iter().zip([number.id].into_iter().chain(state));
            let stacks = rows.map(|(&stack, row)| write(step, stack, top, row));
            let stacks = stacks.collect::<Built<Vec<_>>>()?;
            let values = [values, &[end.id, top.id]].concat();
            let values = self.retreat(step, number.eq(end - 1.0), &values, &stacks, operands)?;
            let end = step.value(values[first.len()]);
            Ok((end.gt(0.0).id, [values, stacks].concat()))
        };
        let last = count - 1.0;
        let top = last.unless(last.gt(self.last_slot(tape)?), 0.0);
        let (elem, extent) = (DType::I64.into(), self.slots.clone());
        let numbers = tape.apply(Op::Iota { elem, extent }, &[])?;
        let carried = [first, &[count.id, top.id, numbers], stacks].concat();
        repeat(
            tape,
            count.gt(0.0).id,
            &carried,
            first.len(),
            operands,
            step,
        )
    }

    /// The state that is `stride` steps after the one before step `start`.
    fn advance(
        &self,
        tape: &Tape<'_>,
        start: Value<'_>,
        stride: Value<'_>,
        state: &[NodeId],
        operands: &[NodeId],
    ) -> Built<Vec<NodeId>> {
        let step: &Step<'_> = &|step, state, fixed| {
            let [counter, start, last] = [COUNTER, fixed[0], fixed[1]].map(|id| step.value(id));
            let inputs = [
                vec![(start + counter).id],
                self.operands(state, &fixed[2..]),
            ]
            .concat();
            let next = step.inline(self.forward, &inputs, "");
            Ok((
                counter.lt(last).id,
                self.saved.iter().map(|&n| next[n]).collect(),
            ))
        };
        let fixed = [&[start.id, (stride - 1.0).id], operands].concat();
        repeat(tape, stride.gt(0.0).id, state, state.len(), &fixed, step)
    }

    /// Takes steps back for as long as the top of the `stacks` has their states. The `values` are the
    /// backward step's state, the number of steps that are left, and the top slot.
    fn retreat(
        &self,
        tape: &Tape<'_>,
        test: Value<'_>,
        values: &[NodeId],
        stacks: &[NodeId],
        operands: &[NodeId],
    ) -> Built<Vec<NodeId>> {
        let step: &Step<'_> = &|step, values, fixed| {
            let (values, rest) = values.split_at(values.len() - 2);
            let ((numbers, stacks), operands) =
                (fixed[..stacks.len()].split_at(1), &fixed[stacks.len()..]);
            let (number, top) = (step.value(rest[0]) - 1.0, step.value(rest[1]));
            let before = self.operands(&read(step, stacks, top)?, operands);
            let mut next =
                step.inline(self.backward, &[&[number.id], values, &before].concat(), "");
            let top = (top - 1.0).max(0.0);
            next.extend([number.id, top.id]);
            let below = step.value(read(step, numbers, top)?[0]);
            Ok((below.eq(number - 1.0).id, next))
        };
        repeat(
            tape,
            test.id,
            values,
            values.len(),
            &[stacks, operands].concat(),
            step,
        )
    }

    /// The forward loop's operands in `state`. Nothing reads those that vary and are no part of it.
    fn operands(&self, state: &[NodeId], first: &[NodeId]) -> Vec<NodeId> {
        let mut operands = first.to_vec();
        for (&n, &value) in self.saved.iter().zip(state) {
            operands[n] = value;
        }
        operands
    }

    fn last_slot<'t>(&self, tape: &'t Tape<'_>) -> Built<Value<'t>> {
        Ok(tape.value(tape.size(&self.slots - &Extent::ONE)?))
    }
}

/// How far to go from a checkpoint that has `steps` after it, and `free` slots above it.
///
/// Let `reach(r)` be the most steps that `r` repeats allow, and `r` the least that is enough. The
/// steps before the new checkpoint have then had one repeat, so there may be `reach(r - 1)` of them.
/// The total work is least if those after it, with a slot less, are as many as could do with `r - 1`
/// repeats, or more. For one step the stride is 0.
fn stride<'t>(tape: &'t Tape<'_>, steps: Value<'t>, free: Value<'t>) -> Built<Value<'t>> {
    // This carries the reach of `r - 2`, `r - 1` and `r` repeats, from `r = 1` on.
    let step: &Step<'_> = &|step, reaches, fixed| {
        let [reach, steps, free] = [reaches[2], fixed[0], fixed[1]].map(|id| step.value(id));
        let repeats = step.value(COUNTER) + 2.0;
        let further = reach * (free + repeats) / repeats;
        Ok((further.lt(steps).id, vec![reaches[1], reach.id, further.id]))
    };
    let reach = free + 1.0;
    let first = [free.number(0.0).id, free.number(1.0).id, reach.id];
    let last = repeat(
        tape,
        reach.lt(steps).id,
        &first,
        2,
        &[steps.id, free.id],
        step,
    )?;
    let (lesser, before) = (tape.value(last[0]), tape.value(last[1]));
    Ok(before.min(steps - (before - lesser)))
}

/// A `while` that gives the first `wanted` of the `carried` values, and does only what those need.
fn repeat(
    tape: &Tape<'_>,
    test: NodeId,
    carried: &[NodeId],
    wanted: usize,
    fixed: &[NodeId],
    build: &Step<'_>,
) -> Built<Vec<NodeId>> {
    let (step, offered) = (tape.nested(), [&[test], carried, fixed].concat());
    let mut inputs = vec![step.input(Type::new(DType::I64, Vec::new()))?];
    for &x in &offered {
        inputs.push(step.input(tape.ty(x))?);
    }
    let (carried, fixed) = inputs[2..].split_at(carried.len());
    let (test, next) = build(&step, carried, fixed)?;
    let whole = step.into_body(&inputs, &[vec![test], next].concat())?;

    let is_needed = sources(&whole, &Vec::from_iter(0..=wanted));
    let step = tape.nested();
    let all = step.inputs_like(&whole);
    let results = step.inline(&whole, &all, "");
    let (mut inputs, mut next, mut operands) = (vec![COUNTER], Vec::new(), Vec::new());
    for n in (0..offered.len()).filter(|n| is_needed[n + 1]) {
        inputs.push(all[n + 1]);
        next.extend(results.get(n));
        operands.push(offered[n]);
    }
    let (body, trips) = (Arc::new(step.into_body(&inputs, &next)?), Trips::While);
    Ok(tape.apply_all(Op::Loop { body, trips }, &operands)?[1..=wanted].to_vec())
}

/// One slot of each of the `stacks`.
fn read(tape: &Tape<'_>, stacks: &[NodeId], slot: Value<'_>) -> Built<Vec<NodeId>> {
    let read = |&stack: &NodeId| {
        let row = Positions::row(&tape.shape(stack)[1..]);
        tape.apply(Op::Gather(row), &[stack, clamped(tape, stack, slot)?])
    };
    stacks.iter().map(read).collect()
}

fn write(tape: &Tape<'_>, stack: NodeId, slot: Value<'_>, value: NodeId) -> Built {
    let row = Positions::row(&tape.shape(stack)[1..]);
    let slot = clamped(tape, stack, slot)?;
    tape.build(|builder| builder.scatter(stack, row, &[slot], value, Combine::Replace))
}

/// `slot`, or the nearest that `stack` has. The planner can tell that this never faults, and so
/// need not follow a fault through every select of the step.
fn clamped(tape: &Tape<'_>, stack: NodeId, slot: Value<'_>) -> Built {
    let last = tape.size(&tape.shape(stack)[0] - &Extent::ONE)?;
    Ok(tape.value(slot.id).max(0.0).min(tape.value(last)).id)
}

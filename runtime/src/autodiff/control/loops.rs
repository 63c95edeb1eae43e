//! The derivatives of loops.
//!
//! Forward mode is one loop, which carries the tangents beside the values. Reverse mode takes the
//! steps from last to first: it computes each again, and then carries the cotangents back through it.
//! What is carried must keep its form, so a step is derived again until no form grows.

use std::sync::Arc;

use eingraph_ir::{Body, Combine, DType, Extent, Function, NodeId, Op, Trips, Type};

use super::checkpoint;
use super::compensate::{Total, moves_on};
use super::derived::{self, declare, forms, pack, unpack};
use super::stacks::{self, varies};
use crate::autodiff::form::{Derived, Form, Mode, Purpose};
use crate::autodiff::tangent::{Access, Flow, Literal, Sum};
use crate::autodiff::tape::{Built, Tape};

/// After so many rounds every carried value is taken to have a derivative, and after twice as many
/// to have full-sized masks. A long chain of carried values would otherwise take a round for each.
const ROUNDS: usize = 8;

/// A loop to differentiate. Operand `n` is node `n + 1` of the body.
pub(super) struct Loop<'a> {
    pub(super) body: &'a Arc<Body>,
    pub(super) trips: &'a Trips,
    pub(super) operands: &'a [NodeId],
}

impl Loop<'_> {
    /// The tangents of the results, from those of the operands.
    pub(super) fn tangents(&self, tape: &Tape<'_>, seeds: &[Flow]) -> Built<Vec<Flow>> {
        let (carried, types) = (self.body.results().len(), self.types());
        let mut given = forms(seeds);
        let mut round = 0;
        let own = loop {
            let all = [&[Form::Zero], &given[..]].concat();
            let own = derived::of(tape, Mode::Forward, "step", self.body, &all)?;
            if !grow(&mut given, &own.forms, &types, &|n| n < carried, &mut round) {
                break own;
            }
        };
        let (moving, fixed) = given.split_at(carried);
        if !moving.iter().any(Form::is_dense) {
            return Ok(unpack(tape, moving, &[]));
        }
        let first = pack(tape, seeds, moving, &types)?;
        let others = pack(tape, &seeds[carried..], fixed, &types[carried..])?;
        let (values, constants) = self.operands.split_at(carried);
        let operands = [values, &first, constants, &others].concat();

        let step = tape.nested();
        let mut inputs = step.inputs_like(own.body());
        let mut next = step.inline(own.body(), &inputs, "");
        let flows = derived::flows(&step, Mode::Forward, self.body, &own, &next);
        next.truncate(carried);
        next.extend(pack(&step, &flows, moving, &types)?);
        inputs[1 + carried..][..constants.len() + first.len()].rotate_left(constants.len());
        let (body, trips) = (
            Arc::new(step.into_body(&inputs, &next)?),
            self.trips.clone(),
        );
        let results = tape.apply_all(Op::Loop { body, trips }, &operands)?;
        Ok(unpack(tape, moving, &results[carried..]))
    }

    /// The cotangents of the operands, from those of the results.
    pub(super) fn cotangents(&self, tape: &Tape<'_>, mut seeds: Vec<Flow>) -> Built<Vec<Flow>> {
        seeds.resize(self.operands.len(), Flow::Zero);
        if self
            .count()
            .is_some_and(|count| count.at_most(&Extent::ZERO) == Some(true))
        {
            return Ok(seeds);
        }
        // The seed of a value that is only handed on passes the loop by.
        let mut passing = vec![Flow::Zero; seeds.len()];
        for n in (0..seeds.len()).filter(|&n| !varies(self.body, n)) {
            std::mem::swap(&mut passing[n], &mut seeds[n]);
        }
        let is_blank = |&x: &NodeId| tape.value(x).constant().is_some();
        let blanks: Vec<bool> = self.operands.iter().map(is_blank).collect();
        let purpose = Purpose::StepBack(self.count().cloned(), blanks.clone());
        let (given, types) = (forms(&seeds), self.types());
        let back = (tape.memo).derived(self.body, purpose, &given, &|| {
            let (mut given, mut round) = (given.clone(), 0);
            loop {
                if let Some(back) = self.step_back(tape, &mut given, &blanks, &mut round)? {
                    return Ok(back);
                }
            }
        })?;

        let mut state = pack(tape, &seeds, &back.forms, &types)?;
        // A rounding error is carried like a cotangent, but starts at zero and is not a result.
        for n in 1 + state.len()..=back.body().results().len() {
            state.push(tape.fill(false, back.body().ty(NodeId(n)))?);
        }
        let (forward, operands) = (&**self.body, self.operands);
        let last = match self.trips {
            _ if state.is_empty() => state,
            Trips::Count(count) => {
                stacks::reverse(tape, forward, count, operands, back.body(), &state)?
            }
            Trips::While => checkpoint::reverse(tape, forward, operands, back.body(), &state)?,
        };
        let (mut flows, has_run) = (unpack(tape, &back.forms, &last), self.has_run(tape)?);
        for (n, passing) in passing.into_iter().enumerate() {
            if let (Flow::Whole(t), Some(test)) = (&mut flows[n], has_run)
                && !varies(self.body, n)
                && t.mask.is_full()
            {
                t.mask.0.push(Literal::new(tape, test, true, t.shape.len()));
            }
            let terms = vec![std::mem::replace(&mut flows[n], Flow::Zero), passing];
            flows[n] = Sum::new(types[n].shape.clone()).all(tape, terms)?;
        }
        Ok(flows)
    }

    /// The body that takes cotangents of the `given` forms back through one step, or `None` if those
    /// have had to grow. Its inputs are the number of the step, its state, and the operands' values
    /// before the step. The state is a cotangent for each operand, and then some rounding errors.
    ///
    /// A value that nothing reaches has no cotangent, and `blanks` says which start as constants.
    fn step_back(
        &self,
        tape: &Tape<'_>,
        given: &mut [Form],
        blanks: &[bool],
        round: &mut usize,
    ) -> Built<Option<Derived>> {
        let (step, types) = (tape.nested(), self.types());
        let primals = step.inputs_like(self.body);
        let (counter, values) = (primals[0], &primals[1..]);
        let mut states = vec![Vec::new(); values.len()];
        let (mut seeds, mut totals, mut open) = (Vec::new(), Vec::new(), Vec::new());
        for (n, state) in states.iter_mut().enumerate() {
            seeds.extend(declare(&step, &given[n..=n], &types[n..=n], state)?);
            // What stays the same gathers its cotangent from every step.
            let gathers = !varies(self.body, n) && types[n].is_continuous();
            let total = gathers.then(|| Total::new(&step, self.count(), &types[n]));
            let total = total.transpose()?;
            open.extend((total.as_ref()).map(|total| (values[n], Sum::onto(&step, total.start))));
            totals.push(total);
        }
        let start = step.end();
        let next = step.inline(self.body, &primals, "");
        let seeds = next.iter().copied().zip(seeds).collect();
        let mut sums = step.pull_back(start, seeds, values, open.into_iter().collect())?;

        let mut flows = Vec::new();
        for sum in &mut sums {
            sum.close(&step)?;
            flows.push(sum.total(&step)?);
        }
        let mut found = forms(&flows);
        for n in (0..values.len()).filter(|&n| matches!(flows[n], Flow::Whole(_))) {
            let is_full = match varies(self.body, n) {
                true => blanks[n] && fills_rows(&step, counter, values[n], next[n]),
                false => sums[n].has_scatter(&|access| self.sweeps(&step, counter, access)),
            };
            if is_full && (given[n] == Form::FULL || !varies(self.body, n)) {
                found[n] = Form::FULL;
            }
        }
        let moves = |n: usize| varies(self.body, n);
        if grow(given, &found, &types, &moves, round) {
            return Ok(None);
        }
        for n in (0..values.len()).filter(|&n| moves(n)) {
            found[n] = given[n].clone();
        }

        let (mut results, mut errors, mut next_errors) = (Vec::new(), Vec::new(), Vec::new());
        for (n, total) in totals.into_iter().enumerate() {
            let (form, ty) = (&found[n..=n], &types[n..=n]);
            let Some(total) = total.filter(|_| found[n].is_dense()) else {
                results.extend(pack(&step, &flows[n..=n], form, ty)?);
                continue;
            };
            if let [Flow::Whole(so_far)] = &declare(&step, form, ty, &mut states[n])?[..] {
                sums[n].widen(&step, so_far.mask.clone())?;
            }
            let mut packed = pack(&step, &[sums[n].total(&step)?], form, ty)?;
            states[n][0] = total.total;
            let (error, (sum, next_error)) = (total.error, total.next(&step, counter, packed[0])?);
            packed[0] = sum;
            results.extend(packed);
            errors.extend(next_error.map(|_| error));
            next_errors.extend(next_error);
        }
        let inputs = [&[counter], &states.concat()[..], &errors, values].concat();
        let body = step.into_body(&inputs, &[results, next_errors].concat())?;
        Ok(Some(Derived::new("step_back".into(), body, found)))
    }

    fn count(&self) -> Option<&Extent> {
        match self.trips {
            Trips::Count(count) => Some(count),
            Trips::While => None,
        }
    }

    fn types(&self) -> Vec<Type> {
        let ty = |n: usize| self.body.ty(NodeId(n + 1)).clone();
        (0..self.operands.len()).map(ty).collect()
    }

    /// A `bool[]` that says whether the loop takes a step, unless it is sure to.
    fn has_run(&self, tape: &Tape<'_>) -> Built<Option<NodeId>> {
        Ok(match self.count() {
            None => Some(self.operands[0]),
            Some(count) if Extent::ONE.at_most(count) == Some(true) => None,
            Some(count) => {
                let zero = tape.fill(false, &Type::new(DType::I64, Vec::new()))?;
                Some(tape.apply(Op::Map(Function::Gt), &[tape.size(count.clone())?, zero])?)
            }
        })
    }

    /// Whether the steps together touch every element, since each touches the row of its number.
    fn sweeps(&self, step: &Tape<'_>, counter: NodeId, access: &Access) -> bool {
        let (&[axis], &[mut index]) = (&access.positions.indexed[..], &access.indices[..]) else {
            return false;
        };
        while let Op::Ensure(_) | Op::View { .. } = step.node(index).op {
            index = step.node(index).inputs[0];
        }
        index == counter
            && self.count() == Some(&access.shape[axis])
            && access.partial_axes() == [axis]
    }
}

/// Whether `next` is no more than `table` with a row written that no other step writes. If a table
/// starts as a constant, nothing asks which of its first elements count.
fn fills_rows(step: &Tape<'_>, counter: NodeId, table: NodeId, next: NodeId) -> bool {
    let source = |mut id: NodeId| {
        while let Op::Ensure(_) = step.node(id).op {
            id = step.node(id).inputs[0];
        }
        id
    };
    let node = step.node(source(next));
    matches!(&node.op, Op::Scatter { positions, combine: Combine::Replace }
        if source(node.inputs[0]) == table && moves_on(step, counter, positions, &node.inputs[2..]))
}

/// Has the `forms` of the values that are `carried` stand for those that a step `gives` too, and
/// tells whether any has grown.
fn grow(
    forms: &mut [Form],
    gives: &[Form],
    types: &[Type],
    carried: &dyn Fn(usize) -> bool,
    round: &mut usize,
) -> bool {
    let all = || (0..types.len()).filter(|&n| carried(n) && types[n].is_continuous());
    let joined = |n: usize, form: &Form| form.join(&gives[n], types[n].rank());
    if all().all(|n| joined(n, &forms[n]) == forms[n]) {
        return false;
    }
    *round += 1;
    for n in all() {
        let rank = types[n].rank();
        forms[n] = joined(n, &forms[n]);
        forms[n] = match *round / ROUNDS {
            0 => continue,
            1 => forms[n].join(&Form::FULL, rank),
            _ => forms[n].join(&Form::Dense([(); 2].map(|()| Some(vec![true; rank]))), rank),
        };
    }
    true
}

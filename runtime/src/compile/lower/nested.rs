//! Drafts the steps that run a body of their own: loops over pieces, and users' loops and branches.

use eingraph_ir::DType;
use smallvec::SmallVec;

use super::emit::Emitter;
use super::placement::Placement;
use super::{Boundary, lower, region};
use crate::array::Strides;
use crate::compile::term::{Control, Cut, Loop, Program, TermId};
use crate::exec::flow::Flow;
use crate::exec::schedule::{ControlStep, Repeat, Slot, Step, Window, Work};
use crate::exec::summary::Summary;

impl Emitter<'_> {
    pub(super) fn control(&mut self, id: TermId, control: &Control) {
        let term = &self.program[id];
        let inputs = (0..term.inputs.len()).map(|position| self.input(term, position));
        let inputs: Vec<&Placement> = inputs.collect();
        let feeds = inputs
            .iter()
            .map(|input| (input.strides.clone(), self.is_invariant(input.slot)));
        let boundary = Boundary {
            feeds: [(Strides::new(), false)].into_iter().chain(feeds).collect(),
            is_carried: true,
            ..Boundary::default()
        };
        let offsets = inputs.iter().map(|input| input.offset).collect();
        let mut slots: SmallVec<[Slot; 4]> = inputs.iter().map(|input| input.slot).collect();
        let lowered = |body: &Program| lower(body.clone(), &boundary, self.options);
        let bodies: Vec<_> = control.bodies.iter().map(lowered).collect();

        // A value whose feed is still read has not been given one buffer with its result.
        let (mut spares, mut doubled) = (vec![None; control.carried()], Vec::new());
        for body in &bodies {
            let mut is_read = vec![false; boundary.feeds.len()];
            for slot in body.steps.iter().flat_map(Step::slots) {
                if let Slot::Feed(feed) = slot {
                    is_read[feed] = true;
                }
            }
            let with_spare = |value: usize| {
                let spare = spares[value].get_or_insert_with(|| {
                    slots.push(self.temporary_for(&self.program[term.inputs[value]]));
                    slots.len() - 1
                });
                (value, *spare)
            };
            let values = (0..control.carried()).filter(|value| is_read[value + 1]);
            doubled.push(values.map(with_spare).collect());
        }
        let workspace = bodies.iter().map(|body| body.workspace).max();
        let workspace = self.temporary(DType::Bool, workspace.unwrap_or(0));
        // A `while` is known by what the user carries, and not by its test.
        let shown = usize::from(control.flow == Flow::While && control.carried() > 1);
        let summary = Summary::controlled(&self.program[term.inputs[shown]], control.flow, &bodies);
        let work = Work::Control(Box::new(ControlStep {
            flow: control.flow,
            is_distributed: control.is_distributed,
            offsets,
            bodies,
            doubled,
            refusals: control.refusals.clone(),
        }));
        self.schedule
            .steps
            .push(Step::new(work, slots, workspace, summary));
    }

    pub(super) fn repeat(&mut self, id: TermId, each: &Loop) -> Placement {
        let (program, term, mut outputs) = (self.program, &self.program[id], Vec::new());
        for (position, cut) in each.results().enumerate() {
            let result = match position {
                0 => id,
                _ => self.results[&(id, position)],
            };
            let output = self.settle(result);
            if cut.contains(&None) {
                let zeros = region::Body::zeros(&program[result]);
                (self.schedule.steps).push(zeros.store(&program[result], &output));
            }
            outputs.push(output);
        }
        let adds = each.results().any(|cut| cut.contains(&None));
        let inputs = (0..term.inputs.len()).map(|position| self.input(term, position));
        let inputs: Vec<&Placement> = inputs.collect();
        let boundary = Boundary {
            feeds: (inputs
                .iter()
                .map(|input| (input.strides.clone(), self.is_invariant(input.slot))))
            .collect(),
            destinations: outputs.iter().map(|own| own.strides.clone()).collect(),
            ..Boundary::default()
        };
        let bodies = each
            .bodies
            .iter()
            .map(|body| lower(body.clone(), &boundary, self.options));
        let window = |(placement, cut): (&Placement, &Cut)| Window {
            offset: placement.offset,
            steps: (cut.iter().zip(&each.axes))
                .map(|(own, axis)| {
                    own.map_or(0, |own| {
                        placement.strides[own].wrapping_mul(axis.chunk as isize)
                    })
                })
                .collect(),
        };
        let repeat = Repeat {
            axes: each.axes.clone(),
            windows: (inputs.iter().copied().zip(&each.inputs))
                .chain(outputs.iter().zip(each.results()))
                .map(window)
                .collect(),
            adds,
            pieces: each.pieces(),
            bodies: bodies.collect(),
        };
        let mut slots: SmallVec<[Slot; 4]> = inputs.iter().map(|input| input.slot).collect();
        let workspace = repeat.bodies.iter().map(|body| body.workspace).max();
        slots.push(self.temporary(DType::Bool, workspace.unwrap_or(0)));
        let summary = Summary::repeated(term, &repeat);
        let mut step = Step::new(
            Work::Loop(Box::new(repeat)),
            slots,
            outputs[0].slot,
            summary,
        );
        step.further_outputs = outputs[1..].iter().map(|own| own.slot).collect();
        self.schedule.steps.push(step);
        outputs.swap_remove(0)
    }
}

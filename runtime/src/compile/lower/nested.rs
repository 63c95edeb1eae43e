//! Drafts the steps that run a body of their own: loops over pieces, and users' loops.

use eingraph_ir::DType;
use smallvec::SmallVec;

use super::emit::Emitter;
use super::placement::Placement;
use super::{Boundary, Work, lower, region};
use crate::array::Strides;
use crate::compile::loops::{Cut, Iteration, Loop};
use crate::compile::term::TermId;
use crate::exec::display::Summary;
use crate::exec::schedule::{Repeat, Slot, Step, Steps, Window};

impl Emitter<'_> {
    pub(super) fn iterate(
        &mut self,
        id: TermId,
        Iteration {
            count,
            is_shared,
            body,
        }: &Iteration,
    ) {
        let (term, carried) = (&self.program[id], body.results.len());
        let inputs = (0..term.inputs.len()).map(|position| self.input(term, position));
        let inputs: Vec<&Placement> = inputs.collect();
        let feeds = inputs
            .iter()
            .map(|input| (input.strides.clone(), self.is_steady(input.slot)));
        let boundary = Boundary {
            feeds: [(Strides::new(), false)].into_iter().chain(feeds).collect(),
            is_carried: true,
            ..Boundary::default()
        };
        let offsets = inputs.iter().map(|input| input.offset).collect();
        let mut slots: SmallVec<[Slot; 4]> = inputs.iter().map(|input| input.slot).collect();
        let body = lower(body.clone(), &boundary, self.options);

        let mut is_read = vec![false; boundary.feeds.len()];
        for slot in body.steps.iter().flat_map(Step::slots) {
            if let Slot::Feed(feed) = slot {
                is_read[feed] = true;
            }
        }
        let doubled: Vec<usize> = (0..carried).filter(|value| is_read[value + 1]).collect();
        for &value in &doubled {
            let value = &self.program[term.inputs[value]];
            slots.push(self.temporary_for(value));
        }
        let workspace = self.temporary(DType::Bool, body.workspace);
        let summary = Summary::iterated(&self.program[term.inputs[0]], *count, &body);
        let steps = Steps {
            count: *count,
            is_shared: *is_shared,
            offsets,
            doubled,
            body,
        };
        self.schedule.steps.push(Step::new(
            Work::Iterate(Box::new(steps)),
            slots,
            workspace,
            summary,
        ));
    }

    pub(super) fn repeat(&mut self, id: TermId, each: &Loop) -> Placement {
        let (term, output) = (&self.program[id], self.output(id, None));
        let adds = each.result.contains(&None);
        if adds {
            self.schedule
                .steps
                .push(region::Body::zeros(term).store(term, &output));
        }
        let inputs = (0..term.inputs.len()).map(|position| self.input(term, position));
        let inputs: Vec<&Placement> = inputs.collect();
        let boundary = Boundary {
            feeds: (inputs
                .iter()
                .map(|input| (input.strides.clone(), self.is_steady(input.slot))))
            .collect(),
            destinations: vec![output.strides.clone()],
            ..Boundary::default()
        };
        let bodies = each
            .bodies
            .iter()
            .map(|body| lower(body.clone(), &boundary, self.options));
        let window = |(placement, cut): (&&Placement, &Cut)| Window {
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
            windows: (inputs
                .iter()
                .zip(&each.inputs)
                .chain([(&&output, &each.result)])
                .map(window))
            .collect(),
            adds,
            pieces: each.pieces(),
            bodies: bodies.collect(),
        };
        let mut slots: SmallVec<[Slot; 4]> = inputs.iter().map(|input| input.slot).collect();
        let workspace = repeat.bodies.iter().map(|body| body.workspace).max();
        slots.push(self.temporary(DType::Bool, workspace.unwrap_or(0)));
        let summary = Summary::repeated(term, &repeat);
        self.schedule.steps.push(Step::new(
            Work::Loop(Box::new(repeat)),
            slots,
            output.slot,
            summary,
        ));
        output
    }
}

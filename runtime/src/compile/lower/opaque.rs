//! Drafts the step of an opaque call, which writes all its results at once.

use eingraph_kernels::{Code, OpaqueSpec, Spec};

use super::emit::Emitter;
use super::placement::{Placement, strided};
use super::region;
use crate::compile::opaque::{Opaque, TensorType};
use crate::compile::term::{Term, TermId, size};
use crate::exec::schedule::{Slot, Step, Work};
use crate::exec::summary::Summary;

impl Emitter<'_> {
    /// Gives the place of the term's value, if it has one.
    pub(super) fn opaque(&mut self, id: TermId, opaque: &Opaque) -> Option<Placement> {
        let (program, term) = (self.program, &self.program[id]);
        if let Code::Extern(external) = &opaque.code {
            self.external(id, opaque, external);
            return None;
        }
        let input = |(position, &input): (usize, &TermId)| {
            let Term { dtype, shape, .. } = &program[input];
            strided(*dtype, shape, self.input(term, position))
        };
        let mut inputs: Vec<_> = term.inputs.iter().enumerate().map(input).collect();
        for (position, TensorType { dtype, shape }) in &opaque.empty {
            let nowhere = Placement::contiguous(self.temporary(*dtype, 0), shape);
            inputs.insert(*position, strided(*dtype, shape, &nowhere));
        }

        let value = opaque.results.is_empty().then(|| self.output(id, None));
        let mut outputs =
            Vec::from_iter(value.iter().map(|at| strided(term.dtype, &term.shape, at)));
        for (position, TensorType { dtype, shape }) in opaque.results.iter().enumerate() {
            let placement = match self.results.get(&(id, position)) {
                Some(&result) => self.settle(result),
                None => Placement::contiguous(self.temporary(*dtype, size(shape)), shape),
            };
            outputs.push(strided(*dtype, shape, &placement));
        }

        let (input_slots, inputs) = inputs.into_iter().unzip();
        let (mut slots, outputs): (Vec<Slot>, _) = outputs.into_iter().unzip();
        let code = opaque.code.clone();
        let work = Work::Draft(Spec::Opaque(Box::new(OpaqueSpec {
            code,
            inputs,
            outputs,
        })));
        let summary = Summary::opaque(program, term, opaque);
        let mut step = Step::new(work, input_slots, slots.remove(0), summary);
        step.further_outputs = slots;
        self.schedule.steps.push(step);
        value
    }

    /// The call has written one term for each result. Any other that stands for it is a copy.
    pub(super) fn result(&mut self, id: TermId, position: usize) -> Placement {
        let term = &self.program[id];
        let written = self.results[&(term.inputs[0], position)];
        let (from, to) = (self.settle(written), self.settle(id));
        if written != id {
            (self.schedule.steps).push(region::Body::copy(term, &from).store(term, &to));
        }
        to
    }
}

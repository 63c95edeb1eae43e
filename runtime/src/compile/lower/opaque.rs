//! Drafts the step of an opaque call, which writes all its results at once. Unless its kernel takes
//! any strides, a tensor that is not in C order goes through a copy.

use eingraph_ir::DType;
use eingraph_kernels::{Code, OpaqueSpec, Spec};
use smallvec::SmallVec;

use super::emit::Emitter;
use super::placement::{Placement, strided};
use super::region;
use crate::compile::opaque::{Opaque, TensorType};
use crate::compile::term::{Term, TermId, size};
use crate::exec::schedule::{Entry, External, Slot, Step, Work};
use crate::exec::summary::Summary;

impl Emitter<'_> {
    /// Gives the place of the term's value, if it has one.
    pub(super) fn opaque(&mut self, id: TermId, opaque: &Opaque) -> Option<Placement> {
        let (program, term) = (self.program, &self.program[id]);
        let mut inputs = Vec::new();
        for (position, &input) in term.inputs.iter().enumerate() {
            let (input, given) = (&program[input], self.input(term, position).clone());
            let staged = self.staged(opaque, input, &given);
            if let Some(staged) = &staged {
                (self.schedule.steps).push(region::Body::copy(input, &given).store(input, staged));
            }
            inputs.push(strided(input.dtype, &input.shape, &staged.unwrap_or(given)));
        }
        for (position, TensorType { dtype, shape }) in &opaque.empty {
            let nowhere = Placement::contiguous(self.temporary(*dtype, 0), shape);
            inputs.insert(*position, strided(*dtype, shape, &nowhere));
        }

        let (mut outputs, mut copies) = (Vec::new(), Vec::new());
        let has_value = opaque.results.is_empty();
        for position in 0..opaque.results.len().max(1) {
            let read = self.results.get(&(id, position)).copied();
            let Some(result) = read.or(has_value.then_some(id)) else {
                let TensorType { dtype, shape } = &opaque.results[position];
                let unread = Placement::contiguous(self.temporary(*dtype, size(shape)), shape);
                outputs.push(strided(*dtype, shape, &unread));
                continue;
            };
            let (wanted, result) = (self.settle(result), &program[result]);
            let staged = self.staged(opaque, result, &wanted);
            if let Some(staged) = &staged {
                copies.push(region::Body::copy(result, staged).store(result, &wanted));
            }
            outputs.push(strided(
                result.dtype,
                &result.shape,
                &staged.unwrap_or(wanted),
            ));
        }

        let (mut slots, inputs): (SmallVec<[Slot; 4]>, _) = inputs.into_iter().unzip();
        let (mut written, outputs): (Vec<Slot>, _) = outputs.into_iter().unzip();
        let code = opaque.code.clone();
        let spec = OpaqueSpec {
            code,
            inputs,
            outputs,
        };
        let mut summary = Summary::opaque(program, term, opaque);
        let work = match &opaque.code {
            Code::Routine(_) => Work::Draft(Spec::Opaque(Box::new(spec))),
            Code::Extern(external) => {
                let entry = Entry::of(external);
                if let Entry::Function(function) = &entry {
                    slots.push(self.temporary(DType::Bool, function.0.workspace));
                    summary.flops = function.0.flops();
                    summary.cost = function.0.cost();
                }
                Work::Extern(Box::new(External { entry, spec }))
            }
        };
        let mut step = Step::new(work, slots, written.remove(0), summary);
        step.further_outputs = written;
        self.schedule.steps.push(step);
        self.schedule.steps.append(&mut copies);
        has_value.then(|| self.settle(id))
    }

    /// A temporary in C order, if the call cannot use `term` where it lies.
    fn staged(&mut self, opaque: &Opaque, term: &Term, at: &Placement) -> Option<Placement> {
        (!opaque.takes_strides() && !at.is_in_c_order(&term.shape))
            .then(|| Placement::contiguous(self.temporary_for(term), &term.shape))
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

//! Drafts the call of a user's kernel, or of a function that is not inlined. Both take and give
//! arrays in C order, so any other goes through a copy.

use eingraph_ir::{DType, Extern};
use smallvec::SmallVec;

use super::emit::Emitter;
use super::placement::{Placement, strided};
use super::region;
use crate::compile::opaque::{Opaque, TensorType};
use crate::compile::term::{Term, TermId, size};
use crate::exec::schedule::{Entry, External, Slot, Step, Work};
use crate::exec::summary::Summary;

impl Emitter<'_> {
    pub(super) fn external(&mut self, id: TermId, opaque: &Opaque, external: &Extern) {
        let (program, term) = (self.program, &self.program[id]);
        let mut inputs = Vec::new();
        for (position, &input) in term.inputs.iter().enumerate() {
            let (input, given) = (&program[input], self.input(term, position).clone());
            let (dense, is_copy) = self.in_c_order(input, &given);
            let copy = is_copy.then(|| region::Body::copy(input, &given).store(input, &dense));
            self.schedule.steps.extend(copy);
            inputs.push(strided(input.dtype, &input.shape, &dense));
        }
        for (position, TensorType { dtype, shape }) in &opaque.empty {
            let nowhere = Placement::contiguous(self.temporary(*dtype, 0), shape);
            inputs.insert(*position, strided(*dtype, shape, &nowhere));
        }

        let (mut outputs, mut copies) = (Vec::new(), Vec::new());
        for (position, TensorType { dtype, shape }) in opaque.results.iter().enumerate() {
            let Some(&result) = self.results.get(&(id, position)) else {
                let unread = Placement::contiguous(self.temporary(*dtype, size(shape)), shape);
                outputs.push(strided(*dtype, shape, &unread));
                continue;
            };
            let (wanted, result) = (self.settle(result), &program[result]);
            let (dense, is_copy) = self.in_c_order(result, &wanted);
            copies
                .extend(is_copy.then(|| region::Body::copy(result, &dense).store(result, &wanted)));
            outputs.push(strided(*dtype, shape, &dense));
        }

        let (mut slots, inputs): (SmallVec<[Slot; 4]>, _) = inputs.into_iter().unzip();
        let (mut written, outputs): (Vec<Slot>, _) = outputs.into_iter().unzip();
        let (entry, mut summary) = (Entry::of(external), Summary::opaque(program, term, opaque));
        if let Entry::Function(function) = &entry {
            slots.push(self.temporary(DType::Bool, function.0.workspace));
            summary.flops = function.0.flops();
            summary.cost = function.0.cost();
        }
        let work = Work::Extern(Box::new(External {
            entry,
            inputs,
            outputs,
        }));
        let mut step = Step::new(work, slots, written.remove(0), summary);
        step.further_outputs = written;
        self.schedule.steps.push(step);
        self.schedule.steps.extend(copies);
    }

    /// `placement` if it is in C order, or else a new temporary, and whether it is that.
    fn in_c_order(&mut self, term: &Term, placement: &Placement) -> (Placement, bool) {
        match placement.is_in_c_order(&term.shape) {
            true => (placement.clone(), false),
            false => (
                Placement::contiguous(self.temporary_for(term), &term.shape),
                true,
            ),
        }
    }
}

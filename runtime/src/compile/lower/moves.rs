//! Drafts an upload or a download.

use smallvec::smallvec;

use super::emit::Emitter;
use super::placement::Placement;
use super::region;
use crate::compile::term::{Term, TermId};
use crate::exec::schedule::{Move, Step, Work};
use crate::exec::summary::Summary;
use crate::place::Device;

impl Emitter<'_> {
    /// Only dense elements move, so either device may have to rearrange them.
    pub(super) fn move_across(&mut self, id: TermId) -> Placement {
        let (term, result) = (&self.program[id], self.output(id, None));
        let (source, input) = (&self.program[term.inputs[0]], self.input(term, 0).clone());
        let from = self.dense_like(source, &input);
        if from.slot != input.slot {
            (self.schedule.steps).push(region::Body::copy(source, &input).store(source, &from));
        }
        let to = self.dense_like(term, &result);
        let work = Work::Move(Move {
            len: term.size(),
            from: from.offset,
            to: to.offset,
            destination: term.site.device,
        });
        let name = if term.site.device == Device::Gpu {
            "upload"
        } else {
            "download"
        };
        let mut summary = Summary::fused(term, vec![name], term.size() as f64);
        summary.device = Device::Gpu;
        (self.schedule.steps).push(Step::new(work, smallvec![from.slot], to.slot, summary));
        if to.slot != result.slot {
            (self.schedule.steps).push(region::Body::copy(term, &to).store(term, &result));
        }
        result
    }

    /// The placement itself if it is in C order, and otherwise a temporary that is.
    fn dense_like(&mut self, term: &Term, placement: &Placement) -> Placement {
        let flat = placement.reshape(&term.shape, &[term.size()]);
        match flat.is_some_and(|flat| term.size() == 1 || flat.strides[0] == 1) {
            true => placement.clone(),
            false => Placement::contiguous(self.temporary_for(term), &term.shape),
        }
    }
}

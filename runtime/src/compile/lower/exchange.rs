//! Drafts the steps of an exchange, which sends from and receives into strided memory.

use eingraph_ir::DType;
use smallvec::SmallVec;

use super::emit::Emitter;
use super::placement::Placement;
use super::region;
use crate::array::contiguous_strides;
use crate::compile::block::Block;
use crate::compile::exchange::Exchange;
use crate::compile::term::{Term, TermId, size};
use crate::exec::exchange::{Message, Messages, Pattern};
use crate::exec::schedule::{Step, Work};
use crate::exec::summary::Summary;

/// A message with fewer elements is quick to pack whatever its strides.
const MIN_COPIED: usize = 1 << 12;

impl Emitter<'_> {
    pub(super) fn exchange(&mut self, id: TermId, exchange: &Exchange) -> Placement {
        let (term, result) = (&self.program[id], self.output(id, None));
        let is_dense = result.strides == contiguous_strides(&term.shape);
        let output = match exchange.pattern == Pattern::Sum && !is_dense {
            true => self.dense(term.dtype, &term.shape),
            false => result.clone(),
        };
        let (mut inputs, mut sends) = (SmallVec::new(), Vec::new());
        if let Some((from, to)) = &exchange.own {
            let input = self.input(term, 0).clone();
            if input.slot != output.slot {
                self.copy(term, (&input, from), (&output, to));
            }
        }
        let blocks = exchange.sends.iter().map(|(_, block)| block.clone());
        if let Some(hull) = blocks.reduce(|a, b| a.hull(&b)) {
            let (shape, mut input) = (hull.shape(), self.input(term, 0).clone());
            let (mut corner, innermost) = (None, shape.iter().rposition(|&extent| extent > 1));
            // MPI moves the elements of a transposed array one at a time, and a kernel is quicker.
            let is_scattered = innermost.is_some_and(|axis| input.strides[axis] != 1);
            if is_scattered && size(&shape) >= MIN_COPIED && self.options.memory_limit.is_none() {
                let dense = self.dense(term.dtype, &shape);
                self.copy(term, (&input, &hull), (&dense, &Block::whole(&shape)));
                input = dense;
                corner = Some(&hull);
            }
            for (peer, block) in &exchange.sends {
                let block = corner.map_or_else(|| block.clone(), |corner| block.within(corner));
                sends.push(Message::new(*peer, &block, input.offset, &input.strides));
            }
            inputs.push(input.slot);
        }
        let receive = |(peer, block): &(usize, Block)| {
            Message::new(*peer, block, output.offset, &output.strides)
        };
        let messages = Messages {
            pattern: exchange.pattern,
            sends,
            receives: exchange.receives.iter().map(receive).collect(),
        };
        let (work, summary) = (
            Work::Exchange(Box::new(messages)),
            Summary::exchanged(self.program, term, exchange),
        );
        (self.schedule.steps).push(Step::new(work, inputs, output.slot, summary));
        if output.slot != result.slot {
            let whole = Block::whole(&term.shape);
            self.copy(term, (&output, &whole), (&result, &whole));
        }
        result
    }

    fn dense(&mut self, dtype: DType, shape: &[usize]) -> Placement {
        Placement::contiguous(self.temporary(dtype, size(shape)), shape)
    }

    /// The two blocks have one shape, but that the second may have a further first axis of 1.
    fn copy(&mut self, term: &Term, from: (&Placement, &Block), to: (&Placement, &Block)) {
        let (shape, rank) = (to.1.shape(), to.1.0.len());
        let mut source = from.0.view(&from.1.map(), from.1.0.len());
        if source.strides.len() < rank {
            source.strides.insert(0, 0);
        }
        let part = Term {
            shape,
            ..term.clone()
        };
        let step = region::Body::copy(&part, &source).store(&part, &to.0.view(&to.1.map(), rank));
        self.schedule.steps.push(step);
    }
}

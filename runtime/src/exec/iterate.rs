//! Runs a user's loop: each step is a run of its body on the results of the step before.

#![allow(unsafe_code)]

use eingraph_ir::DType;
use smallvec::SmallVec;

use super::context::Context;
use super::frame::{Feeds, Frame, Operand, check};
use super::gpu::Buffers;
use super::schedule::{Step, Steps};
use crate::array::Memory;
use crate::error::Result;
use crate::place::Device;

/// The most reports of progress in a loop, which is plenty for a bar.
const MAX_REPORTS: usize = 1024;

/// After a failure, workers that share a loop go through at most this many more steps.
const STEPS_PER_AGREEMENT: usize = 256;

impl Frame<'_> {
    #[inline(never)]
    pub(super) fn iterate(&self, step: &Step, steps: &Steps, context: &Context<'_>) -> Result<()> {
        let Steps {
            count,
            is_shared,
            offsets,
            doubled,
            body,
        } = steps;
        let mut number = 0_i64;
        let counter = &raw mut number;
        let mut feeds: SmallVec<[Operand<'_>; 16]> = SmallVec::new();
        feeds.push(Operand {
            memory: Memory::dense(counter.cast(), DType::I64, 1),
            packs: None,
        });
        for (&slot, &offset) in step.inputs.iter().zip(offsets) {
            feeds.push(self.operand(slot).shifted(offset));
        }
        let carried = feeds[1..=body.results.len()].iter();
        let mut results: SmallVec<[Operand<'_>; 16]> = carried.copied().collect();
        for (&value, &spare) in doubled.iter().zip(&step.inputs[offsets.len()..]) {
            results[value] = self.operand(spare);
        }

        let (workspace, stride) = (
            self.operand(step.output).memory.origin,
            count.div_ceil(MAX_REPORTS),
        );
        let inner = Context {
            observer: None,
            ..*context
        };
        let mut buffers = Buffers::default();
        context.tolerate(context.buffers(body).map(|found| buffers = found))?;
        for number in 0..*count {
            // SAFETY: the counter is a local that only kernels read, and none is running.
            unsafe { counter.write(number as i64) };
            let frame = Frame {
                schedule: body,
                feeds: Feeds::Windows(&feeds),
                results: &results,
                workspace,
                buffers: &buffers.all,
            };
            match context.link.filter(|_| *is_shared) {
                None => frame.run(&inner)?,
                Some(link) => {
                    frame.run_in_concert(link, &inner)?;
                    if (number + 1) % STEPS_PER_AGREEMENT == 0 {
                        link.agree()?;
                    }
                }
            }
            for &value in doubled {
                std::mem::swap(&mut feeds[value + 1], &mut results[value]);
            }
            if let Some(observer) = context.observer.filter(|_| (number + 1) % stride == 0) {
                observer.advanced(&step.summary, stride as f64 / *count as f64);
            }
        }
        for &value in doubled.iter().filter(|_| count % 2 == 1) {
            let (spare, home) = (feeds[value + 1], results[value]);
            if let Some(run) = context.gpu {
                let temporary = step.inputs
                    [offsets.len() + doubled.partition_point(|&other| other < value)]
                .temporary();
                if temporary
                    .is_some_and(|spare| self.schedule.temporaries[spare].device == Device::Gpu)
                {
                    context
                        .tolerate(check(context.threads).and_then(|()| run.copy(spare, home)))?;
                    continue;
                }
                context.tolerate(run.settle())?;
            }
            let (spare, home) = (spare.memory, home.memory);
            // SAFETY: the two buffers are dense, separate and of one type, and the last step has
            // filled the spare.
            unsafe {
                home.origin.copy_from_nonoverlapping(
                    spare.origin,
                    spare.reach.end as usize * spare.dtype.size(),
                )
            };
        }
        Ok(())
    }
}

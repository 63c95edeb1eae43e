//! Runs a user's loop or branch. Each step is a run of a body on the results of the step before,
//! and a branch takes one step.

#![allow(unsafe_code)]

use eingraph_ir::DType;
use smallvec::SmallVec;

use super::context::Context;
use super::flow::Flow;
use super::frame::{Feeds, Frame, check};
use super::operand::Operand;
use super::queue::Buffers;
use super::schedule::{ControlStep, Slot, Step};
use crate::array::Memory;
use crate::error::{Error, Result};
use crate::place::Device;

/// The most reports of progress in a loop, which is plenty for a bar.
const MAX_REPORTS: usize = 1024;

/// After a failure, workers that share a loop go through at most this many more steps.
const STEPS_PER_AGREEMENT: usize = 256;

impl Frame<'_> {
    #[inline(never)]
    pub(super) fn control(
        &self,
        step: &Step,
        control: &ControlStep,
        context: &Context<'_>,
    ) -> Result<()> {
        let mut number = 0_i64;
        let counter = &raw mut number;
        let mut feeds: SmallVec<[Operand<'_>; 16]> = SmallVec::new();
        feeds.push(Operand {
            memory: Memory::dense(counter.cast(), DType::I64, 1),
            packs: None,
        });
        for (&slot, &offset) in step.inputs.iter().zip(&control.offsets) {
            feeds.push(self.operand(slot).shifted(offset));
        }
        let side = match control.flow {
            Flow::Branch => usize::from(!control.is_true(&feeds, context)?),
            Flow::Count(_) | Flow::While => 0,
        };
        let (body, doubled) = (&control.bodies[side], &control.doubled[side]);
        let carried = feeds[1..=control.carried()].iter();
        let mut results: SmallVec<[Operand<'_>; 16]> = carried.copied().collect();
        for &(value, spare) in doubled {
            results[value] = self.operand(step.inputs[spare]);
        }

        let workspace = self.operand(step.output).memory.origin;
        let inner = Context {
            observer: None,
            ..*context
        };
        let mut buffers = Buffers::default();
        context.tolerate(context.buffers(body).map(|found| buffers = found))?;
        let mut steps = 0_usize;
        while match control.flow {
            Flow::Count(count) => steps < count,
            Flow::While => control.is_true(&feeds, context)?,
            Flow::Branch => steps == 0,
        } {
            if let Some(refusal) = &control.refusals[side] {
                return context.tolerate(Err(Error::invalid(&**refusal)));
            }
            // SAFETY: the counter is a local that only kernels read, and none is running.
            unsafe { counter.write(steps as i64) };
            let frame = Frame {
                schedule: body,
                feeds: Feeds::Windows(&feeds),
                results: &results,
                workspace,
                buffers: &buffers.all,
            };
            steps += 1;
            match context.link.filter(|_| control.is_distributed) {
                None => frame.run(&inner)?,
                Some(link) => {
                    frame.run_in_lockstep(link, &inner)?;
                    if steps.is_multiple_of(STEPS_PER_AGREEMENT) {
                        link.agree()?;
                    }
                }
            }
            for &(value, _) in doubled {
                std::mem::swap(&mut feeds[value + 1], &mut results[value]);
            }
            if let (Some(observer), Flow::Count(count)) = (context.observer, control.flow) {
                let stride = count.div_ceil(MAX_REPORTS);
                if steps.is_multiple_of(stride) {
                    observer.advanced(&step.summary, stride as f64 / count as f64);
                }
            }
        }
        if let (Some(observer), Flow::While | Flow::Branch) = (context.observer, control.flow) {
            observer.advanced(&step.summary, 1.0);
        }
        for &(value, spare) in doubled.iter().filter(|_| steps % 2 == 1) {
            self.copy_home(
                step.inputs[spare],
                feeds[value + 1],
                results[value],
                context,
            )?;
        }
        Ok(())
    }

    /// Copies a carried value from the `spare` that the last step has filled, which is in `slot`.
    fn copy_home(
        &self,
        slot: Slot,
        spare: Operand<'_>,
        home: Operand<'_>,
        context: &Context<'_>,
    ) -> Result<()> {
        if let Some(run) = context.gpu {
            let temporary = slot.temporary().map(|own| self.schedule.temporaries[own]);
            if temporary.is_some_and(|own| own.device == Device::Gpu) {
                return context
                    .tolerate(check(context.threads).and_then(|()| run.copy(spare, home)));
            }
            context.tolerate(run.settle())?;
        }
        let (spare, home) = (spare.memory, home.memory);
        let bytes = spare.reach.end as usize * spare.dtype.size();
        // SAFETY: the two buffers are dense, separate and of one type.
        unsafe { home.origin.copy_from_nonoverlapping(spare.origin, bytes) };
        Ok(())
    }
}

impl ControlStep {
    /// The value of its test. Where workers share it, those that lack the test hold `false`.
    fn is_true(&self, feeds: &[Operand<'_>], context: &Context<'_>) -> Result<bool> {
        let position = self.flow.test(self.carried()).expect("the flow has a test");
        let settled = context.gpu.map_or(Ok(()), |run| run.settle());
        let test = settled.and_then(|()| check(context.threads)).map(|()| {
            // SAFETY: the test is a `bool` in the host's memory, and no step that was to write it
            // has failed or been stopped.
            unsafe { feeds[position + 1].memory.origin.read() != 0 }
        });
        match context.link.filter(|_| self.is_distributed) {
            None => test,
            Some(link) => link.any(test.unwrap_or_else(|error| {
                link.fail(error);
                false
            })),
        }
    }
}

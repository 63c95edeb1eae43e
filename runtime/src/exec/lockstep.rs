//! Runs one worker's piece in step with the others'.

#![allow(unsafe_code)]

use super::context::Context;
use super::exchange::{Link, Messages};
use super::frame::{Frame, check};
use super::schedule::{Step, Work};
use crate::error::Result;

impl Frame<'_> {
    /// A failure of this worker's goes to the link, and it then takes only the steps that others
    /// take too. An error from here means that all workers have given up.
    pub(super) fn run_in_lockstep(&self, link: &dyn Link, context: &Context<'_>) -> Result<()> {
        let (steps, mut next) = (&self.schedule.steps, 0);
        let alone = |steps| {
            self.run_range(steps, context)
                .unwrap_or_else(|error| link.fail(error))
        };
        for (position, step) in steps
            .iter()
            .enumerate()
            .filter(|(_, step)| is_distributed(step))
        {
            alone(next..position);
            self.observed_step(step, context)?;
            next = position + 1;
        }
        alone(next..steps.len());
        Ok(())
    }

    #[inline(never)]
    pub(super) fn exchange(
        &self,
        step: &Step,
        messages: &Messages,
        context: &Context<'_>,
    ) -> Result<()> {
        let link = context.link.expect("a piece with exchanges runs on a link");
        check(context.threads).unwrap_or_else(|error| link.fail(error));
        let output = self.operand(step.output).memory;
        let input = step
            .inputs
            .first()
            .map_or(output, |&slot| self.operand(slot).memory);
        // SAFETY: the messages were derived from these buffers' layouts. Earlier steps have written
        // the input unless one failed or was stopped, which the link has been told.
        unsafe { link.exchange(messages, input, output) }
    }
}

fn is_distributed(step: &Step) -> bool {
    match &step.work {
        Work::Exchange(_) => true,
        Work::Control(control) => control.is_distributed,
        _ => false,
    }
}

//! Runs a loop: each piece is a run of a body on windows into the loop's operands.

use eingraph_kernels::{Threads, with_scratch};
use smallvec::SmallVec;

use super::context::Context;
use super::frame::{Feeds, Frame};
use super::operand::Operand;
use super::schedule::{Repeat, Step, Window};
use super::tasks::try_for_each;
use crate::error::Result;

/// The largest workspace that each thread may hold for its own piece, beside its packing buffers.
const MAX_SCRATCH: usize = 4 << 20;

impl Frame<'_> {
    pub(super) fn repeat(&self, step: &Step, repeat: &Repeat, context: &Context<'_>) -> Result<()> {
        let pieces = repeat.pieces.len();
        let workspace = self.operand(step.inputs[step.inputs.len() - 1]).memory;
        let bytes = workspace.reach.end as usize;
        let piece = |piece: usize, workspace: *mut u8, threads: &Threads| {
            let inner = Context {
                threads,
                observer: None,
                ..*context
            };
            self.piece(step, repeat, repeat.pieces.start + piece, workspace, &inner)?;
            if let Some(observer) = context.observer {
                observer.advanced(&step.summary, 1.0 / pieces as f64);
            }
            Ok(())
        };

        // Each thread takes whole pieces if those divide evenly. Otherwise the kernels of each
        // piece share the threads. The bits are the same either way.
        let threads = context.threads.count();
        let is_even = pieces >= 4 * threads || pieces.is_multiple_of(threads);
        if repeat.adds || context.gpu.is_some() || threads == 1 || !is_even || bytes > MAX_SCRATCH {
            return (0..pieces)
                .try_for_each(|number| piece(number, workspace.origin, context.threads));
        }
        let alone = context.threads.alone();
        try_for_each(context.threads, pieces, |number| {
            with_scratch(bytes, |workspace| piece(number, workspace, &alone))
        })
    }

    fn piece(
        &self,
        step: &Step,
        repeat: &Repeat,
        mut number: usize,
        workspace: *mut u8,
        context: &Context<'_>,
    ) -> Result<()> {
        let mut shifts: SmallVec<[isize; 32]> =
            repeat.windows.iter().map(|window| window.offset).collect();
        let mut body = 0;
        for (position, axis) in repeat.axes.iter().enumerate().rev() {
            let (pieces, index) = (axis.pieces(), number % axis.pieces());
            number /= pieces;
            for (shift, Window { steps, .. }) in shifts.iter_mut().zip(&repeat.windows) {
                *shift += index as isize * steps[position];
            }
            if axis.is_ragged() {
                body = 2 * body + usize::from(index + 1 == pieces);
            }
        }
        let feeds = &step.inputs[..step.inputs.len() - 1];
        let slots = feeds.iter().copied().chain(step.outputs());
        let window = |(slot, shift): (_, isize)| self.operand(slot).shifted(shift);
        let windows: SmallVec<[Operand<'_>; 16]> = slots.zip(shifts).map(window).collect();
        let (windows, results) = windows.split_at(feeds.len());
        let buffers = context.buffers(&repeat.bodies[body])?;
        let frame = Frame {
            schedule: &repeat.bodies[body],
            feeds: Feeds::Windows(windows),
            results,
            workspace,
            buffers: &buffers.all,
        };
        frame.run(context)
    }
}

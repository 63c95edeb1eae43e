//! Runs a schedule: finds memory for it, and calls its kernels in order.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::PoisonError;
use std::time::Instant;

use eingraph_kernels::{Indexed, Input, OpaqueKernel, Threads};
use smallvec::SmallVec;

use super::context::Context;
use super::kernel::Kernel;
use super::operand::Operand;
use super::schedule::{Schedule, Slot, Step, Temporary, Work};
use super::tasks::try_for_each;
use crate::array::{ArrayIn, ArrayOut, Memory, Packs, Results};
use crate::error::{Error, Result};
use crate::place::Device;

impl Schedule {
    /// Writes the last results to `destinations`, and allocates the others. If the threads are
    /// stopped, the error is [`Error::Cancelled`].
    ///
    /// # Safety
    ///
    /// The schedule must have been made for the layouts of `feeds` and `destinations`.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        feeds: &[ArrayIn<'_>],
        destinations: &mut [ArrayOut<'_>],
        context: &Context<'_>,
    ) -> Result<Results> {
        let mut results = Results::default();
        // SAFETY: the caller's promise, and an error drops the results.
        unsafe { self.fill(feeds, &mut results, destinations, context) }?;
        Ok(results)
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run). After an error, no array may be taken from `results`.
    unsafe fn fill(
        &self,
        feeds: &[ArrayIn<'_>],
        results: &mut Results,
        destinations: &mut [ArrayOut<'_>],
        context: &Context<'_>,
    ) -> Result<()> {
        let mut outputs: SmallVec<[Operand<'_>; 32]> = SmallVec::new();
        for (dtype, shape) in &self.results[..self.results.len() - destinations.len()] {
            // SAFETY: planning checked the size and routed a step to each element.
            let memory = unsafe { results.push_uninit(*dtype, shape) }?;
            outputs.push(Operand {
                memory,
                packs: None,
            });
        }
        for destination in destinations {
            let (memory, packs) = (
                destination.memory(),
                destination.on_gpu.map(|packs| (packs, 0)),
            );
            outputs.push(Operand { memory, packs });
        }
        context
            .workspaces
            .lend(self.workspace, self.peak_bytes, |workspace| {
                let frame = Frame {
                    schedule: self,
                    feeds: Feeds::Arrays(feeds),
                    results: &outputs,
                    workspace,
                    buffers: &[],
                };
                match (self.gpu, context.link) {
                    (None, None) => frame.run(context),
                    #[cfg(feature = "gpu")]
                    (Some(gpu), _) => frame.start_on(gpu, context),
                    (None, Some(_)) => frame.start(context),
                }
            })
    }
}

/// The buffers of one run, or of one piece of a loop. They have the planned layouts.
pub(super) struct Frame<'a> {
    pub(super) schedule: &'a Schedule,
    pub(super) feeds: Feeds<'a>,
    pub(super) results: &'a [Operand<'a>],
    pub(super) workspace: *mut u8,
    /// Those of the temporaries on the GPU.
    pub(super) buffers: &'a [Packs],
}

// SAFETY: threads share a frame only for the lanes of a stage and the pieces of a loop, none of
// which writes elements that another uses.
unsafe impl Sync for Frame<'_> {}

#[derive(Clone, Copy)]
pub(super) enum Feeds<'a> {
    Arrays(&'a [ArrayIn<'a>]),
    Windows(&'a [Operand<'a>]),
}

impl Frame<'_> {
    /// Runs the outermost frame of a plan that has a GPU or other workers.
    #[inline(never)]
    pub(super) fn start(&self, context: &Context<'_>) -> Result<()> {
        let buffers = context.buffers(self.schedule)?;
        let frame = Frame {
            buffers: &buffers.all,
            ..*self
        };
        match context.link {
            None => frame.run(context),
            // No worker starts unless all have their memory.
            Some(link) => (link.agree()).and_then(|()| frame.run_in_lockstep(link, context)),
        }?;
        // The buffers are in use until the GPU is done.
        context.gpu.map_or(Ok(()), |queue| {
            queue.finish().and_then(|()| check(context.threads))
        })
    }

    #[inline]
    pub(super) fn run(&self, context: &Context<'_>) -> Result<()> {
        self.run_range(0..self.schedule.steps.len(), context)
    }

    /// The range must not end in the middle of a stage.
    #[inline]
    pub(super) fn run_range(&self, steps: Range<usize>, context: &Context<'_>) -> Result<()> {
        check(context.threads)?;
        let (stages, mut next) = (self.schedule.stages.iter(), steps.start);
        for lanes in stages.filter(|lanes| steps.contains(&lanes[0].start)) {
            self.steps(next..lanes[0].start, context)?;
            // With threads to spare, the kernels in each lane may still split their work.
            let alone = context.threads.alone();
            let spare = context.threads.count() >= 2 * lanes.len();
            let each = Context {
                threads: if spare { context.threads } else { &alone },
                ..*context
            };
            try_for_each(context.threads, lanes.len(), |lane| {
                self.steps(lanes[lane].clone(), &each)
            })?;
            check(context.threads)?;
            next = lanes[lanes.len() - 1].end;
        }
        self.steps(next..steps.end, context)
    }

    #[inline]
    fn steps(&self, steps: Range<usize>, context: &Context<'_>) -> Result<()> {
        for step in &self.schedule.steps[steps] {
            match (context.observer, context.gpu) {
                (None, None) => self.step(step, context),
                _ => self.observed_step(step, context),
            }?;
            // A kernel that was stopped has left its output unfinished.
            check(context.threads)?;
        }
        Ok(())
    }

    /// A step with all that an observer or a GPU adds to it.
    #[inline(never)]
    pub(super) fn observed_step(&self, step: &Step, context: &Context<'_>) -> Result<()> {
        let watched = context.observer.map(|observer| (observer, Instant::now()));
        if let Some(run) = context.gpu.filter(|_| step.summary.device == Device::Cpu) {
            context.tolerate(run.settle())?;
            if !matches!(step.work, Work::Exchange(_) | Work::Control(_)) {
                check(context.threads)?;
            }
        }
        self.step(step, context)?;
        if let (Some(_), Some(run)) = (watched, context.gpu) {
            context.tolerate(run.finish())?;
        }
        if let Some((observer, started)) = watched.filter(|_| !context.threads.stopped()) {
            observer.finished(&step.summary, started);
            if !matches!(step.work, Work::Loop(_) | Work::Control(_)) {
                observer.advanced(&step.summary, 1.0);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn step(&self, step: &Step, context: &Context<'_>) -> Result<()> {
        match &step.work {
            Work::Kernel(kernel) => self.kernel(step, kernel, context),
            Work::Extern(external) => self.external(step, external, context),
            Work::Loop(repeat) => self.repeat(step, repeat, context),
            Work::Control(control) => self.control(step, control, context),
            Work::Exchange(messages) => self.exchange(step, messages, context),
            Work::Move(work) => {
                let queue = context.gpu.expect("a plan with a GPU runs with one");
                queue.transfer(
                    self.operand(step.inputs[0]),
                    self.operand(step.output),
                    work,
                )
            }
            Work::Draft(_) => unreachable!("a schedule is built before it runs"),
        }
    }

    #[inline(always)]
    fn kernel(&self, step: &Step, kernel: &Kernel, context: &Context<'_>) -> Result<()> {
        let threads = context.threads;
        // SAFETY: the kernel's strides were derived from the buffer's layout, through views whose
        // bounds were checked. It is a feed or a constant, or earlier steps wrote those elements.
        let input = |position: usize| unsafe { self.operand(step.inputs[position]).memory.input() };
        // SAFETY: a step's output is a temporary or a result that is none of its inputs, and the
        // arena gives separate bytes to temporaries that are alive at the same time.
        let output = || unsafe { self.operand(step.output).memory.output() };
        match kernel {
            Kernel::Product(product) => {
                let (mut kernel, mut operands) = (&product.plain, [input(0), input(1)]);
                let packed = product.packed.as_ref().and_then(|(kernel, side)| {
                    let Operand { memory, packs } = self.operand(step.inputs[*side]);
                    let (packs, shift) = packs.expect("only constants and variables are packed");
                    // SAFETY: as for `input`, and an array has packs only while its values stay.
                    let packed =
                        unsafe { packs.get(kernel, memory, shift, context.budget, threads) }?;
                    Some((kernel, *side, memory.dtype, packed))
                });
                if let Some((reader, side, dtype, packed)) = &packed {
                    // Another plan may have made the copy, so the kernel checks its true length.
                    let len = packed.buffer.bytes() / dtype.size();
                    let memory = Memory::dense(packed.buffer.as_ptr(), *dtype, len);
                    // SAFETY: the buffer is held until the end of this block, and is never written again.
                    (kernel, operands[*side]) = (reader, unsafe { memory.input() });
                }
                kernel.run(operands[0], operands[1], output(), threads);
            }
            Kernel::Region(kernel) => {
                let mut inputs: SmallVec<[Input<'_>; 32]> = SmallVec::new();
                (0..step.inputs.len()).for_each(|position| inputs.push(input(position)));
                let outcome = if step.further_outputs.is_empty() {
                    kernel.run(&inputs, &mut [output()], threads)
                } else {
                    // SAFETY: as for `output`, and the outputs are different buffers.
                    let each = |slot| unsafe { self.operand(slot).memory.output() };
                    let mut outputs: SmallVec<[_; 4]> = step.outputs().map(each).collect();
                    kernel.run(&inputs, &mut outputs, threads)
                };
                outcome.map_err(|fault| step.faults.arithmetic(fault))?;
            }
            Kernel::Indexed(kernel) => self.indexed(step, kernel, context)?,
            Kernel::Uniform(kernel) => kernel.run(input(0), output(), threads),
            Kernel::Opaque(kernel) => self.opaque(step, &**kernel, threads)?,
            #[cfg(feature = "gpu")]
            Kernel::Gpu(kernel) => self.dispatch(step, kernel, context)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn opaque(&self, step: &Step, kernel: &dyn OpaqueKernel, threads: &Threads) -> Result<()> {
        // SAFETY: as in `kernel`.
        let input = |&slot: &Slot| unsafe { self.operand(slot).memory.input() };
        // SAFETY: as in `kernel`, and the outputs are different buffers.
        let output = |slot| unsafe { self.operand(slot).memory.output() };
        let inputs: SmallVec<[_; 4]> = step.inputs.iter().map(input).collect();
        let mut outputs: SmallVec<[_; 4]> = step.outputs().map(output).collect();
        kernel.run(&inputs, &mut outputs, threads).map_err(|error| {
            let (kernel, tensor) = (step.summary.work(), step.summary.name());
            Error::invalid(format!("`{kernel}` failed in `{tensor}`: {error}"))
        })
    }

    #[inline(never)]
    fn indexed(&self, step: &Step, kernel: &Indexed, context: &Context<'_>) -> Result<()> {
        let (&workspace, read) = step.inputs.split_last().expect("it has a workspace");
        let [output, workspace] = [step.output, workspace].map(|slot| self.operand(slot).memory);
        // SAFETY: as in `kernel`.
        let read = read
            .iter()
            .map(|&slot| unsafe { self.operand(slot).memory.input() });
        let read: SmallVec<[Input<'_>; 4]> = read.collect();
        // SAFETY: as in `kernel`. An earlier step has filled a scatter's output, and the workspace is
        // a temporary that only this step uses.
        let outcome = unsafe {
            kernel.run(
                read[0],
                &read[1..],
                output.output(),
                workspace.output(),
                context.threads,
            )
        };
        outcome.map_err(|fault| step.faults.out_of_bounds(fault))?;

        let patched = &self.schedule.patched;
        if let Slot::Result(result) = step.output
            && let Ok(nth) = patched.binary_search_by_key(&result, |&(result, _)| result)
        {
            let journal = context.journal.expect("the session gives one");
            let mut journal = journal.lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the kernel has just filled its workspace.
            kernel.touched(unsafe { workspace.input() }, &mut journal[nth]);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn operand(&self, slot: Slot) -> Operand<'_> {
        let (memory, packs) = match (slot, &self.feeds) {
            (Slot::Feed(feed), Feeds::Windows(windows)) => return windows[feed],
            (Slot::Feed(feed), Feeds::Arrays(arrays)) => {
                let (origin, (dtype, reach)) =
                    (arrays[feed].origin().cast_mut(), self.schedule.feeds[feed]);
                (
                    Memory {
                        origin,
                        dtype,
                        reach,
                    },
                    arrays[feed].packs,
                )
            }
            (Slot::Constant(constant), _) => {
                let constant = &self.schedule.constants[constant];
                (Memory::of_values(&constant.values), Some(&*constant.packs))
            }
            (Slot::Result(result), _) => return self.results[result],
            (Slot::Temporary(temporary), _) => {
                let Temporary {
                    dtype,
                    len,
                    device,
                    offset,
                } = self.schedule.temporaries[temporary];
                match device {
                    Device::Cpu => (
                        Memory::dense(self.workspace.wrapping_add(offset), dtype, len),
                        None,
                    ),
                    Device::Gpu => (
                        Memory::dense(std::ptr::null_mut(), dtype, len),
                        self.buffers.get(offset),
                    ),
                }
            }
        };
        Operand {
            memory,
            packs: packs.map(|packs| (packs, 0)),
        }
    }
}

#[inline]
pub(super) fn check(threads: &Threads) -> Result<()> {
    match threads.stopped() {
        true => Err(Error::Cancelled),
        false => Ok(()),
    }
}

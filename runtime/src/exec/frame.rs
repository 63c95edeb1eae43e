//! Runs a schedule: finds memory for it, and calls its kernels in order.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::PoisonError;
use std::time::Instant;

use eingraph_ir::Function;
use eingraph_kernels::{Fault, Indexed, Input, Threads};
use smallvec::SmallVec;

use super::context::Context;
use super::gpu::GpuRun;
use super::repeat::FirstError;
use super::schedule::{Faults, Kernel, Schedule, Slot, Step, Temporary};
use crate::array::{ArrayIn, ArrayOut, Memory, Packs, Results};
use crate::cluster::team::{Teamwork, imaginary};
use crate::compile::indexed::Index;
use crate::error::{Error, Result};
use crate::gpu::backend::Gpu;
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
        unsafe {
            match &self.teamwork {
                None => self.fill(feeds, &mut results, destinations, context),
                Some(teamwork) => teamwork.lead(context, &mut |context| {
                    self.fill(feeds, &mut results, destinations, context)
                }),
            }
        }?;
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
                    (gpu, _) => frame.start(gpu, context),
                }
            })
    }
}

impl Teamwork {
    /// Has the other workers run their pieces, if they have any, while `own` runs the master's.
    #[inline(never)]
    fn lead(
        &self,
        context: &Context<'_>,
        own: &mut dyn FnMut(&Context<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(others) = &self.others else {
            return own(context).map_err(|error| self.team.blame_master(error));
        };
        let lease = others.lease.as_ref().ok_or_else(imaginary)?;
        lease.remote.run(lease.number, context, own)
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

#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub(super) memory: Memory,
    /// If the values never change or are on the GPU, their array's copies, and how far into it this
    /// starts. The memory of what is only on the GPU has a type and a reach, but no elements.
    pub(super) packs: Option<(&'a Packs, isize)>,
}

impl Operand<'_> {
    pub(super) fn shifted(self, shift: isize) -> Self {
        Self {
            memory: self.memory.shifted(shift),
            packs: self.packs.map(|(packs, before)| (packs, before + shift)),
        }
    }
}

impl Frame<'_> {
    /// Runs the outermost frame of a plan that has a GPU or other workers.
    #[inline(never)]
    fn start(&self, gpu: Option<&'static Gpu>, context: &Context<'_>) -> Result<()> {
        let run = gpu.map(|gpu| GpuRun::new(gpu, context.workspaces));
        let context = &Context {
            gpu: run.as_ref(),
            ..*context
        };
        let buffers = context.buffers(self.schedule)?;
        let frame = Frame {
            buffers: &buffers.all,
            ..*self
        };
        match context.link {
            None => frame.run(context),
            // No worker starts unless all have their memory.
            Some(link) => (link.agree()).and_then(|()| frame.run_in_concert(link, context)),
        }?;
        run.as_ref().map_or(Ok(()), |run| {
            run.finish().and_then(|()| check(context.threads))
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
            // With threads to spare, the kernels in each lane may still share their work out.
            let alone = context.threads.alone();
            let spare = context.threads.count() >= 2 * lanes.len();
            let each = Context {
                threads: if spare { context.threads } else { &alone },
                ..*context
            };
            FirstError::of(context.threads, lanes.len(), |lane| {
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
            if !matches!(step.kernel, Kernel::Exchange(_) | Kernel::Control(_)) {
                check(context.threads)?;
            }
        }
        self.step(step, context)?;
        if let (Some(_), Some(run)) = (watched, context.gpu) {
            context.tolerate(run.finish())?;
        }
        if let Some((observer, started)) = watched.filter(|_| !context.threads.stopped()) {
            observer.finished(&step.summary, started);
            if !matches!(step.kernel, Kernel::Loop(_) | Kernel::Control(_)) {
                observer.advanced(&step.summary, 1.0);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn step(&self, step: &Step, context: &Context<'_>) -> Result<()> {
        let threads = context.threads;
        // SAFETY: the kernel's strides were derived from the buffer's layout, through views whose
        // bounds were checked. It is a feed or a constant, or earlier steps wrote those elements.
        let input = |position: usize| unsafe { self.operand(step.inputs[position]).memory.input() };
        // SAFETY: a step's output is a temporary or a result that is none of its inputs, and the
        // arena gives separate bytes to temporaries that are alive at the same time.
        let output = || unsafe { self.operand(step.output).memory.output() };
        match &step.kernel {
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
            Kernel::Scan(kernel) => kernel.run(input(0), output(), threads),
            Kernel::Region(kernel, faults) => {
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
                outcome.map_err(|fault| arithmetic(fault, faults))?;
            }
            Kernel::Indexed(kernel, indices) => self.indexed(step, kernel, indices, context)?,
            Kernel::Uniform(kernel) => kernel.run(input(0), output(), threads),
            Kernel::Gpu(kernel) => self.dispatch(step, kernel, context)?,
            Kernel::Move(work) => self.move_across(step, work, context)?,
            Kernel::Loop(repeat) => self.repeat(step, repeat, context)?,
            Kernel::Control(control) => self.control(step, control, context)?,
            Kernel::Exchange(messages) => self.exchange(step, messages, context)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn indexed(
        &self,
        step: &Step,
        kernel: &Indexed,
        indices: &[Index],
        context: &Context<'_>,
    ) -> Result<()> {
        let (&workspace, read) = step.inputs.split_last().expect("it has a workspace");
        let [output, workspace] = [step.output, workspace].map(|slot| self.operand(slot).memory);
        // SAFETY: as in `step`.
        let read = read
            .iter()
            .map(|&slot| unsafe { self.operand(slot).memory.input() });
        let read: SmallVec<[Input<'_>; 4]> = read.collect();
        // SAFETY: as in `step`. An earlier step has filled a scatter's output, and the workspace is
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
        outcome.map_err(|fault| indices[fault.index].error(fault))?;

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

#[cold]
pub(super) fn arithmetic(fault: Fault, faults: &Faults) -> Error {
    let found = faults.iter().find(|(value, ..)| *value == fault.value);
    let (_, function, tensor) = found.expect("only integer division and powers fault");
    Error::arithmetic(tensor.to_string(), *function == Function::Pow)
}

//! The GPU's side of a run. Steps are queued in one batch, which is submitted when the CPU needs
//! something from it, and at the end.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use eingraph_ir::sort_by_key;
use smallvec::SmallVec;

use super::context::Context;
use super::frame::{Frame, Operand, arithmetic};
use super::schedule::{Move, OnGpu, Step};
use super::workspaces::{GpuWorkspace, Workspaces};
use crate::array::Packs;
use crate::error::{Error, Result};
use crate::gpu::backend::{self, Batch, Fault, Gpu};
use crate::gpu::failure;
use crate::place::Device;

/// A long loop is submitted in parts, which bounds their memory and lets it be stopped.
const MAX_PENDING: usize = 2048;

pub(crate) struct GpuRun<'a> {
    gpu: &'static Gpu,
    workspaces: &'a Workspaces,
    state: Mutex<State>,
}

struct State {
    batch: Batch,
    /// The kernels in the batch that may fault, by their tags.
    fallible: Vec<Arc<OnGpu>>,
    has_downloads: bool,
    /// The buffers that no frame has. Another run's batch could come between two uses of one, so
    /// they are this run's until it ends.
    free: GpuWorkspace,
    /// The bytes that frames are asking for now, and the most that they have.
    asked: usize,
    most_asked: usize,
}

/// The buffers of one frame's temporaries.
#[derive(Default)]
pub(super) struct Buffers<'a> {
    pub(super) all: Vec<Packs>,
    asked: usize,
    run: Option<&'a GpuRun<'a>>,
}

impl<'a> GpuRun<'a> {
    pub(super) fn new(gpu: &'static Gpu, workspaces: &'a Workspaces) -> Self {
        let state = State {
            batch: gpu.batch(),
            fallible: Vec::new(),
            has_downloads: false,
            free: workspaces.on_gpu().pop().unwrap_or_default(),
            asked: 0,
            most_asked: 0,
        };
        Self {
            gpu,
            workspaces,
            state: Mutex::new(state),
        }
    }

    /// Buffers of at least these sizes. A new one takes the place of one that was too small.
    pub(super) fn buffers(&'a self, sizes: &[usize]) -> Result<Buffers<'a>> {
        let mut buffers = Buffers {
            all: Vec::new(),
            asked: sizes.iter().sum(),
            run: Some(self),
        };
        let mut state = self.state();
        state.asked += buffers.asked;
        state.most_asked = state.most_asked.max(state.asked);
        drop(state);
        for &bytes in sizes {
            let free = &mut self.state().free.buffers;
            sort_by_key(free, Packs::mirrored_bytes);
            let place = free.partition_point(|buffer| buffer.mirrored_bytes() < bytes);
            buffers.all.push(match place < free.len() {
                true => free.remove(place),
                false => {
                    free.pop();
                    Packs::on_gpu(self.gpu, bytes)?
                }
            });
        }
        Ok(buffers)
    }

    /// Submits the batch and waits for it.
    pub(super) fn finish(&self) -> Result<()> {
        let mut state = self.state();
        let (outcome, fallible) = (state.batch.finish(), std::mem::take(&mut state.fallible));
        state.has_downloads = false;
        match outcome.map_err(failure)? {
            None => Ok(()),
            Some((tag, Fault::Arithmetic(fault))) => {
                Err(arithmetic(fault, &fallible[tag as usize].faults))
            }
            Some((tag, Fault::OutOfBounds(fault))) => {
                Err(fallible[tag as usize].indices[fault.index].error(fault))
            }
        }
    }

    /// Makes the host's memory fit to use.
    pub(super) fn settle(&self) -> Result<()> {
        let has_downloads = self.state().has_downloads;
        if has_downloads { self.finish() } else { Ok(()) }
    }

    /// Copies all of one dense buffer to another.
    pub(super) fn copy(&self, from: Operand<'_>, to: Operand<'_>) -> Result<()> {
        let (dtype, len) = (from.memory.dtype, from.memory.reach.end as usize);
        let (from, to) = (self.operand(from)?, self.operand(to)?);
        self.queue(|state| state.batch.copy(dtype, len, from, to))
    }

    fn operand<'o>(&self, operand: Operand<'o>) -> Result<backend::Operand<'o>> {
        let (packs, shift) = operand.packs.expect("the planner has moved anything else");
        // SAFETY: an array with packs is dense, and keeps its values. If those are on the GPU
        // alone, it has its buffer already.
        let buffer = unsafe { packs.mirror(self.gpu, operand.memory.shifted(-shift)) }?;
        Ok(backend::Operand { buffer, shift })
    }

    fn queue(&self, command: impl FnOnce(&mut State) -> Result<(), backend::Error>) -> Result<()> {
        let mut state = self.state();
        command(&mut state).map_err(failure)?;
        let is_full = state.batch.pending() >= MAX_PENDING;
        drop(state);
        if is_full { self.finish() } else { Ok(()) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for GpuRun<'_> {
    fn drop(&mut self) {
        let mut state = self.state();
        let mut free = std::mem::take(&mut state.free);
        free.age(state.most_asked);
        self.workspaces.on_gpu().push(free);
    }
}

impl Drop for Buffers<'_> {
    fn drop(&mut self) {
        if let Some(run) = self.run {
            let mut state = run.state();
            state.asked -= self.asked;
            state.free.buffers.append(&mut self.all);
        }
    }
}

impl Context<'_> {
    /// On a cluster, a failure in a step that other workers take too must not end that step.
    pub(super) fn tolerate(&self, outcome: Result<()>) -> Result<()> {
        match self.link {
            Some(link) => outcome.or_else(|error: Error| {
                link.fail(error);
                Ok(())
            }),
            None => outcome,
        }
    }
}

impl Frame<'_> {
    #[inline(never)]
    pub(super) fn dispatch(
        &self,
        step: &Step,
        kernel: &Arc<OnGpu>,
        context: &Context<'_>,
    ) -> Result<()> {
        let run = context.gpu.expect("a plan with a GPU runs with one");
        let operand = |slot| run.operand(self.operand(slot));
        let inputs: SmallVec<[_; 8]> = step
            .inputs
            .iter()
            .copied()
            .map(operand)
            .collect::<Result<_>>()?;
        let outputs: SmallVec<[_; 2]> = step.outputs().map(operand).collect::<Result<_>>()?;
        run.queue(|state| {
            let tag = state.fallible.len() as u32;
            if !kernel.faults.is_empty() || !kernel.indices.is_empty() {
                state.fallible.push(Arc::clone(kernel));
            }
            state.batch.run(&kernel.kernel, &inputs, &outputs, tag)
        })
    }

    #[inline(never)]
    pub(super) fn move_across(
        &self,
        step: &Step,
        work: &Move,
        context: &Context<'_>,
    ) -> Result<()> {
        let run = context.gpu.expect("a plan with a GPU runs with one");
        let (from, to) = (
            self.operand(step.inputs[0]).shifted(work.from),
            self.operand(step.output).shifted(work.to),
        );
        let (host, device) = if work.destination == Device::Gpu {
            (from, to)
        } else {
            (to, from)
        };
        let (memory, device, len) = (host.memory, run.operand(device)?, work.len);
        assert!(memory.reach.start <= 0 && len as isize <= memory.reach.end);
        if work.destination == Device::Gpu {
            run.settle()?;
            // SAFETY: these elements are in the buffer, and are a feed or have been written.
            let bytes =
                unsafe { std::slice::from_raw_parts(memory.origin, len * memory.dtype.size()) };
            return run.queue(|state| state.batch.upload(memory.dtype, bytes, device));
        }
        run.queue(|state| {
            state.has_downloads = true;
            // SAFETY: the elements are in the buffer, which outlives the batch, and the host
            // settles before it uses any memory.
            unsafe {
                state
                    .batch
                    .download(memory.dtype, len, device, memory.origin)
            }
        })
    }
}

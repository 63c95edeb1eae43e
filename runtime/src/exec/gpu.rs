//! The GPU's side of a run: its steps are queued in one batch.

#![allow(unsafe_code)]

use std::sync::{Mutex, MutexGuard, PoisonError};

use eingraph_gpu::{self as backend, Batch, Fault};
use eingraph_ir::sort_by_key;
use smallvec::SmallVec;

use super::context::Context;
use super::faults::Faults;
use super::frame::Frame;
use super::operand::Operand;
use super::queue::Queue;
use super::schedule::{Move, Step};
use super::workspaces::{GpuWorkspace, Workspaces};
use crate::array::Packs;
use crate::error::Result;
use crate::gpu::{OpenGpu, failure};
use crate::place::Device;

/// A long loop is submitted in parts, which bounds their memory and lets it be stopped.
const MAX_PENDING: usize = 2048;

impl Frame<'_> {
    /// Runs the outermost frame of a plan that has a GPU.
    #[inline(never)]
    pub(super) fn start_on(&self, gpu: OpenGpu, context: &Context<'_>) -> Result<()> {
        let run = GpuRun::new(gpu, context.workspaces);
        self.start(&Context {
            gpu: Some(&run),
            ..*context
        })
    }

    #[inline(never)]
    pub(super) fn dispatch(
        &self,
        step: &Step,
        kernel: &backend::Kernel,
        context: &Context<'_>,
    ) -> Result<()> {
        let queue = context.gpu.expect("a plan with a GPU runs with one");
        let operands: SmallVec<[_; 8]> = step.slots().map(|slot| self.operand(slot)).collect();
        queue.dispatch(
            kernel,
            operands.split_at(step.inputs.len()).into(),
            &step.faults,
        )
    }
}

struct GpuRun<'a> {
    gpu: OpenGpu,
    workspaces: &'a Workspaces,
    state: Mutex<State>,
}

struct State {
    batch: Batch,
    /// Those of the kernels in the batch that may fault, by their tags.
    faults: Vec<Faults>,
    has_downloads: bool,
    /// The buffers that no frame has. Another run's batch could come between two uses of one, so
    /// they are this run's until it ends.
    free: GpuWorkspace,
    /// The bytes that frames are asking for now, and the most that they have.
    asked: usize,
    most_asked: usize,
}

impl<'a> GpuRun<'a> {
    fn new(gpu: OpenGpu, workspaces: &'a Workspaces) -> Self {
        let state = State {
            batch: gpu.batch(),
            faults: Vec::new(),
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

impl Queue for GpuRun<'_> {
    /// A new buffer takes the place of one that was too small.
    fn lend(&self, sizes: &[usize], buffers: &mut Vec<Packs>) -> Result<()> {
        let mut state = self.state();
        state.asked += sizes.iter().sum::<usize>();
        state.most_asked = state.most_asked.max(state.asked);
        let free = &mut state.free.buffers;
        sort_by_key(free, Packs::mirrored_bytes);
        for &bytes in sizes {
            let place = free.partition_point(|buffer| buffer.mirrored_bytes() < bytes);
            buffers.push(match place < free.len() {
                true => free.remove(place),
                false => {
                    free.pop();
                    Packs::on_gpu(self.gpu, bytes)?
                }
            });
        }
        Ok(())
    }

    fn take_back(&self, bytes: usize, buffers: &mut Vec<Packs>) {
        let mut state = self.state();
        state.asked -= bytes;
        state.free.buffers.append(buffers);
    }

    fn dispatch(
        &self,
        kernel: &backend::Kernel,
        operands: [&[Operand<'_>]; 2],
        faults: &Faults,
    ) -> Result<()> {
        let [inputs, outputs] = operands.map(|operands| {
            let each = operands.iter().map(|&operand| self.operand(operand));
            each.collect::<Result<SmallVec<[_; 8]>>>()
        });
        let (inputs, outputs) = (inputs?, outputs?);
        self.queue(|state| {
            let tag = state.faults.len() as u32;
            if !faults.is_empty() {
                state.faults.push(faults.clone());
            }
            state.batch.run(kernel, &inputs, &outputs, tag)
        })
    }

    fn transfer(&self, from: Operand<'_>, to: Operand<'_>, work: &Move) -> Result<()> {
        let (from, to) = (from.shifted(work.from), to.shifted(work.to));
        let (host, device) = match work.destination {
            Device::Gpu => (from, to),
            Device::Cpu => (to, from),
        };
        let (memory, device, len) = (host.memory, self.operand(device)?, work.len);
        assert!(memory.reach.start <= 0 && len as isize <= memory.reach.end);
        if work.destination == Device::Gpu {
            self.settle()?;
            // SAFETY: these elements are in the buffer, and are a feed or have been written.
            let bytes =
                unsafe { std::slice::from_raw_parts(memory.origin, len * memory.dtype.size()) };
            return self.queue(|state| state.batch.upload(memory.dtype, bytes, device));
        }
        self.queue(|state| {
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

    fn copy(&self, from: Operand<'_>, to: Operand<'_>) -> Result<()> {
        let (dtype, len) = (from.memory.dtype, from.memory.reach.end as usize);
        let (from, to) = (self.operand(from)?, self.operand(to)?);
        self.queue(|state| state.batch.copy(dtype, len, from, to))
    }

    fn settle(&self) -> Result<()> {
        let has_downloads = self.state().has_downloads;
        if has_downloads { self.finish() } else { Ok(()) }
    }

    fn finish(&self) -> Result<()> {
        let mut state = self.state();
        let (outcome, faults) = (state.batch.finish(), std::mem::take(&mut state.faults));
        state.has_downloads = false;
        match outcome.map_err(failure)? {
            None => Ok(()),
            Some((tag, Fault::Arithmetic(fault))) => Err(faults[tag as usize].arithmetic(fault)),
            Some((tag, Fault::OutOfBounds(fault))) => {
                Err(faults[tag as usize].out_of_bounds(fault))
            }
        }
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

//! A planned kernel: its shaders in order, the scratch buffers between them, and what it asks of
//! its operands. Planning touches no device.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use eingraph_ir::DType;
use eingraph_kernels::Reach;

use crate::{Error, Fault};

/// No buffer holds more, so positions are `u32` that may wrap on the way to their sum.
pub(crate) const MOST_ELEMENTS: usize = 1 << 30;

/// The bytes of an element on the device. A `bool` takes 4.
pub fn element_bytes(dtype: DType) -> usize {
    dtype.size().max(4)
}

/// What a plan must stay within. Tests lower these to reach the plans of huge shapes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The storage buffers of one shader: at least 6.
    pub bindings: usize,
    /// The size of one buffer.
    pub binding_bytes: usize,
    /// The memory that a workgroup shares.
    pub workgroup_bytes: usize,
    /// About how many iterations the loops of one thread take together, at most.
    pub iterations: usize,
}

impl Limits {
    pub(crate) const LEAST_BINDINGS: usize = 6;
    /// Mesa's software driver silently ends every loop once a thread has taken 65,535 iterations.
    pub(crate) const ITERATIONS: usize = 8192;
}

/// A buffer that a shader binds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Input(usize),
    Output(usize),
    /// Lasts for one run, and starts with unspecified contents.
    Scratch(usize),
    /// The batch's records of faults, which start as zeros.
    Faults,
}

impl Slot {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Input(_))
    }
}

/// The elements of an operand that a kernel touches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub slot: Slot,
    pub dtype: DType,
    pub reach: Reach,
    /// For an input that has no binding of its own: the scratch buffer that it is copied to first,
    /// and the byte at which it starts there.
    pub staged: Option<(usize, usize)>,
}

impl Span {
    pub fn bytes(&self) -> usize {
        (self.reach.end.abs_diff(self.reach.start)).saturating_mul(element_bytes(self.dtype))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub device: u64,
}

/// A shader and how to dispatch it.
#[derive(Debug)]
pub(crate) struct Pass {
    /// Without the library's functions.
    pub source: String,
    pub pipeline: OnceLock<Pipeline>,
    pub bindings: Vec<Slot>,
    pub parameters: Vec<u32>,
    /// The parameters that an operand's shift is added to.
    pub shifted: Vec<(usize, Slot)>,
    pub groups: usize,
    /// How many times it is dispatched.
    pub rounds: usize,
}

/// How a run's record of faults is read.
pub(crate) trait Record: Debug + Send + Sync {
    fn words(&self) -> usize;

    fn read(&self, words: &[u32]) -> Option<Fault>;
}

/// A record of one word: the complement of the least value at fault.
#[derive(Debug)]
pub(crate) struct Arithmetic;

impl Record for Arithmetic {
    fn words(&self) -> usize {
        1
    }

    fn read(&self, words: &[u32]) -> Option<Fault> {
        (words[0] != 0).then(|| {
            let value = !words[0] as usize;
            Fault::Arithmetic(eingraph_kernels::Fault { value })
        })
    }
}

/// A planned [`Spec`](eingraph_kernels::Spec).
#[derive(Debug)]
pub struct Kernel {
    pub(crate) limits: Limits,
    pub(crate) spans: Vec<Span>,
    /// The bytes of each scratch buffer.
    pub(crate) scratch: Vec<usize>,
    pub(crate) passes: Vec<Pass>,
    pub(crate) record: Option<Arc<dyn Record>>,
    /// Why it cannot run.
    pub(crate) refusal: Option<Error>,
}

impl Kernel {
    /// Notes that the kernel touches `reach` of an operand, which each run then checks.
    pub(crate) fn touch(&mut self, slot: Slot, dtype: DType, reach: Reach) -> Result<(), Error> {
        if reach.start == reach.end || matches!(slot, Slot::Scratch(_)) {
            return Ok(());
        }
        let mut span = Span {
            slot,
            dtype,
            reach,
            staged: None,
        };
        if let Some(known) = self.spans.iter().position(|span| span.slot == slot) {
            let known = self.spans.remove(known).reach;
            span.reach.start = reach.start.min(known.start);
            span.reach.end = reach.end.max(known.end);
        }
        self.spans.push(span);
        self.fits(span.bytes())
    }

    pub(crate) fn add_scratch(&mut self, elements: usize, size: usize) -> Result<Slot, Error> {
        let bytes = elements.saturating_mul(size);
        self.fits(bytes)?;
        self.scratch.push(bytes);
        Ok(Slot::Scratch(self.scratch.len() - 1))
    }

    fn fits(&self, bytes: usize) -> Result<(), Error> {
        match bytes <= self.limits.binding_bytes {
            true => Ok(()),
            false => Err(Error::OutOfMemory { bytes }),
        }
    }

    /// Packs the smallest inputs into scratch buffers, until all take `bindings` at most.
    pub(crate) fn stage_inputs(&mut self, bindings: usize) -> Result<(), Error> {
        let is_input = |span: &&mut Span| matches!(span.slot, Slot::Input(_));
        let mut inputs: Vec<_> = self.spans.iter_mut().filter(is_input).collect();
        inputs.sort_by_key(|span| span.bytes());
        let (mut needed, mut open, mut bytes) = (inputs.len(), None::<usize>, 0);
        for span in inputs {
            if needed <= bindings {
                break;
            }
            bytes += span.bytes();
            let room = self.limits.binding_bytes - span.bytes();
            let scratch = match open.filter(|&open| self.scratch[open] <= room) {
                Some(open) => {
                    needed -= 1;
                    open
                }
                None => {
                    self.scratch.push(0);
                    *open.insert(self.scratch.len() - 1)
                }
            };
            span.staged = Some((scratch, self.scratch[scratch]));
            self.scratch[scratch] += span.bytes();
        }
        match needed <= bindings {
            true => Ok(()),
            false => Err(Error::OutOfMemory { bytes }),
        }
    }
}

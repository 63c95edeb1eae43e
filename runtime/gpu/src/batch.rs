//! Commands that are checked and listed on the host, until `submit` sends them off together.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use eingraph_ir::DType;
use eingraph_kernels::Reach;

use crate::kernel::{Pipeline, Record, Slot};
use crate::shader::{RECORD, ROUND, WIDTH};
use crate::{Buffer, Error, Fault, Gpu, Kernel, element_bytes};

/// An upload up to this size travels with the parameters. A larger one has a buffer to itself.
const SMALL_UPLOAD: usize = 64 << 10;
/// The size at which a new page is started, for parameters or for downloads.
const PAGE_BYTES: usize = 16 << 20;
/// The workgroups along one side of a dispatch that every adapter allows.
const MOST_GROUPS: usize = 65_535;

/// A buffer, and the elements to add to every position that a spec gives in it.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub buffer: &'a Buffer,
    pub shift: isize,
}

/// A buffer that exists, or one that the submission makes.
#[derive(Clone, Debug)]
pub(crate) enum Memory {
    Buffer(wgpu::Buffer),
    Sent(usize),
    Received(usize),
    Scratch(usize),
    Faults,
}

/// A byte of some memory.
pub(crate) type Place = (Memory, usize);

#[derive(Debug)]
pub(crate) enum Step {
    Copy {
        from: Place,
        to: Place,
        bytes: usize,
    },
    Dispatch {
        pipeline: Pipeline,
        /// A page that is sent, and bytes of it.
        parameters: (usize, Range<usize>),
        bindings: Vec<Memory>,
        groups: [u32; 2],
    },
}

impl Step {
    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Copy { .. })
    }
}

#[derive(Debug)]
pub(crate) struct Download {
    pub dtype: DType,
    /// A page that is received, and bytes of it.
    pub from: (usize, Range<usize>),
    pub host: *mut u8,
}

// SAFETY: the caller of `download` leaves the memory to the batch, on whichever thread that is.
unsafe impl Send for Download {}

/// What one batch does.
#[derive(Debug, Default)]
pub(crate) struct Work {
    pub commands: usize,
    pub steps: Vec<Step>,
    /// Pages of parameters and small uploads.
    pub sent: Vec<Vec<u8>>,
    /// The sizes of the pages that come back.
    pub received: Vec<usize>,
    /// The sizes of the scratch buffers, which the runs use in turn.
    pub scratch: Vec<usize>,
    pub downloads: Vec<Download>,
    /// The tag of each run that may fault, and how to read its words of the fault buffer.
    pub records: Vec<(u32, Arc<dyn Record>)>,
    pub record_words: usize,
    pub uploaded: usize,
}

impl Work {
    pub fn send(&mut self, bytes: &[u8], alignment: usize) -> (usize, Range<usize>) {
        if self.sent.last().is_none_or(|page| page.len() > PAGE_BYTES) {
            self.sent.push(Vec::new());
        }
        let number = self.sent.len() - 1;
        let page = &mut self.sent[number];
        let start = page.len().next_multiple_of(alignment);
        page.resize(start, 0);
        page.extend_from_slice(bytes);
        (number, start..page.len())
    }

    /// Copies `bytes` to a page that comes back.
    pub fn receive(&mut self, from: Place, bytes: usize) -> (usize, Range<usize>) {
        let is_full = |size: &usize| size + bytes > PAGE_BYTES;
        if self.received.last().is_none_or(is_full) {
            self.received.push(0);
        }
        let number = self.received.len() - 1;
        let start = self.received[number];
        self.received[number] += bytes;
        self.copy(from, (Memory::Received(number), start), bytes);
        (number, start..start + bytes)
    }

    fn copy(&mut self, from: Place, to: Place, bytes: usize) {
        self.steps.push(Step::Copy { from, to, bytes });
    }

    fn reserve(&mut self, scratch: &[usize]) {
        self.scratch
            .resize(self.scratch.len().max(scratch.len()), 0);
        for (size, &bytes) in self.scratch.iter_mut().zip(scratch) {
            *size = bytes.max(*size);
        }
    }
}

/// Commands that take effect in the order of the calls.
///
/// A command fails if an operand does not cover what it touches or the device is lost, and then
/// adds nothing. Dropping the batch discards what has not been submitted.
#[derive(Debug)]
pub struct Batch {
    gpu: &'static Gpu,
    work: Work,
}

impl Gpu {
    pub fn batch(&'static self) -> Batch {
        let work = Work::default();
        Batch { gpu: self, work }
    }
}

impl Batch {
    /// Writes dense elements, which are copied from the host's layout before this returns.
    pub fn upload(&mut self, dtype: DType, host: &[u8], to: Operand<'_>) -> Result<(), Error> {
        let to = self.place(to, dtype, Reach::of_len(host.len() / dtype.size()))?;
        if !host.len().is_multiple_of(dtype.size()) {
            let message = format!("{} bytes are no whole number of {dtype}", host.len());
            return Err(Error::Other(message));
        }
        let widened: Vec<u8>;
        let bytes = if dtype == DType::Bool {
            widened = host.iter().flat_map(|&byte| [byte, 0, 0, 0]).collect();
            &widened
        } else {
            host
        };
        let from = match bytes.len() {
            0 => return Ok(()),
            1..=SMALL_UPLOAD => {
                let (page, range) = self.work.send(bytes, 4);
                (Memory::Sent(page), range.start)
            }
            len => {
                let fill = || self.gpu.filled(bytes, wgpu::BufferUsages::MAP_WRITE);
                (Memory::Buffer(self.gpu.guarded(len, fill)?), 0)
            }
        };
        self.work.copy(from, to, bytes.len());
        self.work.uploaded += host.len();
        self.work.commands += 1;
        Ok(())
    }

    /// Reads `len` dense elements, which the next [`finish`](Self::finish) writes to `host` in the
    /// host's layout if it succeeds.
    ///
    /// # Safety
    ///
    /// `host` must stay valid for that many elements, and unused, until `finish` returns or the
    /// batch is dropped.
    pub unsafe fn download(
        &mut self,
        dtype: DType,
        len: usize,
        from: Operand<'_>,
        host: *mut u8,
    ) -> Result<(), Error> {
        let from = self.place(from, dtype, Reach::of_len(len))?;
        if len > 0 {
            let from = self.work.receive(from, len * element_bytes(dtype));
            self.work.downloads.push(Download { dtype, from, host });
            self.work.commands += 1;
        }
        Ok(())
    }

    /// Copies `len` dense elements. The two ranges may overlap.
    pub fn copy(
        &mut self,
        dtype: DType,
        len: usize,
        from: Operand<'_>,
        to: Operand<'_>,
    ) -> Result<(), Error> {
        let is_within = from.buffer.raw == to.buffer.raw;
        let mut from = self.place(from, dtype, Reach::of_len(len))?;
        let to = self.place(to, dtype, Reach::of_len(len))?;
        if len == 0 {
            return Ok(());
        }
        let bytes = len * element_bytes(dtype);
        if is_within {
            self.work.reserve(&[bytes]);
            self.work.copy(from, (Memory::Scratch(0), 0), bytes);
            from = (Memory::Scratch(0), 0);
        }
        self.work.copy(from, to, bytes);
        self.work.commands += 1;
        Ok(())
    }

    /// Runs a kernel. One buffer may be several inputs, but an output's is nothing else. `tag`
    /// comes back with a fault.
    pub fn run(
        &mut self,
        kernel: &Kernel,
        inputs: &[Operand<'_>],
        outputs: &[Operand<'_>],
        tag: u32,
    ) -> Result<(), Error> {
        self.gpu.alive()?;
        if let Some(refusal) = &kernel.refusal {
            return Err(refusal.clone());
        }
        if kernel.passes.is_empty() {
            return Ok(());
        }
        let operand = |slot| {
            let operand = match slot {
                Slot::Input(input) => inputs.get(input),
                Slot::Output(output) => outputs.get(output),
                Slot::Scratch(_) | Slot::Faults => None,
            };
            (operand.copied()).ok_or_else(|| Error::Other(format!("a GPU kernel lacks {slot:?}")))
        };

        let mut steps = Vec::new();
        for span in &kernel.spans {
            let from = self.place(operand(span.slot)?, span.dtype, span.reach)?;
            if let Some((scratch, start)) = span.staged {
                let (to, bytes) = ((Memory::Scratch(scratch), start), span.bytes());
                steps.push(Step::Copy { from, to, bytes });
            }
        }
        for pass in &kernel.passes {
            let pipeline = self.gpu.pipeline(pass)?;
            let bindings = pass.bindings.iter().map(|&slot| match slot {
                Slot::Scratch(scratch) => Ok(Memory::Scratch(scratch)),
                Slot::Faults => Ok(Memory::Faults),
                _ => Ok(Memory::Buffer(operand(slot)?.buffer.raw.clone())),
            });
            let bindings = bindings.collect::<Result<Vec<_>, Error>>()?;
            let mut words = pass.parameters.clone();
            for &(word, slot) in &pass.shifted {
                words[word] = words[word].wrapping_add(operand(slot)?.shift as u32);
            }
            let height = pass.groups.div_ceil(MOST_GROUPS);
            let width = pass.groups.div_ceil(height);
            (words[WIDTH], words[RECORD]) = (width as u32, self.work.record_words as u32);
            for round in 0..pass.rounds {
                words[ROUND] = round as u32;
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                steps.push(Step::Dispatch {
                    pipeline: pipeline.clone(),
                    parameters: self.work.send(&bytes, self.gpu.alignment),
                    bindings: bindings.clone(),
                    groups: [width as u32, height as u32],
                });
            }
        }

        let work = &mut self.work;
        work.steps.append(&mut steps);
        work.reserve(&kernel.scratch);
        if let Some(record) = &kernel.record {
            work.record_words += record.words();
            work.records.push((tag, record.clone()));
        }
        work.commands += 1;
        Ok(())
    }

    /// The number of commands that have not been submitted. Those with nothing to do are not kept.
    pub fn pending(&self) -> usize {
        self.work.commands
    }

    /// Submits what is pending, sleeps until it is done, and fills the downloads. It
    /// gives the first fault in the order of the calls, with its tag; the later commands have run
    /// all the same. Whatever the outcome, the batch is then empty and can be used again.
    ///
    /// # Errors
    ///
    /// If the memory is exhausted, the device is lost or the driver drops any of the work.
    pub fn finish(&mut self) -> Result<Option<(u32, Fault)>, Error> {
        let work = std::mem::take(&mut self.work);
        match work.commands {
            0 => self.gpu.alive().map(|()| None),
            _ => self.gpu.submit(work),
        }
    }

    /// Checks that `operand` covers `reach`, and gives where that starts.
    fn place(&self, operand: Operand<'_>, dtype: DType, reach: Reach) -> Result<Place, Error> {
        self.gpu.alive()?;
        let Operand { buffer, shift } = operand;
        if buffer.device != self.gpu.id {
            return Err(Error::Lost("a buffer belongs to another device".into()));
        }
        let [start, end] = [reach.start, reach.end].map(|at| at.saturating_add(shift));
        let size = element_bytes(dtype);
        let len = buffer.bytes() / size;
        if reach.start != reach.end && (start < 0 || end as usize > len) {
            let message = format!("a GPU buffer of {len} {dtype} lacks positions {start}..{end}");
            return Err(Error::Other(message));
        }
        let start = (start as usize).wrapping_mul(size);
        Ok((Memory::Buffer(buffer.raw.clone()), start))
    }
}

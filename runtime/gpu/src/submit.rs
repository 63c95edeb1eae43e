//! Carries out a batch: makes its own buffers, encodes its steps, waits, and reads the results.

#![allow(unsafe_code)]

use std::sync::mpsc;

use eingraph_ir::DType;
use wgpu::BufferUsages as Usages;

use crate::batch::{Download, Memory, Step, Work};
use crate::device::lock;
use crate::sentinels::{Received, Sentinels};
use crate::{Error, Fault, Gpu};

/// The most segments of copies or of dispatches in a submission. wgpu gives up a Metal device that
/// has 4,096 command buffers at once. It takes one for a segment of copies, two for a compute pass
/// and up to three more for the submission, so this many take 1,539.
const MAX_SEGMENTS: usize = 1024;

/// The buffers that last for one batch.
struct Buffers {
    sent: Vec<wgpu::Buffer>,
    received: Vec<wgpu::Buffer>,
    scratch: Vec<wgpu::Buffer>,
    faults: Option<wgpu::Buffer>,
}

impl Buffers {
    fn get<'a>(&'a self, memory: &'a Memory) -> &'a wgpu::Buffer {
        match memory {
            Memory::Buffer(buffer) => buffer,
            Memory::Sent(page) => &self.sent[*page],
            Memory::Received(page) => &self.received[*page],
            Memory::Scratch(scratch) => &self.scratch[*scratch],
            Memory::Faults => (self.faults.as_ref()).expect("a kernel that faults has a record"),
        }
    }
}

impl Gpu {
    pub(crate) fn submit(&self, mut work: Work) -> Result<Option<(u32, Fault)>, Error> {
        let dispatches = work.steps.iter().filter(|step| !step.is_copy()).count();
        let sentinels = Sentinels::new(self, &mut work)?;
        let sizes = work.received.iter().chain(&work.scratch).copied();
        let bytes = sizes.chain(work.sent.iter().map(Vec::len)).sum();

        let buffers = self.guarded(bytes, || {
            let sent = (work.sent.iter()).map(|page| self.filled(page, Usages::UNIFORM));
            let readable = Usages::MAP_READ | Usages::COPY_DST;
            let received = (work.received.iter()).map(|&bytes| self.allocate(bytes, readable));
            let scratch = work.scratch.iter().map(|&bytes| self.storage(bytes));
            let faults = sentinels
                .records
                .as_ref()
                .map(|_| self.storage(sentinels.fault_bytes));
            Ok(Buffers {
                sent: sent.collect::<Result<_, _>>()?,
                received: received.collect::<Result<_, _>>()?,
                scratch: scratch.collect::<Result<_, _>>()?,
                faults: faults.transpose()?,
            })
        })?;
        let mut segments = Vec::from_iter(work.steps.chunk_by(|a, b| a.is_copy() == b.is_copy()));
        if let Some(dropped) = lock(&self.dropped).take() {
            segments.remove(dropped);
        }
        let submissions = segments.len().div_ceil(MAX_SEGMENTS);
        for (position, segments) in segments.chunks(MAX_SEGMENTS).enumerate() {
            let is_last = position + 1 == submissions;
            let pages = if is_last { &buffers.received[..] } else { &[] };
            let _submitting = lock(&self.submission);
            // What wgpu refuses is refused here, before the submission has changed anything.
            let commands = self.guarded(bytes, || Ok(self.encode(segments, &buffers)))?;
            self.guarded(bytes, || self.execute(commands, pages))?;
        }
        let words = self.guarded(bytes, || {
            let pages = (buffers.received.iter()).map(|page| page.get_mapped_range(..));
            let pages = pages.collect::<Result<Vec<_>, _>>().map_err(failure)?;
            let read = |(page, range): &Received| &pages[*page][range.clone()];
            sentinels.check(read)?;
            for download in &work.downloads {
                deliver(download, read(&download.from));
            }
            let words = sentinels
                .records
                .as_ref()
                .map_or(&[][..], read)
                .as_chunks()
                .0
                .iter();
            Ok(words.map(|&w| u32::from_le_bytes(w)).collect::<Vec<_>>())
        })?;
        self.count(&work, submissions, dispatches);

        let mut rest = &words[..];
        Ok(work.records.iter().find_map(|(tag, record)| {
            let own;
            (own, rest) = rest.split_at(record.words());
            Some((*tag, record.read(own)?))
        }))
    }

    /// A buffer to copy `bytes` from.
    pub(crate) fn filled(&self, bytes: &[u8], usage: Usages) -> Result<wgpu::Buffer, Error> {
        let buffer = self.allocate(bytes.len(), usage | Usages::COPY_SRC)?;
        let view = buffer.get_mapped_range_mut(..bytes.len() as u64);
        view.map_err(failure)?.copy_from_slice(bytes);
        buffer.unmap();
        Ok(buffer)
    }

    fn encode(&self, segments: &[&[Step]], buffers: &Buffers) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut open = None;
        for step in segments.iter().copied().flatten() {
            match step {
                Step::Copy { from, to, bytes } => {
                    open = None;
                    let [from, to] = [from, to].map(|(at, byte)| (buffers.get(at), *byte as u64));
                    encoder.copy_buffer_to_buffer(from.0, from.1, to.0, to.1, *bytes as u64);
                }
                Step::Dispatch {
                    pipeline,
                    parameters: (page, range),
                    bindings,
                    groups: [width, height],
                } => {
                    let parameters = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                        buffer: &buffers.sent[*page],
                        offset: range.start as u64,
                        size: wgpu::BufferSize::new(range.len() as u64),
                    });
                    let storage = bindings
                        .iter()
                        .map(|at| buffers.get(at).as_entire_binding());
                    let entries = (0..).zip(std::iter::once(parameters).chain(storage));
                    let entries: Vec<_> = entries
                        .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
                        .collect();
                    let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                        label: None,
                        layout: &pipeline.layout,
                        entries: &entries,
                    });
                    let pass = open.get_or_insert_with(|| {
                        (encoder.begin_compute_pass(&Default::default())).forget_lifetime()
                    });
                    pass.set_pipeline(&pipeline.raw);
                    pass.set_bind_group(0, &group, &[]);
                    pass.dispatch_workgroups(*width, *height, 1);
                }
            }
        }
        drop(open);
        encoder.finish()
    }

    /// Runs the commands, and maps the pages that they fill.
    fn execute(&self, commands: wgpu::CommandBuffer, pages: &[wgpu::Buffer]) -> Result<(), Error> {
        let submission = self.queue.submit([commands]);
        let submission = submission.ok_or_else(|| failure("it took no commands"))?;
        let (sender, receiver) = mpsc::channel();
        for page in pages {
            let sender = sender.clone();
            page.map_async(wgpu::MapMode::Read, .., move |outcome| {
                let _ = sender.send(outcome);
            });
        }
        drop(sender);
        let until_done = wgpu::PollType::Wait {
            submission_index: Some(submission),
            timeout: None,
        };
        self.device.poll(until_done).map_err(failure)?;
        self.alive()?;
        // Another thread's wait may be the one that calls back, a moment later.
        (pages.iter()).try_for_each(|_| receiver.recv().map_err(failure)?.map_err(failure))
    }

    fn count(&self, work: &Work, submissions: usize, dispatches: usize) {
        let mut counts = lock(&self.counts);
        counts.submissions += submissions as u64;
        counts.dispatches += dispatches as u64;
        counts.uploaded += work.uploaded as u64;
        for Download { dtype, from, .. } in &work.downloads {
            let len = from.1.len() / crate::element_bytes(*dtype);
            counts.downloaded += (len * dtype.size()) as u64;
        }
    }
}

fn deliver(download: &Download, bytes: &[u8]) {
    if download.dtype == DType::Bool {
        for (n, word) in bytes.as_chunks::<4>().0.iter().enumerate() {
            // SAFETY: the caller of `download` promised room for these elements.
            unsafe { download.host.add(n).write(u8::from(*word != [0; 4])) };
        }
    } else {
        // SAFETY: as above, and a mapped page is no part of the caller's memory.
        unsafe { (download.host).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}

fn failure(error: impl std::fmt::Display) -> Error {
    Error::Other(format!("the GPU failed: {error}"))
}

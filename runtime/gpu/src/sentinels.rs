//! Proof that all of a batch has run.
//!
//! On Metal, wgpu reports a command buffer that has failed as complete, and later ones may still run
//! (<https://github.com/gfx-rs/wgpu/issues/9545>). Each compute pass and each segment of copies is a
//! command buffer of its own. So each ends by writing the batch's stamp to a word that comes back.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::batch::{Memory, Step, Work};
use crate::kernel::{Pass, Slot};
use crate::{Error, Gpu};

static STAMPING: LazyLock<Pass> = LazyLock::new(|| Pass {
    source: "struct Sentinel { word: u32, stamp: u32 }
        @group(0) @binding(0) var<uniform> sentinel: Sentinel;
        @group(0) @binding(1) var<storage, read_write> words: array<u32>;
        @compute @workgroup_size(1) fn main() { words[sentinel.word] = sentinel.stamp; }"
        .into(),
    pipeline: Default::default(),
    bindings: vec![Slot::Faults],
    parameters: Vec::new(),
    shifted: Vec::new(),
    groups: 1,
    rounds: 1,
});

/// A page that is received, and bytes of it.
pub(crate) type Received = (usize, Range<usize>);

pub(crate) struct Sentinels {
    stamp: [u8; 4],
    stamped: Vec<Received>,
    /// The records of faults.
    pub records: Option<Received>,
    /// The size of the buffer that holds those, and then a word for each compute pass.
    pub fault_bytes: usize,
}

impl Sentinels {
    /// Adds to `work` the steps that write them, and that bring them back with the records.
    pub fn new(gpu: &Gpu, work: &mut Work) -> Result<Self, Error> {
        // Odd, so that it is not zero, and new, so that no earlier batch has left it in memory.
        static NEXT: AtomicU32 = AtomicU32::new(0x5eed_0001);
        let stamp = NEXT.fetch_add(2, Ordering::Relaxed).to_le_bytes();
        let (page, range) = work.send(&stamp, 4);
        let source = (Memory::Sent(page), range.start);

        let (mut stamped, mut words) = (Vec::new(), work.record_words);
        let mut steps = std::mem::take(&mut work.steps).into_iter().peekable();
        while let Some(step) = steps.next() {
            let is_copy = step.is_copy();
            work.steps.push(step);
            if steps.peek().is_some_and(|next| next.is_copy() == is_copy) {
                continue;
            }
            if is_copy {
                stamped.push(work.receive(source.clone(), 4));
                continue;
            }
            let parameters = [(words as u32).to_le_bytes(), stamp, [0; 4], [0; 4]];
            let parameters = work.send(parameters.as_flattened(), gpu.alignment);
            work.steps.push(Step::Dispatch {
                pipeline: gpu.pipeline(&STAMPING)?,
                parameters,
                bindings: vec![Memory::Faults],
                groups: [1, 1],
            });
            words += 1;
        }

        let records = (words > 0).then(|| {
            let (page, range) = work.receive((Memory::Faults, 0), 4 * words);
            let end = range.start + 4 * work.record_words;
            stamped.push((page, end..range.end));
            (page, range.start..end)
        });
        Ok(Self {
            stamp,
            stamped,
            records,
            fault_bytes: 4 * words,
        })
    }

    /// `read` gives what has come back.
    pub fn check<'a>(&self, read: impl Fn(&Received) -> &'a [u8]) -> Result<(), Error> {
        let mut words = self.stamped.iter().flat_map(|at| read(at).as_chunks().0);
        match words.all(|word| *word == self.stamp) {
            true => Ok(()),
            false => Err(Error::Other(
                "its driver has dropped part of the work, as it does with work that takes too long or lacks memory".into(),
            )),
        }
    }
}

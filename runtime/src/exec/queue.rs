//! What the executor asks of a GPU during one run.

use super::operand::Operand;
use super::schedule::Move;
use crate::array::Packs;
use crate::error::Result;

/// Work for a GPU. It is submitted when the CPU needs something from it, and at the end.
pub(crate) trait Queue: Sync {
    /// Adds buffers of at least these sizes to `buffers`, which must be given back even after an error.
    fn lend(&self, sizes: &[usize], buffers: &mut Vec<Packs>) -> Result<()>;

    /// Takes back what was lent for `bytes` in all.
    fn take_back(&self, bytes: usize, buffers: &mut Vec<Packs>);

    #[cfg(feature = "gpu")]
    fn dispatch(
        &self,
        kernel: &eingraph_gpu::Kernel,
        operands: [&[Operand<'_>]; 2],
        faults: &super::faults::Faults,
    ) -> Result<()>;

    /// Uploads or downloads.
    fn transfer(&self, from: Operand<'_>, to: Operand<'_>, work: &Move) -> Result<()>;

    /// Copies all of one dense buffer to another.
    fn copy(&self, from: Operand<'_>, to: Operand<'_>) -> Result<()>;

    /// Makes the host's memory fit to use.
    fn settle(&self) -> Result<()>;

    /// Submits the work and waits for it.
    fn finish(&self) -> Result<()>;
}

/// The buffers of one frame's temporaries on the GPU.
#[derive(Default)]
pub(super) struct Buffers<'a> {
    pub(super) all: Vec<Packs>,
    /// The queue that lent them, and the bytes that were asked of it.
    lender: Option<(&'a dyn Queue, usize)>,
}

impl<'a> Buffers<'a> {
    pub(super) fn new(queue: &'a dyn Queue, sizes: &[usize]) -> Result<Self> {
        let mut buffers = Self {
            all: Vec::new(),
            lender: Some((queue, sizes.iter().sum())),
        };
        queue.lend(sizes, &mut buffers.all).map(|()| buffers)
    }
}

impl Drop for Buffers<'_> {
    fn drop(&mut self) {
        if let Some((queue, bytes)) = self.lender {
            queue.take_back(bytes, &mut self.all);
        }
    }
}

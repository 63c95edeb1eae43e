//! The copies of one constant or one value of a variable, which live as long as it does: packed
//! ones, and one on the GPU. An array that is on the GPU alone has just that.
//!
//! A packed copy is made when it is wanted for the second time, if the session's budget has room for it.
//! Until then a product packs as it goes, with the same bits in its result.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

#[cfg(feature = "gpu")]
use eingraph_gpu::{self as backend, element_bytes};
use eingraph_kernels::{Buffer, Contraction, PackedLayout, Threads};

use super::Memory;
#[cfg(feature = "gpu")]
use crate::{
    error::Result,
    gpu::{OpenGpu, failure},
};

/// By default, copies may take the size of the constants and variables that a plan only reads, over this.
const DIVISOR: usize = 8;

/// They may always take this much, which no one misses.
const LEAST: usize = 8 << 20;

/// The bytes that the copies made for one session may take.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    given: Option<usize>,
    /// The most that any plan has read.
    invariant: AtomicUsize,
    used: AtomicUsize,
}

impl Budget {
    pub(crate) fn new(given: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            given,
            ..Self::default()
        })
    }

    /// Hears of a plan that reads `bytes` of constants and variables.
    pub(crate) fn cover(&self, bytes: usize) {
        self.invariant.fetch_max(bytes, Ordering::Relaxed);
    }

    fn allocate(self: &Arc<Self>, bytes: usize) -> Option<Packed> {
        let limit =
            (self.given).unwrap_or(LEAST.max(self.invariant.load(Ordering::Relaxed) / DIVISOR));
        let more = |used: usize| used.checked_add(bytes).filter(|&used| used <= limit);
        (self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, more))
        .ok()?;
        let lease = Lease(Arc::clone(self), bytes);
        Some(Packed {
            buffer: Buffer::new(bytes)?,
            _lease: lease,
        })
    }
}

/// Bytes that go back to their budget when this is dropped.
#[derive(Debug)]
struct Lease(Arc<Budget>, usize);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.used.fetch_sub(self.1, Ordering::Relaxed);
    }
}

#[derive(Debug)]
pub(crate) struct Packed {
    pub(crate) buffer: Buffer,
    _lease: Lease,
}

/// By arrangement, and then by where in the array the packed part starts. `None` has been wanted.
type Copies = HashMap<PackedLayout, HashMap<isize, Option<Arc<Packed>>>>;

#[derive(Debug, Default)]
pub(crate) struct Packs {
    packed: RwLock<Copies>,
    #[cfg(feature = "gpu")]
    on_gpu: std::sync::OnceLock<backend::Buffer>,
}

#[cfg(feature = "gpu")]
impl Packs {
    /// Those of an array that is yet to be written on the GPU.
    pub(crate) fn on_gpu(gpu: OpenGpu, bytes: usize) -> Result<Self> {
        Ok(Self {
            packed: RwLock::default(),
            on_gpu: gpu.buffer(bytes).map_err(failure)?.into(),
        })
    }

    pub(crate) fn mirrored(&self) -> Option<&backend::Buffer> {
        self.on_gpu.get()
    }

    pub(crate) fn mirrored_bytes(&self) -> usize {
        self.mirrored().map_or(0, backend::Buffer::bytes)
    }

    /// The array on the GPU, where the first call uploads it.
    ///
    /// # Safety
    ///
    /// Unless it is there already, `whole` must be this dense array, and fit to read.
    pub(crate) unsafe fn mirror(&self, gpu: OpenGpu, whole: Memory) -> Result<&backend::Buffer> {
        if let Some(buffer) = self.mirrored() {
            return Ok(buffer);
        }
        let (dtype, len) = (whole.dtype, whole.reach.end as usize);
        let (buffer, mut batch) = (
            gpu.buffer(len * element_bytes(dtype)).map_err(failure)?,
            gpu.batch(),
        );
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(whole.origin, len * dtype.size()) };
        let to = backend::Operand {
            buffer: &buffer,
            shift: 0,
        };
        (batch.upload(dtype, bytes, to).and_then(|()| batch.finish())).map_err(failure)?;
        Ok(self.on_gpu.get_or_init(|| buffer))
    }
}

impl Packs {
    /// The packed form of `operand`, which is this array moved by `shift` elements.
    ///
    /// # Safety
    ///
    /// `operand` must be fit to read, and hold the same values at every call.
    pub(crate) unsafe fn get(
        &self,
        kernel: &Contraction,
        operand: Memory,
        shift: isize,
        budget: &Arc<Budget>,
        threads: &Threads,
    ) -> Option<Arc<Packed>> {
        let layout = kernel.packed_layout()?;
        let copies = self.packed.read().unwrap_or_else(PoisonError::into_inner);
        let known = copies
            .get(layout)
            .and_then(|parts| parts.get(&shift))
            .cloned();
        drop(copies);
        let (dtype, len) = (operand.dtype, kernel.packed_len());
        let packed = match known {
            Some(Some(packed)) => return Some(packed),
            Some(None) => Some(Arc::new(budget.allocate(len.saturating_mul(dtype.size()))?)),
            None => None,
        };
        if let Some(packed) = &packed {
            let to = Memory::dense(packed.buffer.as_ptr(), dtype, len);
            // SAFETY: the caller's promise, and nothing else has the new buffer.
            unsafe { kernel.pack(operand.input(), to.output(), threads) };
            if threads.stopped() {
                return None;
            }
        }
        let mut copies = self.packed.write().unwrap_or_else(PoisonError::into_inner);
        let place = copies
            .entry(layout.clone())
            .or_default()
            .entry(shift)
            .or_default();
        *place = place.take().or(packed);
        place.clone()
    }
}

//! Per-thread working memory that outlives a kernel call, so a warm run allocates nothing.
//!
//! A buffer is taken out of the thread's pool while in use, so a kernel that starts in the middle
//! of another gets a different one. The pool also records what was asked of it, which lets a
//! calling thread give its workers as much.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::RefCell;
use std::mem::{swap, take};

use crate::buffer::Buffer;

/// How deeply loans may nest and still be pooled: a fused loop, a split sum and packing need three.
const DEPTH: usize = 6;

thread_local! {
    static POOL: RefCell<ScratchPool> = const {
        RefCell::new(ScratchPool { buffers: [const { None }; DEPTH], lent: 0, asked: Demand::NONE })
    };
}

/// The most bytes asked for at each depth of nesting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand([usize; DEPTH]);

impl Demand {
    pub const NONE: Self = Self([0; DEPTH]);

    pub fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].max(other.0[at])))
    }
}

/// A buffer for each depth of nesting.
#[derive(Debug, Default)]
pub(crate) struct ScratchPool {
    buffers: [Option<Buffer>; DEPTH],
    lent: usize,
    asked: Demand,
}

/// Lends `work` at least `bytes` uninitialised bytes. Callers bound `bytes` by cache sizes.
pub fn with_scratch<R>(bytes: usize, work: impl FnOnce(*mut u8) -> R) -> R {
    let mut loan = Loan(with_pool(|pool| pool.lend(bytes)).flatten());
    work(grown(&mut loan.0, bytes).as_ptr())
}

/// Runs `work`, and says what it asked for beyond the loans already made.
pub(crate) fn measure<R>(work: impl FnOnce() -> R) -> (R, Demand) {
    let earlier = with_pool(|pool| take(&mut pool.asked)).unwrap_or_default();
    let result = work();
    let demand = with_pool(|pool| {
        let asked = pool.asked;
        pool.asked = earlier.max(asked);
        let deeper = |at: usize| asked.0.get(pool.lent + at).copied().unwrap_or(0);
        Demand(std::array::from_fn(deeper))
    });
    (result, demand.unwrap_or_default())
}

/// [`ScratchPool::provide`] for this thread.
pub(crate) fn provide(demand: Demand) {
    with_pool(|pool| pool.provide(demand));
}

impl ScratchPool {
    /// Makes sure that `demand` can be met without allocating.
    pub fn provide(&mut self, demand: Demand) {
        for (buffer, bytes) in self.buffers.iter_mut().skip(self.lent).zip(demand.0) {
            if bytes > 0 {
                grown(buffer, bytes);
            }
        }
    }

    /// Runs `work`, which must not unwind, with this as the thread's pool.
    pub fn serve<R>(&mut self, work: impl FnOnce() -> R) -> R {
        with_pool(|pool| swap(pool, self));
        let result = work();
        with_pool(|pool| swap(pool, self));
        result
    }

    fn lend(&mut self, bytes: usize) -> Option<Buffer> {
        self.lent += 1;
        let asked = self.asked.0.get_mut(self.lent - 1)?;
        *asked = bytes.max(*asked).max(1);
        self.buffers[self.lent - 1].take()
    }
}

/// A buffer on its way back to the pool.
struct Loan(Option<Buffer>);

impl Drop for Loan {
    fn drop(&mut self) {
        with_pool(|pool| {
            pool.lent -= 1;
            if let Some(place) = pool.buffers.get_mut(pool.lent) {
                *place = self.0.take();
            }
        });
    }
}

/// `None` while the thread is exiting and its pool is gone.
fn with_pool<R>(work: impl FnOnce(&mut ScratchPool) -> R) -> Option<R> {
    POOL.try_with(|pool| work(&mut pool.borrow_mut())).ok()
}

fn grown(buffer: &mut Option<Buffer>, bytes: usize) -> &Buffer {
    buffer.take_if(|buffer| buffer.bytes() < bytes);
    buffer.get_or_insert_with(|| {
        Buffer::new(bytes).unwrap_or_else(|| handle_alloc_error(Layout::new::<u8>()))
    })
}

//! The memory for intermediates that is kept between runs, and when it is given back.
//!
//! An engine keeps its small workspaces for as long as it lives. The large ones of all engines are
//! in one list, so that any run of the process ages them, and one that needs the room frees them.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use eingraph_kernels::{Buffer, machine_memory};

#[cfg(feature = "gpu")]
use crate::array::Packs;
use crate::error::{Error, Result};

/// Memory that this many runs have not needed is given back.
pub(crate) const IDLE_RUNS: u64 = 1000;

/// A large workspace is also given back by the first runs after this long. Making it anew takes
/// well under a second for each gigabyte.
const IDLE_TIME: Duration = Duration::from_secs(10);

/// The bytes from which a run or a buffer is large.
const LARGE: usize = 4 << 20;

/// Each thread counts its small runs in batches of this many, to spare them the lock.
const BATCH: u64 = 64;

static IDLE: Mutex<Idle> = Mutex::new(Idle::new());

/// Whether [`IDLE`] holds any buffer. While it does not, a small run pays only for reading this.
static IS_ANY_IDLE: AtomicBool = AtomicBool::new(false);

/// A workspace this small lives on the stack, which spares a tiny run the pool's lock.
#[repr(align(64))]
struct StackWorkspace(MaybeUninit<[u8; 2048]>);

/// The workspaces of an engine's finished runs: one for each run that there has been at the same time.
#[derive(Debug)]
pub(crate) struct Workspaces {
    id: u64,
    small: Mutex<Vec<Buffer>>,
    #[cfg(feature = "gpu")]
    on_gpu: Mutex<Vec<GpuWorkspace>>,
}

impl Default for Workspaces {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            small: Mutex::default(),
            #[cfg(feature = "gpu")]
            on_gpu: Mutex::default(),
        }
    }
}

impl Workspaces {
    #[cfg(feature = "gpu")]
    pub(super) fn on_gpu(&self) -> MutexGuard<'_, Vec<GpuWorkspace>> {
        locked(&self.on_gpu)
    }

    /// Lends `bytes` to a run that allocates `peak` in all. No lock is held during `work`.
    #[inline(always)]
    pub(super) fn lend(
        &self,
        bytes: usize,
        peak: usize,
        work: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        let large = match IS_ANY_IDLE.load(Ordering::Relaxed) || bytes >= LARGE {
            true => self.begin(bytes, peak),
            false => None,
        };
        if bytes <= size_of::<StackWorkspace>() {
            return work(StackWorkspace(MaybeUninit::uninit()).0.as_mut_ptr().cast());
        }
        let (pooled, needed) = match large {
            Some(kept) => (Some(kept.buffer), Some(kept.needed)),
            None if bytes >= LARGE => (None, None),
            None => (locked(&self.small).pop(), None),
        };
        let buffer = (pooled.filter(|buffer| buffer.bytes() >= bytes))
            .or_else(|| Buffer::new(bytes))
            .ok_or(Error::out_of_memory(bytes, None))?;
        let outcome = work(buffer.as_ptr());
        match bytes >= LARGE {
            // A run that would do with far less does not keep the buffer alive.
            true => self.keep(
                needed.filter(|_| is_oversized(buffer.bytes(), bytes)),
                buffer,
            ),
            false => locked(&self.small).push(buffer),
        }
        outcome
    }

    /// Counts a run, frees what is due, and finds a large workspace if the run needs one.
    #[inline(never)]
    fn begin(&self, bytes: usize, peak: usize) -> Option<Kept> {
        thread_local! {
            static RUNS: Cell<u64> = const { Cell::new(0) };
        }
        let runs = match peak {
            LARGE.. => 1,
            _ if RUNS.replace(RUNS.get() + 1).is_multiple_of(BATCH) => BATCH,
            _ => return None,
        };
        let now = Instant::now();
        let (found, _freed) = with_idle(|idle| {
            idle.runs += runs;
            let found = (bytes >= LARGE)
                .then(|| idle.take(self.id, bytes, now))
                .flatten();
            let held = idle
                .kept
                .iter()
                .chain(&found)
                .map(|kept| kept.buffer.bytes());
            let reused = found
                .as_ref()
                .map_or(0, |kept| kept.buffer.bytes().min(bytes));
            match peak >= LARGE
                && held.fold(peak.saturating_sub(reused), usize::saturating_add)
                    > machine_memory() / 2
            {
                true => (
                    found.filter(|kept| !is_oversized(kept.buffer.bytes(), bytes)),
                    idle.kept.drain(..).collect(),
                ),
                false => (found, idle.expired(now)),
            }
        });
        found
    }

    #[inline(never)]
    fn keep(&self, needed: Option<Moment>, buffer: Buffer) {
        let (owner, now) = (self.id, Instant::now());
        with_idle(|idle| {
            let needed = needed.unwrap_or((idle.runs, now));
            idle.kept.push(Kept {
                buffer,
                owner,
                needed,
            });
        });
    }
}

impl Drop for Workspaces {
    fn drop(&mut self) {
        if IS_ANY_IDLE.load(Ordering::Relaxed) {
            let is_own = |kept: &mut Kept| kept.owner == self.id;
            drop(with_idle(|idle| {
                Vec::from_iter(idle.kept.extract_if(.., is_own))
            }));
        }
    }
}

/// The count of runs, and the time.
type Moment = (u64, Instant);

struct Kept {
    buffer: Buffer,
    owner: u64,
    /// When a run last needed it.
    needed: Moment,
}

/// The large workspaces that no run is using.
struct Idle {
    kept: Vec<Kept>,
    runs: u64,
    /// How many runs a workspace waits to be needed again.
    patience: u64,
    /// The owner and the size of the last that ran out of patience, and when that was.
    given_back: Option<(u64, usize, Instant)>,
}

impl Idle {
    const fn new() -> Self {
        Self {
            kept: Vec::new(),
            runs: 0,
            patience: IDLE_RUNS,
            given_back: None,
        }
    }

    /// The owner's least workspace that holds `bytes`, or else one for a new one to replace.
    fn take(&mut self, owner: u64, bytes: usize, now: Instant) -> Option<Kept> {
        let own = self
            .kept
            .iter()
            .enumerate()
            .filter(|(_, kept)| kept.owner == owner);
        let best = own.min_by_key(|(_, kept)| (kept.buffer.bytes() < bytes, kept.buffer.bytes()));
        if let Some((position, _)) = best {
            return Some(self.kept.swap_remove(position));
        }
        // Where many small runs come between large ones, a workspace is soon wanted back.
        let is_regretted = |&(whose, size, then): &(u64, usize, Instant)| {
            whose == owner && !is_oversized(size, bytes) && now - then < IDLE_TIME
        };
        self.patience = match self.given_back.take_if(|given| is_regretted(given)) {
            Some(_) => self.patience.saturating_mul(4),
            None if self.kept.is_empty() => IDLE_RUNS,
            None => self.patience,
        };
        None
    }

    fn expired(&mut self, now: Instant) -> Vec<Kept> {
        let is_expired = |kept: &mut Kept| {
            self.runs - kept.needed.0 > self.patience || now - kept.needed.1 > IDLE_TIME
        };
        let expired = Vec::from_iter(self.kept.extract_if(.., is_expired));
        if let Some(kept) = expired.last() {
            self.given_back = Some((kept.owner, kept.buffer.bytes(), now));
        }
        expired
    }
}

/// The buffers for a run's temporaries on the GPU.
#[cfg(feature = "gpu")]
#[derive(Debug, Default)]
pub(super) struct GpuWorkspace {
    pub(super) buffers: Vec<Packs>,
    /// The runs in a row that would have done with far less.
    oversized_for: u64,
}

#[cfg(feature = "gpu")]
impl GpuWorkspace {
    /// Ends a run that had asked for `bytes` at once.
    pub(super) fn age(&mut self, bytes: usize) {
        let held = self.buffers.iter().map(Packs::mirrored_bytes).sum();
        self.oversized_for = match held >= LARGE && is_oversized(held, bytes) {
            true => self.oversized_for + 1,
            false => 0,
        };
        if self.oversized_for > IDLE_RUNS {
            *self = Self::default();
        }
    }
}

fn is_oversized(held: usize, needed: usize) -> bool {
    held / 2 > needed
}

/// Buffers that `change` returns are freed after the lock is.
fn with_idle<R>(change: impl FnOnce(&mut Idle) -> R) -> R {
    let mut idle = locked(&IDLE);
    let result = change(&mut idle);
    IS_ANY_IDLE.store(!idle.kept.is_empty(), Ordering::Relaxed);
    result
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

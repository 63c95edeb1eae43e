//! The calls into MPI. One thread makes them at a time, and none of them holds a core while it waits.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use eingraph_ir::DType;
use eingraph_kernels::Reach;
use mpi::collective::SystemOperation;
use mpi::datatype::{DynBuffer, DynBufferMut, UncommittedUserDatatype, UserDatatype};
use mpi::request::{Request, Scope, StaticScope, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Root, Source};
use mpi::{Count, Rank, Tag};

use crate::array::Memory;
use crate::compile::block::Block;
use crate::exec::exchange::Message;

/// Commands and replies, and then tensors.
const CONTROL: Tag = 1;
const DATA: Tag = 2;

/// Anything longer goes in parts. MPI counts in 32 bits, and each part that ends shows that the
/// wait is worth a core.
const PART_BYTES: usize = 4 << 20;

/// A wait polls for this long, then sleeps for a fraction of the time so far, up to a bound.
const POLLING: Duration = Duration::from_millis(2);
const SLEEP_DIVISOR: u32 = 16;
const MAX_SLEEP: Duration = Duration::from_millis(1);

static CALLS: Mutex<Signals> = Mutex::new(Signals(RefCell::new(Vec::new())));

/// The sends that [`World::signal`] has started.
struct Signals(RefCell<Vec<Request<'static, [u8]>>>);

// SAFETY: a request is a handle, which any thread may use while no other is in MPI.
unsafe impl Send for Signals {}

/// The right to call MPI, which must have been initialised.
pub(super) struct World {
    pub(super) all: SimpleCommunicator,
    signals: MutexGuard<'static, Signals>,
}

impl World {
    pub(super) fn lock() -> Self {
        Self::holding(CALLS.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn try_lock() -> Option<Self> {
        match CALLS.try_lock() {
            Ok(guard) => Some(Self::holding(guard)),
            Err(TryLockError::Poisoned(guard)) => Some(Self::holding(guard.into_inner())),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn holding(guard: MutexGuard<'static, Signals>) -> Self {
        Self {
            all: SimpleCommunicator::world(),
            signals: guard,
        }
    }

    /// Ends every rank with the status of a panic. A thread that is inside MPI cannot hold this up.
    pub(super) fn abort() -> ! {
        let start = Instant::now();
        let late = || start.elapsed() > Duration::from_millis(200);
        let _calls = wait(|| Self::try_lock().map(Some).or(late().then_some(None)));
        SimpleCommunicator::world().abort(101)
    }

    /// Only for the thread that initialised MPI. No call can follow, since the lock stays held.
    pub(super) fn finalize(self) {
        // SAFETY: MPI is initialised, no other thread is in it, and no request is pending.
        unsafe { mpi::ffi::MPI_Finalize() };
        std::mem::forget(self);
    }

    pub(super) fn rank(&self) -> usize {
        self.all.rank() as usize
    }

    pub(super) fn size(&self) -> usize {
        self.all.size() as usize
    }

    /// Starts to send a short command or reply, which `peer` gets before any later one.
    pub(super) fn signal(&self, peer: usize, bytes: &'static [u8]) {
        let peer = self.all.process_at_rank(peer as Rank);
        let request = peer.immediate_send_with_tag(StaticScope, bytes, CONTROL);
        self.signals.0.borrow_mut().push(request);
    }

    /// Waits for the signals' sends to end, for which their peers may have to be listening.
    pub(super) fn finish_signals(&self) {
        for request in self.signals.0.take() {
            finish(request, &mut || ());
        }
    }

    /// Sends a command or a reply, and may wait until `peer` takes it. A part of the greatest length says that another follows.
    pub(super) fn post(&self, peer: usize, bytes: &[u8]) {
        let last = bytes.len().is_multiple_of(PART_BYTES).then_some(&[][..]);
        for part in bytes.chunks(PART_BYTES).chain(last) {
            let peer = self.all.process_at_rank(peer as Rank);
            scope(|scope| {
                finish(
                    peer.immediate_send_with_tag(scope, part, CONTROL),
                    &mut || (),
                )
            });
        }
    }

    /// The next command or reply, with its sender, if one has come.
    pub(super) fn collect(&self) -> Option<(usize, Vec<u8>)> {
        let status = self.all.any_process().immediate_probe_with_tag(CONTROL)?;
        let (peer, mut bytes) = (self.all.process_at_rank(status.source_rank()), Vec::new());
        loop {
            let part: Vec<u8> = peer.receive_vec_with_tag(CONTROL).0;
            bytes.extend_from_slice(&part);
            if part.len() < PART_BYTES {
                return Some((status.source_rank() as usize, bytes));
            }
        }
    }

    /// The largest of the ranks' `own` numbers.
    pub(super) fn most(&self, own: i32, meanwhile: &mut dyn FnMut()) -> i32 {
        let mut largest = 0;
        scope(|scope| {
            let most = SystemOperation::max();
            finish(
                self.all
                    .immediate_all_reduce_into(scope, &own, &mut largest, most),
                meanwhile,
            )
        });
        largest
    }

    /// Gives whether every sender had its data. Without an `input`, this one says that it has not.
    ///
    /// # Safety
    ///
    /// The sends must be fit to read, and nothing else may use the elements that are received.
    pub(super) unsafe fn exchange(
        &self,
        (sends, input): (&[Message], Option<Memory>),
        (receives, output): (&[Message], Memory),
        meanwhile: &mut dyn FnMut(),
    ) -> bool {
        let incoming = parts(receives, output, true);
        let outgoing = parts(sends, input.unwrap_or(output), input.is_some());
        // SAFETY: each part is within its buffer, and the caller promises the rest.
        let mut targets: Vec<_> = incoming
            .iter()
            .map(|part| unsafe { part.target() })
            .collect();
        // SAFETY: as above.
        let sources: Vec<_> = outgoing
            .iter()
            .map(|part| unsafe { part.source() })
            .collect();
        scope(|scope| {
            let peer = |part: &Part| self.all.process_at_rank(part.peer);
            let receive =
                |(part, target)| peer(part).immediate_receive_into_with_tag(scope, target, DATA);
            let receiving: Vec<_> = incoming.iter().zip(&mut targets).map(receive).collect();
            let send = |(part, source)| peer(part).immediate_send_with_tag(scope, source, DATA);
            let sending: Vec<_> = outgoing.iter().zip(&sources).map(send).collect();
            let mut is_whole = true;
            let mut sending = sending.into_iter();
            for request in receiving {
                is_whole &= finish(request, meanwhile).count(u8::equivalent_datatype()) != 0;
            }
            sending
                .by_ref()
                .for_each(|request| _ = finish(request, meanwhile));
            is_whole
        })
    }

    /// All ranks must be here already, since this does not sleep.
    ///
    /// # Safety
    ///
    /// The message must be fit to read on the root. Elsewhere, nothing else may use its elements.
    pub(super) unsafe fn broadcast(&self, root: usize, message: &[Message], memory: Memory) {
        for part in parts(message, memory, true) {
            // SAFETY: the caller's promise. The root's buffer is only read.
            (self.all.process_at_rank(root as Rank)).broadcast_into(&mut unsafe { part.target() });
        }
    }

    /// Replaces a dense array by its sum over all ranks, which must be here already.
    ///
    /// # Safety
    ///
    /// Its elements must be written, and nothing else may use them.
    pub(super) unsafe fn sum(&self, array: &Message, memory: Memory) {
        /// # Safety
        ///
        /// As for `sum`, of the `bytes` at `start`, which must be aligned for `T`.
        unsafe fn sum_as<T: Equivalence + Copy>(world: &World, start: *mut u8, bytes: usize) {
            // SAFETY: the caller's promise, and elements are aligned.
            let all = unsafe {
                std::slice::from_raw_parts_mut(start.cast::<T>(), bytes / size_of::<T>())
            };
            let mut own = Vec::new();
            for part in all.chunks_mut(PART_BYTES / size_of::<T>()) {
                part.clone_into(&mut own);
                world
                    .all
                    .all_reduce_into(&own[..], part, SystemOperation::sum());
            }
        }
        let bytes = array.shape.iter().product::<usize>() * memory.dtype.size();
        // Unsigned sums wrap as ours do, and a complex sum is that of each part.
        let sum = match memory.dtype.real() {
            DType::F32 => sum_as::<f32>,
            DType::F64 => sum_as::<f64>,
            DType::I32 => sum_as::<u32>,
            DType::I64 => sum_as::<u64>,
            other => unreachable!("{other} is never added"),
        };
        // SAFETY: the caller's promise.
        unsafe { sum(self, checked_start(array, memory), bytes) }
    }
}

/// Calls `ready` until it gives something, ever less often.
pub(super) fn wait<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = ready() {
            return found;
        }
        match start.elapsed() {
            waited if waited < POLLING => thread::yield_now(),
            waited => thread::sleep(MAX_SLEEP.min(waited / SLEEP_DIVISOR)),
        }
    }
}

fn finish<'a, D: ?Sized>(
    request: Request<'a, D, impl Scope<'a>>,
    meanwhile: &mut dyn FnMut(),
) -> mpi::point_to_point::Status {
    let mut pending = Some(request);
    wait(|| {
        let outcome = pending
            .take()?
            .test()
            .map_err(|request| pending = Some(request));
        outcome.map_err(|()| meanwhile()).ok()
    })
}

/// A part of a message, as MPI describes strided memory.
struct Part {
    peer: Rank,
    start: *mut u8,
    /// 1, or 0 in place of data.
    count: Count,
    layout: UserDatatype,
}

impl Part {
    /// # Safety
    ///
    /// The part's elements must stay fit to read while the buffer lives.
    unsafe fn source(&self) -> DynBuffer<'_> {
        // SAFETY: the caller's promise.
        unsafe { DynBuffer::from_raw(self.start, self.count, self.layout.as_ref()) }
    }

    /// # Safety
    ///
    /// Nothing else may use the part's elements while the buffer lives, unless MPI only reads them.
    unsafe fn target(&self) -> DynBufferMut<'_> {
        // SAFETY: the caller's promise.
        unsafe { DynBufferMut::from_raw(self.start, self.count, self.layout.as_ref()) }
    }
}

/// Only the shape decides the parts, so that both ends of a message agree on them.
fn parts(messages: &[Message], memory: Memory, has_data: bool) -> Vec<Part> {
    let (size, mut parts) = (memory.dtype.size(), Vec::new());
    for message in messages {
        for slab in Block::slabs(&message.shape, PART_BYTES / size) {
            let slab = Message::new(message.peer, &slab, message.offset, &message.strides);
            let axes = slab.shape.iter().zip(&slab.strides).rev();
            let (mut axes, mut run) = (axes.filter(|&(&extent, _)| extent > 1).peekable(), 1);
            while let Some((extent, _)) = axes.next_if(|&(_, &stride)| stride == run as isize) {
                run *= extent;
            }
            let run = UncommittedUserDatatype::contiguous(
                (run * size) as Count,
                &u8::equivalent_datatype(),
            );
            let layout = axes.fold(run, |inner, (&extent, &stride)| {
                let step = (stride * size as isize) as mpi::Address;
                UncommittedUserDatatype::heterogeneous_vector(extent as Count, 1, step, &inner)
            });
            parts.push(Part {
                peer: message.peer as Rank,
                start: if has_data {
                    checked_start(&slab, memory)
                } else {
                    memory.origin
                },
                count: has_data.into(),
                layout: layout.commit(),
            });
        }
    }
    parts
}

/// The address of a message's first element.
fn checked_start(message: &Message, memory: Memory) -> *mut u8 {
    let axes = message
        .shape
        .iter()
        .copied()
        .zip(message.strides.iter().copied());
    let reach = Reach::new(message.offset, axes);
    assert!(memory.reach.start <= reach.start && reach.end <= memory.reach.end);
    memory.shifted(message.offset).origin
}

//! One rank's side of one run: its exchanges, and how word of a failure gets round.
//!
//! A worker that fails alarms the master, which tells all to stop. Kernels hear of that because
//! they ask often whether to go on, and every few milliseconds the answer looks for a message. Both
//! sides may speak at once, or the other may be in a collective, so neither waits to be heard.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use eingraph_kernels::{Stop, Threads};
use mpi::traits::CommunicatorCollectives;

use super::protocol::{Order, Reply};
use super::world::{World, wait};
use crate::array::Memory;
use crate::cluster::sharding::{Mesh, Sharding, Span};
use crate::cluster::team::{Location, Relocation};
use crate::compile::block::Block;
use crate::error::{Error, Result};
use crate::exec::exchange::{Link, Message, Messages, Pattern};

const MICROSECONDS_PER_LOOK: u64 = 5_000;

#[derive(Debug)]
pub(super) struct Run {
    rank: usize,
    workers: usize,
    /// The caller's threads, which its timeout or cancellation stops.
    threads: Threads,
    is_traced: bool,
    has_failed: AtomicBool,
    created: Instant,
    /// When to look for messages next, in microseconds from then.
    next_look: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    error: Option<Error>,
    /// Whether the others have been told of the failure, or have told us.
    is_known: bool,
    /// When all workers had set out.
    start: Option<Instant>,
    /// On the master, those that have come, with their ranks.
    replies: Vec<(usize, Reply)>,
}

impl Run {
    pub(super) fn new(threads: &Threads, is_traced: bool) -> Arc<Self> {
        let world = World::lock();
        Arc::new(Self {
            rank: world.rank(),
            workers: world.size(),
            threads: threads.clone(),
            is_traced,
            has_failed: AtomicBool::new(false),
            created: Instant::now(),
            next_look: AtomicU64::new(MICROSECONDS_PER_LOOK),
            state: Mutex::default(),
        })
    }

    /// Does this rank's `work`, on threads that any rank's failure stops. It must start with an
    /// [agreement](Link::agree) unless it fails first. Gives the time of that.
    pub(super) fn perform(
        self: &Arc<Self>,
        work: impl FnOnce(&Threads) -> Result<()>,
    ) -> Result<Instant> {
        if let Err(error) = work(&self.threads.until(Arc::clone(self) as _)) {
            self.fail(error);
        }
        if self.state().start.is_none() {
            self.agree().ok();
        }
        let mut state = self.state();
        let stopped = self.has_failed().then_some(Error::Cancelled);
        let start = state.start.expect("there has been an agreement");
        state.error.take().or(stopped).map_or(Ok(start), Err)
    }

    /// On the master, waits for a reply from each other worker, and gives them by rank.
    pub(super) fn replies(&self) -> Vec<Reply> {
        let world = World::lock();
        let mut replies = wait(|| {
            self.look(&world);
            let replies = &mut self.state().replies;
            (replies.len() + 1 == self.workers).then(|| std::mem::take(replies))
        });
        // Every worker is listening now.
        world.finish_signals();
        replies.sort_by_key(|(rank, _)| *rank);
        replies.into_iter().map(|(_, reply)| reply).collect()
    }

    /// This rank's part in a relocation.
    ///
    /// # Safety
    ///
    /// `input` and `output` must be its blocks at the two places, in C order, and apart.
    pub(super) unsafe fn relocate(
        &self,
        relocation: &Relocation,
        input: Memory,
        output: Memory,
    ) -> Result<()> {
        let (Relocation { from, to, .. }, mesh) = (relocation, Mesh::new(self.workers));
        let sharding = match from {
            Location::Master(_) => &Sharding::HOME,
            Location::Workers(_, sharding) => sharding,
        };
        let mut messages = Messages {
            pattern: Pattern::Direct,
            sends: Vec::new(),
            receives: Vec::new(),
        };
        let message = |sender: usize, receiver: usize, is_sent: bool| {
            let (held, wanted) = (
                relocation.block(from, &mesh, sender)?,
                relocation.block(to, &mesh, receiver)?,
            );
            let common = mesh
                .serves(sharding, sender, receiver)
                .then(|| held.overlap(&wanted))??;
            let (peer, own) = if is_sent {
                (receiver, held)
            } else {
                (sender, wanted)
            };
            let strides = crate::array::contiguous_strides(&own.shape());
            Some(Message::new(peer, &common.within(&own), 0, &strides))
        };
        for peer in 0..self.workers {
            messages.sends.extend(message(self.rank, peer, true));
            messages.receives.extend(message(peer, self.rank, false));
        }
        self.agree()?;
        // SAFETY: the caller's promise.
        unsafe { self.exchange(&messages, input, output) }
    }

    fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::SeqCst)
    }

    fn give_up(&self) {
        self.has_failed.store(true, Ordering::SeqCst);
    }

    /// Takes in what the others have said, and tells them of a failure that is new.
    fn look(&self, world: &World) {
        let mut state = self.state();
        if self.rank > 0 {
            // Nothing but a stop comes before the reply.
            if world.hear::<Order>().is_some() {
                state.is_known = true;
                self.give_up();
            }
        } else {
            while let Some((rank, reply)) = world.hear() {
                match reply {
                    Reply::Alarm => self.give_up(),
                    reply => state.replies.push((rank, reply)),
                }
            }
        }
        if self.threads.stopped() {
            self.give_up();
        }
        if self.has_failed() && !std::mem::replace(&mut state.is_known, true) {
            match self.rank {
                0 => (1..self.workers).for_each(|rank| world.stop(rank)),
                _ => world.alarm(),
            }
        }
    }

    fn look_if_due(&self, world: impl FnOnce(&dyn Fn(&World))) {
        let now = self.created.elapsed().as_micros() as u64;
        if now >= self.next_look.load(Ordering::Relaxed) {
            self.next_look
                .store(now + MICROSECONDS_PER_LOOK, Ordering::Relaxed);
            world(&|world| self.look(world));
        }
    }

    /// Whether `flag` is true on any worker, unless one has failed.
    fn agree_in(&self, world: &World, flag: bool) -> Result<bool> {
        const FAILED: i32 = 2;
        let own = if self.has_failed() {
            FAILED
        } else {
            flag.into()
        };
        let most = world.most(own, &mut || self.look_if_due(|look| look(world)));
        self.state().start.get_or_insert_with(|| {
            // Some were asleep, and a trace wants one clock.
            self.is_traced.then(|| world.all.barrier());
            Instant::now()
        });
        if most == FAILED {
            self.give_up();
            return Err(Error::Cancelled);
        }
        Ok(most != 0)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Relocation {
    /// What `worker` has of the tensor at one of the two places.
    pub(super) fn block(&self, location: &Location, mesh: &Mesh, worker: usize) -> Option<Block> {
        match location {
            Location::Master(block) => (worker == 0).then(|| block.clone()),
            Location::Workers(_, sharding) => mesh.block(sharding, &Span::all(&self.shape), worker),
        }
    }
}

// SAFETY: the answer is `has_failed`, which is never cleared.
unsafe impl Stop for Run {
    fn is_due(&self) -> bool {
        self.look_if_due(|look| World::try_lock().iter().for_each(look));
        if self.threads.stopped() {
            self.give_up();
        }
        self.has_failed()
    }
}

impl Link for Run {
    fn fail(&self, error: Error) {
        if error != Error::Cancelled {
            self.state().error.get_or_insert(error);
        }
        self.give_up();
        if !self.state().is_known {
            self.look(&World::lock());
        }
    }

    fn any(&self, flag: bool) -> Result<bool> {
        self.agree_in(&World::lock(), flag)
    }

    unsafe fn exchange(&self, messages: &Messages, input: Memory, output: Memory) -> Result<()> {
        let (
            Messages {
                sends, receives, ..
            },
            world,
        ) = (messages, World::lock());
        if messages.pattern != Pattern::Direct {
            self.agree_in(&world, false)?;
        }
        // SAFETY: the caller's promise. In a collective, no worker had failed before the agreement.
        unsafe {
            match messages.pattern {
                Pattern::Direct => {
                    let input = (!self.has_failed()).then_some(input);
                    let meanwhile = &mut || self.look_if_due(|look| look(&world));
                    if !world.exchange((sends, input), (receives, output), meanwhile) {
                        self.give_up();
                    }
                }
                Pattern::Broadcast { root } if root == self.rank => {
                    world.broadcast(root, sends, input)
                }
                Pattern::Broadcast { root } => world.broadcast(root, receives, output),
                Pattern::Sum => world.sum(&receives[0], output),
                Pattern::Barrier => {}
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("State")
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

//! The values of one session's variables.
//!
//! A value never changes while anything can see it. A run takes all that it reads under one lock,
//! writes what it assigns to other memory, and swaps that in under one lock when it has succeeded.
//! Whatever changes a variable first takes the *turn*, so no update is lost.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use eingraph_ir::NodeId;
use eingraph_kernels::{Row, Threads};

use crate::error::{Error, Result};
use crate::exec::workspaces::IDLE_RUNS;
use crate::graph::Entry;
use crate::lock::{Guard, ReentrantLock};
use crate::value::Value;

pub(super) type Values = HashMap<NodeId, Arc<Value>>;

/// The value that a variable had before, whose memory its next assign reuses.
#[derive(Debug)]
struct Spare {
    value: Arc<Value>,
    /// Where it differs from the present value, if that is known.
    stale: Option<Vec<Row>>,
    /// The session's count of runs when it was left.
    since: u64,
}

/// How a new value came about.
#[derive(Debug)]
pub(super) enum Change {
    /// From outside a run, or from an initialiser. The old value is freed.
    Given,
    Assigned,
    /// From the old value, by a run that wrote these rows.
    Patched(Vec<Row>),
}

#[derive(Debug, Default)]
pub(super) struct State {
    values: RwLock<Values>,
    spares: Mutex<HashMap<NodeId, Spare>>,
    turn: ReentrantLock,
    runs: AtomicU64,
}

/// The right to change variables.
pub(super) struct Turn<'a> {
    state: &'a State,
    guard: Guard<'a>,
}

impl State {
    pub(super) fn values(&self) -> RwLockReadGuard<'_, Values> {
        self.values.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same values, which each side will replace on its own.
    pub(super) fn fork(&self) -> Self {
        Self {
            values: RwLock::new(self.values().clone()),
            ..Self::default()
        }
    }

    /// Counts a run, and now and then frees the spares of variables that are no longer assigned.
    #[inline]
    pub(super) fn count_run(&self) {
        // Runs at the same time may count as one, which saves each a locked instruction.
        let runs = self.runs.load(Ordering::Relaxed) + 1;
        self.runs.store(runs, Ordering::Relaxed);
        if runs.is_multiple_of(IDLE_RUNS) {
            let mut spares = self.spares.lock().unwrap_or_else(PoisonError::into_inner);
            spares.retain(|_, spare| spare.since + IDLE_RUNS >= runs);
        }
    }

    /// Puts a copy that is sharded in another way in the place of `old`, unless that has changed.
    pub(super) fn exchange(&self, variable: NodeId, old: &Arc<Value>, moved: &Arc<Value>) {
        let mut values = self.values.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = (values.get_mut(&variable)).filter(|value| Arc::ptr_eq(value, old)) {
            *value = Arc::clone(moved);
        }
    }

    /// Waits for the turn, unless `threads` are stopped first. The thread may have it already.
    pub(super) fn turn(&self, threads: &Threads) -> Result<Turn<'_>> {
        let stopped = || threads.stopped();
        let give_up = threads.can_stop().then_some::<&dyn Fn() -> bool>(&stopped);
        let guard = self.turn.lock_unless(give_up).ok_or(Error::Cancelled)?;
        Ok(Turn { state: self, guard })
    }

    /// The turn, for a change that must not come in the middle of another.
    pub(super) fn own_turn(&self, threads: &Threads) -> Result<Turn<'_>> {
        let turn = self.turn(threads)?;
        match turn.guard.is_outermost() {
            true => Ok(turn),
            false => Err(Error::invalid(
                "cannot change a variable from the progress callback of a run that assigns",
            )),
        }
    }
}

impl Turn<'_> {
    /// Memory for the next value of `variable`, which nothing else can see: its spare if that `fits`,
    /// or else a `new` one. Given the `present` value, it starts equal to that, and comes with an empty list that may have room to reuse.
    pub(super) fn blank(
        &self,
        variable: &Entry,
        fits: impl Fn(&Value) -> bool,
        new: impl FnOnce() -> Result<Value>,
        present: Option<&Value>,
    ) -> Result<(Arc<Value>, Vec<Row>)> {
        let spare = self.spares().remove(&variable.id);
        let unshared = |mut spare: Spare| Arc::get_mut(&mut spare.value).is_some().then_some(spare);
        let (mut value, stale) = match spare.filter(|spare| fits(&spare.value)).and_then(unshared) {
            Some(spare) => (spare.value, spare.stale),
            None => (Arc::new(new()?), None),
        };
        let blank = Arc::get_mut(&mut value).expect("nothing else can see it");
        blank.rewrite();
        if let Some(present) = present {
            blank.copy(present, stale.as_deref());
        }
        let mut rows = stale.unwrap_or_default();
        rows.clear();
        Ok((value, rows))
    }

    /// Replaces the values all at once, and keeps those that a run replaces for [`blank`](Self::blank).
    pub(super) fn commit(&self, new: &mut dyn Iterator<Item = (NodeId, Arc<Value>, Change)>) {
        let mut spares = self.spares();
        let mut values = (self.state.values.write()).unwrap_or_else(PoisonError::into_inner);
        let since = self.state.runs.load(Ordering::Relaxed);
        let spare = |value, stale| Spare {
            value,
            stale,
            since,
        };
        for (variable, value, change) in new {
            match (values.insert(variable, value), change) {
                (Some(value), Change::Assigned) => spares.insert(variable, spare(value, None)),
                (Some(value), Change::Patched(rows)) => {
                    spares.insert(variable, spare(value, Some(rows)))
                }
                (None, _) | (_, Change::Given) => spares.remove(&variable),
            };
        }
    }

    fn spares(&self) -> MutexGuard<'_, HashMap<NodeId, Spare>> {
        (self.state.spares.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

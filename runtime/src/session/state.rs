//! The values of one session's variables.
//!
//! A value never changes while anything can see it. A run takes all that it reads under one lock,
//! writes what it assigns to other memory, and swaps that in under one lock when it has succeeded.
//! Whatever changes a variable first takes the *turn*, so no update is lost.

use std::collections::HashMap;
use std::slice;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use eingraph_ir::NodeId;
use eingraph_kernels::{Row, Threads};

use crate::array::{AnyArray, AnyFeed, ArrayIn};
use crate::error::{Error, Result};
use crate::graph::Entry;
use crate::lock::{Guard, ReentrantLock};
use crate::plan::Packs;

pub(super) type Values = HashMap<NodeId, Arc<Value>>;

/// An array in C order, of its variable's element type and shape.
#[derive(Debug)]
pub(crate) struct Value {
    pub(crate) array: AnyArray,
    packs: Packs,
}

impl Value {
    pub(super) fn new(array: AnyArray) -> Arc<Self> {
        Arc::new(Self {
            array,
            packs: Packs::default(),
        })
    }

    /// Takes `rows` from another value of the same variable, or else all of it.
    fn copy(&mut self, other: &Self, rows: Option<&[Row]>) {
        assert!(
            self.array.dtype() == other.array.dtype() && self.array.shape() == other.array.shape()
        );
        let (len, size) = (
            self.array.shape().iter().product(),
            self.array.dtype().to_ir().size(),
        );
        let (from, to) = (
            other.feed().origin(),
            self.array.destination().memory().origin,
        );
        // SAFETY: both arrays are dense and have this many bytes, and `self` is borrowed mutably.
        // Whole elements of one type are copied, so they stay valid.
        let (from, to) = unsafe {
            (
                slice::from_raw_parts(from, len * size),
                slice::from_raw_parts_mut(to, len * size),
            )
        };
        for row in rows.unwrap_or(&[Row {
            start: 0,
            stride: 1,
            len,
        }]) {
            let (runs, run) = if row.stride == 1 {
                (1, row.len)
            } else {
                (row.len, 1)
            };
            for start in (0..runs).map(|n| (row.start + n as isize * row.stride) as usize) {
                let bytes = start * size..(start + run) * size;
                to[bytes.clone()].copy_from_slice(&from[bytes]);
            }
        }
    }

    pub(super) fn feed(&self) -> ArrayIn<'_> {
        let mut feed = (&self.array).erase();
        feed.packs = Some(&self.packs);
        feed
    }
}

/// The value that a variable had before, whose memory its next assign reuses.
#[derive(Debug)]
struct Spare {
    value: Arc<Value>,
    /// Where it differs from the present value, if that is known.
    stale: Option<Vec<Row>>,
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
    /// Memory for the next value of `variable`, which nothing else can see. Given the `present`
    /// value, it starts equal to that, and comes with an empty list that may have room to reuse.
    pub(super) fn blank(
        &self,
        variable: &Entry,
        present: Option<&Value>,
    ) -> Result<(Arc<Value>, Vec<Row>)> {
        let spare = self.spares().remove(&variable.id);
        let unshared = |mut spare: Spare| Arc::get_mut(&mut spare.value).is_some().then_some(spare);
        let Spare { mut value, stale } = match spare.and_then(unshared) {
            Some(spare) => spare,
            None => Spare {
                value: Value::new(AnyArray::zeros(variable.dtype(), &variable.fixed_shape())?),
                stale: None,
            },
        };
        let blank = Arc::get_mut(&mut value).expect("nothing else can see it");
        blank.packs = Packs::default();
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
        for (variable, value, change) in new {
            match (values.insert(variable, value), change) {
                (Some(value), Change::Assigned) => {
                    spares.insert(variable, Spare { value, stale: None })
                }
                (Some(value), Change::Patched(rows)) => spares.insert(
                    variable,
                    Spare {
                        value,
                        stale: Some(rows),
                    },
                ),
                (None, _) | (_, Change::Given) => spares.remove(&variable),
            };
        }
    }

    fn spares(&self) -> MutexGuard<'_, HashMap<NodeId, Spare>> {
        (self.state.spares.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

//! How deep a thread is in building items, and how many it has built. The macro cannot see into
//! other blocks, so this is what stops those that call each other without end.

use std::cell::Cell;

use eingraph_ir::limits::{check_call_depth, check_nodes};

use crate::error::{Error, Result};

// Building never waits on a thread pool, so no other work can come between a call's start and its end.
thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// The calls inside the outermost one.
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// A call, a loop or an `after` block that is open until this is dropped.
pub(super) struct Level(());

impl Level {
    pub(super) fn open(item: &str) -> Result<Self> {
        let depth = DEPTH.get() + 1;
        check_call_depth(depth, item).map_err(|error| {
            Error::rule(error.help("does it call itself through another block?"))
        })?;
        DEPTH.set(depth);
        Ok(Self(()))
    }

    /// A call counts as a node, since it takes time and a name even if it adds none.
    pub(super) fn call(item: &str) -> Result<Self> {
        CALLS.set(if DEPTH.get() == 0 { 0 } else { CALLS.get() + 1 });
        check_nodes(CALLS.get(), item).map_err(Error::rule)?;
        Self::open(item)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

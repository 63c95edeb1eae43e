//! How deep a thread is in building items. The macro cannot see into other blocks, so this is what
//! stops those that call each other without end.

use std::cell::Cell;

use eingraph_ir::limits::check_call_depth;

use crate::error::{Error, Result};

// Building never waits on a thread pool, so no other work can come between a call's start and its end.
thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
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
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// Whether no item is being built.
pub(super) fn is_outermost() -> bool {
    DEPTH.get() == 0
}

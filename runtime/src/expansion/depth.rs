//! How deep a thread is in building items. The macro cannot see into other blocks, so this is what
//! stops those that call each other without end.

use std::cell::Cell;

use eingraph_ir::limits::check_call_depth;

use crate::error::{Error, Result};

// Building never waits on a thread pool, so no other work can come between a call's start and its end.
thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static FAN_OUT: Cell<usize> = const { Cell::new(1) };
}

/// A call, a loop or an `after` block that is open until this is dropped.
pub(super) struct Level {
    outer_fan_out: usize,
}

impl Level {
    /// `branches` is the number of calls in an item, or of steps in a loop that is unrolled.
    pub(super) fn open(item: &str, branches: usize) -> Result<Self> {
        let depth = DEPTH.get() + 1;
        check_call_depth(depth, item).map_err(|error| {
            Error::rule(error.help("does it call itself through another block?"))
        })?;
        DEPTH.set(depth);
        let outer_fan_out = FAN_OUT.replace(fan_out().saturating_mul(branches.max(1)));
        Ok(Self { outer_fan_out })
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        FAN_OUT.set(self.outer_fan_out);
    }
}

/// How often this point would be reached if every branch of the open levels led here.
pub(super) fn fan_out() -> usize {
    FAN_OUT.get()
}

//! Where the statement being checked stands: in which loops and sides of an `if`, and whether a
//! `break` or a `continue` may have come before it.

use eingraph_ir::{Extent, NodeId, Symbol};

use crate::ast::{Expr, Jump};
use crate::errors::{Reported, Result};

#[derive(Default)]
pub(super) struct Flow {
    /// The blocks around the statement, outermost first.
    pub within: Vec<Within>,
    /// The loops among those.
    pub loops: Vec<OpenLoop>,
    /// How many sides of an `if` are open, in expressions too.
    pub sides: usize,
    /// Whether one of those has a test for each element. A branch there would hide from the test
    /// what it guards.
    pub is_masked: bool,
    pub exits: Exits,
    /// Set once blocks have been found to nest too deep.
    pub too_deep: Option<Reported>,
    pub last_jump: Option<Jump>,
    /// The expression that is all the right side of the statement.
    pub right_side: Option<*const Expr>,
    /// How many locals are out of reach of assignments, since an expression may be reading them.
    pub frozen: usize,
    /// Whether the extent being checked may use the variables of loops.
    pub takes_counters: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Within {
    Loop,
    /// The test of a `while`.
    Test,
    /// A side of an `if` that is a statement, or the rest of a step after one that may jump.
    Side,
    /// A side of an `if` that gives a value.
    Value,
    On,
}

/// A loop whose body is being checked.
pub(super) struct OpenLoop {
    /// The row of its variable.
    pub head: NodeId,
    pub symbol: Symbol,
    /// The first and the last value of the variable, if they are extents.
    pub range: Result<Option<[Extent; 2]>>,
    /// Whether it picks from an array by its variable, so that each step needs nodes of its own.
    pub picks: bool,
}

/// What the jumps so far in a step have left to run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Exits {
    pub rest_of_step: Truth,
    pub next_step: Truth,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Truth {
    #[default]
    Always,
    Never,
    /// The value of this row, a `bool[]`.
    If(NodeId),
}

impl Flow {
    /// Whether a test may keep what is being checked from running.
    pub fn is_guarded(&self) -> bool {
        self.sides > 0
    }

    /// The innermost loop or `if` around the statement: its name with an article, and without.
    pub fn construct(&self) -> Option<[&'static str; 2]> {
        match self.within.iter().any(|within| *within != Within::On) {
            false => None,
            true if self.loops.is_empty() => Some(["an `if`", "`if`"]),
            true => Some(["a loop", "loop"]),
        }
    }
}

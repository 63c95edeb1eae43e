//! A node that a run needs.

use std::sync::Arc;

use crate::array::Packs;
use crate::graph::Entry;

#[derive(Debug)]
pub(crate) struct Needed {
    pub(crate) entry: Arc<Entry>,
    pub(crate) source: Source,
    /// The positions of its operands, unless it is fed. A call has only those that are needed.
    pub(crate) inputs: Vec<usize>,
    /// The positions of its control inputs, likewise.
    pub(crate) control: Vec<usize>,
    /// Whether it must run for its own sake, and before any later node that waits for it.
    pub(crate) is_target: bool,
    /// If it is a constant, its packed copies, which all plans share.
    pub(crate) packs: Arc<Packs>,
}

/// Where a needed node's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// Its op, on its inputs.
    Computed,
    Feed(usize),
    /// It is the value of the node at this position.
    Same(usize),
    /// It is `true`.
    True,
    /// Nothing uses a value.
    Nothing,
}

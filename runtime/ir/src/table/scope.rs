//! The `after` and `on` blocks of an item, as runs of its rows.

use std::sync::Arc;

use crate::extent::Extent;
use crate::op::NodeId;

/// The name of each kind of device, in the order of the runtime's `Device`.
pub const DEVICES: &[&str] = &["cpu", "gpu"];

/// The rows from `start` up to `end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub start: usize,
    pub end: usize,
    pub effect: Effect,
}

/// What a scope does to its rows.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// They wait for these earlier ones.
    After(Vec<NodeId>),
    /// They wait for nothing that the scopes around this one do.
    AfterNone,
    /// They go to these workers, and to one of the [`DEVICES`] or else to that around the scope.
    On(Workers, Option<Arc<str>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Workers {
    /// Those around the scope.
    Same,
    /// Sets aside the device around the scope too.
    Anywhere,
    Everywhere,
    One(Extent),
    Split(usize),
}

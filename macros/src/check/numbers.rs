//! What is noted of an item's numbers that have no element type, until their uses give them one.

use std::collections::HashMap;

use eingraph_ir::NodeId;

use super::rounding::Division;
use super::untyped::Needs;
use crate::ast::Name;

#[derive(Default)]
pub(super) struct Numbers<'a> {
    /// What the values of `let`s need, if nothing has given them an element type.
    pub defaulted: HashMap<*const Name, Needs>,
    /// The rows of those that are not `mut`, which take the type around each use.
    pub adaptable: HashMap<NodeId, Needs>,
    /// The rows whose element type is the default that a `let mut` got, with its name.
    pub undecided: HashMap<NodeId, &'a Name>,
    /// Each `/`, for the messages about those that could round.
    pub divisions: HashMap<NodeId, Division>,
}

impl<'a> Numbers<'a> {
    /// Notes that `name` stands for `row`, and tells whether that takes the type around each use.
    pub fn name(&mut self, name: &'a Name, is_mutable: bool, row: NodeId) -> bool {
        let Some(needs) = self.defaulted.remove(&std::ptr::from_ref(name)) else {
            return false;
        };
        if is_mutable {
            self.undecided.insert(row, name);
        } else {
            self.adaptable.insert(row, needs);
        }
        !is_mutable
    }
}

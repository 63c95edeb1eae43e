//! The values that names stand for, which shadow and go out of scope as in Rust.

use std::collections::{BTreeMap, HashMap};

use eingraph_ir::NodeId;
use eingraph_ir::table::Form;

use super::tree::Tree;
use crate::ast::Name;
use crate::errors::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Parameter,
    Input,
    Variable,
    Let,
    Mutable,
    /// The variable of a loop.
    Counter,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Parameter => "a parameter",
            Self::Input => "an `input`",
            Self::Variable => "a `var`",
            Self::Let => "a `let`",
            Self::Mutable => "a `let mut`",
            Self::Counter => "the variable of a loop",
        }
    }
}

pub(super) struct Local<'a> {
    pub name: &'a Name,
    pub kind: Kind,
    /// For a `let mut`, the latest value.
    pub value: Result<Tree>,
    shadows: Option<usize>,
}

/// The position of a local, and one of its columns.
pub(super) type Slot = (usize, usize);

#[derive(Default)]
pub(super) struct Locals<'a> {
    pub all: Vec<Local<'a>>,
    visible: HashMap<&'a str, usize>,
    /// Each replacement so far, with the row from before it.
    history: Vec<(Slot, NodeId)>,
}

impl<'a> Locals<'a> {
    /// Adds a name, and returns its position in `all`.
    pub fn add(&mut self, name: &'a Name, kind: Kind, value: Result<Tree>) -> usize {
        let position = self.all.len();
        let shadows = (name.text != "_").then(|| self.visible.insert(&name.text, position));
        self.all.push(Local {
            name,
            kind,
            value,
            shadows: shadows.flatten(),
        });
        position
    }

    /// Ends the scope of all but the first `len`, and returns those that it ends.
    pub fn truncate(&mut self, len: usize) -> Vec<Local<'a>> {
        let ended = self.all.split_off(len);
        for local in ended.iter().rev() {
            match local.shadows {
                Some(outer) => self.visible.insert(&local.name.text, outer),
                None => self.visible.remove(local.name.text.as_str()),
            };
        }
        ended
    }

    pub fn row(&self, (local, column): Slot) -> Option<NodeId> {
        Some(self.all[local].value.as_ref().ok()?.columns[column])
    }

    /// Has `slot` stand for `row`, and returns the row that it stood for.
    pub fn replace(&mut self, slot: Slot, row: NodeId) -> Option<NodeId> {
        let tree = self.all[slot.0].value.as_mut().ok()?;
        let old = std::mem::replace(&mut tree.columns[slot.1], row);
        self.history.push((slot, old));
        Some(old)
    }

    pub fn mark(&self) -> usize {
        self.history.len()
    }

    /// Takes back the replacements since `mark`, and returns the last for each slot that is still
    /// in scope.
    pub fn undo(&mut self, mark: usize) -> BTreeMap<Slot, NodeId> {
        let mut last = BTreeMap::new();
        for (slot, old) in self.history.drain(mark..).rev() {
            if let Some(Ok(tree)) = self.all.get_mut(slot.0).map(|local| &mut local.value) {
                let new = std::mem::replace(&mut tree.columns[slot.1], old);
                last.entry(slot).or_insert(new);
            }
        }
        last
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.visible.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&Local<'a>> {
        Some(&self.all[self.position(name)?])
    }

    pub fn has(&self, name: &str) -> bool {
        self.visible.contains_key(name)
    }

    pub fn is(&self, name: &str, kind: Kind) -> bool {
        self.get(name).is_some_and(|local| local.kind == kind)
    }

    /// The row of `name`, if that is one sound tensor.
    pub fn tensor(&self, name: &str) -> Option<NodeId> {
        let tree = self.get(name)?.value.as_ref().ok()?;
        (tree.form == Form::Tensor).then(|| tree.columns[0])
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.visible.keys().copied()
    }
}

/// A `let` that only renames a value.
pub(super) struct Renaming {
    pub(super) rows: Vec<NodeId>,
    pub(super) whole: Vec<NodeId>,
}

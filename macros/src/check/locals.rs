//! The values that names stand for, which shadow and go out of scope as in Rust.

use std::collections::HashMap;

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

#[derive(Default)]
pub(super) struct Locals<'a> {
    pub all: Vec<Local<'a>>,
    visible: HashMap<&'a str, usize>,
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

    /// Ends the scope of all but the first `len`.
    pub fn truncate(&mut self, len: usize) {
        for local in self.all.drain(len..).rev() {
            match local.shadows {
                Some(outer) => self.visible.insert(&local.name.text, outer),
                None => self.visible.remove(local.name.text.as_str()),
            };
        }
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

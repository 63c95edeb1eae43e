//! The leaves of records in the order of declaration, with the length of each array on the way.

use std::fmt::Display;

use crate::error::{Error, Result};

/// The dotted path of the field being visited.
#[derive(Debug, Default)]
pub(crate) struct Path {
    pub(crate) text: String,
    /// The length of the text around each open field.
    outer: Vec<usize>,
}

impl Path {
    pub(crate) fn enter(&mut self, key: &dyn Display) {
        self.outer.push(self.text.len());
        let key = key.to_string();
        if !self.text.is_empty() && !key.is_empty() {
            self.text.push('.');
        }
        self.text.push_str(&key);
    }

    pub(crate) fn leave(&mut self) {
        self.text.truncate(self.outer.pop().unwrap_or(0));
    }
}

#[derive(Debug)]
pub struct Leaves<L> {
    pub(crate) items: Vec<L>,
    pub(crate) lengths: Vec<usize>,
    /// `None` unless the paths are wanted, which a run never waits for.
    path: Option<Path>,
    /// The path of each item.
    pub(crate) keys: Vec<String>,
    /// The path of each array.
    pub(crate) arrays: Vec<String>,
}

impl<L> Default for Leaves<L> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            lengths: Vec::new(),
            path: None,
            keys: Vec::new(),
            arrays: Vec::new(),
        }
    }
}

impl<L> Leaves<L> {
    pub(crate) fn with_paths() -> Self {
        Self {
            path: Some(Path::default()),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn with(mut self, leaf: L) -> Self {
        self.push(leaf);
        self
    }

    pub fn enter(&mut self, key: &str) -> &mut Self {
        self.path.iter_mut().for_each(|path| path.enter(&key));
        self
    }

    pub fn leave(&mut self) {
        self.path.iter_mut().for_each(Path::leave);
    }

    pub(crate) fn push(&mut self, leaf: L) {
        self.keys
            .extend(self.path.as_ref().map(|path| path.text.clone()));
        self.items.push(leaf);
    }

    pub(super) fn array<E>(
        &mut self,
        entries: impl ExactSizeIterator<Item = E>,
        visit: fn(E, &mut Self),
    ) {
        self.arrays
            .extend(self.path.as_ref().map(|path| path.text.clone()));
        self.lengths.push(entries.len());
        for (position, entry) in entries.enumerate() {
            self.path.iter_mut().for_each(|path| path.enter(&position));
            visit(entry, self);
            self.leave();
        }
    }
}

/// Refuses `found` unless it has the length of each of `arrays`.
pub(crate) fn check_lengths(arrays: &[String], lengths: &[usize], found: &[usize]) -> Result<()> {
    let mut pairs = arrays.iter().zip(lengths).zip(found);
    let Some(((array, length), found)) = pairs.find(|((_, length), found)| length != found) else {
        return Ok(());
    };
    let array = match array.as_str() {
        "" => "the array".to_owned(),
        path => format!("the array `{path}`"),
    };
    Err(Error::invalid(format!(
        "{array} has length {length}, but is given one of length {found}"
    )))
}

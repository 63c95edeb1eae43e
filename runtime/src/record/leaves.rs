//! The leaves of records in the order of declaration, with the length of each array on the way.

use std::fmt::Display;

use crate::error::{Error, Result};

/// It marks the path of a length that only tells whether a field is there.
pub(crate) const OPTIONAL: char = '?';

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
    /// Whether each is in a `#[frozen]` field.
    pub(crate) frozen: Vec<bool>,
    /// How many such fields are open.
    frozen_around: usize,
    /// The path of each array. That of an optional field ends in [`OPTIONAL`].
    pub(crate) arrays: Vec<String>,
}

impl<L> Default for Leaves<L> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            lengths: Vec::new(),
            path: None,
            keys: Vec::new(),
            frozen: Vec::new(),
            frozen_around: 0,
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

    /// Adds `own`. If that is one tensor, it stands for each leaf of the record `like`.
    #[must_use]
    pub fn spread(mut self, own: Self, like: Self) -> Self
    where
        L: Clone,
    {
        match (&own.items[..], &own.lengths[..]) {
            ([only], []) => {
                self.items.extend(like.items.iter().map(|_| only.clone()));
                self.lengths.extend(like.lengths);
            }
            _ => {
                self.items.extend(own.items);
                self.lengths.extend(own.lengths);
            }
        }
        self
    }

    pub fn enter(&mut self, key: &str) -> &mut Self {
        self.path.iter_mut().for_each(|path| path.enter(&key));
        self
    }

    pub fn leave(&mut self) {
        self.path.iter_mut().for_each(Path::leave);
    }

    /// Opens or closes a `#[frozen]` field.
    pub fn freeze(&mut self, opens: bool) {
        match opens {
            true => self.frozen_around += 1,
            false => self.frozen_around -= 1,
        }
    }

    pub(crate) fn push(&mut self, leaf: L) {
        if let Some(path) = &self.path {
            self.keys.push(path.text.clone());
            self.frozen.push(self.frozen_around > 0);
        }
        self.items.push(leaf);
    }

    pub fn optional<E>(&mut self, entry: Option<E>, visit: fn(E, &mut Self)) {
        let path = self.path.as_ref();
        self.arrays
            .extend(path.map(|path| format!("{}{OPTIONAL}", path.text)));
        self.lengths.push(entry.is_some().into());
        entry.into_iter().for_each(|entry| visit(entry, self));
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
    if let Some(field) = array.strip_suffix(OPTIONAL) {
        return Err(Error::invalid(match length {
            0 => format!("the field `{field}` is declared absent, but is given a value"),
            _ => format!("the field `{field}` needs a value, but is given none"),
        }));
    }
    let array = match array.as_str() {
        "" => "the array".to_owned(),
        path => format!("the array `{path}`"),
    };
    Err(Error::invalid(format!(
        "{array} has length {length}, but is given one of length {found}"
    )))
}

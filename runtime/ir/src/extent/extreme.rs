//! The least and the greatest of some extents.
//!
//! They stay as they were written, but that nested ones are flattened, the candidates are sorted, and
//! one that can never win is dropped. So `min(M + 1, N + 1)` and `min(M, N) + 1` are two forms, which
//! [`Extent::equals`] finds equal.

use super::sign::Prover;
use super::{Atom, Extent, Extreme, Polynomial};

impl Extreme {
    pub const ALL: [Self; 2] = [Self::Min, Self::Max];

    pub fn name(self) -> &'static str {
        match self {
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| own.name() == name)
    }

    /// The extreme of the candidates, which is invalid if one is or if there is none.
    pub fn of(self, candidates: impl IntoIterator<Item = Extent>) -> Extent {
        let mut all = Vec::new();
        for candidate in candidates {
            match candidate.terms()[..] {
                _ if !candidate.is_valid() => return Extent::INVALID,
                [(1, [Atom::Extreme(own, inner)])] if *own == self => all.extend_from_slice(inner),
                _ => all.push(candidate),
            }
        }
        crate::sort_by(&mut all, &Ord::cmp);
        all.dedup();
        let mut prover = Prover::default();
        for position in (0..all.len()).rev() {
            let candidate = all.remove(position);
            let beats_it = |other| match self {
                Self::Min => prover.at_most(other, &candidate),
                Self::Max => prover.at_most(&candidate, other),
            };
            if !all.iter().any(beats_it) {
                all.insert(position, candidate);
            }
        }
        match all.len() {
            ..2 => all.pop().unwrap_or(Extent::INVALID),
            _ => Extent::normalised(Some(Polynomial::term(1, vec![Atom::Extreme(self, all)]))),
        }
    }
}

/// These are not called `min` and `max`, which `Ord` has for the order of forms.
impl Extent {
    pub fn minimum(&self, other: &Self) -> Self {
        Extreme::Min.of([self.clone(), other.clone()])
    }

    pub fn maximum(&self, other: &Self) -> Self {
        Extreme::Max.of([self.clone(), other.clone()])
    }
}

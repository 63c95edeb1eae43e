//! Proving that an extent is never negative, which is how every bound is shown.
//!
//! A sum of positive terms needs no more. Otherwise one `min`, `max` or quotient at a time gives way
//! to its bounds. Failing to find a proof shows nothing.

use super::{Atom, Extent, Extreme, Polynomial, polynomial};

/// The terms and factors that one proof may look at, since each `min` or `max` can double its cases.
/// Clamping a strided slice at both ends takes a few hundred.
const BUDGET: usize = 4096;

#[derive(Default)]
pub(super) struct Prover {
    spent: usize,
}

impl Prover {
    pub(super) fn at_most(&mut self, left: &Extent, right: &Extent) -> bool {
        match left.known().zip(right.known()) {
            Some((left, right)) => left <= right,
            None => self.spent < BUDGET && self.is_never_negative(&(right - left)),
        }
    }

    pub(super) fn is_never_negative(&mut self, extent: &Extent) -> bool {
        if let Some(value) = extent.known() {
            return value >= 0;
        }
        if !extent.is_valid() || self.spent >= BUDGET {
            return false;
        }
        let terms = extent.terms();
        self.spent += polynomial::size(terms.iter().copied());
        let mut is_positive = |&(coefficient, atoms): &(i64, &[Atom])| {
            coefficient > 0 && atoms.iter().all(|atom| self.factor_is_never_negative(atom))
        };
        terms.iter().all(&mut is_positive) || self.by_bounds(extent, &terms)
    }

    fn factor_is_never_negative(&mut self, atom: &Atom) -> bool {
        let mut holds = |extent| self.is_never_negative(extent);
        match atom {
            Atom::Symbol(_) => true,
            Atom::Quotient(over, under) => holds(over) && holds(under),
            Atom::Extreme(Extreme::Min, all) => all.iter().all(holds),
            Atom::Extreme(Extreme::Max, all) => all.iter().any(holds),
        }
    }

    /// The steps that lose least come first: cases, then rounding, then the choice of a candidate.
    fn by_bounds(&mut self, extent: &Extent, terms: &[(i64, &[Atom])]) -> bool {
        let (mut rounded, mut choice) = (None, None);
        for atom in terms.iter().flat_map(|(_, atoms)| *atoms) {
            match atom {
                _ if self.spent >= BUDGET => return false,
                Atom::Extreme(extreme, candidates) => {
                    let line = self.line(extent, atom);
                    if !self.has_sign(&line.slope, *extreme == Extreme::Max) {
                        // It equals one of its candidates.
                        return (candidates.iter()).all(|x| self.is_never_negative(&line.at(x)));
                    }
                    choice.get_or_insert((line, candidates));
                }
                Atom::Quotient(over, under) if under.known().is_some() && rounded.is_none() => {
                    let line = self.line(extent, atom);
                    rounded = self.unrounded(&line, over, under);
                }
                Atom::Quotient(..) | Atom::Symbol(_) => {}
            }
        }
        rounded.is_some_and(|bound| self.is_never_negative(&bound))
            || choice.is_some_and(|(line, candidates)| {
                (candidates.iter()).any(|x| self.is_never_negative(&line.at(x)))
            })
    }

    /// An extent that is negative wherever the line is at `over / under`, whose divisor is positive.
    fn unrounded(&mut self, line: &Line, over: &Extent, under: &Extent) -> Option<Extent> {
        let most_lost = under - &Extent::ONE;
        let multiple = match () {
            () if self.has_sign(&line.slope, true) => over - &most_lost,
            () if self.has_sign(&line.slope, false) => over.clone(),
            () => return None,
        };
        // This is `under` times the line, and a whole number above -1 is not negative.
        Some(&line.slope * &multiple + &line.rest * under + most_lost)
    }

    fn line(&mut self, extent: &Extent, atom: &Atom) -> Line {
        self.spent += extent.terms().len();
        Line::of(extent, atom)
    }

    /// Zero has either sign.
    fn has_sign(&mut self, extent: &Extent, is_positive: bool) -> bool {
        match is_positive {
            true => self.is_never_negative(extent),
            false => self.at_most(extent, &Extent::ZERO),
        }
    }
}

/// An extent as `slope * atom + rest`. The slope has any further powers of the atom.
struct Line {
    slope: Extent,
    rest: Extent,
}

impl Line {
    fn of(extent: &Extent, atom: &Atom) -> Self {
        let (mut slope, mut rest) = (Extent::ZERO, Extent::ZERO);
        for (coefficient, atoms) in extent.terms() {
            let mut atoms = atoms.to_vec();
            let position = atoms.iter().position(|other| other == atom);
            let part = match position.map(|position| atoms.remove(position)) {
                Some(_) => &mut slope,
                None => &mut rest,
            };
            *part = &*part + &Extent::normalised(Some(Polynomial::term(coefficient, atoms)));
        }
        Self { slope, rest }
    }

    fn at(&self, value: &Extent) -> Extent {
        &(&self.slope * value) + &self.rest
    }
}

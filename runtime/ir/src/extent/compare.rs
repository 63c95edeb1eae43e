//! Deciding whether extents are equal or ordered before their values are known.

use super::sign::Prover;
use super::{Atom, Extent, Polynomial, SymbolKind};

impl Extent {
    /// Whether the two are equal, or `None` if that must wait for the value of a Rust const or
    /// for the rounding of a quotient. Different dimensions are never equal.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        if self == other {
            return Some(self.is_valid());
        }
        let difference = self - other;
        if difference.known().is_some() || !difference.is_valid() {
            return Some(difference == Self::ZERO);
        }
        if difference.has_factor(&|atom| matches!(atom, Atom::Extreme(..))) {
            return difference.is_zero_by_cases();
        }
        let differs = match difference.by_dimensions() {
            Some(parts) => parts.iter().any(|(_, part)| part.known().is_some()),
            None => !difference.mentions(SymbolKind::Const) && difference.varies_unrounded(),
        };
        differs.then_some(false)
    }

    /// Whether this is at most `other`, or `None` if that depends on the symbols.
    pub fn at_most(&self, other: &Self) -> Option<bool> {
        if (other - self).is_never_negative() {
            Some(true)
        } else {
            let excess = self - other - Self::ONE;
            (excess.is_never_negative() || !excess.is_valid()).then_some(false)
        }
    }

    /// Pairs of expressions in Rust consts alone, such that the two extents are equal for all
    /// dimensions exactly when each pair is. `None` if a quotient, `min` or `max` hides a dimension.
    pub fn const_equations(&self, other: &Self) -> Option<Vec<(Self, Self)>> {
        let (left, mut right) = (self.by_dimensions()?, other.by_dimensions()?);
        let mut pairs = Vec::new();
        for (dimensions, part) in left {
            let same = right.iter().position(|(others, _)| *others == dimensions);
            pairs.push((part, same.map_or(Self::ZERO, |at| right.remove(at).1)));
        }
        pairs.extend(right.into_iter().map(|(_, part)| (Self::ZERO, part)));
        pairs.retain(|(left, right)| left != right);
        Some(pairs)
    }

    fn is_never_negative(&self) -> bool {
        Prover::default().is_never_negative(self)
    }

    /// Whether any factor passes the test, at any depth.
    fn has_factor(&self, test: &dyn Fn(&Atom) -> bool) -> bool {
        let mut atoms = self.terms().into_iter().flat_map(|(_, atoms)| atoms);
        atoms.any(|atom| {
            test(atom)
                || match atom {
                    Atom::Symbol(_) => false,
                    Atom::Quotient(over, under) => over.has_factor(test) || under.has_factor(test),
                    Atom::Extreme(_, all) => all.iter().any(|x| x.has_factor(test)),
                }
        })
    }

    /// [`equals`](Self::equals) for a difference with a `min` or a `max`. As a dimension equals no
    /// other, `min(M, N)` is not `M`: one set of dimensions that tells them apart is enough.
    fn is_zero_by_cases(&self) -> Option<bool> {
        match [self.at_most(&Self::ZERO), Self::ZERO.at_most(self)] {
            [Some(true), Some(true)] => return Some(true),
            [Some(false), _] | [_, Some(false)] => return Some(false),
            _ => {}
        }
        let rounds = self.has_factor(&|atom| matches!(atom, Atom::Quotient(..)));
        if rounds || self.mentions(SymbolKind::Const) {
            return None;
        }
        // Each dimension in turn is far below the others, and then far above them.
        let (symbols, large) = (self.symbols(), 1 << 16);
        let is_nonzero = |odd, [own, others]: [i64; 2]| {
            let value = |symbol: &_| Self::from_i64(if symbol == odd { own } else { others });
            let found = self.substitute(&|symbol| Some(value(symbol)));
            found.known().is_some_and(|found| found != 0)
        };
        let differs = |&odd: &_| is_nonzero(odd, [0, large]) || is_nonzero(odd, [large, 1]);
        symbols.iter().any(differs).then_some(false)
    }

    /// The coefficient, in numbers and Rust consts, of each product of dimensions, in order.
    fn by_dimensions(&self) -> Option<Vec<(Vec<Atom>, Self)>> {
        let mut parts: Vec<(Vec<Atom>, Self)> = Vec::new();
        for (coefficient, atoms) in self.terms() {
            let (mut dimensions, mut consts) = (Vec::new(), Vec::new());
            for atom in atoms {
                match atom {
                    Atom::Symbol(symbol) if symbol.kind == SymbolKind::Dimension => &mut dimensions,
                    Atom::Quotient(over, under)
                        if [over, under]
                            .iter()
                            .any(|side| side.mentions(SymbolKind::Dimension)) =>
                    {
                        return None;
                    }
                    Atom::Extreme(_, all)
                        if all.iter().any(|x| x.mentions(SymbolKind::Dimension)) =>
                    {
                        return None;
                    }
                    _ => &mut consts,
                }
                .push(atom.clone());
            }
            let term = Self::normalised(Some(Polynomial::term(coefficient, consts)));
            match parts.binary_search_by(|(others, _)| others.cmp(&dimensions)) {
                Ok(at) => parts[at].1 = &parts[at].1 + &term,
                Err(at) => parts.insert(at, (dimensions, term)),
            }
        }
        Some(parts)
    }

    /// Whether this would still depend on a dimension if no quotient rounded. If so, no rounding
    /// can make it zero throughout.
    fn varies_unrounded(&self) -> bool {
        let (over, under) = self.as_fraction();
        let lead = |side: &Self| Some(Self::from_i64(side.polynomial()?.leading()?.0));
        let Some((over_lead, under_lead)) = lead(&over).zip(lead(&under)) else {
            return false;
        };
        let cross = over * under_lead - under * over_lead;
        cross.is_valid() && cross != Self::ZERO
    }

    /// A numerator and denominator without quotients, taking every division as exact.
    fn as_fraction(&self) -> (Self, Self) {
        let (mut sum_over, mut sum_under) = (Self::ZERO, Self::ONE);
        for (coefficient, atoms) in self.terms() {
            let (mut over, mut under) = (Self::from_i64(coefficient), Self::ONE);
            for atom in atoms {
                match atom {
                    Atom::Symbol(_) | Atom::Extreme(..) => {
                        over = over * Self::from_terms(vec![(1, vec![atom.clone()])]);
                    }
                    Atom::Quotient(top, bottom) => {
                        let ((a, b), (c, d)) = (top.as_fraction(), bottom.as_fraction());
                        (over, under) = (over * a * d, under * b * c);
                    }
                }
            }
            sum_over = &sum_over * &under + &over * &sum_under;
            sum_under = sum_under * under;
        }
        (sum_over, sum_under)
    }
}

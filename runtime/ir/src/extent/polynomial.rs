//! The arithmetic of normalised polynomials. Every operation gives `None` on overflow.

use super::{Atom, Extent, Polynomial};
use crate::sort::sort_by;

/// The terms and factors of an extent, those inside quotients and extremes included. Real shapes use a few
/// dozen; the limit keeps repeated squaring from exhausting time or stack.
pub const MAX_EXTENT_TERMS: usize = 512;

impl Polynomial {
    pub(super) fn term(coefficient: i64, factors: Vec<Atom>) -> Self {
        Self(
            (coefficient != 0)
                .then_some((factors, coefficient))
                .into_iter()
                .collect(),
        )
    }

    pub(super) fn from_terms(terms: Vec<(i64, Vec<Atom>)>) -> Self {
        Self(terms.into_iter().map(|(by, atoms)| (atoms, by)).collect())
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = (i64, &[Atom])> {
        self.0
            .iter()
            .map(|(factors, coefficient)| (*coefficient, &factors[..]))
    }

    pub(super) fn constant(&self) -> Option<i64> {
        self.terms()
            .map(|(coefficient, factors)| factors.is_empty().then_some(coefficient))
            .sum()
    }

    pub(super) fn is_small(&self) -> bool {
        size(self.terms()) <= MAX_EXTENT_TERMS
    }

    pub(super) fn plus(mut self, other: &Self) -> Option<Self> {
        for (coefficient, factors) in other.terms() {
            self.add_term(coefficient, factors.to_vec())?;
        }
        self.without_full_sets()
    }

    /// Hermite's identity: `x / d + (x + 1) / d + … + (x + d - 1) / d` is `x`. So the two sides of
    /// "same" padding, `(K - 1) / 2` and `K / 2`, come to `K - 1`.
    fn without_full_sets(mut self) -> Option<Self> {
        for position in 0..self.0.len() {
            let ([Atom::Quotient(over, under)], mut times) =
                (&self.0[position].0[..], self.0[position].1)
            else {
                continue;
            };
            let Some(divisor) = under.known().filter(|&d| d <= self.0.len() as i64) else {
                continue;
            };
            let (over, mut set) = (over.polynomial()?, Vec::new());
            for shift in 0..divisor {
                let mut shifted = over.clone();
                shifted.add_term(shift, Vec::new())?;
                let member = Atom::Quotient(Extent::normalised(Some(shifted)), under.clone());
                let member = vec![member];
                let own = self.terms().find(|(_, factors)| *factors == member);
                times = own.map_or(0, |(own, _)| own.clamp(times.min(0), times.max(0)));
                set.push(member);
            }
            if times != 0 {
                for member in set {
                    self.add_term(times.checked_neg()?, member)?;
                }
                return self.plus(&Self::term(times, Vec::new()).times(&over)?);
            }
        }
        Some(self)
    }

    pub(super) fn minus(self, other: &Self) -> Option<Self> {
        self.plus(&Self::term(-1, Vec::new()).times(other)?)
    }

    pub(super) fn times(self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for (left, left_factors) in self.terms() {
            for (right, right_factors) in other.terms() {
                let mut factors = [left_factors, right_factors].concat();
                sort_by(&mut factors, &Ord::cmp);
                product.add_term(left.checked_mul(right)?, factors)?;
            }
        }
        Some(product)
    }

    /// The floor quotient.
    pub(super) fn over(self, divisor: &Self) -> Option<Self> {
        match divisor.constant() {
            Some(0) => None,
            Some(value) if value < 0 => Self::default()
                .minus(&self)?
                .over_number(value.checked_neg()?),
            Some(value) => self.over_number(value),
            None => self
                .clone()
                .exactly_over(divisor)
                .or_else(|| self.over_symbols(divisor)),
        }
    }

    /// Takes whole multiples of a product of symbols out of the quotient, so that
    /// `(N - K) / K + 1` is `N / K`, and `(S * N - 1) / S + 1` is `N`.
    fn over_symbols(self, divisor: &Self) -> Option<Self> {
        let is_product = |(factors, coefficient): &(Vec<Atom>, i64)| {
            *coefficient > 0 && factors.iter().all(|atom| matches!(atom, Atom::Symbol(_)))
        };
        if !matches!(&divisor.0[..], [only] if is_product(only)) {
            return Some(quotient(self, divisor.clone()));
        }
        let (mut whole, mut rest) = (Self::default(), Self::default());
        for term in self.0 {
            let term = Self(vec![term]);
            match term.clone().exactly_over(divisor) {
                Some(multiple) => whole = whole.plus(&multiple)?,
                None => rest = rest.plus(&term)?,
            }
        }
        match rest.constant() {
            Some(-1 | 0) => whole.plus(&rest),
            _ => whole.plus(&quotient(rest, divisor.clone())),
        }
    }

    /// Takes whole multiples out of the quotient and reduces what is left, so that
    /// `(N - 3) / 2 + 1` and `(2 * N - 2) / 4` come out the same.
    fn over_number(self, divisor: i64) -> Option<Self> {
        let (mut whole, mut rest) = (Self::default(), Self::default());
        for (coefficient, factors) in self.terms() {
            whole.add_term(coefficient.div_euclid(divisor), factors.to_vec())?;
            rest.add_term(coefficient.rem_euclid(divisor), factors.to_vec())?;
        }
        if rest.constant().is_some() {
            return Some(whole);
        }
        if let Some(flat) = rest.flat_over(divisor) {
            return whole.plus(&flat);
        }
        let varying = rest.terms().filter(|(_, factors)| !factors.is_empty());
        let common = varying.fold(divisor, |common, (coefficient, _)| gcd(common, coefficient));
        rest.0.retain_mut(|(_, coefficient)| {
            *coefficient /= common;
            *coefficient != 0
        });
        whole.plus(&quotient(rest, Self::term(divisor / common, Vec::new())))
    }

    /// `(a / b + c) / divisor` as `(a + b * c) / (b * divisor)`, so that strided stages have one
    /// quotient however many they are.
    fn flat_over(&self, divisor: i64) -> Option<Self> {
        self.0.iter().enumerate().find_map(|(position, term)| {
            let ([Atom::Quotient(over, under)], 1) = (&term.0[..], term.1) else {
                return None;
            };
            let (inner, mut others) = (under.known()?, self.clone());
            others.0.remove(position);
            let scaled = others.times(&Self::term(inner, Vec::new()))?;
            (scaled.plus(&over.polynomial()?)?).over_number(inner.checked_mul(divisor)?)
        })
    }

    /// Long division, if it leaves no remainder.
    fn exactly_over(mut self, divisor: &Self) -> Option<Self> {
        let (lead, lead_factors) = divisor.leading()?;
        let mut result = Self::default();
        while let Some((coefficient, factors)) = self.leading() {
            let mut factors = factors.to_vec();
            for factor in lead_factors {
                factors.remove(factors.iter().position(|other| other == factor)?);
            }
            if coefficient.checked_rem(lead)? != 0 || !result.is_small() {
                return None;
            }
            let step = Self::term(coefficient / lead, factors);
            result = result.plus(&step)?;
            self = self.minus(&step.times(divisor)?)?;
        }
        Some(result)
    }

    /// The greatest term by degree and then by factors, an order that multiplication preserves.
    pub(super) fn leading(&self) -> Option<(i64, &[Atom])> {
        self.terms()
            .max_by_key(|&(_, factors)| (factors.len(), factors))
    }

    fn add_term(&mut self, coefficient: i64, factors: Vec<Atom>) -> Option<()> {
        match self.0.binary_search_by(|(other, _)| other.cmp(&factors)) {
            Ok(at) => match self.0[at].1.checked_add(coefficient)? {
                0 => drop(self.0.remove(at)),
                sum => self.0[at].1 = sum,
            },
            Err(at) if coefficient != 0 => self.0.insert(at, (factors, coefficient)),
            Err(_) => {}
        }
        Some(())
    }
}

fn quotient(over: Polynomial, under: Polynomial) -> Polynomial {
    let [over, under] = [over, under].map(|side| Extent::normalised(Some(side)));
    Polynomial::term(1, vec![Atom::Quotient(over, under)])
}

pub(super) fn size<'a>(terms: impl IntoIterator<Item = (i64, &'a [Atom])>) -> usize {
    let of_atom = |atom: &Atom| match atom {
        Atom::Symbol(_) => 1,
        // A nested quotient costs stack, so it weighs more.
        Atom::Quotient(over, under) => 4 + size(over.terms()) + size(under.terms()),
        Atom::Extreme(_, all) => 4 + all.iter().map(|x| size(x.terms())).sum::<usize>(),
    };
    terms
        .into_iter()
        .map(|(_, factors)| 1 + factors.iter().map(of_atom).sum::<usize>())
        .sum()
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

//! Extents as normalised polynomials over dimensions, Rust consts, floor quotients, `min` and `max`.
//!
//! Equal polynomials are equal values, so most shape questions are settled by `==`. Arithmetic
//! never fails: overflow and division by zero give an *invalid* extent that spreads like NaN and
//! is refused when it reaches a type.

mod compare;
mod display;
mod extreme;
mod polynomial;
mod rest;
mod sign;

pub use polynomial::MAX_EXTENT_TERMS;

use std::ops::{Add, Div, Mul, Sub};
use std::sync::Arc;

/// Where a symbol's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SymbolKind {
    /// From the arrays of each run. Two dimensions are never assumed equal.
    Dimension,
    /// From a Rust `const`, which rustc knows and the macro does not.
    Const,
}

/// A named, non-negative unknown.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    pub kind: SymbolKind,
    /// Tells apart symbols of the same name.
    pub id: u64,
    pub name: Arc<str>,
}

/// A factor of a polynomial's term.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Symbol(Symbol),
    /// The first over the second, rounded down.
    Quotient(Extent, Extent),
    /// Of two or more candidates, in order.
    Extreme(Extreme, Vec<Extent>),
}

/// The length of an axis, or an integer computed from such lengths.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Extent(Repr);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Known(i64),
    /// Has at least one term with a factor.
    Symbolic(Arc<Polynomial>),
    Invalid,
}

impl Extent {
    pub const ZERO: Self = Self::from_i64(0);
    pub const ONE: Self = Self::from_i64(1);
    pub const INVALID: Self = Self(Repr::Invalid);

    pub const fn from_i64(value: i64) -> Self {
        Self(Repr::Known(value))
    }

    /// The value, if no symbol is involved.
    pub fn known(&self) -> Option<i64> {
        match self.0 {
            Repr::Known(value) => Some(value),
            Repr::Symbolic(_) | Repr::Invalid => None,
        }
    }

    /// Whether this is a literal 1, the only extent that stretches.
    pub fn is_one(&self) -> bool {
        self.known() == Some(1)
    }

    pub fn is_valid(&self) -> bool {
        self.0 != Repr::Invalid
    }

    /// The symbol, if this is nothing more than one.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.terms()[..] {
            [(1, [Atom::Symbol(symbol)])] => Some(symbol),
            _ => None,
        }
    }

    /// The coefficient and factors of each term. Zero and an invalid extent have none.
    pub fn terms(&self) -> Vec<(i64, &[Atom])> {
        match &self.0 {
            Repr::Known(0) | Repr::Invalid => Vec::new(),
            Repr::Known(value) => vec![(*value, &[])],
            Repr::Symbolic(polynomial) => polynomial.terms().collect(),
        }
    }

    /// The extent whose [`terms`](Self::terms) these are, which are normalised already.
    pub(crate) fn from_terms(terms: Vec<(i64, Vec<Atom>)>) -> Self {
        Self::normalised(Some(Polynomial::from_terms(terms)))
    }

    /// Each symbol that occurs, once.
    pub fn symbols(&self) -> Vec<&Symbol> {
        let mut symbols = Vec::new();
        for atom in self.terms().into_iter().flat_map(|(_, atoms)| atoms) {
            match atom {
                Atom::Symbol(symbol) => symbols.push(symbol),
                Atom::Quotient(over, under) => {
                    symbols.extend([over.symbols(), under.symbols()].concat())
                }
                Atom::Extreme(_, all) => symbols.extend(all.iter().flat_map(Self::symbols)),
            }
        }
        crate::sort_by(&mut symbols, &Ord::cmp);
        symbols.dedup();
        symbols
    }

    pub fn mentions(&self, kind: SymbolKind) -> bool {
        self.symbols().iter().any(|symbol| symbol.kind == kind)
    }

    /// Replaces, all at once, the symbols for which `value` gives an extent.
    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Self>) -> Self {
        let Repr::Symbolic(polynomial) = &self.0 else {
            return self.clone();
        };
        let mut terms = polynomial.terms();
        if let (Some((1, [Atom::Symbol(symbol)])), None) = (terms.next(), terms.next()) {
            return value(symbol).unwrap_or_else(|| self.clone());
        }
        let factor = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => value(symbol).unwrap_or_else(|| symbol.clone().into()),
            Atom::Quotient(over, under) => over.substitute(value) / under.substitute(value),
            Atom::Extreme(extreme, all) => extreme.of(all.iter().map(|x| x.substitute(value))),
        };
        let term = |(coefficient, atoms): (i64, &[Atom])| {
            atoms
                .iter()
                .map(factor)
                .fold(Self::from_i64(coefficient), Mul::mul)
        };
        polynomial.terms().map(term).fold(Self::ZERO, Add::add)
    }

    /// `(a, b)` such that this is `a * symbol + b` and neither involves `symbol`.
    pub fn linear_in(&self, symbol: &Symbol) -> Option<(Self, Self)> {
        let at = |value: i64| self.substitute(&|s| (s == symbol).then_some(Self::from_i64(value)));
        let (slope, rest) = (at(1) - at(0), at(0));
        let line = &slope * &Self::from(symbol.clone()) + rest.clone();
        (line.is_valid() && line == *self).then_some((slope, rest))
    }

    /// The number of elements in a shape.
    pub fn product<'a>(extents: impl IntoIterator<Item = &'a Self>) -> Self {
        let extents: Vec<_> = extents.into_iter().collect();
        if extents.contains(&&Self::ZERO) {
            return Self::ZERO;
        }
        extents
            .into_iter()
            .fold(Self::ONE, |product, extent| match extent.as_rest() {
                Some(rest) => product * rest.size_of_rest().into(),
                None => &product * extent,
            })
    }

    fn polynomial(&self) -> Option<Polynomial> {
        match &self.0 {
            Repr::Known(value) => Some(Polynomial::term(*value, Vec::new())),
            Repr::Symbolic(polynomial) => Some(Polynomial::clone(polynomial)),
            Repr::Invalid => None,
        }
    }

    fn normalised(polynomial: Option<Polynomial>) -> Self {
        match polynomial.filter(Polynomial::is_small) {
            None => Self::INVALID,
            Some(polynomial) => match polynomial.constant() {
                Some(value) => Self::from_i64(value),
                None => Self(Repr::Symbolic(Arc::new(polynomial))),
            },
        }
    }
}

impl From<usize> for Extent {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::INVALID, Self::from_i64)
    }
}

impl From<Symbol> for Extent {
    fn from(symbol: Symbol) -> Self {
        Self::normalised(Some(Polynomial::term(1, vec![Atom::Symbol(symbol)])))
    }
}

fn floor_div(over: i64, under: i64) -> Option<i64> {
    let toward_zero = over.checked_div(under)?;
    Some(toward_zero - i64::from(over % under != 0 && (over < 0) != (under < 0)))
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $known:path, $symbolic:path;)*) => {$(
        impl $trait for &Extent {
            type Output = Extent;

            fn $method(self, other: Self) -> Extent {
                if let (Some(left), Some(right)) = (self.known(), other.known()) {
                    return $known(left, right).map_or(Extent::INVALID, Extent::from_i64);
                }
                let both = self.polynomial().zip(other.polynomial());
                Extent::normalised(both.and_then(|(left, right)| $symbolic(left, &right)))
            }
        }

        impl $trait for Extent {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                $trait::$method(&self, &other)
            }
        }
    )*};
}

arithmetic! {
    Add add i64::checked_add, Polynomial::plus;
    Sub sub i64::checked_sub, Polynomial::minus;
    Mul mul i64::checked_mul, Polynomial::times;
    Div div floor_div, Polynomial::over;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Extreme {
    Min,
    Max,
}

/// A coefficient, never zero, for each sorted list of factors, in the order of those lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Polynomial(Vec<(Vec<Atom>, i64)>);

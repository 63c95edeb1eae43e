//! Finding dimensions from the extents of arguments, one dimension at a time.

use crate::extent::{Extent, Symbol};

/// The dimensions that [`solve`] found, each with the position of the equation that gave it.
/// They are sorted.
#[derive(Clone, Debug, Default)]
pub struct Solution(Vec<(Symbol, Extent, usize)>);

impl Solution {
    pub fn value(&self, symbol: &Symbol) -> Option<Extent> {
        Some(self.0[self.search(symbol).ok()?].1.clone())
    }

    pub fn source(&self, symbol: &Symbol) -> Option<usize> {
        Some(self.0[self.search(symbol).ok()?].2)
    }

    fn search(&self, symbol: &Symbol) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, ..)| other.cmp(symbol))
    }

    /// Gives `symbol` a value, unless it has one.
    fn add(&mut self, symbol: &Symbol, value: Extent, equation: usize) {
        if let Err(at) = self.search(symbol) {
            self.0.insert(at, (symbol.clone(), value, equation));
        }
    }

    /// Gives each bare dimension that has no value the one beside it, if that is then a number.
    #[must_use]
    pub fn or_defaults(mut self, defaults: &[(Extent, Extent)]) -> Self {
        for (dimension, default) in defaults {
            let value = self.apply(default);
            if let Some(symbol) = dimension.as_symbol().filter(|_| value.known().is_some()) {
                self.add(symbol, value, usize::MAX);
            }
        }
        self
    }

    /// `extent` with the dimensions found so far filled in.
    pub fn apply(&self, extent: &Extent) -> Extent {
        extent.substitute(&|symbol| self.value(symbol))
    }
}

/// Solves `(pattern, actual)` equations for the symbols that `unknown` picks out.
///
/// A pattern gives a value when it is linear in its only unsolved dimension. The equations are not
/// checked: a value may be negative or rounded, and the caller compares each pattern afterwards.
/// A dimension that is only ever multiplied by zero would fit any value, and gets none.
pub fn solve(equations: &[(&Extent, &Extent)], unknown: &dyn Fn(&Symbol) -> bool) -> Solution {
    let mut solution = Solution::default();
    // Bare dimensions go first, so that a conflict is reported against the plainest source.
    for (position, &(pattern, actual)) in equations.iter().enumerate() {
        if let Some(symbol) = pattern.as_symbol().filter(|symbol| unknown(symbol)) {
            solution.add(symbol, actual.clone(), position);
        }
    }
    loop {
        let solved = solution.0.len();
        for (position, &(pattern, actual)) in equations.iter().enumerate() {
            let mut open = pattern.symbols();
            open.retain(|symbol| unknown(symbol) && solution.search(symbol).is_err());
            let [symbol] = open[..] else { continue };
            let Some((slope, rest)) = pattern.linear_in(symbol) else {
                continue;
            };
            let (slope, rest) = (solution.apply(&slope), solution.apply(&rest));
            if slope != Extent::ZERO {
                solution.add(symbol, (actual - &rest) / slope, position);
            }
        }
        if solution.0.len() == solved {
            return solution;
        }
    }
}

/// Those of `unknown` that [`solve`] finds from no values of `patterns`.
pub fn unsolvable<'a>(patterns: &[&Extent], unknown: &'a [Symbol]) -> Vec<&'a Symbol> {
    let mut open: Vec<&Symbol> = unknown.iter().collect();
    loop {
        let before = open.len();
        for pattern in patterns {
            let mut own = pattern.symbols();
            own.retain(|symbol| open.contains(symbol));
            if let [only] = own[..]
                && pattern.linear_in(only).is_some()
            {
                open.retain(|symbol| *symbol != only);
            }
        }
        if open.len() == before {
            return open;
        }
    }
}

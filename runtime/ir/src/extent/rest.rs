//! `...` in a type, which stands for any number of axes.
//!
//! The macro checks a function once, with `...` as one axis whose extent is a symbol of its own. The
//! runtime puts the axes of each call in its place, so no graph ever holds such a symbol.

use super::{Atom, Extent, Repr, Symbol, SymbolKind};

const REST: &str = "...";

impl Symbol {
    pub fn rest(id: u64) -> Self {
        Self {
            kind: SymbolKind::Dimension,
            id,
            name: REST.into(),
        }
    }

    pub fn is_rest(&self) -> bool {
        *self.name == *REST
    }

    /// The product of the extents that this `...` stands for. Unlike it, that is one axis.
    pub fn size_of_rest(&self) -> Self {
        Self {
            name: "size(...)".into(),
            ..self.clone()
        }
    }
}

impl Extent {
    /// The symbol, if this is a `...`.
    pub fn as_rest(&self) -> Option<&Symbol> {
        let Repr::Symbolic(polynomial) = &self.0 else {
            return None;
        };
        match &polynomial.0[..] {
            [(factors, 1)] => match &factors[..] {
                [Atom::Symbol(symbol)] if symbol.is_rest() => Some(symbol),
                _ => None,
            },
            _ => None,
        }
    }
}

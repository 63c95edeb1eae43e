//! `PlaceholderWithDefault`: an input that is computed unless it is fed.
//!
//! Each extent that it leaves unknown becomes a dimension, which has the default's extent in a run
//! that does not feed it. Where that extent is 1, the dimension stretches as the default would.

use std::collections::BTreeMap;

use eingraph_ir::{Extent, NodeId, RuleError, Symbol};

use super::output::Built;
use crate::graph::Draft;

pub(super) const OP: &str = "PlaceholderWithDefault";

/// How to import the unknown extents. An import tries these in turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extents {
    /// As dimensions, if every node can still run on the defaults.
    Open,
    /// As those of the defaults.
    Fixed,
    /// As dimensions, for defaults that no run could use anyway.
    OnlyFed,
}

#[derive(Clone)]
pub(super) struct Defaults {
    extents: Extents,
    /// The default of each dimension, in terms of dimensions that have none.
    values: BTreeMap<Symbol, Extent>,
}

impl Defaults {
    pub(super) fn new(extents: Extents) -> Self {
        let values = BTreeMap::new();
        Self { extents, values }
    }

    fn apply(&self, extent: &Extent) -> Extent {
        extent.substitute(&|symbol| self.values.get(symbol).cloned())
    }

    /// A new dimension with this default, unless the extents are to be fixed.
    pub(super) fn open(&mut self, name: &str, default: &Extent) -> Extent {
        if self.extents == Extents::Fixed {
            return default.clone();
        }
        let (dimension, value) = (crate::Extent::dimension(name).0, self.apply(default));
        (self.values).extend(dimension.as_symbol().map(|symbol| (symbol.clone(), value)));
        dimension
    }

    /// Whether the extent is 1 unless a feed makes it something else.
    pub(super) fn is_one(&self, extent: &Extent) -> bool {
        !self.values.is_empty() && extent.known().is_none() && self.apply(extent).is_one()
    }

    /// Refuses nodes that the defaults could run on only if their extents were fixed.
    pub(super) fn check(
        &self,
        draft: &Draft<'_>,
        nodes: impl Iterator<Item = NodeId>,
    ) -> Built<()> {
        if self.values.is_empty() || self.extents != Extents::Open {
            return Ok(());
        }
        let conditions = nodes.flat_map(|id| &draft.get(id).conditions);
        let mut by_default = conditions.map(|c| c.substitute(&|x| self.values.get(x).cloned()));
        let broken = by_default.find(|condition| condition.holds() == Some(false));
        broken.map_or(Ok(()), |condition| Err(condition.failure()))
    }

    /// Refuses to say which axes broadcast, if that depends on whether a placeholder is fed.
    pub(super) fn check_broadcast(&self, [a, b]: &[Vec<Extent>; 2]) -> Built<()> {
        let may_stretch = |a: &Extent, b: &Extent| self.is_one(a) && a != b && !b.is_one();
        let mut pairs = a.iter().zip(b);
        match self.extents == Extents::Open
            && pairs.any(|(a, b)| may_stretch(a, b) || may_stretch(b, a))
        {
            true => Err(RuleError::new(
                "the axes that stretch must not vary from run to run",
            )),
            false => Ok(()),
        }
    }
}

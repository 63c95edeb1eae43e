//! `PlaceholderWithDefault`: an input that is computed unless it is fed.
//!
//! Each extent that it leaves unknown becomes a dimension, which has the default's extent in a run
//! that does not feed it. Where that extent is 1, the dimension stretches as the default would.

use std::collections::BTreeMap;

use eingraph_ir::{Extent, NodeId, Op, RuleError, Subscript, Symbol};

use super::call::{Built, Call};
use super::sources::{placeholder, stated};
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

pub(super) fn placeholder_with_default(call: &mut Call<'_, '_, '_>) -> Built {
    let default = call.x(0)?;
    let mut shape = call.shape(default);
    if call.given.as_ref().is_some_and(|given| *given != shape) {
        return placeholder(call);
    }
    let sizes = call
        .def
        .optional("shape")?
        .and_then(stated)
        .unwrap_or_default();
    let defaults = &mut call.importer.defaults;
    if call.given.is_none() && call.importer.nesting == 0 && defaults.extents != Extents::Fixed {
        for (axis, extent) in shape.iter_mut().enumerate() {
            if sizes.get(axis).is_none_or(Option::is_none) {
                let dimension = crate::Extent::dimension(&format!("{}.dim{axis}", call.def.name)).0;
                let value = defaults.apply(extent);
                defaults
                    .values
                    .extend(dimension.as_symbol().map(|symbol| (symbol.clone(), value)));
                *extent = dimension;
            }
        }
    }
    let x = call.apply(Op::Ensure(shape), &[default])?;
    call.importer.draft.mark_default(x);
    // It is there to be fed, so no shape may rest on its default.
    call.importer.statics.set(x, None);
    Ok(x)
}

impl Call<'_, '_, '_> {
    /// `x` with `extent` along an axis that in each run has either that extent or 1.
    pub(super) fn stretch(&mut self, x: NodeId, axis: usize, extent: &Extent) -> Built {
        let mut shape = self.shape(x);
        let own = std::mem::replace(&mut shape[axis], extent.clone());
        let misfit = &(&own - &Extent::ONE) * &(&own - extent);
        let mistake = format!("cannot stretch an axis of extent {own} to {extent}");
        self.require(&misfit, &Extent::ZERO, &mistake)?;
        self.require(&Extent::ZERO, &misfit, &mistake)?;
        // This is 1 if the two are equal, and 0 if more than one element comes from one.
        let step = (&own + &Extent::ONE) / (extent + &Extent::ONE);
        let mut subscripts = Vec::from_iter((0..shape.len()).map(Subscript::axis));
        subscripts[axis].steps = vec![(axis, step)];
        self.build(|builder| builder.view(x, shape, subscripts))
    }
}

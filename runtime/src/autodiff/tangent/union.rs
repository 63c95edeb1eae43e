//! The mask of a sum, in which an element counts if it does in some term.
//!
//! Most unions are full, or are one of their masks: the two sides of an `if`, the slices that a
//! tensor is cut into, or one element of a row beside the whole row. Those are recognised, and cost
//! nothing at run time.

use std::sync::Arc;

use eingraph_ir::{Combine, DType, Extent, Function, NodeId, Subscript, Type, sort_by_key};

use super::access::Access;
use super::mask::{Literal, Mask};
use crate::autodiff::tape::{Built, Tape};

/// More masks are merged, so that a sum of many terms takes linear work.
const MAX_MASKS: usize = 8;

#[derive(Clone, Default)]
pub struct Union {
    /// Those of the terms that are whole tensors. None implies another.
    masks: Vec<Mask>,
    parts: Vec<Part>,
}

/// The elements that count in a term that is scattered.
#[derive(Clone)]
struct Part {
    access: Arc<Access>,
    /// What can be said in the tensor's axes.
    outer: Mask,
    /// The rest, in the axes of the points.
    inner: Mask,
    /// All of it that is strong, in those axes. Elsewhere an index may be out of range.
    strong: Mask,
}

impl Union {
    pub fn add(&mut self, tape: &Tape<'_>, shape: &[Extent], mut mask: Mask) -> Built<()> {
        if self.masks.len() >= MAX_MASKS {
            let masks = std::mem::take(&mut self.masks);
            let parts = Vec::new();
            self.masks = vec![Self { masks, parts }.mask(tape, shape)?];
        }
        while !self.masks.iter().any(|known| mask.implies(known)) {
            match self.masks.iter().find_map(|known| resolved(&mask, known)) {
                Some(wider) => mask = wider,
                None => {
                    self.masks.retain(|known| !known.implies(&mask));
                    self.masks.push(mask);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Adds the positions of `access` at which `mask` holds, and gives a mask that those imply.
    pub fn add_at(&mut self, access: &Arc<Access>, mask: &Mask) -> Mask {
        let axis = |point| (0..access.shape.len()).find(|&n| access.point_of(n) == Some(point));
        let ([outer, inner], access) = (mask.relabelled(&axis), Arc::clone(access));
        self.parts.push(Part {
            access,
            outer: outer.clone(),
            inner,
            strong: mask.strong(),
        });
        outer
    }

    /// Whether some term has every point count, and positions that `passes`.
    pub fn has_part(&self, passes: &dyn Fn(&Access) -> bool) -> bool {
        let is_full = |part: &&Part| part.outer.is_full() && part.inner.is_full();
        (self.parts.iter().filter(is_full)).any(|part| passes(&part.access))
    }

    /// The union, for a tensor of `shape`. It has at least one term, and no literal is pending.
    pub fn mask(&self, tape: &Tape<'_>, shape: &[Extent]) -> Built<Mask> {
        let mut rest = self.clone();
        (rest.parts).retain(|part| !self.masks.iter().any(|mask| part.outer.implies(mask)));
        let mut mask = rest.outers().next().expect("there is a term").clone();
        mask = mask.filter(&|literal| rest.outers().all(|other| other.has(literal)));
        rest.retain(&|literal| !mask.has(literal), &|_| true);

        let has_weak = rest.outers().any(Mask::has_weak)
            || rest.parts.iter().any(|part| part.inner.has_weak());
        let weak = if has_weak {
            rest.literal(tape, shape)?
        } else {
            None
        };
        rest.retain(&|literal| !literal.is_weak, &|literal| !literal.is_weak);
        mask.0.extend(rest.literal(tape, shape)?);
        mask.0.extend(weak.map(|literal| literal.weak(true)));
        mask.set_pending(false);
        Ok(mask)
    }

    fn outers(&self) -> impl Iterator<Item = &Mask> {
        (self.masks.iter()).chain(self.parts.iter().map(|part| &part.outer))
    }

    fn retain(&mut self, outer: &dyn Fn(&Literal) -> bool, inner: &dyn Fn(&Literal) -> bool) {
        (self.masks.iter_mut()).for_each(|mask| mask.0.retain(outer));
        for part in &mut self.parts {
            part.outer.0.retain(outer);
            part.inner.0.retain(inner);
        }
    }

    /// The union as one boolean tensor, unless it is plainly full.
    fn literal(&self, tape: &Tape<'_>, shape: &[Extent]) -> Built<Option<Literal>> {
        let tiling = (0..shape.len()).find_map(|axis| self.tiles(axis, &shape[axis]));
        if self.is_full() || tiling.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let mut inners = Vec::new();
        for part in &self.parts {
            let outer = part.outer.read(tape, &part.access)?;
            inners.push(Mask([outer.0, part.inner.0.clone()].concat()));
        }
        let varies = |axis: usize| {
            let is_uniform = |(part, inner): (&Part, &Mask)| {
                (part.access).is_uniform(tape, axis, &|point| inner.varies_along(point))
            };
            self.masks.iter().any(|mask| mask.varies_along(axis))
                || !self.parts.iter().zip(&inners).all(is_uniform)
        };
        let kept: Vec<bool> = (0..shape.len()).map(varies).collect();

        let mut all = None;
        for mask in &self.masks {
            let own = tape.value(mask.node(tape, shape)?);
            all = Some(all.map_or(own.id, |all| tape.value(all).with(Function::Or, own).id));
        }
        let mut spans = None;
        for (Part { access, strong, .. }, inner) in self.parts.iter().zip(&inners) {
            all = Some(marked(tape, all, access, &kept, inner, strong)?);
            spans = spans.or_else(|| inner.is_full().then(|| access.partial_axes()));
        }
        let mut all = tape.value(all.expect("there is a term"));
        // The planner knows the extents, and so drops the rest if there is no gap.
        let mut has_no_gap = None;
        for (start, reach) in tiling.into_iter().flatten() {
            let meets = tape
                .value(tape.size(start)?)
                .with(Function::Le, tape.value(tape.size(reach)?));
            has_no_gap = Some(has_no_gap.map_or(meets, |others| meets.with(Function::And, others)));
        }
        if let Some(has_no_gap) = has_no_gap {
            all = has_no_gap.with(Function::Or, all);
        }
        let literal = Literal::new(tape, all.id, true, shape.len());
        Ok(Some(match spans {
            Some(axes) => literal.spanning(&axes),
            None => literal,
        }))
    }

    fn is_full(&self) -> bool {
        let is_filled = |mask: &Mask| match &mask.0[..] {
            [] => true,
            [only] => self.has_part(&|access| only.is_outside(access)),
            _ => false,
        };
        self.masks.iter().any(is_filled)
            || self.has_part(&|access| access.partial_axes().is_empty())
    }

    /// If some parts are slices along `axis` that may leave no gap in it, pairs of extents. There is
    /// none if the first of each is at most the second.
    fn tiles(&self, axis: usize, extent: &Extent) -> Option<Vec<(Extent, Extent)>> {
        let range = |part: &Part| {
            let (positions, is_full) = (&part.access.positions, part.inner.is_full());
            let is_slice = is_full && part.outer.is_full() && positions.indexed.is_empty();
            let Subscript { offset, steps } = &positions.subscripts[axis];
            let length = match &steps[..] {
                _ if !is_slice || part.access.partial_axes() != [axis] => return None,
                [] => &Extent::ONE,
                [(point, step)] if step.is_one() => &positions.shape[*point],
                _ => return None,
            };
            Some((offset.clone(), offset + length))
        };
        let mut ranges: Vec<_> = self.parts.iter().filter_map(range).collect();
        if ranges.iter().all(|(start, _)| start.known().is_some()) {
            sort_by_key(&mut ranges, |(start, _)| start.known());
        } else if ranges[0].0 != Extent::ZERO {
            // They mostly come from one end or from the other.
            ranges.reverse();
        }
        if ranges.len() < 2 {
            return None;
        }
        let (mut reach, mut unsure) = (Extent::ZERO, Vec::new());
        for (start, end) in ranges.into_iter().chain([(extent.clone(), extent.clone())]) {
            match start.at_most(&reach) {
                Some(true) => {}
                None if unsure.len() < MAX_MASKS && reach.is_valid() => {
                    unsure.push((start, reach.clone()))
                }
                _ => return None,
            }
            reach = reach.maximum(&end);
        }
        Some(unsure)
    }
}

/// `mask` without a literal that it does not need, since `known` holds wherever only that one fails.
fn resolved(mask: &Mask, known: &Mask) -> Option<Mask> {
    mask.0.iter().find_map(|literal| {
        let others = known.filter(&|other| !other.negates(literal));
        let wider = mask.filter(&|own| !own.is(literal));
        (others.0.len() < known.0.len() && wider.implies(&others)).then_some(wider)
    })
}

/// The booleans `so_far`, and true at the points of `access` that count in `inner`. They have
/// extent 1 but for the `kept` axes. An index is `in_range` where that holds.
pub fn marked(
    tape: &Tape<'_>,
    so_far: Option<NodeId>,
    access: &Access,
    kept: &[bool],
    inner: &Mask,
    in_range: &Mask,
) -> Built {
    let narrow = access.narrowed(tape, kept, &|point| inner.varies_along(point));
    let (points, mut inner) = (&narrow.positions.shape, inner.clone());
    if !access.indices.is_empty() {
        let in_range = in_range.filter(&|literal| !inner.has(literal));
        let in_range = in_range.any(tape, &access.positions.shape, &|point| {
            points[point].is_one()
        });
        inner.0.extend(in_range?.0);
    }
    let so_far = match so_far {
        Some(so_far) => tape.respelt(so_far, &narrow.shape)?,
        None => tape.fill(false, &Type::new(DType::Bool, Vec::new()))?,
    };
    let combine = match inner.is_full() {
        true => Combine::Replace,
        false => Combine::Or,
    };
    let marks = inner.node(tape, points)?;
    narrow.clamped(tape)?.write(tape, so_far, marks, combine)
}

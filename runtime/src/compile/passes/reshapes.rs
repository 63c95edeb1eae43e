//! Moves the merging of a large intermediate's axes past the elementwise terms and reductions that
//! read it, since neither fusion nor tiling can follow an axis through a merge.
//!
//! A softmax over `reshape(s, [B * S, S])` becomes one over `s`. A sum over a merged axis becomes a
//! sum over its parts, which may change rounding.

use foldhash::HashSet;

use super::tile::largest_untiled;
use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::{Inputs, Kind, Program, Shape, Term, TermId};

pub(crate) fn postpone(program: Program, cap: Option<usize>) -> Program {
    let is_start = |term: &Term| {
        term.kind == Kind::Reshape
            && term.bytes() > largest_untiled(cap)
            && program[term.inputs[0]].is_computed()
    };
    if !program.terms.iter().any(is_start) {
        return program;
    }
    let mut moving = HashSet::default();
    program.rewrite(|new, id, inputs| {
        let term = &program[id];
        let mut merges = inputs.iter().filter(|input| moving.contains(*input));
        let merge = merges.find_map(|&input| Merge::new(new, input));
        let unmerged = merge.and_then(|merge| merge.apply(new, term, inputs));
        let id = match unmerged {
            Some(unmerged) => reshape(new, unmerged, &term.shape),
            None => new.keep(term, inputs),
        };
        if new[id].kind == Kind::Reshape && (unmerged.is_some() || is_start(term)) {
            moving.insert(id);
        }
        id
    })
}

/// A reshape of `x`, or of what `x` is a reshape of.
fn reshape(program: &mut Program, x: TermId, shape: &[usize]) -> TermId {
    match program[x].kind {
        Kind::Reshape => program.reshape(program[x].inputs[0], shape),
        _ => program.reshape(x, shape),
    }
}

/// A reshape that only merges axes.
struct Merge {
    source: TermId,
    from: Shape,
    to: Shape,
    /// For each merged axis, the source's axes longer than 1 that make it up.
    parts: Vec<Vec<usize>>,
}

impl Merge {
    fn new(program: &Program, id: TermId) -> Option<Self> {
        let (source, to) = (program[id].inputs[0], program[id].shape.clone());
        let from = program[source].shape.clone();
        let axes = |affine: &Affine| affine.steps.iter().map(|&(axis, _)| axis).collect();
        let parts = IndexMap::split(&to, &from)?.0.iter().map(axes).collect();
        Some(Self {
            source,
            from,
            to,
            parts,
        })
    }

    /// The elements of `term` in C order, computed from the source.
    fn apply(&self, new: &mut Program, term: &Term, inputs: &[TermId]) -> Option<TermId> {
        match &term.kind {
            Kind::Map(_) | Kind::Cast => {
                let inputs = inputs.iter().map(|&input| reshape(new, input, &self.from));
                let inputs: Inputs = inputs.collect();
                Some(new.push(term.kind.clone(), &inputs, term.dtype, &self.from))
            }
            Kind::Reduce { reducer, axes } => {
                let parts = axes.iter().flat_map(|&axis| &self.parts[axis]);
                let parts: Vec<usize> = parts.copied().collect();
                (parts.len() == 1 || !reducer.gives_position())
                    .then(|| new.reduce(*reducer, self.source, &parts))
            }
            Kind::Reshape => Some(self.source),
            Kind::View(map) if IndexMap::split(&self.to, &term.shape).as_ref() == Some(map) => {
                Some(self.source)
            }
            Kind::View(map) => self.view(new, map, &term.shape),
            _ => None,
        }
    }

    /// A view that only transposes and broadcasts, with each merged axis in its parts.
    fn view(&self, new: &mut Program, map: &IndexMap, shape: &[usize]) -> Option<TermId> {
        let mut unmerged = vec![Affine::default(); self.from.len()];
        let (mut extents, mut unread) = (Shape::new(), self.to.iter().filter(|&&n| n > 1).count());
        for (axis, &extent) in shape.iter().enumerate() {
            let Some(merged) = map.0.iter().position(|affine| affine.uses(axis)) else {
                extents.push(extent);
                continue;
            };
            if map.0[merged].as_axis() != Some(axis) || self.to[merged] != extent {
                return None;
            }
            unread -= 1;
            for &part in &self.parts[merged] {
                unmerged[part] = Affine::axis(extents.len(), self.from[part]);
                extents.push(self.from[part]);
            }
        }
        (unread == 0).then(|| new.view(self.source, &extents, IndexMap(unmerged)))
    }
}

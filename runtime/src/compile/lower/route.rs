//! Points the terms that make results at the results' own memory, so that few are copied.

use std::cmp::Reverse;
use std::sync::Arc;

use eingraph_ir::sort_by_key;

use super::Boundary;
use super::placement::Placement;
use crate::compile::term::{Kind, Program, Shape, Term, TermId};
use crate::exec::schedule::Slot;

/// How many views and reshapes in a row are looked through. Each reshape looks, so a long chain of
/// them would otherwise take quadratic time.
const MAX_REARRANGEMENTS: usize = 16;

pub(super) struct Routes {
    /// Where each term must be written, if that is settled.
    pub(super) placements: Vec<Option<Placement>>,
    /// Whether each term must be in memory.
    pub(super) stored: Vec<bool>,
    /// Whether nothing may touch the results until every step that may fail has run.
    pub(super) writes_results_last: bool,
}

/// Adds a `Copy` for each result that cannot be computed in place.
pub(super) fn route(program: &mut Program, boundary: &Boundary) -> Routes {
    let cautious = boundary.is_protected && program.terms.iter().any(Term::may_fault);
    let mut routes = Routes {
        placements: vec![None; program.terms.len()],
        stored: vec![false; program.terms.len()],
        writes_results_last: cautious,
    };
    for &target in &program.targets {
        routes.stored[target] = true;
    }
    for (position, id) in program.results.clone().into_iter().enumerate() {
        if program[id].kind == Kind::Empty {
            continue;
        }
        program.name = Arc::clone(&program[id].name);
        program.site = program[id].site;
        let mut placement = Placement::contiguous(Slot::Result(position), &program[id].shape);
        if let Some(strides) = boundary.destinations.get(position) {
            placement.strides.clone_from(strides);
        }
        let (id, placement) = upstream(program, id, placement);
        if program[id].is_computed() && !cautious && routes.placements[id].is_none() {
            routes.placements[id] = Some(placement);
            routes.stored[id] = true;
        } else {
            routes.stored[id] |= cautious;
            program.copy(id);
            routes.placements.push(Some(placement));
            routes.stored.push(true);
        }
    }
    routes
}

/// The furthest term that `id` only rearranges, and where it must lie for `id` to lie at `placement`.
pub(super) fn upstream(
    program: &Program,
    mut id: TermId,
    mut placement: Placement,
) -> (TermId, Placement) {
    for _ in 0..MAX_REARRANGEMENTS {
        let Some(further) = through(program, id, &placement) else {
            break;
        };
        id = program[id].inputs[0];
        placement = further;
    }
    (id, placement)
}

/// Where the input of a view or reshape must lie for the term itself to lie at `placement`. There
/// is such a place only if the term holds each element of its input once.
fn through(program: &Program, id: TermId, placement: &Placement) -> Option<Placement> {
    let term = &program[id];
    let input = &program[*term.inputs.first()?];
    match &term.kind {
        Kind::Reshape => placement.reshape(&term.shape, &input.shape),
        Kind::View(map) if term.size() == input.size() => {
            // Put the view's axes in the input's order: what is left must be a reshape.
            let flat =
                Placement::contiguous(placement.slot, &input.shape).view(map, term.shape.len());
            let mut axes: Vec<usize> = (0..term.shape.len())
                .filter(|&axis| term.shape[axis] > 1)
                .collect();
            sort_by_key(&mut axes, |&axis| Reverse(flat.strides[axis]));
            let shape: Shape = axes.iter().map(|&axis| term.shape[axis]).collect();
            let dense = Placement::contiguous(placement.slot, &shape).strides;
            if !axes.iter().map(|&axis| flat.strides[axis]).eq(dense) {
                return None;
            }
            let strides = axes.iter().map(|&axis| placement.strides[axis]).collect();
            Placement {
                strides,
                ..*placement
            }
            .reshape(&shape, &input.shape)
        }
        _ => None,
    }
}

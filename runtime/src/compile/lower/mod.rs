//! From terms to steps: what is stored, where, in which order, and by which kernel.
//!
//! Kernels are first only described, so that a plan which needs too much memory is refused
//! before any kernel is planned.

mod arena;
mod boundary;
mod build;
mod emit;
mod exchange;
mod fuse;
mod in_place;
mod lanes;
mod layout;
mod moves;
mod nested;
mod opaque;
mod placement;
mod region;
mod route;
mod siblings;
mod summary;

pub(crate) use boundary::Boundary;
use eingraph_ir::Reducer;

use super::options::Options;
use super::term::{Kind, Program, size};
use crate::exec::schedule::Schedule;

pub(crate) fn lower(mut program: Program, boundary: &Boundary, options: &Options) -> Schedule {
    let mut routes = route::route(&mut program, boundary);
    let writes_results_last = routes.writes_results_last;
    let groups = fuse::fuse(&program, &mut routes.stored, options.optimize);
    let mut schedule = emit::emit(&program, &groups, routes, boundary, options);
    // A region that runs later keeps its operands for longer.
    if options.optimize && options.memory_limit.is_none() && !boundary.is_carried {
        siblings::join(&mut schedule.steps);
    }
    if options.optimize {
        in_place::reuse(&mut schedule, boundary, !writes_results_last);
        in_place::carry(&mut schedule, boundary);
        in_place::patch(&mut schedule, boundary);
    }
    // Side by side, more is alive at once, and a GPU takes its steps in one order.
    if options.optimize && options.memory_limit.is_none() && options.gpu.is_none() {
        lanes::arrange(&mut schedule);
    }
    schedule.workspace =
        arena::assign(&schedule.steps, &schedule.stages, &mut schedule.temporaries);
    let allocated = schedule.results[boundary.destinations.len()..].iter();
    let sizes = allocated.map(|(dtype, shape)| size(shape).saturating_mul(dtype.size()));
    #[cfg(feature = "gpu")]
    if options.gpu.is_some() {
        schedule.buffers = arena::assign_buffers(&schedule.steps, &mut schedule.temporaries);
        let bodies = schedule.steps.iter().flat_map(|step| step.work.bodies());
        let nested = bodies.map(|body| body.gpu_bytes).max().unwrap_or(0);
        schedule.gpu_bytes = (schedule.buffers.iter().copied()).fold(nested, usize::saturating_add);
    }
    let held = schedule.workspace.saturating_add(schedule.gpu_bytes);
    schedule.peak_bytes = sizes.fold(held, usize::saturating_add);
    schedule
}

/// Whether each term would be in memory after fusion. With `and_sums`, so is a sum that only
/// elementwise terms of its own size follow in its group, as in a mean.
pub(crate) fn stored_terms(program: &Program, and_sums: bool) -> Vec<bool> {
    let mut stored = vec![false; program.terms.len()];
    program.roots().for_each(|root| stored[root] = true);
    let groups = fuse::fuse(program, &mut stored, true);
    if and_sums {
        for group in groups {
            let members = group.members.iter().map(|&(id, _)| (id, &program[id]));
            let mut reductions =
                members.filter(|(_, term)| matches!(term.kind, Kind::Reduce { .. }));
            if let (Some((id, sum)), None) = (reductions.next(), reductions.next()) {
                stored[id] |= matches!(
                    sum.kind,
                    Kind::Reduce {
                        reducer: Reducer::Sum,
                        ..
                    }
                ) && sum.size() == program[group.members[0].0].size();
            }
        }
        fuse::fuse(program, &mut stored, true);
    }
    stored
}

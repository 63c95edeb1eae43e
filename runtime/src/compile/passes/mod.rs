//! The passes that turn a program into a cheaper one with the same results.
//!
//! None moves work ahead of a target that it may be ordered after, and none drops a target.

mod blocks;
mod cse;
mod cut;
pub(crate) mod devices;
mod fold;
mod logsumexp;
mod masks;
mod merge;
mod pairwise;
mod reshapes;
mod slice;
mod stages;
mod tile;

use std::cell::RefCell;

pub(crate) use self::merge::Regrouping;
use super::pipeline::Options;
use super::term::{Kind, Program};
use crate::error::Result;
use crate::interrupt;

/// Settles what is multiplied with what, and in which order. This is where the search is.
/// It adds to `ruled_out` the far cheaper groupings that it may not choose.
pub(crate) fn order(
    mut program: Program,
    options: &Options,
    ruled_out: &RefCell<Vec<Regrouping>>,
) -> Result<Program> {
    if options.optimize {
        cse::eliminate(&mut program);
        program = logsumexp::subtract_first(program);
    }
    program.map_bodies(&|body| order(body.clone(), options, ruled_out))?;
    let readers = program.readers();
    for (term, readers) in program.terms.iter_mut().zip(readers) {
        if let (Kind::Network(network), 1..) = (&mut term.kind, readers) {
            interrupt::check()?;
            network.search(options.effort);
        }
    }
    if options.optimize {
        ruled_out
            .borrow_mut()
            .extend(merge::merge(&mut program, options.effort));
    }
    interrupt::check().map(|()| program)
}

/// Takes an [ordered](order) program to one without networks, for `workers` to share.
pub(crate) fn products(
    program: &Program,
    cap: Option<usize>,
    workers: usize,
    options: &Options,
) -> Result<Program> {
    let mut program = pairwise::lower(program, cap, workers, options.effort)?;
    blocks::nest(&mut program);
    program.map_bodies(&|body| products(body, cap, workers, options))?;
    if options.optimize {
        cse::eliminate(&mut program);
    }
    interrupt::check().map(|()| program)
}

/// Takes an [ordered](order) program to one that kernels can run. With a `cap`, it tries to keep
/// each intermediate under that many bytes.
pub(crate) fn refine(program: &Program, cap: Option<usize>, options: &Options) -> Result<Program> {
    let mut program = pairwise::lower(program, cap, 1, options.effort)?;
    program.map_bodies(&|body| refine(body, cap, options))?;
    if options.optimize {
        cse::eliminate(&mut program);
        interrupt::check()?;
        fold::fold(&mut program, options)?;
        program = reshapes::postpone(program, cap);
        if let Some(cap) = cap {
            program = stages::split(&program, cap);
        }
        interrupt::check()?;
        program = masks::recompute(program);
        tile::tile(&mut program, cap);
    }
    blocks::nest(&mut program);
    interrupt::check().map(|()| program)
}

//! The passes that turn a program into a cheaper one with the same results.
//!
//! None moves work ahead of a target that it may be ordered after, and none drops a target.

mod cut;
mod fold;
mod masks;
mod merge;
mod pairwise;
mod reshapes;
mod share;
mod slice;
mod stages;
mod tile;

use std::convert::Infallible;

use super::Options;
use super::term::{Kind, Program};
use crate::error::Result;

/// Settles what is multiplied with what, and in which order. This is where the search is.
pub(super) fn order(mut program: Program, options: &Options) -> Program {
    if options.optimize {
        share::share(&mut program);
    }
    let Ok(()) = program.map_bodies::<Infallible>(&|body| Ok(order(body.clone(), options)));
    let readers = program.readers();
    for (term, readers) in program.terms.iter_mut().zip(readers) {
        if let (Kind::Network(network), 1..) = (&mut term.kind, readers) {
            network.search(options.effort);
        }
    }
    if options.optimize {
        merge::merge(&mut program, options.effort);
    }
    program
}

/// Takes an [ordered](order) program to one without networks, for `workers` to share.
pub(super) fn products(
    program: &Program,
    cap: Option<usize>,
    workers: usize,
    options: &Options,
) -> Result<Program> {
    let mut program = pairwise::lower(program, cap, workers, options.effort)?;
    program.map_bodies(&|body| products(body, cap, workers, options))?;
    if options.optimize {
        share::share(&mut program);
    }
    Ok(program)
}

/// Takes an [ordered](order) program to one that kernels can run. With a `cap`, it tries to keep
/// each intermediate under that many bytes.
pub(super) fn refine(program: &Program, cap: Option<usize>, options: &Options) -> Result<Program> {
    let mut program = pairwise::lower(program, cap, 1, options.effort)?;
    program.map_bodies(&|body| refine(body, cap, options))?;
    if options.optimize {
        share::share(&mut program);
        fold::fold(&mut program, options)?;
        program = reshapes::postpone(program, cap);
        if let Some(cap) = cap {
            program = stages::split(&program, cap);
        }
        program = masks::recompute(program);
        tile::tile(&mut program, cap);
    }
    Ok(program)
}

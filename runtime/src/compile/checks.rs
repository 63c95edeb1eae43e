//! Refuses places and destinations that do not suit a run.

use super::prune::Pruned;
use super::term::{Program, Term};
use crate::array::Layout;
use crate::error::{Error, Result};
use crate::graph::RESULT;
use crate::place::Workers;

pub(super) fn check_places(pruned: &Pruned, workers: usize) -> Result<()> {
    let mut entries = pruned.nodes.iter().map(|node| &node.entry);
    entries.try_for_each(|entry| match entry.place.workers {
        Workers::One(rank) if rank >= workers => Err(Error::invalid(format!(
            "`{}` is placed on worker {rank}, but the last worker is {}\nhelp: start more ranks, or turn strict placement off",
            entry.name,
            workers - 1
        ))),
        _ => Ok(()),
    })
}

pub(super) fn check_externs(program: &Program) -> Result<()> {
    let is_away =
        |term: &&Term| matches!(term.site.workers, Workers::One(1..)) && term.calls_extern();
    program.terms.iter().find(is_away).map_or(Ok(()), |term| {
        Err(Error::invalid(format!(
            "`{}` runs code that only worker 0 has, but is placed on another\nhelp: place it on worker 0, or turn strict placement off",
            term.name
        )))
    })
}

pub(super) fn check_destinations(
    pruned: &Pruned,
    program: &Program,
    destinations: &[Layout<'_>],
) -> Result<()> {
    for (position, destination) in destinations.iter().enumerate() {
        let result = &program[program.results[position]];
        let tensor = || {
            let name = &pruned.nodes[pruned.fetches[position]].entry.name;
            // Users know a function's unnamed result by its place, and not by its last op.
            match name.split_once('/') {
                Some((RESULT, _)) if destinations.len() > 1 => format!("{RESULT}.{position}"),
                Some((RESULT, _)) => RESULT.to_owned(),
                _ => name.to_string(),
            }
        };
        if destination.dtype != result.dtype {
            let [expected, found] = [result.dtype, destination.dtype].map(crate::DType::from_ir);
            return Err(Error::WrongElements {
                tensor: tensor(),
                expected,
                found,
            });
        }
        if *destination.shape != *result.shape {
            let (expected, found) = (result.shape.to_vec(), destination.shape.to_vec());
            return Err(Error::WrongDestination {
                tensor: tensor(),
                expected,
                found,
            });
        }
    }
    Ok(())
}

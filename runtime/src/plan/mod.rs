//! Planning: from pruned nodes and the layouts of their feeds to an immutable list of kernel calls.
//!
//! `bind` turns nodes into terms, in which every extent is a number. `rewrite` makes those cheaper,
//! `lower` turns them into a [`Schedule`], and `run` carries that out. Each pass takes plain data
//! and gives plain data, and none looks at a feed's values or at the thread count.

mod bind;
mod display;
mod index_map;
mod indexed;
mod loops;
mod lower;
mod network;
mod rewrite;
mod run;
mod schedule;
mod term;

use eingraph_ir::Solution;
use eingraph_kernels::Level;

pub use display::Plan;
pub(crate) use display::Summary;
use lower::{Boundary, Work};
pub(crate) use run::{Budget, Context, Journal, Observer, Packs, Workspaces};
pub(crate) use schedule::Schedule;
use term::Program;

use crate::array::Layout;
use crate::error::{Error, Result};
use crate::graph::RESULT;
use crate::order::Effort;
use crate::session::Pruned;

/// How many times the cap on intermediates is halved before a plan is refused. By then a thousand
/// of them could be alive at once.
const MAX_HALVINGS: u32 = 10;

/// The parts of a `Config` that shape a plan. The thread count is not one, so it cannot change
/// a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) level: Level,
    pub(crate) effort: Effort,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) optimize: bool,
}

impl Schedule {
    /// Plans for feeds that have been checked against their tensors, followed by the variables.
    /// Without `destinations`, the fetches are to be allocated.
    pub(crate) fn new(
        pruned: &Pruned,
        dimensions: &Solution,
        feeds: &[Layout<'_>],
        destinations: &[Layout<'_>],
        options: &Options,
    ) -> Result<Self> {
        let program = bind::bind(pruned, dimensions, feeds)?;
        check_destinations(pruned, &program, destinations)?;
        let feeds = feeds.iter().enumerate();
        let boundary = Boundary {
            feeds: (feeds.map(|(n, feed)| (feed.strides.into(), pruned.is_steady(n)))).collect(),
            destinations: destinations.iter().map(|to| to.strides.into()).collect(),
            is_protected: !destinations.is_empty(),
            updates: pruned.updates(),
            is_carried: false,
        };
        let program = rewrite::order(program, options);
        let draft = |cap| {
            let program = rewrite::refine(&program, cap, options)?;
            Ok(lower::lower(program, &boundary, options))
        };
        match options.memory_limit {
            None => draft(None),
            Some(limit) => fit(limit, draft),
        }
        .map(|draft| draft.build(options))
    }
}

/// Drafts with ever smaller intermediates until the whole fits.
fn fit(
    limit: usize,
    draft: impl Fn(Option<usize>) -> Result<Schedule<Work>>,
) -> Result<Schedule<Work>> {
    let (mut least, mut too_large) = (None, None);
    for cap in (0..=MAX_HALVINGS + 1).map(|halvings| (halvings > 0).then(|| limit >> halvings)) {
        match draft(cap) {
            Ok(draft) if draft.peak_bytes <= limit => return Ok(draft),
            Ok(draft) => {
                least = Some(draft.peak_bytes.min(least.unwrap_or(usize::MAX)));
                // Nothing makes the results smaller.
                if draft.peak_bytes - draft.workspace > limit {
                    break;
                }
            }
            Err(error @ Error::TooLarge { .. }) => too_large = Some(error),
            Err(error) => return Err(error),
        }
    }
    let limit = Some(limit);
    let refusal = least.map(|bytes| Error::OutOfMemory { bytes, limit });
    Err(refusal.or(too_large).expect("there was at least one draft"))
}

fn check_destinations(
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

//! What one worker is to compute, and how it brings that within its memory limit.

use super::lower::{self, Boundary, Work};
use super::schedule::Schedule;
use super::term::Program;
use super::{Options, rewrite};
use crate::error::{Error, Result};

/// How many times the cap on intermediates is halved before a plan is refused. By then a thousand
/// of them could be alive at once.
pub(super) const MAX_HALVINGS: u32 = 10;

/// An ordered program with the memory that it is given. On one machine it is the whole run.
#[derive(Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Piece {
    pub(super) program: Program,
    pub(super) boundary: Boundary,
    /// How often the master had to halve its cap. Other workers start there.
    pub(super) halvings: u32,
}

impl Piece {
    pub(super) fn new(program: Program, boundary: Boundary) -> Self {
        Self {
            program,
            boundary,
            halvings: 0,
        }
    }

    pub(crate) fn schedule(&self, options: &Options) -> Result<Schedule> {
        let draft = |cap, _| {
            let program = rewrite::refine(&self.program, cap, options)?;
            Ok((lower::lower(program, &self.boundary, options), ()))
        };
        let (draft, ()) = fit(options, self.halvings, true, draft)?;
        Ok(draft.build(options))
    }
}

/// Drafts with ever smaller intermediates until the whole fits. `draft` takes a cap on their bytes
/// and the number of halvings that gave it.
pub(super) fn fit<T>(
    options: &Options,
    first: u32,
    has_fixed_results: bool,
    draft: impl Fn(Option<usize>, u32) -> Result<(Schedule<Work>, T)>,
) -> Result<(Schedule<Work>, T)> {
    let Some(limit) = options.memory_limit else {
        return draft(None, 0);
    };
    let (mut least, mut too_large) = (None, None);
    for halvings in first..=MAX_HALVINGS + 1 {
        match draft((halvings > 0).then(|| limit >> halvings), halvings) {
            Ok(found) if found.0.peak_bytes <= limit => return Ok(found),
            Ok((draft, _)) => {
                least = Some(draft.peak_bytes.min(least.unwrap_or(usize::MAX)));
                if has_fixed_results && draft.peak_bytes - draft.workspace > limit {
                    break;
                }
            }
            Err(error @ Error::TooLarge { .. }) => too_large = Some(error),
            Err(error) => return Err(error),
        }
    }
    let refusal = least.map(|bytes| Error::out_of_memory(bytes, Some(limit)));
    Err(refusal.or(too_large).expect("there was at least one draft"))
}

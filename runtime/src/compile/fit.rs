//! Brings a plan within its memory limit, by drafting it with ever smaller intermediates.
//!
//! A limit that the user has set counts only what a run allocates. Without one, the machine's
//! memory must hold the feeds and the rest of the process too. Which draft is taken then depends
//! only on the shapes and the size of that memory, so a run's bits do not depend on the runs before.

use eingraph_kernels::resident_memory;

use super::options::{NEGLIGIBLE, Options};
use super::term::size;
use crate::error::{Error, Result};
use crate::exec::schedule::Schedule;

/// How many times the cap on intermediates is halved before a plan is refused. By then a thousand
/// of them could be alive at once.
pub(crate) const MAX_HALVINGS: u32 = 10;

/// What is left for code, stacks and the kernels' scratch, unless that is an eighth of all.
const RESERVE: usize = 64 << 20;

type Draft<T> = (Schedule, T);

/// Takes a cap on the bytes of an intermediate, and the number of halvings that gave it.
type Drafter<'a, T> = &'a dyn Fn(&Options, Option<usize>, u32) -> Result<Draft<T>>;

/// The first draft, from `first` halvings on, that fits both the memory and the GPU's bindings.
pub(crate) fn fit<T>(
    options: &Options,
    first: u32,
    has_fixed_results: bool,
    draft: Drafter<'_, T>,
) -> Result<Draft<T>> {
    if options.memory_limit.is_some() {
        return within_limit(options, first, has_fixed_results, draft);
    }
    let free = (first == 0).then(|| within_limit(options, 0, has_fixed_results, draft));
    match free.transpose()? {
        Some(free) if free.0.host_bytes() <= NEGLIGIBLE => Ok(free),
        free => within_machine(options, free, first, has_fixed_results, draft),
    }
}

fn within_limit<T>(
    options: &Options,
    first: u32,
    has_fixed_results: bool,
    draft: Drafter<'_, T>,
) -> Result<Draft<T>> {
    let limit = options.memory_limit.unwrap_or(usize::MAX);
    let (mut least, mut too_large) = (None, None);
    for found in drafts(options, first, draft) {
        match found {
            Ok(found) if found.0.peak_bytes <= limit => return Ok(found),
            Ok((draft, _)) => {
                least = Some(draft.peak_bytes.min(least.unwrap_or(usize::MAX)));
                if has_fixed_results && draft.result_bytes() > limit {
                    break;
                }
            }
            Err(error) if is_too_large(&error) => too_large = Some(error),
            Err(error) => return Err(error),
        }
    }
    let refusal = least.map(|bytes| Error::out_of_memory(bytes, Some(limit)));
    Err(refusal.or(too_large).expect("there was at least one draft"))
}

/// Keeps the draft that is `free` of any limit if it fits. Otherwise the intermediates are cut to
/// half of the room, if they can be, which leaves the other half to the rest of the process.
fn within_machine<T>(
    options: &Options,
    free: Option<Draft<T>>,
    first: u32,
    has_fixed_results: bool,
    draft: Drafter<'_, T>,
) -> Result<Draft<T>> {
    let memory = options.machine.memory();
    let quota = memory / options.machine.workers;
    let room = |draft: &Schedule| {
        let taken = [
            RESERVE.min(quota / 8),
            draft.given_bytes(),
            draft.result_bytes(),
        ];
        // Cutting finer than this would free next to nothing.
        (taken.into_iter().fold(quota, usize::saturating_sub)).max(quota / 64)
    };
    // A feed may be a mapped file, or the same array as another, and then takes less than its size.
    let needed = |allocated: usize, draft: &Schedule| match draft.given_bytes() {
        given if allocated.saturating_add(given) <= memory => allocated.saturating_add(given),
        given => {
            let held = resident_memory().saturating_add(options.machine.unset);
            allocated.saturating_add(given.min(held))
        }
    };
    let is_possible = |draft: &Schedule| needed(draft.host_bytes(), draft) <= memory;
    let is_hopeless =
        |draft: &Schedule| has_fixed_results && needed(draft.result_bytes(), draft) > memory;

    let mut best = match free {
        Some(free) if free.0.workspace <= room(&free.0) && is_possible(&free.0) => return Ok(free),
        free => free,
    };
    let limited = Options {
        memory_limit: Some(quota),
        ..*options
    };
    let (mut drafts, mut too_large) = (drafts(&limited, first, draft), None);
    while !best.as_ref().is_some_and(|best| is_hopeless(&best.0))
        && let Some(found) = drafts.next()
    {
        match found {
            Ok(found) if found.0.workspace <= room(&found.0) / 2 && is_possible(&found.0) => {
                return Ok(found);
            }
            // Finer cuts are slower, so they must save something worth having.
            Ok(found) => {
                let is_worse = |best: &Draft<T>| {
                    let slack = if is_possible(&best.0) { quota / 128 } else { 0 };
                    best.0.host_bytes() > found.0.host_bytes().saturating_add(slack)
                };
                if best.as_ref().is_none_or(is_worse) {
                    best = Some(found);
                }
            }
            Err(error) if is_too_large(&error) => too_large = Some(error),
            Err(error) => return Err(error),
        }
    }
    let best = best.ok_or_else(|| too_large.expect("there was at least one draft"))?;
    options
        .machine
        .check(needed(best.0.host_bytes(), &best.0))?;
    Ok(best)
}

/// Drafts with ever smaller caps. There is just one if nothing bounds an intermediate.
fn drafts<T>(
    options: &Options,
    first: u32,
    draft: Drafter<'_, T>,
) -> impl Iterator<Item = Result<Draft<T>>> {
    let most = options.memory_limit;
    #[cfg(feature = "gpu")]
    let most = (options
        .gpu
        .iter()
        .map(|gpu| gpu.adapter().binding_limit)
        .chain(most))
    .min();
    let all = most.map_or(0..=0, |_| first..=MAX_HALVINGS + 1);
    all.map(move |halvings| {
        let cap = most.filter(|_| halvings > 0).map(|most| most >> halvings);
        draft(options, cap, halvings)
    })
}

fn is_too_large(error: &Error) -> bool {
    matches!(error, Error::TooLarge { .. } | Error::TooLargeForGpu { .. })
}

impl Schedule {
    /// What a run allocates, other than for temporaries on the GPU.
    fn host_bytes(&self) -> usize {
        self.peak_bytes.saturating_sub(self.gpu_bytes)
    }

    /// The results that a run allocates.
    fn result_bytes(&self) -> usize {
        self.host_bytes().saturating_sub(self.workspace)
    }

    /// The feeds, variables, constants and destinations that are there before a run.
    fn given_bytes(&self) -> usize {
        let feeds = self
            .feeds
            .iter()
            .map(|&(dtype, reach)| (dtype, reach.end.abs_diff(reach.start)));
        let results = self
            .results
            .iter()
            .map(|(dtype, shape)| (*dtype, size(shape)));
        let each = feeds
            .chain(results)
            .map(|(dtype, len)| len.saturating_mul(dtype.size()));
        let all = each.fold(self.constant_bytes(), usize::saturating_add);
        all.saturating_sub(self.result_bytes())
    }
}

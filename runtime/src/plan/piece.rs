//! What one worker is to compute, and how it brings that within its memory limit.

use super::devices::Devices;
use super::lower::{self, Boundary, Work};
use super::schedule::Schedule;
use super::term::Program;
use super::{Options, rewrite};
use crate::error::{Error, Result};
use crate::place::Device;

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
            Ok((
                self.draft(rewrite::refine(&self.program, cap, options)?, options)?,
                (),
            ))
        };
        let (draft, ()) = fit(options, self.halvings, true, draft)?;
        Ok(draft.build(options))
    }

    /// The steps for a refined form of the program.
    pub(super) fn draft(&self, program: Program, options: &Options) -> Result<Schedule<Work>> {
        let (Boundary { feeds, on_gpu, .. }, Some(gpu)) = (&self.boundary, options.gpu) else {
            return Ok(lower::lower(program, &self.boundary, options));
        };
        let feeds = feeds
            .iter()
            .map(|&(_, is_steady)| (!is_steady).then_some(Device::Cpu));
        let (mut feeds, mut results) = (
            Vec::from_iter(feeds),
            vec![Device::Cpu; program.results.len()],
        );
        on_gpu[0]
            .iter()
            .for_each(|&feed| feeds[feed] = Some(Device::Gpu));
        on_gpu[1]
            .iter()
            .for_each(|&result| results[result] = Device::Gpu);
        let devices = Devices {
            gpu,
            is_strict: options.is_strict,
        };
        let draft = lower::lower(
            devices.assign(&program, &feeds, &results)?,
            &self.boundary,
            options,
        );
        draft.check_bindings(gpu).map(|()| draft)
    }
}

/// Drafts with ever smaller intermediates until the whole fits, and each fits the GPU.
/// `draft` takes a cap on their bytes
/// and the number of halvings that gave it.
pub(super) fn fit<T>(
    options: &Options,
    first: u32,
    has_fixed_results: bool,
    draft: impl Fn(Option<usize>, u32) -> Result<(Schedule<Work>, T)>,
) -> Result<(Schedule<Work>, T)> {
    let binding = options.gpu.map(|gpu| gpu.adapter().binding_limit);
    let Some(most) = [options.memory_limit, binding].into_iter().flatten().min() else {
        return draft(None, 0);
    };
    let (limit, mut least, mut too_large) =
        (options.memory_limit.unwrap_or(usize::MAX), None, None);
    for halvings in first..=MAX_HALVINGS + 1 {
        match draft((halvings > 0).then(|| most >> halvings), halvings) {
            Ok(found) if found.0.peak_bytes <= limit => return Ok(found),
            Ok((draft, _)) => {
                least = Some(draft.peak_bytes.min(least.unwrap_or(usize::MAX)));
                if has_fixed_results
                    && (draft.peak_bytes - draft.workspace).saturating_sub(draft.gpu_bytes) > limit
                {
                    break;
                }
            }
            Err(error @ (Error::TooLarge { .. } | Error::TooLargeForGpu { .. })) => {
                too_large = Some(error)
            }
            Err(error) => return Err(error),
        }
    }
    let refusal = least.map(|bytes| Error::out_of_memory(bytes, Some(limit)));
    Err(refusal.or(too_large).expect("there was at least one draft"))
}

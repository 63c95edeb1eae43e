//! What one worker is to compute, and the steps that do it.

use super::fit::fit;
use super::lower::{self, Boundary, Work};
use super::passes;
use super::passes::devices::Devices;
use super::pipeline::Options;
use super::term::Program;
use crate::error::Result;
use crate::exec::schedule::Schedule;
use crate::interrupt;
use crate::place::Device;

/// An ordered program with the memory that it is given. On one machine it is the whole run.
#[derive(Debug)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Piece {
    pub(crate) program: Program,
    pub(crate) boundary: Boundary,
    /// How often the master had to halve its cap. Other workers start there.
    pub(crate) halvings: u32,
}

impl Piece {
    pub(crate) fn new(program: Program, boundary: Boundary) -> Self {
        Self {
            program,
            boundary,
            halvings: 0,
        }
    }

    pub(crate) fn schedule(&self, options: &Options) -> Result<Schedule> {
        let draft = |options: &Options, cap, _| {
            let program = passes::refine(&self.program, cap, options)?;
            Ok((self.draft(program, options)?, ()))
        };
        let drafted = fit(options, self.halvings, true, &draft);
        let (draft, ()) = interrupt::check().and(drafted)?;
        draft.build(options)
    }

    /// The steps for a refined form of the program.
    pub(crate) fn draft(&self, program: Program, options: &Options) -> Result<Schedule<Work>> {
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

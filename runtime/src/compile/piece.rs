//! What one worker is to compute, and the way from there to the steps that do it.

use std::borrow::Cow;

use eingraph_ir::Solution;

use super::bind::bind;
use super::checks::{check_destinations, check_externs, check_places};
use super::fit::fit;
use super::lower::{Boundary, lower};
use super::options::Options;
use super::passes::merge::Regrouping;
use super::pipeline::{Pipeline, REFINE};
use super::prune::Pruned;
use super::term::Program;
use crate::array::{Layout, Strides};
use crate::error::Result;
use crate::exec::schedule::Schedule;
use crate::interrupt;
use crate::place::Device;

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) options: &'a Options,
    pub(crate) workers: usize,
    /// That of the nodes that name none.
    pub(crate) device: Device,
    /// The feeds and the results that are variables kept on the GPU.
    pub(crate) on_gpu: [&'a [usize]; 2],
}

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
    /// A whole run, for feeds that have been checked against their tensors, followed by the
    /// variables. Without `destinations`, the fetches are to be allocated. It comes with the far
    /// cheaper groupings of its products that the user has ruled out.
    pub(crate) fn whole(
        pruned: &Pruned,
        dimensions: &Solution,
        feeds: &[Layout<'_>],
        destinations: &[Layout<'_>],
        target: Target<'_>,
    ) -> Result<(Self, Vec<Regrouping>)> {
        if target.options.is_strict {
            check_places(pruned, target.workers)?;
        }
        let program = bind(
            pruned,
            dimensions,
            feeds,
            (target.workers > 1, target.device),
            target.options.checks_finite,
            &|program, strides| Self::function(program, strides, target.options),
        )?;
        if target.options.is_strict {
            check_externs(&program)?;
        }
        check_destinations(pruned, &program, destinations)?;
        let strides = feeds.iter().enumerate();
        let boundary = Boundary {
            feeds: (strides.map(|(n, feed)| (feed.strides.into(), pruned.is_invariant(n))))
                .collect(),
            destinations: destinations.iter().map(|to| to.strides.into()).collect(),
            is_protected: !destinations.is_empty(),
            updates: pruned.updates(),
            is_carried: false,
            on_gpu: target.on_gpu.map(<[usize]>::to_vec),
        };
        let pipeline = Pipeline::new(target.options, None, 1);
        let whole = Self {
            program: pipeline.start(program)?,
            boundary,
            halvings: 0,
        };
        Ok((whole, pipeline.ruled_out.into_inner()))
    }

    /// Plans a function that is not inlined, for feeds with these strides.
    fn function(program: Program, strides: Vec<Strides>, options: &Options) -> Result<Schedule> {
        let piece = Self {
            program: Pipeline::new(options, None, 1).start(program)?,
            boundary: Boundary {
                feeds: strides.into_iter().map(|own| (own, false)).collect(),
                ..Boundary::default()
            },
            halvings: 0,
        };
        piece.schedule(options)
    }

    /// The first draft that fits the memory, with its kernels planned.
    pub(crate) fn schedule(&self, options: &Options) -> Result<Schedule> {
        let draft =
            |options: &Options, cap, _| Ok((self.draft(self.refine(cap, options)?, options)?, ()));
        let drafted = fit(options, self.halvings, true, &draft);
        interrupt::check().and(drafted)?.0.build(options)
    }

    /// With a `cap`, it tries to keep each intermediate under that many bytes.
    pub(crate) fn refine(&self, cap: Option<usize>, options: &Options) -> Result<Program> {
        Pipeline::new(options, cap, 1).run(REFINE, Cow::Borrowed(&self.program))
    }

    /// The steps for a refined form of the program.
    pub(crate) fn draft(&self, program: Program, options: &Options) -> Result<Schedule> {
        let Options { gpu, .. } = *options;
        match gpu {
            None => Ok(lower(program, &self.boundary, options)),
            #[cfg(feature = "gpu")]
            Some(gpu) => {
                use super::passes::devices::{Devices, check_bindings};

                let is_strict = options.is_strict;
                let placed = Devices { gpu, is_strict }.place(&program, &self.boundary)?;
                let draft = lower(placed, &self.boundary, options);
                check_bindings(gpu, &draft).map(|()| draft)
            }
        }
    }
}

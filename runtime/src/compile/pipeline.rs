//! The passes that turn a program into a cheaper one with the same results, in their order.
//!
//! None moves work ahead of a target that it may be ordered after, none drops a target, and none
//! looks at a feed's values or at the thread count. Debug builds verify the program after each.

use std::borrow::Cow;
use std::cell::RefCell;

use super::guards;
use super::options::Options;
use super::passes::merge::Regrouping;
use super::passes::{
    blocks, cse, fold, identities, logsumexp, masks, merge, pairs, pairwise, reorder, reshapes,
    search, selects, speculate, stages, tile,
};
use super::term::Program;
use super::verify::verify;
use crate::error::Result;
use crate::interrupt;

/// Gives `if` its meaning for faults, and adds the checks of `check_finite`. These come first, while
/// the program is as it was written, and go into loops and branches by themselves.
const GUARD: &[Pass] = &[Pass::GuardFaults, Pass::CheckFinite];

/// Settles what is multiplied with what, and in which order. This is where the search is, so it
/// runs once for a plan.
const ORDER: &[Pass] = &[
    Pass::CommonSubexpressions,
    Pass::LogSumExp,
    Pass::Bodies,
    Pass::ContractionOrder,
    Pass::MergeProducts,
];

/// Takes an ordered program to one without networks, for a cluster to partition.
pub(crate) const PRODUCTS: &[Pass] = &[
    Pass::Pairwise,
    Pass::BlockedSums,
    Pass::Bodies,
    Pass::CommonSubexpressions,
];

/// Takes an ordered program to one that kernels can run. It runs again for each cap that is tried.
pub(crate) const REFINE: &[Pass] = &[
    Pass::Pairwise,
    Pass::Bodies,
    Pass::CommonSubexpressions,
    Pass::Identities,
    Pass::SettledSelects,
    Pass::ConstantFolding,
    Pass::SettledSelects,
    Pass::Identities,
    Pass::Speculate,
    Pass::PostponeReshapes,
    Pass::StagedReductions,
    Pass::Rematerialize,
    Pass::Tiling,
    Pass::BlockedSums,
    Pass::Reorder,
];

/// What is left to do for the body of a branch that [`Pass::Speculate`] has written.
const SPECULATED: &[Pass] = &[Pass::Tiling, Pass::BlockedSums];

/// Each is described by the file that [`Pipeline::apply`] names for it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pass {
    BlockedSums,
    /// The whole list again, on the body of each loop and branch.
    Bodies,
    CheckFinite,
    CommonSubexpressions,
    ConstantFolding,
    ContractionOrder,
    GuardFaults,
    Identities,
    LogSumExp,
    MergeProducts,
    Pairwise,
    PostponeReshapes,
    Rematerialize,
    Reorder,
    SettledSelects,
    Speculate,
    StagedReductions,
    Tiling,
}

impl Pass {
    /// Whether it runs even when optimisation is off.
    fn is_required(self) -> bool {
        use Pass::{BlockedSums, Bodies, CheckFinite, ContractionOrder, GuardFaults, Pairwise};
        matches!(
            self,
            BlockedSums | Bodies | CheckFinite | ContractionOrder | GuardFaults | Pairwise
        )
    }
}

/// What the passes are given besides the program.
pub(crate) struct Pipeline<'a> {
    options: &'a Options,
    /// The bytes that each intermediate should stay under.
    cap: Option<usize>,
    /// The workers that the slices of a contraction are for.
    workers: usize,
    /// The far cheaper groupings of products that may not be chosen.
    pub(super) ruled_out: RefCell<Vec<Regrouping>>,
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(options: &'a Options, cap: Option<usize>, workers: usize) -> Self {
        Self {
            options,
            cap,
            workers,
            ruled_out: RefCell::default(),
        }
    }

    /// Takes a program that has just been bound to an ordered one.
    pub(crate) fn start(&self, program: Program) -> Result<Program> {
        let guarded = self.run(GUARD, Cow::Owned(program))?;
        self.run(ORDER, Cow::Owned(guarded))
    }

    pub(crate) fn run(&self, passes: &[Pass], mut program: Cow<'_, Program>) -> Result<Program> {
        for &pass in passes {
            if self.options.optimize || pass.is_required() {
                program = Cow::Owned(self.apply(pass, passes, program)?);
                interrupt::check()?;
                debug_assert_eq!(verify(&program), Ok(()), "after {pass:?}");
            }
        }
        Ok(program.into_owned())
    }

    fn apply(&self, pass: Pass, all: &[Pass], program: Cow<'_, Program>) -> Result<Program> {
        let Self { options, cap, .. } = *self;
        // This one writes a new program, which spares a copy of the old.
        if let Pass::Pairwise = pass {
            return pairwise::lower(&program, cap, self.workers, options.effort);
        }
        let mut program = program.into_owned();
        match (pass, cap) {
            (Pass::BlockedSums, _) => blocks::nest(&mut program),
            (Pass::Bodies, _) => program.map_bodies(&|body| self.run(all, Cow::Borrowed(body)))?,
            (Pass::CheckFinite, _) if options.checks_finite => {
                program = guards::check_finite(&program)
            }
            (Pass::CommonSubexpressions, _) => cse::eliminate(&mut program),
            (Pass::ConstantFolding, _) => fold::fold(&mut program, options)?,
            (Pass::ContractionOrder, _) => search::order(&mut program, options.effort)?,
            (Pass::GuardFaults, _) => program = guards::guard_faults(program, options.optimize)?,
            (Pass::Identities, _) => program = identities::simplify(program),
            (Pass::LogSumExp, _) => program = logsumexp::subtract_first(program),
            (Pass::MergeProducts, _) => {
                let ruled_out = merge::merge(&mut program, options.effort);
                self.ruled_out.borrow_mut().extend(ruled_out);
            }
            (Pass::PostponeReshapes, _) => program = reshapes::postpone(program, cap),
            (Pass::Rematerialize, _) => program = masks::recompute(program),
            (Pass::Reorder, _) => program = reorder::reorder(program, cap),
            (Pass::SettledSelects, _) => program = selects::settle(program),
            (Pass::Speculate, None) if options.gpu.is_none() => {
                let finish = |body| self.run(SPECULATED, Cow::Owned(body));
                program = speculate::speculate(program, &finish)?;
            }
            (Pass::StagedReductions, Some(cap)) => program = stages::split(&program, cap),
            (Pass::Tiling, _) if options.gpu.is_none() => {
                program = pairs::sweep_and_tile(program, cap)
            }
            (Pass::Tiling, _) => tile::tile(&mut program, cap),
            (Pass::CheckFinite | Pass::Pairwise | Pass::Speculate, _)
            | (Pass::StagedReductions, None) => {}
        }
        Ok(program)
    }
}

//! The master's planning: it splits a run into a piece for each worker, keeps the first, and ships
//! the others. With one worker, or too little work for more, the first piece is the whole.

use std::borrow::Cow;

use super::partition::{Partition, Setting, time_alone};
use super::sharding::{Sharding, Span};
use super::team::{ClusterPlan, Homes, Others, Report, Stay, Team};
use crate::array::{Layout, contiguous_strides};
use crate::compile::fit::{MAX_HALVINGS, fit};
use crate::compile::lower::Boundary;
use crate::compile::options::Options;
use crate::compile::piece::Piece;
use crate::compile::pipeline::{PRODUCTS, Pipeline};
use crate::compile::prune::Pruned;
use crate::compile::term::{Kind, Program, Term};
use crate::error::{Error, Result};
use crate::exec::schedule::Schedule;
use crate::interrupt;

/// [`Planner::plan`], which gives rank 0's schedule and the rest of the plan.
pub(crate) type Entry = fn(&Planner<'_>) -> Result<(Schedule, ClusterPlan)>;

pub(crate) struct Planner<'a> {
    pub(crate) whole: Piece,
    pub(crate) pruned: &'a Pruned,
    pub(crate) feeds: &'a [Layout<'a>],
    pub(crate) options: &'a Options,
    pub(crate) team: &'a Team,
    pub(crate) homes: &'a Homes,
}

impl Planner<'_> {
    /// The master sees only whether its own piece fits the limit. If another's does not, it tries
    /// again with a lower cap.
    #[inline]
    pub(super) fn plan(&self) -> Result<(Schedule, ClusterPlan)> {
        let (mut halvings, mut refusal) = (0, None);
        loop {
            let error = match self.attempt(&mut halvings) {
                Err(error @ Error::OutOfMemory { .. }) => error,
                outcome => return outcome,
            };
            let is_last = halvings > MAX_HALVINGS || error.worker().is_none_or(|rank| rank == 0);
            let first = refusal.get_or_insert(error);
            if is_last {
                return Err(first.clone());
            }
            halvings += 1;
        }
    }

    /// Starts from a number of halvings of the cap, and leaves there the number that it took.
    #[inline]
    fn attempt(&self, first: &mut u32) -> Result<(Schedule, ClusterPlan)> {
        let Self { options, team, .. } = *self;
        let draft = |options: &Options, cap, halvings| {
            let partition = match team.is_alone() {
                true => None,
                false => self.split(cap, options)?,
            };
            let own = partition
                .as_ref()
                .map(|partition| self.piece(partition, 0, halvings));
            let piece = own.as_ref().unwrap_or(&self.whole);
            let program = piece.refine(cap, options)?;
            let time = match &partition {
                Some(partition) => partition.nanoseconds,
                None => time_alone(&program) / team.machines.cores,
            };
            Ok((piece.draft(program, options)?, (partition, halvings, time)))
        };
        let drafted = fit(options, *first, team.is_alone(), &draft);
        interrupt::check()?;
        let (draft, (partition, halvings, nanoseconds)) =
            drafted.map_err(|error| team.blame_master(error))?;
        *first = halvings;
        let schedule = draft.build(options)?;
        let others = partition
            .as_ref()
            .map(|partition| self.ship(partition, halvings));
        let mut read = vec![None; self.feeds.len()];
        for term in &self.whole.program.terms {
            if let Kind::Feed(feed) = term.kind {
                let sharding = partition
                    .as_ref()
                    .map(|partition| partition.feed_shardings[feed].clone());
                read[feed] = sharding.unwrap_or(Some(Sharding::HOME));
            }
        }
        let cluster = ClusterPlan {
            read: read.split_off(self.pruned.feeds.len()),
            team: team.clone(),
            nanoseconds,
            others: others.transpose()?,
        };
        Ok((schedule, cluster))
    }

    /// Networks are either sliced, or left whole for their products to be split one by one.
    #[inline]
    fn split(&self, cap: Option<usize>, options: &Options) -> Result<Option<Partition>> {
        let Self { team, homes, .. } = *self;
        let setting = Setting {
            mesh: &team.mesh,
            machines: &team.machines,
            cap: (cap.or(options.memory_limit)).map_or(f64::INFINITY, |cap| cap as f64),
            overhead: team.overhead(),
        };
        let mut feeds = vec![Stay::Fixed(Sharding::HOME); self.feeds.len()];
        feeds[self.pruned.feeds.len()..][..homes.read.len()].clone_from_slice(&homes.read);
        let mut results = vec![(Sharding::HOME, None); self.pruned.fetches.len()];
        results.extend(homes.assigned.iter().map(|home| (home.clone(), None)));
        for &(result, feed) in &self.whole.boundary.updates {
            results[result].1 = Some(feed);
        }

        let workers = team.mesh.workers;
        let products = |cap, workers| {
            Pipeline::new(options, cap, workers).run(PRODUCTS, Cow::Borrowed(&self.whole.program))
        };
        let sliced = products(cap, workers)?;
        let could_fit = |term: &Term| term.bytes() as f64 <= 4.0 * setting.cap * workers as f64;
        let unsliced = has_slices(&sliced)
            .then(|| products(None, 1).ok())
            .flatten()
            .filter(|program| program.terms.iter().all(could_fit));
        let programs = [sliced].into_iter().chain(unsliced);
        let found = programs.map(|program| Partition::new(program, &feeds, &results, &setting));
        Ok(found
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .and_then(|(_, partition)| partition))
    }

    #[inline]
    fn piece(&self, partition: &Partition, worker: usize, halvings: u32) -> Piece {
        let mut boundary = self.whole.boundary.clone();
        let variables = (boundary.feeds.iter_mut().zip(self.feeds)).zip(&partition.feed_shardings);
        for (((strides, _), whole), sharding) in variables.skip(self.pruned.feeds.len()) {
            let block = |sharding| {
                self.team
                    .mesh
                    .block(sharding, &Span::all(whole.shape), worker)
            };
            if let Some(block) = sharding.as_ref().and_then(block) {
                *strides = contiguous_strides(&block.shape());
            }
        }
        if worker > 0 {
            boundary = Boundary {
                feeds: boundary.feeds,
                ..Boundary::default()
            };
        }
        Piece {
            program: partition.program(&self.team.mesh, worker),
            boundary,
            halvings,
        }
    }

    #[inline]
    fn ship(&self, partition: &Partition, halvings: u32) -> Result<Others> {
        let Self {
            options,
            pruned,
            team,
            ..
        } = *self;
        let piece = |worker: usize| self.piece(partition, worker, halvings);
        let lease = team.lease().ok();
        let here = |worker: usize| {
            let schedule = piece(worker).schedule(options);
            let schedule = schedule.map_err(|error| error.on_worker(worker))?;
            Ok(Report::new(&schedule, worker))
        };
        let reports = match &lease {
            Some(lease) => lease.remote.ship(lease.number, &piece, options),
            None => (1..team.mesh.workers).map(here).collect(),
        };
        let assigned = (pruned.fetches.len()..).take(pruned.assigns.len());
        Ok(Others {
            lease,
            assigned: assigned
                .map(|result| partition.result_sharding(result))
                .collect(),
            reports: reports?,
        })
    }
}

#[inline]
fn has_slices(program: &Program) -> bool {
    program.terms.iter().any(|term| match &term.kind {
        Kind::Control(control) => control.0.bodies.iter().any(has_slices),
        kind => matches!(kind, Kind::Loop(_)),
    })
}

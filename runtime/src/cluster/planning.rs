//! The master's planning: it splits a run into a piece for each worker, keeps the first, and ships
//! the others. With one worker, or too little work for more, the first piece is the whole.

use super::partition::{Partition, Setting, time_alone};
use super::spread::{Span, Spread};
use super::team::{Others, Stay, Team, Teamwork};
use crate::array::{Layout, contiguous_strides};
use crate::compile::fit::{MAX_HALVINGS, fit};
use crate::compile::lower::Boundary;
use crate::compile::passes;
use crate::compile::piece::Piece;
use crate::compile::pipeline::{Options, Target};
use crate::compile::prune::Pruned;
use crate::compile::term::{Kind, Program, Term};
use crate::error::{Error, Result};
use crate::exec::schedule::Schedule;
use crate::interrupt;

pub(crate) struct Master<'a> {
    pub(crate) whole: Piece,
    pub(crate) pruned: &'a Pruned,
    pub(crate) feeds: &'a [Layout<'a>],
    pub(crate) target: Target<'a>,
}

impl Master<'_> {
    /// The master sees only whether its own piece fits the limit. If another's does not, it tries
    /// again with a lower cap.
    pub(crate) fn plan(&self) -> Result<Schedule> {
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
    fn attempt(&self, first: &mut u32) -> Result<Schedule> {
        let options = self.target.options;
        let several = self.target.team.filter(|team| !team.is_alone());
        let draft = |options: &Options, cap, halvings| {
            let partition = several
                .map(|team| self.split(team, cap, options))
                .transpose()?
                .flatten();
            let own = several.zip(partition.as_ref());
            let own = own.map(|(team, partition)| self.piece(team, partition, 0, halvings));
            let piece = own.as_ref().unwrap_or(&self.whole);
            let program = passes::refine(&piece.program, cap, options)?;
            let time = match (&partition, self.target.team) {
                (Some(partition), _) => partition.nanoseconds,
                (None, team) => team.map_or(0.0, |team| time_alone(&program) / team.machines.cores),
            };
            Ok((piece.draft(program, options)?, (partition, halvings, time)))
        };
        let drafted = fit(options, *first, several.is_none(), &draft);
        interrupt::check()?;
        let Some(team) = self.target.team else {
            return drafted?.0.build(options);
        };
        let (draft, (partition, halvings, nanoseconds)) =
            drafted.map_err(|error| team.blame_master(error))?;
        *first = halvings;
        let mut schedule = draft.build(options)?;
        let others = partition
            .as_ref()
            .map(|partition| self.ship(team, partition, halvings));
        let mut read = vec![None; self.feeds.len()];
        for term in &self.whole.program.terms {
            if let Kind::Feed(feed) = term.kind {
                let spread = partition
                    .as_ref()
                    .map(|partition| partition.feed_spreads[feed].clone());
                read[feed] = spread.unwrap_or(Some(Spread::HOME));
            }
        }
        schedule.teamwork = Some(Box::new(Teamwork {
            read: read.split_off(self.pruned.feeds.len()),
            team: team.clone(),
            nanoseconds,
            others: others.transpose()?,
        }));
        Ok(schedule)
    }

    /// Networks are either sliced, or left whole for their products to be split one by one.
    fn split(
        &self,
        team: &Team,
        cap: Option<usize>,
        options: &Options,
    ) -> Result<Option<Partition>> {
        let homes = self.target.homes;
        let setting = Setting {
            mesh: &team.mesh,
            machines: &team.machines,
            cap: (cap.or(options.memory_limit)).map_or(f64::INFINITY, |cap| cap as f64),
            overhead: team.overhead(),
        };
        let mut feeds = vec![Stay::Fixed(Spread::HOME); self.feeds.len()];
        feeds[self.pruned.feeds.len()..][..homes.read.len()].clone_from_slice(&homes.read);
        let mut results = vec![(Spread::HOME, None); self.pruned.fetches.len()];
        results.extend(homes.assigned.iter().map(|home| (home.clone(), None)));
        for &(result, feed) in &self.whole.boundary.updates {
            results[result].1 = Some(feed);
        }

        let workers = team.mesh.workers;
        let sliced = passes::products(&self.whole.program, cap, workers, options)?;
        let could_fit = |term: &Term| term.bytes() as f64 <= 4.0 * setting.cap * workers as f64;
        let unsliced = has_slices(&sliced)
            .then(|| passes::products(&self.whole.program, None, 1, options).ok())
            .flatten()
            .filter(|program| program.terms.iter().all(could_fit));
        let programs = [sliced].into_iter().chain(unsliced);
        let found = programs.map(|program| Partition::new(program, &feeds, &results, &setting));
        Ok(found
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .and_then(|(_, partition)| partition))
    }

    fn piece(&self, team: &Team, partition: &Partition, worker: usize, halvings: u32) -> Piece {
        let mut boundary = self.whole.boundary.clone();
        let variables = (boundary.feeds.iter_mut().zip(self.feeds)).zip(&partition.feed_spreads);
        for (((strides, _), whole), spread) in variables.skip(self.pruned.feeds.len()) {
            let block = |spread| team.mesh.block(spread, &Span::all(whole.shape), worker);
            if let Some(block) = spread.as_ref().and_then(block) {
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
            program: partition.program(&team.mesh, worker),
            boundary,
            halvings,
        }
    }

    fn ship(&self, team: &Team, partition: &Partition, halvings: u32) -> Result<Others> {
        let (options, pruned) = (self.target.options, self.pruned);
        let piece = |worker: usize| self.piece(team, partition, worker, halvings);
        let lease = team.lease().ok();
        let here = |worker: usize| {
            let schedule = piece(worker).schedule(options);
            Ok(schedule
                .map_err(|error| error.on_worker(worker))?
                .report(worker))
        };
        let reports = match &lease {
            Some(lease) => lease.remote.ship(lease.number, &piece, options),
            None => (1..team.mesh.workers).map(here).collect(),
        };
        let assigned = (pruned.fetches.len()..).take(pruned.assigns.len());
        Ok(Others {
            lease,
            assigned: assigned
                .map(|result| partition.result_spread(result))
                .collect(),
            reports: reports?,
        })
    }
}

fn has_slices(program: &Program) -> bool {
    program.terms.iter().any(|term| match &term.kind {
        Kind::Control(control) => control.0.bodies.iter().any(has_slices),
        kind => matches!(kind, Kind::Loop(_)),
    })
}

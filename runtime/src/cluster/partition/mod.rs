//! Partitions a program among workers: who computes which block of each term, and what passes between.
//!
//! `problem` describes each term as a `task`, `search` chooses their shardings by the cost of their
//! `traffic`, `timeline` puts the work and the exchanges in one order, and `piece` writes what one
//! worker does as an ordinary program. Sharding a reduced axis changes rounding.

mod model;
mod piece;
mod problem;
mod search;
mod setting;
mod task;
mod timeline;
mod traffic;
mod views;

use foldhash::HashMap;
pub(super) use model::Partition;
use model::{Choice, Delivery, Problem};
use search::Search;
pub(super) use setting::Setting;
pub(super) use task::time_alone;
use traffic::{Holding, Needs};

use super::sharding::Sharding;
use super::team::Stay;
use crate::compile::term::{Kind, Program};

/// The fraction of one worker's time that several must beat.
const MARGIN: f64 = 0.9;

impl Partition {
    /// The best that the search finds, unless that is to leave all with the client, and its score:
    /// the lower the better. `results` is as for [`Problem::new`].
    #[inline]
    pub(crate) fn new(
        program: Program,
        feeds: &[Stay],
        results: &[(Sharding, Option<usize>)],
        setting: &Setting<'_>,
    ) -> (f64, Option<Self>) {
        let problem = Problem::new(program, feeds, results, setting);
        let first = Search::new(&problem, setting, &Sharding::HOME);
        let is_home = |id: usize| first.shardings[id] == Sharding::HOME;
        let alone = problem.ids().all(is_home).then(|| first.total());
        if let Some(alone) = alone.filter(|&alone| MARGIN * alone < setting.overhead) {
            return (alone, None);
        }
        let second = Search::new(&problem, setting, &setting.mesh.everywhere());
        let [first, second] = [first, second].map(|mut search| {
            search.improve();
            (search.total() + setting.overhead, search.shardings)
        });
        let (score, shardings) = if second.0 < first.0 { second } else { first };
        if let Some(alone) = alone.filter(|&alone| MARGIN * alone < score) {
            return (alone, None);
        }
        let partition = Self::routed(problem, shardings, feeds.len(), setting);
        match partition.stays_home() {
            true => (score - setting.overhead, None),
            false => (score, Some(partition.arranged(setting))),
        }
    }

    /// A partition for workers that take part in any case, even if it leaves all with the client.
    #[inline]
    fn among_all(
        program: Program,
        feeds: &[Stay],
        results: &[(Sharding, Option<usize>)],
        setting: &Setting<'_>,
    ) -> Self {
        let problem = Problem::new(program, feeds, results, setting);
        let mut search = Search::new(&problem, setting, &Sharding::HOME);
        search.improve();
        let shardings = search.shardings;
        Self::routed(problem, shardings, feeds.len(), setting).arranged(setting)
    }

    #[inline]
    fn routed(
        problem: Problem,
        shardings: Vec<Sharding>,
        feeds: usize,
        setting: &Setting<'_>,
    ) -> Self {
        let mut partition = Self {
            is_live: vec![Vec::new(); shardings.len()],
            problem,
            shardings,
            deliveries: Vec::new(),
            taken: HashMap::default(),
            events: Vec::new(),
            feed_shardings: vec![None; feeds],
            nanoseconds: 0.0,
        };
        partition.route(setting);
        partition
    }

    #[inline]
    fn arranged(mut self, setting: &Setting<'_>) -> Self {
        (self.events, self.nanoseconds) = timeline::arrange(&self, setting);
        self.nanoseconds += setting.overhead;
        self
    }

    #[inline]
    pub(crate) fn result_sharding(&self, result: usize) -> Sharding {
        let node = self.problem.results[result];
        node.map_or(Sharding::HOME, |node| self.shardings[node].clone())
    }

    /// Works back from the results to what each worker must compute and be sent.
    #[inline]
    fn route(&mut self, setting: &Setting<'_>) {
        let Self {
            problem, shardings, ..
        } = self;
        let (program, mesh) = (&problem.program, setting.mesh);
        let workers: Vec<usize> = (0..mesh.workers).collect();
        let mut is_target = vec![false; program.terms.len()];
        let targets = program.targets.iter();
        (targets.filter_map(|&id| views::source(program, id))).for_each(|id| is_target[id] = true);
        for id in problem.ids().rev().filter(|&id| id < program.terms.len()) {
            let (node, sharding) = (&problem[id], &shardings[id]);
            let needs = |&(reader, position): &(usize, usize)| -> Needs {
                let (task, is_live) = (&problem[reader].task, &self.is_live[reader]);
                // A result is wanted wherever it belongs.
                let kind = program.terms.get(reader).map(|term| &term.kind);
                let is_result = matches!(kind, None | Some(Kind::Feed(_)));
                let block = |worker: usize| {
                    let read = task.reads(program, mesh, &shardings[reader], position, worker);
                    let read = read.filter(|_| is_result || is_live[worker])?;
                    Some(views::source_block(
                        program,
                        task.operands[position].term,
                        read,
                    ))
                };
                (0..mesh.workers).map(block).collect()
            };
            let needs: Vec<Needs> = node.readers.iter().map(needs).collect();
            let holding = Holding::new(
                setting,
                (&node.task, sharding),
                program[id].dtype.size(),
                &workers,
            );
            let (routes, taken) = holding.routes(needs.iter());
            for (&reader, route) in node.readers.iter().zip(taken) {
                (self.taken).extend(route.map(|route| (reader, self.deliveries.len() + route)));
            }
            self.deliveries
                .extend(routes.into_iter().map(|route| Delivery {
                    source: id,
                    held: holding.held.clone(),
                    route,
                }));
            let is_feed = matches!(program[id].kind, Kind::Feed(_));
            let is_live = |worker: usize| match sharding {
                Sharding::On(holder) => *holder == worker,
                _ if sharding.is_cut() || is_feed || is_target[id] || !node.bodies.is_empty() => {
                    true
                }
                _ => {
                    needs.iter().any(|needs| needs[worker].is_some())
                        || node
                            .followers
                            .iter()
                            .any(|&other| self.is_live[other][worker])
                }
            };
            self.is_live[id] = (0..mesh.workers).map(is_live).collect();
            if let Kind::Feed(feed) = program[id].kind {
                self.feed_shardings[feed] = Some(sharding.clone());
            }
        }
    }

    /// Whether the other workers turn out to have nothing to do or to keep.
    #[inline]
    fn stays_home(&self) -> bool {
        let program = &self.problem.program;
        let is_home = |id: usize| match program.terms.get(id).map(|term| &term.kind) {
            Some(Kind::Feed(_)) if self.problem[id].task.operands.is_empty() => {
                let is_moved = matches!(self.problem[id].choice, Choice::Resting(..));
                self.shardings[id] == Sharding::HOME
                    || !is_moved && self.shardings[id].provides(&Sharding::HOME)
            }
            Some(Kind::Feed(_)) | None => self.shardings[id] == Sharding::HOME,
            Some(_) => !self.is_live[id][1..].contains(&true),
        };
        self.deliveries.is_empty() && self.problem.ids().all(is_home)
    }
}

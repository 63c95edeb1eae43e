//! Chooses a sharding for each node, so that the sum of their times and of their exchanges' is least.
//!
//! A move cuts one costly node, and floods that cut through its neighbours for as far as its axis
//! goes: a batch dimension runs through a whole model. Single nodes are then tried against their
//! neighbours. The search is bounded in trials, so the same problem always has the same answer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use eingraph_ir::{sort_by, sort_by_key};
use foldhash::HashSet;

use super::model::{Choice, Problem};
use super::setting::Setting;
use super::traffic::{Holding, Needs};
use super::views;
use crate::cluster::sharding::Sharding;
use crate::compile::block::Block;

/// The workers whose traffic stands for all, besides those that nodes are placed on.
const SAMPLE: usize = 6;

const MAX_SEEDS: usize = 48;
const MAX_AXES: usize = 6;
const SWEEPS: usize = 2;

/// The needs that may be weighed from each start: a few tenths of a second.
const MAX_TRIALS: usize = 400_000;

/// What a byte past the cap costs, in nanoseconds. It outweighs any exchange that avoids it.
const EXCESS: f64 = 1e3;

/// A gain below this many nanoseconds is a tie.
const TIE: f64 = 1.0;

type Changes = Vec<(usize, Sharding)>;

pub(super) struct Search<'a> {
    problem: &'a Problem,
    setting: &'a Setting<'a>,
    sample: Vec<usize>,
    pub(super) shardings: Vec<Sharding>,
    /// What is read of each node, and by how many operands.
    needs: Vec<Vec<(Needs, usize)>>,
    /// The time of each node and of the routes from it.
    costs: Vec<f64>,
    trials: usize,
}

impl<'a> Search<'a> {
    /// Each free node is where `default` says, or with its operands if that is a single worker.
    #[inline]
    pub(super) fn new(problem: &'a Problem, setting: &'a Setting<'a>, default: &Sharding) -> Self {
        let (nodes, workers) = (problem.nodes.len(), setting.mesh.workers);
        let mut sample: Vec<usize> = (0..SAMPLE)
            .map(|n| n * (workers - 1) / (SAMPLE - 1))
            .collect();
        let mut shardings = vec![default.clone(); nodes];
        for id in problem.ids() {
            let node = &problem[id];
            let mut sources = node
                .task
                .operands
                .iter()
                .filter_map(|operand| operand.source);
            let away = sources.find(|&x| x < id && matches!(shardings[x], Sharding::On(1..)));
            match &node.choice {
                Choice::Fixed(sharding) => shardings[id] = sharding.clone(),
                Choice::Resting(sharding, _) if sharding.is_cut() => {
                    shardings[id] = sharding.clone()
                }
                Choice::Free if *default == Sharding::HOME => {
                    shardings[id] = away.map_or(Sharding::HOME, |source| shardings[source].clone())
                }
                _ => {}
            }
            (node.followers.iter()).for_each(|&other| shardings[other] = shardings[id].clone());
            if let Sharding::On(worker) = shardings[id] {
                sample.push(worker);
            }
        }
        sort_by(&mut sample, &Ord::cmp);
        sample.dedup();
        let mut search = Self {
            problem,
            setting,
            sample,
            shardings,
            needs: vec![Vec::new(); nodes],
            costs: vec![0.0; nodes],
            trials: 0,
        };
        problem.ids().for_each(|id| search.note_needs(id, true));
        (problem.ids()).for_each(|id| search.costs[id] = search.cost(id));
        search.trials = 0;
        search
    }

    #[inline]
    pub(super) fn total(&self) -> f64 {
        self.costs.iter().sum()
    }

    #[inline]
    pub(super) fn improve(&mut self) {
        let (mut is_seeded, mut flooded) = (vec![false; self.costs.len()], HashSet::default());
        for _ in (0..MAX_SEEDS).take_while(|_| !crate::interrupt::is_due()) {
            let unseeded = self.problem.ids().filter(|&id| !is_seeded[id]);
            let seed = unseeded.max_by(|&a, &b| self.costs[a].total_cmp(&self.costs[b]));
            let least = self.setting.machines.time(1.0, 0.0);
            let Some(seed) = seed.filter(|&seed| self.costs[seed] > least) else {
                break;
            };
            is_seeded[seed] = true;
            let mut moves = Vec::new();
            for sharding in self.cuts(seed) {
                if flooded.contains(&(seed, sharding.clone())) || self.trials > MAX_TRIALS {
                    continue;
                }
                let [all, gentle] = [true, false].map(|all| self.flood(seed, &sharding, all));
                flooded.extend(all.iter().cloned());
                moves.extend((gentle != all).then_some(gentle));
                moves.push(all);
            }
            self.take_best(moves, -TIE);
        }
        for _ in (0..SWEEPS).take_while(|_| !crate::interrupt::is_due()) {
            self.problem.ids().rev().for_each(|id| self.settle(id));
            self.problem.ids().for_each(|id| self.settle(id));
        }
    }

    /// Tries one node at its neighbours' shardings. At a tie it goes to one worker.
    #[inline]
    fn settle(&mut self, id: usize) {
        if !self.is_free(id) || self.trials > 2 * MAX_TRIALS {
            return;
        }
        let mut choices = vec![Sharding::HOME, self.setting.mesh.everywhere()];
        for (other, links, is_reader) in self.neighbours(id).take(2 * MAX_AXES) {
            let sharding = match &self.shardings[other] {
                Sharding::On(worker) => Some(Sharding::On(*worker)),
                cut => self.translate(cut, links, !is_reader, id),
            };
            choices.extend(sharding.filter(|sharding| !choices.contains(sharding)));
        }
        choices.retain(|sharding| *sharding != self.shardings[id]);
        let is_repeated = self.shardings[id] == self.setting.mesh.everywhere();
        let moves = choices
            .into_iter()
            .map(|sharding| vec![(id, sharding)])
            .collect();
        self.take_best(moves, if is_repeated { TIE } else { -TIE });
    }

    /// Makes the move that changes the total least, if that is by less than `bound`.
    #[inline]
    fn take_best(&mut self, moves: Vec<Changes>, bound: f64) {
        let mut best: Option<(f64, Changes)> = None;
        for changes in moves {
            let (change, undo) = self.apply(changes);
            let (_, changes) = self.apply(undo);
            if change < best.as_ref().map_or(bound, |(least, _)| least - TIE) {
                best = Some((change, changes));
            }
        }
        best.map(|(_, changes)| self.apply(changes));
    }

    /// Gives the change in the total, and the changes that undo these.
    #[inline]
    fn apply(&mut self, mut changes: Changes) -> (f64, Changes) {
        let mut touched = Vec::new();
        changes.retain(|(id, sharding)| self.is_free(*id) && self.shardings[*id] != *sharding);
        for (id, sharding) in &mut changes {
            let node = &self.problem[*id];
            (node.followers.iter()).for_each(|&other| self.shardings[other] = sharding.clone());
            self.note_needs(*id, false);
            std::mem::swap(&mut self.shardings[*id], sharding);
            self.note_needs(*id, true);
            touched.extend(
                node.task
                    .operands
                    .iter()
                    .filter_map(|operand| operand.source),
            );
            touched.extend(node.followers.iter().chain([&*id]));
        }
        sort_by(&mut touched, &Ord::cmp);
        touched.dedup();
        let changed = touched.into_iter().map(|id| {
            let cost = self.cost(id);
            cost - std::mem::replace(&mut self.costs[id], cost)
        });
        (changed.sum(), changes)
    }

    #[inline]
    fn is_free(&self, id: usize) -> bool {
        matches!(self.problem[id].choice, Choice::Free | Choice::Resting(..))
    }

    /// Adds what a node reads to the needs of its sources, or takes that away.
    #[inline]
    fn note_needs(&mut self, id: usize, adds: bool) {
        let (program, task) = (&self.problem.program, &self.problem[id].task);
        for (position, operand) in task.operands.iter().enumerate() {
            let Some(source) = operand.source else {
                continue;
            };
            let block = |&worker: &usize| {
                let read = task.reads(
                    program,
                    self.setting.mesh,
                    &self.shardings[id],
                    position,
                    worker,
                );
                Some(views::source_block(program, operand.term, read?))
            };
            let (needs, known): (Needs, _) = (
                self.sample.iter().map(block).collect(),
                &mut self.needs[source],
            );
            match known.iter().position(|(other, _)| *other == needs) {
                Some(place) if adds => known[place].1 += 1,
                Some(place) if known[place].1 > 1 => known[place].1 -= 1,
                Some(place) => drop(known.remove(place)),
                None => known.push((needs, 1)),
            }
        }
    }

    #[inline]
    fn cost(&mut self, id: usize) -> f64 {
        // A pipeline may name every worker, and so lengthen each need.
        self.trials += (1 + self.needs[id].len()) * self.sample.len().div_ceil(2 * SAMPLE);
        let (node, sharding, mesh) = (&self.problem[id], &self.shardings[id], self.setting.mesh);
        let Some(term) = self.problem.program.terms.get(id) else {
            return 0.0;
        };
        let holding = |sharding| {
            Holding::new(
                self.setting,
                (&node.task, sharding),
                term.dtype.size(),
                &self.sample,
            )
        };
        let excess = |bytes: f64| EXCESS * (bytes - self.setting.cap).max(0.0);
        let (here, needs) = (
            holding(sharding),
            self.needs[id].iter().map(|(needs, _)| needs),
        );
        let routes = here.routes(needs).0.into_iter();
        let mut cost: f64 = routes
            .map(|route| route.nanoseconds + excess(here.largest(&route)))
            .sum();
        if let Choice::Resting(now, runs) = &node.choice {
            let moves = holding(now).routes([&here.held].into_iter()).0;
            cost += moves
                .iter()
                .map(|route| route.nanoseconds / runs)
                .sum::<f64>();
        }
        let held = here.held.iter().flatten().next().map_or(0.0, Block::volume);
        cost + node.nanoseconds * node.fraction(mesh, sharding) + excess(held * node.stored as f64)
    }

    /// The ways to cut a node that are worth a flood.
    #[inline]
    fn cuts(&self, id: usize) -> Vec<Sharding> {
        let (space, mesh) = (&self.problem[id].task.space, self.setting.mesh);
        let mut cuts = Vec::from_iter(Some(self.shardings[id].clone()).filter(Sharding::is_cut));
        let mut longest: Vec<usize> = (0..space.len())
            .filter(|&x| space[x].grains() > 1)
            .collect();
        sort_by_key(&mut longest, |&axis| Reverse(space[axis].grains()));
        let mut firsts = longest[..longest.len().min(MAX_AXES)].to_vec();
        sort_by(&mut firsts, &Ord::cmp);
        for &axis in &firsts {
            let axes = |_| [axis].into_iter().chain(longest.iter().copied());
            let has_axis = |sharding: &Sharding| sharding.cuts().contains(&axis.try_into().ok());
            let most = mesh.cutting(space, axes);
            // The cube can cut an axis that is too short for the mesh.
            let [_, cube] = mesh.grids();
            let short = (!has_axis(&most)).then(|| mesh.cutting_along(cube, space, axes));
            cuts.extend([most].into_iter().chain(short));
        }
        // On many workers, squares have less edge than strips.
        let sides = mesh.grids().into_iter().find(|sides| sides.len() > 1);
        for pair in [[0, 1], [0, 2], [1, 2]] {
            if let Some(sides) = sides.clone().filter(|_| pair[1] < longest.len()) {
                let half = |side: usize| usize::from(2 * side >= sides.start + sides.end);
                let (low, high) = (longest[pair[0]], longest[pair[1]]);
                let pair = [low.min(high), low.max(high)];
                let axes = |side| [pair[half(side)], pair[1 - half(side)]];
                cuts.push(mesh.cutting_along(sides.clone(), space, axes));
            }
        }
        cuts.retain(Sharding::is_cut);
        cuts
    }

    /// Each node that this one reads or is read by, with the links between their axes, and whether
    /// this one is the reader.
    #[inline]
    fn neighbours(
        &self,
        id: usize,
    ) -> impl Iterator<Item = (usize, &'a [Option<usize>], bool)> + use<'a> {
        let problem = self.problem;
        let operands = problem[id].task.operands.iter();
        let sources =
            operands.filter_map(|operand| Some((operand.source?, &operand.links[..], true)));
        let readers = problem[id].readers.iter().map(move |&(reader, position)| {
            (
                reader,
                &problem[reader].task.operands[position].links[..],
                false,
            )
        });
        sources.chain(readers)
    }

    /// The sharding of node `to` that goes with a neighbour's, if they have a cut axis in common.
    #[inline]
    fn translate(
        &self,
        from: &Sharding,
        links: &[Option<usize>],
        is_of_reader: bool,
        to: usize,
    ) -> Option<Sharding> {
        let linked = |side: usize| {
            let axis = usize::from(from.cuts()[side]?);
            match is_of_reader {
                true => links.iter().position(|&link| link == Some(axis)),
                false => *links.get(axis)?,
            }
        };
        let sharding = self
            .setting
            .mesh
            .cutting(&self.problem[to].task.space, linked);
        sharding.is_cut().then_some(sharding)
    }

    /// Follows a cut outwards, through the largest tensors first. Unless it goes through `all`, it
    /// stops at nodes that are cut already.
    #[inline]
    fn flood(&mut self, seed: usize, sharding: &Sharding, all: bool) -> Changes {
        let mut found = HashSet::default();
        let (mut changes, mut offers) = (Changes::new(), vec![sharding.clone()]);
        let mut queue = BinaryHeap::from([(usize::MAX, Reverse(0), seed)]);
        while let Some((_, Reverse(offer), id)) = queue.pop() {
            if !found.insert(id) {
                continue;
            }
            let sharding = offers[offer].clone();
            for (other, links, is_reader) in self.neighbours(id) {
                self.trials += 1;
                if found.contains(&other) || (!all && self.shardings[other].is_cut()) {
                    continue;
                }
                if let Some(offer) = self.translate(&sharding, links, is_reader, other) {
                    let bytes = self.problem.program[if is_reader { other } else { id }].bytes();
                    queue.push((bytes, Reverse(offers.len()), other));
                    offers.push(offer);
                }
            }
            changes.push((id, sharding));
        }
        changes
    }
}

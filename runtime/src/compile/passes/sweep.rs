//! One loop over tiles of [wide terms](super::pairs), with several results.
//!
//! A result that lacks an axis of the loop must be a sum along it. The tiles add to such a result, so
//! nothing else in the loop can read it.

use super::cut::{Nest, Trace, may_be_cut, summed_extents};
use super::tile::MIN_RUN;
use crate::compile::cost::{self, Nanoseconds};
use crate::compile::loops::halved;
use crate::compile::lower::stored_terms;
use crate::compile::term::{Cut, Kind, Program, TermId};
use crate::exec::tiles::LoopAxis;

/// The most terms in a sweep that are not wide. A longer way round is a model's other layers.
const MAX_NARROW: usize = 48;

/// The most bytes in a tile, unless no axis is left to cut, and the fewest that are worth cutting to.
/// Tiles that add run in turn, so each must have work for all threads.
const MAX_TILE: usize = 4 << 20;
const MIN_TILE: [usize; 2] = [256 << 10, 1 << 20];

/// A tile is cut finer only while reading operands again takes less than this share of the work.
const MAX_LOSS: f64 = 0.1;

/// The share of the work that tiles lose by running in turn, and not each on a thread of its own.
const IN_TURN: f64 = 0.05;

pub(super) struct Sweep<'a> {
    program: &'a Program,
    wide: &'a [bool],
    cap: Option<usize>,
    /// Whether each term is more than a view or a scalar, which belong to whatever reads them.
    is_step: Vec<bool>,
    members: Vec<TermId>,
    /// The axes that all members can be cut along, each with its extent.
    axes: Vec<(usize, Trace)>,
}

impl<'a> Sweep<'a> {
    /// The sweep for the first exit of the wide terms `of_family`, with each later one that can join it.
    pub(super) fn first(
        program: &'a Program,
        wide: &'a [bool],
        of_family: &[bool],
        cap: Option<usize>,
    ) -> Option<Self> {
        let is_step = program
            .terms
            .iter()
            .map(|term| !matches!(term.kind, Kind::View(_) | Kind::Constant(_)));
        let mut sweep = Self {
            program,
            wide,
            cap,
            is_step: is_step.collect(),
            members: Vec::new(),
            axes: Vec::new(),
        };
        // Whether each term needs an exit of this sweep, and so can only be computed in it or after it.
        let (readers, mut follows) = (program.readers(), vec![false; wide.len()]);
        for (id, term) in program.terms.iter().enumerate() {
            follows[id] = term.inputs.iter().any(|&input| follows[input]);
            if readers[id] > 0 && !wide[id] && term.inputs.iter().any(|&input| of_family[input]) {
                follows[id] |= sweep.join(id, &follows).is_some();
                if sweep.members.is_empty() {
                    return None;
                }
            }
        }
        (!sweep.members.is_empty()).then_some(sweep)
    }

    fn nest(&self, inner: Vec<TermId>, root: TermId) -> Nest<'_> {
        Nest {
            program: self.program,
            is_step: &self.is_step,
            inner,
            root,
        }
    }

    /// Adds `exit`, with the wide terms and those that `follow` the sweep on the way to it.
    fn join(&mut self, exit: TermId, follows: &[bool]) -> Option<()> {
        let (program, mut cone, mut next) = (self.program, vec![exit], 0);
        let mut narrow = self.members.iter().filter(|&&id| !self.wide[id]).count();
        while let Some(&id) = cone.get(next) {
            narrow += usize::from(!self.wide[id] && !self.members.contains(&id));
            let is_cut = match program[id].kind {
                // A scatter writes into its copy, so neither can be in a tile without the other.
                Kind::Copy => self.wide[id],
                Kind::Scatter(_) => self.wide[id] && self.wide[program[id].inputs[0]],
                _ => may_be_cut(&program[id]),
            };
            if narrow > MAX_NARROW || !is_cut {
                return None;
            }
            for input in program[id].inputs.iter().map(|&input| program.base(input)) {
                if (self.wide[input] || follows[input]) && !cone.contains(&input) {
                    cone.push(input);
                }
            }
            next += 1;
        }

        let mut extents = program[exit].shape.clone();
        extents.extend(summed_extents(program, &program[exit]));
        let nest = self.nest(cone.clone(), exit);
        let long = (0..extents.len()).filter(|&axis| extents[axis] > 1);
        let mut axes =
            Vec::from_iter(long.filter_map(|axis| Some((extents[axis], nest.trace(axis)?))));
        if !self.members.is_empty() {
            let joined = |(extent, known): &(usize, Trace)| {
                Some((*extent, axes.iter().find_map(|(_, own)| known.joined(own))?))
            };
            axes = self.axes.iter().filter_map(joined).collect();
        }
        cone.retain(|id| !self.members.contains(id));
        let all = self.members.iter().chain(&cone);
        let largest = all.map(|&id| program[id].bytes()).max()?;
        let least = axes
            .iter()
            .fold(largest, |bytes, (extent, _)| bytes / extent);
        if axes.is_empty() || least > self.largest_tile() {
            return None;
        }
        self.members.append(&mut cone);
        self.axes = axes;
        Some(())
    }

    fn largest_tile(&self) -> usize {
        self.cap.map_or(MAX_TILE, |cap| cap.min(MAX_TILE))
    }

    /// The program with a loop in place of the exits, the old term that each new one stands for, and the
    /// time that the loop takes.
    pub(super) fn apply(self) -> Option<(Program, Vec<TermId>, Nanoseconds)> {
        let (program, count) = (self.program, self.wide.len());
        let mut is_replaced = vec![false; count];
        (self.members.iter()).for_each(|&id| is_replaced[id] = !self.wide[id]);
        let last = *self.members.iter().max()?;
        let first = is_replaced.iter().position(|&is| is)?;
        // No work may pass a target, and the loop comes where its last exit did.
        if program.targets.iter().any(|id| (first..=last).contains(id)) {
            return None;
        }

        let mut is_read = vec![false; count];
        let mark = |is_read: &mut [bool]| {
            for id in (0..count).rev() {
                if is_read[id] && !is_replaced[id] {
                    program[id]
                        .inputs
                        .iter()
                        .for_each(|&input| is_read[input] = true);
                }
            }
        };
        program.roots().for_each(|root| is_read[root] = true);
        mark(&mut is_read);
        let results = Vec::from_iter((0..count).filter(|&id| is_read[id] && is_replaced[id]));
        let nest = self.nest(self.members.clone(), last);
        let (axes, traces, work) = self.tiles(&nest, &results)?;
        let (kind, inputs) = nest.to_loop(axes, &traces, &results);
        inputs.iter().for_each(|&input| is_read[input] = true);
        mark(&mut is_read);

        // What reads a result waits for the loop. All else keeps its order.
        let mut waits = is_replaced.clone();
        for id in first..count {
            waits[id] |= id > last || program[id].inputs.iter().any(|&input| waits[input]);
        }
        let others = |wait: bool| {
            let (is_read, is_replaced, waits) = (&is_read, &is_replaced, &waits);
            (0..count).filter(move |&id| is_read[id] && !is_replaced[id] && waits[id] == wait)
        };
        let order = Vec::from_iter(
            others(false)
                .chain(results.iter().copied())
                .chain(others(true)),
        );
        let mut changed = program.clone();
        for (position, &id) in results.iter().enumerate() {
            (changed.terms[id].kind, changed.terms[id].inputs) = match position {
                0 => (kind.clone(), inputs.clone()),
                _ => (Kind::Result(position), results[..1].into()),
            };
        }
        Some((changed.in_order(&order), order, work))
    }

    /// The pieces to cut the axes into, the traces of those that are cut, and the time of all tiles.
    fn tiles(
        &self,
        nest: &Nest<'_>,
        results: &[TermId],
    ) -> Option<(Vec<LoopAxis>, Vec<Trace>, Nanoseconds)> {
        let (program, stored) = (self.program, stored_terms(self.program, false));
        let whole = self.axes.iter().map(|(extent, _)| LoopAxis::whole(*extent));
        let mut axes = Vec::from_iter(whole);
        let traces = Vec::from_iter(self.axes.iter().map(|(_, trace)| trace.clone()));
        let members = || self.members.iter().copied();
        let work: Nanoseconds = members().map(|id| program.work(&program[id])).sum();
        let largest = members().filter(|&id| self.wide[id]);
        let largest = largest.max_by_key(|&id| (stored[id], program[id].bytes()))?;

        // The bytes that pass for each tile along the axes that do not cut them.
        let mut repeated: Vec<(usize, Cut)> = Vec::new();
        for id in members().filter(|&id| matches!(program[id].kind, Kind::Product { .. })) {
            let inputs = program[id].inputs.iter().zip(nest.input_cuts(id, &traces));
            let outside = inputs.filter(|(input, _)| nest.is_outside(**input));
            repeated.extend(outside.map(|(&input, cut)| (program[input].bytes(), cut)));
        }
        let cuts = Vec::from_iter(results.iter().map(|&id| nest.cut(id, &traces)));
        let added = results.iter().zip(&cuts);
        repeated
            .extend(added.map(|(&id, cut)| (program[id].bytes().saturating_mul(3), cut.clone())));
        let loss = |axes: &[LoopAxis]| {
            let times = |cut: &Cut| {
                let uncut = axes.iter().zip(cut).filter(|(_, own)| own.is_none());
                uncut.map(|(axis, _)| axis.pieces() as f64).product::<f64>()
            };
            let bytes = repeated
                .iter()
                .map(|(bytes, cut)| *bytes as f64 * (times(cut) - 1.0));
            cost::cached(bytes.sum())
        };
        let adds = |axes: &[LoopAxis]| {
            let is_summed = |axis: usize| cuts.iter().any(|cut| cut[axis].is_none());
            (0..axes.len()).any(|axis| axes[axis].pieces() > 1 && is_summed(axis))
        };
        let innermost = program[largest]
            .shape
            .iter()
            .rposition(|&extent| extent > 1);
        loop {
            let parts = axes
                .iter()
                .map(|axis| axis.extent as f64 / axis.chunk as f64);
            let tile = (program[largest].bytes() as f64 / parts.product::<f64>()) as usize;
            let choices = (0..axes.len()).filter_map(|axis| {
                let mut finer = axes.clone();
                finer[axis] = halved(&axes, axis)?;
                let is_short = traces[axis][largest] == innermost && finer[axis].chunk < MIN_RUN;
                let in_turn = if adds(&finer) { IN_TURN * work } else { 0.0 };
                Some(((is_short, loss(&finer) + in_turn), finer))
            });
            let cheapest =
                choices.min_by(|(a, _), (b, _)| a.partial_cmp(b).expect("no loss is NaN"));
            let Some(((is_short, _), finer)) = cheapest else {
                break;
            };
            let is_welcome = !is_short
                && tile > MIN_TILE[usize::from(adds(&finer))]
                && loss(&finer) < MAX_LOSS * work;
            if tile <= self.largest_tile() && !is_welcome {
                break;
            }
            axes = finer;
        }
        let time = work + loss(&axes);
        let cut = axes
            .into_iter()
            .zip(traces)
            .filter(|(axis, _)| axis.pieces() > 1);
        let (axes, traces): (Vec<_>, _) = cut.unzip();
        (!axes.is_empty()).then_some((axes, traces, time))
    }
}

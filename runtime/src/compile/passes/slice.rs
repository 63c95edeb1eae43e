//! Chooses indices of a contraction to take piece by piece, so that its intermediates fit a cap
//! and its pieces go round the workers.
//!
//! The best order for the whole is seldom the best for a slice, so unless it is pinned the order is
//! refined after each cut. The pieces of a summed index are added up. Both change
//! rounding.

use crate::compile::cost::{MULTIPLY_ADD, Nanoseconds, SLICE_STEP};
use crate::compile::loops::halved;
use crate::compile::network::{Labels, Network, union, volume};
use crate::compile::order::Effort;
use crate::exec::tiles::LoopAxis;
use crate::interrupt;

/// The most that slicing may multiply the work by. Past that, an error serves better than a run
/// that never ends.
const MAX_OVERHEAD: f64 = 1e3;

/// The most pieces, far past what could ever be run.
const MAX_PIECES: f64 = 1e15;

/// How often a cut is taken back and made anew, while slicing adds more than [`FAIR_OVERHEAD`].
const RETRIES: usize = 8;
const FAIR_OVERHEAD: f64 = 1.25;

/// The cost below which no slices are made for the workers' sake: most of a millisecond.
const MIN_DISTRIBUTED: Nanoseconds = 2e7 * MULTIPLY_ADD;

/// How many cuts in a row may fail to save a twentieth of the workers' time.
const MAX_IDLE_CUTS: usize = 3;

pub(super) struct Slicing {
    /// The contraction, perhaps in another order.
    pub(super) network: Network,
    /// The labels to slice, each with how. Another order may need none.
    pub(super) axes: Vec<(usize, LoopAxis)>,
    /// Whether each of [`Network::tensors`] depends on a sliced label.
    pub(super) varies: Vec<bool>,
}

/// `None` if the intermediates have at most `cap` elements already and the workers would gain
/// nothing, or if they cannot be brought there.
pub(super) fn choose(
    network: &Network,
    cap: Option<usize>,
    workers: usize,
    effort: Effort,
) -> Option<Slicing> {
    if cap.is_none() && workers == 1 {
        return None;
    }
    let axes = network.extents.iter().copied().map(LoopAxis::whole);
    let mut best = Slicer::new(network.clone(), axes.collect());
    let (cap, whole) = (
        cap.map_or(f64::INFINITY, |cap| cap.max(1) as f64),
        best.cost(),
    );
    let is_distributed = workers > 1 && whole > MIN_DISTRIBUTED;
    if best.peak() <= cap && !is_distributed {
        return None;
    }
    let mut refiner = Refiner { effort, rounds: 0 };
    best.fit(cap, &mut refiner)?;
    for retry in 0..RETRIES {
        let sliced: Vec<usize> = best.sliced().collect();
        if network.is_pinned || best.cost() < FAIR_OVERHEAD * whole || sliced.is_empty() {
            break;
        }
        // Early cuts were chosen for an order that has changed since.
        let mut other = best.clone();
        for &label in sliced.iter().skip(retry % 3).step_by(3) {
            other.axes[label] = LoopAxis::whole(network.extents[label]);
        }
        if other.fit(cap, &mut refiner).is_some() && other.cost() < best.cost() {
            best = other;
        }
    }
    let is_bearable = best.cost() <= MAX_OVERHEAD * whole;
    if is_bearable && is_distributed {
        best.distribute(workers as f64, cap, &mut refiner);
    }
    is_bearable.then(|| Slicing {
        axes: (best.sliced().map(|label| (label, best.axes[label]))).collect(),
        varies: best.varies(),
        network: best.network,
    })
}

struct Refiner {
    effort: Effort,
    /// How many times an order has been refined, so that each time differs.
    rounds: usize,
}

#[derive(Clone)]
struct Slicer {
    network: Network,
    tensors: Vec<Labels>,
    /// The labels of each step.
    points: Vec<Labels>,
    /// How each label is cut.
    axes: Vec<LoopAxis>,
}

impl Slicer {
    fn new(network: Network, axes: Vec<LoopAxis>) -> Self {
        let tensors = network.tensors();
        let points = network.steps.iter();
        Self {
            points: (points.map(|&(left, right)| union(&tensors[left], &tensors[right]))).collect(),
            network,
            tensors,
            axes,
        }
    }

    /// Cuts until every intermediate has at most `cap` elements.
    fn fit(&mut self, cap: f64, refiner: &mut Refiner) -> Option<()> {
        while self.peak() > cap {
            self.cut(cap)?;
            if self.pieces() > MAX_PIECES {
                return None;
            }
            self.reorder(cap, refiner);
        }
        for label in self.sliced().collect::<Vec<_>>() {
            let whole = LoopAxis::whole(self.network.extents[label]);
            let cut = std::mem::replace(&mut self.axes[label], whole);
            if self.peak() > cap {
                self.axes[label] = cut;
            }
        }
        Some(())
    }

    /// Cuts further, for as long as that lets the workers finish sooner.
    fn distribute(&mut self, workers: f64, cap: f64, refiner: &mut Refiner) {
        let time = |slicer: &Self| slicer.time((slicer.pieces() / workers).ceil());
        let (mut finer, mut idle) = (self.clone(), 0);
        let is_even = |slicer: &Self| {
            slicer.pieces() > 1.0 && time(slicer) < 1.05 * slicer.time(slicer.pieces() / workers)
        };
        while idle < MAX_IDLE_CUTS && !is_even(self) {
            if finer.cut(finer.peak() / 2.0).is_none() {
                return;
            }
            let mut other = finer.clone();
            other.reorder(cap.min(finer.peak()), refiner);
            finer = if other.peak() <= cap { other } else { finer };
            idle += 1;
            if time(&finer) < 0.95 * time(self) {
                (*self, idle) = (finer.clone(), 0);
            }
        }
    }

    /// Takes an order that suits the slices better, if one is found.
    fn reorder(&mut self, cap: f64, refiner: &mut Refiner) {
        if !self.network.is_pinned {
            let network = self
                .network
                .refined(&self.chunks(), refiner.effort, refiner.rounds);
            let other = Self::new(network, self.axes.clone());
            refiner.rounds += 1;
            // Each further cut may double the cost, so a larger peak counts against an order.
            let merit = |slicer: &Self| slicer.cost() * slicer.peak().max(cap).sqrt();
            if merit(&other) < merit(self) {
                *self = other;
            }
        }
    }

    /// Halves the pieces along the cheapest label of the largest intermediate.
    fn cut(&mut self, cap: f64) -> Option<()> {
        interrupt::check().ok()?;
        let chunks = self.chunks();
        let sizes = self.intermediates().iter();
        let sizes = sizes.map(|labels| (volume(labels, &chunks), labels.clone()));
        let too_large: Vec<(f64, Labels)> = sizes.filter(|(size, _)| *size > cap).collect();
        let (_, largest) = too_large.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let choices = largest.iter().filter_map(|&label| {
            let finer = halved(&self.axes, label)?;
            let before = std::mem::replace(&mut self.axes[label], finer);
            let cost = self.cost();
            self.axes[label] = before;
            // Among labels that cost the same, the best shrinks the most of what is too large.
            let reach = too_large
                .iter()
                .filter(|(_, labels)| labels.contains(&label));
            Some((
                cost * (1.0 - 1e-3 * (reach.count() as f64).ln()),
                label,
                finer,
            ))
        });
        let (_, label, finer) = choices.min_by(|a, b| a.0.total_cmp(&b.0))?;
        self.axes[label] = finer;
        Some(())
    }

    fn intermediates(&self) -> &[Labels] {
        let (first, result) = (self.network.operands.len(), self.tensors.len() - 1);
        self.tensors.get(first..result).unwrap_or_default()
    }

    fn peak(&self) -> f64 {
        let (chunks, all) = (self.chunks(), self.intermediates().iter());
        all.map(|labels| volume(labels, &chunks))
            .fold(0.0, f64::max)
    }

    fn sliced(&self) -> impl Iterator<Item = usize> {
        (0..self.axes.len()).filter(|&label| self.axes[label].pieces() > 1)
    }

    fn chunks(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.chunk).collect()
    }

    fn pieces(&self) -> f64 {
        self.axes.iter().map(|axis| axis.pieces() as f64).product()
    }

    fn varies(&self) -> Vec<bool> {
        let is_sliced = |&label: &usize| self.axes[label].chunk < self.axes[label].extent;
        let operands = self.tensors[..self.network.operands.len()].iter();
        let mut varies: Vec<bool> = operands
            .map(|labels| labels.iter().any(is_sliced))
            .collect();
        for &(left, right) in &self.network.steps {
            varies.push(varies[left] || varies[right]);
        }
        varies
    }

    fn cost(&self) -> Nanoseconds {
        self.time(self.pieces())
    }

    /// The steps that depend on no sliced label run once, and the others for each of `pieces`.
    fn time(&self, pieces: f64) -> Nanoseconds {
        let (chunks, varies) = (self.chunks(), self.varies());
        let steps = self
            .points
            .iter()
            .zip(&varies[self.network.operands.len()..]);
        let cost = |(labels, &varies): (&Labels, &bool)| {
            (SLICE_STEP + MULTIPLY_ADD * volume(labels, &chunks))
                * if varies { pieces } else { 1.0 }
        };
        steps.map(cost).sum()
    }
}

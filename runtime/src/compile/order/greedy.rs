//! Builds an order by always taking the pair of neighbouring tensors that looks best now.
//!
//! Two tensors are neighbours when they share an index. Parts that share none are multiplied at
//! the end, smallest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;

use fastrand::Rng;

use super::network::{Network, Scored, Step, Tensor, step_score};

/// A new tensor is paired with at most this many of the latest holders of each of its indices,
/// so that an index on hundreds of operands does not make the search quadratic.
const PARTNERS_PER_INDEX: usize = 8;

/// Sizes are capped here when pairs are ranked, so that no rank is NaN.
const CEILING: f64 = 1e100;

/// Roughly timed: the work of setting up a tensor, and the legs visited in one unit of work.
const WORK_PER_TENSOR: usize = 6;
const LEGS_PER_WORK: usize = 8;

/// How a trial ranks pairs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    /// A pair ranks by the size of its result, less this multiple of the sizes of its operands.
    reward: f64,
    /// Ranks are scaled by random factors between one and one plus this.
    noise: f64,
    /// Grows a single tensor from this operand, instead of joining pairs anywhere. That moves a
    /// boundary across a lattice or a circuit, which scattered clusters never find.
    grow_from: Option<usize>,
}

impl Rule {
    /// The rule of a numbered trial on `n` operands. Odd trials grow one tensor, and the first
    /// two are free of noise.
    pub fn of_trial(trial: usize, n: usize, rng: &mut Rng) -> Self {
        let mut rule = Self {
            reward: 1.0,
            noise: 0.0,
            grow_from: (trial % 2 == 1).then_some(0),
        };
        if trial >= 2 {
            // No one setting suited all the networks tried, so these range widely.
            rule.noise = 0.5 * rng.f64();
            match &mut rule.grow_from {
                Some(start) => *start = rng.usize(..n),
                None => rule.reward = 4.0 * rng.f64() * rng.f64(),
            }
        }
        rule
    }
}

/// An order for a simplified network, unless its score would pass `limit`, and the work done.
///
/// The unit of work is the ranking of one pair of small tensors.
pub(super) fn trial(
    network: &Network,
    rule: Rule,
    limit: f64,
    rng: &mut Rng,
) -> (Option<Scored>, usize) {
    let mut trial = Trial::new(network, rule, rng);
    let n = network.operands.len();
    match rule.grow_from {
        None => {
            (0..n).for_each(|id| trial.enter(id));
            trial.join_neighbours(limit);
        }
        Some(start) => {
            (0..n).for_each(|id| trial.register(id));
            for id in (start..n).chain(0..start) {
                trial.offer(id);
                trial.join_neighbours(limit);
                if trial.score > limit {
                    break;
                }
            }
        }
    }
    if trial.score <= limit {
        trial.join_parts();
    }
    let Trial {
        steps, score, work, ..
    } = trial;
    ((score <= limit).then_some(Scored { steps, score }), work)
}

struct Trial<'a> {
    network: &'a Network,
    rule: Rule,
    rng: &'a mut Rng,
    /// By id. A tensor that a step has used is left empty.
    tensors: Vec<Tensor>,
    alive: Vec<bool>,
    /// By label, the tensors that have it. Used ones are dropped as they are met.
    holders: Vec<Vec<usize>>,
    /// Ranked pairs, including stale ones whose tensors have since been used.
    candidates: BinaryHeap<Reverse<(i64, usize, usize)>>,
    /// By label, the count on the tensor being offered. All zero between offers.
    counts: Vec<usize>,
    /// By id, the last tensor that it was paired with.
    paired_with: Vec<usize>,
    steps: Vec<Step>,
    score: f64,
    work: usize,
}

impl<'a> Trial<'a> {
    fn new(network: &'a Network, rule: Rule, rng: &'a mut Rng) -> Self {
        let (n, labels) = (network.operands.len(), network.indices.len());
        Self {
            network,
            rule,
            rng,
            tensors: network.operands.clone(),
            alive: vec![true; 2 * n],
            holders: vec![Vec::new(); labels],
            candidates: BinaryHeap::new(),
            counts: vec![0; labels],
            paired_with: vec![usize::MAX; 2 * n],
            steps: Vec::with_capacity(n),
            score: 0.0,
            work: WORK_PER_TENSOR * n,
        }
    }

    fn enter(&mut self, id: usize) {
        self.offer(id);
        self.register(id);
    }

    fn register(&mut self, id: usize) {
        for leg in &self.tensors[id].legs {
            self.holders[leg.label].push(id);
        }
    }

    /// Ranks the pairs of a tensor with its registered neighbours.
    fn offer(&mut self, id: usize) {
        let legs = mem::take(&mut self.tensors[id].legs);
        for leg in &legs {
            self.counts[leg.label] = leg.count;
        }
        self.paired_with[id] = id;
        for leg in &legs {
            let mut position = self.holders[leg.label].len();
            let mut partners = 0;
            while position > 0 && partners < PARTNERS_PER_INDEX {
                position -= 1;
                let other = self.holders[leg.label][position];
                if !self.alive[other] {
                    self.holders[leg.label].remove(position);
                    continue;
                }
                partners += 1;
                if mem::replace(&mut self.paired_with[other], id) != id {
                    let rank = self.rank(id, other);
                    self.candidates.push(Reverse((rank, other, id)));
                }
            }
        }
        for leg in &legs {
            self.counts[leg.label] = 0;
        }
        self.tensors[id].legs = legs;
    }

    /// Ranks a pair in time that depends only on the legs of `other`. Lower is better.
    fn rank(&mut self, offered: usize, other: usize) -> i64 {
        self.work += 1 + self.tensors[other].legs.len() / LEGS_PER_WORK;
        let mut growth = 1.0;
        for leg in &self.tensors[other].legs {
            let index = self.network.indices[leg.label];
            match self.counts[leg.label] {
                0 => growth *= index.extent,
                count if count + leg.count == index.uses => growth /= index.extent,
                _ => {}
            }
        }
        let [left, right] = [offered, other].map(|id| self.tensors[id].size.min(CEILING));
        let rank = left * growth - self.rule.reward * (left + right);
        ordered(rank * (1.0 + self.rule.noise * self.rng.f64()))
    }

    /// Takes the best pair until none is left. Gives up once the score passes `limit`.
    fn join_neighbours(&mut self, limit: f64) {
        let mut crowded = 2 * self.candidates.len();
        while let Some(Reverse((_, left, right))) = self.candidates.pop() {
            if self.alive[left] && self.alive[right] {
                let id = self.join(left, right);
                if self.score > limit {
                    return;
                }
                if self.rule.grow_from.is_some() {
                    self.candidates.clear();
                } else if self.candidates.len() > crowded {
                    // A tensor with many neighbours leaves that many stale pairs at every step.
                    let alive = &self.alive;
                    self.candidates
                        .retain(|&Reverse((_, a, b))| alive[a] && alive[b]);
                    crowded = crowded.max(2 * self.candidates.len());
                }
                self.enter(id);
            }
        }
    }

    /// Multiplies the tensors that are left, always the two smallest.
    fn join_parts(&mut self) {
        let entry = |trial: &Self, id: usize| Reverse((ordered(trial.tensors[id].size), id));
        let alive = (0..self.tensors.len()).filter(|&id| self.alive[id]);
        let mut parts: BinaryHeap<_> = alive.map(|id| entry(self, id)).collect();
        while let (Some(Reverse((_, left))), Some(Reverse((_, right)))) = (parts.pop(), parts.pop())
        {
            let id = self.join(left, right);
            parts.push(entry(self, id));
        }
    }

    fn join(&mut self, left: usize, right: usize) -> usize {
        self.steps.push((left, right));
        let [left, right] = [left, right].map(|id| {
            self.alive[id] = false;
            mem::take(&mut self.tensors[id])
        });
        let (result, multiply_adds) = self.network.join(&left, &right);
        self.score += step_score(multiply_adds, result.size);
        self.work += WORK_PER_TENSOR + result.legs.len() / LEGS_PER_WORK;
        self.tensors.push(result);
        self.tensors.len() - 1
    }
}

/// An integer that sorts as `value` does.
fn ordered(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value < 0.0 { -magnitude } else { magnitude }
}

//! Chooses the order in which the operands of a contraction are multiplied, two at a time.
//!
//! The search takes indices and extents and gives a [`ContractionOrder`]. It never sees data or
//! graphs, and unless it is interrupted one network always gets one order. Small networks are solved
//! by [`exact`]. Larger ones start from the best of several [`greedy`] orders, which [`anneal`]
//! then improves for as long as [`schedule`] finds it worthwhile.

mod anneal;
mod effort;
mod exact;
mod greedy;
mod network;
mod pieces;
mod schedule;
#[cfg(test)]
mod tests;

pub use effort::Effort;
use network::{Network, Step};

/// An order of pairwise products that reduces the operands of a contraction to one tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct ContractionOrder {
    steps: Vec<Step>,
    pairs: Vec<(usize, usize)>,
    cost: f64,
    peak: f64,
}

impl ContractionOrder {
    /// The steps in the convention of `opt_einsum` and `numpy.einsum_path`.
    ///
    /// Each pair holds two positions in the current list of operands. Both are removed from the
    /// list, and their product is appended. With fewer than two operands there are no steps.
    pub fn pairs(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// The number of multiply-adds, or infinity if it is past the range of `f64`.
    ///
    /// Each step counts the product of the extents of the distinct indices on its two operands.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// The number of elements in the largest result of a step, or zero if there are no steps.
    pub fn peak(&self) -> f64 {
        self.peak
    }

    /// The steps with stable ids: operands are `0..n`, and step `s` makes `n + s`.
    pub(crate) fn steps(&self) -> &[(usize, usize)] {
        &self.steps
    }

    fn new(network: &Network, mut steps: Vec<Step>) -> Self {
        for step in &mut steps {
            *step = (step.0.min(step.1), step.0.max(step.1));
        }
        let totals = network.totals(&steps);
        Self {
            pairs: positions(&steps),
            steps,
            cost: totals.multiply_adds,
            peak: totals.peak,
        }
    }
}

/// Finds a cheap order for the contraction of `operands`, each a list of labels, into `output`.
///
/// Every label must be below `extents.len()`, and every output label must occur in an operand.
pub(crate) fn search(
    operands: &[Vec<usize>],
    output: &[usize],
    extents: &[usize],
    effort: Effort,
) -> ContractionOrder {
    let network = Network::new(operands, output, extents);
    let steps = match operands.len() {
        0 | 1 => Vec::new(),
        2 => vec![(0, 1)],
        _ => schedule::best_steps(&network.simplified(), effort),
    };
    ContractionOrder::new(&network, steps)
}

/// One short round of [`search`] from `steps`, on three operands or more. It may end worse.
pub(crate) fn refine(
    operands: &[Vec<usize>],
    output: &[usize],
    extents: &[usize],
    steps: &[Step],
    effort: Effort,
    round: usize,
) -> Vec<Step> {
    schedule::one_round(
        &Network::new(operands, output, extents).simplified(),
        steps,
        effort,
        round,
    )
}

/// Turns stable ids into positions in the shrinking list of operands.
///
/// That list stays sorted by id, so a position is the id less the number of smaller ids already
/// used. A Fenwick tree counts those.
fn positions(steps: &[Step]) -> Vec<(usize, usize)> {
    let mut used = vec![0; 2 * steps.len()];
    let mut take = |id: usize| {
        let (mut position, mut below, mut above) = (id, id, id);
        while below > 0 {
            position -= used[below - 1];
            below &= below - 1;
        }
        while above < used.len() {
            used[above] += 1;
            above |= above + 1;
        }
        position
    };
    let pair = |&(low, high): &Step| {
        let second = take(high);
        (take(low), second)
    };
    steps.iter().map(pair).collect()
}

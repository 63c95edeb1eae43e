//! The best order of a small network, by dynamic programming over the subsets of its operands.
//!
//! Every way to split every subset in two is tried, outer products included, so `n` operands take
//! `3^n / 2` trials and `2^n` table entries.

use super::network::{Network, Node, Step, step_score, tree_steps};
use crate::interrupt;

/// Sizes stop growing here, so that products and quotients of two stay finite. No contraction that
/// can be run comes near it.
const CEILING: f64 = 1e150;

/// The product of a subset of the operands, whatever the order within it.
#[derive(Clone, Copy)]
struct Subset {
    size: f64,
    /// The product of the extents of the indices summed within the subset.
    summed: f64,
}

/// The order with the least score, for a simplified network.
pub(super) fn steps(network: &Network) -> Vec<Step> {
    let subsets = subsets(network);
    let mut scores = vec![0.0; subsets.len()];
    let mut splits = vec![0; subsets.len()];
    let mut is_interrupted = false;
    for set in (3..subsets.len()).filter(|set| !set.is_power_of_two()) {
        let Subset { size, summed } = subsets[set];
        // The lowest operand stays on the left, so each split is met once.
        let others = set & (set - 1);
        let (mut best, mut split) = (f64::INFINITY, others);
        is_interrupted = is_interrupted || set % 1024 == 1023 && interrupt::is_due();
        let mut right = if is_interrupted { 0 } else { others };
        while right != 0 {
            let left = set ^ right;
            let below = scores[left] + scores[right];
            if below < best {
                let summed_here = summed / (subsets[left].summed * subsets[right].summed);
                let score = below + step_score(size * summed_here, size);
                if score < best {
                    best = score;
                    split = right;
                }
            }
            right = (right - 1) & others;
        }
        (scores[set], splits[set]) = (best, split);
    }
    let node = |set: usize| match splits[set] {
        0 => Node::Operand(set.trailing_zeros() as usize),
        right => Node::Product(set ^ right, right),
    };
    tree_steps(network.operands.len(), subsets.len() - 1, node)
}

/// Describes each subset, at the position whose bits name its operands.
fn subsets(network: &Network) -> Vec<Subset> {
    let n = network.operands.len();
    // By label, a bit for each operand that has it, and bit `n` if the output does.
    let mut holders = vec![0_usize; network.indices.len()];
    for (id, operand) in network.operands.iter().enumerate() {
        for leg in &operand.legs {
            holders[leg.label] |= 1 << id;
        }
    }
    for (holders, index) in holders.iter_mut().zip(&network.indices) {
        *holders |= (index.uses - holders.count_ones() as usize) << n;
    }
    let mut subsets = Vec::with_capacity(1 << n);
    subsets.push(Subset {
        size: 1.0,
        summed: 1.0,
    });
    for (id, operand) in network.operands.iter().enumerate() {
        for rest in 0..subsets.len() {
            let (mut opened, mut closed) = (1.0, 1.0);
            for leg in &operand.legs {
                let extent = network.indices[leg.label].extent;
                let others = holders[leg.label] ^ (1 << id);
                if others & rest == 0 {
                    opened *= extent;
                } else if others & !rest == 0 {
                    closed *= extent;
                }
            }
            let Subset { size, summed } = subsets[rest];
            subsets.push(Subset {
                size: ((size / closed).max(1.0) * opened).min(CEILING),
                summed: (summed * closed).min(CEILING),
            });
        }
    }
    subsets
}

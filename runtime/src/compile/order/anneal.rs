//! Improves an order by simulated annealing on its tree.
//!
//! A move turns `(a b) c` into `(a c) b`, which changes two steps and one intermediate tensor. It
//! is judged by the ratio of the scores of those two steps alone, so cheap and costly parts of the
//! tree settle together. The method is known as TreeSA.
//!
//! Sizes are fixed-point logarithms: they neither overflow nor drift over millions of updates.

use fastrand::Rng;

use super::network::{Network, Node, Step, TRAFFIC_WEIGHT, Tensor, tree_steps};
use crate::interrupt;

/// A base-2 logarithm with [`FRACTION_BITS`] bits after the point.
type Log = i64;
const FRACTION_BITS: u32 = 20;
const ONE: Log = 1 << FRACTION_BITS;

/// Anneals `steps` on a simplified network, trying a move at every step `sweeps` times.
///
/// The temperature falls from `heat` to zero. At temperature `t`, a move that doubles the score
/// of its two steps is taken with probability `2^(-1/t)`. The result may be worse than `steps`.
pub(super) fn steps(
    network: &Network,
    steps: &[Step],
    sweeps: usize,
    heat: f64,
    rng: &mut Rng,
) -> Vec<Step> {
    let n = network.operands.len();
    let mut tree = Tree::new(network, steps);
    for remaining in (0..sweeps).rev().take_while(|_| !interrupt::is_due()) {
        let temperature = heat * remaining as f64 / sweeps as f64;
        for upper in n..tree.vertices.len() {
            let random = rng.u64(..);
            let slack = (temperature * exponential((random >> 32) as u32)) as Log;
            tree.try_rotation(upper, random as usize, slack);
        }
    }
    let node = |id: usize| match tree.vertices[id].children {
        _ if id < n => Node::Operand(id),
        [left, right] => Node::Product(left, right),
    };
    tree_steps(n, tree.vertices.len() - 1, node)
}

/// An operand or a step.
#[derive(Clone, Copy)]
struct Vertex {
    children: [usize; 2],
    size: Log,
    multiply_adds: Log,
}

struct Tree {
    operands: usize,
    /// Operands, then steps. The root stays last.
    vertices: Vec<Vertex>,
    /// For each vertex, `words` words with a bit for each of its labels.
    labels: Vec<u64>,
    words: usize,
    /// By label.
    extents: Vec<Log>,
    /// What the score charges for each element of an intermediate tensor.
    traffic: Log,
}

impl Tree {
    fn new(network: &Network, steps: &[Step]) -> Self {
        let words = network.indices.len().div_ceil(64);
        let count = network.operands.len() + steps.len();
        let mut tree = Self {
            operands: network.operands.len(),
            vertices: Vec::with_capacity(count),
            labels: vec![0; count * words],
            words,
            extents: network.indices.iter().map(|i| log(i.extent)).collect(),
            traffic: log(2.0 * TRAFFIC_WEIGHT),
        };
        for operand in &network.operands {
            tree.push(operand);
        }
        network.replay(steps, |result, _| tree.push(result));
        for (id, &(left, right)) in (tree.operands..).zip(steps) {
            let pairs = tree.labels(left).iter().zip(tree.labels(right));
            let union = pairs.enumerate().map(|(at, (a, b))| tree.size(at, a | b));
            tree.vertices[id].multiply_adds = union.sum();
            tree.vertices[id].children = [left, right];
        }
        tree
    }

    fn push(&mut self, tensor: &Tensor) {
        let start = self.vertices.len() * self.words;
        for leg in &tensor.legs {
            self.labels[start + leg.label / 64] |= 1 << (leg.label % 64);
        }
        self.vertices.push(Vertex {
            children: [0; 2],
            size: tensor.legs.iter().map(|leg| self.extents[leg.label]).sum(),
            multiply_adds: 0,
        });
    }

    fn labels(&self, id: usize) -> &[u64] {
        &self.labels[id * self.words..][..self.words]
    }

    /// The product of the extents of the labels in `bits`, which is word `at` of a set.
    fn size(&self, at: usize, mut bits: u64) -> Log {
        let mut size = 0;
        while bits != 0 {
            size += self.extents[64 * at + bits.trailing_zeros() as usize];
            bits &= bits - 1;
        }
        size
    }

    /// Turns `upper = (a b) c` into `(a c) b`, unless that multiplies the score of the two steps
    /// by more than `slack`. The two low bits of `choice` pick among the four such moves.
    fn try_rotation(&mut self, upper: usize, choice: usize, slack: Log) {
        let top = self.vertices[upper];
        let side = (choice & 1) ^ usize::from(top.children[choice & 1] < self.operands);
        let (lower, c) = (top.children[side], top.children[side ^ 1]);
        if lower < self.operands {
            return;
        }
        let old = self.vertices[lower];
        let kept = (choice >> 1) & 1;
        let (a, b) = (old.children[kept], old.children[kept ^ 1]);

        let (mut shared, mut summed) = (0, 0);
        for (at, (in_a, in_c)) in self.labels(a).iter().zip(self.labels(c)).enumerate() {
            let both = in_a & in_c;
            if both != 0 {
                let needed = self.labels(b)[at] | self.labels(upper)[at];
                let closed = self.size(at, both & !needed);
                summed += closed;
                shared += closed + self.size(at, both & needed);
            }
        }
        let lower_cost = self.vertices[a].size + self.vertices[c].size - shared;
        let size = lower_cost - summed;
        // The upper step runs over every index of the three tensors that the lower one left.
        let upper_cost = top.multiply_adds + (old.multiply_adds - old.size) - summed;

        let before = [
            old.multiply_adds,
            top.multiply_adds,
            old.size + self.traffic,
        ];
        let after = [lower_cost, upper_cost, size + self.traffic];
        if exceeds(after, before.map(|term| term + slack)) {
            return;
        }
        self.vertices[upper].children = [lower, b];
        self.vertices[upper].multiply_adds = upper_cost;
        self.vertices[lower] = Vertex {
            children: [a, c],
            size,
            multiply_adds: lower_cost,
        };
        let rows = [lower, a, b, c, upper].map(|id| id * self.words..(id + 1) * self.words);
        let [lower, a, b, c, upper] =
            (self.labels.get_disjoint_mut(rows)).expect("the vertices of a rotation are distinct");
        for at in 0..lower.len() {
            lower[at] = (a[at] | c[at]) & (b[at] | upper[at]);
        }
    }
}

fn log(value: f64) -> Log {
    (value.log2() * ONE as f64).round() as Log
}

/// Whether the numbers whose logarithms are `left` add up to more than those of `right`.
fn exceeds(left: [Log; 3], right: [Log; 3]) -> bool {
    let largest = left.into_iter().chain(right).fold(0, Log::max);
    let sum = |terms: [Log; 3]| terms.map(|term| power(term - largest)).iter().sum::<i64>();
    sum(left) > sum(right)
}

/// `2^(60 + exponent)` for an exponent of at most zero, with a relative error under 0.4%.
fn power(exponent: Log) -> i64 {
    // On [0, 1], 2^f is close to 1 + f - 11/32 f (1 - f).
    let fraction = exponent & (ONE - 1);
    let mantissa = ONE + fraction - ((11 * fraction * (ONE - fraction)) >> (FRACTION_BITS + 5));
    (mantissa << (60 - FRACTION_BITS)) >> (-(exponent >> FRACTION_BITS)).min(63)
}

/// Turns uniform bits `u` into `-log2(u / 2^32)`, in the units of [`Log`] and to within 0.09.
fn exponential(uniform: u32) -> f64 {
    // The bits of a float are a piecewise linear logarithm of it.
    let bits = 2_f64.powi(32).to_bits() - (f64::from(uniform) + 1.0).to_bits();
    (bits >> (f64::MANTISSA_DIGITS - 1 - FRACTION_BITS)) as f64
}

//! The network being ordered, and the model of what an order costs.
//!
//! A tensor here is a sorted list of labels and a size. Sizes are `f64` and may be infinite, but
//! are never NaN.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::compile::cost;

/// The two tensors that a step multiplies. Operands are `0..n`, and step `s` makes `n + s`.
pub(super) type Step = (usize, usize);

/// The search counts in multiply-adds, as it reports them. An element counts as this many.
pub(super) const TRAFFIC_WEIGHT: f64 = cost::ORDER_ELEMENT / cost::MULTIPLY_ADD;

/// An order and the sum of the [`step_score`]s of its steps.
#[derive(Clone, Debug)]
pub(super) struct Scored {
    pub steps: Vec<Step>,
    pub score: f64,
}

/// What one step adds to the quantity that the search minimises.
///
/// Each result is written once and read once. Reading the operands costs the same in every order,
/// so it is left out.
pub(super) fn step_score(multiply_adds: f64, result_size: f64) -> f64 {
    multiply_adds + 2.0 * TRAFFIC_WEIGHT * result_size
}

/// An index of a tensor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Leg {
    pub label: usize,
    /// How many of the operands that went into the tensor have the index.
    pub count: usize,
}

type Legs = SmallVec<[Leg; 4]>;

/// An operand, or the product of several.
#[derive(Clone, Debug, Default)]
pub(super) struct Tensor {
    /// Sorted by label, with no label twice.
    pub legs: Legs,
    pub size: f64,
}

/// What the network knows about a label.
#[derive(Clone, Copy, Debug)]
pub(super) struct Index {
    pub extent: f64,
    /// The operands that have the index, plus one if the output does. The index is summed away
    /// when a leg's count reaches this.
    pub uses: usize,
}

/// The sums and maxima over the steps of an order.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub multiply_adds: f64,
    pub peak: f64,
    pub score: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Network {
    pub operands: Vec<Tensor>,
    /// By label.
    pub indices: Vec<Index>,
}

impl Network {
    /// The network as written, except that a label repeated in an operand counts once.
    pub fn new(operands: &[Vec<usize>], output: &[usize], extents: &[usize]) -> Self {
        let unused = |&extent: &usize| Index {
            extent: extent as f64,
            uses: 0,
        };
        let mut indices: Vec<Index> = extents.iter().map(unused).collect();
        for &label in output {
            indices[label].uses = 1;
        }
        let operands = operands.iter().map(|labels| labels.iter().copied());
        Self::from_labels(operands, indices)
    }

    /// Builds a network from `indices` whose uses count only the output so far.
    pub fn from_labels(
        operands: impl Iterator<Item = impl Iterator<Item = usize>>,
        mut indices: Vec<Index>,
    ) -> Self {
        let operands = operands.map(|labels| {
            let mut legs: Legs = labels.map(|label| Leg { label, count: 1 }).collect();
            sort_and_dedup(&mut legs);
            let mut size = 1.0;
            for leg in &legs {
                indices[leg.label].uses += 1;
                size = times(size, indices[leg.label].extent);
            }
            Tensor { legs, size }
        });
        let operands = operands.collect();
        Self { operands, indices }
    }

    /// The network that the searches expect: every index has two uses or more, and an extent of
    /// two or more.
    ///
    /// An index with one use is summed before the first step. An extent of zero is dropped like
    /// an extent of one, which can only overstate a cost, and keeps the steps that it does not
    /// reach in a sensible order.
    pub fn simplified(&self) -> Self {
        let mut indices = Vec::with_capacity(self.indices.len());
        let mut renumber = |&index: &Index| {
            (index.extent > 1.0 && index.uses > 1).then(|| {
                indices.push(index);
                indices.len() - 1
            })
        };
        let labels: Vec<Option<usize>> = self.indices.iter().map(&mut renumber).collect();
        let operands = self.operands.iter().map(|operand| {
            let kept = operand.legs.iter().filter_map(|leg| labels[leg.label]);
            let legs: Legs = kept.map(|label| Leg { label, count: 1 }).collect();
            let size = legs.iter().map(|leg| indices[leg.label].extent).product();
            Tensor { legs, size }
        });
        let operands = operands.collect();
        Self { operands, indices }
    }

    /// The product of two tensors, and the multiply-adds that it takes.
    pub fn join(&self, left: &Tensor, right: &Tensor) -> (Tensor, f64) {
        let (mut left, mut right) = (&left.legs[..], &right.legs[..]);
        let mut legs = Legs::with_capacity(left.len().max(right.len()));
        let (mut size, mut multiply_adds) = (1.0, 1.0);
        while let Some(leg) = next_merged(&mut left, &mut right) {
            let index = self.indices[leg.label];
            multiply_adds = times(multiply_adds, index.extent);
            if leg.count < index.uses {
                size = times(size, index.extent);
                legs.push(leg);
            }
        }
        (Tensor { legs, size }, multiply_adds)
    }

    /// Follows `steps`, showing `visit` each result and its multiply-adds.
    pub fn replay(&self, steps: &[Step], mut visit: impl FnMut(&Tensor, f64)) {
        let n = self.operands.len();
        let mut results: Vec<Tensor> = Vec::with_capacity(steps.len());
        for &(left, right) in steps {
            let tensor = |id: usize| self.operands.get(id).unwrap_or_else(|| &results[id - n]);
            let (result, multiply_adds) = self.join(tensor(left), tensor(right));
            visit(&result, multiply_adds);
            for id in [left, right].into_iter().filter(|&id| id >= n) {
                results[id - n] = Tensor::default();
            }
            results.push(result);
        }
    }

    pub fn totals(&self, steps: &[Step]) -> Totals {
        let mut totals = Totals::default();
        self.replay(steps, |result, multiply_adds| {
            totals.multiply_adds += multiply_adds;
            totals.peak = totals.peak.max(result.size);
            totals.score += step_score(multiply_adds, result.size);
        });
        totals
    }
}

/// Lists the steps of a binary tree over `n` operands, depth first, so that few results are alive
/// at once. `node` gives either a node's operand or its children.
pub(super) fn tree_steps(n: usize, root: usize, node: impl Fn(usize) -> Node) -> Vec<Step> {
    let mut steps = Vec::with_capacity(n - 1);
    // `None` stands for the step that joins the two latest entries of `made`.
    let mut pending = vec![Some(root)];
    let mut made = Vec::new();
    while let Some(task) = pending.pop() {
        match task.map(&node) {
            Some(Node::Operand(id)) => made.push(id),
            Some(Node::Product(left, right)) => pending.extend([None, Some(right), Some(left)]),
            None => {
                let rest = made.len() - 2;
                steps.push((made[rest], made[rest + 1]));
                made.truncate(rest);
                made.push(n + steps.len() - 1);
            }
        }
    }
    steps
}

/// A node of the tree given to [`tree_steps`].
pub(super) enum Node {
    Operand(usize),
    Product(usize, usize),
}

/// Multiplies so that an empty axis empties even an infinite size.
fn times(size: f64, extent: f64) -> f64 {
    if extent == 0.0 { 0.0 } else { size * extent }
}

/// Takes the smallest label off two sorted lists, adding the counts if both have it.
fn next_merged<'a>(left: &mut &'a [Leg], right: &mut &'a [Leg]) -> Option<Leg> {
    let side = match (left.first(), right.first()) {
        (Some(a), Some(b)) => a.label.cmp(&b.label),
        (Some(_), None) => Ordering::Less,
        (None, _) => Ordering::Greater,
    };
    match side {
        Ordering::Less => left.split_off_first().copied(),
        Ordering::Greater => right.split_off_first().copied(),
        Ordering::Equal => {
            let mut leg = *left.split_off_first()?;
            leg.count += right.split_off_first()?.count;
            Some(leg)
        }
    }
}

/// Apart from its generic caller, so that the sort is compiled once.
fn sort_and_dedup(legs: &mut Legs) {
    legs.sort_unstable_by_key(|leg| leg.label);
    legs.dedup_by_key(|leg| leg.label);
}

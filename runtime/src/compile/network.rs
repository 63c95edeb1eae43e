//! A contraction of any number of operands as labels and extents, with an order for its products.

use foldhash::HashMap;

use super::cost::{ELEMENTWISE, MULTIPLY_ADD, Nanoseconds};
use super::order;
use super::order::Effort;

pub(crate) type Labels = Vec<usize>;

/// Labels are numbered from 0 in the order that they occur.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Network {
    /// A label for each axis of each operand.
    pub(crate) operands: Vec<Labels>,
    pub(crate) output: Labels,
    pub(crate) extents: Vec<usize>,
    /// The two tensors of each product: operands are `0..n`, and step `s` makes `n + s`. Empty
    /// until an order is chosen.
    pub(crate) steps: Vec<(usize, usize)>,
    /// Whether the user chose the steps.
    pub(crate) is_pinned: bool,
}

impl Network {
    /// Takes each operand's labels and shape. An output label that is in no operand has extent 1.
    pub(crate) fn new<'a>(
        operands: impl IntoIterator<Item = (&'a [usize], &'a [usize])>,
        output: &[usize],
    ) -> Self {
        let (mut numbers, mut extents) = (HashMap::default(), Vec::new());
        let mut renumber = |(&label, &extent): (&usize, &usize)| {
            *numbers.entry(label).or_insert_with(|| {
                extents.push(extent);
                extents.len() - 1
            })
        };
        let operands = operands.into_iter();
        let operands =
            operands.map(|(labels, shape)| labels.iter().zip(shape).map(&mut renumber).collect());
        Self {
            operands: operands.collect(),
            output: output.iter().map(|label| renumber((label, &1))).collect(),
            extents,
            steps: Vec::new(),
            is_pinned: false,
        }
    }

    /// Chooses the steps, unless that has been done.
    pub(crate) fn search(&mut self, effort: Effort) {
        match self.operands.len() {
            operands if self.steps.len() + 1 == operands => {}
            2 => self.steps.push((0, 1)),
            _ => {
                let (labels, output) = (self.factors().0, self.distinct(&self.output));
                let order = order::search(&labels, &output, &self.extents, effort);
                self.steps = order.steps().to_vec();
            }
        }
    }

    /// The same contraction in an order near this one that may suit `extents` better. Each `round`
    /// gives another.
    pub(crate) fn refined(&self, extents: &[usize], effort: Effort, round: usize) -> Self {
        let (labels, output) = (self.factors().0, self.distinct(&self.output));
        Self {
            steps: order::refine(&labels, &output, extents, &self.steps, effort, round),
            ..self.clone()
        }
    }

    /// Each label once, without those of extent 1.
    pub(crate) fn distinct(&self, labels: &[usize]) -> Labels {
        let is_first = |&(position, label): &(usize, &usize)| !labels[..position].contains(label);
        let firsts = labels.iter().enumerate().filter(is_first);
        let firsts = firsts.map(|(_, &label)| label);
        firsts.filter(|&label| self.extents[label] > 1).collect()
    }

    /// The distinct labels that each operand shares with another or with the output, and for each
    /// label how many of those have it.
    fn factors(&self) -> (Vec<Labels>, Vec<usize>) {
        let mut factors: Vec<Labels> = self.operands.iter().map(|x| self.distinct(x)).collect();
        let mut uses = vec![0; self.extents.len()];
        for &label in factors.iter().flatten().chain(&self.output) {
            uses[label] += 1;
        }
        for factor in &mut factors {
            factor.retain(|&label| uses[label] > 1);
        }
        (factors, uses)
    }

    /// The labels of each tensor that the steps take or make, in the steps' numbering.
    pub(crate) fn tensors(&self) -> Vec<Labels> {
        let (mut tensors, mut uses) = self.factors();
        for &(left, right) in &self.steps {
            let mut labels = tensors[left].clone();
            for &label in &tensors[right] {
                match labels.contains(&label) {
                    true => uses[label] -= 1,
                    false => labels.push(label),
                }
            }
            labels.retain(|&label| uses[label] > 1);
            tensors.push(labels);
        }
        tensors
    }

    /// The multiply-adds of the steps, and the elements of operands that are summed beforehand.
    pub(crate) fn points(&self) -> f64 {
        self.passes().iter().map(|(points, _)| points).sum()
    }

    /// That of the steps, with memory traffic.
    pub(crate) fn cost(&self) -> Nanoseconds {
        self.passes().iter().map(|(_, cost)| cost).sum()
    }

    /// The points and the cost of each sum of one operand, and of each step.
    fn passes(&self) -> Vec<(f64, Nanoseconds)> {
        let tensors = self.tensors();
        let size = |labels: &[usize]| volume(labels, &self.extents);
        let lone_sums = self.operands.iter().zip(&tensors);
        let lone_sums = lone_sums.filter_map(|(labels, factor)| {
            let whole = size(&self.distinct(labels));
            (whole > size(factor)).then_some((whole, ELEMENTWISE * whole))
        });
        let products = self.steps.iter().zip(&tensors[self.operands.len()..]);
        let products = products.map(|(&(left, right), result)| {
            let sizes = [&tensors[left], &tensors[right], result].map(|labels| size(labels));
            let points = size(&union(&tensors[left], &tensors[right]));
            // If one tensor has every index, there is no reuse and the step is bound by memory.
            let cost = match sizes.contains(&points) {
                true => ELEMENTWISE * points,
                false => MULTIPLY_ADD * points + ELEMENTWISE / 2.0 * sizes.iter().sum::<f64>(),
            };
            (points, cost)
        });
        lone_sums.chain(products).collect()
    }
}

/// The number of points, which may be past the range of an integer.
pub(crate) fn volume(labels: &[usize], extents: &[usize]) -> f64 {
    labels.iter().map(|&label| extents[label] as f64).product()
}

pub(crate) fn union(a: &[usize], b: &[usize]) -> Labels {
    let only_b = b.iter().filter(|label| !a.contains(label));
    a.iter().chain(only_b).copied().collect()
}

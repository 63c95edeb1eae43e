//! The rule of a contraction: each label has one extent.

use super::elements::common;
use crate::condition::Conditions;
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::text::count;
use crate::types::Type;

/// A place where a label occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LabelUse {
    pub label: usize,
    pub operand: usize,
    pub axis: usize,
}

impl LabelUse {
    pub fn extent<'a>(self, operands: &[Operand<'a>]) -> &'a Extent {
        &operands[self.operand].ty.shape[self.axis]
    }

    /// The error for an index, called `index`, whose extent here differs from that at `first`.
    pub fn conflict(self, first: Self, index: &str, operands: &[Operand<'_>]) -> RuleError {
        let place = |at: Self| {
            format!(
                "{} in {} (axis {})",
                at.extent(operands),
                operands[at.operand],
                at.axis
            )
        };
        RuleError::new(format!(
            "index `{index}` has extent {} but {}",
            place(first),
            place(self)
        ))
        .between(operands[first.operand], operands[self.operand])
        .at_axis(self.operand, self.axis)
    }
}

/// A value for each of some labels.
pub(crate) struct ByLabel<T> {
    /// Sorted, with none repeated.
    labels: Vec<usize>,
    values: Vec<Option<T>>,
}

impl<T: Copy> ByLabel<T> {
    /// Room for these labels, none of which has a value yet.
    fn new(mut labels: Vec<usize>) -> Self {
        crate::sort_by(&mut labels, &Ord::cmp);
        labels.dedup();
        let values = vec![None; labels.len()];
        Self { labels, values }
    }

    fn get(&self, label: usize) -> Option<T> {
        self.values[self.labels.binary_search(&label).ok()?]
    }

    fn slot(&mut self, label: usize) -> &mut Option<T> {
        &mut self.values[self.labels.partition_point(|&other| other < label)]
    }

    pub fn of(&self, label: usize) -> T {
        self.get(label).expect("an operand has the label")
    }
}

pub(super) fn contract(
    labels: &[Vec<usize>],
    output: &[usize],
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Result<Type, RuleError> {
    let conflict =
        |first, other: LabelUse| other.conflict(first, &other.label.to_string(), operands);
    let uses = label_extents(labels, operands, false, conditions, &conflict)?;
    check_output(output, |label| uses.get(label).is_some())?;
    let shape = output
        .iter()
        .map(|&label| uses.of(label).extent(operands).clone())
        .collect();
    Ok(Type {
        elem: common("contract", operands)?,
        shape,
    })
}

/// Requires the output's labels to be distinct, and each to be one that some operand `has`.
pub fn check_output(output: &[usize], has: impl Fn(usize) -> bool) -> Result<(), RuleError> {
    let mut seen = ByLabel::new(output.to_vec());
    for &label in output {
        if seen.slot(label).replace(()).is_some() {
            return Err(RuleError::new(format!(
                "index `{label}` occurs twice in the output"
            )));
        }
        if !has(label) {
            return Err(RuleError::new(format!(
                "index `{label}` is in the output but in no operand"
            )));
        }
    }
    Ok(())
}

/// The use of each label that gives its extent. With `stretch`, a literal 1 yields to another operand's extent.
pub(crate) fn label_extents(
    labels: &[Vec<usize>],
    operands: &[Operand<'_>],
    stretch: bool,
    conditions: &mut Conditions,
    conflict: &dyn Fn(LabelUse, LabelUse) -> RuleError,
) -> Result<ByLabel<LabelUse>, RuleError> {
    if labels.len() != operands.len() {
        let (lists, given) = (
            count(labels.len(), "list", "lists"),
            count(operands.len(), "operand", "operands"),
        );
        return Err(RuleError::new(format!("{lists} of indices for {given}")));
    }
    let mut firsts = ByLabel::new(labels.concat());
    for (operand, (labels, x)) in labels.iter().zip(operands).enumerate() {
        if labels.len() != x.ty.rank() {
            let (axes, indices) = (
                count(x.ty.rank(), "axis", "axes"),
                count(labels.len(), "index", "indices"),
            );
            return Err(
                RuleError::new(format!("{x} has {axes} but is given {indices}"))
                    .note(x.typed())
                    .at(operand),
            );
        }
        for (axis, &label) in labels.iter().enumerate() {
            let here = LabelUse {
                label,
                operand,
                axis,
            };
            let first = firsts.slot(label).get_or_insert(here);
            let diagonal = labels[..axis].iter().position(|&earlier| earlier == label);
            let against = match diagonal {
                Some(axis) => LabelUse { axis, ..here },
                None if stretch && here.extent(operands).is_one() => continue,
                None if stretch && first.extent(operands).is_one() => {
                    *first = here;
                    continue;
                }
                None => *first,
            };
            conditions.equal(against.extent(operands), here.extent(operands), || {
                conflict(against, here)
            })?;
        }
    }
    Ok(firsts)
}

/// Checks an order in `opt_einsum`'s convention, where each pair of positions is taken out of the
/// list of operands and its product appended. Gives the same steps with stable ids: operands are
/// `0..operands`, and step `s` makes `operands + s`.
pub fn order_steps(
    order: &[(usize, usize)],
    operands: usize,
) -> Result<Vec<(usize, usize)>, RuleError> {
    if order.len() + 1 != operands {
        return Err(RuleError::new(format!(
            "an order for {} needs {}, but this one has {}",
            count(operands, "operand", "operands"),
            count(operands.saturating_sub(1), "pair", "pairs"),
            order.len()
        )));
    }
    let mut list = Remaining::new(2 * operands);
    let step = |(step, &(a, b)): (usize, &(usize, usize))| {
        let left = operands - step;
        if a == b || a.max(b) >= left {
            return Err(RuleError::new(format!(
                "the pair ({a}, {b}) of the order must name two of the {left} operands that are left"
            ))
            .note("each pair is taken out of the list, and its product goes to the end"));
        }
        let second = list.remove(a.max(b));
        Ok((list.remove(a.min(b)), second))
    };
    order.iter().enumerate().map(step).collect()
}

/// The numbers from 0 up that have not been removed. It is a Fenwick tree, since removing from the
/// middle of a list would make a long order take quadratic time.
struct Remaining(Vec<usize>);

impl Remaining {
    fn new(len: usize) -> Self {
        let counts = (1..=len.next_power_of_two()).map(|end| 1 << end.trailing_zeros());
        Self(counts.collect())
    }

    /// Takes out the number at `position`.
    fn remove(&mut self, mut position: usize) -> usize {
        let mut number = 0;
        for bit in (0..self.0.len().ilog2()).rev() {
            let count = &mut self.0[number + (1 << bit) - 1];
            if position < *count {
                *count -= 1;
            } else {
                position -= *count;
                number += 1 << bit;
            }
        }
        number
    }
}

//! The naive evaluator's tensors, and its broadcasts, reductions and products over labelled axes.

use std::collections::BTreeMap;

use ndarray::{ArrayD, Dimension};

use crate::generator::program::{Axes, Kind, keeps_its_index};
use crate::number::{self, Number};

#[derive(Clone, Debug)]
pub struct Tensor {
    pub kind: Kind,
    pub array: ArrayD<Number>,
}

/// Why a program has no result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Extents,
    /// A gathered position is out of range, or an integer is divided by zero.
    Data,
    /// The same beside an empty axis or the `argmax` of one element, so a run need not come to it.
    UnneededData,
}

pub type Result<T> = std::result::Result<T, Fault>;

pub fn require(holds: bool) -> Result<()> {
    holds.then_some(()).ok_or(Fault::Extents)
}

/// An index, a letter of an equation, or an axis that broadcasts.
pub type Label = usize;

/// Labels for the axes of a shape that is aligned at the right. They sort after all others.
pub fn trailing(rank: usize) -> Vec<Label> {
    (1000 - rank..1000).collect()
}

/// A tensor with a label for each axis.
pub struct Labelled(pub Tensor, pub Vec<Label>);

impl Labelled {
    /// An axis of extent 1 stretches.
    pub fn at(&self, point: &Point<'_>) -> Number {
        let axes = self.1.iter().zip(self.0.array.shape());
        let at = axes.map(|(&label, &extent)| if extent == 1 { 0 } else { point(label) });
        self.0.array[&Vec::from_iter(at)[..]]
    }
}

/// The position of each label.
pub type Point<'a> = dyn Fn(Label) -> usize + 'a;

/// The extent of each label.
pub type Space = BTreeMap<Label, usize>;

pub fn space_of(operands: &[Labelled]) -> Result<Space> {
    let mut space = Space::new();
    for Labelled(tensor, labels) in operands {
        for (&label, &extent) in labels.iter().zip(tensor.array.shape()) {
            let known = space.entry(label).or_insert(extent);
            require(*known == extent || *known == 1 || extent == 1)?;
            *known = if extent == 1 { *known } else { extent };
        }
    }
    Ok(space)
}

/// Visits each point in C order.
pub fn tabulate(
    kind: Kind,
    space: &Space,
    mut number: impl FnMut(&Point<'_>) -> Result<Number>,
) -> Result<Labelled> {
    let (labels, shape): (Vec<Label>, Vec<usize>) = space.iter().unzip();
    let mut numbers = Vec::new();
    for at in ndarray::indices(&shape[..]) {
        numbers.push(number(&|label| {
            at.slice()[labels.binary_search(&label).unwrap()]
        })?);
    }
    let array = ArrayD::from_shape_vec(shape, numbers).unwrap();
    Ok(Labelled(Tensor { kind, array }, labels))
}

/// The elements in C order under another shape.
pub fn reshaped(array: &ArrayD<Number>, shape: &[usize]) -> Result<ArrayD<Number>> {
    ArrayD::from_shape_vec(shape, array.iter().copied().collect()).or(Err(Fault::Extents))
}

/// `x` with its axes in the order of `labels`.
pub fn arranged(Labelled(x, own): Labelled, labels: &[Label]) -> Tensor {
    let axis = |label| own.iter().position(|other| other == label).unwrap();
    let array = x
        .array
        .permuted_axes(Vec::from_iter(labels.iter().map(axis)));
    Tensor { array, ..x }
}

pub fn reduce(name: &str, x: Labelled, reduced: &[Label]) -> Result<Labelled> {
    let kept = Vec::from_iter(x.1.iter().copied().filter(|label| !reduced.contains(label)));
    let labels = [&kept, reduced].concat();
    let Tensor { kind, array } = arranged(x, &labels);
    let (outer, inner) = array.shape().split_at(kept.len());
    let (rows, length) = (outer.iter().product(), inner.iter().product());
    let all = Vec::from_iter(array.iter().copied());
    let rows = (0..rows).map(|row: usize| &all[row * length..][..length]);
    let (shape, numbers, labels) = if keeps_its_index(name) {
        let numbers = rows.flat_map(|row| number::along(name, kind, row));
        (array.shape(), numbers.collect(), labels)
    } else {
        require(length > 0 || number::reduce(name, kind, &[]).is_some())?;
        let numbers = rows.filter_map(|row| number::reduce(name, kind, row));
        (outer, numbers.collect(), kept)
    };
    let (kind, array) = (
        kind.after(name),
        ArrayD::from_shape_vec(shape, numbers).unwrap(),
    );
    Ok(Labelled(Tensor { kind, array }, labels))
}

fn contract(operands: &[Labelled], output: &[Label]) -> Result<Tensor> {
    let kind = operands[0].0.kind;
    let terms = tabulate(kind, &space_of(operands)?, |point| {
        let factors = operands.iter().map(|x| x.at(point));
        Ok(factors
            .reduce(|a, b| number::apply("*", kind, &[a, b]).unwrap())
            .unwrap())
    })?;
    let summed = Vec::from_iter(
        terms
            .1
            .iter()
            .copied()
            .filter(|label| !output.contains(label)),
    );
    Ok(arranged(reduce("sum", terms, &summed)?, output))
}

pub fn einsum(equation: &str, operands: Vec<Tensor>) -> Result<Tensor> {
    let letters =
        |word: &str| Vec::from_iter(word.trim_start_matches('.').bytes().map(Label::from));
    let (left, right) = equation
        .split_once("->")
        .map_or((equation, None), |(l, r)| (l, Some(r)));
    let mut dots = 0;
    let operands = left.split(',').zip(operands).map(|(word, x)| {
        let own = x.array.ndim() - letters(word).len();
        dots = dots.max(own);
        Labelled(x, [trailing(own), letters(word)].concat())
    });
    let operands = Vec::from_iter(operands);
    let once = ('a'..='z').filter(|&letter| left.matches(letter).count() == 1);
    let named = letters(right.unwrap_or(&String::from_iter(once)));
    contract(&operands, &[trailing(dots), named].concat())
}

pub fn matmul(a: Tensor, b: Tensor) -> Result<Tensor> {
    let (left, right) = (a.array.ndim(), b.array.ndim());
    require(a.array.shape()[left - 1] == b.array.shape()[right.saturating_sub(2)])?;
    let equation = match (left, right) {
        (1, 1) => "k,k->",
        (1, _) => "k,...kj->...j",
        (_, 1) => "...k,k->...",
        _ => "...ik,...kj->...ij",
    };
    einsum(equation, vec![a, b])
}

pub fn tensordot(a: Tensor, b: Tensor, axes: &Axes) -> Result<Tensor> {
    let (left, right) = (a.array.ndim(), b.array.ndim());
    let pairs = match axes {
        Axes::Count(count) => Vec::from_iter((left - count..left).zip(0..)),
        Axes::Lists(x, y) => x
            .iter()
            .zip(y)
            .map(|(&x, &y)| (axis(x, left), axis(y, right)))
            .collect(),
    };
    let (mut labels, mut output) = (
        Vec::from_iter(left..left + right),
        Vec::from_iter(0..left + right),
    );
    for (x, y) in pairs {
        labels[y] = x;
        output.retain(|&label| label != x && label != left + y);
    }
    contract(
        &[Labelled(a, (0..left).collect()), Labelled(b, labels)],
        &output,
    )
}

pub fn axis(axis: isize, rank: usize) -> usize {
    axis.rem_euclid(rank as isize) as usize
}

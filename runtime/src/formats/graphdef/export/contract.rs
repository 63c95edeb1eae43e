//! A contraction as a sequence of TensorFlow's `Einsum`s, which take one or two operands.

use std::collections::BTreeMap;

use eingraph_ir::{DType, Extent, Subscript, order_steps};

use super::writer::{Value, Writer};
use crate::compile::order;
use crate::compile::order::Effort;
use crate::formats::graphdef::proto::Attr;

const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The highest rank at which `Einsum` takes a diagonal.
const MAX_DIAGONAL_RANK: usize = 6;

/// What a symbolic extent counts as when the order is chosen: a usual batch size.
const TYPICAL_EXTENT: usize = 32;

#[derive(Clone)]
struct Factor {
    value: Value,
    labels: Vec<usize>,
}

impl Factor {
    fn axis(&self, label: usize) -> Option<usize> {
        self.labels.iter().position(|&other| other == label)
    }
}

impl Writer<'_> {
    pub(super) fn contract(
        &mut self,
        operands: &[Value],
        labels: &[Vec<usize>],
        output: &[usize],
        order: &[(usize, usize)],
    ) -> Value {
        let mut factors: Vec<Factor> = (operands.iter().zip(labels))
            .map(|(value, labels)| Factor {
                value: value.clone(),
                labels: labels.clone(),
            })
            .collect();
        let steps = match order {
            [] => order_steps(&good_order(&factors, output), factors.len()),
            pinned => order_steps(pinned, factors.len()),
        };
        // How often each label occurs in the output and in the factors that are left.
        let mut uses: BTreeMap<usize, usize> = BTreeMap::new();
        for &label in labels.iter().flatten().chain(output) {
            *uses.entry(label).or_default() += 1;
        }
        let mut steps = steps.expect("the order has been checked");
        let last = steps.pop().map_or(vec![0], |(a, b)| vec![a, b]);
        for (a, b) in steps {
            let pair = vec![factors[a].clone(), factors[b].clone()];
            for label in pair.iter().flat_map(|factor| &factor.labels) {
                uses.entry(*label).and_modify(|count| *count -= 1);
            }
            let mut labels = distinct(&pair);
            labels.retain(|label| uses[label] > 0);
            for label in &labels {
                uses.entry(*label).and_modify(|count| *count += 1);
            }
            let value = self.product(pair, &labels);
            factors.push(Factor { value, labels });
        }
        self.product(last.iter().map(|&id| factors[id].clone()).collect(), output)
    }

    /// The contraction of one or two factors.
    fn product(&mut self, mut factors: Vec<Factor>, output: &[usize]) -> Value {
        let dtype = factors[0].value.dtype;
        for factor in &mut factors {
            if factor.labels.len() > MAX_DIAGONAL_RANK {
                *factor = self.diagonal(factor);
            }
            // Unlike one of integers, a sum of floats never wraps to zero.
            if dtype == DType::Bool {
                factor.value = self.cast(&factor.value, DType::F32);
            }
        }
        let value = match distinct(&factors).len() <= LETTERS.len() {
            true => self.einsum(&factors, output),
            false => self.grouped(&factors, output),
        };
        self.cast(&value, dtype)
    }

    /// The factor with each of its labels once.
    fn diagonal(&mut self, factor: &Factor) -> Factor {
        let alone = std::slice::from_ref(factor);
        let labels = distinct(alone);
        let subscript = |label: &usize| labels.iter().position(|other| other == label);
        let subscripts = factor.labels.iter().filter_map(subscript);
        let subscripts: Vec<Subscript> = subscripts.map(Subscript::axis).collect();
        let value = self.view(&factor.value, &extents(alone, &labels), &subscripts);
        Factor { value, labels }
    }

    fn einsum(&mut self, factors: &[Factor], output: &[usize]) -> Value {
        let letters: BTreeMap<usize, &u8> = distinct(factors).into_iter().zip(LETTERS).collect();
        let term = |labels: &[usize]| -> String {
            let letter = |label: &usize| char::from(*letters[label]);
            labels.iter().map(letter).collect()
        };
        let terms: Vec<String> = factors.iter().map(|factor| term(&factor.labels)).collect();
        let inputs: Vec<&Value> = factors.iter().map(|factor| &factor.value).collect();
        let value = self.typed(
            "Einsum",
            &inputs,
            inputs[0].dtype,
            &extents(factors, output),
        );
        let equation = format!("{}->{}", terms.join(","), term(output));
        self.set("equation", Attr::text(equation));
        self.set("N", Attr::Int(factors.len() as i64));
        value
    }

    /// With more labels than letters: those that occur in the same places are merged into one.
    fn grouped(&mut self, factors: &[Factor], output: &[usize]) -> Value {
        // Keyed by a bit for the output and one for each factor.
        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for label in distinct(factors) {
            let bit =
                |bits, factor: &Factor| 2 * bits + usize::from(factor.labels.contains(&label));
            let key = factors.iter().fold(output.contains(&label).into(), bit);
            groups.entry(key).or_default().push(label);
        }
        let among = |labels: &[usize]| -> (Vec<usize>, Vec<usize>) {
            let groups = groups
                .iter()
                .filter(|(_, group)| labels.contains(&group[0]));
            let members = groups.clone().flat_map(|(_, group)| group);
            (
                groups.map(|(key, _)| *key).collect(),
                members.copied().collect(),
            )
        };

        let merge = |factor: &Factor| {
            let (labels, members) = among(&factor.labels);
            let order: Vec<usize> = members.iter().filter_map(|&l| factor.axis(l)).collect();
            let size = |key: &usize| Extent::product(&extents(factors, &groups[key]));
            let value = self.transpose(&factor.value, &order);
            let value = self.reshape(&value, &Vec::from_iter(labels.iter().map(size)));
            Factor { value, labels }
        };
        let merged: Vec<Factor> = factors.iter().map(merge).collect();
        let (keys, labels) = among(output);
        let value = self.einsum(&merged, &keys);
        let value = self.reshape(&value, &extents(factors, &labels));
        let split = Factor { value, labels };
        let order: Vec<usize> = output.iter().filter_map(|&l| split.axis(l)).collect();
        self.transpose(&split.value, &order)
    }
}

/// The labels of the factors, in the order that they first occur.
fn distinct(factors: &[Factor]) -> Vec<usize> {
    let mut labels = Vec::new();
    for label in factors.iter().flat_map(|factor| &factor.labels) {
        if !labels.contains(label) {
            labels.push(*label);
        }
    }
    labels
}

fn extents(factors: &[Factor], labels: &[usize]) -> Vec<Extent> {
    let extent = |&label: &usize| {
        let in_factor = |factor: &Factor| Some(factor.value.shape[factor.axis(label)?].clone());
        factors.iter().find_map(in_factor)
    };
    labels.iter().filter_map(extent).collect()
}

fn good_order(factors: &[Factor], output: &[usize]) -> Vec<(usize, usize)> {
    let (mut numbers, mut sizes) = (BTreeMap::new(), Vec::new());
    for factor in factors {
        for (&label, extent) in factor.labels.iter().zip(&factor.value.shape) {
            numbers.entry(label).or_insert_with(|| {
                sizes.push(extent.known().map_or(TYPICAL_EXTENT, |size| size as usize));
                sizes.len() - 1
            });
        }
    }
    let number = |labels: &[usize]| Vec::from_iter(labels.iter().map(|label| numbers[label]));
    let labels: Vec<_> = factors.iter().map(|f| number(&f.labels)).collect();
    let order = order::search(&labels, &number(output), &sizes, Effort::default());
    order.pairs().to_vec()
}

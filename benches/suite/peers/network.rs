//! Runs an equation as pairwise contractions along its reference path, on any of the peers.

#![allow(unsafe_code)]

use std::borrow::Cow;

use eingraph_benches::Result;
use eingraph_benches::workloads::Case;
use ndarray::ArrayD;
use tensorcontract::{ComplexMethod, Element, Layout, Operand, Plan};

use super::matmul::{Faer, Matmul, Ndarray, Scalar};
use super::strided::Products;
use super::{Bench, filled};

pub const TENSORCONTRACT: &str = "tensorcontract";

/// The indices and extents of a tensor in C order.
#[derive(Clone)]
pub struct Axes(pub Vec<(char, usize)>);

impl Axes {
    pub fn elements(&self) -> usize {
        self.0.iter().map(|(_, extent)| extent).product()
    }

    /// 0 if the tensor does not have the index.
    pub fn stride(&self, index: char) -> usize {
        let axis = self.0.iter().position(|&(other, _)| other == index);
        axis.map_or(0, |axis| {
            self.0[axis + 1..]
                .iter()
                .map(|(_, extent)| extent)
                .product()
        })
    }

    pub fn has(&self, index: char) -> bool {
        self.stride(index) != 0
    }
}

/// A tree of contractions. Each has a plan `P`, made for the lengths of its two operands.
enum Node<'a, T, P> {
    Operand(&'a [T]),
    Pair(Box<[Self; 2]>, P),
}

impl<'a, T: Scalar, P> Node<'a, T, P> {
    /// `None` if `plan` refuses a step. It gets the axes of two operands and of their result.
    fn new(
        case: &Case,
        arrays: &'a [ArrayD<T>],
        plan: impl Fn([&Axes; 3]) -> Option<P>,
    ) -> Option<Self> {
        let (terms, output) = case.equation()?;
        let operand = |(term, array): (&&str, &'a ArrayD<T>)| {
            let axes = term.chars().zip(array.shape().iter().copied());
            Some((Axes(axes.collect()), Self::Operand(array.as_slice()?)))
        };
        let mut list: Vec<_> = terms
            .iter()
            .zip(arrays)
            .map(operand)
            .collect::<Option<_>>()?;
        for &[first, second] in &case.path {
            let (b, right) = list.remove(first.max(second));
            let (a, left) = list.remove(first.min(second));
            let mut axes = a.0.clone();
            axes.extend(b.0.iter().filter(|&&(index, _)| !a.has(index)));
            axes.retain(|&(index, _)| {
                output.contains(index) || list.iter().any(|(x, _)| x.has(index))
            });
            if list.is_empty() {
                axes.sort_by_key(|&(index, _)| output.find(index));
            }
            let result = Axes(axes);
            let node = Self::Pair(Box::new([left, right]), plan([&a, &b, &result])?);
            list.push((result, node));
        }
        list.pop().map(|(_, root)| root)
    }

    fn run(&self, contract: &impl Fn(&P, &[T], &[T]) -> Vec<T>) -> Cow<'a, [T]> {
        match self {
            Self::Operand(elements) => Cow::Borrowed(elements),
            Self::Pair(operands, plan) => {
                let [a, b] = &**operands;
                Cow::Owned(contract(plan, &a.run(contract), &b.run(contract)))
            }
        }
    }
}

pub fn time<T: Scalar>(bench: &Bench<'_>, arrays: &[ArrayD<T>]) -> Result<()> {
    time_products::<T, Ndarray>(bench, arrays);
    time_products::<T, Faer>(bench, arrays);

    let mut variants = vec![("own_threads", bench.options.threads, ComplexMethod::Planar)];
    variants.extend(
        bench
            .is_small()
            .then_some(("one_thread", 1, ComplexMethod::Planar)),
    );
    if bench.case.dtype == "c128" {
        variants.push(("1m", bench.options.threads, ComplexMethod::OneM));
    }
    for (variant, threads, method) in variants {
        let tune = |plan: Plan| plan.with_threads(threads).with_complex_method(method);
        let tree = Node::new(bench.case, arrays, |axes| {
            Some((tune(plan(axes)?), axes[2].elements()))
        })
        .ok_or_else(|| format!("{TENSORCONTRACT} cannot plan `{}`", bench.case.name))?;
        let contract = |(plan, length): &(Plan, usize), a: &[T], b: &[T]| {
            let (zero, one) = (<T as Element>::zero(), <T as Element>::one());
            // SAFETY: the plan is for dense operands of these lengths. With a beta of zero it
            // writes the whole result and reads none of it.
            unsafe {
                filled(*length, |c| {
                    plan.run_raw(one, a.as_ptr(), b.as_ptr(), zero, c, c)
                })
            }
        };
        bench.time(TENSORCONTRACT, variant, || tree.run(&contract).into_owned());
    }
    Ok(())
}

/// Times the equation as matrix products, if each of its steps is a batch of them.
fn time_products<T: Scalar, M: Matmul>(bench: &Bench<'_>, arrays: &[ArrayD<T>]) {
    let Some(tree) = Node::new(bench.case, arrays, Products::new) else {
        return;
    };
    for threads in bench.threads::<M>() {
        let contract = |products: &Products, a: &[T], b: &[T]| products.run::<T, M>(a, b, threads);
        bench.time(M::NAME, threads.name(), || tree.run(&contract).into_owned());
    }
}

fn plan(tensors: [&Axes; 3]) -> Option<Plan> {
    let tensors = tensors.map(|axes| {
        let (labels, extents): (Vec<i64>, Vec<i64>) = (axes
            .0
            .iter()
            .map(|&(index, extent)| (index as i64, extent as i64)))
        .unzip();
        (Layout::row_major(&extents), labels)
    });
    let [a, b, c] = tensors
        .each_ref()
        .map(|(layout, labels)| Operand::new(layout, labels));
    Plan::new(a, b, None, c).ok()
}

//! Breaks each contraction into the pairwise products of its order, inside a loop if it is sliced.
//!
//! A pair with nothing to sum, or nothing to reuse, is better run as a multiplication and a
//! reduction, which can fuse with their neighbours.

use std::sync::Arc;

use eingraph_ir::{DType, Function, Reducer};

use super::slice::{self, Slicing};
use crate::compile::index_map::Affine;
use crate::compile::loops;
use crate::compile::network::{Labels, Network};
use crate::compile::order::Effort;
use crate::compile::term::{Cut, Kind, Loop, Program, Shape, TermId, Unique};
use crate::error::Result;
use crate::place::Workers;

/// Slices each contraction that has an intermediate of more than `cap` bytes, or that `workers`
/// could then split.
pub(crate) fn lower(
    program: &Program,
    cap: Option<usize>,
    workers: usize,
    effort: Effort,
) -> Result<Program> {
    program.try_rewrite(&mut |new, id, inputs| {
        let term = &program[id];
        let Kind::Network(network) = &term.kind else {
            return Ok(new.keep(term, inputs));
        };
        let (first, cap) = (new.terms.len(), cap.map(|cap| cap / term.dtype.size()));
        let result = match slice::choose(network, cap, workers, effort) {
            Some(slicing) => {
                Lowering::new(new, term.dtype, &slicing.network, inputs).sliced(&slicing)
            }
            None => Lowering::new(new, term.dtype, network, inputs).whole(),
        }?;
        // The axis to split is one of the result's.
        if let Workers::Split(_) = term.site.workers {
            let others = (first..new.terms.len()).filter(|&id| id != result);
            others.for_each(|id| new.terms[id].site.workers = Workers::Any);
        }
        Ok(result)
    })
}

/// A term with a label for each axis.
#[derive(Clone, Default)]
struct Factor {
    id: TermId,
    labels: Labels,
}

struct Lowering<'a> {
    program: &'a mut Program,
    dtype: DType,
    network: &'a Network,
    /// The tensors so far, in the steps' numbering.
    factors: Vec<Factor>,
    /// How many factors that are still to be used have each label, counting the output as one.
    uses: Vec<usize>,
}

impl<'a> Lowering<'a> {
    /// Takes diagonals, and sums over the labels that only one operand has.
    fn new(
        program: &'a mut Program,
        dtype: DType,
        network: &'a Network,
        inputs: &[TermId],
    ) -> Self {
        let mut lowering = Self {
            program,
            dtype,
            network,
            factors: Vec::new(),
            uses: vec![0; network.extents.len()],
        };
        let operands = inputs.iter().zip(&network.operands).map(|(&id, labels)| {
            let labels = labels.clone();
            let distinct = network.distinct(&labels);
            lowering.align(&Factor { id, labels }, &distinct)
        });
        let operands: Vec<Factor> = operands.collect();
        let labels = operands.iter().flat_map(|factor| &factor.labels);
        for &label in labels.chain(&network.output) {
            lowering.uses[label] += 1;
        }
        for operand in operands {
            let factor = lowering.sum_lone_labels(operand);
            lowering.factors.push(factor);
        }
        lowering
    }

    fn whole(mut self) -> Result<TermId> {
        let network = self.network;
        let kept = network.distinct(&network.output);
        for (step, &pair) in network.steps.iter().enumerate() {
            let product =
                self.multiply(pair, (step + 1 == network.steps.len()).then_some(&kept))?;
            self.factors.push(product);
        }
        let result = self.factors.pop().expect("a contraction has an operand");
        Ok(self.align(&result, &network.output).id)
    }

    /// Takes the steps that need no sliced label here, and the rest in a loop.
    fn sliced(mut self, slicing: &Slicing) -> Result<TermId> {
        if slicing.axes.is_empty() {
            return self.whole();
        }
        let (network, operands) = (self.network, self.factors.len());
        let is_inner = |tensor: usize| tensor >= operands && slicing.varies[tensor];
        let (mut inputs, mut inner) = (Vec::new(), Vec::new());
        for (tensor, &(left, right)) in (operands..).zip(&network.steps) {
            let mut product = Factor::default();
            if is_inner(tensor) {
                inputs.extend(
                    [left, right]
                        .into_iter()
                        .filter(|&tensor| !is_inner(tensor)),
                );
                inner.push(tensor);
            } else {
                product = self.multiply((left, right), None)?;
            }
            self.factors.push(product);
        }
        let mut numbers = vec![0; self.factors.len()];
        for (number, &tensor) in inputs.iter().chain(&inner).enumerate() {
            numbers[tensor] = number;
        }
        let inputs: Vec<&Factor> = inputs.iter().map(|&tensor| &self.factors[tensor]).collect();
        let steps = inner.iter().map(|&tensor| network.steps[tensor - operands]);
        let mut piece = Network {
            operands: inputs.iter().map(|factor| factor.labels.clone()).collect(),
            steps: steps
                .map(|(left, right)| (numbers[left], numbers[right]))
                .collect(),
            output: network.distinct(&network.output),
            ..network.clone()
        };

        let (labels, axes): (Labels, Vec<_>) = slicing.axes.iter().copied().unzip();
        let cut = |own: &[usize]| -> Cut {
            let axis = |label: &usize| own.iter().position(|other| other == label);
            labels.iter().map(axis).collect()
        };
        let (result, mut bodies) = (cut(&piece.output), Vec::new());
        for chunks in loops::chunks(&axes) {
            labels
                .iter()
                .zip(chunks)
                .for_each(|(&label, chunk)| piece.extents[label] = chunk);
            bodies.push(self.body(&piece, result.contains(&None))?);
        }
        let kind = Kind::Loop(Unique(Arc::new(Loop {
            axes,
            inputs: inputs.iter().map(|factor| cut(&factor.labels)).collect(),
            result,
            further: Vec::new(),
            shard: None,
            bodies,
        })));
        let inputs: Vec<TermId> = inputs.iter().map(|factor| factor.id).collect();
        let labels = piece.output;
        let id = self
            .program
            .push(kind, &inputs, self.dtype, &self.shape(&labels));
        Ok(self.align(&Factor { id, labels }, &network.output).id)
    }

    /// The program that contracts one piece, and with `adds` adds it to the result so far.
    fn body(&self, piece: &Network, adds: bool) -> Result<Program> {
        let mut body = Program {
            name: Arc::clone(&self.program.name),
            ..Program::default()
        };
        body.site.device = self.program.site.device;
        let feeds = piece.operands.iter().enumerate().map(|(feed, labels)| {
            let shape: Shape = labels.iter().map(|&label| piece.extents[label]).collect();
            body.push(Kind::Feed(feed), &[], self.dtype, &shape)
        });
        let feeds: Vec<TermId> = feeds.collect();
        let mut result = Lowering::new(&mut body, self.dtype, piece, &feeds).whole()?;
        if adds {
            result = body.add_to_carried(self.by_type(Function::Or, Function::Add), result);
        }
        body.results.push(result);
        Ok(body)
    }

    fn by_type<T>(&self, for_bool: T, for_numbers: T) -> T {
        if self.dtype == DType::Bool {
            for_bool
        } else {
            for_numbers
        }
    }

    /// Sums over the labels that no other factor has, nor the output.
    fn sum_lone_labels(&mut self, factor: Factor) -> Factor {
        let (axes, kept): (Vec<usize>, Vec<usize>) =
            (0..factor.labels.len()).partition(|&axis| self.uses[factor.labels[axis]] == 1);
        if axes.is_empty() {
            return factor;
        }
        let reducer = self.by_type(Reducer::Any, Reducer::Sum);
        Factor {
            id: self.program.reduce(reducer, factor.id, &axes),
            labels: kept.into_iter().map(|axis| factor.labels[axis]).collect(),
        }
    }

    /// The product of two factors, with its axes in the order `wanted` if there is one.
    fn multiply(
        &mut self,
        (left, right): (usize, usize),
        wanted: Option<&Labels>,
    ) -> Result<Factor> {
        let [a, b] = [left, right].map(|tensor| std::mem::take(&mut self.factors[tensor]));
        let without = |labels: &[usize], others: &[usize]| -> Labels {
            labels
                .iter()
                .copied()
                .filter(|label| !others.contains(label))
                .collect()
        };
        let (only_a, only_b) = (without(&a.labels, &b.labels), without(&b.labels, &a.labels));
        let shared = without(&a.labels, &only_a);
        shared.iter().for_each(|&label| self.uses[label] -= 1);
        let (summed, batch): (Labels, Labels) =
            shared.iter().partition(|&&label| self.uses[label] == 1);

        let elementwise = summed.is_empty() || (only_a.is_empty() && only_b.is_empty());
        let labels = match wanted {
            Some(wanted) => wanted.clone(),
            // Keep the order of a factor that has every label, so that it is read in order.
            None if only_b.is_empty() => without(&a.labels, &summed),
            None if only_a.is_empty() => without(&b.labels, &summed),
            None => [batch, only_a, only_b].concat(),
        };
        let shape = self.shape(&labels);
        self.program.check_size(&shape)?;
        if !elementwise && self.dtype != DType::Bool {
            let kind = Kind::Product {
                operands: [a.labels, b.labels],
                output: labels.clone(),
            };
            let id = self.program.push(kind, &[a.id, b.id], self.dtype, &shape);
            return Ok(Factor { id, labels });
        }

        let labels = [labels, summed].concat();
        let shape = self.shape(&labels);
        self.program.check_size(&shape)?;
        let inputs = [a, b].map(|factor| self.align(&factor, &labels).id);
        let multiply = Kind::Map(self.by_type(Function::And, Function::Mul));
        let id = self.program.push(multiply, &inputs, self.dtype, &shape);
        Ok(self.sum_lone_labels(Factor { id, labels }))
    }

    /// A view of the factor with axes `labels`, which include all of its own that are longer than 1.
    fn align(&mut self, factor: &Factor, labels: &[usize]) -> Factor {
        let subscript = |own: &usize| match labels.iter().position(|label| label == own) {
            Some(axis) => Affine::axis(axis, self.network.extents[*own]),
            None => Affine::default(),
        };
        let map = factor.labels.iter().map(subscript).collect();
        Factor {
            id: self.program.view(factor.id, &self.shape(labels), map),
            labels: labels.to_vec(),
        }
    }

    fn shape(&self, labels: &[usize]) -> Shape {
        labels
            .iter()
            .map(|&label| self.network.extents[label])
            .collect()
    }
}

//! What plans, traces and reports of progress say of a step.

use std::sync::Arc;

use eingraph_ir::{DType, count, list};

use super::flow::Flow;
use super::shape::{Shape, size};
use crate::graph::printable;
use crate::place::Device;

/// What a step computes.
#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) name: Arc<str>,
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) work: Description,
    pub(crate) device: Device,
    pub(crate) flops: f64,
    pub(crate) cost: f64,
    /// The bytes that it sends to other workers.
    pub(crate) sent: usize,
    /// Whether the step writes over one of its operands.
    pub(crate) is_in_place: bool,
}

#[derive(Debug)]
pub(crate) enum Description {
    Fused(Vec<&'static str>),
    Product([(Arc<str>, Shape); 2]),
    Loop { pieces: f64, adds: bool },
    Control(Flow),
    Text(String),
}

impl Summary {
    /// Takes in the work of a region that now runs as the start of this one.
    pub(crate) fn absorb(&mut self, earlier: Self) {
        if let (Description::Fused(all), Description::Fused(first)) = (&mut self.work, earlier.work)
        {
            let later = std::mem::replace(all, first);
            all.extend(later);
        }
        self.cost += earlier.cost;
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The size of the step's output.
    pub(crate) fn bytes(&self) -> usize {
        size(&self.shape).saturating_mul(self.dtype.size())
    }

    /// A rough time on one thread, in nanoseconds.
    pub(crate) fn cost(&self) -> f64 {
        self.cost
    }

    pub(crate) fn work(&self) -> String {
        self.describe(&|_| None)
    }

    /// `row` gives the row that wrote an operand, if one did.
    pub(super) fn describe(&self, row: &dyn Fn(usize) -> Option<String>) -> String {
        match &self.work {
            Description::Fused(operations) => list(operations),
            Description::Product(operands) => {
                let [a, b] = [0, 1].map(|side| {
                    let (name, shape) = &operands[side];
                    let name = row(side).map_or_else(|| printable(name), |row| format!("#{row}"));
                    format!("{name}[{}]", list(shape))
                });
                format!("contract {a} with {b}")
            }
            Description::Text(text) => text.clone(),
            Description::Control(Flow::Count(steps)) => count(*steps, "step", "steps"),
            Description::Control(Flow::While) => "steps while its test holds".into(),
            Description::Control(Flow::Branch) => "branch".into(),
            Description::Loop { pieces, adds: true } => format!("sum of {pieces} slices"),
            Description::Loop {
                pieces,
                adds: false,
            } => format!("{pieces} tiles"),
        }
    }
}

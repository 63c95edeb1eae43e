//! Describes each kind of step, and estimates its cost.

use std::sync::Arc;

use crate::compile::exchange::Exchange;
use crate::compile::opaque::Opaque;
use crate::compile::term::{Program, Term};
use crate::compile::{cost, loops};
use crate::exec::flow::Flow;
use crate::exec::schedule::{Repeat, Schedule};
use crate::exec::summary::{Description, Summary};

impl Summary {
    pub(super) fn fused(term: &Term, operations: Vec<&'static str>, points: f64) -> Self {
        let costs = operations
            .iter()
            .map(|name| cost::fused(name, points, term.dtype));
        let cost = cost::stored(term.bytes()) + costs.sum::<f64>();
        Self::new(term, Description::Fused(operations), 0.0, cost)
    }

    /// One with several results is shown with the type of the first.
    pub(super) fn opaque(program: &Program, term: &Term, opaque: &Opaque) -> Self {
        let cost = program.opaque_cost(term, opaque) + cost::stored(term.bytes());
        let mut summary = Self::new(
            term,
            Description::Text(opaque.code.name().into()),
            0.0,
            cost,
        );
        if let Some(first) = opaque.results.first() {
            summary.dtype = first.dtype;
            summary.shape = first.shape.clone();
        }
        summary
    }

    pub(super) fn exchanged(program: &Program, term: &Term, exchange: &Exchange) -> Self {
        let mut summary = Self::new(
            term,
            Description::Text(exchange.describe()),
            0.0,
            exchange.nanoseconds,
        );
        if let (&[input], true) = (
            &term.inputs[..],
            exchange.receives.is_empty() && exchange.own.is_none(),
        ) {
            summary.shape.clone_from(&program[input].shape);
        }
        Self {
            sent: exchange.sent,
            ..summary
        }
    }

    pub(super) fn product(program: &Program, term: &Term) -> Self {
        let (flops, cost) = (
            program.flops(term),
            program.product_cost(term) + cost::stored(term.bytes()),
        );
        let operands = [0, 1].map(|side| {
            let name = &program[program.base(term.inputs[side])].name;
            (Arc::clone(name), program[term.inputs[side]].shape.clone())
        });
        Self::new(term, Description::Product(operands), flops, cost)
    }

    pub(super) fn repeated(term: &Term, repeat: &Repeat) -> Self {
        let times = loops::repeats(&repeat.axes);
        let pieces = repeat.pieces.len() as f64;
        let fraction = pieces / times.iter().sum::<f64>();
        let total = |each: fn(&Schedule) -> f64| {
            let bodies = repeat.bodies.iter().zip(&times);
            fraction * bodies.map(|(body, times)| each(body) * times).sum::<f64>()
        };
        let work = Description::Loop {
            pieces,
            adds: repeat.adds,
        };
        Self::new(term, work, total(Schedule::flops), total(Schedule::cost))
    }

    /// A branch counts as its costlier side, and a `while` has the flops and messages of one step.
    pub(super) fn controlled(first: &Term, flow: Flow, bodies: &[Schedule]) -> Self {
        let most = |each: fn(&Schedule) -> f64| bodies.iter().map(each).fold(0.0, f64::max);
        let steps = match flow {
            Flow::Count(count) => count,
            Flow::While | Flow::Branch => 1,
        };
        let sent = bodies.iter().map(Schedule::sent).max().unwrap_or(0);
        let flops = steps as f64 * most(Schedule::flops);
        let cost = flow.expected_runs() * most(Schedule::cost);
        Self {
            sent: sent.saturating_mul(steps),
            ..Self::new(first, Description::Control(flow), flops, cost)
        }
    }

    fn new(term: &Term, work: Description, flops: f64, cost: f64) -> Self {
        Self {
            name: Arc::clone(&term.name),
            dtype: term.dtype,
            shape: term.shape.clone(),
            work,
            device: term.site.device,
            flops,
            cost: cost::STEP + cost,
            sent: 0,
            is_in_place: false,
        }
    }
}

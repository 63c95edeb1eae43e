//! Finds how the results of a user's rule depend on its cotangents, as it is written.
//!
//! Forward mode transposes a rule at cotangents of zero, which is only sound if it is linear. One
//! that iterates until its residual is small takes no step there, and one that takes a step of
//! conjugate gradients divides 0 by 0.

use eingraph_ir::{Body, Derivative, Function, Node, NodeId, Op, Reducer, Trips, Type};
use foldhash::HashMap;

/// The highest degree of a result of `body` in its last `inputs` inputs.
pub(super) fn degree_in_last(body: &Body, inputs: usize) -> Degree {
    let mut given = vec![Degree::Constant; body.inputs() - inputs];
    given.resize(body.inputs(), Degree::Linear);
    highest(&Search::default().body(body, given))
}

/// How a value depends on the cotangents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Degree {
    Constant,
    Linear,
    /// Linear between bounds, which forward mode does not see.
    Clipped,
    Nonlinear,
}

fn highest(degrees: &[Degree]) -> Degree {
    degrees.iter().copied().max().unwrap_or(Degree::Constant)
}

/// For a body and the degrees of its inputs, those of its results.
#[derive(Default)]
struct Search(HashMap<(*const Body, Vec<Degree>), Vec<Degree>>);

impl Search {
    fn body(&mut self, body: &Body, inputs: Vec<Degree>) -> Vec<Degree> {
        let key = (std::ptr::from_ref(body), inputs);
        if let Some(known) = self.0.get(&key) {
            return known.clone();
        }
        let (mut degrees, mut results) = (key.1.clone(), HashMap::<_, Vec<_>>::default());
        for (_, node) in &body.nodes()[body.inputs()..] {
            let operands = Vec::from_iter(node.inputs.iter().map(|id| degrees[id.0]));
            let mut own = highest(&operands);
            match &node.op {
                _ if own == Degree::Constant => {}
                Op::Result { position, .. } => own = results[&node.inputs[0]][*position],
                Op::StopGradient => own = Degree::Constant,
                op if !op.has_value() => {
                    results.insert(NodeId(degrees.len()), self.results(op, operands));
                }
                _ => own = own.max(least_degree(node, &operands)),
            }
            degrees.push(own);
        }
        let results = Vec::from_iter(body.results().iter().map(|id| degrees[id.0]));
        self.0.insert(key, results.clone());
        results
    }

    fn results(&mut self, op: &Op, mut operands: Vec<Degree>) -> Vec<Degree> {
        match op {
            Op::Call(callee)
                if !matches!(
                    callee.derivative,
                    Derivative::Custom(_) | Derivative::Unknown
                ) =>
            {
                return self.body(&callee.body, operands);
            }
            Op::Branch { then, otherwise } if operands[0] == Degree::Constant => {
                let then = self.body(then, operands[1..].to_vec());
                let otherwise = self.body(otherwise, operands[1..].to_vec());
                return Vec::from_iter(then.into_iter().zip(otherwise).map(|(a, b)| a.max(b)));
            }
            Op::Loop { body, trips } => {
                while *trips != Trips::While || operands[0] == Degree::Constant {
                    let before = operands.clone();
                    let next = self.body(body, [&[Degree::Constant], &operands[..]].concat());
                    (operands.iter_mut().zip(&next)).for_each(|(own, &next)| *own = next.max(*own));
                    if operands == before {
                        return operands[..next.len()].to_vec();
                    }
                }
            }
            _ => {}
        }
        // A test that depends on the cotangents is not linear, and so spoils every result. A function
        // with a rule is transposed by that rule, however it is computed, as an iterative solver is.
        let degree = |ty: &Type| match ty.is_continuous() {
            true => highest(&operands),
            false => Degree::Nonlinear,
        };
        op.results().into_iter().flatten().map(degree).collect()
    }
}

/// The degree of a node with a value, if those of its `operands` that are not constant are linear.
fn least_degree(node: &Node, operands: &[Degree]) -> Degree {
    use Function::{Add, Complex, Conj, Div, Im, Maximum, Minimum, Mul, Neg, Re, Select, Sub};
    let varying = operands.iter().filter(|&&own| own != Degree::Constant);
    let is_alone = varying.count() == 1;
    let is_linear = match node.op {
        _ if !node.ty.is_continuous() => false,
        Op::Map(Maximum | Minimum) if is_alone => return Degree::Clipped,
        Op::Map(Mul) | Op::Contract { .. } => is_alone,
        Op::Map(Div) => operands[1] == Degree::Constant,
        Op::Map(Add | Sub | Neg | Conj | Re | Im | Complex | Select) => true,
        Op::Map(_) => false,
        Op::Reduce { reducer, .. } => reducer == Reducer::Sum,
        _ => true,
    };
    match is_linear {
        true => Degree::Linear,
        false => Degree::Nonlinear,
    }
}

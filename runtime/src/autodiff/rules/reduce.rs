//! The rules of reductions, and of a softmax as a whole.

use std::sync::Arc;

use eingraph_ir::{Extent, Function, Node, NodeId, Op, Reducer, Subscript};

use super::product;
use crate::autodiff::linear::{Linear, Scale, Step};
use crate::autodiff::tangent::Access;
use crate::autodiff::tape::{Built, Tape};

pub(super) fn reducer(
    tape: &Tape<'_>,
    reducer: Reducer,
    axes: &[usize],
    x: NodeId,
    out: NodeId,
) -> Built<Option<Linear>> {
    let (shape, x) = (tape.shape(x), tape.value(x));
    let kept = kept(&shape, axes);
    let sum = Step::Sum(shape.clone(), kept.clone());
    let linear = match reducer {
        Reducer::Any | Reducer::All | Reducer::ArgMax | Reducer::ArgMin => return Ok(None),
        Reducer::Sum => Linear::of(sum),
        Reducer::Prod => {
            Linear::of(Step::Scale(Scale::TimesPower(product::others(x, axes)?))).then(sum)
        }
        Reducer::Max | Reducer::Min => {
            let out = tape.value(tape.insert_axes(out, axes)?);
            let ties = x.with(Function::Eq, out).cast(x.dtype());
            let count = tape.value(tape.reduce_keeping(Reducer::Sum, ties.id, axes)?);
            let loses = match reducer {
                Reducer::Max => Function::Lt,
                _ => Function::Gt,
            };
            // A NaN result has no losers and no ties, so all its slopes are NaN.
            (Linear::default().unless_lost(x.with(loses, out), axes) * ties).then(sum) / count
        }
    };
    let subscript = |axis: usize| match axes.binary_search(&axis) {
        Ok(_) => Subscript::fixed(Extent::ZERO),
        Err(before) => Subscript::axis(axis - before),
    };
    let subscripts = (0..shape.len()).map(subscript).collect();
    let drops = Access::view(kept, tape.shape(out), subscripts);
    Ok(Some(linear.then(Step::Read(Arc::new(drops)))))
}

/// `shape` with extent 1 along `axes`.
fn kept(shape: &[Extent], axes: &[usize]) -> Vec<Extent> {
    let mut kept = shape.to_vec();
    axes.iter().for_each(|&axis| kept[axis] = Extent::ONE);
    kept
}

/// The nodes of `exp(x) / sum(exp(x))`, where a constant may be added to the sum. Unlike the rules
/// of these parts, that of the whole needs no residual but the result.
pub struct Softmax {
    pub x: NodeId,
    pub exp: NodeId,
    /// From the divisor back to the sum.
    pub divisor: Vec<NodeId>,
    out: NodeId,
    axes: Vec<usize>,
}

impl Softmax {
    /// The one whose result is `out`, which is `node`.
    pub fn find(tape: &Tape<'_>, out: NodeId, node: &Node) -> Option<Self> {
        let (Op::Map(Function::Div), &[exp, mut last]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let (weights, mut divisor) = (tape.node(exp), vec![last]);
        let mut restored = tape.node(last);
        if restored.op == Op::Map(Function::Add)
            && tape.node(restored.inputs[1]).op == Op::StopGradient
        {
            last = restored.inputs[0];
            divisor.push(last);
            restored = tape.node(last);
        }
        let sum = *restored.inputs.first()?;
        divisor.push(sum);
        let sum = tape.node(sum);
        let Op::Reduce {
            reducer: Reducer::Sum,
            axes,
        } = &sum.op
        else {
            return None;
        };
        let shape = &weights.ty.shape;
        if weights.op != Op::Map(Function::Exp) || sum.inputs != [exp] || node.ty.shape != *shape {
            return None;
        }
        let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let restores = Op::View {
            shape: kept(shape, axes),
            subscripts: others.map(Subscript::axis).collect(),
        };
        (restored.op == restores && tape.shape(divisor[0]) == restored.ty.shape).then(|| Self {
            x: weights.inputs[0],
            exp,
            divisor,
            out,
            axes: axes.clone(),
        })
    }

    /// The result's tangent from that of `x`.
    pub fn linearize(&self, tape: &Tape<'_>) -> Linear {
        let (out, shape) = (tape.value(self.out), tape.shape(self.out));
        let kept = kept(&shape, &self.axes);
        let total = -Linear::of(Step::Sum(shape.clone(), kept.clone()));
        let shared = total.then(Step::Broadcast(kept, shape)) * out;
        (Linear::default() * out).then(Step::Add(vec![Linear::default(), shared]))
    }
}

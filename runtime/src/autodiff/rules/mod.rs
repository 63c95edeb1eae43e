//! The forward rule of each primitive: its result's tangent as a linear map of each operand's.
//!
//! That is all there is to differentiating a primitive, in both modes. A rule writes the residuals
//! that its map needs, and never sees a tangent or a mask.

mod elementwise;
mod product;
mod reduce;
mod routine;
mod scatter;
mod tree;

use std::sync::Arc;

use eingraph_ir::{DType, Extent, Function, Node, NodeId, Op, Subscript, Type};

use super::linear::{Contraction, Factor, Linear, Step};
use super::tangent::Access;
use super::tape::{Built, Tape};
pub(super) use reduce::Softmax;
pub(super) use tree::pairwise;

/// Whether a node's tangent depends on that of an operand, which has the type `ty`.
pub(super) fn flows(node: &Node, operand: usize, ty: &Type) -> bool {
    let blocks = match node.op {
        Op::StopGradient | Op::Variable(_) => true,
        Op::Map(Function::Floor | Function::Round | Function::FloorDivide) => true,
        Op::Map(Function::Sign) => !ty.elem.known().is_some_and(DType::is_complex),
        Op::Map(Function::CopySign | Function::NextAfter) => operand == 1,
        Op::Map(Function::Polygamma) => operand == 0,
        Op::Assign => operand == 0,
        Op::Result { .. } => return node.ty.is_continuous(),
        _ => false,
    };
    !blocks && (node.ty.is_continuous() || node.op.results().is_some()) && ty.is_continuous()
}

/// The rules of one node, whose id is `out`.
pub(super) struct Rules<'a> {
    tape: &'a Tape<'a>,
    out: NodeId,
    node: &'a Node,
    /// Where each operand of a concatenation starts.
    starts: Vec<Extent>,
}

impl<'a> Rules<'a> {
    pub(super) fn new(tape: &'a Tape<'a>, out: NodeId, node: &'a Node) -> Self {
        let mut starts = Vec::new();
        if let Op::Concat { axis } = node.op {
            let mut end = Extent::ZERO;
            for &x in &node.inputs {
                starts.push(end.clone());
                end = end + tape.shape(x).swap_remove(axis);
            }
        }
        Self {
            tape,
            out,
            node,
            starts,
        }
    }

    /// The map for an operand that a tangent [`flows`] from, or `None` if it is zero.
    pub(super) fn linearize(&self, operand: usize) -> Built<Option<Linear>> {
        let Self {
            tape, out, node, ..
        } = *self;
        let (x, result) = (node.inputs[operand], node.ty.shape.clone());
        let shape = tape.shape(x);
        let step = match &node.op {
            Op::Input(_)
            | Op::Constant { .. }
            | Op::Literal { .. }
            | Op::Size { .. }
            | Op::Iota { .. }
            | Op::Uniform { .. }
            | Op::StopGradient
            | Op::Variable(_)
            | Op::IsSet
            | Op::Group => return Ok(None),
            Op::Call(_)
            | Op::Loop { .. }
            | Op::Branch { .. }
            | Op::Extern(_)
            | Op::Result { .. } => {
                unreachable!("these are differentiated through their bodies")
            }
            Op::Ensure(_) | Op::Read | Op::Assign => return Ok(Some(Linear::default())),
            Op::Map(function) => {
                return Ok(elementwise::function(tape, *function, out, node, operand));
            }
            Op::Cast(_) => Step::Cast(tape.dtype(x), tape.dtype(out)),
            Op::Reduce { reducer, axes } => return reduce::reducer(tape, *reducer, axes, x, out),
            &Op::Routine { routine, .. } => {
                return routine::linearize(tape, routine, out, node, operand);
            }
            Op::Contract {
                operands, output, ..
            } => return Ok(Some(self.contraction(operands, output, operand))),
            Op::View { subscripts, .. } => Step::Read(Arc::new(Access {
                conditions: node.conditions.clone(),
                ..Access::view(shape, result, subscripts.clone())
            })),
            Op::Gather(at) => {
                Step::Read(Arc::new(Access::new(shape, at.clone(), &node.inputs[1..])))
            }
            Op::Scatter { positions, combine } => {
                let access = Access::new(result, positions.clone(), &node.inputs[2..]);
                return scatter::scatter(tape, node, access, *combine, operand).map(Some);
            }
            Op::Reshape(_) => Step::Reshape(shape, result),
            Op::Concat { axis } => {
                let mut subscripts: Vec<_> = (0..shape.len()).map(Subscript::axis).collect();
                subscripts[*axis].offset = self.starts[operand].clone();
                Step::Write(Arc::new(Access::view(result, shape, subscripts)))
            }
        };
        Ok(Some(Linear::of(step)))
    }

    /// The contraction with the tangent in the operand's place. A repeated label makes that a view
    /// of its diagonal.
    fn contraction(&self, labels: &[Vec<usize>], output: &[usize], operand: usize) -> Linear {
        let mut others = tree::factors(self.node, labels);
        let Factor { id, labels: own } = others.remove(operand);
        let (labels, extents) = (tree::distinct(&own), self.tape.shape(id));
        let axis =
            |among: &[usize], label| among.iter().take_while(|&other| other != label).count();
        let shape: Vec<_> = labels
            .iter()
            .map(|l| extents[axis(&own, l)].clone())
            .collect();
        let mut linear = Linear::default();
        if labels.len() < own.len() {
            let subscripts = own.iter().map(|l| Subscript::axis(axis(&labels, l)));
            let diagonal = Access::view(extents, shape.clone(), subscripts.collect());
            linear = linear.then(Step::Read(Arc::new(diagonal)));
        }
        linear.then(Step::Contract(Box::new(Contraction {
            operand: id,
            labels,
            shape,
            others,
            output: output.to_vec(),
            output_shape: self.node.ty.shape.clone(),
        })))
    }
}

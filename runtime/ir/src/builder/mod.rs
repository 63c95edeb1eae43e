//! Lowering what users write to checked primitives.
//!
//! The macro and the run-time graph each keep nodes their own way, behind [`Nodes`], and share
//! everything here. An error's operand position counts the operands of the method that was called.

mod composite;
mod contract;
mod indexing;
mod layout;
mod random;
mod reduce;
mod scatter_step;

pub use reduce::{Along, Reduction};
pub use scatter_step::scatter_step;

use std::sync::Arc;

use crate::condition::Conditions;
use crate::element::{DType, Elem};
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::function::Function;
use crate::op::{Node, NodeId, Op};
use crate::types::Type;
use crate::values::{Number, Values};

/// A store of nodes.
pub trait Nodes {
    /// The node's type, and what messages call it.
    fn operand(&self, id: NodeId) -> Operand<'_>;

    fn push(&mut self, node: Node) -> NodeId;

    /// Whether literals stay as they are written, and are not yet rounded to their element type.
    fn keeps_literals(&self) -> bool {
        false
    }
}

/// The nodes of a [`Body`](crate::Body) that is written from nothing. Each is named for its op.
#[derive(Debug, Default)]
pub struct BodyNodes(pub Vec<(Arc<str>, Node)>);

impl Nodes for BodyNodes {
    fn operand(&self, id: NodeId) -> Operand<'_> {
        let (name, node) = &self.0[id.0];
        Operand { name, ty: &node.ty }
    }

    fn push(&mut self, node: Node) -> NodeId {
        let id = self.0.len();
        self.0
            .push((format!("{}_{id}", node.op.name()).into(), node));
        NodeId(id)
    }
}

/// Adds checked nodes to a store. A method that fails may leave unused nodes behind, and one with
/// nothing to do may return its operand.
pub struct Builder<'a> {
    nodes: &'a mut dyn Nodes,
    /// These go to the next node that is added.
    pub conditions: Conditions,
}

impl std::fmt::Debug for Builder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder")
            .field("conditions", &self.conditions)
            .finish_non_exhaustive()
    }
}

type Built = Result<NodeId, RuleError>;

impl<'a> Builder<'a> {
    pub fn new(nodes: &'a mut dyn Nodes) -> Self {
        Self {
            nodes,
            conditions: Conditions::default(),
        }
    }

    pub fn operand(&self, id: NodeId) -> Operand<'_> {
        self.nodes.operand(id)
    }

    pub fn ty(&self, id: NodeId) -> &Type {
        self.operand(id).ty
    }

    /// The operands `ids`, with the conditions to check them under.
    pub fn inspect(&mut self, ids: &[NodeId]) -> (Vec<Operand<'_>>, &mut Conditions) {
        (
            ids.iter().map(|&id| self.nodes.operand(id)).collect(),
            &mut self.conditions,
        )
    }

    /// Checks and adds one primitive.
    pub fn apply(&mut self, op: Op, inputs: &[NodeId]) -> Built {
        let (operands, conditions) = self.inspect(inputs);
        let ty = op.infer(&operands, conditions)?;
        let op = match op {
            Op::Literal {
                elem: Elem::Known(dtype),
                shape,
                numbers,
            } if !self.nodes.keeps_literals() => Op::Constant {
                shape,
                values: Values::from_numbers(dtype, &numbers),
            },
            other => other,
        };
        let conditions = self.conditions.take();
        Ok(self.nodes.push(Node {
            op,
            inputs: inputs.to_vec(),
            ty,
            conditions,
        }))
    }

    /// Checks and adds a primitive that has [results](Op::results), and gives a node for each.
    pub fn apply_all(&mut self, op: Op, inputs: &[NodeId]) -> Result<Vec<NodeId>, RuleError> {
        let node = self.apply(op.clone(), inputs)?;
        let results = op.results().expect("the op has results").enumerate();
        let result = |(position, ty): (usize, &Type)| {
            let ty = ty.clone();
            self.apply(Op::Result { position, ty }, &[node])
        };
        results.map(result).collect()
    }

    pub fn scalar(&mut self, number: Number, elem: Elem) -> Built {
        self.apply(
            Op::Literal {
                elem,
                shape: Vec::new(),
                numbers: [number].into(),
            },
            &[],
        )
    }

    /// A tensor with 0 or 1 (`false` or `true`) everywhere.
    pub fn fill(&mut self, one: bool, ty: &Type) -> Built {
        let scalar = if ty.elem.always(|dtype| Number::Int(0).fits(dtype)) {
            self.scalar(Number::Int(one.into()), ty.elem.clone())?
        } else {
            let truth = self.scalar(Number::Bool(one), DType::Bool.into())?;
            self.cast(truth, ty.elem.clone())?
        };
        self.broadcast_to(scalar, &ty.shape)
    }

    /// The identity matrix.
    pub fn eye(&mut self, extent: Extent, elem: Elem) -> Built {
        let columns = self.apply(
            Op::Iota {
                elem: DType::I64.into(),
                extent,
            },
            &[],
        )?;
        let rows = self.insert_axes(columns, &[1])?;
        let diagonal = self.map(Function::Eq, &[rows, columns])?;
        self.cast(diagonal, elem)
    }

    pub fn map(&mut self, function: Function, operands: &[NodeId]) -> Built {
        self.apply(Op::Map(function), operands)
    }

    pub fn cast(&mut self, x: NodeId, to: Elem) -> Built {
        if self.ty(x).elem == to {
            return Ok(x);
        }
        self.apply(Op::Cast(to), &[x])
    }
}

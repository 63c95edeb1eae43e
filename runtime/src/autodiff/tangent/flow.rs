//! What flows along an edge of the graph, in either mode.

use std::sync::Arc;

use eingraph_ir::{Extent, Function, NodeId, Op, Type};

use super::access::Access;
use super::mask::{Literal, Mask};
use crate::autodiff::form::Obstacle;
use crate::autodiff::tape::{Built, Tape};

#[derive(Clone)]
pub enum Flow {
    /// A zero that is known without a run.
    Zero,
    Whole(Tangent),
    At(Scattered),
    /// It would have to pass through a function that has no derivative.
    Blocked(Obstacle),
}

/// A tangent or a cotangent.
#[derive(Clone)]
pub struct Tangent {
    /// It need only broadcast to the shape, so the cotangent of a sum's operand is no larger than
    /// the sum. It may hold anything, NaN too, where a literal that is pending fails. So a chain of
    /// slopes takes one select, at its end.
    pub value: NodeId,
    pub shape: Vec<Extent>,
    pub mask: Mask,
}

/// The sum of `values` at some positions, and zeros elsewhere.
#[derive(Clone)]
pub struct Scattered {
    pub access: Arc<Access>,
    pub values: Tangent,
}

impl Tangent {
    /// One in which every element counts.
    pub fn full(value: NodeId, shape: Vec<Extent>) -> Self {
        let mask = Mask::default();
        Self { value, shape, mask }
    }

    /// A user's tensor. If that is a choice between something and 0, only the something counts.
    pub fn seed(tape: &Tape<'_>, value: NodeId) -> Self {
        let (mut seed, mut node) = (Self::full(value, tape.shape(value)), tape.node(value));
        while let Op::Ensure(_) = node.op {
            node = tape.node(node.inputs[0]);
        }
        let is_zero = |&side: &usize| tape.value(node.inputs[side]).constant() == Some(0.0);
        if node.op == Op::Map(Function::Select)
            && let Some(side) = (1..3).find(is_zero)
        {
            let (test, rank) = (node.inputs[0], seed.shape.len());
            seed.mask.0.push(Literal::new(tape, test, side == 2, rank));
        }
        seed
    }

    /// Writes the zeros of the pending literals that `matter`.
    pub fn settle(&mut self, tape: &Tape<'_>, matter: &dyn Fn(&Literal) -> bool) -> Built<()> {
        let due = self.mask.filter(&|own| own.is_pending && matter(own));
        self.value = due.select(tape, &self.shape, self.value)?;
        for literal in self.mask.0.iter_mut().filter(|literal| due.has(literal)) {
            literal.is_pending = false;
        }
        Ok(())
    }

    /// The same with all its zeros written.
    pub fn settled(mut self, tape: &Tape<'_>) -> Built<Self> {
        self.settle(tape, &|_| true).map(|()| self)
    }
}

impl Flow {
    /// A node with every element of `ty`. This is no scatter.
    pub fn whole(&self, tape: &Tape<'_>, ty: &Type) -> Built {
        match self {
            Self::Zero => tape.fill(false, ty),
            Self::Whole(tangent) => {
                let value = tangent.clone().settled(tape)?.value;
                tape.broadcast(tape.respelt(value, &ty.shape)?, &ty.shape)
            }
            Self::At(_) => unreachable!("a sum has made a whole tensor of it"),
            Self::Blocked(obstacle) => Err(obstacle.error()),
        }
    }
}

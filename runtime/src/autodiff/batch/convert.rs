//! The ways from one layout to another.

use eingraph_ir::{DType, Extent, Function, NodeId, Op, Subscript, Type};

use super::pass::Pass;
use super::value::{Diagonals, Layout, Value};
use crate::autodiff::tape::Built;

impl Pass<'_> {
    /// `x` with leading 1s that bring its own axes to `rank`, if the batch's come before them.
    pub(super) fn aligned(&self, x: &Value, rank: usize) -> Built<Value> {
        let Some(diagonals) = x.layout.diagonals() else {
            return Ok(x.clone());
        };
        let first = self.batch.rank();
        let added = first + rank - self.tape.shape(x.id).len();
        let positions = Vec::from_iter(first..first + added);
        let id = self.tape.insert_axes(x.id, &positions)?;
        let shifted = diagonals.iter().map(|axis| axis.map(|axis| axis + added));
        Ok(Value::batched(id, shifted.collect()))
    }

    /// What `x` is on the `wanted` diagonals, with the zeros of its others written out. It stays as
    /// it is if it is not batched.
    pub(super) fn on_diagonals(&self, x: &Value, wanted: &[Option<usize>]) -> Built {
        let Some(own) = x.layout.diagonals() else {
            return Ok(x.id);
        };
        let mut id = x.id;
        for along in (0..own.len()).filter(|&along| own[along] != wanted[along]) {
            if let Some(axis) = own[along] {
                id = self.spread(id, along, own.len() + axis)?;
            }
            if let Some(axis) = wanted[along] {
                id = self.take_diagonal(id, along, own.len() + axis)?;
            }
        }
        Ok(id)
    }

    /// `x` with only the diagonals for which `keeps` holds, given the axis of the batch.
    pub(super) fn keeping(&self, x: &Value, keeps: &dyn Fn(usize) -> bool) -> Built<Value> {
        let Some(own) = x.layout.diagonals() else {
            return Ok(x.clone());
        };
        let kept = (0..own.len()).map(|along| own[along].filter(|_| keeps(along)));
        let kept: Diagonals = kept.collect();
        Ok(Value::batched(self.on_diagonals(x, &kept)?, kept))
    }

    /// `x` in a `layout` that can hold it.
    pub(super) fn converted(&self, x: &Value, layout: &Layout) -> Built {
        match (x.layout.diagonals(), layout.diagonals()) {
            (_, None) => Ok(x.id),
            (Some(_), Some(wanted)) => self.on_diagonals(x, wanted),
            (None, Some(_)) => {
                let stored = self.batch.stored(&self.tape.ty(x.id), layout);
                self.tape.broadcast(x.id, &stored.shape)
            }
        }
    }

    /// Gives the batch's axis `along` its extent, with zeros where it differs from the stored `axis`.
    fn spread(&self, x: NodeId, along: usize, axis: usize) -> Built {
        let Type { elem, shape } = self.tape.ty(x);
        self.tape.build(|builder| {
            let mut positions = |extent: &Extent, axis: usize| {
                let (elem, extent) = (DType::I64.into(), extent.clone());
                let all = builder.apply(Op::Iota { elem, extent }, &[])?;
                builder.insert_axes(all, &Vec::from_iter(1..shape.len() - axis))
            };
            let both = [
                positions(&self.batch.extents[along], along)?,
                positions(&shape[axis], axis)?,
            ];
            let is_diagonal = builder.map(Function::Eq, &both)?;
            let zero = builder.fill(false, &Type::new(elem, Vec::new()))?;
            builder.map(Function::Select, &[is_diagonal, x, zero])
        })
    }

    /// The elements whose position along the batch's axis is that along the stored `axis`, which
    /// may be one that stretches.
    fn take_diagonal(&self, x: NodeId, along: usize, axis: usize) -> Built {
        self.merge_axes(x, axis, along, self.batch.extents[along].clone())
    }

    /// `x` read at one position along the stored axes `kept` and `other`. That runs along `kept`,
    /// and `other` is left with extent 1.
    pub(super) fn merge_axes(&self, x: NodeId, kept: usize, other: usize, extent: Extent) -> Built {
        let mut shape = self.tape.shape(x);
        let mut subscripts: Vec<Subscript> = (0..shape.len()).map(Subscript::axis).collect();
        for axis in [kept, other] {
            subscripts[axis] = match shape[axis].is_one() {
                true => Subscript::fixed(Extent::ZERO),
                false => Subscript::axis(kept),
            };
        }
        (shape[kept], shape[other]) = (extent, Extent::ONE);
        (self.tape).build(|builder| builder.view(x, shape, subscripts))
    }
}

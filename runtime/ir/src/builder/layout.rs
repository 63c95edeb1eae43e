//! Lowering transposes, broadcasts, reshapes and concatenation.

use super::{Builder, Built, NodeId};
use crate::checks::{resolve_axes, resolve_axis};
use crate::error::RuleError;
use crate::extent::Extent;
use crate::op::{Op, Subscript};
use crate::sort::sort_by_key;
use crate::text::{count, list};

impl Builder<'_> {
    /// `x[subscripts]` over indices with extents `shape`.
    pub fn view(&mut self, x: NodeId, shape: Vec<Extent>, subscripts: Vec<Subscript>) -> Built {
        let in_order = subscripts
            .iter()
            .map(Subscript::as_axis)
            .eq((0..shape.len()).map(Some));
        if in_order && shape == self.ty(x).shape {
            return Ok(x);
        }
        self.apply(Op::View { shape, subscripts }, &[x])
    }

    /// NumPy's `transpose`: result axis `n` is axis `order[n]`. Without an order, axes reverse.
    pub fn transpose(&mut self, x: NodeId, order: Option<&[isize]>) -> Built {
        let operand = self.operand(x);
        let rank = operand.ty.rank();
        let order = match order {
            None => (0..rank).rev().collect(),
            Some(order) if order.len() == rank => resolve_axes(order, operand)?,
            Some(order) => {
                let message = format!(
                    "{operand} has {} but the order [{}] lists {}",
                    count(rank, "axis", "axes"),
                    list(order),
                    order.len()
                );
                return Err(RuleError::new(message).note(operand.typed()).at(0));
            }
        };
        let shape = order
            .iter()
            .map(|&axis| operand.ty.shape[axis].clone())
            .collect();
        let mut positions: Vec<usize> = (0..rank).collect();
        sort_by_key(&mut positions, |&position| order[position]);
        self.view(
            x,
            shape,
            positions.into_iter().map(Subscript::axis).collect(),
        )
    }

    /// Adds axes of extent 1 at the given increasing positions of the result.
    pub fn insert_axes(&mut self, x: NodeId, positions: &[usize]) -> Built {
        let mut shape = self.ty(x).shape.clone();
        for &position in positions {
            shape.insert(position, Extent::ONE);
        }
        let old = (0..shape.len()).filter(|axis| !positions.contains(axis));
        let subscripts = old.map(Subscript::axis).collect();
        self.view(x, shape, subscripts)
    }

    /// Drops the given axes, whose extent is 1.
    pub fn remove_axes(&mut self, x: NodeId, axes: &[usize]) -> Built {
        let (mut shape, mut subscripts) = (Vec::new(), Vec::new());
        for (axis, extent) in self.ty(x).shape.iter().enumerate() {
            if axes.contains(&axis) {
                subscripts.push(Subscript::fixed(Extent::ZERO));
            } else {
                subscripts.push(Subscript::axis(shape.len()));
                shape.push(extent.clone());
            }
        }
        self.view(x, shape, subscripts)
    }

    /// NumPy's `broadcast_to`.
    pub fn broadcast_to(&mut self, x: NodeId, shape: &[Extent]) -> Built {
        let (operands, conditions) = self.inspect(&[x]);
        let operand = operands[0];
        let mistake = || {
            RuleError::new(format!(
                "cannot broadcast {operand} from [{}] to [{}]",
                list(&operand.ty.shape),
                list(shape)
            ))
            .at(0)
        };
        let added = shape
            .len()
            .checked_sub(operand.ty.rank())
            .ok_or_else(mistake)?;
        let mut subscripts = Vec::new();
        for (axis, extent) in (added..).zip(&operand.ty.shape) {
            if extent.is_one() && !shape[axis].is_one() {
                subscripts.push(Subscript::fixed(Extent::ZERO));
            } else {
                conditions.equal(extent, &shape[axis], mistake)?;
                subscripts.push(Subscript::axis(axis));
            }
        }
        self.view(x, shape.to_vec(), subscripts)
    }

    /// NumPy's `reshape`. One extent may be a literal -1, and is then whatever is left.
    pub fn reshape(&mut self, x: NodeId, mut shape: Vec<Extent>) -> Built {
        let operand = self.operand(x);
        let is_open = |extent: &Extent| extent.known() == Some(-1);
        if let Some(open) = shape.iter().position(is_open) {
            let others = Extent::product(shape.iter().filter(|extent| !is_open(extent)));
            if shape[open + 1..].iter().any(is_open) || others == Extent::ZERO {
                let message = format!(
                    "[{}] does not determine the extent written as -1",
                    list(&shape)
                );
                return Err(RuleError::new(message).note(operand.typed()));
            }
            shape[open] = Extent::product(&operand.ty.shape) / others;
        }
        if shape == operand.ty.shape {
            return Ok(x);
        }
        self.apply(Op::Reshape(shape), &[x])
    }

    /// Joins the operands along an axis, which counts from the end if it is negative.
    pub fn concat(&mut self, operands: &[NodeId], axis: isize) -> Built {
        let first = operands
            .first()
            .ok_or_else(|| RuleError::new("`concat` needs at least one operand"))?;
        let axis = resolve_axis(axis, self.operand(*first))?;
        self.apply(Op::Concat { axis }, operands)
    }
}

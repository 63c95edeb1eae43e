//! Lowering `take`, slices, windows and padding to views, gathers and scatters.

use super::{Builder, Built, NodeId};
use crate::error::RuleError;
use crate::extent::Extent;
use crate::op::{Combine, Op, Positions, Subscript};
use crate::text::count;
use crate::types::Type;

impl Builder<'_> {
    /// `x` at the positions, with one tensor for each indexed axis. With none this is a view.
    pub fn gather(&mut self, x: NodeId, positions: Positions, indices: &[NodeId]) -> Built {
        if positions.indexed.is_empty() && indices.is_empty() {
            return self.view(x, positions.shape, positions.subscripts);
        }
        self.apply(Op::Gather(positions), &[&[x], indices].concat())
    }

    /// `x` with `update` combined into it at the positions.
    pub fn scatter(
        &mut self,
        x: NodeId,
        positions: Positions,
        indices: &[NodeId],
        mut update: NodeId,
        mut combine: Combine,
    ) -> Built {
        // Where no position repeats, these are elementwise: every device has that, and it fuses.
        if let Some(function) = combine.function().filter(|_| combine != Combine::Add) {
            let (operands, conditions) = self.inspect(&[&[x, update], indices].concat());
            let whole = Op::Scatter {
                positions: positions.clone(),
                combine,
            };
            whole.infer(&operands, conditions)?;
            let shapes = Vec::from_iter(operands[2..].iter().map(|index| index.ty.shape.clone()));
            if !positions.may_repeat(&shapes) {
                let old = self.gather(x, positions.clone(), indices)?;
                update = self.map(function, &[old, update])?;
                combine = Combine::Replace;
            }
        }
        self.apply(
            Op::Scatter { positions, combine },
            &[&[x, update], indices].concat(),
        )
    }

    /// The positions that NumPy's `take` reads along `axis` of `x`, and their index tensor.
    pub fn taken(
        &mut self,
        x: NodeId,
        index: NodeId,
        axis: usize,
    ) -> Result<(Positions, NodeId), RuleError> {
        let own = self.ty(index).shape.clone();
        let later: Vec<usize> = (own.len()..).take(self.ty(x).rank() - axis - 1).collect();
        let mut positions = self.replacing(x, axis, own, Subscript::fixed(Extent::ZERO));
        positions.indexed.push(axis);
        Ok((positions, self.insert_axes(index, &later)?))
    }

    /// `length` positions along `axis`, from `start` and `step` apart.
    pub fn slice(
        &mut self,
        x: NodeId,
        axis: usize,
        start: Extent,
        length: Extent,
        step: Extent,
    ) -> Built {
        let subscript = Subscript {
            offset: start,
            steps: vec![(axis, step)],
        };
        self.gather(x, self.replacing(x, axis, vec![length], subscript), &[])
    }

    /// Replaces `axis` by two: every window of `size` that fits, `stride` apart, and the
    /// positions in it.
    pub fn windows(&mut self, x: NodeId, axis: usize, size: Extent, stride: Extent) -> Built {
        let (operands, conditions) = self.inspect(&[x]);
        let (operand, extent) = (operands[0], operands[0].ty.shape[axis].clone());
        conditions.at_most(&Extent::ONE, &stride, || {
            RuleError::new(format!("windows must be at least 1 apart, not {stride}"))
        })?;
        conditions.at_most(&size, &extent, || {
            let message = format!("a window of {size} does not fit axis {axis} of {operand}, which has extent {extent}");
            RuleError::new(message).at_axis(0, axis)
        })?;
        let windows = (&extent - &size) / stride.clone() + Extent::ONE;
        let subscript = Subscript {
            offset: Extent::ZERO,
            steps: vec![(axis, stride), (axis + 1, Extent::ONE)],
        };
        self.gather(
            x,
            self.replacing(x, axis, vec![windows, size], subscript),
            &[],
        )
    }

    /// NumPy's `pad`: `widths` gives the elements to put before and after each axis. They are the
    /// scalar `value`, or else 0 or `false`.
    pub fn pad(&mut self, x: NodeId, widths: &[(Extent, Extent)], value: Option<NodeId>) -> Built {
        let ids: Vec<NodeId> = [x].into_iter().chain(value).collect();
        let (operands, conditions) = self.inspect(&ids);
        let (operand, ty) = (operands[0], operands[0].ty.clone());
        if widths.len() != ty.rank() {
            let (axes, given) = (
                count(ty.rank(), "axis", "axes"),
                count(widths.len(), "pair", "pairs"),
            );
            let message = format!("{operand} has {axes}, but `pad` is given {given} of widths");
            return Err(RuleError::new(message).note(operand.typed()).at(0));
        }
        if let Some(value) = operands
            .get(1)
            .filter(|value| value.ty.rank() > 0 || value.ty.elem != ty.elem)
        {
            let message = format!(
                "{operand} must be padded with {}[], but {}",
                ty.elem,
                value.typed()
            );
            return Err(RuleError::new(message).at(1));
        }
        let (mut shape, mut subscripts) = (Vec::new(), Vec::new());
        for (axis, ((before, after), extent)) in widths.iter().zip(&ty.shape).enumerate() {
            for width in [before, after] {
                conditions.at_most(&Extent::ZERO, width, || {
                    RuleError::new(format!(
                        "axis {axis} of {operand} cannot be padded by the negative width {width}"
                    ))
                })?;
            }
            shape.push(&(before + extent) + after);
            subscripts.push(Subscript {
                offset: before.clone(),
                ..Subscript::axis(axis)
            });
        }
        let border = match value {
            Some(value) => self.broadcast_to(value, &shape)?,
            None => self.fill(false, &Type::new(ty.elem, shape))?,
        };
        let positions = Positions {
            shape: ty.shape,
            subscripts,
            indexed: Vec::new(),
        };
        self.scatter(border, positions, &[], x, Combine::Replace)
    }

    /// The positions of `x` with `axis` read at `subscript`, and `extents` in its place.
    fn replacing(
        &self,
        x: NodeId,
        axis: usize,
        extents: Vec<Extent>,
        subscript: Subscript,
    ) -> Positions {
        let (whole, later) = (&self.ty(x).shape, axis + extents.len());
        let shape = [&whole[..axis], &extents, &whole[axis + 1..]].concat();
        let (before, after) = (
            (0..axis).map(Subscript::axis),
            (later..shape.len()).map(Subscript::axis),
        );
        Positions {
            subscripts: before.chain([subscript]).chain(after).collect(),
            shape,
            indexed: Vec::new(),
        }
    }
}

//! `...` in the types of a function of any rank.
//!
//! The body is checked once, with `...` as one axis. So whatever would count into it is refused here:
//! that would mean another thing at each rank.

use std::ops::Range;

use eingraph_ir::table::Step;
use eingraph_ir::{Extent, NodeId, Type};

use super::Checker;
use super::index::REST;
use super::value::Value;
use crate::ast::{Expr, ExprKind, Item, ItemKind, TypeKind};
use crate::errors::{Place, Result, all};

const IN_INDEX_NOTATION: &str = "write it in index notation, where `x[..., i]` names the last axis";

/// Whether `item` is a `fn` with a `...` in the type of a parameter.
pub(super) fn has_any_rank(item: &Item) -> bool {
    let types = item.parameters().into_iter().flat_map(|x| &x.ty);
    let mut extents = types
        .flat_map(|ty| ty.parts())
        .flat_map(|ty| match &ty.kind {
            TypeKind::Tensor(_, extents) => &extents[..],
            _ => &[],
        });
    matches!(item.kind, ItemKind::Fn { .. }) && extents.any(|x| matches!(x.kind, ExprKind::Rest))
}

impl Checker<'_, '_> {
    /// The entries of a shape, of which `other` gives each that is not `...`.
    pub(super) fn with_rest(
        &mut self,
        entries: &[Expr],
        other: fn(&mut Self, &Expr) -> Result<Extent>,
    ) -> Result<Vec<Extent>> {
        let mut has_rest = false;
        all(entries.iter().map(|entry| {
            if !matches!(entry.kind, ExprKind::Rest) {
                return other(self, entry);
            }
            let message = match (self.dimension(REST), &self.item.kind) {
                _ if std::mem::replace(&mut has_rest, true) => "`...` may occur once in a shape",
                (Some(rest), _) => return Ok(rest),
                (None, ItemKind::Fn { .. }) => {
                    "no parameter has a `...`, so nothing gives the axes that it stands for"
                }
                (None, _) => {
                    "only a `fn` can be of any rank\nhelp: name each axis, as in `f32[B, T, D]`"
                }
            };
            self.errors.fail(entry.place, message)
        }))
    }

    /// Refuses a new row that takes a `...` apart.
    pub(super) fn require_whole_rest(
        &mut self,
        id: NodeId,
        operands: &[&Value],
        place: Place,
    ) -> Result<()> {
        let row = &self.store.rows[id.0];
        let types = Vec::from_iter(row.inputs.iter().map(|&x| self.store.ty(x)));
        let (Step::Apply(op), ty) = (&row.step, self.store.ty(id)) else {
            return Ok(());
        };
        let has_rest = ty.has_rest() || types.iter().any(|ty| ty.has_rest());
        if !has_rest || op.keeps_rest_whole(&types, ty) {
            return Ok(());
        }
        let mut guilty = operands.iter().filter(|x| self.ty(x).has_rest());
        let typed = guilty.next().map_or(String::new(), |x| {
            format!("\n`{}` is {}", x.label, self.ty(x))
        });
        let message = format!(
            "this takes `...` for one axis, but it may stand for any number{typed}\n\
             help: merge those axes first, as `reshape(x, [-1, D])` does"
        );
        self.errors.fail(place, message)
    }

    /// Refuses `what`, which counts these `axes` of `value`, if one of them is a `...`.
    pub(super) fn require_named_axes(
        &mut self,
        value: &Value,
        axes: Range<usize>,
        what: &str,
    ) -> Result<()> {
        let ty = self.ty(value);
        let mut extents = ty.shape.iter().take(axes.end).skip(axes.start);
        if extents.all(|extent| extent.as_rest().is_none()) {
            return Ok(());
        }
        let message = format!(
            "{what} counts the axes of `{}`, whose `...` may stand for any number\n\
             `{0}` is {ty}\n\
             help: {IN_INDEX_NOTATION}",
            value.label
        );
        self.errors.fail(value.place, message)
    }

    /// Refuses an `@` whose meaning would change with the rank.
    pub(super) fn require_matrices(&mut self, [a, b]: &[Value; 2]) -> Result<()> {
        let last = |ty: &Type, count: usize| ty.rank().saturating_sub(count)..ty.rank();
        let rows = usize::from(self.ty(b).rank() > 2);
        self.require_named_axes(a, last(self.ty(a), 1 + rows), "`@`")?;
        self.require_named_axes(b, last(self.ty(b), 2), "`@`")
    }

    /// Refuses an equation that has a letter for a `...` of an operand.
    pub(super) fn require_letters(&mut self, equation: &str, operands: &[Value]) -> Result<()> {
        let inputs = equation.split("->").next().unwrap_or_default();
        for (term, value) in inputs.split(',').zip(operands) {
            let (before, after) = term.split_once(REST).unwrap_or((term, ""));
            let [before, after] =
                [before, after].map(|part| part.matches(char::is_alphabetic).count());
            let rank = self.ty(value).rank();
            self.require_named_axes(value, 0..before, "`einsum`")?;
            self.require_named_axes(value, rank.saturating_sub(after)..rank, "`einsum`")?;
        }
        Ok(())
    }
}

//! Expressions whose types are stated: by an annotation, a signature or what they are assigned to.

use eingraph_ir::table::Form;
use eingraph_ir::{Op, RuleError, Type};

use super::Checker;
use super::tree::{Tree, TreeType, Wants, columns};
use super::value::{Value, Want};
use super::vocabulary::Builtin;
use crate::ast::{Annotation, Expr, ExprKind};
use crate::errors::{Place, Result, all};
use crate::print::counted;

/// The types that an expression must have.
pub(super) struct Stated {
    pub types: Vec<Result<TreeType>>,
    /// Where each is stated, and where all are.
    pub places: Vec<Place>,
    pub place: Place,
    pub is_tuple: bool,
    /// Whether a scalar may stand for every element.
    pub fills: bool,
    /// Whether the expression ends a `fn`, and so may not have been meant to have its type stated.
    pub is_result: bool,
}

impl Stated {
    pub fn new(written: &Annotation, types: Vec<Result<TreeType>>) -> Self {
        Self {
            types,
            places: written.types.iter().map(|ty| ty.place).collect(),
            place: written.place,
            is_tuple: written.is_tuple,
            fills: false,
            is_result: false,
        }
    }
}

impl<'a> Checker<'a, '_> {
    /// The values of `expr`, each of which must have its stated type.
    pub(super) fn stated(
        &mut self,
        expr: &'a Expr,
        stated: &Stated,
        what: &str,
    ) -> Vec<Result<Tree>> {
        match self.unconformed(expr, stated, what) {
            Ok(trees) => {
                let conformed = trees.into_iter().zip(stated.types.iter().flatten());
                conformed
                    .map(|(tree, ty)| self.conform_tree(tree?, ty, what))
                    .collect()
            }
            Err(reported) => vec![Err(reported); stated.types.len()],
        }
    }

    /// One value for each stated type, which it need not have yet.
    pub(super) fn unconformed(
        &mut self,
        expr: &'a Expr,
        stated: &Stated,
        what: &str,
    ) -> Result<Vec<Result<Tree>>> {
        let types = all(stated.types.iter().cloned())?;
        let trees = match self.outside_call(expr, stated, &types) {
            Some(trees) => trees.map(|trees| trees.into_iter().map(Ok).collect()),
            None if stated.fills && types.len() == 1 => Ok(vec![self.filled(expr, &types[0])]),
            None => self.tuple(expr, &types),
        };
        self.exactly(trees, types.len(), expr.place, what)
    }

    pub(super) fn filled(&mut self, expr: &'a Expr, ty: &TreeType) -> Result<Tree> {
        let Some(ty) = ty.tensor() else {
            return match self.form_of(expr) == Form::Tensor
                && !expr.is_list()
                && self.as_init(expr).is_none()
            {
                true => self.leafwise(expr, &Wants::of(ty), true),
                false => self.tree(expr, &Wants::of(ty)),
            };
        };
        let tree = self.tree(expr, &Want::of(ty).into())?;
        if self.type_of(&tree) != Type::new(ty.elem.clone(), Vec::new()).into() {
            return Ok(tree);
        }
        let value = self.tensor(tree)?;
        let node = self.build(&[&value], value.place, |builder, x| {
            builder.broadcast_to(x[0], &ty.shape)
        })?;
        Ok(Value { node, ..value }.into())
    }

    /// The parts of an expression that may be a tuple, with the types that they should have.
    pub(super) fn tuple(
        &mut self,
        expr: &'a Expr,
        types: &[TreeType],
    ) -> Result<Vec<Result<Tree>>> {
        let wants = |position: usize| types.get(position).map(Wants::of).unwrap_or_default();
        match &expr.kind {
            ExprKind::Tuple(parts) => {
                let parts = parts.iter().enumerate();
                Ok(parts.map(|(n, part)| self.tree(part, &wants(n))).collect())
            }
            ExprKind::If(..) if types.len() != 1 => {
                let wants: Vec<_> = types.iter().map(Wants::of).collect();
                let trees = self.outcomes(expr, &wants, Some(types))?;
                Ok(trees.into_iter().map(Ok).collect())
            }
            ExprKind::Call(call)
                if self.block.function(&call.callee.text, self.item).is_some()
                    || self.is_map(call)
                    || matches!(self.builtin(call), Some(Builtin::Derive(_))) =>
            {
                Ok(self
                    .call_results(call, expr, &wants(0))?
                    .into_iter()
                    .map(Ok)
                    .collect())
            }
            _ => Ok(vec![Ok(self.tree(expr, &wants(0))?)]),
        }
    }

    pub(super) fn exactly<T>(
        &mut self,
        values: Result<Vec<T>>,
        count: usize,
        place: Place,
        what: &str,
    ) -> Result<Vec<T>> {
        let values = values?;
        if values.len() == count {
            return Ok(values);
        }
        let wanted = counted(count, "tensor", "tensors");
        let what = what.trim_end_matches(" as");
        let message = format!("{what} {wanted}, but is given {}", values.len());
        self.errors.fail(place, message)
    }

    /// [`conform`](Self::conform) for a value of any form.
    pub(super) fn conform_tree(
        &mut self,
        mut tree: Tree,
        ty: &TreeType,
        what: &str,
    ) -> Result<Tree> {
        self.require_form(&tree, &ty.form, &format!("{what} {ty}"))?;
        for (position, (value, column)) in
            tree.values().into_iter().zip(columns(&ty.form)).enumerate()
        {
            let what = match column.path.trim_start_matches('.') {
                "" => what.to_owned(),
                path => format!("{what} {ty}, whose `{path}` is"),
            };
            tree.columns[position] = self.conform(value, &ty.columns[position], &what)?.node;
        }
        Ok(Tree {
            form: ty.form.clone(),
            ..tree
        })
    }

    /// `value` under the type `ty`, which the sentence begun by `what` states.
    pub(super) fn conform(&mut self, value: Value, ty: &Type, what: &str) -> Result<Value> {
        if self.ty(&value) == ty {
            return Ok(value);
        }
        self.infer(value.node, &ty.elem);
        let node = self.build(&[&value], value.place, |builder, x| {
            let (operands, conditions) = builder.inspect(x);
            let found = operands[0];
            let mistake = || {
                let error = RuleError::new(format!("{what} {ty}, but {}", found.typed()));
                if found.ty.shape == ty.shape {
                    error.help(format!("convert it with `as {}`", ty.elem))
                } else if found.ty.rank() == 0 && found.ty.elem == ty.elem {
                    error.help("fill the shape with `zeros()`, or a multiple of `ones()`")
                } else if found.ty.shape.iter().eq(ty.shape.iter().rev()) {
                    error.help("the axes are reversed; add or remove a `transpose`")
                } else {
                    error
                }
            };
            if found.ty.elem != ty.elem || found.ty.rank() != ty.rank() {
                return Err(mistake());
            }
            for (extent, expected) in found.ty.shape.iter().zip(&ty.shape) {
                conditions.equal(expected, extent, mistake)?;
            }
            builder.apply(Op::Ensure(ty.shape.clone()), x)
        })?;
        Ok(Value { node, ..value })
    }
}

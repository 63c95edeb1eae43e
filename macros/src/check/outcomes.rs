//! The values of an `if` whose sides hold statements, or give tuples or records.
//!
//! The parts that have a type of their own come first, on every side. Those without one then take
//! the type that another side has at their position.

use eingraph_ir::table::Form;

use super::Checker;
use super::branches::Side;
use super::flow::Within;
use super::numbers::Needs;
use super::tree::{Tree, TreeType, Wants, columns};
use super::value::Want;
use crate::ast::{Expr, ExprKind};
use crate::errors::{Result, all};
use crate::print::counted;

/// What a side gives at one position.
enum Part<'a> {
    Checked(Tree),
    /// It takes its type from the other sides.
    Open(&'a Expr, Option<Needs>),
}

impl<'a> Checker<'a, '_> {
    /// The one value of an `if` that [is a branch](Self::is_branch).
    pub(super) fn outcome(&mut self, expr: &'a Expr, wants: &Wants) -> Result<Tree> {
        let mut trees = self.outcomes(expr, std::slice::from_ref(wants), None)?;
        Ok(trees.remove(0))
    }

    /// The values of an `if`. With `tuple` its sides may give several, which should have those types.
    pub(super) fn outcomes(
        &mut self,
        expr: &'a Expr,
        wants: &[Wants],
        tuple: Option<&[TreeType]>,
    ) -> Result<Vec<Tree>> {
        let frozen = self.flow.frozen;
        if self.flow.right_side != Some(expr) {
            self.flow.frozen = self.locals.all.len();
        }
        let trees = self.joined_outcomes(expr, wants, tuple);
        self.flow.frozen = frozen;
        trees
    }

    fn joined_outcomes(
        &mut self,
        expr: &'a Expr,
        wants: &[Wants],
        tuple: Option<&[TreeType]>,
    ) -> Result<Vec<Tree>> {
        let (mut arms, written) = (self.arms(expr, Within::Value)?, expr.sides());
        let tails = written.iter().filter_map(|side| side.parts_of_side().1);
        let tails: Vec<_> = tails.collect();
        let mut parts = all(arms.sides.iter_mut().zip(&tails).map(|(side, tail)| {
            self.in_side(side, Within::Value, |checker| {
                checker.typed_parts(tail, wants, tuple)
            })
        }))?;
        let count = parts[0].len();
        if let Some(other) = parts.iter().position(|own| own.len() != count) {
            let message = format!(
                "the first side of this `if` gives {}, but this one gives {}",
                counted(count, "value", "values"),
                parts[other].len()
            );
            return self.errors.fail(tails[other].place, message);
        }
        let mut forms = Vec::new();
        for position in 0..count {
            let own = parts.iter_mut().map(|parts| parts.remove(0)).collect();
            let wants = wants.get(position).cloned().unwrap_or_default();
            forms.push(self.agreed(own, &mut arms.sides, &wants)?);
        }
        let values = self.join_arms(arms, !expr.has_statements())?;
        let mut rows = values.into_iter().map(|value| value.node);
        let tree = |form: Form| {
            let columns = rows.by_ref().take(form.width()).collect();
            Tree::of(expr, form, columns)
        };
        Ok(forms.into_iter().map(tree).collect())
    }

    fn typed_parts(
        &mut self,
        tail: &'a Expr,
        wants: &[Wants],
        tuple: Option<&[TreeType]>,
    ) -> Result<Vec<Part<'a>>> {
        self.flow.right_side = Some(tail);
        let exprs = match (&tail.kind, tuple) {
            (ExprKind::Tuple(parts), Some(_)) => &parts[..],
            (_, Some(types)) if !self.is_open(tail) => {
                let trees = all(self.tuple(tail, types)?)?;
                return Ok(trees.into_iter().map(Part::Checked).collect());
            }
            _ => std::slice::from_ref(tail),
        };
        all(exprs.iter().enumerate().map(|(position, expr)| {
            if self.is_open(expr) {
                return Ok(Part::Open(expr, self.needs(expr)));
            }
            let wants = wants.get(position).cloned().unwrap_or_default();
            self.tree(expr, &wants).map(Part::Checked)
        }))
    }

    fn is_open(&self, expr: &Expr) -> bool {
        self.is_untyped(expr) || (self.takes_shape(expr) && self.form_of(expr) == Form::Tensor)
    }

    /// Gives each side its columns for one position, and tells their form.
    fn agreed(
        &mut self,
        parts: Vec<Part<'a>>,
        sides: &mut [Side<'a>],
        wants: &Wants,
    ) -> Result<Form> {
        // Records come first, and then tensors, and numbers from the widest down.
        let mut parts: Vec<_> = parts.into_iter().zip(sides).collect();
        parts.sort_by_key(|(part, _)| match part {
            Part::Checked(tree) => (usize::from(tree.form == Form::Tensor), None),
            Part::Open(_, needs) => (2, needs.map(std::cmp::Reverse)),
        });
        let mut model: Option<Tree> = None;
        for (part, side) in parts {
            let tree = self.in_side(side, Within::Value, |checker| match (part, &model) {
                (Part::Checked(tree), None) => Ok(tree),
                (Part::Open(expr, _), None) => checker.tree(expr, wants),
                (Part::Checked(tree), Some(model)) => checker.shaped_like(tree, model),
                (Part::Open(expr, _), Some(model)) => {
                    let tree = checker.typed_like(expr, model, wants)?;
                    checker.shaped_like(tree, model)
                }
            })?;
            side.values.extend(tree.values());
            model.get_or_insert(tree);
        }
        Ok(model.expect("an `if` has sides").form)
    }

    fn typed_like(&mut self, expr: &'a Expr, model: &Tree, wants: &Wants) -> Result<Tree> {
        let own = Wants::of(&self.type_of(model));
        if model.form == Form::Tensor {
            let Want { elem, shape } = own.tensor();
            let shape = wants.tensor().shape.or(shape);
            return self.tree(expr, &Want { elem, shape }.into());
        }
        match expr.is_list() {
            true => self.tree(expr, &own),
            false => self.leafwise(expr, &own, false),
        }
    }

    /// `tree` in the form of `model`. A scalar stands for every leaf.
    fn shaped_like(&mut self, tree: Tree, model: &Tree) -> Result<Tree> {
        if tree.form == Form::Tensor && self.store.ty(tree.columns[0]).rank() == 0 {
            let leaves = columns(&model.form).into_iter();
            let rows = leaves.map(|leaf| self.store.repeated(tree.columns[0], &leaf.each));
            return Ok(Tree {
                form: model.form.clone(),
                columns: rows.collect(),
                ..tree
            });
        }
        let what = format!(
            "the sides of an `if` need one type, and `{}` is {}",
            model.label,
            self.described(model)
        );
        self.require_form(&tree, &model.form, &what).map(|()| tree)
    }
}

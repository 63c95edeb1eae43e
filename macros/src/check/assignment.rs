//! Assignment to a `let mut`, to a part of one, or to positions in one of its tensors.
//!
//! Nothing changes in place here: the name comes to stand for new rows.

use std::ops::Range;

use eingraph_ir::table::{Form, Step};
use eingraph_ir::{Combine, Extent, Function, NodeId, Subscript, list};

use super::Checker;
use super::locals::{Kind, Slot};
use super::stated::Stated;
use super::tree::{Tree, Wants, field, joined};
use super::unbound::Left;
use super::value::{Value, Want};
use crate::ast::{Assignment, Expr, ExprKind, Operator};
use crate::errors::{Result, all};
use crate::print::brief;

impl<'a> Checker<'a, '_> {
    /// After a mistake the targets keep their values, which have the right types.
    pub(super) fn assignment(&mut self, assignment: &'a Assignment) -> Result<()> {
        let (targets, expr) = (assignment.targets(), &assignment.value);
        self.defining = targets.first().and_then(Expr::root);
        let is_blank =
            |target: &Expr| matches!(&target.kind, ExprKind::Name(name) if name.text == "_");
        let kept: Vec<_> = targets.iter().filter(|target| !is_blank(target)).collect();
        all(kept.iter().map(|target| self.require_mutable(target)))?;
        let scattered = |target: &'a Expr| match &target.kind {
            ExprKind::Subscripted(base, _) if !self.is_part(target) => Some((target, &**base)),
            _ => None,
        };
        if let Some((target, base)) = targets.iter().find_map(scattered) {
            if !std::ptr::eq(target, &assignment.target) {
                let message = "a tuple takes whole values\nhelp: assign to these positions in a statement of its own";
                return self.errors.fail(target.place, message);
            }
            let value = self.scoped(|checker| checker.scatter(assignment))?;
            return self.replace(base, value.into());
        }

        self.flow.right_side = Some(expr);
        let old = all(kept
            .iter()
            .map(|target| self.tree(target, &Wants::default())))?;
        let types: Vec<_> = old.iter().map(|tree| self.type_of(tree)).collect();
        let what = |position: usize| format!("`{}` keeps its type", old[position].label);
        let values = if kept.len() == targets.len() {
            let stated = Stated {
                types: types.iter().cloned().map(Ok).collect(),
                places: targets.iter().map(|target| target.place).collect(),
                place: assignment.target.place,
                is_tuple: matches!(assignment.target.kind, ExprKind::Tuple(_)),
                fills: false,
                is_result: false,
            };
            self.unconformed(expr, &stated, "this assignment takes")?
        } else {
            let values = self.tuple(expr, &[]);
            let values =
                self.exactly(values, targets.len(), expr.place, "this assignment takes")?;
            let values = values
                .into_iter()
                .zip(targets)
                .filter(|(_, target)| !is_blank(target));
            values.map(|(value, _)| value).collect()
        };
        let values = values.into_iter().enumerate().map(|(position, value)| {
            let (value, mut advice) = (value?, None);
            if let (Form::Tensor, Form::Tensor) = (&value.form, &old[position].form) {
                let elem = self.store.ty(value.columns[0]).elem.clone();
                if !self.numbers.undecided.contains_key(&value.columns[0]) {
                    self.infer(old[position].columns[0], &elem);
                }
                let [old, new] = [&old[position], &value].map(|x| self.store.ty(x.columns[0]));
                advice = (old.rank() == 0 && new.rank() > 0).then(|| {
                    let shape = list(&new.shape);
                    format!("help: start it with that shape, as `zeros([{shape}])` does, or reduce this to a scalar")
                });
            }
            self.conform_tree(value, &types[position], &what(position))
                .inspect_err(|_| advice.iter().for_each(|advice| self.errors.note(advice)))
        });
        for (target, value) in kept.into_iter().zip(all(values)?) {
            self.replace(target, value)?;
        }
        Ok(())
    }

    fn require_mutable(&mut self, target: &Expr) -> Result<()> {
        let name = target.root().expect("a target starts with a name");
        let Some(local) = self.locals.get(&name.text) else {
            let reported = self.unknown_name(name);
            self.errors.note("help: a new name needs `let`");
            return Err(reported);
        };
        local.value.as_ref().map_err(|reported| *reported)?;
        let help = match local.kind {
            Kind::Mutable if self.locals.position(&name.text) < Some(self.flow.frozen) => {
                let message = format!(
                    "cannot assign to `{name}` in the middle of an expression, whose parts have no order\n\
                     help: give this `if` a `let` of its own"
                );
                return self.errors.fail(name.span(), message);
            }
            Kind::Mutable => {
                self.note_copy(local.name);
                return Ok(());
            }
            Kind::Let => format!("declare it with `let mut {name}`"),
            Kind::Parameter => format!("declare it as `mut {name}`"),
            Kind::Variable if matches!(target.kind, ExprKind::Name(_)) => {
                format!("give it a new value with `assign({name}, …)`")
            }
            Kind::Variable => {
                format!("change a copy, `let mut new = {name};`, and then `assign({name}, new)`")
            }
            Kind::Input | Kind::Counter => format!("change a copy, `let mut new = {name};`"),
        };
        let message = format!(
            "cannot assign to `{name}`, which is {}\nhelp: {help}",
            local.kind.noun()
        );
        self.errors.fail(name.span(), message)
    }

    /// Has `target`, a name or a part of one, stand for `value` from now on.
    fn replace(&mut self, target: &'a Expr, value: Tree) -> Result<()> {
        let value = self.own_rows(&self.row_name(target), value)?;
        let new = self.put(target, value)?;
        let (name, changed) = (
            target
                .root()
                .and_then(|name| self.locals.position(&name.text)),
            self.columns_of(target),
        );
        let (local, changed) = name.zip(changed).expect("the target has been checked");
        changed.for_each(|column| self.rebind((local, column), new.columns[column]));
        Ok(())
    }

    /// Has one column of a local stand for `row`.
    pub(super) fn rebind(&mut self, slot: Slot, row: NodeId) {
        if let Some(old) = self.locals.replace(slot, row) {
            self.inherit(old, row);
        }
    }

    /// The columns of a name that a part of it covers.
    pub(super) fn columns_of(&self, part: &Expr) -> Option<Range<usize>> {
        match &part.kind {
            ExprKind::Field(base, name) => {
                let (start, own) = (
                    self.columns_of(base)?.start,
                    field(&self.form_of(base), &name.text)?.0,
                );
                Some(start + own.start..start + own.end)
            }
            ExprKind::Subscripted(base, _) => self.columns_of(base),
            _ => Some(
                0..self
                    .locals
                    .get(&part.root()?.text)?
                    .value
                    .as_ref()
                    .ok()?
                    .columns
                    .len(),
            ),
        }
    }

    fn row_name(&self, target: &Expr) -> String {
        match &target.kind {
            ExprKind::Field(base, name) => {
                let Form::Record(_, members) = self.form_of(base) else {
                    unreachable!("the target has been checked");
                };
                let member = members.iter().find(|member| *member.name == name.text);
                joined(
                    &self.row_name(base),
                    member.map_or("", |member| &member.key),
                )
            }
            ExprKind::Subscripted(base, _) => self.row_name(base),
            _ => target.to_string(),
        }
    }

    /// The value of the name under `target`, with `value` in that part.
    fn put(&mut self, target: &'a Expr, value: Tree) -> Result<Tree> {
        let (ExprKind::Field(base, _) | ExprKind::Subscripted(base, _)) = &target.kind else {
            return Ok(value);
        };
        let mut outer = self.tree(base, &Wants::default())?;
        if let ExprKind::Field(_, name) = &target.kind {
            match field(&outer.form, &name.text).expect("the target has been checked") {
                (range, Form::Optional(..)) => {
                    self.put_entry(&mut outer.columns[range], Extent::ZERO, value);
                }
                (range, _) => outer.columns[range].copy_from_slice(&value.columns),
            }
        } else {
            let (position, _) = self.position(&outer, target)?;
            self.put_entry(&mut outer.columns, position, value);
        }
        self.put(base, outer)
    }

    fn put_entry(&mut self, array: &mut [NodeId], position: Extent, entry: Tree) {
        for (column, new) in array.iter_mut().zip(entry.columns) {
            let ty = self.store.ty(*column).clone();
            *column = (self.store).add(Step::Put(position.clone()), vec![*column, new], ty);
        }
    }

    /// The tensor that `x[…] = …` leaves. Its left side binds the indices.
    fn scatter(
        &mut self,
        Assignment {
            target,
            value,
            is_compound,
        }: &'a Assignment,
    ) -> Result<Value> {
        let (operator, expr) = match &value.kind {
            ExprKind::Chain(_, links) if *is_compound => match links[0].operator {
                Operator::Map(function) => (Some((function, links[0].place)), &links[0].operand),
                Operator::Matmul => {
                    return self.errors.fail(
                        links[0].place,
                        "`@=` takes whole tensors, and no subscripts",
                    );
                }
            },
            _ => (None, value),
        };
        self.scan_left(target);
        self.scan(expr, true);
        self.refuse_tensors_as_indices(expr);
        let summed = self.settle(expr, Some(Left::Positions));
        self.find_extents(Vec::new());
        let Some(access) = self.scope.target else {
            return Err(self
                .scope
                .broken
                .expect("a left side that is no access has been refused"));
        };
        let located = self.locate(access);
        let elem = located
            .as_ref()
            .ok()
            .map(|located| self.ty(&located.tensor).elem.clone());
        let update = match summed[..] {
            [] => self.value(expr, &Want::elem(elem)),
            _ => self.sum_of_products(expr, &summed, &Want::elem(elem), true),
        };
        let (located, mut update) = (located?, update?);
        if let Some(stray) = update
            .indices
            .iter()
            .find(|index| !located.indices.contains(index))
        {
            let binding = &self.scope.bindings[stray.binder];
            let message = format!(
                "the right side varies along `{}` in a way that `{}` does not",
                binding.name,
                brief(target)
            );
            return self.errors.fail(update.place, message);
        }

        let (tensor, indices) = (located.tensor.clone(), located.indices.clone());
        let (ty, positions) = (self.ty(&tensor).clone(), &located.positions);
        let is_whole = positions.indexed.is_empty()
            && positions.shape == ty.shape
            && positions
                .subscripts
                .iter()
                .map(Subscript::as_axis)
                .eq((0..ty.rank()).map(Some));
        let mut combine = Combine::Replace;
        match operator {
            None => {}
            Some((function, place)) if is_whole => {
                let old = self.access(access, target, &Want::default())?;
                update = self.map(function, &[old, update], place)?;
            }
            Some((Function::Sub, place)) => {
                update = self.map(Function::Neg, &[update], place)?;
                combine = Combine::Add;
            }
            Some((function, _)) => {
                combine = Combine::from_function(function).expect("each assignment has a scatter");
            }
        }
        let node = if is_whole && self.ty(&update).elem == ty.elem {
            let update = self.spread(update, indices)?;
            self.build_at(located, Some(&update), target.place, |builder, _, x| {
                builder.reshape(x[1], ty.shape)
            })?
        } else {
            let update = self.aligned(&update, &indices)?;
            let node = self.build_at(
                located,
                Some(&update),
                target.place,
                |builder, positions, x| builder.scatter(x[0], positions, &x[2..], x[1], combine),
            )?;
            if combine == Combine::Div {
                self.note_division(node, &[tensor.clone().called(target), update]);
            }
            node
        };
        Ok(Value { node, ..tensor })
    }
}

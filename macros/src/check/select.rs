//! An `if` between two tensors, which may stand in index notation and may have a test for each element.
//!
//! It is a select, which fuses with what is around it. With one test for all elements, it becomes a
//! branch if a side has enough work to skip.

use eingraph_ir::limits::MAX_BRANCH_DEPTH;
use eingraph_ir::table::Step;
use eingraph_ir::{DType, Function, NodeId, Op, Type};

use super::Checker;
use super::index::BoundBy;
use super::scope::{Deferred, Work};
use super::value::{Value, Want, union};
use crate::ast::{Expr, ExprKind, Link, Operator};
use crate::errors::{Result, all};

/// Each `else if` nests one deeper. The arms of a longer chain that come before these are selects.
pub(super) const MAX_BRANCHES: usize = MAX_BRANCH_DEPTH / 2;

impl<'a> Checker<'a, '_> {
    pub(super) fn select(
        &mut self,
        expr: &'a Expr,
        arms: &'a [(Expr, Expr)],
        want: &Want,
    ) -> Result<Value> {
        let (truth, was_masked) = (want.with(Some(DType::Bool.into())), self.flow.is_masked);
        let tests = all(arms.iter().enumerate().map(|(position, (test, _))| {
            let test = match position {
                0 => self.value(test, &truth),
                _ => self.in_part(test, |checker| checker.value(test, &truth)),
            }?;
            self.flow.is_masked |= self.ty(&test).rank() > 0;
            Ok(test)
        }));
        let sides = expr.sides();
        let values = self.operands_by(&sides, want, |checker, side, want| {
            checker.in_part(side, |checker| checker.value(side, want))
        });
        self.flow.is_masked = was_masked;
        let (tests, mut values) = (tests?, values?);

        let may_branch = !was_masked && self.scope.column.is_none();
        let scalars = tests.iter().take_while(|x| self.ty(x).rank() == 0).count();
        let mut value = values.pop().expect("an `if` has an `else`");
        let (mut rest, mut branches) = (self.take_part(sides[arms.len()]), 0);
        for (position, (test, then)) in tests.into_iter().zip(values).enumerate().rev() {
            let (mut own, mut joined) = (self.take_part(sides[position]), Deferred::default());
            let (values, work) = ([then, value], own.work.max(rest.work));
            let is_scalar = position < scalars && self.scope.column.is_none();
            if work == Work::Assigns && !is_scalar {
                return self.refuse_assign_in([&own, &rest]);
            }
            let is_branch = work == Work::Assigns
                || (is_scalar
                    && may_branch
                    && branches < MAX_BRANCHES
                    && self.pays_to_branch(&values, [&own, &rest]));
            value = if is_branch {
                branches += 1;
                self.branched(&test, &values, [&mut own, &mut rest], &mut joined)?
            } else {
                let ([then, otherwise], place) = (values.clone(), values[0].place);
                self.deferring(&mut joined, |checker| {
                    checker.map(Function::Select, &[test, then, otherwise], place)
                })?
            };
            (value.label, value.place) = (values[0].label.clone(), values[0].place);
            let mut test = self.take_part(&arms[position].0);
            // An `assign` in a later test does not ask for a branch.
            test.work = test.work.min(Work::Heavy);
            [own, test, joined].into_iter().for_each(|x| rest.absorb(x));
        }
        Ok(value)
    }

    /// Whether a later `operand` of `links` follows an `&` or a `|`, and calls a function. That may reach
    /// a kernel or a loop, which no guard of single elements can stop.
    pub(super) fn may_skip(&self, links: &[Link], operand: &Expr) -> bool {
        let is_logical = matches!(
            links[0].operator,
            Operator::Map(Function::And | Function::Or)
        );
        let mut pending = Vec::from_iter(is_logical.then_some(operand));
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                ExprKind::Call(call) if self.builtin(call).is_none() => return true,
                ExprKind::Block(_) => return true,
                _ => pending.extend(expr.children()),
            }
        }
        false
    }

    /// `left & right` or `left | right`. Between two scalars, a right side that [may be
    /// skipped](Self::may_skip) runs only if the left does not decide.
    pub(super) fn short_circuit(
        &mut self,
        function: Function,
        both: [Value; 2],
        link: &Link,
    ) -> Result<Value> {
        let mut undecided = self.take_part(&link.operand);
        let truth = Type::new(DType::Bool, Vec::new());
        let is_branch = undecided.work == Work::Heavy
            && undecided.place.is_none()
            && !self.flow.is_masked
            && self.scope.column.is_none()
            && both.iter().all(|value| *self.ty(value) == truth);
        if !is_branch {
            return self.map(function, &both, link.place);
        }
        let ([left, right], mut decided) = (both, Deferred::default());
        let (values, sides) = match function {
            Function::And => ([right, left.clone()], [&mut undecided, &mut decided]),
            _ => ([left.clone(), right], [&mut decided, &mut undecided]),
        };
        self.branched(&left, &values, sides, &mut Deferred::default())
    }

    /// Runs `check` for `part`, which is a side of an `if`, a test after its first, or an operand that
    /// [may be skipped](Self::may_skip).
    pub(super) fn in_part<T>(&mut self, part: &Expr, check: impl FnOnce(&mut Self) -> T) -> T {
        let mut deferred = self.take_part(part);
        let checked = self.deferring(&mut deferred, check);
        self.scope.deferred.insert(part, deferred);
        checked
    }

    fn take_part(&mut self, part: &Expr) -> Deferred {
        let deferred = self.scope.deferred.remove(&std::ptr::from_ref(part));
        deferred.unwrap_or_default()
    }

    fn pays_to_branch(&self, values: &[Value; 2], sides: [&Deferred; 2]) -> bool {
        let work = sides[0].work.max(sides[1].work);
        let is_untyped = values.iter().all(|x| self.store.rows[x.node.0].is_open());
        if work < Work::Elementwise || is_untyped || sides.iter().any(|x| x.place.is_some()) {
            return false;
        }
        // A branch stores its result. One that broadcasts its operands may be far larger than any
        // of them, and would otherwise never exist as a whole.
        let indices = union(values);
        let axes = values.iter().map(|x| self.long_axes(x.node));
        let axes = axes.chain([indices.len()]).max();
        let stored = (0..2).map(|n| self.most_stored_axes(values[n].node, sides[n]));
        let is_reduced = |binder: usize| self.scope.bindings[binder].by != BoundBy::Left;
        axes <= stored.max()
            || (work == Work::Heavy && !indices.iter().any(|index| is_reduced(index.binder)))
    }

    fn long_axes(&self, row: NodeId) -> usize {
        let shape = &self.store.ty(row).shape;
        shape.iter().filter(|extent| !extent.is_one()).count()
    }

    /// The most axes among the tensors that `side` computes `value` from, element by element.
    fn most_stored_axes(&self, value: NodeId, side: &Deferred) -> usize {
        let (mut most, mut pending) = (0, vec![value]);
        let mut seen = std::collections::HashSet::new();
        while let Some(id) = pending.pop() {
            let row = &self.store.rows[id.0];
            match row.step {
                _ if !seen.insert(id) => {}
                Step::Apply(Op::Map(_) | Op::Cast(_) | Op::View { .. }) if side.holds(id) => {
                    pending.extend(&row.inputs);
                }
                _ => most = most.max(self.long_axes(id)),
            }
        }
        most
    }

    fn branched(
        &mut self,
        test: &Value,
        values: &[Value; 2],
        [then, otherwise]: [&mut Deferred; 2],
        joined: &mut Deferred,
    ) -> Result<Value> {
        self.require_test("if", test)?;
        let indices = union(values);
        let first = self.deferring(then, |checker| checker.aligned(&values[0], &indices))?;
        let second = self.deferring(otherwise, |checker| checker.aligned(&values[1], &indices))?;
        let pair = self.alike(test, [&first, &second], [then, otherwise])?;
        let may_select = then.work.max(otherwise.work) < Work::Assigns;
        let rows = self.deferring(joined, |checker| {
            checker.branch(test.node, [then, otherwise], &[pair], may_select)
        });
        Ok(Value {
            node: rows[0],
            indices,
            ..first
        })
    }

    fn refuse_assign_in<T>(&mut self, sides: [&Deferred; 2]) -> Result<T> {
        let mut assigns = self.links.assigns.iter();
        let is_inside = |row| sides.iter().any(|side| side.holds(row));
        let assign = assigns.find(|assign| is_inside(assign.leaves[0].0));
        let assign = assign.expect("each `assign` is noted");
        let message = format!(
            "this `if` chooses element by element, but an `assign` happens as a whole or not at all\n\
             help: select the value instead: `assign({0}, if … {{ … }} else {{ {0} }})`",
            assign.variable
        );
        self.errors.fail(assign.place, message)
    }
}

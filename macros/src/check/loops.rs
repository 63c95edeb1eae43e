//! `for`, `while` and `loop`. The body is checked once, and its rows are in the table once.

use std::collections::{BTreeSet, HashSet};

use eingraph_ir::table::{Form, Step, Steps};
use eingraph_ir::{DType, Extent, NodeId, Symbol, Type};
use proc_macro2::Ident;

use super::Checker;
use super::flow::{OpenLoop, Truth, Within};
use super::locals::{Kind, Slot};
use super::tree::Tree;
use super::value::{Value, Want};
use crate::ast::{Expr, ExprKind, Head, Loop, Name, Range, Statement};
use crate::errors::{Result, all};

/// How a loop starts: its kind, and the rows that the kind takes.
type Start = (Steps, Vec<NodeId>);

impl<'a> Checker<'a, '_> {
    pub(super) fn repetition(&mut self, repeated: &'a Loop) {
        let (mistakes, places) = (self.errors.list.len(), self.places.count());
        let start = self.start(repeated);
        let (mut carried, mut inner) = (BTreeSet::new(), HashSet::new());
        inner.extend(variable(repeated).map(|name| name.text.as_str()));
        let assigns = self.assigned(&repeated.body, &mut inner, &mut carried);
        let (outer, initial) = (self.locals.all.len(), self.carried_rows(&carried));
        let head = self.open_loop(repeated, &start, &carried);

        self.flow.within.push(Within::Loop);
        let _ = self.block(&repeated.body);
        self.locals.truncate(outer);
        let unbroken = std::mem::take(&mut self.flow.exits).next_step;
        let goes_on = start.clone().and_then(|_| self.goes_on(repeated, unbroken));
        self.flow.within.pop();
        let open = self.flow.loops.pop().expect("the loop has been opened");

        let mut next = [vec![head], self.carried_rows(&carried)].concat();
        next.extend(goes_on.ok().flatten());
        let end = self.store.add_each(Step::End, next, counter(), Vec::new());
        if let Step::Loop { end: own, .. } = &mut self.store.rows[head.0].step {
            *own = end.0;
        }
        for (position, (&slot, &first)) in carried.iter().zip(&initial).enumerate() {
            let row = self.loop_result(end, position, first);
            self.rebind(slot, row);
        }
        if start.is_err() {
            return;
        }
        let place = self.places.since(places);
        if self.errors.list.len() == mistakes || goes_on.is_ok_and(|row| row.is_none()) {
            let _ = self.unroll_if_needed(repeated, &open, end, place.as_deref());
        }
        if self.errors.list.len() > mistakes {
            return;
        }
        let message = if !assigns {
            "this loop assigns to nothing outside it, so it has no effect\n\
             help: declare a `let mut` before it, and assign to that with no `let`"
        } else if matches!((&repeated.head, goes_on), (Head::Loop, Ok(None))) {
            "this `loop` has no `break`, so it would never end"
        } else {
            return;
        };
        self.errors.report(repeated.keyword, message);
    }

    fn start(&mut self, repeated: &'a Loop) -> Result<Start> {
        let first = match &repeated.head {
            Head::For(range) => return self.range(range),
            // A test is checked twice, so this would double the work at each level.
            Head::While(_) if self.flow.within.contains(&Within::Test) => {
                let message = "a `while` can't be in the test of another\nhelp: move it to a `fn`";
                return self.errors.fail(repeated.keyword, message);
            }
            Head::While(test) => self.while_test(test)?.node,
            Head::Loop => self.row_of_truth(Truth::Always, repeated.keyword.into())?,
        };
        Ok((Steps::Tested, vec![first]))
    }

    fn while_test(&mut self, test: &'a Expr) -> Result<Value> {
        self.flow.within.push(Within::Test);
        let test = self.test("while", test);
        self.flow.within.pop();
        test
    }

    fn range(&mut self, range: &'a Range) -> Result<Start> {
        let (variable, ends) = (&range.variable, [&range.start, &range.end]);
        if self.dimension(&variable.text).is_some() {
            let message =
                format!("`{variable}` is a dimension, so it can't also be the variable of a loop");
            self.errors.report(variable.span(), message);
        }
        if !ends.iter().any(|end| self.needs_a_value(end)) {
            let [start, end] = ends.map(|end| self.extent(end));
            return Ok((self.counted(range, start?, end?)?, Vec::new()));
        }
        let rows = all(ends.map(|end| {
            let value = self.whole(end, &Want::of(&counter()))?;
            let value = self.conform(value, &counter(), "the end of a range must be")?;
            Ok(value.node)
        }))?;
        let is_inclusive = range.is_inclusive;
        Ok((Steps::Between { is_inclusive }, rows))
    }

    /// Whether the end of a range is more than an extent.
    fn needs_a_value(&self, end: &Expr) -> bool {
        match &end.kind {
            ExprKind::Name(name) => {
                self.locals.has(&name.text) && self.dimension(&name.text).is_none()
            }
            ExprKind::Number(..) | ExprKind::Path(_) | ExprKind::Const(_) => false,
            ExprKind::Call(call) if self.extreme(call).is_none() => true,
            ExprKind::Unary(..) | ExprKind::Chain(..) | ExprKind::Call(_) => {
                end.children().iter().any(|part| self.needs_a_value(part))
            }
            _ => true,
        }
    }

    pub(super) fn counted(&mut self, range: &Range, start: Extent, end: Extent) -> Result<Steps> {
        let count = end + usize::from(range.is_inclusive).into() - start.clone();
        if count.is_valid() {
            return Ok(Steps::Count { start, count });
        }
        let place = range.start.place.to(range.end.place);
        self.errors.fail(place, "the count of this loop overflows")
    }

    /// Adds the rows of the variable and of what is carried, and has the names stand for them.
    fn open_loop(
        &mut self,
        repeated: &'a Loop,
        start: &Result<Start>,
        carried: &BTreeSet<Slot>,
    ) -> NodeId {
        let symbol = self.loop_symbol(repeated);
        let none = Steps::Count {
            start: Extent::ZERO,
            count: Extent::ZERO,
        };
        let (steps, operands) = start.clone().unwrap_or((none, Vec::new()));
        let range = start.clone().map(|(steps, _)| match steps {
            Steps::Count { start, count } => Some([start.clone(), start + count - Extent::ONE]),
            Steps::Between { .. } | Steps::Tested => None,
        });
        let step = Step::Loop {
            symbol: symbol.clone(),
            steps,
            end: usize::MAX,
            unrolls: false,
        };
        let initial = self.carried_rows(carried);
        let inputs = [&initial[..], &operands].concat();
        let head = self.store.add_each(step, inputs, counter(), Vec::new());
        self.store.note_untyped(head);
        for (&slot, &first) in carried.iter().zip(&initial) {
            let ty = self.store.ty(first).clone();
            let row = self.store.add(Step::Carried, vec![head, first], ty);
            self.rebind(slot, row);
        }
        if let Some(variable) = variable(repeated) {
            let name = (variable.text != "_").then(|| variable.text.as_str().into());
            self.store.rows[head.0].name = name;
            let tree = Tree {
                form: Form::Tensor,
                columns: vec![head],
                label: variable.text.as_str().into(),
                place: variable.span().into(),
            };
            self.locals.add(variable, Kind::Counter, Ok(tree));
        }
        self.flow.loops.push(OpenLoop {
            head,
            symbol,
            range,
            picks: false,
        });
        head
    }

    fn loop_symbol(&mut self, repeated: &Loop) -> Symbol {
        let unnamed = Name {
            text: "step".to_owned(),
            ident: Ident::new("step", repeated.keyword),
        };
        self.new_dimension(variable(repeated).unwrap_or(&unnamed))
    }

    /// At the end of a step, whether there is another, as far as the range does not tell.
    fn goes_on(&mut self, repeated: &'a Loop, unbroken: Truth) -> Result<Option<NodeId>> {
        match (&repeated.head, unbroken, self.flow.last_jump) {
            (Head::While(test), Truth::Always, _) => Ok(Some(self.while_test(test)?.node)),
            (Head::While(test), Truth::If(row), Some(jump)) => self
                .unless_broken(jump, row, |checker| checker.while_test(test))
                .map(Some),
            (_, Truth::Always, _) => Ok(None),
            _ => self
                .row_of_truth(unbroken, repeated.keyword.into())
                .map(Some),
        }
    }

    /// The last value of what starts as `first`.
    fn loop_result(&mut self, end: NodeId, position: usize, first: NodeId) -> NodeId {
        let (ty, rows) = (self.store.ty(first).clone(), &self.store.rows);
        let last = rows[end.0].inputs[1 + position];
        let name = rows[first.0].name.clone().or(rows[last.0].name.clone());
        let each = rows[first.0].each.clone();
        let step = Step::Result {
            position,
            ty: ty.clone(),
        };
        let row = self.store.add_each(step, vec![end], ty, each);
        self.store.rows[row.0].name = name;
        row
    }

    /// Adds the columns of each outer `let mut` that `body` assigns to, and tells whether it assigns
    /// to anything outer at all. `inner` holds the names that hide outer ones.
    fn assigned(
        &self,
        body: &'a [Statement],
        inner: &mut HashSet<&'a str>,
        carried: &mut BTreeSet<Slot>,
    ) -> bool {
        let mut assigns = false;
        for statement in body {
            for block in statement.exprs().into_iter().flat_map(Expr::blocks) {
                assigns |= self.assigned(block, &mut inner.clone(), carried);
            }
            match statement {
                Statement::Assignment(assignment) => {
                    for target in assignment.targets() {
                        let name = target.root().map(|name| name.text.as_str());
                        if let Some(name) = name.filter(|name| !inner.contains(name)) {
                            assigns = true;
                            carried.extend(self.slots(name, target));
                        }
                    }
                }
                Statement::Loop(nested) => {
                    let mut inner = inner.clone();
                    inner.extend(variable(nested).map(|name| name.text.as_str()));
                    assigns |= self.assigned(&nested.body, &mut inner, carried);
                }
                Statement::Let(binding) => {
                    let names = binding.pattern.names().iter();
                    inner.extend(names.map(|name| name.text.as_str()));
                }
                Statement::Broken(..) => assigns = true,
                _ => assigns |= self.assigned(statement.body(), inner, carried),
            }
        }
        assigns
    }

    /// What an assignment to `target`, a part of `name`, changes.
    fn slots(&self, name: &str, target: &Expr) -> Vec<Slot> {
        let is_mutable = self.locals.is(name, Kind::Mutable);
        let local = self.locals.position(name).filter(|_| is_mutable);
        let slots = local.zip(self.columns_of(target));
        let slots = slots.map(|(local, columns)| columns.map(move |column| (local, column)));
        slots.into_iter().flatten().collect()
    }

    fn carried_rows(&self, carried: &BTreeSet<Slot>) -> Vec<NodeId> {
        let rows = carried.iter().filter_map(|&slot| self.locals.row(slot));
        rows.collect()
    }

    pub(super) fn is_counter(&self, name: &Name) -> bool {
        self.locals.is(&name.text, Kind::Counter)
    }
}

fn variable(repeated: &Loop) -> Option<&Name> {
    match &repeated.head {
        Head::For(range) => Some(&range.variable),
        Head::While(_) | Head::Loop => None,
    }
}

fn counter() -> Type {
    Type::new(DType::I64, Vec::new())
}

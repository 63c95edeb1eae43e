//! An `if` on one `bool[]` whose sides hold statements, or give tuples or records.
//!
//! Each side is checked from the values that names had before the `if`. Whatever the two leave
//! different then gets a row: what they assign, what they give, and whether they have jumped.

use std::collections::BTreeMap;

use eingraph_ir::limits::MAX_CALL_DEPTH;
use eingraph_ir::table::Form;
use eingraph_ir::{DType, Function, NodeId, Number, check_test};

use super::Checker;
use super::flow::{Exits, Truth, Within};
use super::locals::{Local, Slot};
use super::scope::{Deferred, Work};
use super::select::MAX_BRANCHES;
use super::value::{Value, Want};
use crate::ast::{Expr, ExprKind, Operator, Statement};
use crate::errors::{Place, Result, all};

/// One side, between the passes that check it.
#[derive(Default)]
pub(super) struct Side<'a> {
    pub rows: Deferred,
    /// The names that it defines.
    locals: Vec<Local<'a>>,
    /// What it has assigned to the names outside it.
    changes: BTreeMap<Slot, NodeId>,
    pub exits: Exits,
    /// The columns of what it gives.
    pub values: Vec<Value>,
}

/// The tests of an `if`, each with its rows, and a side more than there are tests.
pub(super) struct Arms<'a> {
    tests: Vec<(Result<Value>, Deferred)>,
    pub sides: Vec<Side<'a>>,
}

impl<'a> Checker<'a, '_> {
    /// Whether `expr` is an `if` that chooses as a whole, and between more than two tensors.
    pub(super) fn is_branch(&self, expr: &Expr) -> bool {
        let ExprKind::If(arms, _) = &expr.kind else {
            return false;
        };
        let is_tensor = |part: &Expr| self.form_of(part) == Form::Tensor;
        expr.has_statements()
            || (!expr.sides().into_iter().all(is_tensor)
                && arms.iter().all(|(test, _)| is_tensor(test)))
    }

    pub(super) fn if_statement(&mut self, expr: &'a Expr) -> Result<()> {
        let mistakes = self.errors.list.len();
        let arms = self.arms(expr, Within::Side)?;
        let is_broken = |side: &&Expr| {
            let mut statements = side.parts_of_side().0.iter();
            statements.any(|statement| matches!(statement, Statement::Broken(..)))
        };
        let has_effect = |side: &Side<'_>| {
            !side.changes.is_empty()
                || side.exits != Exits::default()
                || side.rows.work == Work::Assigns
        };
        if !arms.sides.iter().any(has_effect)
            && self.errors.list.len() == mistakes
            && !expr.sides().iter().any(is_broken)
            && self.locals.all.iter().all(|local| local.value.is_ok())
        {
            let message = "this `if` assigns to nothing outside it, so it has no effect\n\
                           help: declare a `let mut` before it, and assign to that with no `let`";
            return self.errors.fail(expr.place.first, message);
        }
        self.join_arms(arms, false).map(drop)
    }

    /// Checks the tests of an `if` and the statements of its sides.
    pub(super) fn arms(&mut self, expr: &'a Expr, within: Within) -> Result<Arms<'a>> {
        let ExprKind::If(arms, _) = &expr.kind else {
            unreachable!("only an `if` has arms");
        };
        self.check_depth(expr.place.first.into())?;
        let (defining, mut tests, mut sides) = (self.defining, Vec::new(), Vec::new());
        for (position, written) in expr.sides().into_iter().enumerate() {
            if let Some((test, _)) = arms.get(position) {
                let mut rows = Deferred::default();
                let test = match position {
                    0 => self.test("if", test),
                    _ => self.deferring(&mut rows, |checker| checker.test("if", test)),
                };
                tests.push((test, rows));
            }
            let (mut side, (statements, _)) = (Side::default(), written.parts_of_side());
            let _ = self.in_side(&mut side, within, |checker| checker.block(statements));
            sides.push(side);
            self.defining = defining;
        }
        Ok(Arms { tests, sides })
    }

    /// Refuses one more side, if its checking would recurse too deep.
    pub(super) fn check_depth(&mut self, place: Place) -> Result<()> {
        if self.flow.within.len() < MAX_CALL_DEPTH {
            return Ok(());
        }
        let message = format!(
            "loops and branches nest more than {MAX_CALL_DEPTH} deep here\n\
             what follows a `break` or a `continue` in a loop counts as a branch"
        );
        let report = || self.errors.report(place, message);
        Err(*self.flow.too_deep.get_or_insert_with(report))
    }

    /// The test of an `if` or a `while`. Its `&` and `|` stop at the operand that decides.
    pub(super) fn test(&mut self, keyword: &str, expr: &'a Expr) -> Result<Value> {
        let ExprKind::Chain(first, links) = &expr.kind else {
            return self.simple_test(keyword, expr);
        };
        let Operator::Map(function @ (Function::And | Function::Or)) = links[0].operator else {
            return self.simple_test(keyword, expr);
        };
        let mut test = self.test(keyword, first)?;
        for link in links {
            let mut undecided = Side::default();
            let next = self.deferring(&mut undecided.rows, |x| x.test(keyword, &link.operand))?;
            if undecided.rows.work == Work::Light || undecided.rows.place.is_some() {
                test = self.map(function, &[test, next], link.place)?;
                continue;
            }
            let mut decided = Side::default();
            undecided.values.push(next);
            decided.values.push(test.clone());
            let sides = match function {
                Function::And => [undecided, decided],
                _ => [decided, undecided],
            };
            let mut joined = self.join(&test, sides, Mode::Statements, "this test")?;
            test = joined.values.remove(0);
        }
        Ok(test.called(expr))
    }

    fn simple_test(&mut self, keyword: &str, expr: &'a Expr) -> Result<Value> {
        let test = self.whole(expr, &Want::elem(Some(DType::Bool.into())))?;
        let checked = self.require_test(keyword, &test);
        if checked.is_err() && keyword == "if" && self.ty(&test).elem == DType::Bool.into() {
            let help = "help: or choose element by element, as in `x = if test { y } else { x };`";
            self.errors.note(help);
        }
        checked.map(|()| test)
    }

    pub(super) fn require_test(&mut self, keyword: &str, test: &Value) -> Result<()> {
        let checked = self.build(&[test], test.place, |builder, x| {
            check_test(keyword, builder.operand(x[0])).map(|()| x[0])
        });
        checked.map(drop)
    }

    /// Runs `check` where `side` has got to, and puts the names back as they were.
    pub(super) fn in_side<T>(
        &mut self,
        side: &mut Side<'a>,
        within: Within,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (outer, mark) = (self.locals.all.len(), self.locals.mark());
        for (&slot, &row) in &side.changes {
            self.locals.replace(slot, row);
        }
        for local in side.locals.drain(..) {
            self.locals.add(local.name, local.kind, local.value);
        }
        let exits = std::mem::replace(&mut self.flow.exits, side.exits);
        self.flow.within.push(within);
        let checked = self.deferring(&mut side.rows, check);
        self.flow.within.pop();
        side.exits = std::mem::replace(&mut self.flow.exits, exits);
        side.locals = self.locals.truncate(outer);
        side.changes = self.locals.undo(mark);
        checked
    }

    /// Joins the sides, and gives their columns. If it `may_select`, both sides may run.
    pub(super) fn join_arms(&mut self, arms: Arms<'a>, may_select: bool) -> Result<Vec<Value>> {
        let Arms { tests, mut sides } = arms;
        let tests = all(tests.into_iter().map(|(test, rows)| Ok((test?, rows))))?;
        let (mut rest, count) = (sides.pop().expect("an `if` has sides"), tests.len());
        for (position, ((test, rows), then)) in tests.into_iter().zip(sides).enumerate().rev() {
            let may_branch = !self.flow.is_masked && count - position <= MAX_BRANCHES;
            let mode = match may_select {
                true => Mode::Expression { may_branch },
                false => Mode::Statements,
            };
            rest = self.join(&test, [then, rest], mode, "this `if`")?;
            rest.rows.absorb(rows);
        }
        Ok(self.leave(rest))
    }

    /// Goes on from where `side` has got to, and gives its columns.
    pub(super) fn leave(&mut self, side: Side<'a>) -> Vec<Value> {
        for (slot, row) in side.changes {
            let old = self.locals.row(slot);
            let name = old.and_then(|old| self.store.rows[old.0].name.clone());
            self.store.rows[row.0].name = name;
            self.rebind(slot, row);
        }
        self.flow.exits = side.exits;
        side.values
    }

    /// One side that stands for both. `what` names the construct in messages.
    pub(super) fn join(
        &mut self,
        test: &Value,
        [mut then, mut otherwise]: [Side<'a>; 2],
        mode: Mode,
        what: &str,
    ) -> Result<Side<'a>> {
        let mut pairs = Vec::new();
        for (a, b) in then.values.iter().zip(&otherwise.values) {
            pairs.push(self.alike(test, [a, b], [&mut then.rows, &mut otherwise.rows])?);
        }
        let mut changes = then.changes.clone();
        changes.extend(&otherwise.changes);
        for slot in changes.keys() {
            let old = self.locals.row(*slot).expect("it has been assigned");
            pairs.push([&then, &otherwise].map(|side| *side.changes.get(slot).unwrap_or(&old)));
        }
        let flags = [
            [then.exits.rest_of_step, otherwise.exits.rest_of_step],
            [then.exits.next_step, otherwise.exits.next_step],
        ];
        let flags = &flags[..if flags[0] == flags[1] { 1 } else { 2 }];
        let is_row = |flag: &Truth| matches!(flag, Truth::If(_));
        for &[a, b] in flags.iter().filter(|pair| pair.iter().any(is_row)) {
            let a = self.deferring(&mut then.rows, |checker| {
                checker.row_of_truth(a, test.place)
            });
            let b = self.deferring(&mut otherwise.rows, |checker| {
                checker.row_of_truth(b, test.place)
            });
            pairs.push([a?, b?]);
        }

        let mut joined = Side::default();
        let sides = [&then.rows, &otherwise.rows];
        let mut rows = self
            .deferring(&mut joined.rows, |checker| {
                checker.either(test, sides, &pairs, mode, what)
            })?
            .into_iter();
        let mut next = || rows.next().expect("each pair has a row");
        let values = then.values.into_iter();
        joined.values = values.map(|x| Value { node: next(), ..x }).collect();
        joined.changes = changes.into_keys().map(|slot| (slot, next())).collect();
        let mut truths = Vec::new();
        for pair in flags {
            truths.push(match pair {
                [Truth::Always, Truth::Always] | [Truth::Never, Truth::Never] => pair[0],
                [Truth::Always, Truth::Never] => Truth::If(test.node),
                [Truth::Never, Truth::Always] => {
                    let not = self.deferring(&mut joined.rows, |checker| {
                        checker.map(Function::Not, std::slice::from_ref(test), test.place)
                    });
                    Truth::If(not?.node)
                }
                _ => Truth::If(next()),
            });
        }
        joined.exits = Exits {
            rest_of_step: truths[0],
            next_step: truths[truths.len() - 1],
        };
        joined.rows.absorb(then.rows);
        joined.rows.absorb(otherwise.rows);
        Ok(joined)
    }

    /// A row for each of the `pairs`: a select if nobody could tell it from a branch.
    fn either(
        &mut self,
        test: &Value,
        sides: [&Deferred; 2],
        pairs: &[[NodeId; 2]],
        mode: Mode,
        what: &str,
    ) -> Result<Vec<NodeId>> {
        let work = sides[0].work.max(sides[1].work);
        let place = sides.iter().find_map(|side| side.place.as_ref());
        let is_select = match mode {
            _ if work == Work::Assigns => false,
            Mode::Expression { may_branch } => {
                work < Work::Elementwise || !may_branch || place.is_some()
            }
            Mode::Statements => {
                let is_small = pairs.iter().all(|pair| self.store.is_small(pair[0]));
                work == Work::Light && is_small && place.is_none()
            }
        };
        if is_select {
            let select = |pair: &[NodeId; 2]| {
                let [a, b] = pair.map(|node| Value {
                    node,
                    ..test.clone()
                });
                let row = self.build(&[test, &a, &b], test.place, |builder, x| {
                    builder.map(Function::Select, x)
                })?;
                Ok(self.store.closed(row))
            };
            return pairs.iter().map(select).collect();
        }
        if let Some(how) = place {
            let message = format!(
                "{what} {how}, but a branch runs as a whole at one place\n\
                 help: put one `on` around all of it"
            );
            return self.errors.fail(test.place, message);
        }
        let may_select = mode != Mode::Statements && work < Work::Assigns;
        Ok(self.branch(test.node, sides, pairs, may_select))
    }

    pub(super) fn row_of_truth(&mut self, truth: Truth, place: Place) -> Result<NodeId> {
        let Truth::If(row) = truth else {
            let number = Number::Bool(truth == Truth::Always);
            return self.number(number, Some(DType::Bool), &Want::default(), place);
        };
        Ok(row)
    }
}

/// What the sides of an `if` are written as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Plain expressions, which a select can guard.
    Expression {
        may_branch: bool,
    },
    Statements,
}

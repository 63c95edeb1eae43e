//! The statements of a loop or of a side of an `if`, with their `break`s and `continue`s.
//!
//! A jump only notes what is left to run. The statements after one that may have jumped become a
//! side of a branch on that.

use eingraph_ir::NodeId;

use super::Checker;
use super::branches::{Mode, Side};
use super::flow::{Exits, Truth, Within};
use super::value::Value;
use crate::ast::{After, ItemKind, Jump, Statement};
use crate::errors::Result;

impl<'a> Checker<'a, '_> {
    pub(super) fn block(&mut self, statements: &'a [Statement]) -> Result<()> {
        for (position, statement) in statements.iter().enumerate() {
            self.nested(statement);
            let (rest, exits) = (&statements[position + 1..], self.flow.exits);
            let (Some(jump), [next, ..]) = (self.flow.last_jump, rest) else {
                continue;
            };
            match exits.rest_of_step {
                Truth::Always => {}
                Truth::If(goes_on) => return self.unless_left(jump, goes_on, rest),
                Truth::Never if matches!(next, Statement::Broken(..)) => break,
                Truth::Never => {
                    let message = format!(
                        "the statements after this `{jump}` never run\nhelp: put it in an `if`, or last"
                    );
                    return self.errors.fail(jump.keyword, message);
                }
            }
        }
        Ok(())
    }

    /// A statement in a loop or in a side of an `if`.
    pub(super) fn nested(&mut self, statement: &'a Statement) {
        let is_graph = matches!(self.item.kind, ItemKind::Graph);
        let in_loop = !self.flow.loops.is_empty();
        match statement {
            Statement::Let(binding) if is_graph => {
                if let Some(first) = binding.prefix.visibility.clone().into_iter().next() {
                    let message = match in_loop {
                        true => {
                            "`pub let` can't be in a loop, where it would have a value for each step\n\
                                 help: assign to a `pub let mut` that comes before the loop"
                        }
                        false => {
                            "`pub let` can't be in an `if`, where it might have no value\n\
                                  help: assign to a `pub let mut` that comes before the `if`"
                        }
                    };
                    self.errors.report(first.span(), message);
                }
                self.binding(binding);
            }
            Statement::After(After { operands, body, .. }) if is_graph && !in_loop => {
                let after = self.awaited(operands);
                self.after(after, |checker| body.iter().for_each(|x| checker.nested(x)));
            }
            Statement::Tail(expr) => {
                let message = match in_loop {
                    true => {
                        "a loop has no result\nhelp: assign this to a `let mut` that comes before the loop"
                    }
                    false => {
                        "an `after` block has no result\nhelp: name this with `let`, and use the name after the block"
                    }
                };
                self.errors.report(expr.place, message);
            }
            _ => self.pure(statement),
        }
    }

    pub(super) fn jump(&mut self, jump: Jump) -> Result<()> {
        let mut outward = self.flow.within.iter().rev();
        let message = match outward.find(|within| **within != Within::Side) {
            _ if self.flow.loops.is_empty() => format!("`{jump}` belongs in a loop"),
            Some(Within::Loop) => {
                self.flow.last_jump = Some(jump);
                self.flow.exits = Exits {
                    rest_of_step: Truth::Never,
                    next_step: if jump.breaks {
                        Truth::Never
                    } else {
                        Truth::Always
                    },
                };
                return Ok(());
            }
            Some(Within::On) => {
                format!("`{jump}` can't leave an `on` block\nhelp: put the `on` around the loop")
            }
            _ => format!(
                "`{jump}` can't leave an `if` that gives a value\n\
                 help: put it in an `if` of its own, before this statement"
            ),
        };
        self.errors.fail(jump.keyword, message)
    }

    /// Checks `rest`, which runs only if the step `goes_on`.
    fn unless_left(&mut self, jump: Jump, goes_on: NodeId, rest: &'a [Statement]) -> Result<()> {
        self.check_depth(jump.keyword.into())?;
        let (mut going, mut left) = (Side::default(), Side::default());
        left.exits = Exits {
            rest_of_step: Truth::Never,
            next_step: match self.flow.exits.next_step {
                same if same == Truth::If(goes_on) => Truth::Never,
                other => other,
            },
        };
        self.in_side(&mut going, Within::Side, |checker| checker.block(rest))?;
        let what = format!("what follows this `{jump}`");
        let joined = self.join(&flag(jump, goes_on), [going, left], Mode::Statements, &what)?;
        self.leave(joined);
        Ok(())
    }

    /// Whether a loop goes on to another step: it has met no `break`, and then `test` holds.
    pub(super) fn unless_broken(
        &mut self,
        jump: Jump,
        unbroken: NodeId,
        test: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<NodeId> {
        let (unbroken, mut sides) = (flag(jump, unbroken), [Side::default(), Side::default()]);
        let test = self.in_side(&mut sides[0], Within::Side, test)?;
        sides[0].values.push(test);
        sides[1].values.push(unbroken.clone());
        let joined = self.join(
            &unbroken,
            sides,
            Mode::Statements,
            "the test after this `break`",
        )?;
        Ok(joined.values[0].node)
    }
}

fn flag(jump: Jump, node: NodeId) -> Value {
    Value {
        node,
        indices: Vec::new(),
        label: jump.to_string().into(),
        place: jump.keyword.into(),
    }
}

//! The body of a `graph`: its statements in order, and the fields that they give its struct.

use std::collections::HashSet;

use eingraph_ir::Type;

use super::Checker;
use super::locals::Kind;
use super::numbers::Needs;
use super::tree::Tree;
use super::unit::{Field, FieldKind};
use super::value::Value;
use crate::ast::{After, Prefix, Statement};
use crate::errors::{Reported, Result, all};

/// What the statements so far have given.
#[derive(Default)]
struct Body<'a> {
    /// Each with the position of its local, whose last value it is.
    fields: Vec<Result<(&'a Prefix, usize)>>,
    names: HashSet<&'a str>,
    inputs: Vec<(String, Type)>,
    /// A mistake that leaves in doubt what the inputs or the dimensions were meant to be.
    broken: Option<Reported>,
}

impl<'a> Checker<'a, '_> {
    /// The fields, with their rows.
    pub(super) fn graph(&mut self, body: &'a [Statement]) -> Result<Vec<(Field<'a>, Tree)>> {
        let mut found = Body::default();
        let mut generics = self.item.generics.iter().flatten();
        if let Some(generic) = generics.find(|generic| generic.bound.is_some()) {
            let message = "a `graph` takes dimensions, but no element parameters\n\
                           help: write a generic `fn`, and call it from the `graph`";
            found
                .fields
                .push(self.errors.fail(generic.name.span(), message));
        }
        for statement in body {
            self.statement(statement, &mut found);
        }
        let fields = all(found.fields.into_iter().map(|field| self.finished(field?)));
        match found.broken {
            Some(reported) => Err(reported),
            None => self.solvable(&found.inputs, "input").and(fields),
        }
    }

    fn statement(&mut self, statement: &'a Statement, found: &mut Body<'a>) {
        self.defining = None;
        match statement {
            Statement::Input(prefix, input) => {
                let ty = self.input_type(input);
                match &ty {
                    Ok(ty) => found.inputs.extend(ty.named(&input.name)),
                    Err(reported) => found.broken = Some(*reported),
                }
                let local = self.input(&input.name, Kind::Input, ty);
                self.field(found, prefix, local);
            }
            Statement::Dim(..) => {}
            Statement::Var(binding) => {
                let name = &binding.pattern.names()[0];
                let local = self.initialised(name, binding);
                self.field(found, &binding.prefix, local);
            }
            Statement::UnsetVar(prefix, declared) => {
                let local = self.unset(declared);
                self.field(found, prefix, local);
            }
            Statement::Let(binding) => {
                let is_public = !binding.prefix.visibility.is_empty();
                for local in self.binding(binding).into_iter().filter(|_| is_public) {
                    self.field(found, &binding.prefix, local);
                }
            }
            Statement::Assignment(_)
            | Statement::Loop(_)
            | Statement::If(_)
            | Statement::Jump(_)
            | Statement::Assign(_) => self.pure(statement),
            Statement::After(After { operands, body, .. }) => {
                let after = self.awaited(operands);
                self.after(after, |checker| {
                    for statement in body {
                        checker.statement(statement, found);
                    }
                });
            }
            Statement::On(on) => self.on(on, &mut |checker, inner| checker.statement(inner, found)),
            Statement::Broken(_, reported) => {
                self.pure(statement);
                found.broken = Some(*reported);
            }
            Statement::Tail(expr) => {
                let message = "a `graph` has no result\nhelp: name this with `pub let`";
                found.fields.push(self.errors.fail(expr.place, message));
            }
        }
    }

    fn field(&mut self, found: &mut Body<'a>, prefix: &'a Prefix, position: usize) {
        let local = &self.locals.all[position];
        let name = local.name;
        if let (Kind::Variable, Err(reported)) = (local.kind, &local.value) {
            found.broken = Some(*reported);
        }
        if name.text == "_" {
            return;
        }
        if !found.names.insert(&name.text) {
            let message = format!(
                "`{}` has two fields called `{name}`\n\
                 each `input`, `var` and `pub let` becomes a field",
                self.item.name
            );
            return found.fields.push(self.errors.fail(name.span(), message));
        }
        found.fields.push(Ok((prefix, position)));
    }

    fn finished(&mut self, (prefix, position): (&'a Prefix, usize)) -> Result<(Field<'a>, Tree)> {
        let local = &self.locals.all[position];
        let (name, tree) = (local.name, local.value.clone()?);
        let kind = match local.kind {
            Kind::Input => FieldKind::Input,
            Kind::Variable => FieldKind::Variable,
            _ => FieldKind::Output,
        };
        if self.numbers.adaptable.get(&tree.columns[0]) == Some(&Needs::Quotient) {
            let place = name.span().into();
            self.refuse_rounding(
                &Value {
                    place,
                    ..tree.values().remove(0)
                },
                None,
            )?;
        }
        let ty = self.for_handles(self.type_of(&tree), name.span().into())?;
        Ok((
            Field {
                prefix,
                name,
                ty,
                kind,
            },
            tree,
        ))
    }
}

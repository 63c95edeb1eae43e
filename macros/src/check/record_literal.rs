//! A literal of a record, which is checked as a call whose parameters are the fields.

use eingraph_ir::Extent;
use eingraph_ir::table::{Form, Member, RecordName, Step};

use super::Checker;
use super::callable::Argument;
use super::record::no_member;
use super::tree::{Tree, TreeType, Wants, columns, field, record_id};
use super::unit::Port;
use crate::ast::{Expr, ExprKind, Literal};
use crate::errors::{Result, all};
use crate::print::listed;

/// How the value of a field comes from its argument.
enum Source {
    Same,
    /// An optional field that is given a value.
    Present,
    /// One that is given `()`, and so is no parameter.
    Absent(TreeType),
}

impl<'a> Checker<'a, '_> {
    pub(super) fn record(
        &mut self,
        literal: &'a Literal,
        expr: &Expr,
        wants: &Wants,
    ) -> Result<Tree> {
        let position = self.find_record(&literal.name)?;
        let mut callable = self.callable(position)?;
        let declared = callable.signature.results[0].form.clone();
        let Form::Record(name, members) = &declared else {
            unreachable!("a `struct` declares a record");
        };
        let is_like =
            |form: &Form| matches!(form, Form::Record(..)) && record_id(form) == Some(name.id);
        self.check_field_names(literal, &name.text, members)?;
        let base = literal.base.as_ref().map(|base| self.tree(base, wants));
        let base = base.transpose()?;
        if let Some(base) = base.as_ref().filter(|base| !is_like(&base.form)) {
            let (label, described) = (&base.label, self.described(base));
            let message = format!("`..` needs another {name}, but `{label}` is {described}");
            return self.errors.fail(base.place, message);
        }
        let own = base.as_ref().map(|base| Wants::of(&self.type_of(base)));
        let wants = Some(wants)
            .filter(|wants| is_like(&wants.form))
            .or(own.as_ref());

        let (mut arguments, mut sources, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (name, port) in std::mem::take(&mut callable.signature.parameters) {
            let mut ty = port.value().expect("a field is no `usize`").clone();
            let given = literal.fields.iter().find(|(own, _)| own.text == name.text);
            let inherited = base
                .as_ref()
                .and_then(|x| Some((x, field(&x.form, &name.text)?)));
            let mut source = Source::Same;
            if let (Some((_, value)), Form::Optional(..)) = (given, &ty.form) {
                ty = ty.parts().remove(0);
                source = Source::Present;
                if matches!(&value.kind, ExprKind::Tuple(parts) if parts.is_empty()) {
                    sources.push(Source::Absent(ty));
                    continue;
                }
            }
            arguments.push(match (given, wants, inherited) {
                (Some((_, value)), Some(wants), _) => {
                    (self.tree(value, &wants.field(&name.text))).map(Argument::Given)
                }
                (Some((_, value)), None, _) => Ok(Argument::Written(value)),
                (None, _, Some((base, (range, form)))) => Ok(Argument::Given(Tree {
                    form: form.clone(),
                    columns: base.columns[range].to_vec(),
                    label: format!("{}.{name}", base.label).into(),
                    place: base.place,
                })),
                (None, _, None) => {
                    missing.push((name, matches!(ty.form, Form::Optional(..))));
                    continue;
                }
            });
            callable.signature.parameters.push((name, Port::Value(ty)));
            sources.push(source);
        }
        if !missing.is_empty() {
            let optional = missing.iter().find(|(_, is_optional)| *is_optional);
            let help = optional.map_or(String::new(), |(name, _)| {
                format!("\nhelp: for a record without it, write `{name}: ()`")
            });
            let names = listed(missing.iter().map(|(name, _)| name));
            let message = format!("this `{}` lacks {names}{help}", literal.name);
            return self.errors.fail(literal.name.place, message);
        }

        let bound =
            self.bind_arguments(Ok(callable), all(arguments)?, &Wants::default(), expr.place)?;
        let elems = Vec::from_iter(bound.generics.elems.iter().map_while(Clone::clone));
        let (mut trees, mut fields, mut rows) = (bound.trees.iter(), Vec::new(), Vec::new());
        for (member, source) in members.iter().zip(sources) {
            let (form, own) = match source {
                Source::Absent(ty) => {
                    let mut ty = bound.generics.apply(&ty, &elems);
                    if let Some(wants) = wants.map(|wants| wants.field(&member.name)) {
                        ty = wants.as_type().unwrap_or(ty);
                    }
                    self.optional(ty, None)
                }
                source => {
                    let tree = trees.next().expect("each other field has an argument");
                    match source {
                        Source::Present => self.optional(self.type_of(tree), Some(tree)),
                        _ => (tree.form.clone(), tree.columns.clone()),
                    }
                }
            };
            fields.push(Member {
                form,
                ..member.clone()
            });
            rows.extend(own);
        }
        let name = match wants.map(|wants| &wants.form) {
            Some(Form::Record(written, _)) => written.clone(),
            _ => RecordName {
                arguments: [].into(),
                ..name.clone()
            },
        };
        Ok(Tree::of(expr, Form::Record(name, fields.into()), rows))
    }

    fn check_field_names(
        &mut self,
        literal: &Literal,
        record: &str,
        members: &[Member],
    ) -> Result<()> {
        let checked = literal.fields.iter().enumerate().map(|(n, (given, _))| {
            let message = if members.iter().all(|member| *member.name != given.text) {
                no_member(record, members, given)
            } else if literal.fields[..n].iter().any(|x| x.0.text == given.text) {
                format!("the field `{given}` is given twice")
            } else {
                return Ok(());
            };
            self.errors.fail(given.span(), message)
        });
        all(checked).map(drop)
    }

    /// The form and the rows of an optional field for `ty`, with its value or without one.
    fn optional(&mut self, ty: TreeType, value: Option<&Tree>) -> (Form, Vec<eingraph_ir::NodeId>) {
        let form = Form::Optional(Extent::from(value.iter().len()), ty.form.into());
        let mut rows = Vec::new();
        for (n, (column, ty)) in columns(&form).into_iter().zip(ty.columns).enumerate() {
            let inputs = value.iter().map(|tree| tree.columns[n]).collect();
            rows.push(self.store.add_each(Step::Stack, inputs, ty, column.each));
        }
        (form, rows)
    }
}

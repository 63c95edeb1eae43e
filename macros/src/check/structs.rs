//! `struct` items, and the written types that name them.

use std::collections::HashMap;

use eingraph_ir::limits::{MAX_COLUMNS, MAX_RECORD_DEPTH};
use eingraph_ir::table::{Form, Member};
use eingraph_ir::{Elem, Extent, Param, check_shape};

use super::Checker;
use super::tree::{TreeType, columns, depth, leaves, lengths};
use crate::ast::{self, ElemExpr, Expr, ExprKind, Generic, ItemKind, Name};
use crate::errors::{Place, Result, all};
use crate::print::{brief, commas, counted, needs_brackets};

impl Checker<'_, '_> {
    /// The record whose fields have these types.
    pub(super) fn declared_record(
        &mut self,
        members: &[&ast::Member],
        types: Vec<TreeType>,
    ) -> Result<TreeType> {
        let name = &self.item.name;
        if members.is_empty() {
            return self
                .errors
                .fail(name.span(), format!("`{name}` needs at least one field"));
        }
        let fields = members.iter().zip(&types).map(|(member, ty)| {
            let name = &member.declared.name.text;
            Member {
                name: name.as_str().into(),
                key: member.key.as_deref().unwrap_or(name).into(),
                form: ty.form.clone(),
            }
        });
        let form = Form::Record(name.text.as_str().into(), fields.collect());
        self.check_form(&form, name.span().into())?;
        let mut paths = HashMap::new();
        let owners = members
            .iter()
            .zip(&types)
            .flat_map(|(member, ty)| vec![member; ty.columns.len()]);
        for (column, owner) in columns(&form).into_iter().zip(owners) {
            if let Some(other) = paths.insert(column.key, column.path.clone()) {
                let message = format!(
                    "`{}` and `{}` of `{name}` would have one key in a file\nhelp: give one of them another `#[name]`",
                    &other[1..],
                    &column.path[1..]
                );
                return self.errors.fail(owner.declared.name.span(), message);
            }
        }
        Ok(TreeType {
            form,
            columns: types.into_iter().flat_map(|ty| ty.columns).collect(),
        })
    }

    pub(super) fn check_form(&mut self, form: &Form, place: Place) -> Result<()> {
        let (depth, width) = (depth(form), form.width());
        let message = if depth > MAX_RECORD_DEPTH {
            format!(
                "records and arrays may nest {MAX_RECORD_DEPTH} deep, and these nest {depth} deep"
            )
        } else if width > MAX_COLUMNS {
            format!(
                "a record may declare {MAX_COLUMNS} tensors, and this one has {width}\nhelp: put like fields in an array"
            )
        } else if !leaves(form).is_valid() {
            "the number of tensors in this record overflows".to_owned()
        } else {
            return Ok(());
        };
        self.errors.fail(place, message)
    }

    /// `Linear<I, 10>`.
    pub(super) fn record_type(
        &mut self,
        name: &Name,
        arguments: &[Expr],
        place: Place,
    ) -> Result<TreeType> {
        if arguments.is_empty()
            && self
                .generics
                .elems
                .iter()
                .any(|param| *param.name == name.text)
        {
            return self.errors.fail(place, needs_brackets(name));
        }
        let position = self.find_record(name)?;
        let header = &self.block.headers[position];
        let (item, signature, generics) = (
            header.item,
            header.signature.clone()?,
            header.generics.clone()?,
        );
        self.links
            .consts
            .extend(header.links.consts.iter().cloned());
        let declared = item.generics.as_ref().map_err(|reported| *reported)?;
        if declared.len() != arguments.len() {
            let takes = counted(declared.len(), "argument", "arguments");
            let brackets = match commas(declared.iter().map(|generic| &generic.name)) {
                names if names.is_empty() => names,
                names => format!("<{names}>"),
            };
            let message = format!(
                "`{name}` takes {takes} but is given {}\nit is declared as `{name}{brackets}`",
                arguments.len()
            );
            return self.errors.fail(place, message);
        }
        let (typed, sized): (Vec<_>, Vec<_>) = declared
            .iter()
            .zip(arguments)
            .partition(|(generic, _)| generic.bound.is_some());
        let extents = all(sized.iter().map(|(_, argument)| self.length(argument)));
        let elems = all(typed.iter().zip(&generics.elems).map(
            |(&(Generic { name: own, .. }, argument), param)| {
                let elem = self.elem_argument(argument)?;
                if elem.is_in(param.bound.members()) {
                    return Ok(elem);
                }
                let message = format!(
                    "`{name}` needs `{own}: {}`, but is given {elem}",
                    param.bound.name()
                );
                self.errors.fail(argument.place, message)
            },
        ));
        let (extents, elems) = (extents?, elems?);
        let value = |symbol: &_| {
            Some(extents[generics.dimensions.iter().position(|own| own == symbol)?].clone())
        };
        let ty = signature.results[0].substitute(&value, &elems);
        let shapes = ty.columns.iter().map(|column| column.shape.clone());
        for shape in shapes.chain(lengths(&ty.form).into_iter().map(|length| vec![length])) {
            check_shape(&shape).map_err(|error| {
                self.refuse(
                    error.note(format!("this is in a field of `{name}`")),
                    &[],
                    place,
                )
            })?;
        }
        self.check_form(&ty.form, place)?;
        Ok(ty)
    }

    fn elem_argument(&mut self, argument: &Expr) -> Result<Elem> {
        let real_of = |param: &&Param| argument.to_string() == format!("{}::Real", param.name);
        match (&argument.kind, self.generics.elems.iter().find(real_of)) {
            (_, Some(param)) => Ok(Elem::Param(param.clone()).real()),
            (ExprKind::Name(name), _) => self.elem(&ElemExpr {
                name: name.clone(),
                real: false,
            }),
            _ => self.errors.fail(
                argument.place,
                format!("expected an element type, found `{}`", brief(argument)),
            ),
        }
    }

    /// Refuses an array whose length only a run would give.
    pub(super) fn require_counted(&mut self, form: &Form, place: Place) -> Result<()> {
        (lengths(form).iter())
            .try_for_each(|length| self.require_built(length, "the length of an array", place))
    }

    /// Refuses an extent, which is `what`, unless it is known when the graph is built.
    pub(super) fn require_built(
        &mut self,
        extent: &Extent,
        what: &str,
        place: Place,
    ) -> Result<()> {
        let Some(symbol) = extent
            .symbols()
            .into_iter()
            .find(|symbol| self.generics.dimensions.contains(symbol))
        else {
            return Ok(());
        };
        let name = &symbol.name;
        let help = match self.item.kind {
            ItemKind::Graph => format!("move `{name}` from the angle brackets to `dim {name};`"),
            _ => "use a number, a const, or the length of an array that is a parameter".to_owned(),
        };
        let message = format!(
            "{what} must be known when the graph is built, but `{name}` may change from run to run\nhelp: {help}"
        );
        self.errors.fail(place, message)
    }
}

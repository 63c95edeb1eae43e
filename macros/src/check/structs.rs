//! `struct` items, and the written types that name them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use eingraph_ir::limits::{MAX_COLUMNS, MAX_RECORD_DEPTH};
use eingraph_ir::table::{Form, Member, POSITION, RecordName, RecordParam};
use eingraph_ir::{Elem, Extent, Param, check_shape};

use super::Checker;
use super::clues::value_in;
use super::suggest::did_you_mean;
use super::tree::{TreeType, columns, depth, leaves, lengths};
use crate::ast::{self, ElemExpr, Expr, ExprKind, Generic, ItemKind, Path, Term, TypeArgument};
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
                is_frozen: member.is_frozen,
            }
        });
        let mut hasher = DefaultHasher::new();
        (self.block.id, &name.text).hash(&mut hasher);
        let own = RecordName {
            text: name.text.as_str().into(),
            id: hasher.finish(),
            arguments: (self.generics.dimensions.iter().cloned().map(Extent::from)).collect(),
        };
        let form = Form::Record(own, fields.collect());
        self.check_form(&form, name.span().into())?;
        let mut paths = HashMap::new();
        let owners = members
            .iter()
            .zip(&types)
            .flat_map(|(member, ty)| vec![member; ty.columns.len()]);
        for (column, owner) in columns(&form).into_iter().zip(owners) {
            if let Some(other) = paths.insert(in_a_file(&column.key), column.path.clone()) {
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

    pub(super) fn record_param(&self, name: &str) -> Option<&RecordParam> {
        (self.generics.records.iter()).find(|own| *own.symbol.name == *name)
    }

    /// `R`, or `R<bool[]>`.
    fn leaves_type(&mut self, param: RecordParam, arguments: &[TypeArgument]) -> Result<TreeType> {
        let leaf = match arguments {
            [] => param.leaf(),
            [first, ..] => {
                let written = match (&first.value, &first.name, arguments.len()) {
                    (Term::Type(ty), None, 1) => self.written(ty)?.tensor().cloned(),
                    _ => None,
                };
                let name = &param.symbol.name;
                let message = format!(
                    "`{name}` may be given one tensor type without `...`, which each leaf then has\n\
                     help: write `{name}`, or `{name}<f32[]>` for a scalar at each leaf"
                );
                let written = written.filter(|ty| !ty.has_rest());
                written.ok_or_else(|| self.errors.report(first.value.place(), message))?
            }
        };
        Ok(TreeType {
            form: Form::Leaves(param.symbol),
            columns: vec![leaf],
        })
    }

    /// The argument for each name in the angle brackets of a `struct`, unless it has a default.
    fn type_arguments<'t>(
        &mut self,
        name: &Path,
        declared: &[Generic],
        has_default: &dyn Fn(&Generic) -> bool,
        (arguments, place): (&'t [TypeArgument], Place),
    ) -> Result<Vec<Option<&'t Term>>> {
        let names = || declared.iter().map(|generic| &*generic.name.text);
        let declaration = match commas(names()) {
            names if names.is_empty() => format!("it is declared as `{name}`"),
            names => format!("it is declared as `{name}<{names}>`"),
        };
        let mut terms = vec![None; declared.len().max(arguments.len())];
        for (position, argument) in arguments.iter().enumerate() {
            let own = match &argument.name {
                None => position,
                Some(given) => names().position(|own| own == given.text).ok_or_else(|| {
                    let help = did_you_mean(&given.text, names());
                    let message =
                        format!("`{name}` has no parameter `{given}`\n{declaration}{help}");
                    self.errors.report(given.span(), message)
                })?,
            };
            if terms[own].replace(&argument.value).is_some() {
                let message = format!("`{}` of `{name}` is given twice", declared[own].name);
                return self.errors.fail(argument.value.place(), message);
            }
        }
        let mut pairs = declared.iter().zip(&terms);
        let is_missing = pairs.any(|(generic, term)| term.is_none() && !has_default(generic));
        if !is_missing && terms.len() == declared.len() {
            return Ok(terms);
        }
        let takes = match declared.iter().filter(|x| !has_default(x)).count() {
            all if all == declared.len() => counted(all, "argument", "arguments"),
            fewest => format!("{fewest} to {} arguments", declared.len()),
        };
        let given = arguments.len();
        let message = format!("`{name}` takes {takes} but is given {given}\n{declaration}");
        self.errors.fail(place, message)
    }

    /// `Linear<I, 10>`.
    pub(super) fn record_type(
        &mut self,
        name: &Path,
        arguments: &[TypeArgument],
        place: Place,
    ) -> Result<TreeType> {
        let mut elems = self.generics.elems.iter();
        if arguments.is_empty() && elems.any(|param| *param.name == name.text) {
            return self.errors.fail(place, needs_brackets(name));
        }
        if let Some(param) = self.record_param(&name.text) {
            return self.leaves_type(param.clone(), arguments);
        }
        let position = self.find_record(name)?;
        let callable = self.callable(position)?;
        let (generics, item) = (&callable.generics, callable.item);
        let declared = item.generics.as_ref().map_err(|reported| *reported)?;
        let default = |name: &str| generics.defaults.iter().find(|(x, _)| *x.name == *name);
        let has_default = |generic: &Generic| default(&generic.name.text).is_some();
        let terms = self.type_arguments(name, declared, &has_default, (arguments, place))?;
        let term = |own: &str| terms[declared.iter().position(|x| x.name.text == own)?];

        let extents = all(generics.dimensions.iter().filter_map(|symbol| {
            let extent = self.as_expr(term(&symbol.name)?, "an extent");
            let extent = extent.and_then(|expr| match generics.flags.contains(symbol) {
                true => self.flag_extent(expr),
                false => self.length(expr),
            });
            Some(extent.map(|extent| (symbol.clone(), extent)))
        }));
        let elems = all(generics.elems.iter().filter_map(|param| {
            let argument = self.as_expr(term(&param.name)?, "an element type");
            Some(argument.and_then(|argument| self.elem_argument(name, param, argument)))
        }));
        let records = generics.records.iter();
        let records =
            all(records.filter_map(|x| Some(self.record_argument(term(&x.symbol.name)?))));
        let (mut extents, elems, records) = (extents?, elems?, records?);
        for (symbol, default) in generics
            .defaults
            .iter()
            .filter(|x| term(&x.0.name).is_none())
        {
            let value = default.substitute(&value_in(&extents));
            extents.push((symbol.clone(), value));
        }
        let mut ty = callable.signature.results[0].substitute(&value_in(&extents), &elems);
        for (param, record) in generics.records.iter().zip(&records) {
            ty = ty.with_record(param, record);
        }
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

    fn as_expr<'t>(&mut self, term: &'t Term, expected: &str) -> Result<&'t Expr> {
        match term {
            Term::Expr(expr) => Ok(expr),
            Term::Type(ty) => {
                (self.errors).fail(ty.place, format!("expected {expected}, found `{ty}`"))
            }
        }
    }

    fn record_argument(&mut self, term: &Term) -> Result<TreeType> {
        match term {
            Term::Type(ty) => self.written(ty),
            Term::Expr(expr) => match expr.as_path() {
                Some(path) => self.record_type(&path, &[], expr.place),
                None => {
                    let message = format!("expected the type of a record, found `{}`", brief(expr));
                    self.errors.fail(expr.place, message)
                }
            },
        }
    }

    fn elem_argument(&mut self, record: &Path, param: &Param, argument: &Expr) -> Result<Elem> {
        let elem = self.elem_named_by(argument)?;
        if elem.is_in(param.bound.members()) {
            return Ok(elem);
        }
        let (own, bound) = (&param.name, param.bound.name());
        let message = format!("`{record}` needs `{own}: {bound}`, but is given {elem}");
        self.errors.fail(argument.place, message)
    }

    fn elem_named_by(&mut self, argument: &Expr) -> Result<Elem> {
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
        let what = "the length of an array";
        (lengths(form).iter()).try_for_each(|length| self.require_built(length, what, place))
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

/// A column's key without the marks of its optional fields.
fn in_a_file(key: &str) -> String {
    let parts = key
        .split('.')
        .map(|part| match part.trim_end_matches(POSITION) {
            "" => part,
            name => name,
        });
    Vec::from_iter(parts).join(".")
}

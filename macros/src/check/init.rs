//! `init(seed)`, and the initial values of a `struct`'s fields that it computes.
//!
//! The body of a `struct` is a function from a seed and its dimensions to the record. Each field and each
//! entry of an array has a seed of its own, so its numbers don't depend on what the others draw.

use eingraph_ir::table::{self, Form, Property, RecordName};
use eingraph_ir::{Atom, DType, Elem, Extent, Number, Symbol, SymbolKind, Type};

use super::Checker;
use super::call::Made;
use super::clues::{Clues, value_in};
use super::locals::Kind;
use super::stated::Stated;
use super::tree::{Tree, TreeType, Wants, columns, paired_lengths, record_id};
use super::unit::{Callee, Generics, Inside, Port};
use super::value::{Value, Want};
use crate::ast::{Expr, ExprKind, ItemKind, Name, Parameter};
use crate::errors::{Result, all};

impl<'a> Checker<'a, '_> {
    /// The seed, if `expr` is a call of `init`.
    pub(super) fn as_init<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        match &expr.kind {
            ExprKind::Call(call) if self.calls_built_in(call, "init") => {
                match &call.arguments[..] {
                    [seed] if call.keywords.is_empty() => Some(seed),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn struct_of(&self, form: &Form) -> Option<usize> {
        let id = Some(record_id(form)?);
        self.block.headers.iter().position(|x| x.record_id() == id)
    }

    fn holds_any_record(&self, position: usize) -> bool {
        let generics = &self.block.headers[position].generics;
        generics.iter().any(|own| !own.records.is_empty())
    }

    /// The path of the first of a `struct`'s fields that has no initial value.
    pub(super) fn uninitialised(
        &self,
        fields: &[Result<(&Parameter, Result<Port>)>],
    ) -> Option<String> {
        let fields = fields.iter().flatten().filter(|(x, _)| x.default.is_none());
        let is_struct = matches!(self.item.kind, ItemKind::Struct(_));
        let first = self.item.parameters().first().map(|x| x.name.text.clone());
        let mut lacking = fields.filter_map(|(Parameter { name, .. }, port)| {
            let inner = port
                .iter()
                .find_map(|port| self.struct_of(&port.value()?.form));
            match inner.map(|inner| &self.block.headers[inner].uninitialised) {
                Some(path) => path.as_ref().map(|path| format!("{name}.{path}")),
                None => Some(name.text.clone()),
            }
        });
        let of_any_record = first.filter(|_| !self.generics.records.is_empty());
        lacking.next().or(of_any_record).filter(|_| is_struct)
    }

    /// `init(seed)` where a record or an array of them is wanted.
    pub(super) fn init(&mut self, seed: &'a Expr, expr: &Expr, wants: &Wants) -> Result<Tree> {
        let seed = self.whole(seed, &Want::of(&seed_type()))?;
        let seed = self.conform(seed, &seed_type(), "a seed must be")?;
        let Some(ty) = wants.as_type() else {
            let message = format!(
                "cannot tell the type of `{expr}`\nhelp: give it a `let` that states its type"
            );
            return self.errors.fail(expr.place, message);
        };
        self.initial_value(seed, &ty, expr)
    }

    fn initial_value(&mut self, mut seed: Value, ty: &TreeType, expr: &Expr) -> Result<Tree> {
        let (mut entry, mut each) = (ty.clone(), Vec::new());
        while let Form::Array(length, _) | Form::Optional(length, _) = &entry.form {
            each.push(length.clone());
            entry = entry.parts().remove(0);
        }
        let position = self.struct_of(&entry.form);
        let lacking = position.map(|own| &self.block.headers[own].uninitialised);
        let message = match (position, lacking, &entry.form) {
            (Some(position), Some(None), _) => {
                if !each.is_empty() {
                    let node = self.add_property(Property::Position, Vec::new(), each.clone());
                    let number = Value {
                        node,
                        ..seed.clone()
                    };
                    seed = self.folded(vec![seed, number], expr.place)?;
                }
                let mut made = self.call_of_struct(position, seed, entry, expr)?;
                let rows = self.add_call(&mut made, &each, expr).remove(0).columns;
                return Ok(Tree::of(expr, ty.form.clone(), rows));
            }
            (Some(position), ..) if self.holds_any_record(position) => format!(
                "`init` has no values for `{entry}`, which may hold any record\nhelp: write `zeros()`, or a literal"
            ),
            (_, Some(Some(path)), _) => format!(
                "`init` has no value for `{path}` of `{entry}`\n\
                 help: give that field one in its `struct`, as in `gain: f32[N] = ones()` or `= normal(seed)`"
            ),
            (.., Form::Record(name, _)) => format!(
                "`init` needs the `struct` `{name}`, which this block never names\n\
                 help: give it a `let` that states its type"
            ),
            _ => format!(
                "`init` gives a record, and {ty} is wanted here\nhelp: write `zeros()` or `normal(seed)`"
            ),
        };
        self.errors.fail(expr.place, message)
    }

    /// The dimensions of a `struct` as the type `ty` was written, if they are this item's and give the
    /// `pairs` of declared and actual extents.
    fn written_dimensions(
        &self,
        generics: &Generics,
        ty: &TreeType,
        pairs: &[(Extent, Extent)],
    ) -> Option<Vec<(Symbol, Extent)>> {
        let Form::Record(RecordName { arguments, .. }, _) = &ty.form else {
            return None;
        };
        let is_own =
            |symbol: &&Symbol| symbol.kind == SymbolKind::Const || self.generics.declares(symbol);
        let symbols = generics.dimensions.iter().cloned();
        let written = Vec::from_iter(symbols.zip(arguments.iter().cloned()));
        let fits = written.len() == generics.dimensions.len()
            && arguments.iter().all(|x| x.symbols().iter().all(is_own))
            && (pairs.iter()).all(|(own, actual)| own.substitute(&value_in(&written)) == *actual);
        fits.then_some(written)
    }

    /// The call that gives `ty`. Where that type was never written, a dimension that its fields don't tell
    /// has its default.
    fn call_of_struct(
        &mut self,
        position: usize,
        seed: Value,
        ty: TreeType,
        expr: &Expr,
    ) -> Result<Made<'a>> {
        let callable = self.callable(position)?;
        let (generics, declared) = (&callable.generics, &callable.signature.results[0]);
        let mut pairs = paired_lengths(&declared.form, &ty.form).unwrap_or_default();
        let types = || declared.columns.iter().zip(&ty.columns);
        for (own, wanted) in types() {
            pairs.extend(own.shape.iter().cloned().zip(wanted.shape.iter().cloned()));
        }
        let written = self.written_dimensions(generics, &ty, &pairs);
        let mut clues = Clues {
            dimensions: written.unwrap_or_default(),
            ..Clues::default()
        };
        clues.solve(generics, pairs.clone());
        // A divisor, as the groups of a convolution are, follows from the dividend.
        for (declared, actual) in &pairs {
            let declared = declared.substitute(&value_in(&clues.dimensions));
            if let [(1, [Atom::Quotient(over, under)])] = declared.terms()[..]
                && !over.symbols().iter().any(|own| generics.declares(own))
            {
                clues.solve(generics, vec![(under.clone(), over / actual)]);
            }
        }
        for (symbol, default) in &generics.defaults {
            if value_in(&clues.dimensions)(symbol).is_none() {
                let value = default.substitute(&value_in(&clues.dimensions));
                clues.dimensions.push((symbol.clone(), value));
                clues.solve(generics, pairs.clone());
            }
        }
        let elem = |param: &eingraph_ir::Param| {
            let found = types().find(|(own, _)| own.elem == Elem::Param(param.clone()));
            found
                .map(|(_, wanted)| wanted.elem.clone())
                .ok_or(param.name.clone())
        };
        let size = |symbol| value_in(&clues.dimensions)(symbol).ok_or(symbol.name.clone());
        let elems: std::result::Result<_, _> = generics.elems.iter().map(elem).collect();
        let sizes: std::result::Result<_, _> = generics.dimensions.iter().map(size).collect();
        let (elems, sizes) = elems
            .and_then(|elems| Ok((elems, sizes?)))
            .map_err(|open| {
                let message = format!(
                    "the fields of `{ty}` don't tell its `{open}`, which `init` needs\n\
                 help: give the call a `let` that states its type"
                );
                self.errors.report(expr.place, message)
            })?;
        Ok(Made {
            callee: Callee::Inside(Inside {
                item: callable.item,
                position,
                elems,
            }),
            arguments: vec![seed.into()],
            sizes,
            records: Vec::new(),
            results: vec![ty],
            passes_over: None,
        })
    }

    /// The body of a `struct`: its parameters, and the record. `seed` is the name that fields know
    /// theirs by. Only one that `is_whole` has a value for each field.
    pub(super) fn initialiser(
        &mut self,
        seed: &'a Name,
        ty: &TreeType,
        is_whole: bool,
    ) -> Result<(Vec<table::Parameter>, Vec<Tree>)> {
        let fields = self.item.parameters();
        if !is_whole && fields.iter().all(|field| field.default.is_none()) {
            return Ok(Default::default());
        }
        let mut parameters = vec![table::Parameter::Value(
            seed.text.as_str().into(),
            Form::Tensor,
        )];
        let dimensions = std::mem::take(&mut self.generics.dimensions);
        parameters.extend(dimensions.iter().cloned().map(table::Parameter::Size));
        // Each is known when the record is built, as far as an array needs it to be.
        self.generics.passed = dimensions;
        let local = self.input(seed, Kind::Parameter, Ok(seed_type().into()));
        let whole = self.locals.all[local].value.clone()?.values().remove(0);
        let numbered = fields.iter().zip(ty.parts()).zip(0..);
        let values = numbered.filter(|((field, _), _)| is_whole || field.default.is_some());
        let values = all(values.map(|((field, ty), number)| {
            let place = field.name.span().into();
            let node = self.number(
                Number::Int(number),
                Some(DType::I64),
                &Want::default(),
                place,
            )?;
            let number = Value {
                node,
                ..whole.clone()
            };
            let own = self.folded(vec![whole.clone(), number], place)?;
            self.locals
                .add(seed, Kind::Parameter, Ok(own.clone().into()));
            let value = self.initial_field(field, &ty, own)?;
            self.own_rows(&field.name.text, value)
        }));
        self.generics.dimensions = std::mem::take(&mut self.generics.passed);
        let record = Tree {
            form: ty.form.clone(),
            columns: values?.into_iter().flat_map(|tree| tree.columns).collect(),
            ..whole.into()
        };
        Ok((parameters, Vec::from_iter(is_whole.then_some(record))))
    }

    fn initial_field(&mut self, field: &'a Parameter, ty: &TreeType, seed: Value) -> Result<Tree> {
        let Some(expr) = &field.default else {
            let name = Expr {
                kind: ExprKind::Name(field.name.clone()),
                place: field.name.span().into(),
            };
            return self.initial_value(seed, ty, &name);
        };
        let entry = match ty.form {
            Form::Optional(..) => ty.parts().remove(0),
            _ => ty.clone(),
        };
        let stated = Stated {
            types: vec![Ok(entry)],
            places: vec![expr.place],
            place: expr.place,
            is_tuple: false,
            fills: true,
            is_result: false,
        };
        self.defining = Some(&field.name);
        let what = format!("`{}` is declared as", field.name);
        let value = self.stated(expr, &stated, &what).remove(0)?;
        let each = columns(&ty.form).into_iter().map(|column| column.each);
        let each: Vec<Vec<Extent>> = each.collect();
        let rows = value.columns.iter().zip(&each);
        Ok(Tree {
            form: ty.form.clone(),
            columns: rows
                .map(|(&row, each)| self.store.repeated(row, each))
                .collect(),
            ..value
        })
    }
}

fn seed_type() -> Type {
    Type::new(DType::I64, Vec::new())
}

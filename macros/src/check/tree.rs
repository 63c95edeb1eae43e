//! Values and types that may be records or arrays. A tensor is the tree with one column.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use eingraph_ir::table::{Form, Member, POSITION, RecordParam};
use eingraph_ir::{Elem, Extent, NodeId, RestAxes, Symbol, Type};

use super::value::{Value, Want};
use crate::ast::Expr;
use crate::errors::Place;
use crate::print::brief;

/// A checked expression of any form, with a row for each column.
#[derive(Clone)]
pub(super) struct Tree {
    pub form: Form,
    pub columns: Vec<NodeId>,
    pub label: Rc<str>,
    pub place: Place,
}

impl Tree {
    pub fn of(expr: &Expr, form: Form, columns: Vec<NodeId>) -> Self {
        Self {
            form,
            columns,
            label: brief(expr).into(),
            place: expr.place,
        }
    }

    /// Each column as a tensor that is called by its path.
    pub fn values(&self) -> Vec<Value> {
        let value = |(column, &node): (Column, &NodeId)| Value {
            node,
            indices: Vec::new(),
            label: format!("{}{}", self.label, column.path).into(),
            place: self.place,
        };
        columns(&self.form)
            .into_iter()
            .zip(&self.columns)
            .map(value)
            .collect()
    }
}

impl From<Value> for Tree {
    fn from(
        Value {
            node, label, place, ..
        }: Value,
    ) -> Self {
        Self {
            form: Form::Tensor,
            columns: vec![node],
            label,
            place,
        }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct TreeType {
    pub form: Form,
    pub columns: Vec<Type>,
}

impl TreeType {
    pub fn tensor(&self) -> Option<&Type> {
        (self.form == Form::Tensor).then(|| &self.columns[0])
    }

    /// The type of each column, under its path from `name`.
    pub fn named(&self, name: impl fmt::Display) -> Vec<(String, Type)> {
        let paths = columns(&self.form)
            .into_iter()
            .map(|column| format!("{name}{}", column.path));
        paths.zip(self.columns.iter().cloned()).collect()
    }

    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>, elems: &[Elem]) -> Self {
        let column = |ty: &Type| {
            let shape = ty.shape.iter().map(|extent| extent.substitute(value));
            Type::new(ty.elem.substitute(elems), shape.collect())
        };
        Self {
            form: self.form.substitute(value),
            columns: self.columns.iter().map(column).collect(),
        }
    }
}

impl TreeType {
    pub(super) fn spread(&self, axes: &RestAxes<'_>) -> Self {
        Self {
            form: self.form.clone(),
            columns: self.columns.iter().map(|ty| ty.spread(axes)).collect(),
        }
    }

    /// The type with `record` in place of the parameter `param`.
    pub(super) fn with_record(&self, param: &RecordParam, record: &Self) -> Self {
        let mut types = Vec::new();
        for (column, ty) in columns(&self.form).iter().zip(&self.columns) {
            match column.each.last().and_then(Extent::as_symbol) == Some(&param.symbol) {
                true if param.is_leaf(ty) => types.extend(record.columns.iter().cloned()),
                true => types.extend(record.columns.iter().map(|_| ty.clone())),
                false => types.push(ty.clone()),
            }
        }
        Self {
            form: with_form(&self.form, &param.symbol, &record.form),
            columns: types,
        }
    }

    /// The types of a record's fields, or of the entry of an array or an optional field.
    pub fn parts(&self) -> Vec<Self> {
        let forms = match &self.form {
            Form::Record(_, members) => members.iter().map(|member| &member.form).collect(),
            Form::Array(_, entry) | Form::Optional(_, entry) => vec![&**entry],
            Form::Tensor | Form::Leaves(_) => Vec::new(),
        };
        let mut types = self.columns.iter().cloned();
        let part = |form: &Form| Self {
            form: form.clone(),
            columns: types.by_ref().take(form.width()).collect(),
        };
        forms.into_iter().map(part).collect()
    }

    /// The part of `actual` that stands where this type first has the leaves of `param`.
    pub(super) fn part_for(&self, param: &RecordParam, actual: &Self) -> Option<Self> {
        match (&self.form, &actual.form) {
            (Form::Leaves(own), _) if *own == param.symbol && param.is_leaf(&self.columns[0]) => {
                return Some(actual.clone());
            }
            (Form::Record(own, _), Form::Record(other, _)) if own == other => {}
            (Form::Array(..), Form::Array(..)) | (Form::Optional(..), Form::Optional(..)) => {}
            _ => return None,
        }
        let mut pairs = self.parts().into_iter().zip(actual.parts());
        pairs.find_map(|(own, actual)| own.part_for(param, &actual))
    }
}

pub(super) fn with_form(form: &Form, param: &Symbol, record: &Form) -> Form {
    let inner = |form: &Form| with_form(form, param, record);
    match form {
        Form::Leaves(own) if own == param => record.clone(),
        Form::Tensor | Form::Leaves(_) => form.clone(),
        Form::Record(name, members) => {
            let members = members.iter().map(|member| Member {
                form: inner(&member.form),
                ..member.clone()
            });
            Form::Record(name.clone(), members.collect())
        }
        Form::Array(length, entry) => Form::Array(length.clone(), inner(entry).into()),
        Form::Optional(flag, entry) => Form::Optional(flag.clone(), inner(entry).into()),
    }
}

/// What an optional field holds when it is there. Any other form is its own.
pub(super) fn present(form: &Form) -> &Form {
    match form {
        Form::Optional(_, entry) => entry,
        _ => form,
    }
}

/// The `struct` under any arrays and optional fields.
pub(super) fn record_id(form: &Form) -> Option<u64> {
    match form {
        Form::Record(name, _) => Some(name.id),
        Form::Array(_, entry) | Form::Optional(_, entry) => record_id(entry),
        Form::Tensor | Form::Leaves(_) => None,
    }
}

impl From<Type> for TreeType {
    fn from(ty: Type) -> Self {
        Self {
            form: Form::Tensor,
            columns: vec![ty],
        }
    }
}

impl fmt::Display for TreeType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.form {
            Form::Tensor => self.columns[0].fmt(f),
            Form::Record(name, _) => name.fmt(f),
            Form::Array(length, _) => write!(f, "[{}; {length}]", self.parts()[0]),
            Form::Optional(flag, _) => match flag.known() {
                Some(0) => f.write_str("()"),
                Some(_) => self.parts()[0].fmt(f),
                None => write!(f, "{} if {flag}", self.parts()[0]),
            },
            Form::Leaves(param) if self.columns[0].has_rest() => f.write_str(&param.name),
            Form::Leaves(param) => write!(f, "{}<{}>", param.name, self.columns[0]),
        }
    }
}

/// What the surroundings suggest to each column. Like a [`Want`], it is never enforced.
#[derive(Clone)]
pub(super) struct Wants {
    pub form: Form,
    pub columns: Vec<Want>,
    /// Whether the shapes and lengths are all there, so that `zeros()` can take them.
    pub is_complete: bool,
}

impl Wants {
    pub fn of(ty: &TreeType) -> Self {
        Self {
            form: ty.form.clone(),
            columns: ty.columns.iter().map(Want::of).collect(),
            is_complete: true,
        }
    }

    /// The type, if all of it is known.
    pub fn as_type(&self) -> Option<TreeType> {
        let known = |want: &Want| Some(Type::new(want.elem.clone()?, want.shape.clone()?));
        let columns: Option<_> = self.columns.iter().map(known).collect();
        Some(TreeType {
            form: self.form.clone(),
            columns: columns.filter(|_| self.is_complete)?,
        })
    }

    pub fn tensor(&self) -> Want {
        match self.form {
            Form::Tensor => self.columns[0].clone(),
            _ => Want::default(),
        }
    }

    pub fn field(&self, name: &str) -> Self {
        field(&self.form, name).map_or_else(Self::default, |(range, form)| Self {
            form: present(form).clone(),
            columns: self.columns[range].to_vec(),
            is_complete: self.is_complete,
        })
    }

    pub fn entry(&self) -> Self {
        match &self.form {
            Form::Array(_, entry) => Self {
                form: Form::clone(entry),
                ..self.clone()
            },
            _ => Self::default(),
        }
    }
}

impl Default for Wants {
    fn default() -> Self {
        Want::default().into()
    }
}

impl From<Want> for Wants {
    fn from(want: Want) -> Self {
        Self {
            form: Form::Tensor,
            columns: vec![want],
            is_complete: false,
        }
    }
}

/// Where a column stands in its tree.
#[derive(Clone)]
pub(super) struct Column {
    /// As a message spells it: `.layers[_].weight`.
    pub path: String,
    /// As it ends a row's name: `.encoder.layer.:.weight`.
    pub key: String,
    /// The lengths of the arrays around it.
    pub each: Vec<Extent>,
    /// The number of its first copy among the leaves, and the step along each of those arrays.
    pub first: Extent,
    pub strides: Vec<Extent>,
    /// Whether it is in a `#[frozen]` field.
    pub is_frozen: bool,
}

impl Column {
    pub fn root() -> Self {
        Self {
            path: String::new(),
            key: String::new(),
            each: Vec::new(),
            first: Extent::ZERO,
            strides: Vec::new(),
            is_frozen: false,
        }
    }
}

pub(super) fn columns(form: &Form) -> Vec<Column> {
    fn add(form: &Form, mut at: Column, all: &mut Vec<Column>) {
        match form {
            Form::Tensor => all.push(at),
            Form::Record(_, members) => {
                for member in members.iter() {
                    let inner = Column {
                        path: format!("{}.{}", at.path, member.name),
                        key: joined(&at.key, &member.key),
                        is_frozen: at.is_frozen || member.is_frozen,
                        ..at.clone()
                    };
                    add(&member.form, inner, all);
                    at.first = at.first + leaves(&member.form);
                }
            }
            Form::Array(length, entry) => {
                at.path += "[_]";
                at.key.extend(['.', POSITION]);
                at.each.push(length.clone());
                at.strides.push(leaves(entry));
                add(entry, at, all);
            }
            Form::Optional(flag, entry) => {
                at.key.push(POSITION);
                at.each.push(flag.clone());
                at.strides.push(Extent::ZERO);
                add(entry, at, all);
            }
            Form::Leaves(param) => {
                at.key.extend(['.', POSITION]);
                at.each.push(param.clone().into());
                at.strides.push(Extent::ONE);
                all.push(at);
            }
        }
    }
    let mut all = Vec::new();
    add(form, Column::root(), &mut all);
    all
}

/// A row's name with one more field.
pub(super) fn joined(name: &str, key: &str) -> String {
    match key {
        "" => name.to_owned(),
        _ => format!("{name}.{}", key.replace(POSITION, "_")),
    }
}

pub(super) fn leaves(form: &Form) -> Extent {
    match form {
        Form::Tensor => Extent::ONE,
        Form::Record(_, members) => members
            .iter()
            .fold(Extent::ZERO, |sum, member| sum + leaves(&member.form)),
        Form::Array(length, entry) | Form::Optional(length, entry) => length * &leaves(entry),
        Form::Leaves(param) => param.clone().into(),
    }
}

pub(super) fn depth(form: &Form) -> usize {
    match form {
        Form::Tensor | Form::Leaves(_) => 0,
        Form::Record(_, members) => {
            1 + members
                .iter()
                .map(|member| depth(&member.form))
                .max()
                .unwrap_or(0)
        }
        Form::Array(_, entry) | Form::Optional(_, entry) => 1 + depth(entry),
    }
}

/// The columns and the form of a record's field.
pub(super) fn field<'f>(form: &'f Form, name: &str) -> Option<(Range<usize>, &'f Form)> {
    let Form::Record(_, members) = form else {
        return None;
    };
    let position = members.iter().position(|member| *member.name == *name)?;
    let start = members[..position]
        .iter()
        .map(|member| member.form.width())
        .sum();
    let form = &members[position].form;
    Some((start..start + form.width(), form))
}

/// The lengths of the two forms' arrays and optional fields in pairs, if they differ in nothing else.
pub(super) fn paired_lengths(a: &Form, b: &Form) -> Option<Vec<(Extent, Extent)>> {
    match (a, b) {
        (Form::Tensor, Form::Tensor) => Some(Vec::new()),
        (Form::Leaves(a), Form::Leaves(b)) if a == b => Some(Vec::new()),
        (Form::Record(a_name, a), Form::Record(b_name, b)) if a_name == b_name => {
            let inner = a
                .iter()
                .zip(b.iter())
                .map(|(a, b)| paired_lengths(&a.form, &b.form));
            Some(inner.collect::<Option<Vec<_>>>()?.concat())
        }
        (Form::Array(a_length, a), Form::Array(b_length, b))
        | (Form::Optional(a_length, a), Form::Optional(b_length, b)) => Some(
            [
                vec![(a_length.clone(), b_length.clone())],
                paired_lengths(a, b)?,
            ]
            .concat(),
        ),
        _ => None,
    }
}

/// The length of each array in the form.
pub(super) fn lengths(form: &Form) -> Vec<Extent> {
    let pairs = paired_lengths(form, form).into_iter().flatten();
    pairs.map(|(length, _)| length).collect()
}

//! Values and types that may be records or arrays. A tensor is the tree with one column.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use eingraph_ir::table::{Form, POSITION};
use eingraph_ir::{Elem, Extent, NodeId, Symbol, Type};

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
            Form::Array(length, entry) => {
                let entry = Self {
                    form: Form::clone(entry),
                    columns: self.columns.clone(),
                };
                write!(f, "[{entry}; {length}]")
            }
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

    pub fn tensor(&self) -> Want {
        match self.form {
            Form::Tensor => self.columns[0].clone(),
            _ => Want::default(),
        }
    }

    pub fn field(&self, name: &str) -> Self {
        field(&self.form, name).map_or_else(Self::default, |(range, form)| Self {
            form: form.clone(),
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
}

impl Column {
    pub fn root() -> Self {
        Self {
            path: String::new(),
            key: String::new(),
            each: Vec::new(),
            first: Extent::ZERO,
            strides: Vec::new(),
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
        Form::Array(length, entry) => length * &leaves(entry),
    }
}

pub(super) fn depth(form: &Form) -> usize {
    match form {
        Form::Tensor => 0,
        Form::Record(_, members) => {
            1 + members
                .iter()
                .map(|member| depth(&member.form))
                .max()
                .unwrap_or(0)
        }
        Form::Array(_, entry) => 1 + depth(entry),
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

/// The lengths of the two forms' arrays in pairs, if they differ in nothing else.
pub(super) fn paired_lengths(a: &Form, b: &Form) -> Option<Vec<(Extent, Extent)>> {
    match (a, b) {
        (Form::Tensor, Form::Tensor) => Some(Vec::new()),
        (Form::Record(a_name, a), Form::Record(b_name, b)) if a_name == b_name => {
            let inner = a
                .iter()
                .zip(b.iter())
                .map(|(a, b)| paired_lengths(&a.form, &b.form));
            Some(inner.collect::<Option<Vec<_>>>()?.concat())
        }
        (Form::Array(a_length, a), Form::Array(b_length, b)) => Some(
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

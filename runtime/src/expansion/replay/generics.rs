//! Functions of any rank and over any record: what `...` and each leaf stand for in one call.
//!
//! A row that holds the leaves of a record parameter has a copy for each, and each copy has the shape
//! and the element type of its leaf.

use std::borrow::Cow;

use eingraph_ir::table::{Parameter, Property, RecordParam, Row, Step, covers};
use eingraph_ir::{DType, Elem, Extent, Number, Op, Symbol, Type, count};

use super::rows::Copies;
use super::{Column, Layout, Replay};
use crate::error::{Error, Result};

impl<'a> Replay<'a> {
    fn rest_symbol(&self) -> Option<&'a Symbol> {
        self.table.dimensions.iter().find(|symbol| symbol.is_rest())
    }

    /// The type of a parameter's column, as the table has it.
    pub(super) fn declared(&self, column: usize) -> &'a Type {
        match &self.table.rows[column].step {
            Step::Apply(Op::Input(ty)) => ty,
            _ => unreachable!("a table starts with its parameters"),
        }
    }

    /// Takes what `...` and the leaves stand for from the first argument that tells, which is then
    /// checked with the others.
    pub(super) fn bind_generics(&mut self, layout: &Layout) -> Result<()> {
        let table = self.table;
        if self.rest_symbol().is_none() && table.records.is_empty() {
            return Ok(());
        }
        let given = self.given(layout)?;
        let columns = || given.iter().enumerate().filter(|(_, all)| !all.is_empty());
        if let Some(symbol) = self.rest_symbol() {
            let is_own = |other: &Symbol| other == symbol;
            let has_own = |ty: &Type| ty.shape.iter().any(|x| x.as_rest().is_some_and(is_own));
            if let Some((column, all)) = columns().find(|(x, _)| has_own(self.declared(*x))) {
                let aligned = self.declared(column).align(all[0].rank(), &is_own);
                let axes = aligned.and_then(|aligned| aligned.rest);
                let axes = axes.ok_or_else(|| self.too_few_axes(column, all[0].rank()))?;
                self.rest = all[0].shape[axes].to_vec();
            } else if let Some(&axes) = self.site.passed.get(table.passed.len()) {
                self.rest = fresh_axes("...", axes)?;
            }
        }
        for (param, record) in table.records.iter().zip(&self.site.records) {
            let first = columns().find(|(column, _)| param.is_leaf(self.declared(*column)));
            let leaves = first.map_or(&[][..], |(_, all)| &all[..record.keys.len()]);
            self.check_leaves(param, &record.keys, leaves)?;
            self.leaves.push(leaves.to_vec());
        }
        Ok(())
    }

    /// The types of the arguments' columns. Each axis of a new input is a dimension of its own.
    fn given(&self, layout: &Layout) -> Result<Vec<Vec<Type>>> {
        let mut types = Vec::new();
        for argument in self.site.arguments.iter().flatten() {
            types.push(argument.entry().node.ty.clone());
        }
        let (mut kinds, mut keys) = (self.site.kinds.iter(), layout.record.keys.iter());
        for parameter in &self.table.parameters {
            let Parameter::Value(_, form) = parameter else {
                kinds.next();
                continue;
            };
            let leaves = self.layout(std::slice::from_ref(form))?.order().len();
            for (&(dtype, rank), key) in kinds.by_ref().take(leaves).zip(&mut keys) {
                types.push(Type::new(dtype, fresh_axes(key, rank)?));
            }
        }
        let mut columns = vec![Vec::new(); layout.width()];
        for (&column, ty) in layout.order().iter().zip(types) {
            columns[column].push(ty);
        }
        Ok(columns)
    }

    fn too_few_axes(&self, column: usize, rank: usize) -> Error {
        let name = self.table.rows[column].name.as_deref().unwrap_or_default();
        let (item, axes) = (&self.table.name, count(rank, "axis", "axes"));
        Error::invalid(format!(
            "parameter `{name}` of `{item}` is {}, but is given a tensor with {axes}",
            self.declared(column)
        ))
    }

    /// Refuses leaves whose element types the body does not allow.
    fn check_leaves(&self, param: &RecordParam, keys: &[String], leaves: &[Type]) -> Result<()> {
        let (item, name) = (&self.table.name, &param.symbol.name);
        for (key, ty) in keys.iter().zip(leaves) {
            let wanted = match param.elem.substitute(&self.elems) {
                Elem::Param(own) if !ty.elem.is_in(own.bound.members()) => {
                    format!("a `{}`", own.bound.name())
                }
                Elem::Param(_) if param.is_uniform && ty.elem != leaves[0].elem => {
                    format!("one element type, here {},", leaves[0].elem)
                }
                known @ Elem::Known(_) if known != ty.elem => known.to_string(),
                _ => continue,
            };
            return Err(Error::invalid(format!(
                "`{item}` needs {wanted} in every leaf of `{name}`, but `{key}` holds {}",
                ty.elem
            )));
        }
        Ok(())
    }

    fn leaf(&self, record: usize, copy: usize) -> Option<&Type> {
        let leaves = &self.leaves[record];
        leaves.get(copy.checked_rem(leaves.len())?)
    }

    /// The item's element types, and then that of each record parameter at a copy.
    fn elems_of_copy(&self, copy: usize) -> Cow<'_, [Elem]> {
        let mut elems = Cow::Borrowed(&self.elems[..]);
        for (record, param) in self.table.records.iter().enumerate() {
            let own = self.leaf(record, copy).map(|leaf| leaf.elem.clone());
            elems.to_mut().push(own.unwrap_or(match &param.elem {
                Elem::Param(param) => param.bound.members()[0].into(),
                other => other.clone(),
            }));
        }
        elems
    }

    /// What an element type comes to in a copy. A leaf that `map` passes over may be outside a bound,
    /// and then nothing reads the row.
    pub(super) fn dtype_of_copy(&self, elem: &Elem, copy: usize) -> DType {
        let dtype = elem.substitute(&self.elems_of_copy(copy)).known();
        let is_allowed = |dtype: &DType| match elem {
            Elem::Param(param) => param.bound.members().contains(dtype),
            _ => true,
        };
        dtype.filter(is_allowed).unwrap_or(DType::F64)
    }

    /// The axes of the `...` that has the id of `symbol`.
    fn axes(&self, symbol: &Symbol, copy: usize) -> Option<&[Extent]> {
        if self.rest_symbol().is_some_and(|own| own.id == symbol.id) {
            return Some(&self.rest);
        }
        let record = (self.table.records.iter()).position(|x| x.symbol.id == symbol.id)?;
        Some(self.leaf(record, copy).map_or(&[], |leaf| &leaf.shape))
    }

    /// As a number, a `...` is the product of its axes.
    pub(super) fn value_in_copy(&self, symbol: &Symbol, copy: usize) -> Option<Extent> {
        let product = || self.axes(symbol, copy).map(Extent::product);
        self.value(symbol).or_else(product)
    }

    pub(super) fn ty_of_copy(&self, ty: &Type, copy: usize) -> Type {
        let value = |symbol: &Symbol| self.value_in_copy(symbol, copy);
        let ty = ty.spread(&|symbol| self.axes(symbol, copy));
        ty.substitute(&value, &self.elems_of_copy(copy))
    }

    /// `op`, which is that of `row` but perhaps for its element type, with all that this call knows.
    pub(super) fn op_of_copy(&self, row: &Row, op: &Op, copy: usize) -> Op {
        let value = |symbol: &Symbol| self.value_in_copy(symbol, copy);
        let shapes = row.inputs.iter().map(|x| &*self.table.rows[x.0].rest_shape);
        let mut op = Cow::Borrowed(op);
        if !row.rest_shape.is_empty() || shapes.clone().any(|shape| !shape.is_empty()) {
            let axes = |symbol: &Symbol| self.axes(symbol, copy);
            op = Cow::Owned(op.spread(&Vec::from_iter(shapes), &axes));
        }
        op.substitute(&value, &self.elems_of_copy(copy))
    }

    /// The constant that `property` is for each copy.
    pub(super) fn property(&self, copies: &Copies<'_>, property: &Property) -> Result<Column> {
        let mut column = Vec::new();
        for copy in 0..copies.count {
            let number = match property {
                Property::Position => Number::Int(copy as i64),
                Property::Rank => {
                    let leaf = self.nodes[copies.row.inputs[0].0][copy];
                    Number::Int(self.graph.read().entry(leaf).node.ty.rank() as i64)
                }
                Property::Frozen(own) => {
                    let mut frozen = copies.record.iter().map(|record| &record.frozen);
                    Number::Bool(*own || frozen.any(|all| all[copy % all.len()]))
                }
                Property::Named { path, patterns } => {
                    let path = copies.spelt(path, copy);
                    Number::Bool(patterns.iter().any(|pattern| covers(pattern, &path)))
                }
            };
            let dtype = match number {
                Number::Bool(_) => DType::Bool,
                _ => DType::I64,
            };
            let name = copies.name(copy, "constant");
            column.push(self.build(name, |builder| builder.scalar(number, dtype.into()))?);
        }
        Ok(column)
    }
}

fn fresh_axes(name: &str, rank: usize) -> Result<Vec<Extent>> {
    let mut axes = vec![Extent::ZERO; rank.min(eingraph_ir::limits::MAX_RANK + 1)];
    eingraph_ir::check_shape(&axes).map_err(Error::rule)?;
    for (axis, extent) in axes.iter_mut().enumerate() {
        *extent = crate::Extent::dimension(&format!("{name}.shape[{axis}]")).0;
    }
    Ok(axes)
}

//! The nodes of one row: one for each of its copies.

use eingraph_ir::limits::check_entries;
use eingraph_ir::table::{POSITION, Row, Step};
use eingraph_ir::{
    Builder, Condition, Conditions, DType, Elem, Extent, Function, NodeId, Op, Reducer, RuleError,
    Symbol, Type,
};

use super::{Column, Replay, Scalar};
use crate::error::{Error, Result};
use crate::expansion::layout::RecordLayout;

/// The copies of a row.
#[derive(Clone)]
pub(super) struct Copies<'a> {
    pub(super) row: &'a Row,
    name: Option<&'a str>,
    owner: &'a str,
    /// The length of each array around it.
    lengths: Vec<usize>,
    pub(super) count: usize,
    /// The record whose leaves the last of those counts, if it is a record parameter.
    pub(super) record: Option<&'a RecordLayout>,
}

impl Copies<'_> {
    /// For nodes that are only a step towards the row's own.
    pub(super) fn unnamed(&self) -> Self {
        Self {
            name: None,
            ..self.clone()
        }
    }

    /// Where a copy stands in each array.
    fn positions(&self, copy: usize) -> impl Iterator<Item = usize> {
        let mut inner = self.count;
        self.lengths.iter().map(move |length| {
            inner /= length;
            copy / inner % length
        })
    }

    /// Unnamed rows are called `statement/op`, so that they never take a name that the source uses.
    pub(super) fn name(&self, copy: usize, op: &str) -> String {
        match self.name {
            Some(name) => self.spelt(name, copy),
            None => format!("{}/{op}", self.owner),
        }
    }

    /// `pattern` with the positions of a copy.
    pub(super) fn spelt(&self, pattern: &str, copy: usize) -> String {
        let mut parts = pattern.split(POSITION);
        let mut name = parts.next().unwrap_or_default().to_owned();
        for (depth, (position, part)) in (1..).zip(self.positions(copy).zip(parts)) {
            match self.record.filter(|_| depth == self.lengths.len()) {
                Some(record) if record.keys[position].is_empty() => drop(name.pop()),
                Some(record) => name += &record.keys[position].replace(POSITION, "_"),
                None if name.ends_with('.') => name += &position.to_string(),
                None => {}
            }
            name += part;
        }
        name
    }
}

impl<'a> Replay<'a> {
    pub(super) fn copies(&self, position: usize) -> Result<Copies<'a>> {
        let (row, owner) = (&self.table.rows[position], self.owners[position]);
        let lengths: Vec<_> = row
            .each
            .iter()
            .map(|length| self.length(length))
            .collect::<Result<_>>()?;
        let count = lengths
            .iter()
            .fold(1, |count: usize, &length| count.saturating_mul(length));
        check_entries(count, owner).map_err(Error::rule)?;
        Ok(Copies {
            row,
            name: row.name.as_deref(),
            owner,
            lengths,
            count,
            record: (row.each.last()).and_then(|last| self.records().get(last.as_symbol()?)),
        })
    }

    /// Calls and loops recurse through here, so its frame stays small.
    pub(super) fn row(&mut self, position: usize) -> Result<Column> {
        match &self.table.rows[position].step {
            Step::Call(call) => self.returned = self.call(position, call)?,
            Step::Loop { .. } => self.repeat(position)?,
            Step::Branch(branch) => self.returned = self.branch(position, branch)?,
            _ => return self.plain_row(position),
        }
        Ok(Vec::new())
    }

    fn plain_row(&mut self, position: usize) -> Result<Column> {
        let copies = self.copies(position)?;
        let (row, owner) = (copies.row, copies.owner);
        match &row.step {
            _ if row.untyped.is_some() => {
                let column = self.untyped_row(position, &copies)?;
                Ok(self.noting_renames(row, column))
            }
            Step::Apply(Op::Input(ty)) if self.site.arguments.is_some() => {
                let nodes =
                    self.all_under(&self.returned[position], ty, &self.conditions, owner)?;
                if row.is_target {
                    self.own(&copies, nodes)
                } else {
                    Ok(nodes)
                }
            }
            Step::Apply(op) => {
                let column = self.apply(&copies, op, &[])?;
                Ok(self.noting_renames(row, column))
            }
            Step::Const { slot } => {
                let truth = self.definition.values[*slot];
                Ok(vec![self.build(copies.name(0, "constant"), |builder| {
                    constant(builder, truth, DType::Bool.into())
                })?])
            }
            Step::Random {
                is_normal,
                ty,
                first,
                strides,
            } => {
                let seed = self.nodes[row.inputs[0].0][0];
                let random = |copy| {
                    let ty = self.ty_of_copy(ty, copy);
                    let steps = copies.positions(copy).zip(strides);
                    let leaf = steps.fold(first.clone(), |leaf, (position, stride)| {
                        leaf + stride * &position.into()
                    });
                    let stream = self.extent(&leaf).known().unwrap_or_default() as u32;
                    match is_normal {
                        true => self.scoped(owner, || {
                            self.build(copies.name(copy, "normal"), |b| b.normal(seed, &ty, stream))
                        }),
                        false => self.build(copies.name(copy, "uniform"), |b| {
                            b.uniform(seed, &ty, stream)
                        }),
                    }
                };
                (0..copies.count).map(random).collect()
            }
            Step::Extern => {
                self.returned = self.external()?;
                Ok(Vec::new())
            }
            &Step::Derive {
                kind,
                values,
                targets,
            } => {
                self.returned = self.scoped(owner, || self.derive(row, kind, values, targets))?;
                Ok(Vec::new())
            }
            Step::Call(_) | Step::Loop { .. } | Step::Branch(_) | Step::Carried | Step::End => {
                unreachable!("these have methods of their own")
            }
            Step::Result { position, ty } => {
                let nodes = self.all_under(&self.returned[*position], ty, &[], owner)?;
                self.own(&copies, nodes)
            }
            Step::Leaf(property) => self.property(&copies, property),
            Step::Pick(at) => {
                let start = self.entry(row, at)? * copies.count;
                Ok(self.nodes[row.inputs[0].0][start..][..copies.count].to_vec())
            }
            Step::Put(at) => {
                let (mut all, new) = (
                    self.nodes[row.inputs[0].0].clone(),
                    &self.nodes[row.inputs[1].0],
                );
                all[self.entry(row, at)? * new.len()..][..new.len()].copy_from_slice(new);
                Ok(all)
            }
            Step::Ensure(message) => self.ensure(&copies, message),
            Step::Stack => Ok(self.flat(&row.inputs)),
            Step::Fold(function) => Ok(vec![self.fold(&copies, *function)?]),
        }
    }

    /// [`under`](Self::under) for each copy of a column.
    fn all_under(
        &self,
        column: &Column,
        ty: &Type,
        conditions: &[Condition],
        owner: &str,
    ) -> Result<Column> {
        let mut nodes = Vec::new();
        for (copy, &node) in column.iter().enumerate() {
            nodes.push(self.under(node, &self.ty_of_copy(ty, copy), conditions, owner)?);
        }
        Ok(nodes)
    }

    /// A product is that of one vector, which keeps its exponent apart. The rest combine in a
    /// balanced tree, so that a sum is pairwise.
    fn fold(&self, copies: &Copies<'_>, function: Function) -> Result<NodeId> {
        let mut parts = self.flat(&copies.row.inputs);
        if parts.is_empty() {
            let message = format!("`{}` reduces a record that has no tensors", copies.owner);
            return Err(Error::invalid(message));
        }
        if function == Function::Mul {
            for part in &mut parts {
                *part = self.build(copies.name(0, "reshape"), |b| {
                    b.reshape(*part, vec![Extent::product(&b.ty(*part).shape)])
                })?;
            }
            let all = self.build(copies.name(0, "concat"), |b| b.concat(&parts, 0))?;
            let (reducer, axes) = (Reducer::Prod, vec![0]);
            return self.build(copies.name(0, reducer.name()), |b| {
                b.apply(Op::Reduce { reducer, axes }, &[all])
            });
        }
        while parts.len() > 1 {
            let combine = |pair: &[NodeId]| match pair {
                [odd] => Ok(*odd),
                _ => self.build(copies.name(0, function.name()), |b| b.map(function, pair)),
            };
            parts = parts.chunks(2).map(combine).collect::<Result<_>>()?;
        }
        Ok(parts[0])
    }

    /// Passes on the nodes of a row, having noted where their values come from if it renames.
    fn noting_renames(&mut self, row: &Row, column: Column) -> Column {
        for &node in column.iter().filter(|_| row.renames) {
            let store = self.graph.read();
            let source = store.entry(node).node.inputs[0];
            let value = self
                .renamed
                .get(&source)
                .copied()
                .unwrap_or_else(|| store.read_by(source));
            self.renamed.insert(node, value);
        }
        column
    }

    /// Runs `build` with the nodes that it adds named `owner/…`.
    pub(super) fn scoped<R>(&self, owner: &str, build: impl FnOnce() -> Result<R>) -> Result<R> {
        self.graph
            .name_scope(&format!("{}{owner}/", self.prefix), build)
    }

    /// `nodes`, or new ones with their values if the row has a name or a gradient must tell it apart.
    pub(super) fn own(&self, copies: &Copies<'_>, nodes: Column) -> Result<Column> {
        if copies.row.name.is_none() && !copies.row.is_target {
            return Ok(nodes);
        }
        let same = |(copy, node)| {
            self.build(copies.name(copy, "ensure"), |builder| {
                builder.apply(Op::Ensure(builder.ty(node).shape.clone()), &[node])
            })
        };
        nodes.into_iter().enumerate().map(same).collect()
    }

    /// The position `at` in the outermost array of the row's first input.
    fn entry(&self, row: &Row, at: &Extent) -> Result<usize> {
        let array = row.inputs[0].0;
        let (length, at) = (
            self.length(&self.table.rows[array].each[0])?,
            self.extent(at),
        );
        let known = at.known().and_then(|at| usize::try_from(at).ok());
        known.filter(|&at| at < length).ok_or_else(|| {
            let (owner, item) = (self.owners[array], &self.table.name);
            Error::invalid(format!("position {at} is out of bounds for an array of length {length} in `{owner}` of `{item}`"))
        })
    }

    /// The nodes of `op`. An untyped row gives the `numbers` to read in place of its own inputs.
    pub(super) fn apply(&self, copies: &Copies<'_>, op: &Op, numbers: &[Column]) -> Result<Column> {
        let (row, mut column) = (copies.row, Vec::new());
        for copy in 0..copies.count {
            let mut op = self.op_of_copy(row, op, copy);
            let inputs = self.without_counters(&mut op, &row.inputs);
            let mut inputs = self.columns(&inputs);
            for (position, column) in row.numbers().zip(numbers) {
                inputs[position] = column;
            }
            let inputs = Vec::from_iter(inputs.iter().map(|column| column[copy % column.len()]));
            let mut conditions = Conditions::default();
            for condition in &row.conditions {
                let condition = condition.substitute(&|x: &Symbol| self.value_in_copy(x, copy));
                conditions.recheck(condition).map_err(Error::rule)?;
            }
            let conditions = conditions.take();
            let is_optional = copies.name.is_none() && !row.is_target && conditions.is_empty();
            column.push(self.build(copies.name(copy, op.name()), |builder| {
                (conditions.into_iter()).for_each(|condition| builder.conditions.defer(condition));
                // With the consts filled in, many views and checks turn out to do nothing.
                match op {
                    Op::View { shape, subscripts } if is_optional => {
                        builder.view(inputs[0], shape, subscripts)
                    }
                    Op::Reshape(shape) | Op::Ensure(shape)
                        if is_optional && shape == builder.ty(inputs[0]).shape =>
                    {
                        Ok(inputs[0])
                    }
                    Op::Cast(to) if is_optional => builder.cast(inputs[0], to),
                    op => builder.apply(op, &inputs),
                }
            })?);
        }
        Ok(column)
    }
}

pub(super) fn constant(
    builder: &mut Builder<'_>,
    value: Scalar,
    elem: Elem,
) -> Result<NodeId, RuleError> {
    let Some(im) = value.im else {
        return builder.scalar(value.re, elem);
    };
    let parts = [
        builder.scalar(value.re, elem.real())?,
        builder.scalar(im, elem.real())?,
    ];
    builder.map(Function::Complex, &parts)
}

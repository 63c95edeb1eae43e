//! The nodes of one row: one for each of its copies.

use eingraph_ir::limits::check_entries;
use eingraph_ir::table::{POSITION, Row, Step};
use eingraph_ir::{
    Builder, Conditions, DType, Elem, Extent, Function, NodeId, Op, Reducer, RuleError, Symbol,
};

use super::{Column, Replay, Scalar};
use crate::error::{Error, Result};

/// The copies of a row.
#[derive(Clone)]
pub(super) struct Copies<'a> {
    pub(super) row: &'a Row,
    name: Option<&'a str>,
    owner: &'a str,
    /// The length of each array around it.
    lengths: Vec<usize>,
    pub(super) count: usize,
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
        let Some(name) = self.name else {
            return format!("{}/{op}", self.owner);
        };
        let mut parts = name.split(POSITION);
        let first = parts.next().unwrap_or_default().to_owned();
        (self.positions(copy).zip(parts)).fold(first, |name, (position, part)| {
            format!("{name}{position}{part}")
        })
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
        })
    }

    /// Calls and loops recurse through here, so its frame stays small.
    pub(super) fn row(&mut self, position: usize) -> Result<Column> {
        let (row, owner) = (&self.table.rows[position], self.owners[position]);
        match &row.step {
            Step::Call {
                slot,
                arguments,
                sizes,
                results,
            } => {
                self.returned = self.call(*slot, row, owner, arguments, sizes, results)?;
            }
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
                let ty = self.ty(ty);
                let nodes = self.returned[position]
                    .iter()
                    .map(|&node| self.under(node, &ty, &self.conditions, owner));
                let nodes = nodes.collect::<Result<_>>()?;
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
                let (seed, ty) = (self.nodes[row.inputs[0].0][0], self.ty(ty));
                let random = |copy| {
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
            Step::Call { .. } | Step::Loop { .. } | Step::Branch(_) | Step::Carried | Step::End => {
                unreachable!("these have methods of their own")
            }
            Step::Result { position, ty } => {
                let ty = self.ty(ty);
                let nodes = self.returned[*position]
                    .iter()
                    .map(|&node| self.under(node, &ty, &[], owner));
                self.own(&copies, nodes.collect::<Result<_>>()?)
            }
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
            Step::Stack => Ok(self.flat(&row.inputs)),
            Step::Fold(function) => Ok(vec![self.fold(&copies, *function)?]),
        }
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
        let (row, value) = (copies.row, |symbol: &Symbol| self.value(symbol));
        let mut op = op.substitute(&value, &self.elems);
        let inputs = self.without_counters(&mut op, &row.inputs);
        let (mut inputs, mut conditions) = (self.columns(&inputs), Conditions::default());
        for (position, column) in row.numbers().zip(numbers) {
            inputs[position] = column;
        }
        for condition in &row.conditions {
            conditions
                .recheck(condition.substitute(&value))
                .map_err(Error::rule)?;
        }
        let conditions = conditions.take();
        let is_optional = copies.name.is_none() && !row.is_target && conditions.is_empty();
        let node = |copy: usize| {
            let inputs: Vec<_> = inputs
                .iter()
                .map(|column| column[copy % column.len()])
                .collect();
            self.build(copies.name(copy, op.name()), |builder| {
                conditions
                    .iter()
                    .for_each(|condition| builder.conditions.defer(condition.clone()));
                // With the consts filled in, many views and checks turn out to do nothing.
                match op.clone() {
                    Op::View { shape, subscripts } if is_optional => {
                        builder.view(inputs[0], shape, subscripts)
                    }
                    Op::Ensure(shape) if is_optional && shape == builder.ty(inputs[0]).shape => {
                        Ok(inputs[0])
                    }
                    Op::Cast(to) if is_optional => builder.cast(inputs[0], to),
                    op => builder.apply(op, &inputs),
                }
            })
        };
        (0..copies.count).map(node).collect()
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

//! Adding an item's table to a graph.
//!
//! Each row goes through its rule again, with the extents and element types of this call, so the
//! graph trusts nothing that the macro concluded.

mod branches;
mod calls;
mod derivatives;
mod external;
mod facts;
mod generics;
mod known;
mod loops;
mod recipes;
mod rows;
mod scopes;
mod untyped;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use eingraph_ir::limits::MAX_ENTRIES;
use eingraph_ir::table::{FIRST_VALUE, Form, POSITION, Scope, Side, Sides, Table};
use eingraph_ir::{
    Builder, Condition, Elem, Extent, NodeId, Number, Op, Operand, RuleError, Symbol, SymbolKind,
    Type, list,
};

use self::recipes::Versions;
use super::definition::Definition;
use super::layout::{Column, Layout, Records};
use super::scalar::Scalar;
use super::site::{Built, Site, Tensors};
use crate::error::{Error, Result};
use crate::graph::{AnyTensor, Draft, Graph, OpenScope, RESULT};

/// Adds the item's nodes in the open scopes.
pub(super) fn replay(site: &Site, definition: &Definition<'_>, table: &Table) -> Built {
    Replay::new(site, definition, table).run()
}

/// Refuses arguments that don't fit the item's parameters.
pub(super) fn check_arguments(
    site: &Site,
    definition: &Definition<'_>,
    table: &Table,
) -> Result<()> {
    Replay::new(site, definition, table).bind().map(drop)
}

/// Adds only the inputs of an instance of a `fn`, and gives a call on them besides.
pub(super) fn inputs_of(
    site: &Site,
    definition: &Definition<'_>,
    table: &Table,
) -> Result<(Site, Tensors)> {
    Replay::new(site, definition, table).call_on_inputs()
}

struct Replay<'a> {
    site: &'a Site,
    graph: &'a Graph,
    definition: &'a Definition<'a>,
    table: &'a Table,
    /// The name scopes that are open around the item.
    prefix: Arc<str>,
    /// For each row, the name of the statement that it is part of.
    owners: Vec<&'a str>,
    /// The value of each const and dimension, and of the variables of loops that are unrolled.
    symbols: Vec<(&'a Symbol, Extent)>,
    elems: Vec<Elem>,
    /// The axes that `...` stands for.
    rest: Vec<Extent>,
    /// The type of each leaf of each record parameter.
    leaves: Vec<Vec<Type>>,
    /// What the arguments must still meet at run time.
    conditions: Vec<Condition>,
    at: Cursor<'a>,
    sides: Sides,
    /// Whether a branch has turned out not to fit in a body, after which those that can are selects.
    selects: bool,
    /// The nodes of each row, from when it was last added.
    nodes: Vec<Column>,
    /// The columns of the arguments, or of the latest call, gradient or loop.
    returned: Vec<Column>,
    versions: Versions,
    /// For each node of a row that renames, the node that has its value.
    renamed: HashMap<NodeId, NodeId>,
}

/// How far a replay has got.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    row: usize,
    /// The scopes that have not been entered yet.
    scopes: &'a [Scope],
    /// The side of a branch that is being added. The rows of any other are passed over.
    side: Option<Side>,
}

impl<'a> Replay<'a> {
    /// Boxed, as each call in progress has one.
    fn new(site: &'a Site, definition: &'a Definition<'a>, table: &'a Table) -> Box<Self> {
        let consts = table.consts.iter().zip(definition.extents);
        let known = consts.chain(table.passed.iter().zip(&site.passed));
        let elems = definition.elems.iter();
        Box::new(Self {
            site,
            graph: &site.graph,
            definition,
            table,
            prefix: site.graph.name_prefix(),
            owners: owners(table),
            symbols: known
                .map(|(symbol, &value)| (symbol, value.into()))
                .collect(),
            elems: elems.map(|dtype| dtype.to_ir().into()).collect(),
            rest: Vec::new(),
            leaves: Vec::new(),
            conditions: Vec::new(),
            at: Cursor {
                row: 0,
                scopes: &table.scopes,
                side: None,
            },
            sides: Sides::new(&table.rows),
            selects: false,
            nodes: vec![Vec::new(); table.rows.len()],
            returned: Vec::new(),
            versions: Versions::default(),
            renamed: HashMap::new(),
        })
    }

    fn run(&mut self) -> Built {
        let parameters = self.bind()?;
        self.choose_versions();
        let first_new = self.graph.version();
        self.rows_until(self.table.rows.len())
            .map_err(|error| self.explained(error))?;
        self.outputs(parameters, first_new)
    }

    fn outputs(&self, parameters: Layout, first_new: usize) -> Built {
        let table = self.table;
        let results = self.layout(&table.results)?;
        let outputs = results
            .leaves(&self.columns(&table.outputs))
            .into_iter()
            .map(|mut node| {
                // The scopes around a call hold for it even if it only returns an argument.
                if node.0 < first_new {
                    node = self.add(RESULT, |draft| Ok(draft.in_scopes(node)))?;
                }
                // A result may depend on a dimension without reading the argument that gave it.
                let ty = self.graph.read().entry(node).node.ty.clone();
                Ok(self
                    .graph
                    .handle(self.under(node, &ty, &self.conditions, RESULT)?))
            });
        let mut built = Tensors::new(outputs.collect::<Result<_>>()?);
        if self.site.arguments.is_none() {
            self.add_inputs(&mut built)?;
        }
        built.lengths.parameters.clone_from(parameters.lengths());
        built.lengths.results.clone_from(results.lengths());
        Ok(built)
    }

    /// Adds the rows up to `end`, each inside its scopes.
    fn rows_until(&mut self, end: usize) -> Result<()> {
        // A `fn` may hold `on` blocks, so recursing for them would use stack at every level of calls.
        let mut places = OpenPlaces::new();
        while self.at.row < end {
            let Cursor { row, scopes, side } = self.at;
            places.retain(|(end, _)| *end > row);
            if let Some((scope, later)) = scopes.split_first().filter(|(x, _)| x.start == row) {
                self.at.scopes = later;
                if self.sides.innermost(scope.end - 1) == side {
                    self.enter(scope, &mut places)?;
                }
                continue;
            }
            if self.sides.innermost(row) == side {
                // A loop leaves the cursor at its last row.
                let column = self.row(row)?;
                self.nodes[self.at.row] = column;
            }
            self.at.row += 1;
        }
        Ok(())
    }

    /// Adds to a shape error the statement that failed and the values given to the constructor.
    fn explained(&self, error: Error) -> Error {
        let passed = self.table.passed.iter().zip(&self.site.passed);
        let passed = list(passed.map(|(symbol, value)| format!("`{}` is {value}", symbol.name)));
        match error {
            Error::Invalid { message } if !passed.is_empty() => {
                let (owner, item) = (self.owners[self.at.row], &self.table.name);
                Error::invalid(format!(
                    "{message}\nthis is in `{owner}` of `{item}`, where {passed}"
                ))
            }
            other => other,
        }
    }

    fn value(&self, symbol: &Symbol) -> Option<Extent> {
        if let (SymbolKind::Const, Some(slot)) = (symbol.kind, symbol.id.checked_sub(FIRST_VALUE)) {
            return Some(match self.definition.values[slot as usize].re {
                Number::Int(value) => Extent::from_i64(value),
                Number::Bool(_) | Number::Float(_) => Extent::INVALID,
            });
        }
        let known = self.symbols.iter().find(|(known, _)| *known == symbol);
        known.map(|(_, value)| value.clone())
    }

    fn extent(&self, extent: &Extent) -> Extent {
        extent.substitute(&|symbol| self.value(symbol))
    }

    fn ty(&self, ty: &Type) -> Type {
        self.ty_of_copy(ty, 0)
    }

    fn records(&self) -> Records<'a> {
        Records(&self.table.records, &self.site.records)
    }

    /// The number of entries of an array.
    fn length(&self, declared: &Extent) -> Result<usize> {
        let length = self.extent(declared);
        let known = length.known().and_then(|known| usize::try_from(known).ok());
        known.filter(|&known| known <= MAX_ENTRIES).ok_or_else(|| {
            let item = &self.table.name;
            Error::invalid(format!("`{item}` has an array of length {length}, and a length must be from 0 to {MAX_ENTRIES}"))
        })
    }

    fn layout(&self, forms: &[Form]) -> Result<Layout> {
        let mut layout = Layout::default();
        for form in forms {
            let mut length = |declared: &_| self.length(declared);
            layout.add(RESULT, form, self.records(), &mut length)?;
        }
        Ok(layout)
    }

    fn columns(&self, rows: &[NodeId]) -> Vec<&Column> {
        rows.iter().map(|row| &self.nodes[row.0]).collect()
    }

    /// All the copies of `rows`, one row after another.
    fn flat(&self, rows: &[NodeId]) -> Vec<NodeId> {
        rows.iter()
            .flat_map(|row| &self.nodes[row.0])
            .copied()
            .collect()
    }

    /// The reverse of [`flat`](Self::flat), for tensors that correspond to those of `rows`.
    fn regrouped(&self, rows: &[NodeId], tensors: &[AnyTensor]) -> Vec<Column> {
        let mut ids = tensors.iter().map(|tensor| tensor.entry().id);
        rows.iter()
            .map(|row| ids.by_ref().take(self.nodes[row.0].len()).collect())
            .collect()
    }

    fn handles(&self, nodes: &[NodeId]) -> Vec<AnyTensor> {
        nodes.iter().map(|&node| self.graph.handle(node)).collect()
    }

    /// `node`, under exactly the type `ty` and subject to `conditions`.
    fn under(
        &self,
        node: NodeId,
        ty: &Type,
        conditions: &[Condition],
        owner: &str,
    ) -> Result<NodeId> {
        let tensor = self.graph.handle(node);
        let found = operand(&tensor);
        if found.ty == ty && conditions.is_empty() {
            return Ok(node);
        }
        self.build(format!("{owner}/ensure"), |builder| {
            conditions
                .iter()
                .for_each(|condition| builder.conditions.defer(condition.clone()));
            let mistake = || {
                let item = &self.table.name;
                RuleError::new(format!(
                    "`{item}` states that `{owner}` is {ty}, but {}",
                    found.typed()
                ))
            };
            if found.ty.elem != ty.elem {
                return Err(mistake());
            }
            for (stated, extent) in ty.shape.iter().zip(&found.ty.shape) {
                builder.conditions.equal(stated, extent, mistake)?;
            }
            builder.apply(Op::Ensure(ty.shape.clone()), &[node])
        })
    }

    fn build(
        &self,
        name: impl Display,
        rule: impl FnOnce(&mut Builder<'_>) -> Result<NodeId, RuleError>,
    ) -> Result<NodeId> {
        self.add(name, |draft| {
            rule(&mut draft.builder()).map_err(Error::rule)
        })
    }

    /// Names that differ only in case are different in the source, and so they stay.
    fn add(
        &self,
        name: impl Display,
        build: impl FnOnce(&mut Draft<'_>) -> Result<NodeId>,
    ) -> Result<NodeId> {
        self.graph.extend(|draft| {
            let node = build(draft)?;
            draft.name_exactly(node, format!("{}{name}", self.prefix));
            Ok(node)
        })
    }
}

fn owners(table: &Table) -> Vec<&str> {
    let mut owner = RESULT;
    let mut owners: Vec<_> = (table.rows.iter().rev())
        .map(|row| {
            // The row of a record's leaf is called `statement.path`, and that of an optional field has a mark.
            owner = row
                .name
                .as_deref()
                .and_then(|name| name.split(['.', POSITION]).next())
                .unwrap_or(owner);
            owner
        })
        .collect();
    owners.reverse();
    owners
}

fn operand(tensor: &AnyTensor) -> Operand<'_> {
    Operand {
        name: tensor.name(),
        ty: &tensor.entry().node.ty,
    }
}

/// The scopes of `on` blocks, outermost first, each with the row that it ends before.
pub(super) type OpenPlaces = Vec<(usize, OpenScope)>;

//! The rows of a branch, added as its two bodies. If its test is known already, only the side that
//! is taken is added, and as ordinary nodes.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use eingraph_ir::table::Branch;
use eingraph_ir::{Builder, Condition, Function, NodeId, Op};

use super::rows::Copies;
use super::{Column, Cursor, Replay};
use crate::error::Result;
use crate::expansion::depth::Level;

/// Adds the first side or the second, and gives its columns.
type AddSide<'s, 'a> = dyn FnMut(&mut Replay<'a>, usize) -> Result<Vec<Column>> + 's;

impl<'a> Replay<'a> {
    /// The columns of the branch at row `position`.
    pub(super) fn branch(&mut self, position: usize, branch: &Branch) -> Result<Vec<Column>> {
        let _level = Level::open(&self.table.name)?;
        let (at, inputs) = (self.at, &self.table.rows[position].inputs);
        let known = self.known(inputs[0]);
        if let Some(truth) = known.filter(|_| !branch.has_assigns(inputs)) {
            return self.side(position, branch, usize::from(truth == 0));
        }
        if !(branch.may_select && self.selects) {
            let has_failed = Cell::new(false);
            let test = self.nodes[inputs[0].0][0];
            let columns = self.cond(test, self.owners[position], &mut |replay, side| {
                (replay.side(position, branch, side)).inspect_err(|_| has_failed.set(true))
            });
            // A function of another block may place its nodes, or make variables.
            if columns.is_ok() || has_failed.get() || !branch.may_select {
                return columns;
            }
            (self.selects, self.at) = (true, at);
        }
        self.select(position, branch)
    }

    fn side(&mut self, position: usize, branch: &Branch, side: usize) -> Result<Vec<Column>> {
        let (table, outer) = (self.table, self.at);
        for &(start, end) in &branch.sides[side] {
            self.at = Cursor {
                row: start,
                scopes: &table.scopes[table.scopes.partition_point(|x| x.start < start)..],
                side: Some((position, side)),
            };
            self.rows_until(end)?;
        }
        self.at = outer;
        let given = branch.given(&table.rows[position].inputs, side);
        Ok(self.columns(given).into_iter().cloned().collect())
    }

    fn select(&mut self, position: usize, branch: &Branch) -> Result<Vec<Column>> {
        let then = self.side(position, branch, 0)?;
        let otherwise = self.side(position, branch, 1)?;
        let test = self.nodes[self.table.rows[position].inputs[0].0][0];
        let select = |(&a, &b): (&NodeId, &NodeId)| {
            let name = format!("{}/select", self.owners[position]);
            self.build(name, |builder| builder.map(Function::Select, &[test, a, b]))
        };
        let columns = then.iter().zip(&otherwise);
        columns
            .map(|(a, b)| a.iter().zip(b).map(select).collect())
            .collect()
    }

    /// An `ensure` is a branch whose second side cannot run. The planner drops it if it can settle the test.
    pub(super) fn ensure(&mut self, copies: &Copies<'_>, message: &Arc<str>) -> Result<Column> {
        let [x, test] = [0, 1].map(|input| self.nodes[copies.row.inputs[input].0][0]);
        let refusal = |builder: &mut Builder<'_>| {
            builder
                .conditions
                .defer(Condition::never(Arc::clone(message)));
            builder.apply(Op::Ensure(builder.ty(x).shape.clone()), &[x])
        };
        let mut columns = self.cond(test, self.owners[self.at.row], &mut |replay, side| {
            Ok(vec![vec![match side {
                0 => x,
                _ => replay.build(copies.name(0, "ensure"), refusal)?,
            }]])
        })?;
        Ok(columns.remove(0))
    }

    /// A branch on `test`, whose own nodes are named `owner/…`.
    pub(super) fn cond(
        &mut self,
        test: NodeId,
        owner: &str,
        add: &mut AddSide<'_, 'a>,
    ) -> Result<Vec<Column>> {
        let (graph, scope) = (self.graph, format!("{}{owner}/", self.prefix));
        let (outside, lengths) = (graph.version(), RefCell::new(Vec::new()));
        let shared = RefCell::new((self, add));
        let trace = |side| {
            let (replay, add) = &mut *shared.borrow_mut();
            let columns = add(replay, side);
            replay.forget_from(outside);
            let columns = columns?;
            lengths.replace(columns.iter().map(Vec::len).collect());
            Ok(replay.handles(&columns.concat()))
        };
        let branched = graph.name_scope(&scope, || {
            graph.cond_erased(&graph.handle(test), &mut || trace(0), &mut || trace(1))
        })?;
        let mut ids = branched.values.iter().map(|value| value.entry().id);
        let column = |length| ids.by_ref().take(length).collect();
        Ok(lengths.into_inner().into_iter().map(column).collect())
    }

    /// Drops what is noted of the nodes from `first` on. They move into a body, and later ones take
    /// their ids.
    pub(super) fn forget_from(&mut self, first: usize) {
        self.renamed.retain(|node, _| node.0 < first);
    }
}

//! The rows of a loop, added once as its body, or once for each step if it is unrolled.

use eingraph_ir::limits::{check_nodes, check_unrolled};
use eingraph_ir::table::{Step, Steps};
use eingraph_ir::{
    Builder, DType, Extent, Function, NodeId, Number, Op, Positions, RuleError, Symbol, Trips,
};

use super::{Column, Replay};
use crate::error::{Error, Result};
use crate::expansion::depth::Level;

/// The first and the last row of a loop.
#[derive(Clone, Copy)]
struct Rows {
    head: usize,
    end: usize,
}

/// What a step gives.
struct Next {
    columns: Vec<Column>,
    /// Whether it lets the loop go on, if it has a say.
    goes_on: Option<NodeId>,
}

/// The range of a loop that finds out its count as it runs.
#[derive(Clone, Copy)]
struct Range {
    start: NodeId,
    end: NodeId,
    is_inclusive: bool,
}

/// What the steps of an unrolled loop add, so that one which is far too long is refused early.
#[derive(Default)]
struct Growth {
    nodes: usize,
    /// What the latest step added, and how many in a row have added that.
    added: usize,
    alike: usize,
}

impl Growth {
    /// So many steps that are alike are taken to show what the rest will add.
    const EVIDENCE: usize = 1024;

    fn check(&mut self, nodes: usize, steps_left: i64, item: &str) -> Result<()> {
        let added = nodes - std::mem::replace(&mut self.nodes, nodes);
        self.alike = if added == self.added {
            self.alike + 1
        } else {
            1
        };
        self.added = added;
        let rest = added.saturating_mul(steps_left as usize);
        match self.alike < Self::EVIDENCE {
            true => Ok(()),
            false => check_nodes(nodes.saturating_add(rest), item).map_err(Error::rule),
        }
    }
}

type AddStep<'s, 'a> = dyn FnMut(&mut Replay<'a>, NodeId, Vec<Column>) -> Result<Next> + 's;

impl Range {
    /// Whether it has a number after `counter`, and that step has let the loop go on.
    fn goes_past(
        self,
        builder: &mut Builder<'_>,
        mut counter: NodeId,
        goes_on: Option<NodeId>,
    ) -> Result<NodeId, RuleError> {
        if !self.is_inclusive {
            let one = integer(builder, &Extent::ONE)?;
            counter = builder.map(Function::Add, &[counter, one])?;
        }
        let has_more = builder.map(Function::Lt, &[counter, self.end])?;
        goes_on.map_or(Ok(has_more), |x| builder.map(Function::And, &[has_more, x]))
    }
}

impl<'a> Replay<'a> {
    /// Runs the loop whose variable is row `head`, and leaves the cursor at the row that ends it.
    pub(super) fn repeat(&mut self, head: usize) -> Result<()> {
        let Step::Loop {
            symbol,
            steps,
            end,
            unrolls,
        } = &self.table.rows[head].step
        else {
            unreachable!("only a loop's first row leads here");
        };
        let (rows, count) = (Rows { head, end: *end }, self.count(head, steps));
        let _level = Level::open(&self.table.name)?;
        self.returned = match count {
            Some((start, count)) if *unrolls => self.unrolled(rows, symbol, &start, &count)?,
            Some((start, count)) if self.test_at_end(rows).is_none() => {
                self.counted(rows, &start, count)?
            }
            count => self.tested(rows, steps, count)?,
        };
        self.at.row = *end;
        Ok(())
    }

    /// The first value of the variable and the most steps, if the run has no part in them.
    fn count(&self, head: usize, steps: &Steps) -> Option<(Extent, Extent)> {
        match (steps, self.operands(head)) {
            (Steps::Count { start, count }, _) => Some((self.extent(start), self.extent(count))),
            (Steps::Between { is_inclusive }, &[start, end]) => {
                let start = self.known(start)?;
                let count = self.known(end)?.checked_sub(start)?;
                let count = count.checked_add((*is_inclusive).into())?;
                Some((Extent::from_i64(start), Extent::from_i64(count)))
            }
            _ => None,
        }
    }

    /// The inputs of a loop that it does not carry.
    fn operands(&self, head: usize) -> &'a [NodeId] {
        let row = &self.table.rows[head];
        &row.inputs[row.carried().len()..]
    }

    fn test_at_end(&self, Rows { head, end }: Rows) -> Option<NodeId> {
        let rows = &self.table.rows;
        rows[end]
            .inputs
            .get(1 + rows[head].carried().len())
            .copied()
    }

    fn counted(&mut self, rows: Rows, start: &Extent, count: Extent) -> Result<Vec<Column>> {
        let name = self.copies(rows.head)?.name(0, "step");
        self.rolled(
            rows,
            Trips::Count(count),
            None,
            &mut |replay, step, carried| {
                let counter = replay.build(&name, |builder| match *start == Extent::ZERO {
                    true => builder.apply(Op::Ensure(Vec::new()), &[step]),
                    false => integer(builder, start)
                        .and_then(|start| builder.map(Function::Add, &[start, step])),
                })?;
                replay.step(rows, counter, carried)
            },
        )
    }

    /// A loop that asks before each step whether to take it.
    fn tested(
        &mut self,
        rows: Rows,
        steps: &Steps,
        count: Option<(Extent, Extent)>,
    ) -> Result<Vec<Column>> {
        let name = self.copies(rows.head)?.name(0, "step");
        let test_name = format!("{}/test", self.owners[rows.end]);
        let (range, starts) = self.range(rows, steps, count, &test_name)?;
        self.rolled(
            rows,
            Trips::While,
            Some(starts),
            &mut |replay, step, carried| {
                let Some(range) = range else {
                    return replay.step(rows, step, carried);
                };
                let counter =
                    replay.build(&name, |b| b.map(Function::Add, &[range.start, step]))?;
                let mut next = replay.step(rows, counter, carried)?;
                next.goes_on = Some(replay.build(&test_name, |builder| {
                    range.goes_past(builder, counter, next.goes_on)
                })?);
                Ok(next)
            },
        )
    }

    /// The range of a loop, if it has one, and whether it takes a first step.
    fn range(
        &self,
        rows: Rows,
        steps: &Steps,
        count: Option<(Extent, Extent)>,
        name: &str,
    ) -> Result<(Option<Range>, NodeId)> {
        let operand = |position: usize| self.nodes[self.operands(rows.head)[position].0][0];
        let range = match (count, steps) {
            (Some((start, count)), _) => Range {
                end: self.build(name, |builder| integer(builder, &(&start + &count)))?,
                start: self.build(name, |builder| integer(builder, &start))?,
                is_inclusive: false,
            },
            (None, &Steps::Between { is_inclusive }) => Range {
                start: operand(0),
                end: operand(1),
                is_inclusive,
            },
            (None, _) => return Ok((None, operand(0))),
        };
        let test = if range.is_inclusive {
            Function::Le
        } else {
            Function::Lt
        };
        let starts = self.build(name, |builder| builder.map(test, &[range.start, range.end]))?;
        Ok((Some(range), starts))
    }

    /// Adds a loop whose body `add` gives, from the number of the step and the carried values. It
    /// carries its test too, if it has one that it `starts` by.
    fn rolled(
        &mut self,
        rows: Rows,
        trips: Trips,
        starts: Option<NodeId>,
        add: &mut AddStep<'_, 'a>,
    ) -> Result<Vec<Column>> {
        let (graph, head) = (self.graph, &self.table.rows[rows.head]);
        let (initial, tests) = (head.carried(), starts.iter().len());
        let first = self.handles(&[starts.as_slice(), &self.flat(initial)].concat());
        let scope = format!("{}{}/", self.prefix, self.owners[rows.end]);
        // An error about a position names the body's input, and not what renames it.
        let variable = head.name.as_deref().unwrap_or("step");
        let outside = graph.version();
        let last = graph.name_scope(&scope, || {
            graph.loop_erased(trips, variable, &first, &mut |step, carried| {
                let columns = self.regrouped(initial, &carried[tests..]);
                let next = add(self, step.entry().id, columns)?;
                let nodes = [next.goes_on.as_slice(), &next.columns.concat()].concat();
                Ok(self.handles(&nodes))
            })
        })?;
        self.forget_from(outside);
        Ok(self.regrouped(initial, &last[tests..]))
    }

    fn unrolled(
        &mut self,
        rows: Rows,
        symbol: &'a Symbol,
        start: &Extent,
        count: &Extent,
    ) -> Result<Vec<Column>> {
        let steps = count.known().ok_or_else(|| {
            let (variable, item) = (&symbol.name, &self.table.name);
            Error::invalid(format!(
                "the loop over `{variable}` in `{item}` is unrolled, and cannot take {count} steps"
            ))
        })?;
        let positive = usize::try_from(steps.max(0)).unwrap_or(usize::MAX);
        check_unrolled(positive, &symbol.name).map_err(Error::rule)?;
        let columns = self.columns(self.table.rows[rows.head].carried());
        let mut next = Next {
            columns: columns.into_iter().cloned().collect(),
            goes_on: None,
        };
        let (outer, name) = (self.prefix.clone(), self.copies(rows.head)?.name(0, "step"));
        let scopes = self.at.scopes;
        let (inside, later) = scopes.split_at(scopes.partition_point(|x| x.start < rows.end));
        let mut growth = Growth::default();
        for step in 0..steps {
            if self.test_at_end(rows).is_none() {
                growth.check(self.graph.read().weight(), steps - step, &self.table.name)?;
            }
            self.at.scopes = inside;
            let value = start + &Extent::from_i64(step);
            self.prefix = format!("{outer}{}_{value}/", symbol.name).into();
            let counter = self.build(&name, |builder| integer(builder, &value))?;
            self.symbols.push((symbol, value));
            next = self.step_unless_stopped(rows, counter, next)?;
            let goes_on = self.test_at_end(rows).and_then(|test| self.known(test));
            self.symbols.pop();
            if goes_on == Some(0) {
                break;
            }
        }
        (self.prefix, self.at.scopes) = (outer, later);
        Ok(next.columns)
    }

    /// A step of an unrolled loop, which is a branch if an earlier one may have met a `break`.
    fn step_unless_stopped(&mut self, rows: Rows, counter: NodeId, last: Next) -> Result<Next> {
        let Some(goes_on) = last.goes_on else {
            let mut next = self.step(rows, counter, last.columns)?;
            let test = self.test_at_end(rows);
            next.goes_on
                .take_if(|_| test.and_then(|test| self.known(test)) == Some(1));
            return Ok(next);
        };
        let mut columns = self.cond(goes_on, self.owners[rows.end], &mut |replay, side| {
            let (mut columns, mut test) = (last.columns.clone(), Some(goes_on));
            if side == 0 {
                Next {
                    columns,
                    goes_on: test,
                } = replay.step(rows, counter, columns)?;
            }
            columns.push(Vec::from_iter(test));
            Ok(columns)
        })?;
        let goes_on = columns.pop().map(|test| test[0]);
        Ok(Next { columns, goes_on })
    }

    /// Adds the body once.
    fn step(&mut self, rows: Rows, counter: NodeId, carried: Vec<Column>) -> Result<Next> {
        let (count, Rows { head, end }) = (carried.len(), rows);
        self.nodes[head] = vec![counter];
        for (position, column) in (head + 1..).zip(carried) {
            let copies = self.copies(position)?;
            self.nodes[position] = match copies.row.carries_entries(&self.table.rows) {
                true => column,
                false => self.own(&copies, column)?,
            };
        }
        self.at.row = head + 1 + count;
        self.rows_until(end)?;
        let columns = self.columns(&self.table.rows[end].inputs[1..][..count]);
        Ok(Next {
            columns: columns.into_iter().cloned().collect(),
            goes_on: self.test_at_end(rows).map(|test| self.nodes[test.0][0]),
        })
    }

    /// The operands of `op`, after each that is the variable of an unrolled loop has become part of
    /// its subscript. A gather that is left with no index is a view.
    pub(super) fn without_counters(&self, op: &mut Op, inputs: &[NodeId]) -> Vec<NodeId> {
        let mut inputs = inputs.to_vec();
        let (Op::Gather(positions) | Op::Scatter { positions, .. }) = op else {
            return inputs;
        };
        let first = inputs.len() - positions.indexed.len();
        for n in (0..positions.indexed.len()).rev() {
            if let Step::Loop { symbol, .. } = &self.table.rows[inputs[first + n].0].step
                && let Some(value) = self.value(symbol)
            {
                let subscript = &mut positions.subscripts[positions.indexed.remove(n)];
                subscript.offset = &subscript.offset + &value;
                inputs.remove(first + n);
            }
        }
        if let (
            Op::Gather(Positions {
                shape, subscripts, ..
            }),
            1,
        ) = (op.clone(), inputs.len())
        {
            *op = Op::View { shape, subscripts };
        }
        inputs
    }
}

fn integer(builder: &mut Builder<'_>, value: &Extent) -> Result<NodeId, RuleError> {
    let elem = DType::I64.into();
    match value.known() {
        Some(known) => builder.scalar(Number::Int(known), elem),
        None => builder.apply(
            Op::Size {
                elem,
                extent: value.clone(),
            },
            &[],
        ),
    }
}

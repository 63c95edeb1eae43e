//! The rows of a loop, added once as its body, or once for each step if it is unrolled.

use eingraph_ir::limits::check_unrolled;
use eingraph_ir::table::Step;
use eingraph_ir::{
    Builder, DType, Extent, Function, NodeId, Number, Op, Positions, RuleError, Symbol, Trips,
};

use super::{Column, Replay};
use crate::error::{Error, Result};
use crate::expansion::depth::Level;

impl<'a> Replay<'a> {
    /// Runs the loop whose variable is row `head`, and leaves the row that ends it to be pushed.
    pub(super) fn repeat(&mut self, head: usize) -> Result<()> {
        let row = &self.table.rows[head];
        let Step::Loop {
            symbol,
            start,
            count,
            end,
            unrolls,
        } = &row.step
        else {
            unreachable!("only a loop's first row leads here");
        };
        let (start, count) = (self.extent(start), self.extent(count));
        let steps = count
            .known()
            .filter(|_| *unrolls)
            .and_then(|steps| steps.try_into().ok());
        let _level = Level::open(&self.table.name, steps.unwrap_or(1))?;
        self.returned = match unrolls {
            true => self.unrolled(head, *end, symbol, &start, &count)?,
            false => self.rolled(head, *end, &start, count)?,
        };
        self.nodes.resize(*end, Vec::new());
        Ok(())
    }

    fn rolled(
        &mut self,
        head: usize,
        end: usize,
        start: &Extent,
        count: Extent,
    ) -> Result<Vec<Column>> {
        let (graph, initial) = (self.graph, &self.table.rows[head].inputs);
        let (name, first) = (
            self.copies(head)?.name(0, "step"),
            self.handles(&self.flat(initial)),
        );
        let scope = format!("{}{}/", self.prefix, self.owners[end]);
        // An error about a position names the body's input, and not what renames it.
        let variable = self.table.rows[head].name.as_deref().unwrap_or("step");
        let outside = graph.version();
        let last = graph.name_scope(&scope, || {
            graph.loop_erased(
                Trips::Count(count),
                variable,
                &first,
                &mut |step, carried| {
                    let counter = self.build(&name, |builder| match *start == Extent::ZERO {
                        true => builder.apply(Op::Ensure(Vec::new()), &[step.entry().id]),
                        false => integer(builder, start).and_then(|start| {
                            builder.map(Function::Add, &[start, step.entry().id])
                        }),
                    })?;
                    let next = self.step(head, end, counter, self.regrouped(initial, carried))?;
                    Ok(self.handles(&next.concat()))
                },
            )
        })?;
        // The nodes of the step have moved into the body, and later ones take their ids.
        self.renamed.retain(|node, _| node.0 < outside);
        Ok(self.regrouped(initial, &last))
    }

    fn unrolled(
        &mut self,
        head: usize,
        end: usize,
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
        let mut carried: Vec<Column> = self
            .columns(&self.table.rows[head].inputs)
            .into_iter()
            .cloned()
            .collect();
        let (outer, name) = (self.prefix.clone(), self.copies(head)?.name(0, "step"));
        let (inside, later) =
            (self.scopes).split_at(self.scopes.partition_point(|scope| scope.start < end));
        for step in 0..steps {
            self.scopes = inside;
            let value = start + &Extent::from_i64(step);
            self.prefix = format!("{outer}{}_{value}/", symbol.name).into();
            let counter = self.build(&name, |builder| integer(builder, &value))?;
            self.symbols.push((symbol, value));
            carried = self.step(head, end, counter, carried)?;
            self.symbols.pop();
        }
        (self.prefix, self.scopes) = (outer, later);
        Ok(carried)
    }

    /// Adds the body once, and returns the next values.
    fn step(
        &mut self,
        head: usize,
        end: usize,
        counter: NodeId,
        carried: Vec<Column>,
    ) -> Result<Vec<Column>> {
        self.nodes.truncate(head);
        self.nodes.push(vec![counter]);
        for column in carried {
            let copies = self.copies(self.nodes.len())?;
            let column = match copies.row.carries_entries(&self.table.rows) {
                true => column,
                false => self.own(&copies, column)?,
            };
            self.nodes.push(column);
        }
        self.rows_until(end)?;
        Ok(self
            .columns(&self.table.rows[end].inputs[1..])
            .into_iter()
            .cloned()
            .collect())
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

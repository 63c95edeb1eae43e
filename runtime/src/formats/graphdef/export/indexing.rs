//! Gathers, scatters and random tensors as TensorFlow ops.
//!
//! TensorFlow's ops read and write rows. So the last axes that are taken whole become the row, and
//! the others are merged into one, along which each position is a single number.

use eingraph_ir::{Combine, DType, Extent, Function, Number, Op, Positions, Reducer, Subscript};

use super::guards::follows_select;
use super::writer::{Value, Writer};
use crate::formats::graphdef::proto::Attr;

impl Writer<'_> {
    pub(super) fn gather(&mut self, x: &Value, positions: &Positions, indices: &[Value]) -> Value {
        let whole = whole_axes(x, positions, indices);
        let (table, rows) = self.rows(x, positions, indices, whole);
        self.take(&table, &rows)
    }

    /// On a CPU, TensorFlow too keeps the last value where a position repeats.
    pub(super) fn scatter(
        &mut self,
        [x, update]: [&Value; 2],
        positions: &Positions,
        indices: &[Value],
        combine: Combine,
    ) -> Value {
        if let Combine::And | Combine::Or = combine {
            return self.scatter_truths([x, update], positions, indices, combine == Combine::Or);
        }
        // TensorFlow refuses to write a row that is empty.
        let filled = x.shape.iter().rev().take_while(|x| x.known() > Some(0));
        let whole = whole_axes(x, positions, indices).min(filled.count());
        let (table, mut rows) = self.rows(x, positions, indices, whole);
        let count = self.volume(&rows.shape);
        let update = self.broadcast(update, &positions.shape);
        let update = self.reshape(
            &update,
            &[std::slice::from_ref(&count), &table.shape[1..]].concat(),
        );
        let (source, node) = (self.source, &self.entry.node);
        if matches!(
            node.op,
            Op::Scatter {
                combine: Combine::Add,
                ..
            }
        ) && !indices.is_empty()
            && follows_select(&|id| &source.entry(id).node, node.inputs[1])
        {
            rows = self.skip_zeros(&table, &update, rows);
        }
        let op = match combine.function() {
            None => "TensorScatterUpdate",
            Some(Function::Add) => "TensorScatterAdd",
            // TensorFlow has these for variables only, or not at all.
            Some(function) => {
                let rows = self.reshape(&rows, &[count]);
                let written = self.scatter_in_turn(function, [table, update, rows]);
                return self.reshape(&written, &x.shape);
            }
        };
        let rows = self.reshape(&rows, &[count, Extent::ONE]);
        let written = self.typed(op, &[&table, &rows, &update], x.dtype, &table.shape);
        self.set_type("Tindices", DType::I64);
        self.reshape(&written, &x.shape)
    }

    /// Counts the truths that are `decisive` at each position: `true` for "or", `false` for "and".
    fn scatter_truths(
        &mut self,
        operands: [&Value; 2],
        positions: &Positions,
        indices: &[Value],
        decisive: bool,
    ) -> Value {
        let [x, update] = operands.map(|x| match decisive {
            true => self.cast(x, DType::I64),
            false => {
                let opposite = self.function(Function::Not, std::slice::from_ref(x));
                self.cast(&opposite, DType::I64)
            }
        });
        let counts = self.scatter([&x, &update], positions, indices, Combine::Add);
        let test = if decisive { Function::Ne } else { Function::Eq };
        let zero = self.extent(&Extent::ZERO);
        self.function(test, &[counts, zero])
    }

    /// `x` with all but its last `whole` axes merged, and the row of that at each position.
    fn rows(
        &mut self,
        x: &Value,
        positions: &Positions,
        indices: &[Value],
        whole: usize,
    ) -> (Value, Value) {
        let (merged, row) = x.shape.split_at(x.shape.len() - whole);
        let shape = &positions.shape[..positions.shape.len() - whole];
        let subscripts = &positions.subscripts[..merged.len()];
        let len = self.volume(merged);
        let table = self.reshape(x, &[&[len], row].concat());
        let mut rows = self.flat_positions(merged, shape, subscripts);
        let mut tests = Vec::new();
        for (&axis, index) in positions.indexed.iter().zip(indices) {
            let index = self.reshape(
                index,
                &index.shape[..index.shape.len().saturating_sub(whole)],
            );
            let index = self.cast(&index, DType::I64);
            if merged.len() == 1 {
                rows = self.function(Function::Add, &[rows, index]);
                break;
            }
            let stride = self.volume(&merged[axis + 1..]);
            let stride = self.extent(&stride);
            let moved = self.function(Function::Mul, &[index.clone(), stride]);
            rows = self.function(Function::Add, &[rows, moved]);

            let start = self.flat_positions(&merged[axis..=axis], shape, &subscripts[axis..=axis]);
            let along = self.function(Function::Add, &[start, index]);
            let [low, high] = [&Extent::ZERO, &merged[axis]].map(|bound| self.extent(bound));
            tests.push(self.function(Function::Lt, &[along.clone(), low]));
            tests.push(self.function(Function::Ge, &[along, high]));
        }
        // A position that is out of bounds on one axis must not land in another row.
        for is_outside in tests {
            rows = self.replace(&is_outside, Number::Int(-1), rows);
        }
        if self.is_guarded() && !indices.is_empty() {
            let is_outside = self.is_outside(&rows, &table);
            rows = self.replace(&is_outside, Number::Int(0), rows);
        }
        (table, rows)
    }

    fn is_outside(&mut self, rows: &Value, table: &Value) -> Value {
        let end = self.extent(&table.shape[0]);
        let sides = [
            self.with_number(Function::Lt, rows, Number::Int(0)),
            self.function(Function::Ge, &[rows.clone(), end]),
        ];
        self.function(Function::Or, &sides)
    }

    /// Sends to the first row each row of `update` that is outside the table and adds only zeros, as
    /// those of a guarded gather's gradient do.
    fn skip_zeros(&mut self, table: &Value, update: &Value, rows: Value) -> Value {
        let rows = self.reshape(&rows, &update.shape[..1]);
        let mut is_zero = self.with_number(Function::Eq, update, Number::Int(0));
        if update.shape.len() > 1 {
            is_zero = self.reduce(
                Reducer::All,
                &is_zero,
                &Vec::from_iter(1..update.shape.len()),
            );
        }
        let is_outside = self.is_outside(&rows, table);
        let skips = self.function(Function::And, &[is_zero, is_outside]);
        self.replace(&skips, Number::Int(0), rows)
    }

    pub(super) fn uniform(&mut self, seed: &Value, stream: u64) -> Value {
        let (dtype, shape) = (self.entry.dtype(), &self.entry.node.ty.shape);
        let stream = self.number(Number::Int(stream as i64), DType::I64);
        let seeds = self.typed("Pack", &[seed, &stream], DType::I64, &[2_usize.into()]);
        self.set("N", Attr::Int(2));
        let extents = self.shape(shape);
        let value = self.typed("StatelessRandomUniform", &[&extents, &seeds], dtype, shape);
        self.set_type("dtype", dtype);
        self.set_type("Tseed", DType::I64);
        value
    }
}

/// How many of the last axes of `x` are the positions' last too, and play no other part in them.
fn whole_axes(x: &Value, positions: &Positions, indices: &[Value]) -> usize {
    let is_whole = |&from_end: &usize| {
        let (axis, own) = (x.shape.len() - from_end, positions.shape.len() - from_end);
        let uses = |subscript: &Subscript| subscript.steps.iter().any(|(axis, _)| *axis == own);
        let varies = |index: &Value| {
            let extent = index.shape.iter().rev().nth(from_end - 1);
            extent.is_some_and(|extent| !extent.is_one())
        };
        positions.subscripts[axis].as_axis() == Some(own)
            && positions.shape[own] == x.shape[axis]
            && !positions.indexed.contains(&axis)
            && !positions.subscripts[..axis].iter().any(uses)
            && !indices.iter().any(varies)
    };
    let shared = x.shape.len().min(positions.shape.len());
    (1..=shared).take_while(is_whole).count()
}

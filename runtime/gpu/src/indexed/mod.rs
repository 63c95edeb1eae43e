//! Gather and scatter: moving elements between a dense array and positions in a table.
//!
//! The axes along which an index varies or points may collide number the *entries*, and the others
//! the *columns* of each entry. The first shader checks the indices, and gives each entry a *key*:
//! its position in the table. After a fault nothing moves. Where entries may collide they are
//! sorted by key, so that one thread writes each position and no result depends on timing.

mod checks;
mod sort;

use std::sync::Arc;

use eingraph_ir::{Combine, DType};
use eingraph_kernels::{Indexing, Reach, Subscript, Transfer};

use crate::axes::{Axis, arranged, merged, points};
use crate::kernel::Slot;
use crate::shader::{Cursor, Shader, emit};
use crate::{Error, Kernel};
use checks::{Checks, DENSE, TABLE};

/// The most sorted entries, or totals of the level below, that one thread adds at each level.
const FAN: usize = 64;
/// The bindings that the inputs leave: for the output, faults, keys, order and totals.
const RESERVED: usize = 5;

pub(crate) fn plan(
    kernel: &mut Kernel,
    indexing: &Indexing,
    transfer: Transfer,
) -> Result<(), Error> {
    let Indexing {
        dtype,
        shape,
        dense,
        table,
        subscripts,
    } = indexing;
    assert!(
        matches!(
            transfer,
            Transfer::Gather | Transfer::Scatter(Combine::Replace | Combine::Add)
        ),
        "no shader for {transfer:?}"
    );
    if shape.contains(&0) {
        return Ok(());
    }
    let mut slots = [Slot::Input(0), Slot::Output(0)];
    if transfer == Transfer::Gather {
        slots.reverse();
    }
    let along = |strides: &[isize]| Vec::from_iter(shape.iter().copied().zip(strides.to_vec()));
    let reach = Reach::new(dense.offset, along(&dense.strides));
    kernel.touch(slots[DENSE], *dtype, reach)?;
    let extents = subscripts.iter().map(|subscript| subscript.extent);
    let reach = Reach::new(table.offset, extents.zip(table.strides.iter().copied()));
    kernel.touch(slots[TABLE], *dtype, reach)?;
    let indices = || subscripts.iter().flat_map(|subscript| &subscript.index);
    for (input, index) in (1..).zip(indices()) {
        let reach = Reach::new(index.offset, along(&index.strides));
        kernel.touch(Slot::Input(input), DType::I64, reach)?;
    }
    kernel.stage_inputs(kernel.limits.bindings - RESERVED)?;

    // Only the sum of these steps and the indices' own need fit.
    let in_table = |start: isize, step: &dyn Fn(&Subscript) -> isize| {
        let steps = subscripts.iter().zip(&table.strides);
        let steps = steps.map(|(subscript, &stride)| step(subscript).wrapping_mul(stride));
        steps.fold(start, isize::wrapping_add)
    };
    let describe = |&axis: &usize| Axis {
        extent: shape[axis],
        strides: vec![
            dense.strides[axis],
            in_table(0, &|s| s.affine.strides[axis]),
        ],
    };
    let varies = |axis: usize| indices().any(|index| index.strides[axis] != 0);
    let collides = |axis: usize| transfer != Transfer::Gather && !separates(indexing, axis);
    let long = (0..shape.len()).filter(|&axis| shape[axis] > 1);
    let (entries, columns): (Vec<_>, Vec<_>) = long.partition(|&a| varies(a) || collides(a));
    let checks = Arc::new(Checks::new(indexing, &entries)?);
    if checks.may_fault() {
        kernel.record = Some(checks.clone());
    }
    let entry_axes: Vec<_> = entries.iter().map(describe).collect();
    let keys = kernel.add_scratch(points(&entry_axes), 4)?;
    checks.write_keys(kernel, &entry_axes, keys);

    let mover = Mover {
        dtype: *dtype,
        slots,
        offsets: [dense.offset, in_table(table.offset, &|s| s.affine.offset)],
        entries: merged(entry_axes),
        columns: arranged(columns.iter().map(describe).collect()),
        keys,
        checks: &checks,
    };
    if !entries.iter().any(|&axis| collides(axis)) {
        mover.move_each(kernel, transfer);
        return Ok(());
    }
    let order = sort::plan(kernel, keys, points(&mover.entries))?;
    match transfer {
        Transfer::Scatter(Combine::Add) => mover.add_runs(kernel, order)?,
        _ => mover.keep_last(kernel, order),
    }
    Ok(())
}

/// Whether points that differ along `axis` always differ in position.
fn separates(indexing: &Indexing, axis: usize) -> bool {
    indexing.subscripts.iter().any(|subscript| {
        let steps = indexing.shape.iter().zip(&subscript.affine.strides);
        let steps = steps.map(|(&extent, stride)| (stride.unsigned_abs(), extent - 1));
        let mut steps: Vec<_> = steps.filter(|&(step, n)| step != 0 && n != 0).collect();
        steps.sort_unstable();
        let span = steps.iter().try_fold(0_usize, |span, &(step, n)| {
            (step > span).then(|| span.saturating_add(step.saturating_mul(n)))
        });
        let strides = subscript.index.iter().flat_map(|index| &index.strides);
        let is_fixed = (strides.zip(&indexing.shape)).all(|(&step, &n)| step == 0 || n == 1);
        subscript.affine.strides[axis] != 0 && span.is_some() && is_fixed
    })
}

struct Mover<'a> {
    dtype: DType,
    slots: [Slot; 2],
    offsets: [isize; 2],
    entries: Vec<Axis>,
    columns: Vec<Axis>,
    keys: Slot,
    checks: &'a Checks,
}

impl Mover<'_> {
    /// Starts a shader with a thread for each `column` of each `place` below `places`. Gives the
    /// positions of that column, to which an entry's are added.
    fn begin(&self, kernel: &Kernel, places: usize) -> (Shader, Vec<Cursor>) {
        let mut shader = Shader::new(kernel);
        let step = |axes: &[Axis]| axes.last().map(|axis| axis.strides[DENSE].unsigned_abs());
        let mut counters = [("place", places), ("column", points(&self.columns))];
        if step(&self.entries) < step(&self.columns) {
            counters.reverse();
        }
        shader.pairs(counters);
        self.checks.stop_at_fault(&mut shader);
        let origins = [DENSE, TABLE].map(|n| shader.cursor(self.slots[n], self.offsets[n]));
        let cursors = shader.advance(&origins, &self.columns, "column");
        (shader, cursors)
    }

    fn dense_position(&self, shader: &mut Shader, column: &[Cursor], entry: &str) -> String {
        let entry = shader.define(entry);
        let cursors = shader.advance(&column[..TABLE], &self.entries, &entry);
        cursors[DENSE].at.clone()
    }

    fn load_dense(&self, shader: &mut Shader, column: &[Cursor], entry: &str) -> String {
        let at = self.dense_position(shader, column, entry);
        shader.load(self.slots[DENSE], self.dtype, &at)
    }

    /// For entries that never collide.
    fn move_each(&self, kernel: &mut Kernel, transfer: Transfer) {
        let (mut shader, column) = self.begin(kernel, points(&self.entries));
        let (keys, dtype) = (shader.array(self.keys, "u32"), self.dtype);
        let mut positions = [
            self.dense_position(&mut shader, &column, "place"),
            shader.define(&format!("{} + {keys}[place]", column[TABLE].at)),
        ];
        if transfer == Transfer::Gather {
            positions.reverse();
        }
        let mut value = shader.load(Slot::Input(0), dtype, &positions[0]);
        if transfer == Transfer::Scatter(Combine::Add) {
            value = shader.load(Slot::Output(0), dtype, &positions[1]) + " + " + &value;
        }
        shader.store(Slot::Output(0), dtype, &positions[1], &value);
        shader.finish(kernel);
    }

    /// Defines `len`, and `key_at` for a place in the sorted order. Gives the name of the order.
    fn read_sorted(&self, shader: &mut Shader, order: Slot) -> String {
        let [keys, order] = [self.keys, order].map(|slot| shader.array(slot, "u32"));
        shader.global(format_args!(
            "fn key_at(place: u32) -> u32 {{ return {keys}[{order}[place]]; }}"
        ));
        let len = shader.number(points(&self.entries));
        emit!(shader, "let len = {len};");
        order
    }

    fn keep_last(&self, kernel: &mut Kernel, order: Slot) {
        let (mut shader, column) = self.begin(kernel, points(&self.entries));
        let order = self.read_sorted(&mut shader, order);
        emit!(
            shader,
            "let key = key_at(place);
            if place + 1u < len && key_at(place + 1u) == key {{ return; }}"
        );
        let value = self.load_dense(&mut shader, &column, &format!("{order}[place]"));
        let at = format!("{} + key", column[TABLE].at);
        shader.store(Slot::Output(0), self.dtype, &at, &value);
        shader.finish(kernel);
    }

    /// Adds each run of equal keys to the table.
    ///
    /// Level `n` cuts the order into blocks of `FANⁿ` places, and holds the total of the run that
    /// each block starts with, as far as it lies in the block. The thread at the head of a run adds
    /// entries up to the end of its block of level 1, then those blocks up to the end of one of
    /// level 2, and so on.
    fn add_runs(&self, kernel: &mut Kernel, order: Slot) -> Result<(), Error> {
        let (len, columns, dtype) = (points(&self.entries), points(&self.columns), self.dtype);
        // The places in a block of each level, and where the level starts among the totals.
        let (mut levels, mut blocks) = (vec![(1, 0)], 0);
        while let Some(size) = levels
            .last()
            .map(|(size, _)| size * FAN)
            .filter(|&n| n < len)
        {
            levels.push((size, blocks));
            blocks += len.div_ceil(size);
        }
        let totals = kernel.add_scratch(blocks.saturating_mul(columns), dtype.size())?;
        let cell = |shader: &mut Shader, (size, start): (usize, usize), place: &str| {
            let [size, start, columns] = [size, start, columns].map(|n| shader.number(n));
            format!("({start} + {place} / {size}) * {columns} + column")
        };
        // Adds the blocks of a level from `next`, up to the end of the run or of the level above.
        let add = |shader: &mut Shader, column: &[Cursor], order: &str, level: (usize, usize)| {
            let size = shader.number(level.0);
            emit!(
                shader,
                "for (var more = next % ({size} * {FAN}u) != 0u || next == first;
                    more && next < len && key_at(next) == key;
                    more = next / {size} % {FAN}u != 0u) {{"
            );
            let term = if level.0 == 1 {
                self.load_dense(shader, column, &format!("{order}[next]"))
            } else {
                let at = cell(shader, level, "next");
                shader.load(totals, dtype, &at)
            };
            emit!(
                shader,
                "total = add_{dtype}(total, {term}); next += {size}; }}"
            );
        };

        for (&below, &level) in levels.iter().zip(&levels[1..]) {
            let (mut shader, column) = self.begin(kernel, len.div_ceil(level.0));
            let (order, size) = (self.read_sorted(&mut shader, order), shader.number(level.0));
            emit!(
                shader,
                "let first = place * {size}; let key = key_at(first);"
            );
            emit!(shader, "var next = first; var total = {dtype}();");
            add(&mut shader, &column, &order, below);
            let at = cell(&mut shader, level, "first");
            shader.store(totals, dtype, &at, "total");
            shader.finish(kernel);
        }
        let (mut shader, column) = self.begin(kernel, len);
        let order = self.read_sorted(&mut shader, order);
        let at = format!("{} + key", column[TABLE].at);
        let old = shader.load(Slot::Output(0), dtype, &at);
        emit!(
            shader,
            "let first = place; let key = key_at(first);
            if first > 0u && key_at(first - 1u) == key {{ return; }}
            var next = first; var total = {old};"
        );
        for &level in &levels {
            add(&mut shader, &column, &order, level);
        }
        shader.store(Slot::Output(0), dtype, &at, "total");
        shader.finish(kernel);
        Ok(())
    }
}

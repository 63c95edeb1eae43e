//! Pairwise contraction: a tiled GEMM, straight from and into strided buffers.
//!
//! A workgroup of 16 by 16 threads computes one tile of the result. It brings 16 terms of the sum
//! at a time through workgroup memory, while it loads the next 16 into registers. A long sum is cut
//! into pieces, which run side by side if the result is small. Shapes with too little to reuse are
//! planned as a region. No size here has been tuned on a card.

use eingraph_ir::{DType, Function, Reducer};
use eingraph_kernels::{Access, ContractAxis, Reach, Region, RegionAxis, Store, Value};

use crate::axes::{Axis, Pieces, merged, points};
use crate::kernel::Slot;
use crate::shader::{Cursor, Shader, emit};
use crate::{Error, Kernel, region};

/// The threads along each side of a workgroup, and the terms in workgroup memory.
const SIDE: usize = 16;
/// The least rows and columns, and the least terms, that are worth a tile.
const LEAST_SIDE: usize = 8;
const LEAST_TERMS: usize = 4;
/// The workgroups that keep a large card busy.
const BUSY: usize = 256;
/// The shortest piece of a sum that repays adding up the pieces.
const LEAST_PIECE: usize = 512;
/// The most elements of partial results.
const MOST_PARTIALS: usize = 1 << 22;

/// The operands' places among the strides of an axis.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

pub(crate) fn plan(
    kernel: &mut Kernel,
    dtype: DType,
    axes: &[ContractAxis],
    offsets: [isize; 3],
) -> Result<(), Error> {
    let group = |belongs: fn(&ContractAxis) -> bool| {
        let axes = axes.iter().filter(|axis| belongs(axis)).map(|axis| Axis {
            extent: axis.extent,
            strides: vec![axis.a, axis.b, axis.c],
        });
        let mut axes: Vec<_> = axes.collect();
        axes.sort_by_key(|axis| std::cmp::Reverse(least_step(axis)));
        merged(axes)
    };
    let batch = group(|axis| !axis.summed && axis.a != 0 && axis.b != 0);
    let rows = group(|axis| !axis.summed && axis.b == 0);
    let columns = group(|axis| !axis.summed && axis.a == 0 && axis.b != 0);
    let summed = group(|axis| axis.summed);
    let is_thin = points(&rows).min(points(&columns)) < LEAST_SIDE;
    if is_thin || points(&summed) < LEAST_TERMS || points(&batch) == 0 {
        let kept = [batch, rows, columns].concat();
        let region = sum_of_product(dtype, &kept, &summed, &offsets);
        return region::plan(kernel, &region, &Slot::Input);
    }

    let slots = [Slot::Input(A), Slot::Input(B), Slot::Output(0)];
    for (operand, slot) in slots.into_iter().enumerate() {
        let axes = [&batch, &rows, &columns, &summed].into_iter().flatten();
        let steps = axes.map(|axis| (axis.extent, axis.strides[operand]));
        kernel.touch(slot, dtype, Reach::new(offsets[operand], steps))?;
    }
    let mut sides = [(A, rows), (B, columns)].map(|(operand, axes)| Side {
        operand,
        axes,
        each: 1,
    });
    // Neighbouring threads write along the second side.
    sides.sort_by_key(|side| std::cmp::Reverse(innermost(&side.axes, C)));
    let mut product = Product {
        dtype,
        batch,
        sides,
        offsets,
    };
    product.choose_tile(kernel.limits.workgroup_bytes);

    let (terms, results) = (points(&summed), product.results());
    let room = MOST_PARTIALS.min(kernel.limits.binding_bytes / dtype.size()) / results;
    let wanted = (BUSY / product.tiles()).min(room).max(1);
    let most = (terms.div_ceil(wanted).max(LEAST_PIECE)).min(kernel.limits.iterations / 2);
    let pieces = Pieces::new(&summed, most.max(1))?;
    let slots = pieces.count.min(room).max(1);
    if slots == 1 {
        product.write(kernel, &pieces, Slot::Output(0), 1);
        return Ok(());
    }
    let partials = kernel.add_scratch(slots * results, dtype.size())?;
    let kept = product.make_dense();
    product.write(kernel, &pieces, partials, slots);
    let across = Axis {
        extent: slots,
        strides: vec![results as isize, 0],
    };
    let sum = sum_of_product(dtype, &kept, &[across], &[0, offsets[C]]);
    region::plan(kernel, &sum, &|_| partials)
}

/// The shortest step that an axis takes in `a` or `b`.
fn least_step(axis: &Axis) -> Option<usize> {
    let steps = axis.strides[..C].iter().map(|stride| stride.unsigned_abs());
    steps.filter(|&step| step != 0).min()
}

/// The step of an operand along the innermost of `axes`.
fn innermost(axes: &[Axis], operand: usize) -> usize {
    (axes.last()).map_or(usize::MAX, |axis| axis.strides[operand].unsigned_abs())
}

/// Sums one input, or the product of two. The last of the strides and offsets are the result's.
fn sum_of_product(dtype: DType, kept: &[Axis], summed: &[Axis], offsets: &[isize]) -> Region {
    let axes = || kept.iter().chain(summed);
    let access = |operand: usize| Access {
        offset: offsets[operand],
        strides: axes().map(|axis| axis.strides[operand]).collect(),
    };
    let inputs = offsets.len() - 1;
    let loads = (0..inputs).map(|input| Value::Load {
        input,
        dtype,
        access: access(input),
    });
    let mut values: Vec<_> = loads.collect();
    values.extend((inputs == 2).then(|| Value::Map {
        function: Function::Mul,
        operands: vec![0, 1],
    }));
    values.push(Value::Reduce {
        reducer: Reducer::Sum,
        operand: values.len() - 1,
    });
    let axes = axes().enumerate().map(|(position, axis)| RegionAxis {
        extent: axis.extent,
        reduced: position >= kept.len(),
    });
    Region {
        axes: axes.collect(),
        stores: vec![Store {
            value: values.len() - 1,
            access: access(inputs),
            per_row: true,
        }],
        values,
    }
}

/// The rows or the columns of the result.
struct Side {
    /// The operand that has them.
    operand: usize,
    axes: Vec<Axis>,
    /// How many a thread has: 1, 4 or 8. They lie `SIDE` apart, so that neighbouring threads touch
    /// neighbouring elements, yet each reads its own from workgroup memory as whole vectors.
    each: usize,
}

impl Side {
    fn tiles(&self) -> usize {
        points(&self.axes).div_ceil(SIDE * self.each)
    }

    fn width(&self) -> usize {
        self.each.min(4)
    }

    fn vectors(&self) -> usize {
        self.each / self.width()
    }

    /// The vectors of one term in workgroup memory. The spare one spreads them over the banks.
    fn pitch(&self) -> usize {
        SIDE * self.vectors() + 1
    }

    fn vector_type(&self, part: DType) -> String {
        match self.width() {
            1 => part.name().into(),
            width => format!("vec{width}<{part}>"),
        }
    }

    /// The vector that holds a thread's element `n`, and the suffix that picks it out.
    fn element(&self, n: usize) -> (usize, &'static str) {
        match self.width() {
            1 => (n, ""),
            width => (n / width, [".x", ".y", ".z", ".w"][n % width]),
        }
    }
}

struct Product {
    dtype: DType,
    batch: Vec<Axis>,
    sides: [Side; 2],
    offsets: [isize; 3],
}

impl Product {
    fn tiles(&self) -> usize {
        points(&self.batch) * self.sides[0].tiles() * self.sides[1].tiles()
    }

    fn results(&self) -> usize {
        points(&self.batch) * points(&self.sides[0].axes) * points(&self.sides[1].axes)
    }

    fn choose_tile(&mut self, workgroup_bytes: usize) {
        let lens = [0, 1].map(|side| points(&self.sides[side].axes));
        for most in [[8, 8], [4, 4], [1, 4], [1, 1]] {
            for ((side, len), most) in self.sides.iter_mut().zip(lens).zip(most) {
                side.each = if len <= 2 * SIDE { 1 } else { most };
            }
            let elements = self.sides.iter().map(|s| SIDE * s.pitch() * s.width());
            let fits = elements.sum::<usize>() * self.dtype.size() <= workgroup_bytes;
            // The largest tile takes 64 registers of totals, and pays only if it fills the card.
            let is_large = lens.iter().all(|&len| len >= 8 * SIDE) && self.tiles() >= BUSY / 2;
            if fits && (most[0] < 8 || is_large && self.dtype.size() == 4) {
                return;
            }
        }
    }

    /// Lays the result out densely. Gives its axes, with their new and their old strides.
    fn make_dense(&mut self) -> Vec<Axis> {
        let [rows, columns] = &mut self.sides;
        let axes = (self.batch.iter_mut().chain(&mut rows.axes)).chain(&mut columns.axes);
        let (mut step, mut kept) = (1, Vec::new());
        for Axis { extent, strides } in axes.rev() {
            kept.push(Axis {
                extent: *extent,
                strides: vec![step, std::mem::replace(&mut strides[C], step)],
            });
            step *= *extent as isize;
        }
        self.offsets[C] = 0;
        kept
    }

    /// The name of each real part in the shader, and the suffix that picks it from an element.
    fn parts(&self) -> &'static [(&'static str, &'static str)] {
        match self.dtype.is_complex() {
            true => &[("re", ".x"), ("im", ".y")],
            false => &[("re", "")],
        }
    }

    /// Each round adds `slots` pieces to as many results in `target`.
    fn write(&self, kernel: &mut Kernel, pieces: &Pieces, target: Slot, slots: usize) {
        let mut shader = Shader::new(kernel);
        let [rows, columns] = &self.sides;
        shader.launch(self.tiles() * slots, pieces.count.div_ceil(slots));
        let counts = [columns.tiles(), rows.tiles(), points(&self.batch), slots];
        let [across, down, batches, slots] = counts.map(|n| shader.number(n));
        let [count, results] = [pieces.count, self.results()].map(|n| shader.number(n));
        let [height, width] = [rows, columns].map(|side| SIDE * side.each);
        emit!(
            shader,
            "let first1 = group % {across} * {width}u;
            let first0 = group / {across} % {down} * {height}u;
            let entry = group / {across} / {down} % {batches};
            let slot = group / {across} / {down} / {batches};
            let piece = pass_round * {slots} + slot;
            if piece >= {count} {{ return; }}
            let own0 = thread / {SIDE}u;
            let own1 = thread % {SIDE}u;"
        );
        let buffers = [Slot::Input(A), Slot::Input(B), target];
        let origins = [A, B, C].map(|n| shader.cursor(buffers[n], self.offsets[n]));
        let origins = shader.advance(&origins, &self.batch, "entry");
        let (origins, len) = shader.enter(&origins, pieces);
        emit!(shader, "let len = {len};");
        let lines = [0, 1].map(|side| self.find_lines(&mut shader, side, &origins, pieces));
        let vector = columns.vector_type(self.dtype.real());
        for (part, _) in self.parts() {
            for (i, j) in (0..rows.each).flat_map(|i| (0..columns.vectors()).map(move |j| (i, j))) {
                emit!(shader, "var {part}_total{i}_{j} = {vector}();");
            }
        }

        emit!(
            shader,
            "for (var k = 0u; k < len + {SIDE}u; k += {SIDE}u) {{"
        );
        let staged = [0, 1].map(|side| self.fetch(&mut shader, side, &lines[side], pieces));
        emit!(shader, "if k > 0u {{ for (var n = 0u; n < {SIDE}u; n++) {{");
        self.multiply(&mut shader);
        emit!(shader, "}} }} workgroupBarrier();");
        emit!(shader, "{} workgroupBarrier(); }}", staged.concat());

        let at = format!("{} + slot * {results}", origins[C].at);
        self.store(&mut shader, target, &at, pieces.count > 1);
        shader.finish(kernel);
    }

    /// Declares a side's workgroup memory, and gives where the lines that this thread loads start.
    fn find_lines(
        &self,
        shader: &mut Shader,
        number: usize,
        origins: &[Cursor],
        pieces: &Pieces,
    ) -> Vec<String> {
        let side = &self.sides[number];
        let (vector, cells) = (side.vector_type(self.dtype.real()), SIDE * side.pitch());
        for (part, _) in self.parts() {
            shader.global(format_args!(
                "var<workgroup> {part}_tile{number}: array<{vector}, {cells}>;"
            ));
        }
        // Neighbouring threads load along whichever of the side and the sum is closer in memory.
        let along_sum =
            innermost(&pieces.inner, side.operand) < innermost(&side.axes, side.operand);
        let along_sum = shader.number(along_sum.into());
        let last = shader.number(points(&side.axes) - 1);
        emit!(
            shader,
            "let term{number} = select(own0, own1, {along_sum} != 0u);
            let line{number} = select(own1, own0, {along_sum} != 0u);"
        );
        let starts = (0..side.each).map(|n| {
            let line = format!("min(first{number} + line{number} + {}u, {last})", n * SIDE);
            locate(
                shader,
                &origins[side.operand].at,
                &side.axes,
                side.operand,
                &line,
            )
        });
        starts.collect()
    }

    /// Loads this thread's part of the next terms. Gives the code that puts it in workgroup memory.
    fn fetch(&self, shader: &mut Shader, number: usize, lines: &[String], sum: &Pieces) -> String {
        let (side, dtype) = (&self.sides[number], self.dtype);
        let term = format!("min(k + term{number}, len - 1u)");
        let step = locate(shader, "0u", &sum.inner, side.operand, &term);
        let elements = lines.iter().map(|line| {
            let element = shader.load(
                Slot::Input(side.operand),
                dtype,
                &format!("{line} + {step}"),
            );
            shader.define(&format!(
                "select({dtype}(), {element}, k + term{number} < len)"
            ))
        });
        let elements: Vec<_> = elements.collect();
        let (vector, pitch, mut code) = (side.vector_type(dtype.real()), side.pitch(), Vec::new());
        for (part, suffix) in self.parts() {
            for (n, elements) in elements.chunks(side.width()).enumerate() {
                let cell = format!("term{number} * {pitch}u + line{number} + {}u", n * SIDE);
                let elements = elements.join(&format!("{suffix}, ")) + suffix;
                code.push(format!(
                    "{part}_tile{number}[{cell}] = {vector}({elements});\n"
                ));
            }
        }
        code.concat()
    }

    /// Adds term `n` in workgroup memory to this thread's totals.
    fn multiply(&self, shader: &mut Shader) {
        for (number, side) in self.sides.iter().enumerate() {
            for (part, _) in self.parts() {
                for v in 0..side.vectors() {
                    let cell = format!("n * {}u + own{number} + {}u", side.pitch(), v * SIDE);
                    emit!(
                        shader,
                        "let {part}{number}_{v} = {part}_tile{number}[{cell}];"
                    );
                }
            }
        }
        let products = [
            ("re", "+=", "re", "re"),
            ("re", "-=", "im", "im"),
            ("im", "+=", "re", "im"),
            ("im", "+=", "im", "re"),
        ];
        let [rows, columns] = &self.sides;
        for (total, sign, a, b) in &products[..self.parts().len().pow(2)] {
            for (i, j) in (0..rows.each).flat_map(|i| (0..columns.vectors()).map(move |j| (i, j))) {
                let (v, pick) = rows.element(i);
                emit!(
                    shader,
                    "{total}_total{i}_{j} {sign} {a}0_{v}{pick} * {b}1_{j};"
                );
            }
        }
    }

    fn store(&self, shader: &mut Shader, target: Slot, origin: &str, may_add: bool) {
        let [rows, columns] = [0, 1].map(|number| {
            let side = &self.sides[number];
            let len = shader.number(points(&side.axes));
            let lines = (0..side.each).map(|n| {
                let line = shader.define(&format!("first{number} + own{number} + {}u", n * SIDE));
                let at = locate(shader, [origin, "0u"][number], &side.axes, C, &line);
                (format!("({line} < {len})"), at)
            });
            lines.collect::<Vec<_>>()
        });
        let dtype = self.dtype;
        for (i, (has_row, row)) in rows.iter().enumerate() {
            for (j, (has_column, column)) in columns.iter().enumerate() {
                let (v, pick) = self.sides[1].element(j);
                let parts = self.parts().iter();
                let parts: Vec<_> = parts
                    .map(|(p, _)| format!("{p}_total{i}_{v}{pick}"))
                    .collect();
                let at = format!("{row} + {column}");
                emit!(shader, "if {has_row} & {has_column} {{");
                emit!(shader, "var total = {dtype}({});", parts.join(", "));
                if may_add {
                    let earlier = shader.load(target, dtype, &at);
                    emit!(shader, "if pass_round > 0u {{ total += {earlier}; }}");
                }
                shader.store(target, dtype, &at, "total");
                emit!(shader, "}}");
            }
        }
    }
}

/// The position in one operand of point `index` of `axes`.
fn locate(shader: &mut Shader, origin: &str, axes: &[Axis], operand: usize, index: &str) -> String {
    let axes = axes.iter().map(|axis| Axis {
        extent: axis.extent,
        strides: vec![axis.strides[operand]],
    });
    let origin = Cursor {
        at: origin.into(),
        is_wide: false,
    };
    let index = shader.define(index);
    let cursors = shader.advance(&[origin], &merged(axes.collect()), &index);
    cursors[0].at.clone()
}

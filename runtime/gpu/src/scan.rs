//! Inclusive running sums along one axis.
//!
//! A thread sums one chunk of one line. If lines have several chunks, their totals are scanned
//! first in the same way, so rounding grows with the logarithm of the length.

use eingraph_ir::DType;
use eingraph_kernels::{Access, Reach};

use crate::axes::{Axis, arranged, points};
use crate::kernel::Slot;
use crate::shader::{Shader, emit};
use crate::{Error, Kernel};

/// The elements that a thread sums.
const CHUNK: usize = 32;

pub(crate) fn plan(
    kernel: &mut Kernel,
    dtype: DType,
    shape: &[usize],
    axis: usize,
    accesses: [&Access; 2],
) -> Result<(), Error> {
    if shape.contains(&0) {
        return Ok(());
    }
    let slots = [Slot::Input(0), Slot::Output(0)];
    for (slot, access) in slots.into_iter().zip(accesses) {
        let steps = shape.iter().copied().zip(access.strides.iter().copied());
        kernel.touch(slot, dtype, Reach::new(access.offset, steps))?;
    }
    let axes = shape.iter().enumerate().map(|(position, &extent)| Axis {
        extent,
        strides: accesses.map(|access| access.strides[position]).into(),
    });
    let mut lines: Vec<_> = axes.collect();
    let scan = Scan {
        dtype,
        ends: [0, 1].map(|end| (slots[end], accesses[end].offset)),
        along: lines.remove(axis),
        lines: arranged(lines),
    };
    scan.plan(kernel)
}

struct Scan {
    dtype: DType,
    /// The buffer and the offset of what is read, and of what is written. They may be the same.
    ends: [(Slot, isize); 2],
    along: Axis,
    lines: Vec<Axis>,
}

impl Scan {
    fn plan(&self, kernel: &mut Kernel) -> Result<(), Error> {
        let (lines, chunks) = (points(&self.lines), self.along.extent.div_ceil(CHUNK));
        let (dtype, mut totals) = (self.dtype, None);
        if chunks > 1 {
            let scratch = *totals.insert(kernel.add_scratch(lines * chunks, dtype.size())?);
            let mut shader = self.begin(kernel);
            self.sum(&mut shader, false);
            shader.store(scratch, dtype, "cell", "total");
            shader.finish(kernel);

            let axis = |extent, stride: usize| Axis {
                extent,
                strides: vec![stride as isize; 2],
            };
            let of_totals = Self {
                dtype,
                ends: [(scratch, 0); 2],
                along: axis(chunks, lines),
                lines: vec![axis(lines, 1)],
            };
            of_totals.plan(kernel)?;
        }
        let mut shader = self.begin(kernel);
        if let Some(totals) = totals {
            let before = shader.load(totals, dtype, "cell - lines");
            emit!(shader, "if chunk > 0u {{ before = {before}; }}");
        }
        self.sum(&mut shader, true);
        shader.finish(kernel);
        Ok(())
    }

    /// Starts a shader with a thread for each chunk of each line.
    fn begin(&self, kernel: &Kernel) -> Shader {
        let (mut shader, lines) = (Shader::new(kernel), points(&self.lines));
        let mut counters = [
            ("chunk", self.along.extent.div_ceil(CHUNK)),
            ("line", lines),
        ];
        let across = self.lines.last().map(|axis| axis.distance(usize::MAX));
        if across.is_some_and(|across| across > self.along.distance(usize::MAX)) {
            counters.reverse();
        }
        shader.pairs(counters);
        let (lines, dtype) = (shader.number(lines), self.dtype);
        emit!(
            shader,
            "let lines = {lines}; let cell = chunk * lines + line;"
        );
        emit!(shader, "var before = {dtype}(); var total = {dtype}();");
        shader
    }

    fn sum(&self, shader: &mut Shader, writes: bool) {
        let origins = self.ends.map(|(slot, offset)| shader.cursor(slot, offset));
        let starts = shader.advance(&origins, &self.lines, "line");
        let (len, dtype) = (shader.number(self.along.extent), self.dtype);
        emit!(shader, "let end = min({len}, (chunk + 1u) * {CHUNK}u);");
        emit!(shader, "for (var j = chunk * {CHUNK}u; j < end; j++) {{");
        let cursors = shader.advance(&starts, std::slice::from_ref(&self.along), "j");
        let term = shader.load(self.ends[0].0, dtype, &cursors[0].at);
        emit!(shader, "total = add_{dtype}(total, {term});");
        if writes {
            shader.store(self.ends[1].0, dtype, &cursors[1].at, "before + total");
        }
        emit!(shader, "}}");
    }
}

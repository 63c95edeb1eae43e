//! Covering a box of the result with patches, and choosing their microkernel.
//!
//! A box is given as its axes, by rising stride in the result.

#![allow(unsafe_code)]

use super::axes::{A, Axis, B, C, Offsets, Part, Pointers, advance, part_of, points};
use super::microkernel::{Family, GATHERED_LANES, Kernels, Patch, PatchFn, Terms};

/// The patches that cover a box.
#[derive(Debug)]
pub(super) struct Patches {
    kernel: PatchFn,
    pub list: Vec<Patch>,
    terms: Terms,
}

impl Patches {
    /// Computes `some` of the list.
    ///
    /// # Safety
    ///
    /// The planned offsets from `at` must land on elements of the operands.
    #[inline(always)]
    pub unsafe fn multiply(&self, some: &[Patch], at: Pointers) {
        // SAFETY: the kernel suits the level, and the caller vouches for the operands.
        unsafe { (self.kernel)(some, &self.terms, at.a, at.b, at.c) }
    }
}

/// A microkernel for a box.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    family: &'static Family,
    /// Rows of the result and vectors in a patch.
    rows: usize,
    vectors: usize,
    kernel: PatchFn,
    pub cycles: f64,
}

/// How the elements of a vector lie in a box.
#[derive(Clone, Copy)]
struct Span {
    /// A vector covers this many of the first axes: all of each, but only `chunk` of the last.
    axes: usize,
    chunk: usize,
    contiguous_in_b: bool,
}

impl Span {
    /// `None` unless the box starts with columns that are contiguous for `lanes` elements.
    fn new(shape: &[Axis], lanes: usize, size: usize) -> Option<Self> {
        let mut span = Self {
            axes: 0,
            chunk: 1,
            contiguous_in_b: true,
        };
        let mut covered = 1;
        while covered < lanes {
            let axis = shape.get(span.axes)?;
            let stride = (covered * size) as isize;
            span.chunk = axis.extent.min(lanes / covered);
            let continues = part_of(axis) == Part::Column && axis.strides[C] == stride;
            if !continues || !span.chunk.is_power_of_two() {
                return None;
            }
            span.contiguous_in_b &= axis.strides[B] == stride;
            span.axes += 1;
            covered *= span.chunk;
        }
        Some(span)
    }

    /// How many vectors cover `columns` columns of `shape`.
    fn count(self, shape: &[Axis], columns: usize) -> usize {
        let spanned = &shape[..self.axes];
        let along = spanned
            .last()
            .map_or(1, |last| last.extent.div_ceil(self.chunk));
        along * columns / spanned.iter().map(|axis| axis.extent).product::<usize>()
    }
}

impl Fit {
    /// The quickest way to sum `terms` terms for each element of the box, if the type has any.
    pub fn new(shape: &[Axis], terms: f64, kernels: &Kernels) -> Option<Self> {
        let [m, n, batch] = [Part::Row, Part::Column, Part::Batch].map(|part| {
            let axes = shape.iter().filter(|axis| part_of(axis) == part);
            axes.map(|axis| axis.extent).product::<usize>()
        });
        let (size, parts) = (kernels.size, kernels.parts());
        let mut best: Option<Self> = None;
        for family in kernels.families {
            let usable = (size..=kernels.tiles.vector_bytes).contains(&family.bytes);
            let span = usable
                .then(|| Span::new(shape, family.bytes / size, size))
                .flatten();
            let Some(span) = span.filter(|span| span.contiguous_in_b != family.gathers) else {
                continue;
            };
            let across = span.count(shape, n);
            for &(real_rows, vectors, kernel) in family.kernels {
                if real_rows % parts == 0 {
                    let rows = real_rows / parts;
                    let patches = batch * m.div_ceil(rows) * across.div_ceil(vectors);
                    let cycles = patches as f64
                        * patch_cycles(family, real_rows, vectors, terms, size / parts);
                    if best.is_none_or(|best| cycles < best.cycles) {
                        best = Some(Self {
                            family,
                            rows,
                            vectors,
                            kernel,
                            cycles,
                        });
                    }
                }
            }
        }
        best
    }

    pub fn build(self, shape: &[Axis], summed: &[Axis], kernels: &Kernels) -> Patches {
        let (size, parts) = (kernels.size, kernels.parts());
        let span =
            Span::new(shape, self.family.bytes / size, size).expect("the fit is for this box");
        let (spanned, others) = shape.split_at(span.axes);
        let [rows, columns, batch] = [Part::Row, Part::Column, Part::Batch].map(|part| {
            let axes = others.iter().filter(|axis| part_of(axis) == part);
            points(&axes.copied().collect::<Vec<_>>())
        });
        let (mut vectors, mut lanes) = (columns, [0; GATHERED_LANES]);
        if let Some((last, whole)) = spanned.split_last() {
            let starts = (0..last.extent).step_by(span.chunk);
            let starts = starts.map(|start| start.min(last.extent - span.chunk));
            let along = |&column| {
                starts
                    .clone()
                    .map(move |start| advance(column, last.strides, start))
            };
            vectors = vectors.iter().flat_map(along).collect();
            if self.family.gathers {
                let elements = points(
                    &[
                        whole,
                        &[Axis {
                            extent: span.chunk,
                            ..*last
                        }],
                    ]
                    .concat(),
                );
                for (lane, offset) in lanes[..elements.len() * parts].iter_mut().enumerate() {
                    *offset = elements[lane / parts][B] + (lane % parts * size / 2) as isize;
                }
            }
        }

        let nth = |points: &[Offsets], index: usize| points[index.min(points.len() - 1)];
        let mut list = Vec::new();
        for product in batch {
            for rows in rows.chunks(self.rows) {
                let part = |row: usize| (row % parts * size / 2) as isize;
                let a =
                    std::array::from_fn(|row| product[A] + nth(rows, row / parts)[A] + part(row));
                list.extend(vectors.chunks(self.vectors).map(|vectors| Patch {
                    a,
                    b: std::array::from_fn(|vector| product[B] + nth(vectors, vector)[B]),
                    rows: std::array::from_fn(|row| product[C] + nth(rows, row)[C]),
                    columns: std::array::from_fn(|vector| nth(vectors, vector)[C]),
                }));
            }
        }
        let terms = Terms {
            list: points(summed),
            lanes,
            complex: kernels.complex,
        };
        Patches {
            kernel: self.kernel,
            list,
            terms,
        }
    }
}

/// Rough cycles for a patch, at four instructions a cycle.
fn patch_cycles(family: &Family, rows: usize, vectors: usize, terms: f64, number: usize) -> f64 {
    let loads = match family.gathers {
        true => 2 * family.bytes / number,
        false => vectors,
    };
    // A single number is multiplied and added in two instructions.
    let products = rows * vectors * (1 + usize::from(family.bytes == number));
    let (step, ends) = (
        4 + loads + rows + products,
        6 + 2 * (rows + vectors + rows * vectors),
    );
    // The next patch can start only so far ahead, so long sums wait for each addition.
    let waiting = 4.0 * (terms - 8.0);
    (terms * step as f64 / 4.0).max(waiting) + ends as f64 / 4.0
}

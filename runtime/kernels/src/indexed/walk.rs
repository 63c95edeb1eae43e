//! Nested loops that keep three offsets up to date.

use std::ops::Range;

/// The elements between two looks at the stop: about a millisecond.
const POLLED_ELEMENTS: usize = 1 << 18;

pub(super) type Offsets = [isize; 3];

/// To move elements, the strides are those of the dense array, the table and the summed offsets.
/// To check an index, they are those of the index, its subscript and the summed offsets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub extent: usize,
    pub strides: Offsets,
}

impl Axis {
    pub const UNIT: Self = Self {
        extent: 1,
        strides: [0; 3],
    };
}

/// The two innermost loops, outer first.
pub(super) type Plane = [Axis; 2];

#[derive(Debug)]
pub(super) struct Walk {
    start: Offsets,
    /// Outermost first. There are at least two.
    axes: Vec<Axis>,
}

pub(super) fn step(at: Offsets, strides: Offsets, times: usize) -> Offsets {
    [0, 1, 2].map(|n| at[n].wrapping_add(strides[n].wrapping_mul(times as isize)))
}

impl Walk {
    /// Fewer than two axes get unit ones before them.
    pub fn new(start: Offsets, mut axes: Vec<Axis>) -> Self {
        while axes.len() < 2 {
            axes.insert(0, Axis::UNIT);
        }
        Self { start, axes }
    }

    /// Whether `axis` is the innermost, and no index varies along it.
    pub fn is_plain_row(&self, axis: usize) -> bool {
        axis + 1 == self.axes.len() && self.axes[axis].strides[2] == 0
    }

    pub fn whole(&self) -> Part<'_> {
        Part {
            walk: self,
            start: self.start,
            narrowed: None,
        }
    }

    /// Shows `visit` where each run of the innermost axis starts, and that axis.
    pub fn rows(&self, visit: &mut dyn FnMut(Offsets, Axis)) {
        self.whole().planes(&|| false, &mut |at, &[rows, row]| {
            (0..rows.extent).for_each(|n| visit(step(at, rows.strides, n), row));
        });
    }
}

/// The points of a walk that lie in a range along each axis.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    walk: &'a Walk,
    start: Offsets,
    /// The part that this was cut from, the axis along which, and its extent there.
    narrowed: Option<(&'a Self, usize, usize)>,
}

impl Part<'_> {
    /// The points whose index along `axis` is in `range`.
    pub fn narrow(&self, axis: usize, range: Range<usize>) -> Part<'_> {
        Part {
            walk: self.walk,
            start: step(self.start, self.walk.axes[axis].strides, range.start),
            narrowed: Some((self, axis, range.len())),
        }
    }

    pub fn extent(&self, axis: usize) -> usize {
        match self.narrowed {
            None => self.walk.axes[axis].extent,
            Some((_, own, extent)) if own == axis => extent,
            Some((outer, ..)) => outer.extent(axis),
        }
    }

    pub fn points(&self) -> usize {
        (0..self.walk.axes.len())
            .map(|axis| self.extent(axis))
            .product()
    }

    /// Shows `visit` the points, until it is `stopped`.
    pub fn planes(&self, stopped: &dyn Fn() -> bool, visit: &mut dyn FnMut(Offsets, &Plane)) {
        let mut unpolled = 0;
        self.descend(0, self.start, &mut |at, &[rows, row]| {
            let band = (POLLED_ELEMENTS / row.extent).max(1);
            (0..rows.extent).step_by(band).all(|first| {
                let extent = band.min(rows.extent - first);
                visit(
                    step(at, rows.strides, first),
                    &[Axis { extent, ..rows }, row],
                );
                unpolled += extent * row.extent;
                unpolled < POLLED_ELEMENTS || {
                    unpolled = 0;
                    !stopped()
                }
            })
        });
    }

    /// Goes on while `visit` gives `true`.
    fn descend(
        &self,
        depth: usize,
        at: Offsets,
        visit: &mut dyn FnMut(Offsets, &Plane) -> bool,
    ) -> bool {
        let [axis, next] = [depth, depth + 1].map(|depth| Axis {
            extent: self.extent(depth),
            ..self.walk.axes[depth]
        });
        match depth + 2 == self.walk.axes.len() {
            true => visit(at, &[axis, next]),
            false => {
                (0..axis.extent).all(|n| self.descend(depth + 1, step(at, axis.strides, n), visit))
            }
        }
    }
}

//! Loop nests whose axes step several positions at once: merging them, and cutting them to pieces.

use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub extent: usize,
    /// One for each position that the nest keeps.
    pub strides: Vec<isize>,
}

impl Axis {
    /// The axis that takes `times` steps of this one at once.
    pub fn scaled(&self, times: usize, extent: usize) -> Self {
        let strides = self.strides.iter().map(|s| s.wrapping_mul(times as isize));
        let strides = strides.collect();
        Self { extent, strides }
    }

    /// The sum of its strides' sizes, each counted up to `most`.
    pub fn distance(&self, most: usize) -> usize {
        let sizes = self.strides.iter().map(|s| s.unsigned_abs().min(most));
        sizes.fold(0, usize::saturating_add)
    }
}

/// It saturates.
pub(crate) fn points(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |n, axis| n.saturating_mul(axis.extent))
}

/// Drops unit axes and joins neighbours that step as one. The order of the points stays.
pub(crate) fn merged(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.retain(|axis| axis.extent != 1);
    axes.dedup_by(|inner, outer| {
        let extent = outer.extent.checked_mul(inner.extent);
        let extent = extent.filter(|_| outer.strides == inner.scaled(inner.extent, 1).strides);
        extent
            .map(|extent| *outer = inner.scaled(1, extent))
            .is_some()
    });
    axes
}

/// Puts the axes with the shortest steps innermost, and merges them.
pub(crate) fn arranged(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.distance(usize::MAX)));
    merged(axes)
}

/// A nest cut into boxes, so that a `u32` numbers the points of each however many there are in all.
#[derive(Debug)]
pub(crate) struct Pieces {
    pub count: usize,
    /// Leads from the number of a piece to its first point.
    pub outer: Vec<Axis>,
    /// Leads from there to its other points.
    pub inner: Vec<Axis>,
    /// Every `period`th piece ends the axis that is cut, and has `last` points in place of `len`.
    pub period: usize,
    pub len: usize,
    pub last: usize,
}

impl Pieces {
    /// The most that a kernel takes on. That many would run for hours.
    const MOST: usize = 1 << 31;

    /// Pieces of `most` points or fewer.
    pub fn new(axes: &[Axis], most: usize) -> Result<Self, Error> {
        let fits = |&first: &usize| points(&axes[first..]) <= most;
        let whole = (0..axes.len()).find(fits).unwrap_or(axes.len());
        let (mut outer, mut inner) = (axes[..whole].to_vec(), axes[whole..].to_vec());
        let (mut period, mut last) = (1, points(&inner));
        if let Some(cut) = outer.pop() {
            let steps = cut.extent.div_ceil(cut.extent.div_ceil(most / last));
            period = cut.extent.div_ceil(steps);
            last *= cut.extent - (period - 1) * steps;
            outer.push(cut.scaled(steps, period));
            inner.insert(0, cut.scaled(1, steps));
        }
        if points(&outer) > Self::MOST {
            let message = format!("a sum of {} terms is too long for a GPU", points(axes));
            return Err(Error::Other(message));
        }
        Ok(Self {
            count: points(&outer),
            len: points(&inner),
            outer,
            inner,
            period,
            last,
        })
    }
}

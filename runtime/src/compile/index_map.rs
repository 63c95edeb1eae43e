//! Affine maps between index spaces. Views are such maps, and so compose without moving data.

use smallvec::SmallVec;

/// `offset + Σ step · index[axis]`, with its axes increasing and no step of 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Affine {
    pub(crate) offset: isize,
    pub(crate) steps: SmallVec<[(usize, isize); 2]>,
}

impl Affine {
    /// The index along `axis`. Along an axis of extent 1 that is plain 0, which lets maps that
    /// read the same elements compare equal.
    pub(crate) fn axis(axis: usize, extent: usize) -> Self {
        let mut affine = Self::default();
        affine.add_step(axis, isize::from(extent > 1));
        affine
    }

    /// The axis, if this is no more than the index along it.
    pub(crate) fn as_axis(&self) -> Option<usize> {
        match self.steps[..] {
            [(axis, 1)] if self.offset == 0 => Some(axis),
            _ => None,
        }
    }

    pub(crate) fn uses(&self, axis: usize) -> bool {
        self.steps.iter().any(|&(used, _)| used == axis)
    }

    pub(crate) fn add_step(&mut self, axis: usize, step: isize) {
        let position = self.steps.partition_point(|&(other, _)| other < axis);
        let before = match self.steps.get(position) {
            Some(&(other, _)) if other == axis => self.steps.remove(position).1,
            _ => 0,
        };
        if before + step != 0 {
            self.steps.insert(position, (axis, before + step));
        }
    }
}

/// The position along each axis of a tensor, at each point of some other space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct IndexMap(pub(crate) Vec<Affine>);

impl IndexMap {
    pub(crate) fn identity(shape: &[usize]) -> Self {
        Self::aligned(shape, shape.len())
    }

    /// A tensor of shape `shape` broadcast to `rank` axes.
    pub(crate) fn aligned(shape: &[usize], rank: usize) -> Self {
        (rank - shape.len()..)
            .zip(shape)
            .map(|(axis, &extent)| Affine::axis(axis, extent))
            .collect()
    }

    /// This map onto a view, followed by the view's own map onto its operand.
    pub(crate) fn then(&self, view: &Self) -> Self {
        view.0
            .iter()
            .map(|affine| self.combine(affine.offset, affine.steps.iter().copied()))
            .collect()
    }

    /// `offset + Σ weight · self[axis]`.
    pub(crate) fn combine(
        &self,
        offset: isize,
        weights: impl Iterator<Item = (usize, isize)>,
    ) -> Affine {
        let mut sum = Affine {
            offset,
            ..Affine::default()
        };
        for (axis, weight) in weights {
            let Affine { offset, steps } = &self.0[axis];
            sum.offset += weight * offset;
            steps
                .iter()
                .for_each(|&(axis, step)| sum.add_step(axis, weight * step));
        }
        sum
    }

    /// Whether the position depends on `axis` of the other space.
    pub(crate) fn uses(&self, axis: usize) -> bool {
        self.0.iter().any(|affine| affine.uses(axis))
    }

    /// A reshape of a non-empty tensor as a map, which it is if it only splits axes. Shapes of
    /// different sizes have none.
    pub(crate) fn split(from: &[usize], to: &[usize]) -> Option<Self> {
        let mut map = vec![Affine::default(); from.len()];
        let mut parts = to
            .iter()
            .enumerate()
            .rev()
            .filter(|&(_, &extent)| extent > 1);
        for (affine, &extent) in map.iter_mut().zip(from).rev() {
            let mut covered = 1;
            while covered < extent {
                let (axis, part) = parts.next()?;
                affine.add_step(axis, covered as isize);
                covered *= part;
            }
            if covered != extent {
                return None;
            }
        }
        parts.next().is_none().then_some(Self(map))
    }
}

impl FromIterator<Affine> for IndexMap {
    fn from_iter<I: IntoIterator<Item = Affine>>(axes: I) -> Self {
        Self(axes.into_iter().collect())
    }
}

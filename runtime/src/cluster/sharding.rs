//! How a tensor, or the work of computing one, is split among the workers.
//!
//! The workers form a mesh with a side for each prime factor of their number. A sharding cuts one
//! axis along each side, or repeats the same block along it.
//!
//! Short axes cannot be cut along a long side: a state vector has none for 3 workers. So if their
//! number is no power of two, the first that make one also form a cube with sides of 2. A sharding
//! cuts along the mesh or along the cube, and each worker outside the cube repeats one inside it.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::compile::block::Block;
use crate::place::Workers;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "mpi", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Sharding {
    /// Whole, on one worker.
    On(usize),
    /// The axis that each side of the mesh cuts.
    Across(Cuts),
}

pub(crate) type Cuts = SmallVec<[Option<u16>; 12]>;

/// An axis that is cut only at multiples of `grain`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) extent: usize,
    pub(crate) grain: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Mesh {
    pub(crate) workers: usize,
    /// The length of each side, with the step in rank along it. Neighbours differ along the last.
    sides: Vec<(usize, usize)>,
    /// How many of the sides are the mesh's own. The rest are the cube's.
    own: usize,
}

impl Sharding {
    /// With the client.
    pub(crate) const HOME: Self = Self::On(0);

    pub(crate) fn cuts(&self) -> &[Option<u16>] {
        match self {
            Self::On(_) => &[],
            Self::Across(cuts) => cuts,
        }
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.cuts().iter().any(Option::is_some)
    }

    /// Whether a value that is sharded in this way has every block of `wanted` in its place.
    pub(crate) fn provides(&self, wanted: &Self) -> bool {
        self == wanted || matches!((self, wanted), (Self::Across(_), Self::On(_)) if !self.is_cut())
    }
}

impl Span {
    pub(crate) fn new(extent: usize) -> Self {
        Self { extent, grain: 1 }
    }

    pub(crate) fn all(shape: &[usize]) -> Vec<Self> {
        shape.iter().copied().map(Self::new).collect()
    }

    /// Makes it an axis that cannot be cut.
    pub(crate) fn fuse(&mut self) {
        self.grain = self.extent;
    }

    /// The most parts that it can have.
    pub(crate) fn grains(self) -> usize {
        self.extent.div_ceil(self.grain.max(1))
    }

    /// No part is longer than the first.
    fn part(self, part: usize, parts: usize) -> Range<usize> {
        let grains = self.grains();
        let start = |part: usize| grains / parts * part + part.min(grains % parts);
        start(part) * self.grain..self.extent.min(start(part + 1).saturating_mul(self.grain))
    }
}

impl Mesh {
    pub(crate) fn new(workers: usize) -> Self {
        let (mut sides, mut step) = (Vec::new(), 1);
        while step < workers {
            let rest = workers / step;
            let side = (2..rest).find(|&n| rest.is_multiple_of(n)).unwrap_or(rest);
            sides.insert(0, (side, step));
            step *= side;
        }
        let own = sides.len();
        if !workers.is_power_of_two() {
            sides.extend((0..workers.ilog2()).rev().map(|bit| (2, 1 << bit)));
        }
        Self {
            workers,
            sides,
            own,
        }
    }

    pub(crate) fn everywhere(&self) -> Sharding {
        Sharding::Across(smallvec![None; self.sides.len()])
    }

    /// What a user's choice comes to, unless it is left to the planner.
    pub(crate) fn placed(&self, workers: Workers, space: &[Span]) -> Option<Sharding> {
        match workers {
            Workers::Any => None,
            Workers::One(rank) => Some(Sharding::On(rank % self.workers)),
            Workers::All => Some(self.everywhere()),
            Workers::Split(axis) => (axis < space.len())
                .then(|| self.cutting(space, |_| [axis]))
                .filter(Sharding::is_cut),
        }
    }

    /// Where a variable lives until a plan moves it.
    pub(crate) fn home(&self, workers: Workers, shape: &[usize], is_large: bool) -> Sharding {
        if self.workers == 1 || shape.contains(&0) {
            return Sharding::HOME;
        }
        let space = Span::all(shape);
        let outermost = || is_large.then(|| self.cutting(&space, |_| 0..shape.len()));
        (self.placed(workers, &space))
            .or_else(|| outermost().filter(Sharding::is_cut))
            .unwrap_or(Sharding::HOME)
    }

    /// Cuts along the mesh, or along the cube if that gives more blocks.
    pub(crate) fn cutting<A: IntoIterator<Item = usize>>(
        &self,
        space: &[Span],
        axes: impl Fn(usize) -> A,
    ) -> Sharding {
        let [mesh, cube] = (self.grids()).map(|sides| self.cutting_along(sides, space, &axes));
        let blocks = |sharding: &Sharding| self.position(sharding.cuts(), 0, |_| true).1;
        if blocks(&cube) > blocks(&mesh) {
            cube
        } else {
            mesh
        }
    }

    /// Gives each of the `sides` of one grid the first of its `axes` that can be cut further.
    pub(crate) fn cutting_along<A: IntoIterator<Item = usize>>(
        &self,
        sides: Range<usize>,
        space: &[Span],
        axes: impl Fn(usize) -> A,
    ) -> Sharding {
        let mut cuts: Cuts = smallvec![None; self.sides.len()];
        for side in sides {
            let has_room = |&axis: &usize| {
                let (_, parts) = self.position(&cuts, 0, |own| own == axis);
                parts * self.sides[side].0 <= space[axis].grains()
            };
            let axis = axes(side).into_iter().find(has_room);
            cuts[side] = axis.and_then(|axis| axis.try_into().ok());
        }
        Sharding::Across(cuts)
    }

    /// The sides of the mesh, and those of the cube, which may be none.
    pub(crate) fn grids(&self) -> [Range<usize>; 2] {
        [0..self.own, self.own..self.sides.len()]
    }

    /// A worker's number along the sides that cut certain axes, and how many numbers there are.
    pub(crate) fn position(
        &self,
        cuts: &[Option<u16>],
        worker: usize,
        counts: impl Fn(usize) -> bool,
    ) -> (usize, usize) {
        let sides = self.sides.iter().zip(cuts);
        let sides = sides.filter(|(_, axis)| axis.is_some_and(|axis| counts(axis.into())));
        sides.fold((0, 1), |(part, parts), (&(length, step), _)| {
            (part * length + worker / step % length, parts * length)
        })
    }

    pub(crate) fn block(
        &self,
        sharding: &Sharding,
        space: &[Span],
        worker: usize,
    ) -> Option<Block> {
        if matches!(sharding, Sharding::On(holder) if *holder != worker) {
            return None;
        }
        let range = |(axis, span): (usize, &Span)| {
            let (part, parts) = self.position(sharding.cuts(), worker, |own| own == axis);
            span.part(part, parts)
        };
        Some(space.iter().enumerate().map(range).collect())
    }

    /// Of the workers that hold the same block, `reader` turns to just one, and to itself if it can.
    pub(crate) fn serves(&self, sharding: &Sharding, holder: usize, reader: usize) -> bool {
        let (cuts, [mesh, cube]) = (sharding.cuts(), self.grids());
        let agree = |mut sides: Range<usize>| {
            sides.all(|side| {
                let (length, step) = self.sides[side];
                cuts[side].is_some() || holder / step % length == reader / step % length
            })
        };
        if cuts.is_empty() || holder == reader {
            true
        } else if cuts[cube.clone()].iter().all(Option::is_none) {
            agree(mesh)
        } else {
            let inside = 1 << cube.len();
            holder < inside && holder != reader % inside && agree(cube)
        }
    }
}

//! The positions in a tensor that a view, a gather or a scatter touches.

use eingraph_ir::{Combine, Condition, DType, Extent, Function, NodeId, Op, Positions, Subscript};

use crate::autodiff::tape::{Built, Tape};

#[derive(Clone, PartialEq)]
pub struct Access {
    /// The shape of the tensor.
    pub shape: Vec<Extent>,
    pub positions: Positions,
    pub indices: Vec<NodeId>,
    /// What a run checks before it gets here.
    pub conditions: Vec<Condition>,
}

impl Access {
    pub fn new(shape: Vec<Extent>, positions: Positions, indices: &[NodeId]) -> Self {
        Self {
            shape,
            positions,
            indices: indices.to_vec(),
            conditions: Vec::new(),
        }
    }

    /// A view, with the shape `points`, of a tensor of `shape`.
    pub fn view(shape: Vec<Extent>, points: Vec<Extent>, subscripts: Vec<Subscript>) -> Self {
        let positions = Positions {
            shape: points,
            subscripts,
            indexed: Vec::new(),
        };
        Self::new(shape, positions, &[])
    }

    pub fn read(&self, tape: &Tape<'_>, x: NodeId) -> Built {
        let x = tape.broadcast(x, &self.shape)?;
        tape.build(|builder| builder.gather(x, self.positions.clone(), &self.indices))
    }

    pub fn write(&self, tape: &Tape<'_>, x: NodeId, update: NodeId, combine: Combine) -> Built {
        let (x, positions) = (tape.broadcast(x, &self.shape)?, self.positions.clone());
        tape.build(|builder| builder.scatter(x, positions, &self.indices, update, combine))
    }

    /// Reads `x`, which broadcasts to the tensor's shape, without spreading it along more axes. The
    /// positions are [clamped](Self::clamped).
    pub fn read_compact(&self, tape: &Tape<'_>, x: NodeId) -> Built {
        let own = tape.padded_shape(x, self.shape.len());
        if own.iter().all(Extent::is_one) {
            return tape.build(|builder| builder.reshape(x, Vec::new()));
        }
        let varies: Vec<bool> = own.iter().map(|extent| !extent.is_one()).collect();
        let narrow = self.narrowed(tape, &varies, &|_| false);
        narrow.clamped(tape)?.read(tape, x)
    }

    /// The same, but a position outside its axis is the nearest one inside. Under an `if` there may be
    /// such positions, and it is for the values to fail a run, and not for their masks.
    pub fn clamped(mut self, tape: &Tape<'_>) -> Built<Self> {
        let Positions {
            shape,
            subscripts,
            indexed,
        } = &mut self.positions;
        let size = |extent: Extent| tape.size(extent).map(|id| tape.value(id));
        for (&axis, index) in indexed.iter().zip(&mut self.indices) {
            let Subscript { offset, steps } =
                std::mem::replace(&mut subscripts[axis], Subscript::fixed(Extent::ZERO));
            let mut position = tape.value(*index).cast(DType::I64);
            if offset != Extent::ZERO {
                position = position + size(offset)?;
            }
            for (point, step) in steps {
                let (elem, extent) = (DType::I64.into(), shape[point].clone());
                let counts = tape.apply(Op::Iota { elem, extent }, &[])?;
                let counts = tape.insert_axes(counts, &Vec::from_iter(1..shape.len() - point))?;
                position = position + tape.value(counts) * size(step)?;
            }
            let (first, last) = (size(Extent::ZERO)?, size(&self.shape[axis] - &Extent::ONE)?);
            *index = (position.with(Function::Minimum, last))
                .with(Function::Maximum, first)
                .id;
        }
        Ok(self)
    }

    /// The same access to a tensor that has extent 1 but for the `kept` axes. The points lose each
    /// axis that then makes no difference, unless it `matters`.
    pub fn narrowed(
        &self,
        tape: &Tape<'_>,
        kept: &[bool],
        matters: &dyn Fn(usize) -> bool,
    ) -> Self {
        let mut narrow = self.clone();
        for axis in (0..kept.len()).rev().filter(|&axis| !kept[axis]) {
            narrow.shape[axis] = Extent::ONE;
            narrow.positions.subscripts[axis] = Subscript::fixed(Extent::ZERO);
            if let Ok(index) = narrow.positions.indexed.binary_search(&axis) {
                narrow.positions.indexed.remove(index);
                narrow.indices.remove(index);
            }
        }
        let indexes = narrow.indexes_along(tape);
        for (point, is_indexed) in indexes.into_iter().enumerate() {
            if !is_indexed && !matters(point) && narrow.steps_along(point) == 0 {
                narrow.positions.shape[point] = Extent::ONE;
            }
        }
        narrow
    }

    pub fn index_shapes(&self, tape: &Tape<'_>) -> Vec<Vec<Extent>> {
        let shape = |&index: &NodeId| tape.padded_shape(index, self.positions.shape.len());
        self.indices.iter().map(shape).collect()
    }

    /// For each axis of the points, whether an index tensor varies along it.
    pub fn indexes_along(&self, tape: &Tape<'_>) -> Vec<bool> {
        let shapes = self.index_shapes(tape);
        let varies = |point: usize| shapes.iter().any(|shape| !shape[point].is_one());
        (0..self.positions.shape.len()).map(varies).collect()
    }

    /// How many subscripts move along this axis of the points.
    fn steps_along(&self, point: usize) -> usize {
        let steps = self.positions.subscripts.iter().flat_map(|at| &at.steps);
        steps.filter(|step| step.0 == point).count()
    }

    /// The axis of the points that is this `axis` of the tensor, position for position.
    pub fn point_of(&self, axis: usize) -> Option<usize> {
        let point = self.positions.subscripts[axis].as_axis()?;
        let is_same = self.positions.shape[point] == self.shape[axis];
        (is_same && !self.positions.indexed.contains(&axis)).then_some(point)
    }

    /// Whether the subscript of `axis` reaches each of its positions, whatever the others are.
    pub fn covers(&self, axis: usize) -> bool {
        let mut left = self.positions.subscripts[axis].steps.clone();
        let is_shared = left.iter().any(|step| self.steps_along(step.0) > 1);
        if is_shared || self.positions.indexed.contains(&axis) {
            return false;
        }
        let mut covered = Extent::ONE;
        while let Some(next) = left.iter().position(|(_, step)| {
            let distance = Subscript::distance(step);
            distance.is_one() || distance.at_most(&covered) == Some(true)
        }) {
            let (point, step) = left.swap_remove(next);
            let last = &self.positions.shape[point] - &Extent::ONE;
            covered = covered + Subscript::distance(&step) * last;
        }
        covered == self.shape[axis]
    }

    /// Whether `axis` is [covered](Self::covers) alike at every position of the index tensors, and of
    /// whatever else `varies` along some axes of the points.
    pub fn is_uniform(&self, tape: &Tape<'_>, axis: usize, varies: &dyn Fn(usize) -> bool) -> bool {
        let indexes = self.indexes_along(tape);
        let mut steps = self.positions.subscripts[axis].steps.iter();
        self.covers(axis) && steps.all(|&(point, _)| !indexes[point] && !varies(point))
    }

    /// The axes along which each line of the tensor has an element that is touched.
    pub fn partial_axes(&self) -> Vec<usize> {
        (0..self.shape.len())
            .filter(|&axis| !self.covers(axis))
            .collect()
    }
}

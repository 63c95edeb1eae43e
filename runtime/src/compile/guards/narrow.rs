//! Adding terms that are computed only along the axes on which their operands vary.
//!
//! Each takes and gives terms of the full shape, so a mask of rows stays a broadcast of one column.

use eingraph_ir::{DType, Function, Number, Reducer};

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::{Inputs, Kind, Program, Shape, TermId};

impl Program {
    /// The shape of terms that have the same one, with 1 for each axis along which all only repeat.
    pub(super) fn narrow_shape(&self, terms: &[TermId]) -> Shape {
        let varies = |id: TermId, axis: usize| match &self[id].kind {
            Kind::View(map) => map.uses(axis),
            _ => true,
        };
        let axes = self[terms[0]].shape.iter().enumerate();
        let extent = |(axis, &extent)| match terms.iter().any(|&id| varies(id, axis)) {
            true => extent,
            false => 1,
        };
        axes.map(extent).collect()
    }

    /// The first elements of `x` along each axis.
    pub(super) fn corner(&mut self, x: TermId, shape: &[usize]) -> TermId {
        self.view(x, shape, IndexMap::identity(shape))
    }

    pub(super) fn elementwise(&mut self, kind: Kind, inputs: &[TermId], dtype: DType) -> TermId {
        let (shape, narrow) = (self[inputs[0]].shape.clone(), self.narrow_shape(inputs));
        let inputs: Inputs = inputs.iter().map(|&x| self.corner(x, &narrow)).collect();
        let result = self.push(kind, &inputs, dtype, &narrow);
        self.broadcast(result, &shape)
    }

    pub(super) fn apply(&mut self, function: Function, inputs: &[TermId]) -> TermId {
        let result = function.result(&self[inputs[inputs.len() - 1]].dtype.into());
        let dtype = result.and_then(|elem| elem.known());
        let dtype = dtype.expect("the function takes the type");
        self.elementwise(Kind::Map(function), inputs, dtype)
    }

    /// `function(x, number)`.
    pub(super) fn apply_to(&mut self, function: Function, x: TermId, number: i64) -> TermId {
        let number = self.like(x, number);
        self.apply(function, &[x, number])
    }

    /// `number` with the type and the shape of `x`.
    pub(super) fn like(&mut self, x: TermId, number: i64) -> TermId {
        self.fill(Number::Int(number), self[x].dtype, &self[x].shape.clone())
    }

    pub(super) fn select(&mut self, test: TermId, then: TermId, otherwise: TermId) -> TermId {
        match (self.scalar(then), self.scalar(otherwise)) {
            _ if then == otherwise => then,
            (Some(Number::Bool(true)), Some(Number::Bool(false))) => test,
            _ => self.apply(Function::Select, &[test, then, otherwise]),
        }
    }

    /// Reduces increasing `axes` to extent 1, by a reducer to which repeats make no difference.
    pub(super) fn collapse(&mut self, reducer: Reducer, x: TermId, axes: &[usize]) -> TermId {
        let (mut shape, mut narrow) = (self[x].shape.clone(), self.narrow_shape(&[x]));
        let x = self.corner(x, &narrow);
        let reduced = self.reduce(reducer, x, axes);
        for &axis in axes {
            (shape[axis], narrow[axis]) = (1, 1);
        }
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let map = kept.map(|axis| Affine::axis(axis, narrow[axis])).collect();
        self.view(reduced, &shape, map)
    }

    /// `x`, whose axes have `labels`, as a term of `shape` whose axes have the labels `onto`. It is
    /// [collapsed](Self::collapse) along the labels that those lack.
    pub(super) fn project(
        &mut self,
        reducer: Reducer,
        (x, labels): (TermId, &[usize]),
        onto: &[usize],
        shape: &[usize],
    ) -> TermId {
        let lacking = (0..labels.len()).filter(|&axis| !onto.contains(&labels[axis]));
        let x = self.collapse(reducer, x, &Vec::from_iter(lacking));
        let affine = |label: &usize| match onto.iter().position(|other| other == label) {
            Some(axis) => Affine::axis(axis, shape[axis]),
            None => Affine::default(),
        };
        self.view(x, shape, labels.iter().map(affine).collect())
    }

    /// A reshape. It pairs runs of axes of equal size, and copies none along which `x` repeats.
    pub(super) fn reshape_narrow(&mut self, x: TermId, shape: &[usize]) -> TermId {
        let (from, varying) = (self[x].shape.clone(), self.narrow_shape(&[x]));
        let (mut before, mut after) = (from.clone(), Shape::from_slice(shape));
        let (mut old, mut new) = (0, 0);
        while old < from.len() && new < shape.len() {
            let (starts, mut sizes) = ((old, new), (from[old], shape[new]));
            (old, new) = (old + 1, new + 1);
            while sizes.0 != sizes.1 {
                if sizes.0 < sizes.1 {
                    sizes.0 *= from[old];
                    old += 1;
                } else {
                    sizes.1 *= shape[new];
                    new += 1;
                }
            }
            if varying[starts.0..old].iter().all(|&extent| extent == 1) {
                before[starts.0..old].fill(1);
                after[starts.1..new].fill(1);
            }
        }
        let x = self.corner(x, &before);
        let x = self.reshape(x, &after);
        self.broadcast(x, shape)
    }

    /// The value of `affine` at each point of `shape`, as an `i64`.
    pub(super) fn tabulate(&mut self, affine: &Affine, shape: &[usize]) -> TermId {
        let mut sum = self.fill(Number::Int(affine.offset as i64), DType::I64, shape);
        for &(axis, step) in &affine.steps {
            let counts = self.push(Kind::Iota, &[], DType::I64, &[shape[axis]]);
            let along = IndexMap(vec![Affine::axis(axis, shape[axis])]);
            let mut part = self.view(counts, shape, along);
            if step != 1 {
                part = self.apply_to(Function::Mul, part, step as i64);
            }
            sum = match self.is_zero(sum) {
                true => part,
                false => self.apply(Function::Add, &[sum, part]),
            };
        }
        sum
    }
}

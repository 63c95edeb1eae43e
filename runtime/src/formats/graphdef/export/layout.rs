//! Views, reshapes and concatenation as TensorFlow ops, at any rank.

use eingraph_ir::{DType, Extent, Function, Subscript};

use super::writer::{Value, Writer};
use crate::formats::graphdef::proto::{Attr, Shape};

/// The highest rank at which TensorFlow broadcasts any pattern of axes.
pub(super) const MAX_BROADCAST_RANK: usize = 5;

/// The highest rank that TensorFlow's `StridedSlice` takes.
const MAX_SLICE_RANK: usize = 8;

impl Writer<'_> {
    pub(super) fn view(&mut self, x: &Value, shape: &[Extent], subscripts: &[Subscript]) -> Value {
        // The view's axis for each of the operand's that is not fixed.
        let steps = subscripts.iter().flat_map(|subscript| &subscript.steps);
        let axes: Vec<usize> = steps.map(|&(axis, _)| axis).collect();
        let mut order: Vec<usize> = (0..axes.len()).collect();
        order.sort_by_key(|&position| axes[position]);
        let is_diagonal = order.windows(2).any(|pair| axes[pair[0]] == axes[pair[1]]);
        let sliced = (!is_diagonal).then(|| self.slice(x, shape, subscripts));
        let Some(mut x) = sliced.flatten() else {
            let positions = self.flat_positions(&x.shape, shape, subscripts);
            let len = self.volume(&x.shape);
            let flat = self.reshape(x, &[len]);
            return self.take(&flat, &positions);
        };

        let is_fixed = |&axis: &usize| subscripts[axis].steps.is_empty();
        let (fixed, kept): (Vec<usize>, Vec<usize>) = (0..subscripts.len()).partition(is_fixed);
        if !fixed.is_empty() {
            let kept: Vec<Extent> = kept.iter().map(|&axis| x.shape[axis].clone()).collect();
            x = self.typed("Squeeze", &[&x], x.dtype, &kept);
            self.set("squeeze_dims", Attr::ints(fixed));
        }
        x = self.transpose(&x, &order);
        for axis in (0..shape.len()).filter(|axis| !axes.contains(axis)) {
            x = self.insert_axis(&x, axis);
        }
        self.broadcast(&x, shape)
    }

    /// The box that the subscripts cover, if each is fixed or takes forward steps along one axis.
    fn slice(&mut self, x: &Value, shape: &[Extent], subscripts: &[Subscript]) -> Option<Value> {
        let (mut begin, mut end, mut strides, mut lengths) = (vec![], vec![], vec![], vec![]);
        for Subscript { offset, steps } in subscripts {
            let (length, stride) = match &steps[..] {
                [] => (&Extent::ONE, &Extent::ONE),
                [(axis, step)] if step.known() > Some(0) => (&shape[*axis], step),
                _ => return None,
            };
            begin.push(offset.clone());
            end.push(offset + &(length * stride));
            strides.push(stride.clone());
            lengths.push(length.clone());
        }
        if lengths == x.shape {
            return Some(x.clone());
        }
        if x.shape.len() > MAX_SLICE_RANK || !end.iter().all(Extent::is_valid) {
            return None;
        }
        let [begin, end, strides] = [begin, end, strides].map(|extents| self.shape(&extents));
        let inputs = [x, &begin, &end, &strides];
        let slice = self.typed("StridedSlice", &inputs, x.dtype, &lengths);
        self.set_type("Index", DType::I64);
        Some(slice)
    }

    /// Where each element of a view lies in an operand of these extents, in C order.
    pub(super) fn flat_positions(
        &mut self,
        extents: &[Extent],
        shape: &[Extent],
        subscripts: &[Subscript],
    ) -> Value {
        let (mut start, mut strides) = (Extent::ZERO, vec![Extent::ZERO; shape.len()]);
        for (axis, Subscript { offset, steps }) in subscripts.iter().enumerate() {
            let stride = self.volume(&extents[axis + 1..]);
            start = start + offset * &stride;
            for (axis, step) in steps {
                strides[*axis] = &strides[*axis] + &(step * &stride);
            }
        }
        let mut positions = self.extent(&start);
        if strides.iter().all(|stride| *stride == Extent::ZERO) {
            return self.broadcast(&positions, shape);
        }
        for (extent, stride) in shape.iter().zip(&strides) {
            let factors = [self.range(extent), self.extent(stride)];
            let steps = self.function(Function::Mul, &factors);
            // Each earlier axis is in one column, so the rank stays low.
            let len = self.volume(&positions.shape);
            let column = self.reshape(&positions, &[len, Extent::ONE]);
            positions = self.function(Function::Add, &[column, steps]);
        }
        self.reshape(&positions, shape)
    }

    /// The slices of `x` along its first axis.
    pub(super) fn take(&mut self, x: &Value, positions: &Value) -> Value {
        let (shape, axis) = ([&positions.shape, &x.shape[1..]].concat(), self.axis(0));
        let value = self.untyped("GatherV2", &[x, positions, &axis], x.dtype, &shape);
        self.set_type("Tparams", x.dtype);
        self.set_type("Tindices", DType::I64);
        self.set_type("Taxis", DType::I32);
        value
    }

    pub(super) fn transpose(&mut self, x: &Value, order: &[usize]) -> Value {
        if order.is_sorted() {
            return x.clone();
        }
        let shape: Vec<Extent> = order.iter().map(|&axis| x.shape[axis].clone()).collect();
        let order = self.axes(order);
        self.typed("Transpose", &[x, &order], x.dtype, &shape)
    }

    pub(super) fn insert_axis(&mut self, x: &Value, axis: usize) -> Value {
        let mut shape = x.shape.clone();
        shape.insert(axis, Extent::ONE);
        let axis = self.axis(axis);
        self.typed("ExpandDims", &[x, &axis], x.dtype, &shape)
    }

    pub(super) fn broadcast(&mut self, x: &Value, shape: &[Extent]) -> Value {
        if x.shape == shape {
            return x.clone();
        }
        if shape.len() <= MAX_BROADCAST_RANK {
            let extents = self.shape(shape);
            let value = self.typed("BroadcastTo", &[x, &extents], x.dtype, shape);
            self.set_type("Tidx", DType::I64);
            return value;
        }
        let mut padded = vec![Extent::ONE; shape.len() - x.shape.len()];
        padded.extend(x.shape.iter().cloned());
        let copies = |(own, extent): (&Extent, &Extent)| match own.is_one() {
            true => extent.clone(),
            false => Extent::ONE,
        };
        let copies: Vec<Extent> = padded.iter().zip(shape).map(copies).collect();
        let (x, copies) = (self.reshape(x, &padded), self.shape(&copies));
        let value = self.typed("Tile", &[&x, &copies], x.dtype, shape);
        self.set_type("Tmultiples", DType::I64);
        value
    }

    pub(super) fn reshape(&mut self, x: &Value, shape: &[Extent]) -> Value {
        if x.shape == shape {
            return x.clone();
        }
        // TensorFlow works out one extent by itself, unless another is 0.
        let is_open = |extent: &Extent| extent.known() <= Some(0);
        let mut asked = shape.to_vec();
        if let [open] = &mut Vec::from_iter(asked.iter_mut().filter(|extent| is_open(extent)))[..]
            && open.known().is_none()
        {
            **open = Extent::from_i64(-1);
        }
        let extents = self.shape(&asked);
        let value = self.typed("Reshape", &[x, &extents], x.dtype, shape);
        self.set_type("Tshape", DType::I64);
        value
    }

    pub(super) fn concat(&mut self, operands: &[Value], axis: usize, shape: &[Extent]) -> Value {
        if let [only] = operands {
            return only.clone();
        }
        let axis = self.axis(axis);
        let inputs: Vec<&Value> = operands.iter().chain([&axis]).collect();
        let value = self.typed("ConcatV2", &inputs, operands[0].dtype, shape);
        self.set("N", Attr::Int(operands.len() as i64));
        value
    }

    /// TensorFlow checks the extents that are numbers.
    pub(super) fn ensure(&mut self, x: &Value, shape: &[Extent]) -> Value {
        let stated = Shape::of(shape);
        if stated == Shape::of(&x.shape) {
            return x.clone();
        }
        let value = self.typed("EnsureShape", &[x], x.dtype, shape);
        self.set("shape", Attr::Shape(stated));
        value
    }
}

//! The builder's gathers, scatters, slices, windows and padding.

use eingraph_ir::{self as ir, resolve_axis};

use super::build::sealed::Sealed;
use super::build::{Operand, build};
use crate::error::Result;
use crate::extent::Extent;
use crate::graph::AnyTensor;

/// Reading and writing at positions. A negative axis counts from the end, and a position never does.
///
/// # Errors
///
/// Each fails, and adds nothing, if the axis is out of range or the operands do not fit. A
/// position that comes from a tensor is checked by each run, which fails with
/// [`Error::OutOfBounds`](crate::Error::OutOfBounds).
impl AnyTensor {
    /// NumPy's `take`: the axes of `indices`, which are integers, replace `axis`.
    ///
    /// ```
    /// use eingraph::{Dyn, Graph, Session, feeds};
    /// use ndarray::array;
    ///
    /// let graph = Graph::new();
    /// let table = graph.constant(&array![[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])?;
    /// let rows = table.gather(&graph.constant(&[2_i64, 0])?, 0)?.typed::<f64, (Dyn, Dyn)>()?;
    /// assert_eq!(Session::new(&graph).run(&rows, feeds![])?, array![[2.0, 2.5], [0.0, 0.5]]);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    pub fn gather(&self, indices: &Self, axis: isize) -> Result<Self> {
        build(
            "gather",
            &[self.argument(), indices.argument()],
            |builder, inputs| {
                let axis = resolve_axis(axis, builder.operand(inputs[0]))?;
                let (positions, index) = builder.taken(inputs[0], inputs[1], axis)?;
                builder.gather(inputs[0], positions, &[index])
            },
        )
    }

    /// This tensor with `values` in the places that [`gather`](Self::gather) would read.
    ///
    /// The values broadcast. Where an index repeats, the last stays. Nothing is copied if this
    /// tensor is not used again.
    pub fn scatter(&self, indices: &Self, axis: isize, values: impl Operand) -> Result<Self> {
        self.write("scatter", indices, axis, &values, ir::Combine::Replace)
    }

    /// [`scatter`](Self::scatter) that adds the values, also where an index repeats.
    pub fn scatter_add(&self, indices: &Self, axis: isize, values: impl Operand) -> Result<Self> {
        self.write("scatter_add", indices, axis, &values, ir::Combine::Add)
    }

    /// `length` positions along `axis`, from `start` and `step` apart. It copies nothing.
    pub fn slice(
        &self,
        axis: isize,
        start: impl Into<Extent>,
        length: impl Into<Extent>,
        step: isize,
    ) -> Result<Self> {
        let (start, length, step) = (
            start.into().0,
            length.into().0,
            ir::Extent::from_i64(step as i64),
        );
        self.lower("slice", |builder, x| {
            builder.slice(
                x,
                resolve_axis(axis, builder.operand(x))?,
                start,
                length,
                step,
            )
        })
    }

    /// Replaces `axis` by two: each window of `size` that fits, `stride` apart, and the positions
    /// in it. It copies nothing, so a convolution is an [`einsum`](Self::einsum) of windows.
    pub fn windows(
        &self,
        axis: isize,
        size: impl Into<Extent>,
        stride: impl Into<Extent>,
    ) -> Result<Self> {
        let (size, stride) = (size.into().0, stride.into().0);
        self.lower("windows", |builder, x| {
            builder.windows(x, resolve_axis(axis, builder.operand(x))?, size, stride)
        })
    }

    /// NumPy's `pad`: for each axis, how many of the scalar `value` go before and after it.
    pub fn pad<E: Clone + Into<Extent>>(
        &self,
        widths: &[(E, E)],
        value: impl Operand,
    ) -> Result<Self> {
        let pair = |(before, after): (E, E)| (before.into().0, after.into().0);
        let widths: Vec<_> = widths.iter().cloned().map(pair).collect();
        build(
            "pad",
            &[self.argument(), value.argument()],
            |builder, inputs| builder.pad(inputs[0], &widths, Some(inputs[1])),
        )
    }

    fn write(
        &self,
        name: &str,
        indices: &Self,
        axis: isize,
        values: &dyn Sealed,
        combine: ir::Combine,
    ) -> Result<Self> {
        // A number takes the element type of the last tensor.
        let arguments = [indices.argument(), self.argument(), values.argument()];
        build(name, &arguments, |builder, inputs| {
            let (index, x, values) = (inputs[0], inputs[1], inputs[2]);
            let (positions, index) =
                builder.taken(x, index, resolve_axis(axis, builder.operand(x))?)?;
            builder.scatter(x, positions, &[index], values, combine)
        })
    }
}

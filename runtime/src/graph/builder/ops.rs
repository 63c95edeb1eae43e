//! The builder's contractions, reductions and changes of shape.

use eingraph_ir::{Along, Builder, NodeId, Op, Reducer, Reduction, RuleError, resolve_axes};

use super::build::sealed::Sealed;
use super::build::{Argument, Operand, build};
use super::{TensordotAxes, axes};
use crate::error::Result;
use crate::extent::{IntoShape, shape_of};
use crate::graph::{AnyTensor, check_name};

fn tensors(operands: &[impl AsRef<AnyTensor>]) -> Vec<Argument<'_>> {
    operands
        .iter()
        .map(|operand| Argument::Tensor(operand.as_ref()))
        .collect()
}

/// Contractions.
///
/// # Errors
///
/// Each fails, and adds nothing, if the operands are in different graphs or differ in element
/// type, if the indices or axes do not fit them, or if paired extents differ and neither is 1.
impl AnyTensor {
    /// NumPy's `einsum`: implicit output, `...`, diagonals and any number of operands.
    ///
    /// ```
    /// use eingraph::{AnyTensor, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let a = graph.constant(&[[1.0, 2.0], [3.0, 4.0]])?;
    /// let trace = AnyTensor::einsum("ij,ji", &[&a, &a])?.typed::<f64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&trace, feeds![])?, 29.0);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    pub fn einsum(equation: &str, operands: &[impl AsRef<Self>]) -> Result<Self> {
        Self::einsum_in_order(equation, operands, &[])
    }

    /// `einsum` with a number for each index, so that there can be any number of them.
    pub fn contract(
        operands: &[impl AsRef<Self>],
        labels: &[impl AsRef<[usize]>],
        output: &[usize],
    ) -> Result<Self> {
        Self::contract_in_order(operands, labels, output, &[])
    }

    /// [`einsum`](Self::einsum) that multiplies the pairs in `order`, and is never merged with
    /// neighbouring products. See [`ContractionOrder::pairs`](crate::ContractionOrder::pairs) for
    /// the convention. An empty order is searched for.
    pub fn einsum_in_order(
        equation: &str,
        operands: &[impl AsRef<Self>],
        order: &[(usize, usize)],
    ) -> Result<Self> {
        build("einsum", &tensors(operands), |builder, inputs| {
            builder.einsum_in_order(equation, inputs, order)
        })
    }

    /// [`contract`](Self::contract) with an order, as in [`einsum_in_order`](Self::einsum_in_order).
    pub fn contract_in_order(
        operands: &[impl AsRef<Self>],
        labels: &[impl AsRef<[usize]>],
        output: &[usize],
        order: &[(usize, usize)],
    ) -> Result<Self> {
        let labels = labels
            .iter()
            .map(|labels| labels.as_ref().to_vec())
            .collect();
        build("contract", &tensors(operands), |builder, inputs| {
            builder.contract(inputs, labels, output.to_vec(), order)
        })
    }

    /// PaddlePaddle's `tensordot`. [`TensordotAxes`] lists the forms of `axes`.
    pub fn tensordot(&self, other: &Self, axes: impl TensordotAxes) -> Result<Self> {
        let axes = axes::read(&axes)?;
        build("tensordot", &tensors(&[self, other]), |builder, inputs| {
            builder.tensordot(inputs[0], inputs[1], &axes)
        })
    }

    /// NumPy's `matmul`, which a block writes as `@`. The summed axis does not stretch.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        build("matmul", &tensors(&[self, other]), |builder, inputs| {
            builder.matmul(inputs[0], inputs[1])
        })
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident $reduction:expr;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, axes: &[isize]) -> Result<Self> {
            self.reduce($reduction, axes)
        }
    )*};
}

/// Reductions, which drop their axes, and functions along an axis, which keep it. A negative axis
/// counts from the end.
///
/// ```
/// use eingraph::ndarray::array;
/// use eingraph::{Dyn, Graph, Session, feeds};
///
/// let graph = Graph::new();
/// let x = graph.constant(&[[1, 2], [3, 4]])?;
/// let rows = x.sum(&[-1])?.typed::<i32, (Dyn,)>()?;
/// assert_eq!(Session::new(&graph).run(&rows, feeds![])?, array![3, 7]);
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// Each fails, and adds nothing, if an axis is out of range or named twice, or if it does not take
/// the element type. `max`, `min`, `argmax` and `argmin` also refuse an empty axis, at the latest
/// when the graph runs.
impl AnyTensor {
    reductions! {
        /// The sum.
        sum Reduction::Primitive(Reducer::Sum);
        /// The product.
        prod Reduction::Primitive(Reducer::Prod);
        /// The greatest element, or NaN if there is one.
        max Reduction::Primitive(Reducer::Max);
        /// The least element, or NaN if there is one.
        min Reduction::Primitive(Reducer::Min);
        /// The arithmetic mean.
        mean Reduction::Mean;
        /// Whether any element is true.
        any Reduction::Primitive(Reducer::Any);
        /// Whether every element is true.
        all Reduction::Primitive(Reducer::All);
        /// `log(sum(exp(x)))`, without overflow.
        logsumexp Reduction::LogSumExp;
    }

    /// The position, as `i64`, of the first NaN or else the first greatest element.
    pub fn argmax(&self, axis: isize) -> Result<Self> {
        self.reduce(Reduction::Primitive(Reducer::ArgMax), &[axis])
    }

    /// The position, as `i64`, of the first NaN or else the first least element.
    pub fn argmin(&self, axis: isize) -> Result<Self> {
        self.reduce(Reduction::Primitive(Reducer::ArgMin), &[axis])
    }

    /// `exp(x) / sum(exp(x))`, without overflow.
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        self.along(Along::Softmax, axis)
    }

    /// `x - logsumexp(x)`.
    pub fn log_softmax(&self, axis: isize) -> Result<Self> {
        self.along(Along::LogSoftmax, axis)
    }

    /// The running sum.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        self.along(Along::CumSum, axis)
    }

    fn reduce(&self, reduction: Reduction, axes: &[isize]) -> Result<Self> {
        self.lower(reduction.name(), |builder, x| {
            builder.reduce(reduction, x, &resolve_axes(axes, builder.operand(x))?)
        })
    }

    fn along(&self, along: Along, axis: isize) -> Result<Self> {
        self.lower(along.name(), |builder, x| {
            builder.along(along, x, &resolve_axes(&[axis], builder.operand(x))?)
        })
    }
}

/// Changes of shape.
///
/// # Errors
///
/// Each fails, and adds nothing, if the axes or extents do not fit the operands.
impl AnyTensor {
    /// The same elements in C order under another shape.
    ///
    /// ```
    /// use eingraph::{DType, Extent, Graph};
    ///
    /// let batch = Extent::dimension("B");
    /// let images = Graph::new().input("images", DType::F32, (&batch, 28, 28))?;
    /// assert_eq!(images.reshape((&batch, 784))?.shape(), [batch, 784.into()]);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    pub fn reshape(&self, shape: impl IntoShape) -> Result<Self> {
        let shape = shape_of(shape);
        self.lower("reshape", |builder, x| builder.reshape(x, shape))
    }

    /// Reorders the axes: axis `n` of the result is axis `order[n]` of this.
    pub fn transpose(&self, order: &[isize]) -> Result<Self> {
        self.lower("transpose", |builder, x| builder.transpose(x, Some(order)))
    }

    /// Repeats this along new leading axes and along axes of extent 1.
    pub fn broadcast_to(&self, shape: impl IntoShape) -> Result<Self> {
        let shape = shape_of(shape);
        self.lower("broadcast_to", |builder, x| builder.broadcast_to(x, &shape))
    }

    /// Joins the operands along an axis.
    pub fn concat(operands: &[impl AsRef<Self>], axis: isize) -> Result<Self> {
        build("concat", &tensors(operands), |builder, inputs| {
            builder.concat(inputs, axis)
        })
    }

    /// This tensor under another spelling of its shape, which each run checks.
    ///
    /// Two dimensions are never assumed equal; this is how to say that they are.
    pub fn ensure_shape(&self, shape: impl IntoShape) -> Result<Self> {
        let op = Op::Ensure(shape_of(shape));
        self.lower("ensure_shape", |builder, x| builder.apply(op, &[x]))
    }

    /// A new node with this value, called `name` in errors and plans. A name that is in use gets
    /// a suffix.
    pub fn named(&self, name: &str) -> Result<Self> {
        check_name(name)?;
        self.lower(name, |builder, x| {
            builder.apply(Op::Ensure(builder.ty(x).shape.clone()), &[x])
        })
    }

    /// Gives this variable a new value, and yields that. A number fills the whole variable.
    ///
    /// The variable changes when a run that needs the result succeeds. Within the run, only reads
    /// that are [ordered after](crate::Graph::control_dependencies) the result see the new value.
    ///
    /// # Errors
    ///
    /// If this is not a variable, or `value` has another element type or shape.
    pub fn assign(&self, value: impl Operand) -> Result<Self> {
        let arguments = [self.argument(), value.argument()];
        build("assign", &arguments, |builder, inputs| {
            let mut value = inputs[1];
            if let Argument::Number(_) = arguments[1] {
                value = builder.broadcast_to(value, &self.entry().node.ty.shape)?;
            }
            builder.apply(Op::Assign, &[inputs[0], value])
        })
    }

    pub(crate) fn lower(
        &self,
        name: &str,
        lower: impl FnOnce(&mut Builder<'_>, NodeId) -> Result<NodeId, RuleError>,
    ) -> Result<Self> {
        build(name, &[Argument::Tensor(self)], |builder, inputs| {
            lower(builder, inputs[0])
        })
    }
}

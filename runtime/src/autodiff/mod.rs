//! Differentiation, from nodes to more nodes.
//!
//! Each primitive has one [rule](rules), which linearizes it: it gives the tangent of the result as
//! a [linear map](linear) of each operand's tangent. [Forward mode](forward) applies those maps, and
//! [reverse mode](reverse) their transposes. Both write ordinary nodes on a [tape](tape), which joins
//! the graph only if all goes well. So a derivative can be planned, saved and differentiated like
//! anything else.

mod batch;
mod control;
mod form;
mod forward;
mod jacobian;
mod linear;
mod reads;
mod request;
mod reverse;
mod rules;
mod tangent;
mod tape;
mod uses;
mod value;

use eingraph_ir::Op;

use crate::error::Result;
use crate::graph::{AnyTensor, tensors};
pub(crate) use jacobian::{hessian, jacobians};
pub(crate) use request::{Target, gradients, jvps, vjps};

impl AnyTensor {
    /// The gradient of this real scalar with respect to `wrt`, with the type of `wrt`.
    ///
    /// `wrt` may be any float or complex tensor of the graph. The gradient is zero if the loss does
    /// not depend on it, and for complex numbers it is the direction of steepest ascent. All
    /// gradients of one loss share one backward pass, and each can be differentiated again.
    ///
    /// The nodes that differentiate a node take its [place](crate::Graph::on), but for a split, or else
    /// the place around this call if it has none.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F64, ())?;
    /// let slope = x.pow(3)?.grad(&x)?.typed::<f64, ()>()?;
    /// let curvature = slope.grad(&x)?.typed::<f64, ()>()?;
    /// assert_eq!(Session::new(&graph).run((&slope, &curvature), feeds![x => 5.0])?, (75.0, 30.0));
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this is not an `f32[]` or an `f64[]`, if `wrt` holds integers or `bool` or is in another
    /// graph, if an extern function without a gradient is on the way, or if the graph is finalized.
    /// Nothing is added then.
    pub fn grad(&self, wrt: &Self) -> Result<Self> {
        Ok(self.grads(&[wrt])?.remove(0))
    }

    /// The [`grad`](Self::grad) with respect to each of several tensors.
    ///
    /// # Errors
    ///
    /// As for `grad`.
    pub fn grads(&self, wrt: &[impl AsRef<Self>]) -> Result<Vec<Self>> {
        gradients(self, &targets(wrt))
    }

    /// The Jacobian-vector product: how this tensor changes as `wrt` changes by `tangent`, which has
    /// the type of `wrt`. It is computed in forward mode, and has the type of this tensor.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F64, [2])?;
    /// let y = (&x * &x)?.cumsum(0)?;
    /// let direction = graph.constant(&[1.0, 10.0])?;
    /// let products = [y.jvp(&x, &direction)?, y.vjp(&x, &direction)?];
    ///
    /// let [forward, reverse] = Session::new(&graph).run(&products, feeds![x => &[3.0, 4.0]])?;
    /// assert_eq!(forward, ndarray::array![6.0, 86.0].into());
    /// assert_eq!(reverse, ndarray::array![66.0, 80.0].into());
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this tensor or `wrt` holds integers or `bool`, if `tangent` has another type than `wrt`,
    /// and otherwise as for [`grad`](Self::grad).
    pub fn jvp(&self, wrt: &Self, tangent: &Self) -> Result<Self> {
        Ok(Self::jvps(&[self], &[wrt], &[tangent])?.remove(0))
    }

    /// The vector-Jacobian product: the gradient with respect to `wrt` of a loss whose gradient with
    /// respect to this tensor is `cotangent`. It is computed in reverse mode, and has the type of `wrt`.
    ///
    /// # Errors
    ///
    /// As for [`jvp`](Self::jvp), but `cotangent` must have the type of this tensor.
    pub fn vjp(&self, wrt: &Self, cotangent: &Self) -> Result<Self> {
        Ok(Self::vjps(&[self], &[wrt], &[cotangent])?.remove(0))
    }

    /// The [`jvp`](Self::jvp) of each of `outputs`, as all of `wrt` change at once by their `tangents`.
    ///
    /// # Errors
    ///
    /// As for `jvp`, or unless there is one tangent for each of `wrt`.
    pub fn jvps(
        outputs: &[impl AsRef<Self>],
        wrt: &[impl AsRef<Self>],
        tangents: &[impl AsRef<Self>],
    ) -> Result<Vec<Self>> {
        jvps(&tensors(outputs), &targets(wrt), &tensors(tangents))
    }

    /// The [`vjp`](Self::vjp) for each of `wrt`, summed over all the `outputs` in one backward pass.
    ///
    /// # Errors
    ///
    /// As for `vjp`, or unless there is one cotangent for each of `outputs`.
    pub fn vjps(
        outputs: &[impl AsRef<Self>],
        wrt: &[impl AsRef<Self>],
        cotangents: &[impl AsRef<Self>],
    ) -> Result<Vec<Self>> {
        vjps(&tensors(outputs), &targets(wrt), &tensors(cotangents))
    }

    /// This value, which a derivative takes for a constant.
    ///
    /// # Errors
    ///
    /// If the graph is finalized.
    pub fn stop_gradient(&self) -> Result<Self> {
        self.lower("stop_gradient", |builder, x| {
            builder.apply(Op::StopGradient, &[x])
        })
    }
}

fn targets(all: &[impl AsRef<AnyTensor>]) -> Vec<Target> {
    tensors(all).into_iter().map(Target::Tensor).collect()
}

//! Handles whose element type and shape rustc knows.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use eingraph_ir::list;

use super::AnyTensor;
use crate::array::Shape;
use crate::element::{DType, Element};
use crate::error::{Error, Result};

/// A handle to a node with elements `T` and shape `S`, such as `(Dim<B>, Const<784>)`.
///
/// The functions of a `graph!` block take and return these, and the fields of a `graph` item are
/// these. A handle dereferences to an [`AnyTensor`], so the run-time builder works on it too.
///
/// ```
/// use eingraph::ndarray::array;
/// use eingraph::{Const, DType, Graph, Session, Tensor, feeds, graph};
///
/// graph! {
///     fn norm<N>(x: f32[N]) -> f32[] { sqrt(x @ x) }
/// }
///
/// let graph = Graph::new();
/// let x: Tensor<f32, (Const<2>,)> = graph.input("x", DType::F32, [2])?.typed()?;
/// let length: Tensor<f32, ()> = norm(&x)?;
/// assert_eq!(Session::new(&graph).run(&length, feeds![x => &array![3.0, 4.0]])?, 5.0);
/// # Ok::<(), eingraph::Error>(())
/// ```
pub struct Tensor<T, S> {
    any: AnyTensor,
    ty: PhantomData<fn() -> (T, S)>,
}

impl<T, S> Tensor<T, S> {
    /// The caller has checked the element type and the rank, which fetching relies on.
    #[inline]
    pub(crate) fn assume(any: AnyTensor) -> Self {
        Self {
            any,
            ty: PhantomData,
        }
    }
}

/// What the type parameters of a [`Tensor`] say, for code that is not generic.
pub(crate) struct StaticType {
    dtype: eingraph_ir::DType,
    extents: &'static [Option<usize>],
}

impl<T: Element, S: Shape> Tensor<T, S> {
    pub(crate) const TYPE: &'static StaticType = &StaticType {
        dtype: T::DTYPE,
        extents: S::EXTENTS,
    };
}

impl AnyTensor {
    /// This handle with its element type and shape in its Rust type.
    ///
    /// ```
    /// use eingraph::{Const, DType, Dyn, Extent, Graph, Tensor};
    ///
    /// let x = Graph::new().input("x", DType::F32, (Extent::dimension("B"), 3))?;
    /// let typed: Tensor<f32, (Dyn, Const<3>)> = x.typed()?;
    /// assert!(x.typed::<f32, (Dyn, Const<4>)>().is_err());
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the element type, the rank or the extent of a [`Const`](crate::Const) axis differs.
    pub fn typed<T: Element, S: Shape>(&self) -> Result<Tensor<T, S>> {
        self.checked(Tensor::<T, S>::TYPE).map(Tensor::assume)
    }

    pub(crate) fn has_type(&self, ty: &StaticType) -> bool {
        let found = &self.entry().node.ty;
        let mut axes = ty.extents.iter().zip(&found.shape);
        self.entry().dtype() == ty.dtype
            && found.rank() == ty.extents.len()
            && axes.all(|(wanted, extent)| wanted.is_none_or(|wanted| *extent == wanted.into()))
    }

    fn checked(&self, ty: &StaticType) -> Result<Self> {
        if self.has_type(ty) {
            return Ok(self.clone());
        }
        let spelt = |extent: &Option<usize>| extent.map_or("_".into(), |n| n.to_string());
        Err(Error::invalid(format!(
            "expected {}[{}], but `{}` is {}",
            DType::from_ir(ty.dtype),
            list(ty.extents.iter().map(spelt)),
            self.name(),
            self.entry().node.ty
        )))
    }
}

impl<T: Element, S: Shape> TryFrom<AnyTensor> for Tensor<T, S> {
    type Error = Error;

    fn try_from(any: AnyTensor) -> Result<Self> {
        any.typed()
    }
}

impl<T, S> From<Tensor<T, S>> for AnyTensor {
    fn from(tensor: Tensor<T, S>) -> Self {
        tensor.any
    }
}

impl<T, S> Deref for Tensor<T, S> {
    type Target = AnyTensor;

    #[inline]
    fn deref(&self) -> &AnyTensor {
        &self.any
    }
}

impl<T, S> AsRef<AnyTensor> for Tensor<T, S> {
    fn as_ref(&self) -> &AnyTensor {
        &self.any
    }
}

impl<T, S> Clone for Tensor<T, S> {
    #[inline]
    fn clone(&self) -> Self {
        Self::assume(self.any.clone())
    }
}

impl<T, S> fmt::Debug for Tensor<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

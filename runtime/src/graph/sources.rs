//! The builder's nodes that have no operands: inputs, constants and generated tensors.

use eingraph_ir::{Builder, NodeId, Op, RuleError, Type};

use super::{AnyTensor, Graph, check_name};
use crate::array::AnyFeed;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::extent::{Extent, IntoShape, shape_of};

/// # Errors
///
/// Each of these fails, and adds nothing, if an extent is negative or has overflowed, or the graph
/// is finalized.
impl Graph {
    /// A placeholder that each run feeds. A name that is in use gets a suffix.
    ///
    /// A name may be any text that is not empty, holds no `:` and does not start with `^`.
    pub fn input(&self, name: &str, dtype: DType, shape: impl IntoShape) -> Result<AnyTensor> {
        let ty = Type::new(dtype.to_ir(), shape_of(shape));
        self.source(Some(name), |builder| builder.apply(Op::Input(ty), &[]))
    }

    /// A copy of an array or a scalar, held by the graph.
    pub fn constant(&self, value: impl AnyFeed) -> Result<AnyTensor> {
        let array = value.erase();
        let op = Op::Constant {
            shape: array.layout().shape.to_vec(),
            values: array.to_values()?,
        };
        self.source(None, |builder| builder.apply(op, &[]))
    }

    /// Zeros, or `false`.
    pub fn zeros(&self, dtype: DType, shape: impl IntoShape) -> Result<AnyTensor> {
        let ty = Type::new(dtype.to_ir(), shape_of(shape));
        self.source(Some("zeros"), |builder| builder.fill(false, &ty))
    }

    /// Ones, or `true`.
    pub fn ones(&self, dtype: DType, shape: impl IntoShape) -> Result<AnyTensor> {
        let ty = Type::new(dtype.to_ir(), shape_of(shape));
        self.source(Some("ones"), |builder| builder.fill(true, &ty))
    }

    /// The vector `0, 1, …, extent - 1`, of any element type but `bool`.
    pub fn arange(&self, dtype: DType, extent: impl Into<Extent>) -> Result<AnyTensor> {
        let op = Op::Iota {
            elem: dtype.to_ir().into(),
            extent: extent.into().0,
        };
        self.source(None, |builder| builder.apply(op, &[]))
    }

    /// The identity matrix.
    pub fn eye(&self, dtype: DType, extent: impl Into<Extent>) -> Result<AnyTensor> {
        let extent = extent.into().0;
        self.source(Some("eye"), |builder| {
            builder.eye(extent, dtype.to_ir().into())
        })
    }

    /// The value of an extent as a scalar, of any element type but `bool`.
    pub fn size(&self, dtype: DType, extent: impl Into<Extent>) -> Result<AnyTensor> {
        let op = Op::Size {
            elem: dtype.to_ir().into(),
            extent: extent.into().0,
        };
        self.source(None, |builder| builder.apply(op, &[]))
    }

    pub(super) fn source(
        &self,
        name: Option<&str>,
        build: impl FnOnce(&mut Builder<'_>) -> Result<NodeId, RuleError>,
    ) -> Result<AnyTensor> {
        name.map_or(Ok(()), check_name)?;
        let id = self.extend(|draft| {
            let id = build(&mut draft.builder()).map_err(Error::rule)?;
            if let Some(name) = name {
                draft.name(id, name);
            }
            Ok(id)
        })?;
        Ok(self.handle(id))
    }
}

//! Expressions to rows: the dispatch over syntax, and the elementwise operations.

use std::rc::Rc;

use eingraph_ir::{DType, Elem, Extent, NodeId, Type};

use super::index::{Index, sorted};
use crate::ast::{Expr, Link, Operator};
use crate::errors::Place;
use crate::print::brief;

/// A checked expression.
#[derive(Clone)]
pub(super) struct Value {
    pub node: NodeId,
    /// In index notation, the index of each axis. A whole tensor has none.
    pub indices: Vec<Index>,
    /// What messages call it.
    pub label: Rc<str>,
    pub place: Place,
}

impl Value {
    pub fn of(expr: &Expr, node: NodeId) -> Self {
        Self {
            node,
            indices: Vec::new(),
            label: brief(expr).into(),
            place: expr.place,
        }
    }

    /// The same tensor as the value of `expr`.
    pub fn called(self, expr: &Expr) -> Self {
        Self {
            indices: self.indices,
            ..Self::of(expr, self.node)
        }
    }
}

/// What the surroundings suggest to an expression with no type of its own. It is never enforced.
#[derive(Clone, Default)]
pub(super) struct Want {
    pub elem: Option<Elem>,
    pub shape: Option<Vec<Extent>>,
}

impl Want {
    pub fn of(ty: &Type) -> Self {
        Self {
            elem: Some(ty.elem.clone()),
            shape: Some(ty.shape.clone()),
        }
    }

    pub fn elem(elem: Option<Elem>) -> Self {
        Self { elem, shape: None }
    }

    /// The same shape with another element type.
    pub fn with(&self, elem: Option<Elem>) -> Self {
        Self {
            elem,
            shape: self.shape.clone(),
        }
    }

    /// The wanted element type if it is a number, or else `fallback`.
    pub fn number_or(&self, fallback: DType) -> Elem {
        let wanted = self.elem.clone().filter(|elem| *elem != DType::Bool.into());
        wanted.unwrap_or(fallback.into())
    }
}

pub(super) fn has_matmul(links: &[Link]) -> bool {
    links.iter().any(|link| link.operator == Operator::Matmul)
}

/// The indices of any of `values`, in order.
pub(super) fn union<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<Index> {
    sorted(
        values
            .into_iter()
            .flat_map(|value| value.indices.iter().copied()),
    )
}

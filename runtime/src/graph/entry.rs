//! A node as a graph holds it, before and after it is added.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use eingraph_ir::{self as ir, Node, NodeId, Op};

use crate::place::Place;

/// A control scope, inside those that it adds to.
#[derive(Debug)]
pub(super) struct Control {
    pub(super) inputs: Vec<NodeId>,
    pub(super) outer: Option<Arc<Control>>,
}

/// A control scope and those around it, innermost first.
pub(super) fn nest(control: &Option<Arc<Control>>) -> impl Iterator<Item = &Arc<Control>> {
    std::iter::successors(control.as_ref(), |control| control.outer.as_ref())
}

pub(super) struct Drafted {
    pub(super) node: Node,
    pub(super) name: Name,
    pub(super) control: Vec<NodeId>,
    pub(super) built_in: Vec<NodeId>,
    pub(super) has_default: bool,
    pub(super) scope: Option<Arc<Control>>,
    pub(super) place: Place,
    pub(super) is_derived: bool,
}

impl Drafted {
    /// Its name before any suffix, when the open name scopes are `prefix`.
    pub(super) fn wanted_name(&self, prefix: &str) -> String {
        match &self.name {
            Name::OfOp => format!("{prefix}{}", self.node.op.name()),
            Name::Wanted(name) => format!("{prefix}{name}"),
            Name::Exactly(name) => name.clone(),
        }
    }
}

pub(super) enum Name {
    OfOp,
    /// Inside the open name scopes, with a suffix if it is in use in any case.
    Wanted(String),
    /// Outside them, with a suffix only if a node has this very name.
    Exactly(String),
}

/// A node with its place in the graph.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) id: NodeId,
    /// Unique in the graph.
    pub(crate) name: Arc<str>,
    pub(crate) node: Node,
    /// Nodes that run before this one although it does not use their values.
    pub(crate) control: Vec<NodeId>,
    /// Nodes whose values an import has built into this one, which would not see a feed of them.
    pub(crate) built_in: Vec<NodeId>,
    /// Whether it is an `Ensure` that an import made of an input with a default. Dimensions of its
    /// shape that no feed gives have the extents of its operand.
    pub(crate) has_default: bool,
    pub(crate) place: Place,
    /// Whether `grad` wrote it, so that the planner may regroup it with others that `grad` wrote.
    pub(crate) is_derived: bool,
    /// The control scope that it was made in.
    pub(super) scope: Option<Arc<Control>>,
    pub(super) origin: Origin,
    /// The sum of its weight and those of the nodes before it.
    pub(super) weights: usize,
    /// Whether it was taken out of its graph again, as the nodes of a body are.
    pub(super) is_removed: AtomicBool,
}

/// The least settled thing that a value is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Constants,
    Variables,
    /// An input or an assign, which only a run has.
    Run(NodeId),
}

impl Entry {
    pub(crate) fn dtype(&self) -> ir::DType {
        self.node
            .ty
            .elem
            .known()
            .expect("element parameters are replaced before a node is added")
    }

    pub(crate) fn operand(&self) -> ir::Operand<'_> {
        ir::Operand {
            name: &self.name,
            ty: &self.node.ty,
        }
    }

    pub(crate) fn is_variable(&self) -> bool {
        matches!(self.node.op, Op::Variable(_))
    }

    /// The shape of a variable.
    pub(crate) fn fixed_shape(&self) -> Vec<usize> {
        let known = |extent: &ir::Extent| usize::try_from(extent.known()?).ok();
        let shape = self.node.ty.shape.iter().map(known).collect::<Option<_>>();
        shape.expect("a variable's shape is checked when it is added")
    }

    pub(crate) fn has_value(&self) -> bool {
        self.node.op.has_value()
    }
}

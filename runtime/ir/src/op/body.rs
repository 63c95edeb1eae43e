//! The body of a loop: a small graph of its own, which sees the outside only through its inputs.

use std::sync::Arc;

use super::{Node, NodeId, Op};
use crate::element::{DType, Elem};
use crate::error::RuleError;
use crate::extent::{Extent, Symbol};
use crate::limits::{check_loop_depth, check_loop_edges, check_nodes};
use crate::types::Type;

/// Named nodes, whose ids are their positions here.
///
/// The inputs come first: the number of the step as an `i64[]`, one for each carried value, and
/// those that stay the same at every step. No node has state.
#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    nodes: Vec<(Arc<str>, Node)>,
    results: Vec<NodeId>,
    inputs: usize,
    /// The sum of the nodes' weights.
    pub(super) weight: usize,
    /// How deep loops nest here, this one included.
    depth: usize,
}

impl Body {
    /// Takes nodes that a [`Builder`](crate::Builder) has checked, and the next value of each
    /// that is carried.
    pub fn new(nodes: Vec<(Arc<str>, Node)>, results: Vec<NodeId>) -> Result<Self, RuleError> {
        let is_input = |(_, node): &&(Arc<str>, Node)| matches!(node.op, Op::Input(_));
        let inputs = nodes.iter().take_while(is_input).count();
        for (position, (name, node)) in nodes.iter().enumerate().skip(inputs) {
            let has_state = matches!(node.op, Op::Input(_) | Op::Variable(_) | Op::Group);
            if has_state || node.op.names_variable() {
                let message = format!("a loop cannot hold the {} `{name}`", node.op.name());
                return Err(
                    RuleError::new(message).help("carry the value, and move this out of the loop")
                );
            }
            if node.inputs.iter().any(|input| input.0 >= position) {
                return Err(RuleError::new(format!(
                    "`{name}` comes before its operands"
                )));
            }
        }
        let counter = Type::new(DType::I64, Vec::new());
        let is_known = |result: &NodeId| result.0 < nodes.len();
        if inputs <= results.len() || nodes[0].1.ty != counter || !results.iter().all(is_known) {
            return Err(RuleError::new(
                "a loop needs a counter, and an input and a result for each value that it carries",
            ));
        }
        check_loop_edges(results.len(), inputs - 1)?;
        let (mut weight, mut depth, mut previous) = (0, 1, None);
        for (name, node) in &nodes {
            weight += node.weight(previous.replace(node));
            check_nodes(weight, name)?;
            if let Op::Loop { body, .. } = &node.op {
                depth = depth.max(body.depth + 1);
            }
        }
        check_loop_depth(depth)?;
        Ok(Self {
            nodes,
            results,
            inputs,
            weight,
            depth,
        })
    }

    pub fn nodes(&self) -> &[(Arc<str>, Node)] {
        &self.nodes
    }

    /// The next value of each that is carried.
    pub fn results(&self) -> &[NodeId] {
        &self.results
    }

    /// The number of inputs, the counter included.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub(crate) fn substitute(
        &self,
        value: &dyn Fn(&Symbol) -> Option<Extent>,
        elems: &[Elem],
    ) -> Self {
        let mut body = self.clone();
        for (_, node) in &mut body.nodes {
            node.op = node.op.substitute(value, elems);
            node.ty.elem = node.ty.elem.substitute(elems);
            for extent in &mut node.ty.shape {
                *extent = extent.substitute(value);
            }
            for condition in &mut node.conditions {
                *condition = condition.substitute(value);
            }
        }
        body
    }
}

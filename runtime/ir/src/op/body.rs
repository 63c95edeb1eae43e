//! The body of a call, a loop or a branch: a small graph of its own, which sees the outside only
//! through its inputs.

use std::sync::Arc;

use super::{Body, Node, NodeId, Op};
use crate::element::Elem;
use crate::error::RuleError;
use crate::extent::{Extent, Symbol};
use crate::limits::{check_body_depth, check_loop_depth, check_nodes};
use crate::types::Type;

impl Body {
    /// Takes nodes that a [`Builder`](crate::Builder) has checked.
    pub fn new(nodes: Vec<(Arc<str>, Node)>, results: Vec<NodeId>) -> Result<Self, RuleError> {
        let is_input = |(_, node): &&(Arc<str>, Node)| matches!(node.op, Op::Input(_));
        let inputs = nodes.iter().take_while(is_input).count();
        let (mut weight, mut depth, mut loop_depth) = (inputs, 0, 0);
        for (position, (name, node)) in nodes.iter().enumerate().skip(inputs) {
            let has_state = matches!(node.op, Op::Input(_) | Op::Variable(_) | Op::Group);
            if has_state || node.op.names_variable() {
                let message = format!("a body cannot hold the {} `{name}`", node.op.name());
                return Err(RuleError::new(message).help("pass the value in, and move this out"));
            }
            for input in &node.inputs {
                let Some((its_name, operand)) = nodes[..position].get(input.0) else {
                    let message = format!("`{name}` comes before its operands");
                    return Err(RuleError::new(message));
                };
                node.op.check_use(name, &operand.op, its_name)?;
            }
            weight += node.weight();
            check_nodes(weight, name)?;
            let own_loop = usize::from(matches!(node.op, Op::Loop { .. }));
            for body in node.op.bodies() {
                depth = depth.max(body.depth);
                loop_depth = loop_depth.max(body.loop_depth + own_loop);
            }
        }
        let has_value = |id: &NodeId| nodes.get(id.0).is_some_and(|(_, x)| x.op.has_value());
        if !results.iter().all(has_value) {
            return Err(RuleError::new("a result of a body is none of its values"));
        }
        check_loop_depth(loop_depth)?;
        check_body_depth(depth + 1)?;
        Ok(Self {
            nodes,
            results,
            inputs,
            weight,
            depth: depth + 1,
            loop_depth,
        })
    }

    pub fn nodes(&self) -> &[(Arc<str>, Node)] {
        &self.nodes
    }

    pub fn results(&self) -> &[NodeId] {
        &self.results
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn ty(&self, id: NodeId) -> &Type {
        &self.nodes[id.0].1.ty
    }

    /// The types that a [custom derivative](super::Derivative::Custom) of it takes.
    pub fn rule_inputs(&self) -> Vec<Type> {
        let inputs = (0..self.inputs).map(|position| self.ty(NodeId(position)));
        let results = self.results.iter().map(|&id| self.ty(id));
        let cotangents = results.clone().filter(|ty| ty.is_continuous());
        inputs.chain(results).chain(cotangents).cloned().collect()
    }

    /// The same nodes under other names, in its loops and branches too.
    #[must_use]
    pub fn renamed(&self, rename: &dyn Fn(&str) -> Arc<str>) -> Self {
        let mut body = self.clone();
        for (name, node) in &mut body.nodes {
            *name = rename(name);
            (node.op.own_bodies_mut()).for_each(|inner| *inner = Arc::new(inner.renamed(rename)));
        }
        body
    }

    pub(crate) fn substitute(
        &self,
        value: &dyn Fn(&Symbol) -> Option<Extent>,
        elems: &[Elem],
    ) -> Self {
        let mut body = self.clone();
        for (_, node) in &mut body.nodes {
            node.op = node.op.substitute(value, elems);
            node.ty = node.ty.substitute(value, elems);
            for condition in &mut node.conditions {
                *condition = condition.substitute(value);
            }
        }
        body
    }
}

/// Calls share their bodies, so following each of them could take exponential time.
impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.results == other.results && self.nodes == other.nodes)
    }
}

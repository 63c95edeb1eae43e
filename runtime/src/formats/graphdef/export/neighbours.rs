//! Where to look for a tensor whose shape shows an extent.

use std::collections::BTreeMap;
use std::sync::Arc;

use eingraph_ir::{Extent, NodeId, Op};

use crate::graph::Entry;

/// An axis of a node.
pub(super) type Place = (NodeId, usize);

pub(super) struct Neighbours {
    pub(super) consumers: Vec<Vec<NodeId>>,
    /// Whether running the node runs an assign.
    pub(super) assigns: Vec<bool>,
    /// The first axis of an input with each symbolic extent.
    pub(super) inputs: BTreeMap<Extent, Place>,
}

impl Neighbours {
    pub(super) fn new(entries: &[Arc<Entry>]) -> Self {
        let mut neighbours = Self {
            consumers: vec![Vec::new(); entries.len()],
            assigns: Vec::new(),
            inputs: BTreeMap::new(),
        };
        for entry in entries {
            let node = &entry.node;
            let mut earlier = node.inputs.iter().chain(&entry.control);
            let assigns = node.op == Op::Assign || earlier.any(|id| neighbours.assigns[id.0]);
            neighbours.assigns.push(assigns);
            for input in &node.inputs {
                neighbours.consumers[input.0].push(entry.id);
            }
            let is_input = matches!(node.op, Op::Input(_)) || entry.has_default;
            for (extent, place) in places(entry).filter(|_| is_input) {
                neighbours.inputs.entry(extent.clone()).or_insert(place);
            }
        }
        neighbours
    }
}

pub(super) fn places(entry: &Entry) -> impl Iterator<Item = (&Extent, Place)> {
    let axes = entry.node.ty.shape.iter().enumerate();
    let symbolic = axes.filter(|(_, extent)| extent.known().is_none());
    symbolic.map(|(axis, extent)| (extent, (entry.id, axis)))
}

//! Which assign each read of a run sees, and which assign to each variable comes last.
//!
//! One node is ordered after another if a path of operands and control edges leads back to it.

use std::collections::{BTreeMap, HashMap};

use eingraph_ir::Op;

use super::{Needed, Source};
use crate::error::{Error, Result};

/// All numbers are positions among the run's nodes.
#[derive(Debug, Default)]
pub(super) struct Ordering {
    /// For each read that is ordered after assigns to its variable, the last of those.
    pub(super) seen: HashMap<usize, usize>,
    /// The last assign to each variable that has any.
    pub(super) last: Vec<usize>,
}

pub(super) fn resolve(nodes: &[Needed]) -> Result<Ordering> {
    let is_assign = |position: usize| matches!(nodes[position].entry.node.op, Op::Assign);
    // The uses of each variable from its first assign on. Earlier ones can follow none.
    let mut uses: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (position, node) in nodes.iter().enumerate() {
        if node.source == Source::Computed && node.entry.node.op.names_variable() {
            let variable = node.inputs[0];
            if is_assign(position) || uses.contains_key(&variable) {
                uses.entry(variable).or_default().push(position);
            }
        }
    }

    let mut ordering = Ordering::default();
    for (&variable, uses) in &uses {
        let (first, mut later) = (uses[0], uses[1..].iter().copied().peekable());
        let mut last = first;
        // For each node from `first` on, the last assign that it is or follows.
        let mut latest = vec![Some(first)];
        while let Some(&next) = later.peek() {
            let position = first + latest.len();
            let node = &nodes[position];
            let earlier = node.inputs.iter().chain(&node.control);
            let mut seen = earlier
                .filter_map(|earlier| latest[earlier.checked_sub(first)?])
                .max();
            if position == next {
                later.next();
                if !is_assign(position) {
                    ordering.seen.extend(seen.map(|assign| (position, assign)));
                } else if seen == Some(last) {
                    (last, seen) = (position, Some(position));
                } else {
                    let name = |position: usize| nodes[position].entry.name.to_string();
                    return Err(Error::UnorderedAssigns {
                        variable: name(variable),
                        assigns: [last, position].map(name),
                    });
                }
            }
            latest.push(seen);
        }
        ordering.last.push(last);
    }
    Ok(ordering)
}

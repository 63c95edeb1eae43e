//! Which assign each read of a run sees, and which assign to each variable comes last.
//!
//! One node is ordered after another if a path of operands and control edges leads back to it.

use eingraph_ir::{Liveness, Op};
use foldhash::{HashMap, HashSet};

use super::{Needed, Source};
use crate::error::{Error, Result};
use crate::graph::Assigns;

/// All numbers are positions among the run's nodes.
#[derive(Debug, Default)]
pub(super) struct Ordering {
    /// For each read that is ordered after assigns to its variable, the last of those.
    pub(super) seen: HashMap<usize, usize>,
    /// The last assign to each variable that has any.
    pub(super) last: Vec<usize>,
}

pub(super) fn resolve(nodes: &[Needed]) -> Result<Ordering> {
    let is_assign = |node: &Needed| matches!(node.entry.node.op, Op::Assign);
    let variable = |node: &Needed| {
        let is_use = node.source == Source::Computed && node.entry.node.op.names_variable();
        is_use.then(|| node.inputs[0])
    };
    // The first assign to each variable. Past the last use that may follow one, no order matters.
    let (mut last, mut end) = (HashMap::default(), 0);
    for (position, node) in nodes.iter().enumerate() {
        match variable(node) {
            Some(variable) if last.contains_key(&variable) => end = position + 1,
            Some(variable) if is_assign(node) => drop(last.insert(variable, position)),
            _ => {}
        }
    }
    let (mut assigns, mut seen) = (Assigns::default(), HashMap::default());
    let mut liveness = Liveness::default();
    for (position, node) in nodes[..end].iter().enumerate() {
        // A call's result follows only the arguments that it needs.
        if let Some(call) = node.inputs.first().map(|&call| &nodes[call])
            && let Some(arguments) = liveness.arguments(&node.entry.node, &call.entry.node)
        {
            let arguments: HashSet<_> = arguments.into_iter().collect();
            let is_used = |&&input: &&usize| arguments.contains(&nodes[input].entry.id);
            let earlier = call.inputs.iter().filter(is_used);
            assigns.push(
                earlier.chain(&call.control).chain(&node.control).copied(),
                None,
            );
            continue;
        }
        let earlier = || node.inputs.iter().chain(&node.control).copied();
        if let Some(variable) = variable(node)
            && let Some(last) = last.get_mut(&variable).filter(|last| **last < position)
        {
            let found = assigns.last(variable, earlier());
            if !is_assign(node) {
                seen.extend(found.map(|assign| (position, assign)));
            } else if found == Some(*last) {
                *last = position;
            } else {
                let name = |position: usize| nodes[position].entry.name.to_string();
                return Err(Error::UnorderedAssigns {
                    variable: name(variable),
                    assigns: [*last, position].map(name),
                });
            }
        }
        assigns.push(earlier(), variable(node).filter(|_| is_assign(node)));
    }
    let mut last: Vec<usize> = last.into_values().collect();
    eingraph_ir::sort_by_key(&mut last, |&assign| nodes[assign].inputs[0]);
    Ok(Ordering { seen, last })
}

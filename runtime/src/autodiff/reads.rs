//! Which value of a variable a place in the graph sees: that of the last assign that it is ordered
//! after, or else the one at the start of the run. A run refuses assigns that have no order.

use eingraph_ir::{NodeId, RuleError};

use super::tape::Built;
use crate::graph::{Entry, Store};

/// The node with the value that `assign` replaces.
pub(super) fn before(store: &Store, assign: NodeId) -> NodeId {
    let Entry { node, control, .. } = &**store.entry(assign);
    store.value_after(node.inputs[0], &[&node.inputs[1..], control].concat())
}

/// In a loop that waits for an assign, the variable can only stand for the assigned value. So a
/// gradient that is taken there cannot pass through nodes `outside` the loop that name it.
pub(super) fn check_outside_loop(
    store: &Store,
    mut outside: Vec<NodeId>,
    awaited: &[NodeId],
) -> Built<()> {
    eingraph_ir::sort_by(&mut outside, &Ord::cmp);
    for user in outside.into_iter().map(|id| store.entry(id)) {
        let mut inputs = user.node.inputs.iter();
        if let Some(variable) = inputs.find(|&&x| store.value_after(x, awaited) != x) {
            let message = format!(
                "a gradient in a loop that waits for an assign to `{}` cannot pass through `{}`, which uses that variable outside the loop",
                store.entry(*variable).name,
                user.name
            );
            return Err(RuleError::new(message).help("compute it inside the loop"));
        }
    }
    Ok(())
}

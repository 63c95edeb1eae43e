//! Which nodes of a body bear on the results that are wanted of it.

use eingraph_ir::{Body, NodeId, Op, Trips};

/// How deep in nested loops, and how often for each body, values that nothing wants are looked for.
/// Past that every operand of a loop counts, so the search stays linear.
const MAX_DEPTH: usize = 2;
const MAX_ROUNDS: usize = 4;

/// Whether each node of `body` bears on the `roots`. In a loop, an input brings in its next value.
/// An operand of an inner loop is dead if none of that loop's live results needs it.
pub(super) fn live_nodes(
    body: &Body,
    roots: impl Iterator<Item = NodeId>,
    is_loop: bool,
) -> Vec<bool> {
    within(body, roots.collect(), is_loop, MAX_DEPTH)
}

fn within(body: &Body, mut unvisited: Vec<NodeId>, is_loop: bool, depth: usize) -> Vec<bool> {
    let (nodes, mut is_live) = (body.nodes(), vec![false; body.nodes().len()]);
    // For each inner loop, the inputs of its body whose last values are live.
    let mut wanted: Vec<Vec<NodeId>> = vec![Vec::new(); nodes.len()];
    for round in 0..=MAX_ROUNDS {
        let mut has_grown = vec![false; nodes.len()];
        while let Some(NodeId(id)) = unvisited.pop() {
            if std::mem::replace(&mut is_live[id], true) {
                continue;
            }
            let (node, value) = (&nodes[id].1, id.checked_sub(1).filter(|_| is_loop));
            unvisited.extend(value.and_then(|value| body.results().get(value)));
            match (&node.op, &node.inputs[..]) {
                (Op::Result { position, .. }, &[owner])
                    if matches!(nodes[owner.0].1.op, Op::Loop { .. }) =>
                {
                    is_live[owner.0] = true;
                    wanted[owner.0].push(NodeId(position + 1));
                    let is_first = !std::mem::replace(&mut has_grown[owner.0], true);
                    if is_first && (depth == 0 || round == MAX_ROUNDS) {
                        unvisited.extend(&nodes[owner.0].1.inputs);
                    }
                }
                (_, operands) => unvisited.extend(operands),
            }
        }
        if depth == 0 || round == MAX_ROUNDS || !has_grown.contains(&true) {
            break;
        }
        for owner in (0..nodes.len()).filter(|&id| has_grown[id]) {
            let node = &nodes[owner].1;
            let Op::Loop { body, trips } = &node.op else {
                unreachable!("only loops are noted");
            };
            let mut roots = wanted[owner].clone();
            roots.extend((*trips == Trips::While).then_some(NodeId(1)));
            let is_needed = within(body, roots, true, depth - 1);
            let operands = node.inputs.iter().zip(&is_needed[1..]);
            unvisited.extend(
                operands
                    .filter(|(_, is_needed)| **is_needed)
                    .map(|(id, _)| id),
            );
        }
    }
    is_live
}

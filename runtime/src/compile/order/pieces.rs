//! Cuts the tree of an order into connected pieces, and reorders each as a network of its own.
//!
//! A piece's operands are the results of the pieces below it, and its output is what the rest of
//! the tree needs from it. Neither depends on the order inside any piece, so the scores of the
//! pieces add up, and the work stays linear however large the network is.

use super::network::{Index, Network, Node, Step, Tensor, tree_steps};
use crate::interrupt;

/// Replaces each piece of `steps` by what `improve` makes of the piece's network and order.
///
/// A piece has at most `limit` operands, which must be at least two.
pub(super) fn reorder(
    network: &Network,
    steps: &[Step],
    limit: usize,
    mut improve: impl FnMut(&Network, &[Step]) -> Vec<Step>,
) -> Vec<Step> {
    let n = network.operands.len();
    if n <= limit {
        return improve(network, steps);
    }
    let is_top = tops(n, steps, limit);
    let mut tensors = network.operands.clone();
    network.replay(steps, |result, _| {
        tensors.push(if is_top[tensors.len()] {
            result.clone()
        } else {
            Tensor::default()
        });
    });

    let mut reordered = Vec::with_capacity(steps.len());
    // By the old id of an operand or of a piece's top, its id in `reordered`.
    let mut new_ids: Vec<usize> = (0..tensors.len()).collect();
    for top in (n..tensors.len()).filter(|&id| is_top[id]) {
        if interrupt::is_due() {
            return steps.to_vec();
        }
        let mut inputs = Vec::new();
        let mut pending = vec![steps[top - n]];
        while let Some((left, right)) = pending.pop() {
            for id in [left, right] {
                if is_top[id] {
                    inputs.push(id);
                } else {
                    pending.push(steps[id - n]);
                }
            }
        }
        inputs.sort_unstable();
        let order = tree_steps(inputs.len(), top, |id| match inputs.binary_search(&id) {
            Ok(position) => Node::Operand(position),
            Err(_) => Node::Product(steps[id - n].0, steps[id - n].1),
        });
        let operands: Vec<&Tensor> = inputs.iter().map(|&id| &tensors[id]).collect();
        let piece = subnetwork(network, &operands, &tensors[top]);

        let mut ids: Vec<usize> = inputs.iter().map(|&id| new_ids[id]).collect();
        for (left, right) in improve(&piece, &order) {
            ids.push(n + reordered.len());
            reordered.push((ids[left], ids[right]));
        }
        new_ids[top] = n + reordered.len() - 1;
    }
    reordered
}

/// By id, whether a tensor is an operand or the result of a whole piece.
fn tops(n: usize, steps: &[Step], limit: usize) -> Vec<bool> {
    // By id, the operands of the piece that ends there; one if the piece is closed.
    let mut widths = vec![1; n];
    for &(left, right) in steps {
        while widths[left] + widths[right] > limit {
            let wider = if widths[left] > widths[right] {
                left
            } else {
                right
            };
            widths[wider] = 1;
        }
        widths.push(widths[left] + widths[right]);
    }
    widths[n + steps.len() - 1] = 1;
    widths.into_iter().map(|width| width == 1).collect()
}

/// The network that contracts `operands` into `output`, with its labels numbered afresh.
fn subnetwork(network: &Network, operands: &[&Tensor], output: &Tensor) -> Network {
    let legs = operands.iter().flat_map(|operand| &operand.legs);
    let mut labels: Vec<usize> = legs.map(|leg| leg.label).collect();
    labels.sort_unstable();
    labels.dedup();
    let index = |label: &usize| Index {
        extent: network.indices[*label].extent,
        uses: usize::from(
            output
                .legs
                .binary_search_by_key(label, |leg| leg.label)
                .is_ok(),
        ),
    };
    let renumber = |label: usize| labels.partition_point(|&other| other < label);
    let operands =
        (operands.iter()).map(|operand| operand.legs.iter().map(|leg| renumber(leg.label)));
    Network::from_labels(operands, labels.iter().map(index).collect())
}

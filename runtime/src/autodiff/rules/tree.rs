//! Contractions of many operands, whose derivatives have most of their work in common.
//!
//! Such a contraction is differentiated as a tree of pairwise products. All its derivatives together
//! then cost about twice as much as it does.

use eingraph_ir::{Extent, Node, NodeId, Op, order_steps};
use foldhash::HashMap;

use crate::autodiff::linear::{Factor, product};
use crate::autodiff::tape::{Built, Tape};
use crate::compile::order::{self, Effort};

/// Up to this many operands, an order of its own for each derivative costs about as much as a tree.
const FEW: usize = 4;

/// Up to this many, it costs less than a tree that has had to guess the dimensions may.
const FEW_WITH_DIMENSIONS: usize = 8;

/// What a dimension counts as in the search for a tree.
const GUESS: i64 = 32;

/// The most elements in a product of a tree. A larger one may only fit in memory in slices, and
/// the planner slices one contraction at a time.
const MAX_PRODUCT: f64 = (1_u64 << 26) as f64;

/// Past this many operands there is a tree all the same, since a contraction for each would make
/// the graph grow with their square.
const MANY: usize = 1024;

/// The node `id` written anew as a tree, if it is a contraction that is best taken as one.
pub fn pairwise(tape: &Tape<'_>, id: NodeId, node: &Node) -> Built<Option<NodeId>> {
    let Op::Contract {
        operands: labels,
        output,
        order,
    } = &node.op
    else {
        return Ok(None);
    };
    let mut tensors = factors(node, labels);
    let steps = match order.len() {
        2.. => order_steps(order, labels.len())?,
        _ => match search(tape, &tensors, output) {
            Some(steps) => steps,
            None => return Ok(None),
        },
    };

    tape.name_within(&tape.name(id));
    // The products are spelt as the planner spells them, so it shares them with the primal pass.
    let mut live: Vec<Vec<usize>> = labels.iter().map(|labels| distinct(labels)).collect();
    let mut uses: HashMap<usize, usize> = HashMap::default();
    for &label in live.iter().flatten().chain(output) {
        *uses.entry(label).or_default() += 1;
    }
    (live.iter_mut()).for_each(|labels| labels.retain(|label| uses[label] > 1));
    for &(left, right) in &steps[..steps.len() - 1] {
        let (a, b) = (&live[left], &live[right]);
        let (shared, only_a): (Vec<usize>, Vec<usize>) = a.iter().partition(|&l| b.contains(l));
        let only_b: Vec<usize> = b.iter().copied().filter(|l| !a.contains(l)).collect();
        (shared.iter()).for_each(|label| *uses.entry(*label).or_default() -= 1);
        let mut labels = match (&only_a[..], &only_b[..]) {
            (_, []) => a.clone(),
            ([], _) => b.clone(),
            _ => [shared, only_a, only_b].concat(),
        };
        labels.retain(|label| uses[label] > 1);
        let pair = vec![tensors[left].clone(), tensors[right].clone()];
        tensors.push(product(tape, pair, labels.clone())?);
        live.push(labels);
    }

    let (left, right) = steps[steps.len() - 1];
    let pair = vec![tensors[left].clone(), tensors[right].clone()];
    Ok(Some(product(tape, pair, output.clone())?.id))
}

/// The steps of a tree for operands whose order is not pinned, if one is worth having.
fn search(tape: &Tape<'_>, operands: &[Factor], output: &[usize]) -> Option<Vec<(usize, usize)>> {
    if operands.len() <= FEW {
        return None;
    }
    let (mut numbers, mut extents, mut is_guessed) = (HashMap::default(), Vec::new(), false);
    let mut renumber = |(&label, extent): (&usize, Extent)| {
        *numbers.entry(label).or_insert_with(|| {
            is_guessed |= extent.known().is_none();
            let guess = extent
                .substitute(&|_| Some(Extent::from_i64(GUESS)))
                .known();
            let least = if extent.known().is_some() { 0 } else { 2 };
            extents.push(guess.unwrap_or(GUESS).max(least) as usize);
            extents.len() - 1
        })
    };
    let labels = operands.iter().map(|x| {
        let axes = x.labels.iter().zip(tape.shape(x.id));
        distinct(&axes.map(&mut renumber).collect::<Vec<_>>())
    });
    let labels: Vec<Vec<usize>> = labels.collect();
    if is_guessed && operands.len() <= FEW_WITH_DIMENSIONS {
        return None;
    }
    let output: Vec<usize> = output.iter().map(|label| numbers[label]).collect();
    let order = order::search(&labels, &output, &extents, Effort::default());
    (order.peak() <= MAX_PRODUCT || operands.len() > MANY).then(|| order.steps().to_vec())
}

pub(super) fn factors(node: &Node, labels: &[Vec<usize>]) -> Vec<Factor> {
    let operands = node.inputs.iter().zip(labels.iter().cloned());
    operands
        .map(|(&id, labels)| Factor { id, labels })
        .collect()
}

pub(super) fn distinct(labels: &[usize]) -> Vec<usize> {
    let firsts = (0..labels.len()).filter(|&axis| !labels[..axis].contains(&labels[axis]));
    firsts.map(|axis| labels[axis]).collect()
}

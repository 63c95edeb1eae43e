//! The adjoints of a contraction's operands: each is the contraction of all the others with that
//! of the result.
//!
//! With many operands those have most of their work in common. The contraction is then taken as a
//! tree of pairwise products, and all the adjoints together cost about twice as much as it does.

use std::collections::{HashMap, HashSet};

use eingraph_ir::{Extent, Node, NodeId, Op, Subscript, order_steps};

use super::pass::{Share, Shares};
use super::tape::Tape;
use super::{Built, layout};
use crate::compile::order;
use crate::compile::order::Effort;

/// Up to this many operands, an order of its own for each adjoint costs about as much as a tree.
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

/// A node with a label for each axis.
#[derive(Clone)]
struct Factor {
    id: NodeId,
    labels: Vec<usize>,
}

pub(super) fn share(
    tape: &Tape<'_>,
    node: &Node,
    labels: &[Vec<usize>],
    output: &[usize],
    operand: usize,
    grad: NodeId,
) -> Built<Share> {
    let mut others = factors(node, labels);
    let x = others.remove(operand);
    let adjoint = pull(tape, &seed(tape, grad, output)?, others, &x.labels)?;
    place(tape, &adjoint, &x)
}

/// The shares of all the operands, if `node` is a contraction that is best taken as a tree.
pub(super) fn tree(tape: &Tape<'_>, node: &Node, grad: NodeId) -> Built<Option<Shares>> {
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

    // The products are spelt as the planner spells them, so it shares them with the forward pass.
    let mut live: Vec<Vec<usize>> = labels.iter().map(|labels| distinct(labels)).collect();
    let mut uses: HashMap<usize, usize> = HashMap::new();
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

    let mut adjoints = HashMap::from([(tensors.len(), seed(tape, grad, output)?)]);
    for (step, &(left, right)) in steps.iter().enumerate().rev() {
        let above = adjoints[&(labels.len() + step)].clone();
        for (own, other) in [(left, right), (right, left)] {
            let other = vec![tensors[other].clone()];
            adjoints.insert(own, pull(tape, &above, other, &tensors[own].labels)?);
        }
    }
    let share = |operand| place(tape, &adjoints[&operand], &tensors[operand]).map(Some);
    (0..labels.len()).map(share).collect::<Built<_>>().map(Some)
}

/// The steps of a tree for operands whose order is not pinned, if one is worth having.
fn search(tape: &Tape<'_>, operands: &[Factor], output: &[usize]) -> Option<Vec<(usize, usize)>> {
    if operands.len() <= FEW {
        return None;
    }
    let (mut numbers, mut extents, mut is_guessed) = (HashMap::new(), Vec::new(), false);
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

fn factors(node: &Node, labels: &[Vec<usize>]) -> Vec<Factor> {
    let operands = node.inputs.iter().zip(labels.iter().cloned());
    operands
        .map(|(&id, labels)| Factor { id, labels })
        .collect()
}

fn distinct(labels: &[usize]) -> Vec<usize> {
    let firsts = (0..labels.len()).filter(|&axis| !labels[..axis].contains(&labels[axis]));
    firsts.map(|axis| labels[axis]).collect()
}

/// The result's adjoint, without the axes that it is only broadcast along. It is conjugated here
/// and again in [`place`], which spares conjugating every operand.
fn seed(tape: &Tape<'_>, grad: NodeId, output: &[usize]) -> Built<Factor> {
    let (grad, shape) = (tape.value(grad).conj().id, tape.shape(grad));
    let output = &output[output.len() - shape.len()..];
    let (dropped, kept): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|&n| shape[n].is_one());
    Ok(Factor {
        id: tape.build(|builder| builder.remove_axes(grad, &dropped))?,
        labels: kept.into_iter().map(|axis| output[axis]).collect(),
    })
}

/// The adjoint of a factor with `labels`, from that of its product with the `others`. It lacks the
/// labels that it does not vary along.
fn pull(
    tape: &Tape<'_>,
    above: &Factor,
    mut others: Vec<Factor>,
    labels: &[usize],
) -> Built<Factor> {
    if others.is_empty() || tape.one.get() != Some(above.id) {
        others.insert(0, above.clone());
    }
    let present: HashSet<usize> = others.iter().flat_map(|x| &x.labels).copied().collect();
    let mut labels = distinct(labels);
    labels.retain(|label| present.contains(label));
    product(tape, others, labels)
}

fn product(tape: &Tape<'_>, mut factors: Vec<Factor>, labels: Vec<usize>) -> Built<Factor> {
    if factors.len() == 1 && factors[0].labels == labels {
        return Ok(factors.remove(0));
    }
    let (inputs, operands): (Vec<_>, _) = factors.into_iter().map(|x| (x.id, x.labels)).unzip();
    let (output, order) = (labels.clone(), Vec::new());
    let op = Op::Contract {
        operands,
        output,
        order,
    };
    let id = tape.apply(op, &inputs)?;
    Ok(Factor { id, labels })
}

/// An operand's adjoint as its share. A repeated label makes the operand a view of its diagonal.
fn place(tape: &Tape<'_>, adjoint: &Factor, x: &Factor) -> Built<Share> {
    let (labels, extents) = (distinct(&x.labels), tape.shape(x.id));
    let absent = (0..labels.len()).filter(|&axis| !adjoint.labels.contains(&labels[axis]));
    let mut grad = tape.value(adjoint.id).conj().id;
    if !adjoint.labels.is_empty() {
        grad = tape.build(|builder| builder.insert_axes(grad, &absent.collect::<Vec<_>>()))?;
    }
    if labels.len() == x.labels.len() {
        return Ok(Share::Whole(grad));
    }
    let axis = |among: &[usize], label| among.iter().take_while(|&other| other != label).count();
    let shape = labels.iter().map(|l| extents[axis(&x.labels, l)].clone());
    let subscripts = x.labels.iter().map(|l| Subscript::axis(axis(&labels, l)));
    let (shape, subscripts): (Vec<_>, Vec<_>) = (shape.collect(), subscripts.collect());
    layout::view(tape, &shape, &subscripts, &[], x.id, grad)
}

//! The adjoints of a loop's operands, from two more loops.
//!
//! The first runs forward and stacks the carried values that the second uses. The second takes the
//! steps from last to first: it computes each again, and then carries the adjoints back through it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use eingraph_ir::{Body, Combine, DType, Extent, Node, NodeId, Op, Positions, Trips, Type};

use super::compensate::Total;
use super::pass::{Pass, Share, Shares, add};
use super::tape::Tape;
use super::{Built, Named, rules};

/// `seeds` has the number and the adjoint of each result of the loop `id` that leads to the loss.
pub(super) fn shares(
    tape: &Tape<'_>,
    id: NodeId,
    body: &Body,
    count: &Extent,
    operands: &[NodeId],
    seeds: &[(usize, NodeId)],
) -> Built<Shares> {
    let mut sums = vec![None; operands.len()];
    for &(result, grad) in seeds {
        let share = Share::Whole(grad);
        sums[result] = Some(add(tape, sums[result], share, operands[result])?);
    }
    if !seeds.is_empty() && count.at_most(&Extent::ZERO) != Some(true) {
        let forward = Forward {
            name: tape.name(id),
            body,
            count,
            operands,
        };
        forward.reverse(tape, &mut sums)?;
    }
    Ok(sums.into_iter().map(|sum| sum.map(Share::Whole)).collect())
}

/// A loop to differentiate. Operand `n` is node `n + 1` of the body.
struct Forward<'a> {
    name: Arc<str>,
    body: &'a Body,
    count: &'a Extent,
    operands: &'a [NodeId],
}

impl Forward<'_> {
    /// Takes the adjoints after the last step to those before the first.
    fn reverse(&self, tape: &Tape<'_>, sums: &mut [Option<NodeId>]) -> Built<()> {
        // A value that no gradient reaches is left out: its zeros could meet an infinity.
        let (nodes, results) = (self.body.nodes(), self.body.results());
        let seeded = (0..sums.len()).filter(|&n| sums[n].is_some()).collect();
        let reached = reach(nodes, results, seeded, &rules::flows);
        let active: Vec<usize> = (0..sums.len()).filter(|n| reached[n + 1]).collect();

        let (step, used) = self.backward_step(&active)?;
        // A rounding error is carried like an adjoint, but starts at zero and is not a result.
        let carried = used.iter().take_while(|&&n| n < 2 * active.len());
        let first = carried.map(|&n| match n.checked_sub(active.len()) {
            None => tape.whole(sums[active[n]], self.ty(active[n])),
            Some(own) => tape.whole(None, self.ty(active[own])),
        });
        let mut operands = first.collect::<Built<Vec<_>>>()?;
        let used = used[operands.len()..].iter().map(|n| n - 2 * active.len());
        let stacked: Vec<usize> = used.clone().filter(|&n| self.varies(n)).collect();
        let mut stacks = self.stacks(tape, &stacked)?.into_iter();
        operands.extend(used.map(|n| match self.varies(n) {
            true => stacks.next().expect("each is stacked"),
            false => self.operands[n],
        }));
        for (&n, adjoint) in active
            .iter()
            .zip(self.run(tape, step, &operands, active.len())?)
        {
            sums[n] = Some(adjoint);
        }
        Ok(())
    }

    /// The body that carries the adjoints of the `active` operands. It is offered those, the
    /// rounding error of each, and then each operand or its stack. It comes with the ones
    /// that it takes.
    fn backward_step(&self, active: &[usize]) -> Built<(Body, Vec<usize>)> {
        let step = self.step()?;
        let carried = (active.iter().chain(active)).map(|&n| input(&step, self.ty(n).clone()));
        let carried = carried.collect::<Built<Vec<_>>>()?;
        let (adjoints, errors) = carried.split_at(active.len());
        let offered = (0..self.operands.len()).map(|n| match self.varies(n) {
            true => input(&step, self.stack_type(n)),
            false => input(&step, self.ty(n).clone()),
        });
        let mut inputs = offered.collect::<Built<Vec<_>>>()?;
        let (elem, extent) = (DType::I64.into(), self.count - &Extent::ONE);
        let last = step.apply(Op::Size { elem, extent }, &[])?;
        let counter = (step.value(last) - step.value(COUNTER)).id;
        for (n, input) in inputs.iter_mut().enumerate() {
            if self.varies(n) {
                *input = step.apply(
                    Op::Gather(Positions::row(&self.ty(n).shape)),
                    &[*input, counter],
                )?;
            }
        }
        let next = self.inline(&step, counter, &inputs);

        // What stays the same is its own next value, so its adjoint gathers those of every step.
        let (mut roots, mut sums, mut totals) = (Vec::new(), HashMap::new(), Vec::new());
        for (own, &n) in active.iter().enumerate() {
            let (root, mut start) = (*next.get(n).unwrap_or(&inputs[n]), adjoints[own]);
            if !self.varies(n) {
                let total = Total::new(&step, self.count, adjoints[own], errors[own])?;
                start = total.start;
                totals.push((own, total));
            }
            let sum = add(&step, sums.remove(&root), Share::Whole(start), root)?;
            sums.insert(root, sum);
            roots.push(root);
        }
        let wanted: Vec<NodeId> = active.iter().map(|&n| inputs[n]).collect();
        let before = Pass::new(roots).adjoints(&step, &wanted, sums)?;
        let before = (before.into_iter().zip(active)).map(|(sum, &n)| step.whole(sum, self.ty(n)));
        let mut before = before.collect::<Built<Vec<_>>>()?;

        before.extend(errors);
        for (own, total) in totals {
            [before[own], before[active.len() + own]] = total.next(&step, COUNTER, before[own])?;
        }
        pruned(step.finish()?, &before, active.len())
    }

    /// For each of the `stacked` values, a tensor whose rows are what it was before each step.
    fn stacks(&self, tape: &Tape<'_>, stacked: &[usize]) -> Built<Vec<NodeId>> {
        if stacked.is_empty() {
            return Ok(Vec::new());
        }
        let step = self.step()?;
        let types = stacked.iter().map(|&n| self.stack_type(n));
        let types = types.chain((0..self.operands.len()).map(|n| self.ty(n).clone()));
        let inputs = types.map(|ty| input(&step, ty));
        let inputs = inputs.collect::<Built<Vec<_>>>()?;
        let (stacks, inputs) = inputs.split_at(stacked.len());
        let (mut next, mut offered) = (Vec::new(), Vec::new());
        for (&stack, &n) in stacks.iter().zip(stacked) {
            let (row, value) = (Positions::row(&self.ty(n).shape), inputs[n]);
            next.push(step.build(|builder| {
                builder.scatter(stack, row, &[COUNTER], value, Combine::Replace)
            })?);
            offered.push(tape.whole(None, &self.stack_type(n))?);
        }
        next.extend(self.inline(&step, COUNTER, inputs));
        offered.extend(self.operands);
        let (body, used) = pruned(step.finish()?, &next, stacked.len())?;
        let operands: Vec<NodeId> = used.into_iter().map(|n| offered[n]).collect();
        self.run(tape, body, &operands, stacked.len())
    }

    /// A new body, so far with only its [`COUNTER`].
    fn step(&self) -> Built<Tape<'static>> {
        let step = Tape::new(None);
        step.name_within(&self.name);
        input(&step, Type::new(DType::I64, Vec::new()))?;
        Ok(step)
    }

    /// Adds the nodes of one forward step, and gives the next values.
    fn inline(&self, step: &Tape<'_>, counter: NodeId, inputs: &[NodeId]) -> Vec<NodeId> {
        let mut ids = [&[counter], inputs].concat();
        for (name, node) in &self.body.nodes()[ids.len()..] {
            let mut node = node.clone();
            node.inputs.iter_mut().for_each(|id| *id = ids[id.0]);
            ids.push(step.push(Arc::clone(name), node));
        }
        self.body.results().iter().map(|id| ids[id.0]).collect()
    }

    /// The first `results` of a loop with as many steps as this one.
    fn run(
        &self,
        tape: &Tape<'_>,
        body: Body,
        operands: &[NodeId],
        results: usize,
    ) -> Built<Vec<NodeId>> {
        let (body, trips) = (Arc::new(body), Trips::Count(self.count.clone()));
        let all = tape.build(|builder| builder.apply_all(Op::Loop { body, trips }, operands))?;
        Ok(all[..results].to_vec())
    }

    fn ty(&self, operand: usize) -> &Type {
        &self.body.nodes()[operand + 1].1.ty
    }

    /// Whether an operand is carried, and a step does more than hand it on.
    fn varies(&self, operand: usize) -> bool {
        (self.body.results().get(operand)).is_some_and(|next| next.0 != operand + 1)
    }

    fn stack_type(&self, operand: usize) -> Type {
        let (count, mut ty) = (self.count, self.ty(operand).clone());
        ty.shape.insert(0, count.maximum(&Extent::ZERO));
        ty
    }
}

const COUNTER: NodeId = NodeId(0);

fn input(step: &Tape<'_>, ty: Type) -> Built {
    step.apply(Op::Input(ty), &[])
}

/// Marks the nodes of a step that some `carried` values come from, in this step or an earlier one,
/// by way of the operands that it `follows`.
fn reach(
    nodes: &[Named],
    results: &[NodeId],
    carried: Vec<usize>,
    follows: &dyn Fn(&Node, usize, &Type) -> bool,
) -> Vec<bool> {
    let mut unvisited: Vec<usize> = carried.into_iter().map(|n| n + 1).collect();
    let mut reached = vec![false; nodes.len()];
    while let Some(id) = unvisited.pop() {
        if std::mem::replace(&mut reached[id], true) {
            continue;
        }
        let next = id.checked_sub(1).and_then(|n| results.get(n));
        unvisited.extend(next.map(|next| next.0));
        let node = &nodes[id].1;
        for (operand, input) in node.inputs.iter().enumerate() {
            if follows(node, operand, &nodes[input.0].1.ty) {
                unvisited.push(input.0);
            }
        }
    }
    reached
}

/// A body with only what its first `wanted` results need, and the operands that it still takes.
fn pruned(nodes: Vec<Named>, results: &[NodeId], wanted: usize) -> Built<(Body, Vec<usize>)> {
    let mut needed = reach(&nodes, results, (0..wanted).collect(), &|_, _, _| true);
    needed[COUNTER.0] = true;
    let (mut kept, mut operands, mut places) = (Vec::new(), Vec::new(), Vec::new());
    let mut names = HashSet::new();
    for (id, (mut name, mut node)) in nodes.into_iter().enumerate() {
        places.push(NodeId(kept.len()));
        if !needed[id] {
            continue;
        }
        if let Op::Input(_) = node.op {
            operands.extend(id.checked_sub(1));
        }
        while !names.insert(Arc::clone(&name)) {
            name = format!("{name}_{}", kept.len()).into();
        }
        node.inputs.iter_mut().for_each(|id| *id = places[id.0]);
        kept.push((name, node));
    }
    let carried = operands.iter().filter_map(|&n| results.get(n));
    let results = carried.map(|next| places[next.0]).collect();
    Ok((Body::new(kept, results)?, operands))
}

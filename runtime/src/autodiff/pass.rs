//! The backward pass: finds the uses of each node that lead to the loss, and sums their shares.
//!
//! It does only what the gradients asked for so far need, and does nothing twice. An adjoint need
//! only broadcast to its node's shape, so that of a sum's operand is no larger than the sum.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BinaryHeap, HashMap, HashSet};

use eingraph_ir::{
    Combine, Extent, Function, Node, NodeId, Number, Op, Positions, Reducer, Trips, sort_by,
};

use super::compensate::TERMS;
use super::tape::Tape;
use super::{Built, contract, layout, loops, reduce, rules};
use crate::graph::Entry;

/// What one use adds to an adjoint.
#[derive(Clone)]
pub(super) enum Share {
    Whole(NodeId),
    /// Zeros elsewhere.
    At {
        positions: Positions,
        indices: Vec<NodeId>,
        values: NodeId,
    },
}

/// The share of each operand of a node.
pub(super) type Shares = Vec<Option<Share>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    user: NodeId,
    operand: usize,
}

#[derive(Default)]
pub(super) struct Pass {
    /// The nodes that get a share from outside: the loss, or the results of a step.
    roots: HashSet<NodeId>,
    /// The nodes known to lead to a root, with the uses by which they do.
    uses: HashMap<NodeId, Vec<Use>>,
    /// Those of them whose operands have not been looked at.
    frontier: BinaryHeap<NodeId>,
    /// `None` is a zero that is known without a run.
    adjoints: HashMap<NodeId, Option<NodeId>>,
    /// The shares of the nodes whose rules give them all at once.
    joint: HashMap<NodeId, Shares>,
    /// The adjoints that are one scatter into zeros.
    sparse: HashMap<NodeId, Share>,
}

impl Pass {
    pub(super) fn new(roots: Vec<NodeId>) -> Self {
        let mut pass = Self::default();
        for root in roots {
            pass.roots.insert(root);
            pass.reach(root);
        }
        pass
    }

    /// Gives the loss its adjoint of 1.
    pub(super) fn seed(&mut self, tape: &Tape<'_>, loss: &Entry) -> Built<()> {
        if let Slot::Vacant(slot) = self.adjoints.entry(loss.id) {
            tape.write_for(loss.id);
            let one = tape.build(|builder| builder.scalar(Number::Int(1), loss.dtype().into()))?;
            slot.insert(Some(one));
        }
        tape.one.set(self.adjoints[&loss.id]);
        Ok(())
    }

    /// Drops what refers to nodes after `last`.
    pub(super) fn forget_after(&mut self, last: NodeId) {
        let is_kept = |share: &Share| match share {
            Share::Whole(values) | Share::At { values, .. } => *values <= last,
        };
        self.adjoints.retain(|_, adjoint| *adjoint <= Some(last));
        (self.joint).retain(|_, shares| shares.iter().flatten().all(is_kept));
        self.sparse.retain(|_, share| is_kept(share));
    }

    /// Whether a gradient flows from a root to `id`. This finds all its uses, and looks no further
    /// back, so the gradient of one step of a long computation costs only that step.
    pub(super) fn reaches(&mut self, tape: &Tape<'_>, id: NodeId) -> bool {
        while let Some(&user) = self.frontier.peek().filter(|&&user| user > id) {
            self.frontier.pop();
            let node = tape.node(user);
            for (operand, &input) in node.inputs.iter().enumerate() {
                if !rules::flows(&node, operand, &tape.ty(input)) {
                    continue;
                }
                let source = match node.op {
                    Op::Read => tape.read_by(user),
                    _ => input,
                };
                self.reach(source).push(Use { user, operand });
            }
        }
        self.uses.contains_key(&id)
    }

    pub(super) fn reached(&self) -> impl Iterator<Item = NodeId> {
        self.uses.keys().copied()
    }

    fn reach(&mut self, id: NodeId) -> &mut Vec<Use> {
        self.uses.entry(id).or_insert_with(|| {
            self.frontier.push(id);
            Vec::new()
        })
    }

    /// The adjoint of each `wanted` node. `sums` has the shares that the roots start with.
    pub(super) fn adjoints(
        &mut self,
        tape: &Tape<'_>,
        wanted: &[NodeId],
        mut sums: HashMap<NodeId, NodeId>,
    ) -> Built<Vec<Option<NodeId>>> {
        let mut unvisited = wanted.to_vec();
        unvisited.retain(|&id| self.reaches(tape, id));
        // For each adjoint to compute, the number of shares that it still lacks.
        let (mut lacking, mut edges) = (HashMap::new(), Vec::new());
        while let Some(id) = unvisited.pop() {
            let uses = &self.uses[&id];
            if self.adjoints.contains_key(&id) || lacking.insert(id, uses.len()).is_some() {
                continue;
            }
            if uses.is_empty() {
                self.adjoints.insert(id, sums.remove(&id));
            }
            unvisited.extend(uses.iter().map(|edge| edge.user));
            edges.extend(uses.iter().map(|&edge| (edge, id)));
        }

        // The last user goes first. Its adjoint is then complete, and dies as early as it can.
        sort_by(&mut edges, &|a, b| b.cmp(a));
        // Many shares, as from an unrolled loop, are summed in blocks. These are the totals of those.
        let mut blocks = HashMap::new();
        for edges in edges.chunk_by(|a, b| a.0.user == b.0.user) {
            let node = tape.node(edges[0].0.user);
            for &(edge, id) in edges {
                tape.write_for(edge.user);
                if let Some(share) = self.share(tape, &node, edge)? {
                    if matches!(share, Share::At { .. }) && self.uses(id) == [edge] {
                        self.sparse.insert(id, share.clone());
                    }
                    let sum = add(tape, sums.remove(&id), share, id)?;
                    sums.insert(id, sum);
                }
                let lacks = lacking.get_mut(&id).expect("it was visited");
                *lacks -= 1;
                if *lacks % TERMS == 0 {
                    let parts = blocks.remove(&id).into_iter().chain(sums.remove(&id));
                    let total = parts.reduce(|a, b| (tape.value(a) + tape.value(b)).id);
                    if *lacks == 0 {
                        self.adjoints.insert(id, total);
                    } else {
                        blocks.extend(total.map(|total| (id, total)));
                    }
                }
            }
        }
        let adjoint = |id| self.adjoints.get(id).copied().flatten();
        Ok(wanted.iter().map(adjoint).collect())
    }

    fn share(&mut self, tape: &Tape<'_>, node: &Node, edge: Use) -> Built<Option<Share>> {
        let Use { user, operand } = edge;
        if !self.joint.contains_key(&user) {
            let shares = match (&node.op, self.adjoints[&user]) {
                (Op::Loop { .. }, _) => self.loop_shares(tape, user, node)?,
                (Op::Result { .. }, _) | (_, None) => return Ok(None),
                (Op::Concat { axis }, Some(grad)) => layout::concat(tape, node, *axis, grad)?,
                (_, Some(grad)) => match contract::tree(tape, node, grad)? {
                    Some(shares) => shares,
                    None => return self.single_share(tape, node, edge, grad),
                },
            };
            self.joint.insert(user, shares);
        }
        Ok(self.joint[&user].get(operand).cloned().flatten())
    }

    /// The share that the node's own rule gives, unless there is a cheaper way to it.
    fn single_share(
        &self,
        tape: &Tape<'_>,
        node: &Node,
        Use { user, operand }: Use,
        grad: NodeId,
    ) -> Built<Option<Share>> {
        let cheaper = match self.sparse.get(&user) {
            Some(share) => layout::through(&node.op, share),
            None => self.softmax_share(tape, user, node)?,
        };
        match cheaper {
            None => rules::share(tape, user, node, operand, grad),
            share => Ok(share),
        }
    }

    /// The uses of a node, unless it has a share from outside as well.
    fn uses(&self, id: NodeId) -> &[Use] {
        match self.roots.contains(&id) {
            true => &[],
            false => &self.uses[&id],
        }
    }

    /// The shares of a loop's operands, from the adjoints of its results.
    fn loop_shares(&self, tape: &Tape<'_>, id: NodeId, node: &Node) -> Built<Shares> {
        let Op::Loop {
            body,
            trips: Trips::Count(count),
        } = &node.op
        else {
            todo!("the gradient of a while");
        };
        let mut seeds = Vec::new();
        for Use { user, .. } in self.uses[&id].iter().rev() {
            if let Op::Result { position, .. } = tape.node(*user).op {
                seeds.extend(self.adjoints[user].map(|grad| (position, grad)));
            }
        }
        loops::shares(tape, id, body, count, &node.inputs, &seeds)
    }

    /// Moves past the addition of a constant to the total, as for a row of `-inf`.
    fn skip_empty_rows(&self, tape: &Tape<'_>, total: &mut Use) -> bool {
        let sum = tape.node(total.user);
        if (&sum.op, total.operand) == (&Op::Map(Function::Add), 0)
            && let &[next] = self.uses(total.user)
            && tape.node(sum.inputs[1]).op == Op::StopGradient
        {
            *total = next;
        }
        true
    }

    /// The share of `x` in `exp(x)`, if all that comes of that is `exp(x) / sum(exp(x))`.
    fn softmax_share(&self, tape: &Tape<'_>, exp: NodeId, node: &Node) -> Built<Option<Share>> {
        if node.op == Op::Map(Function::Exp)
            && let &[div, sum] = self.uses(exp)
            && let &[kept] = self.uses(sum.user)
            && let &[mut divisor] = self.uses(kept.user)
            && self.skip_empty_rows(tape, &mut divisor)
            && (divisor.user, divisor.operand) == (div.user, 1)
            && tape.node(div.user).op == Op::Map(Function::Div)
            && let Op::Reduce { reducer, axes } = &tape.node(sum.user).op
            && *reducer == Reducer::Sum
            && reduce::restores(&tape.node(kept.user), &node.ty.shape, axes)
            && let Some(grad) = self.adjoints[&div.user]
        {
            return reduce::softmax(tape, div.user, axes, grad).map(|id| Some(Share::Whole(id)));
        }
        Ok(None)
    }
}

/// The `sum` so far of the adjoint of `x`, with one more share.
pub(super) fn add(tape: &Tape<'_>, sum: Option<NodeId>, share: Share, x: NodeId) -> Built {
    let ty = tape.ty(x);
    match share {
        Share::Whole(share) => {
            let share = respelt(tape, share, &ty.shape)?;
            Ok(sum.map_or(share, |sum| (tape.value(sum) + tape.value(share)).id))
        }
        // The planner scatters in place, so this costs no more than the values.
        Share::At {
            positions,
            indices,
            values,
        } => {
            // The values travel to the sum, which may be far larger.
            tape.place_beside(x);
            let sum = tape.whole(sum, &ty)?;
            tape.build(|builder| builder.scatter(sum, positions, &indices, values, Combine::Add))
        }
    }
}

/// `x` with the extents of `shape` in place of those that only a run can tell are equal to them.
fn respelt(tape: &Tape<'_>, x: NodeId, shape: &[Extent]) -> Built {
    let own = tape.shape(x);
    let pairs = own.iter().zip(&shape[shape.len() - own.len()..]);
    let wanted = pairs.map(|(own, wanted)| if own.is_one() { own } else { wanted });
    match wanted.cloned().collect::<Vec<_>>() {
        wanted if wanted == own => Ok(x),
        wanted => tape.apply(Op::Ensure(wanted), &[x]),
    }
}

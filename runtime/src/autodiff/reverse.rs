//! Reverse mode: takes the nodes from last to first, and applies the transposes of the linear maps of
//! each to its cotangent. A node's cotangent is the sum of a term from each of its uses.
//!
//! A pass does only what the cotangents asked for so far need, and does nothing twice.

use eingraph_ir::{Node, NodeId, Op, sort_by};
use foldhash::HashMap;

use super::form::Mode;
use super::rules::{Rules, Softmax};
use super::tangent::{Flow, Sum};
use super::tape::{Built, Tape};
use super::uses::{Use, Uses};
use super::{control, linear};

/// Sums that still lack terms.
pub(super) type Open = HashMap<NodeId, Sum>;

impl Tape<'_> {
    /// The cotangents of the distinct `wanted` nodes, given those of some roots. The nodes before
    /// `floor` pass nothing on. A node in `open` has its terms added to that sum, which stays open.
    pub(super) fn pull_back(
        &self,
        floor: NodeId,
        mut seeds: Vec<(NodeId, Flow)>,
        wanted: &[NodeId],
        mut open: Open,
    ) -> Built<Vec<Sum>> {
        seeds.retain(|(_, seed)| !matches!(seed, Flow::Zero));
        let roots: Vec<NodeId> = seeds.iter().map(|(root, _)| *root).collect();
        for (root, seed) in seeds {
            let sum = open.entry(root).or_insert_with(|| Sum::of(self, root));
            sum.add(self, seed)?;
        }
        let mut pass = Pass::new(floor, &roots);
        pass.extend(self, wanted, &mut open)?;
        let take = |&id: &NodeId| {
            let done = pass.done.remove(&id).map(|done| done.sum);
            (done.or_else(|| open.remove(&id))).unwrap_or_else(|| Sum::of(self, id))
        };
        Ok(wanted.iter().map(take).collect())
    }
}

pub(super) struct Pass {
    pub(super) uses: Uses,
    done: HashMap<NodeId, Done>,
    /// Marks what is made from now on, so that it can be forgotten.
    pub(super) generation: usize,
}

/// A node that has all its terms. Each part comes with the generation that made it.
struct Done {
    generation: usize,
    sum: Sum,
    /// The sum with its mask, once that has been needed.
    cotangent: Option<(usize, Flow)>,
    /// The terms for its operands, if they are made all at once.
    joint: Option<(usize, Vec<Flow>)>,
}

impl Pass {
    pub(super) fn new(floor: NodeId, roots: &[NodeId]) -> Self {
        Self {
            uses: Uses::new(floor, roots),
            done: HashMap::default(),
            generation: 0,
        }
    }

    /// Drops what was made in this `generation` or a later one.
    pub(super) fn forget(&mut self, generation: usize) {
        self.done.retain(|_, done| {
            done.cotangent.take_if(|(made, _)| *made >= generation);
            done.joint.take_if(|(made, _)| *made >= generation);
            done.generation < generation
        });
    }

    /// The cotangent of a node that has been [wanted](Self::extend), without its mask.
    pub(super) fn unmasked(&self, id: NodeId) -> Flow {
        (self.done.get(&id)).map_or(Flow::Zero, |done| done.sum.unmasked())
    }

    /// Computes the cotangents of the `wanted` nodes. `open` has the terms that the roots start with.
    pub(super) fn extend(
        &mut self,
        tape: &Tape<'_>,
        wanted: &[NodeId],
        open: &mut Open,
    ) -> Built<()> {
        let mut unvisited = wanted.to_vec();
        unvisited.retain(|&id| self.uses.reaches(tape, id));
        // For each cotangent to compute, the number of terms that it still lacks.
        let (mut lacking, mut edges) = (HashMap::default(), Vec::new());
        while let Some(id) = unvisited.pop() {
            let uses = self.uses.of(id);
            if self.done.contains_key(&id) || lacking.insert(id, uses.len()).is_some() {
                continue;
            }
            unvisited.extend(uses.iter().map(|edge| edge.user));
            edges.extend(uses.iter().map(|&edge| (edge, id)));
            if uses.is_empty() {
                self.finish(tape, id, open)?;
            }
        }

        // The last user goes first. Its cotangent is then complete, and dies as early as it can.
        sort_by(&mut edges, &|a, b| b.cmp(a));
        for edges in edges.chunk_by(|a, b| a.0.user == b.0.user) {
            let user = edges[0].0.user;
            let node = tape.node(user);
            tape.write_for(user);
            if self.done[&user].joint.is_none() {
                let joint = self.joint(tape, user, &node, edges, open)?;
                let joint = joint.map(|terms| (self.generation, terms));
                self.done_mut(user).joint = joint;
            }
            let rules = Rules::new(tape, user, &node);
            for &(edge, id) in edges {
                tape.write_for(user);
                let term = self.term(tape, &rules, &node, edge)?;
                let sum = open.entry(id).or_insert_with(|| Sum::of(tape, id));
                sum.add(tape, term)?;
                let lacks = lacking.get_mut(&id).expect("it was visited");
                *lacks -= 1;
                if *lacks == 0 {
                    self.finish(tape, id, open)?;
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, tape: &Tape<'_>, id: NodeId, open: &mut Open) -> Built<()> {
        let mut sum = open.remove(&id).unwrap_or_else(|| Sum::of(tape, id));
        if id >= self.uses.floor {
            sum.close(tape)?;
        }
        let done = Done {
            generation: self.generation,
            sum,
            cotangent: None,
            joint: None,
        };
        self.done.insert(id, done);
        Ok(())
    }

    fn done_mut(&mut self, id: NodeId) -> &mut Done {
        self.done.get_mut(&id).expect("it has all its terms")
    }

    fn cotangent(&mut self, tape: &Tape<'_>, id: NodeId) -> Built<Flow> {
        let generation = self.generation;
        let done = self.done_mut(id);
        if let Some((_, cotangent)) = &done.cotangent {
            return Ok(cotangent.clone());
        }
        let cotangent = done.sum.total(tape)?;
        done.cotangent = Some((generation, cotangent.clone()));
        Ok(cotangent)
    }

    /// What one use adds to a cotangent: by the user's own rule, unless there is a cheaper way.
    fn term(&mut self, tape: &Tape<'_>, rules: &Rules<'_>, node: &Node, edge: Use) -> Built<Flow> {
        let done = &self.done[&edge.user];
        if let Some((_, terms)) = &done.joint {
            return Ok(terms.get(edge.operand).cloned().unwrap_or(Flow::Zero));
        }
        let scattered = match (&node.op, done.sum.sparse()) {
            (Op::Result { .. }, _) => return Ok(Flow::Zero),
            (Op::Ensure(_) | Op::Read, sparse) => sparse.cloned(),
            (Op::View { subscripts, .. }, Some(sparse)) => {
                linear::through(tape.shape(node.inputs[0]), subscripts, sparse)
            }
            _ => None,
        };
        if let Some(scattered) = scattered {
            return Ok(Flow::At(scattered));
        }
        let (out, linear) = match (done.sum.unmasked(), self.softmax(tape, edge.user)) {
            (Flow::Zero, _) => return Ok(Flow::Zero),
            (_, Some((out, softmax))) => (out, Some(softmax.linearize(tape))),
            (_, None) => (edge.user, rules.linearize(edge.operand)?),
        };
        match linear {
            Some(linear) => linear.apply(tape, Mode::Reverse, self.cotangent(tape, out)?),
            None => Ok(Flow::Zero),
        }
    }

    /// The softmax that is all that comes of `exp`, with its result.
    fn softmax(&self, tape: &Tape<'_>, exp: NodeId) -> Option<(NodeId, Softmax)> {
        let &[Use { user: out, .. }, _] = self.uses.all_of(exp)? else {
            return None;
        };
        let softmax = Softmax::find(tape, out, &tape.node(out))?;
        let has_one_use = |&id: &NodeId| self.uses.all_of(id).is_some_and(|all| all.len() == 1);
        (softmax.exp == exp && softmax.divisor.iter().all(has_one_use)).then_some((out, softmax))
    }

    /// The terms for all the operands of a node that has a body, or is taken apart. Those that are
    /// due along `edges` may have been added to their `open` sums instead.
    fn joint(
        &mut self,
        tape: &Tape<'_>,
        id: NodeId,
        node: &Node,
        edges: &[(Use, NodeId)],
        open: &mut Open,
    ) -> Built<Option<Vec<Flow>>> {
        // The node of each result with its position. A result may have several.
        let mut results = Vec::new();
        match node.op {
            Op::Contract { .. } => results.push((0, id)),
            _ if node.op.results().is_none() => return Ok(None),
            _ => {
                for Use { user, .. } in self.uses.of(id).iter().rev() {
                    if let Op::Result { position, .. } = tape.node(*user).op {
                        results.push((position, *user));
                    }
                }
            }
        }
        results.retain(|(_, result)| !matches!(self.unmasked(*result), Flow::Zero));
        if results.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let start = tape.end();
        if let Some(roots) = control::expansion(tape, id, node)? {
            tape.write_for(id);
            let mut seeds = Vec::new();
            for (position, result) in results {
                seeds.push((roots[position], self.done[&result].sum.term(tape)?));
            }
            return expanded(tape, start, seeds, node, edges, open).map(Some);
        }
        let Some(types) = node.op.results() else {
            return Ok(None);
        };
        let mut seeds = vec![Vec::new(); types.len()];
        for (position, result) in results {
            seeds[position].push(self.cotangent(tape, result)?);
        }
        let seeds = types.zip(seeds);
        let seeds = seeds.map(|(ty, terms)| Sum::new(ty.shape.clone()).all(tape, terms));
        let seeds = seeds.collect::<Built<_>>()?;
        control::derivatives(tape, Mode::Reverse, id, node, seeds).map(Some)
    }
}

/// Passes back through the nodes from `start` on, which stand for `node`. Terms go straight to the
/// sums of the operands that are due, in the same order as if the user had written those nodes.
fn expanded(
    tape: &Tape<'_>,
    start: NodeId,
    seeds: Vec<(NodeId, Flow)>,
    node: &Node,
    edges: &[(Use, NodeId)],
    open: &mut Open,
) -> Built<Vec<Flow>> {
    let mut due = Open::default();
    for &(_, id) in edges {
        let sum = || open.remove(&id).unwrap_or_else(|| Sum::of(tape, id));
        due.entry(id).or_insert_with(sum);
    }
    // The first operand that is each node, and whether that is due.
    let operands = node.inputs.iter().enumerate();
    let mut firsts: Vec<_> = operands
        .map(|(n, id)| (*id, n, due.contains_key(id)))
        .collect();
    sort_by(&mut firsts, &Ord::cmp);
    firsts.dedup_by_key(|(id, ..)| *id);

    let wanted: Vec<NodeId> = firsts.iter().map(|(id, ..)| *id).collect();
    let sums = tape.pull_back(start, seeds, &wanted, due)?;
    let mut terms = vec![Flow::Zero; node.inputs.len()];
    for ((id, operand, is_due), mut sum) in firsts.into_iter().zip(sums) {
        if is_due {
            open.insert(id, sum);
        } else {
            sum.close(tape)?;
            terms[operand] = sum.term(tape)?;
        }
    }
    Ok(terms)
}

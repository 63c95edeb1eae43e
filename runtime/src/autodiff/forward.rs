//! Forward mode: takes the nodes between some seeds and some results in order, and applies the linear
//! maps of each to its operands' tangents.

use eingraph_ir::{Node, NodeId, Op, sort_by};
use foldhash::HashMap;

use super::control;
use super::form::Mode;
use super::rules::{self, Rules, Softmax};
use super::tangent::{Flow, Sum};
use super::tape::{Built, Tape};
use super::uses::Uses;

impl Tape<'_> {
    /// The tangents of `results`, given those of some nodes. Each seed adds to what its node gets
    /// from earlier ones. The nodes before `floor` get nothing.
    pub(super) fn push_forward(
        &self,
        floor: NodeId,
        seeds: Vec<(NodeId, Flow)>,
        results: &[NodeId],
    ) -> Built<Vec<Flow>> {
        let mut pass = Pass {
            tape: self,
            seeds: HashMap::default(),
            tangents: HashMap::default(),
        };
        let mut uses = Uses::new(floor, results);
        for (id, seed) in seeds {
            if !matches!(seed, Flow::Zero) && uses.reaches(self, id) {
                pass.seeds.entry(id).or_default().push(seed);
            }
        }
        let mut order: Vec<NodeId> = uses.reached().collect();
        sort_by(&mut order, &Ord::cmp);
        for id in order {
            pass.visit(id, id >= floor)?;
        }
        Ok(results.iter().map(|&id| pass.tangent(id, 0)).collect())
    }
}

struct Pass<'a> {
    tape: &'a Tape<'a>,
    seeds: HashMap<NodeId, Vec<Flow>>,
    /// One for each result of a node that depends on a seed.
    tangents: HashMap<NodeId, Vec<Flow>>,
}

impl Pass<'_> {
    fn tangent(&self, id: NodeId, result: usize) -> Flow {
        (self.tangents.get(&id)).map_or(Flow::Zero, |all| all[result].clone())
    }

    fn visit(&mut self, id: NodeId, has_operands: bool) -> Built<()> {
        let (tape, node) = (self.tape, self.tape.node(id));
        let operand = |(operand, &input): (usize, &NodeId)| match node.op {
            _ if !has_operands || !rules::flows(&node, operand, &tape.ty(input)) => Flow::Zero,
            Op::Result { position, .. } => self.tangent(input, position),
            _ => self.tangent(tape.source(id, &node, operand), 0),
        };
        let operands: Vec<Flow> = node.inputs.iter().enumerate().map(operand).collect();
        let is_active = operands.iter().any(|flow| !matches!(flow, Flow::Zero));
        if !is_active && !self.seeds.contains_key(&id) {
            return Ok(());
        }
        tape.write_for(id);
        let mut tangents = match is_active {
            true => self.terms(id, &node, operands)?,
            false => Vec::new(),
        };
        if node.op.has_value() {
            tangents.extend(self.seeds.get(&id).into_iter().flatten().cloned());
            tape.write_for(id);
            tangents = vec![Sum::of(tape, id).all(tape, tangents)?];
        }
        self.tangents.insert(id, tangents);
        Ok(())
    }

    /// The terms of a node's tangent, or the tangent of each of its results.
    fn terms(&self, id: NodeId, node: &Node, operands: Vec<Flow>) -> Built<Vec<Flow>> {
        let (tape, start) = (self.tape, self.tape.end());
        if let Some(results) = control::expansion(tape, id, node)? {
            let mut seeds: Vec<_> = node.inputs.iter().copied().zip(operands).collect();
            sort_by(&mut seeds, &|a, b| a.0.cmp(&b.0));
            seeds.dedup_by_key(|(id, _)| *id);
            return tape.push_forward(start, seeds, &results);
        }
        if node.op.results().is_some() {
            return control::derivatives(tape, Mode::Forward, id, node, operands);
        }
        if let Op::Result { .. } = node.op {
            return Ok(operands);
        }
        if let Some(softmax) = Softmax::find(tape, id, node)
            && let mut parts = softmax.divisor.iter().chain([&softmax.exp])
            && parts.all(|id| self.tangents.contains_key(id) && !self.seeds.contains_key(id))
        {
            let dx = self.tangent(softmax.x, 0);
            return Ok(vec![softmax.linearize(tape).apply(
                tape,
                Mode::Forward,
                dx,
            )?]);
        }
        let (rules, mut terms) = (Rules::new(tape, id, node), Vec::new());
        for (operand, dx) in operands.into_iter().enumerate() {
            if !matches!(dx, Flow::Zero)
                && let Some(linear) = rules.linearize(operand)?
            {
                terms.push(linear.apply(tape, Mode::Forward, dx)?);
            }
        }
        Ok(terms)
    }
}

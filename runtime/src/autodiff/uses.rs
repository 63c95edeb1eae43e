//! Which nodes some roots depend on differentiably, and by which uses.

use std::collections::BinaryHeap;

use eingraph_ir::NodeId;
use foldhash::HashMap;

use super::rules;
use super::tape::Tape;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Use {
    pub(super) user: NodeId,
    pub(super) operand: usize,
}

pub(super) struct Uses {
    /// The nodes before this one are taken for inputs.
    pub(super) floor: NodeId,
    /// The nodes known to lead to a root, with the uses by which they do, and whether they are one.
    uses: HashMap<NodeId, (Vec<Use>, bool)>,
    /// Those of them whose operands have not been looked at.
    frontier: BinaryHeap<NodeId>,
}

impl Uses {
    pub(super) fn new(floor: NodeId, roots: &[NodeId]) -> Self {
        let mut uses = Self {
            floor,
            uses: HashMap::default(),
            frontier: BinaryHeap::new(),
        };
        roots.iter().for_each(|&root| uses.reach(root).1 = true);
        uses
    }

    /// Whether a root depends on `id`. This finds all its uses, and looks no further back, so the
    /// derivative of one step of a long computation costs only that step.
    pub(super) fn reaches(&mut self, tape: &Tape<'_>, id: NodeId) -> bool {
        while let Some(&user) = self.frontier.peek().filter(|&&x| x > id && x >= self.floor) {
            self.frontier.pop();
            let node = tape.node(user);
            for (operand, &input) in node.inputs.iter().enumerate() {
                if rules::flows(&node, operand, &tape.ty(input)) {
                    let source = tape.source(user, &node, operand);
                    self.reach(source).0.push(Use { user, operand });
                }
            }
        }
        self.uses.contains_key(&id)
    }

    /// The nodes that have been found so far, in no order.
    pub(super) fn reached(&self) -> impl Iterator<Item = NodeId> {
        self.uses.keys().copied()
    }

    /// The uses of a node that has been reached, from last to first.
    pub(super) fn of(&self, id: NodeId) -> &[Use] {
        &self.uses[&id].0
    }

    /// The same, unless the node is a root, which has a use outside as well.
    pub(super) fn all_of(&self, id: NodeId) -> Option<&[Use]> {
        let (uses, is_root) = self.uses.get(&id)?;
        (!is_root).then_some(uses)
    }

    fn reach(&mut self, id: NodeId) -> &mut (Vec<Use>, bool) {
        self.uses.entry(id).or_insert_with(|| {
            self.frontier.push(id);
            (Vec::new(), false)
        })
    }
}

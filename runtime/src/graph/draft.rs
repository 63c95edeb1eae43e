//! Nodes that have been checked but not yet added to their graph. This is where a control scope
//! gives them their edges.

use std::sync::Arc;

use eingraph_ir::{Builder, Node, NodeId, Nodes, Op, Operand, sort_by};
use foldhash::HashMap;

use super::Store;
use super::entry::{Control, Drafted, Name, nest};
use crate::place::Place;

/// A graph's nodes, followed by new ones.
pub(crate) struct Draft<'a> {
    pub(super) store: &'a Store,
    scope: Option<Arc<Control>>,
    place: Place,
    new: Vec<Drafted>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(store: &'a Store, scope: Option<Arc<Control>>, place: Place) -> Self {
        Self {
            store,
            scope,
            place,
            new: Vec::new(),
        }
    }

    pub(crate) fn builder(&mut self) -> Builder<'_> {
        Builder::new(self)
    }

    /// Asks for a name, which an older node ignores. Unnamed nodes are called after their ops.
    pub(crate) fn name(&mut self, id: NodeId, name: &str) {
        if let Some(position) = self.position(id) {
            self.new[position].name = Name::Wanted(name.into());
        }
    }

    /// Asks for a whole name, which gets a suffix only if a node has this very one.
    pub(crate) fn name_exactly(&mut self, id: NodeId, name: String) {
        if let Some(position) = self.position(id) {
            self.new[position].name = Name::Exactly(name);
        }
    }

    /// Notes that `grad` wrote a new node.
    pub(crate) fn mark_derived(&mut self, id: NodeId) {
        if let Some(position) = self.position(id) {
            self.new[position].is_derived = true;
        }
    }

    /// Where the next nodes go, which is at first the place of the open scopes.
    pub(crate) fn place(&self) -> Place {
        self.place
    }

    pub(crate) fn set_place(&mut self, place: Place) {
        self.place = place;
    }

    /// `id`, or a new node with its value if that is an older one and the open scopes would have it
    /// wait or be elsewhere.
    pub(crate) fn in_scopes(&mut self, id: NodeId) -> NodeId {
        let stays = || self.place.is_open() || self.place == self.store.entry(id).place;
        if self.position(id).is_some() || (self.scope.is_none() && stays()) {
            return id;
        }
        let ty = self.operand(id).ty.clone();
        self.push(Node {
            op: Op::Ensure(ty.shape.clone()),
            inputs: vec![id],
            ty,
            conditions: Vec::new(),
        })
    }

    /// Gives a new node these earlier ones as control inputs, unless it is a variable.
    pub(crate) fn wait_for(&mut self, id: NodeId, inputs: impl IntoIterator<Item = NodeId>) {
        let drafted = self.position(id).map(|position| &mut self.new[position]);
        if let Some(Drafted { node, control, .. }) = drafted
            && !matches!(node.op, Op::Variable(_))
        {
            control.extend(inputs);
            sort_by(control, &Ord::cmp);
            control.dedup();
        }
    }

    pub(super) fn finish(self) -> Vec<Drafted> {
        self.new
    }

    fn position(&self, id: NodeId) -> Option<usize> {
        id.0.checked_sub(self.store.entries().len())
    }

    fn node(&self, id: NodeId) -> (&Node, &Option<Arc<Control>>) {
        match self.position(id) {
            Some(position) => (&self.new[position].node, &self.new[position].scope),
            None => (&self.store.entry(id).node, &self.store.entry(id).scope),
        }
    }

    /// Has `node` use a new read of each variable whose value it uses.
    fn read_anew(&mut self, node: &mut Node) {
        let mut reads: HashMap<NodeId, NodeId> = HashMap::default();
        let values = usize::from(node.op.names_variable());
        for input in node.inputs.iter_mut().skip(values) {
            let Op::Variable(ty) = &self.node(*input).0.op else {
                continue;
            };
            if let Some(&read) = reads.get(input) {
                *input = read;
                continue;
            }
            let name = format!("{}/read", self.operand(*input).name);
            let read = self.push(Node {
                op: Op::Read,
                inputs: vec![*input],
                ty: ty.clone(),
                conditions: Vec::new(),
            });
            self.new.last_mut().expect("just pushed").name = Name::Exactly(name);
            reads.insert(std::mem::replace(input, read), read);
        }
    }

    /// The edges that the open scopes call for. An input that was made in a scope has that scope's
    /// edges already, and one that is a control input needs no second edge.
    fn edges(&self, inputs: &[NodeId]) -> Vec<NodeId> {
        let has_input_in = |scope: &Arc<Control>| {
            let mut scopes = inputs.iter().flat_map(|&input| nest(self.node(input).1));
            scopes.any(|other| Arc::ptr_eq(other, scope))
        };
        let mut edges: Vec<NodeId> = nest(&self.scope)
            .filter(|scope| !has_input_in(scope))
            .flat_map(|scope| &scope.inputs)
            .filter(|edge| !inputs.contains(edge))
            .copied()
            .collect();
        sort_by(&mut edges, &Ord::cmp);
        edges.dedup();
        edges
    }
}

#[cfg(feature = "graphdef")]
impl Draft<'_> {
    /// The number of nodes, old and new.
    pub(crate) fn len(&self) -> usize {
        self.store.entries().len() + self.new.len()
    }

    pub(crate) fn get(&self, id: NodeId) -> &Node {
        self.node(id).0
    }

    /// Records that a new node is right only while `values` are not fed.
    pub(crate) fn build_in(&mut self, id: NodeId, values: &[NodeId]) {
        if let Some(position) = self.position(id) {
            self.new[position].built_in.extend(values);
        }
    }

    /// Makes a new `Ensure` an input whose default is its operand.
    pub(crate) fn mark_default(&mut self, id: NodeId) {
        if let Some(position) = self.position(id) {
            self.new[position].has_default = true;
        }
    }
}

impl Nodes for Draft<'_> {
    fn operand(&self, id: NodeId) -> Operand<'_> {
        let name = match self.position(id).map(|position| &self.new[position]) {
            None => &*self.store.entry(id).name,
            Some(Drafted { name, node, .. }) => match name {
                Name::OfOp => node.op.name(),
                Name::Wanted(name) | Name::Exactly(name) => name,
            },
        };
        Operand {
            name,
            ty: &self.node(id).0.ty,
        }
    }

    fn push(&mut self, mut node: Node) -> NodeId {
        let (mut control, mut scope) = (Vec::new(), None);
        if self.scope.is_some() && !matches!(node.op, Op::Variable(_)) {
            self.read_anew(&mut node);
            (control, scope) = (self.edges(&node.inputs), self.scope.clone());
        }
        self.new.push(Drafted {
            node,
            name: Name::OfOp,
            control,
            built_in: Vec::new(),
            has_default: false,
            scope,
            place: self.place,
            is_derived: false,
        });
        NodeId(self.store.entries().len() + self.new.len() - 1)
    }
}

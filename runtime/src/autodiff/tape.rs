//! Where rules write their nodes: after those of a graph, or in a body by themselves.
//!
//! Each node is checked by its shape rule, and is named and placed after the primal node that it
//! is for.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{
    Body, Builder, DType, Extent, Node, NodeId, Nodes, Op, Operand, Reducer, RuleError, Type,
};

use super::form::{Memo, Mode};
use crate::graph::{Entry, Store};
use crate::place::Place;

pub(super) type Built<T = NodeId> = Result<T, RuleError>;

pub(super) struct Tape<'a> {
    /// `None` in a body.
    store: Option<&'a Store>,
    old: &'a [Arc<Entry>],
    new: RefCell<Vec<Written>>,
    /// The mode that was asked for, which new nodes are named after.
    mode: Mode,
    prefix: RefCell<String>,
    place: Cell<Place>,
    /// The cotangent of the loss, which no product needs to include.
    pub(super) one: Cell<Option<NodeId>>,
    /// What this tape shares with those of the bodies that are written for it.
    pub(super) memo: Rc<Memo>,
    /// The first refusal in the arithmetic of values, which has no other way to report it.
    failure: RefCell<Option<RuleError>>,
}

/// A new node.
pub(super) struct Written {
    pub(super) name: Arc<str>,
    pub(super) node: Node,
    /// The place of the primal node that it is for.
    pub(super) place: Place,
    /// Whether it repeats a node of the user's, and so must keep its grouping.
    pub(super) is_copy: bool,
}

impl<'a> Tape<'a> {
    pub(super) fn new(store: Option<&'a Store>, mode: Mode) -> Self {
        Self {
            store,
            old: store.map_or(&[], Store::entries),
            new: RefCell::default(),
            mode,
            prefix: RefCell::default(),
            place: Cell::new(Place::anywhere()),
            one: Cell::new(None),
            memo: Rc::default(),
            failure: RefCell::new(None),
        }
    }

    /// An empty tape, for the body of a node that this one is about to get.
    pub(super) fn nested(&self) -> Tape<'static> {
        Tape {
            prefix: self.prefix.clone(),
            memo: Rc::clone(&self.memo),
            ..Tape::new(None, self.mode)
        }
    }

    pub(super) fn finish(self) -> Built<Vec<Written>> {
        (self.failure.into_inner()).map_or(Ok(self.new.into_inner()), Err)
    }

    /// The body that takes `inputs`, with only the nodes that its `results` need.
    pub(super) fn into_body(self, inputs: &[NodeId], results: &[NodeId]) -> Built<Body> {
        let mut all: Vec<_> = self.finish()?.into_iter().map(Some).collect();
        let mut is_needed = vec![false; all.len()];
        results.iter().for_each(|id| is_needed[id.0] = true);
        for (id, written) in all.iter().enumerate().rev() {
            if let (Some(Written { node, .. }), true) = (written, is_needed[id]) {
                node.inputs.iter().for_each(|id| is_needed[id.0] = true);
            }
        }
        let needed = (0..all.len()).filter(|&id| is_needed[id]).map(NodeId);
        let (mut kept, mut names) = (Vec::new(), HashSet::new());
        let mut positions = vec![NodeId(0); all.len()];
        for id in inputs.iter().copied().chain(needed) {
            let Some(Written {
                mut name, mut node, ..
            }) = all[id.0].take()
            else {
                continue;
            };
            while !names.insert(Arc::clone(&name)) {
                name = format!("{name}_{}", kept.len()).into();
            }
            node.inputs.iter_mut().for_each(|id| *id = positions[id.0]);
            positions[id.0] = NodeId(kept.len());
            kept.push((name, node));
        }
        Body::new(kept, results.iter().map(|id| positions[id.0]).collect())
    }

    /// Has [`finish`](Self::finish) fail, unless it will already.
    pub(super) fn fail(&self, error: RuleError) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    /// The id that the next node will have.
    pub(super) fn end(&self) -> NodeId {
        NodeId(self.old.len() + self.new.borrow().len())
    }

    pub(super) fn is_new(&self, id: NodeId) -> bool {
        id.0 >= self.old.len()
    }

    /// Has the next nodes be for `primal`, and calls them `grad/primal/…` or `jvp/primal/…`.
    pub(super) fn write_for(&self, primal: NodeId) {
        self.name_within(&format!("{}/{}", self.mode.name(), self.name(primal)));
        self.place_beside(primal);
    }

    /// Has the next nodes take the place of `primal`.
    pub(super) fn place_beside(&self, primal: NodeId) {
        self.place.set(match self.old.get(primal.0) {
            Some(entry) => entry.place,
            None => self.new.borrow()[primal.0 - self.old.len()].place,
        });
    }

    pub(super) fn name_within(&self, scope: &str) {
        self.prefix.replace(format!("{scope}/"));
    }

    pub(super) fn rename_last(&self, name: Arc<str>) {
        self.new.borrow_mut().last_mut().expect("just added").name = name;
    }

    /// Has a new node be no more than the earlier `x`, which has its type.
    pub(super) fn alias(&self, id: NodeId, x: NodeId) {
        let node = &mut self.new.borrow_mut()[id.0 - self.old.len()].node;
        (node.op, node.inputs) = (Op::Ensure(node.ty.shape.clone()), vec![x]);
    }

    /// An input of the body that this tape is for.
    pub(super) fn input(&self, ty: Type) -> Built {
        self.apply(Op::Input(ty), &[])
    }

    /// An input for each of those of `body`, with its name.
    pub(super) fn inputs_like(&self, body: &Body) -> Vec<NodeId> {
        let inputs = body.nodes()[..body.inputs()].iter();
        (inputs.map(|(name, node)| self.copy(Arc::clone(name), node.clone()))).collect()
    }

    /// Writes out `body` on `inputs`, with `prefix` before each name, and gives its results.
    pub(super) fn inline(&self, body: &Body, inputs: &[NodeId], prefix: &str) -> Vec<NodeId> {
        let mut ids = inputs.to_vec();
        for (name, node) in &body.nodes()[ids.len()..] {
            let mut node = node.clone();
            node.inputs.iter_mut().for_each(|id| *id = ids[id.0]);
            ids.push(self.copy(format!("{prefix}{name}").into(), node));
        }
        body.results().iter().map(|id| ids[id.0]).collect()
    }

    /// Adds a node that has been checked elsewhere.
    pub(super) fn copy(&self, name: Arc<str>, node: Node) -> NodeId {
        let id = self.end();
        self.new.borrow_mut().push(Written {
            name,
            node,
            place: self.place.get(),
            is_copy: true,
        });
        id
    }

    pub(super) fn build<R>(&self, build: impl FnOnce(&mut Builder<'_>) -> R) -> R {
        build(&mut Builder::new(&mut self.writer()))
    }

    #[inline(never)]
    fn writer(&self) -> Writer<'_> {
        Writer {
            old: self.old,
            new: self.new.borrow_mut(),
            prefix: self.prefix.borrow(),
            place: self.place.get(),
        }
    }

    pub(super) fn apply(&self, op: Op, inputs: &[NodeId]) -> Built {
        self.build(|builder| builder.apply(op, inputs))
    }

    /// Adds an op that has several results, and gives those.
    pub(super) fn apply_all(&self, op: Op, inputs: &[NodeId]) -> Built<Vec<NodeId>> {
        self.build(|builder| builder.apply_all(op, inputs))
    }

    /// A result of the node `id`. One that the graph has is used again: a body that is being traced
    /// can take a result from outside, but not the node that has it.
    pub(super) fn result(&self, id: NodeId, position: usize, ty: Type) -> Built {
        let (op, usual) = (Op::Result { position, ty }, id.0 + 1 + position);
        match self.old.get(usual) {
            Some(entry) if entry.node.op == op && entry.node.inputs == [id] => Ok(entry.id),
            _ => self.apply(op, &[id]),
        }
    }

    pub(super) fn node(&self, id: NodeId) -> Cow<'a, Node> {
        match self.old.get(id.0) {
            Some(entry) => Cow::Borrowed(&entry.node),
            None => Cow::Owned(self.new.borrow()[id.0 - self.old.len()].node.clone()),
        }
    }

    /// The node whose value is the `operand` of `user`. For a read that is an assign or a variable.
    pub(super) fn source(&self, user: NodeId, node: &Node, operand: usize) -> NodeId {
        match node.op {
            Op::Read => self.store.expect("a body has no reads").read_by(user),
            _ => node.inputs[operand],
        }
    }

    pub(super) fn name(&self, id: NodeId) -> Arc<str> {
        self.writer().operand(id).name.into()
    }

    pub(super) fn ty(&self, id: NodeId) -> Type {
        self.writer().operand(id).ty.clone()
    }

    pub(super) fn shape(&self, id: NodeId) -> Vec<Extent> {
        self.ty(id).shape
    }

    pub(super) fn dtype(&self, id: NodeId) -> DType {
        let known = self.writer().operand(id).ty.elem.known();
        known.expect("a graph has no element parameters")
    }

    pub(super) fn broadcast(&self, x: NodeId, shape: &[Extent]) -> Built {
        self.build(|builder| builder.broadcast_to(x, shape))
    }

    /// A tensor with 0 or 1 (`false` or `true`) everywhere.
    pub(super) fn fill(&self, one: bool, ty: &Type) -> Built {
        self.build(|builder| builder.fill(one, ty))
    }

    /// The value of an extent, as an `i64[]`.
    pub(super) fn size(&self, extent: Extent) -> Built {
        let elem = DType::I64.into();
        self.apply(Op::Size { elem, extent }, &[])
    }

    /// The shape of `x` with as many leading 1s as make it `rank` long.
    pub(super) fn padded_shape(&self, x: NodeId, rank: usize) -> Vec<Extent> {
        let shape = self.shape(x);
        [vec![Extent::ONE; rank - shape.len()], shape].concat()
    }

    /// `x`, which broadcasts to `shape`, with the extents of that in place of those that only a run
    /// can tell are equal to them.
    pub(super) fn respelt(&self, x: NodeId, shape: &[Extent]) -> Built {
        let own = self.shape(x);
        let pairs = own.iter().zip(&shape[shape.len() - own.len()..]);
        let wanted = pairs.map(|(own, wanted)| if own.is_one() { own } else { wanted });
        match wanted.cloned().collect::<Vec<_>>() {
            wanted if wanted == own => Ok(x),
            wanted => self.apply(Op::Ensure(wanted), &[x]),
        }
    }

    /// Reduces increasing `axes` to extent 1.
    pub(super) fn reduce_keeping(&self, reducer: Reducer, x: NodeId, axes: &[usize]) -> Built {
        self.build(|builder| builder.reduce_keeping(reducer, x, axes))
    }

    /// Drops the given axes, whose extent is 1.
    pub(super) fn remove_axes(&self, x: NodeId, axes: &[usize]) -> Built {
        self.build(|builder| builder.remove_axes(x, axes))
    }

    /// Adds axes of extent 1 at the given increasing positions of the result.
    pub(super) fn insert_axes(&self, x: NodeId, positions: &[usize]) -> Built {
        self.build(|builder| builder.insert_axes(x, positions))
    }
}

struct Writer<'a> {
    old: &'a [Arc<Entry>],
    new: std::cell::RefMut<'a, Vec<Written>>,
    prefix: std::cell::Ref<'a, String>,
    place: Place,
}

impl Nodes for Writer<'_> {
    fn operand(&self, id: NodeId) -> Operand<'_> {
        let Some(position) = id.0.checked_sub(self.old.len()) else {
            return self.old[id.0].operand();
        };
        let Written { name, node, .. } = &self.new[position];
        Operand { name, ty: &node.ty }
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.new.push(Written {
            name: format!("{}{}", self.prefix, node.op.name()).into(),
            node,
            place: self.place,
            is_copy: false,
        });
        NodeId(self.old.len() + self.new.len() - 1)
    }
}

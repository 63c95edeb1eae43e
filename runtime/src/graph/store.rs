//! A graph's nodes with their names and control edges, and the rules that types cannot state.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use eingraph_ir::limits::check_nodes;
use eingraph_ir::{self as ir, Node, NodeId, Op};

use super::assigns::Assigns;
use super::entry::{Drafted, Entry, Name, Origin};
use super::names::Names;
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Store {
    entries: Vec<Arc<Entry>>,
    by_name: HashMap<Arc<str>, NodeId>,
    pub(super) names: Names,
    /// The variables whose initialisers read other variables, and those others.
    derived: Vec<(Arc<Entry>, Vec<NodeId>)>,
    /// The nodes that [have a default](Entry::has_default).
    with_defaults: Vec<NodeId>,
    /// Filled in only as far as gradients have asked.
    assigns: Mutex<Assigns>,
    pub(super) finalized: bool,
}

impl Store {
    pub(crate) fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub(crate) fn entry(&self, id: NodeId) -> &Arc<Entry> {
        &self.entries[id.0]
    }

    pub(crate) fn derived_variables(&self) -> &[(Arc<Entry>, Vec<NodeId>)] {
        &self.derived
    }

    /// The dimensions that need no feed, each with its default, which may mention those before it.
    pub(crate) fn default_extents(&self) -> Vec<(ir::Extent, ir::Extent)> {
        let axes = self.with_defaults.iter().flat_map(|&id| {
            let node = &self.entry(id).node;
            node.ty
                .shape
                .iter()
                .zip(&self.entry(node.inputs[0]).node.ty.shape)
        });
        let open = axes.filter(|(own, default)| own.as_symbol().is_some() && own != default);
        open.map(|(own, default)| (own.clone(), default.clone()))
            .collect()
    }

    /// The node that has the value of `x` once `awaited` have run: an assign to it, or itself.
    pub(crate) fn value_after(&self, x: NodeId, awaited: &[NodeId]) -> NodeId {
        let Some(last) = awaited.iter().max().filter(|_| self.entry(x).is_variable()) else {
            return x;
        };
        let mut assigns = self.assigns.lock().unwrap_or_else(PoisonError::into_inner);
        assigns.catch_up(&self.entries[..=last.0]);
        (assigns.last(x.0, awaited.iter().map(|id| id.0))).map_or(x, NodeId)
    }

    /// The assign or the variable whose value a read has. Any other node has its own.
    pub(crate) fn read_by(&self, x: NodeId) -> NodeId {
        let Entry { node, control, .. } = &**self.entry(x);
        match node.op {
            Op::Read => self.value_after(node.inputs[0], control),
            _ => x,
        }
    }

    /// The node called exactly `name`.
    pub(crate) fn named(&self, name: &str) -> Option<&Arc<Entry>> {
        self.by_name.get(name).map(|&id| self.entry(id))
    }

    pub(crate) fn own(&self, entry: &Arc<Entry>) -> Result<NodeId> {
        match self.entries.get(entry.id.0) {
            Some(ours) if Arc::ptr_eq(ours, entry) => Ok(entry.id),
            _ => Err(Error::OtherGraph {
                tensor: entry.name.to_string(),
                has_escaped: entry.is_removed.load(Relaxed),
            }),
        }
    }

    /// Adds a node whose types have been checked. Its name is inside `prefix`.
    pub(super) fn push(&mut self, drafted: Drafted, prefix: &str) -> Result<()> {
        let wanted = drafted.wanted_name(prefix);
        let Drafted {
            node,
            name,
            control,
            built_in,
            has_default,
            scope,
            place,
            is_derived,
        } = drafted;
        let name = match name {
            Name::Exactly(name) if !self.by_name.contains_key(&*name) => {
                self.names.reserve(&name);
                name
            }
            _ => self.names.claim(wanted),
        };
        self.check(&node, &name)?;
        let weights = self.weight() + node.weight();
        check_nodes(weights, &name).map_err(Error::rule)?;

        let id = NodeId(self.entries.len());
        let inherited = node.inputs.iter().map(|&input| self.entry(input).origin);
        let inherited = inherited.max().unwrap_or(Origin::Constants);
        let origin = match node.op {
            Op::Input(_) | Op::Assign => Origin::Run(id),
            Op::Variable(_) => Origin::Variables,
            _ => inherited,
        };
        let entry = Arc::new(Entry {
            id,
            name: name.into(),
            node,
            control,
            built_in,
            has_default,
            scope,
            place,
            is_derived,
            origin,
            weights,
            is_removed: false.into(),
        });
        if entry.is_variable() && inherited == Origin::Variables {
            let sources = self.variables_under(entry.node.inputs[0]);
            self.derived.push((Arc::clone(&entry), sources));
        }
        self.with_defaults.extend(entry.has_default.then_some(id));
        self.by_name.insert(Arc::clone(&entry.name), id);
        self.entries.push(entry);
        Ok(())
    }

    /// The nodes that count against the limit, with those in the bodies of loops.
    pub(crate) fn weight(&self) -> usize {
        self.entries.last().map_or(0, |last| last.weights)
    }

    /// The variables that a node's value is computed from.
    fn variables_under(&self, id: NodeId) -> Vec<NodeId> {
        let (mut seen, mut unvisited, mut variables) = (HashSet::new(), vec![id], Vec::new());
        while let Some(id) = unvisited.pop() {
            let entry = self.entry(id);
            if entry.origin == Origin::Variables && seen.insert(id) {
                match entry.is_variable() {
                    true => variables.push(id),
                    false => unvisited.extend(&entry.node.inputs),
                }
            }
        }
        eingraph_ir::sort_by(&mut variables, &Ord::cmp);
        variables
    }

    fn check(&self, node: &Node, name: &str) -> Result<()> {
        let inputs = || node.inputs.iter().map(|&input| self.entry(input));
        let first = inputs().next();
        for input in inputs() {
            (node.op.check_use(name, &input.node.op, &input.name)).map_err(Error::rule)?;
        }
        let message = if let Some(other) =
            first.filter(|x| node.op.names_variable() && !x.is_variable())
        {
            let op = node.op.name();
            format!("`{op}` needs a variable, and `{}` is not one", other.name)
        } else if !matches!(node.op, Op::Variable(_)) {
            return Ok(());
        } else if let Some(extent) = node.ty.shape.iter().find(|extent| extent.known().is_none()) {
            format!(
                "the variable `{name}` is {}, but its shape must be fixed, and {extent} may change from run to run",
                node.ty
            )
        } else if !is_addressable(&node.ty.shape) {
            format!(
                "the variable `{name}` is {}, which is too large to address",
                node.ty
            )
        } else if let Some(Origin::Run(source)) = first.map(|initial| initial.origin) {
            format!(
                "the initial value of `{name}` depends on `{}`, which only a run has\nhelp: give it no initial value, and set or assign it instead",
                self.entry(source).name
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(message))
    }

    /// Removes the nodes from `len` on, and frees the names taken since `mark`.
    pub(super) fn undo(&mut self, len: usize, mark: usize) {
        for entry in self.entries.drain(len..) {
            self.by_name.remove(&entry.name);
            entry.is_removed.store(true, Relaxed);
        }
        self.with_defaults.retain(|id| id.0 < len);
        self.derived
            .truncate(self.derived.partition_point(|(entry, _)| entry.id.0 < len));
        self.names.undo(mark);
        let assigns = self.assigns.get_mut();
        assigns
            .unwrap_or_else(PoisonError::into_inner)
            .truncate(len);
    }
}

/// Whether a known shape's positions fit an `isize`, which `ndarray` asks even of an empty array.
fn is_addressable(shape: &[ir::Extent]) -> bool {
    let size = ir::Extent::product(shape.iter().filter(|&extent| *extent != ir::Extent::ZERO));
    size.known()
        .is_some_and(|size| isize::try_from(size).is_ok())
}

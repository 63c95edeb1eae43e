//! The graph or the body that is being written, and what its nodes are called in the file.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{Body, DType, Extent, NodeId, Op, Symbol, Trips};

use super::guards::Guards;
use super::neighbours::Neighbours;
use crate::formats::graphdef::description::Describer;
use crate::formats::graphdef::function;
use crate::formats::graphdef::proto::{FunctionDef, is_name_character, is_node_name};
use crate::graph::{Assigns, Entry};

/// The op that runs the initialisers.
pub(super) const INITIALISER: &str = ".init";

/// The output of a TensorFlow node.
#[derive(Clone, Debug)]
pub(super) struct Value {
    pub(super) name: String,
    pub(super) dtype: DType,
    pub(super) shape: Vec<Extent>,
}

/// What the graph has in common with the bodies in it.
pub(super) struct Shared {
    pub(super) describer: Describer,
    /// The file's functions, by name.
    pub(super) library: RefCell<BTreeMap<String, FunctionDef>>,
    /// The function of each body that is called, or is the rule of one.
    pub(super) called: RefCell<HashMap<*const Body, Functions>>,
    pub(super) guards: RefCell<Guards>,
    pub(super) add_shapes: bool,
    /// Of all that has been written, helpers included.
    pub(super) highest_rank: Cell<usize>,
}

/// The functions that one TensorFlow node runs.
#[derive(Clone)]
pub(super) struct Functions {
    pub(super) names: Vec<String>,
    /// Those that each takes as its last arguments.
    pub(super) dimensions: Vec<Symbol>,
}

pub(super) struct Source<'a> {
    entries: &'a [Arc<Entry>],
    pub(super) shared: &'a Shared,
    pub(super) neighbours: Neighbours,
    /// Whether each entry is read only through the sides of selects.
    pub(super) is_guarded: Rc<[bool]>,
    /// For each read that is ordered after assigns to its variable, the last of those.
    pub(super) seen: HashMap<NodeId, NodeId>,
    /// For each loop and branch, the first with its functions.
    pub(super) firsts: HashMap<NodeId, NodeId>,
    /// By that first node.
    pub(super) written: RefCell<HashMap<NodeId, Functions>>,
    /// Only a body has these.
    pub(super) extras: Option<&'a Extras>,
}

impl<'a> Source<'a> {
    pub(super) fn new(
        entries: &'a [Arc<Entry>],
        shared: &'a Shared,
        is_guarded: Rc<[bool]>,
        extras: Option<&'a Extras>,
    ) -> Self {
        Self {
            entries,
            shared,
            neighbours: Neighbours::new(entries),
            is_guarded,
            seen: assigns_seen(entries),
            firsts: firsts(entries),
            written: RefCell::default(),
            extras,
        }
    }

    pub(super) fn entry(&self, id: NodeId) -> &Entry {
        &self.entries[id.0]
    }

    pub(super) fn value(&self, id: NodeId) -> Value {
        let entry = self.entry(id);
        Value {
            name: file_name(entry),
            dtype: entry.dtype(),
            shape: entry.node.ty.shape.clone(),
        }
    }

    pub(super) fn values(&self, ids: &[NodeId]) -> Vec<Value> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// A control input on a node. To wait for a variable is not to read it.
    pub(super) fn control(&self, id: NodeId) -> String {
        match self.entry(id) {
            entry if entry.is_variable() => format!("^{}", handle(entry)),
            entry => format!("^{}", file_name(entry)),
        }
    }

    /// The entry's own operands and control inputs.
    pub(super) fn inputs(&self, entry: &Entry) -> Vec<String> {
        let name = |&id: &NodeId| file_name(self.entry(id));
        let control = entry.control.iter().map(|id| format!("^{}", name(id)));
        entry.node.inputs.iter().map(name).chain(control).collect()
    }
}

/// The node's name in the file. Names with a part that starts with `.` are kept for helpers, and
/// for stand-ins, which the node's position makes unique.
pub(super) fn file_name(entry: &Entry) -> String {
    let name = &*entry.name;
    if is_node_name(name) && !name.contains("/.") && !name.starts_with(INITIALISER) {
        return name.into();
    }
    let plain = |c| if is_name_character(c) { c } else { '_' };
    let plain: String = name.chars().map(plain).collect();
    let start = match plain.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        true => "",
        false => "x",
    };
    format!("{start}{}/.{}", plain.replace("/.", "/_"), entry.id.0)
}

pub(super) fn part(variable: &Entry, part: &str) -> String {
    format!("{}/.{part}", file_name(variable))
}

pub(super) fn handle(variable: &Entry) -> String {
    part(variable, "handle")
}

/// For each `Read` and `IsSet` that is ordered after assigns to its variable, the last of those.
fn assigns_seen(entries: &[Arc<Entry>]) -> HashMap<NodeId, NodeId> {
    let mut assigns = Assigns::default();
    assigns.catch_up(entries);
    let reads = (entries.iter()).filter(|entry| matches!(entry.node.op, Op::Read | Op::IsSet));
    let seen = |entry: &Arc<Entry>| {
        let control = entry.control.iter().map(|id| id.0);
        let assign = assigns.last(entry.node.inputs[0].0, control)?;
        Some((entry.id, NodeId(assign)))
    };
    reads.filter_map(seen).collect()
}

fn firsts(entries: &[Arc<Entry>]) -> HashMap<NodeId, NodeId> {
    let mut by_bodies = HashMap::new();
    let first = |entry: &Arc<Entry>| {
        let is_counted = match &entry.node.op {
            Op::Loop { trips, .. } => *trips != Trips::While,
            Op::Branch { .. } => false,
            _ => return None,
        };
        let bodies = Vec::from_iter(entry.node.op.bodies().map(Arc::as_ptr));
        Some((
            entry.id,
            *by_bodies.entry((bodies, is_counted)).or_insert(entry.id),
        ))
    };
    entries.iter().filter_map(first).collect()
}

/// The dimensions that a body mentions and none of its tensors shows, which are further arguments.
pub(super) struct Extras {
    /// The position of the first.
    pub(super) first: usize,
    pub(super) dimensions: RefCell<Vec<Symbol>>,
}

impl Extras {
    /// The argument that has the value of a dimension.
    pub(super) fn dimension(&self, symbol: &Symbol) -> Value {
        let mut dimensions = self.dimensions.borrow_mut();
        let known = dimensions.iter().position(|other| other == symbol);
        let position = known.unwrap_or_else(|| {
            dimensions.push(symbol.clone());
            dimensions.len() - 1
        });
        argument(self.first + position, DType::I64, &[])
    }
}

pub(super) fn argument(position: usize, dtype: DType, shape: &[Extent]) -> Value {
    let (name, shape) = (function::argument(position), shape.to_vec());
    Value { name, dtype, shape }
}

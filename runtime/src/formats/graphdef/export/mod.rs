//! Writing a graph as a GraphDef that TensorFlow runs and that we read back exactly.
//!
//! Each node becomes a TensorFlow node of its name and value, and as many *helpers* as it takes to
//! compute that. A node's name in the file depends on no other node, so pieces of a growing graph
//! fit together.

mod contract;
mod elementwise;
mod extents;
mod formulas;
mod indexing;
mod layout;
mod loops;
mod state;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use eingraph_ir::{NodeId, Op, Running, Trips, Values};
use prost::Message;

use self::extents::Neighbours;
use self::loops::{Extras, Loops};
use self::writer::{Value, Writer};
use super::description::Describer;
use super::proto::{
    Attr, FunctionDef, FunctionDefLibrary, GraphDef, MAX_BYTES, NodeDef, Shape, VersionDef,
    is_name_character, is_node_name,
};
use super::{device, stamp};
use crate::array::check_room;
use crate::error::{Error, Result};
use crate::graph::{Entry, Graph};

/// The GraphDef version that we state. Below 22, a scalar placeholder would have an unknown rank.
const PRODUCER: i32 = 1205;

/// The most axes that TensorFlow's `TensorShape` holds.
const MAX_RANK: usize = 254;

/// The op that runs the initialisers.
const INITIALISER: &str = ".init";

/// Options for [`Graph::as_graph_def`].
///
/// ```
/// use eingraph::{DType, ExportOptions, Graph, ImportOptions};
///
/// let graph = Graph::new();
/// graph.input("x", DType::F32, [3])?.exp()?.named("y")?;
/// let bytes = graph.as_graph_def(&ExportOptions::default().add_shapes(true))?;
///
/// let copy = Graph::new();
/// copy.import_graph_def(&bytes, &ImportOptions::default())?;
/// assert_eq!(copy.tensor("import/y")?.rank(), 1);
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ExportOptions {
    from_version: usize,
    add_shapes: bool,
    clear_devices: bool,
}

impl ExportOptions {
    /// Writes only the nodes added since the graph had this [`version`](Graph::version).
    ///
    /// The pieces of a graph can be imported in turn, or joined end to end into one GraphDef.
    pub fn from_version(mut self, version: usize) -> Self {
        self.from_version = version;
        self
    }

    /// Gives each node that has an output the attribute `_output_shapes`, which viewers show.
    pub fn add_shapes(mut self, add_shapes: bool) -> Self {
        self.add_shapes = add_shapes;
        self
    }

    /// Leaves out the nodes' [places](Graph::on), so that TensorFlow runs the file on any machine.
    pub fn clear_devices(mut self, clear_devices: bool) -> Self {
        self.clear_devices = clear_devices;
        self
    }
}

impl Graph {
    /// The graph as the bytes of a TensorFlow GraphDef. Needs the feature `graphdef`.
    ///
    /// [`import_graph_def`](Self::import_graph_def) gives the same graph back. TensorFlow computes
    /// the same values under the same names, once it has run the op `.init` if there are variables.
    ///
    /// ```
    /// use eingraph::{DType, ExportOptions, Extent, Graph, ImportOptions};
    ///
    /// let graph = Graph::new();
    /// graph.input("x", DType::F32, (Extent::dimension("B"), 3))?.softmax(1)?;
    /// let bytes = graph.as_graph_def(&ExportOptions::default())?;
    ///
    /// let copy = Graph::new();
    /// copy.import_graph_def(&bytes, &ImportOptions::default().prefix(""))?;
    /// assert_eq!(copy.to_string(), graph.to_string());
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the result would pass protobuf's limit of 2 GiB or TensorFlow's of 254 axes, or there is
    /// not enough memory.
    pub fn as_graph_def(&self, options: &ExportOptions) -> Result<Vec<u8>> {
        let entries = self.entries();
        let new = entries.get(options.from_version..).unwrap_or_default();
        // Constants are counted first, so that a hopeless graph is refused before they are copied.
        let constants = new.iter().map(|entry| match &entry.node.op {
            Op::Constant { values, .. } => values.len() * values.dtype().size(),
            _ => 0,
        });
        let (total, largest) = constants.fold((0_usize, 0), |(total, largest), bytes| {
            (total.saturating_add(bytes), bytes.max(largest))
        });
        check_size(total)?;
        // Each is copied into its node on its way to the file.
        let mut file = Vec::new();
        file.try_reserve_exact(total)
            .map_err(|_| Error::out_of_memory(total, None))?;
        check_room(largest)?;

        let shared = Shared {
            describer: Describer::new(&entries, options.from_version),
            functions: RefCell::default(),
            add_shapes: options.add_shapes,
            highest_rank: Cell::new(0),
        };
        let source = Source::new(&entries, &shared);
        let mut initialisers = state::Initialisers::new(&entries);
        for entry in new {
            let mut writer = source.lower(entry);
            let built_in = entry.built_in.iter().map(|&id| file_name(source.entry(id)));
            (shared.describer).place(entry, built_in.collect(), writer.last());
            initialisers.write(&mut writer);
            check_rank(entry, shared.highest_rank.get())?;
            let mut written = writer.finish();
            if !options.clear_devices {
                (written.iter_mut()).for_each(|node| device::write(entry.place, node));
            }
            append(&mut file, written, GraphDef::default())?;
        }
        let function = Vec::from_iter(shared.functions.take().into_values());
        let rest = GraphDef {
            node: Vec::new(),
            library: (!function.is_empty()).then_some(FunctionDefLibrary { function }),
            versions: Some(VersionDef { producer: PRODUCER }),
        };
        let group = Vec::from_iter(initialisers.group(options.from_version));
        append(&mut file, group, rest)?;
        Ok(file)
    }
}

/// Writes some nodes and the `rest`. Messages that are joined end to end read as one, so the nodes
/// of a large graph, which take ten times their bytes, are never all held.
fn append(file: &mut Vec<u8>, mut node: Vec<NodeDef>, rest: GraphDef) -> Result<()> {
    node.iter_mut().for_each(stamp::write);
    let part = GraphDef { node, ..rest };
    let bytes = part.encoded_len();
    let total = file.len().saturating_add(bytes);
    check_size(total)?;
    let room = file
        .try_reserve(bytes)
        .or_else(|_| file.try_reserve_exact(bytes));
    room.map_err(|_| Error::out_of_memory(total, None))?;
    part.encode(file).expect("a vector has no end");
    Ok(())
}

fn check_rank(entry: &Entry, rank: usize) -> Result<()> {
    match rank <= MAX_RANK {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "cannot export `{}`: it needs a tensor of {rank} axes, and TensorFlow reads at most {MAX_RANK}",
            entry.name
        ))),
    }
}

fn check_size(bytes: usize) -> Result<()> {
    match bytes <= MAX_BYTES {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the GraphDef would take at least {bytes} bytes, and protobuf allows less than 2 GiB\nhelp: keep large arrays in variables, and save those as a checkpoint"
        ))),
    }
}

/// What the graph has in common with the bodies of its loops.
struct Shared {
    describer: Describer,
    /// Those of the loops, by name.
    functions: RefCell<BTreeMap<String, FunctionDef>>,
    add_shapes: bool,
    /// Of all that has been written, helpers included.
    highest_rank: Cell<usize>,
}

/// The graph or the body that is being written.
struct Source<'a> {
    entries: &'a [Arc<Entry>],
    shared: &'a Shared,
    neighbours: Neighbours,
    /// For each read that is ordered after assigns to its variable, the last of those.
    seen: HashMap<NodeId, NodeId>,
    loops: Loops,
    /// How many loops are around it.
    nesting: usize,
    /// Only a body has these.
    extras: Option<Extras>,
}

impl<'a> Source<'a> {
    fn new(entries: &'a [Arc<Entry>], shared: &'a Shared) -> Self {
        Self {
            entries,
            shared,
            neighbours: Neighbours::new(entries),
            seen: state::assigns_seen(entries),
            loops: Loops::new(entries),
            nesting: 0,
            extras: None,
        }
    }

    /// A writer with the entry's helpers, and last the node that describes it.
    fn lower(&'a self, entry: &'a Entry) -> Writer<'a> {
        let mut writer = Writer::new(self, entry);
        let value = writer.lower(&self.values(&entry.node.inputs));
        let def = writer.name_result(value, entry.control.iter().map(|&id| self.control(id)));
        (self.shared.describer).describe(entry, self.inputs(entry), self.step(entry), def);
        writer
    }

    fn entry(&self, id: NodeId) -> &Entry {
        &self.entries[id.0]
    }

    fn value(&self, id: NodeId) -> Value {
        let entry = self.entry(id);
        Value {
            name: file_name(entry),
            dtype: entry.dtype(),
            shape: entry.node.ty.shape.clone(),
        }
    }

    fn values(&self, ids: &[NodeId]) -> Vec<Value> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// A control input on a node. To wait for a variable is not to read it.
    fn control(&self, id: NodeId) -> String {
        match self.entry(id) {
            entry if entry.is_variable() => format!("^{}", state::handle(entry)),
            entry => format!("^{}", file_name(entry)),
        }
    }

    /// The entry's own operands and control inputs.
    fn inputs(&self, entry: &Entry) -> Vec<String> {
        let name = |&id: &NodeId| file_name(self.entry(id));
        let control = entry.control.iter().map(|id| format!("^{}", name(id)));
        entry.node.inputs.iter().map(name).chain(control).collect()
    }
}

/// The node's name in the file. Names with a part that starts with `.` are kept for helpers, and
/// for stand-ins, which the node's position makes unique.
fn file_name(entry: &Entry) -> String {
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

impl Writer<'_> {
    /// Writes the ops that compute the current entry from `operands`. `None` is a group.
    fn lower(&mut self, operands: &[Value]) -> Option<Value> {
        let entry = self.entry;
        let (dtype, shape) = (entry.dtype(), &entry.node.ty.shape[..]);
        Some(match &entry.node.op {
            Op::Input(_) if self.source.nesting > 0 => loops::argument(entry.id.0, dtype, shape),
            Op::Input(_) => self.placeholder(dtype, shape),
            Op::Constant { values, .. } => self.constant(shape, values),
            Op::Literal { numbers, .. } => {
                self.constant(shape, &Values::from_numbers(dtype, numbers))
            }
            Op::Size { extent, .. } => {
                let size = self.extent(extent);
                self.cast(&size, dtype)
            }
            Op::Iota { extent, .. } => {
                let positions = self.range(extent);
                self.cast(&positions, dtype)
            }
            Op::Map(function) => self.function(*function, operands),
            Op::Cast(_) => self.cast(&operands[0], dtype),
            Op::Reduce { reducer, axes } => self.reduce(*reducer, &operands[0], axes),
            Op::Scan { running, axis } => {
                let op = match running {
                    Running::Sum => "Cumsum",
                    Running::Prod => "Cumprod",
                };
                let axis = self.axis(*axis);
                self.typed(op, &[&operands[0], &axis], dtype, shape)
            }
            Op::Contract {
                operands: labels,
                output,
                order,
            } => self.contract(operands, labels, output, order),
            Op::View { subscripts, .. } => self.view(&operands[0], shape, subscripts),
            Op::Reshape(_) => self.reshape(&operands[0], shape),
            Op::Concat { axis } => self.concat(operands, *axis, shape),
            Op::Ensure(_) if entry.has_default => {
                let value = self.untyped("PlaceholderWithDefault", &[&operands[0]], dtype, shape);
                self.set_type("dtype", dtype);
                self.set("shape", Attr::Shape(Shape::of(shape)));
                value
            }
            Op::Ensure(_) => self.ensure(&operands[0], shape),
            Op::StopGradient => self.typed("StopGradient", &[&operands[0]], dtype, shape),
            Op::Gather(positions) => self.gather(&operands[0], positions, &operands[1..]),
            Op::Scatter { positions, combine } => self.scatter(
                [&operands[0], &operands[1]],
                positions,
                &operands[2..],
                *combine,
            ),
            Op::Uniform { stream, .. } => self.uniform(&operands[0], *stream),
            Op::Loop {
                body,
                trips: Trips::Count(count),
            } => self.repeat(body, count, operands),
            Op::Loop { .. } | Op::Call(_) | Op::Branch { .. } | Op::Extern(_) => {
                todo!("their export")
            }
            Op::Result { position, .. } => Value {
                name: format!("{}:{}", operands[0].name, position + 1),
                ..self.source.value(entry.id)
            },
            Op::Variable(_) => self.variable(),
            Op::Read => self.read(),
            Op::Assign => self.assign(&operands[1]),
            Op::IsSet => self.is_set(),
            Op::Group => return None,
        })
    }

    fn placeholder(&mut self, dtype: eingraph_ir::DType, shape: &[eingraph_ir::Extent]) -> Value {
        let value = self.untyped("Placeholder", &[], dtype, shape);
        self.set_type("dtype", dtype);
        self.set("shape", Attr::Shape(Shape::of(shape)));
        value
    }
}

fn no_op(name: String, input: Vec<String>) -> NodeDef {
    NodeDef {
        name,
        op: "NoOp".into(),
        input,
        ..NodeDef::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_past_two_gibibytes_is_refused() {
        let (graph, len) = (Graph::new(), 1 << 20);
        let op = Op::Constant {
            shape: vec![len],
            values: Values::Bool(vec![false; len].into()),
        };
        for _ in 0..2048 {
            let add =
                graph.extend(|draft| (draft.builder().apply(op.clone(), &[])).map_err(Error::rule));
            add.unwrap();
        }
        let error = graph.as_graph_def(&ExportOptions::default()).unwrap_err();
        assert!(error.to_string().contains("2147483648 bytes"), "{error}");
        let last = graph.as_graph_def(&ExportOptions::default().from_version(2047));
        assert!(last.unwrap().len() > len);
    }
}

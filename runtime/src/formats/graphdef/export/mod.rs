//! Writing a graph as a GraphDef that TensorFlow runs and that we read back exactly.
//!
//! Each node becomes a TensorFlow node of its name and value, and as many *helpers* as it takes to
//! compute that. A node's name in the file depends on no other node, so pieces of a growing graph
//! fit together.

mod contract;
mod control;
mod elementwise;
mod extents;
mod formulas;
mod functions;
mod guards;
mod indexing;
mod layout;
mod lower;
mod neighbours;
mod source;
mod state;
mod writer;

use std::cell::{Cell, RefCell};

use eingraph_ir::Op;
use prost::Message;

use self::source::{Shared, Source, file_name};
use super::description::Describer;
use super::proto::{FunctionDefLibrary, GraphDef, MAX_BYTES, NodeDef, VersionDef};
use super::{device, stamp};
use crate::array::check_room;
use crate::error::{Error, Result};
use crate::graph::{Entry, Graph};

/// The GraphDef version that we state. Below 22, a scalar placeholder would have an unknown rank.
const PRODUCER: i32 = 1205;

/// The most axes that TensorFlow's `TensorShape` holds.
const MAX_RANK: usize = 254;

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
    /// If the result would pass protobuf's limit of 2 GiB or TensorFlow's of 254 axes, if two different
    /// [kernels](crate::Kernel) have one name, or if there is not enough memory.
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
            library: RefCell::default(),
            called: RefCell::default(),
            guards: RefCell::default(),
            add_shapes: options.add_shapes,
            highest_rank: Cell::new(0),
        };
        if let Some(name) = &shared.describer.survey.borrow().ambiguous_kernel {
            return Err(Error::invalid(format!(
                "cannot export two different kernels that are both called `{name}`, since a file holds only the name\nhelp: give one another name, or use clones of one `Kernel`"
            )));
        }
        let nodes = Vec::from_iter(entries.iter().map(|entry| &entry.node));
        let is_guarded = shared.guards.borrow_mut().of_graph(&nodes);
        let source = Source::new(&entries, &shared, is_guarded, None);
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
        let function = Vec::from_iter(shared.library.take().into_values());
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

#[cfg(test)]
mod tests {
    use eingraph_ir::Values;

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

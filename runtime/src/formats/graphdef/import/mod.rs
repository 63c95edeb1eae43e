//! Adding the nodes of a GraphDef to a graph.
//!
//! Nothing in a file is trusted. Its nodes are put in order without recursion, each goes through
//! the rules of `ir`, and no claimed size is allocated. If one is refused, none is added.

mod body;
mod call;
mod contract;
mod control;
mod defaults;
mod elementwise;
mod file;
mod formula;
mod functions;
mod gathers;
mod importer;
mod layout;
mod library;
mod loops;
mod optimisers;
mod options;
mod other_formats;
mod output;
mod own;
mod pieces;
mod random;
mod reduce;
mod slices;
mod sources;
mod state;
mod statics;
mod windows;

use eingraph_ir::limits::check_nodes;
use eingraph_ir::{Extent, NodeId, Nodes, Op, RuleError, Type};
use prost::Message;

use self::call::{Call, Rule};
use self::defaults::{Defaults, Extents};
use self::file::{File, FileNode, Kind};
use self::importer::Importer;
use self::library::Library;
pub use self::options::ImportOptions;
use self::output::{Built, Output, in_node};
use self::pieces::{Copies, Imports};
use super::device;
use super::proto::{GraphDef, MAX_BYTES};
use crate::array::check_room;
use crate::error::{Error, Result};
use crate::graph::{Graph, Operation};

/// An import may add this many nodes, and [`NODES_PER_NODE`] for each in the file. A few bytes can
/// ask for any number of outputs. The longest lowering of one op to one output takes about 40.
const NODE_ALLOWANCE: usize = 1 << 18;
const NODES_PER_NODE: usize = 64;

/// How to lower a TensorFlow op, if we can.
fn rule(op: &str) -> Option<Rule> {
    let tables = [
        elementwise::rule,
        reduce::rule,
        contract::rule,
        layout::rule,
        slices::rule,
        gathers::rule,
        windows::rule,
        loops::rule,
        control::rule,
        random::rule,
        optimisers::rule,
        sources::rule,
        state::rule,
    ];
    tables.into_iter().find_map(|table| table(op))
}

impl Graph {
    /// Adds the nodes of a binary TensorFlow GraphDef. Needs the feature `graphdef`.
    ///
    /// The file may be from [`as_graph_def`](Self::as_graph_def) or from TensorFlow. The open name
    /// and control scopes apply, and the open place fills in what a node's device leaves open.
    /// Returns the nodes that [`return_elements`](ImportOptions::return_elements) asked for.
    ///
    /// ```
    /// use eingraph::{DType, ExportOptions, Graph, ImportOptions, Session, feeds};
    ///
    /// let model = Graph::new();
    /// (model.input("x", DType::F64, ())? * 2.0)?.named("y")?;
    /// let bytes = model.as_graph_def(&ExportOptions::default())?;
    ///
    /// let graph = Graph::new();
    /// let three = graph.constant(3.0)?;
    /// let options = ImportOptions::default().input_map("x", &three).return_elements(["y"]);
    /// let returned = graph.import_graph_def(&bytes, &options)?;
    /// assert_eq!(returned[0].name(), "import/y");
    ///
    /// let y = graph.tensor("import/y")?.typed::<f64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&y, feeds![])?, 6.0);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file is truncated, has a cycle, holds [unsupported ops](Error::UnsupportedOps) or
    /// [placeholders of unknown rank](Error::UnknownRank), or has a node that breaks its shape
    /// rule; if it calls [kernels that are not given](Error::MissingKernels); if an option names no
    /// node of the file; or if the graph is finalized. The graph is
    /// then as it was.
    pub fn import_graph_def(
        &self,
        graph_def: &[u8],
        options: &ImportOptions,
    ) -> Result<Vec<Operation>> {
        if graph_def.len() > MAX_BYTES {
            return Err(Error::invalid(format!(
                "the file has {} bytes, and protobuf allows less than 2 GiB",
                graph_def.len()
            )));
        }
        // Constants are copied into their nodes, and from there into the graph.
        check_room(2 * graph_def.len())?;
        let or_other_format = |error| other_formats::recognise(graph_def).unwrap_or(error);
        let def = GraphDef::decode(graph_def).map_err(|error| {
            or_other_format(Error::invalid(format!(
                "the file is truncated, or is not a binary GraphDef\n{error}"
            )))
        })?;
        let file = File::new(&def, options.roots.as_deref(), |op| rule(op).is_some());
        let file = file.map_err(or_other_format)?;
        let add = |extents| {
            let library = Library::new(&def, graph_def.len(), &options.kernels);
            self.add_file(&file, &library, options, extents)
        };
        let returned = add(Extents::Open).or_else(|error| {
            match file.nodes.iter().any(|node| node.def.op == defaults::OP) {
                true => {
                    add(Extents::Fixed).or_else(|error| add(Extents::OnlyFed).map_err(|_| error))
                }
                false => Err(error),
            }
        })?;
        let operation = |id| self.handle(id).done();
        Ok(returned.into_iter().map(operation).collect())
    }

    /// Adds all of the file or nothing, and gives the nodes that the options return.
    fn add_file(
        &self,
        file: &File<'_>,
        library: &Library<'_>,
        options: &ImportOptions,
        extents: Extents,
    ) -> Result<Vec<NodeId>> {
        let scope = Some(options.scope()).filter(|scope| !scope.is_empty());
        self.atomically(scope, || {
            let prefix = self.name_prefix();
            let name = |node: &FileNode<'_>| format!("{prefix}{}", node.name);
            let names = self.reserve_names(file.nodes.iter().map(name).collect());
            self.with_notes(|imports: &mut Imports| {
                let earlier = imports.continued_by(file, &prefix);
                let (returned, added) = self.extend(|draft| {
                    let mut importer = Importer {
                        mapped: options.mapped(file, earlier, draft)?,
                        shapes: options.shapes(file)?,
                        copies: Copies::after(earlier),
                        defaults: Defaults::new(extents),
                        keeps_devices: !options.clear_devices,
                        ..Importer::new(file, library, draft)
                    };
                    importer.add_all(&names, &prefix)?;
                    library.check_kernels()?;
                    let returned = options.returned().map(|name| importer.element(name));
                    Ok((returned.collect::<Result<Vec<_>>>()?, importer.copies.added))
                })?;
                imports.record(added, file, &prefix);
                Ok(returned)
            })
        })
    }
}

impl<'a> Importer<'a, '_> {
    /// The nodes of a function, to import as a file of their own.
    fn file_of(def: &GraphDef) -> Result<File<'_>> {
        File::new(def, None, |op| rule(op).is_some())
    }

    /// `names` has the whole name of each node, which starts with `prefix`.
    fn add_all(&mut self, names: &[String], prefix: &str) -> Result<()> {
        self.check_ranks()?;
        self.make_dimensions();
        let limit = self.draft.len() + NODE_ALLOWANCE + NODES_PER_NODE * names.len();
        let around = self.draft.place();
        for (node, name) in self.file.nodes.iter().zip(names) {
            if self.keeps_devices {
                let own = device::read(node.def).map_err(|error| in_node(node.def, error))?;
                (self.draft).set_place(if own.is_open() {
                    around
                } else {
                    own.within(around)
                });
            }
            let first = self.draft.len();
            let outputs = match &node.kind {
                Kind::Own(own) => self.add_own(node, own).map(|output| vec![output]),
                Kind::TensorFlow => self.lower(node),
            };
            let outputs = outputs.map_err(|error| in_node(node.def, error))?;
            let added = (first..self.draft.len()).map(NodeId);
            (self.defaults.check(self.draft, added)).map_err(|error| in_node(node.def, error))?;
            check_nodes(self.draft.len(), name).map_err(Error::rule)?;
            if self.draft.len() > limit {
                let message = "the file expands to far more nodes than its size accounts for";
                return Err(in_node(node.def, RuleError::new(message)));
            }
            for id in (first..self.draft.len()).map(NodeId) {
                let op = self.draft.get(id).op.name();
                let scope = name[prefix.len()..].replace(':', "_");
                self.draft.name(id, &format!("{scope}/{op}"));
            }
            for (position, output) in outputs.iter().enumerate() {
                let name = match position {
                    0 => name.clone(),
                    _ => format!("{name}:{position}"),
                };
                self.draft.name_exactly(output.node, name);
            }
            self.outputs.insert(&node.def.name, outputs);
        }
        self.check_mapped()
    }

    fn check_ranks(&self) -> Result<()> {
        let is_open = |node: &&FileNode<'a>| {
            matches!(node.kind, Kind::TensorFlow)
                && sources::has_unknown_rank(node.def, self.file.producer)
                && self.shape_from_options(node.output(0)).is_none()
        };
        let open = self.file.nodes.iter().filter(is_open);
        let tensors: Vec<String> = open.map(|node| node.def.name.clone()).collect();
        match tensors.is_empty() {
            true => Ok(()),
            false => Err(Error::UnknownRank { tensors }),
        }
    }

    fn lower(&mut self, node: &'a FileNode<'a>) -> Built<Vec<Output>> {
        let rule = rule(&node.def.op).expect("the file has only ops with a rule");
        let (inputs, control) = self.inputs(node)?;
        let given = match sources::has_unknown_rank(node.def, self.file.producer) {
            true => self.shape_from_options(node.output(0)),
            false => self.shapes.get(&node.output(0)).copied(),
        };
        let given = given.map(<[Extent]>::to_vec);
        let mut call = Call::new(self, node.def, inputs, control, given);
        let first = rule(&mut call)?;
        let mut outputs = call.finish(first)?;
        for (position, output) in outputs.iter_mut().enumerate() {
            if let Some(shape) = self.shapes.get(&node.output(position)) {
                output.node = self.fed(output.node, shape)?;
                self.is_specialised = true;
            }
        }
        Ok(outputs)
    }

    /// `id` if it has this shape, or else an input to stand in for it.
    fn fed(&mut self, id: NodeId, shape: &[Extent]) -> Built {
        let ty = &self.draft.get(id).ty;
        if ty.shape == shape {
            return Ok(id);
        }
        if !self.is_specialised {
            sources::check_fed(&Vec::from_iter(ty.shape.iter().map(Extent::known)), shape)?;
        }
        let ty = Type::new(ty.elem.clone(), shape.to_vec());
        self.draft.builder().apply(Op::Input(ty), &[])
    }

    /// Checks the options' keys against the outputs that they name.
    fn check_mapped(&self) -> Result<()> {
        for &edge in self.shapes.keys() {
            self.original(edge).map_err(Error::rule)?;
        }
        for (&edge, &replacement) in &self.mapped {
            if edge.output.is_none() || !self.outputs.contains_key(edge.node) {
                continue;
            }
            let original = self.original(edge).map_err(Error::rule)?;
            let [original, replacement] =
                [original.node, replacement].map(|id| self.draft.operand(id));
            if original.ty.elem != replacement.ty.elem {
                return Err(Error::invalid(format!(
                    "the input map replaces `{}`, which holds {}, but {}",
                    edge.node,
                    original.ty.elem,
                    replacement.typed()
                )));
            }
        }
        Ok(())
    }

    /// The node that a name of `return_elements` stands for.
    fn element(&self, name: &str) -> Result<NodeId> {
        let edge = self.file.find(name)?;
        let found = match name.contains(':') {
            true => self.follow(edge),
            false => self.original(edge),
        };
        found.map(|output| output.node).map_err(Error::rule)
    }
}

//! What a caller can ask of an import, and those requests matched to a file.

use std::collections::HashMap;

use eingraph_ir::{Extent, NodeId};

use super::file::File;
use super::pieces::Piece;
use crate::error::Result;
use crate::extent::{IntoShape, shape_of};
use crate::formats::graphdef::proto::Edge;
use crate::graph::{AnyTensor, Draft, Operation};
use crate::kernel::Kernel;

/// Options for [`Graph::import_graph_def`](crate::Graph::import_graph_def).
///
/// Nodes go by their names in the file, without the prefix. `x` and `x:0` are the same tensor.
///
/// ```
/// use eingraph::{DType, ExportOptions, Graph, ImportOptions, Session, feeds};
///
/// let saved = Graph::new();
/// saved.input("x", DType::F64, ())?.sqrt()?.named("y")?;
/// let bytes = saved.as_graph_def(&ExportOptions::default())?;
///
/// let graph = Graph::new();
/// let options = ImportOptions::default().prefix("root").input_map("x", &graph.constant(9.0)?);
/// graph.import_graph_def(&bytes, &options)?;
/// let y = graph.tensor("root/y")?.typed::<f64, ()>()?;
/// assert_eq!(Session::new(&graph).run(&y, feeds![])?, 3.0);
/// # Ok::<(), eingraph::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    prefix: Option<String>,
    mapped: Vec<(String, AnyTensor)>,
    shapes: Vec<(String, Vec<Extent>)>,
    returned: Vec<String>,
    pub(super) roots: Option<Vec<String>>,
    pub(super) clear_devices: bool,
    pub(super) kernels: Vec<Kernel>,
}

impl ImportOptions {
    /// The [name scope](crate::Graph::name_scope) of the new nodes, `import` by default.
    ///
    /// With `""` they keep their names, and only one that is in use gets a suffix.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// Has whatever uses the tensor `name` use `tensor` instead. The replaced node is still added.
    ///
    /// The element types must agree. In a graph that eingraph wrote, `tensor` gives values to the
    /// dimensions of the one that it replaces, and must then have its shape.
    pub fn input_map(mut self, name: &str, tensor: &AnyTensor) -> Self {
        self.mapped.push((name.into(), tensor.clone()));
        self
    }

    /// Has whatever is ordered after the node `name` be ordered after `operation` instead. This is
    /// the key `^name` of TensorFlow's input map.
    pub fn control_map(self, name: &str, operation: &Operation) -> Self {
        let name = format!("^{}", name.strip_prefix('^').unwrap_or(name));
        self.input_map(&name, operation.node())
    }

    /// States the shape that the tensor `name` will be fed with.
    ///
    /// A placeholder of unknown rank needs this, unless it is in the input map. Any other takes the
    /// place of its unknown extents. A TensorFlow op whose result has another shape becomes an input.
    pub fn fed_shape(mut self, name: &str, shape: impl IntoShape) -> Self {
        self.shapes.push((name.into(), shape_of(shape)));
        self
    }

    /// Has the import return these nodes, in this order.
    ///
    /// For a tensor in the input map, `x:0` gives its replacement and `x` the node itself.
    pub fn return_elements(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.returned.extend(names.into_iter().map(Into::into));
        self
    }

    /// Imports only these nodes, what they depend on, and the variables.
    ///
    /// The rest of the file may then hold unsupported ops, such as those of a `Saver`.
    pub fn needed_by(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into);
        self.roots.get_or_insert_default().extend(names);
        self
    }

    /// Ignores the devices in the file, so that every node takes the [place](crate::Graph::on)
    /// around the import.
    pub fn clear_devices(mut self, clear_devices: bool) -> Self {
        self.clear_devices = clear_devices;
        self
    }

    /// Gives the code for the file's calls of the kernel with this [name](Kernel::name). A file holds
    /// only the name. A later kernel takes the place of an earlier one of its name.
    ///
    /// ```
    /// use eingraph::{DType, ExportOptions, Graph, ImportOptions, Kernel, Session, feeds};
    ///
    /// let answer = Kernel::new("answer", |call| Ok(call.output::<i64>(0)?.fill(42)));
    /// let saved = Graph::new();
    /// saved.call_kernel(&answer, &[], &[(DType::I64, vec![])])?[0].named("y")?;
    /// let bytes = saved.as_graph_def(&ExportOptions::default())?;
    ///
    /// let graph = Graph::new();
    /// assert!(graph.import_graph_def(&bytes, &ImportOptions::default()).is_err());
    /// graph.import_graph_def(&bytes, &ImportOptions::default().kernel(answer))?;
    /// let y = graph.tensor("import/y")?.typed::<i64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&y, feeds![])?, 42);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.kernels.push(kernel);
        self
    }

    pub(super) fn scope(&self) -> &str {
        self.prefix.as_deref().unwrap_or("import")
    }

    pub(super) fn returned(&self) -> impl Iterator<Item = &str> {
        self.returned.iter().map(String::as_str)
    }

    pub(super) fn mapped<'a>(
        &'a self,
        file: &'a File<'a>,
        earlier: Option<&Piece>,
        draft: &Draft<'_>,
    ) -> Result<HashMap<Edge<'a>, NodeId>> {
        let pair = |(name, tensor): &'a (String, AnyTensor)| {
            let outside = Edge::parse(name);
            let is_outside = || {
                earlier.is_some_and(|piece| piece.nodes.contains_key(outside.node))
                    || file.takes_from_earlier(outside.node)
            };
            let edge = match file.find(name) {
                Err(_) if is_outside() => outside,
                found => found?,
            };
            Ok((edge, draft.id_of(tensor)?))
        };
        self.mapped.iter().map(pair).collect()
    }

    pub(super) fn shapes<'a>(
        &'a self,
        file: &'a File<'a>,
    ) -> Result<HashMap<Edge<'a>, &'a [Extent]>> {
        let pair = |(name, shape): &'a (String, Vec<Extent>)| Ok((file.find(name)?, &shape[..]));
        self.shapes.iter().map(pair).collect()
    }
}

//! The state of one import, and following the file's edges to the nodes that have been added.

use std::collections::{HashMap, HashSet};

use eingraph_ir::{Extent, NodeId, RuleError};

use super::defaults::{Defaults, Extents};
use super::file::{File, FileNode};
use super::library::{Depth, Library};
use super::output::{Built, Output};
use super::pieces::Copies;
use super::statics::Statics;
use crate::formats::graphdef::proto::Edge;
use crate::graph::Draft;

pub(super) struct Importer<'a, 'd> {
    pub(super) file: &'a File<'a>,
    pub(super) library: &'a Library<'a>,
    /// What is around the file, if that is a function.
    pub(super) depth: Depth,
    pub(super) draft: &'a mut Draft<'d>,
    /// What stands in for an output or a control input.
    pub(super) mapped: HashMap<Edge<'a>, NodeId>,
    /// The shapes that outputs will be fed with.
    pub(super) shapes: HashMap<Edge<'a>, &'a [Extent]>,
    /// Whether one of those shapes has been applied, after which the extents are not all the file's.
    pub(super) is_specialised: bool,
    /// Never in a function, which runs as a whole at the place of its node.
    pub(super) keeps_devices: bool,
    pub(super) copies: Copies<'a>,
    /// Those of each node so far, by its name in the file. One with none still has its own node.
    pub(super) outputs: HashMap<&'a str, Vec<Output>>,
    pub(super) statics: Statics,
    pub(super) defaults: Defaults,
    /// Our nodes whose values the input map changes.
    pub(super) remapped: HashSet<NodeId>,
    /// The resource variable with each container and shared name.
    pub(super) shared: HashMap<[&'a str; 2], NodeId>,
}

impl<'a, 'd> Importer<'a, 'd> {
    pub(super) fn new(
        file: &'a File<'a>,
        library: &'a Library<'a>,
        draft: &'a mut Draft<'d>,
    ) -> Self {
        Self {
            file,
            library,
            depth: Depth::default(),
            draft,
            mapped: HashMap::new(),
            shapes: HashMap::new(),
            is_specialised: false,
            keeps_devices: false,
            copies: Copies::after(None),
            outputs: HashMap::new(),
            statics: Statics::default(),
            defaults: Defaults::new(Extents::Fixed),
            remapped: HashSet::new(),
            shared: HashMap::new(),
        }
    }

    pub(super) fn shape_from_options(&self, output: Edge<'a>) -> Option<&[Extent]> {
        let mapped = || Some(&self.draft.get(*self.mapped.get(&output)?).ty.shape[..]);
        self.shapes.get(&output).copied().or_else(mapped)
    }

    /// The output that a consumer of `edge` gets. For a control input it is the node's first.
    pub(super) fn follow(&self, edge: Edge<'_>) -> Built<Output> {
        match self.mapped.get(&edge) {
            Some(&node) => Ok(Output::outside(node, self.draft)),
            None => self.original(edge),
        }
    }

    pub(super) fn original(&self, edge: Edge<'_>) -> Built<Output> {
        let Edge { node, output } = edge;
        let Some(outputs) = self.outputs.get(node) else {
            let earlier = self.copies.earlier(node).ok_or_else(|| {
                RuleError::new(format!("its input `{node}` is in an earlier piece"))
                    .help("import the pieces of a graph in turn, or give it in the input map")
            })?;
            return Ok(Output::outside(earlier, self.draft));
        };
        let output = output.unwrap_or(0);
        let missing = || RuleError::new(format!("`{node}` has no output {output}"));
        outputs.get(output).copied().ok_or_else(missing)
    }

    /// The operands and the control inputs.
    pub(super) fn inputs(&self, node: &FileNode<'_>) -> Built<(Vec<Output>, Vec<Output>)> {
        let (mut operands, mut control) = (Vec::new(), Vec::new());
        for edge in node.edges() {
            match edge.output {
                Some(_) => operands.push(self.follow(edge)?),
                None => control.push(self.follow(edge)?),
            }
        }
        Ok((operands, control))
    }
}

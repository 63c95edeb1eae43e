//! What a graph remembers of its imports in our format, for a later piece of one.

use std::collections::{BTreeMap, HashMap};

use eingraph_ir::NodeId;

use super::body::{Bodies, Loops};
use super::file::{File, FileNode};
use crate::formats::graphdef::description::Dimensions;

/// The graphs in our format that a graph has imported.
#[derive(Default)]
pub(super) struct Imports(Vec<Piece>);

/// One exported graph, as far as it has been imported.
#[derive(Default)]
pub(super) struct Piece {
    /// The scope that it last went into.
    scope: String,
    /// How many nodes of the exported graph it reaches to.
    pub(super) version: usize,
    /// By their names in the file.
    pub(super) nodes: HashMap<String, NodeId>,
    /// These and the bodies go by the prefix of their copy.
    pub(super) dimensions: BTreeMap<String, Dimensions>,
    pub(super) bodies: BTreeMap<String, (Bodies, Loops)>,
}

impl Imports {
    /// The import that `file` is a later piece of: the last in the same scope, or else the last.
    pub(super) fn continued_by(&self, file: &File<'_>, scope: &str) -> Option<&Piece> {
        Some(&self.0[self.position(file, scope)?])
    }

    fn position(&self, file: &File<'_>, scope: &str) -> Option<usize> {
        let own = file.nodes.iter().filter_map(FileNode::own);
        let start = own.map(|own| own.description.from_version).min();
        let start = start.filter(|&start| start > 0)?;
        let reaching = (0..self.0.len()).filter(|&position| self.0[position].version >= start);
        reaching.max_by_key(|&position| self.0[position].scope == scope)
    }

    pub(super) fn record(&mut self, mut added: Piece, file: &File<'_>, scope: &str) {
        added.scope = scope.into();
        if let Some(position) = self.position(file, scope) {
            let mut nodes = self.0.remove(position).nodes;
            nodes.extend(added.nodes);
            added.nodes = nodes;
        }
        if !added.nodes.is_empty() {
            self.0.push(added);
        }
    }
}

/// Our nodes in the file that is being imported.
pub(super) struct Copies<'a> {
    earlier: Option<&'a Piece>,
    pub(super) added: Piece,
}

impl<'a> Copies<'a> {
    pub(super) fn after(earlier: Option<&'a Piece>) -> Self {
        let added = Piece {
            dimensions: earlier.map_or_else(BTreeMap::new, |piece| piece.dimensions.clone()),
            bodies: earlier.map_or_else(BTreeMap::new, |piece| piece.bodies.clone()),
            ..Piece::default()
        };
        Self { earlier, added }
    }

    pub(super) fn earlier(&self, name: &str) -> Option<NodeId> {
        self.earlier?.nodes.get(name).copied()
    }
}

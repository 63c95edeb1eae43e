//! Rebuilding our own nodes from their descriptions, and remembering them for a later piece.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;

use eingraph_ir::{Builder, Condition, Extent, NodeId, Op, RuleError, Symbol, Type, solve};

use super::Importer;
use super::body::{Bodies, Context};
use super::call::{Built, Output};
use super::defaults;
use super::file::{File, FileNode, Own};
use crate::formats::graphdef::description::Dimensions;
use crate::formats::graphdef::proto::Edge;

/// The graphs in our format that a graph has imported.
#[derive(Default)]
pub(super) struct Imports(Vec<Piece>);

/// One exported graph, as far as it has been imported.
#[derive(Default)]
pub(super) struct Piece {
    /// The scope that it last went into.
    scope: String,
    /// How many nodes of the exported graph it reaches to.
    version: usize,
    /// By their names in the file.
    pub(super) nodes: HashMap<String, NodeId>,
    /// These and the bodies go by the prefix of their copy.
    dimensions: BTreeMap<String, Dimensions>,
    bodies: BTreeMap<String, Bodies>,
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

impl<'a> Importer<'a, '_> {
    /// Gives each dimension of the file an extent: what the options make it, or else a new one.
    pub(super) fn make_dimensions(&mut self) {
        let own = || (self.file.nodes.iter()).filter_map(|node| Some((node, node.own()?)));
        let mut listed = BTreeSet::new();
        let mut all = std::mem::take(&mut self.copies.added.dimensions);
        for (_, own) in own() {
            all.entry(own.prefix.into()).or_default();
            listed.extend(own.description.dimensions.iter().map(|&d| (own.prefix, d)));
        }
        let mut new: BTreeSet<Symbol> = BTreeSet::new();
        for (prefix, dimension) in listed {
            let dimensions = all.entry(prefix.into()).or_default();
            dimensions.entry(dimension.number).or_insert_with(|| {
                let extent = crate::Extent::dimension(dimension.name).0;
                new.extend(extent.as_symbol().cloned());
                extent
            });
        }

        let mut pairs: Vec<(Extent, Extent)> = Vec::new();
        for (node, own) in own() {
            if let Some(given) = self.shape_from_options(node.output(0))
                && let Ok(stated) = own.description.ty(&all[own.prefix])
            {
                pairs.extend(stated.shape.into_iter().zip(given.iter().cloned()));
            }
        }
        let equations: Vec<_> = pairs
            .iter()
            .map(|(stated, given)| (stated, given))
            .collect();
        let solution = solve(&equations, &|symbol| new.contains(symbol));
        for extent in all.values_mut().flat_map(BTreeMap::values_mut) {
            *extent = solution.apply(extent);
        }
        self.copies.added.dimensions = all;
    }

    pub(super) fn add_own(&mut self, node: &'a FileNode<'a>, own: &Own<'a>) -> Built<Output> {
        let description = &own.description;
        let dimensions = &self.copies.added.dimensions[own.prefix];
        let stated = description.ty(dimensions)?;
        let context = Context {
            library: self.library,
            dimensions,
            nesting: 0,
        };
        let bodies = self.copies.added.bodies.entry(own.prefix.into());
        let body = bodies.or_default().of(description, context)?;
        let mut op = description.op(&stated, dimensions, body)?;
        let mut conditions = description.conditions(dimensions)?;
        let (operands, control) = self.inputs(node)?;

        let mut inputs = Vec::new();
        let edges = node.edges().filter(|edge| edge.output.is_some());
        for (edge, operand) in edges.zip(&operands) {
            // A view's rule would accept an operand that is too large.
            let original = self.original(edge).unwrap_or(*operand).node;
            let shape = &self.draft.get(original).ty.shape;
            inputs.push(match *shape == self.draft.get(operand.node).ty.shape {
                true => operand.node,
                false => {
                    let ensure = Op::Ensure(shape.clone());
                    self.draft.builder().apply(ensure, &[operand.node])?
                }
            });
        }
        // The input map may have put a plain value in a variable's place.
        if let (Op::Read, &[x]) = (&op, &inputs[..])
            && !matches!(self.draft.get(x).op, Op::Variable(_))
        {
            op = Op::Ensure(stated.shape.clone());
        }

        // The options may have given it a shape that its default lacks.
        let mut has_default = node.def.op == defaults::OP && matches!(op, Op::Ensure(_));
        if has_default
            && self.shape_from_options(node.output(0)).is_some()
            && inputs.iter().all(|&x| self.draft.get(x).ty != stated)
        {
            (op, has_default) = (Op::Input(stated.clone()), false);
            inputs.clear();
            conditions.clear();
        }

        let is_ordered = op == Op::Assign || operands.iter().chain(&control).any(|x| x.is_ordered);
        let mut control: Vec<NodeId> = control.iter().map(|x| x.node).collect();
        if let Some(position) = description.result_of_loop()? {
            let (conditions, control) = (take(&mut conditions), take(&mut control));
            let edges = [inputs.clone(), control.clone()];
            let add = |op| {
                let id = add_checked(self.draft.builder(), op, &inputs, conditions)?;
                self.draft.wait_for(id, control);
                if description.is_derived {
                    self.draft.mark_derived(id);
                }
                Ok(id)
            };
            let bodies = self.copies.added.bodies.entry(own.prefix.into());
            inputs = vec![bodies.or_default().shared_loop(op, edges, add)?];
            let ty = stated.clone();
            op = Op::Result { position, ty };
        }
        let id = add_described(self.draft.builder(), op, &inputs, &stated, conditions)?;
        self.draft.wait_for(id, control);
        if description.is_derived {
            self.draft.mark_derived(id);
        }
        if has_default {
            self.draft.mark_default(id);
        }
        self.restore_built_in(id, node, own)?;

        let added = &mut self.copies.added;
        added.nodes.insert(node.def.name.clone(), id);
        added.version = added.version.max(description.position.saturating_add(1));
        Ok(Output::value(id, is_ordered))
    }

    /// Marks again what an earlier import built into a node, and refuses an input map that changes it.
    fn restore_built_in(&mut self, id: NodeId, node: &FileNode<'a>, own: &Own<'a>) -> Built<()> {
        for name in &own.description.built_in {
            let name = format!("{}{name}", own.prefix);
            // What is not in the graph cannot be fed.
            let Ok(value) = self.original(Edge::parse(&name)) else {
                continue;
            };
            if self.remapped.contains(&value.node) {
                let message = format!(
                    "the input map changes `{name}`, which an earlier import has built into it"
                );
                return Err(
                    RuleError::new(message).help("map it when importing TensorFlow's own file")
                );
            }
            self.draft.build_in(id, &[value.node]);
        }
        let added = self.draft.get(id);
        let mut operands = node.edges().filter(|edge| edge.output.is_some());
        let is_remapped = |edge| {
            self.original(edge)
                .is_ok_and(|x| self.remapped.contains(&x.node))
        };
        // Of a variable, only the choice of which one to read is built in.
        if !matches!(added.op, Op::Variable(_))
            && (self.mapped.contains_key(&node.output(0)) || operands.any(is_remapped))
        {
            self.remapped.insert(id);
        }
        Ok(())
    }
}

/// Puts a node through its rule, which must give the type that the file states.
pub(super) fn add_described(
    mut builder: Builder<'_>,
    op: Op,
    inputs: &[NodeId],
    stated: &Type,
    conditions: Vec<Condition>,
) -> Built {
    require(&mut builder, conditions)?;
    let id = builder.apply(op, inputs)?;
    match builder.ty(id) {
        found if found == stated => Ok(id),
        found => Err(RuleError::new(format!(
            "the file states that it is {stated}, but it is {found}"
        ))),
    }
}

/// Puts a node that has no value through its rule.
pub(super) fn add_checked(
    mut builder: Builder<'_>,
    op: Op,
    inputs: &[NodeId],
    conditions: Vec<Condition>,
) -> Built {
    require(&mut builder, conditions)?;
    builder.apply(op, inputs)
}

fn require(builder: &mut Builder<'_>, conditions: Vec<Condition>) -> Built<()> {
    for condition in conditions {
        match condition.left.known().and(condition.right.known()) {
            Some(_) => builder.conditions.recheck(condition)?,
            None => builder.conditions.defer(condition),
        }
    }
    Ok(())
}

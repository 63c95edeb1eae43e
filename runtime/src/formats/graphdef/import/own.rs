//! Rebuilding our own nodes from their descriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use eingraph_ir::{Extent, NodeId, Op, RuleError, Symbol, solve};

use super::body::{Reader, add_checked, add_described};
use super::defaults;
use super::file::{FileNode, Own};
use super::importer::Importer;
use super::output::{Built, Output};
use crate::formats::graphdef::proto::Edge;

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
        let (bodies, _) = (self.copies.added.bodies.entry(own.prefix.into())).or_default();
        let mut reader = Reader {
            library: self.library,
            dimensions,
            bodies,
        };
        let mut op = reader.op(description, &stated, self.depth)?;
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
        let control: Vec<NodeId> = control.iter().map(|x| x.node).collect();
        if let Some(position) = description.result_of_loop()? {
            let edges = [operands.iter().map(|x| x.node).collect(), control.clone()];
            let add = |op| {
                let id = add_checked(self.draft.builder(), op, &inputs, take(&mut conditions))?;
                self.draft.wait_for(id, control.iter().copied());
                if description.is_derived {
                    self.draft.mark_derived(id);
                }
                Ok(id)
            };
            let (_, loops) = (self.copies.added.bodies.entry(own.prefix.into())).or_default();
            inputs = vec![loops.shared(op, edges, add)?];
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

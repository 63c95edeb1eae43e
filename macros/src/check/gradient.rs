//! `grad`. The macro checks the types, and the runtime adds the backward pass when it builds.

use eingraph_ir::table::Step;
use eingraph_ir::{Bound, NodeId, Op, check_gradient};

use super::Checker;
use super::locals::Local;
use super::reach::{Gradient, origins};
use super::tree::{Tree, Wants};
use super::value::Want;
use crate::ast::{Expr, ExprKind, Let, Name, Pattern};
use crate::errors::{Result, all};
use crate::print::brief;

/// A `let` that only renames a value.
pub(super) struct Renaming {
    rows: Vec<NodeId>,
    whole: Vec<NodeId>,
}

impl<'a> Checker<'a, '_> {
    /// The gradient for `targets`, or for each of a tuple of them.
    pub(super) fn gradients(
        &mut self,
        loss: &'a Expr,
        targets: &'a Expr,
        expr: &Expr,
    ) -> Result<Vec<Tree>> {
        let targets = match &targets.kind {
            ExprKind::Tuple(targets) if !targets.is_empty() => &targets[..],
            _ => std::slice::from_ref(targets),
        };
        let loss = self.whole(loss, &Want::default());
        let (written, targets) = (
            targets,
            all(targets.iter().map(|target| self.target(target))),
        );
        let (loss, targets) = (loss?, targets?);
        for (name, target) in written.iter().filter_map(Expr::root).zip(&targets) {
            let whole = self
                .locals
                .get(&name.text)
                .map(|local| self.whole_of(local));
            self.links.gradients.push(Gradient {
                loss: (loss.node, loss.label.clone()),
                columns: target.columns.clone(),
                whole: whole.unwrap_or_default(),
                label: target.label.clone(),
                place: target.place,
            });
        }
        let mut inputs = vec![loss.node];
        for leaf in targets.iter().flat_map(Tree::values) {
            self.build(&[&loss, &leaf], expr.place, |builder, x| {
                check_gradient(builder.operand(x[0]), builder.operand(x[1])).map(|()| x[0])
            })?;
            self.mark(leaf.node);
            inputs.push(leaf.node);
        }
        let step = self
            .store
            .add_each(Step::Grad, inputs, self.ty(&loss).clone(), Vec::new());
        let types: Vec<_> = targets.iter().map(|target| self.type_of(target)).collect();
        Ok(self.results(step, types, expr))
    }

    fn target(&mut self, target: &'a Expr) -> Result<Tree> {
        match target.root().filter(|_| self.is_whole(target)) {
            Some(name) if self.locals.has(&name.text) => self.tree(target, &Wants::default()),
            Some(name) => Err(self.unknown_name(name)),
            None => {
                let message = format!(
                    "`grad` is with respect to a value that has a name, and `{}` has none\n\
                     help: name it with `let`, and compute the loss from that name",
                    brief(target)
                );
                self.errors.fail(target.place, message)
            }
        }
    }

    /// Notes that `tree`, the value of the name at `position` in `binding`, is one with what it
    /// renames, if it does no more than that.
    pub(super) fn note_renaming(&mut self, binding: &Let, position: usize, tree: &Tree) {
        let (name, source) = match (&binding.pattern, &binding.value.kind) {
            (Pattern::Name(name), _) => (name, &binding.value),
            (Pattern::Tuple(names, _), ExprKind::Tuple(parts)) => {
                (&names[position], &parts[position])
            }
            _ => return,
        };
        let root = source.root().and_then(|root| self.locals.get(&root.text));
        let Some(root) = root.filter(|_| self.is_whole(source)) else {
            return;
        };
        let renaming = Renaming {
            rows: tree.columns.clone(),
            whole: self.whole_of(root),
        };
        self.renamings.insert(name, renaming);
        for &id in &tree.columns {
            let row = &self.store.rows[id.0];
            let keeps_type = |&x: &NodeId| self.store.ty(x).elem == self.store.ty(id).elem;
            let renames =
                matches!(row.step, Step::Apply(Op::Ensure(_))) && row.inputs.iter().any(keeps_type);
            self.store.rows[id.0].renames = renames;
        }
    }

    /// Notes that a `let mut` is assigned, and so has been a copy from the start.
    pub(super) fn note_copy(&mut self, name: &Name) {
        let renaming = self.renamings.remove(&std::ptr::from_ref(name));
        for row in renaming.into_iter().flat_map(|renaming| renaming.rows) {
            self.store.rows[row.0].renames = false;
        }
    }

    /// The columns of a name, or of the record that it renames a part of.
    fn whole_of(&self, local: &Local<'_>) -> Vec<NodeId> {
        match self.renamings.get(&std::ptr::from_ref(local.name)) {
            Some(renaming) => renaming.whole.clone(),
            None => local
                .value
                .iter()
                .flat_map(|tree| tree.columns.clone())
                .collect(),
        }
    }

    /// Gives a row nodes of its own, or the rows whose nodes it only renames or rearranges.
    fn mark(&mut self, target: NodeId) {
        let mut pending = vec![target];
        while let Some(id) = pending.pop() {
            let row = &mut self.store.rows[id.0];
            let sources = match row.step {
                _ if std::mem::replace(&mut row.is_target, true) => continue,
                Step::Pick(_) | Step::Put(_) => &row.inputs[..],
                Step::Carried if !row.each.is_empty() => &row.inputs[1..],
                _ if row.renames => &row.inputs,
                _ => continue,
            };
            pending.extend(sources);
        }
    }

    /// Whether a gradient in the loop from `head` to `end` reaches a value before the loop through
    /// one that it carries. A body that is built once can't see its earlier steps. If it `is_strict`,
    /// only the rows that a gradient can flow through count.
    pub(super) fn differentiates_steps(&self, head: NodeId, end: NodeId, is_strict: bool) -> bool {
        let rows = &self.store.rows;
        let carried = head.0 + 1..=head.0 + rows[head.0].carried().len();
        let stops = |id: usize| match &rows[id].step {
            Step::Apply(Op::StopGradient) => true,
            Step::Apply(_) | Step::Carried | Step::Result { .. } => {
                (self.store.ty(NodeId(id)).elem)
                    .always(|dtype| !Bound::Field.members().contains(&dtype))
            }
            _ => false,
        };
        // The rows up to the end that `start` is computed from, in this step or in any.
        let sources = |start: Vec<NodeId>, in_any_step: bool| {
            let (mut is_source, mut pending) = (vec![false; end.0], start);
            while let Some(NodeId(id)) = pending.pop() {
                let is_carried = carried.contains(&id);
                if (is_strict && stops(id))
                    || std::mem::replace(&mut is_source[id], true)
                    || id == head.0
                    || (is_carried && !in_any_step)
                {
                    continue;
                }
                pending.extend(&rows[id].inputs);
                pending.extend(is_carried.then(|| rows[end.0].inputs[id - head.0]));
            }
            is_source
        };
        let mut gradients = rows[head.0..end.0]
            .iter()
            .filter(|row| row.step == Step::Grad);
        gradients.any(|gradient| {
            let direct = sources(vec![gradient.inputs[0]], false);
            let earlier = sources(
                carried
                    .clone()
                    .filter(|&id| direct[id])
                    .map(NodeId)
                    .collect(),
                true,
            );
            gradient.inputs[1..]
                .iter()
                .flat_map(|&target| origins(rows, &[target]))
                .any(|target| target.0 < head.0 && earlier[target.0])
        })
    }
}

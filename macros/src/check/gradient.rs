//! `grad`, `jvp`, `vjp`, `jacobian` and `hessian`. The macro checks the types, and the runtime adds
//! the nodes when it builds.

use eingraph_ir::table::{Form, Step};
use eingraph_ir::{Derivation, NodeId, Op, Operand, Type};

use super::Checker;
use super::locals::{Local, Renaming};
use super::reach::origins;
use super::tree::{Tree, Wants, columns};
use super::unit::Gradient;
use super::value::{Value, Want};
use crate::ast::{Expr, ExprKind, Let, Name, Pattern};
use crate::errors::{Result, all};
use crate::print::{brief, counted};

impl<'a> Checker<'a, '_> {
    /// The derivative of the first argument with respect to the second, either of which may be a
    /// record or a tuple. It has the form of the second, but in `jvp` that of the first.
    pub(super) fn derivatives(
        &mut self,
        kind: Derivation,
        arguments: &[&'a Expr],
        expr: &Expr,
    ) -> Result<Vec<Tree>> {
        let values = match kind.takes_loss() {
            true => (self.whole(arguments[0], &Want::default())).map(|loss| vec![loss.into()]),
            false => all(parts(arguments[0])
                .iter()
                .map(|y| self.tree(y, &Wants::default()))),
        };
        let targets = all(parts(arguments[1]).iter().map(|x| self.target(kind, x)));
        let (values, targets) = (values?, targets?);
        let follows_values = self.follows_values(kind, &values, &targets, arguments)?;
        let (ys, xs) = (self.leaves(&values), self.leaves(&targets));

        // A rule's refusal of one side does not depend on which leaf of the other it meets.
        let pairs = ys.iter().map(|y| (y, &xs[0]));
        for (y, x) in pairs.chain(xs[1..].iter().map(|x| (&ys[0], x))) {
            self.build(&[y, x], expr.place, |builder, ids| {
                let [y, x] = [ids[0], ids[1]].map(|id| builder.operand(id));
                kind.infer(y, x).map(|_| ids[0])
            })?;
        }
        let seeds = match kind {
            Derivation::Jvp => {
                let mut tangents = self.seeds("tangent", arguments[2], &targets)?;
                for tree in &mut tangents {
                    for (row, column) in tree.columns.iter_mut().zip(columns(&tree.form)) {
                        *row = self.unless_frozen(*row, &column, expr.place)?;
                    }
                }
                tangents
            }
            Derivation::Vjp => self.seeds("cotangent", arguments[2], &values)?,
            Derivation::Grad | Derivation::Jacobian | Derivation::Hessian => Vec::new(),
        };
        self.note_uses(kind, &ys, arguments, &targets);

        let step = Step::Derive {
            kind,
            values: ys.len(),
            targets: xs.len(),
        };
        let seeds = self.leaves(&seeds);
        let inputs = ys.iter().chain(&xs).chain(&seeds).map(|leaf| leaf.node);
        let ty = self.ty(&ys[0]).clone();
        let step = self.store.add_each(step, inputs.collect(), ty, Vec::new());

        let (like, other) = match follows_values {
            true => (values, &xs[0]),
            false => (targets, &ys[0]),
        };
        let (mut position, mut trees) = (0, Vec::new());
        for tree in like {
            let mut rows = Vec::new();
            for (leaf, column) in tree.values().iter().zip(columns(&tree.form)) {
                let (y, x) = if follows_values {
                    (leaf, other)
                } else {
                    (other, leaf)
                };
                let [y, x] = [y, x].map(|side| Operand {
                    name: "",
                    ty: self.ty(side),
                });
                let shape = kind.shape(y.ty, x.ty);
                rows.push(match kind.infer(y, x) {
                    Ok(ty) => {
                        let result = Step::Result {
                            position,
                            ty: ty.clone(),
                        };
                        position += 1;
                        let each = column.each.clone();
                        let row = self.store.add_each(result, vec![step], ty, each);
                        match follows_values {
                            true => row,
                            false => self.unless_frozen(row, &column, expr.place)?,
                        }
                    }
                    // It holds integers or `bool`.
                    Err(_) => {
                        let ty = Type::new(self.ty(leaf).elem.clone(), shape);
                        let zeros = self.build(&[], expr.place, |b, _| b.fill(false, &ty))?;
                        let zeros = self.store.closed(zeros);
                        self.store.repeated(zeros, &column.each)
                    }
                });
            }
            trees.push(Tree::of(expr, tree.form, rows));
        }
        Ok(trees)
    }

    /// The form that a derivative with these `arguments` will turn out to have.
    pub(super) fn form_of_derivative(&self, kind: Derivation, arguments: &[Expr]) -> Option<Form> {
        let form = |position: usize| arguments.get(position).map(|x| self.form_of(x));
        match kind {
            Derivation::Jvp => form(0),
            Derivation::Grad | Derivation::Vjp => form(1),
            Derivation::Jacobian => form(0).filter(|form| *form != Form::Tensor).or(form(1)),
            Derivation::Hessian => None,
        }
    }

    /// Whether the derivative has the form of what is differentiated, and not that of the targets.
    fn follows_values(
        &mut self,
        kind: Derivation,
        values: &[Tree],
        targets: &[Tree],
        arguments: &[&Expr],
    ) -> Result<bool> {
        let is_tensor = |trees: &[Tree]| matches!(trees, [only] if only.form == Form::Tensor);
        let (y, x) = (brief(arguments[0]), brief(arguments[1]));
        let example = |checker: &Self, trees: &[Tree], position: usize| {
            let leaves = checker.leaves(trees);
            leaves[position.min(leaves.len() - 1)]
                .label
                .replace("[_]", "[0]")
        };
        let message = match kind {
            Derivation::Jvp => return Ok(true),
            Derivation::Grad | Derivation::Vjp => return Ok(false),
            Derivation::Jacobian if is_tensor(values) => return Ok(false),
            _ if is_tensor(targets) => return Ok(kind == Derivation::Jacobian),
            Derivation::Jacobian => format!(
                "`jacobian` needs one side to be a tensor, but neither `{y}` nor `{x}` is\n\
                 help: take one for each tensor of either, as in `jacobian({y}, {})`",
                example(self, targets, 0)
            ),
            Derivation::Hessian => format!(
                "`hessian` is with respect to one tensor, and `{x}` is not one\n\
                 help: a block of it is `jacobian(grad({y}, {}), {})`",
                example(self, targets, 0),
                example(self, targets, 1)
            ),
        };
        self.errors.fail(arguments[1].place, message)
    }

    /// The leaves of `trees`, but for the integers and `bool`s of a record that also holds others.
    fn leaves(&self, trees: &[Tree]) -> Vec<Value> {
        let mut all = Vec::new();
        for tree in trees {
            let mut leaves = tree.values();
            let is_discrete = |leaf: &Value| self.ty(leaf).is_discrete();
            if !leaves.iter().all(is_discrete) {
                leaves.retain(|leaf| !is_discrete(leaf));
            }
            all.extend(leaves);
        }
        all
    }

    /// The tangents or cotangents that `written` gives, one of the type of each of `trees`.
    fn seeds(&mut self, what: &str, written: &'a Expr, trees: &[Tree]) -> Result<Vec<Tree>> {
        let types: Vec<_> = trees.iter().map(|tree| self.type_of(tree)).collect();
        let seeds = self.tuple(written, &types)?;
        if seeds.len() != trees.len() {
            let wanted = counted(trees.len(), what, &format!("{what}s"));
            let message = format!("expected {wanted}, found {}", seeds.len());
            return self.errors.fail(written.place, message);
        }
        let pairs = seeds.into_iter().zip(trees).zip(&types);
        all(pairs.map(|((seed, tree), ty)| {
            self.conform_tree(seed?, ty, &format!("a {what} of `{}` must be", tree.label))
        }))
    }

    /// Notes what the `targets` must lead to, and gives them nodes of their own.
    fn note_uses(&mut self, kind: Derivation, ys: &[Value], arguments: &[&Expr], targets: &[Tree]) {
        let names = parts(arguments[1]).iter().filter_map(Expr::root);
        for (name, target) in names.zip(targets) {
            let local = self.locals.get(&name.text);
            self.links.gradients.push(Gradient {
                kind,
                values: ys.iter().map(|y| y.node).collect(),
                source: brief(arguments[0]).into(),
                columns: target.columns.clone(),
                whole: local.map(|local| self.whole_of(local)).unwrap_or_default(),
                label: target.label.clone(),
                place: target.place,
            });
        }
        (self.leaves(targets).iter()).for_each(|leaf| self.mark(leaf.node));
    }

    fn target(&mut self, kind: Derivation, target: &'a Expr) -> Result<Tree> {
        match target.root().filter(|_| self.is_whole(target)) {
            Some(name) if self.locals.has(&name.text) => self.tree(target, &Wants::default()),
            Some(name) => Err(self.unknown_name(name)),
            None => {
                let message = format!(
                    "`{}` is with respect to a value that has a name, and `{}` has none\n\
                     help: name it with `let`, and compute {} from that name",
                    kind.name(),
                    brief(target),
                    if kind.takes_loss() {
                        "the loss"
                    } else {
                        "the first argument"
                    }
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
                self.store.ty(NodeId(id)).is_discrete()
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
        rows[head.0..end.0].iter().any(|row| {
            let Step::Derive {
                values, targets, ..
            } = row.step
            else {
                return false;
            };
            let direct = sources(row.inputs[..values].to_vec(), false);
            let earlier = sources(
                carried
                    .clone()
                    .filter(|&id| direct[id])
                    .map(NodeId)
                    .collect(),
                true,
            );
            row.inputs[values..][..targets]
                .iter()
                .flat_map(|&target| origins(rows, &[target]))
                .any(|target| target.0 < head.0 && earlier[target.0])
        })
    }
}

/// The parts of a tuple, or else the expression itself.
fn parts(expr: &Expr) -> &[Expr] {
    match &expr.kind {
        ExprKind::Tuple(parts) if !parts.is_empty() => parts,
        _ => std::slice::from_ref(expr),
    }
}

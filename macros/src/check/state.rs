//! State and its order: `var`, `assign` and `after`.
//!
//! Which assign a read sees, and whether two assigns clash, depends on what a run fetches and feeds,
//! so the session decides those.

use eingraph_ir::table::{Effect, Scope, Step, Steps};
use eingraph_ir::{Extent, NodeId, Op};

use super::Checker;
use super::locals::Kind;
use super::stated::Stated;
use super::tree::{Tree, TreeType, Wants};
use super::unit::Assign;
use crate::ast::{Expr, ExprKind, ItemKind, Let, Name, Parameter};
use crate::errors::{Place, Result, all};
use crate::print::brief;

impl<'a> Checker<'a, '_> {
    /// Defines a `var` without an initial value, and returns its position among the locals.
    pub(super) fn unset(&mut self, declared: &'a Parameter) -> usize {
        let name = &declared.name;
        let ty = self
            .input_type(declared)
            .and_then(|ty| self.fixed(name, ty));
        self.variable(name, ty, &[])
    }

    /// The same for one with an initial value, which no `after` around it applies to.
    pub(super) fn initialised(&mut self, name: &'a Name, binding: &'a Let) -> usize {
        let stated = binding.annotation.as_ref().map(|a| Stated {
            fills: true,
            ..self.annotation(a)
        });
        let value = self.after(None, |checker| {
            checker
                .bound_values(binding, Kind::Variable, stated.as_ref())?
                .remove(0)
        });
        let ty = match (&stated, &value) {
            (Some(stated), _) => stated.types[0].clone(),
            (None, Ok(tree)) => Ok(self.type_of(tree)),
            (None, Err(reported)) => Err(*reported),
        };
        let ty = ty.and_then(|ty| self.fixed(name, ty));
        let initial = value
            .ok()
            .filter(|_| ty.is_ok())
            .map_or(Vec::new(), |tree| tree.columns);
        if let Some(cause) = self.needs_a_run(&initial) {
            let message = format!(
                "the initial value of `{name}` depends on {cause}, which only a run has\n\
                 help: give it no initial value, and set or assign it instead"
            );
            self.errors.report(binding.value.place, message);
        }
        self.variable(name, ty, &initial)
    }

    fn variable(&mut self, name: &'a Name, ty: Result<TreeType>, initial: &[NodeId]) -> usize {
        let source = |column: usize, ty| {
            (
                Op::Variable(ty),
                Vec::from_iter(initial.get(column).copied()),
            )
        };
        let tree = ty.map(|ty| {
            self.check_split_variable(name, &ty);
            self.sources(name, &ty, source)
        });
        self.locals.add(name, Kind::Variable, tree)
    }

    /// Refuses a variable's type if it may change from run to run.
    fn fixed(&mut self, name: &Name, whole: TreeType) -> Result<TreeType> {
        let mut columns = whole.named(name).into_iter();
        let place = name.span();
        let Some((dimension, (name, ty))) =
            columns.find_map(|column| Some((self.fed_dimension(&column.1.shape)?, column)))
        else {
            return Ok(whole);
        };
        let message = format!(
            "the variable `{name}` is {ty}, but `{dimension}` may change from run to run\n\
             help: move `{dimension}` from the angle brackets to `dim {dimension};`, \
             and the constructor takes its value"
        );
        self.errors.fail(place, message)
    }

    /// A dimension in `extents` that the feeds give.
    fn fed_dimension(&self, extents: &[Extent]) -> Option<&str> {
        let mut dimensions = self.generics.dimensions.iter();
        let found = dimensions.find(|symbol| extents.iter().any(|e| e.symbols().contains(symbol)));
        found.map(|symbol| &*symbol.name)
    }

    /// What keeps `rows` from being computed outside a run, if anything.
    fn needs_a_run(&self, rows: &[NodeId]) -> Option<String> {
        let last = rows.iter().max()?;
        let mut is_needed = vec![false; last.0 + 1];
        rows.iter().for_each(|row| is_needed[row.0] = true);
        let mut dimension = None;
        for (position, row) in self.store.rows[..=last.0].iter().enumerate().rev() {
            if !is_needed[position] {
                continue;
            }
            let size = match (&row.step, &row.name) {
                (Step::Apply(Op::Variable(_)), _) => continue,
                (Step::Apply(Op::Input(_)), Some(name)) => {
                    let name = name.split('.').next().unwrap_or_default();
                    return Some(format!("the input `{name}`"));
                }
                (Step::Apply(Op::Assign), _) => return Some("an `assign`".to_owned()),
                (Step::Apply(Op::Size { extent, .. }), _) => std::slice::from_ref(extent),
                (Step::Call(call), _) => &call.sizes,
                (
                    Step::Loop {
                        steps: Steps::Count { start, count },
                        ..
                    },
                    _,
                ) => &[start.clone(), count.clone()],
                _ => &[],
            };
            let shape = &self.store.ty(NodeId(position)).shape;
            dimension = dimension.or(self.fed_dimension(size).or(self.fed_dimension(shape)));
            for needed in row.inputs.iter().chain(self.awaited_by(position)) {
                is_needed[needed.0] = true;
            }
        }
        dimension.map(|name| format!("the dimension `{name}`"))
    }

    /// The rows that the row at `position` is ordered after.
    fn awaited_by(&self, position: usize) -> impl Iterator<Item = &NodeId> {
        let scopes = self.store.scopes.iter().rev();
        let around = scopes.filter(move |scope| (scope.start..scope.end).contains(&position));
        around
            .map_while(|scope| match &scope.effect {
                Effect::After(rows) => Some(&rows[..]),
                Effect::AfterNone => None,
                Effect::On(..) => Some(&[]),
            })
            .flatten()
    }

    /// The rows of an `after`'s operands, or `None` if it clears.
    pub(super) fn awaited(
        &mut self,
        operands: &'a Result<Option<Vec<Expr>>>,
    ) -> Option<Vec<NodeId>> {
        let operands = operands.as_ref().ok()?.as_ref()?;
        let trees = operands
            .iter()
            .map(|operand| self.tree(operand, &Wants::default()));
        Some(trees.flatten().flat_map(|tree| tree.columns).collect())
    }

    /// Orders the rows that `check` adds after others, or with `None` after nothing at all.
    pub(super) fn after<T>(
        &mut self,
        after: Option<Vec<NodeId>>,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.in_scope(after.map_or(Effect::AfterNone, Effect::After), check)
    }

    /// Puts the rows that `check` adds in a scope.
    pub(super) fn in_scope<T>(&mut self, effect: Effect, check: impl FnOnce(&mut Self) -> T) -> T {
        let (position, start) = (self.store.scopes.len(), self.store.rows.len());
        self.store.scopes.push(Scope {
            start,
            end: usize::MAX,
            effect,
        });
        let checked = check(self);
        match self.store.rows.len() {
            end if end == start => self.store.scopes.truncate(position),
            end => self.store.scopes[position].end = end,
        }
        checked
    }

    /// `assign(…);`, which only an `if` around it can lead to.
    pub(super) fn lone_assign(&mut self, call: &'a Expr) -> Result<()> {
        self.defining = None;
        if self.flow.construct().is_some() {
            return self.tree(call, &Wants::default()).map(drop);
        }
        let message = "this `assign` would never run, since a run does only what its fetches need\n\
                       help: name it with `pub let` and fetch it, or wait for it with `after`";
        self.errors.fail(call.place, message)
    }

    /// `assign(target, expr)`, where `place` is that of the word `assign`. For a tuple of variables it
    /// gives the first, which waits for the others.
    pub(super) fn assign(
        &mut self,
        target: &'a Expr,
        expr: &'a Expr,
        place: Place,
    ) -> Result<Tree> {
        if !matches!(self.item.kind, ItemKind::Graph) {
            let message = "`assign` belongs in a `graph`\n\
                           help: return the new value, and assign that where the `fn` is called";
            return self.errors.fail(place, message);
        }
        if !self.flow.loops.is_empty() {
            let message = format!(
                "`assign` can't be in a loop\n\
                 help: carry a copy, `let mut new = {};`, and assign that after the loop",
                brief(target)
            );
            return self.errors.fail(place, message);
        }
        let ExprKind::Tuple(targets) = &target.kind else {
            let variable = self.variable_at(target)?;
            let value = self.tree(expr, &Wants::of(&self.type_of(&variable)))?;
            return self.assigned_to(target, variable, value, place);
        };
        let variables = all(targets.iter().map(|target| self.variable_at(target)))?;
        let types = Vec::from_iter(variables.iter().map(|tree| self.type_of(tree)));
        let values = self.tuple(expr, &types);
        let values = all(self.exactly(values, types.len(), expr.place, "this `assign` takes")?)?;
        let mut each = targets.iter().zip(variables).zip(values);
        let Some(((first, variable), value)) = each.next() else {
            return self
                .errors
                .fail(target.place, "expected the name of a `var`");
        };
        let others = each.map(|((own, variable), x)| self.assigned_to(own, variable, x, place));
        let others = all(others)?.into_iter().flat_map(|tree| tree.columns);
        self.after(Some(others.collect()), |checker| {
            checker.assigned_to(first, variable, value, place)
        })
    }

    fn variable_at(&mut self, target: &'a Expr) -> Result<Tree> {
        let Some(name) = target.root().filter(|_| self.is_whole(target)) else {
            let message = format!(
                "expected the name of a `var`, found `{}`\n`assign` replaces all of a variable's value\n\
                 help: scatter into a `let mut` copy, and assign that",
                brief(target)
            );
            return self.errors.fail(target.place, message);
        };
        self.refuse_unless_variable(name)?;
        self.tree(target, &Wants::default())
    }

    fn assigned_to(
        &mut self,
        target: &Expr,
        variable: Tree,
        value: Tree,
        place: Place,
    ) -> Result<Tree> {
        let ty = self.type_of(&variable);
        let value =
            self.conform_tree(value, &ty, &format!("`{}` is declared as", variable.label))?;
        let pairs = variable.columns.iter().zip(value.columns).zip(ty.columns);
        let assigns = pairs.map(|((&variable, value), ty)| {
            self.store
                .add(Step::Apply(Op::Assign), vec![variable, value], ty)
        });
        let tree = Tree {
            columns: assigns.collect(),
            ..variable
        };
        self.links.assigns.push(Assign {
            leaves: tree
                .values()
                .into_iter()
                .map(|leaf| (leaf.node, leaf.label))
                .collect(),
            variable: brief(target).into(),
            statement: self.defining.map(|name| name.text.as_str().into()),
            is_conditional: self.flow.is_guarded(),
            place,
        });
        Ok(tree)
    }

    fn refuse_unless_variable(&mut self, name: &Name) -> Result<()> {
        let Some(local) = self.locals.get(&name.text) else {
            return Err(self.unknown_name(name));
        };
        local.value.as_ref().map_err(|reported| *reported)?;
        let mut locals = self.locals.all.iter();
        let message = match local.kind {
            Kind::Variable => return Ok(()),
            _ if locals
                .any(|other| other.kind == Kind::Variable && other.name.text == name.text) =>
            {
                format!(
                    "`{name}` is no longer the variable, since a `let` has reused its name\n\
                 help: give that `let` another name"
                )
            }
            kind => format!(
                "`{name}` is {}, and only a `var` can be assigned\nhelp: {}",
                kind.noun(),
                match kind {
                    Kind::Mutable => format!("write `{name} = …;`"),
                    _ => "declare it with `var`".to_owned(),
                }
            ),
        };
        self.errors.fail(name.span(), message)
    }
}

//! The extent of each index in a scanned scope.
//!
//! It is the one that its binder states, else that of the axes it subscripts bare, else what a
//! split leaves for it, else the largest that its windows allow, else the one in the `let`'s annotation.

use eingraph_ir::{Conditions, Extent, Operand, RuleError, Type, broadcast, list};

use super::Checker;
use super::index::{BoundBy, Part, REST};
use super::rows::Ruled;
use super::scope::{Access, Scope};
use crate::errors::{Place, Reported, Result};
use crate::print::{commas, listed};

/// A subscript, with the tensor and the axes that it applies to.
struct Use<'a> {
    access: usize,
    part: Part<'a>,
    place: Place,
    label: String,
    ty: Type,
    extents: Vec<Extent>,
}

impl Use<'_> {
    fn operand(&self) -> Operand<'_> {
        Operand {
            name: &self.label,
            ty: &self.ty,
        }
    }
}

impl Scope<'_> {
    /// The extents of a binder, once [`Checker::find_extents`] has run.
    pub fn extents(&self, binder: usize) -> Result<&[Extent]> {
        let found = self.bindings[binder].extents.as_ref();
        let found = found.expect("every binder has its extents or an error by now");
        found.as_deref().map_err(|reported| *reported)
    }

    pub fn known(&self, binder: usize) -> Option<&Extent> {
        self.bindings[binder]
            .extents
            .as_ref()?
            .as_ref()
            .ok()?
            .first()
    }

    fn suggest(&mut self, binder: usize, extents: Vec<Extent>) {
        self.bindings[binder].extents.get_or_insert(Ok(extents));
    }
}

impl<'a> Checker<'a, '_> {
    /// Gives every binder its extents or an error. `annotated` holds the last resorts.
    pub(super) fn find_extents(&mut self, annotated: Vec<(usize, Extent)>) {
        let uses = self.uses();
        let limits = uses.iter().filter_map(|u| {
            let is_guarded = !self.scope.accesses[u.access].guards.is_empty();
            self.limit(&u.part, u.extents.first()?, is_guarded)
        });
        self.scope.limits = limits.collect();
        for binder in 0..self.scope.bindings.len() {
            let direct =
                |u: &&Use<'_>| matches!(u.part, Part::Bare(b) | Part::Rest(b) if b == binder);
            let direct: Vec<_> = uses.iter().filter(direct).collect();
            match self.scope.bindings[binder].name {
                REST => self.rest_extents(binder, &direct),
                _ => self.bare_extent(binder, &direct),
            }
        }
        let splits: Vec<_> = uses
            .iter()
            .filter(|u| matches!(u.part, Part::Split(_)))
            .collect();
        while splits.iter().any(|split| self.solve_split(split)) {}
        self.drop_guarded_limits();
        self.refuse_backwards();
        while splits.iter().any(|split| self.solve_split(split)) || self.solve_window() {}
        for (binder, extent) in annotated {
            self.scope.suggest(binder, vec![extent]);
        }
        while splits.iter().any(|split| self.solve_split(split)) || self.solve_window() {}
        splits.iter().for_each(|split| self.check_split(split));
        self.refuse_undetermined();
        let innocent = self.scope.broken;
        for binder in 0..self.scope.bindings.len() {
            let binding = &self.scope.bindings[binder];
            if binding.extents.is_none() {
                let name = binding.name;
                let message = match (name, binding.by) {
                    (REST, _) => {
                        "`...` occurs in no subscript, so it stands for nothing".to_owned()
                    }
                    (_, by) => format!(
                        "index `{name}` subscripts no tensor, so its extent is unknown\n\
                         help: state it, as in `{name}: 8`{}",
                        if by == BoundBy::Left {
                            ", or take it off the left side"
                        } else {
                            ""
                        }
                    ),
                };
                let reported =
                    innocent.unwrap_or_else(|| self.errors.report(binding.place, message));
                self.scope.bindings[binder].extents = Some(Err(reported));
            }
        }
    }

    /// Gives one error for the indices that occur only in subscripts which don't bound them.
    fn refuse_undetermined(&mut self) {
        let scope = &self.scope;
        let is_computed = |binder: &usize| {
            let mut parts = scope.accesses.iter().flat_map(|access| &access.parts);
            parts.any(|(part, _)| matches!(part, Part::Window(window) if scope.mentions(window.expr, &|own| own == *binder)))
        };
        let unknown =
            (0..scope.bindings.len()).filter(|&binder| scope.bindings[binder].extents.is_none());
        let unknown: Vec<_> = unknown.filter(is_computed).collect();
        let Some(last) = unknown.last().map(|&binder| &scope.bindings[binder]) else {
            return;
        };
        let help = match self.as_position(last.name) {
            Some(read) => format!("to read the tensor `{}`, write `{read}`", last.name),
            None => format!(
                "state an extent where the index is bound, as in `{}: 8`",
                last.name
            ),
        };
        let is_guarded = |access: &Access<'_>| {
            let follows = |part: &Part<'_>| unknown.iter().any(|&binder| part.follows(binder));
            !access.guards.is_empty() && access.parts.iter().any(|(part, _)| follows(part))
        };
        let unless = match scope.accesses.iter().any(is_guarded) {
            true => " and which stays in its axis",
            false => "",
        };
        let message = format!(
            "the subscripts don't determine the extent of {}\n\
             an index takes it from an axis that it subscripts bare, or from a window in which it is the only unknown{unless}\n\
             help: {help}",
            listed(unknown.iter().map(|&binder| scope.bindings[binder].name))
        );
        let failed = scope
            .bindings
            .iter()
            .find_map(|binding| binding.extents.clone()?.err());
        let reported = failed
            .or(scope.broken)
            .unwrap_or_else(|| self.errors.report(last.place, message));
        for binder in unknown {
            self.scope.bindings[binder].extents = Some(Err(reported));
        }
    }

    fn uses(&self) -> Vec<Use<'a>> {
        let mut uses = Vec::new();
        for (position, access) in self.scope.accesses.iter().enumerate() {
            let Ok(tensor) = &access.tensor else { continue };
            let ty = self.ty(tensor);
            let mut extents = ty.shape.iter().cloned();
            for (part, place) in &access.parts {
                let count = part.width(ty.rank(), access.parts.len());
                uses.push(Use {
                    access: position,
                    part: part.clone(),
                    place: *place,
                    label: tensor.label.to_string(),
                    ty: ty.clone(),
                    extents: extents.by_ref().take(count).collect(),
                });
            }
        }
        uses
    }

    /// Checks a requirement of one subscript. What must wait for a run stays with its tensor.
    /// Gives the error, if this reported one.
    fn require_of(
        &mut self,
        at: &Use<'_>,
        rule: impl FnOnce(&mut Conditions) -> Ruled<()>,
    ) -> Option<Reported> {
        self.scope.accesses[at.access].tensor.as_ref().ok()?;
        let outcome = self.require(at.place, rule);
        let access = &mut self.scope.accesses[at.access];
        match outcome {
            Ok(conditions) => access.conditions.extend(conditions),
            Err(reported) => access.tensor = Err(reported),
        }
        access.tensor.as_ref().err().copied()
    }

    fn bare_extent(&mut self, binder: usize, uses: &[&Use<'_>]) {
        let Some(first) = uses.first() else { return };
        self.scope.suggest(binder, first.extents.clone());
        let Some(extent) = self.scope.known(binder).cloned() else {
            return;
        };
        let binding = &self.scope.bindings[binder];
        let (name, is_stated) = (binding.name, binding.is_stated);
        for here in uses {
            if is_stated && !self.scope.accesses[here.access].guards.is_empty() {
                continue;
            }
            let (x, own) = (here.operand(), &here.extents[0]);
            let stencil = [own, &extent].map(|lesser| self.scope.stencil_advice(binder, lesser));
            let stencil = stencil.into_iter().flatten().next();
            let refused = self.require_of(here, |conditions| {
                if is_stated {
                    return conditions.at_most(&extent, own, || {
                        let message = format!("index `{name}` has the stated extent {extent}, but its axis in {x} has only {own}");
                        RuleError::new(message).note(x.typed())
                    });
                }
                conditions.equal(&extent, own, || {
                    let source = first.operand();
                    let message = match source.name == x.name {
                        true => format!("index `{name}` has extent {extent} on one axis of {x} but {own} on another"),
                        false => format!("index `{name}` has extent {extent} in {source} but {own} in {x}"),
                    };
                    let error = RuleError::new(message).between(source, x);
                    match extent.is_one() || own.is_one() {
                        true => error.help("an extent of 1 does not stretch here; subscript that axis with `0`"),
                        false => stencil.into_iter().fold(error, RuleError::help),
                    }
                })
            });
            // Its windows would be out of bounds for the same reason.
            if let Some(reported) = refused {
                self.scope.bindings[binder].extents = Some(Err(reported));
                return;
            }
        }
    }

    /// The axes under `...` broadcast, as they do in NumPy's `einsum`.
    fn rest_extents(&mut self, binder: usize, uses: &[&Use<'_>]) {
        let Some(first) = uses.first() else { return };
        let mut shape = first.extents.clone();
        for here in &uses[1..] {
            self.require_of(here, |conditions| {
                let types = [&shape, &here.extents].map(|s| Type::new(here.ty.elem.clone(), s.clone()));
                let operands = [0, 1].map(|n| Operand { name: REST, ty: &types[n] });
                shape = broadcast(&operands, conditions).map_err(|_| {
                    let (before, x, own) = (list(&types[0].shape), here.operand(), list(&here.extents));
                    let message = format!("`...` stands for [{own}] in {x}, which does not broadcast with the [{before}] before it");
                    RuleError::new(message).between(first.operand(), x)
                })?;
                Ok(())
            });
        }
        self.scope.suggest(binder, shape);
    }

    /// Finds the extent of a split's only unknown index, and tells whether it did.
    fn solve_split(&mut self, split: &Use<'_>) -> bool {
        let scope = &self.scope;
        let binders = split.part.binders().iter().copied();
        let (unknown, others): (Vec<_>, Vec<_>) =
            binders.partition(|&b| scope.bindings[b].extents.is_none());
        let others: Option<Vec<_>> = others.iter().map(|&binder| scope.known(binder)).collect();
        let (&[unknown], Some(others)) = (&unknown[..], others) else {
            return false;
        };
        let extent = &split.extents[0] / &Extent::product(others);
        extent
            .is_valid()
            .then(|| self.scope.suggest(unknown, vec![extent]))
            .is_some()
    }

    fn check_split(&mut self, split: &Use<'_>) {
        let (scope, binders) = (&self.scope, split.part.binders());
        let name = |binder: &usize| scope.bindings[*binder].name;
        let (names, x, axis) = (
            commas(binders.iter().map(name)),
            split.operand(),
            &split.extents[0],
        );
        let extents: Option<Vec<_>> = binders.iter().map(|&b| scope.known(b).cloned()).collect();
        if let Some(extents) = extents {
            let sizes = binders
                .iter()
                .map(name)
                .zip(&extents)
                .map(|(name, e)| format!("{name}: {e}"));
            let (sizes, product) = (commas(sizes), Extent::product(&extents));
            self.require_of(split, |conditions| {
                conditions.equal(&product, axis, || {
                    let message = format!("an axis of extent {axis} in {x} does not split into ({sizes}), which covers {product}");
                    RuleError::new(message).note(x.typed())
                })
            });
            return;
        }
        let mut unknown = binders.to_vec();
        unknown.retain(|&binder| scope.bindings[binder].extents.is_none());
        let failed = binders
            .iter()
            .find_map(|&b| scope.bindings[b].extents.clone()?.err());
        let Some(first) = unknown.first() else { return };
        let message = format!(
            "the split ({names}) of an axis of extent {axis} in {x} does not determine {}\n\
             help: state an extent where the index is bound, as in `{}: 8`",
            listed(unknown.iter().map(name)),
            name(first)
        );
        let reported =
            (failed.or(scope.broken)).unwrap_or_else(|| self.errors.report(split.place, message));
        for binder in unknown {
            self.scope.bindings[binder].extents = Some(Err(reported));
        }
    }
}

impl Part<'_> {
    /// How many axes it takes of a tensor with `rank` axes and `parts` subscripts.
    pub fn width(&self, rank: usize, parts: usize) -> usize {
        match self {
            Self::Rest(_) => rank + 1 - parts,
            _ => 1,
        }
    }
}

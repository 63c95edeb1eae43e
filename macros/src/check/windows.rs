//! The extent of an index that occurs only in windows: the largest that stays in bounds.

use eingraph_ir::{Extent, Function, SymbolKind, atom};

use super::Checker;
use super::index::{Binding, BoundBy, Limit, Part, Window};
use super::scope::Scope;
use crate::ast::{ExprKind, Link, Operator};
use crate::print::brief;

/// An index may take `room / step` steps from 0.
#[derive(Clone)]
struct Reach {
    room: Extent,
    step: Extent,
}

impl Reach {
    fn extent(&self) -> Extent {
        &self.room / &self.step + Extent::ONE
    }

    /// The lesser of the two, if one is that whatever the dimensions are.
    fn least(&self, other: &Self) -> Option<Self> {
        let (own, others) = match self.step == other.step {
            true => (self.room.clone(), other.room.clone()),
            false => (&self.room * &other.step, &other.room * &self.step),
        };
        if own.at_most(&others) == Some(true) {
            return Some(self.clone());
        }
        if others.at_most(&own) == Some(true) {
            return Some(other.clone());
        }
        // A gap in consts alone is left to rustc.
        let gap = self.extent() - other.extent();
        let room = other.extent() + gap.minimum(&Extent::ZERO) - Extent::ONE;
        (room.is_valid() && !gap.mentions(SymbolKind::Dimension)).then_some(Self {
            room,
            step: Extent::ONE,
        })
    }
}

fn is_negative(step: &Extent) -> bool {
    step.at_most(&Extent::ZERO) == Some(true)
}

impl Scope<'_> {
    /// A step by which `window` goes down from position 0 or below.
    fn step_below_zero<'w>(
        &self,
        window: &'w Window<'_>,
        extent: &Extent,
    ) -> Option<&'w (usize, Extent)> {
        let goes_down = |(binder, step): &&(usize, Extent)| {
            let found = &self.bindings[*binder].extents;
            let is_single = found.is_some() && self.known(*binder).is_none_or(Extent::is_one);
            is_negative(step) && !is_single
        };
        let offset = window.offset.known().filter(|_| window.terms.is_empty())?;
        let starts_at_zero = offset < 0 || (offset == 0 && !extent.is_one());
        window
            .steps
            .iter()
            .find(goes_down)
            .filter(|_| starts_at_zero)
    }

    /// How far `binder` may go in `window`, if that has no other unknown.
    fn reach(&self, binder: usize, window: &Window<'_>, extent: &Extent) -> Option<Reach> {
        let (_, step) = window.steps.iter().find(|(own, _)| *own == binder)?;
        let (mut first, mut last) = (window.offset.clone(), window.offset.clone());
        for (other, step) in window.steps.iter().filter(|(other, _)| *other != binder) {
            let end = if is_negative(step) {
                &mut first
            } else {
                &mut last
            };
            *end = &*end + &(step * &(self.known(*other)? - &Extent::ONE));
        }
        let reach = match is_negative(step) {
            true => Reach {
                room: first,
                step: &Extent::ZERO - step,
            },
            false => Reach {
                room: extent - &last - Extent::ONE,
                step: step.clone(),
            },
        };
        (window.terms.is_empty() && reach.extent().is_valid()).then_some(reach)
    }
}

impl<'a> Checker<'a, '_> {
    /// What a subscript of an axis with `extent` asks of its indices. `i / 2` must stay below
    /// `extent` just when `i` stays below twice that.
    pub(super) fn limit(
        &mut self,
        part: &Part<'a>,
        extent: &Extent,
        is_guarded: bool,
    ) -> Option<Limit<'a>> {
        let Part::Window(window) = part else {
            return None;
        };
        let place = window.expr.place;
        if let (ExprKind::Chain(over, links), [_]) = (&window.expr.kind, &window.terms[..])
            && let [
                Link {
                    operator: Operator::Map(Function::Div),
                    operand,
                    ..
                },
            ] = &links[..]
            && self.is_extent(operand)
        {
            let (window, extent) = (
                self.window(over).ok()?,
                extent * &self.extent(operand).ok()?,
            );
            return Some(Limit {
                window,
                extent,
                place,
                is_guarded,
            });
        }
        Some(Limit {
            window: window.clone(),
            extent: extent.clone(),
            place,
            is_guarded,
        })
    }

    /// A guarded window that reaches below 0 is meant to leave its axis, and so may be the others
    /// with its indices. None of these says how far an index goes.
    pub(super) fn drop_guarded_limits(&mut self) {
        let scope = &self.scope;
        let leaves = |Limit {
                          window,
                          extent,
                          is_guarded,
                          ..
                      }: &&Limit<'_>| {
            let starts_below =
                window.terms.is_empty() && window.offset.known().is_some_and(|at| at < 0);
            *is_guarded && (starts_below || scope.step_below_zero(window, extent).is_some())
        };
        let steps = scope
            .limits
            .iter()
            .filter(leaves)
            .flat_map(|limit| &limit.window.steps);
        let free: Vec<usize> = steps.map(|(binder, _)| *binder).collect();
        self.scope.limits.retain(|limit| {
            !limit.is_guarded
                || !limit
                    .window
                    .steps
                    .iter()
                    .any(|(binder, _)| free.contains(binder))
        });
    }

    /// Refuses each window that goes down from position 0 or below, where it could cover one element at most.
    pub(super) fn refuse_backwards(&mut self) {
        for position in 0..self.scope.limits.len() {
            let (
                scope,
                Limit {
                    window,
                    extent,
                    place,
                    ..
                },
            ) = (&self.scope, &self.scope.limits[position]);
            let Some(&(binder, ref step)) = scope.step_below_zero(window, extent) else {
                continue;
            };
            let (name, written) = (scope.bindings[binder].name, brief(window.expr));
            let mut upward = window.steps.iter().filter(|(own, _)| *own != binder);
            let is_solved = |(own, step): &(usize, Extent)| {
                !is_negative(step) && scope.bindings[*own].extents.is_none()
            };
            let higher = match scope.known(binder) {
                _ if window.steps.len() == 1 && (Extent::ZERO - step.clone()).is_one() => {
                    format!("start from the end: `{} - {name}`", extent - &Extent::ONE)
                }
                // In `x[i - k]`, `i` can then take the positions that are left.
                Some(count) if window.steps.len() > 1 && upward.all(is_solved) => {
                    let start = step * &(Extent::ONE - count.clone()) - window.offset.clone();
                    format!("start higher: `{written} + {start}`")
                }
                _ => "add an offset that keeps every position inside the axis".to_owned(),
            };
            let message = format!(
                "`{written}` runs backwards from {}, and subscripts don't count from the end\n\
                 help: {higher}\n\
                 help: or wrap round with `{} % {}`, and state the extent of each index that has no bare subscript",
                window.offset,
                atom(&written),
                atom(&extent.to_string()),
            );
            let reported = self.errors.report(*place, message);
            self.scope.broken = Some(reported);
            self.scope.bindings[binder].extents = Some(Err(reported));
        }
    }

    /// Gives one more index the largest extent that stays in bounds, and tells whether it did.
    pub(super) fn solve_window(&mut self) -> bool {
        let scope = &self.scope;
        let mut unknown =
            (0..scope.bindings.len()).filter(|&binder| scope.bindings[binder].extents.is_none());
        let reaches = |binder| {
            let each = scope.limits.iter().filter_map(|limit| {
                Some((scope.reach(binder, &limit.window, &limit.extent)?, limit))
            });
            Some((binder, each.collect::<Vec<_>>())).filter(|(_, reaches)| !reaches.is_empty())
        };
        let Some((binder, reaches)) = unknown.find_map(reaches) else {
            return false;
        };
        let name = scope.bindings[binder].name;
        let least = reaches[1..].iter().try_fold(reaches[0].0.clone(), |least, (reach, limit)| {
            least.least(reach).ok_or_else(|| {
                let (before, here) = (least.extent(), reach.extent());
                let message = format!(
                    "index `{name}` may have extent {here} in `{}` but {before} before it, and either could be the lesser\n\
                     help: state its extent where it is bound, as in `{name}: {before}`",
                    brief(limit.window.expr)
                );
                self.errors.report(limit.place, message)
            })
        });
        let extent = least.and_then(|least| match least.extent() {
            // An axis of a known extent may well have an empty tail.
            extent
                if Extent::ZERO.at_most(&extent) == Some(false)
                    || (extent == Extent::ZERO
                        && reaches
                            .iter()
                            .all(|(_, limit)| limit.extent.known().is_none())) =>
            {
                let limit = reaches
                    .iter()
                    .find(|(reach, _)| reach.extent() == extent)
                    .map_or(reaches[0].1, |found| found.1);
                let message = format!(
                    "`{}` is out of bounds for an axis of extent {} even when `{name}` is 0",
                    brief(limit.window.expr),
                    limit.extent
                );
                self.errors.fail(limit.place, message)
            }
            extent => Ok(vec![extent]),
        });
        self.scope.bindings[binder].extents = Some(extent);
        true
    }

    /// The index to blame if `window` leaves an axis with `extent`, and what to do about it.
    pub(super) fn advice(&self, window: &Window<'_>, extent: &Extent) -> Option<(usize, String)> {
        let &(binder, _) = window.steps.iter().min_by_key(|(binder, _)| *binder)?;
        let reach = self.scope.reach(binder, window, extent)?;
        let advice = match self.scope.known(binder)?.at_most(&reach.extent()) {
            Some(true) => {
                "an index runs from 0, so shift the subscripts up, or `pad` the tensor".to_owned()
            }
            _ => format!(
                "`pad` the tensor, or {}",
                self.scope.narrowed(binder, reach)
            ),
        };
        Some((binder, advice))
    }
}

impl Scope<'_> {
    /// How to give `binder` an extent that suits `reach` and all its other windows.
    fn narrowed(&self, binder: usize, reach: Reach) -> String {
        let Binding {
            name,
            by,
            is_stated,
            ..
        } = self.bindings[binder];
        // A scatter states an extent only at a bare subscript of its left side.
        let is_bare = |(part, _): &(Part<'_>, _)| matches!(part, Part::Bare(own) if *own == binder);
        let is_fixed = |target: usize| !self.accesses[target].parts.iter().any(is_bare);
        if by == BoundBy::Left && !is_stated && self.target.is_some_and(is_fixed) {
            return format!(
                "write each bare `{name}` as `{name} + 0`, so that the windows give its extent"
            );
        }
        let others = (self.limits.iter())
            .filter_map(|limit| self.reach(binder, &limit.window, &limit.extent));
        let least = others.fold(reach, |least, other| least.least(&other).unwrap_or(least));
        format!(
            "state a smaller extent where the index is bound, as in `{name}: {}`",
            least.extent()
        )
    }

    /// What to do if the bare subscripts of `binder` disagree, and its windows fit the `lesser`.
    pub(super) fn stencil_advice(&self, binder: usize, lesser: &Extent) -> Option<String> {
        let mut reaches = (self.limits.iter())
            .filter_map(|limit| self.reach(binder, &limit.window, &limit.extent));
        let reach = reaches.find(|reach| reach.extent() == *lesser)?;
        Some(self.narrowed(binder, reach))
    }
}

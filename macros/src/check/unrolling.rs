//! Loops whose steps each need nodes of their own, and the uses of their variables as extents.

use eingraph_ir::table::{Step, Steps};
use eingraph_ir::{Extent, NodeId, RuleError, Symbol};

use super::Checker;
use super::flow::OpenLoop;
use crate::ast::{Expr, Head, Loop, Name, Range};
use crate::errors::{Place, Result};
use crate::print::brief;

/// Why a loop is unrolled.
#[derive(Clone, Copy)]
enum Reason<'r> {
    /// With how it comes to an `on`.
    Places(&'r str),
    Picks,
    Gradient,
}

impl Reason<'_> {
    /// What follows "a loop that".
    fn clause(&self) -> &str {
        match self {
            Self::Places(how) => how,
            Self::Picks => "picks from an array",
            Self::Gradient => "takes a gradient through its earlier steps",
        }
    }

    fn help(self) -> Option<&'static str> {
        match self {
            Self::Places(_) => Some("run the whole loop at one place, with the `on` around it"),
            Self::Picks => None,
            Self::Gradient => {
                Some("take it after the loop, or put what the loop carries in `stop_gradient`")
            }
        }
    }
}

impl Checker<'_, '_> {
    /// Unrolls the loop that has just been closed at `end`, if it must be. `place` is how its body
    /// comes to an `on`.
    pub(super) fn unroll_if_needed(
        &mut self,
        repeated: &Loop,
        open: &OpenLoop,
        end: NodeId,
        place: Option<&str>,
    ) -> Result<()> {
        let carried = self.store.rows[open.head.0].carried().len();
        let stops = self.store.rows[end.0].inputs.len() > 1 + carried;
        let reason = match place {
            Some(how) => Reason::Places(how),
            None if open.picks => Reason::Picks,
            None if self.differentiates_steps(open.head, end, !self.is_built(open)) => {
                Reason::Gradient
            }
            None => return Ok(()),
        };
        let range = match (&repeated.head, reason) {
            (Head::For(range), Reason::Picks | Reason::Gradient) => range,
            (Head::For(range), _) if !stops => range,
            (head, _) => {
                let what = match head {
                    Head::For(_) => "has a `break`",
                    Head::While(_) | Head::Loop => "has no range",
                };
                let message = format!(
                    "a loop that {} is unrolled, and this one can't be, as it {what}\nhelp: {}",
                    reason.clause(),
                    reason.help().unwrap_or_default()
                );
                return self.errors.fail(repeated.keyword, message);
            }
        };
        let built = self.built_range(range, open, reason);
        if let (Err(_), Some(help)) = (&built, reason.help()) {
            self.errors.note(&format!("help: or {help}"));
        }
        let head = &mut self.store.rows[open.head.0];
        if let Step::Loop { steps, unrolls, .. } = &mut head.step {
            (*steps, *unrolls) = (built?, true);
            head.inputs.truncate(carried);
        }
        Ok(())
    }

    /// Whether the range of a loop is known when the graph is built, whatever the loops around it do.
    fn is_built(&self, open: &OpenLoop) -> bool {
        let is_fed = |symbol: &&Symbol| self.generics.dimensions.contains(symbol);
        let is_built = |end: &Extent| !end.symbols().iter().any(is_fed);
        matches!(&open.range, Ok(Some(ends)) if ends.iter().all(is_built))
    }

    /// The range in extents that are known when the graph is built. The outer loops whose variables
    /// it uses are unrolled too.
    fn built_range(&mut self, range: &Range, open: &OpenLoop, reason: Reason<'_>) -> Result<Steps> {
        let what = format!("the range of a loop that {}", reason.clause());
        let ends = [&range.start, &range.end];
        let steps = match &self.store.rows[open.head.0].step {
            Step::Loop {
                steps: steps @ Steps::Count { .. },
                ..
            } => steps.clone(),
            _ => {
                if let Some(part) = ends.iter().find_map(|end| self.unknown_when_built(end)) {
                    let message = format!(
                        "{what} must be known when the graph is built, but `{}` is a value of the run\n\
                         help: make it of numbers, consts, `dim`s and the variables of loops",
                        brief(part)
                    );
                    return self.errors.fail(part.place, message);
                }
                let start = self.extent_of_counters(ends[0])?;
                let end = self.extent_of_counters(ends[1])?;
                self.counted(range, start, end)?
            }
        };
        if let Steps::Count { start, count } = &steps {
            let place = range.start.place.to(range.end.place);
            self.require_built(start, &what, place)?;
            self.require_built(count, &what, place)?;
        }
        Ok(steps)
    }

    /// An extent that may use the variables of loops, which are then unrolled.
    pub(super) fn extent_of_counters(&mut self, expr: &Expr) -> Result<Extent> {
        let outer = std::mem::replace(&mut self.flow.takes_counters, true);
        let extent = self.extent(expr);
        self.flow.takes_counters = outer;
        extent
    }

    /// The variable of a loop as an extent, which only a position in an array or a worker may use.
    pub(super) fn counter_extent(&mut self, name: &Name) -> Result<Extent> {
        let (head, flow) = (self.locals.tensor(&name.text), &mut self.flow);
        let own = flow.loops.iter_mut().find(|open| Some(open.head) == head);
        let Some(own) = own.filter(|_| flow.takes_counters) else {
            let message = format!(
                "`{name}` changes from step to step, so it can't be part of an extent\n\
                 help: cover the whole axis, and select with `if j < {name} {{ … }} else {{ … }}`"
            );
            return self.errors.fail(name.span(), message);
        };
        own.picks = true;
        Ok(own.symbol.clone().into())
    }

    /// What `position` is in the first and the last steps of the loops around it, as far as it is
    /// sure to be reached there.
    pub(super) fn at_ends_of_loops(&self, position: &Extent) -> Result<Vec<Extent>> {
        let mut ends = vec![position.clone()];
        for OpenLoop { symbol, range, .. } in &self.flow.loops {
            let Some([first, last]) = range.clone()? else {
                ends.retain(|_| position.known().is_some());
                continue;
            };
            // A position that is not linear may lie anywhere between, but these two do occur.
            let at = |value: &Extent, end: &Extent| {
                end.substitute(&|own| (own == symbol).then(|| value.clone()))
            };
            ends = match first.at_most(&last) {
                Some(false) => Vec::new(),
                _ if !position.symbols().contains(&symbol) => ends,
                _ => ends
                    .iter()
                    .take(8)
                    .flat_map(|end| [at(&first, end), at(&last, end)])
                    .collect(),
            };
        }
        Ok(ends)
    }

    /// Checks a position in `array` at the ends of the loops' ranges. Building checks every step.
    pub(super) fn check_pick(
        &mut self,
        position: &Extent,
        length: &Extent,
        array: &str,
        place: Place,
    ) -> Result<()> {
        self.require_built(position, "a position in an array", place)?;
        if self.flow.is_guarded() && position.known().and(length.known()).is_none() {
            return Ok(());
        }
        self.at_ends_of_loops(position)?.iter().try_for_each(|end| {
            let mistake = || {
                RuleError::new(format!(
                    "position {end} is out of bounds for `{array}`, whose length is {length}"
                ))
            };
            let checked = self.require(place, |conditions| {
                conditions.at_most(&Extent::ZERO, end, mistake)?;
                conditions.at_most(&(end + &Extent::ONE), length, mistake)
            });
            checked.map(drop)
        })
    }
}

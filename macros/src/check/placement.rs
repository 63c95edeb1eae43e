//! `on` blocks: which workers and which device their rows go to.
//!
//! Only nodes of the graph have a place, and those in the body of a loop do not. So each loop around
//! an `on` is unrolled.

use std::sync::Arc;

use eingraph_ir::table::{DEVICES, Effect, Workers};
use eingraph_ir::{Extent, Number, RuleError};

use super::Checker;
use super::flow::Within;
use super::suggest::did_you_mean;
use super::tree::TreeType;
use crate::ast::{Expr, ExprKind, Name, On, Setting, Statement};
use crate::errors::{Result, all};
use crate::print::{brief, counted, listed};

/// The arguments, each with an example of its value if it takes one.
const SETTINGS: &[(&str, Option<&str>)] = &[
    ("worker", Some("1")),
    ("split", Some("0")),
    ("everywhere", None),
    ("anywhere", None),
    ("device", Some(DEVICES[0])),
];

const USAGE: &str = "`on` takes one of `worker = …`, `split = …`, `everywhere` and `anywhere`, or `device = …`, or both";

impl<'a> Checker<'a, '_> {
    /// Notes an `on`. `how` says what each loop around it does to come to it.
    pub(super) fn unroll_for_place(&mut self, how: &str) {
        self.places.met.push(how.into());
    }

    /// Has `check` take each statement of the block.
    pub(super) fn on(&mut self, on: &'a On, check: &mut dyn FnMut(&mut Self, &'a Statement)) {
        // After a mistake the block is checked as if it were anywhere.
        let (workers, device) = self.placement(on).unwrap_or((Workers::Anywhere, None));
        self.unroll_for_place("holds an `on`");
        let outer = self.places.split;
        self.places.split = match workers {
            Workers::Same => outer,
            Workers::Split(axis) => Some(axis),
            _ => None,
        };
        self.flow.within.push(Within::On);
        self.in_scope(Effect::On(workers, device), |checker| {
            for statement in &on.body {
                let Statement::Tail(expr) = statement else {
                    check(checker, statement);
                    continue;
                };
                let message = "an `on` block has no result\n\
                               help: name this with `let`, and use the name after the block";
                checker.errors.report(expr.place, message);
            }
        });
        self.flow.within.pop();
        self.places.split = outer;
    }

    fn placement(&mut self, on: &On) -> Result<(Workers, Option<Arc<str>>)> {
        let settings = on.settings.as_ref().map_err(|reported| *reported)?;
        if settings.is_empty() {
            let message = format!("this `on` names no place\n{USAGE}");
            return self.errors.fail(on.keyword, message);
        }
        let (mut workers, mut device) = (Workers::Same, None);
        all(settings.iter().enumerate().map(|(position, setting)| {
            self.check_setting(setting, &settings[..position])?;
            match (setting.name.text.as_str(), &setting.value) {
                ("device", Some(value)) => device = Some(self.device(value)?),
                ("worker", Some(value)) => workers = Workers::One(self.worker(value)?),
                ("split", Some(value)) => workers = Workers::Split(self.split_axis(value)?),
                ("everywhere", _) => workers = Workers::Everywhere,
                _ => workers = Workers::Anywhere,
            }
            Ok(())
        }))?;
        Ok((workers, device))
    }

    /// Checks all but the value itself.
    fn check_setting(
        &mut self,
        Setting { name, value }: &Setting,
        earlier: &[Setting],
    ) -> Result<()> {
        let find = |name: &Name| SETTINGS.iter().find(|(known, _)| *known == name.text);
        let Some((_, example)) = find(name) else {
            let help = match DEVICES.contains(&name.text.as_str()) {
                true => format!("\nhelp: write `device = {name}`"),
                false => did_you_mean(&name.text, SETTINGS.iter().map(|(known, _)| *known)),
            };
            let message = format!("`on` has no argument `{name}`\n{USAGE}{help}");
            return self.errors.fail(name.span(), message);
        };
        let is_device = |name: &Name| name.text == "device";
        let mut earlier = earlier.iter().map(|setting| &setting.name);
        let rival =
            earlier.find(|other| find(other).is_some() && is_device(other) == is_device(name));
        let message = match (rival, example, value) {
            (Some(other), ..) if other.text == name.text => format!("`{name}` is given twice"),
            (Some(other), ..) => {
                format!("`{other}` and `{name}` both choose the workers\nhelp: keep one of them")
            }
            (_, Some(example), None) => {
                format!("`{name}` needs a value\nhelp: write it as in `{name} = {example}`")
            }
            (_, None, Some(value)) => {
                format!("`{name}` takes no value\nhelp: remove `= {}`", brief(value))
            }
            _ => return Ok(()),
        };
        self.errors.fail(name.span(), message)
    }

    fn device(&mut self, value: &Expr) -> Result<Arc<str>> {
        let name = match &value.kind {
            ExprKind::Name(name) if DEVICES.contains(&name.text.as_str()) => {
                return Ok(name.text.as_str().into());
            }
            ExprKind::Name(Name { text, .. }) | ExprKind::Text(text) => text.as_str(),
            _ => "",
        };
        // A name that is one letter off is more likely another kind of device than a slip.
        let help = match DEVICES
            .iter()
            .find(|known| known.eq_ignore_ascii_case(name))
        {
            Some(meant) => format!("\nhelp: write `device = {meant}`"),
            None => String::new(),
        };
        let message = format!(
            "unknown device `{}`\nthe known devices are: {}{help}",
            brief(value),
            listed(DEVICES)
        );
        self.errors.fail(value.place, message)
    }

    /// Checks a worker at the ends of the loops' ranges. Building checks every step.
    fn worker(&mut self, value: &Expr) -> Result<Extent> {
        if let Some(part) = self.unknown_when_built(value) {
            let message = format!(
                "`{}` can't choose a worker\n\
                 a worker is made of integers, consts, `dim`s and the variables of loops",
                brief(part)
            );
            return self.errors.fail(part.place, message);
        }
        let worker = self.extent_of_counters(value)?;
        self.require_built(&worker, "a worker", value.place)?;
        for end in self.at_ends_of_loops(&worker)? {
            let mistake = || {
                let source = brief(value);
                RuleError::new(match end == worker {
                    true => format!("the worker `{source}` is negative"),
                    false => {
                        format!("the worker `{source}` is negative in the step where it is {end}")
                    }
                })
            };
            self.require(value.place, |conditions| {
                conditions.at_most(&Extent::ZERO, &end, mistake)
            })?;
        }
        Ok(worker)
    }

    fn split_axis(&mut self, value: &Expr) -> Result<usize> {
        if let ExprKind::Number(Number::Int(axis), _) = value.kind
            && let Ok(axis) = usize::try_from(axis)
        {
            return Ok(axis);
        }
        let message = format!(
            "expected the axis to split, found `{}`\n\
             it is an integer literal, and counts from the first axis, which is 0",
            brief(value)
        );
        self.errors.fail(value.place, message)
    }

    /// Reports a `var` in which no tensor has the axis that the `on` around it splits.
    pub(super) fn check_split_variable(&mut self, name: &Name, ty: &TreeType) {
        let rank = ty.columns.iter().map(|column| column.rank()).max();
        let (Some(axis), Some(rank)) = (self.places.split, rank) else {
            return;
        };
        if axis < rank {
            return;
        }
        let has = match ty.tensor() {
            Some(tensor) => format!("it is {tensor}"),
            None => format!("its tensors have at most {}", counted(rank, "axis", "axes")),
        };
        let help = match rank {
            0 => "declare it outside this `on`, or in `on(everywhere) { … }`".to_owned(),
            _ => format!("axes count from 0, so its last is `split = {}`", rank - 1),
        };
        let message = format!("`{name}` has no axis {axis} to split, as {has}\nhelp: {help}");
        self.errors.report(name.span(), message);
    }
}

//! The nodes of rows that compute with numbers without a type.
//!
//! A sweep from the last row finds the versions of each such row that its readers want. Each is then
//! added where its row stands, and so in the loops and scopes that the source has it in.

use eingraph_ir::table::{Effect, Step, Steps};
use eingraph_ir::{Builder, DType, NodeId, Number, Op, RuleError};

use super::facts::{Facts, Kind};
use super::recipes::{Recipe, Recipes, Version, is_named};
use super::rows::{Copies, constant};
use super::{Column, Replay};
use crate::error::Result;

type Rule<'r> = dyn Fn(&mut Builder<'_>, &[NodeId]) -> Result<NodeId, RuleError> + 'r;

impl<'a> Replay<'a> {
    /// Chooses how to compute each untyped row, once the consts and dimensions are known.
    pub(super) fn choose_versions(&mut self) {
        let (rows, recipes) = (&self.table.rows[..], self.recipes());
        let mut wanted: Vec<Vec<Version>> = vec![Vec::new(); rows.len()];
        let mut all = std::collections::HashMap::new();
        let typed = |row: &NodeId| self.typed_versions(row.0);
        let awaited = self
            .table
            .scopes
            .iter()
            .flat_map(|scope| match &scope.effect {
                Effect::After(rows) => &rows[..],
                Effect::AfterNone | Effect::On(..) => &[],
            });
        for row in self.table.outputs.iter().chain(awaited) {
            wanted[row.0].extend(typed(row));
        }
        for (position, row) in rows.iter().enumerate().rev() {
            let (id, numbers) = (NodeId(position), row.numbers());
            for (n, input) in row.inputs.iter().enumerate() {
                if rows[input.0].is_open() && (row.untyped.is_none() || !numbers.contains(&n)) {
                    wanted[input.0].extend(typed(input));
                }
            }
            if row.untyped.is_none() || matches!(row.step, Step::Loop { .. }) {
                continue;
            }
            let (mut pending, own) = (
                std::mem::take(&mut wanted[position]),
                recipes.facts[position],
            );
            if !row.is_open() {
                pending.extend(typed(&id));
            } else if is_named(row)
                && (pending.is_empty() || (own.kind == Kind::Whole && !own.may_fail))
            {
                pending.push(Version::As(own.own_type()));
            }
            let mut chosen: Vec<(Version, Recipe)> = Vec::new();
            while let Some(&version) = pending.last() {
                let is_chosen = |version| chosen.iter().any(|(known, _)| *known == version);
                if is_chosen(version) {
                    pending.pop();
                    continue;
                }
                let (recipe, mut sources) = (recipes.recipe(id, version), Vec::new());
                recipe.sources(&mut sources);
                if let Some(&(_, first)) =
                    sources.iter().find(|&&(x, own)| x == id && !is_chosen(own))
                {
                    pending.push(first);
                    continue;
                }
                sources
                    .into_iter()
                    .for_each(|(x, version)| wanted[x.0].push(version));
                chosen.push((version, recipe));
            }
            all.insert(position, chosen);
        }
        self.versions.recipes = all;
    }

    /// Adds the versions of an untyped row, and returns the one that typed rows read, if any does.
    pub(super) fn untyped_row(&mut self, position: usize, copies: &Copies<'_>) -> Result<Column> {
        let (id, chosen) = (NodeId(position), self.versions.recipes[&position].clone());
        let typed = Version::As(self.dtype_of(position, 0));
        let own = [DType::I64, DType::F64, DType::C64].map(Version::As);
        let is_chosen = |version: &Version| chosen.iter().any(|(known, _)| known == version);
        // A feed of one version would not reach the readers of another, so then none has the name.
        let stands_alone = |(version, recipe): &&(Version, Recipe)| {
            let mut sources = Vec::new();
            recipe.sources(&mut sources);
            *version != Version::Estimate && sources.iter().all(|&(x, _)| x != id)
        };
        let is_one =
            chosen.iter().filter(stands_alone).count() <= 1 || self.table.outputs.contains(&id);
        let named = [typed]
            .into_iter()
            .chain(own)
            .find(is_chosen)
            .filter(|_| is_one || !copies.row.is_open());
        for (version, recipe) in &chosen {
            let column = match Some(*version) == named {
                true => self.follow(recipe, copies)?,
                false => self.follow(recipe, &copies.unnamed())?,
            };
            self.versions.built.insert((id, *version), column);
        }
        let mut column = Vec::new();
        for (copy, version) in (0..copies.count).zip(self.typed_versions(position).iter().cycle()) {
            column.extend(
                self.versions
                    .built
                    .get(&(id, *version))
                    .map(|all| all[copy % all.len()]),
            );
        }
        Ok(column)
    }

    /// What typed rows read a row as: one version, or one for each leaf of a record parameter.
    fn typed_versions(&self, position: usize) -> Vec<Version> {
        let last = self.table.rows[position].each.last();
        let record = last.and_then(|last| self.records().get(last.as_symbol()?));
        let leaves = record.map_or(1, |record| record.keys.len());
        let typed = |copy| Version::As(self.dtype_of(position, copy));
        (0..leaves).map(typed).collect()
    }

    fn follow(&self, recipe: &Recipe, copies: &Copies<'_>) -> Result<Column> {
        let all = |parts: &[Recipe]| -> Result<Vec<Column>> {
            let unnamed = copies.unnamed();
            parts
                .iter()
                .map(|part| self.follow(part, &unnamed))
                .collect()
        };
        match recipe {
            Recipe::Of(row, version) => {
                let built = self.versions.built.get(&(*row, *version));
                Ok(built.unwrap_or_else(|| &self.nodes[row.0]).clone())
            }
            Recipe::Own(dtype, parts) => self.own_step(copies, *dtype, all(parts)?),
            Recipe::Map(function, parts) => {
                self.each(copies, function.name(), &all(parts)?, &|b, x| {
                    b.map(*function, x)
                })
            }
            Recipe::Cast(to, part) => {
                let part = all(std::slice::from_ref(part))?;
                self.each(copies, "cast", &part, &|b, x| b.cast(x[0], (*to).into()))
            }
            Recipe::Broadcast(parts) => self.each(copies, "view", &all(&parts[..])?, &|b, x| {
                b.broadcast_to(x[0], &b.ty(x[1]).shape.clone())
            }),
            Recipe::F64(number) => self.each(copies, "constant", &[], &|b, _| {
                b.scalar(Number::Float(*number), DType::F64.into())
            }),
        }
    }

    fn own_step(&self, copies: &Copies<'_>, dtype: DType, numbers: Vec<Column>) -> Result<Column> {
        let mut op = match &copies.row.step {
            Step::Apply(op) => op.clone(),
            Step::Const { slot } => {
                let value = self.definition.values[*slot];
                return self.each(copies, "constant", &[], &|b, _| {
                    constant(b, value, dtype.into())
                });
            }
            _ => unreachable!("no other row has recipes"),
        };
        if let Op::Literal { elem, .. } | Op::Size { elem, .. } | Op::Iota { elem, .. } = &mut op {
            *elem = dtype.into();
        }
        self.apply(copies, &op, &numbers)
    }

    /// Runs `rule` for each copy of its `operands`.
    fn each(
        &self,
        copies: &Copies<'_>,
        op: &str,
        operands: &[Column],
        rule: &Rule<'_>,
    ) -> Result<Column> {
        let node = |copy: usize| {
            let operands: Vec<_> = operands.iter().map(|x| x[copy % x.len()]).collect();
            self.build(copies.name(copy, op), |builder| rule(builder, &operands))
        };
        (0..copies.count).map(node).collect()
    }

    fn dtype_of(&self, position: usize, copy: usize) -> DType {
        let untyped = self.table.rows[position].untyped.as_ref();
        untyped.map_or(DType::Bool, |own| self.dtype_of_copy(&own.elem, copy))
    }

    fn recipes(&self) -> Recipes<'a> {
        let (rows, mut facts) = (&self.table.rows[..], Vec::<Facts>::new());
        for row in rows {
            let own = match &row.step {
                _ if row.untyped.is_none() => Facts::default(),
                Step::Apply(Op::Literal { numbers, .. }) => {
                    Facts::join(numbers.iter().copied().map(Facts::of_number))
                }
                Step::Apply(Op::Size { extent, .. }) => Facts::of_extent(&self.extent(extent)),
                Step::Apply(Op::Iota { extent, .. }) => Facts::of_range(&self.extent(extent)),
                Step::Loop {
                    steps: Steps::Count { start, count },
                    ..
                } => {
                    let [start, end] = [start, &(start + count)].map(|bound| self.extent(bound));
                    Facts::join([Facts::of_extent(&start), Facts::of_range(&end)])
                }
                Step::Loop { .. } => {
                    let ends = row.inputs[row.carried().len()..].iter();
                    Facts::of_counter(ends.map(|x| rows[x.0].is_open().then(|| facts[x.0])))
                }
                Step::Const { slot } => Facts::of_const(self.definition.values[*slot]),
                _ => {
                    let operands = row.inputs[row.numbers()].iter().map(|x| facts[x.0]);
                    Facts::of_row(row, &operands.collect::<Vec<_>>())
                }
            };
            facts.push(own);
        }
        let dtypes = (0..rows.len()).map(|row| self.dtype_of(row, 0)).collect();
        Recipes {
            rows,
            facts,
            dtypes,
        }
    }
}

//! The rows of one side of an `if`, and what they would cost to run when it is not taken.
//!
//! A side is checked in several passes, so its rows lie in several runs. Once both sides are known,
//! they either stay ordinary rows under a select, or a [`Step::Branch`] claims them.

use eingraph_ir::table::{Branch, Row, Step};
use eingraph_ir::{Extent, Function, NodeId, Op};

use super::Checker;
use super::rows::Store;
use super::scope::{Deferred, Work};
use super::value::Value;
use crate::errors::Result;

/// Computing this many elements takes less time than entering a branch.
const SMALL: i64 = 256;

impl Store {
    pub fn is_small(&self, row: NodeId) -> bool {
        let extents = self.ty(row).shape.iter().chain(&self.rows[row.0].each);
        Extent::product(extents)
            .known()
            .is_some_and(|size| size <= SMALL)
    }

    fn work(&self, id: NodeId) -> Work {
        let Row {
            step,
            inputs,
            conditions,
            ..
        } = &self.rows[id.0];
        let on_integers = !self.ty(id).elem.always(|dtype| !dtype.is_integer());
        let may_fail = match step {
            Step::Apply(Op::Map(function)) => {
                on_integers && (function.divides() || *function == Function::Pow)
            }
            _ => matches!(step, Step::Apply(Op::Gather(_))),
        };
        let least = match may_fail || !conditions.is_empty() {
            true => Work::Fallible,
            false => Work::Light,
        };
        let unless = |is_small: bool, work| if is_small { least } else { work };
        match step {
            Step::Apply(Op::Assign) => Work::Assigns,
            // Only a branch whose test is known when it is built guards a position in an array.
            Step::Pick(at) | Step::Put(at) => {
                let length = &self.rows[inputs[0].0].each[0];
                let is_inside = at.known().zip(length.known()).is_some();
                unless(is_inside, Work::Heavy)
            }
            Step::Apply(Op::View { .. } | Op::Ensure(_) | Op::Reshape(_) | Op::StopGradient)
            | Step::Const { .. }
            | Step::Leaf(_)
            | Step::Stack => least,
            Step::Apply(Op::Map(_) | Op::Cast(_) | Op::Gather(_) | Op::Iota { .. })
            | Step::Random { .. } => unless(self.is_small(id), Work::Elementwise),
            Step::Apply(Op::Scatter { .. }) => Work::Heavy,
            Step::Apply(_) | Step::Fold(_) => {
                let mut tensors = inputs.iter().chain([&id]);
                unless(tensors.all(|&x| self.is_small(x)), Work::Heavy)
            }
            _ => Work::Heavy,
        }
    }
}

impl Checker<'_, '_> {
    /// Runs `check`, whose rows are part of `side`.
    pub(super) fn deferring<T>(
        &mut self,
        side: &mut Deferred,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (start, places) = (self.store.rows.len(), self.places.count());
        self.flow.sides += 1;
        let checked = check(self);
        self.flow.sides -= 1;
        let end = self.store.rows.len();
        let work = (start..end).map(|row| self.store.work(NodeId(row))).max();
        side.absorb(Deferred {
            runs: Vec::from_iter((start < end).then_some((start, end))),
            work: work.unwrap_or_default(),
            place: self.places.since(places),
        });
        checked
    }

    /// Broadcasts the values of two sides to the shape that a select of them would have, each as
    /// part of its side. Their axes are in line already.
    pub(super) fn alike(
        &mut self,
        test: &Value,
        values: [&Value; 2],
        sides: [&mut Deferred; 2],
    ) -> Result<[NodeId; 2]> {
        if self.ty(values[0]) == self.ty(values[1]) {
            return Ok(values.map(|value| value.node));
        }
        let (start, operands) = (self.store.rows.len(), [test, values[0], values[1]]);
        let select = self.build(&operands, values[0].place, |builder, x| {
            builder.map(Function::Select, x)
        })?;
        let shape = self.store.ty(select).shape.clone();
        self.store.take_back(start);
        self.numbers.undecided.remove(&select);
        let mut rows = [select; 2];
        for ((row, value), side) in rows.iter_mut().zip(values).zip(sides) {
            *row = self.deferring(side, |checker| {
                checker.build(&[value], value.place, |b, x| b.broadcast_to(x[0], &shape))
            })?;
        }
        Ok(rows)
    }

    /// Adds a branch between `sides`, and a row for each of the `pairs`, whose two have one type.
    pub(super) fn branch(
        &mut self,
        test: NodeId,
        sides: [&Deferred; 2],
        pairs: &[[NodeId; 2]],
        may_select: bool,
    ) -> Vec<NodeId> {
        let mut inputs = vec![test];
        inputs.extend((0..2).flat_map(|side| pairs.iter().map(move |pair| pair[side])));
        let assigning = sides.iter().filter(|side| side.work == Work::Assigns);
        let is_assign = |row: &NodeId| self.store.rows[row.0].step == Step::Apply(Op::Assign);
        inputs.extend(assigning.flat_map(|side| side.rows()).filter(is_assign));
        let step = Step::Branch(Branch {
            sides: sides.map(|side| side.runs.clone()),
            results: pairs.len(),
            may_select,
        });
        let truth = self.store.ty(test).clone();
        let branch = self.store.add_each(step, inputs, truth, Vec::new());
        let result = |(position, &[then, otherwise]): (usize, &[NodeId; 2])| {
            let ty = self.store.ty(then).clone();
            let each = self.store.rows[then.0].each.clone();
            let step = Step::Result {
                position,
                ty: ty.clone(),
            };
            let row = self.store.add_each(step, vec![branch], ty, each);
            self.inherit(then, row);
            self.inherit(otherwise, row);
            row
        };
        pairs.iter().enumerate().map(result).collect()
    }
}

//! How an untyped row is computed for a reader that wants it in a given element type.
//!
//! Arithmetic is done in `i64` where an integer is needed, and otherwise in `f64`, which is exact for
//! most whole numbers and does not wrap; larger ones take both. The result is converted once. A
//! row that only picks or moves numbers is computed in the reader's type, which comes to the same.

use std::collections::HashMap;

use eingraph_ir::table::{Row, Step};
use eingraph_ir::{DType, Function, NodeId, Op};

use super::Column;
use super::facts::{Facts, Kind};

/// Where an estimate is below this, the whole number is an `i64`.
const WITHIN_I64: f64 = (1_u64 << 62) as f64;

/// One of the tensors that an untyped row can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Version {
    As(DType),
    /// A whole number, computed in `f64` throughout.
    Estimate,
    /// The parts of a fraction, as `f64`s that broadcast to its shape.
    Numerator,
    Denominator,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Recipe {
    Of(NodeId, Version),
    /// The row's own step on other operands. One without operands gives this type.
    Own(DType, Vec<Recipe>),
    Map(Function, Vec<Recipe>),
    Cast(DType, Box<Recipe>),
    /// The first, broadcast to the shape of the second.
    Broadcast(Box<[Recipe; 2]>),
    F64(f64),
}

impl Recipe {
    /// Adds the versions of rows that it reads.
    pub(super) fn sources(&self, all: &mut Vec<(NodeId, Version)>) {
        let parts = match self {
            Self::Of(row, version) => return all.push((*row, *version)),
            Self::Own(_, parts) | Self::Map(_, parts) => &parts[..],
            Self::Cast(_, part) => std::slice::from_ref(&**part),
            Self::Broadcast(parts) => &parts[..],
            Self::F64(_) => &[],
        };
        parts.iter().for_each(|part| part.sources(all));
    }

    fn cast(self, to: DType) -> Self {
        Self::Cast(to, self.into())
    }

    /// Whether the estimate of a whole number shows it to be an `i64`.
    fn within_i64(self) -> Self {
        let size = Self::Map(Function::Abs, vec![self]);
        Self::Map(Function::Lt, vec![size, Self::F64(WITHIN_I64)])
    }

    fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::F64(1.0), only) | (only, Self::F64(1.0)) => only,
            (a, b) => Self::Map(Function::Mul, vec![a, b]),
        }
    }
}

/// The rows of a table, with the facts and the element type of each that is untyped.
pub(super) struct Recipes<'a> {
    pub(super) rows: &'a [Row],
    pub(super) facts: Vec<Facts>,
    pub(super) dtypes: Vec<DType>,
}

impl Recipes<'_> {
    pub(super) fn recipe(&self, id: NodeId, version: Version) -> Recipe {
        let (row, facts) = (&self.rows[id.0], self.facts[id.0]);
        let dtype = match version {
            Version::As(dtype) => dtype,
            Version::Estimate => return self.own(id, DType::F64),
            Version::Numerator | Version::Denominator => return self.part(id, version),
        };
        if row.converts() {
            return self.conversion(id);
        }
        let working = self.working_type(id, dtype);
        let of = |version| Recipe::Of(id, version);
        if working != dtype {
            return of(Version::As(working)).cast(dtype);
        }
        // Only integers get a large number exactly, and only floats get one past their range.
        if dtype == DType::F64
            && facts.kind == Kind::Whole
            && !(facts.is_small() || facts.may_lose)
            && (is_named(row) || !only_moves(row))
            && self.working_type(id, DType::I64) == DType::I64
        {
            let fits = of(Version::Estimate).within_i64();
            let exact = of(Version::As(DType::I64)).cast(dtype);
            return Recipe::Map(Function::Select, vec![fits, exact, of(Version::Estimate)]);
        }
        // A remainder jumps, so its operands must not be rounded first.
        if dtype == DType::F64 && facts.splits && takes_remainder(row) {
            return Recipe::Map(Function::Div, self.parts(id).into());
        }
        self.own(id, dtype)
    }

    /// A cast, a comparison or an `argmax`.
    fn conversion(&self, id: NodeId) -> Recipe {
        let operands = Facts::join(self.operands(id).map(|x| self.facts[x.0]));
        let exact = self.own(id, self.converted_from(id));
        if self.rows[id.0].function().is_none() || operands.kind != Kind::Whole || operands.fits() {
            return exact;
        }
        let fit = self
            .operands(id)
            .map(|x| self.read(x, DType::F64).within_i64());
        let choice = [
            Recipe::Map(Function::And, fit.collect()),
            exact,
            self.own(id, DType::F64),
        ];
        Recipe::Map(Function::Select, choice.into())
    }

    /// The type that a row is computed in, for a reader that wants `wanted`.
    fn working_type(&self, id: NodeId, wanted: DType) -> DType {
        let (row, facts) = (&self.rows[id.0], self.facts[id.0]);
        let operands = Facts::join(self.operands(id).map(|x| self.facts[x.0]));
        let is_exact_in_f64 = |x: NodeId| self.facts[x.0].is_small();
        // Beside floats a zero divisor is no error, so `f64` divides there unless that would round.
        let in_integers = |operands: &[NodeId]| {
            wanted.is_integer() || !facts.may_fail || !operands.iter().copied().all(is_exact_in_f64)
        };
        let needs_integers = row.function().is_some_and(|function| {
            !function.takes().contains(&DType::F64)
                || (function.divides()
                    && operands.kind == Kind::Whole
                    && facts.kind == Kind::Whole
                    && in_integers(&row.inputs))
        });
        match () {
            () if self.floored_quotient(id).is_some_and(in_integers) => DType::I64,
            () if row.rounds() && operands.kind != Kind::Whole => operands.own_type(),
            () if needs_integers => DType::I64,
            // Every reader of a `let` goes by its node, so that a feed or a gradient reaches them all.
            () if only_moves(row) && !is_named(row) => wanted,
            // A literal that does not fit is refused, where a cast would wrap it.
            () if wanted == DType::I32 && row.inputs.is_empty() && facts.may_pass_i32() => wanted,
            () if wanted.is_integer() => DType::I64,
            () if facts.kind == Kind::Whole
                && facts.is_small()
                && !facts.may_fail
                && is_named(row) =>
            {
                DType::I64
            }
            () if facts.kind == Kind::Complex => DType::C64,
            () if wanted.is_complex() && facts.may_be_complex && !row.is_target => DType::C64,
            () => DType::F64,
        }
    }

    /// The type in which a cast, a comparison or an `argmax` reads its operands.
    fn converted_from(&self, id: NodeId) -> DType {
        let (row, to) = (&self.rows[id.0], self.dtypes[id.0]);
        let operands = Facts::join(self.operands(id).map(|x| self.facts[x.0]));
        let is_rounded =
            operands.kind == Kind::Fraction && self.dtypes[row.inputs[0].0].is_integer();
        match row.step {
            Step::Apply(Op::Cast(_)) if to.is_integer() && is_rounded => DType::I64,
            Step::Apply(Op::Cast(_)) if !to.is_integer() && to != DType::Bool => to,
            _ => operands.own_type(),
        }
    }

    /// The row's step, computed in `dtype`.
    fn own(&self, id: NodeId, dtype: DType) -> Recipe {
        let row = &self.rows[id.0];
        let whole = |x| self.read(x, DType::I64);
        if row.function() == Some(Function::FloorDivide)
            && self.operands(id).any(|x| self.facts[x.0].splits)
        {
            let [[a, b], [c, d]] = [0, 1].map(|side| self.parts(row.inputs[side]));
            return Recipe::Map(Function::FloorDivide, vec![a.times(d), b.times(c)]);
        }
        if let Some(parts) = self.floored_quotient(id).filter(|_| dtype == DType::I64) {
            return Recipe::Map(
                Function::FloorDivide,
                parts.iter().copied().map(whole).collect(),
            );
        }
        let operand = |x: NodeId| match self.facts[x.0] {
            // One division, so that a fraction which is a whole number does not come out below it.
            Facts { splits: true, .. } if row.rounds() => {
                Recipe::Map(Function::Div, self.parts(x).into())
            }
            Facts {
                kind: Kind::Complex,
                ..
            } if !dtype.is_complex() => self.read(x, DType::C64),
            _ if row.function() == Some(Function::Complex) => self.read(x, DType::F64),
            _ => self.read(x, dtype),
        };
        let operands = self.operands(id).map(operand).collect();
        let has_sign = self
            .operands(id)
            .any(|x| self.facts[x.0].may_be_negative || !self.facts[x.0].fits());
        match row.function() {
            Some(Function::Rem) if has_sign => Recipe::Map(Function::Remainder, operands),
            _ => Recipe::Own(dtype, operands),
        }
    }

    /// The dividend and the divisor, if the row is `floor` of a quotient of two `i64`s.
    fn floored_quotient(&self, id: NodeId) -> Option<&[NodeId]> {
        let row = Some(&self.rows[id.0]).filter(|row| row.function() == Some(Function::Floor))?;
        let quotient = &self.rows[row.inputs[0].0];
        let is_i64 = |x: &NodeId| self.facts[x.0].kind == Kind::Whole && self.facts[x.0].fits();
        (quotient.function() == Some(Function::Div) && quotient.inputs.iter().all(is_i64))
            .then_some(&quotient.inputs)
    }

    /// The numerator or the denominator of a fraction that splits.
    fn part(&self, id: NodeId, version: Version) -> Recipe {
        use Function::{
            Abs, Add, Div, Ge, Le, Maximum, Minimum, Mul, Neg, Pow, Rem, Remainder, Select, Sub,
        };
        let (row, side) = (
            &self.rows[id.0],
            usize::from(version == Version::Denominator),
        );
        let (map, operands) = (Recipe::Map, Vec::from_iter(self.operands(id)));
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let ([a, b], [c, d]) = (self.parts(first), self.parts(last));
        let value = |x| self.read(x, DType::F64);
        let parts = match row.function() {
            Some(Neg) => [map(Neg, vec![a]), b],
            Some(Abs) => [a, b].map(|part| map(Abs, vec![part])),
            Some(Mul) => [a.times(c), b.times(d)],
            Some(Div) => [a.times(d), b.times(c)],
            Some(Pow) => [a, b].map(|part| map(Pow, vec![part, value(last)])),
            Some(function @ (Add | Sub | Rem | Remainder)) => {
                let function = if function == Rem { Remainder } else { function };
                [
                    map(function, vec![a.times(d.clone()), c.times(b.clone())]),
                    b.times(d),
                ]
            }
            Some(function @ (Maximum | Minimum)) => {
                let test = map(
                    if function == Maximum { Ge } else { Le },
                    vec![value(first), value(last)],
                );
                [[a, c], [b, d]].map(|[own, other]| map(Select, vec![test.clone(), own, other]))
            }
            // The row moves each part as it would the fraction.
            _ => {
                let moved =
                    |&x: &NodeId| Recipe::Broadcast([self.parts(x)[side].clone(), value(x)].into());
                return Recipe::Own(DType::F64, operands.iter().map(moved).collect());
            }
        };
        parts[side].clone()
    }

    fn parts(&self, x: NodeId) -> [Recipe; 2] {
        match self.facts[x.0].splits {
            true => [Version::Numerator, Version::Denominator].map(|part| Recipe::Of(x, part)),
            false => [self.read(x, DType::F64), Recipe::F64(1.0)],
        }
    }

    fn read(&self, x: NodeId, dtype: DType) -> Recipe {
        match self.rows[x.0].step {
            // The loop itself makes its variable.
            Step::Loop { .. } => Recipe::Of(x, Version::As(DType::I64)).cast(dtype),
            _ => Recipe::Of(x, Version::As(dtype)),
        }
    }

    fn operands(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let row = &self.rows[id.0];
        row.inputs[row.numbers()].iter().copied()
    }
}

fn takes_remainder(row: &Row) -> bool {
    matches!(row.function(), Some(Function::Rem | Function::Remainder))
}

/// Whether it is a `let` that is still without a type.
pub(super) fn is_named(row: &Row) -> bool {
    row.name.is_some() && row.is_open()
}

/// Whether converting its operands comes to the same as converting its result.
fn only_moves(row: &Row) -> bool {
    use Op::{Concat, Ensure, Gather, Map, Reshape, Scatter, StopGradient, View};
    row.inputs.is_empty()
        || matches!(
            row.step,
            Step::Apply(
                View { .. }
                    | Gather(_)
                    | Scatter { .. }
                    | Reshape(_)
                    | Concat { .. }
                    | Ensure(_)
                    | StopGradient
                    | Map(Function::Select | Function::Neg)
            )
        )
}

#[derive(Default)]
pub(super) struct Versions {
    /// The recipes of each untyped row that is read, each after those of the same row that it reads.
    pub(super) recipes: HashMap<usize, Vec<(Version, Recipe)>>,
    pub(super) built: HashMap<(NodeId, Version), Column>,
}

//! What is plain about the values of a term without running it: one number everywhere, an affine
//! function of the position, or bounds.

use std::ops::RangeInclusive;

use eingraph_ir::{DType, Function, Number};

use super::index_map::{Affine, IndexMap};
use super::term::{Kind, Program, TermId};

/// Subscripts and tests are short formulas, and this bounds the work on one that is not.
const MAX_TERMS: usize = 32;

pub(super) type Bounds = RangeInclusive<i128>;

impl Affine {
    /// Its least and greatest value over the points of `shape`.
    pub(super) fn bounds(&self, shape: &[usize]) -> Bounds {
        let (mut least, mut greatest) = (self.offset as i128, self.offset as i128);
        for &(axis, step) in &self.steps {
            let span = step as i128 * (shape[axis] as i128 - 1);
            least = least.saturating_add(span.min(0));
            greatest = greatest.saturating_add(span.max(0));
        }
        least..=greatest
    }

    /// `offset + scale · self`.
    pub(super) fn scaled(&self, scale: isize, offset: isize) -> Self {
        IndexMap(vec![self.clone()]).combine(offset, [(0, scale)].into_iter())
    }

    /// `self + scale · other`.
    pub(super) fn plus(&self, scale: isize, other: &Self) -> Self {
        IndexMap(vec![self.clone(), other.clone()]).combine(0, [(0, 1), (1, scale)].into_iter())
    }

    /// Its value at each point of the space that `map` leads from.
    pub(super) fn at(&self, map: &IndexMap) -> Self {
        map.combine(self.offset, self.steps.iter().copied())
    }
}

/// Whether all whole numbers within `bounds` are exact in `dtype`, and far from overflowing.
pub(super) fn is_exact(bounds: &Bounds, dtype: DType) -> bool {
    let limit: i128 = match dtype {
        DType::F32 => 1 << 24,
        DType::I32 => i32::MAX.into(),
        DType::I64 | DType::F64 => (isize::MAX as i128 / 4).min(1 << 53),
        _ => return false,
    };
    -limit <= *bounds.start() && *bounds.end() <= limit
}

/// A comparison of positions. It holds where all of its forms are at least 0, or if it is
/// `is_negated`, where any is not.
pub(super) struct Comparison {
    pub(super) forms: Vec<Affine>,
    pub(super) is_negated: bool,
}

impl Program {
    /// The number in every element of a term that is one constant, or a view of one.
    pub(super) fn scalar(&self, id: TermId) -> Option<Number> {
        match &self[self.base(id)].kind {
            Kind::Constant(one) if one.values.len() == 1 => one.values.number(0),
            _ => None,
        }
    }

    pub(super) fn is_zero(&self, id: TermId) -> bool {
        matches!(&self[self.base(id)].kind,
            Kind::Constant(one) if one.values.len() == 1 && one.values.bits(0) == [0; 2])
    }

    /// The term as a comparison of two affine functions of its position.
    pub(super) fn comparison(&self, id: TermId) -> Option<Comparison> {
        use Function::{Eq, Ge, Gt, Le, Lt, Ne};
        let (Kind::Map(function @ (Eq | Ne | Lt | Le | Gt | Ge)), &[left, right]) =
            (&self[id].kind, &self[id].inputs[..])
        else {
            return None;
        };
        let mut budget = MAX_TERMS;
        let gap = (self.affine(left, &mut budget)?).plus(-1, &self.affine(right, &mut budget)?);
        let forms = match function {
            Ge => vec![gap],
            Gt => vec![gap.scaled(1, -1)],
            Le => vec![gap.scaled(-1, 0)],
            Lt => vec![gap.scaled(-1, -1)],
            _ => vec![gap.scaled(-1, 0), gap],
        };
        let is_negated = *function == Ne;
        Some(Comparison { forms, is_negated })
    }

    /// Each element as a function of its position, if that is affine and nothing rounds or wraps.
    fn affine(&self, id: TermId, budget: &mut usize) -> Option<Affine> {
        *budget = budget.checked_sub(1)?;
        let term = &self[id];
        let mut operand = |position: usize| self.affine(term.inputs[position], budget);
        let affine = match &term.kind {
            Kind::Constant(_) => Affine {
                offset: self.whole_number(id)?.try_into().ok()?,
                ..Affine::default()
            },
            Kind::Iota => Affine::axis(0, term.shape[0]),
            Kind::View(map) => operand(0)?.at(map),
            Kind::Cast => operand(0)?,
            Kind::Map(Function::Neg) => operand(0)?.scaled(-1, 0),
            Kind::Map(Function::Add) => operand(0)?.plus(1, &operand(1)?),
            Kind::Map(Function::Sub) => operand(0)?.plus(-1, &operand(1)?),
            Kind::Map(Function::Mul) => {
                let (factor, other) = match (operand(0)?, operand(1)?) {
                    (factor, other) | (other, factor) if factor.steps.is_empty() => (factor, other),
                    _ => return None,
                };
                let scale = factor.offset as i128;
                let bounds = product(&other.bounds(&term.shape), &(scale..=scale));
                is_exact(&bounds, term.dtype).then(|| other.scaled(factor.offset, 0))?
            }
            _ => return None,
        };
        is_exact(&affine.bounds(&term.shape), term.dtype).then_some(affine)
    }

    fn whole_number(&self, id: TermId) -> Option<i64> {
        match self.scalar(id)? {
            Number::Int(value) => Some(value),
            Number::Float(value) if value.fract() == 0.0 => Some(value as i64),
            Number::Float(_) | Number::Bool(_) => None,
        }
    }

    /// Bounds on the elements of an integer term. In a loop's body, `steps` is the loop's count.
    pub(super) fn bounds(&self, id: TermId, steps: Option<usize>) -> Bounds {
        self.bounds_within(id, steps, &mut { MAX_TERMS })
    }

    fn bounds_within(&self, id: TermId, steps: Option<usize>, budget: &mut usize) -> Bounds {
        let any: Bounds = match self[id].dtype {
            DType::I32 => i32::MIN.into()..=i32::MAX.into(),
            _ => i64::MIN.into()..=i64::MAX.into(),
        };
        let fits = |bounds: &Bounds| any.contains(bounds.start()) && any.contains(bounds.end());
        (self.unwrapped_bounds(id, steps, budget).filter(fits)).unwrap_or(any)
    }

    fn unwrapped_bounds(
        &self,
        id: TermId,
        steps: Option<usize>,
        budget: &mut usize,
    ) -> Option<Bounds> {
        use Function::{Add, Div, FloorDivide, Maximum, Minimum, Mul, Rem, Remainder, Select, Sub};
        *budget = budget.checked_sub(1)?;
        let term = &self[id];
        let mut operand =
            |position: usize| self.bounds_within(term.inputs[position], steps, budget);
        Some(match &term.kind {
            Kind::Constant(_) => self.whole_number(id).map(|x| x.into()..=x.into())?,
            Kind::Iota => 0..=term.size() as i128 - 1,
            Kind::Feed(0) => 0..=steps? as i128 - 1,
            Kind::View(_) | Kind::Reshape => operand(0),
            Kind::Cast if self[term.inputs[0]].dtype.is_integer() => operand(0),
            Kind::Reduce { reducer, .. } if reducer.gives_position() => {
                0..=(self[term.inputs[0]].size() / term.size()) as i128 - 1
            }
            Kind::Map(Select) => {
                let (a, b) = (operand(1), operand(2));
                *a.start().min(b.start())..=*a.end().max(b.end())
            }
            Kind::Map(
                function @ (Add | Sub | Mul | Maximum | Minimum | Div | FloorDivide | Rem
                | Remainder),
            ) => {
                let ((a, b), (c, d)) = (operand(0).into_inner(), operand(1).into_inner());
                match function {
                    Add => a + c..=b + d,
                    Sub => a - d..=b - c,
                    Mul => product(&(a..=b), &(c..=d)),
                    Maximum => a.max(c)..=b.max(d),
                    Minimum => a.min(c)..=b.min(d),
                    _ if c <= 0 || (a < 0 && *function != Remainder) => return None,
                    Div | FloorDivide => a / d..=b / c,
                    _ => 0..=d - 1,
                }
            }
            _ => return None,
        })
    }
}

fn product(a: &Bounds, b: &Bounds) -> Bounds {
    let corners = [a.start(), a.end()].map(|x| [x * b.start(), x * b.end()]);
    let corners = corners.as_flattened().iter().copied();
    corners.clone().fold(i128::MAX, i128::min)..=corners.fold(i128::MIN, i128::max)
}

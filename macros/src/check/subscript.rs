//! Subscripts that are computed, and the positions that a list of subscripts names.
//!
//! A subscript is split into a part that is affine in the indices, which a view can follow, and
//! terms that only a run can compute, which a gather or a scatter adds to it.

use eingraph_ir::{
    Builder, Condition, DType, Extent, Function, NodeId, Number, Op, Positions, RuleError,
    Subscript,
};

use super::Checker;
use super::index::{Index, Part, Window};
use super::rows::Ruled;
use super::scope::Role;
use super::value::{Value, Want};
use crate::ast::{Expr, ExprKind, Link, Operator};
use crate::errors::{Place, Result, all};

/// A tensor with the positions that its subscripts name.
pub(super) struct Located {
    pub tensor: Value,
    pub positions: Positions,
    /// The index of each axis of the positions' shape.
    pub indices: Vec<Index>,
    /// One for each indexed axis.
    operands: Vec<Value>,
    /// For each axis of the tensor, its subscript, and the binder to blame and the advice if that
    /// is out of bounds.
    places: Vec<(Place, Option<(usize, String)>)>,
    conditions: Vec<Condition>,
}

impl<'a> Checker<'a, '_> {
    /// Takes apart a subscript that has been scanned.
    pub(super) fn window(&mut self, expr: &'a Expr) -> Result<Window<'a>> {
        let mut window = Window {
            expr,
            offset: Extent::ZERO,
            steps: Vec::new(),
            terms: Vec::new(),
        };
        self.add_scaled(expr, Extent::ONE, &mut window)?;
        window.steps.retain(|(_, step)| *step != Extent::ZERO);
        let factors = window
            .steps
            .iter()
            .map(|(_, step)| step)
            .chain(window.terms.iter().map(|(_, scale)| scale));
        if !factors.chain([&window.offset]).all(Extent::is_valid) {
            return self
                .errors
                .fail(expr.place, "this subscript overflows or has too many terms");
        }
        Ok(window)
    }

    fn add_scaled(&mut self, expr: &'a Expr, scale: Extent, window: &mut Window<'a>) -> Result<()> {
        let is = |link: &Link, function| link.operator == Operator::Map(function);
        let negated = || &Extent::ZERO - &scale;
        match (&expr.kind, self.scope.role(expr)) {
            (_, Some(Role::Broken(reported))) => return Err(*reported),
            (_, Some(&Role::Index(binder))) => {
                match window.steps.iter_mut().find(|(known, _)| *known == binder) {
                    Some((_, step)) => *step = &*step + &scale,
                    None => window.steps.push((binder, scale)),
                }
            }
            _ if self.is_extent(expr) => {
                window.offset = &window.offset + &(scale * self.extent(expr)?)
            }
            (ExprKind::Number(Number::Float(_), _), _) => {
                let message = format!("a subscript is an integer, and `{expr}` is not one");
                return self.errors.fail(expr.place, message);
            }
            (ExprKind::Unary(Function::Neg, inner), None) => {
                self.add_scaled(inner, negated(), window)?
            }
            (ExprKind::Chain(first, links), None)
                if links[0].operator.precedence() == Operator::Map(Function::Add).precedence() =>
            {
                let rest = links.iter().map(|link| {
                    (
                        &link.operand,
                        if is(link, Function::Sub) {
                            negated()
                        } else {
                            scale.clone()
                        },
                    )
                });
                let parts = std::iter::once((&**first, scale.clone())).chain(rest);
                all(parts.map(|(part, scale)| self.add_scaled(part, scale, window)))?;
            }
            (ExprKind::Chain(first, links), None) => {
                // Extents of any kind, then times one factor that is none, then times more extents.
                let factors = expr.children();
                let at = factors.iter().position(|factor| !self.is_extent(factor));
                let at = at.filter(|&at| {
                    factors[at + 1..]
                        .iter()
                        .all(|factor| self.is_extent(factor))
                        && links[at.saturating_sub(1)..]
                            .iter()
                            .all(|link| is(link, Function::Mul))
                });
                let Some(at) = at else {
                    window.terms.push((expr, scale));
                    return Ok(());
                };
                let mut product = match at {
                    0 => scale,
                    _ => scale * self.extent_chain(first, &links[..at - 1])?,
                };
                for factor in &factors[at + 1..] {
                    product = product * self.extent(factor)?;
                }
                self.add_scaled(factors[at], product, window)?;
            }
            _ => window.terms.push((expr, scale)),
        }
        Ok(())
    }

    /// Whether a scanned part of a subscript is made of integers, dimensions and consts alone.
    pub(super) fn is_extent(&self, expr: &Expr) -> bool {
        self.scope.role(expr).is_none()
            && match &expr.kind {
                ExprKind::Number(Number::Int(_), _) | ExprKind::Path(_) | ExprKind::Const(_) => {
                    true
                }
                ExprKind::Name(name) => self.dimension(&name.text).is_some(),
                ExprKind::Unary(Function::Neg, inner) => self.is_extent(inner),
                ExprKind::Chain(_, links) => {
                    links[0].operator.precedence() > Operator::COMPARISON
                        && expr.children().iter().all(|x| self.is_extent(x))
                }
                ExprKind::Call(call) => {
                    self.extreme(call).is_some() && call.arguments.iter().all(|x| self.is_extent(x))
                }
                _ => false,
            }
    }

    pub(super) fn locate(&mut self, access: usize) -> Result<Located> {
        let access = self.scope.accesses[access].clone();
        let tensor = access.tensor.clone()?;
        let ty = self.ty(&tensor).clone();
        let mut indices: Vec<Index> = Vec::new();
        let mut axis_of = |index| {
            indices
                .iter()
                .position(|&other| other == index)
                .unwrap_or_else(|| {
                    indices.push(index);
                    indices.len() - 1
                })
        };
        let (mut subscripts, mut places) = (Vec::new(), Vec::new());
        let (mut indexed, mut operands) = (Vec::new(), Vec::new());
        for (part, place) in &access.parts {
            let (own, axis, mut advice) =
                (self.indices_of(part.binders())?, subscripts.len(), None);
            match part {
                Part::Window(window) => {
                    self.refuse_from_end(window, &ty.shape[axis])?;
                    let mut steps = Vec::new();
                    for (binder, step) in window.steps.iter().filter(|(_, step)| !runs_back(step)) {
                        steps.push((axis_of(self.indices_of(&[*binder])?[0]), step.clone()));
                    }
                    subscripts.push(Subscript {
                        offset: window.offset.clone(),
                        steps,
                    });
                    advice = self.advice(window, &ty.shape[axis]);
                    let operand = match self.computed(window)? {
                        None => {
                            self.guarded(&access, (&window.offset, &window.steps), axis, *place)?
                        }
                        computed => computed,
                    };
                    if let Some(operand) = operand {
                        operand.indices.iter().for_each(|&index| _ = axis_of(index));
                        indexed.push(axis);
                        operands.push(operand);
                    }
                }
                Part::Split(_) => {
                    let extents = self.shape_of(&own)?;
                    let step = |(n, &index): (usize, &Index)| {
                        (axis_of(index), Extent::product(&extents[n + 1..]))
                    };
                    let steps = own.iter().enumerate().map(step).collect();
                    subscripts.push(Subscript {
                        offset: Extent::ZERO,
                        steps,
                    });
                }
                Part::Bare(binder) => {
                    subscripts.push(Subscript::axis(axis_of(own[0])));
                    if let Some(operand) = self.guarded_bare(&access, *binder, axis, *place)? {
                        indexed.push(axis);
                        operands.push(operand);
                    }
                }
                Part::Rest(_) => {
                    for &index in &own[own.len() - part.width(ty.rank(), access.parts.len())..] {
                        let stretches =
                            ty.shape[subscripts.len()].is_one() && !self.extent_of(index)?.is_one();
                        subscripts.push(match stretches {
                            true => Subscript::fixed(Extent::ZERO),
                            false => Subscript::axis(axis_of(index)),
                        });
                    }
                }
            }
            places.resize(subscripts.len(), (*place, advice));
        }
        Ok(Located {
            tensor,
            positions: Positions {
                shape: self.shape_of(&indices)?,
                subscripts,
                indexed,
            },
            operands: all(operands
                .iter()
                .map(|operand| self.aligned(operand, &indices)))?,
            indices,
            places,
            conditions: access.conditions,
        })
    }

    /// Runs `rule` on the tensor, `more` and the index operands. An error about an axis goes on its subscript.
    pub(super) fn build_at(
        &mut self,
        located: Located,
        more: Option<&Value>,
        place: Place,
        rule: impl FnOnce(&mut Builder<'_>, Positions, &[NodeId]) -> Ruled<NodeId>,
    ) -> Result<NodeId> {
        let Located {
            tensor,
            positions,
            operands,
            places,
            conditions,
            ..
        } = located;
        let blamed: Vec<_> = places
            .iter()
            .map(|(place, _)| Value {
                place: *place,
                ..tensor.clone()
            })
            .collect();
        let mut values: Vec<_> = [&tensor].into_iter().chain(more).chain(&operands).collect();
        let count = values.len();
        values.extend(&blamed);
        let mut guilty = None;
        let built = self.build(&values, place, |builder, x| {
            conditions
                .into_iter()
                .for_each(|condition| builder.conditions.defer(condition));
            rule(builder, positions, &x[..count]).map_err(|error| {
                match (error.operand, error.axis) {
                    (Some(0), Some(axis)) => {
                        let (binder, advice) = places[axis].1.clone().unzip();
                        guilty = binder;
                        advice
                            .into_iter()
                            .fold(error.at(count + axis), RuleError::help)
                    }
                    _ => error,
                }
            })
        });
        // The other windows of a stencil would repeat the error.
        if let (Some(binder), Err(reported)) = (guilty, built) {
            self.scope.bindings[binder].extents = Some(Err(reported));
        }
        built
    }

    /// The sum of the parts of a subscript that no view can follow.
    fn computed(&mut self, window: &Window<'a>) -> Result<Option<Value>> {
        let (exprs, mut scales): (Vec<_>, Vec<_>) = window.terms.iter().cloned().unzip();
        let mut values = self.operands(&exprs, &Want::elem(Some(DType::I64.into())))?;
        let want = Want::elem(values.first().map(|value| self.ty(value).elem.clone()));
        for (binder, step) in window.steps.iter().filter(|(_, step)| runs_back(step)) {
            values.push(self.index_value(*binder, window.expr, &want)?);
            scales.push(step.clone());
        }
        let mut sum: Option<Value> = None;
        for (mut value, scale) in values.into_iter().zip(scales) {
            let (place, subtracts) = (value.place, scale.at_most(&Extent::ZERO) == Some(true));
            let extent = if subtracts {
                Extent::ZERO - scale
            } else {
                scale
            };
            if !extent.is_one() {
                let elem = self.ty(&value).elem.clone();
                let node =
                    self.build(&[], place, |b, _| b.apply(Op::Size { elem, extent }, &[]))?;
                let factor = Value {
                    node,
                    indices: Vec::new(),
                    ..value.clone()
                };
                value = self.map(Function::Mul, &[value, factor], place)?;
            }
            sum = Some(match (sum, subtracts) {
                (None, false) => value,
                (None, true) => self.map(Function::Neg, &[value], place)?,
                (Some(sum), false) => self.map(Function::Add, &[sum, value], place)?,
                (Some(sum), true) => self.map(Function::Sub, &[sum, value], place)?,
            });
        }
        Ok(sum)
    }

    fn refuse_from_end(&mut self, window: &Window<'_>, extent: &Extent) -> Result<()> {
        let position = &window.offset;
        if !window.steps.is_empty()
            || !window.terms.is_empty()
            || position.known().is_none_or(|position| position >= 0)
        {
            return Ok(());
        }
        let message = format!(
            "position {position} is out of bounds, as subscripts don't count from the end\n\
             help: write `{}`",
            extent + position
        );
        self.errors.fail(window.expr.place, message)
    }
}

/// Whether a step is negative by an amount that is not a known number, which a view can't take.
fn runs_back(step: &Extent) -> bool {
    step.known().is_none() && step.at_most(&Extent::ZERO) == Some(true)
}

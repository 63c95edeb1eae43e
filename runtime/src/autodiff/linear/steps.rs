//! The steps that a linear map is made of: what each does to a tangent, and what its transpose does.

use std::ops::{Div, Mul, Neg};
use std::sync::Arc;

use eingraph_ir::{Combine, DType, Extent, Function, NodeId};

use super::contract::Contraction;
use super::layout;
use super::scale::Scale;
use crate::autodiff::form::Mode;
use crate::autodiff::tangent::{Access, Flow, Literal, Sum, Tangent};
use crate::autodiff::tape::{Built, Tape};
use crate::autodiff::value::Value;

/// The steps in the order of forward mode. Without any, it is the identity.
#[derive(Clone, Default)]
pub struct Linear(Vec<Step>);

#[derive(Clone)]
pub enum Step {
    Neg,
    Conj,
    Scale(Scale),
    /// Scales the elements at some positions, which is the same for points that share one.
    ScaleAt(Arc<Access>, Scale),
    /// The elements that are not chosen no longer count.
    Choose(Choice),
    /// A slope of 0 where the test holds. Those elements still count.
    Flatten(NodeId),
    /// From the first type to the second. A complex number becomes a real one by its real part.
    Cast(DType, DType),
    /// The imaginary part, which is the transpose of `TimesI`.
    Im,
    /// From a real number to an imaginary one.
    TimesI,
    /// From the first shape to the second, which is the transpose of `Sum` the other way.
    Broadcast(Vec<Extent>, Vec<Extent>),
    Sum(Vec<Extent>, Vec<Extent>),
    Reshape(Vec<Extent>, Vec<Extent>),
    /// A view or a gather, which is the transpose of `Write`.
    Read(Arc<Access>),
    /// Adds to zeros.
    Write(Arc<Access>),
    /// The elements at these positions no longer count.
    Clear(Arc<Access>),
    Cumsum(usize),
    Contract(Box<Contraction>),
    /// The sum of several maps, which keep the shape.
    Add(Vec<Linear>),
}

/// The elements where `test` has the value `holds`.
#[derive(Clone)]
pub struct Choice {
    pub test: NodeId,
    pub holds: bool,
    /// If these are the winners of a maximum or a minimum, the axes that it reduces.
    pub winners_along: Option<Vec<usize>>,
}

impl Linear {
    pub fn of(step: Step) -> Self {
        Self(vec![step])
    }

    pub fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    pub fn followed_by(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    /// Leaves out the elements where `test` does not have the value `holds`.
    pub fn chosen(self, test: Value<'_>, holds: bool) -> Self {
        self.then(Step::Choose(Choice {
            test: test.id,
            holds,
            winners_along: None,
        }))
    }

    /// Leaves out the elements that have `lost` in a maximum or a minimum along `axes`, or along none.
    pub fn unless_lost(self, lost: Value<'_>, axes: &[usize]) -> Self {
        self.then(Step::Choose(Choice {
            test: lost.id,
            holds: false,
            winners_along: Some(axes.to_vec()),
        }))
    }

    /// The map of a tangent, or in reverse mode its transpose of a cotangent.
    pub fn apply(&self, tape: &Tape<'_>, mode: Mode, mut flow: Flow) -> Built<Flow> {
        for n in 0..self.0.len() {
            if let Flow::At(scattered) = &flow {
                flow = Sum::new(scattered.access.shape.clone()).all(tape, vec![flow])?;
            }
            let Flow::Whole(tangent) = flow else { break };
            flow = match mode {
                Mode::Forward => self.0[n].apply(tape, mode, tangent)?,
                Mode::Reverse => self.0[self.0.len() - 1 - n].apply(tape, mode, tangent)?,
            };
        }
        Ok(flow)
    }
}

impl Step {
    fn apply(&self, tape: &Tape<'_>, mode: Mode, mut t: Tangent) -> Built<Flow> {
        use Mode::{Forward, Reverse};
        let (x, is_transposed) = (tape.value(t.value), mode == Reverse);
        match (self, mode) {
            (Self::Neg, _) => t.value = (-x).id,
            (Self::Conj, _) => t.value = x.conj().id,
            (Self::Scale(scale), _) => {
                t.value = scale.apply(x, is_transposed).id;
                if !t.mask.is_full() && !scale.keeps_zeros(x) {
                    t.mask.set_pending(true);
                }
            }
            (Self::ScaleAt(access, scale), _) => {
                let new = scale.apply(tape.value(access.read(tape, x.id)?), is_transposed);
                t.value = access.write(tape, x.id, new.id, Combine::Replace)?;
                t.mask.set_pending(true);
            }
            (Self::Choose(choice), _) => {
                let literal = Literal::new(tape, choice.test, choice.holds, t.shape.len());
                let literal = match choice.winners_along.as_deref() {
                    None => literal,
                    Some([]) => literal.weak(true),
                    Some(axes) => literal.weak(true).spanning(axes),
                };
                t.mask.and(tape, &t.shape, literal.pending())?;
            }
            (Self::Flatten(test), _) => t.value = x.unless(tape.value(*test), 0.0).id,
            (Self::Cast(_, to), Forward) | (Self::Cast(to, _), Reverse) => {
                t.value = match x.dtype().is_complex() && !to.is_complex() {
                    true => x.map(Function::Re).cast(*to).id,
                    false => x.cast(*to).id,
                };
            }
            (Self::Im, Forward) | (Self::TimesI, Reverse) => t.value = x.map(Function::Im).id,
            (Self::TimesI, Forward) | (Self::Im, Reverse) => {
                t.value = x.number(0.0).with(Function::Complex, x).id;
            }
            (Self::Broadcast(_, to), Forward) | (Self::Sum(to, _), Reverse) => {
                t = layout::broadcast(t, to);
            }
            (Self::Sum(_, to), Forward) | (Self::Broadcast(to, _), Reverse) => {
                t = layout::sum(tape, t, to)?;
            }
            (Self::Reshape(_, to), Forward) | (Self::Reshape(to, _), Reverse) => {
                t = layout::reshape(tape, t, to)?;
            }
            (Self::Read(access), Forward) | (Self::Write(access), Reverse) => {
                t = layout::read(tape, t, access)?;
            }
            (Self::Write(access), Forward) | (Self::Read(access), Reverse) => {
                return layout::write(tape, t, access);
            }
            (Self::Clear(access), _) => t = layout::clear(tape, t, access)?,
            (Self::Cumsum(axis), _) => t = layout::cumsum(tape, t, *axis, is_transposed)?,
            (Self::Contract(contraction), _) => t = contraction.apply(tape, t, is_transposed)?,
            (Self::Add(maps), _) => {
                let term = |map: &Linear| map.apply(tape, mode, Flow::Whole(t.clone()));
                let terms = maps.iter().map(term).collect::<Built<_>>()?;
                return Sum::new(t.shape).all(tape, terms);
            }
        }
        Ok(Flow::Whole(t))
    }
}

impl Mul<Value<'_>> for Linear {
    type Output = Self;

    fn mul(self, factor: Value<'_>) -> Self {
        self.then(Step::Scale(Scale::Times(factor.id)))
    }
}

impl Div<Value<'_>> for Linear {
    type Output = Self;

    fn div(self, divisor: Value<'_>) -> Self {
        self.then(Step::Scale(Scale::Over(divisor.id)))
    }
}

impl Neg for Linear {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(Step::Neg)
    }
}

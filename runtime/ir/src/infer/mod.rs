//! The shape rule of each primitive: operand types in, result type out.
//!
//! A rule trusts nothing about its op, so the same call checks macro input, builder calls and
//! anything read from a file.

mod contract;
mod control;
mod derivative;
mod elements;
mod indexing;
mod layout;
mod state;

pub(crate) use contract::label_extents;
pub use contract::{LabelUse, check_output, order_steps};
pub use control::{check_carried, check_test};
pub use derivative::Derivation;
pub use elements::broadcast;
pub(crate) use elements::common;

use crate::checks::{accept, check_arithmetic, check_axis, check_shape};
use crate::condition::Conditions;
use crate::element::{Bound, DType, Elem};
use crate::error::{Operand, RuleError};
use crate::extent::Extent;
use crate::limits::check_operands;
use crate::op::{Op, Trips};
use crate::reducer::Reducer;
use crate::text::{count, list};
use crate::types::Type;

impl Op {
    /// The type of the result. What cannot be decided yet is added to `conditions`.
    pub fn infer(
        &self,
        operands: &[Operand<'_>],
        conditions: &mut Conditions,
    ) -> Result<Type, RuleError> {
        check_operands(operands.len())?;
        let no_value = || Type::new(DType::Bool, Vec::new());
        let ty = match (self, operands) {
            (Self::Input(ty), []) => ty.clone(),
            (Self::Constant { shape, values }, []) => {
                filled(values.dtype().into(), shape, values.len())?
            }
            (
                Self::Literal {
                    elem,
                    shape,
                    numbers,
                },
                [],
            ) => {
                numbers
                    .iter()
                    .try_for_each(|&number| elements::literal(number, elem))?;
                filled(elem.clone(), shape, numbers.len())?
            }
            (Self::Size { elem, extent }, []) => {
                check_arithmetic(extent)?;
                counting(elem, Vec::new())?
            }
            (Self::Iota { elem, extent }, []) => counting(elem, vec![extent.clone()])?,
            (Self::Map(function), _) if operands.len() == function.arity() => Type {
                elem: elements::function(*function, operands)?,
                shape: broadcast(operands, conditions)?,
            },
            (Self::Cast(to), &[x]) => Type::new(elements::cast(x, to)?, x.ty.shape.clone()),
            (Self::Reduce { reducer, axes }, &[x]) => reduce(*reducer, axes, x)?,
            (Self::Routine { routine, result }, _) => {
                let types = routine.infer(operands, conditions)?;
                let missing = || format!("`{}` has no result {result}", routine.name());
                (types.into_iter().nth(*result)).ok_or_else(|| RuleError::new(missing()))?
            }
            (
                Self::Contract {
                    operands: labels,
                    output,
                    order,
                },
                [_, ..],
            ) => {
                if !order.is_empty() {
                    order_steps(order, operands.len())?;
                }
                contract::contract(labels, output, operands, conditions)?
            }
            (Self::View { shape, subscripts }, &[x]) => {
                layout::view(shape, subscripts, &[], x, conditions)?
            }
            (Self::Gather(positions), [x, indices @ ..]) => {
                indexing::gather(positions, *x, indices, conditions)?
            }
            (Self::Scatter { positions, combine }, [x, update, indices @ ..]) => {
                indexing::scatter(positions, *combine, [*x, *update], indices, conditions)?
            }
            (Self::Uniform { ty, .. }, &[seed]) => {
                check_random("uniform", ty, seed)?;
                ty.clone()
            }
            (Self::StopGradient, &[x]) => x.ty.clone(),
            (Self::Call(callee), _) => {
                control::call(callee, operands, conditions)?;
                no_value()
            }
            (Self::Loop { body, trips }, _) => {
                if let Trips::Count(count) = trips {
                    check_arithmetic(count)?;
                }
                control::repeat(body, trips, operands, conditions)?;
                no_value()
            }
            (Self::Branch { then, otherwise }, [test, operands @ ..]) => {
                control::branch([then, otherwise], *test, operands, conditions)?;
                no_value()
            }
            (Self::Extern(external), _) => {
                control::external(external, operands, conditions)?;
                no_value()
            }
            (Self::Result { ty, .. }, [_]) => ty.clone(),
            (Self::Reshape(shape), &[x]) => layout::reshape(shape, x, conditions)?,
            (Self::Concat { axis }, [_, ..]) => layout::concat(*axis, operands, conditions)?,
            (Self::Ensure(shape), &[x]) => layout::ensure(shape, x, conditions)?,
            (Self::Variable(ty), []) => ty.clone(),
            (Self::Variable(ty), &[initial]) => state::initialise(ty, initial, conditions)?,
            (Self::Read, &[variable]) => variable.ty.clone(),
            (Self::Assign, &[variable, value]) => state::assign(variable, value, conditions)?,
            (Self::IsSet, [_]) => Type::new(DType::Bool, Vec::new()),
            (Self::Group, []) => no_value(),
            _ => {
                let given = count(operands.len(), "operand", "operands");
                return Err(RuleError::new(format!(
                    "`{}` cannot take {given}",
                    self.name()
                )));
            }
        };
        check_shape(&ty.shape)?;
        Ok(ty)
    }
}

/// Refuses a seed or an element type that the function `name` does not take.
pub fn check_random(name: &str, ty: &Type, seed: Operand<'_>) -> Result<(), RuleError> {
    if *seed.ty != Type::new(DType::I64, Vec::new()) {
        let message = format!("the seed of `{name}` must be i64[], but {}", seed.typed());
        return Err(RuleError::new(message).at(0));
    }
    match ty.elem.is_in(Bound::Float.members()) {
        true => Ok(()),
        false => Err(RuleError::new(format!(
            "`{name}` gives f32 or f64, not {}",
            ty.elem
        ))),
    }
}

fn filled(elem: Elem, shape: &[usize], len: usize) -> Result<Type, RuleError> {
    let ty = Type::new(elem, shape.iter().map(|&extent| extent.into()).collect());
    if Extent::product(&ty.shape) != len.into() {
        return Err(RuleError::new(format!(
            "a constant of type {ty} cannot hold {}",
            count(len, "value", "values")
        )));
    }
    Ok(ty)
}

fn counting(elem: &Elem, shape: Vec<Extent>) -> Result<Type, RuleError> {
    if !elem.is_in(Bound::Number.members()) {
        return Err(RuleError::new(format!(
            "an extent or index is a number, and cannot be used as {elem}"
        )));
    }
    Ok(Type::new(elem.clone(), shape))
}

fn reduce(reducer: Reducer, axes: &[usize], x: Operand<'_>) -> Result<Type, RuleError> {
    let name = reducer.name();
    accept(name, reducer.takes(), x)?;
    axes.iter().try_for_each(|&axis| check_axis(axis, x))?;
    if !axes.is_sorted_by(|a, b| a < b) {
        return Err(RuleError::new(format!(
            "the axes of `{name}` must increase, but are [{}]",
            list(axes)
        )));
    }
    if reducer.gives_position() && axes.len() != 1 {
        return Err(RuleError::new(format!(
            "`{name}` gives a position along one axis, not {}",
            axes.len()
        )));
    }
    let kept = (0..x.ty.rank()).filter(|axis| !axes.contains(axis));
    Ok(Type {
        elem: if reducer.gives_position() {
            DType::I64.into()
        } else {
            x.ty.elem.clone()
        },
        shape: kept.map(|axis| x.ty.shape[axis].clone()).collect(),
    })
}

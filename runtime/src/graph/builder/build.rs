//! The step that every builder method takes: find the graph, lower the operation, name the result.

use eingraph_ir::{Builder, Elem, NodeId, Number, RuleError};

use crate::error::{Error, Result};
use crate::graph::{AnyTensor, Tensor};

/// A tensor, or a Rust number or `bool` that takes the element type of the tensor beside it.
pub trait Operand: sealed::Sealed {}

impl<O: sealed::Sealed> Operand for O {}

pub(super) use sealed::Argument;

pub(super) mod sealed {
    #[derive(Clone, Copy, Debug)]
    pub enum Argument<'a> {
        Tensor(&'a super::AnyTensor),
        Number(super::Number),
    }

    pub trait Sealed {
        fn argument(&self) -> Argument<'_>;
    }
}

impl sealed::Sealed for AnyTensor {
    fn argument(&self) -> Argument<'_> {
        Argument::Tensor(self)
    }
}

impl<T, S> sealed::Sealed for Tensor<T, S> {
    fn argument(&self) -> Argument<'_> {
        Argument::Tensor(self)
    }
}

impl<O: sealed::Sealed> sealed::Sealed for &O {
    fn argument(&self) -> Argument<'_> {
        O::argument(self)
    }
}

macro_rules! numbers {
    ($($ty:ty => $variant:ident),*) => {$(
        impl sealed::Sealed for $ty {
            fn argument(&self) -> Argument<'_> {
                Argument::Number(Number::$variant((*self).into()))
            }
        }
    )*};
}

numbers!(f32 => Float, f64 => Float, i32 => Int, i64 => Int, bool => Bool);

/// Adds the operation `name` to its operands' graph.
///
/// Numbers take the element type of the last tensor, which for a select is not the condition
/// unless both choices are numbers. They then keep their own kind.
pub(super) fn build(
    name: &str,
    arguments: &[Argument<'_>],
    lower: impl FnOnce(&mut Builder<'_>, &[NodeId]) -> Result<NodeId, RuleError>,
) -> Result<AnyTensor> {
    let mut lower = Some(lower);
    build_erased(name, arguments, &mut |builder, inputs| {
        lower.take().expect("it is called once")(builder, inputs)
    })
}

type Lower<'a> = dyn FnMut(&mut Builder<'_>, &[NodeId]) -> Result<NodeId, RuleError> + 'a;

fn build_erased(
    name: &str,
    arguments: &[Argument<'_>],
    lower: &mut Lower<'_>,
) -> Result<AnyTensor> {
    let tensors = || {
        arguments.iter().filter_map(|argument| match argument {
            Argument::Tensor(tensor) => Some(*tensor),
            Argument::Number(_) => None,
        })
    };
    let Some((first, last)) = tensors().next().zip(tensors().next_back()) else {
        return Err(Error::invalid(format!(
            "`{name}` needs at least one operand"
        )));
    };
    let elem = number_type(&last.entry().node.ty.elem, arguments);
    let id = first.graph().extend(|draft| {
        let mut inputs = Vec::new();
        for argument in arguments {
            inputs.push(match argument {
                Argument::Tensor(tensor) => draft.id_of(tensor)?,
                Argument::Number(number) => draft
                    .builder()
                    .scalar(*number, elem.clone())
                    .map_err(Error::rule)?,
            });
        }
        let id = lower(&mut draft.builder(), &inputs).map_err(Error::rule)?;
        let id = draft.in_scopes(id);
        draft.name(id, name);
        Ok(id)
    })?;
    Ok(first.graph().handle(id))
}

fn number_type(beside: &Elem, arguments: &[Argument<'_>]) -> Elem {
    use eingraph_ir::DType::{Bool, F64, I64};
    match arguments {
        [_, Argument::Number(a), Argument::Number(b)] if *beside == Bool.into() => [Bool, I64]
            .into_iter()
            .find(|&dtype| a.fits(dtype) && b.fits(dtype))
            .unwrap_or(F64)
            .into(),
        _ => beside.clone(),
    }
}

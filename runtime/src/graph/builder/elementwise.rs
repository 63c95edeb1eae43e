//! The builder's elementwise functions and operators.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Rem, Sub};

use eingraph_ir::{Composite, Function};

use super::build::sealed::Sealed;
use super::build::{Argument, Operand, build};
use crate::element::DType;
use crate::error::Result;
use crate::graph::{AnyTensor, Tensor};

fn map(function: Function, arguments: &[Argument<'_>]) -> Result<AnyTensor> {
    build(function.name(), arguments, |builder, inputs| {
        builder.map(function, inputs)
    })
}

/// A method for each row of the table that asks for one.
macro_rules! methods {
    (@method $(#[$doc:meta])* $function:ident $name:ident($($operand:ident),*)) => {
        $(#[$doc])*
        pub fn $name(&self, $($operand: impl Operand),*) -> Result<Self> {
            map(Function::$function, &[self.argument(), $($operand.argument()),*])
        }
    };
    (@operator $($row:tt)*) => {};
    (@internal $($row:tt)*) => {};
    ($names:tt $(
        $(#[$doc:meta])*
        $function:ident: $kind:ident $name:ident $operands:tt $(as $spelling:literal)?,
        $takes:ident => $gives:ident, $cost:ident, $graphdef:tt, $derivative:tt;
    )*) => {
        $(methods!(@$kind $(#[$doc])* $function $name $operands);)*
    };
}

macro_rules! composite_methods {
    ($($(#[$doc:meta])* $composite:ident: $name:ident($($operand:ident),*), $takes:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($operand: impl Operand),*) -> Result<Self> {
            let arguments = [self.argument(), $($operand.argument()),*];
            build(stringify!($name), &arguments, |builder, inputs| {
                builder.composite(Composite::$composite, inputs)
            })
        }
    )*};
}

/// Elementwise functions. Operands broadcast as in NumPy, but only a literal extent of 1 stretches.
///
/// # Errors
///
/// Each fails, and adds nothing, if the operands are in different graphs, differ in element type,
/// do not broadcast, or hold elements that the function does not take.
impl AnyTensor {
    eingraph_ir::with_functions!(methods);
    eingraph_ir::with_composites!(composite_methods);

    /// Converts as Rust's `as` does. Anything but zero is `true`; complex to real is refused.
    pub fn cast(&self, to: DType) -> Result<Self> {
        self.lower("cast", |builder, x| builder.cast(x, to.to_ir().into()))
    }
}

macro_rules! operators {
    ($($generics:tt $handle:ty),*) => {$(
        operators!(@binary $generics $handle: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And, BitOr bitor Or);
        operators!(@number $generics $handle: Add add, Sub sub, Mul mul, Div div, Rem rem);
        operators!(@unary $generics $handle: Neg neg);
        operators!(@unary $generics $handle: Not not);
    )*};
    (@binary $generics:tt $handle:ty: $($trait:ident $method:ident $function:ident),*) => {
        $(operators!(@tensor_left $generics $handle: $trait $method $function);)*
    };
    (@number $generics:tt $handle:ty: $($trait:ident $method:ident),*) => {$(
        operators!(@number_left $generics $handle: $trait $method f64);
        operators!(@number_left $generics $handle: $trait $method i64);
    )*};
    (@tensor_left [$($param:ident)*] $handle:ty: $trait:ident $method:ident $function:ident) => {
        impl<O: Operand, $($param),*> $trait<O> for $handle {
            type Output = Result<AnyTensor>;

            fn $method(self, other: O) -> Self::Output {
                map(Function::$function, &[self.argument(), other.argument()])
            }
        }
    };
    (@number_left [$($param:ident)*] $handle:ty: $trait:ident $method:ident $number:ty) => {
        impl<$($param),*> $trait<$handle> for $number {
            type Output = Result<AnyTensor>;

            fn $method(self, other: $handle) -> Self::Output {
                map(Function::$trait, &[self.argument(), other.argument()])
            }
        }
    };
    (@unary [$($param:ident)*] $handle:ty: $trait:ident $method:ident) => {
        impl<$($param),*> $trait for $handle {
            type Output = Result<AnyTensor>;

            fn $method(self) -> Self::Output {
                map(Function::$trait, &[self.argument()])
            }
        }
    };
}

operators!([] AnyTensor, [] &AnyTensor, [T S] &Tensor<T, S>);

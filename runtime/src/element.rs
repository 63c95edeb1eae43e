//! Element types: as Rust types with bounds, and as values.

use std::fmt;

use eingraph_ir as ir;
use eingraph_kernels::Stored;

/// A complex number made of two `f32`.
#[allow(non_camel_case_types)]
pub type c32 = num_complex::Complex<f32>;

/// A complex number made of two `f64`, which NumPy calls `complex128`.
#[allow(non_camel_case_types)]
pub type c64 = num_complex::Complex<f64>;

/// A type that tensors hold: `f32`, `f64`, `i32`, `i64`, `bool`, [`c32`] or [`c64`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "tensors hold f32, f64, i32, i64, bool, c32 or c64"
)]
pub trait Element:
    Copy + Default + PartialEq + fmt::Debug + fmt::Display + Send + Sync + 'static + sealed::Sealed
{
    /// The type of a complex number's parts. Any other type is its own.
    type Real: Element;
}

/// Every element type but `bool`.
pub trait Number: Element {}

/// The numbers that have an order: `f32`, `f64`, `i32` and `i64`.
pub trait Real: Number + Element<Real = Self> {}

/// The numbers that have true division: `f32`, `f64`, [`c32`] and [`c64`].
pub trait Field: Number + Element<Real: Real> {}

/// `f32` and `f64`.
pub trait Float: Real + Field {}

/// `i32` and `i64`.
pub trait Integer: Real {}

mod sealed {
    pub trait Sealed: super::Stored {}
}

macro_rules! elements {
    ($($variant:ident($stored:ty) $ty:ident [$_:ident $real:ident: $($bound:ident)*])*) => {
        /// An element type as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("[`", stringify!($ty), "`]")] $variant,)*
        }

        impl DType {
            pub(crate) fn to_ir(self) -> ir::DType {
                match self { $(Self::$variant => ir::DType::$variant,)* }
            }

            pub(crate) fn from_ir(dtype: ir::DType) -> Self {
                match dtype { $(ir::DType::$variant => Self::$variant,)* }
            }
        }

        $(
            impl Element for $ty {
                type Real = $real;
            }

            impl sealed::Sealed for $ty {}

            $(impl $bound for $ty {})*
        )*
    };
}

ir::element_types!(elements! {});

impl DType {
    /// The value that stands for `T`.
    pub fn of<T: Element>() -> Self {
        Self::from_ir(T::DTYPE)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_ir().name())
    }
}

/// Each element type, under the name that a block writes.
pub(crate) mod named {
    pub(crate) use std::primitive::*;

    pub(crate) use super::{c32, c64};
}

/// Evaluates `$body` with `$ty` standing for the Rust type of an `ir::DType`.
macro_rules! with_element {
    ($dtype:expr, $ty:ident => $body:expr) => {
        eingraph_ir::element_types!(with_element! { @ $dtype, $ty, $body, })
    };
    (@ $dtype:expr, $ty:ident, $body:expr, $($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
        match $dtype {
            $(eingraph_ir::DType::$variant => {
                type $ty = $crate::element::named::$name;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

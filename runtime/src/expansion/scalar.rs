//! Rust consts used as values, whose types the macro can't see and rustc checks here.

use eingraph_ir as ir;

use crate::element::{Element, Field, Number, c32, c64};

/// The value of a const, before it takes an element type.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    pub(super) re: ir::Number,
    pub(super) im: Option<ir::Number>,
    pub(super) is_whole: bool,
}

/// A type of const whose values can be elements of type `T`.
#[diagnostic::on_unimplemented(
    message = "a const of type `{Self}` cannot be used as `{T}`",
    label = "used as `{T}` here",
    note = "a const takes the element type of the tensor or the stated type that it meets",
    note = "to choose another, convert it, as in `EPS as f32`"
)]
pub trait ValueOf<T> {
    const IS_WHOLE: bool = false;

    fn scalar(self) -> Scalar;
}

pub fn scalar<T: Element>(value: impl ValueOf<T>) -> Scalar {
    value.scalar()
}

/// Whether a const is of an integer type.
pub const fn is_whole<V: ValueOf<c64>>(_: &V) -> bool {
    V::IS_WHOLE
}

macro_rules! values {
    ($([$($generics:tt)*] $elem:ty: $ty:ty, |$value:ident| $re:expr, $im:expr $(, $whole:literal)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> ValueOf<$elem> for $ty {
            $(const IS_WHOLE: bool = $whole;)?

            fn scalar(self) -> Scalar {
                let $value = self;
                Scalar { re: $re, im: $im, is_whole: <Self as ValueOf<$elem>>::IS_WHOLE }
            }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ty)*) => {
        values! { $([T: Number] T: $ty, |n| integer(n as i128), None, true;)* }
    };
}

macro_rules! complex {
    ($($elem:ty: $ty:ty),*) => {
        values! { $([] $elem: $ty, |z| float(z.re), Some(float(z.im));)* }
    };
}

integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
complex!(c32: c32, c32: c64, c64: c32, c64: c64);

values! {
    [] bool: bool, |truth| ir::Number::Bool(truth), None;
    [T: Field] T: f32, |x| float(x), None;
    [T: Field] T: f64, |x| float(x), None;
}

/// An integer past `i64` becomes a float, which only a float type then accepts.
fn integer(value: i128) -> ir::Number {
    i64::try_from(value).map_or(ir::Number::Float(value as f64), ir::Number::Int)
}

fn float(value: impl Into<f64>) -> ir::Number {
    ir::Number::Float(value.into())
}

//! The arithmetic of reductions.

use eingraph_ir::{DType, Reducer};
use num_complex::{Complex32, Complex64};

use super::vector::Vector;
use crate::math::{Float, Group, Lanes};

/// What is reduced. Computing it on the way keeps it in registers. Each is symmetric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    /// The one operand.
    Plain,
    Product,
    Sum,
    SquaredDifference,
    AbsoluteDifference,
}

/// Whether there are kernels for a term of two operands.
pub(crate) fn fuses(reducer: Reducer, term: Term, dtype: DType) -> bool {
    let known = match reducer {
        Reducer::Sum => term != Term::Sum,
        Reducer::Max | Reducer::Min => term == Term::Sum,
        _ => false,
    };
    known && matches!(dtype, DType::F32 | DType::F64)
}

/// An associative operation on `V`, and the term that it reduces.
pub(super) trait Rule<V: Vector> {
    /// Whether the term has two operands.
    const BINARY: bool = false;

    fn identity() -> V;

    fn merge(total: V, other: V) -> V;

    /// Takes the term of `a` and `b` into a total.
    #[inline(always)]
    fn step(total: V, a: V, _b: V) -> V {
        Self::merge(total, a)
    }
}

macro_rules! float_rules {
    ($($name:ident: $identity:expr, $merge:ident $(, |$total:ident, $a:ident, $b:ident| $step:expr)?;)*) => {$(
        pub(super) struct $name;

        impl<L: Lanes> Rule<L> for $name {
            #[inline(always)]
            fn identity() -> L {
                Lanes::splat(Float::of($identity))
            }

            // With the total second, the test for NaN does not have to wait for it.
            #[inline(always)]
            fn merge(total: L, other: L) -> L {
                other.$merge(total)
            }
            $(
                const BINARY: bool = true;

                #[inline(always)]
                fn step($total: L, $a: L, $b: L) -> L {
                    $step
                }
            )?
        }
    )*};
}

float_rules! {
    Sum: 0.0, add;
    Max: f64::NEG_INFINITY, maximum;
    Min: f64::INFINITY, minimum;
    Dot: 0.0, add, |total, a, b| a.mul_add(b, total);
    Distance: 0.0, add, |total, a, b| a.sub(b).mul_add(a.sub(b), total);
    Manhattan: 0.0, add, |total, a, b| Group([a.sub(b)]).abs().0[0].add(total);
    MaxPlus: f64::NEG_INFINITY, maximum, |total, a, b| a.add(b).maximum(total);
    MinPlus: f64::INFINITY, minimum, |total, a, b| a.add(b).minimum(total);
}

macro_rules! array_rules {
    ($($name:ident for $($ty:ident),*: $lane:tt)*) => {$($(
        array_rules!(@one $name $ty $lane);
    )*)*};
    (@one $name:ident $ty:ident { $identity:expr, $merge:expr }) => {
        impl<const N: usize> Rule<[$ty; N]> for $name {
            #[inline(always)]
            fn identity() -> [$ty; N] {
                type T = $ty;
                [$identity; N]
            }

            #[inline(always)]
            fn merge(mut total: [$ty; N], other: [$ty; N]) -> [$ty; N] {
                type T = $ty;
                for lane in 0..N {
                    total[lane] = $merge(total[lane], other[lane]);
                }
                total
            }
        }
    };
}

pub(super) struct Prod;

// A `bool` is a `u8` that is 0 or 1.
array_rules! {
    Sum for i32, i64: { T::default(), T::wrapping_add }
    Sum for Complex32, Complex64: { T::ZERO, <T as std::ops::Add>::add }
    Prod for i32, i64: { T::from(true), T::wrapping_mul }
    Max for i32, i64, u8: { T::MIN, T::max }
    Min for i32, i64: { T::MAX, T::min }
    Min for u8: { T::from(true), T::min }
}

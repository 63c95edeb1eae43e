//! The arithmetic of reductions.

use eingraph_ir::{DType, Reducer};
use num_complex::{Complex32, Complex64};

use crate::float::Float;
use crate::simd::{FloatVector, Group, Vector};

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

/// A vector of totals, and how the last few terms of a row are brought into it.
///
/// The compiler vectorises a loop that carries many totals unreliably, so float totals are kept in
/// explicit registers. Those of other types are arrays of a register's size.
pub(super) trait Accumulator: Vector {
    /// What takes the terms that are left after the last whole vector.
    type Tail: Accumulator<Scalar = Self::Scalar>;

    /// The first `len` totals of a tail, and then those of `rest`.
    fn first(self, len: usize, rest: Self) -> Self;

    /// Merges as many totals as it takes to leave a tail.
    fn into_tail<R: Rule<Self> + Rule<Self::Tail>>(self) -> Self::Tail;

    /// Merges all the totals of a tail into each.
    fn collapse<R: Rule<Self>>(self) -> Self;
}

impl<V: FloatVector> Accumulator for V {
    type Tail = Self;

    #[inline(always)]
    fn first(self, len: usize, rest: Self) -> Self {
        self.first_lanes(len, rest)
    }

    #[inline(always)]
    fn into_tail<R>(self) -> Self {
        self
    }

    #[inline(always)]
    fn collapse<R: Rule<Self>>(mut self) -> Self {
        let mut bytes = V::BYTES / 2;
        while bytes >= size_of::<V::Scalar>() {
            self = R::merge(self, self.swap(bytes));
            bytes /= 2;
        }
        self
    }
}

macro_rules! array_accumulators {
    ($($ty:ty),*) => {$(
        impl<const N: usize> Accumulator for [$ty; N] {
            type Tail = [$ty; 1];

            #[inline(always)]
            fn first(self, _: usize, _: Self) -> Self {
                self
            }

            #[inline(always)]
            fn into_tail<R: Rule<[$ty; 1]>>(self) -> [$ty; 1] {
                // If it sees these lanes apart, the compiler keeps them apart in the loop before too.
                let lanes = if N > 1 { std::hint::black_box(self) } else { self };
                let mut total = [lanes[0]];
                for &lane in &lanes[1..] {
                    total = R::merge(total, [lane]);
                }
                total
            }

            #[inline(always)]
            fn collapse<R>(self) -> Self {
                self
            }
        }
    )*};
}

array_accumulators!(u8, i32, i64, Complex32, Complex64);

macro_rules! float_rules {
    ($($name:ident: $identity:expr, $merge:ident $(, |$total:ident, $a:ident, $b:ident| $step:expr)?;)*) => {$(
        pub(super) struct $name;

        impl<V: FloatVector> Rule<V> for $name {
            #[inline(always)]
            fn identity() -> V {
                V::splat(Float::of($identity))
            }

            // With the total second, the test for NaN does not have to wait for it.
            #[inline(always)]
            fn merge(total: V, other: V) -> V {
                other.$merge(total)
            }
            $(
                const BINARY: bool = true;

                #[inline(always)]
                fn step($total: V, $a: V, $b: V) -> V {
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
    Dot: 0.0, add, |total, a, b| total.add_product(a, b);
    Distance: 0.0, add, |total, a, b| total.add_product(a.sub(b), a.sub(b));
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

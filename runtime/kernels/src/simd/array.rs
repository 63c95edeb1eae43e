//! Plain arrays as vectors, for the scalars and processors that have no others here. The compiler
//! joins their lanes up where it can. They never fuse a multiplication with an addition.

use std::array::from_fn;

use super::floats::FloatVector;
use super::hint::unroll;
use super::number::Number;
use super::vector::Vector;

impl<T: Number, const N: usize> Vector for [T; N] {
    type Scalar = T;

    #[inline(always)]
    fn splat(value: T) -> Self {
        [value; N]
    }

    #[inline]
    fn add(mut self, other: Self) -> Self {
        unroll!(lane < N => self[lane] = self[lane].add(other[lane]));
        self
    }

    #[inline]
    fn add_product(mut self, a: Self, b: Self) -> Self {
        unroll!(lane < N => self[lane] = self[lane].add_product(a[lane], b[lane]));
        self
    }

    #[inline]
    fn times_i(self) -> Self {
        from_fn(|lane| match lane % 2 {
            0 => self[lane + 1].neg(),
            _ => self[lane - 1],
        })
    }

    #[inline]
    fn parts(self) -> [Self; 2] {
        [
            from_fn(|lane| self[lane & !1]),
            from_fn(|lane| self[lane | 1]),
        ]
    }

    /// Only arrays of a single piece are ever zipped or loaded by pieces.
    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        let from = |start: usize| from_fn(|lane| [self, other][lane % 2][start + lane / 2]);
        [from(0), from(N / 2)]
    }
}

/// Defines methods by what they do to one lane.
macro_rules! lane_by_lane {
    ($($method:ident($a:ident $(, $other:ident)*) $lane:expr;)*) => {$(
        #[inline(always)]
        fn $method(mut self $(, $other: Self)*) -> Self {
            unroll!(lane < N => {
                let $a = self[lane];
                $(let $other = $other[lane];)*
                self[lane] = $lane;
            });
            self
        }
    )*};
}

macro_rules! floats {
    ($($float:ident),*) => {$(
        impl<const N: usize> FloatVector for [$float; N] {
            lane_by_lane! {
                sub(a, b) a - b;
                mul(a, b) a * b;
                div(a, b) a / b;
                sqrt(a) a.sqrt();
                floor(a) a.floor();
                above(a, b) if a > b { a } else { b };
                below(a, b) if a < b { a } else { b };
                if_less(a, b, then, otherwise) if a < b { then } else { otherwise };
                if_equal(a, b, then, otherwise) if a == b { then } else { otherwise };
                and(a, b) $float::from_bits(a.to_bits() & b.to_bits());
                xor(a, b) $float::from_bits(a.to_bits() ^ b.to_bits());
                add_bits(a, b) $float::from_bits(a.to_bits().wrapping_add(b.to_bits()));
                sub_bits(a, b) $float::from_bits(a.to_bits().wrapping_sub(b.to_bits()));
                to_exponent(a) $float::from_bits(a.to_bits() << ($float::MANTISSA_DIGITS - 1));
                exponent_bits(a) $float::from_bits(a.to_bits() >> ($float::MANTISSA_DIGITS - 1));
                halve_bits(a) $float::from_bits(a.to_bits() >> 1);
            }

            #[inline(always)]
            fn swap(self, bytes: usize) -> Self {
                from_fn(|lane| self[lane ^ (bytes / size_of::<$float>())])
            }
        }
    )*};
}

floats!(f32, f64);

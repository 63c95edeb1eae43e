//! Each vector that this processor has does what a plain array of its lanes does.

use std::fmt::Debug;

use super::floats::FloatVector;
use super::number::Number;
use super::registers::*;
use super::vector::{PIECE, Vector};
use crate::float::Float;
use crate::{Level, Simd};

fn has(simd: Simd) -> bool {
    Level::available().iter().any(|level| level.simd() == simd)
}

fn vector<V: Vector, const N: usize>(lanes: [V::Scalar; N]) -> V {
    assert_eq!(V::LANES, N);
    // SAFETY: the array is as large as the vector.
    unsafe { V::load(lanes.as_ptr().cast()) }
}

fn lanes<V: Vector, const N: usize>(vector: V) -> [V::Scalar; N] {
    assert_eq!(V::LANES, N);
    let mut lanes = [V::Scalar::ZERO; N];
    // SAFETY: the array is as large as the vector.
    unsafe { vector.store(lanes.as_mut_ptr().cast()) };
    lanes
}

/// The lanes are small whole numbers, so a fused product is an unfused one.
fn check_vector<V: Vector<Scalar: From<i8> + PartialEq + Debug>, const N: usize>() {
    let [a, b, c]: [[V::Scalar; N]; 3] =
        [1, 20, -60].map(|first| std::array::from_fn(|lane| (first + lane as i8).into()));
    let [x, y, z]: [V; 3] = [a, b, c].map(vector);
    assert_eq!(lanes(V::splat(a[0])), [a[0]; N]);
    assert_eq!(lanes(x.add(y)), a.add(b));
    assert_eq!(lanes(x.add_product(y, z)), a.add_product(b, c));
    assert_eq!(lanes(x.times_i()), a.times_i());
    assert_eq!(x.parts().map(lanes), a.parts());

    let size = size_of::<V::Scalar>();
    let piece = N.min(PIECE / size);
    let zipped = [0, piece / 2].map(|half| {
        std::array::from_fn(|lane| [a, b][lane % 2][lane / piece * piece + half + lane % piece / 2])
    });
    assert_eq!(x.zip(y).map(lanes::<V, N>), zipped);

    for len in 1..=N {
        // Each is a heap block of just that length, so that valgrind sees any overrun.
        let from = Vec::from(&a[..len]);
        let mut to = Vec::from(b);
        // SAFETY: both hold `len` lanes.
        let loaded = unsafe {
            x.store_lanes::<false>(to.as_mut_ptr().cast(), len);
            V::load_lanes::<false>(from.as_ptr().cast(), len)
        };
        let first =
            |rest: [V::Scalar; N]| std::array::from_fn(|at| [rest, a][usize::from(at < len)][at]);
        assert_eq!(lanes::<V, N>(loaded), first([Number::ZERO; N]));
        assert_eq!(to, first(b));
    }
}

/// Every pair of awkward values meets in every lane.
fn check_floats<V: FloatVector<Scalar: From<i8> + Debug>, const N: usize>()
where
    [V::Scalar; N]: FloatVector<Scalar = V::Scalar>,
{
    const VALUES: [f64; 9] = [
        0.0,
        -0.0,
        1.5,
        -2.25,
        1e-40,
        3e30,
        f64::INFINITY,
        -f64::INFINITY,
        f64::NAN,
    ];
    check_vector::<V, N>();
    let values = |first: usize| -> [V::Scalar; N] {
        std::array::from_fn(|lane| Float::of(VALUES[(first + lane) % VALUES.len()]))
    };
    // This tells the zeros apart, and takes any NaN for any other.
    let same = |found: V, expected: [V::Scalar; N], name: &str| {
        assert_eq!(
            format!("{:?}", lanes::<V, N>(found)),
            format!("{expected:?}"),
            "{name}"
        );
    };
    for pair in 0..VALUES.len().pow(2) {
        let [a, b, c, d] = [pair / VALUES.len(), pair, 2, 3].map(values);
        let [x, y, z, w]: [V; 4] = [a, b, c, d].map(vector);
        macro_rules! compare {
            ($($method:ident($($vector:ident $array:ident),*)),*) => {$(
                same(x.$method($($vector),*), FloatVector::$method(a, $($array),*), stringify!($method));
            )*};
        }
        compare! {
            sqrt(), floor(), to_exponent(), exponent_bits(), halve_bits(),
            sub(y b), mul(y b), div(y b), above(y b), below(y b), maximum(y b), minimum(y b),
            and(y b), xor(y b), add_bits(y b), sub_bits(y b),
            zero_if_less(y b, z c), if_less(y b, z c, w d), if_equal(y b, z c, w d)
        }
        for apart in (0..N.ilog2()).map(|power| size_of::<V::Scalar>() << power) {
            same(x.swap(apart), FloatVector::swap(a, apart), "swap");
        }
        let conditions: Vec<bool> = (0..pair % N + 1)
            .map(|lane| pair >> (lane % 7) & 1 == 1)
            .collect();
        // SAFETY: there are that many conditions.
        let chosen = unsafe { V::choose(conditions.as_ptr().cast(), conditions.len(), x, y) };
        let chosen = lanes::<V, N>(chosen);
        for (lane, &condition) in conditions.iter().enumerate() {
            let expected = if condition { a[lane] } else { b[lane] };
            assert_eq!(format!("{:?}", chosen[lane]), format!("{expected:?}"));
        }
    }
}

#[test]
fn portable_vectors_agree_with_arrays() {
    check_floats::<F32x4, 4>();
    check_floats::<F64x2, 2>();
    check_vector::<[i32; 4], 4>();
    check_vector::<[i64; 2], 2>();
}

#[test]
fn the_vectors_of_each_available_level_agree_with_arrays() {
    if has(Simd::Avx2) {
        check_vector::<F32x2, 2>();
        check_vector::<__m128, 4>();
        check_vector::<__m128d, 2>();
        check_vector::<I32x8, 8>();
        check_floats::<__m256, 8>();
        check_floats::<__m256d, 4>();
    }
    if has(Simd::Avx512) {
        check_floats::<__m512, 16>();
        check_floats::<__m512d, 8>();
    }
    if has(Simd::Neon) {
        check_floats::<float32x4_t, 4>();
        check_floats::<float64x2_t, 2>();
    }
}

//! NEON vectors.

use std::arch::aarch64::*;

use super::floats::FloatVector;
use super::vector::Vector;

macro_rules! neon {
    (
        $vector:ty, $scalar:ty: $splat:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident
        $neg:ident $sqrt:ident $floor:ident $less:ident $equal:ident $select:ident,
        $evens:ident $odds:ident $zip_low:ident $zip_high:ident,
        $bits:ident $of_bits:ident $and:ident $xor:ident $add_bits:ident $sub_bits:ident
        $left:ident $right:ident,
        $fraction:literal, |$v:ident, $bytes:ident| $swapped:expr
    ) => {
        impl Vector for $vector {
            type Scalar = $scalar;

            intrinsics! {
                fn splat(value: $scalar) -> Self { $splat(value) }
                fn add(self, other: Self) -> Self { $add(self, other) }
                fn add_product(self, a: Self, b: Self) -> Self { $fma(self, a, b) }
                fn times_i(self) -> Self { $evens($neg($odds(self, self)), self) }
                fn parts(self) -> [Self; 2] { [$evens(self, self), $odds(self, self)] }
                fn zip(self, other: Self) -> [Self; 2] { [$zip_low(self, other), $zip_high(self, other)] }
            }
        }

        impl FloatVector for $vector {
            intrinsics! {
                fn sub(self, b: Self) -> Self { $sub(self, b) }
                fn mul(self, b: Self) -> Self { $mul(self, b) }
                fn div(self, b: Self) -> Self { $div(self, b) }
                fn sqrt(self) -> Self { $sqrt(self) }
                fn floor(self) -> Self { $floor(self) }
                // NEON's own maximum and minimum order the two zeros, which x86's do not.
                fn above(self, b: Self) -> Self { $select($less(b, self), self, b) }
                fn below(self, b: Self) -> Self { $select($less(self, b), self, b) }
                fn if_less(self, b: Self, then: Self, or: Self) -> Self { $select($less(self, b), then, or) }
                fn if_equal(self, b: Self, then: Self, or: Self) -> Self { $select($equal(self, b), then, or) }
                fn and(self, b: Self) -> Self { $of_bits($and($bits(self), $bits(b))) }
                fn xor(self, b: Self) -> Self { $of_bits($xor($bits(self), $bits(b))) }
                fn add_bits(self, b: Self) -> Self { $of_bits($add_bits($bits(self), $bits(b))) }
                fn sub_bits(self, b: Self) -> Self { $of_bits($sub_bits($bits(self), $bits(b))) }
                fn to_exponent(self) -> Self { $of_bits($left::<$fraction>($bits(self))) }
                fn exponent_bits(self) -> Self { $of_bits($right::<$fraction>($bits(self))) }
                fn halve_bits(self) -> Self { $of_bits($right::<1>($bits(self))) }
                fn swap(self, $bytes: usize) -> Self {
                    let $v = self;
                    $swapped
                }
            }
        }
    };
}

neon!(
    float32x4_t, f32: vdupq_n_f32 vaddq_f32 vsubq_f32 vmulq_f32 vdivq_f32 vfmaq_f32
    vnegq_f32 vsqrtq_f32 vrndmq_f32 vcltq_f32 vceqq_f32 vbslq_f32,
    vtrn1q_f32 vtrn2q_f32 vzip1q_f32 vzip2q_f32,
    vreinterpretq_u32_f32 vreinterpretq_f32_u32 vandq_u32 veorq_u32 vaddq_u32 vsubq_u32
    vshlq_n_u32 vshrq_n_u32,
    23, |v, bytes| if bytes == 8 { vextq_f32::<2>(v, v) } else { vrev64q_f32(v) }
);
neon!(
    float64x2_t, f64: vdupq_n_f64 vaddq_f64 vsubq_f64 vmulq_f64 vdivq_f64 vfmaq_f64
    vnegq_f64 vsqrtq_f64 vrndmq_f64 vcltq_f64 vceqq_f64 vbslq_f64,
    vtrn1q_f64 vtrn2q_f64 vzip1q_f64 vzip2q_f64,
    vreinterpretq_u64_f64 vreinterpretq_f64_u64 vandq_u64 veorq_u64 vaddq_u64 vsubq_u64
    vshlq_n_u64 vshrq_n_u64,
    52, |v, _bytes| vextq_f64::<1>(v, v)
);

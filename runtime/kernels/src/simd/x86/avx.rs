//! AVX2 and AVX-512 vectors, and the narrower ones with fused multiply-add that small products use.

use std::arch::x86_64::*;

use super::super::floats::FloatVector;
use super::super::vector::{Vector, read, write};
use super::stream::stream_words;

/// The methods of [`Vector`] that are one or two intrinsics on every vector of floats. The list
/// holds the controls that swap the lanes of each pair, repeat the first and repeat the second.
macro_rules! arithmetic {
    ($scalar:ty: $splat:ident, $add:ident, $fma:ident, $fma_alternating:ident, $permute:ident,
     [$swap:literal, $evens:literal, $odds:literal], $zip_low:ident, $zip_high:ident) => {
        type Scalar = $scalar;

        intrinsics! {
            fn splat(value: $scalar) -> Self { $splat(value) }
            fn add(self, other: Self) -> Self { $add(self, other) }
            fn add_product(self, a: Self, b: Self) -> Self { $fma(a, b, self) }
            fn times_i(self) -> Self { $fma_alternating($splat(0.0), $splat(0.0), $permute::<$swap>(self)) }
            fn parts(self) -> [Self; 2] { [$permute::<$evens>(self), $permute::<$odds>(self)] }
            fn zip(self, other: Self) -> [Self; 2] { [$zip_low(self, other), $zip_high(self, other)] }
        }
    };
}

/// The methods of [`FloatVector`] that differ between the types only in the names of intrinsics.
macro_rules! float_arithmetic {
    (
        $sub:ident $mul:ident $div:ident
        $sqrt:ident $max:ident $min:ident $and:ident $xor:ident $stream:ident,
        $bits:ident $of_bits:ident $add_bits:ident $sub_bits:ident $left:ident $right:ident,
        $fraction:literal, |$vector:ident| { $($bytes:pat => $swapped:expr,)* }
    ) => {
        intrinsics! {
            fn sub(self, b: Self) -> Self { $sub(self, b) }
            fn mul(self, b: Self) -> Self { $mul(self, b) }
            fn div(self, b: Self) -> Self { $div(self, b) }
            fn sqrt(self) -> Self { $sqrt(self) }
            fn above(self, b: Self) -> Self { $max(self, b) }
            fn below(self, b: Self) -> Self { $min(self, b) }
            fn and(self, b: Self) -> Self { $and(self, b) }
            fn xor(self, b: Self) -> Self { $xor(self, b) }
            fn add_bits(self, b: Self) -> Self { $of_bits($add_bits($bits(self), $bits(b))) }
            fn sub_bits(self, b: Self) -> Self { $of_bits($sub_bits($bits(self), $bits(b))) }
            fn to_exponent(self) -> Self { $of_bits($left::<$fraction>($bits(self))) }
            fn exponent_bits(self) -> Self { $of_bits($right::<$fraction>($bits(self))) }
            fn halve_bits(self) -> Self { $of_bits($right::<1>($bits(self))) }
            fn swap(self, bytes: usize) -> Self {
                let $vector = self;
                match bytes { $($bytes => $swapped,)* }
            }
        }

        #[inline(always)]
        unsafe fn stream<const WHOLE: bool>(self, to: *mut u8, len: usize) {
            // SAFETY: the caller's promise.
            unsafe {
                if WHOLE || len == Self::LANES {
                    $stream(to.cast(), self);
                } else {
                    stream_words(self, to, len);
                }
            }
        }
    };
}

macro_rules! avx2_memory {
    ($load_masked:ident, $load_halves:ident, $bits:ident) => {
        const MASKED_LOADS: bool = true;

        intrinsics! {
            unsafe fn load_pieces(piece: impl Fn(usize) -> *const u8) -> Self {
                $load_halves(piece(1).cast(), piece(0).cast())
            }
            unsafe fn load_first(from: *const u8, bytes: usize) -> Self {
                $load_masked(from.cast(), first_bytes(bytes))
            }
            unsafe fn store_first(self, to: *mut u8, bytes: usize) -> () {
                store_pieces($bits(self), to, bytes)
            }
        }

        #[inline(always)]
        unsafe fn store_lanes<const WHOLE: bool>(self, to: *mut u8, len: usize) {
            // SAFETY: the caller's promise.
            unsafe {
                if WHOLE {
                    write(to, self)
                } else {
                    self.store_first(to, len * size_of::<Self::Scalar>())
                }
            }
        }
    };
}

macro_rules! avx2_masks {
    ($compare:ident $blend:ident $or:ident $floor:ident $of_bits:ident $widen:ident $greater:ident) => {
        intrinsics! {
            fn floor(self) -> Self { $floor(self) }
            fn if_less(self, b: Self, then: Self, or: Self) -> Self { $blend(or, then, $compare::<_CMP_LT_OQ>(self, b)) }
            fn if_equal(self, b: Self, then: Self, or: Self) -> Self { $blend(or, then, $compare::<_CMP_EQ_OQ>(self, b)) }
            fn zero_if_less(self, b: Self, value: Self) -> Self { value.and($compare::<_CMP_NLT_UQ>(self, b)) }
            fn propagate_nan(self, result: Self) -> Self { $or(result, $compare::<_CMP_UNORD_Q>(self, self)) }
            unsafe fn choose(conditions: *const u8, len: usize, then: Self, or: Self) -> Self {
                let truths = $widen(_mm_cvtsi64_si128(load_bytes(conditions, len) as i64));
                $blend(or, then, $of_bits($greater(truths, _mm256_setzero_si256())))
            }
        }
    };
}

/// The mask of the first 4, 8, … or 32 bytes.
///
/// # Safety
///
/// The CPU must have AVX2.
#[inline]
#[target_feature(enable = "avx2")]
fn first_bytes(bytes: usize) -> __m256i {
    let starts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes as i32), starts)
}

/// Stores the first 4, 8, … or 32 bytes. A masked store takes 12 cycles on Zen 3.
///
/// # Safety
///
/// Those bytes must be writable, and the CPU must have AVX2.
#[inline(always)]
unsafe fn store_pieces(vector: __m256i, mut to: *mut u8, bytes: usize) {
    // SAFETY: the pieces add up to `bytes`.
    unsafe {
        if bytes == 32 {
            return write(to, vector);
        }
        let mut rest = _mm256_castsi256_si128(vector);
        if bytes & 16 != 0 {
            write(to, rest);
            (rest, to) = (_mm256_extracti128_si256::<1>(vector), to.wrapping_add(16));
        }
        if bytes & 8 != 0 {
            write(to, _mm_cvtsi128_si64(rest));
            (rest, to) = (_mm_unpackhi_epi64(rest, rest), to.wrapping_add(8));
        }
        if bytes & 4 != 0 {
            write(to, _mm_cvtsi128_si32(rest));
        }
    }
}

/// The first 1 to 8 bytes, and then zeros.
///
/// # Safety
///
/// Those bytes must be readable.
#[inline(always)]
unsafe fn load_bytes(from: *const u8, len: usize) -> u64 {
    // SAFETY: every read starts and ends within `len` bytes.
    unsafe {
        let byte = |at: usize| u64::from(*from.wrapping_add(at)) << (8 * at);
        let word = |at: usize| u64::from(read::<u32>(from.wrapping_add(at)));
        match len {
            8 => read(from),
            4.. => word(0) | word(len - 4) << (8 * (len - 4)),
            _ => byte(0) | byte(len / 2) | byte(len - 1),
        }
    }
}

macro_rules! avx512_memory {
    ($load_masked:ident, $store_masked:ident, $from_floats:expr) => {
        const MASKED_LOADS: bool = true;
        const MASKED_STORES: bool = true;

        intrinsics! {
            unsafe fn load_pieces(piece: impl Fn(usize) -> *const u8) -> Self {
                let vector = _mm512_castps128_ps512(_mm_loadu_ps(piece(0).cast()));
                let vector = _mm512_insertf32x4::<1>(vector, _mm_loadu_ps(piece(1).cast()));
                let vector = _mm512_insertf32x4::<2>(vector, _mm_loadu_ps(piece(2).cast()));
                $from_floats(_mm512_insertf32x4::<3>(vector, _mm_loadu_ps(piece(3).cast())))
            }
            unsafe fn load_first(from: *const u8, bytes: usize) -> Self {
                $load_masked(first_lanes(bytes / size_of::<Self::Scalar>()) as _, from.cast())
            }
            unsafe fn store_first(self, to: *mut u8, bytes: usize) -> () {
                $store_masked(to.cast(), first_lanes(bytes / size_of::<Self::Scalar>()) as _, self)
            }
        }

        #[inline(always)]
        unsafe fn load_lanes<const WHOLE: bool>(from: *const u8, len: usize) -> Self {
            // SAFETY: the caller's promise. Lanes outside the mask are not read.
            unsafe {
                if WHOLE {
                    read(from)
                } else {
                    $load_masked(first_lanes(len) as _, from.cast())
                }
            }
        }

        #[inline(always)]
        unsafe fn store_lanes<const WHOLE: bool>(self, to: *mut u8, len: usize) {
            // SAFETY: the caller's promise. Lanes outside the mask are not written.
            unsafe {
                if WHOLE {
                    write(to, self)
                } else {
                    $store_masked(to.cast(), first_lanes(len) as _, self)
                }
            }
        }
    };
}

macro_rules! avx512_masks {
    ($compare:ident $blend:ident $round:ident $scale:ident) => {
        intrinsics! {
            fn floor(self) -> Self { $round::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self) }
            fn if_less(self, b: Self, then: Self, or: Self) -> Self { $blend($compare::<_CMP_LT_OQ>(self, b), or, then) }
            fn if_equal(self, b: Self, then: Self, or: Self) -> Self { $blend($compare::<_CMP_EQ_OQ>(self, b), or, then) }
            fn propagate_nan(self, result: Self) -> Self { $blend($compare::<_CMP_ORD_Q>(self, self), self, result) }
            fn scale(self, n: Self, _rounded: Self) -> Self { $scale(self, n) }
            unsafe fn choose(conditions: *const u8, len: usize, then: Self, or: Self) -> Self {
                let truths = _mm_maskz_loadu_epi8(first_lanes(len), conditions.cast());
                $blend(_mm_test_epi8_mask(truths, truths) as _, or, then)
            }
        }
    };
}

#[inline(always)]
fn first_lanes(len: usize) -> u16 {
    !u32::MAX.wrapping_shl(len as u32) as u16
}

impl Vector for __m128 {
    arithmetic!(f32: _mm_set1_ps, _mm_add_ps, _mm_fmadd_ps, _mm_fmaddsub_ps,
        _mm_permute_ps, [0xb1, 0xa0, 0xf5], _mm_unpacklo_ps, _mm_unpackhi_ps);
}

impl Vector for __m128d {
    arithmetic!(f64: _mm_set1_pd, _mm_add_pd, _mm_fmadd_pd, _mm_fmaddsub_pd,
        _mm_permute_pd, [0x1, 0, 0x3], _mm_unpacklo_pd, _mm_unpackhi_pd);
}

/// Two `f32`, in the low half of a register.
#[derive(Clone, Copy)]
pub(crate) struct F32x2(__m128);

impl Vector for F32x2 {
    type Scalar = f32;
    const BYTES: usize = 8;

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm_set1_ps(value)) }
        fn add(self, other: Self) -> Self { Self(_mm_add_ps(self.0, other.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm_fmadd_ps(a.0, b.0, self.0)) }
        fn times_i(self) -> Self { Self(_mm_fmaddsub_ps(_mm_setzero_ps(), _mm_setzero_ps(), _mm_permute_ps::<0xb1>(self.0))) }
        fn parts(self) -> [Self; 2] { [Self(_mm_permute_ps::<0xa0>(self.0)), Self(_mm_permute_ps::<0xf5>(self.0))] }
        fn zip(self, other: Self) -> [Self; 2] {
            let both = _mm_unpacklo_ps(self.0, other.0);
            [Self(both), Self(_mm_movehl_ps(both, both))]
        }
        unsafe fn load(from: *const u8) -> Self { Self(_mm_castsi128_ps(_mm_loadu_si64(from))) }
        unsafe fn store(self, to: *mut u8) -> () { _mm_storeu_si64(to, _mm_castps_si128(self.0)) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct I32x8(__m256i);

impl Vector for I32x8 {
    type Scalar = i32;
    const MASKED_LOADS: bool = true;

    intrinsics! {
        fn splat(value: i32) -> Self { Self(_mm256_set1_epi32(value)) }
        fn add(self, other: Self) -> Self { Self(_mm256_add_epi32(self.0, other.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { self.add(Self(_mm256_mullo_epi32(a.0, b.0))) }
        fn times_i(self) -> Self {
            let signs = _mm256_setr_epi32(-1, 1, -1, 1, -1, 1, -1, 1);
            Self(_mm256_sign_epi32(_mm256_shuffle_epi32::<0xb1>(self.0), signs))
        }
        fn parts(self) -> [Self; 2] {
            [Self(_mm256_shuffle_epi32::<0xa0>(self.0)), Self(_mm256_shuffle_epi32::<0xf5>(self.0))]
        }
        fn zip(self, other: Self) -> [Self; 2] {
            [Self(_mm256_unpacklo_epi32(self.0, other.0)), Self(_mm256_unpackhi_epi32(self.0, other.0))]
        }
        unsafe fn load_pieces(piece: impl Fn(usize) -> *const u8) -> Self {
            Self(_mm256_loadu2_m128i(piece(1).cast(), piece(0).cast()))
        }
        unsafe fn load_first(from: *const u8, bytes: usize) -> Self {
            Self(_mm256_maskload_epi32(from.cast(), first_bytes(bytes)))
        }
        unsafe fn store_first(self, to: *mut u8, bytes: usize) -> () { store_pieces(self.0, to, bytes) }
    }
}

impl Vector for __m256 {
    arithmetic!(f32: _mm256_set1_ps, _mm256_add_ps, _mm256_fmadd_ps, _mm256_fmaddsub_ps,
        _mm256_permute_ps, [0xb1, 0xa0, 0xf5], _mm256_unpacklo_ps, _mm256_unpackhi_ps);
    avx2_memory!(_mm256_maskload_ps, _mm256_loadu2_m128, _mm256_castps_si256);
}

impl FloatVector for __m256 {
    float_arithmetic!(
        _mm256_sub_ps _mm256_mul_ps _mm256_div_ps
        _mm256_sqrt_ps _mm256_max_ps _mm256_min_ps _mm256_and_ps _mm256_xor_ps _mm256_stream_ps,
        _mm256_castps_si256 _mm256_castsi256_ps _mm256_add_epi32 _mm256_sub_epi32
        _mm256_slli_epi32 _mm256_srli_epi32,
        23, |v| {
            16 => _mm256_permute2f128_ps::<1>(v, v),
            8 => _mm256_permute_ps::<0x4e>(v),
            _ => _mm256_permute_ps::<0xb1>(v),
        }
    );
    avx2_masks!(
        _mm256_cmp_ps _mm256_blendv_ps _mm256_or_ps _mm256_floor_ps
        _mm256_castsi256_ps _mm256_cvtepu8_epi32 _mm256_cmpgt_epi32
    );
}

impl Vector for __m256d {
    arithmetic!(f64: _mm256_set1_pd, _mm256_add_pd, _mm256_fmadd_pd, _mm256_fmaddsub_pd,
        _mm256_permute_pd, [0x5, 0, 0xf], _mm256_unpacklo_pd, _mm256_unpackhi_pd);
    avx2_memory!(_mm256_maskload_pd, _mm256_loadu2_m128d, _mm256_castpd_si256);
}

impl FloatVector for __m256d {
    float_arithmetic!(
        _mm256_sub_pd _mm256_mul_pd _mm256_div_pd
        _mm256_sqrt_pd _mm256_max_pd _mm256_min_pd _mm256_and_pd _mm256_xor_pd _mm256_stream_pd,
        _mm256_castpd_si256 _mm256_castsi256_pd _mm256_add_epi64 _mm256_sub_epi64
        _mm256_slli_epi64 _mm256_srli_epi64,
        52, |v| {
            16 => _mm256_permute2f128_pd::<1>(v, v),
            _ => _mm256_permute_pd::<5>(v),
        }
    );
    avx2_masks!(
        _mm256_cmp_pd _mm256_blendv_pd _mm256_or_pd _mm256_floor_pd
        _mm256_castsi256_pd _mm256_cvtepu8_epi64 _mm256_cmpgt_epi64
    );
}

impl Vector for __m512 {
    arithmetic!(f32: _mm512_set1_ps, _mm512_add_ps, _mm512_fmadd_ps, _mm512_fmaddsub_ps,
        _mm512_permute_ps, [0xb1, 0xa0, 0xf5], _mm512_unpacklo_ps, _mm512_unpackhi_ps);
    avx512_memory!(_mm512_maskz_loadu_ps, _mm512_mask_storeu_ps, Self::from);
}

impl FloatVector for __m512 {
    float_arithmetic!(
        _mm512_sub_ps _mm512_mul_ps _mm512_div_ps
        _mm512_sqrt_ps _mm512_max_ps _mm512_min_ps _mm512_and_ps _mm512_xor_ps _mm512_stream_ps,
        _mm512_castps_si512 _mm512_castsi512_ps _mm512_add_epi32 _mm512_sub_epi32
        _mm512_slli_epi32 _mm512_srli_epi32,
        23, |v| {
            32 => _mm512_shuffle_f32x4::<0x4e>(v, v),
            16 => _mm512_shuffle_f32x4::<0xb1>(v, v),
            8 => _mm512_permute_ps::<0x4e>(v),
            _ => _mm512_permute_ps::<0xb1>(v),
        }
    );
    avx512_masks!(_mm512_cmp_ps_mask _mm512_mask_blend_ps _mm512_roundscale_ps _mm512_scalef_ps);
}

impl Vector for __m512d {
    arithmetic!(f64: _mm512_set1_pd, _mm512_add_pd, _mm512_fmadd_pd, _mm512_fmaddsub_pd,
        _mm512_permute_pd, [0x55, 0, 0xff], _mm512_unpacklo_pd, _mm512_unpackhi_pd);
    avx512_memory!(
        _mm512_maskz_loadu_pd,
        _mm512_mask_storeu_pd,
        _mm512_castps_pd
    );
}

impl FloatVector for __m512d {
    float_arithmetic!(
        _mm512_sub_pd _mm512_mul_pd _mm512_div_pd
        _mm512_sqrt_pd _mm512_max_pd _mm512_min_pd _mm512_and_pd _mm512_xor_pd _mm512_stream_pd,
        _mm512_castpd_si512 _mm512_castsi512_pd _mm512_add_epi64 _mm512_sub_epi64
        _mm512_slli_epi64 _mm512_srli_epi64,
        52, |v| {
            32 => _mm512_shuffle_f64x2::<0x4e>(v, v),
            16 => _mm512_shuffle_f64x2::<0xb1>(v, v),
            _ => _mm512_permute_pd::<0x55>(v),
        }
    );
    avx512_masks!(_mm512_cmp_pd_mask _mm512_mask_blend_pd _mm512_roundscale_pd _mm512_scalef_pd);
}

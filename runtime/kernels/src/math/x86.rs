//! AVX2 and AVX-512 vectors of floats.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Lanes;

/// Defines methods whose operands and result are all vectors.
macro_rules! methods {
    ($($method:ident($a:ident $(, $other:ident)*) $body:expr;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> Self {
            let $a = self;
            // SAFETY: only code for a level that has these intrinsics names the type.
            unsafe { $body }
        }
    )*};
}

/// The methods that differ between the types only in the names of their intrinsics.
macro_rules! common {
    (
        $float:ident: $splat:ident $add:ident $sub:ident $mul:ident $div:ident $fma:ident
        $sqrt:ident $max:ident $min:ident $and:ident $xor:ident $stream:ident,
        $bits:ident $of_bits:ident $add_bits:ident $sub_bits:ident $left:ident $right:ident,
        $fraction:literal, |$vector:ident| { $($bytes:pat => $swapped:expr,)* }
    ) => {
        type Element = $float;
        const HAS_MASKS: bool = true;

        methods! {
            add(a, b) $add(a, b);
            sub(a, b) $sub(a, b);
            mul(a, b) $mul(a, b);
            div(a, b) $div(a, b);
            mul_add(a, b, c) $fma(a, b, c);
            sqrt(a) $sqrt(a);
            above(a, b) $max(a, b);
            below(a, b) $min(a, b);
            and(a, b) $and(a, b);
            xor(a, b) $xor(a, b);
            add_bits(a, b) $of_bits($add_bits($bits(a), $bits(b)));
            sub_bits(a, b) $of_bits($sub_bits($bits(a), $bits(b)));
            to_exponent(a) $of_bits($left::<$fraction>($bits(a)));
            exponent_bits(a) $of_bits($right::<$fraction>($bits(a)));
            halve_bits(a) $of_bits($right::<1>($bits(a)));
        }

        #[inline(always)]
        fn splat(element: $float) -> Self {
            // SAFETY: only code for a level that has this intrinsic names the type.
            unsafe { $splat(element) }
        }

        #[inline(always)]
        fn swap(self, bytes: usize) -> Self {
            let $vector = self;
            // SAFETY: only code for a level that has these intrinsics names the type.
            unsafe { match bytes { $($bytes => $swapped,)* } }
        }

        #[inline(always)]
        unsafe fn stream(self, to: *mut u8) {
            // SAFETY: the caller's promise.
            unsafe { $stream(to.cast(), self) }
        }
    };
}

/// Unlike `read_unaligned`, this adds no checks to a debug build.
#[repr(C, packed)]
struct Unaligned<T>(T);

macro_rules! avx2 {
    ($compare:ident $blend:ident $or:ident $floor:ident $load:ident $of_bits:ident $bits:ident $widen:ident $greater:ident) => {
        methods! {
            floor(a) $floor(a);
            if_less(a, b, then, or) $blend(or, then, $compare::<_CMP_LT_OQ>(a, b));
            if_equal(a, b, then, or) $blend(or, then, $compare::<_CMP_EQ_OQ>(a, b));
            zero_if_less(a, b, value) value.and($compare::<_CMP_NLT_UQ>(a, b));
            spoil(a, result) $or(result, $compare::<_CMP_UNORD_Q>(a, a));
        }

        #[inline(always)]
        unsafe fn load(from: *const u8, len: usize) -> Self {
            // SAFETY: the caller's promise. Lanes outside the mask are not read.
            unsafe {
                if len == Self::LEN {
                    return (*from.cast::<Unaligned<Self>>()).0;
                }
                let starts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
                let bytes = _mm256_set1_epi32((len * size_of::<Self::Element>()) as i32);
                $load(from.cast(), _mm256_cmpgt_epi32(bytes, starts))
            }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut u8, len: usize) {
            // SAFETY: the caller's promise.
            unsafe { store_pieces($bits(self), to, len * size_of::<Self::Element>()) }
        }

        #[inline(always)]
        unsafe fn choose(conditions: *const u8, len: usize, then: Self, or: Self) -> Self {
            // SAFETY: the caller's promise.
            unsafe {
                let truths = $widen(_mm_cvtsi64_si128(load_bytes(conditions, len) as i64));
                $blend(or, then, $of_bits($greater(truths, _mm256_setzero_si256())))
            }
        }
    };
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
            return *to.cast() = Unaligned(vector);
        }
        let mut rest = _mm256_castsi256_si128(vector);
        if bytes & 16 != 0 {
            *to.cast() = Unaligned(rest);
            (rest, to) = (_mm256_extracti128_si256::<1>(vector), to.wrapping_add(16));
        }
        if bytes & 8 != 0 {
            *to.cast() = Unaligned(_mm_cvtsi128_si64(rest));
            (rest, to) = (_mm_unpackhi_epi64(rest, rest), to.wrapping_add(8));
        }
        if bytes & 4 != 0 {
            *to.cast() = Unaligned(_mm_cvtsi128_si32(rest));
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
        let word = |at: usize| u64::from((*from.wrapping_add(at).cast::<Unaligned<u32>>()).0);
        match len {
            8 => (*from.cast::<Unaligned<u64>>()).0,
            4.. => word(0) | word(len - 4) << (8 * (len - 4)),
            _ => byte(0) | byte(len / 2) | byte(len - 1),
        }
    }
}

macro_rules! avx512 {
    ($compare:ident $blend:ident $round:ident $scale:ident $load:ident $store:ident) => {
        methods! {
            floor(a) $round::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
            if_less(a, b, then, or) $blend($compare::<_CMP_LT_OQ>(a, b), or, then);
            if_equal(a, b, then, or) $blend($compare::<_CMP_EQ_OQ>(a, b), or, then);
            spoil(a, result) $blend($compare::<_CMP_ORD_Q>(a, a), a, result);
            scale(a, n, _rounded) $scale(a, n);
        }

        #[inline(always)]
        unsafe fn load(from: *const u8, len: usize) -> Self {
            // SAFETY: the caller's promise. Lanes outside the mask are not read.
            unsafe { $load(first_lanes(len) as _, from.cast()) }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut u8, len: usize) {
            // SAFETY: the caller's promise. Lanes outside the mask are not written.
            unsafe { $store(to.cast(), first_lanes(len) as _, self) }
        }

        #[inline(always)]
        unsafe fn choose(conditions: *const u8, len: usize, then: Self, or: Self) -> Self {
            // SAFETY: the caller's promise. Lanes outside the mask are not read.
            unsafe {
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

impl Lanes for __m256 {
    common!(
        f32: _mm256_set1_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps _mm256_fmadd_ps
        _mm256_sqrt_ps _mm256_max_ps _mm256_min_ps _mm256_and_ps _mm256_xor_ps _mm256_stream_ps,
        _mm256_castps_si256 _mm256_castsi256_ps _mm256_add_epi32 _mm256_sub_epi32
        _mm256_slli_epi32 _mm256_srli_epi32,
        23, |v| {
            16 => _mm256_permute2f128_ps::<1>(v, v),
            8 => _mm256_permute_ps::<0x4e>(v),
            _ => _mm256_permute_ps::<0xb1>(v),
        }
    );
    avx2!(
        _mm256_cmp_ps _mm256_blendv_ps _mm256_or_ps _mm256_floor_ps _mm256_maskload_ps
        _mm256_castsi256_ps _mm256_castps_si256 _mm256_cvtepu8_epi32 _mm256_cmpgt_epi32
    );
}

impl Lanes for __m256d {
    common!(
        f64: _mm256_set1_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd _mm256_fmadd_pd
        _mm256_sqrt_pd _mm256_max_pd _mm256_min_pd _mm256_and_pd _mm256_xor_pd _mm256_stream_pd,
        _mm256_castpd_si256 _mm256_castsi256_pd _mm256_add_epi64 _mm256_sub_epi64
        _mm256_slli_epi64 _mm256_srli_epi64,
        52, |v| {
            16 => _mm256_permute2f128_pd::<1>(v, v),
            _ => _mm256_permute_pd::<5>(v),
        }
    );
    avx2!(
        _mm256_cmp_pd _mm256_blendv_pd _mm256_or_pd _mm256_floor_pd _mm256_maskload_pd
        _mm256_castsi256_pd _mm256_castpd_si256 _mm256_cvtepu8_epi64 _mm256_cmpgt_epi64
    );
}

impl Lanes for __m512 {
    common!(
        f32: _mm512_set1_ps _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_fmadd_ps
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
    avx512!(
        _mm512_cmp_ps_mask _mm512_mask_blend_ps _mm512_roundscale_ps _mm512_scalef_ps
        _mm512_maskz_loadu_ps _mm512_mask_storeu_ps
    );
}

impl Lanes for __m512d {
    common!(
        f64: _mm512_set1_pd _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd _mm512_fmadd_pd
        _mm512_sqrt_pd _mm512_max_pd _mm512_min_pd _mm512_and_pd _mm512_xor_pd _mm512_stream_pd,
        _mm512_castpd_si512 _mm512_castsi512_pd _mm512_add_epi64 _mm512_sub_epi64
        _mm512_slli_epi64 _mm512_srli_epi64,
        52, |v| {
            32 => _mm512_shuffle_f64x2::<0x4e>(v, v),
            16 => _mm512_shuffle_f64x2::<0xb1>(v, v),
            _ => _mm512_permute_pd::<0x55>(v),
        }
    );
    avx512!(
        _mm512_cmp_pd_mask _mm512_mask_blend_pd _mm512_roundscale_pd _mm512_scalef_pd
        _mm512_maskz_loadu_pd _mm512_mask_storeu_pd
    );
}

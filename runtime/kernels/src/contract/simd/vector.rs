//! What the kernels ask of a vector register, and plain arrays that do it on any processor.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::mem::MaybeUninit;

use super::number::Number;

/// Vectors shuffle cheaply only within pieces of this many bytes.
pub const PIECE: usize = 16;

/// `LANES` scalars. Any vector that packing uses is a whole number of pieces.
///
/// # Safety
///
/// Every method needs the processor to have the vector's instruction set. Pointers must be aligned
/// for a scalar and valid for the bytes that the method says it moves, and no others are touched.
#[allow(
    clippy::missing_safety_doc,
    reason = "the methods share the terms above"
)]
pub trait Vector: Copy {
    type Scalar: Number;
    const BYTES: usize = size_of::<Self>();
    const LANES: usize = Self::BYTES / size_of::<Self::Scalar>();
    /// Whether loading and storing part of the vector costs no more than all of it.
    const MASKED: bool = false;

    unsafe fn splat(value: Self::Scalar) -> Self;

    unsafe fn add(self, other: Self) -> Self;

    /// `self + a · b`.
    unsafe fn add_product(self, a: Self, b: Self) -> Self;

    /// Takes pairs of lanes for complex numbers, and multiplies them by the imaginary unit.
    unsafe fn times_i(self) -> Self;

    /// Takes pairs of lanes likewise, and fills each pair with its real part and with its imaginary.
    unsafe fn parts(self) -> [Self; 2];

    /// Within each piece, interleaves the low halves of the two vectors, and the high halves.
    unsafe fn zip(self, other: Self) -> [Self; 2];

    /// Loads piece number `n` from `piece(n)`.
    #[inline(always)]
    unsafe fn load_pieces(piece: impl Fn(usize) -> *const u8) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self::load(piece(0)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads the first `bytes` bytes, one or more lanes, and zeroes the other lanes.
    #[inline(always)]
    unsafe fn load_first(from: *const u8, bytes: usize) -> Self {
        let mut vector = MaybeUninit::<Self>::zeroed();
        // SAFETY: the caller vouches for the pointer, and all bits zero is a valid vector.
        unsafe {
            copy_short(from, vector.as_mut_ptr().cast(), bytes);
            vector.assume_init()
        }
    }

    /// Stores the first `bytes` bytes, one or more lanes.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, bytes: usize) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { copy_short((&raw const self).cast(), to, bytes) }
    }
}

/// Copies 4 to 32 bytes with a move of constant length at each end, avoiding a call to `memcpy`.
/// Wider vectors must bring their own partial loads and stores.
///
/// # Safety
///
/// `bytes` must be in that range, readable at `from` and writable at `to`, with no overlap.
#[inline(always)]
unsafe fn copy_short(from: *const u8, to: *mut u8, bytes: usize) {
    let ends = |part: usize| {
        for start in [0, bytes - part] {
            // SAFETY: both moves lie within `bytes`, which the caller vouches for.
            unsafe { from.add(start).copy_to_nonoverlapping(to.add(start), part) };
        }
    };
    match bytes {
        16.. => ends(16),
        8.. => ends(8),
        _ => ends(4),
    }
}

/// Keeps the compiler from unrolling a loop, which would only cost time to build.
#[inline(always)]
pub fn keep_rolled() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// Hides how `pointer` was computed. The compiler would otherwise give each of its offsets in an
/// unrolled loop a register of its own, and run out.
#[inline(always)]
pub fn opaque(pointer: *const u8) -> *const u8 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    return pointer.map_addr(|mut address| unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags));
        address
    });
    #[cfg(not(target_arch = "x86_64"))]
    pointer
}

/// Uninitialised bytes on the stack, starting on a cache line.
#[repr(align(64))]
pub struct Aligned<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Aligned<BYTES> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// Asks for the cache line at any address, valid or not, to be brought into cache level `LEVEL`,
/// 1 or 2. Stable Rust offers this only on x86-64.
#[inline(always)]
pub fn prefetch<const LEVEL: u8>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 always has SSE, and a prefetch does not fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match LEVEL {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

impl<T: Number, const N: usize> Vector for [T; N] {
    type Scalar = T;

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        [value; N]
    }

    #[inline(always)]
    unsafe fn add(mut self, other: Self) -> Self {
        unroll!(lane < N => self[lane] = self[lane].add(other[lane]));
        self
    }

    #[inline(always)]
    unsafe fn add_product(mut self, a: Self, b: Self) -> Self {
        unroll!(lane < N => self[lane] = self[lane].add_product(a[lane], b[lane]));
        self
    }

    #[inline(always)]
    unsafe fn times_i(self) -> Self {
        from_fn(|lane| match lane % 2 {
            0 => self[lane + 1].neg(),
            _ => self[lane - 1],
        })
    }

    #[inline(always)]
    unsafe fn parts(self) -> [Self; 2] {
        [
            from_fn(|lane| self[lane & !1]),
            from_fn(|lane| self[lane | 1]),
        ]
    }

    /// Only arrays of a single piece are ever zipped or loaded by pieces.
    #[inline(always)]
    unsafe fn zip(self, other: Self) -> [Self; 2] {
        let from = |start: usize| from_fn(|lane| [self, other][lane % 2][start + lane / 2]);
        [from(0), from(N / 2)]
    }
}

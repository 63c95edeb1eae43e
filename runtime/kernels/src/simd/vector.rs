//! What every kernel asks of a vector register: sums, products, shuffles, loads and stores.

use super::number::Number;

/// Vectors shuffle cheaply only within pieces of this many bytes.
pub(crate) const PIECE: usize = 16;

/// `LANES` scalars, laid out as an array. Any vector that packing uses is a whole number of pieces.
///
/// # Safety
///
/// A pointer must be aligned for a scalar, and valid for the bytes that the method says it moves.
/// No others are touched.
#[allow(
    clippy::missing_safety_doc,
    reason = "the methods share the terms above"
)]
pub(crate) trait Vector: Copy {
    type Scalar: Number;
    const BYTES: usize = size_of::<Self>();
    const LANES: usize = Self::BYTES / size_of::<Self::Scalar>();
    /// Whether loading part of the vector is about as quick as loading all of it.
    const MASKED_LOADS: bool = false;
    /// Whether loading and storing part of it both cost no more than all of it.
    const MASKED_STORES: bool = false;
    /// Whether so few processors fall back on this vector that its loops are not worth the build
    /// time of unrolling.
    const IS_RARE: bool = false;

    fn splat(value: Self::Scalar) -> Self;

    fn add(self, other: Self) -> Self;

    /// `self + a · b`, rounded once if the instruction set has fused multiply-add.
    fn add_product(self, a: Self, b: Self) -> Self;

    /// Takes pairs of lanes for complex numbers, and multiplies them by the imaginary unit.
    fn times_i(self) -> Self;

    /// Takes pairs of lanes likewise, and fills each pair with its real part and with its imaginary.
    fn parts(self) -> [Self; 2];

    /// Within each piece, interleaves the low halves of the two vectors, and the high halves.
    fn zip(self, other: Self) -> [Self; 2];

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { read(from) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { write(to, self) }
    }

    /// Loads piece number `n` from `piece(n)`.
    #[inline(always)]
    unsafe fn load_pieces(piece: impl Fn(usize) -> *const u8) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self::load(piece(0)) }
    }

    /// Loads the first `bytes` bytes, one or more lanes, and zeroes the other lanes.
    #[inline]
    unsafe fn load_first(from: *const u8, bytes: usize) -> Self {
        let mut vector = Self::splat(Number::ZERO);
        // SAFETY: the caller vouches for the pointer.
        unsafe { copy_lanes::<Self>(from, (&raw mut vector).cast(), bytes) };
        vector
    }

    /// Stores the first `bytes` bytes, one or more lanes.
    #[inline]
    unsafe fn store_first(self, to: *mut u8, bytes: usize) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { copy_lanes::<Self>((&raw const self).cast(), to, bytes) }
    }

    /// Loads the first `len` lanes, which are often all of them, and are known to be if `WHOLE`.
    #[inline(always)]
    unsafe fn load_lanes<const WHOLE: bool>(from: *const u8, len: usize) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            if const { WHOLE || Self::LANES == 1 } || len == Self::LANES {
                Self::load(from)
            } else {
                Self::load_first(from, len.wrapping_mul(size_of::<Self::Scalar>()))
            }
        }
    }

    /// Stores the first `len` lanes, likewise.
    #[inline(always)]
    unsafe fn store_lanes<const WHOLE: bool>(self, to: *mut u8, len: usize) {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            if const { WHOLE || Self::LANES == 1 } || len == Self::LANES {
                self.store(to);
            } else {
                self.store_first(to, len.wrapping_mul(size_of::<Self::Scalar>()));
            }
        }
    }
}

/// Copies the first few lanes of a `V` one by one, so that the vector can stay in a register.
///
/// # Safety
///
/// `bytes`, at least a lane's, must be readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn copy_lanes<V: Vector>(from: *const u8, to: *mut u8, bytes: usize) {
    let mut at = 0;
    while at < V::BYTES {
        // SAFETY: the lane lies within `bytes`.
        unsafe { write::<V::Scalar>(to.wrapping_add(at), read(from.wrapping_add(at))) };
        at += size_of::<V::Scalar>();
        if at == bytes {
            return;
        }
    }
}

/// Unlike `read_unaligned`, this adds no checks to the loops of a debug build.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// # Safety
///
/// There must be a `T` at `from`, of any alignment, unless it has no size.
#[inline(always)]
pub(crate) unsafe fn read<T: Copy>(from: *const u8) -> T {
    // SAFETY: the caller's promise.
    unsafe { (*from.cast::<Unaligned<T>>()).0 }
}

/// # Safety
///
/// `to` must be writable for a `T`, of any alignment.
#[inline(always)]
pub(crate) unsafe fn write<T: Copy>(to: *mut u8, value: T) {
    // SAFETY: the caller's promise.
    unsafe { *to.cast() = Unaligned(value) }
}

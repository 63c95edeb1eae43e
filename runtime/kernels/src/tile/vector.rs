//! Vector registers of floats and arrays of any element, as the loops of reductions use them.
//!
//! The compiler vectorises a loop that carries many totals unreliably, so float totals are kept in
//! explicit registers. Those of other types are arrays of a register's size.

#![allow(unsafe_code)]

use super::Cursor;
use super::rules::Rule;
use crate::math::{Float, Lanes};

/// Some elements, laid out as an array.
pub(super) trait Vector: Copy {
    type Element: Copy;
    /// What takes the elements that are left after the last whole vector.
    type Tail: Vector<Element = Self::Element>;
    const LEN: usize = size_of::<Self>() / size_of::<Self::Element>();
    /// As [`Lanes::IS_RARE`].
    const IS_RARE: bool = false;

    fn splat(element: Self::Element) -> Self;

    /// # Safety
    ///
    /// `len` elements must be readable. That is [`LEN`](Self::LEN), or for a tail from 1 to it.
    unsafe fn load(from: Cursor, len: usize) -> Self;

    /// # Safety
    ///
    /// `len` elements must be writable. That is [`LEN`](Self::LEN), or for a tail from 1 to it.
    unsafe fn store(self, to: Cursor, len: usize);

    /// The first `len` elements of `self`, and then those of `rest`.
    fn first(self, len: usize, rest: Self) -> Self;

    /// Merges as many elements as it takes to leave a tail.
    fn into_tail<R: Rule<Self> + Rule<Self::Tail>>(self) -> Self::Tail;

    /// Merges all the elements of a tail into each.
    fn collapse<R: Rule<Self>>(self) -> Self;
}

/// The number of each lane.
#[inline(always)]
pub(super) fn lane_numbers<L: Lanes>() -> L {
    // SAFETY: no vector has more lanes than this array.
    unsafe { <L as Lanes>::load(L::Element::COUNTING.as_ptr().cast(), <L as Lanes>::LEN) }
}

impl<L: Lanes> Vector for L {
    type Element = L::Element;
    type Tail = Self;
    const IS_RARE: bool = <L as Lanes>::IS_RARE;

    #[inline(always)]
    fn splat(element: L::Element) -> Self {
        Lanes::splat(element)
    }

    #[inline(always)]
    unsafe fn load(from: Cursor, len: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Lanes::load(from.at, len) }
    }

    #[inline(always)]
    unsafe fn store(self, to: Cursor, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { Lanes::store(self, to.at, len) }
    }

    #[inline(always)]
    fn first(self, len: usize, rest: Self) -> Self {
        let len = Lanes::splat(Float::of(f64::from(len as u8)));
        lane_numbers::<L>().if_less(len, self, rest)
    }

    #[inline(always)]
    fn into_tail<R>(self) -> Self {
        self
    }

    #[inline(always)]
    fn collapse<R: Rule<Self>>(mut self) -> Self {
        let mut bytes = size_of::<L>() / 2;
        while bytes >= size_of::<L::Element>() {
            self = R::merge(self, self.swap(bytes));
            bytes /= 2;
        }
        self
    }
}

impl<T: Copy, const N: usize> Vector for [T; N] {
    type Element = T;
    type Tail = [T; 1];

    #[inline(always)]
    fn splat(element: T) -> Self {
        [element; N]
    }

    #[inline(always)]
    unsafe fn load(from: Cursor, _: usize) -> Self {
        // SAFETY: the caller's promise, since a tail has just one element.
        unsafe { from.read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: Cursor, _: usize) {
        // SAFETY: the caller's promise, since a tail has just one element.
        unsafe { to.write(self) }
    }

    #[inline(always)]
    fn first(self, _: usize, _: Self) -> Self {
        self
    }

    #[inline(always)]
    fn into_tail<R: Rule<[T; 1]>>(self) -> [T; 1] {
        // If it sees these lanes apart, the compiler keeps them apart in the loop before too.
        let lanes = if N > 1 {
            std::hint::black_box(self)
        } else {
            self
        };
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

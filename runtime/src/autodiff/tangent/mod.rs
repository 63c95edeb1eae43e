//! Tangents and cotangents, which are alike, and their sums.
//!
//! A zero that follows from the program's structure is kept apart from a number that happens to be
//! 0. A tangent of nothing but such zeros takes no node, and one with some has a [`Mask`]. Those
//! elements stay exactly zero whatever they are multiplied by, which is all there is to a guard.

mod access;
mod flow;
mod mask;
mod sum;
mod union;

pub(super) use access::Access;
pub(super) use flow::{Flow, Scattered, Tangent};
pub(super) use mask::{Literal, Mask};
pub(super) use sum::{Sum, TERMS};
pub(super) use union::marked;

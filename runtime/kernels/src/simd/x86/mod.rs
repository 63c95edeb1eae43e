//! The vectors of x86-64, and two things that only it has here: non-temporal stores, and transposes
//! of whole tiles.

mod avx;
mod sse;
mod stream;
mod transpose;

pub(crate) use avx::{F32x2, I32x8};
pub(crate) use sse::{F32x4, F64x2};
pub(crate) use stream::{Bytes16, Bytes32, Bytes64, NonTemporal};
pub(crate) use transpose::{four_by_eight, two_by_four};

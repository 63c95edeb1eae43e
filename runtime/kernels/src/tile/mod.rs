//! Precompiled operations on one two-dimensional tile.
//!
//! Each operation is chosen for an instruction set when a region is planned. Float arithmetic runs
//! in [`Chain`]s. Any other operation is a [`Kernel`], a plain function pointer. The arithmetic of
//! those is mostly written for one lane and repeated over blocks of [`LANES`], which the compiler
//! turns into vector instructions.

#![allow(unsafe_code)]

mod call;
mod chain;
mod copy;
mod entry;
mod fold;
#[forbid(unsafe_code)]
mod functions;
mod link;
mod links;
mod locate;
mod map;
mod outer;
mod product;
#[forbid(unsafe_code)]
mod rules;
#[forbid(unsafe_code)]
mod scalar;
mod stream;
mod strided;

pub(crate) use call::{Call, Kernel, LANES, Strides, Tile};
pub(crate) use chain::Chain;
pub(crate) use copy::{copy, positions};
pub(crate) use fold::{Direction, fold};
pub(crate) use functions::{cast, function};
pub(crate) use link::SPILL_BYTES;
pub(crate) use links::Action;
pub(crate) use locate::{LOCATED, locate, merge_located};
pub(crate) use outer::{OUTER_ROWS, outer};
pub(crate) use product::{merge_products, product, scaled_size, unscale};
pub(crate) use rules::{Term, fuses};
pub(crate) use stream::stream;

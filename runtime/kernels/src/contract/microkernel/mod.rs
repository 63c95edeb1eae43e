//! The microkernels, compiled for each instruction set and element type.
//!
//! Drivers reach them through the function pointers of a [`Kernels`], chosen once when planning,
//! and so are compiled only once. Every offset and stride here counts bytes.

#![allow(unsafe_code)]

mod gemm;
mod packing;
mod patch;
mod products;
mod table;

pub use gemm::{Lookahead, MAX_ROWS, MAX_VECTORS, Panel, Rows, Sweep};
pub use packing::{Lanes, MAX_LANES, Move, Piece, Run};
pub use patch::{Family, GATHERED_LANES, Patch, PatchFn, Terms};
pub use products::{MAX_RUN, Products, WriteRunFn};
pub use table::{Kernels, LOW_ROWS, ProductsFn};

//! The cost model: rough times on one core, all in nanoseconds.
//!
//! They decide how products are ordered, merged and sliced, what is tiled or folded, what runs side
//! by side, what is sharded among workers, and how progress is counted. The speeds are from the
//! `gemm` and `fused` benchmarks, in cache.

use eingraph_ir::{DType, Function};

pub(crate) type Nanoseconds = f64;

/// Starting a step.
pub(crate) const STEP: Nanoseconds = 25.0;

/// Starting a step on one slice of a contraction, whose operands must be found first.
pub(super) const SLICE_STEP: Nanoseconds = 1.25 * STEP;

/// Starting a step on a tile, with caches and threads to warm. It was fitted, as the time of this
/// much traffic, to attention with S from 256 to 5,120 and to dense layers with an epilogue.
pub(super) const TILE_STEP: Nanoseconds = traffic(8192.0);

/// One multiply-add of a GEMM whose element type is not looked at: between `f32`'s and `f64`'s.
pub(super) const MULTIPLY_ADD: Nanoseconds = 1.0 / 32.0;

/// Likewise, elementwise work at one point.
pub(super) const ELEMENTWISE: Nanoseconds = 8.0 * MULTIPLY_ADD;

/// What the search for a contraction order charges for each element that a step reads or writes.
///
/// On 500 small networks, orders found with this took 0.2% more multiply-adds than the fewest
/// known, in the mean. Twice as much doubled that.
pub(super) const ORDER_ELEMENT: Nanoseconds = 2.0 * MULTIPLY_ADD;

const FLOP_BYTES_PER_NANOSECOND: f64 = 400.0;
const FUSED_BYTES_PER_NANOSECOND: f64 = 60.0;
const MEMORY_BYTES_PER_NANOSECOND: f64 = 10.0;

/// A larger tensor goes to memory and back.
const CACHED_BYTES: usize = 1 << 20;

/// A function such as `exp` takes as long as this many simple ones.
const SLOW_PASSES: f64 = 4.0;

/// Moving bytes to or from memory.
pub(crate) const fn traffic(bytes: f64) -> Nanoseconds {
    bytes / MEMORY_BYTES_PER_NANOSECOND
}

/// Reading bytes again that are still in a cache.
pub(super) fn cached(bytes: f64) -> Nanoseconds {
    bytes / FUSED_BYTES_PER_NANOSECOND
}

/// What it adds to write a tensor, and to read it again.
pub(crate) fn stored(bytes: usize) -> Nanoseconds {
    match bytes {
        ..=CACHED_BYTES => 0.0,
        _ => traffic(2.0 * bytes as f64),
    }
}

/// One elementwise operation or reducer, by its name.
pub(crate) fn fused(operation: &str, points: f64, dtype: DType) -> Nanoseconds {
    let is_slow = |function: &Function| function.is_slow() && function.name() == operation;
    match operation == "uniform" || Function::ALL.iter().any(is_slow) {
        true => slow_pass(points, dtype),
        false => pass(points, dtype),
    }
}

pub(super) fn slow_pass(points: f64, dtype: DType) -> Nanoseconds {
    SLOW_PASSES * pass(points, dtype)
}

fn pass(points: f64, dtype: DType) -> Nanoseconds {
    points * dtype.size().max(4) as f64 / FUSED_BYTES_PER_NANOSECOND
}

/// A GEMM whose operands and result have `bytes` together.
pub(super) fn product(flops: f64, dtype: DType, bytes: f64) -> Nanoseconds {
    flops * dtype.real().size() as f64 / FLOP_BYTES_PER_NANOSECOND
        + bytes / FUSED_BYTES_PER_NANOSECOND
}

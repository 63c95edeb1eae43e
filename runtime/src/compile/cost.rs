//! Rough times of terms on one core, in nanoseconds.
//!
//! They decide what runs side by side, what is shared among workers, and how progress is counted.
//! The speeds are from the `gemm` and `fused` benchmarks, in cache.

use eingraph_ir::{DType, Function};

use super::opaque::Opaque;
use super::term::{Program, Term, size};

pub(crate) const STEP: f64 = 25.0;
const FLOP_BYTES_PER_NANOSECOND: f64 = 400.0;
const FUSED_BYTES_PER_NANOSECOND: f64 = 60.0;

/// A function such as `exp` takes as long as this many simple ones.
const SLOW_PASSES: f64 = 4.0;

/// What a core moves to or from memory, for a tensor of more than `CACHED_BYTES`.
pub(crate) const MEMORY_BYTES_PER_NANOSECOND: f64 = 10.0;
const CACHED_BYTES: usize = 1 << 20;

/// One elementwise operation or reducer, by its name.
pub(crate) fn fused(operation: &str, points: f64, dtype: DType) -> f64 {
    let is_slow = operation == "uniform"
        || (Function::ALL.iter()).any(|f| f.is_slow() && f.name() == operation);
    pass(points, dtype) * if is_slow { SLOW_PASSES } else { 1.0 }
}

/// Nothing is known of its kernel, so it counts as a slow function of its largest tensor.
pub(crate) fn opaque(program: &Program, term: &Term, opaque: &Opaque) -> f64 {
    let terms = term
        .inputs
        .iter()
        .map(|&input| &program[input])
        .chain([term]);
    let terms = terms.map(|term| (&term.shape, term.dtype));
    let results = opaque.results.iter().map(|ty| (&ty.shape, ty.dtype));
    let each = terms
        .chain(results)
        .map(|(shape, dtype)| pass(size(shape) as f64, dtype));
    SLOW_PASSES * each.fold(0.0, f64::max)
}

fn pass(points: f64, dtype: DType) -> f64 {
    points * dtype.size().max(4) as f64 / FUSED_BYTES_PER_NANOSECOND
}

/// What it adds to write a term to memory, and to read it again.
pub(crate) fn stored(term: &Term) -> f64 {
    match term.bytes() {
        ..=CACHED_BYTES => 0.0,
        bytes => 2.0 * bytes as f64 / MEMORY_BYTES_PER_NANOSECOND,
    }
}

/// The real multiplications and additions in a product.
pub(crate) fn flops(program: &Program, product: &Term) -> f64 {
    program.points(product) * if product.dtype.is_complex() { 8.0 } else { 2.0 }
}

pub(crate) fn product(program: &Program, product: &Term) -> f64 {
    let operands = product.inputs.iter().map(|&input| &program[input]);
    let traffic = operands.chain([product]).map(|term| term.bytes() as f64);
    flops(program, product) * product.dtype.real().size() as f64 / FLOP_BYTES_PER_NANOSECOND
        + traffic.sum::<f64>() / FUSED_BYTES_PER_NANOSECOND
}

//! GEMM's block sizes for each instruction set, under the names that BLIS gives them.
//!
//! `MR × NR` is the largest tile, which fills the registers with its sums, the vectors of `b` and a
//! broadcast of `a`. `MC`, `KC` and `NC` are the rows, steps of the sum and columns of a block. They
//! are given as parts of L2, whose size is known only at run time. `blocking` then fits them to
//! the shape.

use crate::Simd;

#[derive(Debug)]
pub(super) struct BlockSizes {
    /// In real rows, of which a complex row takes two.
    pub mr: usize,
    /// In vectors.
    pub nr: usize,
    /// The least and the most steps. Between them, there is one for each 256 elements that L2 holds.
    /// Longer blocks pass over the result less often, but leave room for fewer columns, and past
    /// these lengths square products gained no more.
    pub kc: [usize; 2],
    /// The sixteenths of L2 that a block of `a` fills. L2 also holds the next one and a block of
    /// `b`, and must leave room for the result and a sibling thread.
    pub mc: usize,
    /// The sixteenths of L2 that a block of `b` fills.
    pub nc: usize,
    /// The same with few rows, when L2 also holds `b` unpacked and the next block of that.
    pub nc_few_rows: usize,
    /// How much of a task's time the threads are expected to finish apart. From 0.2 up, AVX-512 on
    /// Zen 5 lost more by packing again than it gained in balance. Zen 3 multiplies half as fast,
    /// and on a shared machine its square products gained 5%.
    pub imbalance: f64,
}

impl BlockSizes {
    #[rustfmt::skip]
    pub const fn of(simd: Simd) -> &'static Self {
        match simd {
            Simd::Portable => &Self { mr: 4, nr: 2, mc: 1, kc: [256, 768], nc: 8, nc_few_rows: 3, imbalance: 0.25 },
            Simd::Avx2     => &Self { mr: 6, nr: 2, mc: 1, kc: [256, 768], nc: 8, nc_few_rows: 3, imbalance: 0.25 },
            Simd::Avx512   => &Self { mr: 8, nr: 3, mc: 1, kc: [256, 768], nc: 8, nc_few_rows: 3, imbalance: 0.05 },
            Simd::Neon     => &Self { mr: 8, nr: 3, mc: 1, kc: [256, 768], nc: 8, nc_few_rows: 3, imbalance: 0.25 },
        }
    }
}

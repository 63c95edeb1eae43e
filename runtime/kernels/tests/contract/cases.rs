//! Contractions to test, and the naive evaluator that says what they should give.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use eingraph_kernels::{
    ContractAxis, Contraction, Input, Level, Output, Reach, Simd, Stored, Threads,
};
use fastrand::Rng;
use num_complex::Complex;

use crate::memcheck::Fence;

/// The KiB in the first two caches of Haswell, Zen 3, Zen 5, Ice Lake, Graviton 3 and Apple's M1.
const CACHES: [(usize, usize); 6] = [
    (32, 256),
    (32, 512),
    (48, 1024),
    (48, 1280),
    (64, 1024),
    (128, 12 << 10),
];

pub static THREADS: LazyLock<[Threads; 3]> = LazyLock::new(|| [1, 2, 3].map(Threads::new));

/// Every level, whether or not this CPU has it, with the least, the greatest and common caches.
pub fn processors() -> impl Iterator<Item = Level> {
    Simd::ALL
        .into_iter()
        .flat_map(|simd| CACHES.map(|(l1, l2)| Level::imagine(simd, l1 << 10, l2 << 10)))
}

/// Each level that this CPU has, with caches of some size.
pub fn runnable(rng: &mut Rng) -> impl Iterator<Item = Level> + use<> {
    let (l1, l2) = CACHES[rng.usize(..CACHES.len())];
    let levels = Simd::ALL.map(|simd| Level::imagine(simd, l1 << 10, l2 << 10));
    levels.into_iter().filter(|level| level.can_run())
}

pub trait Element: Stored + PartialEq + Debug {
    fn new(re: f64, im: f64) -> Self;
    fn add_product(self, a: Self, b: Self) -> Self;
}

macro_rules! elements {
    ($($ty:ty: $new:expr, $add_product:expr;)*) => {$(
        impl Element for $ty {
            fn new(re: f64, im: f64) -> Self {
                $new(re, im)
            }
            fn add_product(self, a: Self, b: Self) -> Self {
                $add_product(self, a, b)
            }
        }
    )*};
}

// Integers are scaled so that their products wrap.
elements! {
    f32: |re, _| re as f32, |sum, a, b| sum + a * b;
    f64: |re, _| re, |sum, a, b| sum + a * b;
    i32: |re, _| re as i32 * 40_001, |sum, a, b| Self::wrapping_mul(a, b).wrapping_add(sum);
    i64: |re, _| re as i64 * 3_000_000_001, |sum, a, b| Self::wrapping_mul(a, b).wrapping_add(sum);
    Complex<f32>: |re, im| Complex::new(re as f32, im as f32), |sum, a, b| sum + a * b;
    Complex<f64>: Complex::new, |sum, a, b| sum + a * b;
}

/// Calls a function that is generic over the element type with number `$index` of the six.
macro_rules! with_type {
    ($index:expr, $function:ident $arguments:tt) => {
        match $index % 6 {
            0 => $function::<f32> $arguments,
            1 => $function::<f64> $arguments,
            2 => $function::<i32> $arguments,
            3 => $function::<i64> $arguments,
            4 => $function::<Complex<f32>> $arguments,
            _ => $function::<Complex<f64>> $arguments,
        }
    };
}

pub(crate) use with_type;

/// The elements on either side of each operand that no kernel may touch.
pub const MARGIN: usize = 20;

#[derive(Debug)]
pub struct Case {
    pub axes: Vec<ContractAxis>,
    pub offsets: [isize; 3],
    pub lens: [usize; 3],
}

impl Case {
    pub fn new(axes: Vec<ContractAxis>) -> Self {
        let reaches = [0, 1, 2].map(|operand| {
            let stride = |axis: &ContractAxis| [axis.a, axis.b, axis.c][operand];
            Reach::new(
                0,
                axes.iter().map(|axis| (axis.extent.max(1), stride(axis))),
            )
        });
        Self {
            axes,
            offsets: reaches.map(|reach| MARGIN as isize - reach.start),
            lens: reaches.map(|reach| reach.end.abs_diff(reach.start) + 2 * MARGIN),
        }
    }

    /// An equation over dense operands in C order, with its indices' extents alphabetically.
    pub fn dense(equation: &str, extents: &[usize]) -> Self {
        let terms: Vec<_> = equation
            .split([',', '>'])
            .map(|term| term.trim_matches('-'))
            .collect();
        let mut indices: Vec<_> = terms.concat().chars().collect();
        indices.sort_unstable();
        indices.dedup();
        let extent: HashMap<_, _> = indices
            .iter()
            .copied()
            .zip(extents.iter().copied())
            .collect();
        let axis = |index: &char| {
            let stride = |term: &str| match term.split_once(*index) {
                Some((_, inner)) => inner.chars().map(|index| extent[&index] as isize).product(),
                None => 0,
            };
            let [a, b, c] = [0, 1, 2].map(|operand| stride(terms[operand]));
            let (extent, summed) = (extent[index], !terms[2].contains(*index));
            ContractAxis {
                extent,
                summed,
                a,
                b,
                c,
            }
        };
        Self::new(indices.iter().map(axis).collect())
    }

    /// Random axes with at most `points` points, in random layouts.
    pub fn random(rng: &mut Rng, mut points: usize) -> Self {
        const EXTENTS: [usize; 24] = [
            1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 23, 24, 25, 32, 33, 47, 48, 49, 130, 390,
        ];
        // Which of `a`, `b` and `c` have an axis; the first three are those of a matrix product.
        const KINDS: [u8; 16] = [5, 6, 3, 5, 6, 3, 5, 6, 3, 7, 7, 7, 1, 2, 4, 0];
        let (mut axes, mut kinds) = (Vec::new(), Vec::new());
        let (product, variety) = (
            rng.bool(),
            rng.usize(3..=EXTENTS.len()).max(rng.usize(..=24)),
        );
        for position in 0..rng.usize(0..10) {
            let extent = match rng.u8(..100) {
                0 => 0,
                _ => EXTENTS[rng.usize(..variety)].min(points),
            };
            points /= extent.max(1);
            let kind = KINDS[if product && position < 3 {
                position
            } else {
                rng.usize(..16)
            }];
            let summed = kind & 4 == 0;
            axes.push(ContractAxis {
                extent,
                summed,
                a: 0,
                b: 0,
                c: 0,
            });
            kinds.push(kind);
        }
        let mut order: Vec<_> = (0..axes.len()).collect();
        for operand in 0..3 {
            if operand == 0 || rng.u8(..3) > 0 {
                rng.shuffle(&mut order);
            }
            let (mut next, odd) = (1, rng.u8(..3) == 0);
            for &position in order.iter().filter(|&&at| kinds[at] >> operand & 1 == 1) {
                let axis = &mut axes[position];
                let stride = match rng.u8(..8) {
                    0 | 1 if odd => -next,
                    2 if odd => next + rng.isize(1..4),
                    3 if odd && operand < 2 => rng.isize(-2..3),
                    _ => next,
                };
                next = next.max(stride.abs() * axis.extent as isize);
                *[&mut axis.a, &mut axis.b, &mut axis.c][operand] = stride;
            }
        }
        Self::new(axes)
    }

    pub fn inputs<T: Element>(&self, mut value: impl FnMut() -> f64) -> [Vec<T>; 2] {
        [0, 1].map(|at| {
            (0..self.lens[at])
                .map(|_| T::new(value(), value()))
                .collect()
        })
    }

    /// A buffer for the result, full of a value that a kernel must neither add to nor overwrite.
    pub fn guarded<T: Element>(&self) -> Vec<T> {
        vec![T::new(12345.5, -0.5); self.lens[2]]
    }

    pub fn run<T: Element>(&self, inputs: &[Vec<T>; 2], level: Level, threads: &Threads) -> Vec<T> {
        let plan = Contraction::new(T::DTYPE, &self.axes, self.offsets, level);
        let _fences = [0, 1].map(|operand| self.fence(operand, &inputs[operand]));
        self.run_plan(&plan, inputs, threads)
    }

    /// Guards `buffer`, which is `a`, `b` or `c` by its number.
    pub fn fence<T>(&self, operand: usize, buffer: &[T]) -> Fence {
        let axes = self.axes.iter();
        let axes = axes.map(|axis| (axis.extent, [axis.a, axis.b, axis.c][operand]));
        Fence::new(buffer, size_of::<T>(), self.offsets[operand], axes)
    }

    pub fn run_plan<T: Element>(
        &self,
        plan: &Contraction,
        [a, b]: &[Vec<T>; 2],
        threads: &Threads,
    ) -> Vec<T> {
        let mut c = self.guarded();
        let is_whole = !threads.can_stop() && self.axes.iter().all(|x| x.summed || x.extent > 0);
        let fence = self.fence(2, &c);
        let _fence = if is_whole { fence.output() } else { fence };
        plan.run(
            Input::from_slice(a),
            Input::from_slice(b),
            Output::from_slice(&mut c),
            threads,
        );
        c
    }

    pub fn evaluate<T: Element>(&self, [a, b]: &[Vec<T>; 2]) -> Vec<T> {
        let points = |summed: bool, start: [isize; 3]| {
            let axes = self.axes.iter().filter(|axis| axis.summed == summed);
            axes.fold(vec![start], |points, axis| {
                let steps =
                    (0..axis.extent as isize).map(|at| [at * axis.a, at * axis.b, at * axis.c]);
                let moved = |[x, y, z]: [isize; 3]| {
                    points.iter().map(move |[a, b, c]| [a + x, b + y, c + z])
                };
                steps.flat_map(moved).collect()
            })
        };
        let (mut c, terms) = (self.guarded(), points(true, [0; 3]));
        for at in points(false, self.offsets) {
            let mut sum = T::new(0.0, 0.0);
            for term in &terms {
                sum = sum.add_product(a[(at[0] + term[0]) as usize], b[(at[1] + term[1]) as usize]);
            }
            c[at[2] as usize] = sum;
        }
        c
    }
}

#[track_caller]
pub fn assert_same<T: Element>(got: &[T], wanted: &[T], case: &Case, level: Level) {
    if let Some(at) = (0..got.len()).find(|&at| got[at] != wanted[at]) {
        let (got, wanted, dtype) = (got[at], wanted[at], T::DTYPE);
        panic!("{dtype} at {level} has {got:?} for {wanted:?} at {at} in {case:?}");
    }
}

/// Shapes that span several blocks, or take a path of their own.
pub fn large_cases() -> Vec<Case> {
    let cases: &[(&str, &[usize])] = &[
        ("ik,kj->ij", &[67, 35, 530]),
        ("ki,jk->ij", &[301, 29, 400]),
        ("ki,kj->ij", &[70, 4200, 3]),
        ("ik,jk->ji", &[9, 700, 390]),
        ("ik,kj->ij", &[5000, 16, 8]),
        ("ik,kj->ij", &[3, 1100, 300]),
        ("ki,kj->ij", &[16, 8, 8203]),
        ("ik,k->i", &[70, 4500]),
        ("ki,k->i", &[2100, 140]),
        ("ki,k->i", &[40, 5001]),
        ("k,k->", &[200_003]),
        ("abcd,dcba->", &[3, 101, 103, 3]),
        ("i,j->ij", &[300, 401]),
        ("ij,ij->ij", &[301, 400]),
        ("ij,ji->ij", &[301, 400]),
        ("bik,bkj->bij", &[3001, 4, 4, 4]),
        ("bik,bkj->bij", &[101, 16, 16, 16]),
        ("ikb,kjb->ijb", &[2500, 3, 4, 5]),
        ("bqhd,bkhd->bhqk", &[2, 16, 3, 70, 50]),
        ("dabfe,fc->edcba", &[24, 5, 9, 3, 18, 16]),
        ("bgfd,caeg->fedcba", &[19, 3, 5, 7, 3, 4, 11]),
        ("dac,bcd->ba", &[20, 21, 53, 50]),
        ("fbea,ecfd->dcba", &[12, 5, 4, 10, 21, 22]),
    ];
    cases
        .iter()
        .map(|(equation, extents)| Case::dense(equation, extents))
        .collect()
}

//! Loops that do nothing but multiply-add or move memory, at the CPU's best SIMD level.
//!
//! They share no code with eingraph's kernels.

#![allow(unsafe_code)]

use std::hint::black_box;

/// A cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Line(pub [u64; 8]);

/// The multiply-add loops return their flops. The others touch each line of a buffer once, and come
/// in several ways because the quickest depends on the machine.
pub struct Loops {
    pub multiply_add_f32: fn() -> usize,
    pub multiply_add_f64: fn() -> usize,
    pub read: &'static [fn(&mut [Line])],
    pub write: &'static [fn(&mut [Line])],
    pub copy: &'static [fn(&mut [Line])],
}

/// Steps `$chains` independent vectors, enough to hide the latency of each, for a few milliseconds.
macro_rules! multiply_add {
    ($chains:literal x $lanes:literal, $splat:expr, $step:expr) => {{
        const STEPS: usize = 1 << 20;
        let [factor, term] = black_box([$splat(0.5), $splat(1.0)]);
        let mut sums = black_box([term; $chains]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = $step(*sum, factor, term);
            }
        }
        black_box(sums);
        2 * STEPS * $chains * $lanes
    }};
}

impl Loops {
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(loops) = avx512::loops().or_else(avx2::loops) {
            return loops;
        }
        Self {
            multiply_add_f32: || multiply_add!(24 x 4, |x: f32| [x; 4], |a, b, c| lanes(f32::mul_add, a, b, c)),
            multiply_add_f64: || multiply_add!(24 x 2, |x: f64| [x; 2], |a, b, c| lanes(f64::mul_add, a, b, c)),
            read: &[read::<1>, read::<4>],
            write: &[write],
            copy: &[copy],
        }
    }
}

/// The compiler turns this into NEON's multiply-add.
#[inline(always)]
fn lanes<T: Copy, const N: usize>(f: fn(T, T, T) -> T, a: [T; N], b: [T; N], c: [T; N]) -> [T; N] {
    std::array::from_fn(|lane| f(a[lane], b[lane], c[lane]))
}

/// Reads from `STREAMS` places at once. A word of each line is enough to fetch it.
fn read<const STREAMS: usize>(buffer: &mut [Line]) {
    let length = buffer.len() / STREAMS;
    let streams: [&[Line]; STREAMS] = std::array::from_fn(|n| &buffer[n * length..][..length]);
    let words = (0..length).flat_map(|n| streams.map(|stream| stream[n].0[0]));
    black_box(words.fold(0, u64::wrapping_add));
}

fn write(buffer: &mut [Line]) {
    buffer.fill(black_box(Line([1; 8])));
}

fn copy(buffer: &mut [Line]) {
    let half = buffer.len() / 2;
    buffer.copy_within(..half, half);
}

/// A module with the loops of one x86-64 level, which also try stores that bypass the cache.
macro_rules! level {
    ($name:ident, $feature:tt, $chains:literal, $vector:ty, $stream:ident,
     $lanes_f32:literal $splat_f32:ident $fma_f32:ident, $lanes_f64:literal $splat_f64:ident $fma_f64:ident) => {
        #[cfg(target_arch = "x86_64")]
        #[allow(clippy::missing_safety_doc, reason = "each needs only the features that it enables")]
        mod $name {
            use std::arch::x86_64::*;

            use super::*;

            pub fn loops() -> Option<Loops> {
                let is_present = is_x86_feature_detected!($feature) && is_x86_feature_detected!("fma");
                // SAFETY: these are handed out only if the CPU has the features.
                is_present.then_some(unsafe {
                    Loops {
                        multiply_add_f32: || multiply_add_f32(),
                        multiply_add_f64: || multiply_add_f64(),
                        read: &[read::<1>, read::<4>, |x| read_vectors(x)],
                        write: &[write, |x| stream_write(x)],
                        copy: &[copy, |x| stream_copy(x)],
                    }
                })
            }

            #[target_feature(enable = $feature, enable = "fma")]
            fn multiply_add_f32() -> usize {
                multiply_add!($chains x $lanes_f32, $splat_f32, $fma_f32)
            }

            #[target_feature(enable = $feature, enable = "fma")]
            fn multiply_add_f64() -> usize {
                multiply_add!($chains x $lanes_f64, $splat_f64, $fma_f64)
            }

            fn vectors(buffer: &mut [Line]) -> &mut [$vector] {
                // SAFETY: both types are plain integers, and any bits are valid for either.
                unsafe { buffer.align_to_mut().1 }
            }

            #[target_feature(enable = $feature)]
            fn read_vectors(buffer: &mut [Line]) {
                black_box(buffer.iter().fold([0; 8], |sums: [u64; 8], line| {
                    std::array::from_fn(|lane| sums[lane] ^ line.0[lane])
                }));
            }

            #[target_feature(enable = $feature)]
            fn stream_write(buffer: &mut [Line]) {
                let vectors = vectors(buffer);
                let value = vectors[0];
                for to in vectors {
                    // SAFETY: a reference is aligned, and the fence comes before any other access.
                    unsafe { $stream(to, value) };
                }
                _mm_sfence();
            }

            #[target_feature(enable = $feature)]
            fn stream_copy(buffer: &mut [Line]) {
                let vectors = vectors(buffer);
                let (source, target) = vectors.split_at_mut(vectors.len() / 2);
                for (from, to) in source.iter().zip(target) {
                    // SAFETY: a reference is aligned, and the fence comes before any other access.
                    unsafe { $stream(to, *from) };
                }
                _mm_sfence();
            }
        }
    };
}

level!(avx512, "avx512f", 16, __m512i, _mm512_stream_si512,
    16 _mm512_set1_ps _mm512_fmadd_ps, 8 _mm512_set1_pd _mm512_fmadd_pd);
level!(avx2, "avx2", 12, __m256i, _mm256_stream_si256,
    8 _mm256_set1_ps _mm256_fmadd_ps, 4 _mm256_set1_pd _mm256_fmadd_pd);

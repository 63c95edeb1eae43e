//! Running sums and random numbers.

use eingraph_ir::{DType, Routine, Running};
use eingraph_kernels::{Access, Code, OpaqueSpec, Spec, Strided, Uniform};
use fastrand::Rng;

use crate::support::{Array, check, dense, gpu, held, layout, numbers, pick};

fn cumsum(dtype: DType, shape: &[usize], axis: usize, accesses: [Access; 2]) -> Spec {
    let [inputs, outputs] = accesses.map(|access| {
        let shape = shape.to_vec();
        vec![Strided {
            dtype,
            shape,
            access,
        }]
    });
    let running = Running::Sum;
    let code = Code::Routine(Routine::Scan { running, axis });
    Spec::Opaque(Box::new(OpaqueSpec {
        code,
        inputs,
        outputs,
    }))
}

#[test]
fn random_scans_agree_with_the_cpu() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut shape = Vec::from_iter((0..rng.usize(1..=3)).map(|_| pick(rng, &[1, 2, 7])));
        let (axis, dtype) = (rng.usize(..shape.len()), pick(rng, &numbers()));
        shape[axis] = pick(rng, &[0, 1, 31, 32, 33, 1025, 3000]);
        let [from, to] = [true, false].map(|is_read| layout(rng, &shape, is_read));
        let spec = &cumsum(dtype, &shape, axis, [from.0, to.0]);
        let [input, output] = [from.1, to.1].map(|len| [Array::small(rng, dtype, len)]);
        check(spec, gpu().limits(), &input, &output, 0.0);
    }
}

#[test]
fn a_long_scan_does_not_drift() {
    let (len, dtype) = (1_100_000, DType::F32);
    let spec = &cumsum(dtype, &[len], 0, [dense(&[len]), dense(&[len])]);
    let arrays = [Array::from_fn(dtype, len, || 0.1)];
    check(spec, gpu().limits(), &arrays, &arrays, 2e-6);
}

#[test]
fn random_numbers_have_the_bits_of_the_cpu() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (dtype, len) = (
            pick(rng, &held(&[DType::F32, DType::F64])),
            rng.usize(2..1500),
        );
        let (access, room) = layout(rng, &[len], false);
        let uniform = Uniform {
            dtype,
            len: pick(rng, &[0, 1, len, len, len]),
            stream: rng.u64(..),
            first: pick(rng, &[0, 1 << 20, (1 << 34) - 9, 1 << 50]) + rng.usize(..8),
            seed: 1,
            offset: access.offset,
            stride: access.strides[0],
        };
        let seeds = [Array::of_indices([0, rng.i64(..)])];
        let outputs = [Array::small(rng, dtype, room)];
        check(
            &Spec::Uniform(uniform),
            gpu().limits(),
            &seeds,
            &outputs,
            0.0,
        );
    }
}

//! Gathers and scatters, with collisions and with indices out of bounds.

use eingraph_gpu::Limits;
use eingraph_ir::{Combine, DType};
use eingraph_kernels::{Access, Indexing, Reach, Spec, Subscript, Transfer};
use fastrand::Rng;

use crate::support::{Array, check, dense, gpu, held, layout, numbers, on_gpu, pick, tight};

const REPLACE: Transfer = Transfer::Scatter(Combine::Replace);
const ADD: Transfer = Transfer::Scatter(Combine::Add);

#[test]
fn random_transfers_agree_with_the_cpu() {
    let mut faults = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let transfer = [Transfer::Gather, REPLACE, ADD][seed as usize % 3];
        let dtype = match transfer {
            ADD => pick(rng, &numbers()),
            _ => pick(rng, &held(&DType::ALL)),
        };
        let shape = Vec::from_iter((0..rng.usize(..=3)).map(|_| pick(rng, &[1, 2, 3, 9, 23])));
        let (mut subscripts, mut indices) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..=3) {
            let strides = Vec::from_iter(shape.iter().map(|_| pick(rng, &[0, 0, 0, 1, 1, -1, 2])));
            let reach = Reach::new(0, shape.iter().copied().zip(strides.clone()));
            let (slack, offset) = (rng.i64(0..6), -reach.start);
            let index = rng.bool().then(|| {
                let varying = Vec::from_iter(shape.iter().map(|&extent| pick(rng, &[1, extent])));
                let (access, len) = layout(rng, &varying, true);
                let mut values = Vec::from_iter((0..len).map(|_| rng.i64(0..=slack)));
                for _ in 0..pick(rng, &[0, 0, 0, 3]) {
                    let wrong = [-1, slack + 1, -99, 1 << 32, i64::MIN, i64::MAX];
                    values[rng.usize(..len)] = pick(rng, &wrong);
                }
                indices.push(Array::of_indices(values));
                access
            });
            subscripts.push(Subscript {
                extent: (offset + reach.end) as usize + slack as usize,
                affine: Access { offset, strides },
                index,
            });
        }
        let is_gather = transfer == Transfer::Gather;
        let extents = Vec::from_iter(subscripts.iter().map(|subscript| subscript.extent));
        let (table, dense) = (
            layout(rng, &extents, is_gather),
            layout(rng, &shape, !is_gather),
        );
        let mut arrays = [dense.1, table.1].map(|len| Array::small(rng, dtype, len));
        arrays.rotate_left(is_gather.into());
        let ([from, to], limits) = (arrays, [gpu().limits(), tight(8)][rng.usize(..2)]);
        let indexing = Indexing {
            dtype,
            shape,
            dense: dense.0,
            table: table.0,
            subscripts,
        };
        indices.insert(0, from);
        let spec = &Spec::Indexed(Box::new(indexing.clone()), transfer);
        faults += usize::from(!check(spec, limits, &indices, &[to], 0.0));
    }
    assert!((10..75).contains(&faults), "{faults} transfers had faults");
}

/// `table[index[i], j]` for a dense `[i, j]`.
fn rows(dtype: DType, len: usize, bins: usize, width: usize) -> Indexing {
    let subscript = |extent, affine: [usize; 2], index| Subscript {
        extent,
        affine: dense(&affine),
        index,
    };
    Indexing {
        dtype,
        shape: vec![len, width],
        dense: dense(&[len, width]),
        table: dense(&[bins, width]),
        subscripts: vec![
            subscript(bins, [1, 1], Some(dense(&[len, 1]))),
            subscript(width, [1, width], None),
        ],
    }
}

#[test]
fn runs_of_any_length_are_scattered() {
    let (rng, dtype) = (&mut Rng::with_seed(1), DType::I32);
    for (len, bins) in [(64, 1), (65, 2), (4097, 1), (9000, 20), (300_000, 18)] {
        let indexing = rows(dtype, len, bins, 2);
        // Each bin is half as full as the one before.
        let bin = |_| i64::from(rng.u32(..).leading_zeros()).min(bins as i64 - 1);
        let index = Array::of_indices((0..len).map(bin));
        let inputs = [Array::from_fn(dtype, 2 * len, || rng.i32(..).into()), index];
        for transfer in [REPLACE, ADD] {
            let (spec, table) = (
                &Spec::Indexed(Box::new(indexing.clone()), transfer),
                Array::small(rng, dtype, 2 * bins),
            );
            assert!(check(spec, gpu().limits(), &inputs, &[table], 0.0));
        }
    }
}

#[test]
fn adding_floats_gives_the_same_bits_each_time() {
    let (rng, dtype, len) = (&mut Rng::with_seed(2), DType::F32, 20_000);
    let indexing = rows(dtype, len, 5, 3);
    let index = Array::of_indices((0..len).map(|_| rng.i64(0..5)));
    let inputs = [Array::from_fn(dtype, 3 * len, || rng.f64()), index];
    let (spec, table) = (
        &Spec::Indexed(Box::new(indexing.clone()), ADD),
        [Array::zeros(dtype, 15)],
    );
    let [first, second] = [0, 1].map(|_| on_gpu(spec, gpu().limits(), &inputs, &table).unwrap());
    assert_eq!(first[0].bytes(), second[0].bytes());
    check(spec, gpu().limits(), &inputs, &table, 1e-5);
}

#[test]
fn points_may_outnumber_the_elements_of_a_buffer() {
    let (rng, dtype) = (&mut Rng::with_seed(3), DType::I32);
    let mut indexing = rows(dtype, 500, 7, 40);
    indexing.dense.strides = vec![1, 1];
    let index = Array::of_indices((0..500).map(|_| rng.i64(0..7)));
    let inputs = [Array::small(rng, dtype, 540), index];
    let limits = Limits {
        binding_bytes: 8000,
        ..gpu().limits()
    };
    for transfer in [REPLACE, ADD] {
        let table = [Array::small(rng, dtype, 280)];
        assert!(check(
            &Spec::Indexed(Box::new(indexing.clone()), transfer),
            limits,
            &inputs,
            &table,
            0.0
        ));
    }
}

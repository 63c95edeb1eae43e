//! Contractions of small whole numbers, whose results are exact on both devices.

use eingraph_gpu::Limits;
use eingraph_ir::DType;
use eingraph_kernels::{ContractAxis, ContractionSpec, Spec};
use fastrand::Rng;

use crate::support::{Array, check, gpu, layout, numbers, pick, tight};

/// Checks a product with random layouts, and these extents of batch, row, column and summed axes.
#[track_caller]
fn check_product(rng: &mut Rng, dtype: DType, groups: [&[usize]; 4], limits: Limits) {
    check_layouts(rng, dtype, groups, limits, false);
}

/// A stride of 0 in operands that `may_overlap` moves an axis to another group.
#[track_caller]
fn check_layouts(
    rng: &mut Rng,
    dtype: DType,
    groups: [&[usize]; 4],
    limits: Limits,
    may_overlap: bool,
) {
    let axes = (0..4).flat_map(|group| groups[group].iter().map(move |&extent| (group, extent)));
    let mut axes: Vec<_> = axes.collect();
    rng.shuffle(&mut axes);
    let [a, b, c] = [2, 1, 3].map(|lacks| {
        let extent = |&(group, extent)| if group == lacks { 1 } else { extent };
        layout(
            rng,
            &Vec::from_iter(axes.iter().map(extent)),
            may_overlap && lacks != 3,
        )
    });
    let axes = axes
        .iter()
        .enumerate()
        .map(|(n, &(group, extent))| ContractAxis {
            extent,
            summed: group == 3,
            a: a.0.strides[n],
            b: b.0.strides[n],
            c: c.0.strides[n],
        });
    let spec = &Spec::Contraction(ContractionSpec {
        dtype,
        axes: axes.collect(),
        offsets: [a.0.offset, b.0.offset, c.0.offset],
        is_invariant: [false; 2],
    });
    let [a, b, c] = [a, b, c].map(|(_, len)| Array::small(rng, dtype, len));
    check(spec, limits, &[a, b], &[c], 0.0);
}

#[test]
fn random_contractions_agree_with_the_cpu() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let groups = [3, 130, 130, 70].map(|mut room: usize| {
            let extents = (0..pick(rng, &[0, 1, 1, 1, 2, 2, 3])).map(|_| {
                let extent = pick(rng, &[1, 2, 3, 9, 15, 16, 17, 33, 63, 65, 129]).min(room);
                room /= extent;
                extent
            });
            extents.collect::<Vec<_>>()
        });
        let limits = [gpu().limits(), tight(40)][rng.usize(..2)];
        let dtype = pick(rng, &numbers());
        let groups = groups.each_ref().map(Vec::as_slice);
        check_layouts(rng, dtype, groups, limits, true);
    }
}

#[test]
fn every_type_has_tiles() {
    let rng = &mut Rng::with_seed(1);
    for dtype in numbers() {
        check_product(rng, dtype, [&[2], &[65], &[70], &[19]], gpu().limits());
    }
}

#[test]
fn large_products_take_the_largest_tile() {
    let groups: [&[usize]; 4] = [&[32], &[129], &[130], &[17]];
    check_product(&mut Rng::with_seed(2), DType::F32, groups, gpu().limits());
}

#[test]
fn long_sums_are_split() {
    let rng = &mut Rng::with_seed(3);
    check_product(
        rng,
        DType::F32,
        [&[], &[9], &[8], &[100_003]],
        gpu().limits(),
    );
    check_product(
        rng,
        DType::F32,
        [&[], &[], &[], &[700, 1001]],
        gpu().limits(),
    );
    // Too little room for all the partial results, and then for any.
    for (binding_bytes, extent) in [(40_000, 50), (60_000, 100)] {
        let limits = Limits {
            binding_bytes,
            ..tight(16)
        };
        check_product(
            rng,
            DType::I32,
            [&[], &[extent], &[extent], &[7, 9]],
            limits,
        );
    }
}

#[test]
fn empty_axes_give_zeros_or_nothing() {
    let rng = &mut Rng::with_seed(4);
    for empty in 0..4 {
        let groups = [0, 1, 2, 3].map(|group| if group == empty { &[0][..] } else { &[9] });
        check_product(rng, DType::F32, groups, gpu().limits());
    }
}

#[test]
fn a_network_has_many_axes_of_two() {
    let groups: [&[usize]; 4] = [&[2; 2], &[2; 6], &[2; 5], &[2; 7]];
    check_product(&mut Rng::with_seed(5), DType::C32, groups, gpu().limits());
}

//! Contractions whose operand is packed beforehand.

use std::collections::HashMap;

use eingraph_ir::DType;
use eingraph_kernels::{Contraction, Input, Output, Side, Threads};
use fastrand::Rng;
use num_complex::Complex;

use crate::cases::{
    Case, Element, MARGIN, THREADS, assert_same, large_cases, processors, runnable, with_type,
};
use crate::memcheck::step;

fn pack<T: Element>(plan: &Contraction, operand: &[T], threads: &Threads) -> Vec<T> {
    let mut packed = vec![T::new(f64::NAN, f64::NAN); plan.packed_len()];
    plan.pack(
        Input::from_slice(operand),
        Output::from_slice(&mut packed),
        threads,
    );
    packed
}

/// Says how many plans took a packed operand.
fn check_packed<T: Element>(case: &Case, rng: &mut Rng) -> usize {
    let (inputs, mut count) = (case.inputs::<T>(|| 9.0 * rng.f64() - 4.0), 0);
    for level in runnable(rng) {
        for (side, at) in [(Side::A, 0), (Side::B, 1)] {
            let plan = Contraction::with_packed(T::DTYPE, &case.axes, case.offsets, level, side);
            let Some(plan) = plan else { continue };
            let (mut packed, threads) = (inputs.clone(), &THREADS[rng.usize(..3)]);
            let fence = case.fence(at, &inputs[at]);
            packed[at] = pack(&plan, &inputs[at], threads);
            drop(fence);
            let wanted = case.run(&inputs, level, &THREADS[0]);
            let _fence = case.fence(1 - at, &packed[1 - at]);
            assert_same(
                &case.run_plan(&plan, &packed, threads),
                &wanted,
                case,
                level,
            );
            count += 1;
        }
    }
    count
}

#[test]
fn a_packed_operand_gives_the_same_bits() {
    let rng = &mut Rng::with_seed(8);
    let random: Vec<_> = (0..1500 / step())
        .map(|_| Case::random(rng, 400_000))
        .collect();
    let cases = large_cases().into_iter().chain(random);
    let counts = cases.map(|case| with_type!(rng.u8(..), check_packed(&case, rng)));
    let count: usize = counts.sum();
    assert!(
        count > 50 / step(),
        "only {count} plans took a packed operand"
    );
}

#[test]
fn plans_with_equal_layouts_pack_alike() {
    let rng = &mut Rng::with_seed(9);
    for level in processors() {
        for (equation, n) in [("ik,jk->ij", 384), ("ik,jk->ij", 1061), ("ik,kj->ij", 700)] {
            let weights: Vec<_> = (0..n * 900 + MARGIN).map(|_| rng.i8(1..).into()).collect();
            let mut copies = HashMap::new();
            for m in [9, 16, 33, 64, 100, 257, 1024, 5000] {
                let Case { axes, offsets, .. } = Case::dense(equation, &[m, n, 900]);
                let plan = Contraction::with_packed(DType::F32, &axes, offsets, level, Side::B);
                let plan = plan.expect("packing these weights saves time");
                let packed = level
                    .can_run()
                    .then(|| pack::<f32>(&plan, &weights, &THREADS[0]));
                let bits: Vec<_> = packed.into_iter().flatten().map(f32::to_bits).collect();
                let layout = plan.packed_layout().unwrap().clone();
                assert!(*copies.entry(layout).or_insert(bits.clone()) == bits);
            }
            // Few rows have other blocks of the sum than many. Where a panel has three vectors, the
            // last four may also be cut in either of two ways.
            let most = 2 + usize::from(["avx512", "neon"].contains(&level.name()));
            assert!(
                copies.len() <= most,
                "{equation} at {level:?}: {:?}",
                copies.keys()
            );
        }
    }
}

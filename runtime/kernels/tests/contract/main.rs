//! The contraction kernel against a naive evaluator, at every level that this CPU has.

mod cases;
#[path = "../memcheck/mod.rs"]
mod memcheck;
mod packed;
mod stopping;

use cases::{
    Case, Element, MARGIN, THREADS, assert_same, large_cases, processors, runnable, with_type,
};
use eingraph_ir::DType;
use eingraph_kernels::{ContractAxis, Contraction, Level, Threads};
use fastrand::Rng;
use num_complex::Complex;

/// Small integers make every order of summation exact.
#[track_caller]
fn check_exact<T: Element>(case: &Case, rng: &mut Rng) {
    let inputs = case.inputs::<T>(|| rng.i8(-3..=3).into());
    let wanted = case.evaluate(&inputs);
    for level in runnable(rng) {
        let got = case.run(&inputs, level, &THREADS[rng.usize(..3)]);
        assert_same(&got, &wanted, case, level);
    }
}

#[track_caller]
fn check_same_bits<T: Element>(case: &Case, rng: &mut Rng) {
    let inputs = case.inputs::<T>(|| rng.f64() - 0.5);
    for level in runnable(rng) {
        let alone = case.run(&inputs, level, &THREADS[0]);
        for threads in &THREADS[1..] {
            assert_same(&case.run(&inputs, level, threads), &alone, case, level);
        }
    }
}

#[test]
fn random_layouts_match_the_naive_sum() {
    for seed in (0..6000).step_by(memcheck::step()) {
        let rng = &mut Rng::with_seed(seed);
        let case = Case::random(rng, if seed % 25 == 0 { 400_000 } else { 12_000 });
        with_type!(seed, check_exact(&case, rng));
    }
}

#[test]
fn products_match_around_every_tile_edge() {
    let rng = &mut Rng::with_seed(1);
    for equation in ["ik,kj->ij", "ki,jk->ij"] {
        let shapes = (1..=17).flat_map(|m| (1..=65).map(move |n| (m, n)));
        for (m, n) in shapes.step_by(memcheck::step()) {
            let case = Case::dense(equation, &[m, n, rng.usize(1..=18)]);
            with_type!(rng.u8(..), check_exact(&case, rng));
        }
    }
}

#[test]
fn large_shapes_match_the_naive_sum() {
    let rng = &mut Rng::with_seed(2);
    for case in large_cases() {
        for dtype in 0..6 {
            with_type!(dtype, check_exact(&case, rng));
        }
    }
}

#[test]
fn batches_of_small_products_match() {
    let rng = &mut Rng::with_seed(10);
    for equation in [
        "bik,bkj->bij",
        "bik,bjk->bij",
        "bki,bjk->bji",
        "ik,kbj->bij",
    ] {
        let shapes = (1..=9).flat_map(|m| (1..=35).map(move |n| (m, n)));
        for (m, n) in shapes.step_by(memcheck::step()) {
            let case = Case::dense(equation, &[rng.usize(1..90), m, n, rng.usize(1..=9)]);
            with_type!(rng.u8(..), check_exact(&case, rng));
        }
    }
}

#[test]
fn results_too_large_for_the_caches_match() {
    let rng = &mut Rng::with_seed(11);
    let mut sliced = Case::dense("aib,ji->ajb", &[2101, 1001, 2, 2]).axes;
    sliced[0].c += 3;
    let batch = Case::dense("bik,bkj->bij", &[120_001, 3, 3, 2]);
    let sliced = Case::new(sliced);
    check_exact::<Complex<f64>>(&batch, rng);
    check_exact::<f32>(&sliced, rng);
    let level = Level::best();
    for (case, dtype) in [(batch, DType::C64), (sliced, DType::F32)] {
        let plan = Contraction::new(dtype, &case.axes, case.offsets, level);
        let streams = format!("{plan:?}").contains("stream: Some");
        assert_eq!(streams, level.name().starts_with("avx"), "{case:?}");
    }
}

#[test]
fn the_large_shapes_take_every_path() {
    for level in processors() {
        let plan = |case: Case| Contraction::new(DType::F32, &case.axes, case.offsets, level);
        let plans = format!(
            "{:?}",
            large_cases().into_iter().map(plan).collect::<Vec<_>>()
        );
        for path in [
            "Whole(Path { driver: Blocked",
            "Direct(",
            "Streamed(",
            "Split(",
        ] {
            assert!(plans.contains(path), "no {path} at {level:?}");
        }
    }
}

#[test]
fn bits_do_not_depend_on_the_thread_count() {
    let rng = &mut Rng::with_seed(3);
    let random: Vec<_> = (0..40).map(|_| Case::random(rng, 1_000_000)).collect();
    for case in large_cases().iter().chain(&random) {
        check_same_bits::<f32>(case, rng);
        check_same_bits::<Complex<f64>>(case, rng);
    }
}

#[test]
fn a_hundred_axes_are_ordinary() {
    let rng = &mut Rng::with_seed(4);
    let mut axes = Case::dense("aibjckdlem,mnlokpjqi->qeapdbocn", &[2; 17]).axes;
    while axes.len() < 100 {
        let (a, b) = (rng.isize(..), rng.isize(..));
        let unit = ContractAxis {
            extent: 1,
            summed: rng.bool(),
            a,
            b,
            c: 0,
        };
        axes.insert(rng.usize(..axes.len()), unit);
    }
    let case = Case::new(axes);
    for dtype in 0..6 {
        with_type!(dtype, check_exact(&case, rng));
    }
}

#[test]
fn long_sums_are_blocked() {
    // One running `f32` sum of these terms is off by several percent.
    for (equation, extents) in [("k,k->", &[1 << 22][..]), ("ki,kj->ij", &[2, 2, 1 << 21])] {
        let case = Case::dense(equation, extents);
        let inputs = [vec![0.1_f32; case.lens[0]], vec![1.0; case.lens[1]]];
        let wanted = 0.1 * extents[extents.len() - 1] as f32;
        for level in processors().filter(|level| level.can_run()) {
            let got = case.run(&inputs, level, &THREADS[1])[MARGIN];
            assert!(
                (got / wanted - 1.0).abs() < 2e-5,
                "{equation} at {level}: {got}"
            );
        }
    }
}

#[test]
fn runs_inside_a_busy_pool() {
    let case = Case::dense("ki,jk->ij", &[90, 110, 130]);
    let mut rng = Rng::with_seed(5);
    let inputs = case.inputs::<f64>(|| rng.i8(-3..=3).into());
    let (wanted, level) = (case.evaluate(&inputs), Level::best());
    let check = || {
        assert_same(
            &case.run(&inputs, level, &Threads::default()),
            &wanted,
            &case,
            level,
        )
    };
    let pool = rayon_core::ThreadPoolBuilder::new()
        .num_threads(3)
        .build()
        .unwrap();
    pool.scope(|scope| (0..64).for_each(|_| scope.spawn(|_| check())));
}

#[test]
fn a_tall_packed_operand_is_taken_in_bands() {
    let case = Case::dense("ki,kj->ij", &[1100, 240, 512]);
    let mut rng = Rng::with_seed(7);
    let inputs = case.inputs::<f64>(|| rng.i8(-3..=3).into());
    let level = Level::best();
    assert_same(
        &case.run(&inputs, level, &THREADS[0]),
        &case.evaluate(&inputs),
        &case,
        level,
    );
}

fn kept(extent: usize, c: isize) -> ContractAxis {
    ContractAxis {
        extent,
        summed: false,
        a: 1,
        b: 0,
        c,
    }
}

#[test]
fn a_result_is_refused_exactly_when_it_overlaps() {
    let rng = &mut Rng::with_seed(6);
    for _ in 0..300 {
        let axes = (0..rng.usize(1..4)).map(|_| kept(rng.usize(1..5), rng.isize(-9..10)));
        let case = Case::new(axes.collect());
        let written = case
            .evaluate::<f64>(&case.inputs(|| 0.0))
            .into_iter()
            .filter(|&c| c == 0.0);
        if written.count() == case.axes.iter().map(|axis| axis.extent).product() {
            check_exact::<f64>(&case, rng);
        } else {
            let plan = || Contraction::new(DType::F64, &case.axes, case.offsets, Level::best());
            assert!(std::panic::catch_unwind(plan).is_err(), "{case:?}");
        }
    }
}

#[test]
#[should_panic(expected = "lacks f64")]
fn a_short_operand_is_refused() {
    let case = Case::dense("ik,kj->ij", &[4, 4, 4]);
    case.run(
        &[vec![0.0; MARGIN + 15], vec![0.0; 100]],
        Level::best(),
        &THREADS[0],
    );
}

#[test]
fn plans_stay_small_for_huge_extents() {
    let huge = 1 << (usize::BITS / 2 - 3);
    let summed = ContractAxis {
        summed: true,
        a: 0,
        ..kept(usize::MAX, 0)
    };
    for axes in [
        Case::dense("ik,kj->ij", &[huge; 3]).axes,
        Case::dense("ki,jk->ij", &[huge + 1; 3]).axes,
        vec![summed; 70],
        vec![kept(usize::MAX, 1), kept(usize::MAX, isize::MAX)],
    ] {
        for level in processors() {
            let plan = Contraction::new(DType::F64, &axes, [0; 3], level);
            assert!(format!("{plan:?}").len() < 4 << 20, "{level:?}");
        }
    }
}

#[test]
#[should_panic(expected = "this CPU cannot run a plan for")]
fn a_level_that_the_cpu_lacks_is_planned_but_never_run() {
    let level = processors().find(|level| !level.can_run()).unwrap();
    let case = Case::dense("ik,kj->ij", &[40, 40, 40]);
    case.run(&case.inputs::<f32>(|| 1.0), level, &THREADS[0]);
}

/// Windows of one vector give the operands their size in little memory.
#[test]
fn a_very_long_sum_with_a_large_result_is_taken_in_stages() {
    use eingraph_kernels::{Input, Output};
    const TERMS: usize = 20_011;
    let columns = 1_100_003 / memcheck::step();
    let axis = |extent, summed, [a, b, c]: [isize; 3]| ContractAxis {
        extent,
        summed,
        a,
        b,
        c,
    };
    let axes = [
        axis(TERMS, true, [1, 1, 0]),
        axis(columns, false, [0, 1, 1]),
    ];
    let (a, b) = (
        vec![2.0_f32; TERMS],
        Vec::from_iter((0..columns + TERMS).map(|n| (n % 13) as f32)),
    );
    let mut c = vec![f32::NAN; columns];
    let contraction = Contraction::new(DType::F32, &axes, [0; 3], Level::best());
    assert!(memcheck::step() > 1 || format!("{contraction:?}").contains("Staged"));
    contraction.run(
        Input::from_slice(&a),
        Input::from_slice(&b),
        Output::from_slice(&mut c),
        &THREADS[1],
    );
    let sums = Vec::from_iter((0..13).map(|start| 2.0 * b[start..][..TERMS].iter().sum::<f32>()));
    assert!(
        c.iter()
            .enumerate()
            .all(|(column, &sum)| sum == sums[column % 13])
    );
}

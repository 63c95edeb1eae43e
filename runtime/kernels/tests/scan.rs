//! Running sums against a naive evaluator.

mod region_support;

use eingraph_ir::{DType, Running};
use eingraph_kernels::{Input, Level, Output, Scan, Threads};
use fastrand::Rng;
use region_support::memcheck::step;
use region_support::{Array, place, positions, random_extents, random_layout, small, strides};

#[test]
fn random_scans_match_the_evaluator() {
    let threads = [1, 2, 3].map(Threads::new);
    for seed in (0..900).step_by(step()) {
        let rng = &mut Rng::with_seed(seed);
        let mut extents = random_extents(rng, if seed % 10 == 0 { 700_000 } else { 5000 });
        extents.push(1);
        let axis = rng.usize(..extents.len());
        let dtype = [
            DType::F32,
            DType::F64,
            DType::I32,
            DType::I64,
            DType::C32,
            DType::C64,
        ][rng.usize(..6)];
        let present = vec![true; extents.len()];
        let (to, output_len) = random_layout(rng, &extents, &present);
        let (from, input_len) = match rng.u8(..6) {
            0 => place(
                &extents,
                extents.iter().map(|_| rng.isize(-2..=2)).collect(),
            ),
            _ => random_layout(rng, &extents, &present),
        };
        let input = Array::from_fn(dtype, input_len, || small(rng, dtype));

        let blank = Array::guarded(dtype, output_len);
        let mut expected = blank.clone();
        let inner: usize = extents[axis + 1..].iter().product();
        let (reads, writes) = (positions(&extents, &from), positions(&extents, &to));
        for (point, (&read, &write)) in reads.iter().zip(&writes).enumerate() {
            let before = match point / inner % extents[axis] {
                0 => 0.0.into(),
                _ => expected.get(writes[point - inner] as usize),
            };
            expected.set(write as usize, before + input.get(read as usize));
        }

        let scan = Scan::new(
            Running::Sum,
            dtype,
            &extents,
            axis,
            &from,
            &to,
            Level::best(),
        );
        let run = |input: &Array, threads| {
            let mut result = blank.clone();
            let _fences = (
                input.fence(&extents, &from),
                result.fence(&extents, &to).output(),
            );
            scan.run(input.input(), result.output(), threads);
            result
        };
        let difference = run(&input, &threads[1]).first_difference(&expected);
        assert_eq!(difference, None, "seed {seed}: {scan:?}");
        let fractions = Array::from_fn(dtype, input_len, || small(rng, dtype) * rng.f64());
        let [one, two, three] = threads.each_ref().map(|threads| run(&fractions, threads));
        assert!(one == two && one == three, "seed {seed}: {scan:?}");
    }
}

fn running_sums<T: eingraph_kernels::Stored>(elements: &[T]) -> Vec<T> {
    let (mut result, line) = (elements.to_vec(), strides(&[1]));
    let scan = Scan::new(
        Running::Sum,
        T::DTYPE,
        &[elements.len()],
        0,
        &line,
        &line,
        Level::best(),
    );
    let output = Output::from_slice(&mut result);
    scan.run(Input::from_slice(elements), output, &Threads::default());
    result
}

#[test]
fn a_long_single_precision_sum_does_not_drift() {
    for (position, &sum) in running_sums(&vec![0.1_f32; 3_000_000]).iter().enumerate() {
        let exact = f64::from(0.1_f32) * (position + 1) as f64;
        assert!((f64::from(sum) - exact).abs() <= exact * 1e-7);
    }
}

#[test]
fn integers_wrap_and_infinities_carry() {
    assert_eq!(running_sums(&[i32::MAX, 1]), [i32::MAX, i32::MIN]);
    let sums = running_sums(&[-0.0, f64::INFINITY, 1.0, f64::NEG_INFINITY, 1.0]);
    assert_eq!(format!("{sums:?}"), "[-0.0, inf, inf, NaN, NaN]");
}

#[test]
#[should_panic(expected = "overlaps itself")]
fn an_overlapping_output_is_refused() {
    let overlapping = strides(&[1, 1]);
    Scan::new(
        Running::Sum,
        DType::F32,
        &[2, 2],
        0,
        &overlapping,
        &overlapping,
        Level::best(),
    );
}

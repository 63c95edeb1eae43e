//! Regions and scans that are stopped part of the way.

#![allow(unsafe_code)]

mod region_support;

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use eingraph_ir::{DType, Function, Reducer, Running};
use eingraph_kernels::{Input, Level, Output, RegionKernel, Scan, Stop, Threads};
use region_support::{Builder, strides};

/// Is due after it has been asked this many times.
#[derive(Debug)]
struct Countdown(AtomicIsize);

// SAFETY: the count only falls, and no test polls often enough to wrap it.
unsafe impl Stop for Countdown {
    fn is_due(&self) -> bool {
        self.0.fetch_sub(1, Ordering::SeqCst) <= 0
    }
}

fn stopping() -> impl Iterator<Item = Threads> {
    [(1, 0), (1, 9), (2, 0), (2, 9)]
        .into_iter()
        .map(|(count, looks)| {
            Threads::new(count).until(Arc::new(Countdown(AtomicIsize::new(looks))))
        })
}

#[test]
fn a_region_that_would_take_years_returns() {
    for (rows, len) in [(1, 1 << 28), (1000, 1 << 24)] {
        let mut builder = Builder::new(&[rows, len, len], &[1, 2]);
        let [a, b] = [[0, 1, 0], [0, 0, 1]].map(|along| {
            let (dtype, access) = (DType::F32, strides(&along));
            builder.push(eingraph_kernels::Value::Index { dtype, access })
        });
        let x = builder.load(DType::F32, strides(&[1, 0, 0]));
        let product = builder.map(Function::Mul, &[a, b]);
        let term = builder.map(Function::Sub, &[product, x]);
        let total = builder.reduce(Reducer::Sum, term);
        builder.store(total, strides(&[1, 0, 0]), true);
        let kernel = RegionKernel::new(&builder.region, Level::best());
        for threads in stopping() {
            let (input, mut output) = (vec![1.0_f32; rows], vec![7.0_f32; rows]);
            let outputs = &mut [Output::from_slice(&mut output)];
            let outcome = kernel.run(&[Input::from_slice(&input)], outputs, &threads);
            assert_eq!(outcome, Ok(()));
            assert_eq!(output, vec![7.0; rows], "no row can have finished");
        }
    }
}

#[test]
fn a_scan_stops_within_a_line() {
    let len = 3_000_000;
    for lines in [1, 2] {
        let (from, to) = (strides(&[0, 0]), strides(&[len as isize, 1]));
        let scan = Scan::new(
            Running::Sum,
            DType::I32,
            &[lines, len],
            1,
            &from,
            &to,
            Level::best(),
        );
        for threads in stopping() {
            let mut output = vec![0; lines * len];
            let input = Input::from_slice(&[1]);
            scan.run(input, Output::from_slice(&mut output), &threads);
            assert!(output.chunks(len).all(|line| line[len - 1] == 0));
        }
    }
}

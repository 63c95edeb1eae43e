//! Contractions that are stopped before they finish.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use eingraph_ir::DType;
use eingraph_kernels::{ContractAxis, Contraction, Level, Stop};

use crate::cases::{Case, THREADS, assert_same, large_cases};
use crate::kept;

/// Falls due after so many polls.
#[derive(Debug)]
struct Countdown(AtomicIsize);

// SAFETY: the count only falls, and no test polls often enough to wrap it.
unsafe impl Stop for Countdown {
    fn is_due(&self) -> bool {
        self.0.fetch_sub(1, Ordering::SeqCst) <= 0
    }
}

#[test]
fn endless_work_returns_once_stopped() {
    let shapes: &[(&str, &[usize])] = &[
        ("ik,kj->ij", &[600, 50, 40]),
        ("ik,kj->ij", &[30, 20, 40]),
        ("ik,kj->ij", &[3, 3, 3]),
        ("bik,bkj->bij", &[500, 4, 4, 4]),
        ("ik,k->i", &[300, 200]),
        ("ki,k->i", &[300, 200]),
        ("ij,ji->ij", &[301, 400]),
        ("k,k->", &[100]),
    ];
    for (equation, extents) in shapes {
        let mut case = Case::dense(equation, extents);
        case.axes.push(ContractAxis {
            summed: true,
            a: 0,
            ..kept(usize::MAX, 0)
        });
        for threads in &*THREADS {
            let threads = threads.until(Arc::new(Countdown(100.into())));
            case.run(&case.inputs::<f32>(|| 0.0), Level::best(), &threads);
            assert!(threads.stopped());
        }
    }
}

#[test]
fn every_path_polls_often() {
    for case in large_cases() {
        let stop = Arc::new(Countdown(isize::MAX.into()));
        let threads = THREADS[0].until(stop.clone());
        case.run(&case.inputs::<f64>(|| 0.0), Level::best(), &threads);
        let polls = (isize::MAX - stop.0.load(Ordering::SeqCst)) as f64;
        let cycles = Contraction::estimate(DType::F64, &case.axes, Level::best());
        assert!(
            cycles < 2e6 * polls,
            "{polls} polls in {cycles} cycles of {case:?}"
        );
    }
}

#[test]
fn a_stopped_split_sum_leaves_the_result_alone() {
    let case = Case::dense("ki,kj->ij", &[16, 8, 82_030]);
    let threads = THREADS[0].until(Arc::new(Countdown(3.into())));
    let got = case.run(&case.inputs::<f64>(|| 1.0), Level::best(), &threads);
    assert_same(&got, &case.guarded(), &case, Level::best());
}

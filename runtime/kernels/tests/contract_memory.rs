//! A contraction's memory: a bounded amount on the first run, and none after it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use eingraph_ir::DType;
use eingraph_kernels::{ContractAxis, Contraction, Input, Level, Output, Threads};

/// The bytes that all threads have allocated. So this file can hold only one test.
static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), SeqCst);
        // SAFETY: the conditions are the caller's own.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the conditions are the caller's own.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn only_the_first_run_allocates() {
    for [m, n, k] in [
        [3, 3, 3],
        [4000, 300, 600],
        [100, 100, 30_000],
        [3000, 1, 1000],
        [90, 90, 90],
    ] {
        let axis = |extent, summed, [a, b, c]: [usize; 3]| {
            let [a, b, c] = [a, b, c].map(|stride| stride as isize);
            ContractAxis {
                extent,
                summed,
                a,
                b,
                c,
            }
        };
        let axes = [
            axis(m, false, [1, 0, n]),
            axis(n, false, [0, k, 1]),
            axis(k, true, [m, 1, 0]),
        ];
        let plan = Contraction::new(DType::F64, &axes, [0; 3], Level::best());
        let (a, b, mut c) = (vec![1.0; m * k], vec![2.0; n * k], vec![0.0; m * n]);
        for count in [1, 2, 4] {
            let threads = Threads::new(count);
            let [first, later @ ..] = [(); 5].map(|()| {
                let (before, c) = (ALLOCATED.load(SeqCst), Output::from_slice::<f64>(&mut c));
                let [a, b] = [&a, &b].map(|operand| Input::from_slice::<f64>(operand));
                plan.run(a, b, c, &threads);
                // Helpers fall asleep meanwhile, so each run has to wake them.
                std::thread::sleep(std::time::Duration::from_millis(2));
                ALLOCATED.load(SeqCst) - before
            });
            assert!(
                first < count * (6 << 20) && later == [0; 4],
                "{first} then {later:?} bytes for {m}×{n}×{k} on {count} threads"
            );
        }
        assert!(c.iter().all(|&c| c == 2.0 * k as f64));
    }
}

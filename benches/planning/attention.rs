//! The memory of causal attention as its sequence grows: what the plan says, and what is allocated.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use eingraph::{Config, Prepared};
use eingraph_benches::Result;
use eingraph_benches::data::input;
use eingraph_benches::page::{figure, table};
use ndarray::Array3;

const HEADS: usize = 4;
const DEPTH: usize = 64;

eingraph::graph! {
    fn causal<H, S, D>(q: f32[H, S, D], k: f32[H, S, D], v: f32[H, S, D]) -> f32[H, S, D] {
        let s[h, i, j] = q[h, i, d] * k[h, j, d] / sqrt(D);
        let p[h, i, j] = softmax[j](if j <= i { s[h, i, j] } else { -inf });
        p @ v
    }
}

pub fn memory() -> Result<String> {
    let mut rows = Vec::new();
    for length in [512, 1024, 2048, 5120] {
        let shapes = vec![vec![HEADS, length, DEPTH]; 3];
        let [q, k, v]: [Array3<f32>; 3] = [0, 1, 2].map(|n| input(&shapes, n));
        let causal: Prepared<causal> = causal::prepare(&Config::default())?;
        let (result, allocated) = peak_allocation(|| causal.run(&q, &k, &v));
        result?;
        let planned = causal.plan(&q, &k, &v)?.peak_bytes();
        let scores = HEADS * length * length * size_of::<f32>();
        let [planned_text, allocated, scores] =
            [planned, allocated, scores].map(|bytes| format!("{} MB", figure(bytes as f64 / 1e6)));
        let per_position = (planned / length).to_string();
        rows.push(vec![
            length.to_string(),
            planned_text,
            per_position,
            allocated,
            scores,
        ]);
    }
    let headings = [
        "S",
        "Planned peak",
        "Bytes over S",
        "Allocated by the first run",
        "The scores would take",
    ];
    Ok(format!(
        "### Memory of causal attention\n\n{HEADS} heads of depth {DEPTH} in `f32`, the result included.\n\n{}",
        table(&headings, &rows)
    ))
}

/// The call's result, and the most that the heap grew by while it ran, on all threads.
fn peak_allocation<R>(call: impl FnOnce() -> R) -> (R, usize) {
    COUNTER.growth.store(0, Relaxed);
    COUNTER.peak.store(0, Relaxed);
    COUNTER.is_on.store(true, Relaxed);
    let result = call();
    COUNTER.is_on.store(false, Relaxed);
    (result, COUNTER.peak.load(Relaxed).unsigned_abs())
}

/// The system's allocator. It counts only while it is on, so that it slows no timing.
struct Counter {
    is_on: AtomicBool,
    growth: AtomicIsize,
    peak: AtomicIsize,
}

#[global_allocator]
static COUNTER: Counter = Counter {
    is_on: AtomicBool::new(false),
    growth: AtomicIsize::new(0),
    peak: AtomicIsize::new(0),
};

impl Counter {
    fn count(&self, old: usize, new: usize) {
        if self.is_on.load(Relaxed) {
            let change = new as isize - old as isize;
            self.peak
                .fetch_max(self.growth.fetch_add(change, Relaxed) + change, Relaxed);
        }
    }
}

// SAFETY: each call is passed to the system's allocator as it came.
unsafe impl GlobalAlloc for Counter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.count(0, layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.count(layout.size(), size);
        // SAFETY: the caller's promises are the same.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.count(layout.size(), 0);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

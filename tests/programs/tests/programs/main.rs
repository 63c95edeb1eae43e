//! Seeded random programs, each written as a `graph!` block and as calls of the builder.
//!
//! The two must accept the same programs and infer the same types, and every way of running them
//! must agree with a naive evaluator. In the environment, `PROGRAMS` is how many seeds to try and
//! `PROGRAMS_FROM` the first.

mod agreement;
mod arrays;
mod builder;
#[path = "../../../common/by_name.rs"]
mod by_name;
mod compiled;
mod coverage;
#[path = "../../generator/mod.rs"]
mod generator;
mod labelled;
mod naive;
mod nesting;
mod number;
#[path = "../../../runtime/strided.rs"]
mod strided;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use coverage::Coverage;
use generator::program::Program;

/// Enough to reach every construct and every mistake.
const QUICK: u64 = 500;

/// A run ends once this many programs have failed.
const MAX_FAILURES: usize = 20;

const _: () = assert!(generator::MAX_CALLS <= eingraph_programs::MAX_CALLS);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn report(program: &Program, message: &str) -> String {
    let Program {
        seed,
        dimensions,
        mistake,
        ..
    } = program;
    let (block, mistake) = (program.as_graph(), mistake.unwrap_or("none"));
    format!(
        "PROGRAMS_FROM={seed} PROGRAMS=1: {message}\n\
         dimensions {dimensions:?}, mistake: {mistake}\n{block}"
    )
}

#[test]
fn the_macro_the_builder_and_the_naive_evaluator_agree() {
    let (first, count) = (setting("PROGRAMS_FROM", 0), setting("PROGRAMS", QUICK));
    let next = AtomicU64::new(first);
    let found = Mutex::new((Coverage::default(), Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for program in seeds
            .take_while(|seed| seed - first < count)
            .map(Program::new)
        {
            let outcome = catch_unwind(AssertUnwindSafe(|| agreement::check(&program)));
            let (coverage, failures) = &mut *found.lock().unwrap();
            match outcome.unwrap_or_else(|_| Err("it panics".into())) {
                Ok(outcome) => coverage.add(&program, &outcome),
                Err(message) => {
                    eprintln!("{}", report(&program, &message));
                    failures.push(program.seed);
                }
            }
            if failures.len() >= MAX_FAILURES {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (coverage, failures) = found.into_inner().unwrap();
    println!("{coverage}");
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    if count >= QUICK {
        coverage.assert_complete();
    }
}

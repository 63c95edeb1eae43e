//! The Rust peers: ndarray, faer and tensorcontract, each in the quickest spellings that we know.
//!
//! As on every side, planning is not timed, and each call allocates its result in C order. Memory
//! that is about to be overwritten is never cleared first.

#![allow(unsafe_code)]

mod formulas;
mod matmul;
mod network;
mod strided;

use eingraph::c64;
use eingraph_benches::Result;
use eingraph_benches::data::{Digest, Sample, input};
use eingraph_benches::workloads::Case;
use ndarray::ArrayD;
use serde_json::json;

use crate::options::Options;
use crate::timings::Measured;
use matmul::{Faer, Matmul, Ndarray, Scalar, Threads};

/// The size above which a variant on one thread cannot win, in bytes of operands and result.
const SERIAL_BYTES: f64 = 2e6;

/// Takes the variants of one case, and times those that are wanted.
struct Bench<'a> {
    case: &'a Case,
    options: &'a Options,
}

pub fn time(cases: &[Case], options: &Options) -> Result<()> {
    for peer in [Ndarray::NAME, Faer::NAME, network::TENSORCONTRACT] {
        println!("{}", json!({"peer": peer, "version": version(peer)}));
    }
    cases.iter().try_for_each(|case| {
        let bench = Bench { case, options };
        match (&case.dtype[..], case.equation().is_some()) {
            ("f32", false) => formulas::time(&bench, &inputs::<f32>(case)),
            ("f64", false) => formulas::time(&bench, &inputs::<f64>(case)),
            ("f32", true) => equation::<f32>(&bench),
            ("f64", true) => equation::<f64>(&bench),
            ("c128", true) => equation::<c64>(&bench),
            (other, _) => Err(format!("cannot run `{}` on `{other}`", case.name).into()),
        }
    })
}

fn equation<T: Scalar>(bench: &Bench<'_>) -> Result<()> {
    match &inputs::<T>(bench.case)[..] {
        [only] => formulas::time_sum(bench, only),
        operands => network::time(bench, operands),
    }
}

fn inputs<T: Sample>(case: &Case) -> Vec<ArrayD<T>> {
    (0..case.shapes.len())
        .map(|n| input(&case.shapes, n))
        .collect()
}

/// The version that `Cargo.lock` holds.
fn version(name: &str) -> &'static str {
    let entry = format!("name = \"{name}\"");
    let lines = include_str!("../../../Cargo.lock").lines();
    let line = lines.skip_while(|line| *line != entry).nth(1);
    line.and_then(|line| line.split('"').nth(1))
        .unwrap_or("unknown")
}

impl Bench<'_> {
    fn time<T: Sample>(&self, peer: &str, variant: &str, run: impl Fn() -> Vec<T>) {
        let name = format!("{}/{peer}/{variant}", self.case.name);
        let variants = self.options.variants.as_deref();
        if variants.is_none_or(|list| list.split(',').any(|wanted| wanted == name)) {
            let digest = Digest::of(&run());
            Measured::new(digest, self.options.budget, run).print(self.case, peer, variant);
        }
    }

    /// The ways to use threads that are worth trying with `M`.
    fn threads<M: Matmul>(&self) -> Vec<Threads> {
        let mut ways = vec![Threads::Rayon];
        ways.extend(M::HAS_THREADS.then_some(Threads::Library));
        ways.extend(self.is_small().then_some(Threads::One));
        ways
    }

    fn is_small(&self) -> bool {
        self.case.bytes < SERIAL_BYTES
    }
}

/// A vector whose elements `fill` writes.
///
/// # Safety
///
/// `fill` must write all `length` elements, and read none before it has.
unsafe fn filled<T: Copy>(length: usize, fill: impl FnOnce(*mut T)) -> Vec<T> {
    let mut elements = Vec::with_capacity(length);
    fill(elements.as_mut_ptr());
    // SAFETY: the caller promises that they are written.
    unsafe { elements.set_len(length) };
    elements
}

//! A job ten times the size takes about ten times the allocations and the memory.

use std::sync::atomic::Ordering::Relaxed;

use eingraph::{AnyTensor, Config, DType, Graph, Result, Session, feeds, graph};
use ndarray::{arr0, array};

use crate::chains::{self, Shape, live};
use crate::counting::{CALLS, LIVE, PEAK};
use crate::{CAP, confined_to, is_full};

type Job<'a> = &'a dyn Fn(usize, &mut dyn FnMut(&'static str)) -> Result<()>;

/// The name of each phase, its allocations, and the most bytes that the job held during it.
fn measure(job: Job<'_>, size: usize) -> Result<Vec<(&'static str, usize, usize)>> {
    let before = LIVE.load(Relaxed);
    let restart = || {
        PEAK.store(LIVE.load(Relaxed), Relaxed);
        CALLS.load(Relaxed)
    };
    let (mut phases, mut start) = (Vec::new(), restart());
    job(size, &mut |phase| {
        let (calls, peak) = (CALLS.load(Relaxed), PEAK.load(Relaxed));
        phases.push((phase, calls - start, peak - before));
        start = restart();
    })?;
    Ok(phases)
}

/// Lists and tables double as they grow, so memory may seem to grow twice as fast as it does.
fn assert_linear(job: Job<'_>) -> Result<()> {
    let size = if is_full() { 10_000 } else { 250 };
    let [small, large] = [measure(job, size)?, measure(job, 10 * size)?];
    for (small @ (_, calls, bytes), large) in small.into_iter().zip(large) {
        let is_linear = large.1 <= 12 * calls + 100 && large.2 <= 20 * bytes;
        assert!(is_linear, "{small:?} grows to {large:?}");
    }
    Ok(())
}

fn cap() -> usize {
    if is_full() { 8 * CAP } else { CAP }
}

macro_rules! shapes {
    ($($shape:ident)*) => {$(
        #[test]
        fn $shape() {
            let shape: Shape = chains::$shape;
            confined_to(cap(), move || assert_linear(&|nodes, done| live(shape, nodes, done)));
        }
    )*};
}

shapes! {
    elementwise products mixed layouts fan gaps feeds_and_fetches variables control equal_names
    loops
}

/// Only large tensors are tiled, and only under a limit is a plan drafted several times.
#[test]
fn plans_for_large_tensors() {
    let job = |nodes: usize, done: &mut dyn FnMut(&'static str)| {
        let (graph, half) = (Graph::new(), arr0(0.5_f32));
        let x = graph.input("x", DType::F32, [2048, 512])?;
        let w = graph.input("w", DType::F32, [512, 512])?;
        let layer = |y: AnyTensor, _| (y.matmul(&w)?.tanh()? + &y)?.softmax(1);
        let y = (0..nodes / 16).try_fold(x.clone(), layer)?.sum(&[0, 1])?;
        let fetches = [y.grad(&w)?, y];
        let [tall, square] = [2048, 512].map(|rows| half.broadcast([rows, 512]).unwrap());
        done("build");
        let plan = |config: &Config, fetches: &[AnyTensor]| {
            Session::with_config(&graph, config).plan(fetches, feeds![x => tall, w => square])
        };
        plan(&Config::default(), &fetches)?;
        done("plan");
        let limited = plan(&Config::default().memory_limit(10 << 20), &fetches[1..])?;
        assert!(limited.peak_bytes() <= 10 << 20);
        done("plan under a limit");
        Ok(())
    };
    confined_to(cap(), move || assert_linear(&job));
}

#[test]
fn unrolled_layers_of_a_block() {
    graph! {
        struct Layer { gain: f64[2], bias: f64[2] }
        graph Net {
            dim L;
            var layers: [Layer; L] = ones();
            let mut new = layers;
            let mut x: f64[2] = zeros();
            for l in 0..L {
                x = x * layers[l].gain + layers[l].bias;
                new[l].bias = x;
            }
            let g = grad(x[0], layers);
            after(assign(layers, new - 0 * g)) {
                pub let last = layers[L - 1].bias + 0 * sum(layers);
            }
        }
    }
    let job = |nodes: usize, done: &mut dyn FnMut(&'static str)| {
        let (graph, layers) = (Graph::new(), nodes / 20);
        let net = Net::new_in(&graph, layers)?;
        done("build");
        let last = Session::new(&graph).run(&net.last, feeds![])?;
        assert_eq!(last, array![layers as f64, layers as f64]);
        done("run");
        Ok(())
    };
    confined_to(cap(), move || assert_linear(&job));
}

//! Dimensions that Rust passes to a `fn`.

use eingraph::{Config, Graph, Session, feeds, graph};
use ndarray::{Array2, array};

use crate::{assert_fails, check};

const PARTS: usize = 2;
const GAIN: f32 = 1.5;

graph! {
    fn split<N>(x: f32[N], H: usize) -> f32[H, N / H] {
        let y[h: H, d] = x[(h, d)];
        y
    }

    fn rows<H, D>(H: usize, x: f32[H * D]) -> f32[H, D] { split(x, H) }

    fn counted<N>(x: f32[N], N: usize) -> f32[N] { x }

    fn ramp<T: Number>(n: usize) -> T[n] { arange(n) + n }

    fn scaled<N>(x: f32[N], by: f32[]) -> f32[N] { x * by }
}

#[test]
fn every_way_to_run_takes_them() {
    let x = array![1.0, 2.0, 3.0, 4.0];
    assert_eq!(split::run(&x, 2).unwrap(), array![[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(
        rows::run(4, &x).unwrap(),
        array![[1.0], [2.0], [3.0], [4.0]]
    );
    assert_eq!(ramp::run::<i32>(3).unwrap(), array![3, 4, 5]);
    assert_eq!(ramp::run::<f64>(0).unwrap().len(), 0);
    let mut out = Array2::zeros((1, 4));
    split::run_into(&x, 1, &mut out).unwrap();
    assert_eq!(out.row(0), x);
    let prepared = rows::prepare(&Config::default()).unwrap();
    assert_eq!(prepared.run(1, &x).unwrap(), out);
    assert!(prepared.plan(2, &x).is_ok());

    let graph = Graph::new();
    let handle = graph
        .constant(&x)
        .unwrap()
        .typed::<f32, (eingraph::Dyn,)>()
        .unwrap();
    let (halves, all) = (
        split(&handle, 2).unwrap(),
        split(&handle, &handle.shape()[0]).unwrap(),
    );
    let (halves, all) = Session::new(&graph).run((&halves, &all), feeds![]).unwrap();
    assert_eq!((halves.dim(), all.dim()), ((2, 2), (4, 1)));
    assert_fails(rows(3, &handle), "parameter `x` of `rows`");
}

#[test]
fn another_block_passes_any_extent() {
    let x = array![1.0, 2.0, 3.0, 4.0];
    check!([] (x: f32[4] = &x) -> f32[2, 2] { self::split(x, 2) } == array![[1.0, 2.0], [3.0, 4.0]]);
    check!([] (x: f32[4] = &x) -> f32[4, 1] { self::split(x, 2 * PARTS) } == array![[1.0], [2.0], [3.0], [4.0]]);
    check!([N] (x: f32[2 * N] = &x) -> f32[N, 2] { self::rows(N, x) } == array![[1.0, 2.0], [3.0, 4.0]]);
    check!([N] (x: f32[N] = &[2.0]) -> f32[N] { self::scaled(x, GAIN + N) } == array![5.0]);
}

#[test]
fn errors_speak_of_a_number() {
    let x = array![1.0, 2.0, 3.0, 4.0];
    assert_fails(
        counted::run(&x, 3),
        "`N` is given as 3, but is 4 in `x` (axis 0)",
    );
    assert_fails(rows::run(3, &x), "(`H` is 3, `D` is a whole number)");
    assert_fails(split::run(&x, 3), "does not split into");
    assert_fails(split::run(&x, 0), "divides by zero");
    assert_fails(split::run(&x, usize::MAX), "which is too large");
}

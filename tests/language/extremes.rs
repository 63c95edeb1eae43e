//! `min` and `max` in extents.

use eingraph::{Const, DType, Extent, Graph, Result, Session, Tensor, feeds, graph};
use ndarray::{Array1, Array2, array, s};

use crate::{assert_fails, sample};

const WIDTH: usize = 5;

graph! {
    fn diagonal<M, N>(x: f64[M, N]) -> f64[min(N, M)] {
        let d[i: min(M, N)] = x[i, i];
        d
    }

    fn thin<M, N>(x: f64[M, N]) -> f64[M, min(M, N)] {
        let y[i, j: min(M, N)] = x[i, j] * diagonal(x)[j];
        y
    }

    fn last_three<N>(x: f64[N]) -> f64[min(N, 3)] {
        let y[i: min(N, 3)] = x[i + max(N - 3, 0)];
        y
    }

    fn mean_of_diagonal<M, N>(x: f64[M, N]) -> f64[] {
        let mut total: f64[] = 0;
        for k in 0..min(M, N) {
            total += x[k, k];
        }
        total / max(min(M, N), 1)
    }

    fn capped(x: f64[WIDTH]) -> f64[min(WIDTH, 3, WIDTH + 1)] {
        let y[i: min(3, WIDTH)] = x[i];
        y
    }

    fn shifted<M, N>(a: f64[M], b: f64[N], c: f64[min(M + 1, N + 1)]) -> f64[min(M, N) + 1] {
        c + sum[i](a[i]) + sum[j](b[j])
    }
}

#[test]
fn an_extent_follows_the_lesser_dimension_of_each_run() -> Result<()> {
    for (m, n) in [(2, 5), (5, 2), (3, 3), (0, 4)] {
        let (x, least) = (sample((m, n), 1), m.min(n));
        let d = x.diag().to_owned();
        assert_eq!(diagonal::run(&x)?, d);
        assert_eq!(thin::run(&x)?, &x.slice(s![.., ..least]) * &d);
        assert_eq!(mean_of_diagonal::run(&x)?, d.sum() / least.max(1) as f64);
    }
    Ok(())
}

#[test]
fn a_subscript_may_clamp_its_offset() -> Result<()> {
    for len in 0..6_usize {
        let x = sample(len, 2);
        assert_eq!(last_three::run(&x)?, x.slice(s![len.saturating_sub(3)..]));
    }
    Ok(())
}

#[test]
fn rustc_works_out_an_extreme_of_consts() -> Result<()> {
    let graph = Graph::new();
    let x = graph.constant(&sample(WIDTH, 3))?;
    let y: Tensor<f64, (Const<3>,)> = capped(&x.typed::<f64, (Const<WIDTH>,)>()?)?;
    let y = Session::new(&graph).run(&y, feeds![])?;
    assert_eq!(y, sample(WIDTH, 3).slice(s![..3]));
    Ok(())
}

#[test]
fn an_argument_must_have_the_extreme() -> Result<()> {
    let (a, b) = (array![1.0], array![2.0, 3.0]);
    assert_eq!(shifted::run(&a, &b, &[0.0, 1.0])?, array![6.0, 7.0]);
    assert_fails(shifted::run(&a, &b, &Array1::zeros(3)), "min(M + 1, N + 1)");
    Ok(())
}

#[test]
fn the_builder_knows_what_an_extreme_is_at_most() -> Result<()> {
    let (graph, [m, n]) = (Graph::new(), ["M", "N"].map(Extent::dimension));
    let x = graph.input("x", DType::F64, [&m, &n])?;
    let square = x.slice(0, 0, m.min(&n), 1)?.slice(1, 0, n.min(&m), 1)?;
    let y = (&square + square.transpose(&[1, 0])?)?;
    let found = Session::new(&graph).run(&y, feeds![x => &Array2::<f64>::ones((4, 2))])?;
    assert_eq!(found, Array2::from_elem((2, 2), 2.0).into());
    assert_fails(&square + &x, "min(M, N)");
    assert_fails(x.slice(0, 0, m.max(&n) + 1, 1), "out of bounds");
    Ok(())
}

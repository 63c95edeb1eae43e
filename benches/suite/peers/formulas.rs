//! The formulas and sums, fused by hand with ndarray's `Zip` and spread over threads with rayon.

#![allow(unsafe_code)]

use eingraph_benches::Result;
use ndarray::parallel::prelude::*;
use ndarray::{
    Array, Array2, ArrayD, ArrayView, ArrayView2, ArrayView3, ArrayViewMut1, ArrayViewMut2, Axis,
    Dimension, Ix1, Ix2, NdFloat, Zip,
};

use super::matmul::{Faer, Matmul, Ndarray, Scalar, Threads, Update};
use super::{Bench, filled};

pub fn time<T: Scalar + NdFloat>(bench: &Bench<'_>, x: &[ArrayD<T>]) -> Result<()> {
    let time = |run: &dyn Fn() -> Array2<T>| bench.time(Ndarray::NAME, "zip", || elements(run()));
    let (vector, matrix) = (
        |n: usize| view::<T, Ix1>(&x[n]),
        |n: usize| view::<T, Ix2>(&x[n]),
    );
    let [zero, half, one, linear, cubic, epsilon] =
        [0.0, 0.5, 1.0, 0.797_884_560_802_865_4, 0.044_715, 1e-5].map(number::<T>);
    match &bench.case.computation[..] {
        "chain4" => {
            let [a, b, c, d] = [0, 1, 2, 3].map(matrix);
            let zip = || Zip::from(a).and(b).and(c).and(d);
            time(&|| zip().par_map_collect(|&a, &b, &c, &d| (a * b + c) * d - a));
        }
        "affine_relu" => {
            let (x, m, s, b) = (matrix(0), vector(1), vector(2), matrix(3));
            time(&|| {
                by_rows(x.dim(), |row, y| {
                    let b = b[[row, 0]];
                    let zip = Zip::from(x.row(row)).and(m).and(s);
                    zip.map_assign_into(y, |&x, &m, &s| ((x - m) * s + b).max(zero));
                })
            });
        }
        "softmax" => {
            let x = matrix(0);
            time(&|| {
                by_rows(x.dim(), |row, mut y| {
                    y.assign(&x.row(row));
                    softmax(y, one);
                })
            });
        }
        "layernorm" => {
            let (x, g, b) = (matrix(0), vector(1), vector(2));
            let count = number::<T>(x.ncols() as f64);
            time(&|| {
                by_rows(x.dim(), |row, mut y| {
                    let mean = x.row(row).sum() / count;
                    Zip::from(x.row(row)).map_assign_into(&mut y, |&x| x - mean);
                    let squares: T = y.dot(&y);
                    let scale = (squares / count + epsilon).sqrt().recip();
                    Zip::from(y)
                        .and(g)
                        .and(b)
                        .for_each(|y, &g, &b| *y = *y * scale * g + b);
                })
            });
        }
        "gelu" => {
            let x = matrix(0);
            // The same function through `exp`, which is several times as quick as `tanh`.
            let gelu = |&x: &T| x / (one + (-linear / half * (x + cubic * x * x * x)).exp());
            time(&|| Zip::from(x).par_map_collect(gelu));
        }
        "transpose_add" => {
            let (a, b) = (matrix(0), matrix(1));
            time(&|| transpose_add(a, b));
        }
        _ => {
            time_products::<T, Ndarray>(bench, x)?;
            time_products::<T, Faer>(bench, x)?;
        }
    }
    Ok(())
}

/// The formulas that hold a matrix product.
fn time_products<T: Scalar + NdFloat, M: Matmul>(bench: &Bench<'_>, x: &[ArrayD<T>]) -> Result<()> {
    let matrix = |n: usize| view::<T, Ix2>(&x[n]);
    let column = |n: usize| view::<T, Ix1>(&x[n]).insert_axis(Axis(1));
    let time = |run: &dyn Fn(Threads) -> Array2<T>| {
        for threads in bench.threads::<M>() {
            bench.time(M::NAME, threads.name(), || elements(run(threads)));
        }
    };
    let affine = |a: ArrayView2<'_, T>, b: ArrayView2<'_, T>, c: ArrayView2<'_, T>, threads| {
        let mut y = c.to_owned();
        M::multiply(y.view_mut(), Update::Add, a, b, threads);
        y
    };
    match &bench.case.computation[..] {
        "matmul_add" => {
            let [a, b, c] = [0, 1, 2].map(matrix);
            time(&|threads| affine(a, b, c, threads));
        }
        "mlp" => {
            let ([x, b1, b2], [w1, w2]) = ([0, 2, 4].map(column), [1, 3].map(matrix));
            time(&|threads| {
                let hidden = affine(w1, x, b1, threads).mapv_into(T::tanh);
                affine(w2, hidden.view(), b2, threads)
            });
        }
        "sqdist" => {
            let [x, y] = [0, 1].map(matrix);
            time(&|threads| squared_distances::<T, M>(x, y, threads));
        }
        "attention" => {
            let heads = |x: &'_ ArrayD<T>| {
                let [.., rows, columns] = *x.shape() else {
                    return Err("attention takes matrices".into());
                };
                Result::Ok(
                    x.to_shape((x.len() / rows / columns, rows, columns))?
                        .into_owned(),
                )
            };
            let (q, k, v) = (heads(&x[0])?, heads(&x[1])?, heads(&x[2])?);
            bench.time(M::NAME, "rayon", || {
                attention::<T, M>(q.view(), k.view(), v.view())
            });
        }
        other => return Err(format!("the Rust peers have no spelling of `{other}`").into()),
    }
    Ok(())
}

/// Times a sum over all axes but one. Threads take a part of the first axis each.
pub fn time_sum<T: Scalar>(bench: &Bench<'_>, x: &ArrayD<T>) -> Result<()> {
    let name = &bench.case.name;
    let kept = (bench.case.equation())
        .and_then(|(terms, output)| terms[0].find(output).filter(|_| output.len() == 1))
        .filter(|&axis| axis > 0)
        .ok_or_else(|| format!("the Rust peers have no spelling of `{name}`"))?;
    let outer: usize = x.shape()[..kept].iter().product();
    let (extent, rest) = (x.shape()[kept], x.len() / outer);
    let x = x.view().into_shape_with_order((outer, rest))?;
    bench.time(Ndarray::NAME, "sum_axis", || {
        let parts = x.axis_chunks_iter(Axis(0), outer.div_ceil(rayon::current_num_threads()));
        let sums = parts.into_par_iter().map(|part| part.sum_axis(Axis(0)));
        let sums = sums.reduce_with(|a, b| a + b).expect("there is a part");
        let rows = sums.exact_chunks(rest / extent).into_iter();
        rows.map(|row| row.sum()).collect()
    });
    Ok(())
}

/// One product of `[-2x, |x|², 1]` and `[y, 1, |y|²]`, so that the result is written once.
fn squared_distances<T: Scalar + NdFloat, M: Matmul>(
    x: ArrayView2<'_, T>,
    y: ArrayView2<'_, T>,
    threads: Threads,
) -> Array2<T> {
    let depth = x.ncols();
    let extend = |points: ArrayView2<'_, T>, scale: f64, norm: usize| {
        let mut extended = Array2::from_elem((points.nrows(), depth + 2), number(1.0));
        Zip::from(extended.rows_mut())
            .and(points.rows())
            .for_each(|mut to, from| {
                to.iter_mut()
                    .zip(from)
                    .for_each(|(to, &from)| *to = from * number::<T>(scale));
                to[norm] = from.dot(&from);
            });
        extended
    };
    M::product(
        extend(x, -2.0, depth).view(),
        extend(y, 1.0, depth + 1).t(),
        threads,
    )
}

/// Threads take a head each.
fn attention<T: Scalar + NdFloat, M: Matmul>(
    q: ArrayView3<'_, T>,
    k: ArrayView3<'_, T>,
    v: ArrayView3<'_, T>,
) -> Vec<T> {
    let (heads, length, depth) = q.dim();
    let scale = number::<T>(depth as f64).sqrt().recip();
    elements(by_blocks((heads * length, depth), length, |start, y| {
        let [q, k, v] = [&q, &k, &v].map(|x| x.index_axis(Axis(0), start / length));
        let mut scores = M::product(q, k.t(), Threads::One);
        scores
            .rows_mut()
            .into_iter()
            .for_each(|row| softmax(row, scale));
        M::multiply(y, Update::Replace, scores.view(), v, Threads::One);
    }))
}

fn softmax<T: NdFloat>(mut row: ArrayViewMut1<'_, T>, scale: T) {
    let largest = row.fold(T::neg_infinity(), |largest, &x| largest.max(x));
    row.mapv_inplace(|x| ((x - largest) * scale).exp());
    row *= row.sum().recip();
}

/// Works in squares that stay in the cache.
fn transpose_add<T: NdFloat>(a: ArrayView2<'_, T>, b: ArrayView2<'_, T>) -> Array2<T> {
    const SIDE: usize = 64;
    by_blocks(a.dim(), SIDE, |start, mut y| {
        let rows = (start..start + y.nrows()).into();
        let b = b.t();
        let [a, b] = [a.slice_axis(Axis(0), rows), b.slice_axis(Axis(0), rows)];
        let squares = a
            .axis_chunks_iter(Axis(1), SIDE)
            .zip(b.axis_chunks_iter(Axis(1), SIDE));
        for (y, (a, b)) in y.axis_chunks_iter_mut(Axis(1), SIDE).zip(squares) {
            Zip::from(a).and(b).map_assign_into(y, |&a, &b| a + b);
        }
    })
}

/// A matrix whose rows `fill` writes in parallel, given their number.
fn by_rows<T: NdFloat>(
    shape: (usize, usize),
    fill: impl Fn(usize, ArrayViewMut1<'_, T>) + Sync,
) -> Array2<T> {
    by_blocks(shape, 1, |row, mut block| fill(row, block.row_mut(0)))
}

/// A matrix whose blocks of rows `fill` writes in parallel, given the number of their first row.
fn by_blocks<T: NdFloat>(
    shape: (usize, usize),
    rows: usize,
    fill: impl Fn(usize, ArrayViewMut2<'_, T>) + Sync,
) -> Array2<T> {
    // SAFETY: the blocks cover the allocation, and each `fill` in this file writes the whole of
    // its block before it reads any.
    unsafe {
        let elements = filled(shape.0 * shape.1, |start| {
            let mut y = ArrayViewMut2::from_shape_ptr(shape, start);
            let blocks = y.axis_chunks_iter_mut(Axis(0), rows).into_par_iter();
            blocks
                .enumerate()
                .for_each(|(n, block)| fill(n * rows, block));
        });
        Array2::from_shape_vec_unchecked(shape, elements)
    }
}

fn view<T, D: Dimension>(x: &ArrayD<T>) -> ArrayView<'_, T, D> {
    x.view()
        .into_dimensionality()
        .expect("the case's shapes have the formula's ranks")
}

fn elements<T, D: Dimension>(x: Array<T, D>) -> Vec<T> {
    assert!(x.is_standard_layout(), "results are in C order");
    x.into_raw_vec_and_offset().0
}

fn number<T: NdFloat>(value: f64) -> T {
    T::from(value).expect("a float converts to a float")
}

//! The positions that only index notation can write.

use eingraph::{AnyTensor, DType, Dyn, Graph, Result, Tensor, graph};

use crate::support::{real, total};

graph! {
    fn strided<C, N, O, K>(x: f64[C, N], w: f64[O, C, K]) -> f64[O, (N - K) / 2 + 1] {
        let y[o, i] = w[o, c, k] * x[c, 2 * i + k];
        y
    }

    fn picked<N, M>(x: f64[N, M], w: f64[N, M]) -> f64[N] {
        let best[n] = argmax[m](w[n, m]);
        let y[n] = x[n, best[n]] * w[n, 0];
        y
    }

    fn overlapping<N, M, I, K>(x: f64[N, M], v: f64[I, K]) -> f64[N, M] {
        let mut y = x;
        y[i + k, 1] = v[i, k];
        y[0, i + k] += v[i, k];
        y
    }

    fn colliding<N, M, T>(x: f64[N, M], v: f64[T, M]) -> f64[N, M] {
        let back[t: T] = 1 - t;
        let mut y = x;
        y[back[t] + t, m] = v[t, m];
        y
    }

    fn apart<N, M, T>(x: f64[N, M], v: f64[N, T]) -> f64[N, M] {
        let start[n: N] = n % 2;
        let mut y = x;
        y[n, start[n] + t] = v[n, t];
        y
    }
}

fn matrix(x: &AnyTensor) -> Result<Tensor<f64, (Dyn, Dyn)>> {
    x.typed()
}

#[track_caller]
fn check(shapes: &[&[usize]], function: impl Fn(&[AnyTensor]) -> Result<AnyTensor>) {
    real(shapes).check(&function);
    real(shapes).symbolic().check(&function);
}

#[test]
fn windows_and_gathers() {
    check(&[&[2, 8], &[2, 2, 3]], |x| {
        Ok(strided(&matrix(&x[0])?, &x[1].typed::<f64, (Dyn, Dyn, Dyn)>()?)?.into())
    });
    check(&[&[3, 4], &[3, 4]], |x| {
        Ok(picked(&matrix(&x[0])?, &matrix(&x[1])?)?.into())
    });
}

#[test]
fn only_the_last_write_to_a_position_counts() {
    check(&[&[4, 5], &[3, 2]], |x| {
        Ok(overlapping(&matrix(&x[0])?, &matrix(&x[1])?)?.into())
    });
    check(&[&[3, 4], &[2, 4]], |x| {
        Ok(colliding(&matrix(&x[0])?, &matrix(&x[1])?)?.into())
    });
    check(&[&[3, 4], &[3, 2]], |x| {
        Ok(apart(&matrix(&x[0])?, &matrix(&x[1])?)?.into())
    });
}

#[test]
fn writes_that_cannot_collide_are_not_compared() -> Result<()> {
    let graph = Graph::new();
    let (x, v) = (
        graph.input("x", DType::F64, [3, 4])?,
        graph.input("v", DType::F64, [3, 2])?,
    );
    let y = apart(&matrix(&x)?, &matrix(&v)?)?;
    total(&y.sin()?)?.grad(&v)?;
    assert!(graph.operations().iter().all(|op| op.kind() != "equal"));
    Ok(())
}

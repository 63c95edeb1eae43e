//! Views, reshapes, concatenation, gathers and scatters.

use eingraph::{AnyTensor, DType, Dyn, Extent, Result, graph};
use ndarray::array;

use crate::support::{complex, real};

#[track_caller]
fn check(shapes: &[&[usize]], function: impl Fn(&[AnyTensor]) -> Result<AnyTensor>) {
    real(shapes).check(&function);
    real(shapes).symbolic().check(&function);
}

fn extent(x: &AnyTensor, axis: usize) -> Extent {
    x.shape().swap_remove(axis)
}

#[test]
fn transposes_and_broadcasts() {
    check(&[&[2, 3, 4]], |x| x[0].transpose(&[2, 0, 1]));
    check(&[&[2, 1, 3]], |x| x[0].transpose(&[1, 2, 0]));
    check(&[&[3, 1]], |x| x[0].broadcast_to((2, extent(&x[0], 0), 2)));
    check(&[&[]], |x| x[0].broadcast_to([2, 1, 3]));
    check(&[&[2]], |x| x[0].broadcast_to((0, extent(&x[0], 0))));
}

#[test]
fn reshapes() {
    check(&[&[2, 6]], |x| {
        x[0].ensure_shape([2, 6])?.reshape([3, 1, 4])
    });
    check(&[&[2, 3]], |x| {
        x[0].reshape([extent(&x[0], 0) * extent(&x[0], 1)])
    });
    check(&[&[6]], |x| x[0].reshape((2, extent(&x[0], 0) / 2)));
    check(&[&[1, 1]], |x| x[0].reshape(()));
    check(&[&[1], &[3]], |x| x[0].ensure_shape([extent(&x[1], 0) - 2]));
}

#[test]
fn slices_and_windows() {
    check(&[&[2, 7]], |x| x[0].slice(1, 1, 3, 2));
    check(&[&[2, 7]], |x| x[0].slice(1, 5, 2, -3));
    check(&[&[2, 3]], |x| x[0].slice(1, 2, 4, 0));
    check(&[&[2, 3]], |x| x[0].slice(1, 1, 0, 1));
    check(&[&[2, 3]], |x| {
        x[0].slice(1, extent(&x[0], 1) - 1, extent(&x[0], 1), -1)
    });
    check(&[&[5]], |x| {
        x[0].slice(0, 0, 3, 1)? * x[0].slice(0, 2, 3, 1)?
    });
    check(&[&[5]], |x| x[0].sin()? * x[0].slice(0, 2, 1, 1)?);
    for (size, stride) in [(3, 1), (3, 2), (2, 2), (2, 3), (6, 1), (1, 1)] {
        check(&[&[6, 2]], |x| x[0].windows(0, size, stride));
    }
}

#[test]
fn views_of_views() {
    for (start, length, step) in [(1, 2, 2), (3, 0, 1), (3, 2, -2)] {
        let slice = |x: AnyTensor| x.slice(0, start, length, step);
        check(&[&[2, 4]], |x| slice(x[0].transpose(&[1, 0])?));
        check(&[&[9]], |x| slice(x[0].windows(0, 3, 2)?));
        check(&[&[4]], |x| slice(x[0].slice(0, 3, 4, -1)?));
        check(&[&[4]], |x| slice(x[0].ensure_shape([4])?));
        check(&[&[3]], |x| {
            slice(x[0].broadcast_to((4, extent(&x[0], 0)))?)
        });
    }
    check(&[&[4, 4]], |x| {
        let diagonal = diagonal(&x[0].typed::<f64, (Dyn, Dyn)>()?)?;
        diagonal.windows(0, 2, 1)?.slice(0, 1, 2, 1)
    });
}

#[test]
fn a_convolution_and_a_pool() {
    check(&[&[2, 4, 4], &[3, 2, 3, 3]], |x| {
        let size = extent(&x[1], 2);
        let padded = x[0].pad(&[(0, 0), (1, 1), (1, 1)], 0.0)?;
        let windows = padded.windows(2, &size, 1)?.windows(1, &size, 1)?;
        let y = AnyTensor::einsum("ciajb,ocab->oij", &[&windows, &x[1]])?;
        y.windows(2, 2, 2)?.windows(1, 2, 2)?.max(&[2, 4])
    });
}

#[test]
fn concatenation_and_padding() {
    for axis in [0, 1] {
        check(&[&[2, 2], &[2, 2]], |x| {
            AnyTensor::concat(&[&x[0], &x[1], &x[0]], axis)
        });
    }
    check(&[&[2, 3], &[2, 0], &[2, 1]], |x| AnyTensor::concat(x, 1));
    check(&[&[0, 2], &[1, 2]], |x| AnyTensor::concat(x, 0));
    check(&[&[2, 3], &[]], |x| x[0].pad(&[(1, 0), (2, 1)], &x[1]));
}

graph! {
    fn heads<N, E>(x: f64[N, E]) -> f64[2, N, E / 2] {
        let y[h: 2, n, d] = x[n, (h, d)];
        y
    }

    fn diagonal<N>(x: f64[N, N]) -> f64[N, 2] {
        let y[i, j: 2] = x[i, i] * x[0, i];
        y
    }
}

#[test]
fn splits_and_diagonals() {
    check(&[&[3, 4]], |x| {
        heads(&x[0].typed::<f64, (Dyn, Dyn)>()?).map(Into::into)
    });
    check(&[&[3, 3]], |x| {
        diagonal(&x[0].typed::<f64, (Dyn, Dyn)>()?).map(Into::into)
    });
}

#[test]
fn a_split_is_undone_without_a_scatter() -> Result<()> {
    let graph = eingraph::Graph::new();
    let x = graph.input("x", DType::F64, ["N", "E"].map(Extent::dimension))?;
    let (rows, fixed) = (extent(&x, 0), graph.input("fixed", DType::F64, [4, 6])?);
    let views = [
        (&x, heads(&x.typed::<f64, (Dyn, Dyn)>()?)?.into()),
        (&x, x.transpose(&[1, 0])?),
        (&x, x.slice(0, &rows - 1, &rows, -1)?),
        (&x, x.broadcast_to((3, &rows, extent(&x, 1)))?),
        (&fixed, fixed.windows(1, 2, 2)?),
    ];
    for (x, view) in views {
        crate::support::total(&view.sin()?)?.grad(x)?;
    }
    assert!(
        graph
            .operations()
            .iter()
            .all(|op| op.kind() != "scatter_add")
    );
    Ok(())
}

#[test]
fn gathers() {
    let indices = array![[2_i64, 0], [2, 2]];
    for axis in [0, 1] {
        check(&[&[3, 4]], |x| {
            x[0].gather(&x[0].graph().constant(&indices)?, axis)
        });
        check(&[&[3, 4]], |x| {
            x[0].gather(&x[0].graph().constant(1_i32)?, axis)
        });
    }
    check(&[&[3, 4]], |x| x[0].gather(&x[0].argmax(0)?, 0));
    check(&[&[3]], |x| {
        x[0].gather(&x[0].graph().zeros(DType::I64, [0])?, 0)
    });
    complex(&[&[3]]).check(|x| x[0].gather(&x[0].graph().constant(&indices)?, 0));
}

#[test]
fn scatters() {
    type Write = fn(&AnyTensor, &AnyTensor, isize, &AnyTensor) -> Result<AnyTensor>;
    let writes: [Write; 2] = [
        |x, at, axis, values| x.scatter(at, axis, values),
        |x, at, axis, values| x.scatter_add(at, axis, values),
    ];
    for write in writes {
        let repeats = |x: &AnyTensor| x.graph().constant(&[[2_i64, 0], [2, 2]]);
        for values in [&[2, 2, 4][..], &[2, 1, 1], &[4], &[]] {
            real(&[&[3, 4], values]).check(|x| write(&x[0], &repeats(&x[0])?, 0, &x[1]));
        }
        check(&[&[4, 3], &[4, 1, 1]], |x| {
            write(&x[0], &repeats(&x[0])?, 1, &x[1])
        });
        check(&[&[3, 4], &[4]], |x| {
            write(&x[0], &x[1].argmin(0)?.minimum(2)?, 0, &x[1])
        });
        check(&[&[3, 4], &[4]], |x| {
            write(&x[0], &x[0].argmin(0)?, 0, &x[1])
        });
        complex(&[&[3], &[2, 2]]).check(|x| write(&x[0], &repeats(&x[0])?, 0, &x[1]));
    }
}

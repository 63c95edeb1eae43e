//! 10⁸ `f32` values sum to within 1e-5 of their total, however the sum is written or laid out.
//!
//! Equal values are the hard case, since each addition then rounds the same way.

use eingraph::{AnyTensor, Config, DType, Graph, Result, Session, feeds};
use fastrand::Rng;
use ndarray::{ArrayViewD, Axis, IxDyn, ShapeBuilder};

const N: usize = 100_000_000;
const TOLERANCE: f64 = 1e-5;

/// The data repeats after this prime, so that exact totals are quick to find.
const PERIOD: usize = 100_003;

/// The shape and strides of a view of the data, and the axis to sum.
#[derive(Clone, Copy, Debug)]
struct Layout(&'static [usize], &'static [usize], usize);

const WHOLE: Layout = Layout(&[N], &[1], 0);
const EVERY_OTHER: Layout = Layout(&[N], &[2], 0);
const REPEATED: Layout = Layout(&[N], &[0], 0);
const COLUMNS: Layout = Layout(&[N, 2], &[2, 1], 0);
const ROWS: Layout = Layout(&[2, N], &[N, 1], 1);
const TRANSPOSED: Layout = Layout(&[2, N], &[1, 2], 1);
const MIDDLE: Layout = Layout(&[2, N / 4, 2], &[N / 2, 2, 1], 1);
const STRIDED_COLUMNS: Layout = Layout(&[N / 2, 2], &[4, 2], 0);
const NARROW: Layout = Layout(&[N / 20, 20], &[20, 1], 0);
const WIDE: Layout = Layout(&[N / 5000, 5000], &[5000, 1], 0);
const MANY_ROWS: Layout = Layout(&[600, N / 600], &[N / 600, 1], 1);

/// A way to write the sum along an axis.
type Sum = fn(&AnyTensor, usize) -> Result<AnyTensor>;

fn extent(x: &AnyTensor, axis: usize) -> usize {
    x.shape()[axis].value().unwrap()
}

fn sum(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    x.sum(&[axis as isize])
}

fn mean(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    x.mean(&[axis as isize])?.cast(DType::F64)? * extent(x, axis) as f64
}

fn fused(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    sum(&(-x)?.abs()?.maximum(0)?, axis)
}

/// The reduction takes the square in, as a dot product.
fn squares(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    sum(&x.sqrt()?.pow(2)?, axis)
}

fn einsum(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    let (labels, mut kept) = (Vec::from_iter(0..x.rank()), Vec::from_iter(0..x.rank()));
    kept.remove(axis);
    AnyTensor::contract(&[x], &[labels], &kept)
}

/// The ones are a broadcast of one.
fn with_ones(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    x.tensordot(
        &x.graph().ones(DType::F32, [extent(x, axis)])?,
        ([axis], [0]),
    )
}

/// The ones lie in memory.
fn with_fed_ones(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    let ones = x.graph().tensor("ones")?.slice(0, 0, extent(x, axis), 1)?;
    x.tensordot(&ones, ([axis], [0]))
}

/// A matrix product, of whose equal columns this gives the last.
fn with_matrix(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    let ones = x
        .graph()
        .tensor("ones")?
        .slice(0, 0, 16 * extent(x, axis), 1)?;
    x.tensordot(&ones.reshape([extent(x, axis), 16])?, ([axis], [0]))?
        .max(&[-1])
}

fn last_of_cumsum(x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
    sum(
        &x.cumsum(axis as isize)?
            .slice(axis as isize, extent(x, axis) - 1, 1, 1)?,
        axis,
    )
}

macro_rules! cases {
    ($($sum:ident: $($layout:ident)*;)*) => {
        &[$($((concat!(stringify!($sum), " of ", stringify!($layout)), $sum, $layout)),*),*]
    };
}

type Case = (&'static str, Sum, Layout);

const OF_RANDOM_VALUES: &[Case] = cases! {
    sum: WHOLE EVERY_OTHER ROWS MIDDLE NARROW WIDE;
    mean: WHOLE;
    fused: WHOLE;
    with_fed_ones: WHOLE ROWS NARROW MANY_ROWS;
};

const OF_EQUAL_VALUES: &[Case] = cases! {
    sum: WHOLE EVERY_OTHER REPEATED COLUMNS ROWS TRANSPOSED MIDDLE STRIDED_COLUMNS NARROW WIDE MANY_ROWS;
    mean: WHOLE;
    fused: WHOLE NARROW;
    squares: WHOLE;
    einsum: MIDDLE;
    with_ones: WHOLE COLUMNS ROWS;
    with_fed_ones: WHOLE EVERY_OTHER COLUMNS ROWS MIDDLE STRIDED_COLUMNS NARROW WIDE MANY_ROWS;
    with_matrix: NARROW WIDE MANY_ROWS;
    last_of_cumsum: WHOLE;
};

/// The total of `count` elements from `start`, `stride` apart.
fn exact(period: &[f32], start: usize, stride: usize, count: usize) -> f64 {
    let first = |count| -> f64 {
        let places = (0..count).map(|n: usize| (start + n * stride) % PERIOD);
        places.map(|at| f64::from(period[at])).sum()
    };
    match count / PERIOD {
        0 => first(count),
        periods => periods as f64 * first(PERIOD) + first(count % PERIOD),
    }
}

fn check(cases: &[Case], period: &[f32], ones: &[f32], threads: usize) -> Result<Vec<String>> {
    let (data, mut failures) = (period.repeat(2 * N / PERIOD + 1), Vec::new());
    for &(name, sum, Layout(shape, strides, axis)) in cases {
        let view = ArrayViewD::from_shape(IxDyn(shape).strides(IxDyn(strides)), &data).unwrap();
        let graph = Graph::new();
        let x = graph.input("x", DType::F32, shape)?;
        let fed_ones = graph.input("ones", DType::F32, [N])?;
        let total = sum(&x, axis)?.cast(DType::F64)?;
        let session = Session::with_config(&graph, &Config::default().threads(threads));
        let found = session.run(&total, feeds![x => view.view(), fed_ones => ones])?;
        let firsts = view.index_axis(Axis(axis), 0);
        let starts = firsts
            .iter()
            .map(|first| (std::ptr::from_ref(first).addr() - data.as_ptr().addr()) / 4);
        let found = found.into_array::<f64>()?;
        let totals = found.iter().zip(starts).step_by(found.len() / 4 + 1);
        let errors = totals.map(|(found, start)| {
            (found / exact(period, start, strides[axis], shape[axis]) - 1.0).abs()
        });
        let error = errors.max_by(f64::total_cmp).unwrap();
        println!("{name} from {}: {error:.1e}", period[0]);
        if error.total_cmp(&TOLERANCE).is_gt() {
            failures.push(format!("{name} from {}: {error:.1e}", period[0]));
        }
    }
    Ok(failures)
}

/// One test, so that one copy of the data is alive at a time. With `--nocapture` it prints each error.
#[test]
fn a_hundred_million_values_keep_five_digits() -> Result<()> {
    let (ones, mut rng) = ([1.0].repeat(N), Rng::with_seed(1));
    let random = Vec::from_iter((0..PERIOD).map(|_| rng.f32()));
    let failures = [
        check(OF_EQUAL_VALUES, &[0.1].repeat(PERIOD), &ones, 2)?,
        check(OF_RANDOM_VALUES, &random, &ones, 1)?,
    ];
    assert_eq!(failures.concat(), [""; 0]);
    Ok(())
}

//! Graphs with gathers, scatters and random tensors.

use eingraph::{DType, Error, Extent, Graph, Result, Session, feeds, graph};
use ndarray::Array2;

use crate::case::{Case, array};
use crate::primitives::{data, record, run};
use crate::proto::{FLOAT, GraphDef, INT32, integers, node, placeholder};
use crate::{assert_fails, export, import};

pub fn places() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let [b, d, n] = ["B", "D", "N"].map(Extent::dimension);
    let x = graph.input("x", DType::F64, (&b, 3, &d))?;
    let at = graph.input("at", DType::I32, (&n, 2))?;
    let (one, table) = (graph.constant(1_i64)?, x.sum(&[2])?.transpose(&[1, 0])?);
    let ramp = graph.arange(DType::F64, &n * 2)?.reshape((&n, 2, 1))?;
    let high = x.reshape([
        1.into(),
        b.clone(),
        1.into(),
        3.into(),
        1.into(),
        1.into(),
        d.clone(),
        1.into(),
    ])?;
    let shown = [
        x.gather(&at, 1)?,
        x.gather(&one, 1)?,
        table.gather(&at, 0)?,
        table.scatter(&at, 0, &ramp)?,
        x.scatter(&at, 1, &ramp)?,
        x.scatter(&one, 1, 7.0)?,
        x.scatter_add(&at, 1, x.gather(&at, 1)?)?,
        graph.zeros(DType::F64, (3, 2))?.scatter(&at, 0, &ramp)?,
        high.scatter_add(&at, 3, high.gather(&at, 3)?)?,
        x.pad(
            &[
                (n.clone(), 1.into()),
                (0.into(), 2.into()),
                (1.into(), b.clone()),
            ],
            -1.0,
        )?,
        x.pad(&[(1, 0), (0, 0), (0, 0)], 0.0)?.stop_gradient()?,
        x.windows(1, 2, 1)?,
        x.slice(1, 2, 2, -2)?,
    ];
    let runs = [(2, 4, 3), (1, 1, 1), (2, 0, 2), (0, 2, 2), (3, 2, 0)].map(|(b, d, n)| {
        let picks = Vec::from_iter((0..2 * n).map(|k| (k * k % 7 % 3) as f64));
        let feeds = [
            ("x", data("float64", &[b, 3, d])),
            ("at", array("int32", &[n, 2], &picks)),
        ];
        run(&feeds, &shown)
    });
    record("indexing", graph, runs.into())
}

graph! {
    graph Operators<N, D> {
        input at: i64[N];
        input w: f64[N, D];
        let whole = (8 * w) as i32;
        let (mut x, mut y, mut z): (f64[3, D], f64[D, 3], f64[3, D]) = (ones(), ones(), 50 * ones());
        x[at[n], d] *= w[n, d];
        y[d, at[n]] /= w[n, d];
        z[at[n], d] %= w[n, d];
        let (mut quotients, mut remainders): (i32[3, D], i32[3, D]) = (-99999 * ones(), 99 * ones());
        quotients[at[n], d] /= whole[n, d];
        remainders[at[n], d] %= whole[n, d];
        let (mut any, mut all): (bool[3, D], bool[3, D]) = (x > 2, x < 2);
        any[at[n], d] |= w[n, d] > 0;
        all[at[n], d] &= w[n, d] > 0;
        let mut twice = x;
        for _ in 0..2 {
            twice[at[n], d] *= w[n, d];
        }
        pub let floats = [x, transpose(y), z, twice];
        pub let integers = [quotients, remainders];
        pub let truths = [any, all];
        pub let slopes = grad(sum[k, i, d](floats[k, i, d]), w);
    }
}

pub fn operators() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let all = Operators::new_in(&graph)?;
    let shown = [
        all.floats.into(),
        all.integers.into(),
        all.truths.into(),
        all.slopes.into(),
    ];
    let runs = [(5, 2), (1, 1), (0, 2), (3, 0)].map(|(n, d)| {
        let picks = Vec::from_iter((0..n).map(|k| (k * k % 7 % 3) as f64));
        run(
            &[
                ("at", array("int64", &[n], &picks)),
                ("w", data("float64", &[n, d])),
            ],
            &shown,
        )
    });
    record("operators", graph, runs.into())
}

pub fn random() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [Extent::dimension("B")])?;
    let (seed, mut shown) = (graph.input("seed", DType::I64, ())?, Vec::new());
    for (dtype, bits) in [(DType::F32, 23), (DType::F64, 52)] {
        // As integers, the numbers are compared bit for bit.
        let uniform = seed.uniform(dtype, (&x.shape()[0], 7))?;
        shown.push((uniform * 2_f64.powi(bits))?.cast(DType::I64)?);
        shown.extend([seed.uniform(dtype, ())?, seed.normal(dtype, x.shape())?]);
    }
    let runs = [(0.0, 3), (-5.0, 1), (1e15, 2), (1.0, 0)].map(|(seed, len)| {
        let feeds = [
            ("seed", array("int64", &[], &[seed])),
            ("x", data("float64", &[len])),
        ];
        run(&feeds, &shown)
    });
    record("random", graph, runs.into())
}

/// The product of its padded extents has more terms than an extent may hold.
pub fn many_dimensions() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let shape = ["A", "B", "C", "D", "E", "F", "G", "H"].map(Extent::dimension);
    let padded = graph
        .input("x", DType::F64, shape)?
        .pad(&[(1, 0); 8], 0.5)?;
    let shown = [padded.windows(0, 2, 1)?.gather(&graph.constant(1)?, 7)?];
    let feeds = [("x", data("float64", &[2, 1, 1, 2, 1, 1, 1, 2]))];
    record("many_dimensions", graph, vec![run(&feeds, &shown)])
}

#[test]
fn an_index_that_is_out_of_bounds_on_one_axis_fails_by_the_ops_too() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, (3, 3))?;
    let (row, at) = (graph.constant(1)?, graph.input("at", DType::I64, ())?);
    x.gather(&at, 1)?.gather(&row, 0)?.named("y")?;
    let mut def = GraphDef::parse(&export(&graph));
    def.forget_eingraph();
    let (session, x) = (Session::new(&import(&def.bytes())?), Array2::<f64>::eye(3));
    let y = |at: i64| session.run("y", feeds!["x" => &x, "at" => at]);
    assert_eq!(y(1)?, ndarray::arr0(1.0).into());
    for at in [-1, 3] {
        assert!(matches!(y(at), Err(Error::OutOfBounds { .. })));
    }
    Ok(())
}

#[test]
fn gathers_and_segment_sums_suit_a_large_table() -> Result<()> {
    let len = 200_000;
    let def = GraphDef::of([
        placeholder("at", INT32, &[-1]),
        integers("len", &[], &[len]),
        node("picked", "Gather", &["at", "at"]),
        node("sums", "UnsortedSegmentSum", &["picked", "at", "len"]),
    ]);
    let at = ndarray::Array1::from_iter((0..len).rev());
    let sums = Session::new(&import(&def.bytes())?).run("sums", feeds!["at" => &at])?;
    assert_eq!(sums, at.into());
    Ok(())
}

#[test]
fn a_second_seed_must_be_constant_and_stay_so() -> Result<()> {
    let mut def = GraphDef::of([
        placeholder("first", INT32, &[]),
        integers("second", &[], &[3]),
        integers("shape", &[1], &[2]),
        node("seeds", "Pack", &["first", "second"]),
        node("y", "StatelessRandomUniform", &["shape", "seeds"]),
    ]);
    let session = Session::new(&import(&def.bytes())?);
    let y = session.run("y", feeds!["first" => 1])?;
    assert_eq!(session.run("y", feeds!["seeds" => &[1, 3]])?, y);
    assert_fails(session.run("y", feeds!["seeds" => &[1, 4]]), "`y");
    let feeds = feeds!["first" => 1, "second" => 4];
    assert_fails(session.run("y", feeds), "built it into `y`");

    *def.node("second") = placeholder("second", INT32, &[]);
    assert_fails(import(&def.bytes()), "must be a constant");
    Ok(())
}

/// TensorFlow runs this layout only on some processors, so the other one is the reference.
#[test]
fn windows_take_the_channels_first_or_last() -> Result<()> {
    for (op, filter) in [("Conv2D", &["w"][..]), ("MaxPool", &[]), ("AvgPool", &[])] {
        let windowed = |name: &str, x: &str, format: &str, sizes: [i64; 4]| {
            let mut node = node(name, op, &[&[x], filter].concat());
            node.attr("data_format").text = Some(format.into());
            node.attr("padding").text = Some("SAME".into());
            for key in ["strides", "ksize"] {
                node.attr(key).list.get_or_insert_default().ints = sizes.into();
            }
            node
        };
        let mut def = GraphDef::of([
            placeholder("x", FLOAT, &[1, 5, 4, 2]),
            placeholder("w", FLOAT, &[2, 3, 2, 3]),
            integers("order", &[4], &[0, 3, 1, 2]),
            windowed("last", "x", "NHWC", [1, 2, 3, 1]),
            node("expected", "Transpose", &["last", "order"]),
            node("turned", "Transpose", &["x", "order"]),
            windowed("first", "turned", "NCHW", [1, 1, 2, 3]),
        ]);
        let (x, w) = (
            data("float32", &[1, 5, 4, 2]),
            data("float32", &[2, 3, 2, 3]),
        );
        let session = Session::new(&import(&def.bytes())?);
        let results = session.run(["first", "expected"], feeds!["x" => &x, "w" => &w])?;
        assert_eq!(results[0], results[1], "{op}");

        *def.node("first") = windowed("first", "turned", "NCHW", [1, 2, 3, 1]);
        assert_fails(import(&def.bytes()), "1 for the batch and the channels");
    }
    Ok(())
}

/// Every run has faults that an `if` does not choose.
pub fn guards() -> Result<(Graph, Case)> {
    graph! {
        fn share<N>(a: i64[N], b: i64[N]) -> i64[N] { a / b + pow(a, b - 1) }

        graph Guarded<N> {
            input t: f64[N, 2];
            input ids: i64[N];
            pub let shares = if ids > 0 { share(ids + 7, ids) } else { 0 };
            pub let rows[n, d] = if ids[n] >= 0 { t[ids[n], d] } else { 0 };
            pub let shifted[n: N, d: 2] = if n > 0 & d < 1 { t[n - 1, d + 1] } else { 0 };
            pub let slopes = grad(sum[n, d](rows[n, d] * shifted[n, d]), t);
            let mut total: f64[] = 0;
            for n in 0..N { total += if n > 0 { t[n - 1, 0] } else { 0 }; }
            pub let earlier = total;
        }
    }
    let graph = Graph::new();
    let own = Guarded::new_in(&graph)?;
    let shown = [
        &*own.shares,
        &own.rows,
        &own.shifted,
        &own.slopes,
        &own.earlier,
    ]
    .map(Clone::clone);
    let feeds = [
        ("t", data("float64", &[4, 2])),
        ("ids", array("int64", &[4], &[2.0, -1.0, 0.0, 3.0])),
    ];
    record("guards", graph, vec![run(&feeds, &shown)])
}

//! Graphs that together hold every primitive, with runs and our results for them.

use std::sync::LazyLock;

use eingraph::{AnyArray, AnyTensor, DType, Extent, Graph, Result, RunOptions, Session, graph};
use eingraph_ir::{self as ir, Function, Reducer};

use crate::case::{Case, Run, array, read_index};
use crate::{control, defaults, export, gradients, import, indexing, loops, path, records};

pub static CASES: LazyLock<Vec<(Graph, Case)>> = LazyLock::new(|| cases().unwrap());

const TYPES: [(DType, ir::DType, &str); 7] = [
    (DType::F32, ir::DType::F32, "float32"),
    (DType::F64, ir::DType::F64, "float64"),
    (DType::I32, ir::DType::I32, "int32"),
    (DType::I64, ir::DType::I64, "int64"),
    (DType::Bool, ir::DType::Bool, "bool"),
    (DType::C32, ir::DType::C32, "complex64"),
    (DType::C64, ir::DType::C64, "complex128"),
];

fn cases() -> Result<Vec<(Graph, Case)>> {
    assert_eq!(TYPES.len(), ir::DType::ALL.len());
    let mut cases = vec![layouts()?, high_ranks()?, state()?];
    cases.extend([
        indexing::places()?,
        indexing::operators()?,
        indexing::random()?,
        indexing::guards()?,
    ]);
    cases.extend([
        loops::loops()?,
        loops::with_state()?,
        control::branches()?,
        control::conditional_loops()?,
        control::calls()?,
        gradients::gradients()?,
        records::training()?,
        defaults::defaults()?,
    ]);
    for types in TYPES {
        cases.push(elements(types, false)?);
    }
    // Inside a function, TensorFlow needs the name of each op's output.
    for types in [TYPES[1], TYPES[2], TYPES[4], TYPES[5]] {
        cases.push(elements(types, true)?);
    }
    cases.extend([special_values(TYPES[0])?, special_values(TYPES[1])?]);
    // Only an import makes `is_set`, `cumprod`, and views that run backward.
    let imported = [
        "layouts",
        "resource_variables",
        "reference_optimisers",
        "attention_block",
        "scatters",
        "rarer_ops",
        "convolutions",
        "functional_branches",
        "functional_calls",
        "clamped_slices",
    ];
    for case in read_index(&path("data/graphdef/generated")) {
        if imported.contains(&&*case.name) {
            cases.push(from_tensorflow(case)?);
        }
    }
    Ok(cases)
}

/// The results of `runs` are replaced by ours.
pub fn record(name: &str, graph: Graph, mut runs: Vec<Run>) -> Result<(Graph, Case)> {
    let session = Session::new(&graph);
    for run in &mut runs {
        let results = run.in_session(&session, &RunOptions::default())?;
        for ((_, slot), result) in run.fetches.iter_mut().zip(results) {
            *slot = result;
        }
    }
    let (name, graph_def) = (name.into(), export(&graph));
    Ok((
        graph,
        Case {
            name,
            graph_def,
            runs,
        },
    ))
}

pub fn run(feeds: &[(&str, AnyArray)], fetches: &[AnyTensor]) -> Run {
    let feed = |(name, array): &(&str, AnyArray)| (format!("{name}:0"), array.clone());
    let fetch = |tensor: &AnyTensor| (format!("{}:0", tensor.name()), array("bool", &[0], &[]));
    Run {
        feeds: feeds.iter().map(feed).collect(),
        targets: Vec::new(),
        fetches: fetches.iter().map(fetch).collect(),
    }
}

/// Small numbers of both signs, of which few are equal.
pub fn data(dtype: &str, shape: &[usize]) -> AnyArray {
    let parts = if dtype.starts_with("complex") { 2 } else { 1 };
    let numbers =
        (1..=parts * shape.iter().product::<usize>()).map(|n| (n * 7 % 23) as f64 / 4.0 - 2.625);
    array(dtype, shape, &Vec::from_iter(numbers))
}

fn apply(function: Function, x: &AnyTensor, y: &AnyTensor) -> Result<AnyTensor> {
    match function {
        Function::Neg => -x,
        Function::Abs => x.abs(),
        Function::Sqrt => x.sqrt(),
        Function::Exp => x.exp(),
        Function::Log => x.log(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
        Function::Tanh => x.tanh(),
        Function::Erf => x.erf(),
        Function::Sigmoid => x.sigmoid(),
        Function::Tan => x.tan(),
        Function::Asin => x.asin(),
        Function::Acos => x.acos(),
        Function::Atan => x.atan(),
        Function::Sinh => x.sinh(),
        Function::Cosh => x.cosh(),
        Function::Asinh => x.asinh(),
        Function::Acosh => x.acosh(),
        Function::Atanh => x.atanh(),
        Function::Expm1 => x.expm1(),
        Function::Log1p => x.log1p(),
        Function::Log2 => x.log2(),
        Function::Log10 => x.log10(),
        Function::Erfc => x.erfc(),
        Function::Lgamma => x.lgamma(),
        Function::Softplus => x.softplus(),
        Function::Round => x.round(),
        Function::Sign => x.sign(),
        Function::FloorDivide => x.floor_divide(y),
        Function::Remainder => x.remainder(y),
        Function::Atan2 => x.atan2(y),
        Function::Hypot => x.hypot(y),
        Function::LogAddExp => x.logaddexp(y),
        Function::CopySign => x.copysign(y),
        Function::NextAfter => x.nextafter(y),
        Function::BitwiseAnd => x.bitwise_and(y),
        Function::BitwiseOr => x.bitwise_or(y),
        Function::BitwiseXor => x.bitwise_xor(y),
        Function::LeftShift => x.bitwise_left_shift(y),
        Function::RightShift => x.bitwise_right_shift(y),
        Function::Polygamma => y.abs()?.polygamma(x),
        Function::SechSquared => {
            let loss = x.tanh()?.re()?.sum(&[0, 1])?;
            loss.grad(x)
        }
        Function::Relu => x.relu(),
        Function::Floor => x.floor(),
        Function::Conj => x.conj(),
        Function::Re => x.re(),
        Function::Im => x.im(),
        Function::Not => !x,
        Function::Add => x + y,
        Function::Sub => x - y,
        Function::Mul => x * y,
        Function::Div => x / y,
        Function::Rem => x % y,
        Function::Pow => x.pow(y.abs()?.cast(y.dtype())?),
        Function::Maximum => x.maximum(y),
        Function::Minimum => x.minimum(y),
        Function::Complex => x.complex(y),
        Function::And => x & y,
        Function::Or => x | y,
        Function::Eq => x.equal(y),
        Function::Ne => x.not_equal(y),
        Function::Lt => x.less(y),
        Function::Le => x.less_equal(y),
        Function::Gt => x.greater(y),
        Function::Ge => x.greater_equal(y),
        Function::Select => x.equal(y)?.select(x.graph().ones(x.dtype(), ())?, x),
    }
}

fn reduce(reducer: Reducer, x: &AnyTensor, axis: isize) -> Result<AnyTensor> {
    match reducer {
        Reducer::Sum => x.sum(&[axis]),
        Reducer::Prod => x.prod(&[axis]),
        Reducer::Max => x.max(&[axis]),
        Reducer::Min => x.min(&[axis]),
        Reducer::Any => x.any(&[axis]),
        Reducer::All => x.all(&[axis]),
        Reducer::ArgMax => x.argmax(axis),
        Reducer::ArgMin => x.argmin(axis),
    }
}

/// Each function, reducer, cast and source that takes an element type.
fn on_elements(
    (dtype, kind, name): (DType, ir::DType, &str),
    x: &AnyTensor,
    y: &AnyTensor,
) -> Result<Vec<AnyTensor>> {
    let (graph, rows) = (x.graph(), x.shape()[0].clone());
    let picks = graph.constant(&[2, 0, 2])?;
    let mut shown = vec![graph.constant(&data(name, &[2, 2]))?, x.matmul(y)?];
    shown.extend([x.gather(&picks, 1)?, x.scatter(&picks, 1, y)?]);
    for function in Function::ALL.iter().filter(|f| f.takes().contains(&kind)) {
        shown.push(apply(*function, x, y)?);
    }
    for reducer in Reducer::ALL.iter().filter(|r| r.takes().contains(&kind)) {
        shown.extend([reduce(*reducer, x, 0)?, reduce(*reducer, x, 1)?]);
    }
    for (to, to_kind, _) in TYPES {
        if to_kind.is_complex() || !kind.is_complex() {
            shown.push(x.cast(to)?);
        }
    }
    if dtype != DType::Bool {
        shown.extend([
            x.cumsum(0)?,
            x.scatter_add(&picks, 1, y)?,
            graph.arange(dtype, &rows)?,
            graph.size(dtype, (&rows * 3 + 1) / 2)?,
        ]);
    }
    Ok(shown)
}

fn elements(types: (DType, ir::DType, &str), is_in_loop: bool) -> Result<(Graph, Case)> {
    let (graph, (dtype, kind, name)) = (Graph::new(), types);
    let (x, y) = (
        graph.input("x", dtype, (Extent::dimension("B"), 3))?,
        graph.input("y", dtype, [3])?,
    );
    let mut shown = on_elements(types, &x, &y)?;
    if is_in_loop {
        let zeros = shown.iter().map(|x| graph.zeros(x.dtype(), x.shape()));
        let zeros: Vec<AnyTensor> = zeros.collect::<Result<_>>()?;
        shown = graph.repeat(1, &zeros, |_, _| on_elements(types, &x, &y))?;
    }

    let y = match kind.is_complex() {
        true => data(name, &[3]),
        false => array(name, &[3], &[2.0, -3.0, 1.0]),
    };
    let mut values = vec![data(name, &[4, 3]), data(name, &[1, 3])];
    if matches!(dtype, DType::F32 | DType::F64) {
        let (inf, nan) = (f64::INFINITY, f64::NAN);
        values.push(array(
            name,
            &[3, 3],
            &[0.0, -3.0, inf, 2.0, nan, 1.0, -inf, 7.0, 1.0],
        ));
    }
    let runs = values
        .into_iter()
        .map(|x| run(&[("x", x), ("y", y.clone())], &shown));
    let suffix = if is_in_loop { "_in_a_loop" } else { "" };
    record(&format!("{name}{suffix}"), graph, runs.collect())
}

/// Each function of floats, on each pair of some numbers at which formulas go wrong.
fn special_values((dtype, kind, name): (DType, ir::DType, &str)) -> Result<(Graph, Case)> {
    let sizes = [0.0, 1e-20, 0.1, 1.0, 2.0, 20.5, 100.0, 1e30, f64::INFINITY];
    let mut numbers = Vec::from_iter(sizes.iter().flat_map(|&x| [x, -x]));
    numbers.push(f64::NAN);
    let (graph, len) = (Graph::new(), numbers.len());
    let (x, y) = (
        graph.input("x", dtype, [len, 1])?,
        graph.input("y", dtype, [len])?,
    );
    let mut shown = vec![x.ceil()?, x.trunc()?, x.isnan()?, x.isinf()?, x.isfinite()?];
    shown.extend([
        x.signbit()?,
        x.digamma()?,
        graph.arange(dtype, 4)?.polygamma(&x)?,
    ]);
    for &function in Function::ALL.iter().filter(|f| f.takes().contains(&kind)) {
        if function != Function::Polygamma {
            shown.push(apply(function, &x, &y)?);
        }
    }
    let feeds = [
        ("x", array(name, &[len, 1], &numbers)),
        ("y", array(name, &[len], &numbers)),
    ];
    record(&format!("special_{name}"), graph, vec![run(&feeds, &shown)])
}

graph! {
    graph Layouts<B, T> {
        input x: f64[B, T, 6];
        input square: f64[T, T];

        let turned = transpose(x, [2, 0, 1]);
        let diagonal[i] = square[i, i];
        let last[b, c: 4] = x[b, T - 1, c];
        let heads[b, h: 2, t, d] = x[b, t, (h, d)];
        let flat = reshape(x, [B * T, 6]);
        let joined = concat([flat, flat * [1, 2, 3, 4, 5, 6]], 0);
        let spread[i, b: B, j] = square[i, j];
        let scores[b, h, i, j] = heads[b, h, i, d] * heads[b, h, j, d] / sqrt(T);
        let weights[b, h, i, j] = softmax[j](if j <= i { scores[b, h, i, j] } else { -inf });
        let chain[c, e] = x[b, i, c] * square[i, j] * square[j, k] * x[b, k, e];
        let pinned = einsum("ij,jk,k->i", square, square, diagonal, order = [(0, 1), (0, 1)]);
        let trace[] = square[i, i];
        let outer = tensordot(diagonal, eye(T) as f64, axes = 0);
    }
}

fn layouts() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let model = Layouts::new_in(&graph)?;
    let names =
        "turned diagonal last heads joined spread weights chain pinned trace outer".split(' ');
    let mut shown: Vec<AnyTensor> = names
        .map(|name| graph.tensor(name))
        .collect::<Result<_>>()?;
    let other = graph.input("other", DType::F64, [Extent::dimension("N"), 3.into()])?;
    shown.push(other.ensure_shape((&model.x.shape()[1], 3))?);
    let runs = [(2, 3), (1, 1), (0, 2)].map(|(b, t)| {
        let shapes: [(&str, &[usize]); 3] =
            [("x", &[b, t, 6]), ("square", &[t, t]), ("other", &[t, 3])];
        run(
            &shapes.map(|(name, shape)| (name, data("float64", shape))),
            &shown,
        )
    });
    record("layouts", graph, runs.into())
}

/// More axes and labels than TensorFlow's ops take.
fn high_ranks() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let shapes = [[2, 1, 2, 1, 2, 1, 2, 1, 2], [1, 2, 1, 2, 1, 1, 1, 1, 2]];
    let (x, y) = (
        graph.input("x", DType::F64, shapes[0])?,
        graph.input("y", DType::F64, shapes[1])?,
    );
    let wide = x.reshape([vec![2; 5], vec![1; 25]].concat())?;
    let labels = [Vec::from_iter(0..30), Vec::from_iter((0..3).chain(30..57))];
    let shown = [
        (&x + &y)?,
        x.less(&y)?.select(&x, &y)?,
        x.argmax(2)?,
        x.sum(&[0, 4, 8])?,
        AnyTensor::einsum(
            "abacadeff->abcde",
            &[&x.reshape([2, 1, 2, 2, 2, 1, 2, 1, 1])?],
        )?,
        AnyTensor::contract(&[&wide, &wide], &labels, &[3, 31, 0])?,
    ];
    let feeds = [
        ("x", data("float64", &shapes[0])),
        ("y", data("float64", &shapes[1])),
    ];
    record("high_ranks", graph, vec![run(&feeds, &shown)])
}

graph! {
    graph State<B> {
        input x: f64[B, 2];
        var total: f64[2] = [1.0, 2.0];
        var twice: f64[2] = total * 2;
        var seen: i64[] = 0;
        var latest: f64[2];

        pub let before = total + twice;
        let batch[j] = sum[n](x[n, j]);
        let update = assign(total, total + batch);
        after(update, assign(seen, seen + B)) {
            pub let mean = total / (seen as f64);
            pub let again = assign(total, total - twice);
        }
        pub let keep = assign(latest, twice);
    }
}

fn state() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let model = State::new_in(&graph)?;
    let group = graph.group("both", (&model.again, &model.keep))?;
    let x = |rows| [("x", data("float64", &[rows, 2]))];
    let runs = vec![
        run(&x(3), &[model.before.clone().into(), model.mean.into()]),
        Run {
            targets: vec![group.name().into()],
            ..run(&x(1), &[])
        },
        run(&[], &graph.variables()),
    ];
    record("state", graph, runs)
}

fn from_tensorflow(mut case: Case) -> Result<(Graph, Case)> {
    let graph = import(&case.graph_def)?;
    for (name, _) in case.runs.iter_mut().flat_map(|run| &mut run.fetches) {
        // The further outputs of an op have other names in our file.
        if !name.ends_with(":0") {
            *name = format!("{}:0", graph.tensor(name)?.named("output")?.name());
        }
    }
    record(&format!("imported_{}", case.name), graph, case.runs)
}

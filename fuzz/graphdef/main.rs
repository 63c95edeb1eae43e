//! Takes any bytes for a GraphDef. An import must end in a graph or an error. A graph must print,
//! plan and run without a panic, and its export must import again and give the same results.

#![no_main]

mod mutate;
#[allow(dead_code)]
#[path = "../../tests/graphdef/proto.rs"]
mod proto;

use std::collections::HashSet;
use std::time::Duration;

use eingraph::{
    AnyArray, AnyTensor, Config, DType, Error, ExportOptions, Feeds, Graph, ImportOptions, Kernel,
    Result, RunOptions, Session, c32, c64,
};
use libfuzzer_sys::fuzz_target;
use ndarray::ArrayD;

/// The most elements of a feed.
const MAX_FED: usize = 1 << 10;
const MEMORY_LIMIT: usize = 1 << 18;
/// How many of a graph's last results are run, each on its own.
const RUNS: usize = 2;

fuzz_target!(|data: &[u8]| {
    let graph = match import(data) {
        Ok(graph) => graph,
        Err(error) => return drop(error.to_string()),
    };
    drop((graph.to_string(), graph.to_dot()));
    let names = last_results(&graph);
    let results = Vec::from_iter(names.iter().map(|name| run(&graph, name)));
    let Ok(exported) = graph.as_graph_def(&ExportOptions::default()) else {
        return;
    };
    let reloaded = import(&exported).expect("an export imports");
    assert_eq!(reloaded.to_string(), graph.to_string());
    if let (Some(name), Some(Ok(first))) = (names.first(), results.first()) {
        match run(&reloaded, name) {
            Ok(second) => assert!(is_same(first, &second), "{first} became {second}"),
            Err(error) => assert!(matches!(error, Error::TimedOut { .. }), "{error}"),
        }
    }
});

/// A placeholder of unknown rank is taken for a matrix, and each kernel leaves its results at zero.
fn import(data: &[u8]) -> Result<Graph> {
    let (graph, mut options) = (Graph::new(), ImportOptions::default().prefix(""));
    let mut outcome = graph.import_graph_def(data, &options);
    if let Err(Error::UnknownRank { tensors, .. }) = &outcome {
        for tensor in tensors {
            options = options.fed_shape(tensor, [2, 3]);
        }
        outcome = graph.import_graph_def(data, &options);
    }
    if let Err(Error::MissingKernels { kernels, .. }) = &outcome {
        for name in kernels {
            options = options.kernel(Kernel::new(name, |_| Ok(())));
        }
        outcome = graph.import_graph_def(data, &options);
    }
    assert!(
        outcome.is_ok() || graph.operations().is_empty(),
        "a refused import added nodes"
    );
    outcome.map(|_| graph)
}

/// The names of the last tensors that no other is computed from.
fn last_results(graph: &Graph) -> Vec<String> {
    let operations = graph.operations();
    let inputs = operations.iter().flat_map(|node| node.inputs());
    let used: HashSet<String> = inputs.map(|input| input.name().into()).collect();
    let tensors = operations.iter().rev().filter_map(|node| node.output());
    let unused = tensors
        .filter(|tensor| !used.contains(tensor.name()))
        .take(RUNS);
    unused.map(|tensor| tensor.name().into()).collect()
}

fn run(graph: &Graph, name: &str) -> Result<AnyArray> {
    let config = Config::default().threads(1).memory_limit(MEMORY_LIMIT);
    let session = Session::with_config(graph, &config);
    for variable in graph.variables() {
        if let Some(value) = sample(&variable) {
            session.set(&variable, &value)?;
        }
    }
    let operations = graph.operations();
    let inputs = operations.iter().filter(|node| node.kind() == "input");
    let inputs = inputs.filter_map(|node| node.output());
    let fed = Vec::from_iter(inputs.filter_map(|input| Some((sample(&input)?, input))));
    let feeds = (fed.iter()).fold(Feeds::new(), |feeds, (array, input)| {
        feeds.with(input, array)
    });
    // A few bytes can ask for any amount of arithmetic.
    let options = RunOptions::default().timeout(Duration::from_millis(100));
    Ok(session.run_with(&graph.tensor(name)?, feeds, &options)?.0)
}

/// Zeros and ones for a small tensor, with 3 for each unknown extent.
fn sample(tensor: &AnyTensor) -> Option<AnyArray> {
    let shape = Vec::from_iter(
        tensor
            .shape()
            .iter()
            .map(|extent| extent.value().unwrap_or(3)),
    );
    let grow = |size: usize, &extent: &usize| size.checked_mul(extent.max(1));
    shape
        .iter()
        .try_fold(1, grow)
        .filter(|&size| size <= MAX_FED)?;
    let mut random = fastrand::Rng::with_seed(1);
    let bits = ArrayD::from_shape_simple_fn(shape, || random.bool());
    Some(match tensor.dtype() {
        DType::F32 => bits.mapv(f32::from).into(),
        DType::F64 => bits.mapv(f64::from).into(),
        DType::I32 => bits.mapv(i32::from).into(),
        DType::I64 => bits.mapv(i64::from).into(),
        DType::C32 => bits.mapv(|bit| c32::new(1.0, bit.into())).into(),
        DType::C64 => bits.mapv(|bit| c64::new(1.0, bit.into())).into(),
        _ => bits.into(),
    })
}

/// NaN differs from itself, but prints the same.
fn is_same(first: &AnyArray, second: &AnyArray) -> bool {
    first == second || first.to_string() == second.to_string()
}

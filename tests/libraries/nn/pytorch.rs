//! Compares a graph with its group in `tests/data/nn.jsonl`, input by input and case by case.

use std::collections::BTreeSet;

use eingraph::{AnyArray, AnyTensor, DType, Feeds, Graph, Session};
use ndarray::ArrayD;
use serde_json::Value;

/// The error allowed, as a share of the expected number and of 1.
const F32_TOLERANCE: f64 = 1e-4;
const F64_TOLERANCE: f64 = 1e-10;

/// How many numbers stand for a tensor.
const SUMS: usize = 16;

/// Tests `f32` and `f64`. The macro `$group` defines `graph Cases` for an element type.
macro_rules! like_pytorch {
    ($group:ident) => {
        mod $group {
            like_pytorch!($group, in_f32, f32);
            like_pytorch!($group, in_f64, f64);
        }
    };
    ($group:ident, $test:ident, $element:ident) => {
        #[test]
        fn $test() {
            $group!($element);
            let graph = eingraph::Graph::new();
            Cases::new_in(&graph).unwrap();
            crate::nn::pytorch::compare(&graph, stringify!($group));
        }
    };
}

/// The group's inputs or its cases, each with its name.
pub fn recorded(group: &str, kind: &str) -> Vec<(String, Value)> {
    let lines = include_str!("../../data/nn.jsonl").lines();
    let rows = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let named = |row: Value| Some((row[kind].as_str()?.to_owned(), row));
    let rows = Vec::from_iter(rows.filter(|row| row["group"] == group).filter_map(named));
    assert!(!rows.is_empty(), "`{group}` has no {kind}");
    rows
}

pub fn shape(row: &Value) -> Vec<usize> {
    serde_json::from_value(row["shape"].clone()).unwrap()
}

pub fn numbers(words: &Value) -> Vec<f64> {
    let words = words.as_str().unwrap().split(' ');
    words.map(|word| word.parse().unwrap()).collect()
}

pub fn elements(array: &AnyArray) -> Vec<f64> {
    match array {
        AnyArray::F32(array) => array.iter().map(|&x| x.into()).collect(),
        AnyArray::F64(array) => array.iter().copied().collect(),
        AnyArray::I64(array) => array.iter().map(|&x| x as f64).collect(),
        other => panic!("no case gives {}", other.dtype()),
    }
}

/// Multiples of 1/128 from -1 up to 1, so `f32` holds them exactly.
fn pattern(name: &str) -> impl Iterator<Item = f64> {
    let seed: u32 = name.bytes().map(u32::from).sum();
    (seed..).map(|n| f64::from((n * n).wrapping_mul(2654435761) >> 24) / 128.0 - 1.0)
}

fn array(dtype: DType, shape: &[usize], numbers: impl IntoIterator<Item = f64>) -> AnyArray {
    let numbers = numbers.into_iter().take(shape.iter().product());
    let array = ArrayD::from_shape_vec(shape, numbers.collect()).unwrap();
    match dtype {
        DType::F32 => array.mapv(|x| x as f32).into(),
        DType::I64 => array.mapv(|x| x as i64).into(),
        DType::Bool => array.mapv(|x| x != 0.0).into(),
        _ => array.into(),
    }
}

fn digest(elements: Vec<f64>) -> Vec<f64> {
    if elements.len() <= SUMS {
        return elements;
    }
    let mut sums = vec![0.0; SUMS];
    for (position, (x, weight)) in elements.into_iter().zip(pattern("digest")).enumerate() {
        sums[position % SUMS] += x * (2.0 + weight);
    }
    sums
}

/// The graph's inputs must be the recorded ones, which for a layer are the entries of its `state_dict`.
fn inputs(graph: &Graph, group: &str) -> Vec<(AnyTensor, AnyArray)> {
    let rows = recorded(group, "input");
    let operations = graph.operations();
    let inputs = operations.iter().filter(|node| node.kind() == "input");
    assert_eq!(
        BTreeSet::from_iter(inputs.map(|input| input.name())),
        BTreeSet::from_iter(rows.iter().map(|(name, _)| &**name))
    );
    let fed = |(name, row): &(String, Value)| {
        let input = graph.tensor(name).unwrap();
        let array = match row.get("values") {
            Some(words) => array(input.dtype(), &shape(row), numbers(words)),
            None => array(input.dtype(), &shape(row), pattern(name)),
        };
        (input, array)
    };
    rows.iter().map(fed).collect()
}

fn run(graph: &Graph, fetches: &[&str], inputs: &[(AnyTensor, AnyArray)]) -> Vec<AnyArray> {
    let mut feeds = Feeds::new();
    for (input, array) in inputs {
        feeds.push(input.name(), array);
    }
    Session::new(graph).run(fetches, feeds).unwrap()
}

/// Checks each case's shape, value and gradients, and that an export and an import keep its value.
pub fn compare(graph: &Graph, group: &str) {
    let (inputs, cases) = (inputs(graph, group), recorded(group, "case"));
    let stored = graph.as_graph_def(&Default::default()).unwrap();
    let mut checks = Vec::new();
    for (name, case) in &cases {
        let y = graph.tensor(name).unwrap();
        for (input, expected) in case["gradients"].as_object().unwrap() {
            let dy = array(y.dtype(), &shape(case), pattern(name).map(|x| 2.0 + x));
            let dx = y.vjp(&graph.tensor(input).unwrap(), &graph.constant(&dy).unwrap());
            checks.push((
                format!("the gradient of `{name}` by `{input}`"),
                dx.unwrap(),
                expected,
            ));
        }
    }
    let values = cases.iter().map(|(name, case)| {
        (
            format!("`{name}`"),
            graph.tensor(name).unwrap(),
            &case["value"],
        )
    });
    let checks = Vec::from_iter(values.chain(checks));
    let fetches = Vec::from_iter(checks.iter().map(|(_, tensor, _)| tensor.name()));
    let found = run(graph, &fetches, &inputs);

    let mut faults = Vec::new();
    for ((name, case), value) in cases.iter().zip(&found) {
        assert_eq!(value.shape(), shape(case), "`{name}`");
    }
    for ((what, _, expected), found) in checks.iter().zip(&found) {
        faults.extend(difference(found, &numbers(expected)).map(|fault| format!("{what} {fault}")));
    }
    if found[0].dtype() == DType::F32 {
        let imported = Graph::new();
        let options = eingraph::ImportOptions::default().prefix("");
        imported.import_graph_def(&stored, &options).unwrap();
        for ((name, case), found) in
            cases
                .iter()
                .zip(run(&imported, &fetches[..cases.len()], &inputs))
        {
            let fault = difference(&found, &numbers(&case["value"]));
            faults.extend(fault.map(|fault| format!("the imported `{name}` {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn difference(found: &AnyArray, expected: &[f64]) -> Option<String> {
    let tolerance = match found {
        AnyArray::F32(_) => F32_TOLERANCE,
        _ => F64_TOLERANCE,
    };
    let agree = |(x, y): (&f64, &f64)| match y.is_finite() {
        true => (x - y).abs() <= tolerance * (1.0 + y.abs()),
        false => x == y || x.is_nan() && y.is_nan(),
    };
    let found = digest(elements(found));
    let is_alike = found.len() == expected.len() && found.iter().zip(expected).all(agree);
    (!is_alike).then(|| format!("is {found:?}, not {expected:?}"))
}

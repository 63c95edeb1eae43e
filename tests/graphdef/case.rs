//! A GraphDef with runs and their results, the index files that list these, and comparing results.

use std::fs;
use std::path::Path;

use eingraph::{AnyArray, DType, Feeds, Result, RunOptions, Session, c32, c64};
use ndarray::ArrayD;
use serde_json::{Map, Value, json};

pub struct Case {
    pub name: String,
    pub graph_def: Vec<u8>,
    /// In one session, in turn.
    pub runs: Vec<Run>,
}

#[derive(Clone, Default)]
pub struct Run {
    pub feeds: Vec<(String, AnyArray)>,
    pub targets: Vec<String>,
    /// With the result that each must have.
    pub fetches: Vec<(String, AnyArray)>,
}

impl Run {
    pub fn in_session(&self, session: &Session, options: &RunOptions) -> Result<Vec<AnyArray>> {
        let fetches: Vec<&str> = self.fetches.iter().map(|(name, _)| &**name).collect();
        let targets = self
            .targets
            .iter()
            .map(|name| session.graph().operation(name));
        let targets: Vec<_> = targets.collect::<Result<_>>()?;
        let mut feeds = Feeds::new();
        for (name, array) in &self.feeds {
            feeds.push(name.as_str(), array);
        }
        let ((arrays, _), _) = session.run_with((fetches, targets), feeds, options)?;
        Ok(arrays)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Bits,
    /// Floats may differ by their rounding.
    Close,
}

impl Case {
    #[track_caller]
    pub fn check(&self, session: &Session, how: Match) {
        for (number, run) in self.runs.iter().enumerate() {
            let results = run.in_session(session, &RunOptions::default());
            let results =
                results.unwrap_or_else(|error| panic!("{}, run {number}: {error}", self.name));
            self.compare(number, &results, how);
        }
    }

    #[track_caller]
    pub fn compare(&self, run: usize, results: &[AnyArray], how: Match) {
        let fetches = &self.runs[run].fetches;
        assert_eq!(results.len(), fetches.len());
        for (found, (name, expected)) in results.iter().zip(fetches) {
            let tolerance = match expected.dtype() {
                DType::F32 | DType::C32 => 1e-4,
                DType::F64 | DType::C64 => 1e-12,
                _ => 0.0,
            };
            let agree = |(a, b): (f64, f64)| match how {
                Match::Bits => a.to_bits() == b.to_bits(),
                Match::Close if b.is_finite() => (a - b).abs() <= tolerance * (1.0 + b.abs()),
                Match::Close => a == b || (a.is_nan() && b.is_nan()),
            };
            let is_same = match floats(found).zip(floats(expected)) {
                Some((a, b)) => a.into_iter().zip(b).all(agree),
                None => found == expected,
            };
            assert!(
                is_same && (found.dtype(), found.shape()) == (expected.dtype(), expected.shape()),
                "{}, run {run}: `{name}` is\n{found:?}\nand not\n{expected:?}",
                self.name
            );
        }
    }
}

/// The elements or their parts, unless they are integers or `bool`.
pub fn floats(array: &AnyArray) -> Option<Vec<f64>> {
    Some(match array {
        AnyArray::F32(array) => array.iter().map(|&x| x.into()).collect(),
        AnyArray::F64(array) => array.iter().copied().collect(),
        AnyArray::C32(array) => array
            .iter()
            .flat_map(|z| [z.re.into(), z.im.into()])
            .collect(),
        AnyArray::C64(array) => array.iter().flat_map(|z| [z.re, z.im]).collect(),
        _ => return None,
    })
}

/// A complex element takes two numbers.
pub fn array(dtype: &str, shape: &[usize], numbers: &[f64]) -> AnyArray {
    fn of<T: eingraph::Element>(shape: &[usize], elements: impl Iterator<Item = T>) -> AnyArray {
        ArrayD::from_shape_vec(shape, elements.collect())
            .unwrap()
            .into()
    }
    let (each, pairs) = (numbers.iter().copied(), numbers.chunks(2));
    match dtype {
        "float32" => of(shape, each.map(|x| x as f32)),
        "float64" => of(shape, each),
        "int32" => of(shape, each.map(|x| x as i32)),
        "int64" => of(shape, each.map(|x| x as i64)),
        "bool" => of(shape, each.map(|x| x > 0.0)),
        "complex64" => of(shape, pairs.map(|z| c32::new(z[0] as f32, z[1] as f32))),
        "complex128" => of(shape, pairs.map(|z| c64::new(z[0], z[1]))),
        _ => panic!("no element type is called {dtype}"),
    }
}

/// The cases in a folder's `index.json`, which tests/data/README.md describes.
pub fn read_index(folder: &Path) -> Vec<Case> {
    let index: Value =
        serde_json::from_slice(&fs::read(folder.join("index.json")).unwrap()).unwrap();
    let read_array = |value: &Value| match value.as_str() {
        Some(file) => AnyArray::read_npy(folder.join(file)).unwrap(),
        None => {
            let words = value["values"].as_str().unwrap().split_whitespace();
            let numbers: Vec<f64> = words.map(|word| word.parse().unwrap()).collect();
            let shape: Vec<usize> = serde_json::from_value(value["shape"].clone()).unwrap();
            array(value["dtype"].as_str().unwrap(), &shape, &numbers)
        }
    };
    let named = |arrays: &Value| {
        let pairs = arrays.as_object().unwrap().iter();
        pairs
            .map(|(name, value)| (name.clone(), read_array(value)))
            .collect()
    };
    let run = |run: &Value| Run {
        feeds: named(&run["feeds"]),
        targets: serde_json::from_value(run["targets"].clone()).unwrap(),
        fetches: named(&run["fetches"]),
    };
    let case = |case: &Value| Case {
        name: case["name"].as_str().unwrap().into(),
        graph_def: fs::read(folder.join(case["graph"].as_str().unwrap())).unwrap(),
        runs: case["runs"].as_array().unwrap().iter().map(run).collect(),
    };
    let cases: Vec<Case> = index["graphs"]
        .as_array()
        .unwrap()
        .iter()
        .map(case)
        .collect();
    assert!(!cases.is_empty());
    cases
}

/// Replaces what the folder holds.
pub fn write_index(folder: &Path, cases: &[&Case]) {
    if folder.exists() {
        fs::remove_dir_all(folder).unwrap();
    }
    fs::create_dir_all(folder).unwrap();
    let mut files = (0..).map(|number| format!("{number}.npy"));
    let mut named = |arrays: &[(String, AnyArray)]| -> Map<String, Value> {
        let write = |((name, array), file): (&(String, AnyArray), String)| {
            eingraph::write_npy(folder.join(&file), array).unwrap();
            (name.clone(), file.into())
        };
        arrays.iter().zip(&mut files).map(write).collect()
    };
    let mut graphs = Vec::new();
    for case in cases {
        let file = format!("{}.pb", case.name);
        fs::write(folder.join(&file), &case.graph_def).unwrap();
        let run = |run: &Run| json!({"feeds": named(&run.feeds), "targets": run.targets, "fetches": named(&run.fetches)});
        let runs: Vec<Value> = case.runs.iter().map(run).collect();
        graphs.push(json!({"name": case.name, "graph": file, "runs": runs}));
    }
    fs::write(
        folder.join("index.json"),
        json!({"graphs": graphs}).to_string(),
    )
    .unwrap();
}

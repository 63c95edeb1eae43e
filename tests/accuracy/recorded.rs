//! NumPy's results from `tests/data/special_values.jsonl`, and the ways to run a case of them.

use eingraph::{AnyArray, AnyTensor, Config, DType, Feeds, Graph, Result, Session, c32, c64};
use ndarray::{ArrayD, Axis, IxDyn};
use serde_json::Value;

/// How far a finite result may be from NumPy's, in multiples of the type's epsilon.
const TOLERANCE: f64 = 8.0;

#[derive(Clone)]
pub struct Recorded {
    pub dtype: DType,
    /// Wide enough for every element type.
    pub array: ArrayD<c64>,
    /// For each part of each element, whether it may have either sign.
    is_unsigned: Vec<bool>,
}

pub struct Case {
    pub name: String,
    pub operands: Vec<Recorded>,
    pub result: Recorded,
}

pub type Build<'a> = &'a dyn Fn(&[AnyTensor]) -> Result<AnyTensor>;

pub fn dtype(name: &str) -> DType {
    use DType::{Bool, C32, C64, F32, F64, I32, I64};
    let mut all = [F32, F64, I32, I64, Bool, C32, C64].into_iter();
    all.find(|dtype| dtype.to_string() == name).unwrap()
}

pub fn cases(group: &str) -> Vec<Case> {
    let lines = include_str!("../data/special_values.jsonl").lines();
    let lines = lines.filter(|line| line.starts_with(&format!("{{\"group\":\"{group}\"")));
    let case = |case: Value| Case {
        name: case["name"].as_str().unwrap().into(),
        operands: case["operands"]
            .as_array()
            .unwrap()
            .iter()
            .map(Recorded::read)
            .collect(),
        result: Recorded::read(&case["result"]),
    };
    let cases = Vec::from_iter(lines.map(|line| case(serde_json::from_str(line).unwrap())));
    assert!(!cases.is_empty(), "no case of {group}");
    cases
}

impl Recorded {
    fn read(value: &Value) -> Self {
        let dtype = dtype(value["dtype"].as_str().unwrap());
        let mut words = Vec::from_iter(value["values"].as_str().unwrap().split_whitespace());
        if !matches!(dtype, DType::C32 | DType::C64) {
            words = words.into_iter().flat_map(|word| [word, "0"]).collect();
        }
        let part = |word: &str| match dtype {
            DType::F32 | DType::C32 => word.trim_start_matches('?').parse::<f32>().unwrap().into(),
            _ => word.trim_start_matches('?').parse().unwrap(),
        };
        let elements = words.chunks(2).map(|z| c64::new(part(z[0]), part(z[1])));
        let shape: Vec<usize> = serde_json::from_value(value["shape"].clone()).unwrap();
        Self {
            dtype,
            array: ArrayD::from_shape_vec(shape, elements.collect()).unwrap(),
            is_unsigned: words.iter().map(|word| word.starts_with('?')).collect(),
        }
    }

    /// The array under its own element type, in the same order in memory.
    fn narrow(&self) -> AnyArray {
        match self.dtype {
            DType::F32 => self.array.mapv(|z| z.re as f32).into(),
            DType::F64 => self.array.mapv(|z| z.re).into(),
            DType::C32 => self
                .array
                .mapv(|z| c32::new(z.re as f32, z.im as f32))
                .into(),
            DType::I32 => self.array.mapv(|z| z.re as i32).into(),
            DType::I64 => self.array.mapv(|z| z.re as i64).into(),
            DType::Bool => self.array.mapv(|z| z.re != 0.0).into(),
            _ => self.array.clone().into(),
        }
    }

    fn with(&self, array: ArrayD<c64>) -> Self {
        Self {
            array,
            ..self.clone()
        }
    }

    /// Each element where `found` is not what NumPy gives.
    fn differences(&self, found: &ArrayD<c64>) -> Vec<(IxDyn, c64, c64)> {
        assert_eq!(found.shape(), self.array.shape());
        let (epsilon, least) = match self.dtype {
            DType::I32 | DType::I64 | DType::Bool => (0.0, 0.0),
            DType::F32 | DType::C32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            _ => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        let agree = |ours: f64, theirs: f64, size: f64, is_unsigned: bool| match theirs {
            _ if theirs.is_nan() => ours.is_nan(),
            _ if is_unsigned => ours.abs() == theirs,
            _ if theirs == 0.0 || theirs.is_infinite() => ours.to_bits() == theirs.to_bits(),
            _ => (ours - theirs).abs() <= TOLERANCE * epsilon * size.max(least),
        };
        let elements = self
            .array
            .indexed_iter()
            .zip(found)
            .zip(self.is_unsigned.chunks(2));
        let differing = elements.filter(|(((_, theirs), ours), is_unsigned)| {
            let finite = [theirs.re, theirs.im]
                .into_iter()
                .filter(|part| part.is_finite());
            let size = finite.map(f64::abs).fold(0.0, f64::max);
            !agree(ours.re, theirs.re, size, is_unsigned[0])
                || !agree(ours.im, theirs.im, size, is_unsigned[1])
        });
        differing
            .map(|(((at, theirs), ours), _)| (at, *ours, *theirs))
            .collect()
    }
}

fn widen(array: AnyArray) -> ArrayD<c64> {
    match array {
        AnyArray::F32(x) => x.mapv(|x| f64::from(x).into()),
        AnyArray::F64(x) => x.mapv(c64::from),
        AnyArray::I32(x) => x.mapv(|x| f64::from(x).into()),
        AnyArray::I64(x) => x.mapv(|x| (x as f64).into()),
        AnyArray::Bool(x) => x.mapv(|x| f64::from(x).into()),
        AnyArray::C32(x) => x.mapv(|z| c64::new(z.re.into(), z.im.into())),
        other => other.into_array().unwrap(),
    }
}

/// Collects every difference, since one fault tends to show in many cases.
#[derive(Default)]
pub struct Report(Vec<String>);

impl Report {
    /// Runs a case fed at each SIMD level, without the optimiser, transposed in memory, and folded.
    pub fn check(&mut self, case: &Case, build: Build<'_>) {
        let (operands, default) = (&case.operands, Config::default());
        for (how, config) in crate::configs() {
            self.compare(
                case,
                how,
                &run(case, operands, operands.len(), build, &config),
            );
        }
        let transposed = operands.iter().map(|x| {
            x.with(
                x.array
                    .t()
                    .as_standard_layout()
                    .into_owned()
                    .reversed_axes(),
            )
        });
        let transposed = Vec::from_iter(transposed);
        self.compare(
            case,
            "transposed",
            &run(case, &transposed, operands.len(), build, &default),
        );
        self.compare(case, "folded", &run(case, operands, 0, build, &default));
    }

    /// Runs a case of `[n, 1]` and `[n]` once for each second operand, as a constant scalar.
    pub fn check_with_scalars(&mut self, case: &Case, build: Build<'_>) {
        let [x, y] = &case.operands[..] else { return };
        let columns = y.array.outer_iter().map(|scalar| {
            let operands = [x.clone(), y.with(scalar.to_owned())];
            run(case, &operands, 1, build, &Config::default())
        });
        let columns = Vec::from_iter(columns);
        let all = ndarray::concatenate(Axis(1), &Vec::from_iter(columns.iter().map(|x| x.view())));
        self.compare(case, "with a constant", &all.unwrap());
    }

    fn compare(&mut self, case: &Case, how: &str, found: &ArrayD<c64>) {
        let differences = case.result.differences(found);
        let shown = differences.iter().take(4).map(|(at, ours, theirs)| {
            let operands = case
                .operands
                .iter()
                .filter_map(|x| Some(x.array.broadcast(found.shape())?[at]));
            let operands = Vec::from_iter(operands.map(|z| (z.re, z.im)));
            format!(
                "\n    at {at:?} of {operands:?}: {:?}, not {:?}",
                (ours.re, ours.im),
                (theirs.re, theirs.im)
            )
        });
        if !differences.is_empty() {
            let (name, dtype, count) = (&case.name, case.operands[0].dtype, differences.len());
            self.0.push(format!(
                "{name} of {dtype}, {how}: {count} differ{}",
                String::from_iter(shown)
            ));
        }
    }

    #[track_caller]
    pub fn assert_empty(self) {
        assert!(self.0.is_empty(), "\n{}", self.0.join("\n"));
    }
}

/// The first `fed` operands are inputs, and the others constants.
fn run(
    case: &Case,
    operands: &[Recorded],
    fed: usize,
    build: Build<'_>,
    config: &Config,
) -> ArrayD<c64> {
    let (graph, arrays) = (
        Graph::new(),
        Vec::from_iter(operands.iter().map(Recorded::narrow)),
    );
    // Nothing is folded in a graph that has no feed.
    let idle = graph.input("idle", DType::Bool, ()).unwrap();
    let inputs = arrays[..fed]
        .iter()
        .map(|x| graph.input("x", x.dtype(), x.shape()));
    let tensors = inputs.chain(arrays[fed..].iter().map(|x| graph.constant(x)));
    let tensors = Vec::from_iter(tensors.map(Result::unwrap));
    let mut feeds = Feeds::new().with(&idle, true);
    for (input, array) in tensors.iter().zip(&arrays[..fed]) {
        feeds.push(input, array);
    }
    let result = build(&tensors).expect(&case.name);
    assert_eq!(result.dtype(), case.result.dtype, "{}", case.name);
    let (found, _) = Session::with_config(&graph, config)
        .run((&result, &idle), feeds)
        .expect(&case.name);
    widen(found)
}

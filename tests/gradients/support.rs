//! Comparing derivatives of every order with central differences of the order below, and forward
//! mode with reverse mode.

use std::collections::HashMap;
use std::ops::Range;

use eingraph::{AnyArray, AnyTensor, Config, DType, Extent, Feeds, Graph, Result, Session, c64};
use fastrand::Rng;
use ndarray::ArrayD;

const STEP: f64 = 1e-6;

/// The error allowed, as a share of the largest derivative or of 1.
const TOLERANCE: f64 = 2e-7;

/// The same for the difference between the two modes.
const MODES_TOLERANCE: f64 = 1e-10;

/// The inputs of a function to check.
pub struct Case {
    arrays: Vec<AnyArray>,
    order: usize,
    is_symbolic: bool,
}

pub fn real(shapes: &[&[usize]]) -> Case {
    between(-1.0..1.0, shapes)
}

pub fn between(range: Range<f64>, shapes: &[&[usize]]) -> Case {
    let mut rng = Rng::with_seed(1);
    let mut number = || range.start + (range.end - range.start) * rng.f64();
    at((shapes.iter()).map(|&shape| ArrayD::from_shape_simple_fn(shape, &mut number)))
}

pub fn complex(shapes: &[&[usize]]) -> Case {
    let mut rng = Rng::with_seed(2);
    let mut number = || c64::from_polar(0.4 + 0.6 * rng.f64(), 5.0 * rng.f64() - 2.5);
    at((shapes.iter()).map(|&shape| ArrayD::from_shape_simple_fn(shape, &mut number)))
}

pub fn at(arrays: impl IntoIterator<Item: Into<AnyArray>>) -> Case {
    Case {
        arrays: arrays.into_iter().map(Into::into).collect(),
        order: 2,
        is_symbolic: false,
    }
}

impl Case {
    pub fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// Declares each extent but 1 as a dimension, with one for equal extents.
    pub fn symbolic(self) -> Self {
        Self {
            is_symbolic: true,
            ..self
        }
    }

    /// Checks the derivatives of `function`, with the optimiser and without.
    #[track_caller]
    pub fn check(&self, function: impl Fn(&[AnyTensor]) -> Result<AnyTensor>) {
        match self.mistake(&function) {
            Ok(None) => {}
            Ok(Some(mistake)) => panic!("{mistake}"),
            Err(error) => panic!("{error}"),
        }
    }

    pub fn mistake(
        &self,
        function: &dyn Fn(&[AnyTensor]) -> Result<AnyTensor>,
    ) -> Result<Option<String>> {
        let graph = Graph::new();
        let inputs = self.inputs(&graph)?;
        let y = function(&inputs)?;
        // A plain sum gives an adjoint that is only broadcast, and a partial sum one that partly is.
        let mut losses = vec![total(&y.re()?)?];
        if y.rank() > 1 {
            losses.extend([score(&y.sum(&[0])?)?, score(&y.sum(&[-1])?)?]);
        }
        losses.push(score(&y)?);
        let mut grads = Vec::new();
        for loss in &losses {
            grads.extend(loss.grads(&inputs)?);
        }
        for _ in 1..self.order {
            let mut loss = graph.constant(0.0)?;
            for (position, grad) in grads[grads.len() - inputs.len()..].iter().enumerate() {
                loss = (loss + (score(grad)? / (position + 1) as f64)?)?;
            }
            grads.extend(loss.grads(&inputs)?);
            losses.push(loss);
        }

        let directions = inputs.iter().zip(0..).map(direction);
        let directions = directions.collect::<Result<Vec<_>>>()?;
        let tangents = AnyTensor::jvps(&losses, &inputs, &directions)?;

        let expected = self.differences(&Session::new(&graph), &inputs, &losses)?;
        for optimize in [true, false] {
            let session = Session::with_config(&graph, &Config::default().optimize(optimize));
            let fetches = [&grads[..], &tangents, &directions].concat();
            let found = session.run(&fetches, feeding(&inputs, &self.arrays))?;
            let (reverse, rest) = found.split_at(grads.len());
            let (forward, directions) = rest.split_at(tangents.len());
            for (position, found) in reverse.iter().enumerate() {
                let (loss, input) = (position / inputs.len(), position % inputs.len());
                assert_eq!(grads[position].shape(), inputs[input].shape());
                assert_eq!(found.dtype(), inputs[input].dtype());
                let (found, expected) = (parts(found), &expected[loss][input]);
                if !is_close(&found, expected, TOLERANCE) {
                    return Ok(Some(format!(
                        "loss {loss} of {} by input {input}, optimize({optimize}):\n{found:?}\nis not\n{expected:?}",
                        losses.len()
                    )));
                }
            }
            for (loss, grads) in reverse.chunks(inputs.len()).enumerate() {
                let terms = (grads.iter().flat_map(parts)).zip(directions.iter().flat_map(parts));
                let expected: f64 = terms.map(|(slope, step)| slope * step).sum();
                let found = parts(&forward[loss]);
                if !is_close(&found, &[expected], MODES_TOLERANCE) {
                    return Ok(Some(format!(
                        "loss {loss} of {}, optimize({optimize}): forward mode gives {found:?}, and reverse mode {expected}",
                        losses.len()
                    )));
                }
            }
        }
        self.batching_mistake(&inputs, &y.re()?, &directions)
    }

    /// Compares Jacobians of `y`, and of the gradient of its score, with forward mode. The second is
    /// square, and so is batched in forward mode even where the first is in reverse mode.
    fn batching_mistake(
        &self,
        inputs: &[AnyTensor],
        y: &AnyTensor,
        directions: &[AnyTensor],
    ) -> Result<Option<String>> {
        let (slope, mut fetches) = (score(y)?.grad(&inputs[0])?.re()?, Vec::new());
        let cases = (0..inputs.len()).map(|input| (y, input));
        for (y, input) in cases.chain([(&slope, 0)]) {
            let (x, dx) = (&inputs[input], &directions[input]);
            let axes = Vec::from_iter(-(x.rank() as isize)..0);
            fetches.push((y.jacobian(x)?.conj()? * dx)?.re()?.sum(&axes)?);
            fetches.push(y.jvp(x, dx)?);
        }
        let found = Session::new(y.graph()).run(&fetches, feeding(inputs, &self.arrays))?;
        let mut pairs = found
            .chunks(2)
            .map(|pair| [parts(&pair[0]), parts(&pair[1])])
            .enumerate();
        let wrong =
            pairs.find(|(_, [batched, single])| !is_close(batched, single, MODES_TOLERANCE));
        Ok(wrong.map(|(case, [batched, single])| {
            format!("Jacobian {case} times a direction is {batched:?}, and not {single:?}")
        }))
    }

    fn inputs(&self, graph: &Graph) -> Result<Vec<AnyTensor>> {
        let mut dimensions = HashMap::new();
        let mut extent = |&extent: &usize| match self.is_symbolic && extent != 1 {
            true => (dimensions.entry(extent))
                .or_insert_with(|| Extent::dimension(&format!("N{extent}")))
                .clone(),
            false => extent.into(),
        };
        let input = |array: &AnyArray| {
            let shape: Vec<Extent> = array.shape().iter().map(&mut extent).collect();
            graph.input("x", array.dtype(), shape)
        };
        self.arrays.iter().map(input).collect()
    }

    /// For each loss and input, the slope along each of the input's [`parts`].
    fn differences(
        &self,
        session: &Session,
        inputs: &[AnyTensor],
        losses: &[AnyTensor],
    ) -> Result<Vec<Vec<Vec<f64>>>> {
        let mut slopes = vec![vec![Vec::new(); inputs.len()]; losses.len()];
        for (input, array) in self.arrays.iter().enumerate() {
            for part in 0..parts(array).len() {
                let moved = |step: f64| {
                    let mut arrays = self.arrays.clone();
                    match &mut arrays[input] {
                        AnyArray::F64(array) => *array.iter_mut().nth(part).unwrap() += step,
                        AnyArray::C64(array) => {
                            let direction = [c64::ONE, c64::I][part % 2];
                            *array.iter_mut().nth(part / 2).unwrap() += step * direction;
                        }
                        other => panic!("{} is too coarse to move", other.dtype()),
                    }
                    session.run(losses, feeding(inputs, &arrays))
                };
                let (above, below) = (moved(STEP)?, moved(-STEP)?);
                for (slopes, (above, below)) in slopes.iter_mut().zip(above.iter().zip(&below)) {
                    slopes[input].push((parts(above)[0] - parts(below)[0]) / (2.0 * STEP));
                }
            }
        }
        Ok(slopes)
    }
}

pub fn feeding<'a>(inputs: &'a [AnyTensor], arrays: &'a [AnyArray]) -> Feeds<'a> {
    let pairs = inputs.iter().zip(arrays);
    pairs.fold(Feeds::new(), |feeds, (input, array)| {
        feeds.with(input, array)
    })
}

/// The elements in C order, with the two parts of a complex one side by side.
pub fn parts(array: &AnyArray) -> Vec<f64> {
    match array {
        AnyArray::F32(array) => array.iter().map(|&x| x.into()).collect(),
        AnyArray::F64(array) => array.iter().copied().collect(),
        AnyArray::C64(array) => array.iter().flat_map(|z| [z.re, z.im]).collect(),
        other => panic!("no test gives {}", other.dtype()),
    }
}

pub fn is_close(found: &[f64], expected: &[f64], tolerance: f64) -> bool {
    let allowed = tolerance * expected.iter().fold(1.0, |most, x| x.abs().max(most));
    let agree = |(x, y): (&f64, &f64)| (x - y).abs() <= allowed;
    found.len() == expected.len() && found.iter().zip(expected).all(agree)
}

pub fn total(x: &AnyTensor) -> Result<AnyTensor> {
    x.sum(&(0..x.rank() as isize).collect::<Vec<_>>())
}

fn positions(x: &AnyTensor) -> Result<AnyTensor> {
    let size = x.shape().iter().fold(Extent::from(1), |size, n| size * n);
    x.graph().arange(DType::F64, size)?.reshape(x.shape())
}

/// A tangent for the input with this number, whose parts all differ.
fn direction((x, number): (&AnyTensor, i32)) -> Result<AnyTensor> {
    let phases = (positions(x)? + f64::from(number) * 0.7)?;
    match x.dtype() {
        DType::C64 => phases.cos()?.complex((phases * 2.0)?.sin()?),
        _ => phases.cos(),
    }
}

/// A real scalar that depends on each part of each element in a way of its own, to every order.
fn score(x: &AnyTensor) -> Result<AnyTensor> {
    let phases = positions(x)?;
    let wave = |x: AnyTensor, shift: f64| (((x * 0.5)? + &phases)? + shift)?.sin();
    total(&(wave(x.re()?, 0.3)? + wave(x.im()?, 2.0)?)?)
}

/// The value of a tensor that needs no feed.
#[track_caller]
pub fn value(x: Result<AnyTensor>) -> Vec<f64> {
    let x = x.unwrap();
    parts(&Session::new(x.graph()).run(&x, Feeds::new()).unwrap())
}

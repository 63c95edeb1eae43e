//! Derivatives by finite differences. One near a kink or a jump is unknown.

use std::collections::BTreeMap;

use ndarray::ArrayD;

use super::Evaluator;
use crate::generator::program::{Axes, Id, Kind};
use crate::labelled::{Result, Tensor, tensordot};
use crate::number::{Number, UNKNOWN};

/// The steps for a first and a second derivative.
const STEPS: [f64; 2] = [1e-6, 2e-4];

/// The most that two estimates of a derivative may differ by, beside its size.
const MAX_DOUBT: f64 = 1e-3;

impl Evaluator<'_> {
    pub(super) fn derivative(&self, name: &str, arguments: &[Id]) -> Result<Tensor> {
        let [y, x] = [0, 1].map(|at| self.tensors[&arguments[at]].array.shape());
        let direction = || self.tensors[&arguments[2]].clone();
        let jacobian = || tensor([y, x].concat(), self.slopes(arguments[0]));
        match name {
            "jvp" => tensordot(jacobian(), direction(), &Axes::Count(x.len())),
            "vjp" => tensordot(direction(), jacobian(), &Axes::Count(y.len())),
            "hessian" => {
                let curvatures = self.curvatures(arguments[0], x.iter().product());
                Ok(tensor([x, x].concat(), curvatures))
            }
            _ => Ok(jacobian()),
        }
    }

    /// The tensors before the derivatives, once some elements of the input have moved.
    fn moved(&self, moves: &[(usize, f64)]) -> BTreeMap<Id, Tensor> {
        let derivatives = self.program.derivatives.as_ref().unwrap();
        let sources = self.program.sources.iter();
        let mut moved = self.with(
            sources
                .map(|(id, ..)| (*id, self.tensors[id].clone()))
                .collect(),
        );
        let x = &mut moved.tensors.get_mut(&derivatives.x).unwrap().array;
        for &(element, by) in moves {
            x.iter_mut().nth(element).unwrap().z += by;
        }
        let statements = &self.program.statements[..derivatives.after];
        moved.statements(statements).expect("it runs at any input");
        moved.tensors
    }

    /// The slope of each element of `y` by each of the input.
    fn slopes(&self, y: Id) -> Vec<Number> {
        let (x, step) = (self.program.derivatives.as_ref().unwrap().x, STEPS[0]);
        let around = |element| [-step, step].map(|by| self.moved(&[(element, by)]));
        let count = self.tensors[&x].array.len();
        let nearby = self.nearby.get_or_init(|| (0..count).map(around).collect());
        let mut slopes = Vec::new();
        for (at, here) in self.tensors[&y].array.indexed_iter() {
            slopes.extend(nearby.iter().map(|sides| {
                let [before, after] = sides.each_ref().map(|side| side[&y].array[&at]);
                let slope = |from: &Number, to: &Number| {
                    ((to.z.re - from.z.re) / step, (from.error + to.error) / step)
                };
                estimate([slope(&before, here), slope(here, &after)])
            }));
        }
        slopes
    }

    fn curvatures(&self, loss: Id, count: usize) -> Vec<Number> {
        let curvature = |a: usize, b: usize, step: f64| {
            let (mut sum, mut error) = (0.0, 0.0);
            for [p, q] in [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]] {
                let value = self.moved(&[(a, p * step), (b, q * step)])[&loss].array[[]];
                sum += p * q * value.z.re;
                error += value.error;
            }
            (sum / (4.0 * step * step), error / (4.0 * step * step))
        };
        let mut all = vec![UNKNOWN; count * count];
        for (a, b) in (0..count).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let both = estimate([STEPS[1], 2.0 * STEPS[1]].map(|step| curvature(a, b, step)));
            (all[a * count + b], all[b * count + a]) = (both, both);
        }
        all
    }
}

/// A derivative from two estimates, each with a bound on its rounding.
fn estimate([(a, a_error), (b, b_error)]: [(f64, f64); 2]) -> Number {
    let (mean, doubt) = ((a + b) / 2.0, (a - b).abs() + a_error + b_error);
    let mut number = Number::float(mean);
    number.error = doubt + 1e-8 * (1.0 + mean.abs());
    match doubt <= MAX_DOUBT * (1.0 + mean.abs()) {
        true => number,
        false => UNKNOWN,
    }
}

fn tensor(shape: Vec<usize>, numbers: Vec<Number>) -> Tensor {
    let (kind, array) = (Kind::F64, ArrayD::from_shape_vec(shape, numbers).unwrap());
    Tensor { kind, array }
}

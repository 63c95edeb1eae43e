//! Random regions against a naive evaluator.
//!
//! Every value is a small whole number, so that results are exact in any order of summation.

mod region_support;

use eingraph_ir::{DType, Function, Number, Reducer};
use eingraph_kernels::{Access, Level, RegionKernel, Threads, Value};
use fastrand::Rng;
use num_complex::Complex64;
use region_support::memcheck::step;
use region_support::{
    Array, Builder, fences, place, positions, random_extents, random_layout, small,
};

/// Whole numbers up to this, and sums of a few of them, are exact in every type.
const EXACT: f64 = (1 << 22) as f64;

#[test]
fn small_regions_match_the_evaluator() {
    (0..2500)
        .step_by(step())
        .for_each(|seed| check(seed, 300, 14));
}

#[test]
fn regions_of_several_tiles_match_the_evaluator() {
    (10_000..10_600)
        .step_by(step())
        .for_each(|seed| check(seed, 30_000, 10));
}

#[test]
fn regions_of_several_tasks_match_the_evaluator() {
    (20_000..20_080)
        .step_by(step())
        .for_each(|seed| check(seed, 700_000, 6));
}

#[test]
fn regions_of_many_values_match_the_evaluator() {
    (30_000..30_030)
        .step_by(step())
        .for_each(|seed| check(seed, 5000, 400));
}

fn check(seed: u64, points: usize, most_values: usize) {
    let mut case = Case::new(seed, points);
    for _ in 0..case.rng.usize(1..=most_values) {
        case.add_value();
    }
    let last = case.values.len() - 1;
    case.add_store(last);
    if !(seed.is_multiple_of(3) && case.overwrite_first_load()) {
        for _ in 0..case.rng.usize(..=most_values / 5) {
            let value = case.rng.usize(..=last);
            case.add_store(value);
        }
    }

    // With fractions the order of a sum shows in its bits.
    let mut fractions = case.inputs.clone();
    for (array, &len) in fractions.iter_mut().zip(&case.input_lens) {
        (0..len).for_each(|at| array.set(at, array.get(at) * (1.0 + case.rng.f64())));
    }
    let region = &case.builder.region;
    for level in Level::available() {
        let kernel = RegionKernel::new(region, level);
        let run = |inputs: &[Array], threads: &Threads| {
            let mut results = case.blanks.clone();
            let _fences = fences(region, inputs, &results);
            let inputs: Vec<_> = inputs.iter().map(Array::input).collect();
            let mut outputs: Vec<_> = results.iter_mut().map(Array::output).collect();
            let fault = kernel.run(&inputs, &mut outputs, threads);
            (results, fault)
        };
        THREADS.with(|[one, two, three]| {
            let (results, fault) = run(&case.inputs, two);
            assert_eq!(fault, Ok(()), "seed {seed} on {level}: {region:?}");
            for (result, expected) in results.iter().zip(&case.expected) {
                let difference = result.first_difference(expected);
                assert_eq!(difference, None, "seed {seed} on {level}: {region:?}");
            }
            let alone = run(&fractions, one);
            let same = [two, three].map(|threads| run(&fractions, threads) == alone);
            assert_eq!(same, [true; 2], "seed {seed} on {level}: {region:?}");
        });
    }
}

thread_local! {
    static THREADS: [Threads; 3] = [1, 2, 3].map(Threads::new);
}

/// A value at every point. Empty reduced axes are given one point, to hold the row values.
struct Known {
    dtype: DType,
    points: Vec<Complex64>,
    is_row_value: bool,
}

struct Case {
    rng: Rng,
    builder: Builder,
    /// The extents at which values are known.
    extents: Vec<usize>,
    reduced: Vec<bool>,
    has_empty_rows: bool,
    dtype: DType,
    values: Vec<Known>,
    inputs: Vec<Array>,
    input_lens: Vec<usize>,
    /// Whether each access so far may reach an element twice.
    overlaps: Vec<bool>,
    blanks: Vec<Array>,
    expected: Vec<Array>,
}

impl Case {
    fn new(seed: u64, points: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut extents = random_extents(&mut rng, points);
        let share = rng.f64() * 1.4 - 0.3;
        let reduced: Vec<bool> = extents.iter().map(|_| rng.f64() < share).collect();
        let axes: Vec<usize> = (0..extents.len()).filter(|&axis| reduced[axis]).collect();
        let builder = Builder::new(&extents, &axes);
        let has_empty_rows = axes.iter().any(|&axis| extents[axis] == 0);
        for axis in axes {
            extents[axis] = extents[axis].max(1);
        }
        let dtype = DType::ALL[rng.usize(..11) % 7];
        let mut case = Self {
            rng,
            builder,
            extents,
            reduced,
            has_empty_rows,
            dtype,
            values: Vec::new(),
            inputs: Vec::new(),
            input_lens: Vec::new(),
            overlaps: Vec::new(),
            blanks: Vec::new(),
            expected: Vec::new(),
        };
        case.add_load(dtype);
        case
    }

    fn add_value(&mut self) {
        match self.rng.u8(..16) {
            0..=2 => self.add_load(self.dtype),
            3 => self.add_index(),
            4 => self.add_cast(),
            5..=7 => self.add_reduction(),
            8 => {
                let [inner, outer] =
                    [[Function::Sub, Function::Mul], [Function::Add; 2]][self.rng.usize(..2)];
                self.add_map(inner);
                if self.rng.bool() {
                    self.try_map(outer, &[self.values.len() - 1; 2]);
                }
                self.add_reduction();
            }
            9..=11 => {
                let function = [Function::Add, Function::Sub, Function::Mul][self.rng.usize(..3)];
                self.add_map(function);
            }
            _ => {
                let function = Function::ALL[self.rng.usize(..Function::ALL.len())];
                self.add_map(function);
            }
        }
    }

    /// Records the value that was last added to the region, or takes it back if it is not exact.
    fn keep(&mut self, dtype: DType, points: Option<Vec<Complex64>>, is_row_value: bool) {
        match points.filter(|points| points.iter().all(|z| z.l1_norm() <= EXACT)) {
            Some(points) => self.values.push(Known {
                dtype,
                points,
                is_row_value,
            }),
            None => drop(self.builder.region.values.pop()),
        }
    }

    /// One of the later values of this type.
    fn pick(&mut self, dtype: Option<DType>) -> Option<usize> {
        let fits = |&value: &usize| dtype.is_none_or(|dtype| self.values[value].dtype == dtype);
        let choices: Vec<usize> = (0..self.values.len()).rev().filter(fits).collect();
        let back = self.rng.f64().powi(3) * choices.len() as f64;
        choices.get(back as usize).copied()
    }

    fn random_access(&mut self) -> (Access, usize, bool) {
        let share = [1.0, 1.0, 0.5][self.rng.usize(..3)];
        let present: Vec<bool> = self
            .extents
            .iter()
            .map(|_| self.rng.f64() < share)
            .collect();
        let overlaps = self.rng.u8(..8) == 0;
        self.overlaps.push(overlaps);
        let (access, len) = if overlaps {
            let overlapping = self.extents.iter().map(|_| self.rng.isize(-2..=2));
            place(&self.extents, overlapping.collect())
        } else {
            random_layout(&mut self.rng, &self.extents, &present)
        };
        let mut axes = access.strides.iter().zip(&self.reduced);
        let is_row_value = axes.all(|(&stride, &reduced)| stride == 0 || !reduced);
        (access, len, is_row_value)
    }

    fn add_load(&mut self, dtype: DType) {
        let (access, len, is_row_value) = self.random_access();
        let array = Array::from_fn(dtype, len, || small(&mut self.rng, dtype));
        let points = positions(&self.extents, &access).into_iter();
        let points = points.map(|at| array.get(at as usize)).collect();
        self.builder.load(dtype, access);
        self.keep(dtype, Some(points), is_row_value);
        self.inputs.push(array);
        self.input_lens.push(len);
    }

    fn add_index(&mut self) {
        let (mut access, _, is_row_value) = self.random_access();
        access.offset -= 9;
        let dtype = if self.dtype == DType::Bool {
            DType::I64
        } else {
            self.dtype
        };
        let points = positions(&self.extents, &access).into_iter();
        let points = points.map(|at| (at as f64).into()).collect();
        self.builder.push(Value::Index { dtype, access });
        self.keep(dtype, Some(points), is_row_value);
    }

    fn add_scalar(&mut self, dtype: DType) -> usize {
        let value = small(&mut self.rng, dtype).re;
        self.builder.scalar(dtype, Number::Float(value));
        self.keep(
            dtype,
            Some(vec![value.into(); self.values[0].points.len()]),
            true,
        );
        self.values.len() - 1
    }

    fn add_cast(&mut self) {
        let (operand, to) = (self.pick(None).unwrap(), DType::ALL[self.rng.usize(..7)]);
        let from = &self.values[operand];
        if from.dtype.is_complex() && !to.is_complex() && to != DType::Bool {
            return;
        }
        let convert = |&z: &Complex64| {
            if to == DType::Bool {
                truth(z != 0.0.into())
            } else {
                z
            }
        };
        let points = from.points.iter().map(convert).collect();
        self.builder.push(Value::Cast { to, operand });
        self.keep(to, Some(points), from.is_row_value);
    }

    fn add_map(&mut self, function: Function) {
        let first = self.pick(None).unwrap();
        let dtype = self.values[first].dtype;
        let mut operands = vec![first];
        if function.arity() > 1 {
            operands.push(match self.rng.u8(..6) {
                0 => self.add_scalar(dtype),
                _ => self.pick(Some(dtype)).unwrap(),
            });
            self.rng.shuffle(&mut operands);
        }
        if function == Function::Select {
            if self.pick(Some(DType::Bool)).is_none() {
                self.add_load(DType::Bool);
            }
            operands.insert(0, self.pick(Some(DType::Bool)).unwrap());
        }
        self.try_map(function, &operands);
    }

    fn try_map(&mut self, function: Function, operands: &[usize]) {
        let known: Vec<&Known> = operands.iter().map(|&value| &self.values[value]).collect();
        let (first, last) = (known[0], known[known.len() - 1]);
        let Some(result) = function.result(&last.dtype.into()) else {
            return;
        };
        let middle = known[known.len() / 2];
        let at = |p: usize| {
            evaluate(
                function,
                last.dtype,
                [first, middle, last].map(|k| k.points[p]),
            )
        };
        let points = (0..first.points.len()).map(at).collect();
        let is_row_value = known.iter().all(|known| known.is_row_value);
        self.builder.map(function, operands);
        self.keep(result.known().unwrap(), points, is_row_value);
    }

    fn add_reduction(&mut self) {
        let operand = if self.rng.bool() {
            self.values.len() - 1
        } else {
            self.pick(None).unwrap()
        };
        let known = &self.values[operand];
        let takes = |reducer: &&Reducer| reducer.takes().contains(&known.dtype);
        let mut choices: Vec<Reducer> = Reducer::ALL.iter().filter(takes).copied().collect();
        choices.extend([choices[0]; 2]);
        let reducer = choices[self.rng.usize(..choices.len())];
        if reducer.gives_position() && self.reduced.iter().filter(|&&r| r).count() != 1 {
            return;
        }

        let (mut strides, mut count) = (vec![0; self.extents.len()], 1);
        for axis in (0..strides.len()).filter(|&axis| !self.reduced[axis]) {
            strides[axis] = count as isize;
            count *= self.extents[axis];
        }
        let row_of = positions(&self.extents, &Access { offset: 0, strides });
        let mut rows = vec![Vec::new(); count];
        if !self.has_empty_rows {
            for (&row, &z) in row_of.iter().zip(&known.points) {
                rows[row as usize].push(z);
            }
        }
        let totals: Option<Vec<_>> = rows.iter().map(|row| reduce(reducer, row)).collect();
        let points = totals.map(|totals| row_of.iter().map(|&row| totals[row as usize]).collect());
        let dtype = if reducer.gives_position() {
            DType::I64
        } else {
            known.dtype
        };
        self.builder.reduce(reducer, operand);
        self.keep(dtype, points, true);
    }

    /// Turns the one store into an update of the first input, if it fits that.
    fn overwrite_first_load(&mut self) -> bool {
        let (region, known) = (&mut self.builder.region, self.values.last().unwrap());
        let Value::Load { dtype, access, .. } = region.values[0].clone() else {
            unreachable!("a case starts with a load");
        };
        let targets = positions(&self.extents, &access);
        let is_dense = access.strides.iter().all(|&stride| stride != 0);
        if dtype != known.dtype || self.has_empty_rows || !is_dense || self.overlaps[0] {
            return false;
        }
        region.values[0] = Value::Overwritten { dtype };
        (region.stores[0].access, region.stores[0].per_row) = (access, false);
        (self.blanks[0], self.expected[0]) = (self.inputs[0].clone(), self.inputs[0].clone());
        for (at, &z) in targets.into_iter().zip(&known.points) {
            self.expected[0].set(at as usize, z);
        }
        true
    }

    fn add_store(&mut self, value: usize) {
        let known = &self.values[value];
        let per_row = known.is_row_value && self.rng.u8(..4) > 0;
        let present: Vec<bool> = self.reduced.iter().map(|&r| !(r && per_row)).collect();
        let (access, len) = random_layout(&mut self.rng, &self.extents, &present);
        let blank = Array::guarded(known.dtype, len);
        let mut expected = blank.clone();
        if per_row || !self.has_empty_rows {
            for (at, &z) in positions(&self.extents, &access)
                .into_iter()
                .zip(&known.points)
            {
                expected.set(at as usize, z);
            }
        }
        self.builder.store(value, access, per_row);
        self.blanks.push(blank);
        self.expected.push(expected);
    }
}

fn truth(value: bool) -> Complex64 {
    f64::from(value).into()
}

/// The result, if it is sure to be exact. Of two operands, the second is given twice.
fn evaluate(function: Function, dtype: DType, [a, b, c]: [Complex64; 3]) -> Option<Complex64> {
    Some(match function {
        Function::Neg => -a,
        Function::Abs if !dtype.is_complex() => a.re.abs().into(),
        Function::Relu => a.re.max(0.0).into(),
        Function::Floor => a,
        Function::Conj => a.conj(),
        Function::Re => a.re.into(),
        Function::Im => a.im.into(),
        Function::Not => 1.0 - a,
        Function::Add => a + b,
        Function::Sub => a - b,
        Function::Mul => a * b,
        Function::Div if dtype.is_integer() && b.re != 0.0 => (a.re / b.re).trunc().into(),
        Function::Rem if b.re != 0.0 => (a.re % b.re).into(),
        Function::Pow if dtype.is_integer() && b.re >= 0.0 => a.re.powi(b.re as i32).into(),
        Function::Maximum | Function::Or => a.re.max(b.re).into(),
        Function::Minimum | Function::And => a.re.min(b.re).into(),
        Function::Complex => Complex64::new(a.re, b.re),
        Function::Eq => truth(a == b),
        Function::Ne => truth(a != b),
        Function::Lt => truth(a.re < b.re),
        Function::Le => truth(a.re <= b.re),
        Function::Gt => truth(a.re > b.re),
        Function::Ge => truth(a.re >= b.re),
        Function::Select => {
            if a.re != 0.0 {
                b
            } else {
                c
            }
        }
        _ => return None,
    })
}

/// The result, if it is exact in any order.
fn reduce(reducer: Reducer, row: &[Complex64]) -> Option<Complex64> {
    let (reals, sizes) = (row.iter().map(|z| z.re), row.iter().map(|z| z.l1_norm()));
    let first = |extreme: Option<f64>| {
        let position = row.iter().position(|z| Some(z.re) == extreme);
        Some((position.unwrap_or(0) as f64).into())
    };
    match reducer {
        Reducer::Sum => (sizes.sum::<f64>() <= EXACT).then(|| row.iter().sum()),
        Reducer::Prod => {
            let bound: f64 = sizes.map(|size| size.max(1.0)).product();
            (bound <= EXACT).then(|| row.iter().product())
        }
        Reducer::Max => reals.reduce(f64::max).map(Into::into),
        Reducer::Min => reals.reduce(f64::min).map(Into::into),
        Reducer::Any => Some(truth(row.contains(&truth(true)))),
        Reducer::All => Some(truth(!row.contains(&truth(false)))),
        Reducer::ArgMax => first(reals.reduce(f64::max)),
        Reducer::ArgMin => first(reals.reduce(f64::min)),
    }
}

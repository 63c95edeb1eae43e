//! Regions: random ones, each reducer on special values, and the shapes that need special plans.

use eingraph_gpu::Limits;
use eingraph_ir::{DType, Function, Number, Reducer, Values};
use eingraph_kernels::{Access, Region, RegionAxis, Spec, Store, Value};
use fastrand::Rng;

use crate::support::{Array, check, dense, gpu, held, layout, numbers, on_gpu, pick, tight};

/// A region under construction, with its operands.
struct Draft {
    rng: Rng,
    region: Region,
    inputs: Vec<Array>,
    outputs: Vec<Array>,
}

impl Draft {
    fn new(seed: u64, axes: &[(usize, bool)]) -> Self {
        let axes = axes
            .iter()
            .map(|&(extent, reduced)| RegionAxis { extent, reduced });
        Self {
            rng: Rng::with_seed(seed),
            region: Region {
                axes: axes.collect(),
                ..Region::default()
            },
            inputs: Vec::new(),
            outputs: Vec::new(),
        }
    }

    fn shape(&self, per_row: bool) -> Vec<usize> {
        let extent = |axis: &RegionAxis| {
            if per_row && axis.reduced {
                1
            } else {
                axis.extent
            }
        };
        self.region.axes.iter().map(extent).collect()
    }

    fn push(&mut self, value: Value) -> usize {
        self.region.values.push(value);
        self.region.values.len() - 1
    }

    fn load_from(&mut self, array: Array, access: Access) -> usize {
        let (input, dtype) = (self.inputs.len(), array.dtype);
        self.inputs.push(array);
        self.push(Value::Load {
            input,
            dtype,
            access,
        })
    }

    fn load(&mut self, dtype: DType, per_row: bool) -> usize {
        let shape = self.shape(per_row);
        let (access, len) = layout(&mut self.rng, &shape, true);
        let array = Array::small(&mut self.rng, dtype, len);
        self.load_from(array, access)
    }

    fn map(&mut self, function: Function, operands: &[usize]) -> usize {
        let operands = operands.to_vec();
        self.push(Value::Map { function, operands })
    }

    fn reduce(&mut self, reducer: Reducer, operand: usize) -> usize {
        self.push(Value::Reduce { reducer, operand })
    }

    fn store(&mut self, value: usize, dtype: DType, per_row: bool) {
        let shape = self.shape(per_row);
        let (access, len) = layout(&mut self.rng, &shape, false);
        self.outputs.push(Array::small(&mut self.rng, dtype, len));
        self.region.stores.push(Store {
            value,
            access,
            per_row,
        });
    }

    #[track_caller]
    fn check(&self, limits: Limits, tolerance: f64) -> bool {
        let spec = &Spec::Region(self.region.clone());
        check(spec, limits, &self.inputs, &self.outputs, tolerance)
    }

    /// The only element of a dense result.
    fn total(mut self, value: usize, dtype: DType) -> f64 {
        self.region.stores.push(Store {
            value,
            access: dense(&self.shape(true)),
            per_row: true,
        });
        let (spec, outputs) = (&Spec::Region(self.region.clone()), [Array::zeros(dtype, 1)]);
        on_gpu(spec, gpu().limits(), &self.inputs, &outputs).unwrap()[0].get(0)[0]
    }
}

/// Integers wrap, so any program of them has one right answer.
#[test]
fn random_regions_agree_with_the_cpu() {
    use Function::{Add, Div, Maximum, Mul, Sub};
    let mut faults = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let mut room = 40_000;
        let axes = (0..rng.usize(..=4)).map(|_| {
            let extent = pick(rng, &[0, 1, 2, 2, 3, 3, 5, 7, 17, 17, 33, 70, 257, 700]).min(room);
            room /= extent.max(1);
            (extent, rng.bool())
        });
        let axes: Vec<_> = axes.collect();
        let (mut draft, dtype) = (Draft::new(seed, &axes), DType::I32);
        let in_place = rng.u8(..4) == 0;
        // Each value, and whether it is known to be a row value.
        let mut pool = vec![(draft.load(dtype, false), false)];
        pool.extend(in_place.then(|| (draft.push(Value::Overwritten { dtype }), false)));
        for _ in 0..rng.usize(2..10) {
            let ((a, is_row), (b, is_too)) = (pool[pool.len() - 1], pick(rng, &pool));
            let per_row = rng.bool();
            let (value, is_row) = match rng.u8(..12) {
                0..3 => (draft.load(dtype, per_row), per_row),
                3 => {
                    let access = layout(rng, &draft.shape(per_row), true).0;
                    (draft.push(Value::Index { dtype, access }), per_row)
                }
                4 => {
                    let scalar = Values::from_numbers(dtype, &[Number::Int(rng.i64(-5..5))]);
                    (draft.push(Value::Scalar(scalar)), true)
                }
                5 => (draft.map(Div, &[a, b]), is_row && is_too),
                _ => {
                    let reducers = [Reducer::Sum, Reducer::Sum, Reducer::Max, Reducer::Prod];
                    let total = draft.reduce(pick(rng, &reducers), a);
                    pool.push((total, true));
                    (total, true)
                }
            };
            let function = pick(rng, &[Add, Add, Sub, Mul, Maximum]);
            pool.push((draft.map(function, &[value, b]), is_row && is_too));
        }
        for store in 0..if in_place { 1 } else { rng.usize(1..=3) } {
            let (value, is_row) = [pool[pool.len() - 1], pick(rng, &pool)][store.min(1)];
            draft.store(value, dtype, is_row && rng.u8(..4) != 0);
        }
        let limits = [gpu().limits(), tight(8)][rng.usize(..2)];
        faults += usize::from(!draft.check(limits, 0.0));
    }
    assert!((1..50).contains(&faults), "{faults} regions had faults");
}

#[test]
fn reducers_agree_with_the_cpu_on_special_values() {
    let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 2.0, -2.0, 0.0];
    for dtype in held(&DType::ALL) {
        let reducers = Reducer::ALL.iter().filter(|r| r.takes().contains(&dtype));
        let reducers = reducers.filter(|r| !r.gives_position() || gpu().holds(DType::I64));
        let plans = [0, 1, 5, 300, 2000].map(|len| (len, tight(if len > 300 { 4 } else { 999 })));
        for (len, limits) in plans {
            let mut draft = Draft::new(0, &[(40, false), (len, true)]);
            let (rng, odds) = (&mut draft.rng, len.max(1));
            let array = Array::from_fn(dtype, 40 * len, || match rng.usize(..odds) {
                0 if !dtype.is_complex() => pick(rng, &special),
                _ if dtype == DType::Bool => 1.0,
                _ => pick(rng, &[1.0, -1.0]) * f64::from(!dtype.is_complex() || len < 9),
            });
            let x = draft.load_from(array, dense(&[40, len]));
            for &reducer in reducers.clone() {
                let total = draft.reduce(reducer, x);
                let to = [dtype, DType::I64][usize::from(reducer.gives_position())];
                draft.store(total, to, true);
            }
            let bindings = gpu().limits().bindings;
            assert!(draft.check(Limits { bindings, ..limits }, 0.0));
        }
    }
}

#[test]
fn softmax_runs_in_place_along_either_axis() {
    // The last has so many pieces that they take two rounds.
    let shapes = [(70, 9), (70, 130), (3, 5000), (1, 200_000), (2, 270_000)];
    for (rows, len) in shapes {
        let limits = if rows == 2 { tight(1) } else { gpu().limits() };
        for axes in [[(rows, false), (len, true)], [(len, true), (rows, false)]] {
            let (mut draft, dtype) = (Draft::new(1, &axes), DType::F32);
            let x = draft.push(Value::Overwritten { dtype });
            let peak = draft.reduce(Reducer::Max, x);
            let shifted = draft.map(Function::Sub, &[x, peak]);
            let power = draft.map(Function::Exp, &[shifted]);
            let total = draft.reduce(Reducer::Sum, power);
            let share = draft.map(Function::Div, &[power, total]);
            let value = draft.map(Function::Log, &[share]);
            draft.store(value, dtype, false);
            draft.region.stores[0].access = dense(&draft.shape(false));
            draft.check(limits, 2e-6);
        }
    }
}

#[test]
fn thirty_axes_do_not_merge() {
    let axes = (0..30).map(|axis| (1 + usize::from(axis % 5 < 3), axis % 3 == 0));
    let mut draft = Draft::new(2, &axes.collect::<Vec<_>>());
    let [a, b] = [0, 1].map(|_| draft.load(DType::C32, false));
    let product = draft.map(Function::Mul, &[a, b]);
    let total = draft.reduce(Reducer::Sum, product);
    draft.store(total, DType::C32, true);
    draft.check(gpu().limits(), 0.0);
}

#[test]
fn operands_may_outnumber_the_bindings() {
    let (mut draft, dtypes) = (Draft::new(3, &[(9, false), (4, false)]), held(&DType::ALL));
    for n in 0..gpu().limits().bindings.min(64) + 3 {
        let dtype = dtypes[n % dtypes.len()];
        let value = draft.load(dtype, false);
        draft.store(value, dtype, false);
    }
    draft.check(gpu().limits(), 0.0);
}

#[test]
fn positions_may_pass_32_bits() {
    let mut draft = Draft::new(4, &[(50, false), (3, false)]);
    for dtype in numbers() {
        let (offset, strides) = (-(1 << 40) + 12_345, vec![(1 << 36) + 77, -3]);
        let access = Access { offset, strides };
        let value = draft.push(Value::Index { dtype, access });
        draft.store(value, dtype, false);
    }
    draft.check(gpu().limits(), 0.0);
}

#[test]
fn a_sum_of_a_hundred_million_keeps_its_precision() {
    let mut draft = Draft::new(5, &[(10_000, true), (10_000, true)]);
    let x = draft.load_from(Array::of(DType::F32, [0.1; 10_000]), dense(&[1, 10_000]));
    let total = draft.reduce(Reducer::Sum, x);
    let total = draft.total(total, DType::F32);
    assert!((total / 1e7 - 1.0).abs() < 2e-6, "{total}");
}

#[test]
fn a_sum_may_have_more_terms_than_32_bits_count() {
    let len = (1 << 32) + 12_345;
    let mut draft = Draft::new(6, &[(len, true)]);
    let one = draft.push(Value::Scalar(Values::from_numbers(
        DType::I32,
        &[Number::Int(1)],
    )));
    let total = draft.reduce(Reducer::Sum, one);
    assert_eq!(draft.total(total, DType::I32), 12_345.0);
}

#[test]
fn loops_inside_functions_count_toward_the_bound() {
    // A lane's usual 64 terms would take 64 × 40 × 31 iterations.
    let len = 256 * 64;
    let mut draft = Draft::new(7, &[(len, true)]);
    let [mut power, exponent] = [3.0, 2e9 + 1.0].map(|first| {
        let odd = Array::of(DType::I32, (0..len).map(|n| first + 2.0 * n as f64));
        draft.load_from(odd, dense(&[len]))
    });
    for _ in 0..40 {
        power = draft.map(Function::Pow, &[power, exponent]);
    }
    let total = draft.reduce(Reducer::Sum, power);
    draft.store(total, DType::I32, true);
    draft.check(gpu().limits(), 0.0);
}

#[test]
fn workgroups_may_outnumber_one_side_of_a_dispatch() {
    let (len, dtype) = (65_536 * 256 + 3, DType::I32);
    let mut draft = Draft::new(8, &[(len, false)]);
    let access = dense(&[len]);
    let value = draft.push(Value::Index {
        dtype,
        access: access.clone(),
    });
    draft.region.stores.push(Store {
        value,
        access,
        per_row: false,
    });
    let outputs = [Array::zeros(dtype, len)];
    let result = on_gpu(
        &Spec::Region(draft.region.clone()),
        gpu().limits(),
        &[],
        &outputs,
    )
    .unwrap();
    let words = result[0].bytes().as_chunks().0.iter();
    assert!(
        (0..)
            .zip(words)
            .all(|(n, word)| n == u32::from_le_bytes(*word))
    );
}

#[test]
fn pieces_take_rounds_when_their_totals_do_not_fit() {
    for binding_bytes in [4000, 16_000] {
        let mut draft = Draft::new(9, &[(100, false), (37, true), (41, true)]);
        let (dtype, strides) = (DType::I32, vec![1, -1000, 77]);
        let access = Access { offset: 0, strides };
        let x = draft.push(Value::Index { dtype, access });
        let least = draft.reduce(Reducer::Min, x);
        let product = draft.map(Function::Mul, &[x, least]);
        let total = draft.reduce(Reducer::Sum, product);
        draft.store(total, dtype, true);
        draft.check(
            Limits {
                binding_bytes,
                ..tight(9)
            },
            0.0,
        );
    }
}

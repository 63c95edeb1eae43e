//! What random regions of small whole numbers cannot show: faults, NaN, overflow, rounding, large
//! results and the checks that keep `run` sound.

#![allow(unsafe_code)]

mod region_support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use eingraph_ir::{DType, Function, Number, Reducer, Running};
use eingraph_kernels::{
    Access, Fault, Input, Level, Output, RegionKernel, Scan, Stored, Threads, Value,
};
use region_support::{Builder, apply, strides};

/// Reduces `axis` of a matrix that has these strides.
fn reduce<T: Stored, R: Stored + Default>(
    level: Level,
    reducer: Reducer,
    elements: &[T],
    (extents, layout): ([usize; 2], [isize; 2]),
    axis: usize,
) -> Vec<R> {
    let mut builder = Builder::new(&extents, &[axis]);
    let matrix = builder.load(T::DTYPE, strides(&layout));
    let total = builder.reduce(reducer, matrix);
    builder.store(total, strides(&[axis as isize, 1 - axis as isize]), true);
    builder
        .run(level, &[Input::from_slice(elements)], extents[1 - axis])
        .unwrap()
}

#[test]
fn integers_wrap() {
    for level in Level::available() {
        let (min, minus_one) = (&[i32::MIN; 17][..], &[-1; 17][..]);
        let first =
            |function, operands: &[&[i32]]| apply::<_, i32>(level, function, operands).unwrap()[0];
        assert_eq!(first(Function::Div, &[min, minus_one]), i32::MIN);
        assert_eq!(first(Function::Rem, &[min, minus_one]), 0);
        assert_eq!(first(Function::Mul, &[min, minus_one]), i32::MIN);
        assert_eq!(first(Function::Add, &[min, minus_one]), i32::MAX);
        assert_eq!(first(Function::Abs, &[min]), i32::MIN);
        assert_eq!(first(Function::Neg, &[min]), i32::MIN);
        assert_eq!(
            first(Function::Pow, &[&[3], &[1001]]),
            3_i32.wrapping_pow(1001)
        );
        let row = ([1, 100], [0, 1]);
        assert_eq!(
            reduce::<_, i64>(level, Reducer::Sum, &[i64::MAX; 100], row, 1),
            [-100]
        );
        assert_eq!(
            reduce::<_, i64>(level, Reducer::Prod, &[2_i64; 100], row, 1),
            [0]
        );
    }
}

#[test]
fn casts_saturate_and_round_as_in_rust() {
    fn cast<T: Stored, R: Stored + Default>(level: Level, elements: &[T]) -> Vec<R> {
        let mut builder = Builder::new(&[elements.len()], &[]);
        let operand = builder.load(T::DTYPE, strides(&[1]));
        let result = builder.push(Value::Cast {
            to: R::DTYPE,
            operand,
        });
        builder.store(result, strides(&[1]), false);
        builder
            .run(level, &[Input::from_slice(elements)], elements.len())
            .unwrap()
    }
    let floats: [f64; 21] =
        std::array::from_fn(|n| [f64::NAN, 1e30, -1e30, -2.9, 0.4, -0.0, 3e9][n % 7]);
    let longs: [i64; 21] =
        std::array::from_fn(|n| [i64::MIN, (1 << 60) + (1 << 36) + 1, 1 << 32][n % 3]);
    for level in Level::available() {
        assert_eq!(cast::<_, i32>(level, &floats), floats.map(|x| x as i32));
        assert_eq!(cast::<_, i64>(level, &floats), floats.map(|x| x as i64));
        assert_eq!(cast::<_, bool>(level, &floats), floats.map(|x| x != 0.0));
        assert_eq!(cast::<_, f32>(level, &longs), longs.map(|x| x as f32));
        assert_eq!(cast::<_, i32>(level, &longs), longs.map(|x| x as i32));
        assert_eq!(cast::<_, bool>(level, &longs), [true; 21]);
    }
}

#[test]
fn the_first_faulting_value_is_reported_on_any_thread_count() {
    let len = 500_001;
    let mut builder = Builder::new(&[len], &[]);
    let x = builder.load(DType::I32, strides(&[1]));
    let quotient = builder.map(Function::Div, &[x, x]);
    let power = builder.map(Function::Pow, &[quotient, x]);
    builder.store(power, strides(&[1]), false);
    let kernel = RegionKernel::new(&builder.region, Level::best());
    for threads in [1, 2, 3].map(Threads::new) {
        let (mut input, mut output) = (vec![1; len], vec![0; len]);
        let mut run = |input: &[i32]| {
            kernel.run(
                &[Input::from_slice(input)],
                &mut [Output::from_slice(&mut output)],
                &threads,
            )
        };
        assert_eq!(run(&input), Ok(()));
        input[0] = -1;
        assert_eq!(run(&input), Err(Fault { value: power }));
        input[len - 1] = 0;
        assert_eq!(run(&input), Err(Fault { value: quotient }));
    }
}

#[test]
fn empty_rows_give_identities_and_never_fault() {
    let mut builder = Builder::new(&[2, 0], &[1]);
    let zero = builder.scalar(DType::I32, Number::Int(0));
    let quotient = builder.map(Function::Div, &[zero, zero]);
    let greatest = builder.reduce(Reducer::Max, quotient);
    builder.store(greatest, strides(&[1, 0]), true);
    assert_eq!(builder.run(Level::best(), &[], 2), Ok(vec![i32::MIN; 2]));
    let least = reduce::<f32, f32>(Level::best(), Reducer::Min, &[], ([0, 1], [1, 1]), 0);
    assert_eq!(least, [f32::INFINITY]);
}

#[test]
fn extremes_find_the_first_nan() {
    for (level, len) in Level::available()
        .into_iter()
        .flat_map(|l| [5, 87, 20_001].map(|n| (l, n)))
    {
        // Line `n` has NaN from its own position on, at every seventh element.
        let firsts: Vec<i64> = (0..40).map(|line| line * (len as i64 - 1) / 39).collect();
        for (layout, axis) in [
            (([40, len], [len as isize, 1]), 1),
            (([len, 40], [40, 1]), 0),
        ] {
            let mut elements = vec![1.0_f32; 40 * len];
            for (line, &first) in firsts.iter().enumerate() {
                for position in (first as usize..len).step_by(7) {
                    let (along, across) = (layout.1[axis] as usize, layout.1[1 - axis] as usize);
                    elements[line * across + position * along] = f32::NAN;
                }
            }
            let doubles: Vec<f64> = elements.iter().map(|&x| x.into()).collect();
            for reducer in [Reducer::Max, Reducer::Min] {
                let singles: Vec<f32> = reduce(level, reducer, &elements, layout, axis);
                let doubles: Vec<f64> = reduce(level, reducer, &doubles, layout, axis);
                assert!(singles.iter().all(|x| x.is_nan()) && doubles.iter().all(|x| x.is_nan()));
            }
            for reducer in [Reducer::ArgMax, Reducer::ArgMin] {
                assert_eq!(
                    reduce::<_, i64>(level, reducer, &elements, layout, axis),
                    firsts
                );
            }
        }
    }
}

#[test]
fn a_hundred_million_floats_sum_accurately_along_any_axis() {
    // Zero and overlapping strides stand in for arrays of 400 MB and more.
    let (tenths, exact) = (vec![0.1_f32; 30_000], f64::from(0.1_f32) * 1e8);
    let cases = [
        (&[10_000, 10_000][..], &[1, 1][..], 2),
        (&[100_000_000, 2], &[0, 1], 1),
        (&[10_000, 10_000, 16], &[1, 1, 1], 2),
    ];
    for (level, (extents, layout, reduced)) in Level::available()
        .into_iter()
        .flat_map(|l| cases.map(|c| (l, c)))
    {
        let mut builder = Builder::new(extents, &[0, 1][..reduced]);
        let mut access = strides(layout);
        let x = builder.load(DType::F32, access.clone());
        let sum = builder.reduce(Reducer::Sum, x);
        access.strides[..reduced].fill(0);
        builder.store(sum, access, true);
        let rows = extents[reduced..].iter().product();
        for sum in builder
            .run::<f32>(level, &[Input::from_slice(&tenths)], rows)
            .unwrap()
        {
            assert!(
                (f64::from(sum) / exact - 1.0).abs() < 1e-5,
                "{sum} on {level}"
            );
        }
    }
}

/// Softmax along the rows of a matrix in C order.
fn softmax(rows: usize, len: usize) -> Builder {
    let (mut builder, layout) = (
        Builder::new(&[rows, len], &[1]),
        strides(&[len as isize, 1]),
    );
    let x = builder.load(DType::F32, layout.clone());
    let greatest = builder.reduce(Reducer::Max, x);
    let shifted = builder.map(Function::Sub, &[x, greatest]);
    let weights = builder.map(Function::Exp, &[shifted]);
    let total = builder.reduce(Reducer::Sum, weights);
    let shares = builder.map(Function::Div, &[weights, total]);
    builder.store(shares, layout, false);
    builder
}

#[test]
fn softmax_holds_for_large_and_masked_scores() {
    for (rows, len) in [(1000, 3), (9, 2048), (3, 50_001), (1, 1_200_000)] {
        let score = |n: usize| [1e4, f32::NEG_INFINITY, -1e4][n % len % 3];
        let scores: Vec<f32> = (0..rows * len).map(score).collect();
        let share = |&x: &f32| {
            if x > 0.0 {
                1.0 / len.div_ceil(3) as f32
            } else {
                0.0
            }
        };
        let expected: Vec<f32> = scores.iter().map(share).collect();
        for level in Level::available() {
            let shares = softmax(rows, len).run(level, &[Input::from_slice(&scores)], scores.len());
            assert!(
                shares.as_ref() == Ok(&expected),
                "{rows} by {len} on {level}"
            );
        }
    }
}

#[test]
fn results_that_bypass_the_cache_are_whole_at_any_alignment() {
    fn check<T: Stored + Default + PartialEq>(element: fn(usize) -> T) {
        let (len, gap) = (4099, 2);
        let rows = (17 << 20) / (len * size_of::<T>());
        let row: Vec<T> = (0..len).map(element).collect();
        let mut builder = Builder::new(&[rows, len], &[]);
        let x = builder.load(T::DTYPE, strides(&[0, 1]));
        builder.store(x, strides(&[(len + gap) as isize, 1]), false);
        for level in Level::available() {
            let result: Vec<T> = builder
                .run(level, &[Input::from_slice(&row)], rows * (len + gap))
                .unwrap();
            let is_right = |line: &[T]| line[..len] == row && line[len..] == [T::default(); 2];
            assert!(
                result.chunks(len + gap).all(is_right),
                "{} on {level}",
                T::DTYPE
            );
        }
    }
    check(|n| n % 7 != 3);
    check(|n| n as f32 + 1.0);
    check(|n| [n as f64, 1.0]);
}

#[test]
fn any_countable_extents_can_be_planned() {
    let rng = &mut fastrand::Rng::with_seed(0);
    for _ in 0..2000 {
        let mut room = isize::MAX as usize;
        let mut extents = vec![0; rng.usize(1..5)];
        for extent in &mut extents {
            *extent = (room >> (rng.u32(..64) * rng.u32(..3) / 2)).max(1);
            room /= *extent;
        }
        rng.shuffle(&mut extents);
        let reduced: Vec<usize> = (0..extents.len()).filter(|_| rng.bool()).collect();
        let mut builder = Builder::new(&extents, &reduced);
        let mut dense = strides(&vec![1; extents.len()]);
        for axis in (1..extents.len()).rev() {
            dense.strides[axis - 1] = dense.strides[axis] * extents[axis] as isize;
        }
        let choices = [0, 1, -1, isize::MIN, isize::MAX];
        let wild: Vec<isize> = extents.iter().map(|_| choices[rng.usize(..5)]).collect();
        let x = builder.load(DType::F64, dense.clone());
        let y = builder.load(DType::F64, strides(&wild));
        let mut value = builder.map(Function::Mul, &[x, y]);
        if rng.bool() {
            let total = builder.reduce(Reducer::Sum, value);
            value = builder.map(Function::Sub, &[x, total]);
        }
        builder.store(value, dense.clone(), false);
        RegionKernel::new(&builder.region, Level::best());
        let (axis, from) = (rng.usize(..extents.len()), strides(&wild));
        Scan::new(
            Running::Sum,
            DType::F64,
            &extents,
            axis,
            &from,
            &dense,
            Level::best(),
        );
    }
}

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_warm_run_allocates_nothing() {
    for (rows, len) in [(1, 8), (100, 2048), (1, 600_000)] {
        let kernel = RegionKernel::new(&softmax(rows, len).region, Level::best());
        let (input, mut output) = (vec![1.0_f32; rows * len], vec![0.0_f32; rows * len]);
        let threads = Threads::new(1);
        let counts = [(); 2].map(|()| {
            let outputs = &mut [Output::from_slice(&mut output)];
            kernel
                .run(&[Input::from_slice(&input)], outputs, &threads)
                .unwrap();
            ALLOCATIONS.get()
        });
        assert_eq!(counts[0], counts[1]);
    }
}

/// Copies a 2 by 2 matrix of `f32` out of `input`.
fn copy(input: Input<'_>, to: Access, per_row: bool) {
    let mut builder = Builder::new(&[2, 2], &[1]);
    let x = builder.load(DType::F32, strides(&[2, 1]));
    builder.store(x, to, per_row);
    builder.run::<f32>(Level::best(), &[input], 4).unwrap();
}

#[test]
#[should_panic(expected = "overlaps itself")]
fn a_store_that_overlaps_itself_is_refused() {
    copy(Input::from_slice(&[0.0_f32; 4]), strides(&[1, 1]), false);
}

#[test]
#[should_panic(expected = "is not per row")]
fn a_row_store_of_a_point_value_is_refused() {
    copy(Input::from_slice(&[0.0_f32; 4]), strides(&[1, 0]), true);
}

#[test]
#[should_panic(expected = "lacks f32")]
fn a_short_input_is_refused() {
    copy(Input::from_slice(&[0.0_f32; 3]), strides(&[2, 1]), false);
}

#[test]
#[should_panic(expected = "lacks f32")]
fn a_store_past_its_output_is_refused() {
    copy(Input::from_slice(&[0.0_f32; 4]), strides(&[3, 1]), false);
}

#[test]
#[should_panic(expected = "is ill typed")]
fn operands_of_two_types_are_refused() {
    let mut builder = Builder::new(&[], &[]);
    let operands = [DType::F32, DType::F64].map(|dtype| builder.load(dtype, strides(&[])));
    builder.map(Function::Add, &operands);
    RegionKernel::new(&builder.region, Level::best());
}

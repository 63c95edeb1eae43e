//! The order of a batch's commands, its faults, and what it refuses.

#![allow(unsafe_code)]

use eingraph_gpu::{Batch, Buffer, Error, Fault, Kernel, Operand};
use eingraph_ir::{DType, Function};
use eingraph_kernels::{Region, RegionAxis, Spec, Store, Value};

use crate::support::{Array, dense, gpu};

const I32: DType = DType::I32;

fn at(buffer: &Buffer, shift: isize) -> Operand<'_> {
    Operand { buffer, shift }
}

fn write(batch: &mut Batch, values: &[i32], to: Operand<'_>) {
    let array = Array::of(I32, values.iter().map(|&value| value.into()));
    batch.upload(I32, array.bytes(), to).unwrap();
}

fn read<const N: usize>(batch: &mut Batch, buffer: &Buffer) -> [i32; N] {
    let mut values = [0; N];
    // SAFETY: the array has that length, and outlives `finish`.
    unsafe { batch.download(I32, N, at(buffer, 0), values.as_mut_ptr().cast()) }.unwrap();
    assert_eq!(batch.finish(), Ok(None));
    values
}

/// Applies `function` to `extent` elements of two inputs.
fn binary(function: Function, extent: usize) -> Kernel {
    let access = || dense(&[extent]);
    let load = |input| Value::Load {
        input,
        dtype: I32,
        access: access(),
    };
    let (operands, reduced) = (vec![0, 1], false);
    gpu().kernel(&Spec::Region(Region {
        axes: vec![RegionAxis { extent, reduced }],
        values: vec![load(0), load(1), Value::Map { function, operands }],
        stores: vec![Store {
            value: 2,
            access: access(),
            per_row: false,
        }],
    }))
}

#[test]
fn commands_take_effect_in_order_on_any_thread() {
    let add = binary(Function::Add, 1);
    let square = |n: i32| {
        let [counter, results] = [4, 4 * 500].map(|bytes| gpu().buffer(bytes).unwrap());
        let mut batch = gpu().batch();
        for step in 0..500 {
            write(&mut batch, &[n * step], at(&counter, 0));
            let (inputs, outputs) = ([at(&counter, 0); 2], [at(&results, step as isize)]);
            batch.run(&add, &inputs, &outputs, 0).unwrap();
        }
        drop(counter);
        (batch.copy(I32, 499, at(&results, 0), at(&results, 1))).unwrap();
        assert_eq!(batch.pending(), 1001);
        let expected = std::array::from_fn(|step| 2 * n * (step as i32 - 1).max(0));
        assert_eq!(read::<500>(&mut batch, &results), expected);
        assert_eq!(batch.pending(), 0);
    };
    std::thread::scope(|scope| {
        for n in 1..=4 {
            scope.spawn(move || square(n));
        }
    });
}

#[test]
fn the_first_fault_comes_back_and_the_batch_goes_on() {
    let (divide, mut batch) = (binary(Function::Div, 1), gpu().batch());
    let [input, output] = [8, 4].map(|bytes| gpu().buffer(bytes).unwrap());
    write(&mut batch, &[6, 0], at(&input, 0));
    let run = |batch: &mut Batch, divisor, tag| {
        let inputs = [at(&input, 0), at(&input, divisor)];
        batch.run(&divide, &inputs, &[at(&output, 0)], tag).unwrap();
    };
    for (divisor, tag) in [(0, 5), (1, 9), (1, 2)] {
        run(&mut batch, divisor, tag);
    }
    let fault = Fault::Arithmetic(eingraph_kernels::Fault { value: 2 });
    assert_eq!(batch.finish(), Ok(Some((9, fault))));
    run(&mut batch, 0, 1);
    assert_eq!(read(&mut batch, &output), [1]);
}

#[test]
fn work_that_is_refused_or_dropped_changes_nothing() {
    let (add, mut batch) = (binary(Function::Add, 2), gpu().batch());
    let [input, output] = [8, 8].map(|bytes| gpu().buffer(bytes).unwrap());
    write(&mut batch, &[1, 2], at(&output, 0));
    assert_eq!(batch.finish(), Ok(None));
    write(&mut gpu().batch(), &[3, 4], at(&output, 0));

    for (shift, positions) in [(1, "1..3"), (-1, "-1..1")] {
        let error = batch.run(&add, &[at(&input, shift); 2], &[at(&output, 0)], 0);
        let message = format!("a GPU buffer of 2 i32 lacks positions {positions}");
        assert_eq!(error, Err(Error::Other(message)));
    }
    let error = batch.run(&add, &[at(&input, 0)], &[at(&output, 0)], 0);
    assert!(matches!(error, Err(Error::Other(_))), "{error:?}");

    // It is wgpu that refuses an output which is an input too.
    write(&mut batch, &[5, 6], at(&output, 0));
    (batch.run(&add, &[at(&output, 0); 2], &[at(&output, 0)], 0)).unwrap();
    assert!(matches!(batch.finish(), Err(Error::Other(_))));
    assert_eq!(read(&mut batch, &output), [1, 2]);
}

#[test]
fn sizes_past_the_binding_limit_are_refused() {
    let limit = gpu().adapter().binding_limit;
    for bytes in [limit + 1, usize::MAX] {
        assert_eq!(
            gpu().buffer(bytes).err(),
            Some(Error::OutOfMemory { bytes })
        );
    }
    let buffer = gpu().buffer(0).unwrap();
    let (kernel, operands) = (binary(Function::Add, limit), [at(&buffer, 0); 2]);
    let error = gpu().batch().run(&kernel, &operands, &operands[..1], 0);
    assert_eq!(error, Err(Error::OutOfMemory { bytes: 4 * limit }));
}

/// Each step is a segment of copies and a compute pass, which make 9,000 command buffers in all.
#[test]
fn a_batch_of_more_command_buffers_than_metal_allows_runs_in_order() {
    let (add, mut batch) = (binary(Function::Add, 1), gpu().batch());
    let [term, even, odd] = [4; 3].map(|bytes| gpu().buffer(bytes).unwrap());
    write(&mut batch, &[0], at(&even, 0));
    for step in 0..3000 {
        let (from, to) = if step % 2 == 0 {
            (&even, &odd)
        } else {
            (&odd, &even)
        };
        write(&mut batch, &[step], at(&term, 0));
        batch
            .run(&add, &[at(from, 0), at(&term, 0)], &[at(to, 0)], 0)
            .unwrap();
    }
    assert_eq!(read(&mut batch, &even), [2999 * 1500]);
}

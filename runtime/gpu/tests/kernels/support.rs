//! Arrays of any type, random layouts, and a way to run one spec on both devices.

#![allow(unsafe_code)]

use eingraph_gpu::{Fault, Gpu, Kernel, Limits, Operand, element_bytes};
use eingraph_ir::DType;
use eingraph_kernels::{
    Access, Code, Contraction, Indexed, Input, Level, Output, Reach, RegionKernel, Spec, Threads,
    plan_routine,
};
use fastrand::Rng;

pub fn gpu() -> &'static Gpu {
    Gpu::open(0).expect("these tests need an adapter, such as Mesa's software Vulkan driver")
}

/// The types that the adapter holds, among `dtypes`.
pub fn held(dtypes: &[DType]) -> Vec<DType> {
    let dtypes = dtypes.iter().copied();
    dtypes.filter(|&dtype| gpu().holds(dtype)).collect()
}

pub fn numbers() -> Vec<DType> {
    held(eingraph_ir::Function::Add.takes())
}

/// Limits under which small shapes take the plans of huge ones.
pub fn tight(iterations: usize) -> Limits {
    Limits {
        bindings: 6,
        workgroup_bytes: 16 << 10,
        iterations,
        ..gpu().limits()
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Elements in the host's layout.
#[derive(Clone, Debug)]
pub struct Array {
    pub dtype: DType,
    pub len: usize,
    words: Vec<u64>,
}

impl Array {
    pub fn zeros(dtype: DType, len: usize) -> Self {
        let words = vec![0; (len * dtype.size()).div_ceil(8)];
        Self { dtype, len, words }
    }

    /// A complex element takes two of `parts`. Integers saturate.
    pub fn of(dtype: DType, parts: impl IntoIterator<Item = f64>) -> Self {
        let mut bytes = Vec::new();
        for x in parts {
            match dtype.real() {
                DType::F32 => bytes.extend((x as f32).to_le_bytes()),
                DType::F64 => bytes.extend(x.to_le_bytes()),
                DType::I32 => bytes.extend((x as i32).to_le_bytes()),
                DType::I64 => bytes.extend((x as i64).to_le_bytes()),
                _ => bytes.push((x > 0.0).into()),
            }
        }
        let mut array = Self::zeros(dtype, bytes.len() / dtype.size());
        array.bytes_mut().copy_from_slice(&bytes);
        array
    }

    pub fn of_indices(indices: impl IntoIterator<Item = i64>) -> Self {
        let words: Vec<_> = indices.into_iter().map(|index| index as u64).collect();
        let (dtype, len) = (DType::I64, words.len());
        Self { dtype, len, words }
    }

    pub fn from_fn(dtype: DType, len: usize, part: impl FnMut() -> f64) -> Self {
        let parts = len * (1 + usize::from(dtype.is_complex()));
        Self::of(dtype, std::iter::repeat_with(part).take(parts))
    }

    /// Whole numbers so small that sums of their products are exact in any order.
    pub fn small(rng: &mut Rng, dtype: DType, len: usize) -> Self {
        Self::from_fn(dtype, len, || rng.i32(-3..=3).into())
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the words hold that many bytes.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.size()) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and any bytes make words.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.size()) }
    }

    fn size(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// The real and imaginary parts of an element.
    pub fn get(&self, n: usize) -> [f64; 2] {
        let word = |n: usize| (self.words[n / 2] >> (n % 2 * 32)) as u32;
        match self.dtype {
            DType::F32 => [f32::from_bits(word(n)).into(), 0.0],
            DType::C32 => [2 * n, 2 * n + 1].map(|n| f32::from_bits(word(n)).into()),
            DType::F64 => [f64::from_bits(self.words[n]), 0.0],
            DType::C64 => [2 * n, 2 * n + 1].map(|n| f64::from_bits(self.words[n])),
            DType::I32 => [(word(n) as i32).into(), 0.0],
            DType::I64 => [self.words[n] as i64 as f64, 0.0],
            DType::Bool => [self.bytes()[n].into(), 0.0],
        }
    }

    /// Whether an element has the same bits as `other`'s, but for those of a NaN.
    pub fn is_same(&self, other: &Self, n: usize) -> bool {
        let bytes = n * self.dtype.size()..(n + 1) * self.dtype.size();
        let mut parts = self.get(n).into_iter().zip(other.get(n));
        self.bytes()[bytes.clone()] == other.bytes()[bytes]
            || !self.dtype.is_integer()
                && parts.all(|(a, b)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan())
    }

    fn input(&self) -> Input<'_> {
        let (origin, reach) = (self.words.as_ptr().cast(), Reach::of_len(self.len));
        // SAFETY: the words are aligned for any type, and stay borrowed.
        unsafe { Input::from_raw(origin, self.dtype, reach) }
    }

    fn output(&mut self) -> Output<'_> {
        let (origin, reach) = (self.words.as_mut_ptr().cast(), Reach::of_len(self.len));
        // SAFETY: as above.
        unsafe { Output::from_raw(origin, self.dtype, reach) }
    }
}

/// C order, with a stride of 0 along each extent of 1.
pub fn dense(shape: &[usize]) -> Access {
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    let strides = (0..shape.len()).map(|axis| stride(axis) * isize::from(shape[axis] != 1));
    let strides = strides.collect();
    Access { offset: 0, strides }
}

/// A random layout and the length of its buffer. One that is only read may overlap itself.
pub fn layout(rng: &mut Rng, shape: &[usize], is_read: bool) -> (Access, usize) {
    let mut order: Vec<usize> = (0..shape.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut step) = (vec![0; shape.len()], 1);
    for axis in order.into_iter().filter(|&axis| shape[axis] != 1) {
        if is_read && rng.u8(..6) == 0 {
            strides[axis] = rng.isize(-1..=2);
            continue;
        }
        step += isize::from(rng.u8(..5) == 0);
        strides[axis] = if rng.u8(..4) == 0 { -step } else { step };
        step *= shape[axis].max(1) as isize;
    }
    let extents = shape.iter().map(|&extent| extent.max(1));
    let reach = Reach::new(0, extents.zip(strides.clone()));
    let offset = rng.isize(0..3) - reach.start;
    let len = (offset + reach.end) as usize + rng.usize(..3);
    (Access { offset, strides }, len)
}

pub type Outcome = Result<Vec<Array>, Fault>;

pub fn on_cpu(spec: &Spec, inputs: &[Array], outputs: &[Array]) -> Outcome {
    let (mut results, threads, level) = (outputs.to_vec(), &Threads::new(1), Level::best());
    let inputs: Vec<_> = inputs.iter().map(Array::input).collect();
    let mut outputs: Vec<_> = results.iter_mut().map(Array::output).collect();
    match spec {
        Spec::Region(region) => RegionKernel::new(region, level)
            .run(&inputs, &mut outputs, threads)
            .map_err(Fault::Arithmetic)?,
        Spec::Contraction(spec) => {
            let kernel = Contraction::new(spec.dtype, &spec.axes, spec.offsets, level);
            kernel.run(inputs[0], inputs[1], outputs.remove(0), threads);
        }
        Spec::Opaque(spec) => {
            let Code::Routine(routine) = spec.code else {
                panic!("no test has a user's kernel");
            };
            let kernel = plan_routine(routine, spec, level);
            kernel.run(&inputs, &mut outputs, threads).unwrap();
        }
        &Spec::Indexed(ref indexing, transfer) => {
            let mut workspace = Array::zeros(DType::I64, indexing.workspace(transfer));
            let (to, workspace) = (outputs.remove(0), workspace.output());
            Indexed::new(indexing, transfer)
                .run(inputs[0], &inputs[1..], to, workspace, threads)
                .map_err(Fault::OutOfBounds)?;
        }
        Spec::Uniform(uniform) => uniform.run(inputs[0], outputs.remove(0), threads),
    }
    Ok(results)
}

/// Runs with a different shift for each operand.
#[track_caller]
pub fn on_gpu(spec: &Spec, limits: Limits, inputs: &[Array], outputs: &[Array]) -> Outcome {
    let (arrays, mut batch) = (|| inputs.iter().chain(outputs).enumerate(), gpu().batch());
    let bytes = |(n, array): (usize, &Array)| (n % 4 + array.len) * element_bytes(array.dtype);
    let buffers = Vec::from_iter(arrays().map(|array| gpu().buffer(bytes(array)).unwrap()));
    let operands = (0..).zip(&buffers).map(|(n, buffer)| Operand {
        buffer,
        shift: n % 4,
    });
    let operands: Vec<_> = operands.collect();
    for (n, array) in arrays() {
        (batch.upload(array.dtype, array.bytes(), operands[n])).unwrap();
    }
    let (from, to) = operands.split_at(inputs.len());
    batch.run(&Kernel::new(spec, limits), from, to, 7).unwrap();
    let mut results = outputs.to_vec();
    for (array, &from) in results.iter_mut().zip(to) {
        let host = array.bytes_mut().as_mut_ptr();
        // SAFETY: the array has that length, and is not used until the batch has finished.
        unsafe { batch.download(array.dtype, array.len, from, host) }.unwrap();
    }
    match batch.finish().unwrap() {
        None => Ok(results),
        Some((7, fault)) => Err(fault),
        Some((tag, _)) => panic!("no run had tag {tag}"),
    }
}

/// Asserts that both devices give the same fault, or elements within `tolerance` of the larger of
/// their size and 1. Gives whether there was no fault.
#[track_caller]
pub fn check(
    spec: &Spec,
    limits: Limits,
    inputs: &[Array],
    outputs: &[Array],
    tolerance: f64,
) -> bool {
    let expected = on_cpu(spec, inputs, outputs);
    let actual = on_gpu(spec, limits, inputs, outputs);
    assert_eq!(actual.as_ref().err(), expected.as_ref().err(), "{spec:?}");
    for (actual, expected) in actual.iter().flatten().zip(expected.iter().flatten()) {
        for n in (0..actual.len).filter(|&n| !actual.is_same(expected, n)) {
            let (a, b) = (actual.get(n), expected.get(n));
            let error = (a[0] - b[0]).hypot(a[1] - b[1]) / b[0].hypot(b[1]).max(1.0);
            assert!(
                !actual.dtype.is_integer() && error <= tolerance,
                "element {n} is {a:?} and not {b:?}, within {limits:?}, of {spec:?}"
            );
        }
    }
    actual.is_ok()
}

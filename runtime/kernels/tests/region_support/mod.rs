//! Untyped arrays, random layouts and a region builder, for the tests of regions and scans.

#![allow(unsafe_code)]
// Each test binary uses its own part of this.
#![allow(dead_code)]

#[path = "../memcheck/mod.rs"]
pub mod memcheck;

use eingraph_ir::{DType, Function, Number, Reducer, Values};
use eingraph_kernels::{
    Access, Fault, Input, Level, Output, Reach, Region, RegionAxis, RegionKernel, Store, Stored,
    Threads, Value,
};
use fastrand::Rng;
use memcheck::Fence;
use num_complex::Complex64;

/// A byte that no test stores, to show which were never written.
const GUARD: u8 = 0xa5;

/// Elements of a type that is chosen at run time.
#[derive(Clone, PartialEq)]
pub struct Array {
    pub dtype: DType,
    len: usize,
    words: Vec<u64>,
}

impl Array {
    pub fn guarded(dtype: DType, len: usize) -> Self {
        let words = vec![u64::from_ne_bytes([GUARD; 8]); (len * dtype.size()).div_ceil(8)];
        Self { dtype, len, words }
    }

    pub fn from_fn(dtype: DType, len: usize, mut element: impl FnMut() -> Complex64) -> Self {
        let mut array = Self::guarded(dtype, len);
        (0..len).for_each(|position| array.set(position, element()));
        array
    }

    pub fn set(&mut self, position: usize, z: Complex64) {
        assert!(position < self.len);
        let start = self.words.as_mut_ptr();
        // SAFETY: the words hold `len` elements, and are aligned for any of these types.
        unsafe {
            match self.dtype {
                DType::F32 => *start.cast::<f32>().add(position) = z.re as f32,
                DType::F64 => *start.cast::<f64>().add(position) = z.re,
                DType::I32 => *start.cast::<i32>().add(position) = z.re as i32,
                DType::I64 => *start.cast::<i64>().add(position) = z.re as i64,
                DType::Bool => *start.cast::<u8>().add(position) = (z.re != 0.0).into(),
                DType::C32 => *start.cast::<[f32; 2]>().add(position) = [z.re as f32, z.im as f32],
                DType::C64 => *start.cast::<Complex64>().add(position) = z,
            }
        }
    }

    pub fn get(&self, position: usize) -> Complex64 {
        assert!(position < self.len);
        let start = self.words.as_ptr();
        // SAFETY: as in `set`, and any bits are valid for these types.
        unsafe {
            match self.dtype {
                DType::F32 => f64::from(*start.cast::<f32>().add(position)).into(),
                DType::F64 => (*start.cast::<f64>().add(position)).into(),
                DType::I32 => f64::from(*start.cast::<i32>().add(position)).into(),
                DType::I64 => (*start.cast::<i64>().add(position) as f64).into(),
                DType::Bool => f64::from(*start.cast::<u8>().add(position)).into(),
                DType::C32 => {
                    let [re, im] = *start.cast::<[f32; 2]>().add(position);
                    Complex64::new(re.into(), im.into())
                }
                DType::C64 => *start.cast::<Complex64>().add(position),
            }
        }
    }

    /// The first position whose value differs, counting -0 as 0.
    pub fn first_difference(&self, other: &Self) -> Option<(usize, Complex64, Complex64)> {
        let pairs =
            (0..self.len).map(|position| (position, self.get(position), other.get(position)));
        pairs.into_iter().find(|(_, a, b)| a != b)
    }

    /// Guards the elements that `access` does not land on.
    pub fn fence(&self, extents: &[usize], access: &Access) -> Fence {
        let axes = extents.iter().copied().zip(access.strides.iter().copied());
        Fence::new(&self.words, self.dtype.size(), access.offset, axes)
    }

    pub fn input(&self) -> Input<'_> {
        // SAFETY: the words hold `len` initialised elements, and stay borrowed.
        unsafe {
            Input::from_raw(
                self.words.as_ptr().cast(),
                self.dtype,
                Reach::of_len(self.len),
            )
        }
    }

    pub fn output(&mut self) -> Output<'_> {
        let start = self.words.as_mut_ptr().cast();
        // SAFETY: the words hold `len` elements, and stay exclusively borrowed.
        unsafe { Output::from_raw(start, self.dtype, Reach::of_len(self.len)) }
    }
}

/// Guards the operands of a region that loads each input once.
pub fn fences(region: &Region, inputs: &[Array], outputs: &[Array]) -> Vec<Fence> {
    let extents = Vec::from_iter(region.axes.iter().map(|axis| axis.extent));
    let (mut fences, mut is_fresh) = (Vec::new(), !extents.contains(&0));
    for value in &region.values {
        match value {
            Value::Load { input, access, .. } => {
                fences.push(inputs[*input].fence(&extents, access))
            }
            Value::Overwritten { .. } => is_fresh = false,
            _ => {}
        }
    }
    for (store, output) in region.stores.iter().zip(outputs) {
        let fence = output.fence(&extents, &store.access);
        fences.push(if is_fresh { fence.output() } else { fence });
    }
    fences
}

/// A small whole number of any type.
pub fn small(rng: &mut Rng, dtype: DType) -> Complex64 {
    let mut part = || f64::from(rng.i8(-4..=4));
    match dtype {
        DType::Bool => f64::from(part() > 0.0).into(),
        DType::C32 | DType::C64 => Complex64::new(part(), part()),
        _ => part().into(),
    }
}

/// Extents around the edges of blocks and tiles, with at most `points` points in all.
pub fn random_extents(rng: &mut Rng, mut points: usize) -> Vec<usize> {
    const EDGES: &[usize] = &[
        1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 127, 129, 255, 257,
        513, 1023, 1025, 2049, 4100, 8191, 8193, 20_000, 70_001, 300_000,
    ];
    let (rank, longest) = match rng.u8(..12) {
        0 => (rng.usize(5..70), 3),
        _ => (rng.usize(0..5), usize::MAX),
    };
    let mut extents = Vec::new();
    for _ in 0..rank {
        let choices = EDGES.partition_point(|&extent| extent <= points.min(longest));
        let extent = EDGES[rng.usize(..choices)];
        points /= extent;
        extents.push(extent);
    }
    if rank > 0 && rng.u8(..25) == 0 {
        extents[0] = 0;
    }
    rng.shuffle(&mut extents);
    extents
}

/// A layout without overlap over the axes that are `present`, and a length with room for guards.
pub fn random_layout(rng: &mut Rng, extents: &[usize], present: &[bool]) -> (Access, usize) {
    let mut order: Vec<usize> = (0..extents.len()).rev().filter(|&a| present[a]).collect();
    let (shuffles, is_ragged) = (rng.u8(..3) == 0, rng.u8(..3) == 0);
    if shuffles {
        rng.shuffle(&mut order);
    }
    let mut strides = vec![0; extents.len()];
    let (mut span, mut gaps) = (1, 2);
    for axis in order {
        let mut stride = span;
        if is_ragged && gaps > 0 && rng.bool() {
            stride += rng.isize(1..=2);
            gaps -= 1;
        }
        span += stride * (extents[axis].max(1) as isize - 1);
        strides[axis] = if is_ragged && rng.u8(..4) == 0 {
            -stride
        } else {
            stride
        };
    }
    place(extents, strides)
}

/// Gives strides an offset and a length that leave a few elements on each side.
pub fn place(extents: &[usize], strides: Vec<isize>) -> (Access, usize) {
    let extents = extents.iter().map(|&extent| extent.max(1));
    let reach = Reach::new(0, extents.zip(strides.iter().copied()));
    let offset = 3 - reach.start;
    (
        Access { offset, strides },
        (offset + reach.end) as usize + 20,
    )
}

/// The position of each point, in C order.
pub fn positions(extents: &[usize], access: &Access) -> Vec<isize> {
    let mut positions = vec![access.offset];
    for (&extent, &stride) in extents.iter().zip(&access.strides) {
        let along = |&start: &isize| (0..extent as isize).map(move |step| start + step * stride);
        positions = positions.iter().flat_map(along).collect();
    }
    positions
}

/// Builds a region a value at a time.
pub struct Builder {
    pub region: Region,
    inputs: usize,
}

impl Builder {
    /// Starts a region whose axes have these extents, of which those at `reduced` are reduced.
    pub fn new(extents: &[usize], reduced: &[usize]) -> Self {
        let axis = |(axis, &extent)| RegionAxis {
            extent,
            reduced: reduced.contains(&axis),
        };
        let axes = extents.iter().enumerate().map(axis).collect();
        let region = Region {
            axes,
            ..Region::default()
        };
        Self { region, inputs: 0 }
    }

    pub fn push(&mut self, value: Value) -> usize {
        self.region.values.push(value);
        self.region.values.len() - 1
    }

    pub fn load(&mut self, dtype: DType, access: Access) -> usize {
        self.inputs += 1;
        let input = self.inputs - 1;
        self.push(Value::Load {
            input,
            dtype,
            access,
        })
    }

    pub fn scalar(&mut self, dtype: DType, number: Number) -> usize {
        self.push(Value::Scalar(Values::from_numbers(dtype, &[number])))
    }

    pub fn map(&mut self, function: Function, operands: &[usize]) -> usize {
        let operands = operands.to_vec();
        self.push(Value::Map { function, operands })
    }

    pub fn reduce(&mut self, reducer: Reducer, operand: usize) -> usize {
        self.push(Value::Reduce { reducer, operand })
    }

    pub fn store(&mut self, value: usize, access: Access, per_row: bool) {
        self.region.stores.push(Store {
            value,
            access,
            per_row,
        });
    }

    /// Runs a region that has one store, of `len` elements.
    pub fn run<T: Stored + Default>(
        &self,
        level: Level,
        inputs: &[Input<'_>],
        len: usize,
    ) -> Result<Vec<T>, Fault> {
        let mut result = vec![T::default(); len];
        let outputs = &mut [Output::from_slice(&mut result)];
        RegionKernel::new(&self.region, level).run(inputs, outputs, &Threads::default())?;
        Ok(result)
    }
}

pub fn strides(strides: &[isize]) -> Access {
    Access {
        offset: 0,
        strides: strides.to_vec(),
    }
}

/// Applies `function` to vectors of equal length.
pub fn apply<T: Stored, R: Stored + Default>(
    level: Level,
    function: Function,
    operands: &[&[T]],
) -> Result<Vec<R>, Fault> {
    let len = operands[0].len();
    let mut builder = Builder::new(&[len], &[]);
    let loads: Vec<usize> = (operands.iter())
        .map(|_| builder.load(T::DTYPE, strides(&[1])))
        .collect();
    let result = builder.map(function, &loads);
    builder.store(result, strides(&[1]), false);
    let inputs: Vec<Input<'_>> = operands.iter().map(|x| Input::from_slice(x)).collect();
    builder.run(level, &inputs, len)
}

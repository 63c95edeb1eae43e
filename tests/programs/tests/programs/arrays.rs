//! The arrays that a program is fed, with awkward strides, and the comparison of its results.

use std::collections::BTreeMap;
use std::ops::Range;

use eingraph::{AnyArray, DType, Element, Feeds, c32, c64};
use fastrand::Rng;

use crate::generator::block::name;
use crate::generator::program::{Id, Kind, Program, Source};
use crate::labelled::Tensor;
use crate::number::Number;
use crate::strided::Strided;

/// A strided array of any element type.
trait Input {
    fn feed<'a>(&'a self, name: &'a str, feeds: &mut Feeds<'a>);

    fn copy(&self) -> AnyArray;
}

impl<T: Element> Input for Strided<T> {
    fn feed<'a>(&'a self, name: &'a str, feeds: &mut Feeds<'a>) {
        feeds.push(name, self.view());
    }

    fn copy(&self) -> AnyArray {
        self.to_owned().into()
    }
}

pub struct Inputs(Vec<(Id, String, Box<dyn Input>)>);

impl Inputs {
    pub fn new(program: &Program) -> Self {
        let (mut rng, mut inputs) = (Rng::with_seed(!program.seed), Vec::new());
        for (id, ty, source) in &program.sources {
            if let Source::Input(range) = source {
                let sizes = ty.shape.iter();
                let shape = sizes.map(|size| size.value(&program.dimensions, &|_, _| 0) as usize);
                let input = match (ty.kind, &program.derivatives) {
                    (Kind::F64, Some(_)) => off_kinks(&mut rng, &Vec::from_iter(shape)),
                    _ => random(&mut rng, ty.kind, &Vec::from_iter(shape), range),
                };
                inputs.push((*id, name(*id), input));
            }
        }
        Self(inputs)
    }

    pub fn feeds(&self) -> Feeds<'_> {
        let mut feeds = Feeds::new();
        for (_, name, input) in &self.0 {
            input.feed(name, &mut feeds);
        }
        feeds
    }

    pub fn copies(&self) -> Vec<AnyArray> {
        self.0.iter().map(|(.., input)| input.copy()).collect()
    }

    pub fn tensors(&self) -> BTreeMap<Id, Tensor> {
        let inputs = self.0.iter();
        inputs.map(|(id, _, x)| (*id, tensor(&x.copy()))).collect()
    }
}

/// Floats that are neither whole nor equal, so that a derivative has a value there.
fn off_kinks(rng: &mut Rng, shape: &[usize]) -> Box<dyn Input> {
    Box::new(Strided::random(rng, shape, |rng| 3.0 * rng.f64() - 1.5))
}

fn random(rng: &mut Rng, kind: Kind, shape: &[usize], range: &Range<i64>) -> Box<dyn Input> {
    let whole = |rng: &mut Rng| rng.i64(range.clone());
    let float = |rng: &mut Rng| whole(rng) as f32 / 4.0;
    let double = |rng: &mut Rng| f64::from(float(rng));
    match kind {
        Kind::F32 => Box::new(Strided::random(rng, shape, float)),
        Kind::F64 => Box::new(Strided::random(rng, shape, double)),
        Kind::C32 => Box::new(Strided::random(rng, shape, |r| {
            c32::new(float(r), float(r))
        })),
        Kind::C64 => Box::new(Strided::random(rng, shape, |r| {
            c64::new(double(r), double(r))
        })),
        Kind::I32 => Box::new(Strided::random(rng, shape, |rng| whole(rng) as i32)),
        Kind::I64 => Box::new(Strided::random(rng, shape, whole)),
        Kind::Bool => Box::new(Strided::random(rng, shape, Rng::bool)),
    }
}

pub fn tensor(array: &AnyArray) -> Tensor {
    let whole = |value: i64| Number::whole(Kind::I64, value);
    let wide = |z: c32| c64::new(z.re.into(), z.im.into());
    let (kind, array) = match array {
        AnyArray::F32(x) => (Kind::F32, x.mapv(|x| Number::float(f64::from(x)))),
        AnyArray::F64(x) => (Kind::F64, x.mapv(Number::float)),
        AnyArray::C32(x) => (Kind::C32, x.mapv(|z| Number::float(wide(z)))),
        AnyArray::C64(x) => (Kind::C64, x.mapv(Number::float)),
        AnyArray::I32(x) => (Kind::I32, x.mapv(|x| whole(x.into()))),
        AnyArray::I64(x) => (Kind::I64, x.mapv(whole)),
        AnyArray::Bool(x) => (Kind::Bool, x.mapv(|x| whole(x.into()))),
        _ => unreachable!("programs have seven element types"),
    };
    Tensor { kind, array }
}

/// Fails with the first element that is further from the naive evaluator's than rounding explains.
pub fn compare(found: &AnyArray, expected: &Tensor) -> Result<(), String> {
    let found = tensor(found);
    let [ours, theirs] = [&found, expected].map(|x| format!("{}{:?}", x.kind, x.array.shape()));
    if ours != theirs {
        return Err(format!("is {ours}, not {theirs}"));
    }
    for (at, (a, b)) in found.array.iter().zip(&expected.array).enumerate() {
        let is_near = a.z == b.z || (a.z - b.z).norm() <= 2.0 * b.error;
        if b.is_known() && !(is_near && a.whole == b.whole) {
            return Err(format!("has {a:?} at element {at}, not {b:?}"));
        }
    }
    Ok(())
}

pub fn bytes(array: &AnyArray) -> usize {
    let width = match array.dtype() {
        DType::Bool => 1,
        DType::F32 | DType::I32 => 4,
        DType::C64 => 16,
        _ => 8,
    };
    width * array.shape().iter().product::<usize>()
}

/// Whether the two have the same bits, taking all NaNs for one.
pub fn is_identical(a: &AnyArray, b: &AnyArray) -> bool {
    let bits = |x: f64| (!x.is_nan()).then(|| x.to_bits());
    let all = |x| {
        tensor(x)
            .array
            .mapv(|x| (bits(x.z.re), bits(x.z.im), x.whole))
    };
    a.dtype() == b.dtype() && all(a) == all(b)
}

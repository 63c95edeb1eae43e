//! Random graphs on floats, built from the pieces that real models are made of.
//!
//! Values stay near 1 and only inputs and positions are compared, so a change in rounding stays small.

use eingraph::{AnyArray, AnyTensor, DType, Feeds, Graph, Result};
use fastrand::Rng;

use crate::strided::Strided;

/// What the graphs of one test have in common.
#[derive(Clone, Copy)]
pub struct Style {
    /// The range of each extent that a graph uses.
    pub extents: &'static [(usize, usize)],
    /// The most elements in a tensor.
    pub max_size: usize,
    /// What a few elements of each source are replaced by.
    pub specials: &'static [f64],
}

enum Array {
    F32(Strided<f32>),
    F64(Strided<f64>),
}

pub struct Case {
    pub graph: Graph,
    pub fetches: Vec<AnyTensor>,
    inputs: Vec<(AnyTensor, Array)>,
}

impl Case {
    pub fn new(seed: u64, style: Style) -> Result<Self> {
        let mut rng = Rng::with_seed(seed);
        let extents = style.extents.iter();
        let mut generator = Generator {
            extents: extents.map(|&(low, high)| rng.usize(low..=high)).collect(),
            dtype: [DType::F32, DType::F64][rng.usize(..2)],
            case: Self {
                graph: Graph::new(),
                fetches: Vec::new(),
                inputs: Vec::new(),
            },
            known: Vec::new(),
            rng,
            style,
        };
        for _ in 0..generator.rng.usize(3..14) {
            generator.grow()?;
        }
        let mut fetches = vec![generator.known.last().unwrap().clone()];
        fetches.extend((0..seed % 3).filter_map(|_| generator.earlier(|_| true)));
        generator.case.fetches = fetches;
        Ok(generator.case)
    }

    pub fn feeds(&self) -> Feeds<'_> {
        let inputs = self.inputs.iter();
        inputs.fold(Feeds::new(), |feeds, (input, array)| match array {
            Array::F32(array) => feeds.with(input, array.view()),
            Array::F64(array) => feeds.with(input, array.view()),
        })
    }

    pub fn bytes(results: &[AnyArray]) -> usize {
        let width = |array: &AnyArray| if array.dtype() == DType::F32 { 4 } else { 8 };
        results.iter().map(|x| size(x.shape()) * width(x)).sum()
    }
}

fn shape(tensor: &AnyTensor) -> Vec<usize> {
    let extents = tensor.shape().into_iter();
    extents.map(|extent| extent.value().unwrap()).collect()
}

fn size(shape: &[usize]) -> usize {
    shape.iter().product()
}

struct Generator {
    rng: Rng,
    style: Style,
    dtype: DType,
    extents: Vec<usize>,
    case: Case,
    known: Vec<AnyTensor>,
}

impl Generator {
    /// Whether products are allowed. Regrouped, they may turn an infinity into NaN.
    fn may_multiply(&self) -> bool {
        !self.style.specials.iter().any(|x| x.is_infinite())
    }

    /// An extent that `size` elements can be repeated by.
    fn extent(&mut self, size: usize) -> usize {
        let fits = |extent: &usize| size * extent <= self.style.max_size;
        let fitting: Vec<usize> = self.extents.iter().copied().filter(fits).collect();
        self.rng.choice(fitting).unwrap_or(1)
    }

    /// A new input, constant or variable.
    fn source(&mut self, shape: &[usize]) -> Result<AnyTensor> {
        let (specials, rarity) = (self.style.specials, 2 * size(shape) + 20);
        let element = |rng: &mut Rng| match !specials.is_empty() && rng.usize(..rarity) == 0 {
            true => specials[rng.usize(..specials.len())],
            false => 2.0 * rng.f64() - 1.0,
        };
        let (rng, graph) = (&mut self.rng, &self.case.graph);
        let array = match self.dtype {
            DType::F32 => Array::F32(Strided::random(rng, shape, |rng| element(rng) as f32)),
            _ => Array::F64(Strided::random(rng, shape, element)),
        };
        let constant = || match &array {
            Array::F32(array) => graph.constant(array.view()),
            Array::F64(array) => graph.constant(array.view()),
        };
        match rng.u8(..6) {
            0 => constant(),
            1 => graph.variable("w", &constant()?),
            _ => {
                let input = graph.input("x", self.dtype, shape)?;
                self.case.inputs.push((input.clone(), array));
                Ok(input)
            }
        }
    }

    /// An earlier value whose shape passes `test`, most often a recent one.
    fn earlier(&mut self, test: impl Fn(&[usize]) -> bool) -> Option<AnyTensor> {
        let mut fitting = self.known.iter().rev().filter(|x| test(&shape(x)));
        fitting.find(|_| self.rng.u8(..4) > 0).cloned()
    }

    fn of_shape(&mut self, shape: &[usize]) -> Result<AnyTensor> {
        let earlier = self.earlier(|other| other == shape);
        let earlier = earlier.filter(|_| self.rng.bool());
        earlier.map_or_else(|| self.source(shape), Ok)
    }

    /// Something that broadcasts to `shape`.
    fn partner(&mut self, shape: &[usize]) -> Result<AnyTensor> {
        let skipped = self.rng.usize(..=shape.len()) * self.rng.usize(..2);
        let own = |&extent: &usize| if self.rng.u8(..6) == 0 { 1 } else { extent };
        let shape: Vec<usize> = shape[skipped..].iter().map(own).collect();
        self.of_shape(&shape)
    }

    fn unary(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        match self.rng.u8(..7) {
            0 => x.relu(),
            1 => x.sigmoid(),
            2 => (-x.abs()?)?.exp(),
            3 => (x.abs()? + 1.0)?.log(),
            4 => (-x.cast(DType::F64)?)?.cast(self.dtype),
            _ => x.tanh(),
        }
    }

    fn binary(&mut self, x: &AnyTensor, y: &AnyTensor) -> Result<AnyTensor> {
        match self.rng.u8(..6) {
            0 | 1 if self.may_multiply() => x * y,
            2 => x / (y.abs()? + 1.0)?,
            3 => x.maximum(y),
            4 => y - x,
            _ => x + y,
        }
    }

    fn reduce(&mut self, x: &AnyTensor, axes: &[isize]) -> Result<AnyTensor> {
        match self.rng.u8(..5) {
            0 => x.max(axes),
            1 => x.min(axes),
            2 => x.logsumexp(axes),
            _ => x.mean(axes),
        }
    }

    /// The positions along `axis`, ready to broadcast to `shape`.
    fn positions(&self, shape: &[usize], axis: usize) -> Result<AnyTensor> {
        let mut own = vec![1; shape.len() - axis];
        own[0] = shape[axis];
        self.case
            .graph
            .arange(DType::I32, own[0])?
            .reshape(&own[..])
    }

    fn mask(&mut self, x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
        let shape = shape(x);
        let test = match self.rng.bool() {
            true => self.source(&shape[axis..])?.less(0.3)?,
            false => (self.positions(&shape, shape.len() - 1)?)
                .less_equal(self.positions(&shape, axis)?)?,
        };
        test.select(x, -2.0)
    }

    /// `x` times a matrix along its last axis.
    fn dense(&mut self, x: &AnyTensor, width: usize) -> Result<AnyTensor> {
        let depth = *shape(x).last().unwrap();
        let y = x.matmul(&self.of_shape(&[depth, width])?)?;
        match self.rng.u8(..3) {
            0 if depth < 8 => Ok(y),
            1 => y * (depth as f64).recip(),
            _ => y / depth as f64,
        }
    }

    /// A contraction of `x` with up to three others, with batch indices and diagonals.
    fn contract(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let mut extents = shape(x);
        let (mut operands, mut labels) = (vec![x.clone()], vec![Vec::from_iter(0..x.rank())]);
        for _ in 0..2 {
            extents.push(self.extent(size(&extents) / 32));
        }
        let volume = |labels: &[usize]| labels.iter().map(|&label| extents[label]).product();
        let max_size = self.style.max_size;
        let fitting = |mut labels: Vec<usize>| {
            while max_size < volume(&labels) {
                labels.pop();
            }
            labels
        };
        for _ in 0..self.rng.usize(1..=3) {
            let own = (0..self.rng.usize(1..=3)).map(|_| self.rng.usize(..extents.len()));
            let own = fitting(own.collect());
            operands.push(self.of_shape(&Vec::from_iter(own.iter().map(|&l| extents[l])))?);
            labels.push(own);
        }
        let used = Vec::from_iter((0..extents.len()).filter(|l| labels.concat().contains(l)));
        let mut output = used.clone();
        output.retain(|_| self.rng.u8(..3) > 0);
        self.rng.shuffle(&mut output);
        let output = fitting(output);
        let summed: usize = volume(&used) / volume(&output);
        AnyTensor::contract(&operands, &labels, &output)? / summed as f64
    }

    fn rearrange(&mut self, x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
        let mut shape = shape(x);
        match self.rng.u8(..6) {
            0 | 1 => {
                let mut order = Vec::from_iter(0..x.rank() as isize);
                self.rng.shuffle(&mut order);
                x.transpose(&order)
            }
            2 | 3 => {
                let whole: usize = shape.drain(axis..(axis + 2).min(x.rank())).product();
                let part = (1..=self.rng.usize(1..8)).rfind(|&n| whole.is_multiple_of(n));
                let parts = [part.unwrap(), whole / part.unwrap()];
                shape.splice(axis..axis, parts[usize::from(part == Some(1))..].to_vec());
                x.reshape(&shape[..])
            }
            4 if 2 * size(&shape) <= self.style.max_size => {
                AnyTensor::concat(&[x.clone(), self.unary(x)?], axis as isize)
            }
            _ => {
                shape.insert(0, self.extent(size(&shape)));
                x.broadcast_to(&shape[..])
            }
        }
    }

    /// Reads or writes `x` at some positions along `axis`.
    fn index(&mut self, x: &AnyTensor, axis: usize) -> Result<AnyTensor> {
        let (mut shape, along) = (shape(x), axis as isize);
        let extent = shape[axis];
        let count = self.rng.usize(1..=extent);
        let indices: Vec<i32> = (0..count).map(|_| self.rng.i32(0..extent as i32)).collect();
        let indices = self.case.graph.constant(&indices)?;
        shape[axis] = count;
        match self.rng.u8(..6) {
            0 => x.slice(along, extent - 1, count, -1),
            1 => x.windows(along, count.min(3), 2)?.max(&[along + 1]),
            2 => {
                let width = |own| (usize::from(own == axis), 2 * usize::from(own == axis));
                x.pad(&Vec::from_iter((0..x.rank()).map(width)), 0.5)
            }
            3 => x.scatter(&indices, along, self.partner(&shape)?),
            4 => x.scatter_add(&indices, along, self.partner(&shape)?),
            _ => x.gather(&indices, along),
        }
    }

    fn step(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let mut shape = shape(x);
        let last = x.rank() - 1;
        let axis = [last, self.rng.usize(..=last)][self.rng.usize(..2)];
        let width = self.extent(size(&shape[..last]).max(shape[last]));
        match self.rng.u8(..23) {
            0 | 1 => self.unary(x),
            2 => self.reduce(x, &[axis as isize]),
            3 => x.softmax(axis as isize),
            4 | 5 => {
                let mut axes = vec![axis, [axis, last][self.rng.usize(..2)]];
                axes.dedup();
                axes.iter().for_each(|&axis| shape[axis] = 1);
                let axes = Vec::from_iter(axes.iter().map(|&axis| axis as isize));
                let row = self.reduce(x, &axes)?.reshape(&shape[..])?;
                self.known.push(row.clone());
                self.binary(x, &row)
            }
            6 => self.mask(x, axis),
            7 | 8 => self.rearrange(x, axis),
            9 => x.cumsum(axis as isize)? / shape[axis] as f64,
            10 => {
                let others = self.of_shape(&[width, shape[last]])?;
                shape.insert(last, 1);
                match size(&shape) * width <= 8 * self.style.max_size {
                    true => {
                        let pairs = self.binary(&x.reshape(&shape[..])?, &others)?;
                        self.reduce(&pairs, &[-1])
                    }
                    false => self.unary(x),
                }
            }
            11..=13 if self.may_multiply() => self.dense(x, width),
            14 | 15 if self.may_multiply() => self.contract(x),
            16 if self.may_multiply() => {
                let mut branch = || self.dense(x, width)?.tanh();
                let [a, b, c] = [branch()?, branch()?, branch()?];
                a.maximum(b)? - c
            }
            17 if last > 0 => {
                let mut merged = shape.clone();
                let first = axis.min(last - 1);
                merged.splice(first..first + 2, [shape[first] * shape[first + 1]]);
                let flat = self.unary(x)?.reshape(&merged[..])?;
                let y = self.step(&flat)?;
                match size(&self::shape(&y)) == size(&shape) && self.rng.bool() {
                    true => y.reshape(&shape[..]),
                    false => Ok(y),
                }
            }
            18 | 19 => self.index(x, axis),
            20 => {
                let (graph, partner) = (self.case.graph.clone(), self.partner(&shape)?);
                let mut last = graph.repeat(self.rng.usize(..4), &[x], |_, carried| {
                    let y = self.binary(&carried[0], &partner.tanh()?)?;
                    Ok(vec![y.softmax(axis as isize)?])
                })?;
                Ok(last.remove(0))
            }
            _ => {
                let partner = self.partner(&shape)?;
                self.binary(x, &partner)
            }
        }
    }

    fn grow(&mut self) -> Result<()> {
        let Some(x) = self.earlier(|shape| (1..=5).contains(&shape.len())) else {
            let mut shape = Vec::new();
            for _ in 0..self.rng.usize(2..=3) {
                shape.push(self.extent(size(&shape)));
            }
            let source = self.source(&shape)?;
            self.known.push(source);
            return Ok(());
        };
        let next = match self.rng.u8(..12) {
            // The same choices again make a common subexpression.
            0 => {
                let rng = self.rng.clone();
                let first = self.unary(&x)?;
                self.rng = rng;
                (self.unary(&x)? + first)? / 2.0
            }
            1 => {
                let (graph, before) = (self.case.graph.clone(), self.earlier(|_| true));
                graph.control_dependencies(Vec::from_iter(before), || self.step(&x))
            }
            _ => self.step(&x),
        };
        self.known.push(next?);
        Ok(())
    }
}

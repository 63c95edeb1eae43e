//! Random graphs of every primitive, at random places. All values are small whole numbers, so
//! however the work is shared, the results are exactly the same.

use eingraph::{AnyArray, AnyTensor, DType, Device, Feeds, Graph, Place, Result};
use fastrand::Rng;
use ndarray::{ArrayD, IxDyn};

pub struct Case {
    pub graph: Graph,
    /// Some of these assign, so each run gives other values.
    pub fetches: Vec<AnyTensor>,
    inputs: Vec<(AnyTensor, AnyArray)>,
}

const MAX_SIZE: usize = 4000;

impl Case {
    /// `placed` is the chance, in 100, that an operation is given a place.
    #[allow(dead_code, reason = "it is for clusters")]
    pub fn new(seed: u64, placed: u8) -> Result<Self> {
        Self::grow(seed, placed, false)
    }

    /// The places are devices. The chance changes nothing else in the graph.
    #[allow(dead_code, reason = "it is for GPUs")]
    pub fn on_devices(seed: u64, placed: u8) -> Result<Self> {
        Self::grow(seed, placed, true)
    }

    fn grow(seed: u64, placed: u8, has_devices: bool) -> Result<Self> {
        let mut rng = Rng::with_seed(seed);
        let mut generator = Generator {
            dtype: [DType::I64, DType::I32, DType::F32, DType::F64][rng.usize(..4)],
            case: Self {
                graph: Graph::new(),
                fetches: Vec::new(),
                inputs: Vec::new(),
            },
            known: Vec::new(),
            rng,
            placed,
            has_devices,
        };
        let shape = generator.shape();
        let first = generator.source(&shape)?;
        generator.known.push(first);
        for _ in 0..generator.rng.usize(2..12) {
            generator.grow()?;
        }
        let (last, other) = (generator.known.last().unwrap().clone(), generator.earlier());
        generator.case.fetches.extend([last, other]);
        Ok(generator.case)
    }

    pub fn feeds(&self) -> Feeds<'_> {
        (self.inputs.iter()).fold(Feeds::new(), |feeds, (input, array)| {
            feeds.with(input, array)
        })
    }
}

fn shape(tensor: &AnyTensor) -> Vec<usize> {
    tensor
        .shape()
        .iter()
        .map(|extent| extent.value().unwrap())
        .collect()
}

struct Generator {
    rng: Rng,
    dtype: DType,
    placed: u8,
    has_devices: bool,
    case: Case,
    known: Vec<AnyTensor>,
}

impl Generator {
    fn extent(&mut self) -> usize {
        [1, 2, 2, 3, 4, 5, 6, 8, 9, 13][self.rng.usize(..10)]
    }

    fn shape(&mut self) -> Vec<usize> {
        (0..self.rng.usize(1..4)).map(|_| self.extent()).collect()
    }

    fn place(&mut self) -> Place {
        match self.rng.u8(..6) {
            _ if self.rng.u8(..100) >= self.placed => Place::anywhere(),
            n if self.has_devices => {
                Place::anywhere().device([Device::Cpu, Device::Gpu][n as usize % 2])
            }
            0 => Place::everywhere(),
            1 => Place::worker(self.rng.usize(..4)),
            _ => Place::split(self.rng.usize(..3)),
        }
    }

    fn earlier(&mut self) -> AnyTensor {
        let back = self.rng.usize(..self.known.len()).min(self.rng.usize(..3));
        self.known[self.known.len() - 1 - back].clone()
    }

    /// A new input, constant or variable of `i64` in a range.
    fn numbers(&mut self, shape: &[usize], range: std::ops::Range<i64>) -> Result<AnyTensor> {
        let reversed: Vec<usize> = shape.iter().rev().copied().collect();
        let mut element = || self.rng.i64(range.clone());
        let array = match shape.len() % 2 {
            0 => ArrayD::from_shape_simple_fn(IxDyn(&reversed), &mut element).reversed_axes(),
            _ => ArrayD::from_shape_simple_fn(shape, &mut element),
        };
        let (graph, place) = (self.case.graph.clone(), self.place());
        match self.rng.u8(..4) {
            0 => graph.constant(&array),
            1 => graph.on(place, || graph.variable("w", &graph.constant(&array)?)),
            _ => {
                let input = graph.input("x", DType::I64, shape)?;
                self.case.inputs.push((input.clone(), array.into()));
                Ok(input)
            }
        }
    }

    fn source(&mut self, shape: &[usize]) -> Result<AnyTensor> {
        let (graph, size) = (self.case.graph.clone(), shape.iter().product::<usize>());
        let numbers = match self.rng.u8(..8) {
            0 => graph.arange(self.dtype, size)?.reshape(shape)?,
            1 => {
                let float = [DType::F32, DType::F64][self.rng.usize(..2)];
                (self.numbers(&[], 0..100)?.uniform(float, shape)? * 8)?.floor()?
            }
            _ => self.numbers(shape, -5..6)?,
        };
        numbers.cast(self.dtype)? % 7
    }

    fn grow(&mut self) -> Result<()> {
        let (x, graph, place) = (self.earlier(), self.case.graph.clone(), self.place());
        let x = if x.rank() == 0 {
            x.broadcast_to(self.shape())?
        } else {
            x
        };
        let y = graph.on(place, || self.operation(&x)? % 7)?;
        if shape(&y).iter().product::<usize>() <= MAX_SIZE && y.rank() < 6 {
            self.known.push(y);
        }
        Ok(())
    }

    fn operation(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let (own, graph) = (shape(x), self.case.graph.clone());
        let at = self.rng.usize(..own.len());
        let (axis, extent) = (at as isize, own[at]);
        let with = |extent: usize| [&own[..at], &[extent], &own[at + 1..]].concat();
        match self.rng.u8(..17) {
            0 => {
                let alike = self.known.iter().find(|other| shape(other) == own).cloned();
                x * alike.map_or_else(|| self.source(&own), Ok)?
            }
            1 => x + self.source(&with(1))?,
            2 => {
                let axes =
                    (0..own.len() as isize).filter(|&other| other == axis || self.rng.bool());
                let axes: Vec<isize> = axes.collect();
                match self.rng.u8(..6) {
                    0 => x.max(&axes),
                    1 => x.min(&axes),
                    2 => x.greater(4)?.any(&axes)?.cast(self.dtype),
                    3 => x.clamp(-1, 1)?.prod(&axes),
                    _ => x.sum(&axes),
                }
            }
            3 if self.rng.bool() => x.argmax(axis)?.cast(self.dtype),
            3 => x.cumsum(axis),
            4 => {
                let other = [self.extent(), extent];
                x.tensordot(&self.source(&other)?, ([axis], [1_isize]))
            }
            5 => self.network(x),
            6 => {
                let mut order: Vec<isize> = (0..own.len() as isize).collect();
                self.rng.shuffle(&mut order);
                x.transpose(&order)
            }
            7 => {
                let (mut rest, mut new) = (own.iter().product::<usize>(), Vec::new());
                for _ in 0..self.rng.usize(..3) {
                    let factors = (1..=rest).filter(|&n| rest.is_multiple_of(n));
                    new.push(self.rng.choice(factors.collect::<Vec<_>>()).unwrap());
                    rest /= new[new.len() - 1];
                }
                x.reshape([new, vec![rest]].concat())
            }
            8 => {
                let (start, step) = (self.rng.usize(..extent), self.rng.usize(1..4));
                match self.rng.bool() {
                    true => x.slice(axis, start, (extent - start).div_ceil(step), step as isize),
                    false => x.slice(axis, start, start / step + 1, -(step as isize)),
                }
            }
            9 => x.windows(
                axis,
                self.rng.usize(1..=extent.min(3)),
                self.rng.usize(1..3),
            ),
            10 => {
                let widths = own
                    .iter()
                    .map(|_| (self.rng.usize(..3), self.rng.usize(..2)));
                x.pad(&widths.collect::<Vec<_>>(), 3)
            }
            11 => {
                let more = self.extent();
                AnyTensor::concat(&[x, &self.source(&with(more))?, x], axis)
            }
            12 => {
                let count = self.extent();
                x.gather(&self.numbers(&[count], 0..extent as i64)?, axis)
            }
            13 | 14 => {
                let count = self.extent();
                let (indices, values) = match self.rng.bool() {
                    true => (
                        self.numbers(&[count], 0..extent as i64)?,
                        self.source(&with(count))?,
                    ),
                    false => {
                        let line = [&own[..at], &own[at + 1..]].concat();
                        (
                            graph.constant(self.rng.i64(0..extent as i64))?,
                            self.source(&line)?,
                        )
                    }
                };
                match self.rng.bool() {
                    true => x.scatter(&indices, axis, &values),
                    false => x.scatter_add(&indices, axis, &values),
                }
            }
            15 => self.steps(x, at),
            _ => self.state(x),
        }
    }

    /// A ring of matrices through the last axis of `x`.
    fn network(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let (rank, last) = (x.rank(), shape(x)[x.rank() - 1]);
        let (a, b) = (self.extent(), self.extent());
        let operands = [
            x.clone(),
            self.source(&[last, a, b])?,
            self.source(&[a, a])?,
            self.source(&[b, last])?,
        ];
        let own: Vec<usize> = (0..rank).collect();
        let labels = [
            own.clone(),
            vec![rank - 1, 10, 11],
            vec![10, 10],
            vec![11, 12],
        ];
        AnyTensor::contract(&operands, &labels, &[&own[..rank - 1], &[12]].concat())
    }

    /// A loop or a branch that shifts `x` along an axis, and also carries a sum.
    fn steps(&mut self, x: &AnyTensor, at: usize) -> Result<AnyTensor> {
        let (own, graph, dtype) = (shape(x), self.case.graph.clone(), self.dtype);
        let (weight, total) = (self.source(&own)?, graph.zeros(dtype, ())?);
        let widths: Vec<_> = (0..own.len())
            .map(|axis| (usize::from(axis == at), 0))
            .collect();
        let all: Vec<isize> = (0..own.len() as isize).collect();
        let (count, flow) = (self.rng.usize(1..5), self.rng.u8(..4));
        let shift = |step: &AnyTensor, now: &[AnyTensor]| {
            let shifted = now[0].pad(&widths, 1)?.slice(at as isize, 0, own[at], 1)?;
            let next = (((shifted * &weight)? + &now[1])? + step.cast(dtype)?)?;
            Ok(vec![(next % 7)?, (now[0].sum(&all)? % 7)?])
        };
        let is_low = |x: &AnyTensor| (x.sum(&all)? % 7)?.abs()?.less(3);
        let last = match flow {
            0 => graph.repeat(count, &[x, &total], shift),
            1 => graph.repeat_until(count, &[x, &total], |step, now| {
                Ok((shift(step, now)?, is_low(&now[0])?))
            }),
            2 => graph.repeat(count, &[x, &total], |step, now| {
                graph.cond(&is_low(&now[0])?, || shift(step, now), || Ok(now.to_vec()))
            }),
            _ => graph.cond(
                &is_low(x)?,
                || Ok(vec![weight.clone(), total.clone()]),
                || shift(&total, &[x.clone(), total.clone()]),
            ),
        }?;
        &last[0] + &last[1]
    }

    /// A variable that the run adds `x` to, read after that.
    fn state(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let (graph, place) = (self.case.graph.clone(), self.place());
        let variable = graph.on(place, || {
            graph.variable("v", &graph.ones(self.dtype, shape(x))?)
        })?;
        let update = variable.assign(((&variable + x)? % 7)?)?;
        graph.control_dependencies(&update, || &variable * 2)
    }
}

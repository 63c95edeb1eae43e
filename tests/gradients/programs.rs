//! Random programs over all the primitives. `GRADIENT_ROUNDS=50` runs fifty times as many.

use eingraph::{AnyTensor, DType, Result};
use fastrand::Rng;

use crate::support::{real, total};

/// Tensors of `f64`, from which each operation draws its operands.
struct Pool {
    rng: Rng,
    tensors: Vec<AnyTensor>,
    depth: usize,
}

fn shape(x: &AnyTensor) -> Vec<usize> {
    x.shape().iter().map(|n| n.value().unwrap()).collect()
}

impl Pool {
    /// Recent tensors are likelier, so that programs get deep.
    fn pick(&mut self) -> AnyTensor {
        let len = self.tensors.len();
        self.tensors[self.rng.usize(..len).max(self.rng.usize(..len))].clone()
    }

    /// Some tensor's elements, repeated or cut to fit.
    fn fitted(&mut self, wanted: &[usize]) -> Result<AnyTensor> {
        let x = self.pick();
        if shape(&x) == wanted {
            return Ok(x);
        }
        let [has, needs]: [usize; 2] = [&shape(&x), wanted].map(|shape| shape.iter().product());
        let positions = (x.graph().arange(DType::I64, needs)? % has as i64)?;
        x.reshape([has])?.gather(&positions, 0)?.reshape(wanted)
    }

    /// A tensor that broadcasts to `shape`.
    fn beside(&mut self, shape: &[usize]) -> Result<AnyTensor> {
        let own = shape[self.rng.usize(..=shape.len()) / 2..].iter();
        let own: Vec<usize> = own
            .map(|&n| if self.rng.u8(..4) == 0 { 1 } else { n })
            .collect();
        self.fitted(&own)
    }

    fn grow(&mut self, operations: usize) -> Result<()> {
        for _ in 0..operations {
            let x = self.pick();
            let y = match self.rng.u8(..10) {
                0..3 => self.elementwise(&x)?,
                3 => self.contraction(&x)?,
                4 if self.depth < 2 => self.repeated(&x)?,
                _ if x.rank() == 0 => self.fitted(&[2, 3])?,
                _ => self.along_an_axis(&x)?,
            };
            if y.rank() <= 4 && shape(&y).iter().product::<usize>() <= 60 {
                self.tensors.push(y);
            }
        }
        Ok(())
    }

    fn elementwise(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let y = self.beside(&shape(x))?;
        let positive = (y.sigmoid()? + 0.5)?;
        match self.rng.u8(..14) {
            0 => x + y,
            1 => y - x,
            2 => (x * y)?.sin(),
            3 => x / positive,
            4 => positive.pow(x.tanh()?),
            5 => x.maximum((y + 0.123)?),
            6 => x.minimum((y - 0.123)?),
            7 => (x + 0.123)?.relu()? + (y - 0.321)?.abs()?,
            8 => x.less(0.123)?.select(y, x.cos()?),
            9 => positive.sqrt()? * positive.log()?,
            10 => (x + 0.123)? % positive,
            11 => x.tanh()?.complex(y)?.exp()?.conj()?.im(),
            12 => (x.cast(DType::C64)? / positive.complex(x)?)?.re(),
            _ => x.erf()? - (y + 0.123)?.floor()?,
        }
    }

    fn along_an_axis(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let (own, position) = (shape(x), self.rng.usize(..x.rank()));
        let (axis, extent) = (position as isize, own[position]);
        let (start, stride) = (self.rng.usize(..extent), self.rng.usize(1..3));
        let indices: [i64; 3] = [(); 3].map(|()| self.rng.i64(..).rem_euclid(extent as i64));
        let indices = x.graph().constant(&indices)?;
        let mut picked = own.clone();
        picked[position] = 3;
        match self.rng.u8(..18) {
            0 => x.mean(&[axis]),
            1 => x.tanh()?.prod(&[axis]),
            2 => x.max(&[axis]),
            3 => x.logsumexp(&[axis]),
            4 => x.softmax(axis),
            5 => x.log_softmax(axis),
            6 => x.cumsum(axis),
            7 => {
                let mut order: Vec<isize> = (0..x.rank() as isize).collect();
                self.rng.shuffle(&mut order);
                x.transpose(&order)
            }
            8 => x.broadcast_to([&[stride], &own[..]].concat()),
            9 => x.reshape(own.into_iter().rev().collect::<Vec<_>>()),
            10 => x.slice(
                axis,
                start,
                (extent - start).div_ceil(stride),
                stride as isize,
            ),
            11 => x.slice(axis, start, start + 1, -1),
            12 => x.windows(axis, start + 1, stride),
            13 => x.pad(&vec![(start % 2, stride - 1); x.rank()], self.fitted(&[])?),
            14 => AnyTensor::concat(&[x, &self.fitted(&picked)?], axis),
            15 => x.gather(&indices, axis),
            16 => x.scatter(&indices, axis, self.beside(&picked)?),
            _ => x.scatter_add(&indices, axis, self.beside(&picked)?),
        }
    }

    fn contraction(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let extents = [shape(x), vec![2, 3]].concat();
        let (mut operands, mut labels) = (vec![x.clone()], vec![Vec::from_iter(0..x.rank())]);
        for _ in 0..self.rng.usize(..6) {
            let own: Vec<usize> = (0..self.rng.usize(..3))
                .map(|_| self.rng.usize(..extents.len()))
                .collect();
            operands.push(
                self.fitted(&own.iter().map(|&label| extents[label]).collect::<Vec<_>>())?
                    .tanh()?,
            );
            labels.push(own);
        }
        let mut output: Vec<usize> = (0..extents.len()).collect();
        output.retain(|label| labels.concat().contains(label) && self.rng.bool());
        self.rng.shuffle(&mut output);
        let pinned = if self.rng.bool() { operands.len() } else { 1 };
        let order: Vec<_> = (1..pinned)
            .rev()
            .map(|last| (self.rng.usize(..last), last))
            .collect();
        AnyTensor::contract_in_order(&operands, &labels, &output, &order)?.tanh()
    }

    fn repeated(&mut self, x: &AnyTensor) -> Result<AnyTensor> {
        let start = [x.clone(), self.pick()];
        let last = x
            .graph()
            .repeat(self.rng.usize(..4), &start, |_, carried| {
                let mut inner = Self {
                    rng: self.rng.fork(),
                    tensors: [&[self.pick()], carried].concat(),
                    depth: self.depth + 1,
                };
                inner.grow(3)?;
                carried.iter().map(|x| inner.fitted(&shape(x))).collect()
            })?;
        self.tensors.push(last[1].clone());
        Ok(last[0].clone())
    }
}

fn check(seed: u64) {
    let mistake = real(&[&[2, 3], &[3], &[]]).mistake(&|x| {
        let mut pool = Pool {
            rng: Rng::with_seed(seed),
            tensors: x.to_vec(),
            depth: 0,
        };
        pool.grow(10)?;
        pool.tensors.pop().unwrap() + total(&pool.pick().sin()?)?
    });
    assert!(matches!(mistake, Ok(None)), "seed {seed}: {mistake:?}");
}

/// On one thread, this would go on long after the other tests have ended.
#[test]
fn random_programs_agree_with_finite_differences() {
    const THREADS: usize = 4;
    let rounds = std::env::var("GRADIENT_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    std::thread::scope(|scope| {
        for first in 0..THREADS as u64 {
            scope.spawn(move || (first..100 * rounds).step_by(THREADS).for_each(check));
        }
    });
}

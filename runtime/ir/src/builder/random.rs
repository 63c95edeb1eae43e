//! Lowering `uniform` and `normal`, which are pure functions of a seed.
//!
//! One seed gives unrelated numbers in each stream, and to the two functions.

use std::f64::consts::TAU;

use super::{Builder, Built, NodeId};
use crate::extent::Extent;
use crate::function::Function;
use crate::infer::check_random;
use crate::op::{Op, Subscript};
use crate::types::Type;
use crate::values::Number;

impl Builder<'_> {
    pub fn uniform(&mut self, seed: NodeId, ty: &Type, stream: u32) -> Built {
        let (ty, stream) = (ty.clone(), 2 * u64::from(stream));
        self.apply(Op::Uniform { ty, stream }, &[seed])
    }

    /// The Box-Muller transform of two uniform numbers.
    pub fn normal(&mut self, seed: NodeId, ty: &Type, stream: u32) -> Built {
        check_random("normal", ty, self.operand(seed))?;
        let (mut pairs, stream) = (ty.clone(), 2 * u64::from(stream) + 1);
        pairs.shape.insert(0, Extent::from_i64(2));
        let pairs = self.apply(Op::Uniform { ty: pairs, stream }, &[seed])?;
        let mut half = |which: i64| {
            let first = [Subscript::fixed(Extent::from_i64(which))].into_iter();
            let subscripts = first.chain((0..ty.rank()).map(Subscript::axis)).collect();
            self.view(pairs, ty.shape.clone(), subscripts)
        };
        let (u, v) = (half(0)?, half(1)?);
        let mut with = |function: Function, number: f64, x: NodeId, then: Function| {
            let number = self.scalar(Number::Float(number), ty.elem.clone())?;
            let y = self.map(function, &[number, x])?;
            self.map(then, &[y])
        };
        // `1 - u` is never 0.
        let log = with(Function::Sub, 1.0, u, Function::Log)?;
        let radius = with(Function::Mul, -2.0, log, Function::Sqrt)?;
        let cosine = with(Function::Mul, TAU, v, Function::Cos)?;
        self.map(Function::Mul, &[radius, cosine])
    }
}

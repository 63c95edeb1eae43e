//! Lowering `uniform` and `normal`, which are pure functions of a seed, and `fold_in`, which derives seeds.
//!
//! One seed gives unrelated numbers in each stream, and to the two functions.

use std::f64::consts::TAU;

use super::{Builder, Built, NodeId};
use crate::element::DType;
use crate::error::RuleError;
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

    /// A seed for each `number`, whose streams are unrelated to those of `seed` and of each other.
    /// It is that many steps of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's Mix13.
    pub fn fold_in(&mut self, seed: NodeId, number: NodeId) -> Built {
        const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        const ROUNDS: [(u64, u64); 3] = [
            (30, 0xbf58_476d_1ce4_e5b9),
            (27, 0x94d0_49bb_1331_11eb),
            (31, 1),
        ];
        for (position, x) in [seed, number].into_iter().enumerate() {
            let operand = self.operand(x);
            if operand.ty.elem != DType::I64.into() {
                let message = format!("`fold_in` takes i64, but {}", operand.typed());
                let error = RuleError::new(message).help("convert it with `as i64`");
                return Err(error.at(position));
            }
        }
        let count = self.with_bits(Function::Add, number, 1)?;
        let offset = self.with_bits(Function::Mul, count, STEP)?;
        let mut state = self.map(Function::Add, &[seed, offset])?;
        for (shift, factor) in ROUNDS {
            // The shift of an `i64` copies its sign.
            let signed = self.with_bits(Function::RightShift, state, shift)?;
            let high = self.with_bits(Function::BitwiseAnd, signed, u64::MAX >> shift)?;
            state = self.map(Function::BitwiseXor, &[state, high])?;
            if factor != 1 {
                state = self.with_bits(Function::Mul, state, factor)?;
            }
        }
        Ok(state)
    }

    fn with_bits(&mut self, function: Function, x: NodeId, bits: u64) -> Built {
        let number = self.scalar(Number::Int(bits as i64), DType::I64.into())?;
        self.map(function, &[x, number])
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

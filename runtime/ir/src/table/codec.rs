//! The bytes of a table. Each type is listed once, and its writer and reader both come from that.
//!
//! The format is private to one version of the crates and is never stored in a file.

use std::sync::Arc;

use super::{
    Declaration, Effect, Form, Member, Parameter, Row, Scope, Step, Table, Untyped, Workers,
};
use crate::condition::{Condition, Relation};
use crate::element::{Bound, DType, Elem, Param};
use crate::extent::{Atom, Extent, Symbol, SymbolKind};
use crate::function::Function;
use crate::op::{Combine, Op, Positions, Subscript};
use crate::op::{Node, NodeId};
use crate::reducer::{Reducer, Running};
use crate::types::Type;
use crate::values::{Number, Values};

pub(super) trait Codec: Sized {
    fn write(&self, out: &mut Vec<u8>);

    /// Takes a value from the front of `bytes`.
    fn read(bytes: &mut &[u8]) -> Option<Self>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    /// The value that takes all of `bytes`.
    fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        Self::read(&mut bytes).filter(|_| bytes.is_empty())
    }
}

/// Seven bits a byte, low bits first; the high bit says that more follow.
impl Codec for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        for shift in (0..Self::BITS).step_by(7) {
            let byte = *bytes.split_off_first()?;
            value |= Self::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Types that are written as another.
macro_rules! converted {
    ($($ty:ty as $wire:ty: $to:expr, $from:expr;)*) => {$(
        impl Codec for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                let to: fn(&Self) -> $wire = $to;
                to(self).write(out);
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let from: fn($wire) -> Option<Self> = $from;
                from(Codec::read(bytes)?)
            }
        }
    )*};
}

converted! {
    usize as u64: |&n| n as u64, |n| n.try_into().ok();
    u8 as u64: |&n| n.into(), |n| n.try_into().ok();
    bool as u64: |&truth| truth.into(), |n| Some(n != 0);
    // The sign goes in the lowest bit, so that small negative numbers stay short.
    i64 as u64: |&n| ((n << 1) ^ (n >> 63)) as u64, |n| Some((n >> 1) as i64 ^ -((n & 1) as i64));
    i32 as i64: |&n| n.into(), |n| n.try_into().ok();
    // Round numbers end in zero bytes, which the swap makes leading ones.
    f64 as u64: |x| x.to_bits().swap_bytes(), |n| Some(f64::from_bits(n.swap_bytes()));
    f32 as f64: |&x| x.into(), |x| Some(x as f32);
    [f32; 2] as (f32, f32): |&parts| parts.into(), |parts| Some(parts.into());
    [f64; 2] as (f64, f64): |&parts| parts.into(), |parts| Some(parts.into());
    Arc<str> as Vec<u8>: |text| text.as_bytes().to_vec(), |text| Some(String::from_utf8(text).ok()?.into());
    Arc<Form> as Form: |form| Form::clone(form), |form| Some(form.into());
    NodeId as usize: |id| id.0, |n| Some(NodeId(n));
    DType as usize: |&x| x as usize, |n| DType::ALL.get(n).copied();
    Bound as usize: |&x| x as usize, |n| Bound::ALL.get(n).copied();
    Function as usize: |&x| x as usize, |n| Function::ALL.get(n).copied();
    Reducer as usize: |&x| x as usize, |n| Reducer::ALL.get(n).copied();
    Running as usize: |&x| x as usize, |n| Running::ALL.get(n).copied();
    Combine as usize: |&x| x as usize, |n| Combine::ALL.get(n).copied();
    Extent as Vec<(i64, Vec<Atom>)>: terms, |terms| Some(polynomial(terms));
}

fn terms(extent: &Extent) -> Vec<(i64, Vec<Atom>)> {
    let terms = extent.terms().into_iter();
    terms.map(|(by, atoms)| (by, atoms.to_vec())).collect()
}

fn polynomial(terms: Vec<(i64, Vec<Atom>)>) -> Extent {
    let times = |product: Extent, atom| match atom {
        Atom::Symbol(symbol) => product * symbol.into(),
        Atom::Quotient(over, under) => product * (over / under),
    };
    terms.into_iter().fold(Extent::ZERO, |sum, (by, atoms)| {
        sum + atoms.into_iter().fold(Extent::from_i64(by), times)
    })
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::read(bytes)?, B::read(bytes)?))
    }
}

impl<T: Codec> Codec for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        match bool::read(bytes)? {
            true => T::read(bytes).map(Some),
            false => Some(None),
        }
    }
}

macro_rules! sequences {
    ($($ty:ty),*) => {$(
        impl<T: Codec> Codec for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                self.len().write(out);
                for item in self.iter() {
                    item.write(out);
                }
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                (0..usize::read(bytes)?).map(|_| T::read(bytes)).collect()
            }
        }
    )*};
}

sequences!(Vec<T>, Arc<[T]>);

macro_rules! structs {
    ($($ty:ident { $($field:ident),* })*) => {$(
        impl Codec for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Codec::read(bytes)?),* })
            }
        }
    )*};
}

structs! {
    Table { name, elems, dimensions, passed, consts, parameters, rows, scopes, results, outputs }
    Declaration { consts, form, columns }
    Member { name, key, form }
    Scope { start, end, effect }
    Row { name, step, inputs, each, is_target, renames, untyped, conditions }
    Untyped { elem, is_open }
    Param { position, name, bound }
    Symbol { kind, id, name }
    Type { elem, shape }
    Subscript { offset, steps }
    Positions { shape, subscripts, indexed }
    Node { op, inputs, ty, conditions }
    Condition { left, relation, right, message }
}

macro_rules! enums {
    ($($ty:ident {
        $($tag:literal $variant:ident $(($($part:ident),*))? $({ $($field:ident),* })?,)*
    })*) => {$(
        impl Codec for $ty {
            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($($part),*))? $({ $($field),* })? => {
                        out.push($tag);
                        $($($part.write(out);)*)?
                        $($($field.write(out);)*)?
                    }
                )*
                    #[allow(unreachable_patterns)]
                    _ => unreachable!("a table holds no op with a body"),
                }
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                match bytes.split_off_first()? {
                    $($tag => {
                        $($(let $part = Codec::read(bytes)?;)*)?
                        $($(let $field = Codec::read(bytes)?;)*)?
                        Some(Self::$variant $(($($part),*))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

enums! {
    Step {
        0 Apply(op),
        1 Const { slot },
        2 Random { is_normal, ty, first, strides },
        3 Call { slot, arguments, sizes, results },
        4 Grad,
        5 Loop { symbol, start, count, end, unrolls },
        6 Carried,
        7 End,
        8 Result { position, ty },
        9 Pick(position),
        10 Put(position),
        11 Stack,
        12 Fold(function),
    }
    Form { 0 Tensor, 1 Record(name, members), 2 Array(length, entry), }
    Effect { 0 After(rows), 1 AfterNone, 2 On(workers, device), }
    Workers { 0 Same, 1 Anywhere, 2 Everywhere, 3 One(worker), 4 Split(axis), }
    Parameter { 0 Value(name, form), 1 Size(symbol), }
    Elem { 0 Known(dtype), 1 Param(param), 2 RealOf(param), }
    Atom { 0 Symbol(symbol), 1 Quotient(over, under), }
    SymbolKind { 0 Dimension, 1 Const, }
    Relation { 0 Equal, 1 AtMost, }
    Number { 0 Bool(value), 1 Int(value), 2 Float(value), }
    Values { 0 F32(all), 1 F64(all), 2 I32(all), 3 I64(all), 4 Bool(all), 5 C32(all), 6 C64(all), }
    Op {
        0 Input(ty),
        1 Constant { shape, values },
        2 Literal { elem, shape, numbers },
        3 Size { elem, extent },
        4 Iota { elem, extent },
        5 Map(function),
        6 Cast(elem),
        7 Reduce { reducer, axes },
        8 Scan { running, axis },
        9 Contract { operands, output, order },
        10 View { shape, subscripts },
        11 Reshape(shape),
        12 Concat { axis },
        13 Ensure(shape),
        14 Variable(ty),
        15 Read,
        16 Assign,
        17 IsSet,
        18 Group,
        19 Gather(positions),
        20 Scatter { positions, combine },
        21 Uniform { ty, stream },
        22 StopGradient,
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    #[track_caller]
    fn check_round_trip<T: Codec + PartialEq + Debug>(value: T) {
        let mut bytes = Vec::new();
        value.write(&mut bytes);
        let mut rest = &bytes[..];
        assert_eq!(T::read(&mut rest), Some(value));
        assert!(rest.is_empty());
        for length in 0..bytes.len() {
            assert_eq!(T::read(&mut &bytes[..length]), None);
        }
    }

    #[test]
    fn numbers_keep_their_extremes() {
        check_round_trip(vec![0, 127, 128, u64::MAX]);
        check_round_trip(vec![0, -1, 64, i64::MIN, i64::MAX]);
        check_round_trip(vec![0.1, f64::MIN_POSITIVE, f64::NEG_INFINITY]);
        check_round_trip(Values::C32([[0.1, f32::MAX]].into()));
    }

    #[test]
    fn every_listed_variant_reads_back_as_itself() {
        check_round_trip(DType::ALL.to_vec());
        check_round_trip(Bound::ALL.to_vec());
        check_round_trip(Function::ALL.to_vec());
        check_round_trip(Reducer::ALL.to_vec());
        check_round_trip(Running::ALL.to_vec());
        check_round_trip(Combine::ALL.to_vec());
    }

    #[test]
    fn extents_keep_their_normal_form() {
        let symbol = |kind, name: &str| {
            let name = name.into();
            Extent::from(Symbol { kind, id: 7, name })
        };
        let n = symbol(SymbolKind::Dimension, "Ñ");
        let k = symbol(SymbolKind::Const, "sizes::K");
        let windows = (&n - &k) / Extent::from_i64(2) + Extent::ONE;
        check_round_trip(vec![Extent::ZERO, &windows * &n, &windows / &k, windows]);
    }
}

//! The bytes of a table, in borsh's format. They are private to one version of the crates and are
//! never stored in a file.
//!
//! Each type's fields are listed here because borsh's derive, like serde's, would add a quarter to
//! a user's first build. The compiler refuses a list that lacks a field or a variant.

use borsh::io::{ErrorKind, Read, Result, Write};
use borsh::{BorshDeserialize, BorshSerialize};

use super::{
    Branch, Call, Declaration, Effect, Form, Member, Parameter, Property, RecordName, RecordParam,
    Row, Scope, Step, Steps, Table, Untyped, Workers,
};
use crate::condition::{Condition, Relation};
use crate::element::{Bound, DType, Elem, Param};
use crate::extent::{Atom, Extent, Extreme, Symbol, SymbolKind};
use crate::function::Function;
use crate::infer::Derivation;
use crate::op::{Combine, NodeId, Op, Positions, Subscript};
use crate::reducer::Reducer;
use crate::routine::Routine;
use crate::types::Type;
use crate::values::{Number, Values};

macro_rules! codec {
    ($ty:ty, |$value:ident, $out:ident| $write:expr, |$bytes:ident| $read:expr) => {
        impl BorshSerialize for $ty {
            fn serialize<W: Write>(&self, $out: &mut W) -> Result<()> {
                let $value = self;
                $write
            }
        }

        impl BorshDeserialize for $ty {
            fn deserialize_reader<R: Read>($bytes: &mut R) -> Result<Self> {
                $read.ok_or(ErrorKind::InvalidData.into())
            }
        }
    };
}

fn read<T: BorshDeserialize>(bytes: &mut impl Read) -> Result<T> {
    T::deserialize_reader(bytes)
}

macro_rules! structs {
    ($($ty:ident { $($field:ident),* })*) => {$(
        codec!(
            $ty,
            |value, out| {
                $(value.$field.serialize(out)?;)*
                Ok(())
            },
            |bytes| Some(Self { $($field: read(bytes)?),* })
        );
    )*};
}

macro_rules! enums {
    ($($ty:ident {
        $($tag:literal $variant:ident $(($($part:ident),*))? $({ $($field:ident),* })?,)*
        $(except $($absent:ident),*)?
    })*) => {$(
        codec!(
            $ty,
            |value, out| match value {
                $(Self::$variant $(($($part),*))? $({ $($field),* })? => {
                    u8::serialize(&$tag, out)?;
                    $($($part.serialize(out)?;)*)?
                    $($($field.serialize(out)?;)*)?
                    Ok(())
                })*
                $($(Self::$absent { .. })|* => Err(ErrorKind::Unsupported.into()),)?
            },
            |bytes| match read::<u8>(bytes)? {
                $($tag => {
                    $($(let $part = read(bytes)?;)*)?
                    $($(let $field = read(bytes)?;)*)?
                    Some(Self::$variant $(($($part),*))? $({ $($field),* })?)
                })*
                _ => None,
            }
        );
    )*};
}

/// Enums without fields, which go as their position in `ALL`.
macro_rules! listed {
    ($($ty:ty),*) => {$(
        codec!(
            $ty,
            |value, out| (*value as u8).serialize(out),
            |bytes| Self::ALL.get(usize::from(read::<u8>(bytes)?)).copied()
        );
    )*};
}

listed! { DType, Bound, Function, Reducer, Combine, Extreme, Derivation }

structs! {
    Table { name, elems, records, dimensions, passed, consts, parameters, rows, scopes, results, outputs }
    Declaration { consts, records, form, columns }
    Member { name, key, form, is_frozen }
    RecordName { text, id, arguments }
    RecordParam { symbol, elem, is_uniform }
    Call { slot, arguments, sizes, elems, records, results, passes_over }
    Scope { start, end, effect }
    Row { name, step, inputs, each, rest_shape, is_target, renames, untyped, conditions }
    Branch { sides, results, may_select }
    Untyped { elem, is_open }
    Param { position, name, bound }
    Symbol { kind, id, name }
    Type { elem, shape }
    Subscript { offset, steps }
    Positions { shape, subscripts, indexed }
    Condition { left, relation, right, message }
}

enums! {
    Step {
        0 Apply(op),
        1 Const { slot },
        2 Random { is_normal, ty, first, strides },
        3 Call(call),
        4 Derive { kind, values, targets },
        5 Loop { symbol, steps, end, unrolls },
        6 Carried,
        7 End,
        8 Result { position, ty },
        9 Pick(position),
        10 Put(position),
        11 Stack,
        12 Fold(function),
        13 Branch(branch),
        14 Extern,
        15 Leaf(property),
        16 Ensure(message),
    }
    Property {
        0 Position,
        1 Rank,
        2 Frozen(is_frozen),
        3 Named { path, patterns },
    }
    Steps { 0 Count { start, count }, 1 Between { is_inclusive }, 2 Tested, }
    Form { 0 Tensor, 1 Record(name, members), 2 Array(length, entry), 3 Optional(count, entry), 4 Leaves(symbol), }
    Effect { 0 After(rows), 1 AfterNone, 2 On(workers, device), }
    Workers { 0 Same, 1 Anywhere, 2 Everywhere, 3 One(worker), 4 Split(axis), }
    Parameter { 0 Value(name, form), 1 Size(symbol), }
    Elem { 0 Known(dtype), 1 Param(param), 2 RealOf(param), }
    Atom { 0 Symbol(symbol), 1 Quotient(over, under), 2 Extreme(extreme, all), }
    SymbolKind { 0 Dimension, 1 Const, }
    Relation { 0 Equal, 1 AtMost, 2 Never, }
    Op {
        0 Input(ty),
        1 Constant { shape, values },
        2 Literal { elem, shape, numbers },
        3 Size { elem, extent },
        4 Iota { elem, extent },
        5 Map(function),
        6 Cast(elem),
        7 Reduce { reducer, axes },
        8 Routine { routine, result },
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
        // Rows stand for these.
        except Call, Loop, Branch, Extern, Result
    }
}

codec!(
    Routine,
    |routine, out| {
        let attributes = routine.attributes().into_iter().map(|(_, value)| value);
        (routine.name(), Vec::from_iter(attributes)).serialize(out)
    },
    |bytes| Self::from_parts(&read::<String>(bytes)?, &read::<Vec<usize>>(bytes)?)
);

codec!(NodeId, |id, out| id.0.serialize(out), |bytes| Some(Self(
    read(bytes)?
)));

codec!(
    Extent,
    |extent, out| extent.terms().serialize(out),
    |bytes| Some(Self::from_terms(read(bytes)?))
);

// Floats go as their bits, since borsh refuses NaN.
codec!(
    Number,
    |number, out| match *number {
        Self::Bool(value) => (0_u8, u64::from(value)).serialize(out),
        Self::Int(value) => (1_u8, value).serialize(out),
        Self::Float(value) => (2_u8, value.to_bits()).serialize(out),
    },
    |bytes| match read::<(u8, u64)>(bytes)? {
        (0, bits) => Some(Self::Bool(bits != 0)),
        (1, bits) => Some(Self::Int(bits as i64)),
        (2, bits) => Some(Self::Float(f64::from_bits(bits))),
        _ => None,
    }
);

codec!(
    Values,
    |values, out| {
        let bits = Vec::from_iter((0..values.len()).map(|position| values.bits(position)));
        (values.dtype(), bits).serialize(out)
    },
    |bytes| Some(Self::from_bits(read(bytes)?, &read::<Vec<_>>(bytes)?))
);

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    #[track_caller]
    fn check_round_trip<T>(value: T)
    where
        T: BorshSerialize + BorshDeserialize + PartialEq + Debug,
    {
        let bytes = borsh::to_vec(&value).unwrap();
        assert_eq!(borsh::from_slice::<T>(&bytes).unwrap(), value);
    }

    #[test]
    fn constants_keep_their_bits() {
        let numbers = [Number::Float(-0.0), Number::Int(-7), Number::Bool(true)];
        check_round_trip(numbers);
        for dtype in DType::ALL {
            check_round_trip(Values::from_numbers(dtype, &numbers));
        }
        check_round_trip(Values::C32([[f32::NAN, f32::MAX]].into()));
    }

    #[test]
    fn every_listed_variant_reads_back_as_itself() {
        check_round_trip(DType::ALL.to_vec());
        check_round_trip(Bound::ALL.to_vec());
        check_round_trip(Function::ALL.to_vec());
        check_round_trip(Reducer::ALL.to_vec());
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
        check_round_trip(vec![
            Extent::ZERO,
            &windows * &n,
            &windows / &k,
            windows.minimum(&k),
            windows,
        ]);
    }
}

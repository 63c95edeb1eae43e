//! How the other crates' types travel in a piece. Those crates need no feature for it this way, so
//! turning `mpi` on does not compile the kernels again.

use std::sync::Arc;

use eingraph_ir::{Combine, DType, Function, Reducer, Values};
use eingraph_kernels::Transfer;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A type that goes as its position in a list of all its values.
pub(crate) trait Listed: Copy + PartialEq + 'static {
    const ALL: &[Self];
}

impl Listed for DType {
    const ALL: &[Self] = &Self::ALL;
}

impl Listed for Function {
    const ALL: &[Self] = Self::ALL;
}

impl Listed for Reducer {
    const ALL: &[Self] = Self::ALL;
}

impl Listed for Transfer {
    const ALL: &[Self] = &{
        let (mut all, mut position) = ([Self::Gather; Combine::ALL.len() + 1], 0);
        while position < Combine::ALL.len() {
            all[position] = Self::Scatter(Combine::ALL[position]);
            position += 1;
        }
        all
    };
}

pub(crate) fn serialize<T: Listed, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
    T::ALL
        .iter()
        .take_while(|&other| other != value)
        .count()
        .serialize(to)
}

pub(crate) fn deserialize<'a, T: Listed, D: Deserializer<'a>>(from: D) -> Result<T, D::Error> {
    let value = T::ALL.get(usize::deserialize(from)?);
    value
        .copied()
        .ok_or_else(|| D::Error::custom("no value has that position"))
}

macro_rules! elements {
    ($($variant:ident($stored:ty) $name:ident $facts:tt)*) => {
        #[derive(Serialize, Deserialize)]
        #[serde(remote = "Values")]
        pub(crate) enum Elements {
            $($variant(Arc<[$stored]>),)*
        }
    };
}

eingraph_ir::element_types!(elements! {});

/// A routine goes as its name and attributes. A user's kernel stays with rank 0.
pub(crate) mod code {
    use eingraph_ir::Routine;
    use eingraph_kernels::Code;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub(crate) fn serialize<S: Serializer>(code: &Code, to: S) -> Result<S::Ok, S::Error> {
        let Code::Routine(routine) = code else {
            return Err(ser::Error::custom("a user's kernel cannot be sent"));
        };
        let attributes = routine.attributes().into_iter().map(|(_, value)| value);
        (routine.name(), Vec::from_iter(attributes)).serialize(to)
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Code, D::Error> {
        let (name, attributes) = <(String, Vec<usize>)>::deserialize(from)?;
        let routine = Routine::from_parts(&name, &attributes).map(Code::Routine);
        routine.ok_or_else(|| de::Error::custom("no routine has that name"))
    }
}

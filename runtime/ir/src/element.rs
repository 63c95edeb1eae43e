//! Element types: those that arrays hold, and the parameters that stand for one of them.

use std::fmt;
use std::sync::Arc;

/// The one table of element types. `element_types!(then! { tokens })` calls `then!` with those tokens
/// and then the rows, each of which matches `$variant:ident($stored:ty) $name:ident $facts:tt`.
///
/// A row gives the variant of every enum of element types, the Rust type of an element in a
/// constant, and the name in a block, which is also that of the Rust type in `eingraph`. The facts
/// are the variant and the name of the type's real part, and each [`Bound`] that it meets.
#[macro_export]
macro_rules! element_types {
    ($($then:ident)::+ ! { $($tokens:tt)* }) => {
        $($then)::+! {
            $($tokens)*
            F32(f32) f32 [F32 f32: Number Real Field Float]
            F64(f64) f64 [F64 f64: Number Real Field Float]
            I32(i32) i32 [I32 i32: Number Real Integer]
            I64(i64) i64 [I64 i64: Number Real Integer]
            Bool(bool) bool [Bool bool:]
            C32([f32; 2]) c32 [F32 f32: Number Field]
            C64([f64; 2]) c64 [F64 f64: Number Field]
        }
    };
}

macro_rules! dtype {
    ($($variant:ident($stored:ty) $name:ident [$real:ident $_:ident: $($bound:ident)*])*) => {
        /// The element type of an array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType {
            $($variant,)*
        }

        impl DType {
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            /// The name that a block writes.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($name),)* }
            }

            /// Bytes per element.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$stored>(),)* }
            }

            /// The type of a complex number's parts; any other type is its own.
            pub const fn real(self) -> Self {
                match self { $(Self::$variant => Self::$real,)* }
            }

            const fn meets(self, bound: Bound) -> bool {
                match self { $(Self::$variant => matches!(bound, Bound::Element $(| Bound::$bound)*),)* }
            }
        }
    };
}

element_types!(dtype! {});

impl DType {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    pub const fn is_complex(self) -> bool {
        self.real() as u8 != self as u8
    }

    pub const fn is_integer(self) -> bool {
        self.meets(Bound::Integer)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of element types. Each is also a trait of the same name in `eingraph`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    /// Every type.
    Element,
    /// All but `bool`.
    Number,
    /// Floats and integers: the numbers that have an order.
    Real,
    /// Floats and complex numbers.
    Field,
    Float,
    Integer,
}

impl Bound {
    pub const ALL: [Self; 6] = [
        Self::Element,
        Self::Number,
        Self::Real,
        Self::Field,
        Self::Float,
        Self::Integer,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Element => "Element",
            Self::Number => "Number",
            Self::Real => "Real",
            Self::Field => "Field",
            Self::Float => "Float",
            Self::Integer => "Integer",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|bound| bound.name() == name)
    }

    pub const fn members(self) -> &'static [DType] {
        const LISTS: &[([DType; DType::ALL.len()], usize); Bound::ALL.len()] = &{
            let mut lists = [(DType::ALL, 0); Bound::ALL.len()];
            let mut at = 0;
            while at < Bound::ALL.len() * DType::ALL.len() {
                let (bound, dtype) = (
                    Bound::ALL[at / DType::ALL.len()],
                    DType::ALL[at % DType::ALL.len()],
                );
                let (members, len) = &mut lists[bound as usize];
                members[*len] = dtype;
                *len += dtype.meets(bound) as usize;
                at += 1;
            }
            lists
        };
        let (members, len) = &LISTS[self as usize];
        members.split_at(*len).0
    }
}

/// An element parameter of a `fn`, such as the `T` of `T: Float`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// The position among the item's element parameters.
    pub position: usize,
    pub name: Arc<str>,
    pub bound: Bound,
}

/// An element type as the checker sees it. In a built graph it is always `Known`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Elem {
    Known(DType),
    Param(Param),
    /// `T::Real`, for a parameter whose bound has complex members.
    RealOf(Param),
}

impl Elem {
    pub fn known(&self) -> Option<DType> {
        match self {
            Self::Known(dtype) => Some(*dtype),
            Self::Param(_) | Self::RealOf(_) => None,
        }
    }

    /// Whether every type that this may stand for passes `test`.
    pub fn always(&self, test: impl Fn(DType) -> bool) -> bool {
        match self {
            Self::Known(dtype) => test(*dtype),
            Self::Param(param) => param.bound.members().iter().all(|&dtype| test(dtype)),
            Self::RealOf(param) => param.bound.members().iter().all(|dtype| test(dtype.real())),
        }
    }

    /// Whether this is sure to be one of `allowed`.
    pub fn is_in(&self, allowed: &[DType]) -> bool {
        self.always(|dtype| allowed.contains(&dtype))
    }

    /// The type of `re`, `im` and `abs` of this.
    pub fn real(&self) -> Self {
        match self {
            Self::Known(dtype) => Self::Known(dtype.real()),
            Self::Param(param) if !self.always(|dtype| !dtype.is_complex()) => {
                Self::RealOf(param.clone())
            }
            Self::Param(_) | Self::RealOf(_) => self.clone(),
        }
    }

    /// Replaces a parameter with `arguments[position]`, if there is one.
    pub fn substitute(&self, arguments: &[Self]) -> Self {
        match self {
            Self::Known(_) => None,
            Self::Param(param) => arguments.get(param.position).cloned(),
            Self::RealOf(param) => arguments.get(param.position).map(Self::real),
        }
        .unwrap_or_else(|| self.clone())
    }
}

impl From<DType> for Elem {
    fn from(dtype: DType) -> Self {
        Self::Known(dtype)
    }
}

impl fmt::Display for Elem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(dtype) => dtype.fmt(f),
            Self::Param(param) => f.write_str(&param.name),
            Self::RealOf(param) => write!(f, "{}::Real", param.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Bound;
    use super::DType::{self, *};

    #[test]
    fn the_table_gives_each_bound_its_members() {
        let members: [&[DType]; 6] = [
            &[F32, F64, I32, I64, Bool, C32, C64],
            &[F32, F64, I32, I64, C32, C64],
            &[F32, F64, I32, I64],
            &[F32, F64, C32, C64],
            &[F32, F64],
            &[I32, I64],
        ];
        assert_eq!(Bound::ALL.map(Bound::members), members);
    }
}

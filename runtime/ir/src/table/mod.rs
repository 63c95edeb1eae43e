//! The body of a `graph!` item as data.
//!
//! The macro writes a table into the user's crate as one byte string, because rustc handles a long
//! literal at once and stalls on as many statements. The runtime reads it back and replays its
//! rows through the same rules, with the dimensions, element types and consts of each call.

mod codec;
mod control;
mod form;
mod leaf;
mod scope;
mod untyped;

use std::sync::Arc;

use crate::condition::Condition;
use crate::element::{Elem, Param};
use crate::extent::{Extent, Symbol};
use crate::function::Function;
use crate::infer::Derivation;
use crate::op::{NodeId, Op};
use crate::types::Type;

pub use self::control::{Side, Sides};
pub use self::form::{Declaration, Form, Member, RecordName, RecordParam};
pub use self::leaf::{POSITION, Property, covers};
pub use self::scope::{DEVICES, Effect, Scope, Workers};

/// The const symbol with this id stands for the first Rust const that is used as a value, and so on.
pub const FIRST_VALUE: u64 = 1 << 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: Arc<str>,
    pub elems: Vec<Param>,
    pub records: Vec<RecordParam>,
    /// The dimensions that the arrays give, with the `...` of a function of any rank.
    pub dimensions: Vec<Symbol>,
    /// The dimensions that are known when the item is built: the `dim`s of a `graph`, and those
    /// that count the entries of an array that a `fn` takes.
    pub passed: Vec<Symbol>,
    /// The Rust consts that extents mention. Their values are passed in this order.
    pub consts: Vec<Symbol>,
    pub parameters: Vec<Parameter>,
    /// A row's position is its [`NodeId`]. The first are the columns of the parameters.
    pub rows: Vec<Row>,
    /// None is empty, and each comes before those inside it.
    pub scopes: Vec<Scope>,
    /// The results of a `fn`, or the fields of a `graph`.
    pub results: Vec<Form>,
    /// Their columns.
    pub outputs: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    Value(Arc<str>, Form),
    /// `H: usize`.
    Size(Symbol),
}

/// How one tensor, or one column of a record, is made from earlier ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The name that the source gives it.
    pub name: Option<Arc<str>>,
    pub step: Step,
    pub inputs: Vec<NodeId>,
    /// The lengths of the arrays around it. An input in fewer arrays repeats along the outer ones.
    pub each: Vec<Extent>,
    /// Its shape if that has a `...`, and else nothing.
    pub rest_shape: Vec<Extent>,
    /// Whether a gradient is taken with respect to it, so that it must share no node with another.
    pub is_target: bool,
    /// Whether it only gives its input another name, so that a gradient takes the two for one value.
    pub renames: bool,
    /// It is there if the row's numbers come from literals, consts, dimensions and indices alone.
    pub untyped: Option<Untyped>,
    /// What the macro could not decide, worded in the user's names.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Apply(Op),
    /// A scalar with the value of the `slot`th Rust const that the item uses as a value.
    Const {
        slot: usize,
    },
    /// Random numbers from the seed. A copy's stream is `first`, plus its positions by `strides`.
    Random {
        is_normal: bool,
        ty: Type,
        first: Extent,
        strides: Vec<Extent>,
    },
    /// A call on the columns of the arguments, once for each copy of the row.
    Call(Box<Call>),
    /// The kernel of an `extern fn`, on the columns of all the parameters.
    Extern,
    /// Derivatives of the first `values` inputs with respect to the next `targets`. The tangents or
    /// cotangents follow.
    Derive {
        kind: Derivation,
        values: usize,
        targets: usize,
    },
    /// The variable of a loop whose body ends at row `end`. The inputs are the first values of the
    /// [`Carried`](Self::Carried) rows, which follow directly, and then those that `steps` takes.
    Loop {
        /// What a [`Pick`](Self::Pick) calls the variable.
        symbol: Symbol,
        steps: Steps,
        end: usize,
        unrolls: bool,
    },
    Carried,
    /// The end of the loop that is the first input. The others are the next values that it carries,
    /// and then a `bool[]` if it may stop: whether it goes on.
    End,
    /// Runs one of two sides, whose rows are before it.
    Branch(Branch),
    /// A column that the call, gradient, loop or branch just before it gives.
    Result {
        position: usize,
        ty: Type,
    },
    /// One entry of the outermost array.
    Pick(Extent),
    /// The first input, with the second for one entry of its outermost array.
    Put(Extent),
    /// An array of the inputs.
    Stack,
    /// All the copies of all the inputs, combined by a function of two. They are scalars, but for
    /// `Mul`, which takes every element of each.
    Fold(Function),
    Leaf(Property),
    /// The first input if the second, a `bool[]`, is true, and otherwise an error with this message.
    Ensure(Arc<str>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Its position among the item's calls.
    pub slot: usize,
    pub arguments: Vec<Form>,
    /// What it passes for `usize` parameters.
    pub sizes: Vec<Extent>,
    /// What the callee's element parameters stand for, if that of a record's leaves is among them.
    pub elems: Vec<Elem>,
    /// What its record parameters stand for.
    pub records: Vec<Form>,
    pub results: Vec<Form>,
    /// If the copy of the input at this position holds integers or `bool`, no call is made, and the
    /// results are the first inputs.
    pub passes_over: Option<usize>,
}

impl Row {
    /// Whether it is an array that a loop among `rows` carries and unrolls. Its entries then stay the
    /// values that they were, until each is assigned.
    pub fn carries_entries(&self, rows: &[Row]) -> bool {
        self.step == Step::Carried
            && !self.each.is_empty()
            && matches!(
                rows[self.inputs[0].0].step,
                Step::Loop { unrolls: true, .. }
            )
    }
}

impl Table {
    /// Only the macro calls this, so it is inline to stay out of the optimised build.
    #[inline]
    pub fn encode(&self) -> Vec<u8> {
        borsh::to_vec(self).expect("rows stand for the ops with bodies")
    }

    /// The table that [`encode`](Self::encode) wrote, in this version of the crate.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        borsh::from_slice(bytes).ok()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Untyped {
    /// The element type in which the rows that are not untyped read it.
    pub elem: Elem,
    /// Whether it is still without a type itself, so that untyped rows may go on from it.
    pub is_open: bool,
}

/// Which steps a loop takes, unless its last row stops it sooner.
#[derive(Clone, Debug, PartialEq)]
pub enum Steps {
    Count {
        start: Extent,
        count: Extent,
    },
    /// One for each number between two inputs, which are `i64[]`s.
    Between {
        is_inclusive: bool,
    },
    /// Any number, if an input that is a `bool[]` lets it start.
    Tested,
}

/// The inputs of its row are the test, what the first side gives, what the second gives, and the
/// assigns in either.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// The rows of each side, as runs from a first row up to an end. They are added only when the
    /// branch is.
    pub sides: [Vec<(usize, usize)>; 2],
    pub results: usize,
    /// Whether a select of both sides comes to the same, should one not fit in a body.
    pub may_select: bool,
}

//! The closed set of primitives. Everything that a user writes lowers to these.

mod body;
mod combine;
mod node;
mod positions;

pub use body::Body;
pub use combine::Combine;
pub use node::{Node, NodeId};
pub use positions::{Positions, Subscript};

use std::sync::Arc;

use crate::element::Elem;
use crate::extent::{Extent, Symbol};
use crate::function::Function;
use crate::reducer::{Reducer, Running};
use crate::types::Type;
use crate::values::{Number, Values};

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A placeholder that each run feeds.
    Input(Type),
    /// An array that the program holds.
    Constant {
        shape: Vec<usize>,
        values: Values,
    },
    /// Numbers in C order. The builder turns it into a `Constant` once `elem` is known.
    Literal {
        elem: Elem,
        shape: Vec<usize>,
        numbers: Arc<[Number]>,
    },
    /// The value of an extent, as a scalar.
    Size {
        elem: Elem,
        extent: Extent,
    },
    /// The vector `0, 1, …, extent - 1`.
    Iota {
        elem: Elem,
        extent: Extent,
    },
    /// An elementwise function. Operands broadcast as in NumPy, but only a literal 1 stretches.
    Map(Function),
    Cast(Elem),
    /// Reduces the listed axes, given in increasing order, and drops them.
    Reduce {
        reducer: Reducer,
        axes: Vec<usize>,
    },
    /// At each position along an axis, the reduction of the elements up to and including it.
    Scan {
        running: Running,
        axis: usize,
    },
    /// The product of the operands, summed over each label that `output` lacks.
    ///
    /// Axes with one label have one extent, and a label repeated in an operand takes its diagonal.
    /// On `bool` the product is "and" and the sum is "or".
    Contract {
        operands: Vec<Vec<usize>>,
        output: Vec<usize>,
        /// The pairs to multiply, in `opt_einsum`'s convention. With none, the planner chooses,
        /// and may also merge this with neighbouring products.
        order: Vec<(usize, usize)>,
    },
    /// Reads the operand at one subscript per axis: transposes, diagonals, slices and broadcasts.
    View {
        shape: Vec<Extent>,
        subscripts: Vec<Subscript>,
    },
    /// Reads the first operand at positions that the others, which are integers, help to give.
    Gather(Positions),
    /// The first operand with the second written at positions that the others help to give.
    ///
    /// The second broadcasts to the positions' shape.
    Scatter {
        positions: Positions,
        combine: Combine,
    },
    /// Floats from 0 up to 1 that depend on nothing but the operand, an `i64[]`, and the stream.
    Uniform {
        ty: Type,
        stream: u64,
    },
    /// The operand itself, which a gradient takes for a constant.
    StopGradient,
    /// One of the values that `body` carries, after `count` steps. A negative count is 0.
    ///
    /// The operands are the first values of those that are carried, and then the body's other
    /// inputs. Nodes with the same body, count and operands are one loop, which runs once.
    Loop {
        body: Arc<Body>,
        count: Extent,
        result: usize,
    },
    /// The same elements in C order, under another shape.
    Reshape(Vec<Extent>),
    Concat {
        axis: usize,
    },
    /// The operand itself, under a shape that its own must equal at run time. This is the only
    /// way to equate two dimensions.
    Ensure(Vec<Extent>),
    /// State that a session keeps. As an operand it is its value at the start of the run. Its own
    /// operand, if it has one, is its initialiser and no part of any run.
    Variable(Type),
    /// The value of a variable after the last assign that this node is ordered after.
    Read,
    /// Gives a variable, the first operand, the value of the second, and yields that.
    Assign,
    /// Whether a [`Read`](Self::Read) of the variable in this node's place would have a value.
    IsSet,
    /// Does nothing and has no value. It is there for its control inputs.
    Group,
}

impl Op {
    /// A word for the op, used for node names and in listings.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::Constant { .. } | Self::Literal { .. } => "constant",
            Self::Size { .. } => "size",
            Self::Iota { .. } => "arange",
            Self::Map(function) => function.name(),
            Self::Cast(_) => "cast",
            Self::Reduce { reducer, .. } => reducer.name(),
            Self::Scan { running, .. } => running.name(),
            Self::Contract { .. } => "contract",
            Self::View { .. } => "view",
            Self::Gather(_) => "gather",
            Self::Scatter { combine, .. } => combine.name(),
            Self::Uniform { .. } => "uniform",
            Self::StopGradient => "stop_gradient",
            Self::Loop { .. } => "loop",
            Self::Reshape(_) => "reshape",
            Self::Concat { .. } => "concat",
            Self::Ensure(_) => "ensure",
            Self::Variable(_) => "variable",
            Self::Read => "read",
            Self::Assign => "assign",
            Self::IsSet => "is_set",
            Self::Group => "group",
        }
    }

    /// Whether the first operand stands for a variable itself, and not for its value.
    pub fn names_variable(&self) -> bool {
        matches!(self, Self::Read | Self::Assign | Self::IsSet)
    }

    /// The op with symbols replaced by `value` and element parameters by `elems`.
    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>, elems: &[Elem]) -> Self {
        let mut op = self.clone();
        let extent = |extent: &mut Extent| *extent = extent.substitute(value);
        let element = |elem: &mut Elem| *elem = elem.substitute(elems);
        match &mut op {
            Self::Input(ty) | Self::Variable(ty) | Self::Uniform { ty, .. } => {
                element(&mut ty.elem);
                ty.shape.iter_mut().for_each(extent);
            }
            Self::Literal { elem, .. } | Self::Cast(elem) => element(elem),
            Self::Size { elem, extent: size } | Self::Iota { elem, extent: size } => {
                element(elem);
                extent(size);
            }
            Self::View { shape, subscripts }
            | Self::Gather(Positions {
                shape, subscripts, ..
            })
            | Self::Scatter {
                positions: Positions {
                    shape, subscripts, ..
                },
                ..
            } => {
                shape.iter_mut().for_each(extent);
                for Subscript { offset, steps } in subscripts {
                    extent(offset);
                    steps.iter_mut().for_each(|(_, step)| extent(step));
                }
            }
            Self::Reshape(shape) | Self::Ensure(shape) => shape.iter_mut().for_each(extent),
            Self::Loop { body, count, .. } => {
                extent(count);
                *body = Arc::new(body.substitute(value, elems));
            }
            Self::Constant { .. }
            | Self::StopGradient
            | Self::Map(_)
            | Self::Reduce { .. }
            | Self::Scan { .. }
            | Self::Contract { .. }
            | Self::Concat { .. }
            | Self::Read
            | Self::Assign
            | Self::IsSet
            | Self::Group => {}
        }
        op
    }
}

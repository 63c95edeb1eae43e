//! The closed set of primitives. Everything that a user writes lowers to these.
//!
//! Most have one value. A call, a loop, a branch and an extern have any number of
//! [results](Op::results) instead, and an [`Op::Result`] gives each of those a node.

mod body;
mod combine;
mod control;
mod liveness;
mod positions;

pub use combine::Combine;
pub use control::{Extern, Trips};
pub use liveness::Liveness;
pub use positions::{Positions, Subscript};

use std::sync::Arc;

use crate::condition::Condition;
use crate::element::Elem;
use crate::error::RuleError;
use crate::extent::{Extent, Symbol};
use crate::function::Function;
use crate::reducer::{Reducer, Running};
use crate::routine::Routine;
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
    /// One of the results of a routine. Nodes that differ only in `result` are planned as one call.
    Routine {
        routine: Routine,
        result: usize,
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
    /// The results of a function's body on the operands. Each [needs](Liveness) only those that lead
    /// to it. In the call `a/b/call`, the body's node `y` is known as `a/b/y`.
    Call(Arc<Callee>),
    /// The values that `body` carries, after its last step.
    ///
    /// The body's inputs are the number of the step as an `i64[]`, the carried values, and those
    /// that stay the same. The operands are all but the first of these. Its results are the next
    /// values of those that are carried.
    Loop {
        body: Arc<Body>,
        trips: Trips,
    },
    /// The results of `then` if the first operand, a `bool[]`, is true, and else of `otherwise`.
    /// Each takes all the other operands, and only one runs.
    Branch {
        then: Arc<Body>,
        otherwise: Arc<Body>,
    },
    /// The results of a user's kernel on the operands.
    Extern(Arc<Extern>),
    /// One of the results of its operand.
    Result {
        position: usize,
        ty: Type,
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
    /// A running sum or product.
    pub fn scan(running: Running, axis: usize) -> Self {
        let routine = Routine::Scan { running, axis };
        Self::Routine { routine, result: 0 }
    }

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
            Self::Routine { routine, .. } => routine.name(),
            Self::Contract { .. } => "contract",
            Self::View { .. } => "view",
            Self::Gather(_) => "gather",
            Self::Scatter { combine, .. } => combine.name(),
            Self::Uniform { .. } => "uniform",
            Self::StopGradient => "stop_gradient",
            Self::Call(_) => "call",
            Self::Loop {
                trips: Trips::Count(_),
                ..
            } => "loop",
            Self::Loop {
                trips: Trips::While,
                ..
            } => "while",
            Self::Branch { .. } => "branch",
            Self::Extern(_) => "extern",
            Self::Result { .. } => "result",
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

    /// Whether other ops can take its node as an operand.
    pub fn has_value(&self) -> bool {
        *self != Self::Group && self.results().is_none()
    }

    /// The types of its results, if it has those in place of a value.
    pub fn results(&self) -> Option<impl ExactSizeIterator<Item = &Type>> {
        let count = match self {
            Self::Call(callee) => callee.body.results().len(),
            Self::Loop { body, .. } | Self::Branch { then: body, .. } => body.results().len(),
            Self::Extern(external) => external.results.len(),
            _ => return None,
        };
        Some((0..count).map(|position| self.result(position)))
    }

    fn result(&self, position: usize) -> &Type {
        match self {
            Self::Call(callee) => callee.body.ty(callee.body.results()[position]),
            Self::Loop { body, .. } => body.ty(NodeId(position + 1)),
            Self::Branch { then, .. } => then.ty(then.results()[position]),
            Self::Extern(external) => &external.results[position],
            _ => unreachable!("only these have results"),
        }
    }

    /// Every body that it holds, a call's custom derivative included.
    pub fn bodies(&self) -> impl Iterator<Item = &Arc<Body>> {
        let bodies = match self {
            Self::Call(callee) => match &callee.derivative {
                Derivative::Custom(rule) => [Some(&callee.body), Some(rule)],
                _ => [Some(&callee.body), None],
            },
            Self::Loop { body, .. } => [Some(body), None],
            Self::Branch { then, otherwise } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// The bodies of a loop or a branch. That of a call is shared, and its names are its own.
    pub fn own_bodies_mut(&mut self) -> impl Iterator<Item = &mut Arc<Body>> {
        let bodies = match self {
            Self::Loop { body, .. } => [Some(body), None],
            Self::Branch { then, otherwise } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// Refuses an `operand` that lacks what this op takes from it. A shape rule sees only types, so
    /// each store of nodes checks this.
    pub fn check_use(&self, name: &str, operand: &Self, its_name: &str) -> Result<(), RuleError> {
        let lacking = match self {
            Self::Result { position, ty } => {
                let exists = operand.results().is_some_and(|all| *position < all.len());
                if exists && operand.result(*position) == ty {
                    return Ok(());
                }
                format!("result {position} of type {ty}")
            }
            _ if operand.has_value() => return Ok(()),
            _ => "value".into(),
        };
        let message = format!("`{its_name}` has no {lacking} for `{name}` to use");
        Err(RuleError::new(message))
    }

    /// The op with symbols replaced by `value` and element parameters by `elems`.
    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>, elems: &[Elem]) -> Self {
        let mut op = self.clone();
        let extent = |extent: &mut Extent| *extent = extent.substitute(value);
        let element = |elem: &mut Elem| *elem = elem.substitute(elems);
        let inside = |body: &mut Arc<Body>| *body = Arc::new(body.substitute(value, elems));
        match &mut op {
            Self::Input(ty)
            | Self::Variable(ty)
            | Self::Uniform { ty, .. }
            | Self::Result { ty, .. } => *ty = ty.substitute(value, elems),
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
            Self::Call(callee) => {
                let callee = Arc::make_mut(callee);
                inside(&mut callee.body);
                if let Derivative::Custom(rule) = &mut callee.derivative {
                    inside(rule);
                }
            }
            Self::Loop { body, trips } => {
                inside(body);
                if let Trips::Count(count) = trips {
                    extent(count);
                }
            }
            Self::Branch { then, otherwise } => [then, otherwise].into_iter().for_each(inside),
            Self::Extern(external) => {
                let external = Arc::make_mut(external);
                for ty in external.parameters.iter_mut().chain(&mut external.results) {
                    *ty = ty.substitute(value, elems);
                }
            }
            Self::Constant { .. }
            | Self::StopGradient
            | Self::Map(_)
            | Self::Reduce { .. }
            | Self::Routine { .. }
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

/// Named nodes, whose ids are their positions here. The inputs come first, and no node has state.
#[derive(Clone, Debug)]
pub struct Body {
    pub(crate) nodes: Vec<(Arc<str>, Node)>,
    pub(crate) results: Vec<NodeId>,
    pub(crate) inputs: usize,
    /// The sum of the nodes' weights.
    pub(super) weight: usize,
    /// How deep bodies nest here, this one included.
    pub(crate) depth: usize,
    /// How deep loops nest in it.
    pub(crate) loop_depth: usize,
}

/// The position of a node in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// A checked application of an op.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    /// It is `bool[]`, and means nothing, unless the op [has a value](Op::has_value).
    pub ty: Type,
    /// What must still be checked before the node runs.
    pub conditions: Vec<Condition>,
}

impl Node {
    /// How many nodes it counts as. A loop or a branch counts as its bodies, which are planned anew
    /// for each node that has them. Calls share theirs.
    pub fn weight(&self) -> usize {
        match self.op {
            Op::Call(_) => 1,
            _ => (self.op.bodies().map(|body| body.weight).sum::<usize>()).max(1),
        }
    }
}

/// A function for one set of argument types. All its calls share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Callee {
    pub name: Arc<str>,
    pub body: Arc<Body>,
    pub derivative: Derivative,
}

/// How a call is differentiated.
#[derive(Clone, Debug, PartialEq)]
pub enum Derivative {
    /// As if its body were written out.
    OfBody,
    /// Likewise, but reverse mode stores only the arguments, and computes the body again.
    Recompute,
    /// By a rule that takes the arguments, the results, and a cotangent for each result that is a
    /// float or complex. It gives a cotangent for each argument that is.
    Custom(Arc<Body>),
    /// It is an error to ask. A rule that calls its own function is unrolled, and ends in this.
    Unknown,
}

//! What is known of a tangent before a run, and the bodies that have been derived from that.
//!
//! The derivative of a body depends only on the body and on the forms of the tangents that enter it.
//! So it is made once, however many nodes hold that body and however deep they nest.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{Body, Callee, Derivative, Extent, RuleError};
use foldhash::HashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    Forward,
    Reverse,
}

impl Mode {
    /// The scope that its nodes are named in.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Forward => "jvp",
            Self::Reverse => "grad",
        }
    }
}

/// A function without a derivative. It is an error only on a path that somebody asks about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Obstacle {
    Extern(Arc<str>),
    /// The last call of a function in its own rule, which is unrolled only so far.
    Order(Arc<str>),
    /// In forward mode, a function whose rule is not linear in its cotangents.
    Nonlinear(Arc<str>),
}

impl Obstacle {
    pub(super) fn error(&self) -> RuleError {
        match self {
            Self::Extern(name) => {
                RuleError::new(format!("the extern function `{name}` has no derivative")).help(
                    "give it one with `#[grad = rule]` or `Graph::custom_gradient`, or take its result for a constant with `stop_gradient`",
                )
            }
            Self::Nonlinear(name) => RuleError::new(format!(
                "`{name}` has no derivative in forward mode, since its rule is not linear in the gradients that it is given"
            ))
            .help("use `grad`, `vjp` or `jacobian`, or move a linear solver into a function with a rule of its own"),
            Self::Order(name) => RuleError::new(format!("`{name}` has no derivative of this order")),
        }
    }
}

/// How a tangent or a cotangent crosses the boundary of a body.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// It is known to be zero, and takes no tensor.
    Zero,
    /// It is a tensor, followed by its strong mask and its weak one. For each of those that exists,
    /// this says which axes it varies along.
    Dense([Option<Vec<bool>>; 2]),
    Blocked(Obstacle),
}

impl Form {
    pub(super) const FULL: Self = Self::Dense([None, None]);

    /// The least form that can stand for both, for a tensor of `rank` axes.
    pub(super) fn join(&self, other: &Self, rank: usize) -> Self {
        match (self, other) {
            (Self::Blocked(_), _) | (Self::Zero, Self::Zero) => self.clone(),
            (_, Self::Blocked(_)) => other.clone(),
            (Self::Zero, dense) | (dense, Self::Zero) => {
                dense.join(&Self::Dense([Some(vec![false; rank]), None]), rank)
            }
            (Self::Dense(ours), Self::Dense(theirs)) => {
                Self::Dense([0, 1].map(|n| match (&ours[n], &theirs[n]) {
                    (Some(a), Some(b)) => Some(a.iter().zip(b).map(|(a, b)| a | b).collect()),
                    (a, b) => a.clone().or(b.clone()),
                }))
            }
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        matches!(self, Self::Dense(_))
    }
}

/// A body that computes derivatives.
pub(super) struct Derived {
    pub(super) callee: Arc<Callee>,
    /// The forms of the derivatives that it gives.
    pub(super) forms: Vec<Form>,
}

impl Derived {
    pub(super) fn new(name: String, body: Body, forms: Vec<Form>) -> Self {
        let callee = Arc::new(Callee {
            name: name.into(),
            body: Arc::new(body),
            derivative: Derivative::OfBody,
        });
        Self { callee, forms }
    }

    pub(super) fn body(&self) -> &Body {
        &self.callee.body
    }
}

/// What is derived from a body.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Whole(Mode),
    /// One step back through a loop, given its count and which of its values start as a constant.
    StepBack(Option<Extent>, Vec<bool>),
}

#[derive(Default)]
pub(super) struct Memo {
    /// By the address of the body, which the entry keeps from being used again.
    derived: RefCell<HashMap<Key, Known>>,
    /// How many nodes have been added by writing out calls.
    pub(super) inlined: Cell<usize>,
    /// Whether forward mode is asked for what reverse mode would give, as it is by a Jacobian.
    pub(super) must_match_reverse: Cell<bool>,
}

type Key = (*const Body, Purpose, Vec<Form>);
type Known = (Arc<Body>, Rc<Derived>);

impl Memo {
    pub(super) fn derived(
        &self,
        body: &Arc<Body>,
        purpose: Purpose,
        seeds: &[Form],
        derive: &dyn Fn() -> Result<Derived, RuleError>,
    ) -> Result<Rc<Derived>, RuleError> {
        let key = (Arc::as_ptr(body), purpose, seeds.to_vec());
        if let Some((_, known)) = self.derived.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let derived = Rc::new(derive()?);
        (self.derived.borrow_mut()).insert(key, (Arc::clone(body), Rc::clone(&derived)));
        Ok(derived)
    }
}

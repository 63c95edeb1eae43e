//! Requirements on extents that a rule could not decide, kept until the values are known.

use std::sync::Arc;

use crate::error::RuleError;
use crate::extent::{Extent, Symbol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    AtMost,
    /// No extents stand in it, but only a run that reaches its node says so.
    Never,
}

/// `left` must stand in `relation` to `right`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub left: Extent,
    pub relation: Relation,
    pub right: Extent,
    /// The mistake that a failure means, in the user's names.
    pub message: Arc<str>,
}

impl Condition {
    /// One that fails any run that needs its node.
    pub fn never(message: Arc<str>) -> Self {
        Self {
            left: Extent::ZERO,
            relation: Relation::Never,
            right: Extent::ZERO,
            message,
        }
    }

    /// Whether it holds, or `None` if that still depends on a symbol.
    pub fn holds(&self) -> Option<bool> {
        self.relation.holds(&self.left, &self.right)
    }

    pub fn substitute(&self, value: &dyn Fn(&Symbol) -> Option<Extent>) -> Self {
        Self {
            left: self.left.substitute(value),
            right: self.right.substitute(value),
            ..self.clone()
        }
    }

    /// The error for a condition that has turned out not to hold.
    pub fn failure(&self) -> RuleError {
        let Self { left, right, .. } = self;
        let error = RuleError::new(&*self.message);
        let note = match self.relation {
            Relation::Never => return error,
            _ if !left.is_valid() || !right.is_valid() => {
                "here an extent overflows or divides by zero".into()
            }
            Relation::Equal => format!("here that is {left} against {right}"),
            Relation::AtMost => format!("here that needs {left} to be at most {right}"),
        };
        error.note(note)
    }
}

impl Relation {
    fn holds(self, left: &Extent, right: &Extent) -> Option<bool> {
        match self {
            Self::Equal => left.equals(right),
            Self::AtMost => left.at_most(right),
            Self::Never => None,
        }
    }
}

/// Decides requirements now where it can, and collects the rest.
#[derive(Clone, Debug, Default)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// Requires `left == right`. `mistake` words the failure, and is called only if there may be one.
    pub fn equal(
        &mut self,
        left: &Extent,
        right: &Extent,
        mistake: impl FnOnce() -> RuleError,
    ) -> Result<(), RuleError> {
        self.require(left, Relation::Equal, right, mistake)
    }

    /// Requires `left <= right`.
    pub fn at_most(
        &mut self,
        left: &Extent,
        right: &Extent,
        mistake: impl FnOnce() -> RuleError,
    ) -> Result<(), RuleError> {
        self.require(left, Relation::AtMost, right, mistake)
    }

    /// Requires a condition from elsewhere, typically after a substitution.
    pub fn recheck(&mut self, condition: Condition) -> Result<(), RuleError> {
        match condition.holds() {
            Some(true) => {}
            Some(false) => return Err(condition.failure()),
            None => self.defer(condition),
        }
        Ok(())
    }

    /// Keeps a condition for later without trying to decide it, unless a kept one implies it.
    pub fn defer(&mut self, condition: Condition) {
        let Condition {
            left,
            relation,
            right,
            ..
        } = &condition;
        let implies = |kept: &Condition| {
            let same = kept.left == *left && kept.right == *right;
            let swapped = kept.left == *right && kept.right == *left;
            match kept.relation {
                Relation::Equal => same || swapped,
                Relation::AtMost => same && *relation == Relation::AtMost,
                Relation::Never => *relation == Relation::Never,
            }
        };
        if !self.0.iter().any(implies) {
            self.0.push(condition);
        }
    }

    pub fn take(&mut self) -> Vec<Condition> {
        std::mem::take(&mut self.0)
    }

    fn require(
        &mut self,
        left: &Extent,
        relation: Relation,
        right: &Extent,
        mistake: impl FnOnce() -> RuleError,
    ) -> Result<(), RuleError> {
        match relation.holds(left, right) {
            Some(true) => Ok(()),
            holds => self.fail_or_defer(left, relation, right, holds.is_none(), mistake()),
        }
    }

    /// The rest of [`require`](Self::require), which is compiled once and not for each `mistake`.
    #[inline(never)]
    fn fail_or_defer(
        &mut self,
        left: &Extent,
        relation: Relation,
        right: &Extent,
        is_undecided: bool,
        mistake: RuleError,
    ) -> Result<(), RuleError> {
        if is_undecided {
            self.defer(Condition {
                left: left.clone(),
                relation,
                right: right.clone(),
                message: mistake.message.into(),
            });
            Ok(())
        } else if left != right && left.to_string() == right.to_string() {
            Err(mistake.help(
                "these are different dimensions with one name; use one for both, or call `ensure_shape`",
            ))
        } else {
            Err(mistake)
        }
    }
}

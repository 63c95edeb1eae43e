//! What is plain about the values of a term without running it: one number everywhere.

use eingraph_ir::Number;

use super::term::{Kind, Program, TermId};

impl Program {
    /// The number in every element of a term that is one constant, or a view of one.
    pub(super) fn scalar(&self, id: TermId) -> Option<Number> {
        match &self[self.base(id)].kind {
            Kind::Constant(one) if one.values.len() == 1 => one.values.number(0),
            _ => None,
        }
    }
}

//! Adding a [formula](crate::formula), for an op that is not one of our functions.

use std::cell::RefCell;

use eingraph_ir::{DType, NodeId, RuleError};

use super::call::{Built, Call};
use crate::formula::{Operation, Sink, Term};

impl Call<'_, '_, '_> {
    /// A formula of the first `N` inputs.
    pub(super) fn formula<const N: usize>(
        &mut self,
        formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
    ) -> Built {
        let operands = self.first()?;
        self.formula_of(operands, formula)
    }

    pub(super) fn formula_of<const N: usize>(
        &mut self,
        operands: [NodeId; N],
        formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
    ) -> Built {
        let sink = Importing {
            call: RefCell::new(self),
            failure: RefCell::new(None),
        };
        let result = formula(operands.map(|x| Term::new(&sink as &dyn Sink, x))).id;
        sink.failure.into_inner().map_or(Ok(result), Err)
    }
}

struct Importing<'s, 'a, 'b, 'c> {
    call: RefCell<&'s mut Call<'a, 'b, 'c>>,
    failure: RefCell<Option<RuleError>>,
}

impl Sink for Importing<'_, '_, '_, '_> {
    fn dtype(&self, x: NodeId) -> DType {
        self.call.borrow().dtype(x)
    }

    fn write(&self, operation: Operation, operands: &[NodeId]) -> Option<NodeId> {
        let (mut call, mut failure) = (self.call.borrow_mut(), self.failure.borrow_mut());
        let built = match operation {
            _ if failure.is_some() => return None,
            // The import equates the dimensions that must agree for the operands to broadcast.
            Operation::Map(function) => call.map(function, operands),
            _ => call.build(|builder| operation.build(builder, operands)),
        };
        built.map_err(|error| *failure = Some(error)).ok()
    }
}

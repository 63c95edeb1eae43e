//! The rows of `grad`, `jvp`, `vjp`, `jacobian` and `hessian`.

use eingraph_ir::table::Row;
use eingraph_ir::{Derivation, NodeId};

use super::{Column, Replay};
use crate::autodiff::{Target, gradients, hessian, jacobians, jvps, vjps};
use crate::error::Result;

impl Replay<'_> {
    /// The derivatives of the first `values` inputs of `row` with respect to the next `targets`.
    pub(super) fn derive(
        &self,
        row: &Row,
        kind: Derivation,
        values: usize,
        targets: usize,
    ) -> Result<Vec<Column>> {
        let (values, rest) = row.inputs.split_at(values);
        let (targets, seeds) = rest.split_at(targets);
        let target = |x: NodeId| match self.renamed.get(&x) {
            Some(&value) => Target::Value(self.graph.handle(value)),
            None => Target::Tensor(self.graph.handle(x)),
        };
        let wrt = Vec::from_iter(self.flat(targets).into_iter().map(target));
        let [ys, seeds] = [values, seeds].map(|rows| self.handles(&self.flat(rows)));
        let is_tensor = matches!(values, [y] if self.table.rows[y.0].each.is_empty());
        let (like, derivatives) = match kind {
            Derivation::Grad => (targets, gradients(&ys[0], &wrt)?),
            Derivation::Jvp => (values, jvps(&ys, &wrt, &seeds)?),
            Derivation::Vjp => (targets, vjps(&ys, &wrt, &seeds)?),
            Derivation::Jacobian if is_tensor => (targets, jacobians(&ys, &wrt)?),
            Derivation::Jacobian => (values, jacobians(&ys, &wrt)?),
            Derivation::Hessian => (targets, vec![hessian(&ys[0], &wrt[0])?]),
        };
        Ok(self.regrouped(like, &derivatives))
    }
}

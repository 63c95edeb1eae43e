//! An `extern fn`, whose whole body is one call of its kernel.

use eingraph_ir::table::Step;
use eingraph_ir::{NodeId, Param};

use super::Checker;
use super::tree::{Tree, TreeType};
use crate::ast::{Expr, ExprKind, Path};
use crate::errors::{Result, all};

/// The Rust function is compiled for each choice of element types.
const MAX_CHOICES: usize = 64;

impl Checker<'_, '_> {
    /// The results of the kernel on the parameters, which are all the rows so far.
    pub(super) fn external(
        &mut self,
        path: &Path,
        results: Vec<Result<TreeType>>,
    ) -> Result<Vec<Tree>> {
        let types = |param: &Param| param.bound.members().len();
        let choices = self
            .generics
            .elems
            .iter()
            .map(types)
            .fold(1, usize::saturating_mul);
        if choices > MAX_CHOICES {
            let message = format!(
                "an `extern fn` may have {MAX_CHOICES} choices of element types, and `{}` has {choices}\n\
                 help: `{}` is compiled for each, so narrow the bounds",
                self.item.name, path.text
            );
            return self.errors.fail(self.item.name.span(), message);
        }
        if let Some(record) = self.generics.records.first() {
            let message = format!(
                "`{}` is Rust, which needs the fields of `{}`\n\
                 help: take a tensor of any rank, and call it for each leaf with `map`",
                path.text, record.symbol.name
            );
            return self.errors.fail(self.item.name.span(), message);
        }
        let results = all(results)?;
        let Some(first) = results.first() else {
            return self.errors.fail(
                path.place,
                "an `extern fn` needs a result, since it has no other effect",
            );
        };
        let inputs = (0..self.store.rows.len()).map(NodeId).collect();
        let call =
            (self.store).add_each(Step::Extern, inputs, first.columns[0].clone(), Vec::new());
        let expr = Expr {
            kind: ExprKind::Path(path.clone()),
            place: path.place,
        };
        self.links.has_kernel = true;
        Ok(self.results(call, results, &expr))
    }
}

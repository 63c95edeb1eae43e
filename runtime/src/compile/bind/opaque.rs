//! Binds the call of a routine or of a user's kernel.

use eingraph_ir::DType;
use eingraph_kernels::Code;

use super::{Binder, Scope};
use crate::compile::opaque::{Opaque, TensorType};
use crate::compile::term::{Inputs, Kind, TermId};
use crate::error::Result;

impl Binder<'_> {
    /// `shape` is that of the node's value, if it has one in place of results.
    pub(super) fn opaque(
        &self,
        scope: &mut Scope,
        code: Code,
        operands: &[TermId],
        shape: &[usize],
    ) -> Result<TermId> {
        let program = &mut scope.program;
        let (mut inputs, mut empty) = (Inputs::new(), Vec::new());
        for (position, &operand) in operands.iter().enumerate() {
            let (dtype, shape) = (program[operand].dtype, program[operand].shape.clone());
            match program[operand].kind {
                Kind::Empty => empty.push((position, TensorType { dtype, shape })),
                _ => inputs.push(operand),
            }
        }
        let kind = |results| {
            Kind::Opaque(Box::new(Opaque {
                code,
                empty,
                results,
            }))
        };
        let Some(types) = self.node.op.results() else {
            return Ok(program.push(kind(Vec::new()), &inputs, self.dtype(), shape));
        };
        let mut results = Vec::new();
        for ty in types {
            let dtype = ty
                .elem
                .known()
                .expect("element parameters are replaced before a node is added");
            let shape = self.extents(&ty.shape)?;
            program.check_size(&shape)?;
            results.push(TensorType { dtype, shape });
        }
        let call = program.push(kind(results.clone()), &inputs, DType::Bool, &[]);
        let result = |(position, TensorType { dtype, shape }): (usize, TensorType)| {
            Some(match shape.contains(&0) {
                true => program.push(Kind::Empty, &[], dtype, &shape),
                false => program.push(Kind::Result(position), &[call], dtype, &shape),
            })
        };
        let results = results.into_iter().enumerate().map(result).collect();
        Ok(scope.hold(results))
    }
}

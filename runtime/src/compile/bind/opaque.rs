//! Binds the call of a routine or of a user's kernel.

use std::sync::Arc;

use eingraph_ir::{Conditions, DType, Extent, Extern, Operand, Routine, Type};
use eingraph_kernels::Code;

use super::{Binder, Scope};
use crate::compile::opaque::{Opaque, TensorType};
use crate::compile::term::{Inputs, Kind, Program, Term, TermId};
use crate::error::{Error, Result};

impl Binder<'_> {
    /// One result of a routine, which is not empty. If there are others, each has a call of its own
    /// until common subexpressions are merged.
    pub(super) fn routine(
        &self,
        program: &mut Program,
        routine: Routine,
        result: usize,
        operands: &[TermId],
    ) -> Result<TermId> {
        let ty = |&operand: &TermId| {
            let Term { dtype, shape, .. } = &program[operand];
            let extents = shape.iter().map(|&extent| Extent::from_i64(extent as i64));
            Type::new(*dtype, Vec::from_iter(extents))
        };
        let (name, types) = (&**self.name, Vec::from_iter(operands.iter().map(ty)));
        let typed = Vec::from_iter(types.iter().map(|ty| Operand { name, ty }));
        let types = routine.infer(&typed, &mut Conditions::default());
        let results = self.tensor_types(program, &types.map_err(Error::rule)?)?;
        let (code, wanted) = (Code::Routine(routine), results[result].clone());
        if results.len() == 1 {
            let (kind, inputs) = call(program, code, operands, Vec::new());
            return Ok(program.push(kind, &inputs, wanted.dtype, &wanted.shape));
        }
        let (kind, inputs) = call(program, code, operands, results);
        let call = program.push(kind, &inputs, DType::Bool, &[]);
        Ok(program.push(Kind::Result(result), &[call], wanted.dtype, &wanted.shape))
    }

    /// The term that [holds](Scope::hold) the results of a user's kernel.
    pub(super) fn external(
        &self,
        scope: &mut Scope,
        external: &Arc<Extern>,
        operands: &[TermId],
    ) -> Result<TermId> {
        let program = &mut scope.program;
        let results = self.tensor_types(program, &external.results)?;
        let code = Code::Extern(Arc::clone(external));
        let (kind, inputs) = call(program, code, operands, results.clone());
        let call = program.push(kind, &inputs, DType::Bool, &[]);
        let result = |(position, TensorType { dtype, shape }): (usize, TensorType)| {
            Some(match shape.contains(&0) {
                true => program.push(Kind::Empty, &[], dtype, &shape),
                false => program.push(Kind::Result(position), &[call], dtype, &shape),
            })
        };
        let results = results.into_iter().enumerate().map(result).collect();
        Ok(scope.hold(results))
    }

    fn tensor_types(&self, program: &Program, types: &[Type]) -> Result<Vec<TensorType>> {
        let mut all = Vec::new();
        for ty in types {
            let dtype = ty.elem.known();
            let dtype = dtype.expect("element parameters are replaced before a node is added");
            let shape = self.extents(&ty.shape)?;
            program.check_size(&shape)?;
            all.push(TensorType { dtype, shape });
        }
        Ok(all)
    }
}

/// The kind of a call's term, and its inputs, which are the operands that are not empty.
fn call(
    program: &Program,
    code: Code,
    operands: &[TermId],
    results: Vec<TensorType>,
) -> (Kind, Inputs) {
    let (mut inputs, mut empty) = (Inputs::new(), Vec::new());
    for (position, &operand) in operands.iter().enumerate() {
        let (dtype, shape) = (program[operand].dtype, program[operand].shape.clone());
        match program[operand].kind {
            Kind::Empty => empty.push((position, TensorType { dtype, shape })),
            _ => inputs.push(operand),
        }
    }
    (
        Kind::Opaque(Box::new(Opaque {
            code,
            empty,
            results,
        })),
        inputs,
    )
}
